# Finds the work on a tracked cluster that has no nodes, since it began before they were tracked, and gives it some.


cdef tuple _turn(Engine e, int32_t demand_id, int64_t seq):
    return largest_first(e.demands.value_of(demand_id)), seq


cdef list _work_without_nodes(Engine e, int32_t cluster):
    """Return (turn, demand, pool, index) for each attempt and each replica. An attempt has no pool."""
    cdef Core* s = e.s
    cdef const Action* action
    cdef const Replica* replica
    cdef int32_t i, demand_id, replica_id
    cdef list found = []
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        if is_in_flight(action) and action.cluster == cluster and action.assignments == NONE:
            if pool_of(s, action) == NONE and demand_of(s, action).plan_count:
                found.append((_turn(e, action.demand, action.seq), action.demand, NONE, i))
    for i in all_pools(e):
        demand_id = demand_at(s, pool_at(s, i).demand).replica
        if pool_at(s, i).cluster != cluster or demand_at(s, demand_id).plan_count == 0:
            continue
        for replica_id in replicas_in(s, i):
            replica = replica_at(s, replica_id)
            if replica.assignments == NONE:
                found.append((_turn(e, demand_id, replica.brought_by), demand_id, i, replica_id))
    return found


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
        models = models_of(action_at(s, index)) if pool_id == NONE else &replica_at(s, index).models[0]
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
            assign_nodes_to_replica(s, pool_id, index, choice.assignments)
    return 0
