# Warm pools: how they start, grow, shrink and are released, and the actions in them.
#
# An environment has one `WarmPool` on each cluster where it has any replica. One whose replicas are all closed takes
# no action, so the next action is cold, and starts it again.

cdef int set_pool_timers(Core* s, int32_t pool_id) except -1 nogil:
    """Have a tick release a pool that stays idle, and give up a replica above the minimum that does."""
    cdef WarmPool* pool = pool_at(s, pool_id)
    cdef const InternedEnvironment* environment = environment_at(s, pool.environment)
    heap_discard(&s.timeline.idle_pools, &pool.idle_position)
    heap_discard(&s.timeline.shrinking_pools, &pool.shrink_position)
    if pool.open_replicas and pool.idle_since_us != NO_TIME:
        heap_push(&s.timeline.idle_pools, pool.idle_since_us + environment.idle_ttl_us, pool.order, pool_id)
    if pool.open_replicas > environment.first_replicas and pool.idle.size:
        heap_push(&s.timeline.shrinking_pools, first_key(&pool.idle) + environment.idle_ttl_us, pool.order, pool_id)
    return 0


cdef int32_t find_or_add_pool(Core* s, int32_t demand_id, int32_t cluster) except -1 nogil:
    """Return the pool on a cluster of a demand's environment. The caller must give a new one replicas."""
    cdef int32_t environment_id = demand_at(s, demand_id).environment, last = NONE
    cdef int32_t pool_id = environment_at(s, environment_id).first_pool
    cdef Replica replica
    while pool_id != NONE:
        if pool_at(s, pool_id).cluster == cluster:
            return pool_id
        last, pool_id = pool_id, pool_at(s, pool_id).next
    pool_id = slab_alloc(&s.tables.pools)
    s.timeline.last_pool_order += 1
    pool_at(s, pool_id)[0] = WarmPool(
        next=NONE, environment=environment_id, cluster=cluster, demand=demand_id, first_replica=NONE, last_replica=NONE,
        replica_count=0, open_replicas=0, idle_position=NONE, shrink_position=NONE,
        vacant=Heap(NULL, 0, 0, &s.tables.replicas, <char*>&replica.vacant_position - <char*>&replica),
        idle=Heap(NULL, 0, 0, &s.tables.replicas, <char*>&replica.idle_position - <char*>&replica),
        busy=0, parents=0, last_grant=0, order=s.timeline.last_pool_order, idle_since_us=NO_TIME,
    )
    (&environment_at(s, environment_id).first_pool if last == NONE else &pool_at(s, last).next)[0] = pool_id
    demand_at(s, demand_id).refcount += 1
    cluster_at(s, cluster).pools += 1
    return pool_id


cdef void _remove_pool(Core* s, int32_t pool_id) noexcept nogil:
    cdef WarmPool* pool = pool_at(s, pool_id)
    cdef int32_t* link = &environment_at(s, pool.environment).first_pool
    while link[0] != pool_id:
        link = &pool_at(s, link[0]).next
    link[0] = pool.next
    demand_at(s, pool.demand).refcount -= 1
    cluster_at(s, pool.cluster).pools -= 1
    close_pool(pool)
    slab_free(&s.tables.pools, pool_id)


cdef int32_t grow_pool(Core* s, int32_t pool_id, const Action* action, const Choice* choice) except -1 nogil:
    """Add the replicas that an action brings, and return the first. A pool with no open one gets its minimum."""
    cdef WarmPool* pool = pool_at(s, pool_id)
    cdef const InternedEnvironment* environment = environment_at(s, pool.environment)
    cdef GangCursor cursors[MAX_POD_SETS]
    cdef Slab* pods = &s.scratch.replica_pods
    cdef bint is_start = pool.open_replicas == 0
    cdef int32_t _, replica_id, first = NONE
    memset(cursors, 0, sizeof(cursors))
    pool.last_grant += 1
    for _ in range(environment.first_replicas if is_start else 1):
        take_replicas_pods(replica_demand(s, pool), choice.assignments, cursors, pods)
        replica_id = add_replica(s, pool_id, lowest_free_number(s, pool), action.queue, choice.models, pods)
        replica_at(s, replica_id).brought_by = action.seq
        first = replica_id if first == NONE else first
    if is_start:
        refresh_eligibility(s, environment.first_class, OF_ENVIRONMENT)
    return first


cdef int count_in_pool(Core* s, const ActionExtra* seat, int32_t change) except -1 nogil:
    """Add to the actions in a pool and in one of its replicas, and start or stop their idle timers."""
    cdef WarmPool* pool = pool_at(s, seat.pool)
    cdef Replica* replica = replica_at(s, seat.replica)
    if environment_at(s, pool.environment).shrinks and 0 in (replica.busy, replica.busy + change):
        replica.idle_since_us = s.clock.now_us
        mark_pools_dirty(s)
    if 0 in (pool.busy, pool.busy + change):
        pool.idle_since_us = NO_TIME if change > 0 else s.clock.now_us
        mark_pools_dirty(s)
    pool.busy += change
    replica.busy += change
    index_replica(s, pool, seat.replica)
    return set_pool_timers(s, seat.pool)


cdef int close_replica(Core* s, int32_t pool_id, int32_t replica_id) except -1 nogil:
    """Have an open replica take no more actions."""
    cdef WarmPool* pool = pool_at(s, pool_id)
    replica_at(s, replica_id).is_closed = True
    pool.open_replicas -= 1
    index_replica(s, pool, replica_id)
    mark_pools_dirty(s)
    if pool.open_replicas == 0:
        refresh_eligibility(s, environment_at(s, pool.environment).first_class, OF_ENVIRONMENT)
    return set_pool_timers(s, pool_id)


cdef int drop_replica(Core* s, int32_t pool_id, int32_t replica_id) except -1 nogil:
    """Remove a replica that runs nothing, and with the last one its pool."""
    if not replica_at(s, replica_id).is_closed:
        close_replica(s, pool_id, replica_id)
    remove_replica(s, pool_at(s, pool_id), replica_id)
    if pool_at(s, pool_id).replica_count == 0:
        _remove_pool(s, pool_id)
    return 0


cdef int take_back_replicas(Core* s, int32_t pool_id, int64_t grant) except -1 nogil:
    """Undo what a rolled-back action brought, unless the pool has grown since, or any of that is in use or closed."""
    cdef const Replica* replica
    cdef int32_t next, replica_id = pool_at(s, pool_id).last_replica
    while replica_id != NONE:
        replica = replica_at(s, replica_id)
        if replica.grant > grant or (replica.grant == grant and (replica.busy or replica.is_closed)):
            return 0
        replica_id = replica.previous
    next = pool_at(s, pool_id).first_replica
    while next != NONE:
        replica_id, next = next, replica_at(s, next).next
        if replica_at(s, replica_id).grant == grant:
            drop_replica(s, pool_id, replica_id)
    return 0


cdef inline int _give_up(Core* s, int32_t pool_id, int32_t replica_id) except -1 nogil:
    if s.settings.confirms_releases:
        return close_replica(s, pool_id, replica_id)
    return drop_replica(s, pool_id, replica_id)


cdef int _release_pool(Core* s, int32_t pool_id) except -1 nogil:
    cdef int32_t replica_id, next = pool_at(s, pool_id).first_replica
    report_given_up(&s.outbox.released, pool_at(s, pool_id), NONE)
    while next != NONE:
        replica_id, next = next, replica_at(s, next).next
        if not replica_at(s, replica_id).is_closed:
            _give_up(s, pool_id, replica_id)
    return 0


cdef int _shrink_pool(Core* s, int32_t pool_id) except -1 nogil:
    cdef int32_t replica_id = pool_at(s, pool_id).idle.entries[0].id
    report_given_up(&s.outbox.shrunk, pool_at(s, pool_id), replica_at(s, replica_id).number)
    return _give_up(s, pool_id, replica_id)


cdef inline int64_t next_pool_timer(const Core* s) noexcept nogil:
    return min(first_key(&s.timeline.idle_pools), first_key(&s.timeline.shrinking_pools))


cdef inline int give_up_idle_replicas(Core* s) except -1 nogil:
    """Release the pools that have been idle for their `idle_ttl`, and then shrink the others."""
    while first_key(&s.timeline.idle_pools) <= s.clock.now_us:
        _release_pool(s, s.timeline.idle_pools.entries[0].id)
    while first_key(&s.timeline.shrinking_pools) <= s.clock.now_us:
        _shrink_pool(s, s.timeline.shrinking_pools.entries[0].id)
    return 0
