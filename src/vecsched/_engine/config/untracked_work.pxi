# Finds the work on a tracked cluster that has no nodes, since it began before they were tracked, and gives it some.


cdef tuple _turn(Engine e, int32_t demand_id, int64_t seq):
    return largest_first(e.demands.value_of(demand_id)), seq


cdef list _work_without_nodes(Engine e, int32_t cluster):
    """Return (turn, demand, pool, index) for each attempt and each grant of replicas. An attempt has no pool."""
    cdef Core* s = e.s
    cdef const Action* action
    cdef const ReplicaGrant* grant
    cdef int32_t i, grant_id
    cdef list found = []
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        if is_in_flight(action) and action.cluster == cluster and action.assignments == NONE:
            if pool_of(s, action) == NONE and demand_of(s, action).plan_count:
                found.append((_turn(e, action.demand, action.seq), action.demand, NONE, i))
    for i in range(s.tables.pools.used):
        if pool_at(s, i).environment == NONE or pool_at(s, i).cluster != cluster:
            continue
        grant_id = pool_at(s, i).last_grant
        while grant_id != NONE:
            grant = grant_at(s, grant_id)
            if grant.assignments == NONE and demand_at(s, grant.demand).plan_count:
                found.append((_turn(e, grant.demand, grant.brought_by), grant.demand, i, grant_id))
            grant_id = grant.earlier
    return found[::-1]  # so that a pool's grants are in the order in which they were made


cdef int assign_nodes_to_untracked_work(Engine e, int32_t cluster) except -1:
    cdef Core* s = e.s
    cdef const ClusterState* c = cluster_at(s, cluster)
    cdef const int16_t* models
    cdef Choice choice
    cdef int32_t demand_id, pool_id, index, at
    if not (assigns_nodes(s, cluster) and c.node_count and (c.charges > c.releases or c.pools)):
        return 0
    work = _work_without_nodes(e, cluster)
    if not work:
        return 0
    e.demands.rematch()  # a demand has no plans for the packer until the fleet has tracked nodes
    name = e.fleet.names.clusters[cluster]
    chooser = NodeChooser(e.fleet.layout, e.fleet.groups.catalog, name, e.fleet.node_lists[cluster][:c.node_count])
    for _, demand_id, pool_id, index in sorted(work, key=itemgetter(0)):
        models = models_of(action_at(s, index)) if pool_id == NONE else &grant_at(s, index).models[0]
        plans = (<DemandStorage>e.demands.storage[demand_id]).blueprint.pod_sets
        begin_choice(s, &choice, cluster)
        for node_id, plan, pods in chooser.choose(
            plans, [models[at] for at in range(demand_at(s, demand_id).gpu_set_count)]
        ):
            at = slab_extend(choice.assignments, 1)
            assignments_in(choice.assignments)[at] = PodAssignment(NONE, node_id, plan, pods)
        if choice.assignments.used and pool_id == NONE:
            assign_nodes_to_attempt(s, index, choice.assignments)
        elif choice.assignments.used:
            assign_nodes_to_grant(s, pool_id, index, choice.assignments)
    return 0
