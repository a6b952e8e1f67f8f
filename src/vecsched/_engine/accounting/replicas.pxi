# The replicas of a warm pool: their charges, their numbers and their seats. `warm_pools.pxi` keeps the pool's timers.
#
# A replica is *open* while it takes new actions. A closed one stays charged, and keeps its number, until it is dropped.
# Invariant: a pool's `vacant` heap has its open replicas that have a free seat. If its environment shrinks, its `idle`
# heap has those that run nothing.

cdef int _charge_replica(Core* s, const WarmPool* pool, const Replica* replica, int32_t sign) except -1 nogil:
    cdef Charge charge = charge_of_replica(s, pool, replica)
    apply_charge(s, &charge, sign, NEVER)
    if pool.parents:
        pin_charge(s, &charge, sign)
    queue_at(s, replica.queue).counts.refcount += sign
    mark_pools_dirty(s)
    return record_shares_from(s, replica.queue)


cdef int index_replica(Core* s, WarmPool* pool, int32_t replica_id) except -1 nogil:
    """Put a replica in those of its pool's heaps that it belongs in, and take it out of the others."""
    cdef const InternedEnvironment* environment = environment_at(s, pool.environment)
    cdef Replica* replica = replica_at(s, replica_id)
    if replica.is_closed or replica.busy >= environment.concurrency:
        heap_discard(&pool.vacant, &replica.vacant_position)
    elif replica.vacant_position == NONE:
        heap_push(&pool.vacant, replica.number, 0, replica_id)
    heap_discard(&pool.idle, &replica.idle_position)
    if environment.shrinks and not (replica.is_closed or replica.busy):
        heap_push(&pool.idle, replica.idle_since_us, -<int64_t>replica.number, replica_id)
    return 0


cdef int32_t lowest_free_number(const Core* s, const WarmPool* pool) noexcept nogil:
    cdef int32_t number = 0, at = pool.first_replica
    if at == NONE or replica_at(s, pool.last_replica).number == pool.replica_count - 1:
        return pool.replica_count
    while replica_at(s, at).number == number:
        number, at = number + 1, replica_at(s, at).next
    return number


cdef int32_t add_replica(
    Core* s, int32_t pool_id, int32_t number, int32_t queue, const int16_t* models, const Slab* pods
) except -1 nogil:
    """Add an open and idle replica to a pool's latest grant, and charge it."""
    cdef int32_t replica_id = slab_alloc(&s.tables.replicas)
    cdef WarmPool* pool = pool_at(s, pool_id)
    cdef Replica* replica = replica_at(s, replica_id)
    replica.previous, replica.next = pool.last_replica, NONE
    while replica.previous != NONE and replica_at(s, replica.previous).number > number:
        replica.previous, replica.next = replica_at(s, replica.previous).previous, replica.previous
    (&pool.first_replica if replica.previous == NONE else &replica_at(s, replica.previous).next)[0] = replica_id
    (&pool.last_replica if replica.next == NONE else &replica_at(s, replica.next).previous)[0] = replica_id
    replica.number, replica.queue, replica.assignments = number, queue, keep_assignments(s, pods)
    replica.vacant_position, replica.idle_position, replica.is_closed, replica.busy = NONE, NONE, False, 0
    replica.grant, replica.brought_by, replica.idle_since_us = pool.last_grant, NONE, s.clock.now_us
    memcpy(replica.models, models, replica_demand(s, pool).gpu_set_count * sizeof(int16_t))
    pool.replica_count += 1
    pool.open_replicas += 1
    _charge_replica(s, pool, replica, 1)
    index_replica(s, pool, replica_id)
    return replica_id


cdef int remove_replica(Core* s, WarmPool* pool, int32_t replica_id) except -1 nogil:
    """Free a closed replica that runs nothing, and give back its charge."""
    cdef Replica* replica = replica_at(s, replica_id)
    _charge_replica(s, pool, replica, -1)
    (&pool.first_replica if replica.previous == NONE else &replica_at(s, replica.previous).next)[0] = replica.next
    (&pool.last_replica if replica.next == NONE else &replica_at(s, replica.next).previous)[0] = replica.previous
    pool.replica_count -= 1
    free_assignments(s, &replica.assignments)
    slab_free(&s.tables.replicas, replica_id)
    return 0


# How far the pods of one pod set of a gang have been shared out among its replicas.
cdef struct GangCursor:
    int32_t at  # in the gang's assignments
    int32_t taken  # of the pods of that assignment


cdef int take_replicas_pods(
    const InternedDemand* replica, const Slab* gang, GangCursor* cursors, Slab* out
) except -1 nogil:
    """Write the next replica's share of a gang's assignments: the next pods of each pod set, in their order."""
    cdef const PodAssignment* assignment
    cdef GangCursor* cursor
    cdef int32_t plan, pods, wanted, at
    out.used = 0
    for plan in range(replica.plan_count if gang.used else 0):
        cursor, wanted = &cursors[plan], <int32_t>replica.plans[plan].count
        while wanted:
            assignment = assignments_in(gang) + cursor.at
            if assignment.plan != plan or cursor.taken == assignment.pods:
                cursor.at, cursor.taken = cursor.at + 1, 0
                continue
            pods, at = min(wanted, assignment.pods - cursor.taken), slab_extend(out, 1)
            assignments_in(out)[at] = PodAssignment(NONE, assignment.node, plan, pods)
            cursor.taken, wanted = cursor.taken + pods, wanted - pods
    return 0
