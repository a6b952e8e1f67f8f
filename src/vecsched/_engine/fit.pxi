# Whether one demand fits one room and one budget. Every question the engine asks (now, on an empty
# cluster, at the shadow time, within the spare) is this one with other vectors.

cdef enum:
    SEARCH_STEPS = 10000


cdef struct Fit:  # a search for models
    const Shape* shape
    const int64_t* room
    const int64_t* budget
    const int64_t* rank  # models are tried by how much of each this has
    const View* view  # NULL if the totals settle it
    int64_t slack
    int32_t cluster, steps
    int16_t models[MAX_SETS]


cdef inline bint holds_total(const Shape* shape, const Test* test, const int64_t* have) noexcept nogil:
    """Tell whether a room or budget has the demand's total, models aside."""
    cdef int32_t i
    cdef bint enough = (
        (have[CPU] >= test.ask[CPU]) & (have[MEMORY] >= test.ask[MEMORY]) & (have[DISK] >= test.ask[DISK])
        & (have[GPU] >= test.ask[GPU]) & (have[COUNT] >= test.ask[COUNT])
    )
    for i in range(shape.customs):
        enough &= have[shape.custom[2 * i]] >= shape.custom[2 * i + 1] + test.slack
    return enough


cdef inline bint holds_model(
    const Core* s, int32_t model, int64_t amount, const int64_t* room, const int64_t* budget
) noexcept nogil:
    cdef const int32_t* cap = s.covers + s.covers[model]
    while cap[0] != NONE:
        if budget[cap[0]] - s.taken[cap[0]] < amount:
            return False
        cap += 1
    return room[model] - s.taken[model] >= amount


cdef inline void add_model(const Core* s, int64_t* budget, int32_t model, int64_t amount) noexcept nogil:
    cdef const int32_t* cap = s.covers + s.covers[model]
    budget[model] += amount
    while cap[0] != NONE:
        budget[cap[0]] += amount
        cap += 1


cdef inline View view_of(int32_t when, int32_t queue) noexcept nogil:
    return View(when, queue, NULL, BEST_FIT, NULL)


cdef inline bint fits_in_detail(
    Core* s, const Shape* shape, int32_t cluster, const int16_t* models, const View* view
) noexcept nogil:
    if s.reserves.used and view.queue != NONE and refusing_lender(s, shape, cluster, models, view) != NONE:
        return False
    return not cluster_at(s, cluster).tracks_nodes or pack(s, shape, cluster, models, view)


cdef inline bint accepts_models(Core* s, const Fit* fit) noexcept nogil:
    cdef View empty = view_of(EMPTY, fit.view.queue)
    # Packing is greedy, so a gang might fit a busy cluster and not the empty one. It would be infeasible.
    if NOW_WITH_SLOTS <= fit.view.when and (s.reserves.used or fit.shape.plan_count > 1):
        if not fits_in_detail(s, fit.shape, fit.cluster, fit.models, &empty):
            return False
    return fits_in_detail(s, fit.shape, fit.cluster, fit.models, fit.view)


cdef bint search_models(Core* s, Fit* fit, const int32_t* choices, int32_t depth) noexcept nogil:
    """Give each GPU pod set from `depth` on a model, backing up when a later one finds none."""
    if depth == fit.shape.sets:
        if fit.view:
            fit.steps += SEARCH_STEPS // 100  # it may cost a pass over the nodes
        return fit.view == NULL or accepts_models(s, fit)
    cdef int64_t amount = fit.shape.gpus[depth], last_rank = INT64_MAX, rank, best_rank
    cdef int32_t last = 0, best, i
    cdef bint found
    while fit.steps < SEARCH_STEPS:
        fit.steps += 1
        best, best_rank = 0, INT64_MIN
        for i in range(1, choices[0] + 1):
            rank = fit.rank[choices[i]] - s.taken[choices[i]]
            if rank > best_rank and (rank < last_rank or (rank == last_rank and i > last)):
                if holds_model(s, choices[i], amount + fit.slack, fit.room, fit.budget):
                    best, best_rank = i, rank
        if best == 0:
            break
        fit.models[depth] = <int16_t>choices[best]
        add_model(s, s.taken, choices[best], amount)
        found = search_models(s, fit, choices + choices[0] + 1, depth + 1)
        add_model(s, s.taken, choices[best], -amount)
        if found:
            return True
        last, last_rank = best, best_rank
    return False


cdef inline bint choose_model(
    const Core* s, const Shape* shape, const Test* test, const int32_t* choices,
    const int64_t* room, const int64_t* budget, const int64_t* rank, int16_t* model,
) noexcept nogil:
    """`search_models`, for a demand with one GPU pod set."""
    cdef int32_t i, best = NONE
    for i in range(1, choices[0] + 1):
        if best == NONE or rank[choices[i]] > rank[best]:
            if holds_model(s, choices[i], shape.gpus[0] + test.slack, room, budget):
                best = choices[i]
    if best != NONE:
        model[0] = <int16_t>best
    return best != NONE


cdef inline bint fits_room(
    Core* s, const Shape* shape, const Test* test, int32_t cluster,
    const int64_t* room, const int64_t* budget, const int64_t* rank, const View* view, int16_t* models,
) noexcept nogil:
    """`fits`, for a caller that has checked the budget's total. `models` is written only on success."""
    cdef int32_t at = test.table[cluster_at(s, cluster).kind]
    if at == NONE or not holds_total(shape, test, room):
        return False
    cdef bint in_detail = (
        (s.reserves.used | cluster_at(s, cluster).tracks_nodes) and test.slack == 0 and view.when != TOTALS_ONLY
    )
    if shape.sets == 0 and not in_detail:
        return True
    cdef const int32_t* choices = test.table + at
    if shape.sets == 1 and not in_detail:
        return choose_model(s, shape, test, choices, room, budget, rank, models)
    cdef Fit fit
    fit.shape, fit.room, fit.budget, fit.rank, fit.slack, fit.steps = shape, room, budget, rank, test.slack, 0
    fit.cluster, fit.view = cluster, NULL
    if in_detail:
        fit.view = view
    if not search_models(s, &fit, choices, 0):
        return False
    memcpy(models, fit.models, shape.sets * sizeof(int16_t))
    return True


cdef bint fits(
    Core* s, const Shape* shape, int32_t cluster,
    const int64_t* room, const int64_t* budget, const int64_t* rank, View view, int16_t* models,
) noexcept nogil:
    """Tell whether the test in force passes, and if so with which model for each GPU pod set."""
    cdef const Test* test = &shape.tests[s.rule]
    if shape.routing and shape.routing[cluster] == NONE:
        return False
    return holds_total(shape, test, budget) and fits_room(s, shape, test, cluster, room, budget, rank, &view, models)


cdef inline bint passes(
    Core* s, const Shape* shape, int32_t cluster, const int64_t* room, const int64_t* budget, View view
) noexcept nogil:
    cdef int16_t models[MAX_SETS]
    return fits(s, shape, cluster, room, budget, room, view, models)


cdef inline void add_total(int64_t* to, const Shape* shape, int64_t sign) noexcept nogil:
    cdef int32_t i
    for i in range(BASE):
        to[i] += sign * shape.need[i]
    for i in range(shape.customs):
        to[shape.custom[2 * i]] += sign * shape.custom[2 * i + 1]


cdef inline void add_to_room(
    int64_t* room, const Shape* shape, const int16_t* models, int64_t sign
) noexcept nogil:
    cdef int32_t i
    add_total(room, shape, sign)
    for i in range(shape.sets):
        room[models[i]] += sign * shape.gpus[i]


cdef inline void add_to_budget(
    const Core* s, int64_t* budget, const Shape* shape, const int16_t* models, int64_t sign
) noexcept nogil:
    cdef int32_t i
    add_total(budget, shape, sign)
    for i in range(shape.sets):
        add_model(s, budget, models[i], sign * shape.gpus[i])


cdef inline void add_to_budgets(
    const Core* s, int64_t* matrix, int32_t queue, const Shape* shape, const int16_t* models, int64_t sign
) noexcept nogil:
    """Add to a queue's row of a matrix, and to its tenant's."""
    add_to_budget(s, vector(s, matrix, queue), shape, models, sign)
    if queue_at(s, queue).tenant != NONE:
        add_to_budget(s, vector(s, matrix, queue_at(s, queue).tenant), shape, models, sign)


cdef const int64_t* lesser(const Core* s, const int64_t* one, const int64_t* other, int64_t* out) noexcept nogil:
    cdef int32_t axis
    for axis in range(s.axes):
        out[axis] = min(one[axis], other[axis])
    return out


cdef inline const int64_t* left_of(Core* s, int32_t queue) noexcept nogil:
    """Return what is left of a queue's budget and its tenant's. It is good until asked of another queue."""
    cdef int32_t tenant = queue_at(s, queue).tenant
    if tenant == NONE:
        return vector(s, s.left, queue)
    return lesser(s, vector(s, s.left, queue), vector(s, s.left, tenant), s.joint_left)


cdef inline const int64_t* limit_of(Core* s, int32_t queue) noexcept nogil:
    """`left_of`, with nothing in flight."""
    cdef int32_t tenant = queue_at(s, queue).tenant
    if tenant == NONE:
        return vector(s, s.limit, queue)
    return lesser(s, vector(s, s.limit, queue), vector(s, s.limit, tenant), s.joint_limit)
