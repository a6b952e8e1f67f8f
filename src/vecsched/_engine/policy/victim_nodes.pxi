# Tells cheaply that an action could not get nodes by evicting, and finds the nodes on which it might.
#
# On a busy fleet nearly every search for victims fails, in every tick and for every head. These tests each rule out
# only what the search would not find, and cost from one look at a view to one pass over the nodes that have hope.

cdef bint could_pass_own_heads(Core* s, const Preemptor* p) noexcept nogil:
    """Tell whether an action fits the spares of the heads ahead of it in its queue, to which no victim adds."""
    cdef int64_t available[MAX_AXES]
    cdef int64_t quota[MAX_AXES]
    cdef PlacementRequest request = delayed_request(s, p, 0)
    cdef int32_t axis
    if not request.honor:
        return True
    for axis in range(s.axes.count):
        available[axis] = quota[axis] = UNLIMITED
    if not lower_to_own_spares(s, &request, p.choice.cluster, available, quota):
        return False
    return has_totals_with(s, p.demand, p.choice.models, available, quota)


cdef bint could_be_entitled(Core* s, const Preemptor* p) noexcept nogil:
    """Tell whether the action could be short of nothing that it would borrow, once what is stopping has ended."""
    cdef const AxisSet* borrowed = &p.would_borrow[p.level_count - 1]
    cdef const PodSetPlan* plan
    cdef uint64_t ignored
    cdef int32_t i, at, axis, model
    if share_an_axis(borrowed, &p.short_anywhere):
        return False
    for i in range(p.demand.plan_count if assigns_nodes(s, p.choice.cluster) else 0):
        plan, model, ignored = &p.demand.plans[i], model_of_plan(p.demand, p.choice.models, i), 0
        for at in range(min(plan.request_count, 64)):
            axis = model if plan.requests[at].axis == GPU else <int32_t>plan.requests[at].axis
            ignored |= <uint64_t>(not has_axis(borrowed, axis)) << at
        if plan.request_count <= 64:
            if not has_enough(s, counts_view(s, plan, p.choice.cluster, model, FREE_PODS, ignored), plan, True):
                return False
    return True


cdef bint _may_borrow(const Core* s, int32_t queue) noexcept nogil:
    """Tell whether a queue uses any resource beyond its guarantee, or that its guarantee does not name."""
    cdef const AxisAmount* guarantee
    cdef int32_t axis
    for axis in range(s.axes.count):
        if axis != SLOTS and not (s.axes.is_model[axis] or s.axes.is_cap[axis]) and used_by(s, queue, axis):
            guarantee = guarantee_on(s, queue, axis)
            if guarantee == NULL or guarantee.axis != axis or used_by(s, queue, axis) > guarantee.amount:
                return True
    return False


cdef bint _any_other_borrows(Core* s, int32_t queue) noexcept nogil:
    """Mark the queues that may borrow. That holds until something starts, since nothing ends during a tick."""
    cdef Borrowers* borrowers = &s.reservations.borrowers
    cdef int32_t i
    if borrowers.tick != s.tick.number or borrowers.placements != s.outbox.placed.used:
        borrowers[0] = Borrowers(s.tick.number, s.outbox.placed.used, 0)
        for i in range(s.tables.queues.used):
            queue_at(s, i).may_borrow = queue_at(s, i).counts.preemptible and _may_borrow(s, i)
            borrowers.count += queue_at(s, i).may_borrow
    return borrowers.count > queue_at(s, queue).may_borrow


cdef inline bint _may_be_victim(const Core* s, const Preemptor* p, const NodeWork* work) noexcept nogil:
    if work.queue == p.action.queue or not queue_at(s, work.queue).may_borrow:
        return False
    return demand_at(s, work.demand).preemptible


cdef inline bint _has_possible_victim(const Core* s, const Preemptor* p, const Node* node) noexcept nogil:
    cdef int32_t i
    for i in range(node.work_count):
        if _may_be_victim(s, p, &node.work[i]):
            return True
    return False


cdef bint _frees_enough(
    Core* s, const Preemptor* p, const PodSetPlan* plan, int32_t node_id, int64_t pods, bint only_lower_priority
) noexcept nogil:
    """Tell whether a node could take some pods without all that the action might evict there."""
    cdef int64_t lacking[MAX_AXES]
    cdef const Node* node = node_at(s, node_id)
    cdef const Action* victim
    cdef AxisSet short
    cdef int32_t i
    memset(lacking, 0, s.axes.count * sizeof(int64_t))
    add_pods(lacking, plan, pods)
    clear_axes(&short)
    add_lacking_on_node(s, node_id, lacking, FUTURE, &short)
    lacking_on(s, node_id, lacking, lacking)
    for i in range(node.work_count):
        victim = action_at(s, node.work[i].action)
        if not _may_be_victim(s, p, &node.work[i]) or victim.state == STOPPING:
            continue
        if (has_lower_priority(s, victim, p) or not only_lower_priority) and may_evict(s, p, victim, &short):
            add_pods(lacking, plan_of_work(s, &node.work[i]), -node.work[i].pods)
    return not requests_any(plan, lacking)


cdef int64_t _add_nodes_of_value(
    Core* s, const Preemptor* p, const PodSetPlan* plan, const PodView* view, int32_t value, bint only_lower_priority,
    Slab* out,
) except -1 nogil:
    """List the nodes of one value where evicting could help, and return how many pods the value could take."""
    cdef int64_t pods, in_all = 0, left = view.by_value[value]
    cdef int32_t at
    for at in range(view.value_starts[value], view.value_starts[value + 1]):
        if in_all + left < plan.count:
            break
        pods, left = 0, left - view.by_node[at]
        if view.by_node[at] and not _has_possible_victim(s, p, node_at(s, view.nodes[at])):
            in_all += pods_of_set_on(s, plan, view.nodes[at], FUTURE)
            continue
        while pods < min(view.by_node[at], plan.count):
            if not _frees_enough(s, p, plan, view.nodes[at], pods + 1, only_lower_priority):
                break
            pods += 1
        if pods:
            in_all += pods
            append_int(out, view.nodes[at])
    return in_all


cdef bint _add_nodes_for_set(
    Core* s, const Preemptor* p, int32_t index, bint only_lower_priority, Slab* out
) except -1 nogil:
    """List the nodes where evicting could help one pod set, and tell whether it could then fit."""
    cdef const PodSetPlan* plan = &p.demand.plans[index]
    cdef int32_t value, before, model = model_of_plan(p.demand, p.choice.models, index)
    cdef PodView* view = counts_view(s, plan, p.choice.cluster, model, FREEABLE_PODS, 0)
    cdef bint could_fit = False
    if view == NULL:
        with gil:
            raise MemoryError
    if not has_enough(s, view, plan, True):
        return False
    slab_ensure(out, out.used + view.node_count)  # so that nothing fails while the view is projected
    project_counts(s, view, plan, True)
    for value in range(view.value_count):
        before = out.used
        if _add_nodes_of_value(s, p, plan, view, value, only_lower_priority, out) >= plan.count:
            could_fit = True
        else:
            out.used = before
    project_counts(s, view, plan, False)
    return could_fit


cdef bint has_more_candidates_than(const Core* s, const Preemptor* p, int32_t count) noexcept nogil:
    """Tell whether other queues have more than some number of preemptible actions on the action's cluster."""
    cdef int32_t action_id = cluster_at(s, p.choice.cluster).preemptible.last
    while action_id != NONE and count >= 0:
        count -= action_at(s, action_id).queue != p.action.queue
        action_id = action_at(s, action_id).previous
    return count < 0


cdef bint _lacks_only_unlent_nodes(Core* s, const Preemptor* p) noexcept nogil:
    """Tell whether an action that does not fit is short of nothing, so that it would only break up unlent nodes."""
    cdef PlacementRequest request = delayed_request(s, p, 0)
    cdef FitView view = view_for(s, &request, NULL)
    view.state = FUTURE
    return not has_any_axis(&p.short_anywhere) and pack(s, p.demand, p.choice.cluster, p.choice.models, &view)


cdef int _add_nodes_for_lenders(Core* s, const Preemptor* p, Slab* out) except -1 nogil:
    """List the nodes with a possible victim and some of what lenders keep from the action, since any may help."""
    cdef const ClusterState* c = cluster_at(s, p.choice.cluster)
    cdef FitView view = view_of(FUTURE, p.action.queue)
    cdef AxisSet short
    cdef int32_t axis, node_id
    clear_axes(&short)
    refusing_lender(s, p.demand, p.choice.cluster, p.choice.models, &view, &short)
    for axis in range(s.axes.count):
        if not has_axis(&short, axis):
            continue
        for node_id in c.nodes[:c.node_count]:
            if row_of(s, s.ledger.node_preemptible, node_id)[GPU if s.axes.is_cap[axis] else axis]:
                if _has_possible_victim(s, p, node_at(s, node_id)):
                    append_int(out, node_id)
    return 0


cdef int list_hopeful_nodes(Core* s, const Preemptor* p, bint only_lower_priority, Slab* out) except -1 nogil:
    """List the nodes where evicting could help the pod sets that do not fit alone, or if all do, any pod set.

    If the action also needs an amount that is not lent, the list includes the nodes where some of that is borrowed.
    """
    cdef const PodSetPlan* plan
    cdef PodView* view
    cdef bint any_lacks_nodes = False
    cdef int32_t i
    out.used = 0
    if not _any_other_borrows(s, p.action.queue):
        return 0
    for i in range(p.demand.plan_count):
        plan = &p.demand.plans[i]
        view = counts_view(s, plan, p.choice.cluster, model_of_plan(p.demand, p.choice.models, i), FREE_PODS, 0)
        if not has_enough(s, view, plan, True):
            any_lacks_nodes = True
            if not _add_nodes_for_set(s, p, i, only_lower_priority, out):
                out.used = 0
                return 0
    if not any_lacks_nodes:
        if s.tables.lending_groups.used and _lacks_only_unlent_nodes(s, p):
            return 0
        for i in range(p.demand.plan_count):
            _add_nodes_for_set(s, p, i, only_lower_priority, out)
    return _add_nodes_for_lenders(s, p, out)
