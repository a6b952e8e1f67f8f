# Pod assignments. A search leaves them in a slab of its own, and those that last are copied to a linked list.

cdef inline int32_t keep_assignments(Core* s, const Slab* found) except -2 nogil:
    """Copy a search's assignments to a list, and return its first item or NONE."""
    cdef int32_t i, at, first = NONE
    for i in range(found.used - 1, -1, -1):
        at = slab_alloc(&s.tables.assignments)
        assignment_at(s, at)[0] = assignments_in(found)[i]
        assignment_at(s, at).next, first = first, at
        node_at(s, assignment_at(s, at).node).refcount += 1
    return first


cdef inline void free_assignments(Core* s, int32_t* first) noexcept nogil:
    cdef int32_t at
    while first[0] != NONE:
        at, first[0] = first[0], assignment_at(s, first[0]).next
        node_at(s, assignment_at(s, at).node).refcount -= 1
        slab_free(&s.tables.assignments, at)


cdef inline void add_to_found(Slab* found, int32_t node_id, int32_t plan, int32_t pods) noexcept nogil:
    cdef PodAssignment* next = assignments_in(found) + found.used
    if found.used and (next - 1).node == node_id and (next - 1).plan == plan:
        (next - 1).pods += pods
    else:
        next[0] = PodAssignment(NONE, node_id, plan, pods)
        found.used += 1


cdef void add_found_pods(
    const Core* s, int64_t* nodes, const InternedDemand* demand, const Slab* found, int64_t sign
) noexcept nogil:
    """Add what a search's assignments request to a matrix with a row for each node."""
    cdef int32_t i
    for i in range(found.used):
        add_assignment(s, nodes, demand, assignments_in(found) + i, sign)


cdef void copy_assignments(const Core* s, int32_t at, Slab* out) noexcept nogil:
    """Copy a list of one demand's assignments to a slab that has been sized for that demand."""
    out.used = 0
    while at != NONE:
        assignments_in(out)[out.used], at = assignment_at(s, at)[0], assignment_at(s, at).next
        out.used += 1
