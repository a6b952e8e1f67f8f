# Recomputes what the tables derive from the rows, and compares.

cdef int expect(bint holds, str what) except -1:
    if not holds:
        raise VecschedError(f"the scheduler's tables disagree on {what}. This is a bug in vecsched.")
    return 0


cdef int64_t* zeros(list keep, int64_t count) except NULL:
    keep.append(np.zeros(count + 1, np.int64))
    return <int64_t*>address_of(keep[len(keep) - 1])


cdef int64_t list_length(const Core* s, int32_t first, int32_t last, bint by_age) except -1:
    cdef int32_t r = first, before = NONE
    cdef int64_t length = 0
    while r != NONE:
        expect(row_at(s, r).previous == before and length < s.rows.used, "a list's links")
        expect(not by_age or before == NONE or row_at(s, before).seq < row_at(s, r).seq, "a list's order")
        before, r, length = r, row_at(s, r).next, length + 1
    expect(last == before, "a list's end")
    return length


cdef int validate_heap(const Heap* heap) except -1:
    cdef int32_t at
    for at in range(heap.size):
        expect(at == 0 or not precedes(&heap.entries[at], &heap.entries[(at - 1) >> 1]), "a heap's order")
        expect(
            (<int32_t*>(pool_item(heap.owner, heap.entries[at].id) + heap.position_offset))[0] == at,
            "a heap's positions",
        )
    return 0


cdef int validate_charges(Store store) except -1:
    cdef Core* s = store.s
    cdef list keep = []
    cdef int64_t* budgets = zeros(keep, <int64_t>s.queues.used * s.stride)
    cdef int64_t* rooms = zeros(keep, <int64_t>s.clusters.used * s.stride)
    cdef int64_t* slots = zeros(keep, s.workers.used)
    cdef const Row* row
    cdef const Worker* worker
    cdef const ClusterRow* cluster
    cdef int32_t r, i, axis, timed = 0
    for r in range(s.rows.used):
        row = row_at(s, r)
        if in_flight(row):
            add_to_budget(s, vector(s, budgets, row.queue), shape_at(s, row.shape), models_of(row), 1)
            add_to_room(vector(s, rooms, row.cluster), shape_at(s, row.shape), models_of(row), 1)
            expect((row.worker != NONE) == s.use_workers, "an action's worker")
            if s.use_workers:
                slots[row.worker] += 1
            if row.max_runtime_us != NEVER:
                timed += 1
                expect(s.ends.entries[row.ends_at].key == row.placed_us + row.max_runtime_us, "an expected end")
    expect(timed == s.ends.size, "the expected ends")
    validate_heap(&s.ends)
    for name, i in store.queue_ids.items():
        expect(queue_at(s, i).charges - queue_at(s, i).releases == vector(s, budgets, i)[COUNT], "a queue's count")
        for axis in range(s.axes):
            expect(
                vector(s, s.limit, i)[axis] - vector(s, s.left, i)[axis] == vector(s, budgets, i)[axis],
                "a queue's budget",
            )
    cdef int64_t* external = <int64_t*>address_of(store.layout.external)
    cdef int64_t* all_slots = zeros(keep, s.clusters.used)
    cdef int64_t* free_slots = zeros(keep, s.clusters.used)
    for i in store.worker_ids.values():
        worker = worker_at(s, i)
        expect(worker.used == slots[i] and (worker.used or worker.heap_at != NONE), "a worker's slots")
        if worker.heap_at != NONE:
            expect(
                cluster_at(s, worker.cluster).workers.entries[worker.heap_at].key == worker.used - worker.slots,
                "a worker's rank",
            )
            all_slots[worker.cluster] += worker.slots
            free_slots[worker.cluster] += max(worker.slots - worker.used, 0)
    for i in store.cluster_ids.values():
        cluster = cluster_at(s, i)
        validate_heap(&cluster.workers)
        expect(cluster.charges - cluster.releases == vector(s, rooms, i)[COUNT], "a cluster's count")
        expect(cluster.slots == all_slots[i], "a cluster's slots")
        for axis in range(s.axes):
            expect(
                vector(s, s.free, i)[axis] == (
                    free_slots[i] if axis == COUNT and s.use_workers
                    else vector(s, s.capacity, i)[axis] - vector(s, external, i)[axis] - vector(s, rooms, i)[axis]
                ),
                "a cluster's room",
            )
    return 0


cdef int validate_counts(Store store) except -1:
    cdef Core* s = store.s
    cdef list keep = []
    cdef int64_t* users = zeros(keep, s.shapes.used)
    cdef int64_t* of_run = zeros(keep, 3 * <int64_t>s.runs.used)  # rows, unfinished, in flight
    cdef int64_t* of_queue = zeros(keep, 3 * <int64_t>s.queues.used)  # rows, pending, runs
    cdef int64_t* of_cluster = zeros(keep, s.clusters.used)
    cdef int64_t rows = 0, ended = 0
    cdef const Row* row
    cdef const Run* run
    cdef int32_t r, i
    for r in range(s.rows.used):
        row = row_at(s, r)
        if row.state == UNUSED:
            continue
        expect(store.find(store.object_of(r, ID)) == r, "the index of ids")
        rows += 1
        ended += row.state > STOPPING
        of_queue[3 * row.queue] += 1
        of_queue[3 * row.queue + 1] += row.state == PENDING
        of_queue[3 * row.queue + 2] += in_flight(row) and row.run == NONE
        if row.cluster != NONE:
            of_cluster[row.cluster] += 1
        if row.state <= STOPPING:
            users[row.shape] += 1
        if row.run != NONE:
            of_run[3 * row.run] += 1
            of_run[3 * row.run + 1] += row.state <= STOPPING
            of_run[3 * row.run + 2] += in_flight(row)
    expect(rows == s.row_index.size, "the index of ids")
    expect(ended == s.ended_count == list_length(s, s.ended_first, s.ended_last, False), "the ended actions")
    for (queue, _), i in store.run_ids.items():
        run = run_at(s, i)
        expect((run.rows, run.unfinished, run.in_flight) == tuple([n for n in of_run[3 * i:3 * i + 3]]), "a run")
        expect(run.rows and (run.unfinished if run.started else not run.in_flight), "whether a run is in flight")
        of_queue[3 * <int32_t>queue + 2] += run.started
    for i in store.shape_ids.values():
        expect(shape_at(s, i).users == users[i], "a demand's users")
    for i in range(s.clusters.used):
        expect(cluster_at(s, i).rows == of_cluster[i], "a cluster's actions")
    for i in range(s.queues.used):
        expect(queue_at(s, i).rows == of_queue[3 * i], "a queue's actions")
        expect(queue_at(s, i).pending == of_queue[3 * i + 1], "a queue's pending actions")
        expect(queue_at(s, i).runs == of_queue[3 * i + 2], "a queue's runs")
    return 0


cdef int validate_tree(const Core* s, int32_t root) except -1:
    if root == NONE:
        return 0
    cdef Node node = node_at(s, root)[0]
    tree_pull(s, &node)
    expect(memcmp(node.least, node_at(s, root).least, sizeof(node.least)) == 0, "a tree's minima")
    validate_tree(s, node.left)
    return validate_tree(s, node.right)


cdef int64_t validate_line(Core* s, int32_t queue, int32_t index) except -1:
    """Check a line, and return its length."""
    cdef const Line* line = line_at(s, index)
    cdef const Node* node = node_at(s, line.node)
    cdef const Row* row
    cdef int32_t r = line.first
    cdef int64_t length = list_length(s, line.first, line.last, True)
    expect(length > 0 and node.line == index and node.key == row_at(s, r).seq, "a line's place")
    expect(line.standing == standing_of(s, shape_at(s, line.shape), queue), "a line's standing")
    expect(node.own[BAR] == bar_of(s, line), "a line's bar")
    while r != NONE:
        row = row_at(s, r)
        expect(row.state == PENDING and row.queue == line.queue == queue and row.line == index, "a line's actions")
        expect(row.shape == line.shape and line.run == (row.run if queue_at(s, queue).capped else NONE), "a line")
        r = row.next
    return length


cdef int validate_backlog(Core* s) except -1:
    cdef const QueueRow* q
    cdef int32_t queue, i, active = 0
    cdef int64_t pending, key, lines = 0
    for queue in range(s.queues.used):
        q = queue_at(s, queue)
        active += q.active
        expect(q.active or not q.pending, "the active queues")
        expect(q.head == NONE or row_at(s, q.head).state == PENDING, "a queue's head")
        pending, key = list_length(s, q.fresh_first, q.fresh_last, True), INT64_MIN
        validate_tree(s, q.tree)
        s.listed.used = 0
        tree_list(s, q.tree, &s.listed)
        lines += s.listed.used
        for i in ints(&s.listed)[:s.listed.used]:
            pending += validate_line(s, queue, i)
            expect(key < node_at(s, line_at(s, i).node).key, "a tree's order")
            key = node_at(s, line_at(s, i).node).key
        expect(pending == q.pending, "where a queue's actions wait")
    expect(active == s.active.used, "the active queues")
    expect(lines == s.line_index.size, "the index of lines")
    return 0


cdef int validate_all(Store store) except -1:
    validate_counts(store)
    validate_charges(store)
    return validate_backlog(store.s)
