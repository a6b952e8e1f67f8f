# What all the checks of `validate` use.


cdef int expect(bint condition, str what) except -1:
    if not condition:
        raise VecschedError(f"the scheduler's tables disagree on {what}. This is a bug in vecsched.")
    return 0


cdef int64_t* zeros(list keep, int64_t count) except NULL:
    """Return an array of zeros that lasts as long as `keep` does."""
    array = np.zeros(count + 1, np.int64)
    keep.append(array)
    return <int64_t*>address_of(array)


cdef int64_t checked_length(const Core* s, ActionList actions, bint is_in_order) except -1:
    cdef int32_t action_id = actions.first, before = NONE
    cdef int64_t length = 0
    while action_id != NONE:
        expect(action_at(s, action_id).previous == before and length < s.tables.actions.used, "a list's links")
        if is_in_order and before != NONE:
            expect(is_ahead_of(action_at(s, before), action_at(s, action_id)), "a list's order")
        before, action_id, length = action_id, action_at(s, action_id).next, length + 1
    expect(actions.last == before, "a list's end")
    return length


cdef int check_heap(const Heap* heap) except -1:
    cdef int32_t at
    for at in range(heap.size):
        expect(at == 0 or not precedes(&heap.entries[at], &heap.entries[(at - 1) >> 1]), "a heap's order")
        expect(
            (<int32_t*>(slab_item(heap.owner, heap.entries[at].id) + heap.position_offset))[0] == at,
            "a heap's positions",
        )
    return 0
