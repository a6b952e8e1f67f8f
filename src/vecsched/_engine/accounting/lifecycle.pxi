# What becomes of an action: stops, retries, timers and its end. docs/lifecycle.md has the rules.

cdef enum:
    _LOSSES_ALLOWED = 10


cdef inline int32_t _severity_of(uint8_t cause) noexcept nogil:
    """Rank the causes of a stop. An action that is stopped for several ends as the most severe one says."""
    if cause == BY_CANCEL:
        return 4
    if cause == BY_DEADLINE:
        return 3
    if cause == BY_MAX_RUNTIME:
        return 2
    return 1 if cause == BY_PREEMPTION else 0


cdef int report_stop(Core* s, int32_t action_id) except -1 nogil:
    action_at(s, action_id).flags |= STOP_DUE
    return append_int(&s.outbox.stops, action_id)


cdef inline int64_t next_stop_order(Core* s) noexcept nogil:
    s.timeline.last_stop_order += 1
    return s.timeline.last_stop_order


cdef int stop_action(Core* s, int32_t action_id, uint8_t cause) except -1 nogil:
    """Have the caller told to stop an action in flight. It stays charged until it is reported as finished."""
    cdef Action* action = action_at(s, action_id)
    cdef ActionList* listed = list_in_flight(s, action)
    if action.state != STOPPING:
        report_stop(s, action_id)
        ensure_extra(s, action).stop_order = next_stop_order(s)
        if listed:
            list_remove(s, listed, action)
            count_if_evictable(s, action, -1)
        action.state = STOPPING
        list_append(s, &s.timeline.stopping, action_id)
    if _severity_of(cause) > _severity_of(action.cause):
        action.cause = cause
    return action_changed(s, action_id)


cdef int evict(Core* s, int32_t victim_id, int32_t for_id, int32_t guarantor) except -1 nogil:
    cdef Action* victim = action_at(s, victim_id)
    stop_action(s, victim_id, BY_PREEMPTION)
    extra_at(s, victim.extra).evicted_for, extra_at(s, victim.extra).guarantor = for_id, guarantor
    queue_at(s, victim.queue).stats.preempted += 1
    note_eviction_for(s, action_at(s, for_id))
    return mark_action_dirty(s, for_id)


cdef void forget_update(Core* s, ActionExtra* extra) noexcept nogil:
    if extra.next_demand != NONE:
        demand_at(s, extra.next_demand).refcount -= 1
        queue_at(s, extra.next_queue).counts.refcount -= 1
        extra.next_demand = extra.next_queue = NONE


cdef int schedule_update(Core* s, int32_t action_id, int32_t demand_id, int32_t queue) except -1 nogil:
    """Say with which demand, and to which queue, an action next returns."""
    cdef Action* action = action_at(s, action_id)
    cdef ActionExtra* extra = ensure_extra(s, action)
    forget_update(s, extra)
    if demand_id != action.demand or queue != action.queue:
        extra.next_demand, extra.next_queue = demand_id, queue
        demand_at(s, demand_id).refcount += 1
        queue_at(s, queue).counts.refcount += 1
    return mark_action_dirty(s, action_id)


cdef inline int uncount_action(Core* s, Action* action) except -1 nogil:
    """Take an action that is neither queued nor charged out of the counts of unfinished work."""
    count_unfinished(s, action, -1)
    demand_at(s, action.demand).refcount -= 1
    action.demand = NONE
    if action.extra != NONE:
        count_child(s, action, -1)
        forget_update(s, extra_at(s, action.extra))
    return 0


cdef inline void add_to_ended(Core* s, int32_t action_id) noexcept nogil:
    list_append(s, &s.timeline.ended, action_id)
    s.timeline.ended_count += 1


cdef inline int32_t pop_oldest_ended(Core* s) noexcept nogil:
    cdef int32_t action_id = s.timeline.ended.first
    list_remove(s, &s.timeline.ended, action_at(s, action_id))
    s.timeline.ended_count -= 1
    return action_id


cdef inline int end_action(Core* s, int32_t action_id, uint8_t state) except -1 nogil:
    """End an action that is neither queued nor charged."""
    cdef Action* action = action_at(s, action_id)
    cdef QueueStats* stats = &queue_at(s, action.queue).stats
    if action.extra != NONE:
        resolve_dependents(s, action, state == SUCCEEDED)  # first, so that a run that goes on stays in flight
    uncount_action(s, action)
    action.state, action.ended_us, action.ended_seq = state, s.clock.now_us, s.timeline.next_ended_seq
    stats.succeeded += state == SUCCEEDED
    stats.failed += state == FAILED
    stats.cancelled += state == CANCELLED
    stats.timed_out += state == TIMED_OUT
    note_outside_event(s)
    add_to_ended(s, action_id)
    s.timeline.next_ended_seq += 1
    return action_changed(s, action_id)


cdef int _end_pending(Core* s, int32_t action_id, uint8_t state, uint8_t cause) except -1 nogil:
    dequeue(s, action_id)
    action_at(s, action_id).cause = cause
    if cause != BY_CANCEL:
        append_int(&s.outbox.ended, action_id)
    return end_action(s, action_id, state)


cdef bint cancel_action(Core* s, int32_t action_id) except -1 nogil:
    """Cancel an action. Return False if it had already ended or been cancelled."""
    cdef const Action* action = action_at(s, action_id)
    if has_ended(action) or action.cause == BY_CANCEL:
        return False
    if action.state == PENDING:
        _end_pending(s, action_id, CANCELLED, BY_CANCEL)
    else:
        stop_action(s, action_id, BY_CANCEL)
    return True


cdef int requeue(Core* s, int32_t action_id) except -1 nogil:
    """Return an action that is neither queued nor charged to its queue."""
    cdef Action* action = action_at(s, action_id)
    if action.cluster != NONE:
        cluster_at(s, action.cluster).actions -= 1
    action.state, action.cause = PENDING, NO_CAUSE
    s.timeline.changes += 1
    if action.extra != NONE:
        extra_at(s, action.extra).as_head.since_us = NO_TIME
    action.cluster = action.worker = action.model = NONE
    action.placed_us = action.started_us = NO_TIME
    return enqueue_or_defer(s, action_id)


cdef int _next_attempt(Core* s, Action* action, int64_t backoff_us) except -1 nogil:
    cdef ActionExtra* extra = ensure_extra(s, action)
    action.attempt += 1
    extra.since_us, extra.ready_us = s.clock.now_us, s.clock.now_us + backoff_us
    if backoff_us:
        action.flags |= IN_BACKOFF
        count_wait_begun(s, action.queue, BACKOFF)
    return 0


cdef inline bint _has_retry(const Core* s, const Action* action) noexcept nogil:
    return action.extra != NONE and extra_at(s, action.extra).retries < extra_at(s, action.extra).retry_limit


cdef bint _spend_retry(Core* s, Action* action) except -1 nogil:
    """Begin the next attempt if a retry is left, and tell whether one was."""
    if not _has_retry(s, action):
        return False
    cdef ActionExtra* extra = extra_at(s, action.extra)
    cdef double backoff_us = extra.backoff_us * pow(extra.backoff_factor, extra.retries) if extra.backoff_us else 0
    extra.retries += 1
    _next_attempt(s, action, <int64_t>(backoff_us + 0.5) if backoff_us < extra.backoff_cap_us else extra.backoff_cap_us)
    return True


cdef inline int state_after(Core* s, Action* action, int outcome) except -1 nogil:
    """Return the state that a finished attempt leaves its action in. PENDING means that the next has begun."""
    if action.cause == BY_CANCEL or (outcome == DID_STOP and action.cause == NO_CAUSE):
        return CANCELLED
    if outcome == DID_SUCCEED:
        action.cause = NO_CAUSE
        return SUCCEEDED
    if action.cause == BY_DEADLINE:
        return TIMED_OUT
    if action.cause == BY_MAX_RUNTIME:
        return PENDING if _spend_retry(s, action) else TIMED_OUT
    if action.cause == BY_PREEMPTION:
        _next_attempt(s, action, 0)
        return PENDING
    if outcome == DID_FAIL:
        return PENDING if _spend_retry(s, action) else FAILED
    if ensure_extra(s, action).losses >= _LOSSES_ALLOWED:
        return FAILED
    extra_at(s, action.extra).losses += 1
    _next_attempt(s, action, 0)
    return PENDING


cdef inline int final_state_after(Core* s, Action* action, int outcome) except -1 nogil:
    """Do what `state_after` does for an attempt after which the caller wants no other."""
    if outcome == DID_SUCCEED or action.cause in (BY_CANCEL, BY_DEADLINE):
        return state_after(s, action, outcome)
    if action.cause == NO_CAUSE and outcome == DID_STOP:
        return CANCELLED
    return TIMED_OUT if action.cause == BY_MAX_RUNTIME else FAILED


cdef int _fire_timer(Core* s, int32_t action_id) except -1 nogil:
    cdef Action* action = action_at(s, action_id)
    cdef bint past_deadline = action.extra != NONE and extra_at(s, action.extra).deadline_us <= s.clock.now_us
    if action.state != PENDING:
        return stop_action(s, action_id, BY_DEADLINE if past_deadline else BY_MAX_RUNTIME)
    if past_deadline:
        return _end_pending(s, action_id, TIMED_OUT, BY_DEADLINE)
    if action.flags & DEPENDENCY_FAILED:
        return _end_pending(s, action_id, CANCELLED, BY_DEPENDENCY)
    if action.flags & DEFERRED:
        return reconsider(s, action_id)
    if action.flags & IN_BACKOFF:
        dequeue(s, action_id)
        requeue(s, action_id)
        action.reason = BACKOFF
        return 0
    if not _has_retry(s, action):
        return _end_pending(s, action_id, TIMED_OUT, BY_MAX_QUEUED_TIME)
    dequeue(s, action_id)
    _spend_retry(s, action)
    return requeue(s, action_id)


cdef inline int run_timers(Core* s) except -1 nogil:
    while first_key(&s.timeline.timers) <= s.clock.now_us:
        _fire_timer(s, s.timeline.timers.entries[0].id)
    return 0


cdef int _list_infeasible(Core* s, int32_t queue, Heap* out) except -1 nogil:
    cdef Backlog* backlog = &queue_at(s, queue).backlog
    cdef Slab* classes = &s.scratch.infeasible_classes
    cdef int32_t class_id, action_id = backlog.fresh.first
    while action_id != NONE:
        if inadmissible_reason(s, demand_of(s, action_at(s, action_id)), queue) == INFEASIBLE:
            heap_push(out, action_at(s, action_id).seq, 0, action_id)
        action_id = action_at(s, action_id).next
    if not backlog.has_infeasible:
        return 0
    backlog.has_infeasible, classes.used = False, 0
    treap_list(s, backlog.trees[IN_ORDER], classes)
    for class_id in ints(classes)[:classes.used]:
        if class_at(s, class_id).inadmissible_reason != INFEASIBLE:
            continue
        action_id = class_at(s, class_id).actions.first
        while action_id != NONE:
            heap_push(out, action_at(s, action_id).seq, 0, action_id)
            action_id = action_at(s, action_id).next
    return 0


cdef inline int fail_infeasible(Core* s) except -1 nogil:
    """End, oldest first, the actions that can never start in queues that have `on_infeasible="fail"`. Count them."""
    cdef Heap* actions = &s.scratch.actions_to_fail
    cdef int32_t queue
    actions.size = 0
    for queue in ints(&s.pending.active_queues)[:s.pending.active_queues.used]:
        if queue_at(s, queue).config.fails_infeasible:
            _list_infeasible(s, queue, actions)
    cdef int count = actions.size
    while actions.size:
        _end_pending(s, heap_pop(actions), FAILED, BY_INFEASIBLE)
    return count
