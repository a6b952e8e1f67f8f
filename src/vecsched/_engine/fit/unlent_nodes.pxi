# On tracked nodes, keeps what is not lent in pieces that its owner can use: eight GPUs on one node, not one on eight.
#
# Each lender's idle guarantee is cut into pieces of one whole node and one remainder. The pieces are placed largest
# first, each on the node that has the most left. A placement may not lower the amount that finds a place.
# If best fit's nodes would, the pods try the nodes that have the least of the resource in question.


cdef inline bint _counts_on_axis(const Core* s, const Node* node, int64_t axis) noexcept nogil:
    return not s.axes.is_cap[axis] or (node.model != NONE and cap_covers(s, axis, node.model))


cdef int64_t _list_node_amounts(
    Core* s, const LendingGroup* group, int64_t axis, int32_t state, bint counts_preemptible, Heap* out
) noexcept nogil:
    """Fill a heap with what each node has, the most first, and return the most that a node has when it is empty."""
    cdef FitView view = view_of(state, NONE)
    cdef Packing p
    cdef int64_t amount, largest = 0, on_node = GPU if s.axes.is_cap[axis] else axis
    cdef int32_t cluster, node_id
    out.size = 0
    for cluster in group.clusters.items[:group.clusters.count]:
        if state & COUNTS_HEALTH and not cluster_at(s, cluster).healthy:
            continue
        begin_packing(s, &p, cluster, &view)
        for node_id in p.cluster.nodes[:p.cluster.node_count]:
            if not _counts_on_axis(s, node_at(s, node_id), axis):
                continue
            largest = max(largest, row_of(s, s.ledger.node_capacity, node_id)[on_node])
            amount = amount_on_node(s, &p, node_id, on_node) - row_of(s, s.packer.node_taken, node_id)[on_node]
            if counts_preemptible:
                amount += row_of(s, s.ledger.node_preemptible, node_id)[on_node]
            if amount > 0 and (not state & COUNTS_HEALTH or is_in_service(s, p.cluster, node_at(s, node_id))):
                heap_insert(out, Entry(-amount, 0, node_id))
    return largest


cdef inline int64_t _place_piece(Heap* nodes, int64_t size) noexcept nogil:
    if nodes.size == 0 or -first_key(nodes) < size:
        return 0
    heap_replace(nodes, 0, Entry(first_key(nodes) + size, 0, NONE))
    return size


cdef int64_t _usable_amount(
    Core* s, const LendingGroup* group, const FitView* view, int64_t axis, bint counts_preemptible
) noexcept nogil:
    """Return how much of the idle guarantees on an axis finds a place.

    With `counts_preemptible`, preemptible work counts as gone, and those who lend to it are included.
    """
    cdef Heap* nodes = &s.scratch.nodes_by_amount
    cdef Heap* remainders = &s.scratch.guarantee_remainders
    cdef int64_t largest = _list_node_amounts(
        s, group, axis, view.state, counts_preemptible and view.state & AT_PRESENT, nodes
    )
    cdef int64_t idle, usable = 0
    cdef int32_t lender
    if not 0 < largest < UNLIMITED:
        return 0
    remainders.size = 0
    for lender in group.lenders[:group.lender_count]:
        if lender == view.queue or (quota_at(s, lender).lend == LEND_PREEMPTIBLE and not counts_preemptible):
            continue
        idle = idle_guarantee(s, lender, axis, view.state)
        if idle and guarantee_on(s, lender, axis).axis == axis:
            heap_insert(remainders, Entry(-(idle % largest), 0, lender))
            while idle >= largest and _place_piece(nodes, largest):
                idle, usable = idle - largest, usable + largest
    while remainders.size:
        usable += _place_piece(nodes, -first_key(remainders))
        heap_pop(remainders)
    return usable


cdef bint _lowers_usable_amount(
    Core* s, const LendingGroup* group, const InternedDemand* demand, const Slab* pods, const FitView* view,
    int64_t axis, bint counts_preemptible,
) noexcept nogil:
    cdef int64_t before = _usable_amount(s, group, view, axis, counts_preemptible)
    if before == 0:
        return False
    add_found_pods(s, s.packer.node_taken, demand, pods, 1)
    cdef int64_t after = _usable_amount(s, group, view, axis, counts_preemptible)
    add_found_pods(s, s.packer.node_taken, demand, pods, -1)
    return after < before


cdef bint _is_only_on_nodes(const Core* s, const LendingGroup* group, int64_t axis) noexcept nogil:
    """Tell whether no cluster of a group has any of a resource outside tracked nodes."""
    cdef int32_t cluster
    for cluster in group.clusters.items[:group.clusters.count]:
        if not cluster_at(s, cluster).tracks_nodes and capacity_of(s, cluster)[GPU if s.axes.is_cap[axis] else axis]:
            return False
    return True


cdef int32_t _lender_broken_on(
    Core* s, const LendingGroup* group, const InternedDemand* demand, const Slab* pods, const FitView* view,
    int32_t axis,
) noexcept nogil:
    cdef int32_t lender = first_lender(s, group, view, axis, LEND_NONE)
    if lender != NONE and _lowers_usable_amount(s, group, demand, pods, view, axis, False):
        return lender
    lender = NONE if demand.preemptible else first_lender(s, group, view, axis, LEND_PREEMPTIBLE)
    return lender if lender != NONE and _lowers_usable_amount(s, group, demand, pods, view, axis, True) else NONE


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
            lender = _lender_broken_on(s, group, demand, pods, view, axis)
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
