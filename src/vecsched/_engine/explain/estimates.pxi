# Start estimates. One forecast gives those of a whole queue, and they are kept until something changes.
#
# A *bounded* question gives the forecast a number of steps. On a busy fleet something changes before every question,
# so such a question also accepts the result of a costly forecast for a short time after a change.

cdef enum:
    _MOST_AHEAD = 1000  # an action with more than this many ahead of it has no estimate
    _SHORTEST_LIFE_US = 1000000  # for which estimates hold while only the clock moves
    _CHEAP_STEPS = 100000  # the result of a forecast that took no more is never used after a change


cdef ForecastWork* _add_work(Core* s, Forecast* f, const Action* action) except NULL nogil:
    cdef int32_t index = slab_extend(&f.work, 1)
    cdef ForecastWork* work = work_at(f, index)
    work.action, work.start_us, work.is_running, work.is_in_flight = action, NEVER, False, False
    f.steps += STEPS_TO_LIST
    work.demand = work.reservation = NONE
    work.charge = Charge(demand_of(s, action), NULL, action.queue, NONE, NONE, True)
    return work


cdef int _add_binding_heads(Core* s, Forecast* f, const Action* first, int32_t extra_honor) except -1 nogil:
    """Add the heads of other queues that a tick would serve before an action, or that stopped it in the last one."""
    cdef const SharedReservation* reservation
    cdef const Head* holder
    cdef PlacementRequest request = request_for(s, first, HONOR_OTHERS | HONOR_IN_ORDER)
    cdef Why why
    cdef int32_t i
    why_waits(s, first, extra_honor, &why)
    f.steps += steps_to_explain(s, f.queue)
    for i in range(s.reservations.shared.used):
        reservation = reservation_at(s, i)
        holder = head_of_shared(s, reservation)
        if holder.mode == GREEDY or reservation.queue == f.queue or not routes_to(s, f.queue, reservation.cluster):
            continue
        if reservation.queue == why.blocker or honors_head(s, &request, reservation.queue, holder):
            _add_work(s, f, action_at(s, holder.action)).reservation = i
    return 0


cdef int _list_waiting(Core* s, Forecast* f, Slab* next_in_list, Slab* out) except -1 nogil:
    """List the first of a queue's ordinary actions that are not skipped, by merging its classes and its fresh list."""
    cdef const QueueState* q = queue_at(s, f.queue)
    cdef const Action* action
    cdef int32_t _, next_first = first_eligible(s, q, IN_ORDER)
    out.used = next_in_list.used = 0
    if q.backlog.fresh.first != NONE:
        push_in_order(next_in_list, queue_order(action_at(s, q.backlog.fresh.first)), q.backlog.fresh.first)
    for _ in range(_MOST_AHEAD + 1):
        f.steps += STEPS_TO_LIST
        if not may_go_on(s, f):
            break
        if next_first != NONE and goes_before(queue_order(action_at(s, next_first)), first_in_order(next_in_list)):
            action = action_at(s, next_first)
            next_first = next_eligible(s, q, IN_ORDER, queue_order(action))
        elif next_in_list.used:
            action = action_at(s, pop_in_order(next_in_list))
        else:
            break
        if action.class_id != NONE or skip_reason(s, action) == NO_REASON:
            append_int(out, id_of(s, action))
        if action.next != NONE:
            push_in_order(next_in_list, queue_order(action_at(s, action.next)), action.next)
    return 0


cdef int _add_own(Core* s, Forecast* f, const Action* action, Slab* by_candidate_order) except -1 nogil:
    cdef ForecastWork* work = _add_work(s, f, action)
    cdef InternedDemand* demand = demand_at(s, action.demand)
    cdef int32_t at = demand.forecast_index
    if at >= f.demands.used or work_at(f, forecast_demand_at(f, at).example).action.demand != action.demand:
        at = demand.forecast_index = slab_extend(&f.demands, 1)
        forecast_demand_at(f, at)[0] = ForecastDemand(f.work.used - 1, 0, False, False)
    work.demand = at
    forecast_demand_at(f, at).waiting += 1
    return push_in_order(by_candidate_order, candidate_order(s, action), f.work.used - 1)


cdef int _add_queue(Core* s, Forecast* f, const Action* newcomer, int32_t extra_honor) except -1 nogil:
    """Add the heads that bind the queue and then its waiting actions, with a `newcomer` among them unless NULL."""
    cdef Slab* waiting = &s.scratch.forecast_actions
    cdef Slab* heap = &s.scratch.forecast_order
    cdef int32_t action_id
    _list_waiting(s, f, heap, waiting)
    if newcomer or waiting.used:
        _add_binding_heads(s, f, newcomer if newcomer else action_at(s, ints(waiting)[0]), extra_honor)
    f.head = f.first_own = f.work.used
    heap.used = 0
    for action_id in ints(waiting)[:waiting.used]:
        if newcomer and is_ahead_of(newcomer, action_at(s, action_id)):
            _add_own(s, f, newcomer, heap)
            newcomer = NULL
        _add_own(s, f, action_at(s, action_id), heap)
    if newcomer and waiting.used <= _MOST_AHEAD:
        _add_own(s, f, newcomer, heap)
    f.first_in_flight = f.work.used
    while heap.used:
        append_int(&f.candidates, pop_in_order(heap))
    return slab_ensure(&f.models, <int64_t>f.work.used * MAX_POD_SETS)


cdef int _add_in_flight(Core* s, Forecast* f, const Heap* ends) except -1 nogil:
    """Add the actions of one of the heaps of expected ends. Work that is in neither never ends."""
    cdef const Action* action
    cdef ForecastWork* work
    cdef Entry entry
    cdef int64_t end_us
    f.is_cut_short |= steps_taken(s) + <int64_t>ends.size * STEPS_TO_LIST > f.last_step
    if f.is_cut_short:
        return 0
    for entry in ends.entries[:ends.size]:
        action = action_at(s, entry.id)
        work = _add_work(s, f, action)
        work.charge, work.is_running, work.is_in_flight = charge_of_attempt(s, action), True, True
        # What has outlived its typical runtime ends at its prediction, and after that at its limit.
        end_us = later_by(action.placed_us, action.typical_us)
        end_us = end_us if end_us > s.clock.now_us else entry.key
        expect_work_to_end(f, f.work.used - 1, end_us, entry.key if f.policy.uses_predictions else limit_end_of(action))
    return 0


cdef int64_t _forecast(
    Core* s, int32_t queue, const Action* newcomer, int32_t extra_honor, int64_t max_steps
) except? -1 nogil:
    """Play a queue forward in `s.forecast`, and return the first end, before which time changes nothing."""
    cdef Forecast* f = &s.forecast
    cdef const Head* head = &queue_at(s, queue).head
    f.queue, f.policy, f.time_us = queue, queue_at(s, queue).config.policy, s.clock.now_us
    f.work.used = f.demands.used = f.candidates.used = f.ends.size = f.assumed_ends.size = 0
    f.next_other = f.fit_tests = f.steps_to_undo = f.has_reservation = f.is_cut_short = 0
    f.steps_for_test = steps_to_test(s, queue)
    f.last_step = NEVER if max_steps == NEVER else steps_taken(s) + max_steps
    f.head_since_us = s.clock.now_us if head.action == NONE else head.state.since_us
    _add_queue(s, f, newcomer, extra_honor)
    _add_in_flight(s, f, &s.timeline.limits)
    _add_in_flight(s, f, &s.timeline.predicted_ends)
    cdef int64_t first_end_us = first_key(&f.ends)
    try:
        play_forward(s, f)
    finally:
        undo_forecast(s, f)
    return first_end_us


cdef inline int64_t _state_version(const Core* s) noexcept nogil:
    """Return a number that grows with every tick and every change that could move an estimate."""
    return 1 + s.tick.number + s.timeline.changes + s.timeline.fleet_epoch + s.timeline.quota_epoch


cdef int _refresh_estimates(Core* s, int32_t queue, int64_t max_steps) except -1 nogil:
    cdef Estimates* estimates = &queue_at(s, queue).estimates
    cdef const Forecast* f = &s.forecast
    cdef int64_t steps_before = steps_taken(s), until_us = _forecast(s, queue, NULL, HONOR_NONE, max_steps)
    cdef int32_t i
    estimates.starts.used = 0
    slab_extend(&estimates.starts, f.first_in_flight - f.first_own)
    for i in range(f.first_own, f.first_in_flight):
        (<StartEstimate*>estimates.starts.data)[i - f.first_own] = StartEstimate(
            work_at(f, i).action.seq, work_at(f, i).start_us
        )
    for i in range(f.first_in_flight):
        until_us = min(until_us, work_at(f, i).start_us)
    estimates.version, estimates.until_us = _state_version(s), max(until_us, s.clock.now_us + _SHORTEST_LIFE_US)
    estimates.is_cut_short = f.is_cut_short
    estimates.has_all = not f.is_cut_short and estimates.starts.used < _MOST_AHEAD
    cdef bint was_costly = f.is_cut_short or steps_taken(s) - steps_before > _CHEAP_STEPS
    estimates.stale_until_us = s.clock.now_us + _SHORTEST_LIFE_US if was_costly else NO_TIME
    return 0


cdef int64_t _listed_start(const Estimates* estimates, const Action* action) noexcept nogil:
    """Return an action's estimate, or NO_TIME if the forecast did not have the action."""
    cdef StartEstimate each
    for each in (<StartEstimate*>estimates.starts.data)[:estimates.starts.used]:
        if each.seq == action.seq:
            return each.start_us
    return NO_TIME


cdef bint _can_answer(const Core* s, const Estimates* estimates, const Action* action, bint is_bounded) noexcept nogil:
    if estimates.version == _state_version(s) and s.clock.now_us < estimates.until_us:
        return is_bounded or not estimates.is_cut_short
    if not is_bounded or s.clock.now_us >= estimates.stale_until_us:
        return False
    # An action that came later is worth another forecast only if that is likely to reach it.
    return not estimates.has_all or _listed_start(estimates, action) != NO_TIME


cdef int64_t _kept_estimate(Core* s, const Action* action, int64_t max_steps) except? -1 nogil:
    cdef const QueueState* q = queue_at(s, action.queue)
    if not _can_answer(s, &q.estimates, action, max_steps != NEVER):
        _refresh_estimates(s, action.queue, max_steps)
    cdef int64_t start_us = _listed_start(&q.estimates, action)
    if start_us not in (NO_TIME, NEVER):
        return start_us
    # The tick has worked out a head's shadow time, which is better than no estimate.
    if q.estimates.is_cut_short and q.head.action == id_of(s, action) and q.head.mode == BACKFILL:
        return NEVER if q.head.window.until_us == NO_TIME else q.head.window.until_us
    return NEVER


cdef int64_t _estimate_for_newcomer(Core* s, const Action* action, int64_t max_steps) except? -1 nogil:
    cdef int32_t i
    _forecast(s, action.queue, action, HONOR_IN_ORDER, max_steps)
    for i in range(s.forecast.first_own, s.forecast.first_in_flight):
        if work_at(&s.forecast, i).action == action:
            return work_at(&s.forecast, i).start_us
    return NEVER


cdef int64_t estimate_start(Core* s, const Action* action, bint is_submitted, int64_t max_steps) except? -1 nogil:
    """Return when a pending action, or one that could be submitted, is expected to start. NEVER means unknown.

    `max_steps` is NEVER unless the question is bounded.
    """
    cdef int64_t start_us
    if action.flags & DEFERRED:
        start_us = extra_at(s, action.extra).not_before_us if action.reason == NOT_BEFORE else NEVER
    elif action.flags & IN_BACKOFF:
        start_us = extra_at(s, action.extra).ready_us
    elif action.flags & NOMINATED:
        start_us = nomination_of(s, id_of(s, action)).due_us
    elif skip_reason(s, action) != NO_REASON or is_warm(s, demand_of(s, action), action.queue):
        start_us = NEVER
    elif is_submitted:
        start_us = _kept_estimate(s, action, max_steps)
    else:
        start_us = _estimate_for_newcomer(s, action, max_steps)
    return max(start_us, s.clock.now_us)
