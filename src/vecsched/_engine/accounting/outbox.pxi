# What a tick has decided and the caller has yet to be told.

cdef inline void clear_outbox(Core* s) noexcept nogil:
    """Begin a tick. Stops are kept, since `cancel` adds them between ticks."""
    s.outbox.placed.used = s.outbox.ended.used = s.outbox.released.used = s.outbox.shrunk.used = s.outbox.evictors = 0


cdef inline void count_evictor(Core* s) noexcept nogil:
    s.outbox.evictors += 1


cdef inline bint has_evicted_enough(const Core* s) noexcept nogil:
    """Tell whether the rest of the work must wait for the next tick. Each search for victims may visit them all."""
    return s.outbox.evictors >= s.settings.max_evictors


cdef inline void clear_stops(Core* s) noexcept nogil:
    s.outbox.stops.used = 0


cdef inline int report_placement(Core* s, int32_t action_id) except -1 nogil:
    return append_int(&s.outbox.placed, action_id)


cdef int report_given_up(Slab* out, const WarmPool* pool, int32_t number) except -1 nogil:
    cdef int32_t at = slab_extend(out, 1)
    (<GivenUp*>out.data)[at] = GivenUp(pool.environment, pool.cluster, number)
    return 0
