# Finds a node for each pod of a demand, or for none.
#
# The method is greedy best fit, one pod set at a time: list the nodes that can take a pod, keep them in a heap,
# and give each pod the best. Exact bin packing is NP-hard, so a pod set that finds no place is moved to the front
# and the demand is tried again, a bounded number of times. For one pod set this is exact. If several each fit alone
# and no order places them all, `packing_search.pxi` decides.
#
# `candidates.pxi` lists the nodes from indexes where it can, and otherwise they are scanned.
#
# A demand with a `within` label of its own is packed in that way on one domain after another. A domain is the nodes
# that have one value of the label.
#
# Invariant: nothing here changes the fleet or raises an error, and `node_taken` is zero again on return.

cdef enum:
    _MAX_ORDERS = 8  # of the pod sets, that are tried
    _STEPS_TO_FILL = 4  # what one way of filling a node adds to `Packer.steps`, for each pod set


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


cdef struct _NodeCursor:
    const GroupSpan* span
    int32_t at, end  # in `ClusterState.nodes`
    int32_t node


cdef inline _NodeCursor _before_first_node(const Packing* p) noexcept nogil:
    if p.domain == NULL:
        return _NodeCursor(NULL, 0, p.cluster.node_count, NONE)
    return _NodeCursor(p.domain, p.domain.first_node, p.domain.first_node + p.domain.node_count, NONE)


cdef inline int32_t _group_of(const Core* s, const Packing* p, int32_t node_id) noexcept nogil:
    return p.cluster.first_group + node_at(s, node_id).group


cdef inline bint _next_node(const Packing* p, _NodeCursor* cursor) noexcept nogil:
    """Move to the next node of the domain in hand, or of the cluster if there is none. Return False after the last."""
    if cursor.at == cursor.end:
        if cursor.span == NULL or cursor.span.to_next == 0:
            return False
        cursor.span += cursor.span.to_next
        cursor.at, cursor.end = cursor.span.first_node, cursor.span.first_node + cursor.span.node_count
    cursor.node = p.cluster.nodes[cursor.at]
    cursor.at += 1
    return True


cdef void _drop_values_short_under_limit(Core* s, const Packing* p) noexcept nogil:
    """Drop the candidates whose value of `within` cannot take the pod set without passing its spread limit."""
    cdef NodeCandidate* candidates = candidates_of(s)
    cdef ValueCounts* spread = <ValueCounts*>s.packer.value_counts.data
    cdef int64_t* last
    cdef int64_t* on_value
    cdef int64_t at, pods, total
    cdef int32_t i, kept = 0
    # Chain the candidates of each value through `round`, which holds one more than the index of the one before.
    _clear_counts(s, p, p.plan.within)
    for i in range(s.packer.candidates.used):
        last = _count_of(s, p, p.plan.within, candidates[i].node)
        candidates[i].round, last[0] = last[0], i + 1
        spread[p.plan.spread_by[_group_of(s, p, candidates[i].node)]].spread_pods = 0
    # Add up each chain, and leave minus its total in place of its start.
    for i in range(s.packer.candidates.used):
        last = _count_of(s, p, p.plan.within, candidates[i].node)
        at, total = last[0], 0
        while at > 0:
            on_value = &spread[p.plan.spread_by[_group_of(s, p, candidates[at - 1].node)]].spread_pods
            pods = min(candidates[at - 1].pods, p.plan.spread_limit - on_value[0])
            on_value[0], total, at = on_value[0] + pods, total + pods, candidates[at - 1].round
        at = last[0]
        while at > 0:
            spread[p.plan.spread_by[_group_of(s, p, candidates[at - 1].node)]].spread_pods = 0
            at, last[0] = candidates[at - 1].round, -total
    for i in range(s.packer.candidates.used):
        if -_count_of(s, p, p.plan.within, candidates[i].node)[0] >= p.plan.count:
            candidates[kept] = candidates[i]
            candidates[kept].round = 0
            kept += 1
    s.packer.candidates.used = kept


cdef void _list_by_scan(Core* s, const Packing* p) noexcept nogil:
    cdef const Node* node
    cdef int64_t wanted = MAX_PODS if p.plan.within else p.plan.count
    cdef _NodeCursor cursor = _before_first_node(p)
    cdef int64_t visited = 0
    while _next_node(p, &cursor):
        node, visited = node_at(s, cursor.node), visited + 1
        if group_suits(p.plan, p.cluster.first_group + node.group, node.model, p.model):
            list_node(s, p, cursor.node, wanted)
        else:
            cursor.at = p.cluster.group_starts[node.group + 1]
    s.packer.steps += visited + s.packer.candidates.used
    if p.plan.within and p.plan.spread_limit:
        _drop_values_short_under_limit(s, p)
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
            if 0 < p.plan.spread_limit <= on_value[0]:
                break  # no other value has fewer pods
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


cdef inline void _take_pod_set(
    Packing* p, const InternedDemand* demand, const int16_t* models, int32_t plan
) noexcept nogil:
    p.plan, p.model = &demand.plans[plan], model_of_plan(demand, models, plan)


cdef PackingResult _pack_greedily(
    Core* s, Packing* p, const InternedDemand* demand, const int16_t* models
) noexcept nogil:
    """Return CANNOT_FIT only if some pod set does not fit even alone."""
    cdef int32_t order[MAX_POD_SETS]
    cdef int32_t at, failed, _
    s.packer.trial.used = 0
    for at in range(demand.plan_count):
        order[at] = at
    for _ in range(min(2 * demand.plan_count, _MAX_ORDERS)):
        s.packer.trial.used = at = 0
        while at < demand.plan_count:
            _take_pod_set(p, demand, models, order[at])
            s.packer.candidates.used = 0
            if not list_from_indexes(s, p):
                _list_by_scan(s, p)
            if not _assign_pods(s, p, order[at], True):
                break
            at += 1
        add_found_pods(s, s.packer.node_taken, demand, &s.packer.trial, -1)
        if at == demand.plan_count or at == 0:
            return PACKED if at else CANNOT_FIT
        failed = order[at]
        memmove(order + 1, order, at * sizeof(int32_t))
        order[0] = failed
    return UNDECIDED if demand.plan_count else PACKED


cdef void _sort_candidates(NodeCandidate* items, int32_t count) noexcept nogil:
    """Put the best first, by heapsort."""
    cdef int32_t i
    for i in range(count // 2 - 1, -1, -1):
        _sift_candidate(items, count, i)
    for i in range(count - 1, 0, -1):
        items[0], items[i] = items[i], items[0]
        _sift_candidate(items, i, 0)
    for i in range(count // 2):
        items[i], items[count - 1 - i] = items[count - 1 - i], items[i]


cdef struct _Gang:
    Packing* packing
    const InternedDemand* demand
    const int16_t* models


cdef int32_t _read_tracked_node(
    const Core* s, void* context, int32_t node_id, int32_t plan, int64_t* amounts
) noexcept nogil:
    """A `NodeReader` whose context is a `_Gang`."""
    cdef _Gang* gang = <_Gang*>context
    cdef Packing* p = gang.packing
    cdef int32_t i
    _take_pod_set(p, gang.demand, gang.models, plan)
    if pods_on_node(s, p, node_id, 1, NULL) == 0:
        return NONE
    for i in range(p.plan.request_count):
        amounts[i] = amount_on_node(s, p, node_id, p.plan.requests[i].axis)
    if p.view.adjust:
        p.view.adjust(s, p.view.context, node_id, p.plan, amounts)
    return _group_of(s, p, node_id)


cdef bint _pack_by_search(
    Core* s, Packing* p, const InternedDemand* demand, const int16_t* models, int64_t* steps
) noexcept nogil:
    """Search the nodes in the order of their rank, each for the first pod set that it can take. This uses up steps."""
    cdef _Gang gang = _Gang(p, demand, models)
    cdef _NodeCursor cursor = _before_first_node(p)
    cdef NodeCandidate candidate = NodeCandidate(0, 0, 0, NONE, 1)
    cdef PackingSearch search
    cdef int32_t plan
    if p.view.rank and not p.view.waits_for_nodes:
        return False  # a scorer's choices do not fit, so those that were made without it stand
    s.packer.candidates.used = 0
    while _next_node(p, &cursor):
        candidate.node = cursor.node
        s.packer.steps += 4 * demand.plan_count  # here, and in each of the search's passes over the nodes
        for plan in range(demand.plan_count):
            _take_pod_set(p, demand, models, plan)
            if pods_on_node(s, p, cursor.node, 1, NULL) and rank_candidate(s, p, &candidate):
                add_candidate(s, candidate)
                break
    search.plans, search.plan_count, search.steps = demand.plans, demand.plan_count, steps[0]
    search.nodes, search.node_count = candidates_of(s), s.packer.candidates.used
    search.read, search.context = _read_tracked_node, &gang
    if not begin_packing_search(s, &search):
        return False
    _sort_candidates(search.nodes, search.node_count)
    cdef PackingResult result = run_packing_search(s, &search)
    s.packer.steps += (steps[0] - search.steps) * _STEPS_TO_FILL * demand.plan_count
    steps[0] = search.steps
    s.packer.searches_given_up += result == UNDECIDED
    return result == PACKED


cdef bint _rank_domain(
    Core* s, Packing* p, const InternedDemand* demand, const int16_t* models, NodeCandidate* domain
) noexcept nogil:
    """Tell whether the domain in hand has room for each pod set alone, and rank it by the first pod set.

    The rank is as in `_keep_one_value`: the pods that it can take, or its best node if the nodes have yet to be freed.
    """
    cdef NodeCandidate node = NodeCandidate(0, 0, 0, NONE, 1)
    cdef NodeCandidate best = NodeCandidate(1, 0, 0, NONE, 1)
    cdef _NodeCursor cursor
    cdef int64_t pods
    cdef int32_t plan
    for plan in range(demand.plan_count):
        _take_pod_set(p, demand, models, plan)
        cursor, pods = _before_first_node(p), 0
        while (plan == 0 or pods < p.plan.count) and _next_node(p, &cursor):
            node.node, node.pods = cursor.node, <int32_t>pods_on_node(s, p, cursor.node, MAX_PODS, NULL)
            pods, s.packer.steps = pods + node.pods, s.packer.steps + 1
            if plan == 0 and node.pods and p.view.waits_for_nodes:
                if rank_candidate(s, p, &node) and _is_better(&node, &best):
                    best = node
        if pods < p.plan.count:
            return False
        if plan == 0:
            domain.key = best.key if p.view.waits_for_nodes else pods
            domain.tiebreak = best.tiebreak if p.view.waits_for_nodes else domain.node
    return True


cdef bint _pack_in_one_domain(
    Core* s, Packing* p, const InternedDemand* demand, const int16_t* models, int64_t* steps
) noexcept nogil:
    """Try the greedy method on each domain that may be enough, the best first, and only then the search."""
    cdef NodeCandidate* domains = <NodeCandidate*>s.packer.domains.data
    cdef PackingResult result
    cdef int32_t i, count = 0, undecided = 0, nodes = 0, group = p.cluster.first_group
    for i in range(demand.plan_count):
        _take_pod_set(p, demand, models, i)
        if is_ruled_out(s, p):
            return False
    while nodes < p.cluster.node_count:
        p.domain, domains[count] = &demand.within[group], NodeCandidate(0, 0, 0, group, 0)
        if p.domain.is_first and _rank_domain(s, p, demand, models, &domains[count]):
            # If nobody asks for the nodes, any domain will do, and the rest need not be ranked.
            if p.view.out == NULL and count == 0 and _pack_greedily(s, p, demand, models) == PACKED:
                return True
            count += 1
        nodes, group = nodes + p.domain.node_count, group + 1
    _sort_candidates(domains, count)
    for i in range(count):
        p.domain = &demand.within[domains[i].node]
        result = _pack_greedily(s, p, demand, models)
        if result == PACKED:
            return True
        domains[undecided] = domains[i]
        undecided += result == UNDECIDED
    for i in range(undecided):
        p.domain = &demand.within[domains[i].node]
        if _pack_by_search(s, p, demand, models, steps):
            return True
    return False


cdef bint _pack_sets(Core* s, Packing* p, const InternedDemand* demand, const int16_t* models) noexcept nogil:
    cdef int64_t steps = SEARCH_STEP_LIMIT
    if demand.within:
        return _pack_in_one_domain(s, p, demand, models, &steps)
    cdef PackingResult result = _pack_greedily(s, p, demand, models)
    return result == PACKED or (result == UNDECIDED and _pack_by_search(s, p, demand, models, &steps))


cdef bint _pack_unless_known_to_fail(
    Core* s, Packing* p, const InternedDemand* demand, const int16_t* models
) noexcept nogil:
    cdef FailedPacking question = packing_question(s, demand, p.cluster_id, models, p.view.state)
    cdef int64_t given_up = s.packer.searches_given_up
    if is_known_to_fail(s, &question):
        return False
    if _pack_sets(s, p, demand, models):
        return True
    question.gave_up = s.packer.searches_given_up != given_up
    remember_failure(s, &question)
    return False


cdef inline bint _is_one_free_set(const InternedDemand* demand) noexcept nogil:
    return demand.plan_count == 1 and not (demand.within or demand.plans[0].within or demand.plans[0].spread_by)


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
    elif is_worth_remembering(demand, view):
        packed = _pack_unless_known_to_fail(s, &p, demand, models)
    else:
        packed = _pack_sets(s, &p, demand, models)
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
