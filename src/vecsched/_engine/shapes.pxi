# Which kinds of cluster a demand's pods fit, node by node, and with which models. It is worked out
# once for each demand and change of the fleet, so that the tick reads one number instead.

cdef enum:  # what `Catalog.match` says of a node group
    HAS_LABELS = 1
    HAS_MODEL = 2
    UNKNOWN_NODES = -2  # the model of the one group that stands for an unknown cluster


@cython.final
cdef class Groups:
    """The arrays of a `Catalog`."""

    cdef object catalog
    cdef bint has_nodes  # some are tracked, or have been
    cdef int32_t kinds, width
    cdef const int32_t* first  # of each kind, and one past the last
    cdef const int32_t* model
    cdef const int64_t* count
    cdef const int64_t* size  # a vector of `width` axes for each group
    cdef dict tables  # equal tables are kept once

    def __cinit__(self, catalog):
        self.catalog, self.tables = catalog, {}
        self.kinds, self.width = len(catalog.first) - 1, catalog.size.shape[1]
        self.first, self.model = <int32_t*>address_of(catalog.first), <int32_t*>address_of(catalog.model)
        self.count, self.size = <int64_t*>address_of(catalog.count), <int64_t*>address_of(catalog.size)


@cython.final
cdef class Pods:
    """A pod set of a blueprint, with what it matches."""

    cdef int64_t count
    cdef bint needs_gpu, selects
    cdef int32_t axes
    cdef int64_t axis[BASE + 64]
    cdef int64_t each[BASE + 64]
    cdef bytes matches
    cdef tuple named

    def __cinit__(self, Groups groups, plan):
        self.count, selector, models, requests, self.named, _, _ = plan
        self.needs_gpu, self.selects = models is not None, len(selector) > 0
        self.matches = groups.catalog.match(selector, models)
        for axis, each in requests:
            self.axis[self.axes], self.each[self.axes] = axis, each
            self.axes += 1

    cdef inline uint8_t match(self, int32_t group) noexcept:
        return PyBytes_AS_STRING(self.matches)[group]


cdef int64_t pods_that_fit(Groups groups, Pods pods, int32_t kind, int32_t model) noexcept:
    """Count the pods that the kind's empty nodes hold, up to the number wanted. NONE is any model."""
    cdef int64_t total = 0, on_one, size
    cdef int32_t group, i
    for group in range(groups.first[kind], groups.first[kind + 1]):
        if pods.match(group) != HAS_LABELS | HAS_MODEL or (model != NONE and groups.model[group] != model):
            continue
        if groups.model[group] == UNKNOWN_NODES:
            return pods.count
        on_one = pods.count
        for i in range(pods.axes):
            size = groups.size[<size_t>group * groups.width + pods.axis[i]] if pods.axis[i] < groups.width else 0
            on_one = min(on_one, size // pods.each[i])
        total = min(total + on_one * min(groups.count[group], pods.count), pods.count)
    return total


cdef int list_models(Groups groups, Pods pods, int32_t kind, bint any_shape, Pool* table) except -1:
    """Append a count and the models that a GPU pod set may get on a kind, and return the count."""
    cdef int32_t group, model, i, at = table.used
    cdef bint unknown = False
    append_int(table, 0)
    for group in range(groups.first[kind], groups.first[kind + 1]):
        model = groups.model[group]
        unknown = model == UNKNOWN_NODES and pods.match(group) & HAS_LABELS
        for i in range(at + 1, table.used):
            if ints(table)[i] == model:
                model = NONE
        if model < 0 or not pods.match(group) & HAS_MODEL:
            continue
        if pods.match(group) & HAS_LABELS if any_shape else pods_that_fit(groups, pods, kind, model) == pods.count:
            append_int(table, model)
    if table.used == at + 1 and (unknown or any_shape):
        for model in pods.named:
            append_int(table, model)
    ints(table)[at] = table.used - at - 1
    return table.used - at - 1


cdef bint has_labels(Groups groups, Pods pods, int32_t kind) noexcept:
    cdef int32_t group
    for group in range(groups.first[kind], groups.first[kind + 1]):
        if pods.match(group) & HAS_LABELS:
            return True
    return not pods.selects


cdef bytes table_of(Core* s, Groups groups, list pod_sets, bint any_shape):
    """Return the `table` of a `Test`."""
    cdef Pool* table = &s.listed
    cdef Pods pods
    cdef int32_t kind, at
    cdef bint suits
    table.used = 0
    pool_extend(table, groups.kinds + 1)
    ints(table)[groups.kinds] = 0
    for kind in range(groups.kinds):
        at, suits = table.used, True
        for pods in pod_sets:
            if any_shape:
                suits = s.gate == GATE_OFF or has_labels(groups, pods, kind)
            elif not pods.needs_gpu:
                suits = pods_that_fit(groups, pods, kind, NONE) == pods.count
            if suits and pods.needs_gpu:
                suits = list_models(groups, pods, kind, any_shape, table) > 0
            if not suits:
                table.used = at
                break
        ints(table)[kind] = at if suits else NONE
    cdef bytes built = PyBytes_FromStringAndSize(table.data, table.used * sizeof(int32_t))
    return groups.tables.setdefault(built, built)


cdef int32_t sole_model(const int32_t* table, int32_t kinds) noexcept:
    cdef int32_t at, model = NONE
    for at in table[:kinds]:
        if at != NONE:
            if table[at] != 1 or model not in (NONE, table[at + 1]):
                return NONE
            model = table[at + 1]
    return model


@cython.final
cdef class Interned:
    """Owns what a `Shape` points to."""

    cdef object demand, blueprint, routing
    cdef tuple clusters, prefer
    cdef bytes numbers, table, any_shape_table
    cdef list planned  # what `plans` is and points to


cdef int measure_shape(Core* s, Shape* shape, Interned interned) except -1:
    """Fill in what depends on the demand alone."""
    cdef int32_t test, axis
    blueprint = interned.blueprint
    interned.numbers = blueprint.numbers
    shape.users, shape.customs, shape.sets = 0, blueprint.customs, blueprint.gpu_sets
    shape.plan_count, shape.plans = len(blueprint.pod_sets), NULL
    cdef const int64_t* numbers = <const int64_t*>PyBytes_AS_STRING(interned.numbers)
    memcpy(shape.need, numbers, BASE * sizeof(int64_t))
    shape.custom = numbers + BASE
    shape.gpus = shape.custom + 2 * shape.customs
    for test in range(TESTS):
        shape.tests[test].slack = 0 if test == EXACT else OVERDRAFT
        for axis in range(COUNT):
            shape.tests[test].ask[axis] = shape.need[axis] + shape.tests[test].slack if shape.need[axis] else INT64_MIN
        shape.tests[test].ask[COUNT] = 1
    return 0


cdef const int32_t* label_values(Groups groups, label, list keep) except? NULL:
    if label is None:
        return NULL
    keep.append(groups.catalog.values_of(label))
    return <const int32_t*>address_of(keep[len(keep) - 1])


cdef int plan_shape(Core* s, Shape* shape, Interned interned, Groups groups, list pod_sets) except -1:
    """Fill in what packing needs, and make room for its spots."""
    cdef bytearray plans = bytearray(max(shape.plan_count, 1) * sizeof(PodPlan))
    cdef list keep = [plans]
    cdef PodPlan* plan = <PodPlan*><char*>plans
    cdef Pods pods
    cdef int32_t i
    order = planned_order(interned.demand)
    shape.plans, shape.first_plan = plan, order.index(min(order)) if order else NONE
    for pods, source in zip(pod_sets, interned.blueprint.pod_sets):
        asks = np.array(source.requests, np.int64)
        keep += asks, pods.matches
        plan.count, plan.axes, plan.asks = pods.count, pods.axes, <const int64_t*>address_of(asks)
        plan.match = <const uint8_t*>PyBytes_AS_STRING(pods.matches)
        plan.within = label_values(groups, source.within, keep)
        plan.spread_by = label_values(groups, source.spread_by, keep)
        plan.least[CPU] = plan.least[MEMORY] = plan.least[DISK] = plan.least[GPU] = INT64_MIN
        for i in range(pods.axes):
            if pods.axis[i] < COUNT:
                plan.least[pods.axis[i]] = pods.each[i]
        plan += 1
    interned.planned = keep
    pool_reserve(&s.trial, interned.demand.pod_count)
    pool_reserve(&s.chosen, interned.demand.pod_count)
    return pool_reserve(&s.held, interned.demand.pod_count)


cdef int match_shape(Core* s, Shape* shape, Interned interned, Groups groups, layout) except -1:
    """Fill in what depends on the fleet."""
    cdef list pod_sets = [Pods(groups, plan) for plan in interned.blueprint.pod_sets]
    if groups.has_nodes:
        plan_shape(s, shape, interned, groups, pod_sets)
    shape.routing = NULL
    if interned.clusters is not None or interned.prefer:
        key = interned.clusters, interned.prefer
        if key not in groups.tables:
            groups.tables[key] = layout.routing(interned.clusters, interned.prefer)
        interned.routing = groups.tables[key]
        shape.routing = <const int16_t*>address_of(interned.routing)
    interned.table = table_of(s, groups, pod_sets, False)
    shape.tests[EXACT].table = shape.tests[ANY_AMOUNT].table = <const int32_t*>PyBytes_AS_STRING(interned.table)
    shape.sole_model = sole_model(shape.tests[EXACT].table, groups.kinds) if shape.sets else NONE
    if s.gate != GATE_ENFORCE:
        interned.any_shape_table = table_of(s, groups, pod_sets, True)
        shape.tests[ANY_SHAPE].table = <const int32_t*>PyBytes_AS_STRING(interned.any_shape_table)
    return 0
