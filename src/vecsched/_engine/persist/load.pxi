# Puts one record's value back into the tables. `restore.py` calls these functions in the order that they need.
#
# Work is charged by the code that charged it at first, but without asking the gate.


cdef inline int64_t _time_or(object value, int64_t missing) except? -1:
    return missing if value is None else value


def begin_restore(Engine e):
    """Read the clock, and tell whether the engine has no action."""
    read_clock(e)
    return e.s.tables.action_index.size == 0


def load_time(Engine e, dict meta):
    e.s.clock.now_us = max(e.s.clock.now_us, _time_or(meta.get("now"), NO_TIME))


def begin_load(Engine e):
    cdef int64_t now_us = e.s.clock.now_us
    clear_engine(e)
    e.s.clock.now_us = now_us


def load_cluster(Engine e, dict value):
    config = value_of(Cluster, value["config"])
    put_cluster(e, config)
    if value["external"]:
        put_cluster_external(e, config.name, tuple([value_of(Resources, text) for text in value["external"]]))
    cdef ClusterState* c = cluster_at(e.s, e.fleet.cluster_ids[config.name])
    c.order, c.healthy = value["order"], value["healthy"]


def load_tenants(Engine e, list values):
    cdef QuotaNode* quota
    tenants = [value_of(Tenant, value["config"]) for value in values]
    check_tenant_tree({tenant.name: tenant for tenant in tenants})
    put_tenants(e, tenants)
    for tenant, value in zip(tenants, values):
        quota = quota_at(e.s, e.fleet.tenant_ids[tenant.name])
        quota.order = value["order"]
        quota.limits.tokens, quota.limits.tokens_at_us = float(value["tokens"]), value["tokens_at"]


def load_past_use(Engine e, dict value, bint is_tenant):
    """This comes after the work has been charged, which would otherwise count as a change of share."""
    config, stored = value_of(Tenant if is_tenant else Queue, value["config"]), value.get("past")
    cdef PastUse* past = &quota_at(e.s, (e.fleet.tenant_ids if is_tenant else e.fleet.queue_ids)[config.name]).past
    past.at_us, past.average, past.share = NO_TIME, 0, 0
    if stored is not None:
        past.at_us, past.average, past.share = stored["at"], float(stored["average"]), float(stored["share"])


def load_queue(Engine e, dict value):
    config = value_of(Queue, value["config"])
    put_queue(e, config)
    cdef int32_t queue = e.fleet.queue_ids[config.name]
    quota_at(e.s, queue).order = value["order"]
    queue_at(e.s, queue).config.draining, queue_at(e.s, queue).turn.warm_next = value["draining"], value["warm_next"]


cdef int32_t _node_named(Engine e, int32_t cluster, str name) except -1:
    """Return a node, which may have been removed from its cluster while something still refers to it."""
    cdef bint is_new = name not in e.fleet.node_ids.get(cluster, ())
    cdef int32_t node_id = find_or_add_node(e, cluster, name)
    if is_new:
        e.fleet.layout.put_nodes([node_id], None)
        e.fleet.bind()
        e.fleet.is_outdated |= not e.fleet.groups.has_nodes
        size_buffers_for_fleet(e.s, 0)
    return node_id


def load_worker(Engine e, dict value):
    cdef int32_t cluster = e.fleet.cluster_ids[value["cluster"]]
    cdef int32_t node_id = NONE if value["node"] is None else _node_named(e, cluster, value["node"])
    set_slots(e, add_worker(e, value["name"], cluster, node_id, value["order"]), value["slots"], value["connected"])


cdef int _load_choice(Engine e, dict value, int32_t demand_id, int32_t cluster, Choice* choice) except -1:
    """Read the models and the nodes that a demand was given. Something must refer to the demand."""
    cdef int32_t at
    if len(value["models"]) != demand_at(e.s, demand_id).gpu_set_count:
        raise ValueError("a charge does not name one model for each pod set that needs one")
    e.demands.need_axes([("model", name) for name in value["models"]])
    assignments = [(_node_named(e, cluster, name), plan, pods) for name, plan, pods in value.get("spots", ())]
    if e.fleet.is_outdated:
        e.demands.rematch()
    begin_choice(e.s, choice, cluster)
    for at, name in enumerate(value["models"]):
        choice.models[at] = e.fleet.layout.axis["model", name]
    for node_id, plan, pods in assignments:
        if not 0 <= plan < demand_at(e.s, demand_id).plan_count:
            raise ValueError("a node holds pods of a set that the demand lacks")
        at = slab_extend(choice.assignments, 1)
        assignments_in(choice.assignments)[at] = PodAssignment(NONE, node_id, plan, pods)
    return 0


cdef int32_t _load_replica(Engine e, int32_t pool_id, dict value) except -1:
    cdef Core* s = e.s
    cdef Choice choice
    _load_choice(e, value, demand_at(s, pool_at(s, pool_id).demand).replica, pool_at(s, pool_id).cluster, &choice)
    cdef int32_t queue = e.fleet.queue_ids[value["queue"]]
    cdef int32_t replica_id = add_replica(s, pool_id, value["number"], queue, choice.models, choice.assignments)
    cdef Replica* replica = replica_at(s, replica_id)
    replica.grant, replica.brought_by = value["grant"], value["brought_by"]
    replica.idle_since_us = value.get("idle_since", s.clock.now_us)
    pool_at(s, pool_id).last_grant = max(pool_at(s, pool_id).last_grant, replica.grant)
    index_replica(s, pool_at(s, pool_id), replica_id)
    if value.get("closed"):
        close_replica(s, pool_id, replica_id)
    return replica_id


def load_pool(Engine e, dict value):
    """Return the pool's index, and those of its replicas by number, by which `load_action` knows them."""
    cdef SubmitOptions options = SubmitOptions()
    options.environment = value_of(Environment, value["environment"])
    cdef int32_t pool_id = find_or_add_pool(e.s, e.demands.intern(None, options), e.fleet.cluster_ids[value["cluster"]])
    if pool_at(e.s, pool_id).replica_count or not value["replicas"]:
        raise ValueError("a pool has no replica, or is there twice")
    pool_at(e.s, pool_id).order = value["order"]
    pool_at(e.s, pool_id).idle_since_us = _time_or(value["idle_since"], NO_TIME)
    replica_ids = {replica["number"]: _load_replica(e, pool_id, replica) for replica in value["replicas"]}
    set_pool_timers(e.s, pool_id)
    return pool_id, replica_ids


cdef HeadState _head_from(Engine e, dict value) except *:
    return HeadState(
        value["since"], _time_or(value["first_shadow"], NO_TIME), e.fleet.cluster_ids.get(value["cluster"], NONE)
    )


# How an action is tied to others. No record holds this, since it follows from the records of those others.
cdef struct ActionTies:
    int32_t children, last_dependent, unmet_dependencies


cdef int _load_extra(Engine e, int32_t action_id, dict value, dict pools, bint is_new) except -1:
    cdef Core* s = e.s
    cdef Action* action = action_at(s, action_id)
    cdef SubmitOptions options = options_or_defaults(e.actions.options_of(action_id))
    set_limits(s, action, options)
    cdef ActionExtra* extra = extra_at(s, action.extra)
    extra.retries, extra.losses = value["retries"], value["losses"]
    extra.since_us, extra.ready_us = value["since"], value["ready"]
    extra.parent_seq, extra.stop_order = value.get("parent_order", NONE), value.get("stop_order", 0)
    extra.evicted_in_round = value.get("evicted_in_round", NONE)
    extra.age, extra.deferred_us = value.get("age", action.seq), value.get("deferred", 0)
    # Actions load in the order of submission, so an id that is found now is the one that `after` named.
    for id in (options.after or ()) if is_new and action.flags & NEVER_ELIGIBLE else ():
        if e.actions.find(id) not in (NONE, action_id):
            add_dependency(s, action_id, e.actions.find(id))
    extra = extra_at(s, action.extra)
    if "pool" in value:
        extra.pool, replica_ids = pools[value["pool"]]
        extra.replica = replica_ids[value["replica"]]
    if "as_head" in value:
        extra.as_head = _head_from(e, value["as_head"])
    cdef int32_t parent_id = NONE if options.parent is None else e.actions.find(options.parent)
    if parent_id != NONE and action_at(s, parent_id).seq == extra.parent_seq:
        set_parent(s, action, parent_id)
    if "next_queue" in value:
        demand_id = e.demands.intern(value_of(Demand, value["next_demand"]), options)
        schedule_update(s, action_id, demand_id, e.fleet.queue_ids[value["next_queue"]])
    return 0


cdef int _load_attempt(Engine e, int32_t action_id, dict value) except -1:
    cdef Core* s = e.s
    cdef Action* action = action_at(s, action_id)
    cdef Choice choice
    if s.settings.use_workers:
        action.worker = e.fleet.worker_ids[value["worker"]]
    if pool_of(s, action) == NONE or action.flags & (STARTED_POOL | GREW_POOL):
        _load_choice(e, value, demand_brought(s, action), action.cluster, &choice)
        keep_models(action, demand_at(s, demand_brought(s, action)), choice.models)
        action.assignments = keep_assignments(s, choice.assignments)
    if action.flags & STOP_DUE:
        report_stop(s, action_id)
    return charge_attempt(s, action_id)


cdef dict _STATE_CODES = {state.value: code for code, state in STATES.items()}
cdef dict _REASON_CODES = {reason.value: code for code, reason in REASONS.items()}
cdef dict _CAUSE_CODES = {cause: code for code, cause in CAUSES.items()}


cdef int32_t add_from_value(Engine e, dict value, dict pools, const ActionTies* ties) except -1:
    """Load an action and return its index. `ties` is NULL unless an earlier value of it has just been unloaded."""
    cdef Core* s = e.s
    cdef ActionExtra* extra
    cdef SubmitOptions options = options_from_record(value["request"]) if "request" in value else None
    demand = value_of(Demand, value["demand"])
    cdef int32_t action_id = e.actions.add(value["id"], demand, options, value.get("data"))
    cdef Action* action = action_at(s, action_id)
    e.runs.attach(action, e.fleet.queue_ids[value["queue"]], value.get("run"))
    action.seq, action.attempt, action.submitted_us = value["order"], value["attempt"], value["submitted"]
    action.state, action.cause = _STATE_CODES[value["state"]], _CAUSE_CODES[value.get("cause")]
    action.max_runtime_us = _time_or(value.get("max_runtime"), NEVER)
    action.predicted_us = _time_or(value.get("predicted"), NEVER)
    action.expected_us = _time_or(value.get("expected"), NEVER)
    action.typical_us, action.priority = value.get("typical", action.predicted_us), value.get("priority", 0)
    action.rank_us = value.get("rank", action.submitted_us)
    action.placed_us = _time_or(value.get("placed"), NO_TIME)
    action.started_us = _time_or(value.get("started"), NO_TIME)
    if "cluster" in value or is_in_flight(action):
        action.cluster = e.fleet.cluster_ids[value["cluster"]]
        cluster_at(s, action.cluster).actions += 1
    if has_ended(action):
        action.ended_us, action.ended_seq = value["ended"], value["ended_order"]
        if "reason" in value:
            e.actions.end_reasons[action_id] = value["reason"]
        return action_id
    action.demand = e.demands.intern(demand, options)
    demand_at(s, action.demand).refcount += 1
    count_unfinished(s, action, 1)
    for name in value.get("flags", ()):
        if name == "keeps_run":
            keep_run(s, action)
        action.flags |= <int>SAVED_FLAGS[name]
    if "retry_reason" in value:
        e.actions.retry_reasons[action_id] = action.attempt, value["retry_reason"]
    if "eviction" in value:
        e.actions.evictions[action_id] = value["eviction"][0], Eviction(*value["eviction"][1:])
    if "extra" in value:
        _load_extra(e, action_id, value["extra"], pools, ties == NULL)
    if ties != NULL and (ties.children or ties.last_dependent != NONE or ties.unmet_dependencies):
        extra = ensure_extra(s, action)
        extra.children, extra.last_dependent = ties.children, ties.last_dependent
        extra.unmet_dependencies = ties.unmet_dependencies
    if action.state == PENDING:
        action.reason = _REASON_CODES[value["wait"]]
        if action.reason in (HELD, DEPENDENCY, NOT_BEFORE):
            set_aside(s, action)
        else:
            enqueue(s, action_id, False)
        action_changed(s, action_id)
    else:
        _load_attempt(e, action_id, value)
    return action_id


def load_action(Engine e, dict value, dict pools):
    add_from_value(e, value, pools, NULL)


def load_end(Engine e, id):
    """List an ended action after those that ended before it. This is quickest in the order of ending."""
    cdef Core* s = e.s
    cdef int32_t action_id = e.actions.require(id), before = s.timeline.ended.last
    while before != NONE and action_at(s, before).ended_seq > action_at(s, action_id).ended_seq:
        before = action_at(s, before).previous
    list_insert(s, &s.timeline.ended, before, action_id)
    s.timeline.ended_count += 1


def load_run(Engine e, dict value):
    cdef int32_t run_id = e.runs.find_or_add(e.fleet.queue_ids[value["queue"]], value["name"])
    change_run(e.s, run_id, 0, value["open"])
    count_in_run(e.s, run_id, 0, value["placements"] - run_at(e.s, run_id).placements)
    set_run_limit(e.s, run_id, value.get("concurrency", NEVER))


def load_head(Engine e, id, dict value):
    remember_head(e.s, e.actions.require(id), _head_from(e, value))


def load_later_head(Engine e, id, dict value):
    add_later_head(e.s, e.actions.require(id), _head_from(e, value))


def load_stop(Engine e, id):
    """List an action that is stopping after those that were told to stop before it."""
    cdef int32_t action_id = e.actions.require(id)
    list_remove(e.s, &e.s.timeline.stopping, action_at(e.s, action_id))
    list_append(e.s, &e.s.timeline.stopping, action_id)


def load_nomination(Engine e, id, dict value):
    cdef Choice choice
    cdef int32_t action_id = e.actions.require(id)
    if e.s.settings.gate != GATE_ENFORCE:
        return
    _load_choice(e, value, action_at(e.s, action_id).demand, e.fleet.cluster_ids[value["cluster"]], &choice)
    cdef Nomination* nomination = add_nomination(e.s, action_id, &choice)
    nomination.stop_order, nomination.due_us = value["order"], value["due"]


def load_finalizer(Engine e, dict value):
    cdef bint use_workers = e.s.settings.use_workers
    cdef PendingFinalizer finalizer = e.finalizers.add(
        value["action"], value["attempt"], e.fleet.cluster_ids[value["cluster"]],
        value["worker"] if use_workers else None, value.get("data"), value["order"],
    )
    if value["handed_out"]:
        e.finalizers.hand_out(finalizer, e.fleet.worker_ids[finalizer.worker] if use_workers else NONE)
        e.finalizers.stop_waiting(finalizer)


def load_history(Engine e, dict value):
    demand = value_of(Demand, value["demand"])
    for runtime_us in value["runtimes"]:
        e.history.add(value["task"], demand, runtime_us)
    (<Runtimes?>e.history.runtimes[value["task"], demand]).order = value["order"]


cdef int _restore_reservations(Core* s) except -1:
    """Work out the reservations of the remembered heads, in the order in which a tick would be likely to."""
    cdef int32_t queue
    heads = [
        (
            -<int64_t>queue_at(s, queue).config.priority, queue_at(s, queue).head.state.since_us,
            quota_at(s, queue).order, queue,
        )
        for queue in ints(&s.pending.active_queues)[:s.pending.active_queues.used]
        if queue_at(s, queue).head.action != NONE
    ]
    clear_reservations(s)
    charge_nominations(s, 1)
    for _, _, _, queue in sorted(heads):
        restore_reservations(s, queue)
    charge_nominations(s, -1)
    return 0


def end_load(Engine e, dict meta, checksums):
    cdef Core* s = e.s
    s.clock.next_seq, s.clock.last_order, s.tick.seen_seq = meta["seq"], meta["additions"], meta["seen_seq"]
    s.timeline.next_ended_seq = meta["ended_seq"]
    s.timeline.last_pool_order, s.timeline.last_stop_order = meta["pool_seq"], meta["stop_seq"]
    s.timeline.eviction_round = meta.get("eviction_round", 0)
    s.timeline.round_has_evictions = meta.get("round_has_evictions", False)
    e.demands.sync()
    _restore_reservations(s)
    forget_old_actions(e)
    e.journal.checksums = checksums
