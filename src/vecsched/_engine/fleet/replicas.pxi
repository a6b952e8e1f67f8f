# Which replica of a warm pool has a seat for an action, and which worker serves it.


cdef inline bint _is_on_nodes(const ClusterState* c, const Replica* replica) noexcept nogil:
    return c.tracks_nodes and replica.assignments != NONE


cdef int32_t worker_of_replica(const Core* s, const WarmPool* pool, const Replica* replica) noexcept nogil:
    """Return the worker of the node of a replica's first pod, or NONE if it has no such node or that no worker."""
    cdef int32_t at = replica.assignments
    if not _is_on_nodes(cluster_at(s, pool.cluster), replica):
        return NONE
    while assignment_at(s, at).plan != replica_demand(s, pool).first_plan:
        at = assignment_at(s, at).next
    return node_at(s, assignment_at(s, at).node).worker


cdef bint replica_serves(
    const Core* s, const WarmPool* pool, const Replica* replica, const InternedDemand* demand, int32_t state
) noexcept nogil:
    """Tell whether all of a replica's nodes are in service and run a demand's kind.

    With the state NOW its worker must also have a free slot, and with EMPTY it need not.
    """
    cdef const ClusterState* c = cluster_at(s, pool.cluster)
    cdef const Node* node
    cdef const Worker* worker
    cdef int32_t at = replica.assignments
    if not _is_on_nodes(c, replica):
        return has_worker_for(s, demand, pool.cluster, state)
    while at != NONE:
        node, at = node_at(s, assignment_at(s, at).node), assignment_at(s, at).next
        if node.group == NONE or not (is_in_service(s, c, node) and node_runs(demand, c, node)):
            return False
    if not (state & COUNTS_NODE_SLOTS and c.node_workers):
        return True
    worker = worker_at(s, worker_of_replica(s, pool, replica))
    return worker.used < worker.slots


cdef int32_t find_seat(const Core* s, const WarmPool* pool, const InternedDemand* demand, int32_t state) noexcept nogil:
    """Return the replica with the lowest number that has a free seat and `replica_serves`, or NONE."""
    cdef const Entry* entries = pool.vacant.entries
    cdef int32_t at, best = NONE
    for at in range(pool.vacant.size):
        if best == NONE or entries[at].key < entries[best].key:
            if replica_serves(s, pool, replica_at(s, entries[at].id), demand, state):
                best = at
        if best == 0:
            break  # the top of the heap is the lowest of all
    return NONE if best == NONE else entries[best].id


cdef inline bint has_vacancy(const Core* s, const WarmPool* pool, const InternedDemand* demand) noexcept nogil:
    """Tell whether a pool has a seat for a demand, leaving worker slots aside."""
    return find_seat(s, pool, demand, EMPTY) != NONE


cdef inline bint is_below_maximum(const Core* s, const WarmPool* pool) noexcept nogil:
    return pool.open_replicas < environment_at(s, pool.environment).most_replicas
