# The gate: may an action start now, and where? It filters the queue's clusters with `admits`, and takes the one
# that ranks highest. It changes nothing but its own buffers.

cdef inline bint _is_worth_indexing(const Core* s, const PlacementRequest* request, int32_t route_size) noexcept nogil:
    """Tell whether the index, which knows nothing of routes or preferences, is faster than a scan of the route."""
    if route_size < INDEXED_FROM or 8 * route_size < s.cluster_index.by_ordinal.used:
        return False
    return request.demand.routing == NULL and queue_at(s, request.queue).config.preference == NULL


cdef inline int32_t _best_cluster_beside_reservations(
    Core* s, const PlacementRequest* request, int32_t predicate_kind, int16_t* models, Slab* out
) noexcept nogil:
    cdef int64_t buffer[MAX_AXES]
    cdef const InternedDemand* demand = request.demand
    cdef const FitPredicate* predicate = &demand.predicates[predicate_kind]
    cdef const int64_t* quota = quota_available_to(s, request, buffer)
    cdef ClusterList route = queue_at(s, request.queue).config.route
    cdef FitView view = view_for(s, request, out)
    cdef ClusterRank rank, best_rank = lowest_rank()
    cdef int32_t cluster, best = NONE
    if not has_total(quota, demand, predicate):
        return NONE
    if request.only_cluster != NONE:
        route = ClusterList(&request.only_cluster, 1)
    elif _is_worth_indexing(s, request, route.count):
        return best_cluster_by_index(s, request, predicate, quota, &view, models)
    for cluster in route.items[:route.count]:
        rank = rank_in_tier(tier_for(s, demand, request.queue, cluster), available_on(s, cluster))
        if outranks(rank, best_rank) and admits(s, request, predicate, cluster, quota, &view, models):
            best, best_rank = cluster, rank
    return best


cdef int32_t _best_cluster_by_guarantee(
    Core* s, const PlacementRequest* request, int16_t* models, Slab* out
) noexcept nogil:
    """Choose as if other queues' reservations did not bind what the request is guaranteed, given its models."""
    cdef int64_t quota_buffer[MAX_AXES]
    cdef int64_t buffer[MAX_AXES]
    cdef const int64_t* available
    cdef ModelChoices choices
    cdef PlacementRequest guaranteed = request[0]
    cdef ClusterList route = queue_at(s, request.queue).config.route
    cdef FitView view = view_for(s, &guaranteed, out)
    cdef ClusterRank rank, best_rank = lowest_rank()
    cdef int32_t cluster, best = NONE
    guaranteed.models = choices.models
    if request.only_cluster != NONE:
        route = ClusterList(&request.only_cluster, 1)
    for cluster in route.items[:route.count]:
        rank = rank_in_tier(tier_for(s, request.demand, request.queue, cluster), available_on(s, cluster))
        if not (cluster_at(s, cluster).healthy and outranks(rank, best_rank)):
            continue
        begin_model_choices(s, request.demand, cluster, &choices)
        while best != cluster and next_model_choice(&choices):
            available = available_to(s, &guaranteed, cluster, buffer)
            if available and fits_with_models(
                s, request.demand, cluster, available, quota_available_to(s, &guaranteed, quota_buffer), &view,
                choices.models,
            ):
                best, best_rank = cluster, rank
                memcpy(models, choices.models, request.demand.gpu_set_count * sizeof(int16_t))
    return best


cdef int32_t _best_cluster(
    Core* s, const PlacementRequest* request, int32_t predicate_kind, int16_t* models, Slab* out
) noexcept nogil:
    cdef int32_t best = _best_cluster_beside_reservations(s, request, predicate_kind, models, out)
    if best != NONE or not (request.honor & HONOR_OTHERS and may_pass_by_guarantee(s, request.queue)):
        return best
    if s.settings.gate != GATE_ENFORCE or not (s.reservations.shared.used or s.reservations.overdue_queues.used):
        return NONE
    if not has_idle_guarantee(s, request.queue, IF_STARTED):
        return NONE
    return _best_cluster_by_guarantee(s, request, models, out)


cdef int32_t cluster_for(Core* s, const PlacementRequest* request) noexcept nogil:
    """Return the cluster on which a request could start now, leaving scorers aside, or NONE."""
    cdef int16_t models[MAX_POD_SETS]
    return _best_cluster(s, request, s.settings.active_predicate, models, NULL)


cdef inline bint could_start(Core* s, const PlacementRequest* request) noexcept nogil:
    return cluster_for(s, request) != NONE


cdef int32_t _best_cluster_by_score(
    Core* s, const PlacementRequest* request, int32_t predicate_kind, Choice* choice
) noexcept nogil:
    """Choose with the caller's scorer, which is asked only about clusters of known capacity that admit the request."""
    cdef ClusterList route = queue_at(s, request.queue).config.route
    cdef PlacementRequest single = request[0]
    cdef ClusterRank rank, best_rank = lowest_rank()
    cdef int32_t cluster, best = NONE
    for cluster in route.items[:route.count]:
        single.only_cluster = cluster
        if _best_cluster(s, &single, predicate_kind, choice.models, NULL) == NONE:
            continue
        rank = ClusterRank(tier_for(s, request.demand, request.queue, cluster), 0, 0)
        if cluster_at(s, cluster).is_known and not score_cluster(s, request.demand, cluster, &rank.major):
            return NONE
        if outranks(rank, best_rank):
            best, best_rank = cluster, rank
    single.only_cluster = best
    return NONE if best == NONE else _best_cluster(s, &single, predicate_kind, choice.models, choice.assignments)


cdef void _repack_by_score(Core* s, const PlacementRequest* request, const Choice* choice) noexcept nogil:
    # If the scorer's choices leave a gang's later pods without a node, best fit's stand: a scorer refuses nothing.
    cdef FitView view = view_for(s, request, choice.assignments)
    view.rank = rank_by_score
    fits_in_detail(s, request.demand, choice.cluster, choice.models, &view)


cdef inline void begin_choice(Core* s, Choice* choice, int32_t cluster) noexcept nogil:
    """Prepare the choice of a place for an action that is to start now. Only one is in use at a time."""
    choice.cluster, choice.predicate, choice.assignments = cluster, EXACT, &s.scratch.placed_pods
    choice.assignments.used = 0


cdef inline bint choose(Core* s, const PlacementRequest* request, Choice* choice) noexcept nogil:
    """Tell whether a request can start now, and if so write where to `choice`."""
    cdef int32_t kind
    begin_choice(s, choice, NONE)
    for kind in s.settings.predicates[:s.settings.predicate_count]:
        if s.settings.cluster_scorer and request.only_cluster == NONE:
            choice.cluster = _best_cluster_by_score(s, request, kind, choice)
        else:
            choice.cluster = _best_cluster(s, request, kind, choice.models, choice.assignments)
        if choice.cluster != NONE:
            choice.predicate = kind
            if kind != EXACT or not cluster_at(s, choice.cluster).tracks_nodes:
                choice.assignments.used = 0
            elif s.settings.node_scorer:
                _repack_by_score(s, request, choice)
            return not scorer_failed(s)
    return False
