# A nomination keeps what its victims free for the action that evicted them, like a pod's nominated node in Kubernetes.
#
# A nominee is pending, but in none of its queue's lists. While a tick or an explanation runs, each nomination is
# charged as if its action had started, so that every other rule honors it without knowing of it.
# Invariant: at all other times nothing is charged for it.


cdef void charge_nomination(Core* s, const Nomination* nomination, int64_t sign) noexcept nogil:
    cdef Charge charge = charge_of_nomination(s, nomination)
    cdef const Action* action = action_at(s, nomination.action)
    apply_nomination(s, &charge, sign)
    if action.run != NONE:
        count_in_run(s, action.run, <int32_t>sign, sign)
    elif not action.flags & KEEPS_RUN:
        queue_at(s, action.queue).counts.runs += sign


cdef inline void charge_nominations(Core* s, int64_t sign) noexcept nogil:
    cdef int32_t i
    for i in range(s.reservations.nominations.used):
        charge_nomination(s, nomination_at(s, i), sign)


cdef const Nomination* nomination_of(const Core* s, int32_t action_id) noexcept nogil:
    """Return the nomination of an action that has the flag NOMINATED."""
    return nomination_at(s, extra_at(s, action_at(s, action_id).extra).nomination)


cdef Nomination* add_nomination(Core* s, int32_t action_id, const Choice* choice) except NULL nogil:
    """Take an action out of its queue and nominate it, without charging that."""
    cdef Action* action = action_at(s, action_id)
    cdef int32_t index = slab_extend(&s.reservations.nominations, 1)
    cdef Nomination* nomination = nomination_at(s, index)
    nomination.action, nomination.queue, nomination.demand = action_id, action.queue, action.demand
    nomination.cluster, nomination.assignments = choice.cluster, keep_assignments(s, choice.assignments)
    nomination.stop_order, nomination.due_us = next_stop_order(s), s.clock.now_us
    memcpy(nomination.models, choice.models, demand_of(s, action).gpu_set_count * sizeof(int16_t))
    ensure_extra(s, action).nomination = index
    leave_queue(s, action_id)
    action.flags |= NOMINATED
    enqueue(s, action_id, False)
    mark_action_dirty(s, action_id)
    return nomination


cdef inline bint _stands(const Core* s, int32_t index) noexcept nogil:
    cdef const Action* action = action_at(s, nomination_at(s, index).action)
    return action.flags & NOMINATED and extra_at(s, action.extra).nomination == index


cdef int _expire(Core* s, const Nomination* nomination) except -1 nogil:
    """Return a nominee to its place in its queue."""
    dequeue(s, nomination.action)
    enqueue(s, nomination.action, False)
    resume_as_head(s, nomination.action, extra_at(s, action_at(s, nomination.action).extra).as_head)
    extra_at(s, action_at(s, nomination.action).extra).as_head.since_us = NO_TIME
    return mark_action_dirty(s, nomination.action)


cdef void drop_expired_nominations(Core* s) noexcept nogil:
    """Forget the nominations of actions that are no longer nominees. None of those may be charged."""
    cdef int32_t i, kept = 0
    for i in range(s.reservations.nominations.used):
        if _stands(s, i):
            nomination_at(s, kept)[0] = nomination_at(s, i)[0]
            extra_at(s, action_at(s, nomination_at(s, i).action).extra).nomination = kept
            kept += 1
        else:
            free_assignments(s, &nomination_at(s, i).assignments)
    s.reservations.nominations.used = kept


cdef int expire_nominations(Core* s, int32_t cluster) except -1 nogil:
    """End the nominations on one cluster, or with NONE on all."""
    cdef int32_t i
    drop_expired_nominations(s)
    for i in range(s.reservations.nominations.used):
        if cluster == NONE or nomination_at(s, i).cluster == cluster:
            _expire(s, nomination_at(s, i))
    drop_expired_nominations(s)
    return 0


cdef int expire_inadmissible_nominations(Core* s) except -1 nogil:
    """End the nominations of actions for which the fleet no longer has a place, or that now have a warm pool."""
    cdef const Nomination* nomination
    cdef const InternedDemand* demand
    cdef int32_t i
    drop_expired_nominations(s)
    for i in range(s.reservations.nominations.used):
        nomination = nomination_at(s, i)
        demand = demand_at(s, nomination.demand)
        if inadmissible_reason(s, demand, nomination.queue) != NO_REASON or is_warm(s, demand, nomination.queue):
            _expire(s, nomination)
    drop_expired_nominations(s)
    return 0


cdef bint _fits_as_planned(Core* s, const Nomination* nomination, int32_t state, Choice* choice) noexcept nogil:
    """Tell whether a nominee fits the very place that was kept for it, with NOW or in the projection with FUTURE."""
    cdef int64_t buffer[MAX_AXES]
    cdef const InternedDemand* demand = demand_at(s, nomination.demand)
    cdef int32_t queue = nomination.queue, cluster = nomination.cluster
    cdef const int64_t* available = projected_on(s, cluster) if state & PROJECTED else available_on(s, cluster)
    cdef const int64_t* quota = s.projection.quota_remaining
    cdef FitView view = view_of(state, queue)
    if not state & PROJECTED:
        quota = effective_remaining(s, queue, buffer)
    begin_choice(s, choice, cluster)
    memcpy(choice.models, nomination.models, demand.gpu_set_count * sizeof(int16_t))
    copy_assignments(s, nomination.assignments, choice.assignments)
    if not (is_open(s, cluster_at(s, cluster)) and routes_to(s, queue, cluster)):
        return False
    return fits_as_chosen(s, demand, choice, available, quota, &view)


cdef inline bint _may_start(const Core* s, const Action* action) noexcept nogil:
    return is_within_run_caps(s, action) and not is_warm(s, demand_of(s, action), action.queue)


cdef int64_t _highest_reserving_priority(const Core* s) noexcept nogil:
    """Return the highest priority of a queue with a head that has reserved a cluster."""
    cdef int64_t highest = INT64_MIN
    cdef const Head* head
    cdef int32_t queue
    for queue in ints(&s.pending.active_queues)[:s.pending.active_queues.used]:
        head = &queue_at(s, queue).head
        while head:
            if head.action != NONE and head.state.cluster != NONE:
                highest = max(highest, queue_at(s, queue).config.priority)
            head = head.next
    return highest


cdef int start_nominees(Core* s) except -1 nogil:
    """Start each nominee that fits now. Charge the nominations that must wait, and end those that cannot succeed."""
    cdef const Nomination* nomination
    cdef const Action* action
    cdef Choice choice
    cdef PlacementRequest request
    cdef int32_t i
    cdef int64_t reserving_priority = _highest_reserving_priority(s)
    cdef bint may_start, fits_now
    # 1. A nominee starts at its own place, or at another if that can take nothing from a nominee or a head.
    charge_nominations(s, 1)
    for i in range(s.reservations.nominations.used):
        nomination, action = nomination_at(s, i), action_at(s, nomination_at(s, i).action)
        request = request_for(s, action, HONOR_NONE)
        charge_nomination(s, nomination, -1)
        may_start = not scorer_failed(s) and _may_start(s, action)
        fits_now = may_start and _fits_as_planned(s, nomination, NOW, &choice)
        if may_start and not fits_now and queue_at(s, action.queue).config.priority > reserving_priority:
            fits_now = choose(s, &request, &choice)
        if fits_now:
            start_action(s, nomination.action, &request, &choice)
        else:
            charge_nomination(s, nomination, 1)
    drop_expired_nominations(s)
    if scorer_failed(s):
        return 0
    # 2. It may take its own place ahead of later nominees, so that it does not wait for their victims.
    charge_nominations(s, -1)
    for i in range(s.reservations.nominations.used):
        nomination, action = nomination_at(s, i), action_at(s, nomination_at(s, i).action)
        request = request_for(s, action, HONOR_NONE)
        if not _may_start(s, action):
            _expire(s, nomination)
        elif _fits_as_planned(s, nomination, NOW, &choice):
            start_action(s, nomination.action, &request, &choice)
        # 3. Otherwise it waits if it will fit there once all has ended that was stopping when it was nominated.
        elif (
            project_stopping(s, action.queue, nomination.stop_order)
            and _fits_as_planned(s, nomination, FUTURE, &choice)
        ):
            charge_nomination(s, nomination, 1)
        else:
            _expire(s, nomination)
    drop_expired_nominations(s)
    return update_backlogs(s)
