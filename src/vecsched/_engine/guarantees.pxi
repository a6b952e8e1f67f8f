# Guarantees: who is within theirs, and what is kept idle for queues that do not lend.

cdef inline int64_t used_by(const Core* s, int32_t queue, int64_t axis) noexcept nogil:
    return vector(s, s.limit, queue)[axis] - vector(s, s.left, queue)[axis]


cdef inline int64_t need_on(const Shape* shape, int64_t axis) noexcept nogil:
    """Return a demand's total of a resource that is not a model or a cap."""
    cdef int32_t i
    for i in range(shape.customs):
        if shape.custom[2 * i] == axis:
            return shape.custom[2 * i + 1]
    return shape.need[axis] if axis < BASE else 0


cdef inline bint is_below_guarantee(const Core* s, int32_t queue) noexcept nogil:
    cdef const QueueRow* q = queue_at(s, queue)
    cdef int32_t i
    for i in range(q.guarantees):
        if used_by(s, queue, q.guarantee[2 * i]) >= max(q.guarantee[2 * i + 1], 1):
            return False
    return q.guarantees > 0


cdef bint fits_guarantee(const Core* s, const Shape* shape, int32_t queue) noexcept nogil:
    """Tell whether a queue would be within its guarantee with a demand, all of whose GPUs count for a model."""
    cdef const QueueRow* q = queue_at(s, queue)
    cdef int64_t axis
    cdef int32_t i
    for i in range(q.guarantees):
        axis = q.guarantee[2 * i]
        if used_by(s, queue, axis) + need_on(shape, GPU if s.is_cap[axis] else axis) > q.guarantee[2 * i + 1]:
            return False
    return q.guarantees > 0


cdef inline bint covers(const Core* s, int64_t cap, int32_t model) noexcept nogil:
    cdef const int32_t* each = s.covers + s.covers[model]
    while each[0] != NONE and each[0] != cap:
        each += 1
    return each[0] != NONE


cdef int64_t idle_guarantee(const Core* s, int32_t queue, int64_t wanted, int32_t when) noexcept nogil:
    """Return how much of its guarantee on an axis a queue leaves unused. A model's counts for GPUs too."""
    cdef const QueueRow* q = queue_at(s, queue)
    cdef int64_t axis, used = 0
    cdef int32_t i
    for i in range(q.guarantees):
        axis = q.guarantee[2 * i]
        if axis == wanted or (wanted == GPU and s.is_cap[axis]):
            if when >= FUTURE:
                used = used_by(s, queue, axis) - (vector(s, s.leaving, queue)[axis] if when == FUTURE else 0)
            elif when == FREED_BUT_PARENTS:
                used = vector(s, s.pinned_budget, queue)[axis]
            return max(q.guarantee[2 * i + 1] - used, 0)
    return 0


cdef inline int64_t room_when(const Core* s, int32_t cluster, int64_t axis, int32_t when) noexcept nogil:
    cdef int64_t room = vector(s, s.capacity, cluster)[axis]
    if when >= FUTURE:
        room = vector(s, <int64_t*>s.future_rooms.data if when == FUTURE else s.free, cluster)[axis]
    elif when > EMPTY:
        room -= vector(s, s.external, cluster)[axis]
        room -= vector(s, s.pinned_room, cluster)[axis] if when == FREED_BUT_PARENTS else 0
    return min(max(room, 0), UNLIMITED >> 1)


cdef int64_t room_in_reserve(const Core* s, const Reserve* reserve, int64_t axis, int32_t when) noexcept nogil:
    cdef int64_t room = 0
    cdef int32_t cluster, model
    for cluster in reserve.clusters[:reserve.cluster_count]:
        if when != AS_BUILT and not cluster_at(s, cluster).healthy:
            continue
        if not cluster_at(s, cluster).known:
            return UNLIMITED
        if not s.is_cap[axis]:
            room = min(room + room_when(s, cluster, axis, when), UNLIMITED)
        for model in range(s.axes if s.is_cap[axis] else 0):
            if s.is_model[model] and covers(s, axis, model):
                room = min(room + room_when(s, cluster, model, when), UNLIMITED)
    return room


cdef inline bint keeps_from(const Core* s, int32_t lender, const Shape* shape, int32_t queue) noexcept nogil:
    return lender != queue and (queue_at(s, lender).lend == LEND_NONE or not shape.preemptible)


cdef int32_t lender_short_of(
    const Core* s, const Reserve* reserve, const Shape* shape, const View* view, int64_t axis, int64_t need
) noexcept nogil:
    """Return the first queue that keeps some of an axis idle, if taking `need` would leave too little."""
    cdef int64_t idle, kept = 0
    cdef int32_t lender, first = NONE
    if need <= idle_guarantee(s, view.queue, axis, view.when):
        return NONE
    for lender in reserve.lenders[:reserve.lender_count]:
        idle = idle_guarantee(s, lender, axis, view.when) if keeps_from(s, lender, shape, view.queue) else 0
        kept = min(kept + idle, UNLIMITED >> 1)
        if idle and first == NONE:
            first = lender
    return first if kept and room_in_reserve(s, reserve, axis, view.when) - need < kept else NONE


cdef int32_t refusing_lender(
    const Core* s, const Shape* shape, int32_t cluster, const int16_t* models, const View* view
) noexcept nogil:
    """Return a queue whose idle guarantee the demand would need on a cluster and may not have, or NONE."""
    cdef const Reserve* reserve
    cdef int32_t at, i, axis, lender
    cdef int64_t need
    for at in range(s.reserves.used):
        reserve = <const Reserve*>s.reserves.data + at
        if not lists(reserve.clusters, reserve.cluster_count, cluster):
            continue
        for axis in range(s.axes):
            need = 0 if axis == COUNT else need_on(shape, axis)
            for i in range(shape.sets if s.is_cap[axis] else 0):
                need += shape.gpus[i] * covers(s, axis, models[i])
            lender = lender_short_of(s, reserve, shape, view, axis, need) if need else NONE
            if lender != NONE:
                return lender
    return NONE


cdef inline bint lists(const int32_t* items, int32_t count, int32_t wanted) noexcept nogil:
    cdef int32_t item
    for item in items[:count]:
        if item == wanted:
            return True
    return False
