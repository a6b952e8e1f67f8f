# Starting and ending an action: everything that it is charged here, it is given back here.

cdef int64_t[BUCKETS] BUCKET_TOPS_US = [
    1000, 10000, 100000, 1000000, 10000000, 60000000, 300000000, 1800000000,
    3600000000, 21600000000, 86400000000, NEVER,
]


cdef inline Histogram* histogram_for(Core* s, int32_t* waits, uint8_t reason) except NULL nogil:
    if waits[reason] == 0:
        waits[reason] = pool_take(&s.histograms) + 1
        memset(pool_item(&s.histograms, waits[reason] - 1), 0, sizeof(Histogram))
    return <Histogram*>s.histograms.data + waits[reason] - 1


cdef inline int count_wait(Core* s, int32_t* waits, uint8_t reason, int64_t waited_us) except -1 nogil:
    cdef Histogram* histogram = histogram_for(s, waits, reason)
    cdef int32_t bucket = 0
    while waited_us > BUCKET_TOPS_US[bucket]:
        bucket += 1
    histogram.counts[bucket] += 1
    histogram.total_us += waited_us
    return 0


cdef inline int32_t take_slot(Core* s, ClusterRow* cluster) noexcept nogil:
    cdef Entry freest = cluster.workers.entries[0]
    freest.key += 1
    worker_at(s, freest.id).used += 1
    heap_sink(&cluster.workers, 0, freest)
    return freest.id


cdef inline void return_slot(Core* s, int32_t index) noexcept nogil:
    cdef Worker* worker = worker_at(s, index)
    worker.used -= 1
    if worker.heap_at != NONE:
        heap_rise(
            &cluster_at(s, worker.cluster).workers, worker.heap_at,
            Entry(worker.used - worker.slots, worker.order, index),
        )
    if worker.heap_at == NONE or worker.used >= worker.slots:
        vector(s, s.free, worker.cluster)[COUNT] -= 1  # the slot is gone, not free


cdef inline void count_in_run(Core* s, QueueRow* q, int32_t index, int32_t change) noexcept nogil:
    """Count one action more or fewer in flight in a run."""
    cdef Run* run = run_at(s, index)
    cdef int64_t bar = bar_of_run(s, q, index)
    run.in_flight += change
    if not run.started:
        run.started = True
        q.runs += 1
    if bar != bar_of_run(s, q, index):
        rebar_run(s, index)


cdef inline int keep_models(Row* row, const Shape* shape, const int16_t* models) except -1 nogil:
    if shape.sets == 1:
        row.model = models[0]
    elif shape.sets > 1:
        row.models = <int16_t*>malloc(shape.sets * sizeof(int16_t))
        if row.models == NULL:
            with gil:
                raise MemoryError
        memcpy(row.models, models, shape.sets * sizeof(int16_t))
    return 0


cdef inline int place(Core* s, int32_t r, const Ask* ask, const Choice* choice) except -1 nogil:
    cdef Row* row = row_at(s, r)
    cdef QueueRow* q = queue_at(s, row.queue)
    cdef ClusterRow* cluster = cluster_at(s, choice.cluster)
    keep_models(row, ask.shape, choice.models)
    append_int(&s.placed, r)
    if ask.end_us != NEVER:
        heap_push(&s.ends, ask.end_us, row.seq, r)
    dequeue(s, r)
    row.state, row.cluster, row.placed_us = ASSIGNED, choice.cluster, s.now_us

    add_to_budget(s, vector(s, s.left, row.queue), ask.shape, choice.models, -1)
    add_to_room(vector(s, s.free, choice.cluster), ask.shape, choice.models, -1)
    if s.use_workers:
        row.worker = take_slot(s, cluster)
    if row.run == NONE:
        q.runs += 1
    else:
        count_in_run(s, q, row.run, 1)
    if cluster.reservation != NONE or q.acts != GREEDY:
        shrink_spares(s, ask, choice)

    q.charges += 1
    cluster.charges += 1
    cluster.rows += 1
    cluster.unknown_admissions += not cluster.known
    cluster.shadow_admissions += s.gate == GATE_SHADOW and choice.test != EXACT
    count_wait(s, q.waits, row.reason, s.now_us - row.submitted_us)
    return count_wait(s, cluster.waits, row.reason, s.now_us - row.submitted_us)


cdef inline void release(Core* s, Row* row) noexcept nogil:
    cdef QueueRow* q = queue_at(s, row.queue)
    cdef const Shape* shape = shape_at(s, row.shape)
    add_to_budget(s, vector(s, s.left, row.queue), shape, models_of(row), 1)
    add_to_room(vector(s, s.free, row.cluster), shape, models_of(row), 1)
    if row.models:
        free(row.models)
        row.models = NULL
    if row.worker != NONE:
        return_slot(s, row.worker)
    if row.run == NONE:
        q.runs -= 1
    else:
        count_in_run(s, q, row.run, -1)
    if row.ends_at != NONE:
        heap_remove(&s.ends, row.ends_at)
        row.ends_at = NONE
    q.releases += 1
    cluster_at(s, row.cluster).releases += 1


cdef inline void let_go(Core* s, int32_t r) noexcept nogil:
    """Take an unfinished action out of its queue or off its cluster, and out of its run."""
    cdef Row* row = row_at(s, r)
    cdef Run* run
    if row.state == PENDING:
        dequeue(s, r)
    else:
        release(s, row)
    if row.run != NONE:
        run = run_at(s, row.run)
        run.unfinished -= 1
        if run.unfinished == 0 and run.started:
            run.started = False
            queue_at(s, row.queue).runs -= 1
    shape_at(s, row.shape).users -= 1
    row.shape = NONE


cdef inline void end(Core* s, int32_t r, uint8_t state) noexcept nogil:
    cdef Row* row = row_at(s, r)
    cdef QueueRow* q = queue_at(s, row.queue)
    let_go(s, r)
    row.state, row.ended_us = state, s.now_us
    q.succeeded += state == SUCCEEDED
    q.failed += state == FAILED
    q.cancelled += state == CANCELLED
    link_after(s, &s.ended_first, &s.ended_last, s.ended_last, r)
    s.ended_count += 1


cdef int fail_infeasible(Core* s, int32_t queue) except -1 nogil:
    cdef QueueRow* q = queue_at(s, queue)
    cdef int32_t i, r = q.fresh_first, begin = s.ended.used
    while r != NONE:
        if standing_of(s, shape_at(s, row_at(s, r).shape), queue) == INFEASIBLE:
            append_int(&s.ended, r)
        r = row_at(s, r).next
    if q.has_infeasible:
        q.has_infeasible = False
        s.listed.used = 0
        tree_list(s, q.tree, &s.listed)
        for i in range(s.listed.used):
            r = line_at(s, ints(&s.listed)[i]).first
            while r != NONE and line_at(s, ints(&s.listed)[i]).standing == INFEASIBLE:
                append_int(&s.ended, r)
                r = row_at(s, r).next
    for i in range(begin, s.ended.used):
        end(s, ints(&s.ended)[i], FAILED)
    return 0
