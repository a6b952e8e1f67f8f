# Who may be evicted, in which order, and what evicting them would free on each node.

cdef inline Victim* victim_at(const Core* s, int32_t index) noexcept nogil:
    return <Victim*>s.scratch.victims.data + index


cdef inline const Action* action_of_victim(const Core* s, int32_t index) noexcept nogil:
    return action_at(s, victim_at(s, index).action)


cdef inline VictimOnNode* _on_node_at(const Core* s, int32_t index) noexcept nogil:
    return <VictimOnNode*>s.scratch.victims_on_nodes.data + index


cdef bint is_borrowing(const Core* s, int32_t queue) noexcept nogil:
    """Tell whether a queue is beyond its guarantee, not counting what has ended in the projection or is nominated."""
    cdef const QuotaNode* quota = quota_at(s, queue)
    cdef AxisAmount guarantee
    cdef int64_t used
    for guarantee in quota.guarantee[:quota.guarantee_count]:
        used = used_by(s, queue, guarantee.axis) - row_of(s, s.projection.leaving, queue)[guarantee.axis]
        if used > guarantee.amount and used - nominated_amount(s, queue, guarantee.axis) > guarantee.amount:
            return True
    return quota.guarantee_count == 0


cdef int _compare_victims(const void* first, const void* second) noexcept nogil:
    """Order victims by their queue's priority, lowest first, and then youngest first."""
    cdef const Victim* a = <const Victim*>first
    cdef const Victim* b = <const Victim*>second
    if a.priority != b.priority:
        return 1 if a.priority > b.priority else -1
    if a.placed_us != b.placed_us:
        return 1 if a.placed_us < b.placed_us else -1
    return (a.seq < b.seq) - (a.seq > b.seq)


cdef int32_t list_victims(Core* s, int32_t queue, int32_t cluster, bint reclaims) except -1 nogil:
    """List, in order, the actions that a queue may evict on a cluster, and return how many there are."""
    cdef Slab* victims = &s.scratch.victims
    cdef const Action* action
    cdef int32_t at, priority, action_id = cluster_at(s, cluster).preemptible.last
    victims.used = 0
    while action_id != NONE:
        action = action_at(s, action_id)
        priority = queue_at(s, action.queue).config.priority
        if action.queue != queue and (reclaims or priority < queue_at(s, queue).config.priority):
            if is_borrowing(s, action.queue):
                at = slab_extend(victims, 1)
                victim_at(s, at)[0] = Victim(action_id, priority, action.placed_us, action.seq, False)
        action_id = action.previous
    if victims.used:
        qsort(victims.data, victims.used, sizeof(Victim), _compare_victims)
    return victims.used


cdef int list_victims_on_nodes(Core* s, int32_t count) except -1 nogil:
    """List on each node, in order, those of the first `count` victims that have pods there."""
    cdef int32_t i, at, assignment_id
    cdef Node* node
    for i in range(count - 1, -1, -1):
        assignment_id = action_of_victim(s, i).assignments
        while assignment_id != NONE:
            at, node = slab_extend(&s.scratch.victims_on_nodes, 1), node_at(s, assignment_at(s, assignment_id).node)
            _on_node_at(s, at)[0] = VictimOnNode(node.first_victim, i, assignment_id, False)
            node.first_victim, assignment_id = at, assignment_at(s, assignment_id).next
    return 0


cdef void clear_victims_on_nodes(Core* s) noexcept nogil:
    cdef int32_t i
    for i in range(s.scratch.victims_on_nodes.used):
        node_at(s, assignment_at(s, _on_node_at(s, i).assignment).node).first_victim = NONE
    s.scratch.victims_on_nodes.used = 0


cdef inline const PodSetPlan* _plan_of(const Core* s, const VictimOnNode* entry) noexcept nogil:
    return &demand_of(s, action_of_victim(s, entry.victim)).plans[assignment_at(s, entry.assignment).plan]


cdef void add_victims_back(
    const Core* s, const void* context, int32_t node_id, const PodSetPlan* plan, int64_t* amounts
) noexcept nogil:
    """A `NodeAdjuster` that adds what all the listed victims have on the node."""
    cdef const VictimOnNode* entry
    cdef const PodSetPlan* theirs
    cdef AxisAmount held
    cdef int32_t i, at = node_at(s, node_id).first_victim
    while at != NONE:
        entry = _on_node_at(s, at)
        theirs, at = _plan_of(s, entry), entry.next
        for held in theirs.requests[:theirs.request_count]:
            for i in range(plan.request_count):
                if plan.requests[i].axis == held.axis:
                    amounts[i] += assignment_at(s, entry.assignment).pods * held.amount


cdef inline bint requests_any(const PodSetPlan* plan, const int64_t* lacking) noexcept nogil:
    cdef int32_t i
    for i in range(plan.request_count):
        if lacking[plan.requests[i].axis] > 0:
            return True
    return False


cdef inline void lacking_on(const Core* s, int32_t node_id, const int64_t* needed, int64_t* out) noexcept nogil:
    """Write by how much the projection leaves a node short of what is needed. `out` may be `needed` itself."""
    cdef const int64_t* freed = row_of(s, s.projection.node_freed, node_id)
    cdef int32_t axis
    for axis in range(s.axes.count):
        out[axis] = needed[axis] - available_on_node(s, node_id)[axis] - freed[axis] if needed[axis] else 0


cdef inline void _set_counted(Core* s, VictimOnNode* entry, bint is_counted) noexcept nogil:
    """Count a victim as leaving its queue, or stop doing so, so that `is_borrowing` sees it."""
    cdef Charge charge = charge_of_attempt(s, action_of_victim(s, entry.victim))
    entry.is_counted = is_counted
    if quota_at(s, charge.queue).guarantee_count:
        add_leaving(s, &charge, 1 if is_counted else -1)


cdef bint rank_by_victims(Core* s, const PodSetPlan* plan, NodeCandidate* candidate) noexcept nogil:
    """A `NodeRanker` that goes by how many victims one more pod needs, and then by the last one's place in order."""
    cdef int64_t lacking[MAX_AXES]
    cdef VictimOnNode* entry
    cdef int32_t first, last_victim = NONE, at = node_at(s, candidate.node).first_victim
    cdef bint helps
    memcpy(lacking, row_of(s, s.packer.node_taken, candidate.node), s.axes.count * sizeof(int64_t))
    add_pods(lacking, plan, 1)
    lacking_on(s, candidate.node, lacking, lacking)
    candidate.key = 0
    while at != NONE and requests_any(plan, lacking):
        # One victim's pod sets on a node are listed together, from `first` up to `at`.
        entry, first, helps = _on_node_at(s, at), at, False
        while at != NONE and _on_node_at(s, at).victim == entry.victim:
            helps |= requests_any(_plan_of(s, _on_node_at(s, at)), lacking)
            at = _on_node_at(s, at).next
        if helps and is_borrowing(s, action_of_victim(s, entry.victim).queue):
            candidate.key, last_victim = candidate.key + 1, entry.victim
            _set_counted(s, entry, True)
            while first != at:
                entry = _on_node_at(s, first)
                add_pods(lacking, _plan_of(s, entry), -assignment_at(s, entry.assignment).pods)
                first = entry.next
    at = node_at(s, candidate.node).first_victim
    while at != NONE:
        if _on_node_at(s, at).is_counted:
            _set_counted(s, _on_node_at(s, at), False)
        at = _on_node_at(s, at).next
    candidate.tiebreak |= <int64_t>(last_victim + 1) << NODE_ORDINAL_BITS
    return not requests_any(plan, lacking)
