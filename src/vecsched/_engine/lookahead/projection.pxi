# The projection: the fleet as it will be once some of the work in flight has ended.
#
# It starts as a copy of what the clusters have available, and of what remains of one queue's quota. Work is then
# ended in it, either in the order of expected ends, which gives a shadow time, or by choice, which tests a set of
# victims. Nodes and other quotas are not copied: what has ended is kept in matrices that are otherwise zero.
#
# Invariant: the ledger is never changed. There is one projection at a time, and it lasts until the next begins.

cdef inline int64_t* _projected_row(Core* s, int32_t cluster) noexcept nogil:
    return writable_row(s, longs(&s.projection.available), cluster)


cdef inline int visit_end(Core* s, int64_t heap, int64_t at) except -1 nogil:
    """Add a position in one of the two heaps of ends to the frontier. That reads them in order, unchanged."""
    if at < s.projection.ends[heap].size:
        heap_push(&s.projection.frontier, s.projection.ends[heap].entries[at].key, heap, <int32_t>at)
    return 0


cdef void clear_projection(Core* s) noexcept nogil:
    cdef int32_t i
    for i in ints(&s.projection.changed_nodes)[:s.projection.changed_nodes.used]:
        memset(writable_row(s, s.projection.node_freed, i), 0, s.axes.stride * sizeof(int64_t))
        node_at(s, i).is_projected = False
        cluster_at(s, node_at(s, i).cluster).projected_stamp = 0
    for i in ints(&s.projection.changed_quotas)[:s.projection.changed_quotas.used]:
        memset(writable_row(s, s.projection.leaving, i), 0, s.axes.stride * sizeof(int64_t))
        quota_at(s, i).is_projected = False
    s.projection.changed_nodes.used = s.projection.changed_quotas.used = 0
    s.projection.stopping_tick, s.projection.version = 0, s.projection.version + 1
    s.projection.counted_demand, s.projection.epoch = NULL, s.projection.epoch + 1
    s.projection.fleet_state = FUTURE


cdef void update_projected_quota(Core* s) noexcept nogil:
    cdef int64_t* least = s.projection.quota_remaining
    cdef int32_t axis, quota_id = s.projection.queue
    for axis in range(s.axes.count):
        least[axis] = INT64_MAX
    while quota_id != NONE:
        for axis in range(s.axes.count):
            least[axis] = min(
                least[axis], remaining_of(s, quota_id)[axis] + row_of(s, s.projection.leaving, quota_id)[axis]
            )
        quota_id = tenant_of(s, quota_id)


cdef int begin_projection(Core* s, int32_t queue, bint by_prediction) except -1 nogil:
    """Start a projection from the present, which follows one queue's quota."""
    cdef Projection* projection = &s.projection
    clear_projection(s)
    projection.queue, projection.root, projection.time_us = queue, root_of(s, queue), s.clock.now_us
    projection.ends[0], projection.ends[1] = heap_of_ends(s, 0, by_prediction), heap_of_ends(s, 1, by_prediction)
    projection.available.used = projection.frontier.size = 0
    slab_extend(&projection.available, <int64_t>s.tables.clusters.used * s.axes.stride)
    memcpy(projection.available.data, s.ledger.available, projection.available.used * sizeof(int64_t))
    update_projected_quota(s)
    visit_end(s, 0, 0)
    return visit_end(s, 1, 0)


cdef inline void keep_pod_counts(Core* s, const InternedDemand* demand) noexcept nogil:
    """Count, as work ends, how many of a demand's pods the nodes could take. That spares a packing at most ends."""
    s.projection.counted_demand = demand


cdef inline void leave_out_lending(Core* s) noexcept nogil:
    """Until the projection starts over, check what is not lent only against the empty fleet."""
    s.projection.fleet_state = FUTURE | LENDING_IF_EMPTY


cdef inline int64_t* _pod_counts_of(const Core* s, int32_t cluster) noexcept nogil:
    return longs(&s.projection.pod_counts) + <size_t>cluster * MAX_POD_SETS


cdef void _count_pods_on(Core* s, int32_t node_id, int64_t sign) noexcept nogil:
    cdef const InternedDemand* demand = s.projection.counted_demand
    cdef int64_t* counts = _pod_counts_of(s, node_at(s, node_id).cluster)
    cdef int32_t i
    for i in range(demand.plan_count):
        counts[i] += sign * pods_of_set_on(s, &demand.plans[i], node_id, FUTURE)


cdef bint _pod_counts_suffice(Core* s, int32_t cluster) noexcept nogil:
    """Tell whether each pod set of the counted demand would fit a cluster's nodes if it were alone."""
    cdef const InternedDemand* demand = s.projection.counted_demand
    cdef ClusterState* c = cluster_at(s, cluster)
    cdef int32_t i
    if c.pod_counts_epoch != s.projection.epoch:
        c.pod_counts_epoch = s.projection.epoch
        for i in range(demand.plan_count):
            _pod_counts_of(s, cluster)[i] = pods_on_cluster(s, &demand.plans[i], NONE, cluster, FUTURE)
    for i in range(demand.plan_count):
        if _pod_counts_of(s, cluster)[i] < demand.plans[i].count:
            return False
    return True


cdef void _project_nodes(Core* s, const InternedDemand* demand, int32_t at, int64_t sign) noexcept nogil:
    cdef const PodAssignment* assignment
    cdef Node* node
    cdef bint is_counted
    s.projection.version += 1
    while at != NONE:
        assignment = assignment_at(s, at)
        node, at = node_at(s, assignment.node), assignment.next
        if not node.is_projected:
            node.is_projected = True
            ints(&s.projection.changed_nodes)[s.projection.changed_nodes.used] = assignment.node
            s.projection.changed_nodes.used += 1
        is_counted = node.group != NONE and cluster_at(s, node.cluster).pod_counts_epoch == s.projection.epoch
        if is_counted:
            _count_pods_on(s, assignment.node, -1)
        add_assignment(s, s.projection.node_freed, demand, assignment, sign)
        cluster_at(s, node.cluster).projected_stamp += (
            sign * hash_of_pods(demand, assignment) * weight_of_node(assignment.node)
        )
        if is_counted:
            _count_pods_on(s, assignment.node, 1)


cdef inline void add_leaving(Core* s, const Charge* charge, int64_t sign) noexcept nogil:
    """Count a charge as leaving its queue and that queue's ancestors."""
    cdef int32_t quota_id = charge.queue
    while quota_id != NONE:
        if not quota_at(s, quota_id).is_projected:
            quota_at(s, quota_id).is_projected = True
            ints(&s.projection.changed_quotas)[s.projection.changed_quotas.used] = quota_id
            s.projection.changed_quotas.used += 1
        add_to_quota(s, writable_row(s, s.projection.leaving, quota_id), charge.demand, charge.models, sign)
        quota_id = tenant_of(s, quota_id)


cdef inline bint shares_projected_quota(const Core* s, int32_t queue) noexcept nogil:
    return root_of(s, queue) == s.projection.root


cdef inline void project_charge(Core* s, const Charge* charge, int64_t sign) noexcept nogil:
    """End a charge in the projection, or with `sign` -1 start one."""
    add_to_cluster(_projected_row(s, charge.cluster), charge.demand, charge.models, sign)
    if charge.assignments != NONE:
        _project_nodes(s, charge.demand, charge.assignments, sign)
    # What leaves any other queue matters only to a search for victims, or if that queue has a guarantee.
    if shares_projected_quota(s, charge.queue):
        add_leaving(s, charge, sign)
        update_projected_quota(s)
    elif s.projection.stopping_tick or quota_at(s, charge.queue).guarantee_count:
        add_leaving(s, charge, sign)


cdef inline bint frees_a_slot(const Core* s, const Action* action) noexcept nogil:
    return action.worker == NONE or is_connected(worker_at(s, action.worker))


cdef inline void project_end(Core* s, const Action* action, int64_t sign) noexcept nogil:
    """End an action in flight in the projection, or with `sign` -1 undo that."""
    cdef Charge charge = charge_of_attempt(s, action)
    if not frees_a_slot(s, action):
        _projected_row(s, action.cluster)[SLOTS] -= sign
    project_charge(s, &charge, sign)


cdef inline int64_t _stop_order_of(const Core* s, int32_t action_id) noexcept nogil:
    return extra_at(s, action_at(s, action_id).extra).stop_order


cdef void _follow_ledger(Core* s, int32_t queue) noexcept nogil:
    """Carry what has been charged since into the projection, and have it follow another queue's quota."""
    cdef int64_t* available = longs(&s.projection.available)
    cdef int64_t* base = longs(&s.projection.base)
    cdef int32_t i
    for i in range(s.projection.available.used):
        available[i], base[i] = available[i] + (s.ledger.available[i] - base[i]), s.ledger.available[i]
    s.projection.queue, s.projection.root = queue, root_of(s, queue)
    update_projected_quota(s)


cdef bint project_stopping(Core* s, int32_t queue, int64_t stop_order) except -1 nogil:
    """Project the end of the actions that are stopping, up to a `stop_order`, and tell whether there are any.

    Within a tick such a projection is carried on, not begun again, or a thousand evictions would cost a million ends.
    """
    cdef Projection* projection = &s.projection
    cdef int32_t last = projection.last_stopping
    if projection.stopping_tick == s.tick.number and (last == NONE or _stop_order_of(s, last) <= stop_order):
        _follow_ledger(s, queue)
    else:
        begin_projection(s, queue, False)
        slab_ensure(&projection.base, projection.available.used)
        memcpy(projection.base.data, projection.available.data, projection.available.used * sizeof(int64_t))
        projection.stopping_tick, last = s.tick.number, NONE
    cdef int32_t next = s.timeline.stopping.first if last == NONE else action_at(s, last).next
    while next != NONE and _stop_order_of(s, next) <= stop_order:
        project_end(s, action_at(s, next), 1)
        last, next = next, action_at(s, next).next
    projection.last_stopping = last
    return last != NONE


cdef inline int64_t next_end_us(const Core* s) noexcept nogil:
    return first_key(&s.projection.frontier)


cdef inline void advance_projection(Core* s, int64_t time_us) noexcept nogil:
    s.projection.time_us = time_us


cdef inline const Action* end_next_action(Core* s) except NULL nogil:
    """End the action that is expected to end next, and return it."""
    cdef int64_t heap = s.projection.frontier.entries[0].tiebreak
    cdef int64_t at = heap_pop(&s.projection.frontier)
    cdef const Action* action = action_at(s, s.projection.ends[heap].entries[at].id)
    visit_end(s, heap, 2 * at + 1)
    visit_end(s, heap, 2 * at + 2)
    project_end(s, action, 1)
    return action


cdef inline void begin_planned_choice(Core* s, Choice* choice) noexcept nogil:
    """Prepare the choice of a place for an action that is to start later. Only one is in use at a time."""
    choice.cluster, choice.predicate, choice.assignments = NONE, EXACT, &s.scratch.planned_pods
    choice.assignments.used = 0


cdef bint _find_models_then(
    Core* s, const InternedDemand* demand, int32_t cluster, Slab* out, int16_t* models
) noexcept nogil:
    cdef const int64_t* available = projected_on(s, cluster)
    if demand == s.projection.counted_demand and assigns_nodes(s, cluster):
        if not fits_by_totals(s, demand, active_predicate(s, demand), cluster, available):
            return False
        if not _pod_counts_suffice(s, cluster):
            return False
    return find_models(
        s, demand, cluster, available, s.projection.quota_remaining, available,
        view_of(s.projection.fleet_state, s.projection.queue, out), models,
    )


cdef inline bint fits_then(Core* s, const InternedDemand* demand, int32_t cluster) noexcept nogil:
    """Tell whether a demand of the projection's queue fits a cluster in the projection."""
    cdef int16_t models[MAX_POD_SETS]
    return _find_models_then(s, demand, cluster, NULL, models)


cdef bint choose_then(
    Core* s, const InternedDemand* demand, ClusterList clusters, int32_t favorite, Choice* choice
) noexcept nogil:
    """Choose `favorite` if a demand fits it in the projection, or else the first cluster that it fits."""
    cdef int32_t cluster
    choice.cluster = NONE
    for cluster in clusters.items[:clusters.count]:
        if choice.cluster == NONE or cluster == favorite:
            if _find_models_then(s, demand, cluster, choice.assignments, choice.models):
                choice.cluster = cluster
    if choice.cluster == NONE or not assigns_nodes(s, choice.cluster):
        choice.assignments.used = 0
    return choice.cluster != NONE
