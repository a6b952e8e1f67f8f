# A hash index from a 32-bit hash to row numbers, by linear probing. It holds no keys: the caller
# walks the matches and compares. That is a fifth of a dict's memory, and needs no GIL.

cdef struct Slot:
    uint32_t hash
    int32_t id  # one more than the row number; 0 in an empty slot


cdef struct Index:
    Slot* slots
    uint32_t mask
    uint32_t size


cdef inline uint32_t mix(uint64_t value) noexcept nogil:
    return <uint32_t>((value * 0x9E3779B97F4A7C15ULL) >> 32)


cdef inline int32_t index_match(const Index* index, uint32_t hash, uint32_t* at) noexcept nogil:
    """Return the next row with this hash, or NONE. Start with `at` equal to the hash."""
    cdef Slot slot
    while True:
        slot = index.slots[at[0] & index.mask]
        at[0] += 1
        if slot.id == 0 or slot.hash == hash:
            return slot.id - 1


cdef inline void index_put(Index* index, Slot slot) noexcept nogil:
    cdef uint32_t at = slot.hash & index.mask
    while index.slots[at].id:
        at = (at + 1) & index.mask
    index.slots[at] = slot


cdef int index_resize(Index* index, size_t count) except -1 nogil:
    cdef Slot* old = index.slots
    cdef size_t at, old_count = <size_t>index.mask + 1 if old else 0
    cdef Slot* slots = <Slot*>calloc(count, sizeof(Slot))
    if slots == NULL:
        with gil:
            raise MemoryError
    index.slots, index.mask = slots, <uint32_t>(count - 1)
    for at in range(old_count):
        if old[at].id:
            index_put(index, old[at])
    free(old)
    return 0


cdef inline int index_add(Index* index, uint32_t hash, int32_t id) except -1 nogil:
    if index.size > index.mask // 2:
        index_resize(index, 2 * (<size_t>index.mask + 1))
    index_put(index, Slot(hash, id + 1))
    index.size += 1
    return 0


cdef inline void index_remove(Index* index, uint32_t hash, int32_t id) noexcept nogil:
    cdef uint32_t mask = index.mask, hole = hash & mask, at
    while index.slots[hole].id != id + 1:
        hole = (hole + 1) & mask
    # Close the gap, so that no tombstones pile up under a steady stream of ids.
    at = (hole + 1) & mask
    while index.slots[at].id:
        if ((at - index.slots[at].hash) & mask) >= ((at - hole) & mask):
            index.slots[hole] = index.slots[at]
            hole = at
        at = (at + 1) & mask
    index.slots[hole].id = 0
    index.size -= 1
