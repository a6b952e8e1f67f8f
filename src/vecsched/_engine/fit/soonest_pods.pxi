# Views of when each node can take a pod, if nothing else starts and work ends as expected.
#
# A node's time depends only on the work that is on it, so one start or end changes one entry for each of its pods.
# The time at which k pods fit is then a selection, of the k soonest, and not a search through the future.
#
# A head without a shadow time selects its nodes in the same way, with what each node lacks now in place of its time.

cdef int64_t time_for_a_pod(Core* s, const PodSetPlan* plan, int32_t node_id, bint by_prediction) noexcept nogil:
    """Return when a node can take one pod beyond `node_taken`: NO_TIME if it can now, and NEVER if it cannot."""
    cdef int64_t lacking[MAX_AXES]
    cdef const Node* node = node_at(s, node_id)
    cdef const int64_t* taken = row_of(s, s.packer.node_taken, node_id)
    cdef const NodeWork* work
    cdef Heap* ends = &s.caches.ends_on_node
    cdef AxisAmount request
    cdef int64_t time_us = NO_TIME
    cdef int32_t i
    if not is_in_service(s, cluster_at(s, node.cluster), node):
        return NEVER
    for request in plan.requests[:plan.request_count]:
        lacking[request.axis] = request.amount + taken[request.axis]
        if lacking[request.axis] > row_of(s, s.ledger.node_allocatable, node_id)[request.axis]:
            return NEVER
        lacking[request.axis] -= available_on_node(s, node_id)[request.axis]
    if not requests_any(plan, lacking):
        return NO_TIME
    ends.size = 0
    for i in range(node.work_count):
        heap_insert(ends, Entry(node.work[i].ends_us[by_prediction], 0, i))
    while time_us != NEVER and requests_any(plan, lacking):
        time_us = first_key(ends)
        if time_us != NEVER:
            work = &node.work[heap_pop(ends)]
            _take_off(lacking, plan, plan_of_work(s, work), work.pods)
    return time_us


cdef inline void _take_off(
    int64_t* lacking, const PodSetPlan* plan, const PodSetPlan* theirs, int64_t pods
) noexcept nogil:
    cdef AxisAmount request, held
    for request in plan.requests[:plan.request_count]:
        for held in theirs.requests[:theirs.request_count]:
            lacking[request.axis] -= pods * held.amount * (held.axis == request.axis)


cdef int64_t _shortfall_for_a_pod(Core* s, const PodSetPlan* plan, int32_t node_id) noexcept nogil:
    """Return a node's rank by shortfall for one pod beyond `node_taken`, or NEVER if draining it would not do."""
    cdef const Node* node = node_at(s, node_id)
    cdef const int64_t* taken = row_of(s, s.packer.node_taken, node_id)
    cdef NodeCandidate candidate = NodeCandidate(0, 0, 0, node_id, 1)
    cdef AxisAmount request
    if not is_in_service(s, cluster_at(s, node.cluster), node):
        return NEVER
    for request in plan.requests[:plan.request_count]:
        if request.amount + taken[request.axis] > row_of(s, s.ledger.node_allocatable, node_id)[request.axis]:
            return NEVER
    rank_by_shortfall(s, NULL, plan, &candidate)
    return candidate.key


cdef inline void _set_leaf(PodView* view, int32_t leaf, int64_t time_us) noexcept nogil:
    cdef int32_t at = view.leaf_count + leaf
    while at and view.tree[at] != time_us:
        view.tree[at], time_us, at = time_us, min(time_us, view.tree[at ^ 1]), at // 2


cdef inline int32_t _descend(const PodView* view, int32_t at, Heap* passed) noexcept nogil:
    """Return the first leaf that has a subtree's time, and add the subtrees beside the way to `passed`, if given."""
    cdef int32_t first
    while at < view.leaf_count:
        at = 2 * at + (view.tree[2 * at] != view.tree[at])
        if passed and view.tree[at ^ 1] != NEVER:
            first = (at ^ 1) << (leading_zeros(at) - leading_zeros(view.leaf_count))
            heap_insert(passed, Entry(view.tree[at ^ 1], first - view.leaf_count, at ^ 1))
    return at - view.leaf_count


cdef int64_t _take_soonest(
    Core* s, const PodView* view, const PodSetPlan* plan, int32_t value, int32_t plan_index, Slab* out
) noexcept nogil:
    """Give each pod the node that can take it soonest, within one value or with NONE anywhere.

    This adds the pods to `node_taken` and to `out`, and returns the last one's time, or NEVER.
    """
    cdef Heap* nodes = &s.caches.soonest_nodes  # an item's id is a subtree of the view's tree, or NONE for one node
    cdef int64_t time_us = NO_TIME, wanted = plan.count
    cdef int32_t at, subtree
    nodes.size = 0
    if value == NONE:
        heap_insert(nodes, Entry(view.tree[1], 0, 1))
    else:
        for at in range(view.value_starts[value], view.value_starts[value + 1]):
            heap_insert(nodes, Entry(view.by_node[at], at, NONE))
    while wanted and first_key(nodes) != NEVER:
        time_us, at, subtree = first_key(nodes), <int32_t>nodes.entries[0].tiebreak, heap_pop(nodes)
        if subtree != NONE:
            at = _descend(view, subtree, nodes)
        # The view's time is for a first pod, so it is too soon for a node that has been given some.
        if requests_any(plan, row_of(s, s.packer.node_taken, view.nodes[at])):
            if _time_of(s, view, plan, at) > time_us:
                heap_insert(nodes, Entry(_time_of(s, view, plan, at), at, NONE))
                continue
        add_pods(writable_row(s, s.packer.node_taken, view.nodes[at]), plan, 1)
        add_to_found(out, view.nodes[at], plan_index, 1)
        heap_insert(nodes, Entry(time_us, at, NONE))
        wanted -= 1
    return NEVER if wanted else time_us


cdef inline int64_t _time_of(Core* s, const PodView* view, const PodSetPlan* plan, int32_t at) noexcept nogil:
    if view.key.kind == CLOSEST:
        return _shortfall_for_a_pod(s, plan, view.nodes[at])
    return time_for_a_pod(s, plan, view.nodes[at], view.key.kind == SOONEST_BY_PREDICTIONS)


cdef int64_t _time_for_set(Core* s, const PodView* view, const PodSetPlan* plan, int32_t value) noexcept nogil:
    cdef PodAssignment assignment
    cdef Slab* trial = &s.packer.trial
    trial.used = 0
    cdef int64_t time_us = _take_soonest(s, view, plan, value, 0, trial)
    for assignment in assignments_in(trial)[:trial.used]:
        add_pods(writable_row(s, s.packer.node_taken, assignment.node), plan, -assignment.pods)
    return time_us


cdef int64_t _time_of_value(Core* s, const PodView* view, const PodSetPlan* plan, int32_t value) noexcept nogil:
    """Return when one value can take a pod set. By shortfall, a value that is large enough ranks as its best node."""
    cdef int64_t time_us = _time_for_set(s, view, plan, value)
    cdef int32_t at
    if view.key.kind == CLOSEST and time_us != NEVER:
        for at in range(view.value_starts[value], view.value_starts[value + 1]):
            time_us = min(time_us, view.by_node[at])
    return time_us


cdef inline void _retime(Core* s, PodView* view, const PodSetPlan* plan, int32_t node_id, bint is_new) noexcept nogil:
    cdef int32_t at = position_in(s, view, node_id)
    if at == NONE or (view.stamps[at] == node_at(s, node_id).stamp and not is_new):
        return
    view.stamps[at], view.by_node[at] = node_at(s, node_id).stamp, _time_of(s, view, plan, at)
    if plan.within:
        view.by_value[value_of_node(s, view, node_id)] = True
    else:
        _set_leaf(view, at, view.by_node[at])


cdef PodView* times_view(
    Core* s, const PodSetPlan* plan, int32_t cluster, int32_t model, int32_t kind
) except NULL nogil:
    """Return a view of times that is up to date. `node_taken` must be zero if that takes any work."""
    cdef int32_t value
    cdef ViewKey key = ViewKey(plan.shape, 0, cluster, model, kind, <int32_t>plan.count if plan.within else 0)
    cdef PodView* view = find_view(s, &key, plan)
    cdef int64_t at
    if view == NULL:
        with gil:
            raise MemoryError
    if view.cursor == s.node_log.written:
        return view
    if view.cursor == NO_TIME:
        for at in range(2 * view.leaf_count):
            view.tree[at] = NEVER
    if must_read_all(s, view):
        for at in range(view.node_count):
            _retime(s, view, plan, view.nodes[at], view.cursor == NO_TIME)
    else:
        for at in range(view.cursor, s.node_log.written):
            _retime(s, view, plan, logged_node(s, at), False)
    for value in range(view.value_count):
        if view.by_value[value]:
            view.by_value[value] = False
            _set_leaf(view, value, _time_of_value(s, view, plan, value))
    mark_up_to_date(s, view)
    return view


cdef int64_t soonest_alone(Core* s, PodView* view, const PodSetPlan* plan) noexcept nogil:
    """Return when a pod set would first fit if it were alone."""
    if plan.within or plan.count == 1:
        return view.tree[1]
    if view.answered_at != view.cursor or view.question != plan.count:
        view.answer, view.question, view.answered_at = _time_for_set(s, view, plan, NONE), plan.count, view.cursor
    return view.answer


cdef struct SoonestQuery:
    const InternedDemand* demand
    int32_t queue
    bint by_prediction
    bint spares_gpu_nodes  # the demand needs no GPUs, and is to use only nodes that have none
    bint by_shortfall  # the closest nodes are wanted, and not the soonest


cdef inline PodView* times_view_of_set(
    Core* s, const SoonestQuery* query, int32_t plan, int32_t cluster, const int16_t* models
) except NULL nogil:
    cdef int32_t model = WITHOUT_GPUS if query.spares_gpu_nodes else model_of_plan(query.demand, models, plan)
    cdef int32_t kind = SOONEST_BY_PREDICTIONS if query.by_prediction else SOONEST_BY_LIMITS
    return times_view(s, &query.demand.plans[plan], cluster, model, CLOSEST if query.by_shortfall else kind)


cdef int64_t pack_soonest(Core* s, const SoonestQuery* query, const Choice* choice) except? -1 nogil:
    """Give each pod set in turn its soonest nodes, and return when all of them are free, or NEVER.

    If they must share a value of a label, the first pod set chooses it.
    """
    cdef const InternedDemand* demand = query.demand
    cdef const PodView* view
    cdef int64_t time_us = NO_TIME
    cdef Slab* found = choice.assignments
    cdef int32_t i, value
    found.used = 0
    for i in range(demand.plan_count):
        # A view is brought up to date without the pods that have been placed so far.
        add_found_pods(s, s.packer.node_taken, demand, found, -1)
        view = times_view_of_set(s, query, i, choice.cluster, choice.models)
        add_found_pods(s, s.packer.node_taken, demand, found, 1)
        value = _descend(view, 1, NULL) if demand.plans[i].within else NONE
        if i and demand.within:
            value = value_of_node(s, view, assignments_in(found)[0].node) if time_us != NEVER else NONE
            if value == NONE:
                time_us = NEVER
                break
        time_us = max(time_us, _take_soonest(s, view, &demand.plans[i], value, i, found))
    add_found_pods(s, s.packer.node_taken, demand, found, -1)
    return time_us
