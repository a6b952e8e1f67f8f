# Charges nodes for work that is in flight already, and has so far been charged to its cluster's totals alone.

cdef int _add_assignments(
    Core* s, Charge* charge, int32_t* kept, const Slab* found, bint is_pinned
) except -1 nogil:
    """Give a charge back, and apply it again with the assignments of a search, which are stored in `kept`."""
    if is_pinned:
        pin_charge(s, charge, -1)
    apply_charge(s, charge, -1, NEVER)
    kept[0] = keep_assignments(s, found)
    charge.assignments = kept[0]
    apply_charge(s, charge, 1, NEVER)
    if is_pinned:
        pin_charge(s, charge, 1)
    return 0


cdef int assign_nodes_to_attempt(Core* s, int32_t action_id, const Slab* found) except -1 nogil:
    cdef Action* action = action_at(s, action_id)
    cdef Charge charge = charge_of_attempt(s, action)
    _add_assignments(s, &charge, &action.assignments, found, action.flags & PINNED)
    expect_end_on_nodes(s, action_id)
    if charge.demand.preemptible:
        count_preemptible_pods(s, &charge, 1)
    return mark_action_dirty(s, action_id)


cdef int assign_nodes_to_replica(Core* s, int32_t pool_id, int32_t replica_id, const Slab* found) except -1 nogil:
    cdef Replica* replica = replica_at(s, replica_id)
    cdef Charge charge = charge_of_replica(s, pool_at(s, pool_id), replica)
    _add_assignments(s, &charge, &replica.assignments, found, pool_at(s, pool_id).parents > 0)
    mark_pools_dirty(s)
    return 0
