# On tracked nodes, keeps what is not lent in pieces that its owner can use: eight GPUs on one node, not one on eight.
#
# Each lender's idle guarantee is cut into pieces of one whole node and one remainder. The pieces are placed largest
# first, each on the node that has the most left. A placement may not lower the amount that finds a place.
# A piece of GPUs is as large as the largest node. Of other resources only a lender's first piece is, and the rest are
# of the usual size of node. Otherwise a guarantee of CPUs could keep every GPU node empty, since those have the most.
#
# If best fit's nodes would, the pods try the nodes that have the least of the resource in question.


cdef void _cut_into_pieces(
    const Core* s, int32_t column, const FitView* view, bint counts_preemptible, NodeSizes sizes, Heap* out
) noexcept nogil:
    """Fill a heap with the other lenders' pieces. An entry's key is minus their size, and its tiebreak their number.

    With `counts_preemptible`, the queues that lend to preemptible work are included.
    """
    cdef const LendingGroup* group = lending_group_at(s, lending_total_at(s, column).group)
    cdef int64_t idle, largest_pieces = 0, usual_pieces = 0
    cdef int64_t usual = sizes.largest if axis_on_nodes(s, column) == GPU else sizes.usual
    cdef int32_t lender, axis = lending_total_at(s, column).axis
    out.size = 0
    for lender in group.lenders[:group.lender_count]:
        if lender == view.queue or (quota_at(s, lender).lend == LEND_PREEMPTIBLE and not counts_preemptible):
            continue
        idle = idle_guarantee(s, lender, axis, view.state)
        if idle == 0 or guarantee_on(s, lender, axis).axis != axis:
            continue
        if idle >= sizes.largest:
            idle, largest_pieces = idle - sizes.largest, largest_pieces + 1
            idle, usual_pieces = idle % usual, min(usual_pieces + idle // usual, UNLIMITED >> 1)
        if idle:
            heap_insert(out, Entry(-idle, 1, lender))
    heap_insert(out, Entry(-sizes.largest, largest_pieces, NONE))
    heap_insert(out, Entry(-usual, usual_pieces, NONE))


cdef bint _all_find_a_place(const Slab* amounts, const Heap* pieces, int64_t largest) noexcept nogil:
    """Tell cheaply whether there is a wholly free node of the largest size for every piece."""
    cdef int64_t count = 0
    cdef Entry piece
    if amounts.used == 0 or counts_in(amounts)[amounts.used - 1].amount < largest:
        return False
    for piece in pieces.entries[:pieces.size]:
        count += piece.tiebreak
    return count <= counts_in(amounts)[amounts.used - 1].nodes


cdef int128_t _amount_without_a_place(Core* s, const Slab* amounts, const Heap* all_pieces) noexcept nogil:
    """Place the pieces on the nodes of a histogram, and return how much is left over."""
    cdef Slab* left = &s.scratch.amounts_left
    cdef Heap* pieces = &s.scratch.pieces_left
    cdef AmountCount most
    cdef int64_t size, count
    cdef int128_t unplaced = 0
    copy_histogram(left, amounts)
    pieces.size = all_pieces.size
    memcpy(pieces.entries, all_pieces.entries, pieces.size * sizeof(Entry))
    while pieces.size:
        size, count = -first_key(pieces), pieces.entries[0].tiebreak
        heap_pop(pieces)
        while count and left.used and counts_in(left)[left.used - 1].amount >= size:
            most = counts_in(left)[left.used - 1]
            most.nodes = min(most.nodes, count)
            count_amount(left, most.amount, -most.nodes)
            count_amount(left, most.amount - size, most.nodes)
            count -= most.nodes
        unplaced += <int128_t>size * count
    return unplaced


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
    cdef Heap* pieces = &s.scratch.unlent_pieces
    cdef NodeSizes sizes = list_amounts(s, &query, amounts)
    if not 0 < sizes.largest < UNLIMITED:
        return False
    _cut_into_pieces(s, column, view, counts_preemptible, sizes, pieces)
    _count_pods_in(s, amounts, &query, demand, pods, 1)
    cdef int128_t after = 0
    if not _all_find_a_place(amounts, pieces, sizes.largest):
        after = _amount_without_a_place(s, amounts, pieces)
    _count_pods_in(s, amounts, &query, demand, pods, -1)
    return after > 0 and after > _amount_without_a_place(s, amounts, pieces)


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
    while not found and view.rank == NULL and least.axis < s.axes.count:
        if has_axis(&broken, least.axis) and pack(s, demand, cluster, models, &own):
            found = fragmented_lender(s, demand, cluster, models, own.out, view, NULL) == NONE
        least.axis += 1
    if found and view.out:
        view.out[0], own.out[0] = own.out[0], view.out[0]
    if short and not found:
        add_axes(short, &broken)
    return found
