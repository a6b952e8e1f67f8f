# Lists the nodes that best fit could give to a pod set, without visiting the others.
#
# A pod set that may go anywhere is served by the index of nodes, which is in best-fit order. One that must stay within
# a value of a label is served by a view, which has each value's sum. Neither knows of the projection or of the
# attempt's earlier pod sets, so the few nodes that those have touched are looked at one by one.
#
# Invariant: the pods get the same nodes as they would from a scan of the whole cluster.

cdef inline NodeCandidate* candidates_of(const Core* s) noexcept nogil:
    return <NodeCandidate*>s.packer.candidates.data


cdef inline void add_candidate(Core* s, NodeCandidate candidate) noexcept nogil:
    candidates_of(s)[s.packer.candidates.used] = candidate
    s.packer.candidates.used += 1


cdef inline bint rank_candidate(Core* s, const Packing* p, NodeCandidate* candidate) noexcept nogil:
    """Rank a node for the next pod. Return False if it is ruled out."""
    cdef const int64_t* taken = row_of(s, s.packer.node_taken, candidate.node)
    if p.view.rank:
        candidate.tiebreak = node_at(s, candidate.node).ordinal
        return p.view.rank(s, p.view.context, p.plan, candidate)
    best_fit_key(
        node_at(s, candidate.node), amount_on_node(s, p, candidate.node, GPU) - taken[GPU],
        amount_on_node(s, p, candidate.node, CPU) - taken[CPU], &candidate.key, &candidate.tiebreak,
    )
    return True


cdef inline void list_node(Core* s, const Packing* p, int32_t node_id, int64_t wanted) noexcept nogil:
    cdef NodeCandidate candidate
    candidate.round, candidate.node = 0, node_id
    candidate.pods = <int32_t>pods_on_node(s, p, node_id, wanted, row_of(s, s.packer.node_taken, node_id))
    if candidate.pods and rank_candidate(s, p, &candidate):
        add_candidate(s, candidate)


cdef inline void _list_touched(Core* s, const Packing* p, int32_t node_id) noexcept nogil:
    cdef Node* node = node_at(s, node_id)
    if node.listed_in != s.packer.listings and node.group != NONE and cluster_at(s, node.cluster) == p.cluster:
        node.listed_in = s.packer.listings
        list_node(s, p, node_id, p.plan.count)


cdef int64_t _search_subtree(Core* s, const Packing* p, int32_t node_id, int64_t wanted) noexcept nogil:
    """List the best nodes of a subtree until they can take `wanted` pods, and return how many are still wanted."""
    cdef const int64_t* minimum = &p.plan.minimum[0]
    cdef const Node* node
    cdef int64_t pods
    while node_id != NONE and wanted > 0:
        node, s.packer.steps = node_at(s, node_id), s.packer.steps + 1
        if (
            (node.most[CPU] < minimum[CPU]) | (node.most[MEMORY] < minimum[MEMORY])
            | (node.most[DISK] < minimum[DISK]) | (node.most[GPU] < minimum[GPU])
        ):
            break
        if node.left != NONE:
            wanted = _search_subtree(s, p, node.left, wanted)
        pods = 0
        if wanted > 0 and node.listed_in != s.packer.listings:
            pods = pods_on_node(s, p, node_id, p.plan.count, NULL)
        if pods:
            add_candidate(s, NodeCandidate(0, node.key, node.tiebreak, node_id, <int32_t>pods))
        node_id, wanted = node.right, wanted - pods
    return wanted


cdef inline void list_anywhere(Core* s, const Packing* p) noexcept nogil:
    cdef PodAssignment assignment
    cdef const NodeIndex* index
    cdef int32_t node_id, at = p.cluster.first_node_index
    s.packer.listings += 1
    for assignment in assignments_in(&s.packer.trial)[:s.packer.trial.used]:
        _list_touched(s, p, assignment.node)
    if p.view.state & PROJECTED:
        for node_id in ints(&s.projection.changed_nodes)[:s.projection.changed_nodes.used]:
            _list_touched(s, p, node_id)
    while at != NONE:
        index = node_index_at(s, at)
        # The index of the nodes without GPUs comes first, and each of them is a better fit than any other node.
        if (p.model == NONE or p.model == index.model) and _search_subtree(s, p, index.root, p.plan.count) <= 0:
            if p.model == index.model:
                return
        at = index.next


cdef int32_t _tightest_value_by_nodes(Core* s, const Packing* p, const PodView* view) noexcept nogil:
    """Choose among the values whose sums might be enough by counting their nodes, as reservations leave them."""
    cdef int64_t pods, in_all, least = INT64_MAX
    cdef int32_t value, at, node_id, first, best = NONE, best_first = 0
    for value in range(view.value_count):
        if view.by_value[value] < p.plan.count:
            continue
        in_all, first = 0, NONE
        s.packer.steps += view.value_starts[value + 1] - view.value_starts[value]
        for at in range(view.value_starts[value], view.value_starts[value + 1]):
            if view.by_node[at] and in_all <= least:
                node_id = view.nodes[at]
                pods = pods_on_node(s, p, node_id, MAX_PODS, row_of(s, s.packer.node_taken, node_id))
                in_all, first = in_all + pods, node_at(s, node_id).ordinal if pods and first == NONE else first
        if p.plan.count <= in_all and (in_all < least or (in_all == least and first < best_first)):
            best, best_first, least = value, first, in_all
    return best


cdef inline int32_t _tightest_value(Core* s, const Packing* p, const PodView* view) noexcept nogil:
    """Return the value whose nodes can take the fewest pods that are still enough, or NONE."""
    cdef bint counts_slots = p.view.state & COUNTS_NODE_SLOTS and p.cluster.node_workers
    if p.view.adjust != NULL or s.packer.trial.used or counts_slots or view.is_interleaved:
        return _tightest_value_by_nodes(s, p, view)
    cdef int64_t least = least_from(view.by_value, view.value_count, p.plan.count)
    cdef int32_t value = 0
    while value < view.value_count and view.by_value[value] != least:
        value += 1
    return value if value < view.value_count else NONE


cdef void _list_within(Core* s, const Packing* p, PodView* view) noexcept nogil:
    if p.view.state & PROJECTED:
        project_counts(s, view, p.plan, True)
    cdef int32_t at, value = _tightest_value(s, p, view)
    if value != NONE:
        s.packer.steps += view.value_starts[value + 1] - view.value_starts[value]
        for at in range(view.value_starts[value], view.value_starts[value + 1]):
            if view.by_node[at]:
                list_node(s, p, view.nodes[at], p.plan.count)
    if p.view.state & PROJECTED:
        project_counts(s, view, p.plan, False)


cdef inline PodView* _view_of_free_pods(Core* s, const Packing* p) noexcept nogil:
    """Return a view whose counts are upper bounds for the question, or NULL."""
    cdef int32_t last = p.plan.request_count - 1
    cdef uint64_t ignored = 0
    if p.view.state == NOW_WITH_SLOTS and last >= 0 and p.plan.requests[last].axis == SLOTS:
        if last >= 64:
            return NULL
        ignored = <uint64_t>1 << last
    return counts_view(s, p.plan, p.cluster_id, p.model, FREE_PODS, ignored)


cdef bint is_ruled_out(Core* s, const Packing* p) noexcept nogil:
    """Tell whether a view shows that a pod set does not fit even alone."""
    if p.view.rank != NULL or not p.view.state & COUNTS_WORK:
        return False
    return not has_enough(s, _view_of_free_pods(s, p), p.plan, p.view.state & PROJECTED)


cdef inline bint list_from_indexes(Core* s, const Packing* p) noexcept nogil:
    """List the candidates for a pod set, or return False if that takes a scan."""
    cdef PodView* view = NULL
    if p.view.rank != NULL or p.domain != NULL or not p.view.state & COUNTS_WORK:
        return False
    if p.plan.spread_by:
        return is_ruled_out(s, p)
    # The index finds out at once that no node takes one pod now, so such a pod set needs no view.
    if p.plan.within != NULL or p.plan.count > 1 or p.view.state & PROJECTED:
        view = _view_of_free_pods(s, p)
        if view == NULL:
            return False
        if not has_enough(s, view, p.plan, p.view.state & PROJECTED):
            return True
    if p.plan.within:
        _list_within(s, p, view)
    else:
        list_anywhere(s, p)
    return True
