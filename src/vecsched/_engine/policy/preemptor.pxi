# An action that wants to evict others, at one place: what it is short of, whom it may evict, and whether it then fits.
#
# These are the rules of docs/sharing.md. `victims.pxi` searches for a set of victims that they allow. All of it runs in
# a projection in which whatever is stopping has already ended.


cdef struct Preemptor:
    const Action* action
    const InternedDemand* demand
    bint is_behind_head  # so it must honor its own queue's reservations
    bint is_within_queue  # its victims are of its own queue, so it must honor other queues' reservations
    Choice choice
    int64_t requested[MAX_AXES]
    AxisSet short_on_cluster  # in the cluster's totals, or because of what is not lent
    AxisSet short_anywhere  # those, and under the quota of any tenant
    AxisSet short_of_quota  # its own queue's, or that of any tenant
    # The next three have an item for each tenant above its queue, from the nearest, and a last one for NONE. Each
    # applies to the victims for whose queue that tenant is the lowest that is above both.
    int32_t tenants[MAX_TENANT_DEPTH + 1]
    AxisSet would_borrow[MAX_TENANT_DEPTH + 1]
    AxisSet short_under_tenant[MAX_TENANT_DEPTH + 1]  # under that tenant's quota, or the quota of one above it
    int32_t level_count


cdef void set_place(Core* s, Preemptor* p, int32_t cluster, const int16_t* models) noexcept nogil:
    """Choose a cluster and GPU models, and work out what the action would borrow with those."""
    cdef int32_t tenant = p.action.queue
    begin_planned_choice(s, &p.choice)
    p.choice.cluster, p.level_count = cluster, 0
    memcpy(p.choice.models, models, p.demand.gpu_set_count * sizeof(int16_t))
    requested_by(s, p.demand, cluster, models, p.requested)
    while tenant != NONE:
        p.tenants[p.level_count] = tenant = tenant_of(s, tenant)
        borrowed_axes(s, p.demand, models, p.action.queue, tenant, IF_STARTED_LATER, &p.would_borrow[p.level_count])
        p.level_count += 1


cdef inline int64_t quota_lacking(
    const Core* s, const Preemptor* p, int32_t quota_id, int32_t axis, int32_t state
) noexcept nogil:
    cdef int64_t leaving = row_of(s, s.projection.leaving, quota_id)[axis] if state & PROJECTED else 0
    return p.requested[axis] - remaining_of(s, quota_id)[axis] - leaving if p.requested[axis] else 0


cdef void find_shortages(Core* s, Preemptor* p, int32_t state) noexcept nogil:
    """Work out what the action lacks in total, in the projection with FUTURE or at present with NOW."""
    cdef int32_t axis, level, cluster = p.choice.cluster
    cdef const int64_t* available = projected_on(s, cluster) if state & PROJECTED else available_on(s, cluster)
    cdef FitView view = view_of(state, p.action.queue)
    cdef int64_t lacking_in_models = 0
    clear_axes(&p.short_on_cluster)
    for axis in range(s.axes.count):
        if p.requested[axis] > max(available[axis], 0) and axis != GPU and not s.axes.is_cap[axis]:
            add_axis(&p.short_on_cluster, axis)
            lacking_in_models += (p.requested[axis] - available[axis]) * s.axes.is_model[axis]
    # It is short of GPUs of any model only if getting its own models would not be enough.
    if p.requested[GPU] and p.requested[GPU] - available[GPU] > lacking_in_models:
        add_axis(&p.short_on_cluster, GPU)
    refusing_lender(s, p.demand, cluster, p.choice.models, &view, &p.short_on_cluster)
    clear_axes(&p.short_under_tenant[p.level_count - 1])
    for level in range(p.level_count - 2, -1, -1):
        p.short_under_tenant[level] = p.short_under_tenant[level + 1]
        for axis in range(s.axes.count):
            if quota_lacking(s, p, p.tenants[level], axis, state) > 0:
                add_axis(&p.short_under_tenant[level], axis)
    p.short_anywhere = p.short_of_quota = p.short_under_tenant[0]
    for axis in range(s.axes.count if p.is_within_queue else 0):
        if quota_lacking(s, p, p.action.queue, axis, state) > 0:
            add_axis(&p.short_of_quota, axis)
    add_axes(&p.short_anywhere, &p.short_on_cluster)


cdef inline void add_lacking_on_node(
    const Core* s, int32_t node_id, const int64_t* needed, int32_t state, AxisSet* out
) noexcept nogil:
    cdef const int64_t* freed = row_of(s, s.projection.node_freed, node_id)
    cdef int32_t axis
    for axis in range(s.axes.count):
        if needed[axis] > max(available_on_node(s, node_id)[axis] + (freed[axis] if state & PROJECTED else 0), 0):
            add_axis(out, node_at(s, node_id).model if axis == GPU else axis)


cdef inline void lacking_on(const Core* s, int32_t node_id, const int64_t* needed, int64_t* out) noexcept nogil:
    """Write by how much the projection leaves a node short of what is needed. `out` may be `needed` itself."""
    cdef const int64_t* freed = row_of(s, s.projection.node_freed, node_id)
    cdef int32_t axis
    for axis in range(s.axes.count):
        out[axis] = needed[axis] - available_on_node(s, node_id)[axis] - freed[axis] if needed[axis] else 0


cdef void find_shortages_on_nodes(Core* s, const Preemptor* p, int32_t state, AxisSet* out) noexcept nogil:
    """Write what the action lacks on the nodes that have been chosen for it."""
    cdef PodAssignment assignment
    clear_axes(out)
    add_needed(s, p.demand, &p.choice, 1)
    for assignment in assignments_in(p.choice.assignments)[:p.choice.assignments.used]:
        add_lacking_on_node(s, assignment.node, needed_on(s, assignment.node), state, out)
    add_needed(s, p.demand, &p.choice, -1)


cdef inline int32_t level_of(const Core* s, const Preemptor* p, const Action* victim) noexcept nogil:
    cdef int32_t level = 0
    while p.tenants[level] != NONE and not is_under(s, victim.queue, p.tenants[level]):
        level += 1
    return level


cdef inline bint is_entitled(const Preemptor* p, int32_t level, const AxisSet* short_on_nodes) noexcept nogil:
    cdef const AxisSet* borrowed = &p.would_borrow[level]
    return not (share_an_axis(borrowed, &p.short_anywhere) or share_an_axis(borrowed, short_on_nodes))


cdef inline bint has_lower_priority(const Core* s, const Action* victim, const Preemptor* p) noexcept nogil:
    return queue_at(s, victim.queue).config.priority < queue_at(s, p.action.queue).config.priority


cdef inline int32_t _lowest_above_both(const Core* s, const Preemptor* p, const Action* victim) noexcept nogil:
    """Return the queue or tenant from which on no guarantee protects a victim from the action, or NONE."""
    return victim.queue if p.is_within_queue else p.tenants[level_of(s, p, victim)]


cdef inline void find_unprotected(const Core* s, const Preemptor* p, const Action* victim, AxisSet* out) noexcept nogil:
    """Write what a victim borrows. Within its own queue, that is all that it holds."""
    borrowed_axes(
        s, demand_of(s, victim), models_of(victim), victim.queue, _lowest_above_both(s, p, victim), IN_FLIGHT, out
    )


cdef bint may_evict(
    const Core* s, const Preemptor* p, const Action* victim, const AxisSet* short_on_nodes
) noexcept nogil:
    """Tell whether a victim borrows something that the action is short of, and the action has a right to it."""
    cdef AxisSet borrowed
    cdef int32_t level = level_of(s, p, victim)
    if not (p.is_within_queue or has_lower_priority(s, victim, p) or is_entitled(p, level, short_on_nodes)):
        return False
    find_unprotected(s, p, victim, &borrowed)
    if share_an_axis(&borrowed, &p.short_of_quota if p.is_within_queue else &p.short_under_tenant[level]):
        return True
    return victim.cluster == p.choice.cluster and (
        share_an_axis(&borrowed, &p.short_on_cluster) or share_an_axis(&borrowed, short_on_nodes)
    )


cdef inline bint is_harmless(const Core* s, const Preemptor* p, const Action* victim) noexcept nogil:
    """Tell whether losing a victim leaves its queue, and its tenants, their guarantees."""
    return not loss_breaks_guarantee(s, victim, _lowest_above_both(s, p, victim))


cdef int32_t guarantor_against(
    const Core* s, const Preemptor* p, const Action* victim, const AxisSet* short_on_nodes
) noexcept nogil:
    """Return the queue or the lowest tenant whose guarantee entitles the action to evict a victim, or NONE."""
    cdef int32_t level
    if p.is_within_queue:
        return NONE
    for level in range(level_of(s, p, victim) + 1):
        if is_entitled(p, level, short_on_nodes):
            return p.tenants[level - 1] if level else p.action.queue
    return NONE


cdef bint lower_to_own_spares(
    Core* s, const PlacementRequest* request, int32_t cluster, int64_t* available, int64_t* quota
) noexcept nogil:
    """Leave an action behind a head only the spare of what that head needs. Return False if it may not pass at all."""
    cdef int64_t spare[MAX_AXES]
    cdef const Head* head = &queue_at(s, request.queue).head
    cdef const int64_t* needed
    cdef int32_t axis
    while head:
        if honors_head(s, request, request.queue, head):
            if closes_cluster(s, request.queue, head, cluster):
                return False
            needed = spare_at(s, head.requested)
            if outlasts(request, &head.window):
                for axis in range(s.reservations.axis_count):
                    quota[axis] = min(quota[axis], spare_at(s, head.spare_quota)[axis]) if needed[axis] else quota[axis]
            if own_spare(s, request, head, cluster, spare):
                # What the victims free of anything else is of no use to the head. Its models stand for the GPU total.
                for axis in range(s.reservations.axis_count):
                    if needed[axis] and axis != GPU:
                        available[axis] = min(available[axis], spare[axis])
        head = head.next
    return True


cdef inline PlacementRequest delayed_request(const Core* s, const Preemptor* p, int64_t grace_us) noexcept nogil:
    cdef PlacementRequest request = request_for(s, p.action, HONOR_OWN if p.is_behind_head else HONOR_NONE)
    if p.is_within_queue:
        set_honor(&request, request.honor | HONOR_OTHERS | AFTER_EVICTIONS)
        request.models = &p.choice.models[0]
    request.end_us = later_by(grace_us, request.end_us)
    request.predicted_end_us = later_by(grace_us, request.predicted_end_us)
    return request


cdef bint fits_after_evictions(Core* s, Preemptor* p, int64_t grace_us) noexcept nogil:
    """Tell whether the action fits its place in the projection once a grace period is over, and choose its nodes."""
    cdef int64_t available[MAX_AXES]
    cdef int64_t quota[MAX_AXES]
    cdef PlacementRequest request = delayed_request(s, p, grace_us)
    cdef FitView view = view_for(s, &request, p.choice.assignments)
    view.state, p.choice.assignments.used = FUTURE, 0
    memcpy(available, projected_on(s, p.choice.cluster), s.axes.count * sizeof(int64_t))
    memcpy(quota, s.projection.quota_remaining, s.axes.count * sizeof(int64_t))
    if request.honor and not lower_to_own_spares(s, &request, p.choice.cluster, available, quota):
        return False
    if request.honor & HONOR_OTHERS:
        lower_to_others_spares(s, &request, p.choice.cluster, available, quota)
    return fits_with_models(s, p.demand, p.choice.cluster, available, quota, &view, p.choice.models)
