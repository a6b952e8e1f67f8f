# The names of queues, tenants, clusters, nodes and workers, and the arrays that their structs point to.
#
# A change of configuration only marks what is derived from it as outdated, so that many changes cost no more than
# one. `DemandTable.sync` then brings all of that up to date.


@cython.final
@cython.auto_pickle(False)
cdef class Names:
    def __cinit__(self):
        self.queues, self.clusters, self.workers, self.axes, self.nodes = [], [], [], [], []

    cdef Names copy(self):
        cdef Names names = Names.__new__(Names)
        names.queues, names.clusters = self.queues[:], self.clusters[:]
        names.workers, names.axes, names.nodes = self.workers[:], self.axes[:], self.nodes[:]
        return names


@cython.final
@cython.auto_pickle(False)
cdef class FleetTables:
    cdef int clear(self, Core* s, Journal journal) except -1:
        self.s, self.journal, self.layout, self.names = s, journal, Layout(s.settings.use_workers), Names()
        self.queue_ids, self.tenant_ids, self.cluster_ids, self.worker_ids, self.node_ids = {}, {}, {}, {}, {}
        self.removed_queues, self.removed_clusters = deque(), deque()
        self.routes, self.guarantees, self.node_lists, self.lending_groups = {}, {}, {}, []
        self.groups, self.is_outdated, self.has_lenders, self.lenders_changed = None, True, False, False
        return self.bind()

    cdef int bind(self) except -1:
        """Point the tables at the layout's arrays, which move when they grow."""
        cdef Core* s = self.s
        cdef int32_t axis
        layout = self.layout
        self.bound_arrays = (*layout.matrices(), layout.caps)
        bind_matrices(s, layout)
        drop_cluster_index(s)
        s.axes.caps = <int32_t*>address_of(layout.caps)
        s.axes.count, s.axes.stride = len(layout.axes), layout.quota.shape[1]
        names = [name for _, name in layout.axes]
        if names != self.names.axes:
            self.names = self.names.copy()
            self.names.axes = names
        for axis, (kind, _) in enumerate(layout.axes):
            s.axes.is_model[axis], s.axes.is_cap[axis] = kind == "model", kind == "cap"
        return 0

    cdef int set_route(self, int32_t index, queue) except -1:
        cdef QueueConfig* config = &queue_at(self.s, index).config
        key = queue.clusters, queue.prefer
        if key not in self.routes:
            preference = self.layout.routing(None, queue.prefer) if queue.prefer else None
            self.routes[key] = self.layout.route(queue.clusters), preference
        route, preference = self.routes[key]
        config.route = ClusterList(<int32_t*>address_of(route), len(route))
        config.preference = <int16_t*>(NULL if preference is None else address_of(preference))
        return 0

    cdef int clusters_changed(self) except -1:
        """Update the fleet's totals, which a finish may need at once, and put off the rest."""
        cdef Core* s = self.s
        cdef int32_t i
        totals = self.layout.shared_totals()
        s.axes.share_count = len(totals)
        for i, (axis, total) in enumerate(totals):
            s.axes.share_axes[i], s.axes.share_totals[i] = axis, total
        mark_shares_stale(s)
        note_outside_event(s)
        return 0

    cdef int rebuild(self) except -1:
        """Work out again what is derived from the clusters: their kinds and the routes."""
        cdef Core* s = self.s
        cdef ClusterState* c
        cdef int32_t i
        catalog = self.layout.catalog()
        self.groups = NodeGroups(catalog)
        self.groups.has_nodes = s.tables.nodes.used > 0
        for name, i in self.cluster_ids.items():
            c = cluster_at(s, i)
            c.kind = catalog.kinds[name]
            c.first_group = self.groups.first[c.kind]
            self.groups.has_nodes |= c.tracks_nodes
        if self.groups.has_nodes:
            size_buffers_for_fleet(s, len(catalog.count))
        drop_cluster_index(s)
        self.routes = {}
        for name, i in self.queue_ids.items():
            self.set_route(i, self.layout.queues[name])
        self.lenders_changed = self.has_lenders
        return self.decide_if_plain()

    cdef int rebuild_lending_groups(self) except -1:
        cdef Core* s = self.s
        cdef int32_t at
        self.lending_groups, s.tables.lending_groups.used = lending_groups_of(self.layout), 0
        for clusters, lenders in self.lending_groups:
            at = slab_extend(&s.tables.lending_groups, 1)
            lending_group_at(s, at)[0] = LendingGroup(
                ClusterList(<int32_t*>address_of(clusters), len(clusters)), <int32_t*>address_of(lenders),
                len(lenders), 0, 0,
            )
        fleet_changed(s)
        self.lenders_changed = False
        return self.decide_if_plain()

    cdef int decide_if_plain(self) except -1:
        """Say whether the express path can serve the fleet. That path scans clusters and compares totals alone."""
        cdef Settings* settings = &self.s.settings
        settings.is_plain = (
            settings.allows_express and settings.gate == GATE_ENFORCE and settings.cluster_scorer == NULL
            and not self.lending_groups and len(self.cluster_ids) < INDEXED_FROM
            and all([is_plain_cluster(cluster) for cluster in self.layout.clusters.values()])
        )
        return 0

    cdef int forbid_express(self) except -1:
        self.s.settings.allows_express = False
        return self.decide_if_plain()

    cdef inline object worker_name(self, int32_t worker_id):
        return None if worker_id == NONE else self.names.workers[worker_id]

    cdef inline int forget_worker_if_done(self, int32_t worker_id) except -1:
        """Forget a worker that is disconnected and has no work left."""
        if worker_id != NONE and not is_connected(worker_at(self.s, worker_id)):
            if worker_at(self.s, worker_id).used == 0:
                self.forget_worker(worker_id)
        return 0

    cdef int forget_worker(self, int32_t worker_id) except -1:
        cdef int32_t node_id = worker_at(self.s, worker_id).node
        del self.worker_ids[self.names.workers[worker_id]]
        self.journal.mark_deleted("worker", self.names.workers[worker_id])
        if node_id != NONE:
            node_at(self.s, node_id).refcount -= 1
        slab_free(&self.s.tables.workers, worker_id)
        return 0
