# Parents keep what they hold until their children end, so a reservation must not keep the children waiting.
#
# Invariant: the `pinned` matrices are the sum of the charges of every action in flight that has an unfinished
# child, and of the replicas of every warm pool that has such an action in it.

cdef void _pin_pool(Core* s, const WarmPool* pool, int64_t sign) noexcept nogil:
    cdef Charge charge
    cdef int32_t replica_id = pool.first_replica
    while replica_id != NONE:
        charge = charge_of_replica(s, pool, replica_at(s, replica_id))
        pin_charge(s, &charge, sign)
        replica_id = replica_at(s, replica_id).next


cdef void set_pinned(Core* s, Action* action, bint is_pinned) noexcept nogil:
    if is_pinned == (action.flags & PINNED != 0):
        return
    cdef int32_t sign = 1 if is_pinned else -1, pool_id = pool_of(s, action)
    cdef Charge charge = charge_of_attempt(s, action)
    action.flags ^= PINNED
    s.timeline.parents += sign
    pin_charge(s, &charge, sign)
    if action.run != NONE:
        run_at(s, action.run).parents += sign
    if action.worker != NONE:
        worker_at(s, action.worker).parents += sign
    if pool_id != NONE:
        pool_at(s, pool_id).parents += sign
        if pool_at(s, pool_id).parents == (1 if is_pinned else 0):
            _pin_pool(s, pool_at(s, pool_id), sign)


cdef inline int count_child(Core* s, const Action* child, int32_t change) except -1 nogil:
    cdef int32_t parent_id = parent_of(s, child)
    if parent_id == NONE:
        return 0
    cdef Action* parent = action_at(s, parent_id)
    cdef ActionExtra* extra = ensure_extra(s, parent)
    extra.children += change
    set_pinned(s, parent, is_in_flight(parent) and extra.children > 0)
    return 0


cdef int set_parent(Core* s, Action* child, int32_t parent_id) except -1 nogil:
    cdef ActionExtra* extra = ensure_extra(s, child)
    extra.parent, extra.parent_seq = parent_id, action_at(s, parent_id).seq
    return count_child(s, child, 1)
