# The fleet as it is expected to be: a copy of the rooms and of one budget, to which the actions in
# flight give back their charges in the order in which they should end.

cdef struct Future:
    int32_t queue, tenant  # whose budgets are followed
    int64_t time_us
    const Heap* ends[2]


cdef inline int64_t* future_room(const Core* s, int32_t cluster) noexcept nogil:
    return vector(s, <int64_t*>s.future_rooms.data, cluster)


cdef inline int visit_end(Core* s, const Future* future, int64_t heap, int64_t at) except -1 nogil:
    # The heaps of ends are read in order without being changed: the frontier holds positions in them.
    if at < future.ends[heap].size:
        heap_push(&s.frontier, future.ends[heap].entries[at].key, heap, <int32_t>at)
    return 0


cdef void forget_future(Core* s) noexcept nogil:
    cdef int32_t i
    for i in ints(&s.shifted_hosts)[:s.shifted_hosts.used]:
        memset(vector(s, s.host_freed, i), 0, s.stride * sizeof(int64_t))
        host_at(s, i).shifted = False
    for i in ints(&s.shifted_queues)[:s.shifted_queues.used]:
        memset(vector(s, s.leaving, i), 0, s.stride * sizeof(int64_t))
        queue_at(s, i).shifted = False
    s.shifted_hosts.used = s.shifted_queues.used = 0
    s.tallied, s.futures = NULL, s.futures + 1


cdef int begin_future(Core* s, Future* future, int32_t queue, bint by_history) except -1 nogil:
    future.queue, future.tenant, future.time_us = queue, queue_at(s, queue).tenant, s.now_us
    future.ends[0], future.ends[1] = &s.ends, &s.predicted_ends if by_history else &s.limit_ends
    s.future_rooms.used = s.frontier.size = 0
    pool_extend(&s.future_rooms, <int64_t>s.clusters.used * s.stride)
    memcpy(s.future_rooms.data, s.free, s.future_rooms.used * sizeof(int64_t))
    memcpy(s.future_budget, left_of(s, queue), s.axes * sizeof(int64_t))
    forget_future(s)
    if future.tenant != NONE:
        memcpy(s.future_of_queue, vector(s, s.left, queue), s.axes * sizeof(int64_t))
        memcpy(s.future_of_tenant, vector(s, s.left, future.tenant), s.axes * sizeof(int64_t))
    visit_end(s, future, 0, 0)
    return visit_end(s, future, 1, 0)


cdef inline int64_t next_end(const Core* s) noexcept nogil:
    return first_key(&s.frontier)


cdef inline bint shares_budget(const Core* s, const Future* future, int32_t queue) noexcept nogil:
    return queue == future.queue or (future.tenant != NONE and queue_at(s, queue).tenant == future.tenant)


cdef int shift_hosts(Core* s, const Shape* shape, int32_t at, int64_t sign) except -1 nogil:
    cdef const Spot* spot
    cdef Host* host
    cdef bint tallied
    while at != NONE:
        spot = spot_at(s, at)
        host, at = host_at(s, spot.host), spot.next
        if not host.shifted:
            append_int(&s.shifted_hosts, spot.host)
            host.shifted = True
        tallied = host.group != NONE and cluster_at(s, host.cluster).tallied_at == s.futures
        if tallied:
            tally_host(s, spot.host, -1)
        add_pods(vector(s, s.host_freed, spot.host), &shape.plans[spot.plan], sign * spot.pods)
        if tallied:
            tally_host(s, spot.host, 1)
    return 0


cdef inline int shift_future(
    Core* s, const Future* future, int32_t queue, const Shape* shape, int32_t cluster, const int16_t* models,
    int32_t spots, int64_t sign,
) except -1 nogil:
    add_to_room(future_room(s, cluster), shape, models, sign)
    if spots != NONE:
        shift_hosts(s, shape, spots, sign)
    if queue_at(s, queue).guarantees:
        if not queue_at(s, queue).shifted:
            append_int(&s.shifted_queues, queue)
            queue_at(s, queue).shifted = True
        add_to_budget(s, vector(s, s.leaving, queue), shape, models, sign)
    if not shares_budget(s, future, queue):
        return 0
    if future.tenant == NONE:
        add_to_budget(s, s.future_budget, shape, models, sign)
        return 0
    add_to_budget(s, s.future_of_tenant, shape, models, sign)
    if queue == future.queue:
        add_to_budget(s, s.future_of_queue, shape, models, sign)
    lesser(s, s.future_of_queue, s.future_of_tenant, s.future_budget)
    return 0


cdef inline int64_t slot_freed_by(const Core* s, const Row* row) noexcept nogil:
    return row.worker == NONE or worker_at(s, row.worker).heap_at != NONE


cdef inline int give_back(Core* s, const Future* future, const Row* row, int64_t sign) except -1 nogil:
    """Have an action in flight end in the future, or with `sign` -1 undo that."""
    future_room(s, row.cluster)[COUNT] -= sign * (1 - slot_freed_by(s, row))
    return shift_future(
        s, future, row.queue, charged_shape(s, row), row.cluster, models_of(row),
        row.spots if pool_of(s, row) == NONE else NONE, sign,
    )


cdef inline bint passes_then(Core* s, const Shape* shape, int32_t queue, int32_t cluster) noexcept nogil:
    return passes(s, shape, cluster, future_room(s, cluster), s.future_budget, view_of(FUTURE, queue))


cdef inline Row* end_next(Core* s, Future* future) except NULL nogil:
    """Move on to the next expected end, and return the action that ends."""
    future.time_us = max(future.time_us, next_end(s))
    cdef int64_t heap = s.frontier.entries[0].tie
    cdef int64_t at = heap_pop(&s.frontier)
    cdef Row* row = row_at(s, future.ends[heap].entries[at].id)
    visit_end(s, future, heap, 2 * at + 1)
    visit_end(s, future, heap, 2 * at + 2)
    give_back(s, future, row, 1)
    return row


cdef int32_t first_passing(
    Core* s, const Shape* shape, int32_t queue, const Pool* clusters, int32_t favourite, int16_t* models
) noexcept nogil:
    """Return where a demand passes in the future, or NONE. On tracked nodes, its spots are left in `held`."""
    cdef int32_t cluster, best = NONE
    cdef const int64_t* room
    cdef View view = View(FUTURE, queue, NULL, BEST_FIT, &s.held)
    for cluster in ints(clusters)[:clusters.used]:
        if best == NONE or cluster == favourite:
            room = future_room(s, cluster)
            if fits(s, shape, cluster, room, s.future_budget, room, view, models):
                best = cluster
    return best
