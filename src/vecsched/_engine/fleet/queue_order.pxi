# The order in which queues of equal priority are served.
#
# Queues with an overdue head come first, longest overdue first. Then come those below their guarantee, and then
# the rest. Within the last two groups the order is that of dominant resource fairness (DRF; Ghodsi and others,
# 2011): the lowest dominant share, divided by weight, goes first. Ties go to the queue with the oldest action.

# Subtracting this from the bits of a share moves it below the bits of every share, and keeps its order.
cdef int64_t _GROUP_OFFSET = 0x4800000000000000LL


cdef inline int64_t _share_key(const Core* s, int32_t quota_id) noexcept nogil:
    """Return an integer, 0 or more, that compares as the weighted dominant share does."""
    cdef const int64_t* quota = quota_of(s, quota_id)
    cdef const int64_t* remaining = remaining_of(s, quota_id)
    cdef double share = 0, weight = quota_at(s, quota_id).weight
    cdef int64_t key
    cdef int32_t i, axis
    for i in range(s.axes.share_count):
        axis = s.axes.share_axes[i]
        # This divides, and does not multiply by a reciprocal, so that equal shares tie exactly.
        share = max(share, <double>(quota[axis] - remaining[axis]) / (s.axes.share_totals[i] * weight))
    # Doubles that are not negative compare as their bits do.
    memcpy(&key, &share, sizeof(key))
    return key


cdef inline Entry serving_key(const Core* s, int32_t queue, int64_t seq) noexcept nogil:
    """Return a queue's place among its equals, given the `seq` of the action that it would start next."""
    cdef const QueueState* q = queue_at(s, queue)
    if is_overdue(s, q) and seq <= action_at(s, q.head.action).seq:
        return Entry(-_GROUP_OFFSET - 1 - min(s.clock.now_us - q.head.state.since_us, UNLIMITED >> 1), seq, queue)
    return Entry(_share_key(s, queue) - (_GROUP_OFFSET if is_below_guarantee(s, queue) else 0), seq, queue)


cdef bint is_served_before(const Core* s, int32_t queue, int32_t other) noexcept nogil:
    """Tell whether a tick at this moment would serve a queue before `other`, which must have a head."""
    cdef const QueueState* q = queue_at(s, queue)
    if q.config.priority != queue_at(s, other).config.priority:
        return q.config.priority > queue_at(s, other).config.priority
    cdef int64_t seq = s.clock.next_seq if q.head.action == NONE else action_at(s, q.head.action).seq
    cdef Entry ours = serving_key(s, queue, seq)
    cdef Entry theirs = serving_key(s, other, action_at(s, queue_at(s, other).head.action).seq)
    return precedes(&ours, &theirs)
