# Whether one demand fits what one cluster has available and what remains of one quota.
#
# Every question that the engine asks is this one with other vectors: now, on an empty cluster, at the shadow time,
# or within a head's spare. The totals are compared first. Then each GPU pod set is given a model, by a depth-first
# search that tries the most plentiful model first. Lending and nodes, which cost the most, are checked last.

cdef enum:
    _SEARCH_STEPS = 10000  # after which a search for models gives up
    _STEPS_FOR_DETAIL = 100  # what a check of lending and nodes counts as, since it may visit every node


cdef struct _ModelSearch:
    const InternedDemand* demand
    const int64_t* available
    const int64_t* quota
    const int64_t* supply  # models are tried by how much of each this vector has
    const FitView* view  # NULL if the totals settle the question
    int64_t overcommit
    int32_t cluster, steps
    int16_t models[MAX_POD_SETS]
    int64_t taken[MAX_AXES]  # by the pod sets that have a model so far


cdef inline bint _has_model(
    const Core* s, int32_t model, int64_t amount, const int64_t* available, const int64_t* quota, const int64_t* taken
) noexcept nogil:
    cdef const int32_t* cap = caps_on(s, model)
    while cap[0] != NONE:
        if quota[cap[0]] - (taken[cap[0]] if taken else 0) < amount:
            return False
        cap += 1
    return available[model] - (taken[model] if taken else 0) >= amount


cdef inline bint _work_out_detail(
    Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, const FitView* view
) noexcept nogil:
    if s.tables.lending_groups.used and view.queue != NONE:
        if refusing_lender(s, demand, cluster, models, view, NULL) != NONE:
            return False
        return not cluster_at(s, cluster).tracks_nodes or pack_beside_lenders(s, demand, cluster, models, view, NULL)
    return not cluster_at(s, cluster).tracks_nodes or pack(s, demand, cluster, models, view)


cdef inline bint fits_in_detail(
    Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, const FitView* view
) noexcept nogil:
    """Tell whether lending and the nodes allow a demand with given models."""
    cdef int32_t queue = view.queue if s.tables.lending_groups.used else NONE
    cdef EmptyFit* known = NULL
    cdef bint is_known = False
    if view.state in (AS_BUILT, EMPTY, EMPTY | AS_BORROWER) and view.out == NULL and view.rank == NULL:
        known = find_empty_fit(s, demand, cluster, models, queue, view.state, &is_known)
    if known == NULL:
        return _work_out_detail(s, demand, cluster, models, view)
    cdef int64_t given_up = s.packer.searches_given_up
    if is_known:
        s.packer.searches_given_up += known.gave_up
    else:
        known.fits = _work_out_detail(s, demand, cluster, models, view)
        known.gave_up = s.packer.searches_given_up != given_up
    return known.fits


cdef bint _accepts_models(
    Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, const FitView* view
) noexcept nogil:
    cdef FitView without_lenders, empty = view_of(EMPTY, view.queue)
    if view.state & LENDING_IF_EMPTY:
        without_lenders = view[0]
        without_lenders.state, without_lenders.queue = view.state & ~LENDING_IF_EMPTY, NONE
        return fits_in_detail(s, demand, cluster, models, &empty) and _accepts_models(
            s, demand, cluster, models, &without_lenders
        )
    # The search for a packing is bounded, so it might place a gang on a busy cluster and give up on the empty one.
    # Such a gang counts as infeasible, and must therefore not start.
    if view.state & AT_PRESENT and (s.tables.lending_groups.used or demand.plan_count > 1):
        if not fits_in_detail(s, demand, cluster, models, &empty):
            return False
    return fits_in_detail(s, demand, cluster, models, view)


cdef bint _search_models(Core* s, _ModelSearch* search, const int32_t* choices, int32_t depth) noexcept nogil:
    """Give each GPU pod set from `depth` on a model, and back up when a later one finds none."""
    if depth == search.demand.gpu_set_count:
        if depth > 1 and choices[0] and is_excluded_choice(s, search.demand, search.cluster, search.models):
            return False
        if search.view == NULL:
            return True
        search.steps += _STEPS_FOR_DETAIL
        return _accepts_models(s, search.demand, search.cluster, search.models, search.view)
    cdef int64_t amount = search.demand.gpus[depth], last_supply = INT64_MAX, supply, best_supply
    cdef int32_t last = 0, best, i
    cdef bint found
    while search.steps < _SEARCH_STEPS:
        search.steps += 1
        # Find the most plentiful model that comes after the last one tried.
        best, best_supply = 0, INT64_MIN
        for i in range(1, choices[0] + 1):
            supply = search.supply[choices[i]] - search.taken[choices[i]]
            if supply > best_supply and (supply < last_supply or (supply == last_supply and i > last)):
                if _has_model(s, choices[i], amount + search.overcommit, search.available, search.quota, search.taken):
                    best, best_supply = i, supply
        if best == 0:
            break
        search.models[depth] = <int16_t>choices[best]
        add_model_and_caps(s, search.taken, choices[best], amount)
        found = _search_models(s, search, choices + choices[0] + 1, depth + 1)
        add_model_and_caps(s, search.taken, choices[best], -amount)
        if found:
            return True
        last, last_supply = best, best_supply
    return False


cdef bint _fits_by_search(
    Core* s, const InternedDemand* demand, const FitPredicate* predicate, int32_t cluster, const int64_t* available,
    const int64_t* quota, const int64_t* supply, const FitView* view, int16_t* models,
) noexcept nogil:
    cdef _ModelSearch search
    search.demand, search.available, search.quota, search.supply = demand, available, quota, supply
    search.view, search.overcommit, search.cluster, search.steps = view, predicate.overcommit, cluster, 0
    memset(search.taken, 0, s.axes.count * sizeof(int64_t))
    if not _search_models(s, &search, predicate.table + predicate.table[cluster_at(s, cluster).kind], 0):
        return False
    memcpy(models, search.models, demand.gpu_set_count * sizeof(int16_t))
    return True


cdef inline bint choose_only_model(
    const Core* s, const InternedDemand* demand, const FitPredicate* predicate, int32_t cluster,
    const int64_t* available, const int64_t* quota, const int64_t* supply, int16_t* model,
) noexcept nogil:
    """Choose the model of a demand that has one GPU pod set, where totals settle it. Return False if none fits."""
    cdef const int32_t* choices = predicate.table + predicate.table[cluster_at(s, cluster).kind]
    cdef int32_t i, best = NONE
    for i in range(1, choices[0] + 1):
        if best == NONE or supply[choices[i]] > supply[best]:
            if _has_model(s, choices[i], demand.gpus[0] + predicate.overcommit, available, quota, NULL):
                best = choices[i]
    if best != NONE:
        model[0] = <int16_t>best
    return best != NONE


cdef inline bint fits_by_totals(
    const Core* s, const InternedDemand* demand, const FitPredicate* predicate, int32_t cluster,
    const int64_t* available,
) noexcept nogil:
    """Tell whether a cluster has nodes of the right shape and enough in total, whatever the GPU models."""
    return predicate.table[cluster_at(s, cluster).kind] != NONE and has_total(available, demand, predicate)


cdef inline bint fits_cluster(
    Core* s, const InternedDemand* demand, const FitPredicate* predicate, int32_t cluster, const int64_t* available,
    const int64_t* quota, const int64_t* supply, const FitView* view, int16_t* models,
) noexcept nogil:
    """Do what `find_models` does, for a caller that has checked the quota's totals and the demand's routing."""
    if not fits_by_totals(s, demand, predicate, cluster, available):
        return False
    if demand.any_kind != NULL and (predicate.overcommit or demand.plan_count == 0):
        if not has_worker_for(s, demand, cluster, view.state):
            return False
    cdef bint needs_detail = (
        (s.tables.lending_groups.used | cluster_at(s, cluster).tracks_nodes)
        and predicate.overcommit == 0 and not view.state & IGNORES_DETAIL
    )
    if needs_detail:
        return _fits_by_search(s, demand, predicate, cluster, available, quota, supply, view, models)
    if demand.gpu_set_count > 1:
        return _fits_by_search(s, demand, predicate, cluster, available, quota, supply, NULL, models)
    if demand.gpu_set_count == 1:
        return choose_only_model(s, demand, predicate, cluster, available, quota, supply, models)
    return True


cdef inline const FitPredicate* active_predicate(const Core* s, const InternedDemand* demand) noexcept nogil:
    return &demand.predicates[s.settings.active_predicate]


cdef bint find_models(
    Core* s, const InternedDemand* demand, int32_t cluster, const int64_t* available, const int64_t* quota,
    const int64_t* supply, FitView view, int16_t* models,
) noexcept nogil:
    """Tell whether a demand fits, and only if so write the model of each GPU pod set to `models`."""
    cdef const FitPredicate* predicate = active_predicate(s, demand)
    if is_barred_from(demand, cluster) or not has_total(quota, demand, predicate):
        return False
    return fits_cluster(s, demand, predicate, cluster, available, quota, supply, &view, models)


cdef inline bint fits(
    Core* s, const InternedDemand* demand, int32_t cluster, const int64_t* available, const int64_t* quota, FitView view
) noexcept nogil:
    cdef int16_t models[MAX_POD_SETS]
    return find_models(s, demand, cluster, available, quota, available, view, models)


cdef bint has_totals_with(
    const Core* s, const InternedDemand* demand, const int16_t* models, const int64_t* available, const int64_t* quota
) noexcept nogil:
    cdef int64_t requested[MAX_AXES]
    cdef int32_t axis
    memset(requested, 0, s.axes.count * sizeof(int64_t))
    add_to_quota(s, requested, demand, models, 1)
    for axis in range(s.axes.count):
        if requested[axis] > max(quota[axis] if s.axes.is_cap[axis] else min(quota[axis], available[axis]), 0):
            return False
    return True


cdef bint fits_with_models(
    Core* s, const InternedDemand* demand, int32_t cluster, const int64_t* available, const int64_t* quota,
    const FitView* view, const int16_t* models,
) noexcept nogil:
    """Tell whether a demand fits with one of its `ModelChoices` on the cluster. The gate must be enforcing."""
    if is_excluded_choice(s, demand, cluster, models):
        return False
    if demand.plan_count == 0 and not has_worker_for(s, demand, cluster, view.state):
        return False
    return has_totals_with(s, demand, models, available, quota) and _accepts_models(s, demand, cluster, models, view)


cdef bint fits_as_chosen(
    Core* s, const InternedDemand* demand, const Choice* choice, const int64_t* available, const int64_t* quota,
    const FitView* view,
) noexcept nogil:
    """Tell whether a demand fits with the very models and nodes that were chosen for it earlier."""
    if not cluster_runs(demand, cluster_at(s, choice.cluster)):
        return False
    if not has_totals_with(s, demand, choice.models, available, quota):
        return False
    if not pods_fit_as_chosen(s, demand, choice, view):
        return False
    if demand.plan_count == 0 and not has_worker_for(s, demand, choice.cluster, view.state):
        return False
    if view.queue == NONE:
        return True
    if refusing_lender(s, demand, choice.cluster, choice.models, view, NULL) != NONE:
        return False
    return fragmented_lender(s, demand, choice.cluster, choice.models, choice.assignments, view, NULL) == NONE
