# The answer to why an action waits.

from libc.stdint cimport int32_t, uint8_t

from vecsched._engine.state.constants cimport DEADLOCK, NO_REASON
from vecsched._engine.state.queues cimport Head


cdef struct Why:
    uint8_t reason  # NO_REASON if nothing stops it
    int32_t blocker  # the queue whose head is in its way, or NONE
    int32_t cluster  # where, or NONE
    bint is_deadlock  # only parents could free what it lacks
    const Head* later_head  # the blocker's head, if that is not its first
    int32_t nominee  # the action that is in its way, if that is not the blocker's head


cdef inline uint8_t reported_reason(const Why* why) noexcept nogil:
    return DEADLOCK if why.is_deadlock and why.reason != NO_REASON else why.reason
