# Arithmetic on vectors of amounts.
#
# A demand's GPUs are counted on the GPU axis and on the axis of each pod set's model. In a quota they are also
# counted on every cap that covers the model, such as a cap on a whole family.

from libc.stdint cimport int16_t, int32_t, int64_t

from vecsched._engine.containers.basics cimport NONE
from vecsched._engine.state.constants cimport FIXED_AXES
from vecsched._engine.state.core cimport Core
from vecsched._engine.state.work cimport FitPredicate, InternedDemand, PodSetPlan


cdef inline void lower_to(int64_t* vector, const int64_t* bound, int32_t axis_count) noexcept nogil:
    cdef int32_t axis
    for axis in range(axis_count):
        vector[axis] = min(vector[axis], bound[axis])


cdef inline const int32_t* caps_on(const Core* s, int32_t model) noexcept nogil:
    """Return the axes of the caps that count a model, followed by NONE."""
    return s.axes.caps + s.axes.caps[model]


cdef inline bint cap_covers(const Core* s, int64_t cap, int32_t model) noexcept nogil:
    cdef const int32_t* each = caps_on(s, model)
    while each[0] != NONE and each[0] != cap:
        each += 1
    return each[0] != NONE


cdef inline int64_t total_on(const InternedDemand* demand, int64_t axis) noexcept nogil:
    """Return a demand's total on an axis. On a model or a cap it is 0, since no model has been chosen."""
    cdef int32_t i
    for i in range(demand.custom_count):
        if demand.custom[i].axis == axis:
            return demand.custom[i].amount
    return demand.total[axis] if axis < FIXED_AXES else 0


cdef inline int64_t charge_on(
    const Core* s, const InternedDemand* demand, const int16_t* models, int64_t axis
) noexcept nogil:
    """Return what a demand with the given models counts on a resource or a cap."""
    cdef int64_t amount = 0
    cdef int32_t i
    if not s.axes.is_cap[axis]:
        return total_on(demand, axis)
    for i in range(demand.gpu_set_count):
        amount += demand.gpus[i] * cap_covers(s, axis, models[i])
    return amount


cdef inline bint has_total(
    const int64_t* vector, const InternedDemand* demand, const FitPredicate* predicate
) noexcept nogil:
    """Tell whether a vector has a demand's total of every resource, whatever the GPU models."""
    cdef const int64_t* minimum = &predicate.minimum[0]
    cdef int32_t i
    for i in range(FIXED_AXES):
        if vector[i] < minimum[i]:
            return False
    for i in range(demand.custom_count):
        if vector[demand.custom[i].axis] < demand.custom[i].amount + predicate.overcommit:
            return False
    return True


cdef inline void add_total(int64_t* vector, const InternedDemand* demand, int64_t sign) noexcept nogil:
    cdef int32_t i
    for i in range(FIXED_AXES):
        vector[i] += sign * demand.total[i]
    for i in range(demand.custom_count):
        vector[demand.custom[i].axis] += sign * demand.custom[i].amount


cdef inline void add_model_and_caps(const Core* s, int64_t* vector, int32_t model, int64_t amount) noexcept nogil:
    cdef const int32_t* cap = caps_on(s, model)
    vector[model] += amount
    while cap[0] != NONE:
        vector[cap[0]] += amount
        cap += 1


cdef inline void add_to_cluster(
    int64_t* vector, const InternedDemand* demand, const int16_t* models, int64_t sign
) noexcept nogil:
    cdef int32_t i
    add_total(vector, demand, sign)
    for i in range(demand.gpu_set_count):
        vector[models[i]] += sign * demand.gpus[i]


cdef inline void add_to_quota(
    const Core* s, int64_t* vector, const InternedDemand* demand, const int16_t* models, int64_t sign
) noexcept nogil:
    cdef int32_t i
    add_total(vector, demand, sign)
    for i in range(demand.gpu_set_count):
        add_model_and_caps(s, vector, models[i], sign * demand.gpus[i])


cdef inline bint requests_any(const PodSetPlan* plan, const int64_t* vector) noexcept nogil:
    """Tell whether a vector is above zero on any axis that a pod requests."""
    cdef int32_t i
    for i in range(plan.request_count):
        if vector[plan.requests[i].axis] > 0:
            return True
    return False


cdef inline int64_t at_most(int64_t pods, int64_t amount, int64_t request) noexcept nogil:
    """Return how many of some pods an amount can take. Division is slow, so this avoids it where one fits."""
    return min(pods, 1 if amount - request < request or pods == 1 else amount // request)


cdef inline int32_t model_of_plan(const InternedDemand* demand, const int16_t* models, int32_t plan) noexcept nogil:
    return models[plan] if plan < demand.gpu_set_count else NONE


cdef inline void add_pods(int64_t* vector, const PodSetPlan* plan, int64_t pods) noexcept nogil:
    cdef int32_t i
    for i in range(plan.request_count):
        vector[plan.requests[i].axis] += pods * plan.requests[i].amount
