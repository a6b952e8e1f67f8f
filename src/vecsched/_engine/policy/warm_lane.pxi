# The warm lane. An action whose environment has a pool needs only a vacancy in it and a slot, so it does not wait
# behind its queue's head. An overdue head is the exception: the pools that stand in its way drain for it.

cdef enum:
    _REFUSALS_BEFORE_SURVEY = 8  # after which it is cheaper to look at every pool than at more classes


cdef bint _has_shared_reservation(const Core* s, int32_t holder, int32_t cluster) noexcept nogil:
    cdef int32_t at = cluster_at(s, cluster).last_reservation
    while at != NONE and (reservation_at(s, at).queue != holder or reservation_at(s, at).later_head):
        at = reservation_at(s, at).earlier
    return at != NONE


cdef bint _uses_quota_of(const Core* s, const WarmPool* pool, int32_t queue) noexcept nogil:
    cdef int32_t replica_id = pool.first_replica
    while replica_id != NONE and root_of(s, replica_at(s, replica_id).queue) != root_of(s, queue):
        replica_id = replica_at(s, replica_id).next
    return replica_id != NONE


cdef inline int64_t _age_for_draining(const Core* s, const Action* action) noexcept nogil:
    """An action does not pass the first of its class, so it counts as no older than that one."""
    if action.class_id == NONE:
        return age_of(s, action)
    return max(age_of(s, action), age_of(s, action_at(s, class_at(s, action.class_id).actions.first)))


cdef int32_t pool_drains_for(const Core* s, const Action* action, const WarmPool* pool) noexcept nogil:
    """Return the queue whose overdue head keeps an action out of a pool, its own before any other, or NONE."""
    cdef PlacementRequest request = request_for(s, action, HONOR_ALL)
    cdef const Action* head
    cdef int32_t holder, found = NONE
    for holder in ints(&s.reservations.overdue_queues)[:s.reservations.overdue_queues.used]:
        if not honors_first_head(s, &request, holder):
            continue
        head = action_at(s, queue_at(s, holder).head.action)
        if is_ahead_of(action, head) if holder == action.queue else _age_for_draining(s, action) < age_of(s, head):
            continue
        if holder == action.queue:
            return holder
        if found == NONE and (_has_shared_reservation(s, holder, pool.cluster) or _uses_quota_of(s, pool, holder)):
            found = holder
    return found


cdef inline bint _may_enter(const Core* s, const Action* action, const WarmPool* pool) noexcept nogil:
    return available_on(s, pool.cluster)[SLOTS] > 0 and pool_drains_for(s, action, pool) == NONE


cdef Seat seat_for(Core* s, const Action* action, PlacementRequest* growth, Choice* choice) noexcept nogil:
    """Return where a warm action can go now, with NONE for the pool if nowhere. If that must grow, write how."""
    cdef const InternedDemand* demand = demand_of(s, action)
    cdef const WarmPool* pool
    cdef int32_t replica_id
    if remaining_of(s, action.queue)[SLOTS] < 1:
        return Seat(NONE, NONE)
    growth[0] = request_for(s, action, HONOR_ALL)
    # 1. A pool that has a vacancy.
    cdef int32_t pool_id = next_pool(s, demand, action.queue, NONE)
    while pool_id != NONE:
        pool = pool_at(s, pool_id)
        replica_id = find_seat(s, pool, demand, NOW)
        if replica_id != NONE and _may_enter(s, action, pool):
            begin_choice(s, choice, pool.cluster)
            return Seat(pool_id, replica_id)
        pool_id = next_pool(s, demand, action.queue, pool_id)
    # 2. A pool for which the gate admits one more replica.
    if not growth.is_exempt and takes_heads_place(s, action):
        return Seat(NONE, NONE)
    growth.demand = demand_at(s, demand.replica)
    pool_id = next_pool(s, demand, action.queue, NONE)
    while pool_id != NONE:
        pool = pool_at(s, pool_id)
        growth.only_cluster = pool.cluster
        if is_below_maximum(s, pool) and not has_vacancy(s, pool, demand):
            if _may_enter(s, action, pool) and choose(s, growth, choice):
                break
        pool_id = next_pool(s, demand, action.queue, pool_id)
    return Seat(pool_id, NONE)


cdef inline const InternedDemand* demand_to_enter(
    const Core* s, const InternedDemand* demand, const WarmPool* pool
) noexcept nogil:
    """Return what entering a pool takes: a slot if it has a vacancy, and otherwise a replica too."""
    if has_vacancy(s, pool, demand):
        return of_any_kind(demand_at(s, s.settings.empty_demand))
    return demand_at(s, demand.replica)


cdef inline bint takes_more(const Core* s, const WarmPool* pool, const InternedDemand* demand) noexcept nogil:
    return is_below_maximum(s, pool) or has_vacancy(s, pool, demand)


cdef bint _any_pool_takes_more(const Core* s, int32_t queue) noexcept nogil:
    """Tell whether any waiting action might get into any pool."""
    cdef const WarmPool* pool
    cdef const InternedDemand* demand
    cdef int32_t pool_id
    if remaining_of(s, queue)[SLOTS] < 1:
        return False
    for pool_id in range(s.tables.pools.used):
        pool = pool_at(s, pool_id)
        if pool.environment == NONE or pool.open_replicas == 0:
            continue
        if environment_at(s, pool.environment).first_class != NONE and (pool.vacant.size or is_below_maximum(s, pool)):
            demand = replica_demand(s, pool)
            if pool.vacant.size:
                demand = demand_at(s, s.settings.empty_demand)
            if has_total(available_on(s, pool.cluster), demand, active_predicate(s, demand)):
                return True
    return False


cdef inline bint warm_lane_goes_first(const Core* s, const QueueState* q) noexcept nogil:
    if not (q.turn.warm_left and q.turn.ordinary_left):
        return q.turn.warm_left
    if q.turn.phase == FINDING_HEADS:
        return False
    # An overdue head must first be found again, so that pools drain for it.
    return q.turn.warm_next and (q.turn.phase != AT_FRONT or not is_overdue(s, q))


cdef bint serve_warm_lane(Core* s, int32_t queue) except -1 nogil:
    """Take one step for the next warm action of a queue that can start. Return False if there is none."""
    cdef QueueState* q = queue_at(s, queue)
    cdef Choice choice
    cdef PlacementRequest growth
    cdef Seat seat
    cdef int32_t refusals = 0, action_id = next_eligible(s, q, WARM, q.turn.warm_cursor)
    while action_id != NONE and not scorer_failed(s):
        seat = seat_for(s, action_at(s, action_id), &growth, &choice)
        if seat.pool != NONE and seat.replica == NONE:
            # A new replica takes capacity, to which an ordinary action that is ahead of it has the first right.
            if q.turn.ordinary_left and q.turn.phase == AT_FRONT:
                if is_ahead_of(action_at(s, q.turn.next), action_at(s, action_id)):
                    consider_action(s, q.turn.next)
                    return True
        q.turn.warm_cursor = queue_order(action_at(s, action_id))
        if seat.pool != NONE:
            start_in_pool(s, action_id, seat, &growth, &choice)
            set_next_lane(s, queue, False)
            return True
        refusals += 1
        if refusals == _REFUSALS_BEFORE_SURVEY and not _any_pool_takes_more(s, queue):
            break
        action_id = next_eligible(s, q, WARM, q.turn.warm_cursor)
    return False
