# The wait reason that is stored with each action, for the statistics and for `explain` between ticks.

cdef inline int _store_reason(Core* s, Action* action, uint8_t reason) except -1 nogil:
    if action.reason == NEW:
        count_wait_begun(s, action.queue, reason)
    if action.reason != reason:
        mark_action_dirty(s, id_of(s, action))
    action.reason = reason
    return 0


cdef int _record_reason(Core* s, Action* action) except -1 nogil:
    cdef Why why
    why_waits(s, action, HONOR_NONE, &why)
    return 0 if why.reason == NO_REASON else _store_reason(s, action, reported_reason(&why))


cdef int _record_heads(Core* s) except -1 nogil:
    """Those that do not fit are explained without the nominations, which are given back once for all of them."""
    cdef Slab* refused = &s.scratch.refused_heads
    cdef Action* action
    cdef Why why
    cdef int32_t queue, action_id
    cdef bint is_ordinary
    refused.used = 0
    for queue in ints(&s.pending.active_queues)[:s.pending.active_queues.used]:
        action_id = queue_at(s, queue).head.action
        if action_id == NONE:
            continue
        action = action_at(s, action_id)
        is_ordinary = skip_reason(s, action) == NO_REASON and not is_warm(s, demand_of(s, action), queue)
        if is_ordinary and is_refused(s, action):
            append_int(refused, action_id)
        else:
            _record_reason(s, action)
    if refused.used:
        charge_nominations(s, -1)
        for action_id in ints(refused)[:refused.used]:
            why_refused(s, action_at(s, action_id), &why)
            _store_reason(s, action_at(s, action_id), reported_reason(&why))
        charge_nominations(s, 1)
    return 0


cdef int record_reasons(Core* s) except -1 nogil:
    """Record why each nominee and each first head waits, and each action classified since the last tick."""
    cdef Action* action
    cdef PendingClass* group
    cdef int32_t i, action_id
    if s.settings.records_reasons:
        for i in range(s.reservations.nominations.used):
            _store_reason(s, action_at(s, nomination_at(s, i).action), PREEMPTING)
        _record_heads(s)
    for action_id in ints(&s.pending.newly_classified)[:s.pending.newly_classified.used]:
        action = action_at(s, action_id)
        if action.state != PENDING or action.class_id == NONE:
            continue
        if action.flags & UNSEEN:
            action.flags &= ~UNSEEN
            mark_action_dirty(s, action_id)
        if action.reason not in (NEW, BACKOFF, PREEMPTING) or not s.settings.records_reasons:
            continue
        # The reason is worked out for one action of a class, and the others share it.
        group = class_at(s, action.class_id)
        if group.reason_tick == s.tick.number and group.reason != NEW:
            _store_reason(s, action, group.reason)
        else:
            _record_reason(s, action)
            group.reason, group.reason_tick = action.reason, s.tick.number
    clear_newly_classified(s)
    return 0
