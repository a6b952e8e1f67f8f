# Why an action waits. The questions are put to the gate's own code, so that a reason cannot disagree with a decision.
#
# Each function tries the possible obstacles in the order in which docs/scheduling.md lists them, and reports the
# first that applies. Nominations must be charged while these run.

cdef inline Why _why(uint8_t reason, int32_t blocker, int32_t cluster) noexcept nogil:
    return Why(reason, blocker, cluster, False, NULL, NONE)


cdef inline bint _fits_remaining_quota(
    Core* s, const InternedDemand* demand, int32_t queue, int32_t cluster, const int64_t* available, FitView view
) noexcept nogil:
    cdef int64_t buffer[MAX_AXES]
    return fits(s, demand, cluster, available, effective_remaining(s, queue, buffer), view)


cdef bint _is_closed_by_strict_head(Core* s, int32_t queue, ClusterList usable) noexcept nogil:
    cdef const Head* head = &queue_at(s, queue).head
    cdef int32_t cluster
    if head.short_of_quota:
        return True
    for cluster in usable.items[:usable.count]:
        if not could_use(s, demand_of(s, action_at(s, head.action)), queue, cluster):
            return False
    return True


cdef void _lift_pod_limit(
    const Core* s, const void* context, int32_t node_id, const PodSetPlan* plan, int64_t* amounts
) noexcept nogil:
    """A `NodeAdjuster` that lets a node take any number of pods."""
    cdef int32_t i
    for i in range(plan.request_count):
        if plan.requests[i].axis == SLOTS:
            amounts[i] = UNLIMITED


cdef bint _fits_with_a_slot(Core* s, const InternedDemand* demand, int32_t queue, int32_t cluster) noexcept nogil:
    cdef int64_t available[MAX_AXES]
    memcpy(available, available_on(s, cluster), s.axes.count * sizeof(int64_t))
    available[SLOTS] += 1
    cdef FitView view = view_of(NOW_WITH_SLOTS, queue)
    view.adjust = _lift_pod_limit
    return _fits_remaining_quota(s, demand, queue, cluster, available, view)


cdef void available_in_service(const Core* s, int32_t cluster, int64_t* out) noexcept nogil:
    """Write what a cluster has available, less what is idle on nodes that take no work."""
    cdef const ClusterState* c = cluster_at(s, cluster)
    cdef int32_t node_id, axis
    cdef int64_t idle
    memcpy(out, available_on(s, cluster), s.axes.count * sizeof(int64_t))
    if not (c.unhealthy_nodes or c.node_workers):
        return
    for node_id in c.nodes[:c.node_count]:
        if is_in_service(s, c, node_at(s, node_id)):
            continue
        for axis in range(s.axes.count):
            idle = max(available_on_node(s, node_id)[axis], 0) if capacity_of(s, cluster)[axis] < UNLIMITED else 0
            out[axis] = max(out[axis] - idle, -1)
            if axis == GPU and idle:
                out[node_at(s, node_id).model] -= idle


cdef Why _why_no_capacity(Core* s, const InternedDemand* demand, int32_t queue, ClusterList usable) noexcept nogil:
    cdef int64_t in_service[MAX_AXES]
    cdef int32_t cluster
    for cluster in usable.items[:usable.count]:
        if _fits_with_a_slot(s, demand, queue, cluster):
            return _why(WORKER_SLOTS, NONE, cluster)
    if s.tables.lending_groups.used:
        for cluster in usable.items[:usable.count]:
            if _fits_remaining_quota(s, demand, queue, cluster, available_on(s, cluster), view_of(NOW, NONE)):
                return _why(RESERVED, NONE, cluster)
    for cluster in usable.items[:usable.count]:
        if cluster_at(s, cluster).tracks_nodes:
            available_in_service(s, cluster, in_service)
            if _fits_remaining_quota(s, demand, queue, cluster, in_service, view_of(TOTALS_ONLY, NONE)):
                return _why(FRAGMENTED, NONE, cluster)
    return _why(CLUSTER_CAPACITY, NONE, NONE)


cdef Why _kept_for_nominee(const Core* s, int32_t cluster) noexcept nogil:
    cdef int32_t at = 0
    while at < s.reservations.nominations.used - 1 and nomination_at(s, at).cluster != cluster:
        at += 1
    return Why(RESERVED, nomination_at(s, at).queue, cluster, False, NULL, nomination_at(s, at).action)


cdef int list_explained_clusters(Core* s, const Action* action, UsableClusters* usable) except -1 nogil:
    return list_usable(s, demand_of(s, action), action.queue, &s.scratch.explained_clusters, usable)


cdef bint is_refused(Core* s, const Action* action) noexcept nogil:
    """Tell whether the gate refuses an action even without reservations."""
    cdef PlacementRequest request = request_for(s, action, HONOR_NONE)
    return not could_start(s, &request)


cdef int why_refused(Core* s, const Action* action, Why* why) except -1 nogil:
    """Say why an action `is_refused`. Unlike the rest, this needs the nominations not to be charged."""
    cdef PlacementRequest own = request_for(s, action, HONOR_NONE)
    cdef const PlacementRequest* request = &own
    cdef UsableClusters usable
    why[0] = _why(NO_REASON, NONE, NONE)
    list_explained_clusters(s, action, &usable)
    if usable.short_of_quota:
        why.reason = ACTION_CONCURRENCY if remaining_of(s, action.queue)[SLOTS] < 1 else QUEUE_RESOURCES
    elif s.reservations.nominations.used and could_start(s, request):
        why[0] = _kept_for_nominee(s, cluster_for(s, request))
    else:
        why[0] = _why_no_capacity(s, request.demand, action.queue, usable.clusters)
    if s.timeline.parents and why.reason == FRAGMENTED:
        why.is_deadlock = parents_fragment(s, request.demand, action.queue, usable.clusters)
    elif s.timeline.parents and why.reason != RESERVED:
        why.is_deadlock = only_parents_hold(s, request.demand, action.queue, usable.clusters)
    return 0


cdef void _find_reserver(Core* s, const PlacementRequest* request, Why* why) noexcept nogil:
    """Blame the earliest reservation that alone refuses a request on `why.cluster`, or else any that binds it."""
    cdef int64_t available[MAX_AXES]
    cdef int32_t at = cluster_at(s, why.cluster).last_reservation
    cdef const SharedReservation* reservation
    cdef const SharedReservation* refusing = NULL
    cdef const SharedReservation* binding = NULL
    while at != NONE:
        reservation = reservation_at(s, at)
        if reservation.queue != request.queue and binds(s, reservation, request):
            binding = reservation
            memcpy(available, available_on(s, why.cluster), s.axes.count * sizeof(int64_t))
            lower_to_spare(s, available, reservation.spare)
            if not _fits_remaining_quota(
                s, request.demand, request.queue, why.cluster, available, view_of(NOW, request.queue)
            ):
                refusing = reservation
        at = reservation.earlier
    why.blocker = NONE if refusing else tenant_reserver(s, request)
    reservation = refusing if refusing else binding
    if why.blocker == NONE and reservation:
        why.blocker, why.later_head = reservation.queue, reservation.later_head


cdef const Head* _refusing_later_head(Core* s, const PlacementRequest* request) noexcept nogil:
    """Return a later head of a request's queue that stops it, or NULL if the first head does."""
    cdef PlacementRequest behind_first = request[0]
    cdef const Head* head = queue_at(s, request.queue).head.next
    cdef const Head* found = NULL
    behind_first.order = before_all()
    cdef int32_t cluster = cluster_for(s, &behind_first) if head else NONE
    while head and cluster != NONE:
        if honors_head(s, request, request.queue, head) and (found == NULL or head.state.cluster == cluster):
            found = head
        head = head.next
    return found


cdef int _why_ordinary(Core* s, const Action* action, int32_t extra_honor, Why* why) except -1 nogil:
    cdef const Head* head = &queue_at(s, action.queue).head
    cdef PlacementRequest request = request_for(s, action, HONOR_NONE)
    cdef UsableClusters usable
    cdef bint is_behind = (
        head.action != NONE and is_ahead_of(action_at(s, head.action), action) and not request.is_exempt
    )
    cdef bint is_past_depth = is_behind and is_cut_off(s, action)
    list_explained_clusters(s, action, &usable)
    # 1. A strict head closes every cluster that the action could use.
    if is_behind and head.mode == STRICT and _is_closed_by_strict_head(s, action.queue, usable.clusters):
        why[0] = _why(BEHIND_HEAD, action.queue, NONE)
        return 0
    # 2. It does not fit, whatever the reservations.
    if usable.short_of_quota or not could_start(s, &request):
        charge_nominations(s, -1)
        why_refused(s, action, why)
        charge_nominations(s, 1)
        return 0
    # 3. The search for backfill candidates stopped before it.
    if is_past_depth and head.mode == BACKFILL:
        why[0] = _why(BEHIND_HEAD, action.queue, NONE)
        return 0
    # 4. Its own queue's head reserves what it needs.
    if is_past_depth:
        set_end(&request, NEVER)
    set_honor(&request, HONOR_OWN if is_behind else HONOR_NONE)
    why.cluster = cluster_for(s, &request)
    if why.cluster == NONE or (is_behind and takes_heads_place(s, action)):
        why[0] = _why(WOULD_DELAY_HEAD if head.mode == BACKFILL else BEHIND_HEAD, action.queue, NONE)
        if not takes_heads_place(s, action):
            why.later_head = _refusing_later_head(s, &request)
        return 0
    # 5. Another queue's head does.
    set_honor(&request, request.honor | HONOR_OTHERS | extra_honor)
    if not could_start(s, &request):
        why.reason = RESERVED
        _find_reserver(s, &request, why)
    return 0


cdef inline bint _only_parents_block_entry(Core* s, const Action* action, const WarmPool* pool) noexcept nogil:
    cdef const InternedDemand* entry = demand_to_enter(s, demand_of(s, action), pool)
    return only_parents_hold(s, entry, action.queue, ClusterList(&pool.cluster, 1))


cdef bint _pools_are_deadlocked(Core* s, const Action* action, uint8_t reason) noexcept nogil:
    """Tell whether parents fill every pool, or hold all that it would take to enter each that takes more."""
    cdef const InternedDemand* demand = demand_of(s, action)
    cdef const WarmPool* pool
    cdef int32_t first = next_pool(s, demand, action.queue, NONE), pool_id = first
    cdef bint any_takes_more = False, all_blocked = True
    cdef int64_t busy = 0, parents = 0
    while pool_id != NONE:
        pool = pool_at(s, pool_id)
        busy, parents = busy + pool.busy, parents + pool.parents
        if takes_more(s, pool, demand):
            any_takes_more, all_blocked = True, all_blocked and _only_parents_block_entry(s, action, pool)
        pool_id = next_pool(s, demand, action.queue, pool_id)
    if reason == ENVIRONMENT_FULL:
        return 0 < parents == busy
    return all_blocked if any_takes_more else _only_parents_block_entry(s, action, pool_at(s, first))


cdef bint _has_slot_to_enter(Core* s, const Action* action, const WarmPool* pool) noexcept nogil:
    cdef const InternedDemand* demand = demand_of(s, action)
    if has_vacancy(s, pool, demand) and find_seat(s, pool, demand, NOW) == NONE:
        return False
    return _fits_remaining_quota(
        s, demand_to_enter(s, demand, pool), action.queue, pool.cluster, available_on(s, pool.cluster),
        view_of(NOW, action.queue),
    )


cdef void _why_no_pool_admits(Core* s, const Action* action, Why* why) noexcept nogil:
    """Report the obstacle of the pool that the action comes closest to entering.

    From furthest to closest, a pool is full or cannot grow, lacks a worker slot, cannot grow because of a
    reservation, drains for another queue's head, or drains for the action's own queue's head.
    """
    cdef const InternedDemand* demand = demand_of(s, action)
    cdef const InternedDemand* entry
    cdef const WarmPool* pool
    cdef int32_t holder, queue = action.queue, pool_id = next_pool(s, demand, queue, NONE)
    cdef bint any_has_slot = False
    while pool_id != NONE and why.reason != BEHIND_HEAD:
        pool = pool_at(s, pool_id)
        pool_id, entry = next_pool(s, demand, queue, pool_id), demand_to_enter(s, demand, pool)
        if not (takes_more(s, pool, demand) and _fits_with_a_slot(s, entry, queue, pool.cluster)):
            continue
        if not _has_slot_to_enter(s, action, pool):
            if not any_has_slot:
                why[0] = _why(WORKER_SLOTS, NONE, pool.cluster)
            continue
        holder = pool_drains_for(s, action, pool)
        if holder != NONE:
            why[0] = _why(BEHIND_HEAD if holder == queue else RESERVED, holder, pool.cluster)
        elif not any_has_slot:
            why[0] = _why(ENVIRONMENT_FULL, NONE, pool.cluster)
        any_has_slot = True


cdef void _why_warm(Core* s, const Action* action, Why* why) noexcept nogil:
    cdef Choice choice
    cdef PlacementRequest growth
    if seat_for(s, action, &growth, &choice).pool != NONE:
        return
    cdef int32_t cluster = pool_at(s, next_pool(s, demand_of(s, action), action.queue, NONE)).cluster
    if remaining_of(s, action.queue)[SLOTS] < 1:
        why[0] = _why(ACTION_CONCURRENCY, NONE, cluster)
    else:
        why[0] = _why(ENVIRONMENT_FULL, NONE, cluster)
        _why_no_pool_admits(s, action, why)
    if s.timeline.parents and why.blocker == NONE:
        why.is_deadlock = _pools_are_deadlocked(s, action, why.reason)


cdef int why_waits(Core* s, const Action* action, int32_t extra_honor, Why* why) except -1 nogil:
    """Find the first thing that stops a pending action. `extra_honor` is HONOR_IN_ORDER or HONOR_NONE."""
    cdef const QueueCounts* counts = &queue_at(s, action.queue).counts
    why[0] = _why(skip_reason(s, action), NONE, NONE)
    if why.reason == RUN_CONCURRENCY:
        why.is_deadlock = 0 < row_of(s, s.ledger.quota_pinned, action.queue)[SLOTS] == counts.charges - counts.releases
    elif why.reason == PER_RUN_CONCURRENCY and action.run != NONE:
        why.is_deadlock = 0 < run_at(s, action.run).parents == run_at(s, action.run).in_flight
    elif why.reason != NO_REASON:
        return 0
    elif action.flags & NOMINATED:
        why.reason = PREEMPTING
    elif is_warm(s, demand_of(s, action), action.queue):
        _why_warm(s, action, why)
    else:
        _why_ordinary(s, action, extra_honor, why)
    return 0
