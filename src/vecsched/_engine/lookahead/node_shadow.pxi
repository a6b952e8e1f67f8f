# The shadow time on tracked nodes, read from the views of when each node can take a pod.
#
# No pod set fits before it would alone, and the demand does not start before its quota allows it, so the latest of
# those times is a lower bound. If the pod sets' soonest nodes can all be had together, and the totals allow it then,
# that bound is the shadow time. Otherwise `shadow_time.pxi` searches on from it.
#
# What other queues do not lend depends on every end in the fleet, so it is not projected. A head that nothing else
# stops now has no shadow time. Any other head's shadow time leaves it out, and so may be too soon but never too late.
#
# A head that needs no GPUs first tries this among the nodes that have none. Draining a GPU node for it would leave
# GPUs idle both before it starts and while it runs.

cdef int64_t _lower_bound_with(
    Core* s, const SoonestQuery* query, int32_t cluster, const int16_t* models
) except? -1 nogil:
    cdef int64_t time_us = NO_TIME
    cdef PodView* view
    cdef int32_t i
    for i in range(query.demand.plan_count):
        view = times_view_of_set(s, query, i, cluster, models)
        time_us = max(time_us, soonest_alone(s, view, &query.demand.plans[i]))
    if time_us != NEVER and has_limited_quota(s, query.demand, query.queue, models):
        return project_quota(s, query.demand, query.queue, models, query.by_prediction, time_us)
    return time_us


cdef bint all_assign_nodes(const Core* s, ClusterList clusters) noexcept nogil:
    cdef int32_t cluster
    for cluster in clusters.items[:clusters.count]:
        if not assigns_nodes(s, cluster):
            return False
    return True


cdef bint only_lenders_refuse(
    Core* s, const InternedDemand* demand, int32_t queue, ClusterList clusters
) noexcept nogil:
    """Tell whether there is a cluster that a demand would fit now, were it not for what other queues do not lend."""
    cdef int64_t buffer[MAX_AXES]
    cdef const int64_t* quota = effective_remaining(s, queue, buffer)
    cdef int32_t cluster
    for cluster in clusters.items[:clusters.count]:
        if fits(s, demand, cluster, available_on(s, cluster), quota, view_of(NOW | LENDING_IF_EMPTY, queue)):
            if not fits(s, demand, cluster, available_on(s, cluster), quota, view_of(NOW, queue)):
                return True
    return False


cdef int64_t soonest_place(
    Core* s, const SoonestQuery* query, ClusterList clusters, int32_t favorite, Choice* choice
) except? -1 nogil:
    """Return a time before which a demand cannot start on any cluster, and write where that is reached to `choice`.

    The result is NO_TIME if the views cannot tell, or if the demand waits neither for nodes nor for quota.
    """
    cdef const InternedDemand* demand = query.demand
    cdef ModelChoices choices
    cdef int64_t time_us, soonest_us = NEVER
    cdef FitView empty = view_of(EMPTY, query.queue)
    cdef int32_t cluster
    if not all_assign_nodes(s, clusters):
        return NO_TIME
    for cluster in clusters.items[:clusters.count]:
        begin_model_choices(s, demand, cluster, &choices)
        while next_model_choice(&choices):
            time_us = NEVER
            if s.tables.lending_groups.used == 0 or fits_in_detail(s, demand, cluster, choices.models, &empty):
                time_us = _lower_bound_with(s, query, cluster, choices.models)
            if time_us == NO_TIME or is_at_limit(&choices):
                return NO_TIME
            if time_us < soonest_us or (time_us == soonest_us and cluster == favorite != choice.cluster):
                soonest_us, choice.cluster = time_us, cluster
                memcpy(choice.models, choices.models, demand.gpu_set_count * sizeof(int16_t))
    return soonest_us


cdef int64_t choose_soonest_nodes(Core* s, const SoonestQuery* query, const Choice* choice) except? -1 nogil:
    """Choose each pod's soonest node, and return when all of those are free. That is NEVER if the views cannot tell."""
    cdef const InternedDemand* demand = query.demand
    cdef int32_t i
    for i in range(demand.plan_count):
        if demand.plans[i].spread_by != NULL or (demand.within != NULL and not demand.plans[i].shares_domain):
            return NEVER
    return pack_soonest(s, query, choice)


cdef inline bint is_sum_of_nodes(const ClusterState* c) noexcept nogil:
    """Tell whether whatever fits a cluster's nodes also fits its totals, worker slots aside."""
    return not (c.caps_capacity or c.has_external_usage)


cdef void totals_beside_soonest_nodes(const Core* s, int32_t cluster, bint are_free, int64_t* out) noexcept nogil:
    """Write a cluster's totals in the projection, with no limit where the reserved nodes are all that it takes.

    The work that frees those nodes also frees a worker slot. If they `are_free` already, only the present slots count.
    """
    cdef bint is_sum = is_sum_of_nodes(cluster_at(s, cluster))
    cdef int32_t axis
    for axis in range(s.axes.count):
        out[axis] = UNLIMITED if is_sum or axis == SLOTS else projected_on(s, cluster)[axis]
    if are_free:
        out[SLOTS] = available_on(s, cluster)[SLOTS]
