# A set of axes, such as those that an action is short of, or those on which it borrows.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from vecsched._engine.state.constants cimport AXIS_WORDS
from vecsched._engine.state.queues cimport AxisSet


cdef inline void clear_axes(AxisSet* axes) noexcept nogil:
    memset(axes, 0, sizeof(AxisSet))


cdef inline void add_axis(AxisSet* axes, int64_t axis) noexcept nogil:
    axes.words[axis >> 6] |= 1ULL << (axis & 63)


cdef inline bint has_axis(const AxisSet* axes, int64_t axis) noexcept nogil:
    return axes.words[axis >> 6] >> (axis & 63) & 1


cdef inline void add_axes(AxisSet* axes, const AxisSet* more) noexcept nogil:
    cdef int32_t i
    for i in range(AXIS_WORDS):
        axes.words[i] |= more.words[i]


cdef inline bint share_an_axis(const AxisSet* a, const AxisSet* b) noexcept nogil:
    cdef int32_t i
    for i in range(AXIS_WORDS):
        if a.words[i] & b.words[i]:
            return True
    return False


cdef inline bint has_any_axis(const AxisSet* axes) noexcept nogil:
    return share_an_axis(axes, axes)


cdef inline bint has_other_axes(const AxisSet* axes, const AxisSet* known) noexcept nogil:
    cdef int32_t i
    for i in range(AXIS_WORDS):
        if axes.words[i] & ~known.words[i]:
            return True
    return False
