# The gate for an attempt in flight that asks for more: further pods of one pod set, or more for the pods that it has.
#
# What is added is tested as a demand of its own, on the attempt's cluster. It honors the reservations of the last
# tick as a backfill candidate would that ended with the attempt, and it takes no slot, since the attempt has one.

cdef struct _Growth:
    PlacementRequest request  # comes first, so that the whole can be the context of `lower_to_node_spares`
    const int32_t* crowding  # by node group: NONE if it is ruled out, else the set's pods on its `spread_by` value
    InternedDemand demand
    PodSetPlan plan


cdef void _begin_growth(
    const Core* s, _Growth* growth, const Action* action, int32_t demand_id, bint is_in_place
) noexcept nogil:
    growth.demand = demand_at(s, demand_id)[0]
    growth.demand.total[SLOTS], growth.demand.predicates[EXACT].minimum[SLOTS] = 0, INT64_MIN
    if is_in_place and growth.demand.plans:
        growth.plan, growth.demand.plans = growth.demand.plans[0], &growth.plan
        if growth.plan.request_count and growth.plan.requests[growth.plan.request_count - 1].axis == SLOTS:
            growth.plan.request_count -= 1  # the pods have their nodes' slots already
    growth.request = request_for(s, action, HONOR_NONE)
    growth.request.demand, growth.request.is_exempt = &growth.demand, False  # a child can end without growing
    set_honor(&growth.request, HONOR_ALL if s.settings.gate == GATE_ENFORCE else HONOR_NONE)
    set_end(&growth.request, limit_end_of(action))


cdef bint _rank_by_crowding(
    Core* s, const void* context, const PodSetPlan* plan, NodeCandidate* candidate
) noexcept nogil:
    """A `NodeRanker` whose context is a `_Growth`. Among equally crowded nodes it is best fit."""
    cdef const Node* node = node_at(s, candidate.node)
    cdef const int64_t* available = available_on_node(s, candidate.node)
    cdef const int64_t* taken = row_of(s, s.packer.node_taken, candidate.node)
    cdef int32_t crowding = (<const _Growth*>context).crowding[node.group]
    candidate.round = max(candidate.round, crowding)
    best_fit_key(node, available[GPU] - taken[GPU], available[CPU] - taken[CPU], &candidate.key, &candidate.tiebreak)
    return crowding != NONE


cdef bint _spares_lack_an_axis(const Core* s, const _Growth* growth, const Choice* choice) noexcept nogil:
    """Tell whether growth counts on an axis that was added after the reservations were made."""
    cdef int64_t requested[MAX_AXES]
    cdef int32_t axis
    if not (growth.request.honor and s.reservations.vectors.used):
        return False
    requested_by(s, &growth.demand, choice.cluster, choice.models, requested)
    for axis in range(s.reservations.axis_count, s.axes.count):
        if requested[axis]:
            return True
    return False


cdef bint growth_fits(
    Core* s, const Action* action, int32_t demand_id, bint is_in_place, const int32_t* crowding, Choice* choice
) noexcept nogil:
    """Tell whether an attempt may add a demand of one pod set, with the model in `choice`.

    Growth in place must fit the nodes in `choice`. Otherwise the nodes of the new pods are written there.
    """
    cdef int64_t quota_buffer[MAX_AXES]
    cdef int64_t buffer[MAX_AXES]
    cdef _Growth growth
    _begin_growth(s, &growth, action, demand_id, is_in_place)
    if _spares_lack_an_axis(s, &growth, choice):
        return False
    growth.request.models, growth.crowding = &choice.models[0], crowding
    cdef const int64_t* quota = quota_available_to(s, &growth.request, quota_buffer)
    cdef const int64_t* available = available_to(s, &growth.request, choice.cluster, buffer)
    cdef FitView view = view_for(s, &growth.request, choice.assignments)
    if available == NULL:
        return False
    if is_in_place:
        view.state, view.out = NOW_WITH_SLOTS, NULL
        return fits_as_chosen(s, &growth.demand, choice, available, quota, &view)
    if crowding:
        view.rank, view.context = _rank_by_crowding, &growth
    return fits_with_models(s, &growth.demand, choice.cluster, available, quota, &view, choice.models)


cdef int charge_growth(
    Core* s, const Action* action, int32_t demand_id, bint is_in_place, const Choice* choice, int64_t sign
) except -1 nogil:
    """Charge growth that fits, and take it out of the spares. With `sign` -1 give back only the charge."""
    cdef _Growth growth
    _begin_growth(s, &growth, action, demand_id, is_in_place)
    cdef int32_t assignments = keep_assignments(s, choice.assignments)
    cdef Charge charge = Charge(&growth.demand, &choice.models[0], action.queue, choice.cluster, assignments, True)
    apply_charge(s, &charge, sign, limit_end_of(action))
    free_assignments(s, &charge.assignments)
    if sign > 0 and growth.request.honor:
        shrink_spares(s, &growth.request, choice)
    return 0


cdef bytes copy_spares(const Core* s):
    return (<const char*>s.reservations.vectors.data)[:s.reservations.vectors.used * sizeof(int64_t)]


cdef void put_back_spares(Core* s, bytes spares) noexcept:
    if spares:
        memcpy(s.reservations.vectors.data, <const char*>spares, len(spares))
