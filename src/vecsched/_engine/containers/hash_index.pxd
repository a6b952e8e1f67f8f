# A hash index from a 32-bit hash to the indexes of a slab's items, by open addressing with linear probing.
#
# It stores no keys: the caller goes through the items with a matching hash and compares them itself. That takes
# a fifth of the memory of a dict, and needs no GIL. The table is never more than half full.

from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from vecsched._engine.containers.basics cimport prefetch


cdef struct Bucket:
    uint32_t hash
    int32_t id  # one more than the item's index, or 0 in an empty bucket


cdef struct HashIndex:
    Bucket* buckets
    uint32_t mask  # the number of buckets, which is a power of two, less one
    uint32_t size


cdef inline int32_t index_match(const HashIndex* index, uint32_t hash, uint32_t* at) noexcept nogil:
    """Return the next item with this hash, or NONE. Begin with `at` equal to the hash."""
    cdef Bucket bucket
    while True:
        bucket = index.buckets[at[0] & index.mask]
        at[0] += 1
        if bucket.id == 0 or bucket.hash == hash:
            return bucket.id - 1


cdef inline void index_prefetch(const HashIndex* index, uint32_t hash) noexcept nogil:
    prefetch(&index.buckets[hash & index.mask])


cdef inline void _insert(HashIndex* index, Bucket bucket) noexcept nogil:
    cdef uint32_t at = bucket.hash & index.mask
    while index.buckets[at].id:
        at = (at + 1) & index.mask
    index.buckets[at] = bucket


cdef inline int index_resize(HashIndex* index, size_t count) except -1 nogil:
    cdef Bucket* old = index.buckets
    cdef size_t at, old_count = <size_t>index.mask + 1 if old else 0
    cdef Bucket* buckets = <Bucket*>calloc(count, sizeof(Bucket))
    if buckets == NULL:
        with gil:
            raise MemoryError
    index.buckets, index.mask = buckets, <uint32_t>(count - 1)
    for at in range(old_count):
        if old[at].id:
            _insert(index, old[at])
    free(old)
    return 0


cdef inline void index_clear(HashIndex* index) noexcept nogil:
    memset(index.buckets, 0, (<size_t>index.mask + 1) * sizeof(Bucket))
    index.size = 0


cdef inline int index_add(HashIndex* index, uint32_t hash, int32_t id) except -1 nogil:
    if index.size > index.mask // 2:
        index_resize(index, 2 * (<size_t>index.mask + 1))
    _insert(index, Bucket(hash, id + 1))
    index.size += 1
    return 0


cdef inline void index_remove(HashIndex* index, uint32_t hash, int32_t id) noexcept nogil:
    """Remove an item by backward shifting, so that no tombstones pile up under a steady stream of ids."""
    cdef uint32_t mask = index.mask, hole = hash & mask, at
    while index.buckets[hole].id != id + 1:
        hole = (hole + 1) & mask
    at = (hole + 1) & mask
    while index.buckets[at].id:
        # An item may move into the hole if that does not put it before the bucket that its hash names.
        if ((at - index.buckets[at].hash) & mask) >= ((at - hole) & mask):
            index.buckets[hole] = index.buckets[at]
            hole = at
        at = (at + 1) & mask
    index.buckets[hole].id = 0
    index.size -= 1
