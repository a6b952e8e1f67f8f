# What a call does before it uses the engine, and how the engine is set up.


cdef inline int enter(Engine e) except -1:
    if e.is_in_tick:
        if e.is_in_order_plugin:
            raise VecschedError("an order plugin may not call the scheduler. Use only the action that it is given.")
        raise VecschedError("the scheduler is in a tick on another thread. Call it from one thread only.")
    if e.actions is None:
        raise VecschedError("this scheduler was never set up. A subclass must call Scheduler.__init__.")
    return 0


cdef inline int read_clock(Engine e) except -1:
    """Enter, and move the engine's time on to the clock's. It never moves back."""
    cdef timespec now
    cdef int64_t now_us
    if e.uses_system_clock:
        clock_gettime(CLOCK_REALTIME, &now)
        now_us = <int64_t>now.tv_sec * 1000000 + now.tv_nsec // 1000
    else:
        enter(e)
        now_us = to_us(time_from(e._clock()))
    enter(e)  # again, since the caller's clock may have let another thread in
    e.s.clock.now_us = max(e.s.clock.now_us, now_us)
    return 0


cdef inline int catch_up(Engine e) except -1:
    """Bring the engine up to date with its time and its configuration, as a tick or an explanation needs."""
    drop_outlived_predictions(e.s)
    return e.demands.sync()


cdef inline int prepare(Engine e) except -1:
    read_clock(e)
    return catch_up(e)


cdef inline int forget_old_actions(Engine e) except -1:
    # Freeing an action's data may run the caller's code, which may let another thread begin a tick.
    while e.s.timeline.ended_count > e.remember and not e.is_in_tick:
        if action_at(e.s, e.s.timeline.ended.first).ended_seq >= e.kept_from_seq:
            break
        e.actions.forget_oldest()
    return 0


cdef int clear_engine(Engine e) except -1:
    """Forget all configuration and all work, and keep only the settings."""
    cdef Core* s = e.s
    cdef Settings settings = s.settings
    close_core(s)
    open_core(s)
    s.settings, e.unknown_queue_rejections = settings, 0
    e.journal.clear(s)
    e.fleet.clear(s, e.journal)
    e.demands.clear(s, e.fleet)
    e.runs.clear(s, e.fleet)
    e.actions.clear(s, e.runs, e.journal)
    e.history.clear(s, e.journal)
    return e.finalizers.clear(s, e.fleet)


cdef Scorer _entry_point_of(scorer) except? NULL:
    return <Scorer><uintptr_t>(0 if scorer is None else scorer._address)


cdef int set_up(Engine e, gate, bint use_workers) except -1:
    cdef Settings* settings = &e.s.settings
    cdef int32_t kind
    settings.gate, settings.use_workers, settings.allows_express = GATE_CODES[gate], use_workers, True
    settings.max_evictors, settings.records_reasons, settings.stops_at_max_runtime = NEVER, True, True
    settings.cluster_scorer, settings.node_scorer = _entry_point_of(e.cluster_scorer), _entry_point_of(e.node_scorer)
    # A gate that does not enforce still prefers a place where the action fits, and so tries the stricter ones first.
    predicates = {
        GATE_ENFORCE: [EXACT], GATE_SHADOW: [EXACT, ANY_AMOUNT, ANY_SHAPE], GATE_OFF: [ANY_AMOUNT, ANY_SHAPE]
    }
    for kind in predicates[settings.gate]:
        settings.predicates[settings.predicate_count] = settings.active_predicate = kind
        settings.predicate_count += 1
    e.journal, e.fleet, e.demands, e.runs = Journal(), FleetTables(), DemandTable(), RunTable()
    e.actions, e.history, e.finalizers = ActionTable(), RuntimeHistory(), Finalizers()
    return clear_engine(e)
