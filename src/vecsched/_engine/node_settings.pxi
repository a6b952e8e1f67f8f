# A cluster's tracked nodes into the tables. A node is known by its name, so it keeps its work and its state
# when its cluster is set again.

@cython.auto_pickle(False)
cdef class NodeSettings(Demands):
    cdef dict host_ids  # by cluster, then by name
    cdef dict host_lists  # the arrays that clusters point to

    cdef int clear(self, bint use_workers) except -1:
        self.host_ids, self.host_lists = {}, {}
        return Demands.clear(self, use_workers)

    @cython.final
    cdef int32_t host_for(self, int32_t cluster, str name) except -1:
        """Return a node's index. A new one is not yet part of its cluster, and has no row in the matrices."""
        cdef dict ids = self.host_ids.setdefault(cluster, {})
        if name in ids:
            return ids[name]
        cdef int32_t h = pool_take(&self.s.hosts)
        cdef Host* host = host_at(self.s, h)
        memset(host, 0, sizeof(Host))
        host.cluster, host.healthy = cluster, True
        host.group = host.model = host.worker = host.hold = host.lodgers = NONE
        put(self.names.hosts, h, name)
        ids[name] = h
        return h

    @cython.final
    cdef int put_hosts(self, int32_t index, groups) except -1:
        """Make a cluster's tracked nodes those of `groups`."""
        cdef Core* s = self.s
        cdef int32_t h, number, model
        if not groups and index not in self.host_ids:
            return 0
        forget_future(s)
        for h in self.host_ids.get(index, {}).values():
            host_at(s, h).group = NONE
        name = self.names.clusters[index]
        externals = dict(self.layout.node_externals.get(name, {}))
        for node in externals:
            self.put_node_external(index, node, None)
        self.names = self.names.copy()
        listed = []
        for number, group in enumerate([each for each in groups if each.count]):
            rows, model = [self.host_for(index, node) for node in names_of_nodes(group)], self.layout.model_axis(group)
            for h in rows:
                host_at(s, h).group, host_at(s, h).model, host_at(s, h).ordinal = number, model, len(listed)
                listed.append(h)
            if self.layout.put_nodes(rows, group.resources):
                self.bind()
        self.host_lists[index] = np.array(listed, np.int32)
        cluster_at(s, index).hosts = <const int32_t*>address_of(self.host_lists[index])
        cluster_at(s, index).host_count = len(listed)
        self.retire_hosts(index)
        for node, used in externals.items():
            if self.find_host(index, node) != NONE:
                self.put_node_external(index, node, used)
        return bank_cluster(s, index)

    @cython.final
    cdef int retire_hosts(self, int32_t cluster) except -1:
        """Clear the state of the nodes that a cluster has lost, and free those that nothing names."""
        cdef Core* s = self.s
        cdef int32_t h
        cdef dict ids = self.host_ids.setdefault(cluster, {})
        gone = {node: h for node, h in ids.items() if host_at(s, h).group == NONE}
        self.layout.put_nodes(list(gone.values()), None)
        for node, h in gone.items():
            host_at(s, h).healthy = True
            self.note_gone("node", (self.names.clusters[cluster], node))
            if host_at(s, h).users == 0:
                del ids[node]
                pool_return(&s.hosts, h)
        return 0

    @cython.final
    cdef int32_t find_host(self, int32_t cluster, str node) except -2:
        cdef int32_t h = self.host_ids.get(cluster, {}).get(node, NONE)
        return NONE if h == NONE or host_at(self.s, h).group == NONE else h

    @cython.final
    cdef int32_t known_host(self, str cluster, str node) except -1:
        cdef int32_t index = self.cluster_ids[cluster], h = self.find_host(index, node)
        if not cluster_at(self.s, index).tracks_nodes:
            raise InvalidInput(
                f'cluster {quote(cluster)} does not track its nodes. Give it placement="nodes", or leave node out.'
            )
        if h == NONE:
            names = [name for name in self.host_ids[index] if self.find_host(index, name) != NONE]
            mend = nearest(node, names[:1000]) or (f" Its first is {quote(names[0])}." if names else "")
            raise InvalidInput(f"cluster {quote(cluster)} has no node {quote(node)}.{mend}")
        return h

    @cython.final
    cdef int put_node_external(self, int32_t cluster, str node, used) except -1:
        """The caller mends the index."""
        cdef int32_t h = self.host_ids[cluster][node]
        self.layout.put_node_external(self.names.clusters[cluster], node, h, host_at(self.s, h).model, used)
        return self.note("node", (self.names.clusters[cluster], node))

    def _put_node_external(self, str cluster, str node, used):
        self.enter()
        cdef int32_t h = self.known_host(cluster, node)
        if used is not None:
            self.need_axes(self.layout.keys_of_external(used))
        unbank_host(self.s, h)
        self.put_node_external(host_at(self.s, h).cluster, node, used)
        rank_and_bank(self.s, h)
        room_changed(self.s, host_at(self.s, h).cluster, True, NEVER)

    def _set_node_health(self, str cluster, str node, bint healthy):
        """Tell whether that was news."""
        self.enter()
        cdef Host* host = host_at(self.s, self.known_host(cluster, node))
        if host.healthy == healthy:
            return False
        host.healthy = healthy
        cluster_at(self.s, host.cluster).sick += -1 if healthy else 1
        self.mark_all_stale()
        self.note("node", (cluster, node))
        return True

    def _node_counts(self, str name):
        """Return a cluster's fragmentation and its idle nodes."""
        self.enter()
        cdef Core* s = self.s
        cdef const ClusterRow* cluster = cluster_at(s, self.cluster_ids[name])
        cdef const int64_t* free
        cdef const int64_t* capacity
        cdef int64_t scattered = 0, idle = 0
        cdef int32_t h
        for h in cluster.hosts[:cluster.host_count]:
            free, capacity = vector(s, s.host_free, h), vector(s, s.host_capacity, h)
            if in_service(s, cluster, host_at(s, h)):
                scattered += free[GPU] if 0 < free[GPU] < capacity[GPU] else 0
                idle += memcmp(free, capacity, s.axes * sizeof(int64_t)) == 0
        return scattered, idle


cdef void rank_and_bank(Core* s, int32_t h) noexcept:
    cdef Host* host = host_at(s, h)
    rank_host(host, vector(s, s.host_free, h)[GPU], vector(s, s.host_free, h)[CPU], &host.key, &host.tie)
    bank_host(s, h)


cdef int bank_cluster(Core* s, int32_t index) except -1:
    """Build a cluster's index anew."""
    cdef ClusterRow* cluster = cluster_at(s, index)
    cdef int32_t h, at
    while cluster.first_bank != NONE:
        at, cluster.first_bank = cluster.first_bank, bank_at(s, cluster.first_bank).next
        pool_return(&s.banks, at)
    cdef dict banks = dict.fromkeys([host_at(s, h).model for h in cluster.hosts[:cluster.host_count]])
    for model in sorted(banks, reverse=True):
        banks[model] = at = pool_take(&s.banks)
        bank_at(s, at)[0], cluster.first_bank = Bank(cluster.first_bank, model, NONE), at
    cluster.sick = 0
    for h in cluster.hosts[:cluster.host_count]:
        host_at(s, h).bank = banks[host_at(s, h).model]
        cluster.sick += not host_at(s, h).healthy
        rank_and_bank(s, h)
    return 0
