# Starts an action that the gate has admitted.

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
    Core* s, int32_t action_id, int32_t pool_id, const PlacementRequest* request, const Choice* choice
) except -1 nogil:
    """Start an action of an environment. With no pool it starts one, and to a full pool it brings a replica."""
    cdef Action* action = action_at(s, action_id)
    cdef const InternedEnvironment* environment = environment_at(s, demand_of(s, action).environment)
    cdef PlacementRequest brought = request[0]
    ensure_extra(s, action)
    leave_queue(s, action_id)
    # New vacancies may let actions start in queues that have already been served.
    if pool_id == NONE:
        pool_id = start_pool(s, action.demand, action.queue, choice)
        action.flags |= STARTED_POOL
        s.reservations.restart = environment.first_class != NONE
    elif not has_vacancy(s, pool_at(s, pool_id)):
        grow_pool(s, pool_id, demand_of(s, action).replica, action.queue, choice)
        action.flags |= GREW_POOL
        s.reservations.restart = environment.first_class != NONE and environment.concurrency > 1
    else:
        brought.demand, brought.honor = of_any_kind(demand_at(s, s.settings.empty_demand)), HONOR_NONE
    if action.flags & (STARTED_POOL | GREW_POOL):
        grant_at(s, pool_at(s, pool_id).last_grant).brought_by = action.seq
    extra_at(s, action.extra).pool = pool_id
    return _launch(s, action_id, &brought, choice)


cdef int start_action(
    Core* s, int32_t action_id, const PlacementRequest* request, const Choice* choice
) except -1 nogil:
    """Start an action of the ordinary lane."""
    set_next_lane(s, request.queue, True)
    if request.demand.environment != NONE:
        return start_in_pool(s, action_id, NONE, request, choice)
    leave_queue(s, action_id)
    return _launch(s, action_id, request, choice)
