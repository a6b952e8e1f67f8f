# What the caller reports about actions, and the changes that it makes to them.


cdef inline int32_t reported_action(Engine e, str id, int64_t attempt) except -2:
    """Return the action in flight that a report is about, or NONE if the report is repeated, stale or unknown."""
    cdef int32_t action_id = e.actions.find(id)
    if action_id == NONE or not is_in_flight(action_at(e.s, action_id)):
        return NONE
    return action_id if attempt in (0, action_at(e.s, action_id).attempt) else NONE


cdef int _return_to_queue(Engine e, int32_t action_id) except -1:
    """Requeue an action, with the demand and in the queue that `update` gave it."""
    cdef Core* s = e.s
    cdef Action* action = action_at(s, action_id)
    if action.extra == NONE or extra_at(s, action.extra).next_demand == NONE:
        return requeue(s, action_id)
    cdef ActionExtra* extra = extra_at(s, action.extra)
    cdef int32_t queue = extra.next_queue
    demand_at(s, action.demand).refcount -= 1
    action.demand = extra.next_demand
    demand_at(s, action.demand).refcount += 1
    forget_update(s, extra)
    if demand_of(s, action).environment == NONE:
        e.actions.end_borrowing(NONE, 0)
        e.actions.put(action_id, DEMAND, e.demands.value_of(action.demand))
    if queue != action.queue:
        run = e.runs.name_of(action)
        count_unfinished(s, action, -1)
        e.runs.detach(action)
        e.runs.attach(action, queue, run)
        count_unfinished(s, action, 1)
    return requeue(s, action_id)


cdef int _forget_resize(Engine e, int32_t action_id, SubmitOptions options, int state) except -1:
    """Call this when an attempt is over. An action that ends with it shows the demand that it was placed with."""
    if options.placed_demand is not None and state != PENDING:
        e.actions.end_borrowing(NONE, 0)
        e.actions.put(action_id, DEMAND, options.placed_demand)
    options.placed_demand = None
    return 0


cdef int _apply_options_at_finish(Engine e, int32_t action_id, SubmitOptions options, int outcome) except -1:
    cdef const Action* action = action_at(e.s, action_id)
    cdef int64_t ran_us = e.s.clock.now_us - action.placed_us
    # An attempt that was cut off at its limit would have run for at least that long. Other failures say nothing.
    if options.task is not None and (outcome == DID_SUCCEED or ran_us >= action.max_runtime_us):
        ran_us = ran_us if outcome == DID_SUCCEED else action.max_runtime_us
        e.history.add(options.task, None, ran_us)
        e.history.add(options.task, options.placed_demand or e.actions.get(action_id, DEMAND), ran_us)
    if options.finalize:
        e.finalizers.add(
            e.actions.get(action_id, ID), action.attempt, action.cluster, e.fleet.worker_name(action.worker),
            e.actions.get(action_id, DATA), next_order(e.s),
        )
    return 0


cdef inline int finish_attempt(Engine e, int32_t action_id, int outcome, bint may_retry, str reason) except -1:
    cdef Action* action = action_at(e.s, action_id)
    cdef SubmitOptions options = e.actions.options_of(action_id)
    if options is not None:
        _apply_options_at_finish(e, action_id, options, outcome)
    release_attempt(e.s, action)
    e.fleet.forget_worker_if_done(action.worker)
    if action.cause != BY_PREEMPTION:
        note_outside_event(e.s)
    cdef int state = state_after(e.s, action, outcome) if may_retry else final_state_after(e.s, action, outcome)
    if options is not None:
        _forget_resize(e, action_id, options, state)
    if state != PENDING:
        if reason is not None:
            e.actions.end_reasons[action_id] = reason
        return end_action(e.s, action_id, state)
    if reason is not None or action.cause == BY_MAX_RUNTIME:
        e.actions.retry_reasons[action_id] = action.attempt, CAUSES[action.cause] if reason is None else reason
    keep_run(e.s, action)
    return _return_to_queue(e, action_id)


cdef object finish_batch(Engine e, ids, outcomes, attempts, retry):
    """Finish attempts, and return which of the reports were about one that was in flight."""
    cdef list names = ids_from(ids)
    cdef Py_ssize_t i = 0, count = len(names)
    cdef list codes = one_each(outcomes, count, "outcomes"), numbers = one_each(attempts, count, "attempts")
    cdef list retries = one_each(retry, count, "retry")
    cdef int32_t action_id
    try:
        for i in range(count):
            names[i] = key_from(names[i], "an action's id")
            codes[i], numbers[i] = outcome_from(codes[i]), attempt_from(numbers[i])
            retries[i] = retries[i] is True or parse_flag(retries[i], "retry")
    except InvalidInput as error:
        raise InvalidInput(f"item {i} of the batch: {error}") from None
    results = np.zeros(count, bool)
    cdef uint8_t* was_in_flight = <uint8_t*>address_of(results)
    read_clock(e)
    for i in range(count):
        action_id = reported_action(e, names[i], numbers[i])
        if action_id != NONE:
            was_in_flight[i] = True
            finish_attempt(e, action_id, codes[i], retries[i], None)
    forget_old_actions(e)
    return results


cdef int undo_placement(Engine e, int32_t action_id) except -1:
    """Return an action to its place in its queue, as the head if it was that."""
    cdef Core* s = e.s
    cdef Action* action = action_at(s, action_id)
    cdef HeadState as_head = HeadState(NO_TIME, NO_TIME, NONE)
    cdef int state = PENDING
    cdef int32_t grown_pool = pool_of(s, action) if action.flags & (STARTED_POOL | GREW_POOL) else NONE
    cdef int64_t grant = 0 if grown_pool == NONE else replica_at(s, extra_at(s, action.extra).replica).grant
    if action.cause != BY_PREEMPTION:
        note_outside_event(s)
    release_attempt(s, action)
    if grown_pool != NONE:
        e.demands.sync()  # the environment's classes may be assessed again
        take_back_replicas(s, grown_pool, grant)
    e.fleet.forget_worker_if_done(action.worker)
    if action.run != NONE:
        count_in_run(s, action.run, 0, -1)
    if action.state == STOPPING:
        state = state_after(s, action, DID_STOP)
    elif action.extra != NONE and extra_at(s, action.extra).next_demand == NONE:
        as_head = extra_at(s, action.extra).as_head
    if e.actions.options_of(action_id) is not None:
        _forget_resize(e, action_id, e.actions.options_of(action_id), state)
    if state != PENDING:
        return end_action(s, action_id, state)
    _return_to_queue(e, action_id)
    return 0 if action.flags & DEFERRED else resume_as_head(s, action_id, as_head)


cdef bint _update_priority(Core* s, int32_t action_id, int32_t priority) except -1:
    cdef Action* action = action_at(s, action_id)
    if priority == action.priority:
        return False
    if action.state == PENDING:
        change_class(s, action_id, priority, action.demand)
    else:
        action.priority = priority
        note_victim_priority(s, action)
    note_outside_event(s)
    mark_action_dirty(s, action_id)
    return True


cdef bint _update_demand_and_queue(Engine e, int32_t action_id, demand, str queue_name) except -1:
    cdef Core* s = e.s
    cdef Action* action = action_at(s, action_id)
    cdef SubmitOptions options = options_or_defaults(e.actions.options_of(action_id))
    if demand is not None and options.environment is not None:
        raise InvalidInput(
            f"action {quote(e.actions.get(action_id, ID))} runs in an environment, so its own demand is not charged. "
            "Submit a new action, with another environment."
        )
    # 1. Check the change, and rank the action in the queue that it moves to.
    cdef int32_t demand_before = action.demand, queue_before = action.queue
    if action.extra != NONE and extra_at(s, action.extra).next_demand != NONE:
        demand_before, queue_before = extra_at(s, action.extra).next_demand, extra_at(s, action.extra).next_queue
    cdef int32_t demand_id = demand_before if demand is None else e.demands.intern(demand, options)
    cdef int32_t queue = queue_before if queue_name is None else e.fleet.queue_ids.get(queue_name, NONE)
    if queue != action.queue and queue != queue_before:
        accepting_queue(e, queue_name, e.runs.name_of(action), action)
    if demand_id == demand_before and queue == queue_before:
        return False
    cdef int64_t rank_us = 0
    if queue != queue_before:
        rank_us = rank_in(
            e, queue, action, e.actions.get(action_id, ID),
            demand or options.placed_demand or e.actions.get(action_id, DEMAND), e.runs.name_of(action), options,
            e.actions.get(action_id, DATA),
        )
    # 2. Make it. A pending action leaves its queue and comes back, and one in flight takes it on when it returns.
    if options.first_queue is None:
        options.first_demand, options.first_queue = e.actions.get(action_id, DEMAND), e.fleet.names.queues[action.queue]
        e.actions.put(action_id, OPTIONS, options)
    schedule_update(s, action_id, demand_id, queue)
    note_outside_event(s)
    cdef uint16_t in_backoff = action.flags & IN_BACKOFF
    if action.state == PENDING:
        dequeue(s, action_id)
    if queue != queue_before:
        set_rank(s, action, queue, options, rank_us)
    if action.state == PENDING:
        action.flags |= in_backoff
        _return_to_queue(e, action_id)
    return True


cdef bint update_action(Engine e, int32_t action_id, demand, str queue_name, priority) except -1:
    """Change what is not None of an action's demand, queue and priority. Tell whether anything changed."""
    if has_ended(action_at(e.s, action_id)):
        return False
    cdef bint has_changed = _update_demand_and_queue(e, action_id, demand, queue_name)
    return (priority is not None and _update_priority(e.s, action_id, priority)) or has_changed


cdef int change_kind(Engine e, int32_t action_id, str kind) except -1:
    """Give an action another kind of work. A pending one keeps its place, and a head its waiting time."""
    cdef Core* s = e.s
    cdef Action* action = action_at(s, action_id)
    cdef SubmitOptions options = options_or_defaults(e.actions.options_of(action_id))
    if kind == options.kind:
        return 0
    options.kind = kind
    e.actions.put(action_id, OPTIONS, options)
    mark_action_dirty(s, action_id)
    if has_ended(action):
        return 0
    note_outside_event(s)
    cdef int32_t demand_id = action.demand, queue = action.queue
    if action.extra != NONE and extra_at(s, action.extra).next_demand != NONE:
        demand_id, queue = extra_at(s, action.extra).next_demand, extra_at(s, action.extra).next_queue
    demand_id = e.demands.intern(e.demands.value_of(demand_id), options)
    if action.state != PENDING:
        return schedule_update(s, action_id, demand_id, queue)
    if action.flags & NOMINATED:
        expire_nominations(s, nomination_of(s, action_id).cluster)
    demand_at(s, action.demand).refcount -= 1
    demand_at(s, demand_id).refcount += 1
    return change_class(s, action_id, action.priority, demand_id)
