# Replaces what an attempt in flight is charged, while it keeps its slot, its timers and its place in every list.

cdef void _count_charge(Core* s, const Action* action, int64_t sign) noexcept nogil:
    cdef Charge charge = charge_of_attempt(s, action)
    apply_charge(s, &charge, sign, limit_end_of(action))
    if action.flags & PINNED:
        pin_charge(s, &charge, sign)
    if charge.demand.preemptible:
        count_preemptible_pods(s, &charge, sign)
        count_if_evictable(s, action, sign)


cdef int replace_charge(Core* s, int32_t action_id, int32_t demand_id, const Choice* choice) except -1 nogil:
    """Charge an attempt that is in no pool for another demand, models and nodes. Doing so again undoes it."""
    cdef Action* action = action_at(s, action_id)
    remove_node_work(s, action_id)
    _count_charge(s, action, -1)
    free_assignments(s, &action.assignments)
    free(action.models)
    action.model, action.models = NONE, NULL
    demand_at(s, action.demand).refcount -= 1
    action.demand = demand_id
    demand_at(s, demand_id).refcount += 1
    keep_models(action, demand_at(s, demand_id), choice.models)
    action.assignments = keep_assignments(s, choice.assignments)
    _count_charge(s, action, 1)
    return expect_end_on_nodes(s, action_id)


cdef int charge_replaced(Core* s, int32_t action_id) except -1 nogil:
    """Take note that what `replace_charge` did is to stay."""
    record_shares_from(s, action_at(s, action_id).queue)
    note_outside_event(s)
    return mark_action_dirty(s, action_id)
