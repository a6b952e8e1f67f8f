# Whether a queue, and the tenants above it, take more actions or one more run.


cdef inline int32_t active_queue(Engine e, str name, str run) except -1:
    """Return the index of a queue that exists and is not draining, or is draining but has the run in flight."""
    cdef int32_t queue = e.fleet.queue_ids.get(name, NONE)
    if queue == NONE:
        fix = " Name the queue to use." if name == "default" else " Add it first."
        hint = nearest(name, e.fleet.queue_ids) or fix
        raise Rejected("unknown_queue", f"there is no queue {quote(name)}.{hint}")
    cdef const QueueState* q = queue_at(e.s, queue)
    if q.config.draining and not is_run_in_flight(e.s, e.runs.ids.get((queue, run), NONE)):
        has_work = q.counts.unfinished or q.counts.runs
        state = "draining, and takes only actions of runs in flight" if has_work else "drained"
        raise Rejected("not_active", f"queue {quote(name)} is {state}. Resume it.")
    return queue


cdef object _past_limit(Engine e, int32_t tenant, str limit, int64_t most):
    name = quote(e.fleet.names.queues[tenant])
    return Rejected("tenant_limit", f"tenant {name} is at its {limit} of {most:,}. Submit later, or raise it.")


cdef int _check_tenant(Engine e, int32_t tenant, str run, bint is_counted) except -1:
    """Refuse one more action past a tenant's limits. One that moves within the tenant `is_counted` already."""
    cdef const SubmitLimits* limits = &quota_at(e.s, tenant).limits
    cdef bint live = False
    cdef int64_t in_run = unfinished_under(e.s, e.runs.any_part.get(run, NONE), tenant, &live)
    if limits.unfinished - is_counted >= limits.max_actions:
        raise _past_limit(e, tenant, "max_actions", limits.max_actions)
    if not (live or is_counted) and limits.runs >= limits.max_runs:
        raise _past_limit(e, tenant, "max_runs", limits.max_runs)
    if max(in_run - is_counted, 0) >= limits.max_actions_per_run:
        raise _past_limit(e, tenant, "max_actions_per_run", limits.max_actions_per_run)
    return 0


cdef inline int32_t accepting_queue(Engine e, str name, str run, const Action* moving) except -1:
    """Return the index of a queue that takes one more action, which may be `moving` from another queue."""
    cdef int32_t queue = active_queue(e, name, run), tenant = tenant_of(e.s, queue)
    cdef const QueueState* q = queue_at(e.s, queue)
    if q.counts.unfinished >= q.config.depth:
        raise Rejected(
            "depth", f"queue {quote(name)} is full, at its depth of {q.config.depth:,}. Submit later, or raise it."
        )
    while tenant != NONE:
        _check_tenant(e, tenant, run, moving != NULL and is_under(e.s, moving.queue, tenant))
        tenant = tenant_of(e.s, tenant)
    return queue


cdef int check_new_run(Engine e, int32_t queue, str run) except -1:
    cdef const SubmitLimits* limits
    cdef int32_t tenant = tenant_of(e.s, queue)
    cdef bint live
    while tenant != NONE:
        limits = &quota_at(e.s, tenant).limits
        unfinished_under(e.s, e.runs.any_part.get(run, NONE), tenant, &live)
        if not live and limits.runs >= limits.max_runs:
            raise _past_limit(e, tenant, "max_runs", limits.max_runs)
        tenant = tenant_of(e.s, tenant)
    return 0


cdef int _check_rate(Engine e, int32_t tenant) except -1:
    cdef const SubmitLimits* limits = &quota_at(e.s, tenant).limits
    # The margin is for rounding: ten tenths of a token must make one.
    if limits.rate == 0 or (limits.rate > 0 and tokens_now(e.s, limits) < 1 - 1e-9):
        raise Rejected(
            "rate",
            f"tenant {quote(e.fleet.names.queues[tenant])} is at its submit_rate of {limits.rate:g} a second. "
            "Submit later, or raise it.",
        )
    return 0


cdef int take_tokens(Engine e, int32_t tenant) except -1:
    """Take a token from the bucket of a tenant and of each above it, or from none if any has none."""
    cdef SubmitLimits* limits = &quota_at(e.s, tenant).limits
    _check_rate(e, tenant)
    if tenant_of(e.s, tenant) != NONE:
        take_tokens(e, tenant_of(e.s, tenant))
    if limits.rate >= 0:
        limits.tokens, limits.tokens_at_us = tokens_now(e.s, limits) - 1, e.s.clock.now_us
        mark_quota_dirty(e.s, tenant)
    return 0


cdef void return_tokens(Core* s, int32_t tenant) noexcept:
    while tenant != NONE:
        quota_at(s, tenant).limits.tokens += quota_at(s, tenant).limits.rate >= 0
        tenant = tenant_of(s, tenant)


cdef list _room_under_limits(Engine e, int32_t queue, str run):
    """Return (room, reason, owner, limit) for each limit on new actions, in the order in which a submit checks."""
    cdef const QueueState* q = queue_at(e.s, queue)
    cdef const SubmitLimits* limits
    cdef int32_t tenant = tenant_of(e.s, queue)
    cdef int64_t in_run
    cdef bint live
    owner = f"queue {quote(e.fleet.names.queues[queue])}"
    counts, rates = [(q.config.depth - q.counts.unfinished, "depth", owner, f"depth of {q.config.depth:,}")], []
    while tenant != NONE:
        limits, owner = &quota_at(e.s, tenant).limits, f"tenant {quote(e.fleet.names.queues[tenant])}"
        in_run = unfinished_under(e.s, e.runs.any_part.get(run, NONE), tenant, &live)
        # Without a run, each action is a run of its own.
        if run is None:
            by_runs, by_run_size = limits.max_runs - limits.runs, NEVER if limits.max_actions_per_run else 0
        else:
            by_runs, by_run_size = NEVER if live or limits.runs < limits.max_runs else 0, limits.max_actions_per_run
        counts += [
            (limits.max_actions - limits.unfinished, "tenant_limit", owner, f"max_actions of {limits.max_actions:,}"),
            (by_runs, "tenant_limit", owner, f"max_runs of {limits.max_runs:,}"),
            (by_run_size - in_run, "tenant_limit", owner, f"max_actions_per_run of {limits.max_actions_per_run:,}"),
        ]
        if limits.rate >= 0:
            tokens = int(tokens_now(e.s, limits) + 1e-9) if limits.rate else 0
            rates.append((tokens, "rate", owner, f"submit_rate of {limits.rate:g} a second"))
        tenant = tenant_of(e.s, tenant)
    return counts + rates


cdef int check_room(Engine e, str name, str run, int64_t count) except -1:
    """Raise `Rejected`, with the reason that a bulk submit of new actions would get, if there is no room for all."""
    cdef list limits = _room_under_limits(e, active_queue(e, name, run), run)
    room, first = min([(max(limit[0], 0), at) for at, limit in enumerate(limits)])
    if room < count:
        _, reason, owner, limit = limits[first]
        raise Rejected(
            reason,
            f"{owner} has room for {room:,} of these {count:,} actions under its {limit}. Submit fewer, or raise it.",
        )
    return 0


cdef int count_rejection(Engine e, error, action, queue) except -1:
    if queue in e.fleet.queue_ids:
        queue_at(e.s, e.fleet.queue_ids[queue]).stats.rejected += 1
    else:
        e.unknown_queue_rejections += 1
    log("submit_rejected", reason=str(error.reason), queue=queue, action=action)
    return 0
