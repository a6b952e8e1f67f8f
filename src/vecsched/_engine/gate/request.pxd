# What the gate is asked.

from libc.stdint cimport int16_t, int32_t, int64_t

from vecsched._engine.state.work cimport InternedDemand, OrderKey


cdef struct PlacementRequest:
    const InternedDemand* demand
    int32_t queue
    int32_t honor  # `Honor` bits
    int32_t only_cluster  # the one cluster that it may use, or NONE
    bint is_exempt  # it is a child that ignores every reservation
    const int16_t* models  # NULL, or the models with which it tries to pass reservations by right of a guarantee
    OrderKey order  # its place in its queue
    int64_t end_us, predicted_end_us  # when it would end if it started now, by its limit and by its prediction
    bint is_self_predicted  # the prediction is its submitter's, so it counts only within its own queue
