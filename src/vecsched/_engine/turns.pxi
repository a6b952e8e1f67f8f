# Whose turn it is, among queues of one priority.

cdef int64_t ABOVE_SHARES = 0x4800000000000000LL  # the bits of a double larger than any share


cdef inline int64_t share_key(const Core* s, int32_t queue) noexcept nogil:
    """Return an integer, 0 or more, that orders queues as their weighted dominant shares do."""
    cdef const int64_t* limit = vector(s, s.limit, queue)
    cdef const int64_t* left = vector(s, s.left, queue)
    cdef double share = 0, weight = queue_at(s, queue).weight
    cdef int64_t key
    cdef int32_t i, axis
    for i in range(s.shared_count):
        axis = s.shared_axes[i]
        # One division, not a product with a reciprocal, so that equal shares tie exactly.
        share = max(share, <double>(limit[axis] - left[axis]) / (s.shared_totals[i] * weight))
    # Doubles that are not negative order as their bits do.
    memcpy(&key, &share, sizeof(key))
    return key


cdef inline int64_t age_of(const Core* s, const QueueRow* q) noexcept nogil:
    """Return the seq of the oldest action that a queue has in hand, in either lane."""
    cdef int64_t seq = NEVER if q.next == NONE else row_at(s, q.next).seq
    cdef int32_t warm = first_open(s, q, WARM, NO_TIME)
    return seq if warm == NONE else min(seq, row_at(s, warm).seq)


cdef inline Entry turn_of(const Core* s, int32_t queue, int64_t seq) noexcept nogil:
    """Return the queue's place among its equals when the action it has in hand is number `seq`."""
    cdef const QueueRow* q = queue_at(s, queue)
    if is_overdue(s, q) and seq <= row_at(s, q.head).seq:
        return Entry(-ABOVE_SHARES - 1 - min(s.now_us - q.memory.since_us, UNLIMITED >> 1), seq, queue)
    return Entry(share_key(s, queue) - (ABOVE_SHARES if is_below_guarantee(s, queue) else 0), seq, queue)


cdef bint served_before(const Core* s, int32_t queue, int32_t other) noexcept nogil:
    """Tell whether a queue would be served before `other`, which has a head, in a tick now."""
    cdef const QueueRow* q = queue_at(s, queue)
    if q.priority != queue_at(s, other).priority:
        return q.priority > queue_at(s, other).priority
    cdef Entry ours = turn_of(s, queue, s.seq if q.head == NONE else row_at(s, q.head).seq)
    cdef Entry theirs = turn_of(s, other, row_at(s, queue_at(s, other).head).seq)
    return precedes(&ours, &theirs)


cdef inline void end_turn(Core* s, int32_t queue) noexcept nogil:
    cdef const QueueRow* q = queue_at(s, queue)
    if not (q.ordinary_left or q.warm_left):
        s.turns.left -= 1
        replay_winner(&s.turns, Entry(NEVER - 1, NEVER, queue))
    elif s.turns.left > 1:
        replay_winner(&s.turns, turn_of(s, queue, age_of(s, q)))
