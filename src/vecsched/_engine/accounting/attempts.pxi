# Putting an attempt on its cluster and taking it off. `release_attempt` undoes exactly what `charge_attempt` does.

cdef inline int keep_models(Action* action, const InternedDemand* demand, const int16_t* models) except -1 nogil:
    if demand.gpu_set_count == 1:
        action.model = models[0]
    elif demand.gpu_set_count > 1:
        action.models = <int16_t*>malloc(demand.gpu_set_count * sizeof(int16_t))
        if action.models == NULL:
            with gil:
                raise MemoryError
        memcpy(action.models, models, demand.gpu_set_count * sizeof(int16_t))
    return 0


cdef inline ActionList* list_in_flight(Core* s, const Action* action) noexcept nogil:
    """Return the list that an action in flight belongs in, or NULL if it belongs in none."""
    if action.state == STOPPING:
        return &s.timeline.stopping
    return &cluster_at(s, action.cluster).preemptible if demand_of(s, action).preemptible else NULL


cdef inline void count_if_evictable(Core* s, const Action* action, int64_t sign) noexcept nogil:
    """Call this for an action that joins or leaves the list that `list_in_flight` gives."""
    if action.state != STOPPING and keeps_lending_totals(s):
        count_evictable(s, action, sign)


cdef inline int _count_attempt(
    Core* s, int32_t action_id, Action* action, QueueState* q, ClusterState* c
) except -1 nogil:
    """Count an attempt in its run, its queue and its cluster, and set its timers."""
    q.counts.charges += 1
    c.charges += 1
    if action.run != NONE:
        count_in_run(s, action.run, 1, 1)
    elif not action.flags & KEEPS_RUN:
        q.counts.runs += 1
    if action.expected_us == NEVER and action.extra == NONE:
        return mark_action_dirty(s, action_id)  # it has no prediction and no limit, and so no timer
    expect_end(s, action_id)
    return action_changed(s, action_id)


cdef int charge_attempt(Core* s, int32_t action_id) except -1 nogil:
    """Charge an attempt whose action already says where it is."""
    cdef Action* action = action_at(s, action_id)
    cdef Charge charge = charge_of_attempt(s, action)
    cdef ActionList* listed = list_in_flight(s, action)
    if action.worker != NONE:
        take_slot(s, action.worker)
    apply_charge(s, &charge, 1, limit_end_of(action))
    record_shares_from(s, action.queue)
    if charge.demand.preemptible:
        count_preemptible(s, queue_at(s, action.queue), 1)
        count_preemptible_pods(s, &charge, 1)
        note_victim_priority(s, action)
    if listed:
        list_append(s, listed, action_id)
        count_if_evictable(s, action, 1)
    if action.extra != NONE:
        if pool_of(s, action) != NONE:
            count_in_pool(s, extra_at(s, action.extra), 1)
        set_pinned(s, action, extra_at(s, action.extra).children > 0)
    _count_attempt(s, action_id, action, queue_at(s, action.queue), cluster_at(s, action.cluster))
    return 0 if action.assignments == NONE else expect_end_on_nodes(s, action_id)


cdef inline int release_attempt(Core* s, Action* action) except -1 nogil:
    cdef QueueCounts* counts = &queue_at(s, action.queue).counts
    cdef Charge charge = charge_of_attempt(s, action)
    cdef ActionList* listed = list_in_flight(s, action)
    cdef int64_t until_us = limit_end_of(action)
    if listed:
        list_remove(s, listed, action)
        count_if_evictable(s, action, -1)
    if action.assignments != NONE:
        remove_node_work(s, id_of(s, action))
    if action.extra != NONE:
        set_pinned(s, action, False)
        if pool_of(s, action) != NONE:
            count_in_pool(s, extra_at(s, action.extra), -1)
            extra_at(s, action.extra).pool = NONE
    if action.worker != NONE:
        return_slot(s, action.worker)
        if not has_free_slot(worker_at(s, action.worker)):
            until_us = NEVER  # shadow times may have counted on this slot, which does not come back
    apply_charge(s, &charge, -1, until_us)
    record_shares_from(s, action.queue)
    if charge.demand.preemptible:
        count_preemptible(s, queue_at(s, action.queue), -1)
        count_preemptible_pods(s, &charge, -1)
    free_assignments(s, &action.assignments)
    if action.models:
        free(action.models)
        action.models = NULL
    if action.run != NONE:
        count_in_run(s, action.run, -1, 0)
    elif not action.flags & KEEPS_RUN:
        counts.runs -= 1
    forget_end(s, action)
    action.flags &= ~(STOP_DUE | STARTED_POOL | GREW_POOL)
    counts.releases += 1
    cluster_at(s, action.cluster).releases += 1
    return 0


cdef inline int32_t _worker_for(
    Core* s, const Action* action, const InternedDemand* demand, const Choice* choice
) except -1 nogil:
    """Return the freest worker, or if workers belong to nodes, that of the first pod or of the action's replica."""
    cdef ClusterState* c = cluster_at(s, choice.cluster)
    cdef const ActionExtra* seat
    cdef PodAssignment assignment
    cdef int32_t worker_id
    if not c.node_workers:
        return freest_worker(s, c)
    for assignment in assignments_in(choice.assignments)[:choice.assignments.used]:
        if assignment.plan == demand.first_plan:
            return node_at(s, assignment.node).worker
    if pool_of(s, action) != NONE:
        seat = extra_at(s, action.extra)
        worker_id = worker_of_replica(s, pool_at(s, seat.pool), replica_at(s, seat.replica))
        if worker_id != NONE:
            return worker_id
    if chooses_worker_by_kind(demand_of(s, action), c):
        return freest_worker_for(s, demand_of(s, action), c)
    return freest_worker(s, c)


cdef inline int _assign(
    Core* s, int32_t action_id, Action* action, QueueState* q, int32_t cluster, int64_t waiting_since_us
) except -1 nogil:
    """Make an action assigned to a cluster, report that, and count its wait."""
    cdef ClusterState* c = cluster_at(s, cluster)
    c.actions += 1
    report_placement(s, action_id)
    if s.settings.records_reasons:
        count_wait_ended(s, q, c, action.reason, s.clock.now_us - waiting_since_us)
    action.cluster, action.placed_us, action.state = cluster, s.clock.now_us, ASSIGNED
    return 0


cdef int begin_attempt(Core* s, int32_t action_id, const InternedDemand* demand, const Choice* choice) except -1 nogil:
    """Start an action that has left its queue. `demand` is what it brings to the cluster."""
    cdef Action* action = action_at(s, action_id)
    cdef ClusterState* c = cluster_at(s, choice.cluster)
    cdef int64_t waiting_since_us = action.submitted_us
    keep_models(action, demand, choice.models)
    if s.settings.use_workers:
        action.worker = _worker_for(s, action, demand, choice)
    if choice.assignments.used:
        action.assignments = keep_assignments(s, choice.assignments)
    if action.extra != NONE:
        extra_at(s, action.extra).placed_tick = s.tick.number
        waiting_since_us = extra_at(s, action.extra).since_us
    c.unknown_admissions += not c.is_known
    c.shadow_admissions += choice.predicate != EXACT and s.settings.gate == GATE_SHADOW
    _assign(s, action_id, action, queue_at(s, action.queue), choice.cluster, waiting_since_us)
    return charge_attempt(s, action_id)


cdef inline int begin_plain_attempt(
    Core* s, int32_t action_id, Action* action, QueueState* q, const Charge* charge
) except -1 nogil:
    """Do what `begin_attempt` does, without the steps that a plain action on a plain cluster does not need."""
    cdef ClusterState* c = cluster_at(s, charge.cluster)
    if s.settings.use_workers:
        action.worker = freest_worker(s, c)
        take_slot(s, action.worker)
    apply_charge(s, charge, 1, later_by(s.clock.now_us, action.max_runtime_us))
    _assign(s, action_id, action, q, charge.cluster, action.submitted_us)
    return _count_attempt(s, action_id, action, q, c)
