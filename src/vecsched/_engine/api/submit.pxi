# The way into a queue. Invariant: a call checks everything before it changes anything.


cdef int _check_repeat(
    Engine e, int32_t action_id, demand, queue, run, int64_t max_runtime_us, SubmitOptions options
) except -1:
    """Raise `Conflict` unless a submit has the same arguments as the one that made an action."""
    cdef const Action* action = action_at(e.s, action_id)
    cdef SubmitOptions first = options_or_defaults(e.actions.options_of(action_id))
    cdef dict known = {
        "demand": first.first_demand or e.actions.get(action_id, DEMAND),
        "queue": first.first_queue or e.fleet.names.queues[action.queue],
        "run": e.runs.name_of(action), "max_runtime": to_seconds(action.max_runtime_us), **options_by_name(first),
    }
    cdef dict given = {
        "demand": demand, "queue": queue, "run": run, "max_runtime": to_seconds(max_runtime_us),
        **options_by_name(options),
    }
    for name, value in given.items():
        if known[name] != value:
            raise Conflict(
                f"action {quote(e.actions.get(action_id, ID))} was submitted with {name} {known[name]}, not {value}. "
                "Give another action another id."
            )
    return 0


cdef int _check_clusters(Engine e, str what, tuple names) except -1:
    for name in names or ():
        if name not in e.fleet.cluster_ids:
            hint = nearest(name, e.fleet.cluster_ids) or " Add it first."
            raise InvalidInput(f"{what} names cluster {quote(name)}, which does not exist.{hint}")
    return 0


cdef int _check_prerequisites(Engine e, tuple ids) except -1:
    for id in ids or ():
        if e.actions.find(id) == NONE:
            raise InvalidInput(
                f"after names action {quote(id)}, which was never submitted, or ended long ago. "
                "Submit it first, or leave it out."
            )
    return 0


cdef int _apply_options(Engine e, int32_t action_id, SubmitOptions options) except -1:
    """Give a new action, which is not yet in its queue, what the tick needs to know of its options."""
    cdef Core* s = e.s
    cdef Action* action = action_at(s, action_id)
    cdef int32_t parent_id = NONE if options.parent is None else e.actions.find(options.parent)
    cdef bint has_conditions = options.hold or options.after or options.not_before_us != NEVER
    if parent_id != NONE and parent_id != action_id and is_unfinished(action_at(s, parent_id)):
        set_parent(s, action, parent_id)
        mark_action_dirty(s, parent_id)  # its first child gives it an `ActionExtra`, which its record shows
    if has_conditions or options.retry is not None or options.max_queued_us != NEVER or options.deadline_us != NEVER:
        set_limits(s, action, options)
        action_changed(s, action_id)
    if has_conditions:
        for id in options.after or ():
            add_dependency(s, action_id, e.actions.find(id))
        action.flags |= NEVER_ELIGIBLE | (ON_HOLD if options.hold else 0)
        if reason_to_defer(s, action) == NO_REASON:
            action.flags &= ~NEVER_ELIGIBLE
    return 0


cdef inline int32_t add_action(
    Engine e, str name, demand, str queue_key, str run_name, int64_t max_runtime_us, SubmitOptions options, data
) except -2:
    """Add one action and return its index, or return NONE if the very same one is known."""
    cdef Core* s = e.s
    # 1. Check what the arguments refer to.
    cdef int32_t action_id = e.actions.find(name)
    if action_id != NONE:
        _check_repeat(e, action_id, demand, queue_key, run_name, max_runtime_us, options)
        return NONE
    if options is not None:
        _check_clusters(e, "clusters", options.clusters)
        _check_clusters(e, "prefer", options.prefer)
        _check_prerequisites(e, options.after)
    cdef int32_t demand_id = e.demands.intern(demand, options)
    # 2. Check the limits of the queue and its tenants, and rank the action. Taking tokens is the last that can refuse.
    cdef int32_t queue = accepting_queue(e, queue_key, run_name, NULL)
    cdef bint needs_draft = options is not None or queue_at(s, queue).config.order != OLDEST_FIRST
    cdef Action draft
    if needs_draft:
        draft_action(e, &draft, queue, name, demand, run_name, max_runtime_us, options, data)
    if tenant_of(s, queue) != NONE:
        take_tokens(e, tenant_of(s, queue))
    # 3. Add the action. Equal demands share one object, but with an environment the interned one is the pool's.
    cdef bint needs_class, has_environment = demand_at(s, demand_id).environment != NONE
    action_id = e.actions.add(name, demand if has_environment else e.demands.value_of(demand_id), options, data)
    cdef Action* action = action_at(s, action_id)
    action.max_runtime_us = action.predicted_us = action.expected_us = action.typical_us = max_runtime_us
    if needs_draft:
        action.predicted_us, action.expected_us = draft.predicted_us, draft.expected_us
        action.typical_us, action.rank_us = draft.typical_us, draft.rank_us
        action.priority, action.flags = draft.priority, action.flags | draft.flags
    action.demand = demand_id
    demand_at(s, demand_id).refcount += 1
    e.runs.attach(action, queue, run_name)
    count_unfinished(s, action, 1)
    # 4. Put it in its queue.
    if options is not None:
        _apply_options(e, action_id, options)
    if action.flags & NEVER_ELIGIBLE:
        enqueue_or_defer(s, action_id)
    else:
        needs_class = has_environment or has_own_limit(s, action.run)
        enqueue(s, action_id, not needs_class and keeps_fresh_list_in_order(s, action))
    mark_action_dirty(s, action_id)
    queue_at(s, queue).stats.submitted += 1
    s.clock.next_seq += 1
    note_outside_event(s)
    e.arrivals += 1
    return action_id


cdef inline int32_t submit_action(
    Engine e, id, demand, queue_name, run, max_runtime, SubmitOptions options, data
) except -2:
    """Do what `add_action` does, with the arguments as a caller has written them."""
    cdef str name = name_from(id, "an action's id"), queue_key = key_from(queue_name, "queue")
    cdef str run_name = None if run is None else name_from(run, "run")
    if type(demand) is not DEMAND_CLASS:
        demand = workload_from(e, demand)
        if isinstance(demand, Workload):
            max_runtime = demand.max_runtime if max_runtime is None else max_runtime
            options = with_workload(options, demand)
        demand = demand_from(demand)
    return add_action(e, name, demand, queue_key, run_name, duration_from(max_runtime, "max_runtime"), options, data)


cdef int _withdraw(Engine e, int32_t action_id) except -1:
    """Undo a submit that has just been made."""
    cdef Action* action = action_at(e.s, action_id)
    queue_at(e.s, action.queue).stats.submitted -= 1
    return_tokens(e.s, tenant_of(e.s, action.queue))
    cancel_timer(e.s, action)
    if action.extra != NONE:
        resolve_dependents(e.s, action, False)  # they have been withdrawn already, so this only frees the list
    dequeue(e.s, action_id)
    uncount_action(e.s, action)
    return e.actions.remove(action_id)


cdef object submit_batch(Engine e, ids, demands, queue, run, max_runtime, tuple option_values, data):
    """Submit all of a batch or none of it, and return which of its actions were new."""
    cdef list names = ids_from(ids)
    cdef Py_ssize_t i = 0, done, count = len(names)
    cdef list each_demand = workloads_from(e, one_each(demands, count, "demands"))
    cdef list queues = one_each(queue, count, "queue")
    cdef list runs = one_each(run, count, "run"), limits = one_each(max_runtime, count, "max_runtime")
    cdef list each_data = one_each(data, count, "data"), options = parse_option_columns(option_values, count)
    action_ids = np.full(count, NONE, np.int32)
    cdef int32_t* added = <int32_t*>address_of(action_ids)
    read_clock(e)
    try:
        for i in range(count):
            added[i] = submit_action(
                e, names[i], each_demand[i], queues[i], runs[i], limits[i], options[i], each_data[i]
            )
    except BaseException as error:
        if isinstance(error, InvalidInput):
            error.args = (f"item {i} of the batch: {error}",)
        for done in range(i - 1, -1, -1):
            if added[done] != NONE:
                _withdraw(e, added[done])
        # This waits until the batch has been undone, since it runs the host's log handlers.
        if isinstance(error, Rejected):
            count_rejection(e, error, names[i], queues[i])
        raise
    return action_ids != NONE


cdef bint open_run(Engine e, str name, str queue_name) except -1:
    cdef int32_t run_id = e.runs.ids.get((e.fleet.queue_ids.get(queue_name), name), NONE)
    if run_id != NONE and run_at(e.s, run_id).is_open:
        return False
    cdef int32_t queue = active_queue(e, queue_name, name)
    check_new_run(e, queue, name)
    run_id = e.runs.find_or_add(queue, name)
    change_run(e.s, run_id, 0, True)
    e.runs.part_changed(run_id)
    return True


cdef int limit_run(Engine e, str name, str queue_name, int64_t concurrency) except -1:
    open_run(e, name, queue_name)
    cdef int32_t run_id = e.runs.ids[e.fleet.queue_ids[queue_name], name]
    if concurrency != run_at(e.s, run_id).concurrency:
        set_run_limit(e.s, run_id, concurrency)
        note_outside_event(e.s)
        e.runs.part_changed(run_id)
    return 0


cdef bint close_run(Engine e, str name) except -1:
    cdef int32_t run_id
    cdef list opened = [run_id for run_id in e.runs.parts_of(name) if run_at(e.s, run_id).is_open]
    for run_id in opened:
        change_run(e.s, run_id, 0, False)
        e.runs.part_changed(run_id)
    return len(opened) > 0
