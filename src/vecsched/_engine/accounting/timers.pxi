# Each action's one timer, and the heaps of expected ends that the projection reads.

cdef inline int64_t limit_end_of(const Action* action) noexcept nogil:
    """Return when an action in flight reaches its `max_runtime`, or NEVER."""
    return later_by(action.placed_us, action.max_runtime_us)


cdef inline int64_t due_time(const Core* s, const Action* action) noexcept nogil:
    """Return when the next of an action's limits is reached, or NEVER."""
    cdef bint is_timed = s.settings.stops_at_max_runtime and action.state in (ASSIGNED, RUNNING)
    cdef int64_t due_us = limit_end_of(action) if is_timed else NEVER
    if action.extra == NONE or has_ended(action):
        return due_us
    cdef const ActionExtra* extra = extra_at(s, action.extra)
    if action.flags & DEPENDENCY_FAILED:
        return action.submitted_us
    if action.flags & DEFERRED:
        due_us = extra.not_before_us if action.reason == NOT_BEFORE else NEVER
    elif action.state == PENDING:
        due_us = extra.ready_us if action.flags & IN_BACKOFF else later_by(extra.ready_us, extra.max_queued_us)
    return due_us if action.cause in (BY_DEADLINE, BY_CANCEL) else min(due_us, extra.deadline_us)


cdef inline void cancel_timer(Core* s, Action* action) noexcept nogil:
    heap_discard(&s.timeline.timers, &action.timer_position)


cdef inline int action_changed(Core* s, int32_t action_id) except -1 nogil:
    """Mark an action for `changes`, and set its timer to the next of its limits."""
    cdef Action* action = action_at(s, action_id)
    cdef int64_t due_us = due_time(s, action)
    mark_action_dirty(s, action_id)
    if due_us == NEVER:
        cancel_timer(s, action)
    elif action.timer_position == NONE:
        heap_push(&s.timeline.timers, due_us, action.seq, action_id)
    else:
        heap_replace(&s.timeline.timers, action.timer_position, Entry(due_us, action.seq, action_id))
    return 0


cdef int expect_end_on_nodes(Core* s, int32_t action_id) except -1 nogil:
    """Call this after `expect_end`."""
    cdef const Action* action = action_at(s, action_id)
    cdef int64_t limit_us = limit_end_of(action)
    cdef int64_t predicted_us = limit_us if action.predicted_position == NONE else action.placed_us + action.expected_us
    return add_node_work(s, action_id, limit_us, predicted_us)


cdef inline int expect_end(Core* s, int32_t action_id) except -1 nogil:
    cdef const Action* action = action_at(s, action_id)
    cdef Heap* limits = &s.timeline.limits
    drop_queue_ends(s, action.queue)
    if action.expected_us < action.max_runtime_us and action.placed_us + action.expected_us > s.clock.now_us:
        heap_push(&s.timeline.predicted_ends, action.placed_us + action.expected_us, action.seq, action_id)
        limits = &s.timeline.limits_of_predicted
    if action.max_runtime_us != NEVER:
        heap_push(limits, limit_end_of(action), action.seq, action_id)
    return 0


cdef inline void forget_end(Core* s, Action* action) noexcept nogil:
    cdef Heap* limits = &s.timeline.limits if action.predicted_position == NONE else &s.timeline.limits_of_predicted
    drop_queue_ends(s, action.queue)
    heap_discard(limits, &action.end_position)
    heap_discard(&s.timeline.predicted_ends, &action.predicted_position)


cdef inline int drop_outlived_predictions(Core* s) except -1 nogil:
    """Expect each action that has run for longer than predicted to end at its `max_runtime`."""
    cdef int32_t action_id
    while first_key(&s.timeline.predicted_ends) <= s.clock.now_us:
        action_id = s.timeline.predicted_ends.entries[0].id
        invalidate_shadow_times(s, limit_end_of(action_at(s, action_id)))
        forget_end(s, action_at(s, action_id))
        expect_end(s, action_id)
        remove_node_work(s, action_id)
        expect_end_on_nodes(s, action_id)
    return 0
