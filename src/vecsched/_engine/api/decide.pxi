# Runs a tick, and turns its outbox into `Decisions`.

cdef enum:
    _BORROWS_FROM = 64  # placements; `results.pxi` explains borrowing
    _MAX_BORROWERS = 4
    _RELEASES_GIL_FROM = 64  # arrivals and classes; for fewer, giving up the GIL costs more than the tick


cdef bytes _copy_assignments(Core* s, PlacementRecord* records, Py_ssize_t count):
    """Return the pod assignments that records refer to, and have the records refer to those copies."""
    cdef Slab* copies = &s.scratch.copied_pods
    cdef int32_t at, new, i
    copies.used = 0
    for i in range(count):
        at = records[i].assignments
        if at != NONE:
            records[i].assignments = copies.used
        while at != NONE:
            new = slab_extend(copies, 1)
            assignments_in(copies)[new], at = assignment_at(s, at)[0], assignment_at(s, at).next
            assignments_in(copies)[new].next = NONE if at == NONE else new + 1
    return PyBytes_FromStringAndSize(copies.data, copies.used * sizeof(PodAssignment))


cdef inline int32_t _replica_number(const Core* s, const Action* action) noexcept:
    return NONE if pool_of(s, action) == NONE else replica_at(s, extra_at(s, action.extra).replica).number


cdef int _add_models_and_replicas(Engine e, Placed placed) except -1:
    cdef const Action* action
    cdef Py_ssize_t i
    cdef int32_t demand_id
    cdef int16_t model
    placed.several_models = {}
    for i in range(placed.count):
        action = action_at(e.s, ints(&e.s.outbox.placed)[i])
        demand_id = demand_brought(e.s, action)
        if action.models:
            placed.several_models[i] = [model for model in action.models[:demand_at(e.s, demand_id).gpu_set_count]]
        if pool_of(e.s, action) != NONE:
            placed.objects[OBJECT_COUNT * i + DEMAND] = e.demands.value_of(demand_id)
            (<PlacementRecord*>PyBytes_AS_STRING(placed.records))[i].replica = _replica_number(e.s, action)
    return 0


cdef Placed _take_placements(Engine e):
    cdef Core* s = e.s
    cdef const int32_t* action_ids = ints(&s.outbox.placed)
    cdef Py_ssize_t i, count = s.outbox.placed.used
    cdef const Action* action
    cdef Placed placed = Placed.__new__(Placed)
    placed.records = PyBytes_FromStringAndSize(NULL, count * sizeof(PlacementRecord))
    cdef PlacementRecord* records = <PlacementRecord*>PyBytes_AS_STRING(placed.records)
    cdef bint needs_more = False, on_nodes = False
    for i in range(count):
        action = action_at(s, action_ids[i])
        records[i] = PlacementRecord(
            action_ids[i], action.attempt, action.queue, action.cluster, action.worker, action.model,
            action.assignments, NONE,
        )
        on_nodes |= action.assignments != NONE
        needs_more |= action.models != NULL or pool_of(s, action) != NONE
    placed.names, placed.objects, placed.count = e.fleet.names, e.actions.objects, count
    if needs_more or count < _BORROWS_FROM:
        placed.take_copies()
    else:
        placed.ended_seq = s.timeline.next_ended_seq
        e.actions.borrowers.append(placed)
        e.actions.end_borrowing(NONE, _MAX_BORROWERS)
    if on_nodes:
        placed.assignments = _copy_assignments(s, records, count)
    if needs_more:
        _add_models_and_replicas(e, placed)
    return placed


cdef object placement_of(Engine e, int32_t action_id):
    """Return the `Placement` of an action in flight."""
    cdef Core* s = e.s
    cdef const Action* action = action_at(s, action_id)
    cdef int32_t i, demand_id = demand_brought(s, action)
    cdef Placement placement = Placement.__new__(Placement)
    placement.action, placement.data = e.actions.get(action_id, ID), e.actions.get(action_id, DATA)
    placement.demand, placement.names = e.demands.value_of(demand_id), e.fleet.names
    placement.several_models = [models_of(action)[i] for i in range(demand_at(s, demand_id).gpu_set_count)]
    placement.record = PlacementRecord(
        0, action.attempt, action.queue, action.cluster, action.worker, NONE, action.assignments,
        _replica_number(s, action),
    )
    if action.assignments != NONE:
        placement.assignments = _copy_assignments(s, &placement.record, 1)
    return placement


cdef list _listed_oldest_first(Engine e, const Slab* action_ids):
    cdef int32_t i
    return e.actions.oldest_first([i for i in ints(action_ids)[:action_ids.used]])


cdef int _record_evictions(Engine e) except -1:
    """Keep by name for whom the tick has evicted, since the indexes may be reused."""
    cdef ActionExtra* extra
    cdef int32_t action_id
    queues = e.fleet.names.queues
    for action_id in ints(&e.s.outbox.stops)[:e.s.outbox.stops.used]:
        extra = extra_at(e.s, action_at(e.s, action_id).extra) if action_at(e.s, action_id).flags & STOP_DUE else NULL
        if extra and extra.evicted_for != NONE:
            e.actions.evictions[action_id] = action_at(e.s, action_id).attempt, Eviction(
                e.actions.get(extra.evicted_for, ID), queues[action_at(e.s, extra.evicted_for).queue],
                "priority" if extra.guarantor == NONE else "guarantee",
                None if extra.guarantor == NONE else queues[extra.guarantor],
            )
            extra.evicted_for = NONE
    return 0


cdef list _take_stops(Engine e):
    cdef Action* action
    cdef int32_t action_id
    cdef list stops = []
    for action_id in _listed_oldest_first(e, &e.s.outbox.stops):
        action = action_at(e.s, action_id)
        if action.flags & STOP_DUE:
            action.flags &= ~STOP_DUE
            mark_action_dirty(e.s, action_id)
            stops.append(Stop(
                e.actions.get(action_id, ID), action.attempt, e.fleet.names.clusters[action.cluster],
                e.fleet.worker_name(action.worker), StopCause(CAUSES[action.cause]),
                to_seconds(queue_at(e.s, action.queue).config.grace_us), e.actions.get(action_id, DATA),
                eviction=e.actions.eviction_of(action_id, action.attempt),
            ))
    clear_stops(e.s)
    return stops


cdef list _list_released(Engine e):
    cdef GivenUp pool
    return [
        Released(e.demands.environments[pool.environment], e.fleet.names.clusters[pool.cluster])
        for pool in (<GivenUp*>e.s.outbox.released.data)[:e.s.outbox.released.used]
    ]


cdef list _list_shrunk(Engine e):
    cdef GivenUp replica
    return [
        Shrunk(e.demands.environments[replica.environment], e.fleet.names.clusters[replica.cluster], replica.number)
        for replica in (<GivenUp*>e.s.outbox.shrunk.data)[:e.s.outbox.shrunk.used]
    ]


cdef list _list_ended(Engine e):
    cdef const Action* action
    cdef int32_t i
    cdef list ended = []
    for i in _listed_oldest_first(e, &e.s.outbox.ended):
        action = action_at(e.s, i)
        ended.append(Ended(e.actions.get(i, ID), STATES[action.state], CAUSES[action.cause], e.actions.get(i, DATA)))
    return ended


cdef int _add_undelivered(Engine e, Decisions decisions) except -1:
    decisions.finalizer_list = e.undelivered.finalizers + decisions.finalizers
    decisions.ended_list = e.undelivered.ended + decisions.ended
    decisions.released_list = e.undelivered.released + decisions.released
    decisions.shrunk_list = e.undelivered.shrunk + decisions.shrunk
    e.undelivered = None
    return 0


cdef inline Decisions take_decisions(Engine e, list finalizers):
    cdef const Outbox* outbox = &e.s.outbox
    cdef Decisions decisions = Decisions.__new__(Decisions)
    decisions.placed = _take_placements(e) if outbox.placed.used else NOTHING_PLACED
    decisions.wakeup_us, decisions.finalizer_list = e.s.tick.wakeup_us, finalizers
    if outbox.stops.used:
        decisions.stop_list = _take_stops(e)
    if outbox.released.used:
        decisions.released_list = _list_released(e)
    if outbox.shrunk.used:
        decisions.shrunk_list = _list_shrunk(e)
    if outbox.ended.used:
        decisions.ended_list = _list_ended(e)
        forget_old_actions(e)
    if e.undelivered is not None:
        _add_undelivered(e, decisions)
    return decisions


cdef object _undo_tick(Engine e, list finalizers):
    """Undo the placements of a tick whose scorer failed, keep its other decisions, and return the error."""
    cdef Core* s = e.s
    cdef Decisions kept = Decisions.__new__(Decisions)
    cdef Names names = e.fleet.names
    cdef int32_t i
    kind, scorer, place = "cluster", e.cluster_scorer, f"cluster {quote(names.clusters[s.packer.failed_cluster])}"
    if s.packer.failed_node != NONE:
        kind, scorer, place = "node", e.node_scorer, f"node {quote(names.nodes[s.packer.failed_node])} of {place}"
    for i in range(s.outbox.placed.used - 1, -1, -1):
        undo_placement(e, ints(&s.outbox.placed)[i])
    kept.finalizer_list, kept.ended_list, kept.released_list = finalizers, _list_ended(e), _list_released(e)
    kept.shrunk_list = _list_shrunk(e)
    if e.undelivered is not None:
        _add_undelivered(e, kept)
    e.undelivered = kept
    return VecschedError(
        f"{kind} scorer {quote(scorer.__name__)} raised an error or returned NaN for {place}, so the tick placed "
        "nothing. Call the scorer from Python to see why."
    )


cdef inline int fill_outbox(Engine e, int64_t max_placements, list finalizers) except -1:
    """Run a tick. If a scorer fails, this raises, and `finalizers` are kept for the next tick's decisions."""
    cdef Core* s = e.s
    if e.arrivals + s.pending.class_index.size < _RELEASES_GIL_FROM:
        run_tick(s, max_placements)
    else:
        e.is_in_tick = True
        try:
            with nogil:
                run_tick(s, max_placements)
        finally:
            e.is_in_tick = False
    e.arrivals = 0
    if s.outbox.stops.used:
        _record_evictions(e)
    if scorer_failed(s):
        raise _undo_tick(e, finalizers)
    return 0


cdef inline Decisions decide(Engine e, int64_t max_placements):
    prepare(e)
    cdef list finalizers = e.finalizers.hand_out_waiting() if e.finalizers.waiting else None
    fill_outbox(e, max_placements, finalizers)
    return take_decisions(e, finalizers)
