# What becomes of an action: timers, stops, retries and its end.

cdef enum:
    LOSSES_ALLOWED = 10


cdef inline int64_t due_time(const Core* s, const Row* row) noexcept nogil:
    cdef int64_t due_us = NEVER
    cdef const Extra* extra
    if row.state == ASSIGNED or row.state == RUNNING:
        due_us = later_by(row.placed_us, row.max_runtime_us)
    if row.extra == NONE or row.state > STOPPING:
        return due_us
    extra = extra_at(s, row.extra)
    if row.state == PENDING:
        due_us = extra.ready_us if row.flags & IN_BACKOFF else later_by(extra.ready_us, extra.max_queued_us)
    return min(due_us, extra.deadline_us) if row.cause < BY_DEADLINE else due_us


cdef inline int arm(Core* s, int32_t r) except -1 nogil:
    """Set an action's one timer to the next of its limits, after any change to it."""
    cdef Row* row = row_at(s, r)
    cdef int64_t due_us = due_time(s, row)
    mark(s, r)
    if due_us == NEVER:
        heap_drop(&s.timers, &row.timer_at)
    elif row.timer_at == NONE:
        heap_push(&s.timers, due_us, row.seq, r)
    else:
        heap_replace(&s.timers, row.timer_at, Entry(due_us, row.seq, r))
    return 0


cdef int stop(Core* s, int32_t r, uint8_t cause) except -1 nogil:
    cdef Row* row = row_at(s, r)
    if row.state != STOPPING:
        append_int(&s.stopping, r)
        unlist_in_flight(s, row)
        s.stop_seq += 1
        extra_for(s, row).stop_order = s.stop_seq
        row.state = STOPPING
        row.flags |= STOP_DUE
        list_in_flight(s, r)
    row.cause = max(row.cause, cause)
    return arm(s, r)


cdef void forget_next(Core* s, Extra* extra) noexcept nogil:
    if extra.next_shape != NONE:
        shape_at(s, extra.next_shape).users -= 1
        queue_at(s, extra.next_queue).ties -= 1
        extra.next_shape = extra.next_queue = NONE


cdef int set_next(Core* s, int32_t r, int32_t shape, int32_t queue) except -1 nogil:
    """Say with which demand, and to which queue, an action next returns."""
    cdef Row* row = row_at(s, r)
    cdef Extra* extra = extra_for(s, row)
    forget_next(s, extra)
    if shape != row.shape or queue != row.queue:
        extra.next_shape, extra.next_queue = shape, queue
        shape_at(s, shape).users += 1
        queue_at(s, queue).ties += 1
    return mark(s, r)


cdef inline int let_go(Core* s, int32_t r) except -1 nogil:
    """Take an action that is neither queued nor charged out of the counts of unfinished work."""
    cdef Row* row = row_at(s, r)
    count_unfinished(s, row, -1)
    shape_at(s, row.shape).users -= 1
    row.shape = NONE
    if row.extra == NONE:
        return 0
    count_child(s, row, -1)
    forget_next(s, extra_at(s, row.extra))
    return 0


cdef inline int end(Core* s, int32_t r, uint8_t state) except -1 nogil:
    """End an action that is neither queued nor charged."""
    cdef Row* row = row_at(s, r)
    cdef QueueRow* q = queue_at(s, row.queue)
    let_go(s, r)
    row.state, row.ended_us, row.ended_seq = state, s.now_us, s.ended_seq
    q.succeeded += state == SUCCEEDED
    q.failed += state == FAILED
    q.cancelled += state == CANCELLED
    q.timed_out += state == TIMED_OUT
    link_after(s, &s.ended_first, &s.ended_last, s.ended_last, r)
    s.ended_count += 1
    s.ended_seq += 1
    return arm(s, r)


cdef int end_pending(Core* s, int32_t r, uint8_t state, uint8_t cause) except -1 nogil:
    dequeue(s, r)
    row_at(s, r).cause = cause
    if cause != BY_CANCEL:
        append_int(&s.ended, r)
    return end(s, r, state)


cdef bint cancel(Core* s, int32_t r) except -1 nogil:
    """Tell whether that was news."""
    cdef const Row* row = row_at(s, r)
    if row.state > STOPPING or row.cause == BY_CANCEL:
        return False
    if row.state == PENDING:
        end_pending(s, r, CANCELLED, BY_CANCEL)
    else:
        stop(s, r, BY_CANCEL)
    return True


cdef int requeue(Core* s, int32_t r) except -1 nogil:
    """Return an action that is neither queued nor charged to its queue."""
    cdef Row* row = row_at(s, r)
    if row.cluster != NONE:
        cluster_at(s, row.cluster).rows -= 1
    row.state, row.reason, row.cause = PENDING, BACKOFF if row.flags & IN_BACKOFF else NEW, NO_CAUSE
    row.flags |= UNSEEN
    if row.extra != NONE:
        extra_at(s, row.extra).as_head.since_us = NO_TIME
    row.cluster = row.worker = row.model = NONE
    row.placed_us = row.started_us = NO_TIME
    enqueue(s, r, False)
    return arm(s, r)


cdef int next_attempt(Core* s, Row* row, int64_t backoff_us) except -1 nogil:
    cdef Extra* extra = extra_for(s, row)
    row.attempt += 1
    extra.since_us, extra.ready_us = s.now_us, s.now_us + backoff_us
    if backoff_us:
        row.flags |= IN_BACKOFF
        histogram_for(s, queue_at(s, row.queue).waits, BACKOFF).began += 1
    return 0


cdef bint spend_retry(Core* s, Row* row) except -1 nogil:
    """Begin the next attempt if a retry is left, and tell whether one was."""
    if row.extra == NONE or extra_at(s, row.extra).retries >= extra_at(s, row.extra).retry_limit:
        return False
    cdef Extra* extra = extra_at(s, row.extra)
    cdef double backoff_us = extra.backoff_us * pow(extra.backoff_factor, extra.retries) if extra.backoff_us else 0
    extra.retries += 1
    next_attempt(s, row, <int64_t>(backoff_us + 0.5) if backoff_us < extra.backoff_cap_us else extra.backoff_cap_us)
    return True


cdef inline int state_after(Core* s, Row* row, int outcome) except -1 nogil:
    """Return what a finished attempt makes of its action. PENDING means that the next attempt has begun."""
    if row.cause == BY_CANCEL or (outcome == DID_STOP and row.cause == NO_CAUSE):
        return CANCELLED
    if outcome == DID_SUCCEED:
        row.cause = NO_CAUSE
        return SUCCEEDED
    if row.cause == BY_DEADLINE:
        return TIMED_OUT
    if row.cause == BY_MAX_RUNTIME:
        return PENDING if spend_retry(s, row) else TIMED_OUT
    if row.cause == BY_PREEMPTION:
        next_attempt(s, row, 0)
        return PENDING
    if outcome == DID_FAIL:
        return PENDING if spend_retry(s, row) else FAILED
    if extra_for(s, row).losses >= LOSSES_ALLOWED:
        return FAILED
    extra_at(s, row.extra).losses += 1
    next_attempt(s, row, 0)
    return PENDING


cdef int fire(Core* s, int32_t r) except -1 nogil:
    cdef Row* row = row_at(s, r)
    cdef bint past_deadline = row.extra != NONE and extra_at(s, row.extra).deadline_us <= s.now_us
    if row.state != PENDING:
        return stop(s, r, BY_DEADLINE if past_deadline else BY_MAX_RUNTIME)
    if past_deadline:
        return end_pending(s, r, TIMED_OUT, BY_DEADLINE)
    cdef bint wakes = row.flags & IN_BACKOFF
    if not wakes and extra_at(s, row.extra).retries >= extra_at(s, row.extra).retry_limit:
        return end_pending(s, r, TIMED_OUT, BY_MAX_QUEUED_TIME)
    dequeue(s, r)
    if not wakes:
        spend_retry(s, row)
    requeue(s, r)
    if wakes:
        row.reason = BACKOFF
    return 0


cdef inline int run_timers(Core* s) except -1 nogil:
    while s.timers.size and s.timers.entries[0].key <= s.now_us:
        fire(s, s.timers.entries[0].id)
    return 0


cdef int list_infeasible(Core* s, int32_t queue) except -1 nogil:
    cdef QueueRow* q = queue_at(s, queue)
    cdef int32_t line, r = q.fresh_first
    while r != NONE:
        if standing_of(s, shape_at(s, row_at(s, r).shape), queue) == INFEASIBLE:
            heap_push(&s.frontier, row_at(s, r).seq, 0, r)
        r = row_at(s, r).next
    if q.has_infeasible:
        q.has_infeasible = False
        s.listed.used = 0
        tree_list(s, q.trees[BY_AGE], &s.listed)
        for line in ints(&s.listed)[:s.listed.used]:
            r = line_at(s, line).first
            while r != NONE and line_at(s, line).standing == INFEASIBLE:
                heap_push(&s.frontier, row_at(s, r).seq, 0, r)
                r = row_at(s, r).next
    return 0


cdef inline int fail_infeasible(Core* s) except -1 nogil:
    cdef int32_t queue
    s.frontier.size = 0
    for queue in ints(&s.active)[:s.active.used]:
        if queue_at(s, queue).fails_infeasible:
            list_infeasible(s, queue)
    while s.frontier.size:
        end_pending(s, heap_pop(&s.frontier), FAILED, BY_INFEASIBLE)
    return 0
