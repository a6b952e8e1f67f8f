# Where pending actions wait.
#
# A submit only appends to its queue's *fresh* list, and most actions start from there. One that a
# tick refuses is *filed* in the line of its queue, demand and capped run. Actions in a line pass or
# fail together, so a tick looks at lines, not at actions, and the tree spares it most of the lines.
#
# Actions that come back, and those of environments, are *returning* until `review` files them. One in
# backoff is in no list: its timer brings it back.

cdef inline void link_after(Core* s, int32_t* first, int32_t* last, int32_t before, int32_t r) noexcept nogil:
    cdef Row* row = row_at(s, r)
    cdef int32_t* forward = first if before == NONE else &row_at(s, before).next
    row.previous, row.next = before, forward[0]
    forward[0] = r
    (last if row.next == NONE else &row_at(s, row.next).previous)[0] = r


cdef inline void unlink(Core* s, int32_t* first, int32_t* last, const Row* row) noexcept nogil:
    (first if row.previous == NONE else &row_at(s, row.previous).next)[0] = row.next
    (last if row.next == NONE else &row_at(s, row.next).previous)[0] = row.previous


cdef inline int enqueue(Core* s, int32_t r, bint fresh) except -1 nogil:
    cdef Row* row = row_at(s, r)
    cdef QueueRow* q = queue_at(s, row.queue)
    if not q.active:
        append_int(&s.active, row.queue)
        q.active = True
    q.pending += 1
    if fresh:
        link_after(s, &q.fresh_first, &q.fresh_last, q.fresh_last, r)
    elif not row.flags & IN_BACKOFF:
        link_after(s, &s.returning_first, &s.returning_last, s.returning_last, r)
        row.flags |= RETURNING
    return 0


cdef inline int dequeue(Core* s, int32_t r) except -1 nogil:
    cdef Row* row = row_at(s, r)
    cdef QueueRow* q = queue_at(s, row.queue)
    q.pending -= 1
    if row.line != NONE:
        unfile(s, r)
    elif row.flags & RETURNING:
        unlink(s, &s.returning_first, &s.returning_last, row)
    elif not row.flags & IN_BACKOFF:
        unlink(s, &q.fresh_first, &q.fresh_last, row)
    row.flags &= ~(RETURNING | IN_BACKOFF | UNSEEN | CLAIMS)
    return forget_head(s, row.queue) if q.head == r else 0


cdef int forget_head(Core* s, int32_t queue) except -1 nogil:
    queue_at(s, queue).head, queue_at(s, queue).acts = NONE, GREEDY
    queue_at(s, queue).memory.cluster = NONE
    return touch(s, queue)


cdef int remember_head(Core* s, int32_t r, Head memory) except -1 nogil:
    cdef QueueRow* q = queue_at(s, row_at(s, r).queue)
    q.head, q.memory, q.acts = r, memory, GREEDY
    return touch(s, row_at(s, r).queue)


cdef int file(Core* s, int32_t r) except -1 nogil:
    """Move a fresh action to its line."""
    cdef QueueRow* q = queue_at(s, row_at(s, r).queue)
    append_int(&s.filed, r)
    unlink(s, &q.fresh_first, &q.fresh_last, row_at(s, r))
    return join_line(s, r)


cdef inline int file_fresh(Core* s, QueueRow* q) except -1 nogil:
    while q.fresh_first != NONE:
        file(s, q.fresh_first)
    return 0


cdef int refile(Core* s, QueueRow* q) except -1 nogil:
    """Sort a queue's filed actions into new lines, after a change of what tells lines apart."""
    cdef int32_t r
    s.frontier.size = 0
    while q.trees[BY_AGE] != NONE:
        r = line_at(s, node_at(s, q.trees[BY_AGE]).line).last
        heap_push(&s.frontier, row_at(s, r).seq, 0, r)
        unfile(s, r)
    q.filed_by_run, q.filed_by_estimate = q.capped, q.policy == PREDICTIVE
    while s.frontier.size:
        join_line(s, heap_pop(&s.frontier))
    return 0


cdef int file_returning(Core* s) except -1 nogil:
    cdef int32_t r = s.returning_first
    s.frontier.size = 0
    while r != NONE:
        heap_push(&s.frontier, row_at(s, r).seq, 0, r)
        r = row_at(s, r).next
    s.returning_first = s.returning_last = NONE
    # Oldest first, so that each finds its place in a line from where the last one joined.
    while s.frontier.size:
        r = heap_pop(&s.frontier)
        row_at(s, r).flags &= ~RETURNING
        append_int(&s.filed, r)
        join_line(s, r)
    return 0


cdef int restate_queues(Core* s) except -1 nogil:
    cdef QueueRow* q
    cdef int32_t i, tree
    for i in range(s.active.used):
        q = queue_at(s, ints(&s.active)[i])
        if q.stale:
            if q.filed_by_run != q.capped or q.filed_by_estimate != (q.policy == PREDICTIVE):
                refile(s, q)
            for tree in range(TREES):
                restate_tree(s, q.trees[tree], tree)
            q.stale = False
    s.stale = False
    return 0


cdef inline int review(Core* s) except -1 nogil:
    """Bring lines up to date with the changes made to the fleet and the queues, and with what came back."""
    if s.stale:
        restate_queues(s)
    return 0 if s.returning_first == NONE else file_returning(s)
