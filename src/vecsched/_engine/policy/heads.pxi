# The front of a queue. Each action in turn starts, is skipped, or becomes the head, which ends the walk.

cdef inline void stop_exempting_children(Core* s) noexcept nogil:
    s.reservations.exempts_children = False


cdef inline int32_t _mode_of(const Core* s, const QueueState* q) noexcept nogil:
    cdef int32_t mode = q.config.policy.head_mode
    return STRICT if mode == GREEDY and is_overdue(s, q) else mode


cdef int _act_for_head(Core* s, int32_t queue, bint is_in_tick) except -1 nogil:
    """Preempt and reserve for a queue's head. Outside a tick, only reserve."""
    cdef QueueState* q = queue_at(s, queue)
    cdef const Action* head = action_at(s, q.head.action)
    cdef const InternedDemand* demand = demand_of(s, head)
    cdef UsableClusters usable
    cdef bint may_preempt = is_in_tick and q.config.preempts and s.settings.gate == GATE_ENFORCE
    q.head.mode = _mode_of(s, q)
    q.head.needs_run = eligibility_of_run(s, q, run_of(head)) == NEEDS_NEW_RUN
    if not head.flags & NOMINATED and (may_preempt or q.head.mode != GREEDY):
        list_usable(s, demand, queue, &s.scratch.head_clusters, &usable)
        if may_preempt:
            preempt_for(s, q.head.action, &usable)
    if head.flags & NOMINATED:
        return reserve_for_nominee(s, queue)
    if q.head.mode == GREEDY:
        return 0
    if is_in_tick and s.timeline.parents and not s.reservations.exempts_children:
        # Parents end only after their children, so children must pass this head and those already served.
        if needs_a_parent_to_end(s, demand, queue, usable.clusters):
            s.reservations.exempts_children = s.reservations.restart = True
            return 0
    return reserve_for_head(s, queue, &usable)


cdef int _make_head(Core* s, int32_t action_id) except -1 nogil:
    cdef int32_t queue = action_at(s, action_id).queue
    cdef QueueState* q = queue_at(s, queue)
    if q.head.action != action_id:
        remember_head(s, action_id, HeadState(s.clock.now_us, NO_TIME, NONE))
    classify_fresh(s, q)
    q.turn.head_blocked = True
    _act_for_head(s, queue, True)
    return 0 if s.reservations.restart else begin_backfill(s, queue)


cdef inline int consider_action(Core* s, int32_t action_id) except -1 nogil:
    """Start the action at the front of a queue, skip it, or make it the head."""
    cdef const Action* action = action_at(s, action_id)
    cdef const QueueState* q = queue_at(s, action.queue)
    cdef PlacementRequest request = request_for(s, action, HONOR_OTHERS)
    cdef Choice choice
    if q.config.has_run_caps and (q.config.run_concurrency == 0 or not is_within_run_caps(s, action)):
        return classify(s, action_id)
    if not action.flags & NOMINATED and choose(s, &request, &choice):
        return start_action(s, action_id, &request, &choice)
    if scorer_failed(s):
        return 0
    if action.class_id == NONE:
        classify(s, action_id)
    if class_at(s, action.class_id).inadmissible_reason == NO_REASON:
        _make_head(s, action_id)
    return 0


cdef int restore_reservation(Core* s, int32_t queue) except -1 nogil:
    """Work out the reservation of a restored head, so that `explain` knows it before the first tick."""
    cdef QueueState* q = queue_at(s, queue)
    cdef const Action* head = action_at(s, q.head.action)
    cdef HeadState state = q.head.state
    q.backfill.cutoff = after_all()
    if skip_reason(s, head) == NO_REASON and not is_warm(s, demand_of(s, head), queue):
        _act_for_head(s, queue, False)
        q.head.state = state
    return 0
