# Behind a head: finding, oldest first, the next action that may pass it.
#
# Within a tick room and spare only shrink, so a line that fails for its demand is done with. One that
# fails for its first action's time limit is walked, since a later action's may be shorter.

cdef void set_bound(Core* s, int32_t queue) noexcept nogil:
    """Work out the most that any candidate of the queue could be given."""
    cdef QueueRow* q = queue_at(s, queue)
    # A backfill queue counts the candidates that holds refuse, so it must see them.
    cdef Ask ask = Ask(NULL, queue, RAW if q.acts == BACKFILL else BOTH, s.now_us)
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


cdef inline int walk_to(Core* s, QueueRow* q, int32_t r) except -1 nogil:
    if r != NONE:
        heap_push(&q.walk, row_at(s, r).seq, 0, r)
    return 0


cdef int begin_candidates(Core* s, int32_t queue) except -1 nogil:
    cdef QueueRow* q = queue_at(s, queue)
    q.cursor, q.tried, q.walk.size = row_at(s, q.head).seq, 0, 0
    q.cut = NEVER if q.backfill_depth else q.cursor + 1
    set_bound(s, queue)
    return walk_to(s, q, row_at(s, q.head).next)


cdef inline int32_t next_candidate(Core* s, QueueRow* q) noexcept nogil:
    q.bound[BAR] = bar_allowed(q)
    cdef int32_t line = tree_first(s, q.tree, q.cursor, q.bound)
    cdef int32_t r = NONE if line == NONE else line_at(s, line).first
    while q.walk.size and (r == NONE or q.walk.entries[0].key < row_at(s, r).seq):
        line = row_at(s, q.walk.entries[0].id).line
        if within(node_at(s, line_at(s, line).node).own, q.bound):
            return heap_pop(&q.walk)
        heap_pop(&q.walk)
    return r


cdef inline void count_try(QueueRow* q, const Row* row) noexcept nogil:
    q.tried += 1
    if q.tried == q.backfill_depth:
        q.cut = row.seq + 1


cdef bint place_candidate(Core* s, int32_t queue) except -1 nogil:
    """Place the next action that may pass the queue's head, and tell whether there was one."""
    cdef QueueRow* q = queue_at(s, queue)
    cdef const Row* row
    cdef Choice choice
    cdef Ask ask
    cdef int32_t r
    cdef bint allowed
    while not (q.acts == BACKFILL and q.cut != NEVER):
        r = next_candidate(s, q)
        if r == NONE:
            break
        row = row_at(s, r)
        q.cursor = row.seq
        ask = ask_for(s, row, RAW)
        if q.acts == BACKFILL:
            if not could_start(s, &ask):
                if q.bound_at != s.placed.used:
                    set_bound(s, queue)
                continue
            count_try(q, row)
        elif q.cut != NEVER:
            ask.end_us = NEVER
        ask.heed = BOTH
        allowed = not takes_heads_place(s, q, row)
        if allowed and choose(s, &ask, &choice):
            if row.previous != NONE:
                walk_to(s, q, row.next)
            ask = ask_for(s, row, BOTH)
            place(s, r, &ask, &choice)
            return True
        ask.end_us = s.now_us
        if q.acts == BACKFILL:
            walk_to(s, q, row.next)
        elif allowed and s.timed_reservations and q.cut == NEVER and could_start(s, &ask):
            count_try(q, row)
            walk_to(s, q, row.next)
        elif q.bound_at != s.placed.used:
            set_bound(s, queue)
    return False
