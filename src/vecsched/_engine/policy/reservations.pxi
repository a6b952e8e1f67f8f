# What a head that cannot start reserves: one cluster, and on it all but a spare.
#
# This is the reservation of EASY backfill (Lifka, 1995). If the head has a shadow time, the spare is what will be
# left at that time after the head has started, and work that ends sooner does not count against it. If it has none,
# the spare is what is available now beyond the head's needs.
#
# The reservation always binds the head's own queue. It is *shared*, and then binds the queues that are served later,
# unless the head waits for its own quota, or an earlier head already waits for the same resources on that cluster.
#
# Invariant: work that honors a reservation does not delay its head. Reservations last for one pass over the queues,
# and stay readable after it for `explain`.

cdef inline int32_t mode_of(const Core* s, const QueueState* q, const Head* head) noexcept nogil:
    cdef int32_t mode = q.config.policy.head_mode
    return STRICT if mode == GREEDY and is_head_overdue(s, q, head) else mode


cdef void clear_reservations(Core* s) noexcept nogil:
    cdef Reservations* reservations = &s.reservations
    cdef Node* node
    cdef int32_t i, tenant
    for i in range(reservations.shared.used):
        cluster_at(s, reservation_at(s, i).cluster).last_reservation = NONE
    for i in range(reservations.on_nodes.used):
        node = node_at(s, node_reservation_at(s, i).node)
        node.last_reservation = node.last_shared = NONE
    for i in ints(&reservations.overdue_queues)[:reservations.overdue_queues.used]:
        tenant = tenant_of(s, i)
        while tenant != NONE:
            quota_at(s, tenant).reserved_by, tenant = NONE, tenant_of(s, tenant)
    reservations.shared.used = reservations.on_nodes.used = 0
    reservations.vectors.used = reservations.overdue_queues.used = 0
    reservations.axis_count, reservations.any_window, reservations.restart = s.axes.count, False, False


cdef double _distance_to_fit(
    const Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models
) noexcept nogil:
    """Return the largest share of any of a demand's requests that a cluster lacks now."""
    cdef int64_t requested[MAX_AXES]
    cdef const int64_t* available = available_on(s, cluster)
    cdef double distance = 0
    cdef int32_t axis
    requested_by(s, demand, cluster, models, requested)
    for axis in range(s.axes.count):
        if requested[axis] > max(available[axis], 0) and not s.axes.is_cap[axis]:
            distance = max(distance, <double>(requested[axis] - max(available[axis], 0)) / <double>requested[axis])
    return distance


cdef bint choose_closest(
    Core* s, const InternedDemand* demand, int32_t queue, const int64_t* quota, ClusterList clusters, int32_t favorite,
    Choice* choice,
) noexcept nogil:
    """Choose the cluster and the models that a demand is closest to fitting. A tie goes to `favorite`."""
    cdef int16_t models[MAX_POD_SETS]
    cdef double distance, least = 2
    cdef FitView view = view_of(EMPTY, queue)
    cdef int32_t cluster
    choice.cluster = NONE
    for cluster in clusters.items[:clusters.count]:
        if find_models(s, demand, cluster, capacity_of(s, cluster), quota, available_on(s, cluster), view, models):
            distance = _distance_to_fit(s, demand, cluster, models) if clusters.count > 1 else 0
            if distance < least or (distance == least and cluster == favorite):
                least, choice.cluster = distance, cluster
                memcpy(choice.models, models, demand.gpu_set_count * sizeof(int16_t))
    return choice.cluster != NONE


cdef bint _is_short_of_capacity(Core* s, const PlacementRequest* request, ClusterList usable) noexcept nogil:
    """Tell whether a head could not start even if it had all of its quota."""
    cdef int64_t quota_buffer[MAX_AXES]
    cdef int64_t buffer[MAX_AXES]
    cdef const int64_t* quota = effective_quota(s, request.queue, quota_buffer)
    cdef const int64_t* available
    cdef int32_t cluster
    for cluster in usable.items[:usable.count]:
        available = available_to(s, request, cluster, buffer)
        if fits(s, request.demand, cluster, available, quota, view_for(s, request, NULL)):
            return False
    return True


cdef inline SharedReservation _next_shared(
    const Core* s, int32_t queue, const Head* head, int32_t cluster
) noexcept nogil:
    """Begin a shared reservation, which contests what the earlier ones on its cluster do."""
    cdef SharedReservation new
    new.queue, new.cluster, new.window, new.spare = queue, cluster, head.window, NONE
    new.later_head, new.earlier = later_or_null(head), cluster_at(s, cluster).last_reservation
    if new.earlier == NONE:
        clear_axes(&new.contested)
    else:
        new.contested = reservation_at(s, new.earlier).contested
    return new


cdef inline int _add_shared(Core* s, const SharedReservation* new) except -1 nogil:
    cdef int32_t index = slab_extend(&s.reservations.shared, 1)
    reservation_at(s, index)[0] = new[0]
    cluster_at(s, new.cluster).last_reservation = index
    s.reservations.any_window |= new.window.until_us != NO_TIME
    return 0


cdef inline bint _counts_on_any(const Core* s, int32_t axis, const AxisSet* axes) noexcept nogil:
    """Tell whether an axis is one of some axes, or a GPU model that a cap among them covers."""
    cdef const int32_t* cap = caps_on(s, axis) if s.axes.is_model[axis] else NULL
    while cap and cap[0] != NONE and not has_axis(axes, cap[0]):
        cap += 1
    return has_axis(axes, axis) or (cap != NULL and cap[0] != NONE)


cdef bint _share_reservation(
    Core* s, const PlacementRequest* request, const Head* head, int32_t cluster, const int16_t* models,
    const AxisSet* short_on_nodes,
) except -1 nogil:
    """Bind later queues to a head's reservation. Return False if earlier heads contest all that it is short of."""
    cdef int64_t requested[MAX_AXES]
    cdef int64_t available[MAX_AXES]
    cdef int32_t axis
    available_to(s, request, cluster, available)
    requested_by(s, request.demand, cluster, models, requested)
    cdef SharedReservation new = _next_shared(s, request.queue, head, cluster)
    cdef bint contests_more = new.earlier == NONE
    for axis in range(s.axes.count):
        if (requested[axis] > max(available[axis], 0) and not s.axes.is_cap[axis]) or has_axis(short_on_nodes, axis):
            contests_more |= not has_axis(&new.contested, axis)
            add_axis(&new.contested, axis)
    if not contests_more:
        return False
    new.spare = slab_extend(&s.reservations.vectors, s.axes.count)
    if models:
        memcpy(spare_at(s, new.spare), spare_at(s, head.spare_on_cluster), s.axes.count * sizeof(int64_t))
    else:
        spare_now(s, request.demand, cluster, NULL, spare_at(s, new.spare))
    _add_shared(s, &new)
    return True


cdef int _reserve_beside_lenders(
    Core* s, const PlacementRequest* request, const Head* head, const Choice* choice
) except -1 nogil:
    """If only a guarantee that is not lent stops a head, have all the lender's clusters drain of that resource.

    The head may need the amount that is kept, or the nodes on which it is kept whole.
    """
    cdef int64_t buffer[MAX_AXES]
    cdef const int64_t* quota = effective_remaining(s, request.queue, buffer)
    cdef const int64_t* available = available_on(s, choice.cluster)
    cdef FitView view = view_of(NOW, NONE)
    cdef SharedReservation new
    cdef AxisSet short
    cdef int32_t cluster, axis
    clear_axes(&short)
    if not fits_with_models(s, request.demand, choice.cluster, available, quota, &view, choice.models):
        return 0
    view.queue = request.queue
    refusing_lender(s, request.demand, choice.cluster, choice.models, &view, &short)
    if assigns_nodes(s, choice.cluster):
        pack_beside_lenders(s, request.demand, choice.cluster, choice.models, &view, &short)
    if not has_any_axis(&short):
        return 0
    # If it can start only within its own guarantee, its queue must stop using that, on whichever cluster.
    view.state = EMPTY | AS_BORROWER
    if not fits_in_detail(s, request.demand, choice.cluster, choice.models, &view):
        for axis in range(s.axes.count):
            if has_axis(&short, axis):
                spare_at(s, head.spare_quota)[axis] = 0
    for cluster in range(s.tables.clusters.used):
        if share_a_lender(s, cluster, choice.cluster):
            new = _next_shared(s, request.queue, head, cluster)
            new.spare = slab_extend(&s.reservations.vectors, s.axes.count)
            for axis in range(s.axes.count):
                spare_at(s, new.spare)[axis] = 0 if _counts_on_any(s, axis, &short) else UNLIMITED
            _add_shared(s, &new)
    return 0


cdef int64_t _choose_place(
    Core* s, const InternedDemand* demand, int32_t queue, Head* head, ClusterList usable, Choice* choice
) except? -1 nogil:
    """Choose the cluster, models and nodes that a head reserves. Return its shadow time, or NEVER."""
    cdef int64_t remaining_buffer[MAX_AXES]
    cdef int64_t quota_buffer[MAX_AXES]
    cdef const QueueState* q = queue_at(s, queue)
    cdef const int64_t* quota = effective_remaining(s, queue, remaining_buffer)
    cdef Slab* blocked = &s.scratch.blocked_clusters
    cdef int64_t shadow_us = NEVER
    cdef int32_t cluster
    # Where the head fits now, only another queue's reservation stops it. It does better to wait for another cluster.
    blocked.used = 0
    for cluster in usable.items[:usable.count]:
        if not fits(s, demand, cluster, available_on(s, cluster), quota, view_of(NOW, queue)):
            append_int(blocked, cluster)
    cdef ClusterList clusters = clusters_in(blocked) if blocked.used else usable
    head.waits_for_others = blocked.used == 0 and is_head_overdue(s, q, head)
    # A later head chooses among fewer clusters, which may be others in the next tick.
    cdef bint are_all_usable = clusters.count == (q.config.route.count if head.is_later else usable.count)
    # A strict head needs a shadow time only to choose among clusters, models or nodes.
    cdef bint has_choice = (
        clusters.count > 1 or demand.gpu_set_count or cluster_at(s, clusters.items[0]).tracks_nodes
        or (usable.count > 1 and is_head_overdue(s, q, head))
    )
    if head.mode == BACKFILL or has_choice:
        shadow_us = shadow_time(s, demand, queue, head, clusters, are_all_usable, choice)
    if shadow_us != NEVER:
        return shadow_us
    if head.short_of_quota:
        quota = effective_quota(s, queue, quota_buffer)
    if not choose_closest(s, demand, queue, quota, clusters, head.state.cluster, choice):
        choose_closest(s, demand, queue, quota, usable, head.state.cluster, choice)
    if assigns_nodes(s, choice.cluster):
        choose_closest_nodes(s, demand, choice)
    return NEVER


cdef inline bint trusts_predictions(const Core* s, const QueueState* q, const Head* head) noexcept nogil:
    """Predictions can be wrong. Once they have made a head late, only `max_runtime` is trusted."""
    return q.config.policy.uses_predictions and s.clock.now_us <= head.state.first_shadow_us


cdef int _set_backfill_window(Core* s, int32_t queue, Head* head, int32_t cluster, int64_t shadow_us) except -1 nogil:
    """Record the cluster that a head reserves, and by when work must end in order not to use its spare."""
    cdef QueueState* q = queue_at(s, queue)
    cdef HeadState* state = &head.state
    cdef int64_t until_us = shadow_us if head.mode == BACKFILL and shadow_us != NEVER else NO_TIME
    if state.cluster != cluster or (state.first_shadow_us == NO_TIME and until_us != NO_TIME):
        mark_quota_dirty(s, queue)
    state.cluster = cluster
    if state.first_shadow_us == NO_TIME:
        state.first_shadow_us = until_us
    head.window = BackfillWindow(until_us, trusts_predictions(s, q, head), queue)
    return 0


cdef int _add_head_vectors(Core* s, Head* head) except -1 nogil:
    head.spare_quota = slab_extend(&s.reservations.vectors, 3 * s.axes.count)
    head.spare_on_cluster, head.requested = head.spare_quota + s.axes.count, head.spare_quota + 2 * s.axes.count
    return 0


cdef int _set_spares(
    Core* s, const InternedDemand* demand, int32_t queue, Head* head, const Choice* choice
) except -1 nogil:
    cdef int64_t buffer[MAX_AXES]
    cdef const int64_t* remaining
    cdef int32_t axis
    _add_head_vectors(s, head)
    cdef int64_t* quota = spare_at(s, head.spare_quota)
    cdef int64_t* on_cluster = spare_at(s, head.spare_on_cluster)
    cdef int64_t* requested = spare_at(s, head.requested)
    requested_by(s, demand, choice.cluster, choice.models, requested)
    if head.window.until_us != NO_TIME:
        for axis in range(s.axes.count):
            quota[axis] = s.projection.shadow_quota[axis] - requested[axis]
            on_cluster[axis] = s.projection.shadow_available[axis] - requested[axis]
        return 0
    remaining = effective_remaining(s, queue, buffer)
    for axis in range(s.axes.count):
        quota[axis] = max(remaining[axis] - requested[axis], 0)
    spare_now(s, demand, choice.cluster, choice.models, on_cluster)
    if assigns_nodes(s, choice.cluster) and not head.reserves_everywhere:
        spare_beside_nodes(s, demand, choice, on_cluster)
    return 0


cdef int _reserve_cluster(
    Core* s, const PlacementRequest* request, const Head* head, int32_t cluster, const Choice* choice, bint may_share
) except -1 nogil:
    """Reserve the chosen models and nodes on a cluster, and more of both if the head reserves everywhere."""
    cdef AxisSet short_of
    cdef int32_t first = s.reservations.on_nodes.used
    cdef const int16_t* models = NULL
    if not head.reserves_everywhere:
        models = &choice.models[0]
    clear_axes(&short_of)
    if assigns_nodes(s, cluster) and not head.reserves_everywhere:
        reserve_chosen_nodes(s, request, head, choice, &short_of)
    elif assigns_nodes(s, cluster):
        reserve_extra_nodes(s, request, head, cluster, choice, &short_of)
    if may_share and _share_reservation(s, request, head, cluster, models, &short_of):
        share_node_reservations(s, first)
    return 0


cdef int _reserve_tenant_quotas(Core* s, int32_t queue) except -1 nogil:
    cdef int32_t tenant = tenant_of(s, queue)
    while tenant != NONE:
        if quota_at(s, tenant).reserved_by == NONE:
            quota_at(s, tenant).reserved_by = queue
        tenant = tenant_of(s, tenant)
    return append_int(&s.reservations.overdue_queues, queue)


cdef int reserve_for_head(Core* s, int32_t queue, Head* head, const UsableClusters* usable) except -1 nogil:
    cdef PlacementRequest request = request_for(s, action_at(s, head.action), HONOR_OTHERS)
    cdef bint overdue = is_head_overdue(s, queue_at(s, queue), head)
    cdef Choice choice
    cdef int32_t cluster
    # 1. Choose where the head will start, and find out when.
    begin_planned_choice(s, &choice)
    head.short_of_quota = usable.short_of_quota
    cdef int64_t shadow_us = _choose_place(s, request.demand, queue, head, usable.clusters, &choice)
    _set_backfill_window(s, queue, head, choice.cluster, shadow_us)
    head.reserves_everywhere = shadow_us == NEVER and overdue
    head.guarantor = lowest_guarantor(s, request.demand, choice.models, queue)
    # 2. Work out what it leaves to the rest of its queue. An overdue first head keeps its tenants' quotas too.
    _set_spares(s, request.demand, queue, head, &choice)
    if overdue and not head.is_later:
        _reserve_tenant_quotas(s, queue)
    # 3. Reserve its nodes, and bind the queues that are served later.
    cdef bint may_share = not usable.short_of_quota or (overdue and _is_short_of_capacity(s, &request, usable.clusters))
    if not head.reserves_everywhere:
        _reserve_cluster(s, &request, head, choice.cluster, &choice, may_share)
    else:
        for cluster in usable.clusters.items[:usable.clusters.count]:
            _reserve_cluster(s, &request, head, cluster, &choice, may_share)
    if overdue and s.tables.lending_groups.used and s.settings.gate == GATE_ENFORCE:
        _reserve_beside_lenders(s, &request, head, &choice)
    return 0


cdef void shrink_spares(Core* s, const PlacementRequest* request, const Choice* choice) noexcept nogil:
    """Take an action that has started out of the spare of each reservation whose window it outlasts."""
    cdef const Head* head = &queue_at(s, request.queue).head
    cdef const SharedReservation* reservation
    cdef int32_t at = cluster_at(s, choice.cluster).last_reservation
    while head:
        if head.mode != GREEDY and outlasts(request, &head.window):
            add_to_quota(s, spare_at(s, head.spare_quota), request.demand, choice.models, -1)
            if choice.cluster == head.state.cluster:
                add_to_cluster(spare_at(s, head.spare_on_cluster), request.demand, choice.models, -1)
        head = head.next
    while at != NONE:
        reservation = reservation_at(s, at)
        if outlasts(request, &reservation.window):
            add_to_cluster(spare_at(s, reservation.spare), request.demand, choice.models, -1)
        at = reservation.earlier
    if s.reservations.on_nodes.used:
        shrink_node_spares(s, request, choice)


cdef inline bint takes_heads_place(const Core* s, const Action* action) noexcept nogil:
    """Tell whether starting an action would leave its queue's head over a run cap."""
    cdef const QueueState* q = queue_at(s, action.queue)
    if not (q.config.has_run_caps or has_own_limit(s, action.run)) or q.head.mode == GREEDY:
        return False
    cdef const RunInQueue* run
    if action.run != NONE and action.run == action_at(s, q.head.action).run:
        run = run_at(s, action.run)
        return run.in_flight + 1 >= min(q.config.per_run_concurrency, run.concurrency)
    return (
        q.head.needs_run and eligibility_of_run(s, q, run_of(action)) == NEEDS_NEW_RUN
        and q.counts.runs + 1 >= q.config.run_concurrency
    )
