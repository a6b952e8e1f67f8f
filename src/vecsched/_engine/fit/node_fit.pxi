# How many pods of one pod set fit on one tracked node, in some state of the fleet.

cdef struct Packing:  # one pod set on one cluster
    const FitView* view
    const ClusterState* cluster
    int32_t cluster_id
    const PodSetPlan* plan
    int32_t model  # the GPU model that the pod set has been given, or NONE for any
    const GroupSpan* domain  # the first group of the one value of the demand's `within` label to use, or NULL
    # A node has its row of `base`, plus `change_sign` times its row of `change` unless that is NULL.
    const int64_t* base
    const int64_t* change
    int64_t change_sign


cdef inline void begin_packing(const Core* s, Packing* p, int32_t cluster, const FitView* view) noexcept nogil:
    p.view, p.cluster, p.cluster_id, p.domain = view, cluster_at(s, cluster), cluster, NULL
    p.base, p.change, p.change_sign = s.ledger.node_capacity, NULL, 1
    if view.state & COUNTS_WORK:
        p.base = s.ledger.node_available
    elif view.state & COUNTS_EXTERNAL:
        p.base = s.ledger.node_allocatable
    if view.state & PROJECTED:
        p.change = s.projection.node_freed
    elif view.state & COUNTS_PARENTS:
        p.change, p.change_sign = s.ledger.node_pinned, -1


cdef inline int64_t amount_on_node(const Core* s, const Packing* p, int32_t node_id, int64_t axis) noexcept nogil:
    return row_of(s, p.base, node_id)[axis] + (p.change_sign * row_of(s, p.change, node_id)[axis] if p.change else 0)


cdef inline bint group_suits(const PodSetPlan* plan, int32_t group, int32_t model, int32_t wanted) noexcept nogil:
    """Tell whether a pod set may use a node group of the catalog. `wanted` is a model, WITHOUT_GPUS or NONE."""
    if plan.match[group] != SUITS or (wanted != NONE and model != (NONE if wanted == WITHOUT_GPUS else wanted)):
        return False
    return not ((plan.within and plan.within[group] == NONE) or (plan.spread_by and plan.spread_by[group] == NONE))


cdef inline bint _suits(const Core* s, const Packing* p, const Node* node) noexcept nogil:
    if not group_suits(p.plan, p.cluster.first_group + node.group, node.model, p.model):
        return False
    if p.view.state & COUNTS_HEALTH and not is_in_service(s, p.cluster, node):
        return False
    if p.view.state & COUNTS_NODE_SLOTS and p.cluster.node_workers:
        return worker_at(s, node.worker).used < worker_at(s, node.worker).slots
    return True


cdef inline int64_t pods_on_node(
    const Core* s, const Packing* p, int32_t node_id, int64_t wanted, const int64_t* taken
) noexcept nogil:
    """Return how many of `wanted` pods a node can take. `taken` is what earlier pod sets have of it, or NULL."""
    cdef const AxisAmount* requests = p.plan.requests
    cdef int64_t amounts[MAX_REQUESTS]
    cdef int64_t amount
    cdef int32_t i
    if not _suits(s, p, node_at(s, node_id)):
        return 0
    for i in range(p.plan.request_count):
        amounts[i] = amount_on_node(s, p, node_id, requests[i].axis)
    if p.view.adjust:
        p.view.adjust(s, p.view.context, node_id, p.plan, amounts)
    for i in range(p.plan.request_count):
        amount = amounts[i] - (taken[requests[i].axis] if taken else 0)
        if amount < requests[i].amount:
            return 0
        wanted = at_most(wanted, amount, requests[i].amount)
    return wanted


cdef int64_t pods_on_cluster(
    const Core* s, const PodSetPlan* plan, int32_t model, int32_t cluster, int32_t state
) noexcept nogil:
    """Count the pods of one pod set that a cluster's nodes can take, counting no more than the set on each."""
    cdef FitView view = view_of(state, NONE)
    cdef Packing p
    cdef int64_t pods = 0
    cdef int32_t node_id
    begin_packing(s, &p, cluster, &view)
    p.plan, p.model = plan, model
    for node_id in p.cluster.nodes[:p.cluster.node_count]:
        pods += pods_on_node(s, &p, node_id, plan.count, NULL)
    return pods


cdef inline int64_t pods_of_set_on(
    const Core* s, const PodSetPlan* plan, int32_t node_id, int32_t state
) noexcept nogil:
    """Count the pods of one pod set that one node can take, whatever its GPU model."""
    cdef FitView view = view_of(state, NONE)
    cdef Packing p
    begin_packing(s, &p, node_at(s, node_id).cluster, &view)
    p.plan, p.model = plan, NONE
    return pods_on_node(s, &p, node_id, plan.count, NULL)


cdef bint rank_by_shortfall(
    Core* s, const void* context, const PodSetPlan* plan, NodeCandidate* candidate
) noexcept nogil:
    """A `NodeRanker` that goes by the largest share of one more pod's request that the node lacks now."""
    cdef const int64_t* available = available_on_node(s, candidate.node)
    cdef const int64_t* taken = row_of(s, s.packer.node_taken, candidate.node)
    cdef AxisAmount request
    cdef double most = 0
    for request in plan.requests[:plan.request_count]:
        most = max(
            most, <double>(request.amount - max(available[request.axis] - taken[request.axis], 0)) / request.amount
        )
    candidate.key = sortable_bits(most)
    return True
