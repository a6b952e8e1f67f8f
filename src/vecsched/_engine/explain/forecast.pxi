# Plays a queue's policy forward, as a discrete-event simulation in which everything takes its typical runtime.
#
# The policy decides by what it would know: limits, or predictions. Work ends when it typically does. No work arrives,
# and other queues start only the heads whose reservations bind this one.
#
# The simulation charges the ledger itself, since the indexes of nodes then answer each question at the cost of what has
# changed. Invariant: `undo_forecast` leaves the ledger as it was, and nothing else is touched.
#
# A forecast may be given a number of steps, which includes those of undoing it. Once they run out it starts nothing
# more, so each start that it has found is the one that a whole forecast would find.

cdef enum:
    _MOST_FIT_TESTS = 200000  # after which the rest of the queue is started in order


cdef inline ForecastWork* work_at(const Forecast* f, int32_t index) noexcept nogil:
    return <ForecastWork*>f.work.data + index


cdef inline ForecastDemand* forecast_demand_at(const Forecast* f, int32_t index) noexcept nogil:
    return <ForecastDemand*>f.demands.data + index


cdef inline bint may_go_on(const Core* s, Forecast* f) noexcept nogil:
    f.is_cut_short |= steps_taken(s) + f.steps_to_undo > f.last_step
    return not f.is_cut_short


cdef void _set_running(Core* s, Forecast* f, ForecastWork* work, bint is_running) noexcept nogil:
    if work.is_running == is_running:
        return
    work.is_running = is_running
    apply_charge(s, &work.charge, 1 if is_running else -1, NO_TIME)
    cdef int64_t steps = steps_to_charge(s, work.charge.assignments)
    f.steps += steps
    f.steps_to_undo += -steps if is_running == work.is_in_flight else steps


cdef int expect_work_to_end(Forecast* f, int32_t index, int64_t end_us, int64_t assumed_end_us) except -1 nogil:
    """Say when running work ends, and when the policy assumes that it does."""
    work_at(f, index).ends_as_assumed = end_us == assumed_end_us
    if end_us != NEVER:
        heap_push(&f.ends, end_us, index, index)
    if assumed_end_us != NEVER and f.policy.head_mode == BACKFILL:
        heap_push(&f.assumed_ends, assumed_end_us, index, index)
    return 0


cdef void _leave_heads_nodes(
    const Core* s, const void* context, int32_t node_id, const PodSetPlan* plan, int64_t* amounts
) noexcept nogil:
    """A `NodeAdjuster` that keeps a pod from what the head needs on its nodes."""
    cdef int32_t i
    for i in range(plan.request_count):
        if needed_on(s, node_id)[plan.requests[i].axis]:
            amounts[i] = 0


cdef bint _is_closed(Core* s, Forecast* f, int32_t cluster, const ForecastWork* strict_head) noexcept nogil:
    cdef const SharedReservation* reservation
    cdef int32_t i
    for i in range(f.next_other, f.first_own):
        reservation, f.steps = reservation_at(s, work_at(f, i).reservation), f.steps + 1
        if reservation.cluster == cluster:
            return True
    return strict_head != NULL and could_use(s, strict_head.charge.demand, f.queue, cluster)


cdef bint _find_place(
    Core* s, Forecast* f, const ForecastWork* work, const ForecastWork* strict_head, bint uses_spare, Choice* choice
) noexcept nogil:
    """Tell whether work fits at this moment, and write where. Another queue's head is not held to its quota."""
    cdef int64_t quota_buffer[MAX_AXES]
    cdef int64_t spare[MAX_AXES]
    cdef const InternedDemand* demand = work.charge.demand
    cdef int32_t cluster, queue = work.charge.queue
    cdef ClusterList route = queue_at(s, queue).config.route
    cdef const int64_t* quota
    cdef const int64_t* available
    cdef ClusterRank rank, best_rank = lowest_rank()
    cdef FitView view = view_of(NOW_WITH_SLOTS, queue, choice.assignments)
    choice.cluster = NONE
    if not may_go_on(s, f):
        return False
    if queue != f.queue:
        quota = effective_quota(s, queue, quota_buffer)
    else:
        quota = effective_remaining(s, queue, quota_buffer)
    if uses_spare:
        memmove(quota_buffer, quota, s.axes.count * sizeof(int64_t))
        lower_to(quota_buffer, f.spare_quota, s.axes.count)
        quota, view.adjust = quota_buffer, _leave_heads_nodes
    f.fit_tests, f.steps = f.fit_tests + 1, f.steps + f.steps_for_test
    for cluster in route.items[:route.count]:
        available = available_on(s, cluster)
        rank = rank_in_tier(tier_for(s, demand, queue, cluster), available)
        if not (outranks(rank, best_rank) and cluster_at(s, cluster).healthy):
            continue
        if queue == f.queue and _is_closed(s, f, cluster, strict_head):
            continue
        if not may_go_on(s, f):
            choice.cluster = NONE  # a cluster that has not been tried might have been chosen
            break
        if uses_spare and cluster == f.reserved_cluster:
            memcpy(spare, available, s.axes.count * sizeof(int64_t))
            lower_to(spare, f.spare, s.axes.count)
            available = spare
        if find_models(s, demand, cluster, available, quota, available_on(s, cluster), view, choice.models):
            choice.cluster, best_rank = cluster, rank
    if choice.cluster == NONE or not assigns_nodes(s, choice.cluster):
        choice.assignments.used = 0
    return choice.cluster != NONE


cdef inline int64_t _end_if_started(const Forecast* f, const ForecastWork* work, bint as_assumed) noexcept nogil:
    # An environment's replicas outlive their action. The check on the time keeps a long chain from overflowing.
    if work.charge.demand.environment != NONE or f.time_us >= UNLIMITED:
        return NEVER
    if not as_assumed:
        return later_by(f.time_us, work.action.typical_us)
    return later_by(f.time_us, work.action.expected_us if f.policy.uses_predictions else work.action.max_runtime_us)


cdef bint _try_starting(
    Core* s, Forecast* f, int32_t index, const ForecastWork* strict_head, bint uses_spare
) except -1 nogil:
    cdef ForecastWork* work = work_at(f, index)
    cdef Choice choice
    begin_planned_choice(s, &choice)
    if not _find_place(s, f, work, strict_head, uses_spare, &choice):
        return False
    cdef int16_t* models = <int16_t*>f.models.data + <size_t>index * MAX_POD_SETS
    memcpy(models, choice.models, work.charge.demand.gpu_set_count * sizeof(int16_t))
    work.charge.models, work.charge.cluster, work.start_us = models, choice.cluster, f.time_us
    work.charge.assignments = keep_assignments(s, choice.assignments)
    _set_running(s, f, work, True)
    expect_work_to_end(f, index, _end_if_started(f, work, False), _end_if_started(f, work, True))
    if work.demand != NONE:
        forecast_demand_at(f, work.demand).waiting -= 1
    if uses_spare:
        add_to_quota(s, f.spare_quota, work.charge.demand, models, -1)
        if choice.cluster == f.reserved_cluster:
            add_to_cluster(f.spare, work.charge.demand, models, -1)
    return True


cdef void _set_forecast_spares(Core* s, Forecast* f, const Choice* place) noexcept nogil:
    cdef int64_t requested[MAX_AXES]
    cdef const int64_t* quota = effective_remaining(s, f.queue, f.spare_quota)
    cdef int32_t axis
    requested_by(s, work_at(f, f.head).charge.demand, place.cluster, place.models, requested)
    for axis in range(s.axes.count):
        f.spare_quota[axis] = max(quota[axis] - requested[axis], 0)
        f.spare[axis] = max(available_on(s, place.cluster)[axis] - requested[axis], 0)


cdef int _reserve(Core* s, Forecast* f, Choice* place) except -1 nogil:
    """Find the head's shadow time and spares, by ending work as the policy assumes and then putting it back."""
    cdef Entry entry
    cdef int32_t i, first_other = f.next_other
    cdef int64_t time_us = f.time_us
    f.assumed_ended.used, f.next_other = 0, f.first_own  # a shadow time ignores other queues' reservations
    slab_ensure(&f.assumed_ended, f.assumed_ends.size)
    begin_choice(s, place, NONE)
    while not _find_place(s, f, work_at(f, f.head), NULL, False, place) and f.assumed_ends.size and may_go_on(s, f):
        time_us = max(time_us, first_key(&f.assumed_ends))
        while first_key(&f.assumed_ends) <= time_us and may_go_on(s, f):
            entry, f.steps = f.assumed_ends.entries[0], f.steps + STEPS_TO_POP
            if work_at(f, heap_pop(&f.assumed_ends)).is_running:
                _set_running(s, f, work_at(f, entry.id), False)
                (<Entry*>f.assumed_ended.data)[f.assumed_ended.used] = entry
                f.assumed_ended.used += 1
    f.reserved_cluster, f.shadow_us, f.next_other = place.cluster, time_us, first_other
    if place.cluster != NONE:
        _set_forecast_spares(s, f, place)
    for i in range(f.assumed_ended.used):
        entry = (<Entry*>f.assumed_ended.data)[i]
        _set_running(s, f, work_at(f, entry.id), True)
        heap_insert(&f.assumed_ends, entry)
    f.fit_tests, f.has_reservation = f.fit_tests + f.assumed_ended.used, True
    return 0


cdef bint _mark_demands_that_fit(Core* s, Forecast* f, const ForecastWork* strict_head) noexcept nogil:
    """Find out once for each distinct demand whether it fits now, and tell whether any does."""
    cdef ForecastDemand* demand
    cdef Choice choice
    cdef bint any_fits = False
    cdef int32_t i
    f.steps += f.demands.used // 8
    for i in range(f.demands.used):
        demand = forecast_demand_at(f, i)
        demand.may_fit = demand.may_fit_spare = False
        if demand.waiting and i != work_at(f, f.head).demand:
            begin_planned_choice(s, &choice)
            demand.may_fit = _find_place(s, f, work_at(f, demand.example), strict_head, False, &choice)
            demand.may_fit_spare, any_fits = demand.may_fit, any_fits or demand.may_fit
    return any_fits


cdef int _start_candidates(Core* s, Forecast* f, int32_t mode, const ForecastWork* strict_head) except -1 nogil:
    cdef ForecastDemand* demand
    cdef const ForecastWork* work
    cdef int64_t runtime_us, tried = 0
    cdef int32_t index
    cdef bint uses_spare = False
    f.fit_tests += f.candidates.used // 16  # passing over a candidate costs far less than a test of fit
    f.steps += f.candidates.used // 8
    for index in ints(&f.candidates)[:f.candidates.used]:
        work = work_at(f, index)
        demand = forecast_demand_at(f, work.demand)
        if not demand.may_fit or work.start_us != NEVER:
            continue
        if mode == BACKFILL:
            runtime_us = work.action.predicted_us if f.policy.uses_predictions else work.action.max_runtime_us
            uses_spare = work.charge.demand.environment != NONE or runtime_us > f.shadow_us - f.time_us
            tried += 1
            if tried > queue_at(s, f.queue).config.backfill_depth:
                break
            if uses_spare and not demand.may_fit_spare:
                continue
        if not _try_starting(s, f, index, strict_head, uses_spare):
            demand.may_fit_spare, demand.may_fit = False, uses_spare
    return 0


cdef int _serve_behind_head(Core* s, Forecast* f, Choice* heads_place) except -1 nogil:
    cdef const QueueConfig* config = &queue_at(s, f.queue).config
    cdef const ForecastWork* head = work_at(f, f.head)
    cdef int32_t mode = f.policy.head_mode
    if mode == GREEDY and f.time_us - f.head_since_us >= config.hold_after_us:
        mode = STRICT
    if mode == STRICT and (config.route.count == 1 or is_short_of_quota(s, head.charge.demand, f.queue, config.route)):
        return 0
    cdef const ForecastWork* strict_head = head if mode == STRICT else <const ForecastWork*>NULL
    if not _mark_demands_that_fit(s, f, strict_head):
        return 0
    if mode != BACKFILL:
        return _start_candidates(s, f, mode, strict_head)
    if not f.has_reservation:
        _reserve(s, f, heads_place)
    if f.reserved_cluster == NONE:  # with no shadow time, nothing is known to leave the head its room
        return _start_candidates(s, f, STRICT, head)
    add_needed(s, head.charge.demand, heads_place, 1)
    try:
        _start_candidates(s, f, mode, NULL)
    finally:
        add_needed(s, head.charge.demand, heads_place, -1)
    return 0


cdef int _start_other_heads(Core* s, Forecast* f) except -1 nogil:
    """Start other queues' heads in the order of their reservations. One that reserves several clusters has several."""
    while f.next_other < f.first_own:
        if f.next_other == 0 or work_at(f, f.next_other - 1).action != work_at(f, f.next_other).action:
            if not _try_starting(s, f, f.next_other, NULL, False):
                break
        f.next_other, f.has_reservation = f.next_other + 1, False
    return 0


cdef int play_forward(Core* s, Forecast* f) except -1 nogil:
    """Give each waiting action its `start_us`, which stays NEVER if it depends on an unknown end, or steps run out."""
    cdef ForecastWork* work
    cdef Choice heads_place
    while f.time_us != NEVER and may_go_on(s, f):
        # 1. End what is due. An early end may move the head's shadow time.
        while first_key(&f.ends) <= f.time_us and may_go_on(s, f):
            work, f.steps = work_at(f, heap_pop(&f.ends)), f.steps + STEPS_TO_POP
            _set_running(s, f, work, False)
            f.has_reservation &= work.ends_as_assumed
        # 2. Start the heads that go first, and then the front of the queue.
        _start_other_heads(s, f)
        while f.head < f.first_in_flight:
            if work_at(f, f.head).start_us == NEVER and not _try_starting(s, f, f.head, NULL, False):
                break
            f.head, f.head_since_us, f.has_reservation = f.head + 1, f.time_us, False
        if f.head == f.first_in_flight:
            break
        # 3. Start what the policy lets overtake the head, and go on to the next end.
        if f.fit_tests < _MOST_FIT_TESTS:
            _serve_behind_head(s, f, &heads_place)
        f.time_us = first_key(&f.ends)
    return 0


cdef void undo_forecast(Core* s, Forecast* f) noexcept nogil:
    cdef int32_t i
    for i in range(f.first_in_flight):
        _set_running(s, f, work_at(f, i), False)
        free_assignments(s, &work_at(f, i).charge.assignments)
    for i in range(f.first_in_flight, f.work.used):
        _set_running(s, f, work_at(f, i), True)
