# Calls to the caller's scorers. One that fails ends the tick, whose placements are then undone.

cdef inline bint scorer_failed(const Core* s) noexcept nogil:
    return s.packer.failed_cluster != NONE


cdef inline void clear_scorer_failure(Core* s) noexcept nogil:
    s.packer.failed_cluster = NONE


cdef bint score_cluster(Core* s, const InternedDemand* demand, int32_t cluster, int64_t* key) noexcept nogil:
    """Write a cluster's score as an integer, where more is better. Return False if the scorer failed."""
    cdef double score
    if s.settings.cluster_scorer(available_on(s, cluster), capacity_of(s, cluster), demand.total, &score) != 1:
        s.packer.failed_cluster, s.packer.failed_node = cluster, NONE
        return False
    key[0] = sortable_bits(score)
    return True


cdef bint rank_by_score(
    Core* s, const void* context, const PodSetPlan* plan, NodeCandidate* candidate
) noexcept nogil:
    """A `NodeRanker` that asks the node scorer."""
    cdef int64_t available[POD_AXES]
    cdef int64_t requested[POD_AXES]
    cdef double score
    cdef int32_t axis, node_id = candidate.node
    if scorer_failed(s):
        return False
    for axis in range(POD_AXES):
        available[axis] = available_on_node(s, node_id)[axis] - row_of(s, s.packer.node_taken, node_id)[axis]
        requested[axis] = max(plan.minimum[axis], 0)
    if s.settings.node_scorer(available, row_of(s, s.ledger.node_capacity, node_id), requested, &score) != 1:
        s.packer.failed_cluster, s.packer.failed_node = node_at(s, node_id).cluster, node_id
        return False
    candidate.key = sortable_bits(-score)
    return True
