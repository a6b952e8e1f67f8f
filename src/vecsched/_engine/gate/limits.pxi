# What reservations leave of a cluster, a node and a quota to one request.
#
# A reservation enters the test of fit only as smaller amounts: its *spare*, which is what the head will not need.
# The functions here return those amounts, and change nothing.

cdef inline void set_honor(PlacementRequest* request, int32_t honor) noexcept nogil:
    request.honor = HONOR_NONE if request.is_exempt else honor


cdef inline void set_end(PlacementRequest* request, int64_t end_us) noexcept nogil:
    request.end_us = request.predicted_end_us = end_us


cdef inline PlacementRequest request_for(const Core* s, const Action* action, int32_t honor) noexcept nogil:
    cdef PlacementRequest request
    request.demand, request.queue, request.order = demand_of(s, action), action.queue, queue_order(action)
    request.only_cluster, request.is_exempt, request.models = NONE, is_exempt(s, action), NULL
    request.is_self_predicted = action.flags & SELF_PREDICTED != 0
    set_honor(&request, honor)
    # An environment's replicas outlive the action that brings them.
    if request.demand.environment == NONE:
        request.end_us = later_by(s.clock.now_us, action.max_runtime_us)
        request.predicted_end_us = later_by(s.clock.now_us, action.predicted_us)
    else:
        set_end(&request, NEVER)
    return request


cdef inline bint outlasts(const PlacementRequest* request, const BackfillWindow* window) noexcept nogil:
    cdef bint by_prediction = window.by_prediction and (window.queue == request.queue or not request.is_self_predicted)
    return (request.predicted_end_us if by_prediction else request.end_us) > window.until_us


cdef inline bint honors_head(
    const Core* s, const PlacementRequest* request, int32_t holder, const Head* head
) noexcept nogil:
    """Tell whether a request is bound by a head of the queue `holder`."""
    if head.mode == GREEDY:
        return False  # it reserves nothing, or has left since the tick
    if holder == request.queue:
        return request.honor & HONOR_OWN and (
            not head.is_later or goes_before(queue_order(action_at(s, head.action)), request.order)
        )
    if request.honor & HONOR_IN_ORDER and is_served_before(s, request.queue, holder):
        return False
    if not request.honor & HONOR_OTHERS:
        return False
    return queue_at(s, holder).config.priority >= queue_at(s, request.queue).config.priority


cdef inline bint honors_first_head(const Core* s, const PlacementRequest* request, int32_t holder) noexcept nogil:
    return honors_head(s, request, holder, &queue_at(s, holder).head)


cdef inline const Head* head_of_shared(const Core* s, const SharedReservation* reservation) noexcept nogil:
    return head_of_reservation(s, reservation.queue, reservation.later_head)


cdef inline bint binds(
    const Core* s, const SharedReservation* reservation, const PlacementRequest* request
) noexcept nogil:
    if not outlasts(request, &reservation.window):
        return False
    return honors_head(s, request, reservation.queue, head_of_shared(s, reservation))


cdef inline bint may_pass_by_guarantee(const Core* s, int32_t queue) noexcept nogil:
    return queue_at(s, queue).config.preempts or quota_at(s, queue).lend != LEND_ANY


cdef inline bint _passes_by_guarantee(
    const Core* s, const PlacementRequest* request, int32_t holder, const Head* head, AxisSet* borrowed
) noexcept nogil:
    """Tell whether another queue's head binds a request only on what that would borrow, and if so write those axes."""
    if request.models == NULL or holder == request.queue:
        return False
    # Otherwise the work behind a head could keep up the very reservation that stops that head, and starve it.
    if queue_at(s, request.queue).head.waits_for_others and honors_first_head(s, request, request.queue):
        return False
    cdef bint head_would_borrow = head.guarantor == NONE or is_under(s, request.queue, head.guarantor)
    cdef int32_t tenant = tenant_of(s, request.queue)  # what a queue does not lend is only its own guarantee
    if head_would_borrow and queue_at(s, request.queue).config.preempts:
        tenant = common_tenant(s, request.queue, holder)
    elif quota_at(s, request.queue).lend == LEND_ANY:
        return False
    cdef int32_t basis = IF_STARTED_LATER if request.honor & AFTER_EVICTIONS else IF_STARTED
    borrowed_axes(s, request.demand, request.models, request.queue, tenant, basis, borrowed)
    return True


cdef inline void lower_to_spare(const Core* s, int64_t* vector, int32_t spare) noexcept nogil:
    lower_to(vector, spare_at(s, spare), s.reservations.axis_count)


cdef inline void _lower_for_head(
    const Core* s, const PlacementRequest* request, int32_t holder, const Head* head, const int64_t* spare,
    int64_t* vector,
) noexcept nogil:
    cdef AxisSet borrowed
    cdef int32_t axis
    if not _passes_by_guarantee(s, request, holder, head, &borrowed):
        lower_to(vector, spare, s.reservations.axis_count)
        return
    for axis in range(s.reservations.axis_count):
        if has_axis(&borrowed, axis):
            vector[axis] = min(vector[axis], spare[axis])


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


cdef inline bint closes_cluster(Core* s, int32_t queue, const Head* head, int32_t cluster) noexcept nogil:
    """Tell whether a head keeps the actions behind it off a cluster altogether."""
    if head.mode != STRICT:
        return False
    return head.short_of_quota or could_use(s, demand_of(s, action_at(s, head.action)), queue, cluster)


cdef inline bint _passes_strict_head(const PlacementRequest* request, const Head* head) noexcept nogil:
    return request.honor & AS_LATER_HEAD and not head.short_of_quota


cdef inline bint own_spare(
    Core* s, const PlacementRequest* request, const Head* head, int32_t cluster, int64_t* out
) noexcept nogil:
    """Write what a head leaves of a cluster to a request behind it. Return False if it leaves all."""
    cdef const InternedDemand* demand = demand_of(s, action_at(s, head.action))
    if head.mode != BACKFILL and not _passes_strict_head(request, head):
        return False
    if head.reserves_everywhere and could_use(s, demand, request.queue, cluster):
        spare_now(s, demand, cluster, NULL, out)
    elif cluster == head.state.cluster and outlasts(request, &head.window):
        memcpy(out, spare_at(s, head.spare_on_cluster), s.reservations.axis_count * sizeof(int64_t))
    else:
        return False
    return True


cdef const int64_t* available_to(
    Core* s, const PlacementRequest* request, int32_t cluster, int64_t* out
) noexcept nogil:
    """Return, in `out`, what a request may take of a cluster. Return NULL if a strict head closes it."""
    cdef int64_t spare[MAX_AXES]
    cdef const Head* head = &queue_at(s, request.queue).head
    cdef const SharedReservation* shared
    cdef int32_t at = cluster_at(s, cluster).last_reservation
    memcpy(out, available_on(s, cluster), s.axes.count * sizeof(int64_t))
    while head:
        if honors_head(s, request, request.queue, head):
            if closes_cluster(s, request.queue, head, cluster) and not _passes_strict_head(request, head):
                return NULL
            if own_spare(s, request, head, cluster, spare):
                lower_to(out, spare, s.reservations.axis_count)
        head = head.next
    while at != NONE:
        shared, at = reservation_at(s, at), reservation_at(s, at).earlier
        if binds(s, shared, request):
            _lower_for_head(s, request, shared.queue, head_of_shared(s, shared), spare_at(s, shared.spare), out)
    return out


cdef inline bint _tenant_binds(const Core* s, const PlacementRequest* request, int32_t tenant) noexcept nogil:
    cdef int32_t holder = quota_at(s, tenant).reserved_by
    return holder != NONE and holder != request.queue and honors_first_head(s, request, holder)


cdef int32_t tenant_reserver(const Core* s, const PlacementRequest* request) noexcept nogil:
    """Return another queue whose head keeps the quota of a tenant from the request, or NONE."""
    cdef int32_t tenant = tenant_of(s, request.queue)
    while tenant != NONE and not _tenant_binds(s, request, tenant):
        tenant = tenant_of(s, tenant)
    return NONE if tenant == NONE else quota_at(s, tenant).reserved_by


cdef void _lower_for_tenant(
    const Core* s, const PlacementRequest* request, int32_t tenant, int64_t* quota
) noexcept nogil:
    cdef int64_t spare[MAX_AXES]
    cdef int32_t axis, holder = quota_at(s, tenant).reserved_by
    cdef const Head* head = &queue_at(s, holder).head
    for axis in range(s.reservations.axis_count):
        spare[axis] = max(remaining_of(s, tenant)[axis] - spare_at(s, head.requested)[axis], 0)
    _lower_for_head(s, request, holder, head, spare, quota)


cdef inline const int64_t* quota_available_to(
    const Core* s, const PlacementRequest* request, int64_t* out
) noexcept nogil:
    """Return what a request may take of its queue's quota and its ancestors'. The result may be in `out`."""
    cdef const Head* head = &queue_at(s, request.queue).head
    cdef const int64_t* remaining = effective_remaining(s, request.queue, out)
    cdef int32_t tenant = tenant_of(s, request.queue)
    while head:
        if honors_head(s, request, request.queue, head) and outlasts(request, &head.window):
            memmove(out, remaining, s.axes.count * sizeof(int64_t))
            lower_to_spare(s, out, head.spare_quota)
            remaining = out
        head = head.next
    while tenant != NONE:  # under a tenant, `remaining` is already in `out`
        if _tenant_binds(s, request, tenant):
            _lower_for_tenant(s, request, tenant, out)
        tenant = tenant_of(s, tenant)
    return remaining


cdef inline void _lower_where_needed(
    const Core* s, const Head* head, const int64_t* limits, bint is_quota, int64_t* vector
) noexcept nogil:
    """Lower a vector on the axes that a head needs. On a cluster, its models stand for the GPU total."""
    cdef int32_t axis
    for axis in range(s.reservations.axis_count):
        if spare_at(s, head.requested)[axis] and (is_quota or axis != GPU):
            vector[axis] = min(vector[axis], limits[axis])


cdef void lower_to_others_spares(
    const Core* s, const PlacementRequest* request, int32_t cluster, int64_t* available, int64_t* quota
) noexcept nogil:
    """Leave a request that is to evict only the spare of what other queues' heads need, whatever its victims free."""
    cdef int64_t limits[MAX_AXES]
    cdef const SharedReservation* shared
    cdef int32_t at = cluster_at(s, cluster).last_reservation, tenant = tenant_of(s, request.queue)
    while at != NONE:
        shared, at = reservation_at(s, at), reservation_at(s, at).earlier
        if shared.queue != request.queue and binds(s, shared, request):
            memcpy(limits, available, s.axes.count * sizeof(int64_t))
            _lower_for_head(s, request, shared.queue, head_of_shared(s, shared), spare_at(s, shared.spare), limits)
            _lower_where_needed(s, head_of_shared(s, shared), limits, False, available)
    while tenant != NONE:
        if _tenant_binds(s, request, tenant):
            memcpy(limits, quota, s.axes.count * sizeof(int64_t))
            _lower_for_tenant(s, request, tenant, limits)
            _lower_where_needed(s, &queue_at(s, quota_at(s, tenant).reserved_by).head, limits, True, quota)
        tenant = tenant_of(s, tenant)


cdef inline int32_t next_on_node(const Core* s, int32_t node_id, int32_t queue, int32_t after) noexcept nogil:
    """Go through the reservations on a node that concern a queue: the shared ones, and then the rest of its own.

    Hundreds of heads may reserve the same node, each for its own queue alone, so those must not be visited.
    """
    cdef const NodeReservation* last = NULL if after == NONE else node_reservation_at(s, after)
    cdef int32_t at
    if last and not last.is_shared:
        at = last.earlier
    else:
        at = last.earlier_shared if last else node_at(s, node_id).last_shared
        if at != NONE:
            return at
        at = node_at(s, node_id).last_reservation if may_have_own_reservation(queue_at(s, queue)) else NONE
    while at >= queue_at(s, queue).first_node_reservation:
        if node_reservation_at(s, at).queue == queue and not node_reservation_at(s, at).is_shared:
            return at
        at = node_reservation_at(s, at).earlier
    return NONE


cdef inline bint uses_node_spare(
    const Core* s, const NodeReservation* reservation, const PlacementRequest* request
) noexcept nogil:
    return outlasts(request, &head_of_reservation(s, reservation.queue, reservation.later_head).window)


cdef void lower_to_node_spares(
    const Core* s, const void* context, int32_t node_id, const PodSetPlan* plan, int64_t* amounts
) noexcept nogil:
    """A `NodeAdjuster` that leaves a request only the spare of each reservation on the node that binds it."""
    cdef const PlacementRequest* request = <const PlacementRequest*>context
    cdef const NodeReservation* reservation
    cdef const Head* head
    cdef AxisSet borrowed
    cdef int64_t axis
    cdef int32_t i, at = next_on_node(s, node_id, request.queue, NONE)
    cdef bint binds_all
    while at != NONE:
        reservation = node_reservation_at(s, at)
        head = head_of_reservation(s, reservation.queue, reservation.later_head)
        at = next_on_node(s, node_id, request.queue, at)
        if not (uses_node_spare(s, reservation, request) and honors_head(s, request, reservation.queue, head)):
            continue
        binds_all = not _passes_by_guarantee(s, request, reservation.queue, head, &borrowed)
        for i in range(plan.request_count):
            axis = plan.requests[i].axis
            if axis < s.reservations.axis_count and (binds_all or has_axis(&borrowed, axis)):
                amounts[i] = min(amounts[i], spare_at(s, reservation.spare)[axis])


cdef inline FitView view_for(const Core* s, const PlacementRequest* request, Slab* out) noexcept nogil:
    cdef FitView view = view_of(NOW, request.queue, out)
    if request.honor and s.reservations.on_nodes.used:
        view.adjust, view.context = lower_to_node_spares, request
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
    cdef bint has_own_head = request.honor & HONOR_OWN and may_have_own_reservation(queue_at(s, request.queue))
    if has_own_head or (request.honor and c.last_reservation != NONE):
        if not has_total(available, request.demand, predicate):
            return False
        available = available_to(s, request, cluster, buffer)
        if available == NULL:
            return False
    return fits_cluster(s, request.demand, predicate, cluster, available, quota, available_on(s, cluster), view, models)
