# Lists the replicas of warm pools, and closes and drops them for a caller whose replicas take time to end.


cdef list pools_of(Engine e, environment):
    cdef int32_t environment_id = e.demands.environment_ids.get(environment, NONE)
    cdef int32_t pool_id = NONE if environment_id == NONE else environment_at(e.s, environment_id).first_pool
    cdef list pool_ids = []
    while pool_id != NONE:
        pool_ids.append(pool_id)
        pool_id = pool_at(e.s, pool_id).next
    return pool_ids


cdef list all_pools(Engine e):
    return [pool_id for environment in e.demands.environment_ids for pool_id in pools_of(e, environment)]


cdef list replicas_in(const Core* s, int32_t pool_id):
    """Return the indexes of a pool's replicas, in the order of their numbers."""
    cdef int32_t replica_id = pool_at(s, pool_id).first_replica
    cdef list replica_ids = []
    while replica_id != NONE:
        replica_ids.append(replica_id)
        replica_id = replica_at(s, replica_id).next
    return replica_ids


cdef tuple find_replica(Engine e, environment, str cluster, int64_t number):
    """Return the indexes of a pool and of one of its replicas, or twice NONE."""
    cdef int32_t pool_id, replica_id
    for pool_id in pools_of(e, environment):
        if e.fleet.names.clusters[pool_at(e.s, pool_id).cluster] == cluster:
            replica_id = pool_at(e.s, pool_id).first_replica
            while replica_id != NONE and replica_at(e.s, replica_id).number != number:
                replica_id = replica_at(e.s, replica_id).next
            return pool_id, replica_id
    return NONE, NONE


def close_replica_numbered(Engine e, environment, str cluster, int64_t number):
    """Return False if there is no such replica, or it was closed already."""
    prepare(e)
    pool_id, replica_id = find_replica(e, environment, cluster, number)
    if replica_id == NONE or replica_at(e.s, replica_id).is_closed:
        return False
    close_replica(e.s, pool_id, replica_id)
    note_outside_event(e.s)
    return True


def drop_replica_numbered(Engine e, environment, str cluster, int64_t number):
    """Return False if there is no such replica."""
    prepare(e)
    pool_id, replica_id = find_replica(e, environment, cluster, number)
    if replica_id == NONE:
        return False
    if replica_at(e.s, replica_id).busy:
        raise Conflict(
            f"replica {number} of environment {quote(environment.name)} on cluster {quote(cluster)} has work "
            f"({replica_at(e.s, replica_id).busy:,} in flight). Finish that first."
        )
    drop_replica(e.s, pool_id, replica_id)
    note_outside_event(e.s)
    return True


cdef tuple _nodes_of(Engine e, const Replica* replica, list order):
    """Return the node of each pod, pod set after pod set. `order` has the pod set of each plan."""
    cdef const PodAssignment* assignment
    cdef int32_t at = replica.assignments
    cdef list found = []
    while at != NONE:
        assignment, at = assignment_at(e.s, at), assignment_at(e.s, at).next
        found += [(order[assignment.plan], e.fleet.names.nodes[assignment.node])] * assignment.pods
    return tuple([name for _, name in sorted(found, key=itemgetter(0))])


def replica_facts(Engine e, only):
    """List the replicas of one environment, or with None of all, by pool and then by number."""
    enter(e)
    cdef const Replica* replica
    cdef Names names = e.fleet.names
    cdef int32_t pool_id, replica_id, i
    cdef list found = []
    for pool_id in all_pools(e) if only is None else pools_of(e, only):
        environment = e.demands.environments[pool_at(e.s, pool_id).environment]
        with_gpus, order = choosing_order(environment.demand), planned_order(environment.demand)
        for replica_id in replicas_in(e.s, pool_id):
            replica, models = replica_at(e.s, replica_id), [None] * len(environment.demand.pod_sets)
            for i, index in enumerate(with_gpus):
                models[index] = names.axes[replica.models[i]]
            found.append(ReplicaFacts(
                environment, names.clusters[pool_at(e.s, pool_id).cluster], replica.number, names.queues[replica.queue],
                _nodes_of(e, replica, order), tuple(models), replica.busy, replica.is_closed,
            ))
    return found


def idle_times(Engine e, environment):
    """Return since when each idle replica has run nothing, by cluster and number.

    If the environment does not shrink, only a whole pool is timed, so its replicas are listed once all are idle.
    """
    enter(e)
    cdef const WarmPool* pool
    cdef const Replica* replica
    cdef int64_t since_us
    cdef dict found = {}
    for pool_id in pools_of(e, environment):
        pool = pool_at(e.s, pool_id)
        for replica_id in replicas_in(e.s, pool_id):
            replica = replica_at(e.s, replica_id)
            since_us = replica.idle_since_us if environment_at(e.s, pool.environment).shrinks else pool.idle_since_us
            if not (replica.busy or replica.is_closed or since_us == NO_TIME):
                found[e.fleet.names.clusters[pool.cluster], replica.number] = to_seconds(since_us)
    return found


def unfinished_in(Engine e, environment):
    """Count an environment's unfinished actions."""
    enter(e)
    cdef int32_t environment_id = e.demands.environment_ids.get(environment, NONE)
    return 0 if environment_id == NONE else environment_at(e.s, environment_id).unfinished
