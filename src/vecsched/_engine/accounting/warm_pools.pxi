# Warm pools: their replicas' charges, the actions in them, and their release.

cdef int _charge_grant(Core* s, const WarmPool* pool, const ReplicaGrant* grant, int32_t sign) except -1 nogil:
    cdef Charge charge = charge_of_grant(s, grant, pool.cluster)
    apply_charge(s, &charge, sign, NEVER)
    if pool.parents:
        pin_charge(s, &charge, sign)
    demand_at(s, grant.demand).refcount += sign
    queue_at(s, grant.queue).counts.refcount += sign
    mark_pools_dirty(s)
    return record_shares_from(s, grant.queue)


cdef int grow_pool(Core* s, int32_t pool_id, int32_t demand_id, int32_t queue, const Choice* choice) except -1 nogil:
    """Add replicas to a pool: its first ones if it has none, and otherwise one more."""
    cdef WarmPool* pool = pool_at(s, pool_id)
    cdef int32_t grant_id = slab_alloc(&s.tables.grants)
    cdef ReplicaGrant* grant = grant_at(s, grant_id)
    grant.earlier, grant.demand, grant.queue = pool.last_grant, demand_id, queue
    grant.assignments = keep_assignments(s, choice.assignments)
    memcpy(grant.models, choice.models, demand_at(s, demand_id).gpu_set_count * sizeof(int16_t))
    pool.replicas += environment_at(s, pool.environment).first_replicas if pool.last_grant == NONE else 1
    pool.last_grant = grant_id
    _charge_grant(s, pool, grant, 1)
    return 0


cdef int32_t start_pool(Core* s, int32_t demand_id, int32_t queue, const Choice* choice) except -1 nogil:
    cdef int32_t environment_id = demand_at(s, demand_id).environment, pool_id = slab_alloc(&s.tables.pools)
    cdef int32_t* link = &environment_at(s, environment_id).first_pool
    s.timeline.last_pool_order += 1
    pool_at(s, pool_id)[0] = WarmPool(
        next=NONE, environment=environment_id, cluster=choice.cluster, last_grant=NONE, idle_position=NONE, busy=0,
        parents=0, replicas=0, order=s.timeline.last_pool_order, idle_since_us=NO_TIME,
    )
    while link[0] != NONE:
        link = &pool_at(s, link[0]).next
    link[0] = pool_id
    cluster_at(s, choice.cluster).pools += 1
    grow_pool(s, pool_id, demand_id, queue, choice)
    refresh_eligibility(s, environment_at(s, environment_id).first_class, OF_ENVIRONMENT)
    return pool_id


cdef int count_in_pool(Core* s, int32_t pool_id, int32_t change, int64_t now_us) except -1 nogil:
    """Add to the actions in a pool, and start or stop its idle timer."""
    cdef WarmPool* pool = pool_at(s, pool_id)
    pool.busy += change
    if pool.busy == 0:
        pool.idle_since_us = now_us
        heap_push(&s.timeline.idle_pools, now_us + environment_at(s, pool.environment).idle_ttl_us, pool.order, pool_id)
        mark_pools_dirty(s)
    elif pool.idle_position != NONE:
        pool.idle_since_us = NO_TIME
        heap_discard(&s.timeline.idle_pools, &pool.idle_position)
        mark_pools_dirty(s)
    return 0


cdef int _drop_last_grant(Core* s, WarmPool* pool) except -1 nogil:
    cdef int32_t grant_id = pool.last_grant
    cdef ReplicaGrant* grant = grant_at(s, grant_id)
    _charge_grant(s, pool, grant, -1)
    pool.last_grant, pool.replicas = grant.earlier, pool.replicas - 1
    free_assignments(s, &grant.assignments)
    slab_free(&s.tables.grants, grant_id)
    return 0


cdef int _release_pool(Core* s, int32_t pool_id) except -1 nogil:
    cdef WarmPool* pool = pool_at(s, pool_id)
    cdef InternedEnvironment* environment = environment_at(s, pool.environment)
    cdef int32_t* link = &environment.first_pool
    heap_discard(&s.timeline.idle_pools, &pool.idle_position)
    while pool.last_grant != NONE:
        _drop_last_grant(s, pool)
    while link[0] != pool_id:
        link = &pool_at(s, link[0]).next
    link[0] = pool.next
    cluster_at(s, pool.cluster).pools -= 1
    pool.environment = NONE
    slab_free(&s.tables.pools, pool_id)
    refresh_eligibility(s, environment.first_class, OF_ENVIRONMENT)
    return 0


cdef int take_back_replicas(Core* s, int32_t pool_id, const Action* action) except -1 nogil:
    """Undo what a rolled-back action brought to a pool, unless other actions need it by now."""
    cdef WarmPool* pool = pool_at(s, pool_id)
    cdef const ReplicaGrant* grant = grant_at(s, pool.last_grant)
    if grant.brought_by != action.seq:
        return 0
    if grant.earlier == NONE:
        if pool.busy == 0:
            _release_pool(s, pool_id)
    elif pool.busy <= (pool.replicas - 1) * environment_at(s, pool.environment).concurrency:
        _drop_last_grant(s, pool)
    return 0


cdef inline int release_idle_pools(Core* s) except -1 nogil:
    cdef const WarmPool* pool
    cdef int32_t at, pool_id
    while first_key(&s.timeline.idle_pools) <= s.clock.now_us:
        pool_id = s.timeline.idle_pools.entries[0].id
        at, pool = slab_extend(&s.outbox.released, 1), pool_at(s, pool_id)
        (<ReleasedPool*>s.outbox.released.data)[at] = ReleasedPool(pool.environment, pool.cluster)
        _release_pool(s, pool_id)
    return 0
