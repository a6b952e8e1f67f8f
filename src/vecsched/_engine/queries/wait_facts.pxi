# Gathers the facts behind an explanation, which `messages.py` puts into words.

cdef enum:
    _CLUSTERS_COMPARED = 100  # for an infeasible action
    _PREREQUISITES_NAMED = 3


cdef int _add_stopping(Engine e, int32_t action_id, dict by_queue) except -1:
    queue = e.fleet.names.queues[action_at(e.s, action_id).queue]
    if queue not in by_queue:
        by_queue[queue] = []
    (<list>by_queue[queue]).append(e.actions.get(action_id, ID))
    return 0


cdef dict _stopping_on(Engine e, int32_t cluster):
    cdef dict by_queue = {}
    cdef int32_t action_id = e.s.timeline.stopping.first
    while action_id != NONE:
        if action_at(e.s, action_id).cluster == cluster:
            _add_stopping(e, action_id, by_queue)
        action_id = action_at(e.s, action_id).next
    return by_queue


cdef object _obstacle(Engine e, const Action* action, int32_t cluster, int32_t state):
    """Say what refuses an action whose totals fit: a queue that does not lend, by name, or True for the nodes."""
    cdef int64_t buffer[MAX_AXES]
    cdef int16_t models[MAX_POD_SETS]
    cdef Core* s = e.s
    cdef const InternedDemand* demand = demand_of(s, action) if state == NOW else of_any_kind(demand_of(s, action))
    cdef const int64_t* amounts = available_on(s, cluster) if state == NOW else capacity_of(s, cluster)
    cdef const int64_t* quota = (
        effective_remaining(s, action.queue, buffer) if state == NOW else effective_quota(s, action.queue, buffer)
    )
    cdef FitView view = view_of(state, action.queue)
    cdef Choice choice
    if demand.predicates[EXACT].table[cluster_at(s, cluster).kind] == NONE:
        return True
    if not find_models(s, demand, cluster, amounts, quota, amounts, view_of(state, NONE), models):
        return find_models(s, demand, cluster, amounts, quota, amounts, view_of(TOTALS_ONLY, NONE), models)
    cdef int32_t lender = refusing_lender(s, demand, cluster, models, &view, NULL)
    if lender == NONE and cluster_at(s, cluster).tracks_nodes:
        begin_planned_choice(s, &choice)
        find_models(s, demand, cluster, amounts, quota, amounts, view_of(state, NONE, choice.assignments), models)
        lender = fragmented_lender(s, demand, cluster, models, choice.assignments, &view, NULL)
    return False if lender == NONE else e.fleet.names.queues[lender]


cdef object _note_obstacle(Engine e, const Action* action, int32_t cluster, int32_t state, facts):
    """Return what `_obstacle` does, and add to the facts whether the search for a packing gave up."""
    cdef int64_t before = e.s.packer.searches_given_up
    obstacle = _obstacle(e, action, cluster, state)
    if e.s.packer.searches_given_up != before:
        facts.gave_up[e.fleet.names.clusters[cluster]] = SEARCH_STEP_LIMIT
    return obstacle


cdef int _add_feasibility(
    Engine e, const Action* action, const InternedDemand* demand, bint is_infeasible, facts
) except -1:
    """Add the clusters that the action's queue and options allow, and what is wrong with each."""
    cdef Core* s = e.s
    cdef ClusterList route = queue_at(s, action.queue).config.route
    cdef int32_t cluster
    for cluster in route.items[:route.count]:
        if is_barred_from(demand, cluster):
            continue
        if not (is_infeasible or awaits_nodes(s, demand, cluster) or is_feasible_on(s, demand, action.queue, cluster)):
            continue
        name = e.fleet.names.clusters[cluster]
        facts.clusters.append(name)
        if cluster_at(s, cluster).healthy:
            facts.unhealthy_nodes[name] = cluster_at(s, cluster).unhealthy_nodes
        if is_infeasible and len(facts.obstacles) < _CLUSTERS_COMPARED:
            facts.obstacles[name] = _note_obstacle(e, action, cluster, AS_BUILT, facts)
            if cluster_at(s, cluster).tracks_nodes and cluster_at(s, cluster).node_workers:
                rows = e.fleet.node_lists[cluster][:cluster_at(s, cluster).node_count]
                facts.pod_limits[name] = sum(e.fleet.layout.node_capacity[rows, SLOTS].tolist())
    return 0


cdef inline bint _has_workers(const Core* s, int32_t cluster) noexcept:
    return cluster_at(s, cluster).slots > 0 or not s.settings.use_workers


cdef bint _has_worker_of_kind(const Core* s, const InternedDemand* demand, int32_t cluster) noexcept:
    cdef const ClusterState* c = cluster_at(s, cluster)
    cdef int32_t node_id
    for node_id in c.nodes[:c.node_count if c.node_workers else 0]:
        if node_at(s, node_id).worker != NONE and node_runs(demand, c, node_at(s, node_id)):
            return True
    return not c.node_workers and _has_workers(s, cluster) and cluster_runs(demand, c)


cdef object _missing_kind(Engine e, const Action* action):
    """Return a `MissingKind` if the kinds that connected workers run keep an action from starting, or None."""
    cdef Core* s = e.s
    cdef const InternedDemand* demand = demand_of(s, action)
    cdef ClusterList route = queue_at(s, action.queue).config.route
    cdef int32_t i
    connected = [i for i in route.items[:route.count] if _has_workers(s, i) and not is_barred_from(demand, i)]
    running = {i for i in e.fleet.cluster_ids.values() if _has_worker_of_kind(s, demand, i)}
    runs_where_allowed = not running.isdisjoint(connected)
    if runs_where_allowed:
        connected = [
            i for i in connected
            if could_use(s, demand.any_kind, action.queue, i) or (
                is_feasible_on(s, demand.any_kind, action.queue, i) and not is_feasible_on(s, demand, action.queue, i)
            )
        ]
    kind = (<DemandStorage>e.demands.storage[action.demand]).work_kind
    names = [e.fleet.names.clusters[i] for i in connected]
    return MissingKind(kind, names, runs_where_allowed, len(running) > 0) if names else None


cdef str _reserved_tenant(Engine e, const PlacementRequest* request, int32_t holder):
    """Return the lowest tenant whose quota, less what a queue's head keeps of it, is too small for a request."""
    cdef Core* s = e.s
    cdef const int64_t* kept = spare_at(s, queue_at(s, holder).head.requested)
    cdef int64_t requested[MAX_AXES]
    cdef int64_t wanted
    cdef int32_t axis, tenant = common_tenant(s, request.queue, holder)
    memset(requested, 0, sizeof(requested))
    add_total(requested, request.demand, 1)
    while tenant != NONE:
        for axis in range(s.reservations.axis_count):
            wanted = request.demand.total[GPU] if s.axes.is_cap[axis] else requested[axis]
            if kept[axis] and wanted > max(remaining_of(s, tenant)[axis] - kept[axis], 0):
                return e.fleet.names.queues[tenant]
        tenant = tenant_of(s, tenant)
    return None


cdef int _add_victims(Engine e, const Action* nominee, facts) except -1:
    """Add the actions that are stopping for a nominee, or if there is none, all that are stopping on its cluster."""
    cdef int32_t cluster = nomination_of(e.s, id_of(e.s, nominee)).cluster, action_id = e.s.timeline.stopping.first
    id = e.actions.get(id_of(e.s, nominee), ID)
    while action_id != NONE:
        eviction = e.actions.eviction_of(action_id, action_at(e.s, action_id).attempt)
        if eviction is not None and eviction.action == id:
            _add_stopping(e, action_id, facts.stopping)
            facts.evicts = eviction
        action_id = action_at(e.s, action_id).next
    facts.cluster, facts.stopping = e.fleet.names.clusters[cluster], facts.stopping or _stopping_on(e, cluster)
    return 0


cdef object _blocker_of(Engine e, const Action* action, const Why* why):
    cdef const Head* head = head_of_reservation(e.s, why.blocker, why.later_head)
    cdef int32_t action_id = head.action if why.nominee == NONE else why.nominee
    cdef bint is_own = why.blocker == action.queue
    cdef PlacementRequest request = request_for(e.s, action, HONOR_OTHERS)
    id, queue = e.actions.get(action_id, ID), e.fleet.names.queues[why.blocker]
    demand = e.demands.value_of(action_at(e.s, action_id).demand)
    cdef bint shares_quota = not head.is_later and tenant_reserver(e.s, &request) == why.blocker
    if why.nominee != NONE:
        return Blocker(action=id, queue=queue, demand=demand)
    return Blocker(
        action=id, queue=queue, demand=demand, shadow_time=to_seconds(head.window.until_us),
        by_prediction=head.window.by_prediction and (is_own or not request.is_self_predicted),
        tenant=_reserved_tenant(e, &request, why.blocker) if shares_quota else None,
        short_of_quota=head.short_of_quota, past_depth=is_own and head.mode == BACKFILL and is_cut_off(e.s, action),
        last_run_place=is_own and takes_heads_place(e.s, action),
    )


cdef int _add_pool(Engine e, const Action* action, int32_t cluster, facts) except -1:
    cdef int32_t environment_id = demand_of(e.s, action).environment
    cdef int32_t i, pool_id = environment_at(e.s, environment_id).first_pool
    cdef const Replica* replica
    cdef int64_t busy = 0, unusable = 0
    while pool_at(e.s, pool_id).cluster != cluster:
        pool_id = pool_at(e.s, pool_id).next
    for i in replicas_in(e.s, pool_id):
        replica = replica_at(e.s, i)
        if not replica.is_closed:
            busy += replica.busy
            unusable += not replica_serves(e.s, pool_at(e.s, pool_id), replica, demand_of(e.s, action), EMPTY)
    facts.cluster, facts.slots = e.fleet.names.clusters[cluster], cluster_at(e.s, cluster).slots
    facts.pool = PoolFacts(e.demands.environments[environment_id], busy, pool_at(e.s, pool_id).open_replicas, unusable)
    return 0


cdef int _add_closest_cluster(Engine e, const Action* action, const Why* why, facts) except -1:
    """Add the cluster that an action is closest to fitting, and what it lacks there."""
    cdef int64_t vector[MAX_AXES]
    cdef Core* s = e.s
    cdef const InternedDemand* demand = demand_of(s, action)
    cdef UsableClusters usable
    cdef Choice choice
    cdef int32_t i
    list_explained_clusters(s, action, &usable)
    facts.clusters = [e.fleet.names.clusters[i] for i in usable.clusters.items[:usable.clusters.count]]
    cdef ClusterList clusters = usable.clusters if why.cluster == NONE else ClusterList(&why.cluster, 1)
    cdef int32_t queue = action.queue, favorite = queue_at(s, queue).head.state.cluster
    if not choose_closest(s, demand, queue, effective_remaining(s, queue, vector), clusters, favorite, &choice):
        choose_closest(s, demand, queue, effective_quota(s, queue, vector), clusters, favorite, &choice)
    facts.cluster, facts.slots = e.fleet.names.clusters[choice.cluster], cluster_at(s, choice.cluster).slots
    requested_by(s, demand, choice.cluster, choice.models, vector)
    facts.requested = {i: vector[i] for i in range(s.axes.count) if vector[i]}
    available_in_service(s, choice.cluster, vector)
    facts.available = [vector[i] for i in range(s.axes.count)]
    if queue_at(s, action.queue).config.preempts:
        facts.stopping = _stopping_on(e, choice.cluster)
    if why.reason == FRAGMENTED:
        _note_obstacle(e, action, choice.cluster, NOW, facts)
        facts.fitting = [
            pods_on_cluster(
                s, &demand.plans[i], choice.models[i] if i < demand.gpu_set_count else NONE, choice.cluster,
                NOW_WITH_SLOTS,
            )
            for i in range(demand.plan_count)
        ]
    elif why.reason == RESERVED and why.blocker == NONE:
        facts.lender = _obstacle(e, action, choice.cluster, NOW)
    return 0


cdef int _add_prerequisites(Engine e, const Action* action, facts) except -1:
    """Add the first actions that another still waits for, or if one has failed, that one unless it is forgotten."""
    cdef bint has_failed = action.flags & DEPENDENCY_FAILED != 0
    cdef const Action* other
    cdef int32_t other_id
    facts.unmet_dependencies = 0 if has_failed else extra_at(e.s, action.extra).unmet_dependencies
    for id in e.actions.options_of(id_of(e.s, action)).after:
        other_id = e.actions.find(id)
        other = NULL if other_id == NONE else action_at(e.s, other_id)
        if other and other.seq < action.seq and other.state != SUCCEEDED and has_ended(other) == has_failed:
            facts.prerequisites.append(id)
            if len(facts.prerequisites) == _PREREQUISITES_NAMED:
                break
    return 0


cdef object _facts_of(Engine e, const Action* action, bint is_submitted, max_steps):
    cdef Core* s = e.s
    cdef int64_t steps = NEVER if max_steps is None else max_steps
    cdef Why why
    drop_expired_nominations(s)
    charge_nominations(s, 1)
    try:
        start = to_seconds(estimate_start(s, action, is_submitted, steps))
        why_waits(s, action, HONOR_NONE if is_submitted else HONOR_IN_ORDER, &why)
    finally:
        charge_nominations(s, -1)
    cdef DemandStorage storage = e.demands.storage[action.demand]
    facts = WaitFacts(
        reason=REASONS.get(why.reason), last_reason=REASONS[action.reason], is_deadlock=why.is_deadlock,
        demand=storage.demand, queue=e.fleet.names.queues[action.queue], run=e.runs.name_of(action),
        attempt=action.attempt, runs=queue_at(s, action.queue).counts.runs,
        run_in_flight=0 if action.run == NONE else run_at(s, action.run).in_flight,
        run_limit=run_at(s, action.run).concurrency if has_own_limit(s, action.run) else None,
        now=to_seconds(s.clock.now_us), since=to_seconds(action.submitted_us), start=start,
        max_runtime=to_seconds(action.max_runtime_us), predicted=to_seconds(action.predicted_us),
        named_clusters=storage.clusters,
    )
    if why.reason == DEPENDENCY:
        _add_prerequisites(e, action, facts)
    if action.flags & DEFERRED or why.reason in (NO_REASON, BACKOFF, RUN_CONCURRENCY, PER_RUN_CONCURRENCY):
        return facts
    if why.blocker != NONE:
        facts.blocker = _blocker_of(e, action, &why)
    if why.reason in (INFEASIBLE, NO_CLUSTER, NO_WORKER):
        _add_feasibility(e, action, demand_of(s, action), why.reason == INFEASIBLE, facts)
        if demand_of(s, action).any_kind != NULL and why.reason != NO_CLUSTER:
            facts.missing_kind = _missing_kind(e, action)
            if not facts.clusters:
                _add_feasibility(e, action, demand_of(s, action).any_kind, False, facts)
    elif why.reason == PREEMPTING:
        _add_victims(e, action, facts)
    elif is_warm(s, demand_of(s, action), action.queue):
        _add_pool(e, action, why.cluster, facts)
    else:
        _add_closest_cluster(e, action, &why, facts)
    return facts


def facts_of_action(Engine e, id, max_steps=None):
    """Return the facts of a pending action's wait, or None if it is not pending. `max_steps` bounds the estimate."""
    prepare(e)
    cdef const Action* action = action_at(e.s, e.actions.require(id))
    if action.state != PENDING:
        return None
    facts = _facts_of(e, action, True, max_steps)
    facts.evicted = e.actions.eviction_of(id_of(e.s, action), action.attempt - 1)
    if (action.seq >= e.s.tick.seen_seq or action.flags & UNSEEN) and not action.flags & (IN_BACKOFF | DEFERRED):
        facts.reason = None
    return facts


def facts_of_demand(
    Engine e, demand, queue, max_runtime, priority, expected_runtime, kind, environment, max_steps=None
):
    """Return the facts of the wait that an action would have if it were submitted now."""
    cdef Action action
    cdef str queue_name = key_from(queue, "queue")
    cdef SubmitOptions options = SubmitOptions()
    options.kind, options.environment = work_kind_from(kind), environment
    options.priority = priority_from(priority)
    options.expected_runtime_us = duration_from(expected_runtime, "expected_runtime")
    demand = workload_from(e, demand)
    if isinstance(demand, Workload):
        max_runtime = demand.max_runtime if max_runtime is None else max_runtime
        options = with_workload(options, demand)
    demand = demand_from(demand)
    cdef int64_t max_runtime_us = duration_from(max_runtime, "max_runtime")
    prepare(e)
    cdef int32_t demand_id = e.demands.intern(demand, options), queue_id = accepting_queue(e, queue_name, None, NULL)
    draft_action(e, &action, queue_id, "", demand, None, max_runtime_us, options, None)
    action.demand, action.queue, action.run = demand_id, queue_id, NONE
    return _facts_of(e, &action, False, max_steps)


cdef bint _is_feasible_in(Core* s, const InternedDemand* demand, int32_t queue) noexcept:
    cdef const QueueConfig* config = &queue_at(s, queue).config
    cdef int32_t cluster
    for cluster in config.route.items[:config.route.count]:
        if is_feasible_on(s, demand, queue, cluster):
            return config.run_concurrency != 0 and config.per_run_concurrency != 0
    return False


def is_feasible(Engine e, id, demand):
    """Tell whether an action would fit an empty cluster, and its queue's limits, if `update` gave it a demand.

    It is False for an action that has ended or that runs in an environment, since `update` cannot do that.
    """
    demand = demand_from(workload_from(e, demand))
    prepare(e)
    cdef int32_t action_id = e.actions.require(id)
    cdef const Action* action = action_at(e.s, action_id)
    if has_ended(action) or demand_of(e.s, action).environment != NONE:
        return False
    cdef bint is_moving = action.extra != NONE and extra_at(e.s, action.extra).next_queue != NONE
    cdef int32_t queue = extra_at(e.s, action.extra).next_queue if is_moving else action.queue
    cdef int32_t demand_id = e.demands.intern(demand, e.actions.options_of(action_id))
    # Only nodes that run its kind count, unless none that does could hold it even as it is.
    if _is_feasible_in(e.s, demand_of(e.s, action), queue):
        return _is_feasible_in(e.s, demand_at(e.s, demand_id), queue)
    return _is_feasible_in(e.s, of_any_kind(demand_at(e.s, demand_id)), queue)


def match_pod_sets(Engine e, demand, str cluster):
    """Return a `PodSetMatch` for each pod set of a demand's blueprint."""
    enter(e)
    cdef DemandStorage storage = e.demands.storage[e.demands.intern(demand, None)]
    e.demands.sync()
    cdef int32_t kind = cluster_at(e.s, e.fleet.cluster_ids[cluster]).kind
    return [PodSetMatch(*match_on_kind(e.fleet.groups, plan, kind)) for plan in storage.blueprint.pod_sets]
