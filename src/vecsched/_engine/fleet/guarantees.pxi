# What an action borrows, resource by resource. docs/sharing.md has the rule.
#
# A guarantee of a GPU model is kept on the axis of a cap. Against another queue, an action is protected by the
# guarantees of its own queue and of the tenants above it, up to but not including the first that is above both.

# Whose use is compared with a guarantee.
cdef enum UseBasis:
    IF_STARTED  # all that is charged, and the action too
    IF_STARTED_LATER  # the same, less what has ended in the projection
    IN_FLIGHT  # all that is in flight, which includes the action, less what has ended in the projection


cdef inline int64_t use_of(const Core* s, int32_t quota_id, int64_t axis, int32_t basis) noexcept nogil:
    """Return what a queue or a tenant uses on an axis, without adding an action that has yet to start."""
    cdef int64_t used = used_by(s, quota_id, axis)
    if basis != IF_STARTED:
        used -= row_of(s, s.projection.leaving, quota_id)[axis]
    return used - row_of(s, s.ledger.quota_nominated, quota_id)[axis] if basis == IN_FLIGHT else used


cdef inline bint is_below_guarantee(const Core* s, int32_t quota_id) noexcept nogil:
    """Tell whether a queue or a tenant has a guarantee, and uses less than it on every axis that it names."""
    cdef const QuotaNode* quota = quota_at(s, quota_id)
    cdef int32_t i
    for i in range(quota.guarantee_count):
        if used_by(s, quota_id, quota.guarantee[i].axis) >= max(quota.guarantee[i].amount, 1):
            return False
    return quota.guarantee_count > 0


cdef bint has_idle_guarantee(const Core* s, int32_t quota_id, int32_t basis) noexcept nogil:
    """Tell whether a queue, or a tenant above it, has some of a guarantee left."""
    cdef AxisAmount named
    while quota_id != NONE:
        for named in quota_at(s, quota_id).guarantee[:quota_at(s, quota_id).guarantee_count]:
            if use_of(s, quota_id, named.axis, basis) < named.amount:
                return True
        quota_id = tenant_of(s, quota_id)
    return False


cdef inline void _add_protected(
    const Core* s, int32_t quota_id, const InternedDemand* demand, const int16_t* models, int32_t basis, AxisSet* out
) noexcept nogil:
    """Add the resources of an action that one queue's or tenant's guarantee covers."""
    cdef const QuotaNode* quota = quota_at(s, quota_id)
    cdef AxisAmount named
    cdef int64_t amount
    cdef int32_t i, used = 0, within = 0
    for named in quota.guarantee[:quota.guarantee_count]:
        amount = charge_on(s, demand, models, named.axis)
        used += amount > 0
        if amount and use_of(s, quota_id, named.axis, basis) + amount * (basis != IN_FLIGHT) <= named.amount:
            within += 1
            add_axis(out, named.axis)
            for i in range(demand.gpu_set_count):
                if named.axis == GPU or cap_covers(s, named.axis, models[i]):
                    add_axis(out, models[i])
    # What comes along with guaranteed resources is safe too, other GPU models aside.
    if 0 < used == within:
        for i in range(FIXED_AXES):
            add_axis(out, i)
        for i in range(demand.custom_count):
            add_axis(out, demand.custom[i].axis)


cdef void borrowed_axes(
    const Core* s, const InternedDemand* demand, const int16_t* models, int32_t queue, int32_t below, int32_t basis,
    AxisSet* out,
) noexcept nogil:
    """Write what an action borrows, given the guarantees from its queue up to the tenant `below`, or NONE for all.

    A borrowed GPU model also counts as the GPU total, and as each cap on that model.
    """
    cdef AxisSet protected
    cdef const int32_t* cap
    cdef int32_t i, quota_id = queue
    clear_axes(&protected)
    clear_axes(out)
    while quota_id != below:
        _add_protected(s, quota_id, demand, models, basis, &protected)
        quota_id = tenant_of(s, quota_id)
    for i in range(FIXED_AXES):
        if i != GPU and demand.total[i] and not has_axis(&protected, i):
            add_axis(out, i)
    for i in range(demand.custom_count):
        if not has_axis(&protected, demand.custom[i].axis):
            add_axis(out, demand.custom[i].axis)
    for i in range(demand.gpu_set_count):
        if not has_axis(&protected, models[i]):
            add_axis(out, models[i])
            add_axis(out, GPU)
            cap = caps_on(s, models[i])
            while cap[0] != NONE:
                add_axis(out, cap[0])
                cap += 1


cdef int32_t lowest_guarantor(
    const Core* s, const InternedDemand* demand, const int16_t* models, int32_t queue
) noexcept nogil:
    """Return the queue or the lowest tenant within whose guarantee an action would start whole, or NONE."""
    cdef AxisSet borrowed
    cdef int32_t quota_id = queue
    while quota_id != NONE:
        if quota_at(s, quota_id).guarantee_count:
            borrowed_axes(s, demand, models, queue, tenant_of(s, quota_id), IF_STARTED, &borrowed)
            if not has_any_axis(&borrowed):
                break
        quota_id = tenant_of(s, quota_id)
    return quota_id


cdef bint loss_breaks_guarantee(const Core* s, const Action* action, int32_t below) noexcept nogil:
    """Tell whether ending an action would take its queue, or a tenant under `below`, from its guarantee to less."""
    cdef AxisAmount named
    cdef int64_t used
    cdef int32_t quota_id = action.queue
    while quota_id != below:
        for named in quota_at(s, quota_id).guarantee[:quota_at(s, quota_id).guarantee_count]:
            used = use_of(s, quota_id, named.axis, IN_FLIGHT)
            if used >= named.amount > used - charge_on(s, demand_of(s, action), models_of(action), named.axis):
                return True
        quota_id = tenant_of(s, quota_id)
    return False


cdef inline const AxisAmount* guarantee_on(const Core* s, int32_t queue, int64_t axis) noexcept nogil:
    """Return the part of a queue's guarantee that counts on an axis, or NULL. One of a model counts as GPUs."""
    cdef const QuotaNode* quota = quota_at(s, queue)
    cdef int32_t i
    for i in range(quota.guarantee_count):
        if quota.guarantee[i].axis == axis or (axis == GPU and s.axes.is_cap[quota.guarantee[i].axis]):
            return &quota.guarantee[i]
    return NULL
