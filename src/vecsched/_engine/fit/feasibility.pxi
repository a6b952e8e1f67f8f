# Whether the fleet, as it is configured, has a place for a demand at all, whatever is running now.

cdef bint is_feasible_on(Core* s, const InternedDemand* demand, int32_t queue, int32_t cluster) noexcept nogil:
    """Tell whether a demand would fit a cluster that was empty, healthy and had all its workers."""
    cdef int64_t buffer[MAX_AXES]
    cdef const int64_t* quota = effective_quota(s, queue, buffer)
    return fits(s, demand, cluster, capacity_of(s, cluster), quota, view_of(AS_BUILT, queue))


cdef bint could_use(Core* s, const InternedDemand* demand, int32_t queue, int32_t cluster) noexcept nogil:
    """Tell whether a cluster takes work, and a demand would fit it if it were empty."""
    cdef int64_t buffer[MAX_AXES]
    cdef const ClusterState* c = cluster_at(s, cluster)
    if not is_open(s, c):
        return False
    # With a node out of service, the pods might go to others that suit a lender or the packer better. Whether a
    # demand is feasible must not depend on that.
    if (c.unhealthy_nodes or c.node_workers) and (s.tables.lending_groups.used or demand.plan_count > 1):
        if not is_feasible_on(s, demand, queue, cluster):
            return False
    return fits(s, demand, cluster, capacity_of(s, cluster), effective_quota(s, queue, buffer), view_of(EMPTY, queue))


cdef inline bint awaits_nodes(const Core* s, const InternedDemand* demand, int32_t cluster) noexcept nogil:
    """Tell whether a demand may use a tracked cluster that has no nodes yet, and so might fit those that come."""
    cdef const ClusterState* c = cluster_at(s, cluster)
    return c.tracks_nodes and c.node_count == 0 and not is_barred_from(demand, cluster) and cluster_runs(demand, c)


cdef inline bint _lacks_workers(const Core* s, const ClusterState* c) noexcept nogil:
    """Tell whether missing workers are the reason that a feasible demand cannot use a cluster."""
    return c.healthy and (not is_open(s, c) or (c.node_workers > 0 and c.unhealthy_nodes == 0))


cdef uint8_t inadmissible_reason(Core* s, const InternedDemand* demand, int32_t queue) noexcept nogil:
    """Return why the fleet as configured has no place for a demand, or NO_REASON."""
    cdef const QueueConfig* config = &queue_at(s, queue).config
    cdef uint8_t reason = INFEASIBLE
    cdef int32_t cluster
    if is_warm(s, demand, queue):
        return NO_REASON
    if config.route.count == 0:
        return NO_CLUSTER
    if config.run_concurrency == 0 or config.per_run_concurrency == 0:
        return INFEASIBLE
    for cluster in config.route.items[:config.route.count]:
        if could_use(s, demand, queue, cluster):
            return NO_REASON
    for cluster in config.route.items[:config.route.count]:
        if awaits_nodes(s, demand, cluster) or is_feasible_on(s, demand, queue, cluster):
            if _lacks_workers(s, cluster_at(s, cluster)):
                reason = NO_WORKER
            elif reason == INFEASIBLE:
                reason = NO_CLUSTER
    if reason == INFEASIBLE and demand.any_kind != NULL:
        # It is not infeasible if all that it lacks is a worker that runs its kind.
        for cluster in config.route.items[:config.route.count]:
            if awaits_nodes(s, demand.any_kind, cluster) or is_feasible_on(s, demand.any_kind, queue, cluster):
                return NO_WORKER
    return reason


cdef uint8_t skip_reason(Core* s, const Action* action) noexcept nogil:
    """Return why a pending action is skipped, so that it neither starts nor blocks its queue, or NO_REASON."""
    cdef const QueueState* q = queue_at(s, action.queue)
    if action.flags & DEFERRED:
        return action.reason
    if action.flags & IN_BACKOFF:
        return BACKOFF
    cdef uint8_t reason = inadmissible_reason(s, demand_of(s, action), action.queue)
    if reason != NO_REASON or action.flags & NOMINATED or is_within_run_caps(s, action):
        return reason
    if q.counts.runs >= q.config.run_concurrency and not is_run_in_flight(s, run_of(action)):
        return RUN_CONCURRENCY
    return PER_RUN_CONCURRENCY


cdef bint is_short_of_quota(Core* s, const InternedDemand* demand, int32_t queue, ClusterList clusters) noexcept nogil:
    """Tell whether what remains of its quota keeps a demand from some clusters even if they were empty."""
    cdef int64_t buffer[MAX_AXES]
    cdef const int64_t* remaining = effective_remaining(s, queue, buffer)
    cdef int32_t cluster
    for cluster in clusters.items[:clusters.count]:
        if fits(s, demand, cluster, capacity_of(s, cluster), remaining, view_of(EMPTY, queue)):
            return False
    return True


cdef int list_usable(
    Core* s, const InternedDemand* demand, int32_t queue, Slab* out, UsableClusters* usable
) except -1 nogil:
    """Find the clusters that a demand could use. The list in `usable` points into `out`."""
    cdef ClusterList route = queue_at(s, queue).config.route
    cdef int32_t cluster
    out.used = 0
    for cluster in route.items[:route.count]:
        if could_use(s, demand, queue, cluster):
            append_int(out, cluster)
    usable.clusters = clusters_in(out)
    usable.short_of_quota = is_short_of_quota(s, demand, queue, usable.clusters)
    return 0
