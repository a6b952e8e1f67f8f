# Behind a head: finding, oldest or shortest first, the next action that may pass it.
#
# Within a tick room and spare only shrink, so a line that fails for its demand is done with. One that
# fails for its first action's time limit is walked, since a later action's may be shorter.

cdef void set_bound(Core* s, int32_t queue) noexcept nogil:
    """Work out the most that any candidate of the queue could be given."""
    cdef QueueRow* q = queue_at(s, queue)
    # A backfill queue counts the candidates that holds refuse, so it must see them. Nor does every
    # hold bind freed children, or a queue that keeps its guarantee.
    cdef int32_t heed = RAW if q.acts == BACKFILL or s.frees_children else BOTH if q.lend == LEND_ANY else OWN
    cdef Ask ask = Ask(NULL, queue, heed, NONE, False, False, s.now_us, s.now_us)
    cdef const int64_t* have
    cdef int32_t cluster, axis
    for axis in range(BASE):
        q.bound[axis] = INT64_MIN
    for cluster in q.route[:q.route_size]:
        have = room_for(s, &ask, cluster) if ask.heed else vector(s, s.free, cluster)
        if have and cluster_at(s, cluster).healthy and have[COUNT] > 0:
            for axis in range(BASE):
                q.bound[axis] = max(q.bound[axis], have[axis])
    have = budget_for(s, &ask)
    for axis in range(BASE):
        q.bound[axis] = min(q.bound[axis], have[axis])
    q.bound_at = s.placed.used


cdef inline Entry place_of(const Core* s, const Row* row, int32_t r) noexcept nogil:
    return Entry(rank_of(s, row), row.seq, r)


cdef inline int walk_to(Core* s, QueueRow* q, int32_t r) except -1 nogil:
    if r != NONE:
        heap_push(&q.walk, rank_of(s, row_at(s, r)), row_at(s, r).seq, r)
    return 0


cdef int begin_candidates(Core* s, int32_t queue) except -1 nogil:
    cdef QueueRow* q = queue_at(s, queue)
    q.cursor = Entry(NO_TIME if q.filed_by_estimate else 0, row_at(s, q.head).seq, NONE)
    q.cut = Entry(NEVER, NEVER, NONE) if q.backfill_depth else q.cursor
    q.tried = q.walk.size = 0
    set_bound(s, queue)
    return walk_to(s, q, row_at(s, q.head).next)


cdef inline bint is_cut_off(const Core* s, const QueueRow* q, const Row* row) noexcept nogil:
    """Tell whether a candidate comes after the last that `backfill_depth` allowed."""
    cdef Entry place = place_of(s, row, NONE)
    return precedes(&q.cut, &place)


cdef inline int32_t next_candidate(Core* s, QueueRow* q) noexcept nogil:
    cdef int32_t tree = BY_ESTIMATE if q.filed_by_estimate else BY_AGE
    q.bound[BAR] = bar_allowed(q)
    cdef int32_t line = tree_first(s, q.trees[tree], q.cursor.key, q.cursor.tie, q.bound)
    cdef Entry next = Entry(NEVER, NEVER, NONE)
    if line != NONE:
        next = place_of(s, row_at(s, line_at(s, line).first), line_at(s, line).first)
    while q.walk.size and precedes(&q.walk.entries[0], &next):
        line = row_at(s, q.walk.entries[0].id).line
        if within(node_at(s, line_at(s, line).nodes[tree]).own, q.bound):
            next = q.walk.entries[0]
        heap_pop(&q.walk)
    q.cursor = next
    return next.id


cdef inline void count_try(QueueRow* q) noexcept nogil:
    q.tried += 1
    if q.tried == q.backfill_depth:
        q.cut = q.cursor


cdef bint place_candidate(Core* s, int32_t queue) except -1 nogil:
    """Place the next action that may pass the queue's head, and tell whether there was one."""
    cdef QueueRow* q = queue_at(s, queue)
    cdef const Row* row
    cdef Choice choice
    cdef Ask ask
    cdef int32_t r
    cdef bint allowed, spent
    while True:
        spent = q.tried >= q.backfill_depth
        r = NONE if spent and q.acts == BACKFILL and not s.frees_children else next_candidate(s, q)
        if r == NONE or s.failed_cluster != NONE:
            return False
        row = row_at(s, r)
        ask = ask_for(s, row, RAW)
        if r == q.head or (spent and q.acts == BACKFILL and not ask.exempt):
            continue
        if row.flags & CLAIMS:
            walk_to(s, q, row.next)
            continue
        if q.acts == BACKFILL and not could_start(s, &ask):
            if q.bound_at != s.placed.used:
                set_bound(s, queue)
            continue
        if spent:
            ask.end_us = ask.likely_end_us = NEVER
        elif q.acts == BACKFILL and not ask.exempt:
            count_try(q)
        set_heed(&ask, BOTH)
        allowed = ask.exempt or not takes_heads_place(s, q, row)
        if allowed and choose(s, &ask, &choice):
            if row.previous != NONE:
                walk_to(s, q, row.next)
            place(s, r, &ask, &choice)
            return True
        ask.end_us = ask.likely_end_us = s.now_us
        if q.acts == BACKFILL:
            walk_to(s, q, row.next)
        elif allowed and s.timed_reservations and not spent and could_start(s, &ask):
            count_try(q)
            walk_to(s, q, row.next)
        elif q.bound_at != s.placed.used:
            set_bound(s, queue)
