# The shadow time of EASY backfill (Lifka, 1995): when a head will fit, if nothing else starts and work ends as
# expected.
#
# Ending the work in flight in order costs as much as there is of it, so two short cuts spare most of that. Both rest
# on a demand that fits still fitting after more has ended. Greedy packing and lending do not promise that, so with
# tracked nodes or lending groups neither is used. `node_shadow.pxi` has the short cut for tracked nodes.
#
# 1. The cache. Starting or finishing an action that ends before the shadow time changes nothing from that time on,
#    and cannot let the head fit sooner. While only such actions come and go, the last answer stands.
# 2. Fast-forwarding. If the head does not fit a little before its last shadow time, then all that ends by then can
#    be ended in any order, without a test after each.

cdef inline int64_t* _cached_vectors(const CachedShadow* cached) noexcept nogil:
    return <int64_t*>(cached + 1)


cdef inline bint _is_of_this_head(const Core* s, const Head* head) noexcept nogil:
    return head.cached_shadow != NULL and head.cached_shadow.head_seq == action_at(s, head.action).seq


cdef inline void _keep_shadow_amounts(Core* s, const int64_t* available, const int64_t* quota) noexcept nogil:
    memcpy(s.projection.shadow_available, available, s.axes.count * sizeof(int64_t))
    memcpy(s.projection.shadow_quota, quota, s.axes.count * sizeof(int64_t))


cdef inline bint shadow_time_stands(const Core* s, const InternedDemand* demand, const Head* head) noexcept nogil:
    """Tell whether the shadow time that the last tick found for a head is still right, and still to come."""
    cdef const CachedShadow* cached = head.cached_shadow
    if not _is_of_this_head(s, head) or cached.tick != s.tick.number - 1 or cached.axis_count != s.axes.count:
        return False
    if cached.time_us <= max(s.clock.now_us, s.timeline.changed_until_us, s.timeline.changed_before_us):
        return False
    return cached.demand == demand and cached.cluster == head.state.cluster


cdef inline void renew_shadow_time(Core* s, const Head* head) noexcept nogil:
    """Keep a shadow time that stands for the next tick."""
    head.cached_shadow.tick = s.tick.number
    s.projection.cache_hits += 1


cdef bint _use_cache(Core* s, const InternedDemand* demand, const Head* head, Choice* choice) except -1 nogil:
    cdef const CachedShadow* cached = head.cached_shadow
    if not shadow_time_stands(s, demand, head):
        return False
    _keep_shadow_amounts(s, _cached_vectors(cached), _cached_vectors(cached) + s.axes.count)
    memcpy(choice.models, cached.models, demand.gpu_set_count * sizeof(int16_t))
    choice.cluster = cached.cluster
    renew_shadow_time(s, head)
    return True


cdef int _fill_cache(Core* s, const InternedDemand* demand, Head* head, const Choice* choice) except -1 nogil:
    cdef CachedShadow* cached = head.cached_shadow
    cdef size_t vector_size = s.axes.count * sizeof(int64_t)
    if cached == NULL or cached.axis_count != s.axes.count:
        cached = <CachedShadow*>realloc(cached, sizeof(CachedShadow) + 2 * vector_size)
        if cached == NULL:
            with gil:
                raise MemoryError
    head.cached_shadow, cached.axis_count, cached.demand, cached.cluster = cached, s.axes.count, demand, choice.cluster
    cached.tick, cached.head_seq, cached.time_us = s.tick.number, action_at(s, head.action).seq, s.projection.time_us
    memcpy(cached.models, choice.models, demand.gpu_set_count * sizeof(int16_t))
    memcpy(_cached_vectors(cached), projected_on(s, choice.cluster), vector_size)
    memcpy(_cached_vectors(cached) + s.axes.count, s.projection.quota_remaining, vector_size)
    return 0


cdef void cache_spares(const Core* s, const Head* head) noexcept nogil:
    """Bring a head's cached amounts up to date with its spares, from which what has started since was taken."""
    cdef int64_t* cached = _cached_vectors(head.cached_shadow)
    cdef const int64_t* requested = spare_at(s, head.requested)
    cdef int32_t axis
    for axis in range(s.axes.count):
        cached[axis] = spare_at(s, head.spare_on_cluster)[axis] + requested[axis]
        cached[s.axes.count + axis] = spare_at(s, head.spare_quota)[axis] + requested[axis]


cdef int _end_subtree(Core* s, int32_t heap, int64_t at, int64_t until_us) except -1 nogil:
    """End, in any order, all in a heap's subtree that ends by a time. The rest joins the frontier."""
    cdef const Heap* ends = s.projection.ends[heap]
    while at < ends.size and ends.entries[at].key <= until_us:
        project_end(s, action_at(s, ends.entries[at].id), 1)
        _end_subtree(s, heap, 2 * at + 1, until_us)
        at = 2 * at + 2
    return visit_end(s, heap, at)


cdef int _skip_to(Core* s, int64_t time_us) except -1 nogil:
    """Move a projection that has just begun to a time, without a test after each end."""
    advance_projection(s, time_us)
    s.projection.frontier.size = 0
    _end_subtree(s, 0, 0, time_us)
    return _end_subtree(s, 1, 0, time_us)


cdef bint _fast_forward(
    Core* s, const InternedDemand* demand, ClusterList clusters, int64_t last_shadow_us, Choice* choice
) except -1 nogil:
    """Move the projection to shortly before the last shadow time. Return False if the head fits by then."""
    # Stopping a 32nd of the way short allows for a shadow time that has come a little closer, and leaves few ends.
    _skip_to(s, last_shadow_us - 1 - (last_shadow_us - s.clock.now_us) // 32)
    s.projection.fast_forwards += 1
    return not choose_then(s, demand, clusters, NONE, choice)


cdef bint _any_caps_models(const Core* s, int32_t quota_id) noexcept nogil:
    while quota_id != NONE and not quota_at(s, quota_id).caps_models:
        quota_id = tenant_of(s, quota_id)
    return quota_id != NONE


cdef int64_t _end_work_until_it_fits(
    Core* s, const InternedDemand* demand, ClusterList clusters, int32_t favorite, Choice* choice
) except? -1 nogil:
    cdef int32_t queue = s.projection.queue
    cdef const FitPredicate* predicate = active_predicate(s, demand)
    cdef const Action* ended
    cdef bint had_quota, may_fit = True, caps_models = _any_caps_models(s, queue)
    keep_pod_counts(s, demand)
    while s.projection.time_us != NEVER:
        while next_end_us(s) <= s.projection.time_us:
            had_quota = has_total(s.projection.quota_remaining, demand, predicate)
            ended = end_next_action(s)
            # Trying every cluster after every end would cost their product. Unless the end matters to a quota or to
            # lending, only its own cluster can have changed.
            may_fit = (
                may_fit or (s.tables.lending_groups.used and not s.projection.fleet_state & LENDING_IF_EMPTY)
                or (shares_projected_quota(s, ended.queue) and (caps_models or not had_quota))
                or fits_then(s, demand, ended.cluster)
            )
        if may_fit and has_total(s.projection.quota_remaining, demand, predicate):
            if choose_then(s, demand, clusters, favorite, choice):
                break
        may_fit = False
        advance_projection(s, next_end_us(s))
    return s.projection.time_us


cdef bint _fits_soonest_nodes(Core* s, const SoonestQuery* query, int64_t soonest_us, Choice* choice) except -1 nogil:
    """Tell whether a demand starts at the lower bound from `soonest_place`. If not, the projection is left there."""
    cdef int64_t available[MAX_AXES]
    cdef int64_t buffer[MAX_AXES]
    cdef const int64_t* quota = effective_remaining(s, query.queue, buffer)
    cdef int64_t time_us = max(soonest_us, s.clock.now_us)
    cdef int64_t nodes_us = NEVER if soonest_us == NO_TIME else choose_soonest_nodes(s, query, choice)
    cdef FitView view = view_of(FUTURE, NONE)
    # 1. Where nodes and quota are all that the demand can lack, other queues' work need not be projected.
    if nodes_us <= soonest_us and is_sum_of_nodes(cluster_at(s, choice.cluster)):
        totals_beside_soonest_nodes(s, choice.cluster, nodes_us == NO_TIME, available)
        if available[SLOTS] > 0:
            if has_limited_quota(s, query.demand, query.queue, choice.models):
                project_quota(s, query.demand, query.queue, choice.models, query.by_prediction, time_us)
                quota = s.projection.quota_remaining
            _keep_shadow_amounts(s, available, quota)
            s.projection.soonest_plans += 1
            return True
    # 2. Otherwise the totals are checked at that time.
    begin_projection(s, query.queue, query.by_prediction)
    _skip_to(s, time_us)
    if nodes_us > soonest_us:
        return False
    totals_beside_soonest_nodes(s, choice.cluster, nodes_us == NO_TIME, available)
    _keep_shadow_amounts(s, available, s.projection.quota_remaining)
    return fits_as_chosen(s, query.demand, choice, available, s.projection.quota_remaining, &view)


cdef int64_t _shadow_on_nodes(
    Core* s, const InternedDemand* demand, int32_t queue, ClusterList clusters, int32_t favorite, Choice* choice
) except? -1 nogil:
    cdef bint by_prediction = queue_at(s, queue).config.policy.uses_predictions
    cdef SoonestQuery query = SoonestQuery(demand, queue, by_prediction, True, False)
    cdef bint leaves_out_lending = s.tables.lending_groups.used and all_assign_nodes(s, clusters)
    if leaves_out_lending and only_lenders_refuse(s, demand, queue, clusters):
        return NEVER
    # 1. A demand without GPUs takes the soonest nodes that have none, if those will do.
    cdef int64_t time_us = NEVER if demand.gpu_set_count else soonest_place(s, &query, clusters, favorite, choice)
    if time_us not in (NO_TIME, NEVER) and _fits_soonest_nodes(s, &query, time_us, choice):
        return max(time_us, s.clock.now_us)
    # 2. Otherwise it takes the soonest of all nodes.
    query.spares_gpu_nodes = False
    time_us = soonest_place(s, &query, clusters, favorite, choice)
    if time_us == NEVER or _fits_soonest_nodes(s, &query, time_us, choice):
        return max(time_us, s.clock.now_us)
    # 3. If those will not do either, the search goes on from their time, with the nodes that fit best.
    time_us = max(time_us, s.clock.now_us)
    if leaves_out_lending:
        leave_out_lending(s)
    if not choose_then(s, demand, clusters, favorite, choice):
        time_us = _end_work_until_it_fits(s, demand, clusters, favorite, choice)
    if time_us != NEVER:
        _keep_shadow_amounts(s, projected_on(s, choice.cluster), s.projection.quota_remaining)
    return time_us


cdef int64_t shadow_time(
    Core* s, const InternedDemand* demand, int32_t queue, Head* head, ClusterList clusters, bint are_all_usable,
    Choice* choice,
) except? -1 nogil:
    """Return when a head would first fit one of `clusters`, or NEVER, and write where to `choice`.

    What that cluster and the quota have at that time is left in `shadow_available` and `shadow_quota`.
    """
    cdef bint by_prediction = queue_at(s, queue).config.policy.uses_predictions
    cdef bint has_short_cuts = are_all_usable and s.tables.lending_groups.used == 0
    cdef int64_t time_us
    if s.tables.nodes.used:
        return _shadow_on_nodes(s, demand, queue, clusters, head.state.cluster, choice)
    if has_short_cuts and _use_cache(s, demand, head, choice):
        return head.cached_shadow.time_us
    begin_projection(s, queue, by_prediction)
    if has_short_cuts and _is_of_this_head(s, head) and head.cached_shadow.time_us > s.clock.now_us:
        if not _fast_forward(s, demand, clusters, head.cached_shadow.time_us, choice):
            begin_projection(s, queue, by_prediction)
    time_us = _end_work_until_it_fits(s, demand, clusters, head.state.cluster, choice)
    if time_us != NEVER:
        _keep_shadow_amounts(s, projected_on(s, choice.cluster), s.projection.quota_remaining)
        if has_short_cuts:
            _fill_cache(s, demand, head, choice)
    return time_us
