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


cdef inline int32_t _first_evictable(const Core* s, int32_t cluster) noexcept nogil:
    return cluster_at(s, cluster).preemptible.first if cluster_at(s, cluster).healthy else NONE


cdef int64_t _evictable(
    const Core* s, const LendingGroup* group, int32_t queue, int64_t axis, int64_t need
) noexcept nogil:
    """Return how much of an axis preemptible work holds beyond its queues' guarantees, once `queue` has `need`."""
    cdef int64_t* totals = longs(&s.scratch.evictable_totals)
    cdef const Action* action
    cdef const AxisAmount* guarantee
    cdef int64_t borrowed, in_all = 0
    cdef int32_t cluster, action_id
    # 1. Sum the preemptible work of each queue.
    for cluster in group.clusters.items[:group.clusters.count]:
        action_id = _first_evictable(s, cluster)
        while action_id != NONE:
            action = action_at(s, action_id)
            totals[action.queue] += charge_on(s, demand_of(s, action), models_of(action), axis)
            action_id = action.next
    # 2. Cap each sum at what the queue borrows. Going through the same actions again finds just the queues that
    #    have a sum, and leaves the totals at zero.
    for cluster in group.clusters.items[:group.clusters.count]:
        action_id = _first_evictable(s, cluster)
        while action_id != NONE:
            action = action_at(s, action_id)
            if totals[action.queue]:
                guarantee = guarantee_on(s, action.queue, axis)
                borrowed = used_by(s, action.queue, axis) + need * (action.queue == queue)
                in_all += min(totals[action.queue], max(borrowed - (guarantee.amount if guarantee else 0), 0))
                totals[action.queue] = 0
            action_id = action.next
    return in_all


cdef int32_t _lender_left_short(
    const Core* s, const LendingGroup* group, const InternedDemand* demand, const FitView* view, int64_t axis,
    int64_t need,
) noexcept nogil:
    """Return the first queue that keeps some of an axis idle, if taking `need` would leave too little, or NONE."""
    cdef int64_t idle, named, kept = 0, recoverable = 0
    cdef int32_t lender, lend, first = NONE
    if need <= idle_guarantee(s, view.queue, axis, view.state):
        return NONE
    for lender in group.lenders[:group.lender_count]:
        lend = quota_at(s, lender).lend
        if lender == view.queue or (lend == LEND_PREEMPTIBLE and demand.preemptible):
            continue
        idle = idle_guarantee(s, lender, axis, view.state)
        named = guarantee_on(s, lender, axis).axis if idle else axis
        if named != axis:
            idle = min(idle, _amount_in_group(s, group, named, view.state))  # other models are of no use to it
        kept = min(kept + idle, UNLIMITED >> 1)
        recoverable = min(recoverable + idle * (lend == LEND_PREEMPTIBLE), kept)
        if idle and first == NONE:
            first = lender
    cdef int64_t short = kept + need - _amount_in_group(s, group, axis, view.state) if kept else 0
    if 0 < short <= recoverable and view.state & AT_PRESENT:
        short -= _evictable(s, group, view.queue, axis, need)
    return first if short > 0 else NONE


cdef inline bint group_has_cluster(const LendingGroup* group, int32_t wanted) noexcept nogil:
    cdef int32_t cluster
    for cluster in group.clusters.items[:group.clusters.count]:
        if cluster == wanted:
            return True
    return False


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
    cdef int32_t at, axis, lender, first = NONE
    cdef int64_t need
    for at in range(s.tables.lending_groups.used):
        group = lending_group_at(s, at)
        if not group_has_cluster(group, cluster):
            continue
        for axis in range(s.axes.count):
            need = 0 if axis == SLOTS else charge_on(s, demand, models, axis)
            lender = _lender_left_short(s, group, demand, view, axis, need) if need else NONE
            if lender != NONE and short == NULL:
                return lender
            if lender != NONE:
                add_axis(short, axis)
                first = lender if first == NONE else first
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
