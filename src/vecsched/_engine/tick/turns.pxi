# Queues of one priority take turns, one placement at a time, in the order of `fleet/queue_order.pxi`.
#
# Each tenant that takes part in ordering has a heap of the entrants directly under it, and the entrants at the top are
# in a tournament. A turn changes only the keys on the path of the queue that took it.


cdef inline bint is_cut_short(const Core* s) noexcept nogil:
    return scorer_failed(s) | (s.outbox.placed.used >= s.tick.max_placements)


cdef inline void _find_next(const Core* s, QueueState* q) noexcept nogil:
    """Find the first action of the ordinary lane that is not known to be skipped."""
    cdef int32_t next = first_eligible(s, q, IN_ORDER), fresh = q.backlog.fresh.first
    if next == NONE or (fresh != NONE and is_ahead_of(action_at(s, fresh), action_at(s, next))):
        next = fresh
    q.turn.next, q.turn.ordinary_left = next, next != NONE


cdef inline Entry _queue_key(const Core* s, int32_t queue) noexcept nogil:
    cdef const QueueState* q = queue_at(s, queue)
    cdef int64_t age = NEVER if q.turn.next == NONE else age_of(s, action_at(s, q.turn.next))
    cdef int32_t warm = first_eligible(s, q, WARM)
    return serving_key(s, queue, queue, age if warm == NONE else min(age, age_of(s, action_at(s, warm))))


cdef inline int32_t next_queue_under(const Core* s, int32_t quota_id) noexcept nogil:
    while quota_at(s, quota_id).takes_turns:
        quota_id = quota_at(s, quota_id).entrants.entries[0].id
    return quota_id


cdef Entry _tenant_key(const Core* s, int32_t tenant) noexcept nogil:
    return serving_key(s, tenant, next_queue_under(s, tenant), quota_at(s, tenant).entrants.entries[0].tiebreak)


cdef inline int _enter(Core* s, Entry entry) except -1 nogil:
    cdef int32_t above, depth = 0, tenant = ordering_parent(s, entry.id)
    if tenant == NONE:
        return loser_tree_add(&s.tick.turns, entry)
    if quota_at(s, tenant).joined != s.tick.tournaments:
        quota_at(s, tenant).joined, quota_at(s, tenant).entrants.size, above = s.tick.tournaments, 0, tenant
        while above != NONE:
            above, depth = tenant_of(s, above), depth + 1
        heap_push(&s.tick.joining_tenants, -depth, 0, tenant)
    return heap_push(&quota_at(s, tenant).entrants, entry.key, entry.tiebreak, entry.id)


cdef inline int begin_turns(Core* s, Heap* by_priority) except -1 nogil:
    """Enter the queues of the highest priority in a heap in a new tournament, and take them out of the heap."""
    cdef int64_t priority = first_key(by_priority)
    cdef QueueState* q
    cdef int32_t queue
    loser_tree_clear(&s.tick.turns)
    s.tick.tournaments += 1
    s.tick.any_overdue_with_half_life = by_priority.entries[0].tiebreak == 0
    while first_key(by_priority) == priority:
        queue = heap_pop(by_priority)
        q = queue_at(s, queue)
        q.turn.warm_left, q.turn.warm_cursor = q.backlog.trees[WARM] != NONE, before_all()
        if q.backlog.trees[IN_ORDER] != NONE or ordering_parent(s, queue) != NONE:
            classify_fresh(s, q)  # so that no queue or tenant gets its age from an action that will be skipped
        _find_next(s, q)
        if q.turn.ordinary_left or q.turn.warm_left:
            _enter(s, _queue_key(s, queue))
    # A tenant's key depends on its entrants, so the deepest join first.
    while s.tick.joining_tenants.size:
        _enter(s, _tenant_key(s, heap_pop(&s.tick.joining_tenants)))
    return loser_tree_build(&s.tick.turns)


cdef inline int add_by_priority(Core* s, Heap* by_priority, int32_t queue) except -1 nogil:
    """Add a queue for `begin_turns`. Within a priority, one that is overdue and has a half-life is on top."""
    cdef const QueueState* q = queue_at(s, queue)
    cdef bint is_on_top = is_overdue(s, q) and quota_at(s, queue).past.half_life_us != 0
    return heap_push(by_priority, -<int64_t>q.config.priority, not is_on_top, queue)


cdef inline void end_turn(Core* s, int32_t queue) noexcept nogil:
    """Give the queue whose turn it was, and the tenants above it, their new places. Retire what has nothing left."""
    cdef QueueState* q = queue_at(s, queue)
    cdef int32_t tenant = ordering_parent(s, queue)
    cdef Heap* entrants
    cdef Entry entry
    if q.turn.phase == AT_FRONT:
        _find_next(s, q)
    cdef bint stays = q.turn.ordinary_left or q.turn.warm_left
    if stays and tenant == NONE and s.tick.turns.remaining == 1:
        return
    if stays:
        entry = _queue_key(s, queue)
    while tenant != NONE:
        entrants = &quota_at(s, tenant).entrants
        if stays:
            heap_replace(entrants, 0, entry)
        else:
            heap_pop(entrants)
        stays = entrants.size > 0
        if stays:
            entry = _tenant_key(s, tenant)
        tenant = ordering_parent(s, tenant)
    if stays:
        loser_tree_replay(&s.tick.turns, entry)
    else:
        loser_tree_retire(&s.tick.turns)


cdef int take_turn(Core* s, int32_t queue) except -1 nogil:
    """Let a queue take one step, which starts at most one action."""
    cdef QueueState* q = queue_at(s, queue)
    if warm_lane_goes_first(s, q):
        q.turn.warm_left = serve_warm_lane(s, queue)
    elif q.turn.phase == AT_FRONT:
        consider_action(s, q.turn.next)
    elif q.turn.phase == FINDING_HEADS:
        if not find_later_heads(s, queue):
            begin_backfill(s, queue)
    elif not start_next_candidate(s, queue):
        q.turn.ordinary_left = False
        if q.config.preempts and not scorer_failed(s):
            reclaim_behind_head(s, queue)
    return 0
