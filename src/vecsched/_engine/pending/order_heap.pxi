# A binary min-heap of actions by `OrderKey`, kept in a slab of `OrderedAction`.

cdef inline OrderKey first_in_order(const Slab* heap) noexcept nogil:
    return (<const OrderedAction*>heap.data).key if heap.used else after_all()


cdef inline int push_in_order(Slab* heap, OrderKey key, int32_t action_id) except -1 nogil:
    cdef int32_t at = slab_extend(heap, 1)
    cdef OrderedAction* items = <OrderedAction*>heap.data
    while at and goes_before(key, items[(at - 1) >> 1].key):
        items[at], at = items[(at - 1) >> 1], (at - 1) >> 1
    items[at] = OrderedAction(key, action_id)
    return 0


cdef inline int32_t pop_in_order(Slab* heap) noexcept nogil:
    cdef OrderedAction* items = <OrderedAction*>heap.data
    cdef int32_t first = items[0].action
    cdef int64_t at = 0, child = 1
    heap.used -= 1
    while child < heap.used:
        child += child + 1 < heap.used and goes_before(items[child + 1].key, items[child].key)
        if not goes_before(items[child].key, items[heap.used].key):
            break
        items[at] = items[child]
        at, child = child, 2 * child + 1
    items[at] = items[heap.used]
    return first
