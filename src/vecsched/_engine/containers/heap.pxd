# A binary min-heap, ordered by key and then by tiebreak.
#
# A heap with an `owner` is indexed: it writes each entry's position into the owner's item with that id, so that
# the entry can be changed or removed without a search.

from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.stdlib cimport realloc

from vecsched._engine.containers.basics cimport NEVER, NONE
from vecsched._engine.containers.slab cimport Slab, slab_item


cdef struct Entry:
    int64_t key
    int64_t tiebreak
    int32_t id


cdef struct Heap:
    Entry* entries
    int32_t size
    int32_t capacity
    Slab* owner  # NULL if the heap is not indexed
    size_t position_offset  # where in the owner's item the position is kept, as an int32


cdef inline bint precedes(const Entry* a, const Entry* b) noexcept nogil:
    # `|` and `&` avoid a branch, which the processor could not predict.
    return (a.key < b.key) | ((a.key == b.key) & (a.tiebreak < b.tiebreak))


cdef inline int64_t first_key(const Heap* heap) noexcept nogil:
    return heap.entries[0].key if heap.size else NEVER


cdef inline void _put(Heap* heap, int32_t at, Entry entry) noexcept nogil:
    heap.entries[at] = entry
    if heap.owner:
        (<int32_t*>(slab_item(heap.owner, entry.id) + heap.position_offset))[0] = at


cdef inline void _sift_up(Heap* heap, int32_t at, Entry entry) noexcept nogil:
    while at > 0 and precedes(&entry, &heap.entries[(at - 1) >> 1]):
        _put(heap, at, heap.entries[(at - 1) >> 1])
        at = (at - 1) >> 1
    _put(heap, at, entry)


cdef inline void _sift_down(Heap* heap, int32_t at, Entry entry) noexcept nogil:
    cdef Entry* entries = heap.entries
    cdef int64_t size = heap.size, child = 2 * <int64_t>at + 1
    while child < size:
        if child + 1 < size:
            child += precedes(&entries[child + 1], &entries[child])
        if not precedes(&entries[child], &entry):
            break
        _put(heap, at, entries[child])
        at = <int32_t>child
        child = 2 * child + 1
    _put(heap, at, entry)


cdef inline int _grow(Heap* heap) except -1 nogil:
    cdef int64_t capacity = min(max(2 * <int64_t>heap.capacity, 8), <int64_t>INT32_MAX)
    cdef void* entries = realloc(heap.entries, capacity * sizeof(Entry))
    if entries == NULL:
        with gil:
            raise MemoryError
    heap.entries, heap.capacity = <Entry*>entries, <int32_t>capacity
    return 0


cdef inline int heap_ensure(Heap* heap, int32_t count) except -1 nogil:
    while heap.capacity < count:
        _grow(heap)
    return 0


cdef inline void heap_insert(Heap* heap, Entry entry) noexcept nogil:
    """Add an entry to a heap that is known to have space for it."""
    heap.size += 1
    _sift_up(heap, heap.size - 1, entry)


cdef inline int heap_push(Heap* heap, int64_t key, int64_t tiebreak, int32_t id) except -1 nogil:
    if heap.size == heap.capacity:
        _grow(heap)
    heap_insert(heap, Entry(key, tiebreak, id))
    return 0


cdef inline void heap_replace(Heap* heap, int32_t at, Entry entry) noexcept nogil:
    if at > 0 and precedes(&entry, &heap.entries[(at - 1) >> 1]):
        _sift_up(heap, at, entry)
    else:
        _sift_down(heap, at, entry)


cdef inline void heap_remove(Heap* heap, int32_t at) noexcept nogil:
    heap.size -= 1
    if at < heap.size:
        heap_replace(heap, at, heap.entries[heap.size])


cdef inline void heap_discard(Heap* heap, int32_t* position) noexcept nogil:
    """Remove the entry at an owner's recorded position, if there is one, and reset the position to NONE."""
    if position[0] != NONE:
        heap_remove(heap, position[0])
        position[0] = NONE


cdef inline int32_t heap_pop(Heap* heap) noexcept nogil:
    """Remove the least entry and return its id."""
    cdef int32_t id = heap.entries[0].id
    heap_remove(heap, 0)
    return id
