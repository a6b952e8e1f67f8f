# Puts clusters into the tables. `Scheduler` has checked the arguments.


cdef int32_t _add_cluster(Engine e, str name) except -1:
    """Return the index of a new cluster. That of a removed one is reused once no action refers to it."""
    cdef Core* s = e.s
    cdef int32_t cluster = s.tables.clusters.used
    removed = e.fleet.removed_clusters
    if removed and cluster_at(s, removed[0]).actions == 0:
        cluster = removed.popleft()
        close_cluster(cluster_at(s, cluster))
        e.fleet.names = e.fleet.names.copy()
    else:
        removed.rotate(-1)
        slab_extend(&s.tables.clusters, 1)
    cdef ClusterState* c = cluster_at(s, cluster)
    cdef Worker worker
    memset(c, 0, sizeof(ClusterState))
    c.healthy, c.last_reservation, c.order = True, NONE, next_order(s)
    c.first_node_index, c.preemptible = NONE, ActionList(NONE, NONE)
    c.workers.owner, c.workers.position_offset = &s.tables.workers, <char*>&worker.heap_position - <char*>&worker
    put_item(e.fleet.names.clusters, cluster, name)
    e.fleet.cluster_ids[name] = cluster
    return cluster


cdef list _tracked_parts(Engine e, config):
    if config.placement != "nodes":
        return []
    return group_parts(config, e.fleet.layout.work_kinds.get(config.name, ALL_KINDS))


def put_cluster(Engine e, config):
    enter(e)
    if e.fleet.layout.put_prices(config):
        e.journal.mark_dirty("cluster", config.name)
        return
    e.fleet.layout.check_totals(config)
    cdef bint tracks_nodes = config.placement == "nodes"
    cdef int32_t cluster = e.fleet.cluster_ids.get(config.name, NONE)
    e.demands.need_axes(keys_of_cluster(config))
    if cluster == NONE:
        cluster = _add_cluster(e, config.name)
    elif config != e.fleet.layout.clusters[config.name]:
        expire_nominations(e.s, cluster)  # the places that they name may no longer suit
    e.fleet.is_outdated = True
    drop_cluster_index(e.s)
    if e.fleet.layout.put_cluster(cluster, config):
        e.fleet.bind()
    e.fleet.clusters_changed()
    cluster_at(e.s, cluster).is_known = tracks_nodes or len(config.nodes) > 0 or config.capacity is not None
    cluster_at(e.s, cluster).tracks_nodes = tracks_nodes
    cluster_at(e.s, cluster).caps_capacity = config.capacity is not None
    put_nodes(e, cluster, _tracked_parts(e, config))
    assign_nodes_to_untracked_work(e, cluster)
    e.journal.mark_dirty("cluster", config.name)


def put_work_kinds(Engine e, str name, kinds):
    """Say what a cluster's workers run. This lasts until the cluster is removed, and is not in the records."""
    enter(e)
    layout = e.fleet.layout
    if kinds == layout.work_kinds.get(name, ALL_KINDS):
        return
    cdef int32_t cluster = e.fleet.cluster_ids[name]
    parts_before = _tracked_parts(e, layout.clusters[name])
    layout.work_kinds[name] = kinds
    e.fleet.is_outdated = True
    parts = _tracked_parts(e, layout.clusters[name])
    if [part.nodes for part in parts] != [part.nodes for part in parts_before]:
        put_nodes(e, cluster, parts)
    note_outside_event(e.s)


cdef int _forget_reservations_on(Core* s, int32_t cluster) except -1:
    """Have no head, and no action that may come back to being one, remember a cluster."""
    cdef const Action* action
    cdef Head* head
    cdef int32_t i
    for i in range(s.tables.queues.used):
        head = &queue_at(s, i).head
        while head:
            if head.state.cluster == cluster:
                head.state.cluster = NONE
                mark_quota_dirty(s, i)
            head = head.next
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        if is_unfinished(action) and action.extra != NONE and extra_at(s, action.extra).as_head.cluster == cluster:
            extra_at(s, action.extra).as_head.cluster = NONE
            mark_action_dirty(s, i)
    return 0


def remove_cluster(Engine e, str name):
    enter(e)
    cdef int32_t cluster = e.fleet.cluster_ids.pop(name)
    cdef ClusterState* c = cluster_at(e.s, cluster)
    e.fleet.is_outdated = True
    drop_cluster_index(e.s)
    while c.workers.size:
        e.fleet.forget_worker(heap_pop(&c.workers))
    expire_nominations(e.s, cluster)
    put_nodes(e, cluster, [])
    e.fleet.layout.remove_cluster(name)
    e.fleet.clusters_changed()
    _forget_reservations_on(e.s, cluster)
    e.journal.mark_deleted("cluster", name)
    free_histograms(e.s, c.waits)
    e.fleet.removed_clusters.append(cluster)


def set_cluster_health(Engine e, str name, bint healthy):
    """Return False if the cluster's health was that already."""
    enter(e)
    cdef ClusterState* c = cluster_at(e.s, e.fleet.cluster_ids[name])
    if c.healthy == healthy:
        return False
    c.healthy = healthy
    fleet_changed(e.s)
    note_outside_event(e.s)
    e.journal.mark_dirty("cluster", name)
    return True


def put_cluster_external(Engine e, str name, tuple parts):
    enter(e)
    e.demands.need_axes(list(taken_by(*parts)))
    e.fleet.layout.put_external(name, parts)
    cluster_at(e.s, e.fleet.cluster_ids[name]).has_external_usage = any(taken_by(*parts).values())
    availability_changed(e.s, e.fleet.cluster_ids[name], True, NEVER)
    note_outside_event(e.s)
    e.journal.mark_dirty("cluster", name)
