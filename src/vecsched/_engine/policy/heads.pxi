# The front of a queue. Each action in turn starts, is skipped, is nominated, or becomes the head, which ends the walk.


cdef inline void stop_exempting_children(Core* s) noexcept nogil:
    s.reservations.exempts_children = False


cdef int _reserve_for_first_head(Core* s, int32_t queue, bint is_in_tick) except -1 nogil:
    cdef QueueState* q = queue_at(s, queue)
    cdef const Action* head = action_at(s, q.head.action)
    cdef UsableClusters usable
    q.head.is_found, q.head.mode = True, mode_of(s, q, &q.head)
    q.head.needs_run = eligibility_of_run(s, q, run_of(head)) == NEEDS_NEW_RUN
    if q.head.mode == GREEDY:
        return 0
    list_usable(s, demand_of(s, head), queue, &s.scratch.head_clusters, &usable)
    if is_in_tick and s.timeline.parents and not s.reservations.exempts_children:
        # Parents end only after their children, so children must pass this head and those already served.
        if needs_a_parent_to_end(s, demand_of(s, head), queue, usable.clusters):
            s.reservations.exempts_children = s.reservations.restart = True
            return 0
    return reserve_for_head(s, queue, &q.head, &usable)


cdef int _make_head(Core* s, int32_t action_id) except -1 nogil:
    cdef int32_t queue = action_at(s, action_id).queue
    cdef QueueState* q = queue_at(s, queue)
    cdef Head* known = find_head(s, queue, action_id)
    if known == NULL:
        remember_head(s, action_id, HeadState(s.clock.now_us, NO_TIME, NONE))
    elif known.is_later:
        remember_head(s, action_id, known.state)
        clear_head(s, queue, known)
    classify_fresh(s, q)
    q.turn.phase = FINDING_HEADS
    return _reserve_for_first_head(s, queue, True)


cdef inline int consider_action(Core* s, int32_t action_id) except -1 nogil:
    """Start the action at the front of a queue, skip it, evict for it, or make it the head."""
    cdef const Action* action = action_at(s, action_id)
    cdef const QueueState* q = queue_at(s, action.queue)
    cdef PlacementRequest request = request_for(s, action, HONOR_OTHERS)
    cdef Choice choice
    if q.config.has_run_caps and (q.config.run_concurrency == 0 or not is_within_run_caps(s, action)):
        return classify(s, action_id)
    if choose(s, &request, &choice):
        return start_action(s, action_id, &request, &choice)
    if scorer_failed(s):
        return 0
    if action.class_id == NONE:
        classify(s, action_id)
    if class_at(s, action.class_id).inadmissible_reason != NO_REASON:
        return 0
    if might_preempt(s, action) and preempt_for(s, action_id, False):
        return 0
    return _make_head(s, action_id)


cdef int restore_reservations(Core* s, int32_t queue) except -1 nogil:
    """Work out the reservations of a queue's restored heads, so that `explain` knows them before the first tick."""
    cdef QueueState* q = queue_at(s, queue)
    cdef const Action* head = action_at(s, q.head.action)
    cdef HeadState state = q.head.state
    q.backfill.cutoff = after_all()
    if skip_reason(s, head) == NO_REASON and not is_warm(s, demand_of(s, head), queue):
        _reserve_for_first_head(s, queue, False)
        q.head.state = state
    return restore_later_heads(s, queue)
