# Which records `snapshot` and `changes` write.


cdef dict _pool_values(Engine e):
    """Return the value of every pool, and None for each that has gone since this was last called."""
    cdef int32_t i
    values = {key_of("pool", pool_at(e.s, i).order): pool_value(e, i) for i in all_pools(e)}
    before, e.journal.saved_pools = e.journal.saved_pools, set(values)
    return {**dict.fromkeys(sorted(before)), **values}


cdef dict _all_values(Engine e):
    cdef FleetTables fleet = e.fleet
    cdef int32_t i
    cdef dict values = {}
    runs = [(fleet.names.queues[i], name) for i, name in e.runs.ids]
    nodes = [(fleet.names.clusters[i], name) for i, names in fleet.node_ids.items() for name in names]
    for kind, names in (
        ("cluster", fleet.cluster_ids), ("tenant", fleet.tenant_ids), ("queue", fleet.queue_ids),
        ("worker", fleet.worker_ids), ("run", runs), ("lease", e.finalizers.by_order), ("history", e.history.runtimes),
        ("node", nodes),
    ):
        for name in names:
            values[key_of(kind, name)] = value_for(e, kind, name)
    for i in range(e.s.tables.actions.used):
        if action_at(e.s, i).state != UNUSED:
            values[f"action/{e.actions.get(i, ID)}"] = action_value(e, i)
    e.journal.saved_pools = set()
    values.update(_pool_values(e))
    return values


cdef dict _changed_values(Engine e):
    cdef Core* s = e.s
    cdef const Action* action
    cdef list queues = e.fleet.names.queues
    cdef int32_t i
    cdef dict values = _pool_values(e) if s.dirty.pools else {}
    for i in ints(&s.dirty.actions)[:s.dirty.actions.used]:
        action = action_at(s, i)
        if action.state != UNUSED:
            values[f"action/{e.actions.get(i, ID)}"] = action_value(e, i)
            if action.run != NONE:
                e.journal.mark_dirty("run", (queues[action.queue], e.runs.name_of(action)))
    for i in ints(&s.dirty.quotas)[:s.dirty.quotas.used]:
        e.journal.mark_dirty("tenant" if e.fleet.tenant_ids.get(queues[i]) == i else "queue", queues[i])
    for key, (kind, name) in e.journal.dirty.items():
        if key not in values:
            values[key] = value_for(e, kind, name)
    return values


cdef list _write_records(Engine e, bint whole, bint is_snapshot):
    cdef dict values = _all_values(e) if whole else _changed_values(e)
    records = e.journal.checksums.write(values, counters_value(e.s), saved_time(e.s.clock.now_us), whole, is_snapshot)
    restart_dirty_marks(e.s)
    e.journal.dirty = {}
    return records


def snapshot(Engine e):
    enter(e)
    return _write_records(e, True, True)


def changes(Engine e):
    enter(e)
    return _write_records(e, not (e.s.dirty.enabled and e.journal.checksums.has_reader), False)


def checksums_of(Engine e):
    enter(e)
    return e.journal.checksums


def current_values(Engine e):
    """Return the values of the whole state by key, without counting them as written."""
    enter(e)
    return {**without_nulls(_all_values(e)), "meta": counters_value(e.s)}


def track_changes(Engine e):
    """Straight after a restore, have the first `changes` leave out what the restored records hold."""
    enter(e)
    restart_dirty_marks(e.s)
    e.journal.checksums.has_reader = True
    mark_pools_dirty(e.s)
    e.journal.saved_pools = set()
    _pool_values(e)
    # Records of format version 1 do not say which replica an action is in, so those are written again.
    cdef int32_t i
    for i in range(e.s.tables.actions.used if e.s.tables.pools.used else 0):
        if is_in_flight(action_at(e.s, i)) and pool_of(e.s, action_at(e.s, i)) != NONE:
            mark_action_dirty(e.s, i)
