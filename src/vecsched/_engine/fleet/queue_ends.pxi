# The expected ends of the work under one queue or tenant, in order, so that a head need not pass those of all others.
#
# A list is picked out of the heaps of all ends, only as far as it is read, and is kept until that work changes.
#
# Invariant: a list holds either all or none of the ends of any one moment.

cdef inline void drop_queue_ends(Core* s, int32_t quota_id) noexcept nogil:
    """Take note that an expected end of a queue's work has been added or removed."""
    while quota_id != NONE:
        quota_at(s, quota_id).ends[0].epoch = quota_at(s, quota_id).ends[1].epoch = NO_TIME
        quota_id = tenant_of(s, quota_id)


cdef inline const Heap* heap_of_ends(const Core* s, int64_t number, bint by_prediction) noexcept nogil:
    """Return one of the two heaps that together have every expected end."""
    if number == 0:
        return &s.timeline.limits
    return &s.timeline.predicted_ends if by_prediction else &s.timeline.limits_of_predicted


cdef inline int _visit(const Core* s, Heap* frontier, int64_t number, bint by_prediction, int64_t at) except -1 nogil:
    cdef const Heap* ends = heap_of_ends(s, number, by_prediction)
    return heap_push(frontier, ends.entries[at].key, number, <int32_t>at) if at < ends.size else 0


cdef int _list_ends(Core* s, int32_t quota_id, bint by_prediction, int64_t wanted, QueueEnds* out) except -1 nogil:
    cdef Heap* frontier = &s.scratch.ends_to_visit
    cdef Entry end
    cdef int64_t number, at, last_us = NO_TIME
    out.epoch = NO_TIME
    out.in_order.size = frontier.size = 0
    _visit(s, frontier, 0, by_prediction, 0)
    _visit(s, frontier, 1, by_prediction, 0)
    while frontier.size and (out.in_order.size < wanted or first_key(frontier) == last_us):
        number = frontier.entries[0].tiebreak
        at = heap_pop(frontier)
        end = heap_of_ends(s, number, by_prediction).entries[at]
        _visit(s, frontier, number, by_prediction, 2 * at + 1)
        _visit(s, frontier, number, by_prediction, 2 * at + 2)
        if is_under(s, action_at(s, end.id).queue, quota_id):
            last_us = end.key
            heap_push(&out.in_order, end.key, 0, end.id)
    out.is_complete, out.epoch = frontier.size == 0, s.timeline.quota_epoch
    return 0


cdef int queue_end(Core* s, int32_t quota_id, bint by_prediction, int64_t position, Entry* out) except -1 nogil:
    """Write the time and the action of the end at a position in a list. After the last end, the time is NEVER."""
    cdef QueueEnds* ends = &quota_at(s, quota_id).ends[by_prediction]
    if ends.epoch != s.timeline.quota_epoch or (position >= ends.in_order.size and not ends.is_complete):
        _list_ends(s, quota_id, by_prediction, 2 * position + 4, ends)
    out[0] = ends.in_order.entries[position] if position < ends.in_order.size else Entry(NEVER, 0, NONE)
    return 0
