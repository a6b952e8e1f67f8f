# When a queue's quota will allow a demand. Only the work that is charged to that quota is ended in the projection.

cdef bint has_limited_quota(
    const Core* s, const InternedDemand* demand, int32_t queue, const int16_t* models
) noexcept nogil:
    """Tell whether a queue, or a tenant above it, has a quota on anything that a demand requests."""
    cdef int64_t buffer[MAX_AXES]
    cdef int64_t requested[MAX_AXES]
    cdef const int64_t* quota = effective_quota(s, queue, buffer)
    cdef int32_t axis
    memset(requested, 0, s.axes.count * sizeof(int64_t))
    add_to_quota(s, requested, demand, models, 1)
    for axis in range(s.axes.count):
        if requested[axis] and quota[axis] < UNLIMITED:
            return True
    return False


cdef int32_t _highest_with_quota(const Core* s, int32_t queue) noexcept nogil:
    cdef int32_t axis, highest = queue, tenant = tenant_of(s, queue)
    while tenant != NONE:
        for axis in range(s.axes.count):
            highest = tenant if quota_of(s, tenant)[axis] < UNLIMITED else highest
        tenant = tenant_of(s, tenant)
    return highest


cdef int64_t project_quota(
    Core* s, const InternedDemand* demand, int32_t queue, const int16_t* models, bint by_prediction, int64_t from_us
) except? -1 nogil:
    """Return the first time from `from_us` on at which the quota allows a demand, or NEVER.

    What remains of the quota then is left in `quota_remaining`, and the rest of the projection is of no use.
    """
    cdef const int64_t* remaining = s.projection.quota_remaining
    cdef int32_t owner = _highest_with_quota(s, queue)
    cdef int64_t position = 0, time_us = from_us
    cdef Charge charge
    cdef Entry end
    begin_projection(s, queue, by_prediction)
    queue_end(s, owner, by_prediction, 0, &end)
    while time_us != NEVER:
        while end.key <= time_us:
            charge, position = charge_of_attempt(s, action_at(s, end.id)), position + 1
            add_leaving(s, &charge, 1)
            queue_end(s, owner, by_prediction, position, &end)
        update_projected_quota(s)
        if has_totals_with(s, demand, models, remaining, remaining):
            break
        time_us = end.key
    return time_us
