# Finds the best cluster of a large fleet by branch and bound over `fleet/cluster_index.pxi`.
#
# The index only prunes: every cluster that the search reaches is put to `admits`, and compared by `outranks`.

cdef extern from "gate/scan.h" nogil:
    int64_t best_key(const int64_t* block, const int32_t* rows, const int64_t* amounts, int32_t count, int64_t below)


cdef struct _ClusterSearch:
    const PlacementRequest* request
    const FitPredicate* predicate
    const int64_t* quota
    const FitView* view
    int16_t* models
    int32_t best, last_tried
    int64_t floor  # no key below this can outrank the best
    # A lane is worth a visit only if it has `amounts[i]` in row `rows[i]`, for each i below `count`.
    int32_t count
    int32_t rows[FIXED_AXES + 1]
    int64_t amounts[FIXED_AXES + 1]


cdef inline bint _beats_best(const Core* s, int32_t cluster, int32_t best) noexcept nogil:
    cdef ClusterRank ours = rank_in_tier(tier_of(s, cluster), available_on(s, cluster))
    cdef ClusterRank theirs = rank_in_tier(tier_of(s, best), available_on(s, best))
    if outranks(ours, theirs):
        return True
    return not outranks(theirs, ours) and cluster_at(s, cluster).ordinal < cluster_at(s, best).ordinal


cdef inline void _try_cluster(Core* s, _ClusterSearch* search, int32_t cluster) noexcept nogil:
    cdef int32_t queue = search.request.queue
    if cluster == search.last_tried:
        return
    if queue_at(s, queue).config.route.count < s.cluster_index.by_ordinal.used and not routes_to(s, queue, cluster):
        return
    search.last_tried = cluster
    if search.best != NONE and not _beats_best(s, cluster, search.best):
        return
    if admits(s, search.request, search.predicate, cluster, search.quota, search.view, search.models):
        search.best, search.floor = cluster, cluster_key(s, cluster, False)


cdef void _search_block(Core* s, _ClusterSearch* search, int32_t level, int32_t leaf) noexcept nogil:
    cdef const int64_t* block = block_above(s, level, leaf)
    cdef int32_t cluster, best_before, row
    cdef int64_t key = best_key(block, search.rows, search.amounts, search.count, INT64_MAX)
    while key >= search.floor:
        cluster, best_before = cluster_of_key(s, key), search.best
        # The best cluster under a lane is usually admitted, which spares the way down.
        _try_cluster(s, search, cluster)
        if key == search.floor:
            break
        if level:
            _search_block(s, search, level - 1, cluster_at(s, cluster).leaf)
            if search.best == best_before:
                for row in search.rows[:search.count]:
                    tighten_bound(s, level, cluster_at(s, cluster).leaf, row)
        key = best_key(block, search.rows, search.amounts, search.count, key)


cdef inline void _require(_ClusterSearch* search, int32_t axis, int64_t amount) noexcept nogil:
    search.rows[search.count], search.amounts[search.count] = axis + 1, amount
    search.count += amount > 0


cdef int32_t best_cluster_by_index(
    Core* s, const PlacementRequest* request, const FitPredicate* predicate, const int64_t* quota,
    const FitView* view, int16_t* models,
) noexcept nogil:
    cdef _ClusterSearch search
    cdef int32_t axis
    search.request, search.predicate, search.quota, search.view, search.models = request, predicate, quota, view, models
    search.best, search.last_tried, search.floor, search.count = NONE, NONE, 0, 0
    for axis in range(POD_AXES):
        _require(&search, axis, predicate.minimum[axis])
    if s.settings.use_workers:
        _require(&search, SLOTS, 1)
    if request.demand.sole_model != NONE and predicate.overcommit == 0:
        _require(&search, request.demand.sole_model, request.demand.gpus[0])
    _search_block(s, &search, s.cluster_index.levels - 1, 0)
    return search.best
