# Values and compiler hints that every layer uses.

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    NONE = -1  # the index that refers to no item
    CACHE_LINE = 64

cdef extern from * nogil:
    """
    #define NEVER INT64_MAX
    #define NO_TIME INT64_MIN
    """
    const int64_t NEVER  # a time after every other, or a duration or count without a limit
    const int64_t NO_TIME  # a time before every other, which stands for one that is not set
    int leading_zeros "__builtin_clz"(uint32_t value)
    void prefetch "__builtin_prefetch"(const void* address)


cdef inline int64_t later_by(int64_t time_us, int64_t duration_us) noexcept nogil:
    return NEVER if duration_us == NEVER else time_us + duration_us


cdef inline uint32_t mix(uint64_t value) noexcept nogil:
    """Hash an integer by Fibonacci hashing (Knuth, The Art of Computer Programming, volume 3, 6.4)."""
    return <uint32_t>((value * 0x9E3779B97F4A7C15ULL) >> 32)


cdef inline uint32_t treap_priority(int64_t index) noexcept nogil:
    """Return the heap priority of a treap's item. It is a hash, so that a tree has the same shape in every run."""
    cdef uint64_t value = mix(<uint64_t>index + 1)
    return mix(value ^ (value >> 15) ^ (value << 33))


cdef inline int64_t sortable_bits(double value) noexcept nogil:
    """Return an integer that compares with others of its kind as the doubles do."""
    cdef int64_t bits
    value += 0.0  # turns -0.0 into 0.0
    memcpy(&bits, &value, sizeof(bits))
    # A double is a sign and a magnitude, so the magnitudes of negative ones must be reversed.
    return bits if bits >= 0 else bits ^ NEVER
