# Puts queues and tenants into the tables. `Scheduler` has checked the arguments.

# All that the tick knows about each policy: its `PolicyTraits`, and its `hold_after` when that is "auto".
cdef dict _POLICIES = {
    Policy.STRICT_FIFO: ({"head_mode": STRICT, "uses_predictions": False}, 3600),
    Policy.GREEDY_CAPACITY: ({"head_mode": GREEDY, "uses_predictions": False}, None),
    Policy.EASY_BACKFILL: ({"head_mode": BACKFILL, "uses_predictions": False}, 3600),
    Policy.PREDICTIVE_BACKFILL: ({"head_mode": BACKFILL, "uses_predictions": True}, 3600),
}

cdef dict _LENDING_CODES = {Lend.ANY: LEND_ANY, Lend.PREEMPTIBLE: LEND_PREEMPTIBLE, Lend.NONE: LEND_NONE}


cdef inline int64_t _limit_from(object value) except -1:
    return NEVER if value is None else value


cdef int32_t _add_quota_node(Engine e, str name) except -1:
    """Return the index of a new queue or tenant. That of a removed one is reused once no action refers to it."""
    cdef Core* s = e.s
    cdef int32_t index = s.tables.quotas.used
    cdef bint is_active = False, is_dirty = False
    removed = e.fleet.removed_queues
    clear_projection(s)
    if removed and queue_at(s, removed[0]).counts.actions == 0:
        index = removed.popleft()
        is_active, is_dirty = queue_at(s, index).backlog.is_active, quota_at(s, index).is_dirty
        close_queue(queue_at(s, index))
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
    q.head.action, q.head.state.cluster, q.head.mode = NONE, NONE, GREEDY
    quota.parent, quota.reserved_by, quota.is_dirty, quota.order = NONE, NONE, is_dirty, next_order(s)
    quota.limits.rate, quota.limits.tokens_at_us = -1, NO_TIME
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
    invalidate_shadow_times(e.s, NEVER)
    return quota_id


def put_tenant(Engine e, tenant):
    read_clock(e)
    cdef int32_t quota_id = _put_quota(e, tenant, e.fleet.tenant_ids)
    cdef SubmitLimits* limits = &quota_at(e.s, quota_id).limits
    limits.max_actions, limits.max_runs = _limit_from(tenant.max_actions), _limit_from(tenant.max_runs)
    limits.max_actions_per_run = _limit_from(tenant.max_actions_per_run)
    limits.tokens = tokens_now(e.s, limits) if limits.rate >= 0 else max(tenant.submit_rate or 0, 1)
    limits.rate, limits.tokens_at_us = -1 if tenant.submit_rate is None else tenant.submit_rate, e.s.clock.now_us
    fleet_changed(e.s)


def remove_tenant(Engine e, str name):
    enter(e)
    del e.fleet.layout.tenants[name], e.fleet.layout.tenant_rows[name]
    e.fleet.removed_queues.append(e.fleet.tenant_ids.pop(name))
    e.journal.mark_deleted("tenant", name)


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


cdef int _move_to_tenant(Engine e, int32_t queue, int32_t new_tenant) except -1:
    """Give a queue another tenant or NONE, and move its charges and its counts along."""
    cdef Core* s = e.s
    cdef int32_t tenant, sign, old_tenant = tenant_of(s, queue)
    cdef bint has_work = queue_at(s, queue).counts.unfinished or queue_at(s, queue).counts.refcount
    quota_at(s, queue).parent = new_tenant
    for tenant, sign in (old_tenant, -1), (new_tenant, 1):
        while tenant != NONE:
            if quota_at(s, tenant).reserved_by == queue:
                quota_at(s, tenant).reserved_by = NONE
            if has_work:
                e.fleet.layout.share_charges(queue, tenant, sign)
                quota_at(s, tenant).limits.unfinished, quota_at(s, tenant).limits.runs = count_under_tenant(e, tenant)
            tenant = tenant_of(s, tenant)
    return 0


cdef int _put_guarantee(Engine e, int32_t quota_id, queue) except -1:
    cdef QuotaNode* quota = quota_at(e.s, quota_id)
    e.fleet.guarantees[quota_id] = guarantee = guarantee_of(queue, e.fleet.layout)
    e.fleet.lenders_changed |= quota.lend != LEND_ANY or queue.lend is not Lend.ANY
    e.fleet.has_lenders |= e.fleet.lenders_changed
    quota.guarantee, quota.guarantee_count = <const AxisAmount*>address_of(guarantee), len(guarantee)
    quota.lend, quota.weight = _LENDING_CODES[queue.lend], queue.weight
    return 0


cdef int _put_config(QueueConfig* config, queue) except -1:
    config.policy, auto_hold_after = _POLICIES[queue.policy]
    hold_after = auto_hold_after if queue.hold_after == "auto" else queue.hold_after
    config.hold_after_us = duration_from(hold_after, "hold_after")
    config.priority, config.is_plain = queue.priority, is_plain_queue(queue)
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
    cdef int32_t tenant = NONE if queue.tenant is None else e.fleet.tenant_ids[queue.tenant]
    if tenant != tenant_of(e.s, index):
        _move_to_tenant(e, index, tenant)
    _put_guarantee(e, index, queue)
    _put_config(&queue_at(e.s, index).config, queue)
    mark_backlog_stale(e.s, queue_at(e.s, index))
    if len(e.fleet.routes) > 2 * len(e.fleet.queue_ids) + 64:
        e.fleet.is_outdated = True  # which drops the routes that no queue has any longer
    if not e.fleet.is_outdated:
        e.fleet.set_route(index, queue.clusters)


def remove_queue(Engine e, str name):
    enter(e)
    cdef int32_t queue = e.fleet.queue_ids.pop(name)
    del e.fleet.layout.queues[name], e.fleet.layout.queue_rows[name]
    _move_to_tenant(e, queue, NONE)
    e.fleet.lenders_changed |= quota_at(e.s, queue).lend != LEND_ANY
    e.journal.mark_deleted("queue", name)
    free_histograms(e.s, queue_at(e.s, queue).stats.waits)
    queue_at(e.s, queue).config.route.count = 0
    e.fleet.removed_queues.append(queue)


def set_draining(Engine e, str name, bint draining):
    enter(e)
    queue_at(e.s, e.fleet.queue_ids[name]).config.draining = draining
    mark_quota_dirty(e.s, e.fleet.queue_ids[name])
