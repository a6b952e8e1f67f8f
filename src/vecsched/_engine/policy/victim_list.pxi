# The actions that might be evicted, the set that has been chosen so far, and what each node would need.

cdef enum:
    MAX_FOR_SUBSETS = 10  # candidates, of which every subset is tried


cdef enum Strategy:
    HARMLESS_ONLY  # take only victims whose loss leaves their queue its guarantee
    HARMLESS_FIRST
    LARGEST_FIRST


cdef struct VictimSearch:
    Preemptor preemptor
    int32_t strategy
    int32_t count  # of the candidates that may be taken
    int32_t harmful  # how many of the chosen were not harmless when they were taken


cdef inline Victim* victim_at(const Core* s, int32_t index) noexcept nogil:
    return <Victim*>s.scratch.victims.data + index


cdef inline const Action* action_of_victim(const Core* s, int32_t index) noexcept nogil:
    return action_at(s, victim_at(s, index).action)


cdef inline Slab* chosen_victims(const Core* s) noexcept nogil:
    """Return the indexes of the chosen candidates, youngest first. Each has ended in the projection."""
    return <Slab*>&s.scratch.chosen


cdef inline VictimOnNode* _on_node_at(const Core* s, int32_t index) noexcept nogil:
    return <VictimOnNode*>s.scratch.victims_on_nodes.data + index


cdef inline bint _is_younger(const Victim* a, const Victim* b) noexcept nogil:
    return a.placed_us > b.placed_us if a.placed_us != b.placed_us else a.seq > b.seq


cdef int _by_preference(const void* first, const void* second) noexcept nogil:
    """Order victims by priority, lowest first, and then youngest first."""
    cdef const Victim* a = <const Victim*>first
    cdef const Victim* b = <const Victim*>second
    if a.priority != b.priority:
        return 1 if a.priority > b.priority else -1
    return _is_younger(b, a) - _is_younger(a, b)


cdef int _by_size(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const Victim*>first).size, b = (<const Victim*>second).size
    return _by_preference(first, second) if a == b else 1 if a < b else -1


cdef inline void _sort(Slab* victims) noexcept nogil:
    if victims.used:
        qsort(victims.data, victims.used, sizeof(Victim), _by_preference)


cdef int _add_victim(Core* s, int32_t action_id, Slab* out) except -1 nogil:
    cdef const Action* action = action_at(s, action_id)
    cdef int32_t at = slab_extend(out, 1)
    (<Victim*>out.data)[at] = Victim(
        action=action_id, queue=action.queue, priority=queue_at(s, action.queue).config.priority, guarantor=NONE,
        is_chosen=False, is_harmful=False, placed_us=action.placed_us, seq=action.seq, size=0,
    )
    return 0


cdef int _add_preemptible(Core* s, int32_t cluster, Slab* out) except -1 nogil:
    cdef int32_t action_id = cluster_at(s, cluster).preemptible.last
    while action_id != NONE:
        _add_victim(s, action_id, out)
        action_id = action_at(s, action_id).previous
    return 0


cdef int _rank_on_cluster(Core* s, int32_t scope, Slab* ranked) except -1 nogil:
    """Sort the preemptible actions of a cluster, or with NONE of all.

    One tick may evict for thousands of actions, so the list is kept until something starts.
    """
    cdef RankedVictims wanted = RankedVictims(s.tick.number, s.outbox.placed.used, scope)
    cdef const RankedVictims* kept = &s.reservations.ranked_victims
    cdef int32_t cluster
    if kept.tick != wanted.tick or kept.placements != wanted.placements or kept.cluster != wanted.cluster:
        s.reservations.ranked_victims, ranked.used = wanted, 0
        for cluster in range(s.tables.clusters.used):
            if scope in (NONE, cluster):
                _add_preemptible(s, cluster, ranked)
        _sort(ranked)
    return 0


cdef int _rank_on_nodes(Core* s, const Slab* nodes, Slab* ranked) except -1 nogil:
    """Sort the preemptible actions that are on some nodes. One may be listed more than once."""
    cdef NodeWork work
    cdef int32_t node_id
    s.reservations.ranked_victims.tick = ranked.used = 0
    for node_id in ints(nodes)[:nodes.used]:
        for work in node_at(s, node_id).work[:node_at(s, node_id).work_count]:
            if demand_at(s, work.demand).preemptible:
                _add_victim(s, work.action, ranked)
    _sort(ranked)
    return 0


cdef int _rank_in_own_queue(Core* s, const Preemptor* p, Slab* ranked) except -1 nogil:
    """Sort the preemptible actions of the action's own queue that have a lower priority, and could help it."""
    cdef QueueCounts* counts = &queue_at(s, p.action.queue).counts
    cdef const Action* action
    cdef int32_t cluster, action_id
    s.reservations.ranked_victims.tick = ranked.used = 0
    counts.lowest_victim_priority = NEVER  # this pass makes it exact
    for cluster in range(s.tables.clusters.used):
        action_id = cluster_at(s, cluster).preemptible.last
        while action_id != NONE:
            action = action_at(s, action_id)
            if action.queue == p.action.queue:
                note_victim_priority(s, action)
                if action.priority < p.action.priority and (
                    cluster == p.choice.cluster or has_any_axis(&p.short_of_quota)
                ):
                    _add_victim(s, action_id, ranked)
                    (<Victim*>ranked.data)[ranked.used - 1].priority = action.priority
            action_id = action.previous
    _sort(ranked)
    return 0


cdef inline bint _lacks_only_nodes(const Core* s, const Preemptor* p) noexcept nogil:
    """Tell whether victims are of use only on the action's own nodes, and there are too many to try them all."""
    cdef const ClusterState* c = cluster_at(s, p.choice.cluster)
    if not (assigns_nodes(s, p.choice.cluster) and is_sum_of_nodes(c)) or c.charges - c.releases <= MAX_FOR_SUBSETS:
        return False
    if has_any_axis(&p.short_under_tenant[0]) or has_axis(&p.short_on_cluster, SLOTS):
        return False
    return s.tables.lending_groups.used == 0 or has_more_candidates_than(s, p, MAX_FOR_SUBSETS)


cdef int32_t list_victims(Core* s, const Preemptor* p) except -1 nogil:
    """List the candidates in order of preference, and return how many there are.

    They are on the nodes that the action might get, or else on its cluster, or on any if it lacks a tenant's quota.
    """
    cdef Slab* ranked = &s.scratch.ranked_victims
    cdef Slab* nodes = &s.scratch.hopeful_nodes
    cdef int32_t i, count = 0, queue = p.action.queue, priority = queue_at(s, queue).config.priority
    cdef bint only_lower_priority = not (p.is_within_queue or could_be_entitled(s, p))
    if only_lower_priority and lowest_preemptible_priority(s) >= priority:
        return 0
    if p.is_within_queue:
        _rank_in_own_queue(s, p, ranked)
    elif _lacks_only_nodes(s, p):
        list_hopeful_nodes(s, p, only_lower_priority, nodes)
        _rank_on_nodes(s, nodes, ranked)
    else:
        _rank_on_cluster(s, NONE if has_any_axis(&p.short_under_tenant[0]) else p.choice.cluster, ranked)
    cdef const Victim* victim = <const Victim*>ranked.data
    slab_ensure(&s.scratch.victims, ranked.used)
    slab_ensure(chosen_victims(s), ranked.used)
    for i in range(ranked.used):
        if only_lower_priority and victim[i].priority >= priority:
            break
        if (victim[i].queue == queue) == p.is_within_queue and action_at(s, victim[i].action).state != STOPPING:
            if i == 0 or victim[i].action != victim[i - 1].action:
                victim_at(s, count)[0] = victim[i]
                count += 1
    return count


cdef int32_t keep_evictable(Core* s, const Preemptor* p, int32_t count) noexcept nogil:
    """Drop the candidates that the action could not evict whatever it lacked on its nodes, and return the new count."""
    cdef AxisSet borrowed
    cdef int32_t i, axis, kept = 0
    for i in range(count):
        find_unprotected(s, p, action_of_victim(s, i), &borrowed)
        for axis in range(s.axes.count):
            if p.requested[axis] and has_axis(&borrowed, axis):
                victim_at(s, kept)[0] = victim_at(s, i)[0]
                kept += 1
                break
    return kept


cdef void sort_victims_by_size(Core* s, const Preemptor* p, int32_t count) noexcept nogil:
    """Put first the candidates that hold the largest part of what the action requests."""
    cdef const Action* victim
    cdef int32_t i, axis
    for i in range(count):
        victim = action_of_victim(s, i)
        for axis in range(s.axes.count):
            if p.requested[axis] and axis != SLOTS:
                victim_at(s, i).size += (
                    <double>charge_on(s, demand_of(s, victim), models_of(victim), axis) / p.requested[axis]
                )
    qsort(s.scratch.victims.data, count, sizeof(Victim), _by_size)


cdef void choose_victim(Core* s, int32_t index) noexcept nogil:
    cdef Slab* chosen = chosen_victims(s)
    cdef int32_t at = chosen.used
    while at and _is_younger(victim_at(s, index), victim_at(s, ints(chosen)[at - 1])):
        ints(chosen)[at] = ints(chosen)[at - 1]
        at -= 1
    ints(chosen)[at], victim_at(s, index).is_chosen = index, True
    chosen.used += 1
    project_end(s, action_of_victim(s, index), 1)


cdef void spare_victim(Core* s, int32_t index) noexcept nogil:
    cdef Slab* chosen = chosen_victims(s)
    cdef int32_t at = chosen.used - 1
    while ints(chosen)[at] != index:
        at -= 1
    chosen.used -= 1
    memmove(ints(chosen) + at, ints(chosen) + at + 1, (chosen.used - at) * sizeof(int32_t))
    victim_at(s, index).is_chosen = False
    project_end(s, action_of_victim(s, index), -1)


cdef void spare_all_victims(Core* s) noexcept nogil:
    while chosen_victims(s).used:
        spare_victim(s, ints(chosen_victims(s))[chosen_victims(s).used - 1])


cdef int64_t longest_grace(const Core* s) noexcept nogil:
    cdef int64_t grace_us = 0
    cdef int32_t index
    for index in ints(chosen_victims(s))[:chosen_victims(s).used]:
        grace_us = max(grace_us, queue_at(s, victim_at(s, index).queue).config.grace_us)
    return grace_us


cdef inline void count_as_leaving(Core* s, int32_t index, int64_t sign) noexcept nogil:
    """Take a candidate out of its queue's use in the projection, or put it back, and leave its cluster as it is."""
    cdef Charge charge = charge_of_attempt(s, action_of_victim(s, index))
    add_leaving(s, &charge, sign)


cdef int list_victims_on_nodes(Core* s, int32_t count) except -1 nogil:
    """List on each node, in order, those of the first `count` candidates that have pods there."""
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
    """A `NodeAdjuster` for a `VictimSearch`, which adds what all the listed candidates have on the node."""
    cdef const Preemptor* p = &(<const VictimSearch*>context).preemptor
    cdef const VictimOnNode* entry
    cdef const PodSetPlan* theirs
    cdef PlacementRequest request
    cdef AxisAmount held
    cdef int32_t i, at = node_at(s, node_id).first_victim
    while at != NONE:
        entry = _on_node_at(s, at)
        theirs, at = _plan_of(s, entry), entry.next
        for held in theirs.requests[:theirs.request_count]:
            for i in range(plan.request_count):
                if plan.requests[i].axis == held.axis:
                    amounts[i] += assignment_at(s, entry.assignment).pods * held.amount
    if (p.is_behind_head or p.is_within_queue) and node_at(s, node_id).last_reservation != NONE:
        request = delayed_request(s, p, 0)
        lower_to_node_spares(s, &request, node_id, plan, amounts)


cdef int32_t _count_victims_on(
    Core* s, const Preemptor* p, const PodSetPlan* plan, int32_t node_id, const AxisSet* short, bint must_be_harmless,
    int64_t* lacking, int32_t* last,
) noexcept nogil:
    """Count as leaving, in order, a node's candidates that free what it lacks. Return how many, and write the last."""
    cdef VictimOnNode* entry
    cdef const Action* victim
    cdef int32_t first, count = 0, at = node_at(s, node_id).first_victim
    cdef bint helps
    while at != NONE and requests_any(plan, lacking):
        # One candidate's pod sets on a node are listed together, from `first` up to `at`.
        entry, first, helps = _on_node_at(s, at), at, False
        while at != NONE and _on_node_at(s, at).victim == entry.victim:
            helps |= requests_any(_plan_of(s, _on_node_at(s, at)), lacking)
            at = _on_node_at(s, at).next
        victim = action_of_victim(s, entry.victim)
        if entry.is_counted or not (helps and may_evict(s, p, victim, short)):
            continue
        if must_be_harmless and not is_harmless(s, p, victim):
            continue
        count, last[0], entry.is_counted = count + 1, max(last[0], entry.victim), True
        count_as_leaving(s, entry.victim, 1)
        while first != at:
            entry = _on_node_at(s, first)
            add_pods(lacking, _plan_of(s, entry), -assignment_at(s, entry.assignment).pods)
            first = entry.next
    return count


cdef bint rank_by_victims(
    Core* s, const void* context, const PodSetPlan* plan, NodeCandidate* candidate
) noexcept nogil:
    """A `NodeRanker` for a `VictimSearch`.

    It goes by how many harmful victims one more pod needs, then by how many in all, and then by the last one's place.
    """
    cdef const VictimSearch* search = <const VictimSearch*>context
    cdef int64_t lacking[MAX_AXES]
    cdef AxisSet short
    cdef int32_t harmless = 0, others = 0, last = NONE, node_id = candidate.node
    memcpy(lacking, row_of(s, s.packer.node_taken, node_id), s.axes.count * sizeof(int64_t))
    add_pods(lacking, plan, 1)
    clear_axes(&short)
    add_lacking_on_node(s, node_id, lacking, FUTURE, &short)
    lacking_on(s, node_id, lacking, lacking)
    if search.strategy != LARGEST_FIRST:
        harmless = _count_victims_on(s, &search.preemptor, plan, node_id, &short, True, lacking, &last)
    if search.strategy != HARMLESS_ONLY:
        others = _count_victims_on(s, &search.preemptor, plan, node_id, &short, False, lacking, &last)
    cdef int32_t at = node_at(s, node_id).first_victim
    while at != NONE:
        if _on_node_at(s, at).is_counted:
            _on_node_at(s, at).is_counted = False
            count_as_leaving(s, _on_node_at(s, at).victim, -1)
        at = _on_node_at(s, at).next
    candidate.key = <int64_t>others << 32 | (harmless + others)
    candidate.tiebreak |= <int64_t>(last + 1) << NODE_ORDINAL_BITS
    return not requests_any(plan, lacking)
