# Parents hold their room until their children end, so a hold must not keep the children waiting.
# What parents hold is summed as it changes, in the `pinned` matrices.

cdef inline int32_t parent_of(const Core* s, const Row* row) noexcept nogil:
    """Return an action's parent if that is unfinished, else NONE."""
    cdef int32_t r = NONE if row.extra == NONE else extra_at(s, row.extra).parent
    if r == NONE or row_at(s, r).seq != extra_at(s, row.extra).parent_seq:
        return NONE
    return r if PENDING <= row_at(s, r).state <= STOPPING else NONE


cdef inline bint is_exempt(const Core* s, const Row* row) noexcept nogil:
    """Tell whether holds and reservations let the action through."""
    if not s.frees_children:
        return False
    cdef int32_t r = parent_of(s, row)
    return r != NONE and in_flight(row_at(s, r)) and extra_at(s, row_at(s, r).extra).placed_tick != s.ticks


cdef void pin(Core* s, Row* row, bint pinned) noexcept nogil:
    if pinned == (row.flags & PINNED != 0):
        return
    cdef int32_t sign = 1 if pinned else -1, pool = pool_of(s, row)
    row.flags ^= PINNED
    s.parents += sign
    add_to_budgets(s, s.pinned_budget, row.queue, charged_shape(s, row), models_of(row), sign)
    add_to_room(vector(s, s.pinned_room, row.cluster), charged_shape(s, row), models_of(row), sign)
    if pool == NONE:
        add_spots(s, s.host_pinned, shape_at(s, row.shape), row.spots, -sign)
    if row.run != NONE:
        run_at(s, row.run).parents += sign
    if row.worker != NONE:
        worker_at(s, row.worker).parents += sign
    if pool != NONE:
        warm_at(s, pool).parents += sign
        if warm_at(s, pool).parents == pinned:
            add_grants(s, warm_at(s, pool), s.pinned_budget, s.pinned_room, sign)
            add_grants_spots(s, warm_at(s, pool), s.host_pinned, -sign)


cdef inline int count_child(Core* s, const Row* child, int32_t change) except -1 nogil:
    cdef int32_t r = parent_of(s, child)
    if r != NONE:
        extra_for(s, row_at(s, r)).children += change
        pin(s, row_at(s, r), in_flight(row_at(s, r)) and extra_at(s, row_at(s, r).extra).children > 0)
    return 0


cdef int adopt(Core* s, Row* child, int32_t parent) except -1 nogil:
    cdef Extra* extra = extra_for(s, child)
    extra.parent, extra.parent_seq = parent, row_at(s, parent).seq
    return count_child(s, child, 1)


# What else is taken to have ended.
cdef enum:
    ALL_WORK
    ALL_BUT_PARENTS
    WHAT_OTHERS_SHARE  # everything, on the resources of which some other action holds any


cdef inline int64_t freed(int ended, int64_t whole, int64_t now, int64_t pinned, bint shared) noexcept nogil:
    if ended == ALL_BUT_PARENTS:
        return whole - pinned
    return whole if ended == ALL_WORK or shared else now


cdef int64_t slots_after(const Core* s, int32_t cluster, int ended) noexcept nogil:
    cdef const Heap* workers = &cluster_at(s, cluster).workers
    cdef int64_t whole = 0, used = 0, pinned = 0, now = vector(s, s.free, cluster)[COUNT]
    cdef int32_t i
    for i in range(workers.size):
        whole += max(worker_at(s, workers.entries[i].id).slots, worker_at(s, workers.entries[i].id).used)
        used += worker_at(s, workers.entries[i].id).used
        pinned += worker_at(s, workers.entries[i].id).parents
    return freed(ended, whole, now, pinned, used > pinned)


cdef bint passes_after(Core* s, const Shape* shape, int32_t queue, int ended, int32_t when) noexcept nogil:
    """Tell whether a demand would pass on one of the `usable` clusters once some work has ended."""
    cdef int64_t whole, now, pinned
    cdef int32_t axis, index, owner = queue
    for axis in range(s.axes):
        s.narrow_budget[axis] = UNLIMITED
    while owner != NONE:
        for axis in range(s.axes):
            whole, now = vector(s, s.limit, owner)[axis], vector(s, s.left, owner)[axis]
            pinned = vector(s, s.pinned_budget, owner)[axis]
            s.narrow_budget[axis] = min(s.narrow_budget[axis], freed(ended, whole, now, pinned, whole - now > pinned))
        owner = queue_at(s, owner).tenant
    for index in ints(&s.usable)[:s.usable.used]:
        for axis in range(s.axes):
            whole = vector(s, s.capacity, index)[axis] - vector(s, s.external, index)[axis]
            now, pinned = vector(s, s.free, index)[axis], vector(s, s.pinned_room, index)[axis]
            s.narrow_room[axis] = freed(ended, whole, now, pinned, whole - now > pinned)
        if s.use_workers:
            s.narrow_room[COUNT] = slots_after(s, index, ended)
        if passes(s, shape, index, s.narrow_room, s.narrow_budget, view_of(when, queue)):
            return True
    return False


cdef bint only_parents_hold(Core* s, const Shape* shape, int32_t queue) noexcept nogil:
    return passes_after(s, shape, queue, ALL_WORK, TOTALS_ONLY) and not passes_after(
        s, shape, queue, WHAT_OTHERS_SHARE, TOTALS_ONLY
    )


cdef bint parents_fragment(Core* s, const Shape* shape, int32_t queue) noexcept nogil:
    return passes_after(s, shape, queue, ALL_WORK, FREED) and not passes_after(
        s, shape, queue, ALL_BUT_PARENTS, FREED_BUT_PARENTS
    )


cdef bint is_stuck(Core* s, const Row* head) except -1 nogil:
    """Tell whether a head cannot start until some parent ends."""
    list_usable(s, shape_at(s, head.shape), head.queue)
    return not passes_after(s, shape_at(s, head.shape), head.queue, ALL_BUT_PARENTS, FREED_BUT_PARENTS)
