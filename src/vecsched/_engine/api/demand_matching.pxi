# Which kinds of cluster a demand's pods fit, node by node, and with which GPU models. This is worked out once for
# each demand and each change of the fleet, so that the tick reads one number instead.

cdef enum:
    _UNKNOWN_NODES = -2  # the model of the one node group that stands for a cluster of unknown capacity


@cython.final
@cython.auto_pickle(False)
cdef class NodeGroups:
    def __cinit__(self, catalog):
        self.catalog, self.shared, self.shapes = catalog, {}, {}
        self.kinds, self.width = len(catalog.first) - 1, catalog.size.shape[1]
        self.first, self.model = <int32_t*>address_of(catalog.first), <int32_t*>address_of(catalog.model)
        self.count, self.size = <int64_t*>address_of(catalog.count), <int64_t*>address_of(catalog.size)


@cython.final
@cython.auto_pickle(False)
cdef class DemandStorage:
    pass


@cython.final
@cython.auto_pickle(False)
cdef class _MatchedPods:
    """A pod set of a blueprint, with the node groups that it matches."""

    cdef int64_t count
    cdef bint needs_gpu, has_selector
    cdef int32_t request_count
    cdef AxisAmount requests[MAX_REQUESTS]
    cdef bytes matches
    cdef tuple named_models

    def __cinit__(self, NodeGroups groups, plan, bytes where_runs):
        self.count, selector, models, requests, self.named_models = plan[:5]
        self.needs_gpu, self.has_selector = models is not None, len(selector) > 0
        self.matches = groups.catalog.match(selector, models, plan.tolerates)
        if where_runs is not None:
            self.matches = groups.catalog.only_running(self.matches, where_runs)
        for axis, amount in requests:
            self.requests[self.request_count] = AxisAmount(axis, amount)
            self.request_count += 1

    cdef inline uint8_t match(self, int32_t group) noexcept:
        return PyBytes_AS_STRING(self.matches)[group]


cdef int64_t _pods_that_fit(NodeGroups groups, _MatchedPods pods, int32_t kind, int32_t model) noexcept:
    """Count the pods that a kind's empty nodes can take, up to the number wanted. A model of NONE means any."""
    cdef int64_t total = 0, on_one, size
    cdef AxisAmount request
    cdef int32_t group
    for group in range(groups.first[kind], groups.first[kind + 1]):
        if pods.match(group) != SUITS or (model != NONE and groups.model[group] != model):
            continue
        if groups.model[group] == _UNKNOWN_NODES:
            return pods.count
        on_one = pods.count
        for request in pods.requests[:pods.request_count]:
            size = groups.size[<size_t>group * groups.width + request.axis] if request.axis < groups.width else 0
            on_one = min(on_one, size // request.amount)
        total = min(total + on_one * min(groups.count[group], pods.count), pods.count)
    return total


cdef int _list_models(NodeGroups groups, _MatchedPods pods, int32_t kind, bint any_shape, Slab* table) except -1:
    """Append a count and then the models that a GPU pod set may get on a kind, and return the count."""
    cdef int32_t group, model, i, at = table.used
    cdef bint is_unknown = False
    append_int(table, 0)
    for group in range(groups.first[kind], groups.first[kind + 1]):
        model = groups.model[group]
        is_unknown = model == _UNKNOWN_NODES and pods.match(group) & HAS_LABELS
        for i in range(at + 1, table.used):
            if ints(table)[i] == model:
                model = NONE
        if model < 0 or not pods.match(group) & HAS_MODEL:
            continue
        if pods.match(group) & HAS_LABELS if any_shape else _pods_that_fit(groups, pods, kind, model) == pods.count:
            append_int(table, model)
    if table.used == at + 1 and (is_unknown or any_shape):
        for model in pods.named_models:
            append_int(table, model)
    ints(table)[at] = table.used - at - 1
    return table.used - at - 1


cdef bint _has_labels(NodeGroups groups, _MatchedPods pods, int32_t kind) noexcept:
    cdef int32_t group
    for group in range(groups.first[kind], groups.first[kind + 1]):
        if pods.match(group) & HAS_LABELS:
            return True
    return not pods.has_selector and groups.first[kind] == groups.first[kind + 1]


cdef bint _fit_together(Core* s, NodeGroups groups, list pod_sets, int32_t kind, Slab* table, int32_t at) except -1:
    """Check pod sets together where the cluster picks the nodes. The packer does that on tracked nodes."""
    cdef GroupPacking p
    cdef _MatchedPods pods
    cdef int32_t i
    if not groups.catalog.picks_nodes[kind]:
        append_int(table, 0)
        return True
    memset(p.plans, 0, len(pod_sets) * sizeof(PodSetPlan))
    for i, pods in enumerate(pod_sets):
        p.plans[i].count, p.plans[i].request_count, p.plans[i].requests = pods.count, pods.request_count, pods.requests
        p.plans[i].match = <const uint8_t*>PyBytes_AS_STRING(pods.matches)
    p.plan_count, p.first_group, p.end_group = len(pod_sets), groups.first[kind], groups.first[kind + 1]
    p.width, p.group_models, p.counts, p.sizes = groups.width, groups.model, groups.count, groups.size
    return match_together(s, &p, table, at)


cdef bytes _build_table(Core* s, NodeGroups groups, list pod_sets, const uint8_t* coverage, bint any_shape):
    """Return the `table` of a `FitPredicate`."""
    cdef Slab* table = &s.scratch.predicate_table
    cdef _MatchedPods pods
    cdef int32_t kind, at
    cdef bint suits
    table.used = 0
    slab_extend(table, groups.kinds + 1)
    ints(table)[groups.kinds] = 0
    for kind in range(groups.kinds):
        if coverage and coverage[kind] == ON_NO_NODE:
            ints(table)[kind] = NONE
            continue
        at, suits = table.used, True
        for pods in pod_sets:
            if any_shape:
                suits = s.settings.gate == GATE_OFF or _has_labels(groups, pods, kind)
            elif not pods.needs_gpu:
                suits = _pods_that_fit(groups, pods, kind, NONE) == pods.count
            if suits and pods.needs_gpu:
                suits = _list_models(groups, pods, kind, any_shape, table) > 0
            if not suits:
                break
        if suits and len(pod_sets) > 1:
            if any_shape:
                append_int(table, 0)
            else:
                suits = _fit_together(s, groups, pod_sets, kind, table, at)
        if not suits:
            table.used = at
        ints(table)[kind] = at if suits else NONE
    cdef bytes built = PyBytes_FromStringAndSize(table.data, table.used * sizeof(int32_t))
    return groups.shared.setdefault(built, built)


cdef int32_t _sole_model(const int32_t* table, int32_t kinds) noexcept:
    cdef int32_t at, model = NONE
    for at in table[:kinds]:
        if at != NONE:
            if table[at] != 1 or model not in (NONE, table[at + 1]):
                return NONE
            model = table[at + 1]
    return model


cdef int measure_demand(InternedDemand* demand, DemandStorage storage) except -1:
    """Fill in what depends on the demand alone."""
    cdef FitPredicate* predicate
    cdef int32_t kind, axis
    blueprint = storage.blueprint
    storage.numbers = blueprint.numbers
    demand.refcount, demand.custom_count, demand.gpu_set_count = 0, blueprint.customs, blueprint.gpu_sets
    demand.plan_count, demand.plans, demand.tried_in = len(blueprint.pod_sets), NULL, 0
    demand.within, demand.forecast_index = NULL, 0
    cdef const int64_t* numbers = <const int64_t*>PyBytes_AS_STRING(storage.numbers)
    memcpy(demand.total, numbers, FIXED_AXES * sizeof(int64_t))
    demand.custom = <const AxisAmount*>(numbers + FIXED_AXES)
    demand.gpus = <const int64_t*>(demand.custom + demand.custom_count)
    for kind in range(PREDICATE_COUNT):
        predicate = &demand.predicates[kind]
        predicate.overcommit = 0 if kind == EXACT else OVERCOMMIT
        for axis in range(POD_AXES):
            predicate.minimum[axis] = demand.total[axis] + predicate.overcommit if demand.total[axis] else INT64_MIN
        predicate.minimum[SLOTS] = 1
    return 0


cdef const int32_t* _label_values(NodeGroups groups, label, list keep) except? NULL:
    if label is None:
        return NULL
    values = groups.catalog.values_of(label)
    keep.append(values)
    return <const int32_t*>address_of(values)


cdef int64_t _next_serial(Core* s) noexcept:
    s.settings.last_serial += 1
    return s.settings.last_serial


cdef int64_t _shape_of(Core* s, NodeGroups groups, tuple key) except -1:
    """Number a pod shape. Forgetting the numbers only keeps later pod sets from sharing the views of earlier ones."""
    if key not in groups.shapes:
        if len(groups.shapes) >= VIEW_BUCKETS:
            groups.shapes.clear()
        groups.shapes[key] = _next_serial(s)
    return groups.shapes[key]


cdef int _plan_pod_sets(
    Core* s, InternedDemand* demand, DemandStorage storage, NodeGroups groups, list pod_sets
) except -1:
    """Fill in what the packer needs."""
    cdef bytearray plans = bytearray(max(demand.plan_count, 1) * sizeof(PodSetPlan))
    cdef list keep = [plans]
    cdef PodSetPlan* plan = <PodSetPlan*><char*>plans
    cdef _MatchedPods pods
    cdef AxisAmount request
    order = planned_order(storage.demand)
    demand.plans, demand.first_plan = plan, order.index(min(order)) if order else NONE
    label = storage.demand.within
    if label is not None and order:
        spans = groups.catalog.spans_of(label)
        keep.append(spans)
        demand.within = <const GroupSpan*>address_of(spans)
    for pods, source in zip(pod_sets, storage.blueprint.pod_sets):
        matches = pods.matches if label is None else groups.catalog.only_with_label(pods.matches, label)
        requests = np.array(source.requests, np.int64)
        keep += requests, matches
        within = source.within or label  # what holds for the whole demand holds for each pod set, and views use that
        plan.count, plan.request_count = pods.count, pods.request_count
        plan.shape = _shape_of(s, groups, (requests.tobytes(), matches, within, source.spread_by))
        plan.requests = <AxisAmount*>address_of(requests)
        plan.match = <const uint8_t*>PyBytes_AS_STRING(matches)
        plan.within = _label_values(groups, within, keep)
        plan.spread_by = _label_values(groups, source.spread_by, keep)
        plan.shares_domain = label is not None and within == label
        plan.spread_limit = source.spread_limit or 0
        plan.minimum[CPU] = plan.minimum[MEMORY] = plan.minimum[DISK] = plan.minimum[GPU] = INT64_MIN
        for request in pods.requests[:pods.request_count]:
            if request.axis < POD_AXES:
                plan.minimum[request.axis] = request.amount
        plan += 1
    storage.plans = keep
    return 0


cdef int _match_groups(Core* s, InternedDemand* demand, DemandStorage storage, NodeGroups groups, layout) except -1:
    cdef list pod_sets = [_MatchedPods(groups, plan, storage.where_runs) for plan in storage.blueprint.pod_sets]
    if groups.has_nodes:
        _plan_pod_sets(s, demand, storage, groups, pod_sets)
        size_buffers_for_demand(s, storage.demand.pod_count)
        if demand.within != NULL or any([plan.within or plan.spread_limit for plan in storage.blueprint.pod_sets]):
            size_buffers_for_search(s, 0, <int64_t>groups.first[groups.kinds] * demand.plan_count)
    demand.routing, demand.serial = NULL, _next_serial(s)
    if storage.clusters is not None or storage.prefer:
        key = storage.clusters, storage.prefer
        if key not in groups.shared:
            groups.shared[key] = layout.routing(storage.clusters, storage.prefer)
        storage.routing = groups.shared[key]
        demand.routing = <const int16_t*>address_of(storage.routing)
    storage.table = _build_table(s, groups, pod_sets, demand.runs_in_cluster, False)
    cdef const int32_t* table = <const int32_t*>PyBytes_AS_STRING(storage.table)
    demand.predicates[EXACT].table = demand.predicates[ANY_AMOUNT].table = table
    demand.sole_model = _sole_model(table, groups.kinds) if demand.gpu_set_count else NONE
    if s.settings.gate != GATE_ENFORCE:
        storage.any_shape_table = _build_table(s, groups, pod_sets, demand.runs_in_cluster, True)
        demand.predicates[ANY_SHAPE].table = <const int32_t*>PyBytes_AS_STRING(storage.any_shape_table)
    return 0


cdef int match_demand(Core* s, InternedDemand* demand, DemandStorage storage, NodeGroups groups, layout) except -1:
    """Fill in what depends on the fleet."""
    cdef InternedDemand* any_kind
    cdef DemandStorage other
    demand.any_kind, demand.runs_in_cluster, demand.runs_on_group = NULL, NULL, NULL
    storage.where_runs = groups.catalog.where_runs(storage.work_kind)
    storage.any_kind = storage.any_kind_storage = None
    if storage.where_runs is not None:
        other = storage.any_kind_storage = DemandStorage.__new__(DemandStorage)
        other.demand, other.blueprint = storage.demand, storage.blueprint
        other.clusters, other.prefer = storage.clusters, storage.prefer
        storage.any_kind = bytearray(sizeof(InternedDemand))
        any_kind = <InternedDemand*><char*>storage.any_kind
        any_kind[0] = demand[0]
        _match_groups(s, any_kind, other, groups, layout)
        demand.any_kind, demand.runs_in_cluster = any_kind, <const uint8_t*>PyBytes_AS_STRING(storage.where_runs)
        demand.runs_on_group = demand.runs_in_cluster + groups.kinds
    return _match_groups(s, demand, storage, groups, layout)


cdef tuple match_on_kind(NodeGroups groups, plan, int32_t kind):
    """Return whether a kind of cluster has a pod set's labels, whether it has its model, and how many pods fit."""
    cdef _MatchedPods pods = _MatchedPods(groups, plan, None)
    cdef int64_t most = 0
    cdef int32_t group
    cdef bint has_model = False
    cdef set models = set()
    for group in range(groups.first[kind], groups.first[kind + 1]):
        has_model |= pods.match(group) == SUITS
        models.add(groups.model[group] if pods.needs_gpu else NONE)
    for model in models:
        most = max(most, _pods_that_fit(groups, pods, kind, model))
    return _has_labels(groups, pods, kind), has_model, most
