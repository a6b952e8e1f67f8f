# Keeps the idle guarantees of queues that do not lend them.
#
# The queues that restrict lending are grouped by the clusters that they may use, like a cohort in Kueue. A demand
# fits only if, after it, each group's clusters still have what the group's lenders are guaranteed and do not use.
# What is lent to preemptible work counts as still there, since it can be taken back.

cdef int64_t idle_guarantee(const Core* s, int32_t queue, int64_t axis, int32_t state) noexcept nogil:
    cdef const AxisAmount* guarantee = guarantee_on(s, queue, axis)
    cdef int64_t used = 0
    if guarantee == NULL:
        return 0
    if state & COUNTS_WORK:
        used = used_by(s, queue, guarantee.axis)
    elif state & COUNTS_PARENTS:
        used = row_of(s, s.ledger.quota_pinned, queue)[guarantee.axis]
    if state & PROJECTED:
        used -= row_of(s, s.projection.leaving, queue)[guarantee.axis]
    return max(guarantee.amount - used, 0)


cdef inline bint is_within_own_guarantee(const Core* s, const FitView* view, int64_t axis, int64_t need) noexcept nogil:
    """Tell whether an amount fits the idle guarantee of the queue that asks, so that no lender can refuse it."""
    return need <= (0 if view.state & AS_BORROWER else idle_guarantee(s, view.queue, axis, view.state))


cdef int64_t _amount_on_cluster(const Core* s, int32_t cluster, int64_t axis, int32_t state) noexcept nogil:
    cdef int64_t amount = capacity_of(s, cluster)[axis]
    if state & PROJECTED:
        amount = projected_on(s, cluster)[axis]
    elif state & COUNTS_WORK:
        amount = available_on(s, cluster)[axis]
    elif state & COUNTS_EXTERNAL:
        amount -= row_of(s, s.ledger.external, cluster)[axis]
    if state & COUNTS_PARENTS:
        amount -= row_of(s, s.ledger.pinned, cluster)[axis]
    if s.axes.is_model[axis]:
        amount = min(amount, _amount_on_cluster(s, cluster, GPU, state))
    return min(max(amount, 0), UNLIMITED >> 1)


cdef int64_t _amount_in_group(const Core* s, const LendingGroup* group, int64_t axis, int32_t state) noexcept nogil:
    cdef int64_t amount = 0
    cdef int32_t cluster, model
    for cluster in group.clusters.items[:group.clusters.count]:
        if state & COUNTS_HEALTH and not cluster_at(s, cluster).healthy:
            continue
        if not cluster_at(s, cluster).is_known:
            return UNLIMITED
        if not s.axes.is_cap[axis]:
            amount = min(amount + _amount_on_cluster(s, cluster, axis, state), UNLIMITED)
            continue
        for model in range(s.axes.count):
            if s.axes.is_model[model] and cap_covers(s, axis, model):
                amount = min(amount + _amount_on_cluster(s, cluster, model, state), UNLIMITED)
    return amount


cdef int64_t _sum_idle_guarantees(
    const Core* s, const LendingGroup* group, const InternedDemand* demand, const FitView* view, int64_t axis,
    int64_t* recoverable,
) noexcept nogil:
    """Return how much of an axis the other lenders keep from a demand, and write how much of that may be borrowed."""
    cdef int64_t idle, kept = 0
    cdef int32_t lender
    for lender in group.lenders[:group.lender_count]:
        idle = _kept_by(s, group, lender, demand, view, axis)
        kept = min(kept + idle, UNLIMITED >> 1)
        recoverable[0] = min(recoverable[0] + idle * (quota_at(s, lender).lend == LEND_PREEMPTIBLE), kept)
    return kept


cdef inline int64_t _kept_by(
    const Core* s, const LendingGroup* group, int32_t lender, const InternedDemand* demand, const FitView* view,
    int64_t axis,
) noexcept nogil:
    if lender == view.queue or (quota_at(s, lender).lend == LEND_PREEMPTIBLE and demand.preemptible):
        return 0
    cdef int64_t idle = idle_guarantee(s, lender, axis, view.state)
    cdef int64_t named = guarantee_on(s, lender, axis).axis if idle else axis
    # Other models are of no use to a queue that is guaranteed one.
    return idle if named == axis else min(idle, _amount_in_group(s, group, named, view.state))


cdef inline int64_t kept_from(
    const Core* s, int32_t column, const InternedDemand* demand, const FitView* view, int64_t* recoverable
) noexcept nogil:
    """Do what `_sum_idle_guarantees` does, from the running totals if the question counts the work in flight."""
    cdef const LendingTotal* total = lending_total_at(s, column)
    recoverable[0] = 0
    if total.must_visit_lenders or not view.state & COUNTS_WORK:
        return _sum_idle_guarantees(s, lending_group_at(s, total.group), demand, view, total.axis, recoverable)
    cdef int64_t idle[2]  # what is not lent, and what is lent to preemptible work
    cdef int32_t other
    idle[0], idle[1] = total.not_lent, total.lent_to_preemptible
    idle[quota_at(s, view.queue).lend == LEND_PREEMPTIBLE] -= idle_of(s, view.queue, column)
    if view.state & PROJECTED:
        for other in ints(&s.projection.changed_quotas)[:s.projection.changed_quotas.used]:
            if other != view.queue and is_lender_in(s, other, column):
                idle[quota_at(s, other).lend == LEND_PREEMPTIBLE] += (
                    idle_guarantee(s, other, total.axis, view.state) - idle_of(s, other, column)
                )
    if not demand.preemptible:
        recoverable[0] = idle[1]
    return idle[0] + recoverable[0]


cdef inline bint _leaves_too_little(
    const Core* s, int32_t column, const InternedDemand* demand, const FitView* view, int64_t need
) noexcept nogil:
    cdef const LendingTotal* total = lending_total_at(s, column)
    cdef int64_t recoverable
    cdef int64_t kept = kept_from(s, column, demand, view, &recoverable)
    if kept == 0 or is_within_own_guarantee(s, view, total.axis, need):
        return False
    cdef int64_t short = kept + need - _amount_in_group(s, lending_group_at(s, total.group), total.axis, view.state)
    if 0 < short <= recoverable and view.state & AT_PRESENT:
        short -= total.evictable - evictable_of(s, view.queue, column, 0) + evictable_of(s, view.queue, column, need)
    return short > 0


cdef int32_t _first_keeper(
    const Core* s, const LendingGroup* group, const InternedDemand* demand, const FitView* view, int64_t axis
) noexcept nogil:
    cdef int32_t lender
    for lender in group.lenders[:group.lender_count]:
        if _kept_by(s, group, lender, demand, view, axis):
            return lender
    return NONE


cdef bint share_a_lender(const Core* s, int32_t one, int32_t other) noexcept nogil:
    cdef int32_t at
    for at in range(s.tables.lending_groups.used):
        if group_has_cluster(lending_group_at(s, at), one) and group_has_cluster(lending_group_at(s, at), other):
            return True
    return False


cdef int32_t refusing_lender(
    const Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, const FitView* view,
    AxisSet* short,
) noexcept nogil:
    """Return a queue whose idle guarantee the demand would need on a cluster and may not have, or NONE.

    Unless `short` is NULL, every axis on which that is so is added to it.
    """
    cdef const LendingGroup* group
    cdef int32_t at, column, axis, first = NONE
    cdef int64_t need
    for at in range(s.tables.lending_groups.used):
        group = lending_group_at(s, at)
        if not group_has_cluster(group, cluster):
            continue
        for column in range(group.first_total, group.first_total + group.total_count):
            axis = lending_total_at(s, column).axis
            need = charge_on(s, demand, models, axis)
            if need and _leaves_too_little(s, column, demand, view, need):
                first = _first_keeper(s, group, demand, view, axis) if first == NONE else first
                if short == NULL:
                    return first
                add_axis(short, axis)
    return first


cdef int32_t first_lender(
    const Core* s, const LendingGroup* group, const FitView* view, int64_t axis, int32_t lend
) noexcept nogil:
    """Return another queue of a group that lends in a given way, and has some of a guarantee on this very axis idle."""
    cdef int32_t lender
    for lender in group.lenders[:group.lender_count]:
        if lender != view.queue and quota_at(s, lender).lend == lend and idle_guarantee(s, lender, axis, view.state):
            if guarantee_on(s, lender, axis).axis == axis:
                return lender
    return NONE
