# Dominant shares (DRF; Ghodsi and others, 2011), and their averages over the past.
#
# With a half-life, a queue or a tenant keeps an exponentially weighted average of its dominant share, much as Slurm's
# fair share decays usage. The share is constant between charges, so the average is stored only when the share changes,
# and has a closed form in between. Reading it changes nothing, so no question can alter a later decision.


cdef inline double dominant_share(const Core* s, int32_t quota_id, double weight) noexcept nogil:
    cdef const int64_t* quota = quota_of(s, quota_id)
    cdef const int64_t* remaining = remaining_of(s, quota_id)
    cdef double share = 0
    cdef int32_t i, axis
    for i in range(s.axes.share_count):
        axis = s.axes.share_axes[i]
        # This divides, and does not multiply by a reciprocal, so that equal shares tie exactly.
        share = max(share, <double>(quota[axis] - remaining[axis]) / (s.axes.share_totals[i] * weight))
    return share


cdef double _average_now(const Core* s, const PastUse* past) noexcept nogil:
    if past.at_us == NO_TIME or past.at_us == s.clock.now_us:
        return past.average
    return past.share + (past.average - past.share) * pow(2, <double>(past.at_us - s.clock.now_us) / past.half_life_us)


cdef inline double fair_share(const Core* s, int32_t quota_id, double weight) noexcept nogil:
    """Return the share by which equals are ordered, divided by a weight."""
    cdef const PastUse* past = &quota_at(s, quota_id).past
    if past.half_life_us == 0:
        return dominant_share(s, quota_id, weight)
    return max(dominant_share(s, quota_id, 1) + _average_now(s, past), 0) / 2 / weight


cdef int record_share(Core* s, int32_t quota_id) except -1 nogil:
    """Bring the average of a queue or a tenant up to now if its share has changed. Nominations do not count."""
    cdef PastUse* past = &quota_at(s, quota_id).past
    cdef double share = 0
    cdef int32_t i, axis
    for i in range(s.axes.share_count):
        axis = s.axes.share_axes[i]
        share = max(
            share,
            <double>(used_by(s, quota_id, axis) - row_of(s, s.ledger.quota_nominated, quota_id)[axis])
            / s.axes.share_totals[i],
        )
    if share == past.share:
        return 0
    past.average = _average_now(s, past)
    past.share, past.at_us = share, s.clock.now_us
    return mark_quota_dirty(s, quota_id)


cdef inline int record_shares_from(Core* s, int32_t quota_id) except -1 nogil:
    """Call this after charging a queue. A half-life is inherited, so above a node without one there is none."""
    while quota_id != NONE and quota_at(s, quota_id).past.half_life_us:
        record_share(s, quota_id)
        quota_id = tenant_of(s, quota_id)
    return 0
