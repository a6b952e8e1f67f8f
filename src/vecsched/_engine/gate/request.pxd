# What the gate is asked.

from libc.stdint cimport int32_t, int64_t

from vecsched._engine.state.work cimport InternedDemand


cdef struct PlacementRequest:
    const InternedDemand* demand
    int32_t queue
    int32_t honor  # `Honor` bits
    int32_t only_cluster  # the one cluster that it may use, or NONE
    bint is_exempt  # it is a child that ignores every reservation
    bint uses_unlent_guarantee  # it fits a guarantee that its queue does not lend, so other queues cannot delay it
    int64_t end_us, predicted_end_us  # when it would end if it started now, by its limit and by its prediction
