# Chooses whom to evict for a head, and evicts them.
#
# The method is that of the Kubernetes scheduler: take victims until the head fits, and then reprieve each that turns
# out not to be needed. It differs in first deciding where the head will go. Evicting in order until it fits would
# spend a borrower's whole surplus on nodes that never come free.
#
# The search runs in a projection in which all that is stopping has already ended.
# Invariant: nobody is evicted unless the head then fits, and a victim's queue borrows when the victim is taken.

cdef inline void _set_chosen(Core* s, int32_t index, bint is_chosen) noexcept nogil:
    if victim_at(s, index).is_chosen != is_chosen:
        victim_at(s, index).is_chosen = is_chosen
        project_end(s, action_of_victim(s, index), 1 if is_chosen else -1)


cdef inline bint _may_choose(const Core* s, int32_t index) noexcept nogil:
    return not victim_at(s, index).is_chosen and is_borrowing(s, action_of_victim(s, index).queue)


cdef bint _frees_a_needed_node(const Core* s, const Action* action) noexcept nogil:
    cdef int64_t lacking[MAX_AXES]
    cdef const PodAssignment* assignment
    cdef int32_t at = action.assignments
    while at != NONE:
        assignment = assignment_at(s, at)
        lacking_on(s, assignment.node, needed_on(s, assignment.node), lacking)
        if requests_any(&demand_of(s, action).plans[assignment.plan], lacking):
            return True
        at = assignment.next
    return False


cdef bint _frees_a_needed_total(const Core* s, const Action* action, const int64_t* requested) noexcept nogil:
    cdef const InternedDemand* demand = demand_of(s, action)
    cdef const int64_t* available = projected_on(s, action.cluster)
    cdef int32_t axis
    for axis in range(s.axes.count):
        if requested[axis] and requested[axis] > available[axis] and total_on(demand, axis):
            return True
    for axis in models_of(action)[:demand.gpu_set_count]:
        if requested[axis] and requested[axis] > available[axis]:
            return True
    return False


cdef bint _take_victims(Core* s, const InternedDemand* demand, const Choice* choice, int32_t count) noexcept nogil:
    """Choose among the first `count` victims until the head fits, and tell whether it does."""
    cdef int64_t requested[MAX_AXES]
    cdef int32_t i
    # 1. Those on the nodes that the head will take.
    if choice.assignments.used:
        add_needed(s, demand, choice, 1)
        for i in range(count):
            if _frees_a_needed_node(s, action_of_victim(s, i)) and _may_choose(s, i):
                _set_chosen(s, i, True)
        add_needed(s, demand, choice, -1)
    if fits_then(s, demand, choice.cluster):
        return True
    # 2. Those that hold something of which the cluster's total is too small.
    requested_by(s, demand, choice.cluster, choice.models, requested)
    for i in range(count):
        if _frees_a_needed_total(s, action_of_victim(s, i), requested) and _may_choose(s, i):
            _set_chosen(s, i, True)
    if fits_then(s, demand, choice.cluster):
        return True
    # 3. Any other, since lending may be what keeps the head out.
    for i in range(count):
        if _may_choose(s, i):
            _set_chosen(s, i, True)
            if fits_then(s, demand, choice.cluster):
                return True
    return False


cdef bint _plan_on_freed(
    Core* s, const InternedDemand* demand, const int64_t* freed, int32_t count, Choice* choice
) except -1 nogil:
    """Choose the models and the nodes that need the fewest of the first `count` victims, if there are any."""
    cdef FitView view = view_of(FUTURE, NONE, choice.assignments)
    view.adjust, view.rank, view.waits_for_nodes = add_victims_back, rank_by_victims, True
    choice.assignments.used = 0
    list_victims_on_nodes(s, count)
    cdef bint found = find_models(
        s, demand, choice.cluster, freed, s.projection.quota_remaining, projected_on(s, choice.cluster), view,
        choice.models,
    )
    clear_victims_on_nodes(s)
    return found


cdef bint _find_victims(Core* s, const InternedDemand* demand, int32_t cluster, int32_t listed) except -1 nogil:
    """Choose few of the listed victims, from the lowest priorities that suffice. Tell whether any set does."""
    cdef int64_t freed[MAX_AXES]  # what the cluster would have without the first `count` victims
    cdef const Action* action
    cdef Choice choice
    cdef int32_t i, count
    cdef bint found
    begin_planned_choice(s, &choice)
    choice.cluster = cluster
    memcpy(freed, projected_on(s, cluster), s.axes.count * sizeof(int64_t))
    for count in range(1, listed + 1):
        # 1. Widen the set of possible victims by one whole priority at a time.
        action = action_of_victim(s, count - 1)
        add_to_cluster(freed, demand_of(s, action), models_of(action), 1)
        freed[SLOTS] -= not frees_a_slot(s, action)
        if count < listed and victim_at(s, count).priority == victim_at(s, count - 1).priority:
            continue
        if not has_total(freed, demand, &demand.predicates[EXACT]):
            continue
        # 2. Decide where the head will go, and take the victims that stand in its way.
        found = _plan_on_freed(s, demand, freed, count, &choice) and _take_victims(s, demand, &choice, count)
        # 3. Reprieve, from the most to the least valuable, each victim without which the head still fits.
        for i in range(count - 1, -1, -1):
            if victim_at(s, i).is_chosen:
                _set_chosen(s, i, False)
                _set_chosen(s, i, found and not fits_then(s, demand, cluster))
        if found:
            return True
    return False


cdef int32_t _choose_victims(Core* s, const Action* head, ClusterList usable, Slab* best) except -2 nogil:
    """Return the cluster where evicting costs least, or NONE, and write that cluster's victims to `best`.

    The cost is the highest priority among the victims, and then their number.
    """
    cdef const InternedDemand* demand = demand_of(s, head)
    cdef bint reclaims = fits_guarantee(s, demand, head.queue)
    cdef Entry cost, least = Entry(NEVER, NEVER, NONE)
    cdef int32_t cluster, i, listed, action_id = s.timeline.stopping.first
    begin_projection(s, head.queue, False)
    keep_pod_counts(s, demand)
    while action_id != NONE:
        project_end(s, action_at(s, action_id), 1)
        action_id = action_at(s, action_id).next
    for cluster in usable.items[:usable.count]:
        if fits_then(s, demand, cluster):
            return NONE  # what is stopping already will do
    for cluster in usable.items[:usable.count]:
        listed = list_victims(s, head.queue, cluster, reclaims and draws_on_guarantee(s, demand, head.queue, cluster))
        if not _find_victims(s, demand, cluster, listed):
            continue
        cost = Entry(0, 0, cluster)
        for i in range(listed):
            if victim_at(s, i).is_chosen:
                cost.key, cost.tiebreak = victim_at(s, i).priority, cost.tiebreak + 1
        if precedes(&cost, &least):
            least, best.used = cost, 0
        for i in range(listed):
            if victim_at(s, i).is_chosen and least.id == cluster:
                append_int(best, victim_at(s, i).action)
            _set_chosen(s, i, False)
    return least.id


cdef int preempt_for(Core* s, int32_t head_id, const UsableClusters* usable) except -1 nogil:
    """Evict for a head and nominate it, if it waits only for capacity and evicting lets it start."""
    cdef const Action* head = action_at(s, head_id)
    cdef Slab* victims = &s.scratch.best_victims
    cdef QueueState* victims_queue
    cdef Choice choice
    cdef int64_t grace_us = 0
    cdef int32_t action_id, cluster
    cdef bint any_preemptible = False
    for cluster in usable.clusters.items[:usable.clusters.count]:
        any_preemptible |= cluster_at(s, cluster).preemptible.first != NONE
    if usable.short_of_quota or not any_preemptible:
        return 0
    cluster = _choose_victims(s, head, usable.clusters, victims)
    if cluster == NONE:
        return 0
    for action_id in ints(victims)[:victims.used]:
        project_end(s, action_at(s, action_id), 1)
        stop_action(s, action_id, BY_PREEMPTION)
        victims_queue = queue_at(s, action_at(s, action_id).queue)
        victims_queue.stats.preempted += 1
        grace_us = max(grace_us, victims_queue.config.grace_us)
    begin_planned_choice(s, &choice)
    choose_then(s, demand_of(s, head), ClusterList(&cluster, 1), NONE, &choice)
    cdef Nomination* nomination = add_nomination(s, head_id, &choice)
    nomination.due_us += grace_us
    charge_nomination(s, nomination, 1)
    return 0
