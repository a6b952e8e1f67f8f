# Running totals of each lending group's idle guarantees, and of what could be evicted for them.
#
# Each total is a sum of one term for each queue. Whatever changes a queue's term takes it out first and puts it back
# afterwards. A change of configuration only makes the totals stale, and they are summed anew when next needed.

cdef inline bint lending_totals_hold(const Core* s) noexcept nogil:
    return s.lending.epoch == s.timeline.fleet_epoch + s.timeline.quota_epoch


cdef inline LendingTotal* lending_total_at(const Core* s, int32_t column) noexcept nogil:
    return <LendingTotal*>s.lending.totals.data + column


cdef inline LendingShare* _share_at(const Core* s, int32_t queue, int32_t column) noexcept nogil:
    return <LendingShare*>s.lending.shares.data + <size_t>queue * s.lending.totals.used + column


cdef inline bint group_has_cluster(const LendingGroup* group, int32_t wanted) noexcept nogil:
    cdef int32_t cluster
    for cluster in group.clusters.items[:group.clusters.count]:
        if cluster == wanted:
            return True
    return False


cdef inline int64_t evictable_of(const Core* s, int32_t queue, int32_t column, int64_t more) noexcept nogil:
    """Return what a queue's preemptible work would hold beyond its guarantee, if the queue used `more`."""
    cdef int64_t held = _share_at(s, queue, column).preemptible
    cdef int32_t axis = lending_total_at(s, column).axis
    if held == 0:
        return 0
    cdef const AxisAmount* guarantee = guarantee_on(s, queue, axis)
    return min(held, max(used_by(s, queue, axis) + more - (guarantee.amount if guarantee else 0), 0))


cdef inline bint is_lender_in(const Core* s, int32_t queue, int32_t column) noexcept nogil:
    """Tell whether a queue's idle guarantee is part of a running total."""
    return _share_at(s, queue, column).is_lender


cdef inline int64_t idle_of(const Core* s, int32_t queue, int32_t column) noexcept nogil:
    """Return a queue's part of the idle guarantees in a total."""
    if not is_lender_in(s, queue, column):
        return 0
    cdef const AxisAmount* guarantee = guarantee_on(s, queue, lending_total_at(s, column).axis)
    return max(guarantee.amount - used_by(s, queue, guarantee.axis), 0) if guarantee else 0


cdef void add_lending_terms(Core* s, int32_t queue, int64_t sign) noexcept nogil:
    cdef LendingTotal* total
    cdef int32_t column
    s.lending.version += 1
    for column in range(s.lending.totals.used):
        total = lending_total_at(s, column)
        total.evictable += sign * evictable_of(s, queue, column, 0)
        if quota_at(s, queue).lend == LEND_NONE:
            total.not_lent += sign * idle_of(s, queue, column)
        elif quota_at(s, queue).lend == LEND_PREEMPTIBLE:
            total.lent_to_preemptible += sign * idle_of(s, queue, column)


cdef inline bint keeps_lending_totals(const Core* s) noexcept nogil:
    return s.lending.totals.used and lending_totals_hold(s)


cdef void count_evictable(Core* s, const Action* action, int64_t sign) noexcept nogil:
    """Count a preemptible action that has started, or with `sign` -1 one that has ended or is stopping."""
    cdef const LendingTotal* total
    cdef int32_t column
    if not cluster_at(s, action.cluster).healthy:
        return
    add_lending_terms(s, action.queue, -1)
    for column in range(s.lending.totals.used):
        total = lending_total_at(s, column)
        if group_has_cluster(lending_group_at(s, total.group), action.cluster):
            _share_at(s, action.queue, column).preemptible += sign * charge_on(
                s, demand_of(s, action), models_of(action), total.axis
            )
    add_lending_terms(s, action.queue, 1)


cdef int _add_totals_of(Core* s, int32_t index) except -1 nogil:
    """Give a group a total on each axis on which one of its lenders has a guarantee."""
    cdef LendingGroup* group = lending_group_at(s, index)
    cdef const AxisAmount* guarantee
    cdef LendingTotal* total
    cdef int32_t axis, lender, at
    group.first_total = s.lending.totals.used
    for axis in range(s.axes.count):
        total = NULL
        for lender in group.lenders[:group.lender_count]:
            guarantee = guarantee_on(s, lender, axis)
            if guarantee and total == NULL:
                at = slab_extend(&s.lending.totals, 1)
                total = lending_total_at(s, at)
                total[0] = LendingTotal(index, axis, False, 0, 0, 0)
            if guarantee:
                total.must_visit_lenders |= guarantee.axis != axis
                total.must_visit_lenders |= guarantee.amount > (UNLIMITED >> 1) // group.lender_count
    group.total_count = s.lending.totals.used - group.first_total
    return 0


cdef int sum_lending_totals(Core* s) except -1 nogil:
    cdef const LendingGroup* group
    cdef int32_t i, column, queue, action_id
    s.lending.totals.used = s.lending.shares.used = 0
    for i in range(s.tables.lending_groups.used):
        _add_totals_of(s, i)
    s.lending.epoch = s.timeline.fleet_epoch + s.timeline.quota_epoch
    if s.lending.totals.used == 0:
        return 0
    slab_extend(&s.lending.shares, <int64_t>s.tables.quotas.used * s.lending.totals.used)
    memset(s.lending.shares.data, 0, s.lending.shares.used * sizeof(LendingShare))
    for column in range(s.lending.totals.used):
        group = lending_group_at(s, lending_total_at(s, column).group)
        for queue in group.lenders[:group.lender_count]:
            _share_at(s, queue, column).is_lender = not lending_total_at(s, column).must_visit_lenders
    for queue in range(s.tables.quotas.used):
        add_lending_terms(s, queue, 1)
    for i in range(s.tables.clusters.used):
        action_id = cluster_at(s, i).preemptible.first
        while action_id != NONE:
            count_evictable(s, action_at(s, action_id), 1)
            action_id = action_at(s, action_id).next
    return 0
