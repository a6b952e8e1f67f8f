# Start estimates. The actions that go before one are started in the projection, one after another, and then it is.

cdef enum:
    _MOST_AHEAD = 1000


cdef struct _SimulatedStart:
    const Action* action
    Choice choice
    int32_t assignments


cdef int _add_start(Slab* starts, const Action* action) except -1 nogil:
    cdef int32_t at = slab_extend(starts, 1)
    cdef _SimulatedStart* start = <_SimulatedStart*>starts.data + at
    start.action, start.assignments = action, NONE
    return 0


cdef int _add_binding_heads(Core* s, const Action* action, int32_t extra_honor, Slab* starts) except -1 nogil:
    cdef const SharedReservation* reservation
    cdef const Head* holder
    cdef bint is_blamed
    cdef const Action* head
    cdef const Action* last = NULL
    cdef PlacementRequest request = request_for(s, action, HONOR_OTHERS | HONOR_IN_ORDER)
    cdef Why why
    cdef int32_t i
    why_waits(s, action, extra_honor, &why)
    for i in range(s.reservations.shared.used):
        reservation = reservation_at(s, i)
        holder = head_of_shared(s, reservation)
        if holder.mode == GREEDY:
            continue
        is_blamed = reservation.queue == why.blocker != action.queue
        if not (is_blamed or honors_head(s, &request, reservation.queue, holder)):
            continue
        head = action_at(s, holder.action)
        if head != last and routes_to(s, action.queue, reservation.cluster):
            if could_use(s, request.demand, action.queue, reservation.cluster):
                _add_start(starts, head)
                last = head
    return 0


cdef int _add_actions_ahead(Core* s, const Action* action, Heap* next_in_class, Slab* starts) except -1 nogil:
    """Add the eligible actions of the same queue that are ahead of one, by merging its classes, up to the limit."""
    cdef const QueueState* q = queue_at(s, action.queue)
    cdef const Action* ahead
    cdef int32_t next_first = first_eligible(s, q, IN_ORDER, before_all())
    while starts.used <= _MOST_AHEAD:
        if next_first != NONE and goes_before(queue_order(action_at(s, next_first)), first_in_order(next_in_class)):
            ahead = action_at(s, next_first)
            next_first = first_eligible(s, q, IN_ORDER, queue_order(ahead))
        elif next_in_class.size:
            ahead = action_at(s, heap_pop(next_in_class))
        else:
            break
        if not is_ahead_of(ahead, action):
            break
        _add_start(starts, ahead)
        if ahead.next != NONE:
            push_in_order(next_in_class, queue_order(action_at(s, ahead.next)), ahead.next)
    return 0


cdef bint _choose_in_projection(Core* s, _SimulatedStart* start) noexcept nogil:
    cdef int64_t buffer[MAX_AXES]
    cdef const InternedDemand* demand = demand_of(s, start.action)
    cdef int32_t cluster, queue = start.action.queue
    cdef ClusterList route = queue_at(s, queue).config.route
    cdef const int64_t* quota = s.projection.quota_remaining
    cdef const int64_t* available
    cdef ClusterRank rank, best_rank = lowest_rank()
    begin_planned_choice(s, &start.choice)
    cdef FitView view = view_of(FUTURE, queue, start.choice.assignments)
    if queue != s.projection.queue:
        quota = effective_quota(s, queue, buffer)
    for cluster in route.items[:route.count]:
        available = projected_on(s, cluster)
        rank = rank_in_tier(tier_of(s, demand.routing, cluster), available)
        if outranks(rank, best_rank) and cluster_at(s, cluster).healthy:
            if find_models(s, demand, cluster, available, quota, available, view, start.choice.models):
                start.choice.cluster, best_rank = cluster, rank
    return start.choice.cluster != NONE


cdef inline void _project_start(Core* s, const _SimulatedStart* start, int64_t sign) noexcept nogil:
    cdef Charge charge = Charge(
        demand_of(s, start.action), &start.choice.models[0], start.action.queue, start.choice.cluster,
        start.assignments, True,
    )
    project_charge(s, &charge, sign)


cdef int64_t _simulate(Core* s, _SimulatedStart* starts, int32_t count, Heap* ends) except? -1 nogil:
    """Start the actions in order, each as soon as it fits. Return when the last one starts, or NEVER."""
    cdef _SimulatedStart* start
    cdef int64_t runtime_us
    cdef int32_t i = 0, queue = starts[count - 1].action.queue
    cdef PolicyTraits policy = queue_at(s, queue).config.policy
    # Backfill by limits alone gives its head a shadow time by limits, and the estimate must agree with that.
    cdef bint by_prediction = policy.uses_predictions or policy.head_mode != BACKFILL
    begin_projection(s, queue, by_prediction)
    while i < count and s.projection.time_us != NEVER:
        while next_end_us(s) <= s.projection.time_us:
            end_next_action(s)
        while first_key(ends) <= s.projection.time_us:
            _project_start(s, &starts[heap_pop(ends)], 1)
        start = &starts[i]
        if not _choose_in_projection(s, start):
            advance_projection(s, min(next_end_us(s), first_key(ends)))
            continue
        if assigns_nodes(s, start.choice.cluster):
            start.assignments = keep_assignments(s, start.choice.assignments)
        _project_start(s, start, -1)
        # The check on the time keeps a long chain of the longest limits from overflowing.
        if s.projection.time_us < UNLIMITED and demand_of(s, start.action).environment == NONE:
            runtime_us = start.action.expected_us if by_prediction else start.action.max_runtime_us
            heap_push(ends, later_by(s.projection.time_us, runtime_us), 0, i)
        i += 1
    return s.projection.time_us


cdef int64_t estimate_start(Core* s, const Action* action, int32_t extra_honor) except? -1:
    """Return when a pending action is expected to start, or NEVER if that is unknown."""
    cdef Slab starts = empty_slab(sizeof(_SimulatedStart))
    cdef Heap next_in_class = Heap(NULL, 0, 0, NULL, 0), ends = Heap(NULL, 0, 0, NULL, 0)
    cdef int32_t i
    if action.flags & IN_BACKOFF:
        return max(extra_at(s, action.extra).ready_us, s.clock.now_us)
    if action.flags & NOMINATED:
        return max(nomination_of(s, id_of(s, action)).due_us, s.clock.now_us)
    if skip_reason(s, action) != NO_REASON or is_warm(s, demand_of(s, action), action.queue):
        return NEVER
    try:
        _add_binding_heads(s, action, extra_honor, &starts)
        if queue_at(s, action.queue).head.mode != GREEDY:
            _add_actions_ahead(s, action, &next_in_class, &starts)
        if starts.used > _MOST_AHEAD:
            return NEVER
        _add_start(&starts, action)
        return _simulate(s, <_SimulatedStart*>starts.data, starts.used, &ends)
    finally:
        for i in range(starts.used):
            free_assignments(s, &(<_SimulatedStart*>starts.data)[i].assignments)
        slab_close(&starts)
        free(next_in_class.entries)
        free(ends.entries)
