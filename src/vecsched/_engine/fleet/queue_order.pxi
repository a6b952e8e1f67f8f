# The order in which queues of equal priority are served. Two queues are compared where their paths through the quota
# tree part, so a tenant stands for all that is under it. Each entrant is in one of four groups:
#
# 1. Those with an overdue head, the longest overdue first.
# 2. Those with an overdue head and a half-life, by share. While there is one, the others that have a half-life and a
#    head from an earlier moment join it, since otherwise whoever had the lower weight would be overdue more often and
#    get more than its share. A head that stays overdue until the past is all but forgotten moves up to group 1.
# 3. Those below their guarantee, by share.
# 4. The rest, by share.
#
# A share here is divided by the weight, and the lowest goes first. Ties go to the oldest action.

cdef enum:
    _HALF_LIVES_UNTIL_FIRST = 4

# A key is its group's base plus the bits of a share, which are below 0x48 << 56 and compare as the shares do.
cdef extern from *:
    """
    #define GROUP_BASE(group) ((int64_t)(0x48 * (group) - 0xE9) * ((int64_t)1 << 56))
    """
    int64_t _group_base "GROUP_BASE"(int group) noexcept nogil


cdef inline int64_t _key_by_share(const Core* s, int32_t quota_id, int group) noexcept nogil:
    cdef double share = fair_share(s, quota_id, quota_at(s, quota_id).weight)
    cdef int64_t bits
    memcpy(&bits, &share, sizeof(bits))
    return _group_base(group) + bits


cdef inline Entry serving_key(const Core* s, int32_t quota_id, int32_t queue, int64_t age) noexcept nogil:
    """Return the place among its equals of a queue, or of a tenant under which that queue would be served next.

    `age` is that of the action that the queue would start next.
    """
    cdef const QueueState* q = queue_at(s, queue)
    cdef int64_t waited_us, half_life_us
    if q.head.action != NONE and age <= age_of(s, action_at(s, q.head.action)):
        waited_us, half_life_us = s.clock.now_us - q.head.state.since_us, quota_at(s, quota_id).past.half_life_us
        if is_overdue(s, q) and (waited_us - q.config.hold_after_us) // _HALF_LIVES_UNTIL_FIRST >= half_life_us:
            return Entry(_group_base(2) - 1 - min(waited_us, UNLIMITED >> 1), age, quota_id)
        if half_life_us and (is_overdue(s, q) or (waited_us and s.tick.any_overdue_with_half_life)):
            return Entry(_key_by_share(s, quota_id, 2), age, quota_id)
    return Entry(_key_by_share(s, quota_id, 3 if is_below_guarantee(s, quota_id) else 4), age, quota_id)


cdef inline int32_t ordering_parent(const Core* s, int32_t quota_id) noexcept nogil:
    """Return the nearest tenant above a node that takes part in ordering, or NONE."""
    quota_id = tenant_of(s, quota_id)
    while quota_id != NONE and not quota_at(s, quota_id).takes_turns:
        quota_id = tenant_of(s, quota_id)
    return quota_id


cdef Entry _key_against(const Core* s, int32_t queue, int32_t other) noexcept nogil:
    cdef const Head* head = &queue_at(s, queue).head
    cdef int32_t quota_id = queue
    while ordering_parent(s, quota_id) != NONE and not is_under(s, other, ordering_parent(s, quota_id)):
        quota_id = ordering_parent(s, quota_id)
    cdef int64_t age = s.clock.next_seq if head.action == NONE else age_of(s, action_at(s, head.action))
    return serving_key(s, quota_id, queue, age)


cdef bint is_served_before(const Core* s, int32_t queue, int32_t other) noexcept nogil:
    """Tell whether a tick at this moment would serve a queue before another."""
    if queue_at(s, queue).config.priority != queue_at(s, other).config.priority:
        return queue_at(s, queue).config.priority > queue_at(s, other).config.priority
    cdef Entry ours = _key_against(s, queue, other), theirs = _key_against(s, other, queue)
    return precedes(&ours, &theirs)
