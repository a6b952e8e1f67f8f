# The value of each kind of record. Times are microseconds, and whatever has a code in the tables has a name here.
#
# The keys are part of the stored format, and some differ from the names in the code: "claim" is a nomination,
# "spots" are pod assignments, "request" holds the submit options, and a "lease" is a finalizer. A value of an earlier
# format must stay readable, so add keys and read them with a default.

cdef dict SAVED_FLAGS = {
    "unseen": UNSEEN, "in_backoff": IN_BACKOFF, "stop_due": STOP_DUE, "keeps_run": KEEPS_RUN,
    "started_pool": STARTED_POOL, "grew_pool": GREW_POOL, "on_hold": ON_HOLD, "never_eligible": NEVER_ELIGIBLE,
    "dependency_failed": DEPENDENCY_FAILED, "self_predicted": SELF_PREDICTED, "rank_is_deadline": RANK_IS_DEADLINE,
}


cdef inline object saved_time(int64_t time_us):
    return None if time_us == NO_TIME or time_us == NEVER else time_us


cdef dict without_nulls(dict value):
    return {key: item for key, item in value.items() if item is not None}


cdef dict counters_value(const Core* s):
    return {
        "seq": s.clock.next_seq, "seen_seq": s.tick.seen_seq, "ended_seq": s.timeline.next_ended_seq,
        "pool_seq": s.timeline.last_pool_order, "stop_seq": s.timeline.last_stop_order,
        "additions": s.clock.last_order, "use_workers": s.settings.use_workers,
        "eviction_round": s.timeline.eviction_round, "round_has_evictions": s.timeline.round_has_evictions,
    }


cdef list _assignment_values(Engine e, int32_t at):
    cdef const PodAssignment* assignment
    cdef list values = []
    while at != NONE:
        assignment = assignment_at(e.s, at)
        values.append([e.fleet.names.nodes[assignment.node], assignment.plan, assignment.pods])
        at = assignment.next
    return values


cdef list _model_names(Engine e, int32_t demand_id, const int16_t* models):
    return [e.fleet.names.axes[models[i]] for i in range(demand_at(e.s, demand_id).gpu_set_count)]


cdef dict _head_value(Engine e, const HeadState* state):
    if state.since_us == NO_TIME:
        return None
    return {
        "since": state.since_us, "first_shadow": saved_time(state.first_shadow_us),
        "cluster": None if state.cluster == NONE else e.fleet.names.clusters[state.cluster],
    }


cdef dict _cluster_value(Engine e, str name):
    cdef const ClusterState* c = cluster_at(e.s, e.fleet.cluster_ids[name])
    return {
        "config": text_of(e.fleet.layout.clusters[name]), "order": c.order, "healthy": c.healthy,
        "external": [text_of(part) for part in e.fleet.layout.externals.get(name, ())],
    }


cdef dict _node_value(Engine e, str cluster, str name):
    cdef int32_t node_id = find_node(e, e.fleet.cluster_ids.get(cluster, NONE), name)
    external = e.fleet.layout.node_externals.get(cluster, {}).get(name)
    room = e.fleet.layout.pod_rooms.get((cluster, name))
    if node_id == NONE or (node_at(e.s, node_id).healthy and external is None and room is None):
        return None
    value = {"cluster": cluster, "name": name, "healthy": node_at(e.s, node_id).healthy, "external": text_of(external)}
    return value if room is None else {**value, "pod_room": room}


cdef dict _past_value(const PastUse* past):
    if past.at_us == NO_TIME:
        return None
    return {"at": past.at_us, "average": repr(past.average), "share": repr(past.share)}


cdef list _later_head_values(Engine e, const Head* head):
    cdef list values = []
    while head:
        if head.action != NONE:
            id = e.actions.get(head.action, ID)
            values.append((action_at(e.s, head.action).seq, id, _head_value(e, &head.state)))
        head = head.next
    return [[id, state] for _, id, state in sorted(values)]


cdef dict _tenant_value(Engine e, str name):
    cdef const QuotaNode* quota = quota_at(e.s, e.fleet.tenant_ids[name])
    return {
        "config": text_of(e.fleet.layout.tenants[name]), "order": quota.order, "tokens": repr(quota.limits.tokens),
        "tokens_at": quota.limits.tokens_at_us, "past": _past_value(&quota.past),
    }


cdef dict _queue_value(Engine e, str name):
    cdef int32_t queue = e.fleet.queue_ids[name]
    cdef const QueueState* q = queue_at(e.s, queue)
    return {
        "config": text_of(e.fleet.layout.queues[name]), "order": quota_at(e.s, queue).order,
        "draining": q.config.draining, "warm_next": q.turn.warm_next,
        "head": None if q.head.action == NONE else e.actions.get(q.head.action, ID),
        "as_head": None if q.head.action == NONE else _head_value(e, &q.head.state),
        "later_heads": _later_head_values(e, q.head.next), "past": _past_value(&quota_at(e.s, queue).past),
    }


cdef dict _worker_value(Engine e, str name):
    cdef const Worker* worker = worker_at(e.s, e.fleet.worker_ids[name])
    return {
        "name": name, "order": worker.order, "cluster": e.fleet.names.clusters[worker.cluster],
        "slots": worker.slots, "connected": is_connected(worker),
        "node": None if worker.node == NONE else e.fleet.names.nodes[worker.node],
    }


cdef dict _run_value(Engine e, str queue, str name):
    cdef int32_t run_id = e.runs.ids.get((e.fleet.queue_ids.get(queue), name), NONE)
    cdef const RunInQueue* run = NULL if run_id == NONE else run_at(e.s, run_id)
    if run == NULL or not (run.is_open or run.placements or run.concurrency != NEVER):
        return None
    return without_nulls({
        "queue": queue, "name": name, "open": run.is_open, "placements": run.placements,
        "concurrency": None if run.concurrency == NEVER else run.concurrency,
    })


cdef dict _finalizer_value(Engine e, PendingFinalizer finalizer):
    return {
        "order": finalizer.order, "action": finalizer.action, "attempt": finalizer.attempt, "worker": finalizer.worker,
        "cluster": e.fleet.names.clusters[finalizer.cluster], "handed_out": finalizer.is_handed_out,
        "data": finalizer.data,
    }


cdef dict _history_value(str task, demand, Runtimes runtimes):
    return {
        "task": task, "demand": text_of(demand), "order": runtimes.order,
        "runtimes": [runtime_us for runtime_us in runtimes.recent[:runtimes.count]],
    }


cdef dict value_for(Engine e, str kind, name):
    """Return the value of a record that the journal marks, or None if there is no such thing."""
    if kind == "run":
        return _run_value(e, name[0], name[1])
    if kind == "node":
        return _node_value(e, name[0], name[1])
    if kind == "history":
        return _history_value(name[0], name[1], e.history.runtimes[name]) if name in e.history.runtimes else None
    if kind == "lease":
        return _finalizer_value(e, e.finalizers.by_order[name]) if name in e.finalizers.by_order else None
    if kind == "queue":
        return _queue_value(e, name) if name in e.fleet.queue_ids else None
    if kind == "tenant":
        return _tenant_value(e, name) if name in e.fleet.tenant_ids else None
    if kind == "cluster":
        return _cluster_value(e, name) if name in e.fleet.cluster_ids else None
    if kind == "worker":
        return _worker_value(e, name) if name in e.fleet.worker_ids else None
    return None  # the journal marks an action only when it is forgotten


cdef dict _replica_value(Engine e, const WarmPool* pool, const Replica* replica):
    return without_nulls({
        "number": replica.number, "queue": e.fleet.names.queues[replica.queue],
        "spots": _assignment_values(e, replica.assignments),
        "models": _model_names(e, demand_at(e.s, pool.demand).replica, replica.models), "grant": replica.grant,
        "brought_by": replica.brought_by, "closed": True if replica.is_closed else None,
        "idle_since": None if replica.idle_position == NONE else replica.idle_since_us,
    })


cdef dict pool_value(Engine e, int32_t pool_id):
    cdef const WarmPool* pool = pool_at(e.s, pool_id)
    cdef int32_t i
    return {
        "order": pool.order, "environment": text_of(e.demands.environments[pool.environment]),
        "replicas": [_replica_value(e, pool, replica_at(e.s, i)) for i in replicas_in(e.s, pool_id)],
        "cluster": e.fleet.names.clusters[pool.cluster], "idle_since": saved_time(pool.idle_since_us),
    }


cdef dict _nomination_value(Engine e, const Nomination* nomination):
    return {
        "cluster": e.fleet.names.clusters[nomination.cluster],
        "models": _model_names(e, nomination.demand, nomination.models),
        "spots": _assignment_values(e, nomination.assignments), "order": nomination.stop_order,
        "due": nomination.due_us,
    }


cdef dict _extra_value(Engine e, const Action* action):
    cdef const ActionExtra* extra = extra_at(e.s, action.extra)
    cdef dict value = {
        "retries": extra.retries, "losses": extra.losses, "since": extra.since_us, "ready": extra.ready_us,
        "parent_order": None if extra.parent_seq == NONE else extra.parent_seq,
        "pool": None if extra.pool == NONE else pool_at(e.s, extra.pool).order,
        "replica": None if extra.pool == NONE else replica_at(e.s, extra.replica).number,
        "as_head": _head_value(e, &extra.as_head), "stop_order": extra.stop_order or None,
        "evicted_in_round": None if extra.evicted_in_round == NONE else extra.evicted_in_round,
        "age": None if extra.age == action.seq else extra.age, "deferred": extra.deferred_us or None,
    }
    if extra.next_demand != NONE:
        value["next_demand"] = text_of(e.demands.value_of(extra.next_demand))
        value["next_queue"] = e.fleet.names.queues[extra.next_queue]
    return without_nulls(value)


cdef dict action_value(Engine e, int32_t action_id):
    cdef const Action* action = action_at(e.s, action_id)
    cdef dict value = {
        "id": e.actions.get(action_id, ID), "order": action.seq, "state": STATES[action.state].value,
        "attempt": action.attempt, "queue": e.fleet.names.queues[action.queue], "run": e.runs.name_of(action),
        "demand": text_of(e.actions.get(action_id, DEMAND)), "cause": CAUSES[action.cause],
        "max_runtime": saved_time(action.max_runtime_us), "predicted": saved_time(action.predicted_us),
        "expected": saved_time(action.expected_us), "submitted": action.submitted_us,
        "placed": saved_time(action.placed_us), "started": saved_time(action.started_us),
        "ended": saved_time(action.ended_us),
        "cluster": None if action.cluster == NONE else e.fleet.names.clusters[action.cluster],
        "data": e.actions.get(action_id, DATA), "priority": action.priority or None,
    }
    if e.actions.options_of(action_id) is not None:
        value["request"] = options_to_record(e.actions.options_of(action_id))
    if has_ended(action):
        value["ended_order"], value["reason"] = action.ended_seq, e.actions.end_reasons.get(action_id)
        return without_nulls(value)
    value["retry_reason"] = retry_reason_of(e, action_id)
    if action.rank_us != action.submitted_us:
        value["rank"] = action.rank_us
    if action.typical_us != action.predicted_us:
        value["typical"] = action.typical_us
    if action_id in e.actions.evictions:
        attempt, eviction = e.actions.evictions[action_id]
        value["eviction"] = [attempt, eviction.action, eviction.queue, eviction.right, eviction.guarantor]
    if action.flags & ~DIRTY:
        value["flags"] = [name for name, flag in SAVED_FLAGS.items() if action.flags & <int>flag]
    if action.extra != NONE:
        value["extra"] = _extra_value(e, action)
    if action.state == PENDING:
        value["wait"] = REASONS[action.reason].value
        if action.flags & NOMINATED:
            value["claim"] = _nomination_value(e, nomination_of(e.s, action_id))
    else:
        value["worker"] = e.fleet.worker_name(action.worker)
        value["models"] = _model_names(e, demand_brought(e.s, action), models_of(action))
        value["spots"] = _assignment_values(e, action.assignments) or None
    return without_nulls(value)
