# The quota tree. Work is charged to its queue and to every ancestor, and must fit the quota of each.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from vecsched._engine.containers.basics cimport NO_TIME, NONE
from vecsched._engine.fleet.amounts cimport lower_to
from vecsched._engine.state.access cimport quota_at, quota_of, remaining_of, row_of
from vecsched._engine.state.core cimport Core
from vecsched._engine.state.queues cimport SubmitLimits


cdef inline int32_t tenant_of(const Core* s, int32_t quota_id) noexcept nogil:
    """Return the tenant directly above a queue or a tenant, or NONE."""
    return quota_at(s, quota_id).parent


cdef inline int32_t root_of(const Core* s, int32_t quota_id) noexcept nogil:
    """Return the topmost ancestor, or the node itself. Two queues share a quota if they have the same root."""
    while tenant_of(s, quota_id) != NONE:
        quota_id = tenant_of(s, quota_id)
    return quota_id


cdef inline bint is_under(const Core* s, int32_t quota_id, int32_t ancestor) noexcept nogil:
    """Tell whether a node is `ancestor` or lies below it."""
    while quota_id != NONE and quota_id != ancestor:
        quota_id = tenant_of(s, quota_id)
    return quota_id != NONE


cdef inline int32_t common_tenant(const Core* s, int32_t queue, int32_t other) noexcept nogil:
    """Return the lowest tenant that is above two different queues, or NONE."""
    cdef int32_t tenant = tenant_of(s, queue)
    while tenant != NONE and not is_under(s, other, tenant):
        tenant = tenant_of(s, tenant)
    return tenant


cdef inline int64_t used_by(const Core* s, int32_t quota_id, int64_t axis) noexcept nogil:
    return quota_of(s, quota_id)[axis] - remaining_of(s, quota_id)[axis]


cdef inline const int64_t* _least_on_path(
    const Core* s, const int64_t* matrix, int32_t queue, int64_t* out
) noexcept nogil:
    cdef int32_t tenant = tenant_of(s, queue)
    if tenant == NONE:
        return row_of(s, matrix, queue)
    memcpy(out, row_of(s, matrix, queue), s.axes.count * sizeof(int64_t))
    while tenant != NONE:
        lower_to(out, row_of(s, matrix, tenant), s.axes.count)
        tenant = tenant_of(s, tenant)
    return out


cdef inline const int64_t* effective_quota(const Core* s, int32_t queue, int64_t* out) noexcept nogil:
    """Return the least quota of a queue and its ancestors on each axis. The result may be in `out`."""
    return _least_on_path(s, s.ledger.quota, queue, out)


cdef inline const int64_t* effective_remaining(const Core* s, int32_t queue, int64_t* out) noexcept nogil:
    """Return the least that remains of those quotas on each axis. The result may be in `out`."""
    return _least_on_path(s, s.ledger.quota_remaining, queue, out)


cdef inline double tokens_now(const Core* s, const SubmitLimits* limits) noexcept nogil:
    """Return how many submits a tenant's token bucket allows at this moment. It holds one second's worth."""
    cdef double most = max(limits.rate, 1)
    if limits.tokens_at_us == NO_TIME:
        return most
    return min(limits.tokens + <double>(s.clock.now_us - limits.tokens_at_us) * limits.rate / 1e6, most)
