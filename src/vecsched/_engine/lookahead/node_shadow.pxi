# The shadow time on tracked nodes, read from the views of when each node can take a pod.
#
# No pod set fits before it would alone, so the latest of those times is a lower bound. If the pod sets' soonest nodes
# can all be had together, and the quota, the totals and lending allow it then, that bound is the shadow time.
# Otherwise `shadow_time.pxi` searches on from it.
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
    return time_us


cdef int64_t soonest_place(
    Core* s, const SoonestQuery* query, ClusterList clusters, int32_t favorite, Choice* choice
) except? -1 nogil:
    """Return a time before which a demand fits no cluster's nodes, and write where that is reached to `choice`.

    The result is NO_TIME if the views cannot tell, or if the nodes are not what the demand waits for.
    """
    cdef const InternedDemand* demand = query.demand
    cdef ModelChoices choices
    cdef int64_t time_us, soonest_us = NEVER
    cdef int32_t cluster
    for cluster in clusters.items[:clusters.count]:
        if not assigns_nodes(s, cluster):
            return NO_TIME
        begin_model_choices(s, demand, cluster, &choices)
        while next_model_choice(&choices):
            time_us = _lower_bound_with(s, query, cluster, choices.models)
            if time_us == NO_TIME or is_at_limit(&choices):
                return NO_TIME
            if time_us < soonest_us or (time_us == soonest_us and cluster == favorite != choice.cluster):
                soonest_us, choice.cluster = time_us, cluster
                memcpy(choice.models, choices.models, demand.gpu_set_count * sizeof(int16_t))
    return soonest_us


cdef bint has_soonest_nodes(Core* s, const SoonestQuery* query, const Choice* choice, int64_t time_us) except -1 nogil:
    """Choose each pod's soonest node, and tell whether all of those are free by a time."""
    cdef const InternedDemand* demand = query.demand
    cdef int32_t i
    for i in range(demand.plan_count):
        if demand.plans[i].spread_by != NULL or (demand.within != NULL and not demand.plans[i].shares_domain):
            return False
    return pack_soonest(s, query, choice) <= time_us


cdef inline bint is_sum_of_nodes(const ClusterState* c) noexcept nogil:
    """Tell whether whatever fits a cluster's nodes also fits its totals, worker slots aside."""
    return not (c.caps_capacity or c.has_external_usage)


cdef bint only_nodes_matter(Core* s, const InternedDemand* demand, int32_t queue, const Choice* choice) noexcept nogil:
    cdef int64_t buffer[MAX_AXES]
    cdef int64_t requested[MAX_AXES]
    cdef const int64_t* quota = effective_quota(s, queue, buffer)
    cdef int32_t axis
    memset(requested, 0, s.axes.count * sizeof(int64_t))
    add_to_quota(s, requested, demand, choice.models, 1)
    for axis in range(s.axes.count):
        if requested[axis] and quota[axis] < UNLIMITED:
            return False
    return s.tables.lending_groups.used == 0 and is_sum_of_nodes(cluster_at(s, choice.cluster))


cdef void totals_beside_soonest_nodes(const Core* s, int32_t cluster, int64_t* out) noexcept nogil:
    """Write a cluster's totals in the projection, with no limit where the reserved nodes are all that it takes.

    The work that frees those nodes also frees a worker slot.
    """
    cdef bint is_sum = is_sum_of_nodes(cluster_at(s, cluster))
    cdef int32_t axis
    for axis in range(s.axes.count):
        out[axis] = UNLIMITED if is_sum or axis == SLOTS else projected_on(s, cluster)[axis]
