# A binary min-heap by (key, tie). With an `owner`, each item's position is written into the
# owner's item of that id, so that it can be moved or removed without a search.

cdef struct Entry:
    int64_t key
    int64_t tie
    int32_t id


cdef struct Heap:
    Entry* entries
    int32_t size
    int32_t capacity
    Pool* owner
    size_t position_offset


cdef inline bint precedes(const Entry* a, const Entry* b) noexcept nogil:
    # No short circuit: which way this goes cannot be predicted.
    return (a.key < b.key) | ((a.key == b.key) & (a.tie < b.tie))


cdef inline int64_t first_key(const Heap* heap) noexcept nogil:
    return heap.entries[0].key if heap.size else NEVER


cdef inline void heap_put(Heap* heap, int32_t at, Entry entry) noexcept nogil:
    heap.entries[at] = entry
    if heap.owner:
        (<int32_t*>(pool_item(heap.owner, entry.id) + heap.position_offset))[0] = at


cdef inline void heap_rise(Heap* heap, int32_t at, Entry entry) noexcept nogil:
    while at > 0 and precedes(&entry, &heap.entries[(at - 1) >> 1]):
        heap_put(heap, at, heap.entries[(at - 1) >> 1])
        at = (at - 1) >> 1
    heap_put(heap, at, entry)


cdef inline void heap_sink(Heap* heap, int32_t at, Entry entry) noexcept nogil:
    cdef Entry* entries = heap.entries
    cdef int64_t size = heap.size, child = 2 * <int64_t>at + 1
    while child < size:
        if child + 1 < size:
            child += precedes(&entries[child + 1], &entries[child])
        if not precedes(&entries[child], &entry):
            break
        heap_put(heap, at, entries[child])
        at = <int32_t>child
        child = 2 * child + 1
    heap_put(heap, at, entry)


cdef inline void heap_replace(Heap* heap, int32_t at, Entry entry) noexcept nogil:
    if at > 0 and precedes(&entry, &heap.entries[(at - 1) >> 1]):
        heap_rise(heap, at, entry)
    else:
        heap_sink(heap, at, entry)


cdef inline void heap_remove(Heap* heap, int32_t at) noexcept nogil:
    heap.size -= 1
    if at < heap.size:
        heap_replace(heap, at, heap.entries[heap.size])


cdef inline void heap_drop(Heap* heap, int32_t* position) noexcept nogil:
    """Remove an owner's item, if it is in the heap."""
    if position[0] != NONE:
        heap_remove(heap, position[0])
        position[0] = NONE


cdef inline int32_t heap_pop(Heap* heap) noexcept nogil:
    cdef int32_t id = heap.entries[0].id
    heap_remove(heap, 0)
    return id


cdef inline int heap_push(Heap* heap, int64_t key, int64_t tie, int32_t id) except -1 nogil:
    if heap.size == heap.capacity:
        heap_grow(heap)
    heap.size += 1
    heap_rise(heap, heap.size - 1, Entry(key, tie, id))
    return 0


cdef int heap_grow(Heap* heap) except -1 nogil:
    cdef int64_t capacity = min(max(2 * <int64_t>heap.capacity, 8), <int64_t>INT32_MAX)
    cdef void* entries = realloc(heap.entries, capacity * sizeof(Entry))
    if entries == NULL:
        with gil:
            raise MemoryError
    heap.entries, heap.capacity = <Entry*>entries, <int32_t>capacity
    return 0
