# Queues of one priority take turns, one placement at a time, in the order of `fleet/queue_order.pxi`.

cdef inline void _find_next(const Core* s, QueueState* q) noexcept nogil:
    """Find the first action of the ordinary lane that is not known to be skipped."""
    cdef int32_t next = first_eligible(s, q, IN_ORDER, before_all()), fresh = q.backlog.fresh.first
    if next == NONE or (fresh != NONE and is_ahead_of(action_at(s, fresh), action_at(s, next))):
        next = fresh
    q.turn.next, q.turn.ordinary_left = next, next != NONE


cdef inline Entry _turn_key(const Core* s, int32_t queue) noexcept nogil:
    cdef const QueueState* q = queue_at(s, queue)
    cdef int64_t seq = NEVER if q.turn.next == NONE else action_at(s, q.turn.next).seq
    cdef int32_t warm = first_eligible(s, q, WARM, before_all())
    return serving_key(s, queue, seq if warm == NONE else min(seq, action_at(s, warm).seq))


cdef inline int join_turns(Core* s, int32_t queue) except -1 nogil:
    cdef QueueState* q = queue_at(s, queue)
    q.turn.warm_left, q.turn.warm_cursor = q.backlog.trees[WARM] != NONE, before_all()
    if q.turn.warm_left:
        classify_fresh(s, q)  # so that the queue does not get its age from an action that will be skipped
    _find_next(s, q)
    if q.turn.ordinary_left or q.turn.warm_left:
        loser_tree_add(&s.tick.turns, _turn_key(s, queue))
    return 0


cdef inline void end_turn(Core* s, int32_t queue) noexcept nogil:
    """Give the queue whose turn it was its new place among its equals, or retire it if it has nothing left."""
    cdef QueueState* q = queue_at(s, queue)
    if not q.turn.head_blocked:
        _find_next(s, q)
    if not (q.turn.ordinary_left or q.turn.warm_left):
        loser_tree_retire(&s.tick.turns)
    elif s.tick.turns.remaining > 1:
        loser_tree_replay(&s.tick.turns, _turn_key(s, queue))


cdef int take_turn(Core* s, int32_t queue) except -1 nogil:
    """Let a queue take one step, which starts at most one action."""
    cdef QueueState* q = queue_at(s, queue)
    if warm_lane_goes_first(s, q):
        q.turn.warm_left = serve_warm_lane(s, queue)
    elif q.turn.head_blocked:
        q.turn.ordinary_left = start_next_candidate(s, queue)
    else:
        consider_action(s, q.turn.next)
    return 0
