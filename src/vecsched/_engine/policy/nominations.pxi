# A nomination keeps what its victims free for the action that evicted them.
#
# While a tick or an explanation runs, each nomination is charged as if its action had started, so that every other
# rule honors it without knowing of it. Invariant: at all other times nothing is charged for it.

cdef void charge_nomination(Core* s, const Nomination* nomination, int64_t sign) noexcept nogil:
    cdef Charge charge = charge_of_nomination(s, nomination)
    apply_charge(s, &charge, sign, NEVER)


cdef inline void charge_nominations(Core* s, int64_t sign) noexcept nogil:
    cdef int32_t i
    for i in range(s.reservations.nominations.used):
        charge_nomination(s, nomination_at(s, i), sign)


cdef int64_t nominated_amount(const Core* s, int32_t queue, int64_t axis) noexcept nogil:
    """Return how much of what a queue is charged on an axis is for nominations."""
    cdef const Nomination* nomination
    cdef int64_t amount = 0
    cdef int32_t i
    for i in range(s.reservations.nominations.used):
        nomination = nomination_at(s, i)
        if nomination.queue == queue:
            amount += charge_on(s, demand_at(s, nomination.demand), nomination.models, axis)
    return amount


cdef const Nomination* nomination_of(const Core* s, int32_t action_id) noexcept nogil:
    """Return the nomination of an action that has the flag NOMINATED."""
    cdef const Nomination* nomination = nomination_at(s, s.reservations.nominations.used - 1)
    while nomination.action != action_id:
        nomination -= 1
    return nomination


cdef Nomination* add_nomination(Core* s, int32_t action_id, const Choice* choice) except NULL nogil:
    """Add a nomination, without charging it."""
    cdef Action* action = action_at(s, action_id)
    cdef int32_t index = slab_extend(&s.reservations.nominations, 1)
    cdef Nomination* nomination = nomination_at(s, index)
    nomination.action, nomination.queue, nomination.demand = action_id, action.queue, action.demand
    nomination.cluster, nomination.assignments = choice.cluster, keep_assignments(s, choice.assignments)
    nomination.stop_order, nomination.due_us = s.timeline.last_stop_order, s.clock.now_us
    memcpy(nomination.models, choice.models, demand_of(s, action).gpu_set_count * sizeof(int16_t))
    action.flags |= NOMINATED
    mark_action_dirty(s, action_id)
    return nomination


cdef int _expire(Core* s, const Nomination* nomination) except -1 nogil:
    action_at(s, nomination.action).flags &= ~NOMINATED
    return mark_action_dirty(s, nomination.action)


cdef void drop_expired_nominations(Core* s) noexcept nogil:
    """Forget the nominations of actions that have lost the flag. None of those may be charged."""
    cdef int32_t i, kept = 0
    for i in range(s.reservations.nominations.used):
        if action_at(s, nomination_at(s, i).action).flags & NOMINATED:
            nomination_at(s, kept)[0] = nomination_at(s, i)[0]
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


cdef bint _awaits_victims(Core* s, const Nomination* nomination) except -1 nogil:
    """Tell whether some victims are still stopping, and the action will fit its cluster once they have."""
    cdef const Action* stopping
    cdef int32_t cluster = nomination.cluster, action_id = s.timeline.stopping.first
    cdef bint awaits = False
    begin_projection(s, nomination.queue, False)
    while action_id != NONE:
        stopping = action_at(s, action_id)
        if stopping.cluster == cluster and extra_at(s, stopping.extra).stop_order <= nomination.stop_order:
            project_end(s, stopping, 1)
            awaits = True
        action_id = stopping.next
    if not (awaits and is_open(s, cluster_at(s, cluster)) and routes_to(s, nomination.queue, cluster)):
        return False
    return fits_then(s, demand_at(s, nomination.demand), cluster)


cdef int start_nominees(Core* s) except -1 nogil:
    """Start each nominated action that fits now, honoring only earlier nominations. Charge those that must wait."""
    cdef const Nomination* nomination
    cdef const Action* action
    cdef Choice choice
    cdef PlacementRequest request
    cdef int32_t i
    drop_expired_nominations(s)
    for i in range(s.reservations.nominations.used):
        nomination = nomination_at(s, i)
        action = action_at(s, nomination.action)
        request = request_for(s, action, HONOR_NONE)
        if skip_reason(s, action) != NO_REASON or is_warm(s, request.demand, action.queue):
            _expire(s, nomination)
        elif not scorer_failed(s) and choose(s, &request, &choice):
            start_action(s, nomination.action, &request, &choice)
        elif scorer_failed(s) or _awaits_victims(s, nomination):
            charge_nomination(s, nomination, 1)
        else:
            _expire(s, nomination)
    drop_expired_nominations(s)
    return 0


cdef int reserve_for_nominee(Core* s, int32_t queue) except -1 nogil:
    """Have a queue act as a strict one behind a head whose nomination already keeps its capacity and its quota."""
    cdef int64_t buffer[MAX_AXES]
    cdef Head* head = &queue_at(s, queue).head
    cdef const int64_t* remaining = effective_remaining(s, queue, buffer)
    cdef int32_t axis
    head.mode, head.short_of_quota, head.reserves_everywhere = STRICT, False, False
    set_backfill_window(s, queue, nomination_of(s, head.action).cluster, NEVER)
    add_head_vectors(s, head)
    for axis in range(s.axes.count):
        spare_at(s, head.spare_quota)[axis] = max(remaining[axis], 0)
        spare_at(s, head.spare_on_cluster)[axis] = spare_at(s, head.requested)[axis] = 0
    return 0
