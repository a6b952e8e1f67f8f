# Finds a node for each pod of a demand, or for none.
#
# The method is greedy best fit, one pod set at a time: list the nodes that can take a pod, keep them in a heap,
# and give each pod the best. Exact bin packing is NP-hard, so a pod set that finds no place is moved to the front
# and the demand is tried again, a bounded number of times.
#
# Invariant: nothing here changes the fleet or allocates memory, and `node_taken` is zero again on return.

cdef enum:
    _MAX_ORDERS = 8  # of the pod sets, that are tried


cdef inline bint _is_better(const NodeCandidate* a, const NodeCandidate* b) noexcept nogil:
    if a.round != b.round:
        return a.round < b.round
    return a.key < b.key if a.key != b.key else a.tiebreak < b.tiebreak


cdef inline void _sift_candidate(NodeCandidate* heap, int32_t count, int32_t at) noexcept nogil:
    cdef NodeCandidate moved = heap[at]
    cdef int32_t child = 2 * at + 1
    while child < count:
        child += child + 1 < count and _is_better(&heap[child + 1], &heap[child])
        if not _is_better(&heap[child], &moved):
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = moved


cdef inline int64_t* _count_of(const Core* s, const Packing* p, const int32_t* values, int32_t node_id) noexcept nogil:
    """Return the counter for the node's value of a label."""
    return longs(&s.packer.label_counts) + values[p.cluster.first_group + node_at(s, node_id).group]


cdef void _clear_counts(Core* s, const Packing* p, const int32_t* values) noexcept nogil:
    cdef int32_t i
    for i in range(s.packer.candidates.used):
        _count_of(s, p, values, candidates_of(s)[i].node)[0] = 0


cdef void _keep_one_value(Core* s, const Packing* p) noexcept nogil:
    """Keep only the candidates that have one value of the `within` label.

    That is the value whose nodes can take the fewest pods that are still enough, which leaves larger ones whole.
    If the nodes have yet to be freed, it is the value that has the best node.
    """
    cdef NodeCandidate* candidates = candidates_of(s)
    cdef const int64_t* best = NULL
    cdef const int64_t* pods
    cdef int32_t i, best_at = 0, kept = 0
    _clear_counts(s, p, p.plan.within)
    for i in range(s.packer.candidates.used):
        _count_of(s, p, p.plan.within, candidates[i].node)[0] += candidates[i].pods
    for i in range(s.packer.candidates.used):
        pods = _count_of(s, p, p.plan.within, candidates[i].node)
        if pods[0] < p.plan.count:
            continue
        if best == NULL or (
            _is_better(&candidates[i], &candidates[best_at]) if p.view.waits_for_nodes else pods[0] < best[0]
        ):
            best, best_at = pods, i
    for i in range(s.packer.candidates.used):
        if _count_of(s, p, p.plan.within, candidates[i].node) == best:
            candidates[kept] = candidates[i]
            kept += 1
    s.packer.candidates.used = kept


cdef void _list_by_scan(Core* s, const Packing* p) noexcept nogil:
    cdef NodeCandidate candidate
    cdef int64_t wanted = MAX_PODS if p.plan.within else p.plan.count
    cdef int32_t node_id
    candidate.round = 0
    for node_id in p.cluster.nodes[:p.cluster.node_count]:
        candidate.node = node_id
        candidate.pods = <int32_t>pods_on_node(s, p, node_id, wanted, row_of(s, s.packer.node_taken, node_id))
        if candidate.pods and rank_candidate(s, p, &candidate):
            add_candidate(s, candidate)
    if p.plan.within:
        _keep_one_value(s, p)
    if p.plan.spread_by:
        _clear_counts(s, p, p.plan.spread_by)


cdef inline bint _assign_pods(Core* s, const Packing* p, int32_t plan, bint records_taken) noexcept nogil:
    """Give each pod of a set the best candidate, and tell whether all got one."""
    cdef NodeCandidate* heap = candidates_of(s)
    cdef int32_t i, pods, count = s.packer.candidates.used
    cdef int64_t wanted = p.plan.count
    # A node that is the best fit for one pod is also the best for the next, until it is full.
    cdef bint one_by_one = p.view.rank != NULL or p.plan.spread_by != NULL
    cdef int64_t* on_value
    for i in range(count // 2 - 1, -1, -1):
        _sift_candidate(heap, count, i)
    while wanted and count:
        if p.plan.spread_by:
            # A candidate's round is brought up to date only when it reaches the top.
            on_value = _count_of(s, p, p.plan.spread_by, heap[0].node)
            if heap[0].round < on_value[0]:
                heap[0].round = on_value[0]
                _sift_candidate(heap, count, 0)
                continue
            on_value[0] += 1
        pods = 1 if one_by_one else <int32_t>min(wanted, heap[0].pods)
        add_to_found(&s.packer.trial, heap[0].node, plan, pods)
        if records_taken:
            add_pods(writable_row(s, s.packer.node_taken, heap[0].node), p.plan, pods)
        wanted, heap[0].pods = wanted - pods, heap[0].pods - pods
        if wanted:
            if not (heap[0].pods and rank_candidate(s, p, heap)):
                count -= 1
                heap[0] = heap[count]
            _sift_candidate(heap, count, 0)
    return wanted == 0


cdef bint _pack_by_scan(Core* s, Packing* p, const InternedDemand* demand, const int16_t* models) noexcept nogil:
    cdef int32_t order[MAX_POD_SETS]
    cdef int32_t at, failed, _
    s.packer.trial.used = 0
    for at in range(demand.plan_count):
        order[at] = at
    for _ in range(min(2 * demand.plan_count, _MAX_ORDERS)):
        s.packer.trial.used = at = 0
        while at < demand.plan_count:
            p.plan = &demand.plans[order[at]]
            p.model = models[order[at]] if order[at] < demand.gpu_set_count else NONE
            s.packer.candidates.used = 0
            if not list_from_indexes(s, p):
                _list_by_scan(s, p)
            if not _assign_pods(s, p, order[at], True):
                break
            at += 1
        add_found_pods(s, s.packer.node_taken, demand, &s.packer.trial, -1)
        if at == demand.plan_count or at == 0:
            return at == demand.plan_count
        failed = order[at]
        memmove(order + 1, order, at * sizeof(int32_t))
        order[0] = failed
    return demand.plan_count == 0


cdef inline bint _is_one_free_set(const InternedDemand* demand) noexcept nogil:
    return demand.plan_count == 1 and demand.plans[0].within == NULL and demand.plans[0].spread_by == NULL


cdef bint pack(
    Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, const FitView* view
) noexcept nogil:
    """Tell whether every pod gets a node. Only if so is `view.out` written."""
    cdef Packing p
    cdef bint packed
    begin_packing(s, &p, cluster, view)
    cdef bint is_as_built = not (view.state & COUNTS_EXTERNAL or p.cluster.unhealthy_nodes or p.cluster.node_workers)
    if view.state == NOW and view.rank == NULL and _is_one_free_set(demand):
        p.plan, p.model = demand.plans, models[0] if demand.gpu_set_count else NONE
        s.packer.trial.used = s.packer.candidates.used = 0
        if not list_from_indexes(s, &p):
            _list_by_scan(s, &p)
        packed = _assign_pods(s, &p, 0, False)
    elif is_as_built and view.out == NULL and _is_one_free_set(demand):
        return True  # the table of the demand's predicate has already said so
    else:
        packed = _pack_by_scan(s, &p, demand, models)
    if packed and view.out:
        view.out[0], s.packer.trial = s.packer.trial, view.out[0]
    return packed


cdef bint pods_fit_as_chosen(
    Core* s, const InternedDemand* demand, const Choice* choice, const FitView* view
) noexcept nogil:
    """Tell whether each node that has been chosen for a demand can take its pods."""
    cdef PodAssignment assignment
    cdef Packing p
    cdef bint fit = True
    begin_packing(s, &p, choice.cluster, view)
    p.model = NONE
    for assignment in assignments_in(choice.assignments)[:choice.assignments.used]:
        p.plan = &demand.plans[assignment.plan]
        fit &= assignment.pods == pods_on_node(
            s, &p, assignment.node, assignment.pods, row_of(s, s.packer.node_taken, assignment.node)
        )
        add_assignment(s, s.packer.node_taken, demand, &assignment, 1)
    add_found_pods(s, s.packer.node_taken, demand, choice.assignments, -1)
    return fit
