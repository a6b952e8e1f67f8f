# Who counts an unfinished action: its queue, its run, and its tenant.

cdef inline bint is_live(const Run* run) noexcept nogil:
    return run.is_open or run.unfinished > 0


cdef int64_t unfinished_in_tenant(const Core* s, int32_t first, int32_t tenant, bint* live) noexcept nogil:
    """Count a run's unfinished actions over a tenant's queues, and say whether it is live in any."""
    cdef const Run* run
    cdef int64_t unfinished = 0
    cdef int32_t index = first
    live[0] = False
    while index != NONE:
        run = run_at(s, index)
        if queue_at(s, run.queue).tenant == tenant:
            unfinished += run.unfinished
            live[0] |= is_live(run)
        index = NONE if run.sibling == first else run.sibling
    return unfinished


cdef void change_run(Core* s, int32_t index, int32_t unfinished, bint is_open) noexcept nogil:
    """Add to a run's unfinished actions, and say whether it is open."""
    cdef Run* run = run_at(s, index)
    cdef QueueRow* q = queue_at(s, run.queue)
    cdef bint was_live = False, live = False
    if q.tenant != NONE:
        unfinished_in_tenant(s, index, q.tenant, &was_live)
    q.ties += is_open - run.is_open
    run.unfinished += unfinished
    run.is_open = is_open
    if q.tenant != NONE:
        unfinished_in_tenant(s, index, q.tenant, &live)
        queue_at(s, q.tenant).runs += live - was_live
    if not is_live(run):
        count_in_run(s, index, 0, -run.placements)


cdef inline void count_in_run(Core* s, int32_t index, int32_t flying, int64_t placements) noexcept nogil:
    cdef Run* run = run_at(s, index)
    cdef QueueRow* q = queue_at(s, run.queue)
    cdef int64_t bar = bar_of_run(s, q, index)
    q.runs += (run.placements + placements > 0) - (run.placements > 0)
    run.in_flight += flying
    run.placements += placements
    if bar != bar_of_run(s, q, index):
        rebar(s, run.first_line, OF_RUN)


cdef inline void count_unfinished(Core* s, Row* row, int32_t change) noexcept nogil:
    cdef QueueRow* q = queue_at(s, row.queue)
    q.unfinished += change
    if row.run == NONE:
        q.runless += change
        if change < 0 and row.flags & KEEPS_RUN:
            row.flags &= ~KEEPS_RUN
            q.runs -= 1
    else:
        change_run(s, row.run, change, run_at(s, row.run).is_open)
    if q.tenant != NONE:
        queue_at(s, q.tenant).unfinished += change
        queue_at(s, q.tenant).runs += change * (row.run == NONE)


cdef inline void keep_run(Core* s, Row* row) noexcept nogil:
    """Keep an action that is a run of its own in flight as a run, between its attempts."""
    if row.run == NONE and not row.flags & KEEPS_RUN:
        row.flags |= KEEPS_RUN
        queue_at(s, row.queue).runs += 1


cdef inline double tokens_now(const Core* s, const QueueRow* tenant) noexcept nogil:
    """Return how many submits a tenant's rate allows at this moment."""
    cdef double most = max(tenant.submit_rate, 1)
    if tenant.tokens_at_us == NO_TIME:
        return most
    return min(tenant.tokens + <double>(s.now_us - tenant.tokens_at_us) * tenant.submit_rate / 1e6, most)
