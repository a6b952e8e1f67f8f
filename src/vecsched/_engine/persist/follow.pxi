# Takes loaded actions out of the tables again, and whatever else `follower.py` needs beyond a restore.
#
# Invariant: nothing that is unloaded is in flight, nominated or a head, so it holds no charge and no reservation.


cdef void _drop_dependents(Core* s, int32_t at) noexcept:
    """Free a list of dependencies whose prerequisite has ended. The dependents' own records say what follows."""
    cdef Dependency dependency
    cdef const Action* dependent
    while at != NONE:
        dependency = dependency_at(s, at)[0]
        slab_free(&s.tables.dependencies, at)
        at, dependent = dependency.next, action_at(s, dependency.dependent)
        if dependent.state == PENDING and dependent.seq == dependency.dependent_seq:
            extra_at(s, dependent.extra).unmet_dependencies -= 1


cdef ActionTies _unload(Engine e, int32_t action_id) except *:
    """Remove a pending or an ended action, and return its ties, which the caller must keep or drop."""
    cdef Core* s = e.s
    cdef Action* action = action_at(s, action_id)
    cdef ActionTies ties = ActionTies(0, NONE, 0)
    cdef const ActionExtra* extra
    if has_ended(action):
        list_remove(s, &s.timeline.ended, action)
        s.timeline.ended_count -= 1
    else:
        cancel_timer(s, action)
        dequeue(s, action_id)
        uncount_action(s, action)
    if action.extra != NONE:
        extra = extra_at(s, action.extra)
        ties = ActionTies(extra.children, extra.last_dependent, extra.unmet_dependencies)
    e.actions.remove(action_id)
    return ties


def unload_action(Engine e, str id):
    cdef int32_t action_id = e.actions.find(id)
    if action_id != NONE:
        _drop_dependents(e.s, _unload(e, action_id).last_dependent)


def reload_action(Engine e, dict value, dict pools):
    """Load an action in place of any that has its id. Return False if it was loaded before, with another value."""
    cdef int32_t action_id = e.actions.find(value["id"])
    if action_id != NONE and action_at(e.s, action_id).seq != value["order"]:
        unload_action(e, value["id"])
        action_id = NONE
    if action_id == NONE:
        add_from_value(e, value, pools, NULL)
        return True
    if has_ended(action_at(e.s, action_id)) and "ended" not in value:
        raise ValueError("an action that had ended is unfinished again")
    cdef ActionTies ties = _unload(e, action_id)
    if "ended" in value:
        _drop_dependents(e.s, ties.last_dependent)
    # Its children and its prerequisites know it by its index. The slab hands out the one that was freed last.
    if add_from_value(e, value, pools, &ties) != action_id:
        raise AssertionError("an action has moved")
    return False


def hold_run_limit(Engine e, str queue, str name, concurrency):
    """Give a run a limit and keep it open, so that the limit outlasts any reload. None undoes both."""
    cdef int32_t run_id = e.runs.find_or_add(e.fleet.queue_ids[queue], name)
    set_run_limit(e.s, run_id, NEVER if concurrency is None else concurrency)
    change_run(e.s, run_id, 0, concurrency is not None)
    e.runs.part_changed(run_id)


def has_actions(Engine e, str queue):
    return queue_at(e.s, e.fleet.queue_ids[queue]).counts.actions > 0


def classify_loaded(Engine e):
    """Put the actions that have been loaded into their classes. `list_unexplained` makes up for the list it clears."""
    e.demands.sync()
    e.s.pending.newly_classified.used = 0


def reorder_fleet(Engine e, list clusters, list tenants, list queues):
    """Arrange the fleet as if its parts had been added in the order of these names."""
    layout = e.fleet.layout
    for names, tables in (
        (clusters, (e.fleet.cluster_ids, layout.clusters, layout.cluster_rows, layout.capacities)),
        (tenants, (e.fleet.tenant_ids, layout.tenants, layout.tenant_rows)),
        (queues, (e.fleet.queue_ids, layout.queues, layout.queue_rows)),
    ):
        for table in tables:
            for name in names:
                table[name] = table.pop(name)
    e.fleet.is_outdated = True


def reassess_classes(Engine e):
    """Have every class assessed again. A restore makes them after the warm pools, and a follower before."""
    cdef int32_t queue
    for queue in e.fleet.queue_ids.values():
        mark_backlog_stale(e.s, queue_at(e.s, queue))


def list_unexplained(Engine e):
    """List the classified actions for which the next tick must record a reason, oldest first, as a restore does."""
    cdef Core* s = e.s
    cdef const Action* action
    cdef int32_t i
    cdef list found = []
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        if action.state == PENDING and action.class_id != NONE:
            if action.flags & UNSEEN or action.reason in (NEW, BACKOFF, PREEMPTING):
                found.append(i)
    s.pending.newly_classified.used = 0
    for i in e.actions.oldest_first(found):
        append_int(&s.pending.newly_classified, i)
