# Puts a cluster's tracked nodes into the tables. A node is known by its name, so it keeps its work and its health
# when its cluster is set again.


cdef int32_t find_or_add_node(Engine e, int32_t cluster, str name) except -1:
    """Return a node's index. A new one is not yet part of its cluster, and has no row in the matrices."""
    cdef dict ids = e.fleet.node_ids.setdefault(cluster, {})
    if name in ids:
        return ids[name]
    cdef int32_t node_id = slab_alloc(&e.s.tables.nodes)
    cdef Node* node = node_at(e.s, node_id)
    memset(node, 0, sizeof(Node))
    node.cluster, node.healthy = cluster, True
    node.group = node.model = node.worker = node.last_reservation = node.last_shared = node.first_victim = NONE
    put_item(e.fleet.names.nodes, node_id, name)
    ids[name] = node_id
    return node_id


cdef int32_t find_node(Engine e, int32_t cluster, str name) except -2:
    """Return the index of a node that is part of a cluster, or NONE."""
    cdef int32_t node_id = e.fleet.node_ids.get(cluster, {}).get(name, NONE)
    return NONE if node_id == NONE or node_at(e.s, node_id).group == NONE else node_id


cdef int32_t require_node(Engine e, str cluster_name, str name) except -1:
    cdef int32_t cluster = e.fleet.cluster_ids[cluster_name], node_id = find_node(e, cluster, name)
    if not cluster_at(e.s, cluster).tracks_nodes:
        raise InvalidInput(
            f'cluster {quote(cluster_name)} does not track its nodes. Give it placement="nodes", or leave node out.'
        )
    if node_id == NONE:
        names = [each for each in e.fleet.node_ids.get(cluster, ()) if find_node(e, cluster, each) != NONE]
        hint = f" Its first is {quote(names[0])}." if names else " Add it with set_cluster."
        hint = nearest(name, names[:1000]) or hint
        raise InvalidInput(f"cluster {quote(cluster_name)} has no node {quote(name)}.{hint}")
    return node_id


cdef int _set_external(Engine e, int32_t cluster, str name, used) except -1:
    """Replace a node's external usage. The caller must bring the index of nodes up to date."""
    cdef int32_t node_id = e.fleet.node_ids[cluster][name]
    cluster_name = e.fleet.names.clusters[cluster]
    e.fleet.layout.put_node_external(cluster_name, name, node_id, node_at(e.s, node_id).model, used)
    return e.journal.mark_dirty("node", (cluster_name, name))


cdef int _retire_nodes(Engine e, int32_t cluster) except -1:
    """Clear the state of the nodes that a cluster has lost, and free those that nothing refers to."""
    cdef Core* s = e.s
    cdef int32_t node_id
    cdef dict ids = e.fleet.node_ids.setdefault(cluster, {})
    gone = {name: node_id for name, node_id in ids.items() if node_at(s, node_id).group == NONE}
    e.fleet.layout.put_nodes(list(gone.values()), None)
    for name, node_id in gone.items():
        node_at(s, node_id).healthy = True
        e.fleet.layout.put_pod_room(e.fleet.names.clusters[cluster], name, node_id, None)
        e.journal.mark_deleted("node", (e.fleet.names.clusters[cluster], name))
        if node_at(s, node_id).refcount == 0:
            del ids[name]
            free(node_at(s, node_id).work)
            node_at(s, node_id).work = NULL
            slab_free(&s.tables.nodes, node_id)
    return 0


cdef int _rebuild_node_indexes(Core* s, ClusterState* c) except -1:
    cdef int32_t node_id, at
    while c.first_node_index != NONE:
        at, c.first_node_index = c.first_node_index, node_index_at(s, c.first_node_index).next
        slab_free(&s.tables.node_indexes, at)
    cdef dict indexes = dict.fromkeys([node_at(s, node_id).model for node_id in c.nodes[:c.node_count]])
    # The list ends up in the order of the models, with the nodes that have no GPU first, as the packer expects.
    for model in sorted(indexes, reverse=True):
        indexes[model] = at = slab_alloc(&s.tables.node_indexes)
        node_index_at(s, at)[0], c.first_node_index = NodeIndex(c.first_node_index, model, NONE), at
    c.unhealthy_nodes = 0
    for node_id in c.nodes[:c.node_count]:
        node_at(s, node_id).node_index = indexes[node_at(s, node_id).model]
        c.unhealthy_nodes += not node_at(s, node_id).healthy
        index_node(s, node_id)
    return 0


cdef int put_nodes(Engine e, int32_t cluster, list parts) except -1:
    """Make a cluster's tracked nodes those of `parts`, each of which becomes one group."""
    cdef Core* s = e.s
    cdef FleetTables fleet = e.fleet
    cdef Node* node
    cdef int32_t node_id, number, model
    if not parts and cluster not in fleet.node_ids:
        return 0
    clear_projection(s)
    for node_id in fleet.node_ids.get(cluster, {}).values():
        node_at(s, node_id).group = NONE
    externals = dict(fleet.layout.node_externals.get(fleet.names.clusters[cluster], {}))
    for name in externals:
        _set_external(e, cluster, name, None)
    fleet.names = fleet.names.copy()
    listed, group_starts, names = [], [0], ()
    for number, (group, first, count, _) in enumerate(parts):
        names = names_of_nodes(group) if first == 0 else names
        node_ids = [find_or_add_node(e, cluster, name) for name in names[first:first + count]]
        model = fleet.layout.model_axis(group)
        for node_id in node_ids:
            node = node_at(s, node_id)
            node.group, node.model, node.ordinal = number, model, len(listed)
            listed.append(node_id)
        group_starts.append(len(listed))
        if fleet.layout.put_nodes(node_ids, group.resources):
            fleet.bind()
    fleet.node_lists[cluster] = np.array(listed + group_starts, np.int32)
    cluster_at(s, cluster).nodes = <const int32_t*>address_of(fleet.node_lists[cluster])
    cluster_at(s, cluster).node_count = len(listed)
    cluster_at(s, cluster).group_starts = cluster_at(s, cluster).nodes + <int32_t>len(listed)
    cluster_at(s, cluster).group_count = len(group_starts) - 1
    _retire_nodes(e, cluster)
    for name, used in externals.items():
        if find_node(e, cluster, name) != NONE:
            _set_external(e, cluster, name, used)
    return _rebuild_node_indexes(s, cluster_at(s, cluster))


def put_node_external(Engine e, str cluster_name, str name, used):
    enter(e)
    cdef int32_t node_id = require_node(e, cluster_name, name), cluster = node_at(e.s, node_id).cluster
    if used is not None:
        e.demands.need_axes(list(taken_by(used)))
    unindex_node(e.s, node_id)
    _set_external(e, cluster, name, used)
    index_node(e.s, node_id)
    log_node(e.s, node_id, 1)
    availability_changed(e.s, cluster, True, NEVER)
    note_outside_event(e.s)


def put_pod_room(Engine e, str cluster_name, str name, pods):
    """Say how many of the scheduler's pods a node has room for. Pods are counted only if workers are used."""
    enter(e)
    if e.fleet.layout.pod_rooms.get((cluster_name, name)) == pods:
        return
    cdef int32_t node_id = require_node(e, cluster_name, name)
    e.fleet.layout.put_pod_room(cluster_name, name, node_id, pods)
    e.journal.mark_dirty("node", (cluster_name, name))
    log_node(e.s, node_id, 1)
    availability_changed(e.s, node_at(e.s, node_id).cluster, True, NEVER)
    note_outside_event(e.s)


def set_node_health(Engine e, str cluster_name, str name, bint healthy):
    """Return False if the node's health was that already."""
    enter(e)
    cdef Node* node = node_at(e.s, require_node(e, cluster_name, name))
    if node.healthy == healthy:
        return False
    node.healthy = healthy
    cluster_at(e.s, node.cluster).unhealthy_nodes += -1 if healthy else 1
    fleet_changed(e.s)
    note_outside_event(e.s)
    e.journal.mark_dirty("node", (cluster_name, name))
    return True
