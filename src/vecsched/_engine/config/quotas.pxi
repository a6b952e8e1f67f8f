# Puts queues and tenants into the tables. `Scheduler` has checked the arguments.

# All that the tick knows about each policy: its `PolicyTraits`, and its `hold_after` when that is "auto".
cdef dict _POLICIES = {
    Policy.STRICT_FIFO: ({"head_mode": STRICT, "uses_predictions": False}, 3600),
    Policy.GREEDY_CAPACITY: ({"head_mode": GREEDY, "uses_predictions": False}, None),
    Policy.EASY_BACKFILL: ({"head_mode": BACKFILL, "uses_predictions": False}, 3600),
    Policy.PREDICTIVE_BACKFILL: ({"head_mode": BACKFILL, "uses_predictions": True}, 3600),
}

cdef dict _ORDER_CODES = {"oldest": OLDEST_FIRST, "shortest": SHORTEST_FIRST, "deadline": BY_DEADLINES}
cdef dict _LENDING_CODES = {Lend.ANY: LEND_ANY, Lend.PREEMPTIBLE: LEND_PREEMPTIBLE, Lend.NONE: LEND_NONE}


cdef inline int64_t _limit_from(object value) except -1:
    return NEVER if value is None else value


cdef int32_t _add_quota_node(Engine e, str name) except -1:
    """Return the index of a new queue or tenant. That of a removed one is reused once no action refers to it."""
    cdef Core* s = e.s
    cdef int32_t index = s.tables.quotas.used
    cdef bint is_active = False, is_dirty = False
    cdef Head* later_heads = NULL
    removed = e.fleet.removed_queues
    clear_projection(s)
    if removed and queue_at(s, removed[0]).counts.actions == 0:
        index = removed.popleft()
        is_active, is_dirty = queue_at(s, index).backlog.is_active, quota_at(s, index).is_dirty
        later_heads = queue_at(s, index).head.next
        close_queue(queue_at(s, index), quota_at(s, index))
        e.fleet.names = e.fleet.names.copy()
    else:
        removed.rotate(-1)
        slab_extend(&s.tables.queues, 1)
        slab_extend(&s.tables.quotas, 1)
    cdef QueueState* q = queue_at(s, index)
    cdef QuotaNode* quota = quota_at(s, index)
    memset(q, 0, sizeof(QueueState))
    memset(quota, 0, sizeof(QuotaNode))
    q.backlog.fresh, q.backlog.is_active = ActionList(NONE, NONE), is_active
    q.backlog.trees[IN_ORDER] = q.backlog.trees[BY_ESTIMATE] = q.backlog.trees[WARM] = NONE
    q.backfill.next_in_class, q.estimates.starts = empty_slab(sizeof(OrderedAction)), empty_slab(sizeof(StartEstimate))
    q.counts.lowest_victim_priority = NEVER
    q.head.action, q.head.state.cluster, q.head.mode, q.head.next = NONE, NONE, GREEDY, later_heads
    quota.parent, quota.reserved_by, quota.is_dirty, quota.order = NONE, NONE, is_dirty, next_order(s)
    quota.limits.rate, quota.limits.tokens_at_us, quota.past.at_us = -1, NO_TIME, NO_TIME
    put_item(e.fleet.names.queues, index, name)
    size_buffers_for_quotas(s)
    return index


cdef int32_t _put_quota(Engine e, owner, dict ids) except -1:
    e.demands.need_axes(keys_of_quota(owner))
    if owner.name not in ids:
        ids[owner.name] = _add_quota_node(e, owner.name)
    cdef int32_t quota_id = ids[owner.name]
    if e.fleet.layout.put_quota(quota_id, owner):
        e.fleet.bind()
    quota_at(e.s, quota_id).caps_models = len(owner.max_accelerators) > 0
    mark_quota_dirty(e.s, quota_id)
    quota_changed(e.s)
    note_outside_event(e.s)
    return quota_id


cdef tuple count_under_tenant(Engine e, int32_t tenant):
    """Count a tenant's unfinished actions and its runs from the queues under it."""
    cdef Core* s = e.s
    cdef int64_t unfinished = 0, runless = 0
    cdef int32_t i
    for i in e.fleet.queue_ids.values():
        if is_under(s, i, tenant):
            unfinished, runless = unfinished + queue_at(s, i).counts.unfinished, runless + queue_at(s, i).counts.runless
    runs = {name for (queue, name), i in e.runs.ids.items() if is_live(run_at(s, i)) and is_under(s, queue, tenant)}
    return unfinished, runless + len(runs)


cdef int _move_under(Engine e, int32_t quota_id, int32_t new_tenant) except -1:
    """Give a queue or a tenant another parent or NONE, and move its charges and its counts along."""
    cdef Core* s = e.s
    cdef QuotaNode* above
    cdef int32_t tenant, sign, old_tenant = tenant_of(s, quota_id)
    cdef const QueueCounts* counts = &queue_at(s, quota_id).counts
    cdef bint has_work = counts.unfinished or counts.refcount or quota_at(s, quota_id).limits.runs or any([
        used_by(s, quota_id, axis) for axis in range(s.axes.count)
    ])
    if new_tenant == old_tenant:
        return 0
    quota_at(s, quota_id).parent = new_tenant
    for tenant, sign in (old_tenant, -1), (new_tenant, 1):
        while tenant != NONE:
            above = quota_at(s, tenant)
            if above.reserved_by != NONE and is_under(s, above.reserved_by, quota_id):
                above.reserved_by = NONE
            if has_work:
                e.fleet.layout.share_charges(quota_id, tenant, sign)
                above.limits.unfinished, above.limits.runs = count_under_tenant(e, tenant)
            tenant = above.parent
    mark_shares_stale(s)
    return 0


cdef bint _inherit_half_life(Core* s, int32_t quota_id) except -1:
    """Give a queue or a tenant the nearest half-life on its path, and tell whether that is a change."""
    cdef PastUse* past = &quota_at(s, quota_id).past
    cdef int64_t before_us = past.half_life_us
    cdef int32_t source = quota_id
    while source != NONE and quota_at(s, source).past.own_half_life_us == 0:
        source = tenant_of(s, source)
    past.half_life_us = 0 if source == NONE else quota_at(s, source).past.own_half_life_us
    if past.half_life_us:
        mark_shares_stale(s)
    elif past.at_us != NO_TIME:
        past.average, past.share, past.at_us = 0, 0, NO_TIME
        mark_quota_dirty(s, quota_id)
    return past.half_life_us != before_us


cdef int _put_sharing(Engine e, int32_t quota_id, owner, parent) except -1:
    """Set what queues and tenants have in common beyond a quota."""
    cdef QuotaNode* quota = quota_at(e.s, quota_id)
    _move_under(e, quota_id, NONE if parent is None else e.fleet.tenant_ids[parent])
    e.fleet.guarantees[quota_id] = guarantee = guarantee_of(owner, e.fleet.layout)
    quota.guarantee, quota.guarantee_count = <const AxisAmount*>address_of(guarantee), len(guarantee)
    quota.weight = owner.weight or 1
    quota.past.own_half_life_us = 0 if owner.half_life is None else duration_from(owner.half_life, "half_life")
    return 0


cdef int _put_limits(Core* s, SubmitLimits* limits, tenant) except -1:
    limits.max_actions, limits.max_runs = _limit_from(tenant.max_actions), _limit_from(tenant.max_runs)
    limits.max_actions_per_run = _limit_from(tenant.max_actions_per_run)
    limits.tokens = tokens_now(s, limits) if limits.rate >= 0 else max(tenant.submit_rate or 0, 1)
    limits.rate, limits.tokens_at_us = -1 if tenant.submit_rate is None else tenant.submit_rate, s.clock.now_us
    return 0


def put_tenants(Engine e, list tenants):
    """Add or change tenants, which may name each other as parents in any order."""
    read_clock(e)
    cdef int32_t quota_id
    cdef bint changes_subtree = False
    known = {tenant.name for tenant in tenants if tenant.name in e.fleet.tenant_ids}
    for tenant in tenants:
        _put_quota(e, tenant, e.fleet.tenant_ids)
    for tenant in tenants:
        quota_id = e.fleet.tenant_ids[tenant.name]
        _put_sharing(e, quota_id, tenant, tenant.parent)
        _put_limits(e.s, &quota_at(e.s, quota_id).limits, tenant)
        quota_at(e.s, quota_id).takes_turns = (tenant.guaranteed, tenant.weight, tenant.half_life) != (None, None, None)
    for tenant in tenants:
        changes_subtree |= _inherit_half_life(e.s, e.fleet.tenant_ids[tenant.name]) and tenant.name in known
    if changes_subtree:
        for quota_id in range(e.s.tables.quotas.used):
            _inherit_half_life(e.s, quota_id)
    fleet_changed(e.s)


cdef int _remove_quota(Engine e, int32_t quota_id) except -1:
    _move_under(e, quota_id, NONE)
    quota_at(e.s, quota_id).past.own_half_life_us = quota_at(e.s, quota_id).past.half_life_us = 0
    e.fleet.removed_queues.append(quota_id)
    quota_changed(e.s)
    note_outside_event(e.s)
    return 0


def remove_tenant(Engine e, str name):
    enter(e)
    del e.fleet.layout.tenants[name], e.fleet.layout.tenant_rows[name]
    _remove_quota(e, e.fleet.tenant_ids.pop(name))
    e.journal.mark_deleted("tenant", name)


cdef int _put_config(QueueConfig* config, queue) except -1:
    config.policy, auto_hold_after = _POLICIES[queue.policy]
    hold_after = auto_hold_after if queue.hold_after == "auto" else queue.hold_after
    config.hold_after_us = duration_from(hold_after, "hold_after")
    config.priority, config.is_plain = queue.priority, is_plain_queue(queue)
    config.order = _ORDER_CODES.get(queue.order, BY_PLUGIN)
    config.estimate_kind = PREDICTED_RUNTIME if config.policy.uses_predictions else NO_ESTIMATE
    if config.order == SHORTEST_FIRST and config.policy.head_mode == BACKFILL:
        config.estimate_kind = TYPICAL_RUNTIME
    config.depth, config.backfill_depth = _limit_from(queue.depth), _limit_from(queue.backfill_depth)
    config.run_concurrency = _limit_from(queue.run_concurrency)
    config.per_run_concurrency = _limit_from(queue.per_run_concurrency)
    config.has_run_caps = config.run_concurrency != NEVER or config.per_run_concurrency != NEVER
    config.fails_infeasible, config.preempts = queue.on_infeasible == "fail", queue.preempt
    config.grace_us = duration_from(queue.grace, "grace")
    return 0


def put_queue(Engine e, queue):
    enter(e)
    cdef int32_t index = _put_quota(e, queue, e.fleet.queue_ids)
    _put_sharing(e, index, queue, queue.tenant)
    _inherit_half_life(e.s, index)
    e.fleet.lenders_changed |= quota_at(e.s, index).lend != LEND_ANY or queue.lend is not Lend.ANY
    e.fleet.has_lenders |= e.fleet.lenders_changed
    quota_at(e.s, index).lend = _LENDING_CODES[queue.lend]
    if queue_at(e.s, index).counts.preemptible:
        forget_lowest_preemptible_priority(e.s)
    _put_config(&queue_at(e.s, index).config, queue)
    mark_backlog_stale(e.s, queue_at(e.s, index))
    if len(e.fleet.routes) > 2 * len(e.fleet.queue_ids) + 64:
        e.fleet.is_outdated = True  # which drops the routes that no queue has any longer
    if not e.fleet.is_outdated:
        e.fleet.set_route(index, queue)


def remove_queue(Engine e, str name):
    enter(e)
    cdef int32_t queue = e.fleet.queue_ids.pop(name)
    del e.fleet.layout.queues[name], e.fleet.layout.queue_rows[name]
    e.fleet.lenders_changed |= quota_at(e.s, queue).lend != LEND_ANY
    e.journal.mark_deleted("queue", name)
    free_histograms(e.s, queue_at(e.s, queue).stats.waits)
    queue_at(e.s, queue).config.route.count = 0
    _remove_quota(e, queue)


def set_draining(Engine e, str name, bint draining):
    enter(e)
    queue_at(e.s, e.fleet.queue_ids[name]).config.draining = draining
    note_outside_event(e.s)
    mark_quota_dirty(e.s, e.fleet.queue_ids[name])
