# A slab: a growable table of items of one size, with a free list.
#
# Growth moves the items, so they are referred to by index. A pointer to an item must not be kept across a call
# that adds to the same slab. The memory is a numpy array, which asks the system for huge pages when it is large.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uintptr_t
from libc.string cimport memcpy

from vecsched._engine.containers.basics cimport CACHE_LINE


cdef struct Slab:
    char* data
    PyObject* array  # owns the memory that `data` points into
    int32_t item_size
    int32_t used  # how many items have been handed out, including those freed since
    int32_t capacity
    # One more than the index of the first free item, or 0. The first four bytes of a free item link to the next.
    int32_t free_list


cdef inline void* address_of(object array) except? NULL:
    """Return the address of a contiguous array's first item. The caller must keep the array alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* address = view.buf
    PyBuffer_Release(&view)
    return address


cdef inline Slab empty_slab(size_t item_size) noexcept nogil:
    return Slab(NULL, NULL, <int32_t>item_size, 0, 0, 0)


cdef inline void slab_close(Slab* slab) noexcept:
    Py_XDECREF(slab.array)


cdef inline int slab_grow(Slab* slab, int64_t wanted) except -1 with gil:
    """Move the items to a zeroed array that starts on a cache line and has space for at least `wanted`."""
    import numpy
    cdef int64_t capacity = min(max(wanted, 2 * <int64_t>slab.capacity, 16), <int64_t>INT32_MAX)
    if wanted > capacity:
        raise MemoryError("a table of the scheduler is full")
    array = numpy.zeros(capacity * slab.item_size + CACHE_LINE, numpy.uint8)
    cdef char* data = <char*>address_of(array)
    data += (CACHE_LINE - <uintptr_t>data % CACHE_LINE) % CACHE_LINE
    if slab.used:
        memcpy(data, slab.data, <size_t>slab.used * slab.item_size)
    Py_INCREF(array)
    Py_XDECREF(slab.array)
    slab.array, slab.data, slab.capacity = <PyObject*>array, data, <int32_t>capacity
    return 0


cdef inline char* slab_item(const Slab* slab, int32_t index) noexcept nogil:
    return slab.data + <size_t>index * slab.item_size


cdef inline int slab_ensure(Slab* slab, int64_t count) except -1 nogil:
    """Make space for `count` items in all, so that code that may not raise can fill them in later."""
    return slab_grow(slab, count) if count > slab.capacity else 0


cdef inline int32_t slab_extend(Slab* slab, int64_t count) except -1 nogil:
    """Add `count` items at the end, without clearing them, and return the index of the first."""
    slab_ensure(slab, slab.used + count)
    slab.used += <int32_t>count
    return slab.used - <int32_t>count


cdef inline int32_t slab_alloc(Slab* slab) except -1 nogil:
    """Return the index of an unused item, without clearing it."""
    cdef int32_t index = slab.free_list - 1
    if index < 0:
        return slab_extend(slab, 1)
    slab.free_list = (<int32_t*>slab_item(slab, index))[0]
    return index


cdef inline void slab_free(Slab* slab, int32_t index) noexcept nogil:
    (<int32_t*>slab_item(slab, index))[0] = slab.free_list
    slab.free_list = index + 1


cdef inline int32_t* ints(const Slab* slab) noexcept nogil:
    """Return the items of a slab of int32."""
    return <int32_t*>slab.data


cdef inline int64_t* longs(const Slab* slab) noexcept nogil:
    """Return the items of a slab of int64."""
    return <int64_t*>slab.data


cdef inline int append_int(Slab* slab, int32_t value) except -1 nogil:
    cdef int32_t at = slab_extend(slab, 1)
    ints(slab)[at] = value
    return 0
