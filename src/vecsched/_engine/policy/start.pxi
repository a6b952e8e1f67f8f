# Starts an action that the gate has admitted.

# Where an action of an environment goes. A pool or a replica that it has yet to bring is NONE.
cdef struct Seat:
    int32_t pool, replica


cdef inline int set_next_lane(Core* s, int32_t queue, bint is_warm_lane) except -1 nogil:
    """Say which of a queue's two lanes goes next. They take turns, so that neither starves the other."""
    if queue_at(s, queue).turn.warm_next != is_warm_lane:
        queue_at(s, queue).turn.warm_next = is_warm_lane
        mark_quota_dirty(s, queue)
    return 0


cdef inline int leave_queue(Core* s, int32_t action_id) except -1 nogil:
    cdef Action* action = action_at(s, action_id)
    cdef const Head* head = &queue_at(s, action.queue).head
    if head.action == action_id:
        ensure_extra(s, action).as_head = head.state
    return dequeue(s, action_id)


cdef inline int _launch(
    Core* s, int32_t action_id, const PlacementRequest* request, const Choice* choice
) except -1 nogil:
    begin_attempt(s, action_id, request.demand, choice)
    cdef bint may_be_reserved = (
        cluster_at(s, choice.cluster).last_reservation != NONE
        or may_have_own_reservation(queue_at(s, request.queue))
    )
    if request.honor and may_be_reserved:
        shrink_spares(s, request, choice)
    return 0


cdef int start_in_pool(
    Core* s, int32_t action_id, Seat seat, const PlacementRequest* request, const Choice* choice
) except -1 nogil:
    """Start an action of an environment. With no pool it starts one, and with no replica it brings one."""
    cdef Action* action = action_at(s, action_id)
    cdef const InternedEnvironment* environment = environment_at(s, demand_of(s, action).environment)
    cdef PlacementRequest brought = request[0]
    ensure_extra(s, action)
    leave_queue(s, action_id)
    # New vacancies may let actions start in queues that have already been served.
    if seat.pool == NONE:
        seat.pool = find_or_add_pool(s, action.demand, choice.cluster)
        action.flags |= STARTED_POOL
        s.reservations.restart = environment.first_class != NONE
    elif seat.replica == NONE:
        action.flags |= GREW_POOL
        s.reservations.restart = environment.first_class != NONE and environment.concurrency > 1
    else:
        brought.demand, brought.honor = demand_at(s, s.settings.empty_demand), HONOR_NONE
    if seat.replica == NONE:
        seat.replica = grow_pool(s, seat.pool, action, choice)
    extra_at(s, action.extra).pool, extra_at(s, action.extra).replica = seat.pool, seat.replica
    return _launch(s, action_id, &brought, choice)


cdef int start_action(
    Core* s, int32_t action_id, const PlacementRequest* request, const Choice* choice
) except -1 nogil:
    """Start an action of the ordinary lane."""
    set_next_lane(s, request.queue, True)
    if request.demand.environment != NONE:
        return start_in_pool(s, action_id, Seat(NONE, NONE), request, choice)
    leave_queue(s, action_id)
    return _launch(s, action_id, request, choice)
