# What reservations leave of a cluster, a node and a quota to one request.
#
# A reservation enters the test of fit only as smaller amounts: its *spare*, which is what the head will not need.
# The functions here return those amounts, and change nothing.

cdef inline void set_honor(PlacementRequest* request, int32_t honor) noexcept nogil:
    request.honor = HONOR_NONE if request.is_exempt else honor


cdef inline void set_end(PlacementRequest* request, int64_t end_us) noexcept nogil:
    request.end_us = request.predicted_end_us = end_us


cdef inline void set_demand(const Core* s, PlacementRequest* request, const InternedDemand* demand) noexcept nogil:
    request.demand = demand
    request.uses_unlent_guarantee = (
        s.tables.lending_groups.used and quota_at(s, request.queue).lend != LEND_ANY
        and fits_guarantee(s, demand, request.queue)
    )


cdef inline PlacementRequest request_for(const Core* s, const Action* action, int32_t honor) noexcept nogil:
    cdef PlacementRequest request = PlacementRequest(
        NULL, action.queue, HONOR_NONE, NONE, is_exempt(s, action), False, NEVER, NEVER
    )
    set_demand(s, &request, demand_of(s, action))
    set_honor(&request, honor)
    # An environment's replicas outlive the action that brings them.
    if request.demand.environment == NONE:
        request.end_us = later_by(s.clock.now_us, action.max_runtime_us)
        request.predicted_end_us = later_by(s.clock.now_us, action.predicted_us)
    return request


cdef inline bint outlasts(const PlacementRequest* request, const BackfillWindow* window) noexcept nogil:
    return (request.predicted_end_us if window.by_prediction else request.end_us) > window.until_us


cdef inline bint honors_head_of(const Core* s, const PlacementRequest* request, int32_t holder) noexcept nogil:
    if queue_at(s, holder).head.mode == GREEDY:
        return False  # its head has left since the tick
    if holder == request.queue:
        return request.honor & HONOR_OWN
    if request.honor & HONOR_IN_ORDER and is_served_before(s, request.queue, holder):
        return False
    if not request.honor & HONOR_OTHERS:
        return False
    return queue_at(s, holder).config.priority >= queue_at(s, request.queue).config.priority


cdef inline bint binds(
    const Core* s, const SharedReservation* reservation, const PlacementRequest* request
) noexcept nogil:
    if request.uses_unlent_guarantee and reservation.queue != request.queue:
        return False
    return outlasts(request, &reservation.window) and honors_head_of(s, request, reservation.queue)


cdef inline void lower_to_spare(const Core* s, int64_t* vector, int32_t spare) noexcept nogil:
    lower_to(vector, spare_at(s, spare), s.reservations.axis_count)


cdef void requested_by(
    const Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, int64_t* out
) noexcept nogil:
    """Write the vector that a demand needs. Without `models`, its GPUs count for every model that it could get."""
    cdef const int32_t* choices = active_predicate(s, demand).table
    cdef int32_t i, model
    memset(out, 0, s.axes.count * sizeof(int64_t))
    if s.settings.gate != GATE_ENFORCE:
        out[SLOTS] = 1
    elif models:
        add_to_quota(s, out, demand, models, 1)
    else:
        add_total(out, demand, 1)
        choices += choices[cluster_at(s, cluster).kind]
        for i in range(demand.gpu_set_count):
            for model in choices[1:choices[0] + 1]:
                out[model] += demand.gpus[i]
            choices += choices[0] + 1


cdef void spare_now(
    const Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, int64_t* out
) noexcept nogil:
    """Write what a cluster has available now beyond what a head needs."""
    cdef int64_t requested[MAX_AXES]
    cdef const int64_t* available = available_on(s, cluster)
    cdef int64_t kept_gpus = 0
    cdef int32_t axis
    requested_by(s, demand, cluster, models, requested)
    for axis in range(s.axes.count):
        out[axis] = max(available[axis] - requested[axis], 0)
        if s.axes.is_model[axis]:
            kept_gpus += min(requested[axis], max(available[axis], 0))
    # GPUs of other models are spare: what the head still lacks of its own model will add to the total when it comes.
    out[GPU] = max(available[GPU] - kept_gpus, 0)


cdef const int64_t* available_to(
    Core* s, const PlacementRequest* request, int32_t cluster, int64_t* out
) noexcept nogil:
    """Return, in `out`, what a request may take of a cluster. Return NULL if a strict head closes it."""
    cdef const Head* head = &queue_at(s, request.queue).head
    cdef int32_t mode = head.mode if request.honor & HONOR_OWN else GREEDY
    cdef int32_t at = cluster_at(s, cluster).last_reservation
    cdef bint is_kept = False
    if mode == STRICT or (mode == BACKFILL and head.reserves_everywhere):
        is_kept = could_use(s, demand_of(s, action_at(s, head.action)), request.queue, cluster)
    if mode == STRICT and (is_kept or head.short_of_quota):
        return NULL
    if is_kept:
        spare_now(s, demand_of(s, action_at(s, head.action)), cluster, NULL, out)
    else:
        memcpy(out, available_on(s, cluster), s.axes.count * sizeof(int64_t))
        if mode == BACKFILL and cluster == head.state.cluster and outlasts(request, &head.window):
            lower_to_spare(s, out, head.spare_on_cluster)
    while at != NONE:
        if binds(s, reservation_at(s, at), request):
            lower_to_spare(s, out, reservation_at(s, at).spare)
        at = reservation_at(s, at).earlier
    return out


cdef inline bint _tenant_binds(const Core* s, const PlacementRequest* request, int32_t tenant) noexcept nogil:
    cdef int32_t holder = quota_at(s, tenant).reserved_by
    return holder != NONE and holder != request.queue and honors_head_of(s, request, holder)


cdef int32_t tenant_reserver(const Core* s, const PlacementRequest* request) noexcept nogil:
    """Return another queue whose head keeps the quota of a tenant from the request, or NONE."""
    cdef int32_t tenant = tenant_of(s, request.queue)
    while tenant != NONE and not _tenant_binds(s, request, tenant):
        tenant = tenant_of(s, tenant)
    return NONE if tenant == NONE else quota_at(s, tenant).reserved_by


cdef inline const int64_t* quota_available_to(
    const Core* s, const PlacementRequest* request, int64_t* out
) noexcept nogil:
    """Return what a request may take of its queue's quota and its ancestors'. The result may be in `out`."""
    cdef const Head* head = &queue_at(s, request.queue).head
    cdef const int64_t* remaining = effective_remaining(s, request.queue, out)
    cdef const int64_t* requested
    cdef int32_t axis, tenant = tenant_of(s, request.queue)
    if request.honor & HONOR_OWN and head.mode != GREEDY and outlasts(request, &head.window):
        memmove(out, remaining, s.axes.count * sizeof(int64_t))
        lower_to_spare(s, out, head.spare_quota)
        remaining = out
    while tenant != NONE:  # under a tenant, `remaining` is already in `out`
        if _tenant_binds(s, request, tenant):
            requested = spare_at(s, queue_at(s, quota_at(s, tenant).reserved_by).head.requested)
            for axis in range(s.reservations.axis_count):
                out[axis] = min(out[axis], max(remaining_of(s, tenant)[axis] - requested[axis], 0))
        tenant = tenant_of(s, tenant)
    return remaining


cdef inline bint uses_node_spare(
    const Core* s, const NodeReservation* reservation, const PlacementRequest* request
) noexcept nogil:
    if not (reservation.is_shared or reservation.queue == request.queue):
        return False
    return outlasts(request, &queue_at(s, reservation.queue).head.window)


cdef void _lower_to_node_spares(
    const Core* s, const void* context, int32_t node_id, const PodSetPlan* plan, int64_t* amounts
) noexcept nogil:
    """A `NodeAdjuster` that leaves a request only the spare of each reservation on the node that binds it."""
    cdef const PlacementRequest* request = <const PlacementRequest*>context
    cdef const NodeReservation* reservation
    cdef int32_t i, at = node_at(s, node_id).last_reservation
    while at != NONE:
        reservation = node_reservation_at(s, at)
        at = reservation.earlier
        if request.uses_unlent_guarantee and reservation.queue != request.queue:
            continue
        if not (uses_node_spare(s, reservation, request) and honors_head_of(s, request, reservation.queue)):
            continue
        for i in range(plan.request_count):
            if plan.requests[i].axis < s.reservations.axis_count:
                amounts[i] = min(amounts[i], spare_at(s, reservation.spare)[plan.requests[i].axis])


cdef inline FitView view_for(const Core* s, const PlacementRequest* request, Slab* out) noexcept nogil:
    cdef FitView view = view_of(NOW, request.queue, out)
    if request.honor and s.reservations.on_nodes.used:
        view.adjust, view.context = _lower_to_node_spares, request
    return view


cdef inline bint admits(
    Core* s, const PlacementRequest* request, const FitPredicate* predicate, int32_t cluster, const int64_t* quota,
    const FitView* view, int16_t* models,
) noexcept nogil:
    """Tell whether a request whose total fits `quota` may start on one cluster of its queue."""
    cdef int64_t buffer[MAX_AXES]
    cdef const ClusterState* c = cluster_at(s, cluster)
    cdef const int64_t* available = available_on(s, cluster)
    if not c.healthy or is_barred_from(request.demand, cluster):
        return False
    cdef bint has_own_head = request.honor & HONOR_OWN and queue_at(s, request.queue).head.mode != GREEDY
    if has_own_head or (request.honor and c.last_reservation != NONE):
        if not has_total(available, request.demand, predicate):
            return False
        available = available_to(s, request, cluster, buffer)
        if available == NULL:
            return False
    return fits_cluster(s, request.demand, predicate, cluster, available, quota, available_on(s, cluster), view, models)
