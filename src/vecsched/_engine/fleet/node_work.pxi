# The attempts on each tracked node, and the log of the nodes that have changed.
#
# Invariant: whatever changes what a node has available, or when that is expected back, writes the node to the log
# and changes its stamp. The stamp is a sum of hashes, so a change that has been undone leaves it as it was. That
# matters because every tick charges each nomination and then gives it back. A cluster's stamp is a weighted sum of
# its nodes' stamps, and of what their workers run.

cdef inline uint64_t _hash_of(uint64_t first, uint64_t second) noexcept nogil:
    """Mix two numbers into 64 bits, by two rounds of multiplying and folding."""
    cdef uint64_t value = (first + 1) * 0x9E3779B97F4A7C15ULL
    value = ((value ^ value >> 29) + second) * 0xBF58476D1CE4E5B9ULL
    return value ^ value >> 32


cdef inline uint64_t weight_of_node(int32_t node_id) noexcept nogil:
    return _hash_of(node_id, 0) | 1


cdef inline uint64_t hash_of_pods(const InternedDemand* demand, const PodAssignment* assignment) noexcept nogil:
    return _hash_of(demand.plans[assignment.plan].shape, assignment.pods)


cdef inline void stamp_cluster(Core* s, int32_t node_id, uint64_t change) noexcept nogil:
    cluster_at(s, node_at(s, node_id).cluster).stamp += change * weight_of_node(node_id)


cdef inline void log_node(Core* s, int32_t node_id, uint64_t stamp_change) noexcept nogil:
    cdef Node* node = node_at(s, node_id)
    node.stamp += stamp_change
    stamp_cluster(s, node_id, stamp_change)
    if node.logged_until <= s.node_log.read_until and s.node_log.mask:
        ints(&s.node_log.ring)[s.node_log.written & s.node_log.mask] = node_id
        node.logged_until = s.node_log.written = s.node_log.written + 1


cdef inline void log_charge(
    Core* s, const InternedDemand* demand, const PodAssignment* assignment, int64_t sign
) noexcept nogil:
    log_node(s, assignment.node, sign * hash_of_pods(demand, assignment))


cdef inline void mark_log_read(Core* s) noexcept nogil:
    s.node_log.read_until = s.node_log.written


cdef inline uint64_t _hash_of_work(const Core* s, const NodeWork* work) noexcept nogil:
    cdef uint64_t size = _hash_of(plan_of_work(s, work).shape, work.pods)
    return _hash_of(_hash_of(size, work.ends_us[0]), work.ends_us[1])


cdef inline const PodSetPlan* plan_of_work(const Core* s, const NodeWork* work) noexcept nogil:
    return &demand_at(s, work.demand).plans[work.plan]


cdef int add_node_work(Core* s, int32_t action_id, int64_t limit_us, int64_t predicted_us) except -1 nogil:
    """List an attempt on its nodes, with when it ends by its limit and by its prediction."""
    cdef const Action* action = action_at(s, action_id)
    cdef const PodAssignment* assignment
    cdef NodeWork* work
    cdef Node* node
    cdef int32_t at = own_assignments(s, action)
    while at != NONE:
        assignment = assignment_at(s, at)
        node, at = node_at(s, assignment.node), assignment.next
        if node.work_count == node.work_capacity:
            work = <NodeWork*>realloc(node.work, (2 * node.work_count + 2) * sizeof(NodeWork))
            if work == NULL:
                with gil:
                    raise MemoryError
            node.work, node.work_capacity = work, 2 * node.work_count + 2
            size_buffers_for_node(s, node.work_capacity)
        work = &node.work[node.work_count]
        work.action, work.queue, work.demand = action_id, action.queue, action.demand
        work.plan, work.pods = assignment.plan, assignment.pods
        work.ends_us[0], work.ends_us[1] = limit_us, predicted_us
        node.work_count += 1
        log_node(s, assignment.node, _hash_of_work(s, work))
    return 0


cdef void remove_node_work(Core* s, int32_t action_id) noexcept nogil:
    cdef Node* node
    cdef int32_t i, node_id, at = own_assignments(s, action_at(s, action_id))
    while at != NONE:
        node_id, at, i = assignment_at(s, at).node, assignment_at(s, at).next, 0
        node = node_at(s, node_id)
        while node.work[i].action != action_id:
            i += 1
        log_node(s, node_id, -_hash_of_work(s, &node.work[i]))
        node.work_count -= 1
        node.work[i] = node.work[node.work_count]


cdef void available_on_node_at(
    const Core* s, int32_t node_id, int64_t time_us, bint by_prediction, int64_t* out
) noexcept nogil:
    """Write what a node is expected to have available at a time, if nothing else starts."""
    cdef const Node* node = node_at(s, node_id)
    cdef int32_t i
    memcpy(out, available_on_node(s, node_id), s.axes.count * sizeof(int64_t))
    for i in range(node.work_count):
        if node.work[i].ends_us[by_prediction] <= time_us:
            add_pods(out, plan_of_work(s, &node.work[i]), node.work[i].pods)
