# Finds an action's place in its class in logarithmic time, with no extra field in any action.
#
# A class is a sorted linked list. One action in sixteen, chosen by a hash, is also in a treap, as in the upper levels
# of a skip list (Pugh, 1990). A search goes down the treap, and then along the list for sixteen steps on average.
#
# Invariant: a class's treap has exactly those of its actions that are `is_indexed`, in the queue's order.

cdef inline bint is_indexed(const Action* action) noexcept nogil:
    return treap_priority(action.seq) >> 28 == 0


cdef inline bint _is_ahead_of_entry(const Core* s, const Action* action, int32_t entry) noexcept nogil:
    return is_ahead_of(action, action_at(s, index_entry_at(s, entry).action))


cdef int add_to_index(Core* s, PendingClass* group, int32_t action_id) except -1 nogil:
    cdef const Action* action = action_at(s, action_id)
    cdef int32_t new = slab_alloc(&s.tables.index_entries)
    cdef int32_t* link = &group.index_root
    # 1. Go down to where the new entry's heap priority puts it.
    while link[0] != NONE and treap_priority(link[0]) >= treap_priority(new):
        if _is_ahead_of_entry(s, action, link[0]):
            link = &index_entry_at(s, link[0]).left
        else:
            link = &index_entry_at(s, link[0]).right
    # 2. Split the subtree that was there between its two sides.
    cdef int32_t below = link[0]
    cdef int32_t* left = &index_entry_at(s, new).left
    cdef int32_t* right = &index_entry_at(s, new).right
    link[0], index_entry_at(s, new).action = new, action_id
    while below != NONE:
        if _is_ahead_of_entry(s, action, below):
            right[0] = below
            right = &index_entry_at(s, below).left
            below = right[0]
        else:
            left[0] = below
            left = &index_entry_at(s, below).right
            below = left[0]
    left[0] = right[0] = NONE
    return 0


cdef void remove_from_index(Core* s, PendingClass* group, int32_t action_id) noexcept nogil:
    cdef int32_t* link = &group.index_root
    while index_entry_at(s, link[0]).action != action_id:
        if _is_ahead_of_entry(s, action_at(s, action_id), link[0]):
            link = &index_entry_at(s, link[0]).left
        else:
            link = &index_entry_at(s, link[0]).right
    cdef int32_t left = index_entry_at(s, link[0]).left, right = index_entry_at(s, link[0]).right
    slab_free(&s.tables.index_entries, link[0])
    while left != NONE and right != NONE:  # join the two sides
        if treap_priority(left) > treap_priority(right):
            link[0] = left
            link = &index_entry_at(s, left).right
            left = link[0]
        else:
            link[0] = right
            link = &index_entry_at(s, right).left
            right = link[0]
    link[0] = right if left == NONE else left


cdef inline int32_t last_ahead_of(const Core* s, const PendingClass* group, const Action* action) noexcept nogil:
    """Return the last action of a class that is ahead of another action, or NONE."""
    cdef int32_t next, before = NONE, entry = group.index_root
    if group.actions.last == NONE or is_ahead_of(action_at(s, group.actions.last), action):
        return group.actions.last
    while entry != NONE:
        if _is_ahead_of_entry(s, action, entry):
            entry = index_entry_at(s, entry).left
        else:
            before, entry = index_entry_at(s, entry).action, index_entry_at(s, entry).right
    next = group.actions.first if before == NONE else action_at(s, before).next
    while is_ahead_of(action_at(s, next), action):
        before, next = next, action_at(s, next).next
    return before
