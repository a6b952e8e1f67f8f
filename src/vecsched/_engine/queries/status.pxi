# The status of actions.


cdef object retry_reason_of(Engine e, int32_t action_id):
    """Return the reason that was recorded for the attempt before an action's present one, or None."""
    attempt, reason = e.actions.retry_reasons.get(action_id, (0, None))
    return reason if attempt == action_at(e.s, action_id).attempt else None


cdef object _reason_of(Engine e, int32_t action_id):
    cdef const Action* action = action_at(e.s, action_id)
    if action.state == PENDING:
        was_evicted = e.actions.eviction_of(action_id, action.attempt - 1) is not None
        return retry_reason_of(e, action_id) or (CAUSES[BY_PREEMPTION] if was_evicted else None)
    cause = CAUSES[action.cause] if action.state in (FAILED, TIMED_OUT) or action.cause == BY_DEPENDENCY else None
    return e.actions.end_reasons.get(action_id, cause)


cdef inline bint _is_held(const Action* action) noexcept:
    return is_unfinished(action) and action.flags & ON_HOLD != 0


cdef object _status_of(Engine e, int32_t action_id):
    cdef const Action* action = action_at(e.s, action_id)
    return Status(
        action=e.actions.get(action_id, ID), state=STATES[action.state], attempt=action.attempt,
        queue=e.fleet.names.queues[action.queue],
        cluster=None if action.cluster == NONE else e.fleet.names.clusters[action.cluster],
        run=e.runs.name_of(action), demand=e.actions.get(action_id, DEMAND),
        submitted_at=to_seconds(action.submitted_us), placed_at=to_seconds(action.placed_us),
        started_at=to_seconds(action.started_us), ended_at=to_seconds(action.ended_us),
        reason=_reason_of(e, action_id), data=e.actions.get(action_id, DATA),
        priority=action.priority, held=_is_held(action),
        placement=placement_of(e, action_id) if is_in_flight(action) else None,
    )


def status(Engine e, id):
    enter(e)
    return _status_of(e, e.actions.require(id))


def list_statuses(Engine e, queue, run, state):
    """Return the statuses of the actions that match each argument that is not None, oldest first."""
    enter(e)
    cdef const Action* action
    cdef int32_t action_id, wanted = UNUSED if state is None else {v: k for k, v in STATES.items()}[state]
    cdef list found = []
    for action_id in range(e.s.tables.actions.used) if run is None else e.runs.actions_of(run):
        action = action_at(e.s, action_id)
        if action.state == UNUSED or (wanted != UNUSED and action.state != wanted):
            continue
        if queue is None or e.fleet.names.queues[action.queue] == queue:
            found.append(action_id)
    return [_status_of(e, action_id) for action_id in e.actions.oldest_first(found)]


def keep_ends(Engine e):
    """Keep each action that ends from now on until `take_ends`, however few the engine remembers."""
    enter(e)
    e.kept_from_seq = e.s.timeline.next_ended_seq


def take_ends(Engine e):
    """Return the statuses of the actions that have ended since `keep_ends`, in that order, and stop keeping them."""
    enter(e)
    cdef int32_t action_id = e.s.timeline.ended.last
    cdef list statuses = []
    while action_id != NONE and action_at(e.s, action_id).ended_seq >= e.kept_from_seq:
        statuses.append(_status_of(e, action_id))
        action_id = action_at(e.s, action_id).previous
    statuses.reverse()
    e.kept_from_seq = NEVER
    forget_old_actions(e)
    return statuses


def unfinished_count(Engine e):
    enter(e)
    return e.s.tables.action_index.size - e.s.timeline.ended_count


def run_state(Engine e, str run, str queue):
    """Return how many unfinished actions a run has in a queue, and its own limit on those in flight or None."""
    enter(e)
    cdef int32_t run_id = e.runs.ids.get((e.fleet.queue_ids.get(queue), run), NONE)
    if run_id == NONE:
        return 0, None
    cdef const RunInQueue* part = run_at(e.s, run_id)
    return part.unfinished, None if part.concurrency == NEVER else part.concurrency


def known_actions(Engine e, list ids):
    """Look up many actions at once. Ids that the engine does not know are left out."""
    enter(e)
    cdef const Action* action
    cdef int32_t action_id
    cdef dict found = {}
    for id in ids:
        action_id = e.actions.find(id)
        if action_id != NONE:
            action = action_at(e.s, action_id)
            queue, data = e.fleet.names.queues[action.queue], e.actions.get(action_id, DATA)
            found[id] = KnownAction(queue, data, STATES[action.state], _is_held(action))
    return found
