# How a queue's use compares with its guarantee. A guarantee of a GPU model is kept on the axis of a cap.

cdef inline bint is_below_guarantee(const Core* s, int32_t queue) noexcept nogil:
    """Tell whether a queue has a guarantee, and uses less than it on every axis that it names."""
    cdef const QuotaNode* quota = quota_at(s, queue)
    cdef int32_t i
    for i in range(quota.guarantee_count):
        if used_by(s, queue, quota.guarantee[i].axis) >= max(quota.guarantee[i].amount, 1):
            return False
    return quota.guarantee_count > 0


cdef bint fits_guarantee(const Core* s, const InternedDemand* demand, int32_t queue) noexcept nogil:
    """Tell whether a queue would be within its guarantee with a demand, all of whose GPUs count for any model."""
    cdef const QuotaNode* quota = quota_at(s, queue)
    cdef int64_t axis
    cdef int32_t i
    for i in range(quota.guarantee_count):
        axis = quota.guarantee[i].axis
        if used_by(s, queue, axis) + total_on(demand, GPU if s.axes.is_cap[axis] else axis) > quota.guarantee[i].amount:
            return False
    return quota.guarantee_count > 0


cdef bint draws_on_guarantee(
    const Core* s, const InternedDemand* demand, int32_t queue, int32_t cluster
) noexcept nogil:
    """Tell whether a demand could take from a cluster anything that its queue is guaranteed."""
    cdef const QuotaNode* quota = quota_at(s, queue)
    cdef const int32_t* table = demand.predicates[EXACT].table
    cdef const int32_t* choices
    cdef int32_t i, model, _
    for i in range(quota.guarantee_count):
        if total_on(demand, quota.guarantee[i].axis):
            return True
        choices = table + table[cluster_at(s, cluster).kind]
        for _ in range(demand.gpu_set_count):
            for model in choices[1:choices[0] + 1]:
                if cap_covers(s, quota.guarantee[i].axis, model):
                    return True
            choices += choices[0] + 1
    return False


cdef inline const AxisAmount* guarantee_on(const Core* s, int32_t queue, int64_t axis) noexcept nogil:
    """Return the part of a queue's guarantee that counts on an axis, or NULL. One of a model counts as GPUs."""
    cdef const QuotaNode* quota = quota_at(s, queue)
    cdef int32_t i
    for i in range(quota.guarantee_count):
        if quota.guarantee[i].axis == axis or (axis == GPU and s.axes.is_cap[quota.guarantee[i].axis]):
            return &quota.guarantee[i]
    return NULL
