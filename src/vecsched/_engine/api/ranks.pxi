# An action's rank, which is a time that its queue's order gives it once. docs/order.md has the rules.

cdef enum:
    _TYPICAL_RUNTIMES_DELAYED = 10  # under `shortest`

cdef int64_t _LONGEST_DELAY_US = 2 * 86400 * 1000000LL


cdef int64_t _rank_by_plugin(
    Engine e, const Action* action, int32_t queue, str id, demand, run, SubmitOptions options, data
) except? -1:
    queue_name = e.fleet.names.queues[queue]
    submitted = SubmittedAction(
        id=id, queue=queue_name, demand=demand, run=run, task=options.task, priority=action.priority,
        submitted_at=to_seconds(action.submitted_us), not_before=to_seconds(options.not_before_us),
        deadline=to_seconds(options.deadline_us), max_queued_time=to_seconds(options.max_queued_us),
        max_runtime=to_seconds(action.max_runtime_us), typical_runtime=to_seconds(action.typical_us), data=data,
    )
    order = e.fleet.layout.queues[queue_name].order
    e.is_in_tick = e.is_in_order_plugin = True  # so that the plugin cannot change what has been checked
    try:
        return to_us(rank_by_plugin(order, submitted))
    finally:
        e.is_in_tick = e.is_in_order_plugin = False


cdef inline bint ranks_by_deadline(const Core* s, int32_t queue, SubmitOptions options) noexcept:
    return queue_at(s, queue).config.order == BY_DEADLINES and options is not None and options.deadline_us != NEVER


cdef int64_t rank_in(
    Engine e, int32_t queue, const Action* action, str id, demand, run, SubmitOptions options, data
) except? -1:
    """Return the rank that a queue gives an action, whose times and runtimes are filled in. It changes nothing."""
    cdef int32_t order = queue_at(e.s, queue).config.order
    cdef int64_t typical_us = action.typical_us
    if ranks_by_deadline(e.s, queue, options):
        return action.submitted_us + (options.deadline_us - (0 if typical_us == NEVER else typical_us))
    if order == BY_DEADLINES:
        return action.submitted_us + _LONGEST_DELAY_US
    if order == SHORTEST_FIRST:
        typical_us = min(typical_us, _LONGEST_DELAY_US)
        return action.submitted_us + min(_TYPICAL_RUNTIMES_DELAYED * typical_us, _LONGEST_DELAY_US)
    if order == BY_PLUGIN:
        return _rank_by_plugin(e, action, queue, id, demand, run, options_or_defaults(options), data)
    return action.submitted_us


cdef inline void set_rank(
    const Core* s, Action* action, int32_t queue, SubmitOptions options, int64_t rank_us
) noexcept:
    action.flags &= ~RANK_IS_DEADLINE
    action.flags |= RANK_IS_DEADLINE if ranks_by_deadline(s, queue, options) else 0
    action.rank_us = rank_after_deferral(s, action, rank_us)


cdef int draft_action(
    Engine e, Action* draft, int32_t queue, str id, demand, run, int64_t max_runtime_us, SubmitOptions options, data
) except -1:
    """Fill in the priority, runtimes and rank that an action would get if it were submitted now."""
    init_action(e.s, draft, 0)
    draft.max_runtime_us = draft.predicted_us = draft.expected_us = draft.typical_us = max_runtime_us
    if options is not None:
        draft.priority = options.priority
        if options.expected_runtime_us != NEVER:
            draft.predicted_us = draft.expected_us = draft.typical_us = min(options.expected_runtime_us, max_runtime_us)
            draft.flags |= SELF_PREDICTED
        elif options.task is not None:
            e.history.predict(draft, options.task, demand)
    set_rank(e.s, draft, queue, options, rank_in(e, queue, draft, id, demand, run, options, data))
    return 0
