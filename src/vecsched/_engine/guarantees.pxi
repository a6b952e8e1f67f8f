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


cdef bint draws_on_guarantee(const Core* s, const Shape* shape, int32_t queue, int32_t cluster) noexcept nogil:
    """Tell whether a demand asks a cluster for anything that its queue is guaranteed."""
    cdef const QueueRow* q = queue_at(s, queue)
    cdef const int32_t* choices
    cdef int32_t i, model, _
    for i in range(q.guarantees):
        if need_on(shape, q.guarantee[2 * i]):
            return True
        choices = shape.tests[EXACT].table + shape.tests[EXACT].table[cluster_at(s, cluster).kind]
        for _ in range(shape.sets):
            for model in choices[1:choices[0] + 1]:
                if covers(s, q.guarantee[2 * i], model):
                    return True
            choices += choices[0] + 1
    return False


cdef inline int64_t guaranteed_axis(const Core* s, int32_t queue, int64_t wanted) noexcept nogil:
    """Return the place in a queue's guarantee of what counts for an axis, or NONE. A model counts for GPUs."""
    cdef const QueueRow* q = queue_at(s, queue)
    cdef int32_t i
    for i in range(q.guarantees):
        if q.guarantee[2 * i] == wanted or (wanted == GPU and s.is_cap[q.guarantee[2 * i]]):
            return 2 * i
    return NONE


cdef inline int64_t charge_on(const Core* s, const Shape* shape, const int16_t* models, int64_t axis) noexcept nogil:
    """`need_on`, for caps too."""
    cdef int64_t need = need_on(shape, axis)
    cdef int32_t i
    for i in range(shape.sets if s.is_cap[axis] else 0):
        need += shape.gpus[i] * covers(s, axis, models[i])
    return need


cdef int64_t idle_guarantee(const Core* s, int32_t queue, int64_t wanted, int32_t when) noexcept nogil:
    cdef int64_t used = 0, at = guaranteed_axis(s, queue, wanted)
    if at == NONE:
        return 0
    cdef int64_t axis = queue_at(s, queue).guarantee[at]
    if when >= FUTURE:
        used = used_by(s, queue, axis) - (vector(s, s.leaving, queue)[axis] if when == FUTURE else 0)
    elif when == FREED_BUT_PARENTS:
        used = vector(s, s.pinned_budget, queue)[axis]
    return max(queue_at(s, queue).guarantee[at + 1] - used, 0)


cdef int64_t room_when(const Core* s, int32_t cluster, int64_t axis, int32_t when) noexcept nogil:
    cdef int64_t room = vector(s, s.capacity, cluster)[axis]
    if when >= FUTURE:
        room = vector(s, <int64_t*>s.future_rooms.data if when == FUTURE else s.free, cluster)[axis]
    elif when > EMPTY:
        room -= vector(s, s.external, cluster)[axis]
        room -= vector(s, s.pinned_room, cluster)[axis] if when == FREED_BUT_PARENTS else 0
    if s.is_model[axis]:
        room = min(room, room_when(s, cluster, GPU, when))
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


cdef int64_t evictable(const Core* s, const Reserve* reserve, int32_t queue, int64_t axis, int64_t need) noexcept nogil:
    """Return how much of an axis preemptible work holds beyond its queues' guarantees, once `queue` has `need`."""
    cdef const Row* row
    cdef QueueRow* q
    cdef int64_t at, borrowed, in_all = 0
    cdef int32_t cluster, r, _
    cdef bint sums = True
    for _ in range(2):
        for cluster in reserve.clusters[:reserve.cluster_count]:
            r = cluster_at(s, cluster).preemptible_first if cluster_at(s, cluster).healthy else NONE
            while r != NONE:
                row = row_at(s, r)
                q, r = queue_at(s, row.queue), row.next
                if sums:
                    q.tally += charge_on(s, shape_at(s, row.shape), models_of(row), axis)
                elif q.tally:
                    at = guaranteed_axis(s, row.queue, axis)
                    borrowed = used_by(s, row.queue, axis) + need * (row.queue == queue)
                    in_all += min(q.tally, max(borrowed - (0 if at == NONE else q.guarantee[at + 1]), 0))
                    q.tally = 0
        sums = False
    return in_all


cdef int32_t lender_short_of(
    const Core* s, const Reserve* reserve, const Shape* shape, const View* view, int64_t axis, int64_t need
) noexcept nogil:
    """Return the first queue that keeps some of an axis idle, if taking `need` would leave too little."""
    cdef const QueueRow* q
    cdef int64_t idle, named, kept = 0, recoverable = 0
    cdef int32_t lender, first = NONE
    if need <= idle_guarantee(s, view.queue, axis, view.when):
        return NONE
    for lender in reserve.lenders[:reserve.lender_count]:
        q = queue_at(s, lender)
        if lender == view.queue or (q.lend == LEND_PREEMPTIBLE and shape.preemptible):
            continue
        idle = idle_guarantee(s, lender, axis, view.when)
        named = q.guarantee[guaranteed_axis(s, lender, axis)] if idle else axis
        if named != axis:
            idle = min(idle, room_in_reserve(s, reserve, named, view.when))  # other models are no use to it
        kept = min(kept + idle, UNLIMITED >> 1)
        recoverable = min(recoverable + idle * (q.lend == LEND_PREEMPTIBLE), kept)
        if idle and first == NONE:
            first = lender
    cdef int64_t short = kept + need - room_in_reserve(s, reserve, axis, view.when) if kept else 0
    if 0 < short <= recoverable and view.when >= NOW_WITH_SLOTS:
        short -= evictable(s, reserve, view.queue, axis, need)
    return first if short > 0 else NONE


cdef int32_t refusing_lender(
    const Core* s, const Shape* shape, int32_t cluster, const int16_t* models, const View* view
) noexcept nogil:
    """Return a queue whose idle guarantee the demand would need on a cluster and may not have, or NONE."""
    cdef const Reserve* reserve
    cdef int32_t at, axis, lender
    cdef int64_t need
    for at in range(s.reserves.used):
        reserve = <const Reserve*>s.reserves.data + at
        if not lists(reserve.clusters, reserve.cluster_count, cluster):
            continue
        for axis in range(s.axes):
            need = 0 if axis == COUNT else charge_on(s, shape, models, axis)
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
