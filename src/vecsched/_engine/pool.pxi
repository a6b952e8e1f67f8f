# A growable table of fixed-size items in a numpy array. Items are named by index, since growth
# moves them: no pointer to an item may be held across a call that takes from the same pool.

cdef struct Pool:
    char* data
    PyObject* array  # owns `data`
    int32_t item_size
    int32_t used  # items ever handed out, so the bound of a scan
    int32_t capacity
    int32_t spare  # one more than the index of the first returned item, which holds the next link


cdef int pool_grow(Pool* pool, int64_t wanted) except -1 with gil:
    cdef int64_t capacity = min(max(wanted, 2 * <int64_t>pool.capacity, 16), <int64_t>INT32_MAX)
    if wanted > capacity:
        raise MemoryError("a table of the scheduler is full")
    array = np.zeros(capacity * pool.item_size + CACHE_LINE, np.uint8)
    cdef char* data = <char*>address_of(array)
    data += (CACHE_LINE - <uintptr_t>data % CACHE_LINE) % CACHE_LINE
    if pool.used:
        memcpy(data, pool.data, <size_t>pool.used * pool.item_size)
    Py_INCREF(array)
    Py_XDECREF(pool.array)
    pool.array, pool.data, pool.capacity = <PyObject*>array, data, <int32_t>capacity
    return 0


cdef inline char* pool_item(const Pool* pool, int32_t index) noexcept nogil:
    return pool.data + <size_t>index * pool.item_size


cdef inline int32_t pool_extend(Pool* pool, int64_t count) except -1 nogil:
    """Add `count` items at the end, uncleared, and return the index of the first."""
    if pool.used + count > pool.capacity:
        pool_grow(pool, pool.used + count)
    pool.used += <int32_t>count
    return pool.used - <int32_t>count


cdef inline int pool_reserve(Pool* pool, int64_t count) except -1 nogil:
    return pool_grow(pool, count) if count > pool.capacity else 0


cdef inline int32_t pool_take(Pool* pool) except -1 nogil:
    """Return the index of an unused item, uncleared."""
    cdef int32_t index = pool.spare - 1
    if index < 0:
        return pool_extend(pool, 1)
    pool.spare = (<int32_t*>pool_item(pool, index))[0]
    return index


cdef inline void pool_return(Pool* pool, int32_t index) noexcept nogil:
    (<int32_t*>pool_item(pool, index))[0] = pool.spare
    pool.spare = index + 1


cdef inline int32_t* ints(const Pool* pool) noexcept nogil:
    return <int32_t*>pool.data


cdef inline int append_int(Pool* pool, int32_t value) except -1 nogil:
    cdef int32_t at = pool_extend(pool, 1)
    ints(pool)[at] = value
    return 0


cdef void* address_of(object array) except? NULL:
    """Return where a contiguous array's items are. The caller keeps the array alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* address = view.buf
    PyBuffer_Release(&view)
    return address
