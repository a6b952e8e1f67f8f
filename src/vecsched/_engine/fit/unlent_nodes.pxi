# On tracked nodes, keeps what is not lent in pieces that its owner can use: eight GPUs on one node, not one on eight.
#
# A placement may not lower the amount of the pieces of `unlent_pieces.pxi` that finds a place.
# If best fit's nodes would, the pods try the nodes that have the least of the resource in question. There is
# no second try if GPUs would be broken up, since best fit already takes the nodes that have the fewest of those.


cdef void _count_pods_in(
    Core* s, Slab* amounts, const AmountQuery* query, const InternedDemand* demand, const Slab* pods, int64_t sign
) noexcept nogil:
    """Add pods to `node_taken` and take them off a histogram, or with `sign` -1 undo both."""
    cdef PodAssignment assignment
    cdef const int64_t* taken
    cdef int64_t amount, before
    for assignment in assignments_in(pods)[:pods.used]:
        taken = &row_of(s, s.packer.node_taken, assignment.node)[axis_on_nodes(s, query.column)]
        amount, before = counted_amount(s, query, assignment.node), taken[0]
        add_assignment(s, s.packer.node_taken, demand, &assignment, sign)
        change_amount(amounts, amount - before, amount - taken[0])


cdef bint _lowers_usable_amount(
    Core* s, int32_t column, const InternedDemand* demand, const Slab* pods, const FitView* view,
    bint counts_preemptible,
) noexcept nogil:
    """With `counts_preemptible`, preemptible work counts as gone, and those who lend to it are included."""
    cdef AmountQuery query = AmountQuery(column, view.state, counts_preemptible and view.state & AT_PRESENT != 0)
    cdef Slab* amounts = &s.scratch.node_amounts
    cdef AmountQuery lenders = AmountQuery(column, view.state, counts_preemptible)
    cdef Slab* pieces = &s.scratch.unlent_pieces
    cdef NodeSizes sizes = list_amounts(s, &query, amounts)
    if not 0 < sizes.largest < UNLIMITED:
        return False
    list_pieces(s, &lenders, view.queue, sizes, pieces)
    _count_pods_in(s, amounts, &query, demand, pods, 1)
    cdef int128_t after = amount_without_a_place(s, amounts, pieces)
    _count_pods_in(s, amounts, &query, demand, pods, -1)
    return after > 0 and after > amount_without_a_place(s, amounts, pieces)


cdef bint _is_only_on_nodes(const Core* s, const LendingGroup* group, int64_t axis) noexcept nogil:
    """Tell whether no cluster of a group has any of a resource outside tracked nodes."""
    cdef int32_t cluster
    for cluster in group.clusters.items[:group.clusters.count]:
        if not cluster_at(s, cluster).tracks_nodes and capacity_of(s, cluster)[GPU if s.axes.is_cap[axis] else axis]:
            return False
    return True


cdef int32_t _lender_broken_on(
    Core* s, int32_t column, const InternedDemand* demand, const Slab* pods, const FitView* view
) noexcept nogil:
    cdef const LendingGroup* group = lending_group_at(s, lending_total_at(s, column).group)
    cdef int32_t axis = lending_total_at(s, column).axis
    cdef int32_t lender = first_lender(s, group, view, axis, LEND_NONE)
    if lender != NONE and _lowers_usable_amount(s, column, demand, pods, view, False):
        return lender
    lender = NONE if demand.preemptible else first_lender(s, group, view, axis, LEND_PREEMPTIBLE)
    return lender if lender != NONE and _lowers_usable_amount(s, column, demand, pods, view, True) else NONE


cdef int32_t fragmented_lender(
    Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, const Slab* pods,
    const FitView* view, AxisSet* broken,
) noexcept nogil:
    """Return a queue whose idle guarantee a demand's pods would break into unusable pieces, or NONE.

    Unless `broken` is NULL, every axis of the nodes on which that is so is added to it.
    """
    cdef const LendingGroup* group
    cdef int32_t at, column, axis, lender, first = NONE
    cdef int64_t need, lent
    for at in range(s.tables.lending_groups.used):
        group = lending_group_at(s, at)
        if not group_has_cluster(group, cluster):
            continue
        for column in range(group.first_total, group.first_total + group.total_count):
            axis = lending_total_at(s, column).axis
            need = charge_on(s, demand, models, axis)
            if is_within_own_guarantee(s, view, axis, need) or not _is_only_on_nodes(s, group, axis):
                continue
            if not lending_total_at(s, column).must_visit_lenders and not kept_from(s, column, demand, view, &lent):
                continue
            lender = _lender_broken_on(s, column, demand, pods, view)
            if lender != NONE:
                if broken == NULL:
                    return lender
                first = lender if first == NONE else first
                add_axis(broken, GPU if s.axes.is_cap[axis] else axis)
    return first


cdef struct _LeastOf:
    const FitView* view
    Packing packing
    int32_t axis


cdef void _adjust_as_before(
    const Core* s, const void* context, int32_t node_id, const PodSetPlan* plan, int64_t* amounts
) noexcept nogil:
    cdef const FitView* view = (<const _LeastOf*>context).view
    view.adjust(s, view.context, node_id, plan, amounts)


cdef bint _rank_by_least(Core* s, const void* context, const PodSetPlan* plan, NodeCandidate* candidate) noexcept nogil:
    cdef const _LeastOf* least = <const _LeastOf*>context
    cdef int64_t taken = row_of(s, s.packer.node_taken, candidate.node)[least.axis]
    candidate.key = amount_on_node(s, &least.packing, candidate.node, least.axis) - taken
    return True


cdef bint pack_beside_lenders(
    Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, const FitView* view, AxisSet* short
) noexcept nogil:
    """Do as `pack` does, but only on nodes that leave what is not lent usable.

    If there are none, the axes that best fit's nodes would break up are added to `short`, unless that is NULL.
    """
    cdef FitView own = view[0]
    cdef _LeastOf least
    cdef AxisSet broken
    own.out = &s.scratch.lending_pods
    if not pack(s, demand, cluster, models, &own):
        return False
    clear_axes(&broken)
    cdef bint found = fragmented_lender(s, demand, cluster, models, own.out, view, &broken) == NONE
    least.view, least.axis, own.context, own.rank = view, 0, &least, _rank_by_least
    if view.adjust:
        own.adjust = _adjust_as_before
    begin_packing(s, &least.packing, cluster, view)
    while not (found or view.rank or has_axis(&broken, GPU)) and least.axis < s.axes.count:
        if has_axis(&broken, least.axis) and pack(s, demand, cluster, models, &own):
            found = fragmented_lender(s, demand, cluster, models, own.out, view, NULL) == NONE
        least.axis += 1
    if found and view.out:
        view.out[0], own.out[0] = own.out[0], view.out[0]
    if short and not found:
        add_axes(short, &broken)
    return found
