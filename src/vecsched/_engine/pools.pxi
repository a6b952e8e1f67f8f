# Warm pools: their replicas' charges, their seats, and their release.

cdef inline bint can_enter(const Core* s, const Shape* shape, int32_t queue, const WarmPool* pool) noexcept nogil:
    if shape.routing and shape.routing[pool.cluster] == NONE:
        return False
    return is_open(s, cluster_at(s, pool.cluster)) and routes_to(queue_at(s, queue), pool.cluster)


cdef inline int32_t next_pool(const Core* s, const Shape* shape, int32_t queue, int32_t after) noexcept nogil:
    """Return the next pool that an action can use, or NONE. Start with `after` NONE."""
    cdef int32_t pool = env_at(s, shape.environment).first_pool if after == NONE else warm_at(s, after).next
    while pool != NONE and not can_enter(s, shape, queue, warm_at(s, pool)):
        pool = warm_at(s, pool).next
    return pool


cdef inline bint is_warm(const Core* s, const Shape* shape, int32_t queue) noexcept nogil:
    return shape.environment != NONE and next_pool(s, shape, queue, NONE) != NONE


cdef inline bint has_seat(const Core* s, const WarmPool* pool) noexcept nogil:
    return pool.busy < pool.replicas * env_at(s, pool.environment).concurrency


cdef void add_grant(
    Core* s, const Grant* grant, int32_t cluster, int64_t* budgets, int64_t* rooms, int64_t sign
) noexcept nogil:
    cdef Shape replicas = shape_at(s, grant.shape)[0]
    replicas.need[COUNT] = 0
    add_to_budgets(s, budgets, grant.queue, &replicas, grant.models, sign)
    add_to_room(vector(s, rooms, cluster), &replicas, grant.models, sign)


cdef void add_grants(Core* s, const WarmPool* pool, int64_t* budgets, int64_t* rooms, int64_t sign) noexcept nogil:
    cdef int32_t grant = pool.grants
    while grant != NONE:
        add_grant(s, grant_at(s, grant), pool.cluster, budgets, rooms, sign)
        grant = grant_at(s, grant).earlier


cdef void add_grants_spots(Core* s, const WarmPool* pool, int64_t* hosts, int64_t sign) noexcept nogil:
    cdef int32_t grant = pool.grants
    while grant != NONE:
        add_spots(s, hosts, shape_at(s, grant_at(s, grant).shape), grant_at(s, grant).spots, sign)
        grant = grant_at(s, grant).earlier


cdef int grow_pool(Core* s, int32_t index, int32_t shape, int32_t queue, const int16_t* models) except -1 nogil:
    """Charge replicas on the `chosen` nodes to a pool: the first if `shape` is the gang, else one more."""
    cdef WarmPool* pool = warm_at(s, index)
    cdef int32_t new = pool_take(&s.grants)
    cdef Grant* grant = grant_at(s, new)
    grant.earlier, grant.shape, grant.queue = pool.grants, shape, queue
    grant.spots = keep_spots(s, &s.chosen)
    memcpy(grant.models, models, shape_at(s, shape).sets * sizeof(int16_t))
    pool.replicas += env_at(s, pool.environment).first_replicas if pool.grants == NONE else 1
    pool.grants = new
    shape_at(s, shape).users += 1
    queue_at(s, queue).ties += 1
    add_grant(s, grant, pool.cluster, s.left, s.free, -1)
    add_spots(s, s.host_free, shape_at(s, shape), grant.spots, -1)
    room_changed(s, pool.cluster, False, NEVER)
    if pool.parents:
        add_grant(s, grant, pool.cluster, s.pinned_budget, s.pinned_room, 1)
        add_spots(s, s.host_pinned, shape_at(s, shape), grant.spots, -1)
    s.pools_touched = True
    return 0


cdef int32_t start_pool(Core* s, int32_t shape, int32_t queue, int32_t cluster, const int16_t* models) except -1 nogil:
    cdef int32_t environment = shape_at(s, shape).environment, index = pool_take(&s.pools)
    cdef int32_t* last = &env_at(s, environment).first_pool
    s.pool_seq += 1
    warm_at(s, index)[0] = WarmPool(
        next=NONE, environment=environment, cluster=cluster, grants=NONE, idle_at=NONE, busy=0, parents=0,
        replicas=0, order=s.pool_seq, idle_since_us=NO_TIME,
    )
    while last[0] != NONE:
        last = &warm_at(s, last[0]).next
    last[0] = index
    cluster_at(s, cluster).pools += 1
    grow_pool(s, index, shape, queue, models)
    rebar(s, env_at(s, environment).first_line, OF_ENVIRONMENT)
    return index


cdef int count_in_pool(Core* s, int32_t index, int32_t change, int64_t now_us) except -1 nogil:
    cdef WarmPool* pool = warm_at(s, index)
    pool.busy += change
    if pool.busy == 0:
        pool.idle_since_us, s.pools_touched = now_us, True
        heap_push(&s.idle_pools, now_us + env_at(s, pool.environment).idle_ttl_us, pool.order, index)
    elif pool.idle_at != NONE:
        pool.idle_since_us, s.pools_touched = NO_TIME, True
        heap_drop(&s.idle_pools, &pool.idle_at)
    return 0


cdef void drop_grant(Core* s, WarmPool* pool) noexcept nogil:
    """Give back a pool's latest replicas."""
    cdef int32_t index = pool.grants
    cdef Grant* grant = grant_at(s, index)
    add_grant(s, grant, pool.cluster, s.left, s.free, 1)
    add_spots(s, s.host_free, shape_at(s, grant.shape), grant.spots, 1)
    room_changed(s, pool.cluster, True, NEVER)
    if pool.parents:
        add_grant(s, grant, pool.cluster, s.pinned_budget, s.pinned_room, -1)
        add_spots(s, s.host_pinned, shape_at(s, grant.shape), grant.spots, 1)
    pool.grants, pool.replicas, s.pools_touched = grant.earlier, pool.replicas - 1, True
    shape_at(s, grant.shape).users -= 1
    queue_at(s, grant.queue).ties -= 1
    drop_spots(s, &grant.spots)
    pool_return(&s.grants, index)


cdef void take_back_replicas(Core* s, int32_t index, const Row* row) noexcept nogil:
    """Undo what a rolled-back action brought to a pool, unless other actions need it by now."""
    cdef WarmPool* pool = warm_at(s, index)
    if grant_at(s, pool.grants).brought_by != row.seq:
        return
    if grant_at(s, pool.grants).earlier == NONE:
        if pool.busy == 0:
            release_pool(s, index)
    elif pool.busy <= (pool.replicas - 1) * env_at(s, pool.environment).concurrency:
        drop_grant(s, pool)


cdef void release_pool(Core* s, int32_t index) noexcept nogil:
    cdef WarmPool* pool = warm_at(s, index)
    cdef Env* environment = env_at(s, pool.environment)
    cdef int32_t* link = &environment.first_pool
    heap_drop(&s.idle_pools, &pool.idle_at)
    while pool.grants != NONE:
        drop_grant(s, pool)
    while link[0] != index:
        link = &warm_at(s, link[0]).next
    link[0] = pool.next
    cluster_at(s, pool.cluster).pools -= 1
    pool.environment = NONE
    pool_return(&s.pools, index)
    rebar(s, environment.first_line, OF_ENVIRONMENT)
    s.pools_touched = True


cdef inline int release_idle_pools(Core* s) except -1 nogil:
    cdef int32_t index
    while s.idle_pools.size and s.idle_pools.entries[0].key <= s.now_us:
        index = s.idle_pools.entries[0].id
        append_int(&s.released, warm_at(s, index).environment)
        append_int(&s.released, warm_at(s, index).cluster)
        release_pool(s, index)
    return 0
