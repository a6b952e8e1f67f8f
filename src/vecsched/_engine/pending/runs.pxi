# The counts of unfinished actions and of runs, in queues and in the tenants above them, and in environments.

cdef int64_t unfinished_under(const Core* s, int32_t first, int32_t tenant, bint* live) noexcept nogil:
    """Count a run's unfinished actions in the queues under a tenant, given any part of the run or NONE.

    Also write whether the run is open or has unfinished actions in any of those queues.
    """
    cdef const RunInQueue* run
    cdef int64_t unfinished = 0
    cdef int32_t run_id = first
    live[0] = False
    while run_id != NONE:
        run = run_at(s, run_id)
        if is_under(s, run.queue, tenant):
            unfinished += run.unfinished
            live[0] |= is_live(run)
        run_id = NONE if run.sibling == first else run.sibling
    return unfinished


cdef inline void count_in_run(Core* s, int32_t run_id, int32_t in_flight, int64_t placements) noexcept nogil:
    """Add to a run's actions in flight and to its placements."""
    cdef RunInQueue* run = run_at(s, run_id)
    cdef QueueState* q = queue_at(s, run.queue)
    cdef int64_t eligibility = eligibility_of_run(s, q, run_id)
    q.counts.runs += (run.placements + placements > 0) - (run.placements > 0)
    run.in_flight += in_flight
    run.placements += placements
    if eligibility != eligibility_of_run(s, q, run_id):
        refresh_eligibility(s, run.first_class, OF_RUN)


cdef inline void _count_run_in_tenants(Core* s, int32_t run_id, int32_t sign) noexcept nogil:
    cdef int32_t tenant = tenant_of(s, run_at(s, run_id).queue)
    cdef bint live
    while tenant != NONE:
        unfinished_under(s, run_id, tenant, &live)
        quota_at(s, tenant).limits.runs += sign * live
        tenant = tenant_of(s, tenant)


cdef void change_run(Core* s, int32_t run_id, int32_t unfinished, bint is_open) noexcept nogil:
    """Add to a run's unfinished actions, and set whether it is open."""
    cdef RunInQueue* run = run_at(s, run_id)
    _count_run_in_tenants(s, run_id, -1)
    queue_at(s, run.queue).counts.refcount += is_open - run.is_open
    run.unfinished += unfinished
    run.is_open = is_open
    _count_run_in_tenants(s, run_id, 1)
    if not is_live(run):
        run.concurrency = NEVER
    if not may_stay_in_flight(run):
        count_in_run(s, run_id, 0, -run.placements)


cdef inline void _stop_keeping_run(Core* s, Action* action) noexcept nogil:
    if action.flags & KEEPS_RUN:
        action.flags &= ~KEEPS_RUN
        queue_at(s, action.queue).counts.runs -= 1


cdef void count_deferred(Core* s, Action* action, int32_t change) noexcept nogil:
    """Count an action among the deferred ones, which keep no run in flight, by its `reason`."""
    cdef QueueCounts* counts = &queue_at(s, action.queue).counts
    counts.held += change * (action.reason == HELD)
    counts.dependent += change * (action.reason == DEPENDENCY)
    counts.not_before += change * (action.reason == NOT_BEFORE)
    _stop_keeping_run(s, action)
    if action.run != NONE:
        run_at(s, action.run).deferred += change
        change_run(s, action.run, 0, run_at(s, action.run).is_open)


cdef inline void count_unfinished(Core* s, Action* action, int32_t change) noexcept nogil:
    cdef QueueCounts* counts = &queue_at(s, action.queue).counts
    cdef int32_t tenant = tenant_of(s, action.queue)
    counts.unfinished += change
    if demand_of(s, action).environment != NONE:
        environment_at(s, demand_of(s, action).environment).unfinished += change
    if action.run == NONE:
        counts.runless += change
        if change < 0:
            _stop_keeping_run(s, action)
    else:
        change_run(s, action.run, change, run_at(s, action.run).is_open)
    while tenant != NONE:
        quota_at(s, tenant).limits.unfinished += change
        quota_at(s, tenant).limits.runs += change * (action.run == NONE)
        tenant = tenant_of(s, tenant)


cdef inline void keep_run(Core* s, Action* action) noexcept nogil:
    """Keep an action that is a run of its own in flight as a run, between its attempts."""
    if action.run == NONE and not action.flags & KEEPS_RUN:
        action.flags |= KEEPS_RUN
        queue_at(s, action.queue).counts.runs += 1
