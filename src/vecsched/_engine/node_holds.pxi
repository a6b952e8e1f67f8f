# The part of a hold that is on tracked nodes. The head's spots are in `held`.

cdef inline bint holds_nodes(const Core* s, int32_t cluster) noexcept nogil:
    return cluster_at(s, cluster).tracks_nodes and s.gate == GATE_ENFORCE


cdef void closest_nodes(Core* s, const Shape* shape, const Choice* choice) noexcept nogil:
    """Find the nodes that are closest to fitting a demand, if possible ones that external usage leaves room on."""
    cdef View view = View(FREED, NONE, NULL, CLOSEST_TO_FREE, &s.held)
    if not pack(s, shape, choice.cluster, choice.models, &view):
        view.when = EMPTY
        if not pack(s, shape, choice.cluster, choice.models, &view):
            view.ranking = BEST_FIT
            pack(s, shape, choice.cluster, choice.models, &view)


cdef void spare_beside_nodes(Core* s, const Shape* shape, int32_t cluster, int64_t* spare) noexcept nogil:
    """Keep of a cluster's totals only what is free on the head's nodes: the rest is of no use to it."""
    cdef int64_t* need
    cdef int64_t kept, slots = spare[COUNT]
    cdef int32_t i, h, axis
    memcpy(spare, vector(s, s.free, cluster), s.axes * sizeof(int64_t))
    add_found(s, shape, &s.held, 1)
    for i in range(s.held.used):
        h = spots_in(&s.held)[i].host
        need = vector(s, s.host_taken, h)
        for axis in range(s.axes):
            kept, need[axis] = min(need[axis], max(vector(s, s.host_free, h)[axis], 0)), 0
            spare[axis] -= kept
            if axis == GPU and kept:
                spare[host_at(s, h).model] -= kept
    for axis in range(s.axes):
        spare[axis] = max(spare[axis], 0)
    spare[COUNT] = slots


cdef int hold_node(Core* s, int32_t queue, int32_t h, uint64_t* short_of) except -1 nogil:
    """Keep for a queue's head a node's row of `host_taken`, which is then cleared."""
    cdef int64_t* need = vector(s, s.host_taken, h)
    cdef const int64_t* free = vector(s, s.host_free, h)
    cdef bint timed = queue_at(s, queue).passing.by_us != NO_TIME
    cdef int32_t axis, short, at = pool_extend(&s.spares, s.axes), index = pool_extend(&s.host_holds, 1)
    cdef int64_t* spare = spare_at(s, at)
    for axis in range(s.axes):
        spare[axis] = free[axis] - need[axis]
        spare[axis] = spare[axis] + vector(s, s.host_freed, h)[axis] if timed else max(spare[axis], 0)
        if need[axis] > max(free[axis], 0):
            short = host_at(s, h).model if axis == GPU else axis
            short_of[short >> 6] |= 1ULL << (short & 63)
        need[axis] = 0
    host_hold_at(s, index)[0] = HostHold(h, queue, host_at(s, h).hold, at, False)
    host_at(s, h).hold = index
    return 0


cdef int hold_nodes(Core* s, const Ask* ask, uint64_t* short_of) except -1 nogil:
    cdef int32_t i, h, first = s.host_holds.used
    add_found(s, ask.shape, &s.held, 1)
    for i in range(s.held.used):
        h = spots_in(&s.held)[i].host
        if host_at(s, h).hold < first:
            hold_node(s, ask.queue, h, short_of)
    return 0


cdef int hold_every_node(Core* s, const Ask* ask, int32_t cluster, uint64_t* short_of) except -1 nogil:
    """Keep on each node the room for as many of the head's pods as it could hold."""
    cdef View view = view_of(EMPTY, NONE)
    cdef Packing p
    cdef int64_t pods, in_all
    cdef int32_t h, i
    begin_packing(s, &p, cluster, &view)
    for h in p.cluster.hosts[:p.cluster.host_count]:
        in_all = 0
        for i in range(ask.shape.plan_count):
            p.plan, p.model = &ask.shape.plans[i], NONE
            pods = pods_on(s, &p, h, p.plan.count, False)
            add_pods(vector(s, s.host_taken, h), p.plan, pods)
            in_all += pods
        if in_all:
            hold_node(s, ask.queue, h, short_of)
    return 0


cdef inline bint counts_against(const Core* s, const HostHold* hold, const Ask* ask) noexcept nogil:
    return (hold.reserved or hold.queue == ask.queue) and outlasts(ask, &queue_at(s, hold.queue).passing)


cdef void lower_to_holds(const Core* s, const Ask* ask, int32_t at, const PodPlan* plan, int64_t* have) noexcept nogil:
    cdef const HostHold* hold
    cdef int64_t axis
    cdef int32_t i
    while at != NONE:
        hold = host_hold_at(s, at)
        at = hold.earlier
        if (ask.guarded and hold.queue != ask.queue) or not counts_against(s, hold, ask):
            continue
        for i in range(plan.axes if bound_by(s, hold.queue, ask) else 0):
            axis = plan.asks[2 * i]
            if axis < s.spare_axes:
                have[axis] = min(have[axis], spare_at(s, hold.spare)[axis])


cdef void shrink_node_spares(Core* s, const Ask* ask) noexcept nogil:
    cdef const Spot* spot
    cdef int32_t i, at
    for i in range(s.chosen.used):
        spot = spots_in(&s.chosen) + i
        at = host_at(s, spot.host).hold
        while at != NONE:
            if counts_against(s, host_hold_at(s, at), ask):
                add_pods(spare_at(s, host_hold_at(s, at).spare), &ask.shape.plans[spot.plan], -spot.pods)
            at = host_hold_at(s, at).earlier
