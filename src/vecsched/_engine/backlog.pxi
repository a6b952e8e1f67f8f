# Where pending actions wait.
#
# A submit only appends to its queue's *fresh* list, and most actions start from there. One that a
# tick refuses is *filed* in the line of its queue, demand and capped run. Actions in a line pass or
# fail together, so a tick looks at lines, not at actions, and the tree spares it most of the lines.

cdef inline void link_after(Core* s, int32_t* first, int32_t* last, int32_t before, int32_t r) noexcept nogil:
    cdef Row* row = row_at(s, r)
    cdef int32_t* forward = first if before == NONE else &row_at(s, before).next
    row.previous, row.next = before, forward[0]
    forward[0] = r
    (last if row.next == NONE else &row_at(s, row.next).previous)[0] = r


cdef inline void unlink(Core* s, int32_t* first, int32_t* last, const Row* row) noexcept nogil:
    (first if row.previous == NONE else &row_at(s, row.previous).next)[0] = row.next
    (last if row.next == NONE else &row_at(s, row.next).previous)[0] = row.previous


cdef inline int enqueue(Core* s, int32_t r) except -1 nogil:
    cdef int32_t queue = row_at(s, r).queue
    cdef QueueRow* q = queue_at(s, queue)
    if not q.active:
        append_int(&s.active, queue)
        q.active = True
    link_after(s, &q.fresh_first, &q.fresh_last, q.fresh_last, r)
    q.pending += 1
    return 0


cdef inline void dequeue(Core* s, int32_t r) noexcept nogil:
    cdef Row* row = row_at(s, r)
    cdef QueueRow* q = queue_at(s, row.queue)
    q.pending -= 1
    if row.line == NONE:
        unlink(s, &q.fresh_first, &q.fresh_last, row)
        return
    unfile(s, r)
    if q.head == r:
        q.head, q.acts = NONE, GREEDY


cdef inline int64_t bar_of(const Core* s, const Line* line) noexcept nogil:
    return BARRED if line.standing != NO_REASON else bar_of_run(s, queue_at(s, line.queue), line.run)


cdef int32_t line_for(Core* s, const Row* row) except -1 nogil:
    """Return the action's line. A new one is empty, and not yet in the tree."""
    cdef int32_t run = row.run if queue_at(s, row.queue).filed_by_run else NONE
    cdef uint32_t hash = mix(mix(mix(row.queue) ^ (<uint64_t>row.shape << 20)) ^ (<uint64_t>(run + 1) << 20))
    cdef uint32_t at = hash
    cdef Line* line
    cdef int32_t found = index_match(&s.line_index, hash, &at)
    while found != NONE:
        line = line_at(s, found)
        if line.queue == row.queue and line.shape == row.shape and line.run == run:
            return found
        found = index_match(&s.line_index, hash, &at)

    found = pool_take(&s.lines)
    line = line_at(s, found)
    line.node = pool_take(&s.nodes)
    index_add(&s.line_index, hash, found)
    line.first = line.last = line.next_of_run = line.previous_of_run = NONE
    line.queue, line.shape, line.run, line.hash, line.reason_tick = row.queue, row.shape, run, hash, 0
    line.standing = standing_of(s, shape_at(s, row.shape), row.queue)
    if run != NONE:
        line.next_of_run = run_at(s, run).first_line
        run_at(s, run).first_line = found
        if line.next_of_run != NONE:
            line_at(s, line.next_of_run).previous_of_run = found
    cdef Node* node = node_at(s, line.node)
    node.line = found
    memcpy(node.own, shape_at(s, row.shape).tests[s.rule].ask, BASE * sizeof(int64_t))
    node.own[BAR] = bar_of(s, line)
    return found


cdef int join_line(Core* s, int32_t r) except -1 nogil:
    """Put an action at the end of its line. Actions come here oldest first."""
    cdef Row* row = row_at(s, r)
    cdef QueueRow* q = queue_at(s, row.queue)
    row.line = line_for(s, row)
    cdef Line* line = line_at(s, row.line)
    link_after(s, &line.first, &line.last, line.last, r)
    if line.first == r:
        node_at(s, line.node).key = row.seq
        q.tree = tree_insert(s, q.tree, line.node)
    return 0


cdef int file(Core* s, int32_t r) except -1 nogil:
    """Move a fresh action to its line."""
    cdef QueueRow* q = queue_at(s, row_at(s, r).queue)
    append_int(&s.filed, r)
    unlink(s, &q.fresh_first, &q.fresh_last, row_at(s, r))
    return join_line(s, r)


cdef void unfile(Core* s, int32_t r) noexcept nogil:
    cdef Row* row = row_at(s, r)
    cdef QueueRow* q = queue_at(s, row.queue)
    cdef int32_t index = row.line
    cdef Line* line = line_at(s, index)
    unlink(s, &line.first, &line.last, row)
    row.line = NONE
    if row.previous != NONE:
        return
    q.tree = tree_remove(s, q.tree, line.node)
    if line.first != NONE:
        node_at(s, line.node).key = row_at(s, line.first).seq
        q.tree = tree_insert(s, q.tree, line.node)
        return
    if line.previous_of_run != NONE:
        line_at(s, line.previous_of_run).next_of_run = line.next_of_run
    elif line.run != NONE:
        run_at(s, line.run).first_line = line.next_of_run
    if line.next_of_run != NONE:
        line_at(s, line.next_of_run).previous_of_run = line.previous_of_run
    index_remove(&s.line_index, line.hash, index)
    pool_return(&s.nodes, line.node)
    pool_return(&s.lines, index)


cdef void rebar_run(Core* s, int32_t run) noexcept nogil:
    cdef int32_t index = run_at(s, run).first_line
    cdef const Line* line
    while index != NONE:
        line = line_at(s, index)
        node_at(s, line.node).own[BAR] = bar_of(s, line)
        tree_touch(s, queue_at(s, line.queue).tree, line.node)
        index = line.next_of_run


cdef inline int32_t first_open_line(const Core* s, const QueueRow* q, int64_t after) noexcept nogil:
    cdef int64_t bound[MEASURES]
    cdef int32_t i
    for i in range(BASE):
        bound[i] = INT64_MAX
    bound[BAR] = bar_allowed(q)
    return tree_first(s, q.tree, after, bound)


cdef void restate(Core* s, int32_t root) noexcept nogil:
    if root == NONE:
        return
    cdef Node* node = node_at(s, root)
    cdef Line* line = line_at(s, node.line)
    restate(s, node.left)
    restate(s, node.right)
    line.standing = standing_of(s, shape_at(s, line.shape), line.queue)
    queue_at(s, line.queue).has_infeasible |= line.standing == INFEASIBLE
    node.own[BAR] = bar_of(s, line)
    tree_pull(s, node)


cdef int refile(Core* s, QueueRow* q) except -1 nogil:
    """Sort a queue's filed actions into new lines, after a change of what tells lines apart."""
    cdef int32_t r
    s.frontier.size = 0
    while q.tree != NONE:
        r = line_at(s, node_at(s, q.tree).line).last
        heap_push(&s.frontier, row_at(s, r).seq, 0, r)
        unfile(s, r)
    q.filed_by_run = q.capped
    while s.frontier.size:
        join_line(s, heap_pop(&s.frontier))
    return 0


cdef int review(Core* s) except -1 nogil:
    """Bring lines up to date with the changes made to the fleet and the queues."""
    cdef QueueRow* q
    cdef int32_t i
    for i in range(s.active.used):
        q = queue_at(s, ints(&s.active)[i])
        if q.stale:
            if q.filed_by_run != q.capped:
                refile(s, q)
            restate(s, q.tree)
            q.stale = False
    s.stale = False
    return 0
