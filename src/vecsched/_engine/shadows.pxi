# The shadow time: when a head will pass. Walking the ends in order costs what is in flight, so two shortcuts
# spare most of it. Both rest on room only growing as work ends, which greedy packing and lending do not promise.
#
# Starting or finishing an action that ends before the shadow time changes nothing from then on, and cannot let
# the head pass sooner. So while only such actions come and go, the last answer stands.

cdef inline void disturb(Core* s, int64_t until_us) noexcept nogil:
    """Note that the future is not as it was, up to a time."""
    s.disturbed_us[0] = max(s.disturbed_us[0], until_us)


cdef bint recall_shadow(Core* s, const Shape* shape, int32_t queue, Choice* choice) except -1 nogil:
    cdef const Shadow* last = queue_at(s, queue).shadow
    if last == NULL or last.tick != s.ticks - 1 or last.head != row_at(s, queue_at(s, queue).head).seq:
        return False
    if last.time_us <= max(s.now_us, s.disturbed_us[0], s.disturbed_us[1]) or last.axes != s.axes:
        return False
    if last.shape != shape or last.cluster != queue_at(s, queue).memory.cluster:
        return False
    pool_reserve(&s.future_rooms, <int64_t>s.clusters.used * s.stride)
    memcpy(future_room(s, last.cluster), last + 1, s.axes * sizeof(int64_t))
    memcpy(s.future_budget, <const int64_t*>(last + 1) + s.axes, s.axes * sizeof(int64_t))
    memcpy(choice.models, last.models, shape.sets * sizeof(int16_t))
    choice.cluster = last.cluster
    return True


cdef int keep_shadow(Core* s, const Shape* shape, int32_t queue, const Choice* choice, int64_t time_us) except -1 nogil:
    cdef QueueRow* q = queue_at(s, queue)
    cdef Shadow* kept = q.shadow
    if kept == NULL or kept.axes != s.axes:
        kept = <Shadow*>realloc(kept, sizeof(Shadow) + 2 * s.axes * sizeof(int64_t))
        if kept == NULL:
            with gil:
                raise MemoryError
    q.shadow, kept.axes, kept.shape, kept.cluster = kept, s.axes, shape, choice.cluster
    kept.tick, kept.head, kept.time_us = s.ticks, row_at(s, q.head).seq, time_us
    memcpy(kept.models, choice.models, shape.sets * sizeof(int16_t))
    memcpy(kept + 1, future_room(s, choice.cluster), s.axes * sizeof(int64_t))
    memcpy(<int64_t*>(kept + 1) + s.axes, s.future_budget, s.axes * sizeof(int64_t))
    return 0


cdef int leap(Core* s, Future* future, int32_t heap, int64_t at, int64_t until_us) except -1 nogil:
    """End, in any order, all of a heap's subtree that ends by a time."""
    cdef const Heap* ends = future.ends[heap]
    while at < ends.size and ends.entries[at].key <= until_us:
        give_back(s, future, row_at(s, ends.entries[at].id), 1)
        leap(s, future, heap, 2 * at + 1, until_us)
        at = 2 * at + 2
    return visit_end(s, future, heap, at)


cdef bint leap_near_last(Core* s, Future* future, const Shape* shape, const Pool* clusters) except -1 nogil:
    """Move the future most of the way to the head's last shadow time, and tell whether that was not too far."""
    cdef const Shadow* last = queue_at(s, future.queue).shadow
    cdef int16_t models[MAX_SETS]
    future.time_us, s.frontier.size = last.time_us - 1 - (last.time_us - s.now_us) // 32, 0
    leap(s, future, 0, 0, future.time_us)
    leap(s, future, 1, 0, future.time_us)
    return first_passing(s, shape, future.queue, clusters, NONE, models) == NONE


cdef int64_t shadow_time(
    Core* s, const Shape* shape, int32_t queue, const Pool* clusters, Choice* choice
) except? -1 nogil:
    """Return when a queue's head would first pass on one of `clusters`, or NEVER.

    The future's budget, and its room where `choice` says that it passes, are left as at that moment.
    """
    cdef QueueRow* q = queue_at(s, queue)
    cdef bint steady = s.hosts.used == 0 and s.reserves.used == 0 and clusters.used == s.usable.used
    cdef Future future
    if steady and recall_shadow(s, shape, queue, choice):
        q.shadow.tick = s.ticks
        return q.shadow.time_us
    begin_future(s, &future, queue, q.policy == PREDICTIVE)
    if steady and q.shadow and q.shadow.head == row_at(s, q.head).seq and q.shadow.time_us > s.now_us:
        if not leap_near_last(s, &future, shape, clusters):
            begin_future(s, &future, queue, q.policy == PREDICTIVE)
    cdef int64_t time_us = walk_future(s, &future, shape, clusters, choice)
    if steady and time_us != NEVER:
        keep_shadow(s, shape, queue, choice, time_us)
    return time_us


cdef int64_t walk_future(
    Core* s, Future* future, const Shape* shape, const Pool* clusters, Choice* choice
) except? -1 nogil:
    cdef int32_t queue = future.queue
    cdef const QueueRow* q = queue_at(s, queue)
    cdef const Test* test = &shape.tests[s.rule]
    cdef const Row* row
    cdef bint may_pass = True, had_budget
    cdef bint caps_models = q.caps_models or (q.tenant != NONE and queue_at(s, q.tenant).caps_models)
    s.tallied = shape
    while True:
        while next_end(s) <= future.time_us:
            had_budget = holds_total(shape, test, s.future_budget)
            row = end_next(s, future)
            # Looking at every cluster after every end would cost their product.
            if not may_pass:
                may_pass = (
                    (shares_budget(s, future, row.queue) and (caps_models or not had_budget))
                    or s.reserves.used or passes_then(s, shape, queue, row.cluster)
                )
        if may_pass and holds_total(shape, test, s.future_budget):
            choice.cluster = first_passing(s, shape, queue, clusters, q.memory.cluster, choice.models)
            if choice.cluster != NONE:
                return future.time_us
        may_pass = False
        future.time_us = next_end(s)
        if future.time_us == NEVER:
            return NEVER
