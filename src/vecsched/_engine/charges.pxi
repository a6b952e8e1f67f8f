# Starting an attempt and taking it off its cluster: everything that it is charged here, it is given back here.

cdef int64_t[BUCKETS] BUCKET_TOPS_US = [
    1000, 10000, 100000, 1000000, 10000000, 60000000, 300000000, 1800000000,
    3600000000, 21600000000, 86400000000, NEVER,
]


cdef inline Histogram* histogram_for(Core* s, int32_t* waits, uint8_t reason) except NULL nogil:
    if waits[reason] == 0:
        waits[reason] = pool_take(&s.histograms) + 1
        memset(pool_item(&s.histograms, waits[reason] - 1), 0, sizeof(Histogram))
    return <Histogram*>s.histograms.data + waits[reason] - 1


cdef inline int count_wait(
    Core* s, int32_t* of_queue, int32_t* of_cluster, uint8_t reason, int64_t waited_us
) except -1 nogil:
    cdef int32_t bucket = 0
    while waited_us > BUCKET_TOPS_US[bucket]:
        bucket += 1
    cdef Histogram* histogram = histogram_for(s, of_queue, reason)
    histogram.counts[bucket] += 1
    histogram.total_us += waited_us
    histogram = histogram_for(s, of_cluster, reason)
    histogram.counts[bucket] += 1
    histogram.total_us += waited_us
    return 0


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


cdef inline int expect_end(Core* s, int32_t r) except -1 nogil:
    cdef const Row* row = row_at(s, r)
    cdef bint predicted = row.expected_us < row.max_runtime_us and row.placed_us + row.expected_us > s.now_us
    if predicted:
        heap_push(&s.predicted_ends, row.placed_us + row.expected_us, row.seq, r)
    if row.max_runtime_us != NEVER:
        heap_push(&s.limit_ends if predicted else &s.ends, row.placed_us + row.max_runtime_us, row.seq, r)
    return 0


cdef inline void forget_end(Core* s, Row* row) noexcept nogil:
    heap_drop(&s.ends if row.predicted_at == NONE else &s.limit_ends, &row.ends_at)
    heap_drop(&s.predicted_ends, &row.predicted_at)


cdef inline int outlive_predictions(Core* s) except -1 nogil:
    cdef int32_t r
    while s.predicted_ends.size and s.predicted_ends.entries[0].key <= s.now_us:
        r = s.predicted_ends.entries[0].id
        disturb(s, later_by(row_at(s, r).placed_us, row_at(s, r).max_runtime_us))
        forget_end(s, row_at(s, r))
        expect_end(s, r)
    return 0


cdef void list_in_flight(Core* s, int32_t r) noexcept nogil:
    cdef ClusterRow* cluster = cluster_at(s, row_at(s, r).cluster)
    if row_at(s, r).state != STOPPING:
        link_after(s, &cluster.preemptible_first, &cluster.preemptible_last, cluster.preemptible_last, r)
    else:
        link_after(s, &s.stopping_first, &s.stopping_last, s.stopping_last, r)


cdef void unlist_in_flight(Core* s, const Row* row) noexcept nogil:
    cdef ClusterRow* cluster = cluster_at(s, row.cluster)
    if row.state == STOPPING:
        unlink(s, &s.stopping_first, &s.stopping_last, row)
    elif shape_at(s, row.shape).preemptible:
        unlink(s, &cluster.preemptible_first, &cluster.preemptible_last, row)


cdef inline int32_t worker_for(Core* s, ClusterRow* cluster, const Shape* shape) except -1 nogil:
    """Return the worker of the first pod's `chosen` node if workers are nodes', else the freest."""
    cdef int32_t i
    for i in range(s.chosen.used if cluster.tied else 0):
        if spots_in(&s.chosen)[i].plan == shape.first_plan:
            return host_at(s, spots_in(&s.chosen)[i].host).worker
    return freest_worker(s, cluster)


cdef inline int charge(Core* s, int32_t r) except -1 nogil:
    """Charge an attempt whose row says where it is."""
    cdef Row* row = row_at(s, r)
    cdef QueueRow* q = queue_at(s, row.queue)
    cdef const Shape* shape = charged_shape(s, row)
    add_to_budgets(s, s.left, row.queue, shape, models_of(row), -1)
    add_to_room(vector(s, s.free, row.cluster), shape, models_of(row), -1)
    if row.spots != NONE and pool_of(s, row) == NONE:
        add_spots(s, s.host_free, shape, row.spots, -1)
    if shape.preemptible or row.state == STOPPING:
        list_in_flight(s, r)
    if row.worker != NONE:
        take_slot(s, row.worker)
    room_changed(s, row.cluster, False, later_by(row.placed_us, row.max_runtime_us))
    if row.run != NONE:
        count_in_run(s, row.run, 1, 1)
    elif not row.flags & KEEPS_RUN:
        q.runs += 1
    q.charges += 1
    cluster_at(s, row.cluster).charges += 1
    if row.extra != NONE:
        if pool_of(s, row) != NONE:
            count_in_pool(s, pool_of(s, row), 1, s.now_us)
        pin(s, row, extra_at(s, row.extra).children > 0)
    expect_end(s, r)
    return arm(s, r)


cdef inline int64_t end_of_room(const Core* s, const Row* row) noexcept nogil:
    """Return until when it matters that an action ends now. A slot on a lost or shrunk worker is not as foreseen."""
    if row.worker != NONE and worker_at(s, row.worker).used >= worker_at(s, row.worker).slots:
        return NEVER
    return later_by(row.placed_us, row.max_runtime_us)


cdef inline int release(Core* s, Row* row) except -1 nogil:
    cdef QueueRow* q = queue_at(s, row.queue)
    cdef const Shape* shape = charged_shape(s, row)
    if shape.preemptible or row.state == STOPPING:
        unlist_in_flight(s, row)
    if row.spots != NONE and pool_of(s, row) == NONE:
        add_spots(s, s.host_free, shape, row.spots, 1)
    if row.extra != NONE:
        pin(s, row, False)
        if pool_of(s, row) != NONE:
            count_in_pool(s, pool_of(s, row), -1, s.now_us)
            extra_at(s, row.extra).pool = NONE
    add_to_budgets(s, s.left, row.queue, shape, models_of(row), 1)
    add_to_room(vector(s, s.free, row.cluster), shape, models_of(row), 1)
    drop_spots(s, &row.spots)
    if row.models:
        free(row.models)
        row.models = NULL
    if row.worker != NONE:
        return_slot(s, row.worker)
    room_changed(s, row.cluster, True, end_of_room(s, row))
    if row.run != NONE:
        count_in_run(s, row.run, -1, 0)
    elif not row.flags & KEEPS_RUN:
        q.runs -= 1
    forget_end(s, row)
    row.flags &= ~(STOP_DUE | STARTED_POOL | GREW_POOL)
    q.releases += 1
    cluster_at(s, row.cluster).releases += 1
    return 0


cdef inline int leave_queue(Core* s, int32_t r) except -1 nogil:
    cdef Row* row = row_at(s, r)
    if queue_at(s, row.queue).head == r:
        extra_for(s, row).as_head = queue_at(s, row.queue).memory
    return dequeue(s, r)


cdef inline int launch(Core* s, int32_t r, const Ask* ask, const Choice* choice) except -1 nogil:
    """Start an action that has left its queue, and that brings what `ask` asks to its cluster."""
    cdef Row* row = row_at(s, r)
    cdef QueueRow* q = queue_at(s, row.queue)
    cdef ClusterRow* cluster = cluster_at(s, choice.cluster)
    cdef int64_t waited_us = s.now_us - row.submitted_us
    keep_models(row, ask.shape, choice.models)
    append_int(&s.placed, r)
    row.state, row.cluster, row.placed_us = ASSIGNED, choice.cluster, s.now_us
    if s.use_workers:
        row.worker = worker_for(s, cluster, ask.shape)
    if s.chosen.used:
        row.spots = keep_spots(s, &s.chosen)
    if row.extra != NONE:
        extra_at(s, row.extra).placed_tick = s.ticks
        waited_us = s.now_us - extra_at(s, row.extra).since_us
    charge(s, r)
    if ask.heed and (cluster.reservation != NONE or q.acts != GREEDY):
        shrink_spares(s, ask, choice)
    cluster.rows += 1
    cluster.unknown_admissions += not cluster.known
    cluster.shadow_admissions += s.gate == GATE_SHADOW and choice.test != EXACT
    return count_wait(s, q.waits, cluster.waits, row.reason, waited_us)


cdef inline int place(Core* s, int32_t r, const Ask* ask, const Choice* choice) except -1 nogil:
    """Start an action of the ordinary lane."""
    give_turn(s, ask.queue, True)
    if ask.shape.environment != NONE:
        return place_in_pool(s, r, NONE, ask, choice)
    leave_queue(s, r)
    return launch(s, r, ask, choice)
