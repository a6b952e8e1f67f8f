# Counts the work that a question takes, so that a caller who shares the tick's thread can bound it.
#
# A *step* is about the work of looking at one node. The packer counts its own, and the rest is counted here at fixed
# prices, whose effect `asv_bench/benchmarks/questions.py` measures. No clock is read, so the same calls stop at the
# same place.

cdef enum:
    STEPS_TO_LIST = 14  # an action, for a forecast
    STEPS_TO_POP = 6  # an end from a heap
    _STEPS_TO_CHARGE = 10  # a cluster and the quotas
    _STEPS_TO_CHARGE_NODE = 7  # one more node, and to bring its indexes up to date
    _STEPS_TO_TEST = 3  # a fit, before any cluster is looked at


cdef int64_t steps_taken(const Core* s) noexcept nogil:
    """Return a total that only grows."""
    return s.packer.steps + s.forecast.steps


cdef inline int64_t steps_to_charge(const Core* s, int32_t first_assignment) noexcept nogil:
    cdef int64_t steps = _STEPS_TO_CHARGE
    while first_assignment != NONE:
        steps, first_assignment = steps + _STEPS_TO_CHARGE_NODE, assignment_at(s, first_assignment).next
    return steps


cdef int64_t steps_to_test(const Core* s, int32_t queue) noexcept nogil:
    """Return the price of one test of fit on a queue's clusters, apart from packing."""
    cdef int64_t lenders = 0
    cdef int32_t i
    for i in range(s.tables.lending_groups.used):
        lenders += lending_group_at(s, i).lender_count
    return _STEPS_TO_TEST + queue_at(s, queue).config.route.count + s.axes.count // 8 + lenders


cdef int64_t steps_to_explain(const Core* s, int32_t queue) noexcept nogil:
    """Return the price of `why_waits` for an action of a queue, apart from packing."""
    cdef int64_t steps = 8 * steps_to_test(s, queue) + 2 * s.reservations.shared.used
    cdef ClusterList route = queue_at(s, queue).config.route
    cdef int32_t i
    for i in route.items[:route.count]:
        if cluster_at(s, i).unhealthy_nodes or cluster_at(s, i).node_workers:
            steps += cluster_at(s, i).node_count  # for `available_in_service`
    for i in range(s.reservations.nominations.used):
        steps += 2 * steps_to_charge(s, nomination_at(s, i).assignments)
    return steps
