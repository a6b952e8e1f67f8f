# Marks on what has changed, so that `changes` costs what has changed and not what there is.

from libc.stdint cimport int32_t

from vecsched._engine.containers.slab cimport append_int, ints
from vecsched._engine.state.access cimport action_at, quota_at
from vecsched._engine.state.constants cimport DIRTY
from vecsched._engine.state.core cimport Core


cdef inline int mark_action_dirty(Core* s, int32_t action_id) except -1 nogil:
    if s.dirty.enabled and not action_at(s, action_id).flags & DIRTY:
        append_int(&s.dirty.actions, action_id)
        action_at(s, action_id).flags |= DIRTY
    return 0


cdef inline int mark_quota_dirty(Core* s, int32_t quota_id) except -1 nogil:
    """Mark a queue or a tenant."""
    if s.dirty.enabled and not quota_at(s, quota_id).is_dirty:
        append_int(&s.dirty.quotas, quota_id)
        quota_at(s, quota_id).is_dirty = True
    return 0


cdef inline void mark_pools_dirty(Core* s) noexcept nogil:
    s.dirty.pools = True


cdef inline void restart_dirty_marks(Core* s) noexcept nogil:
    """Clear every mark, and from now on mark what changes."""
    cdef int32_t index
    for index in ints(&s.dirty.actions)[:s.dirty.actions.used]:
        action_at(s, index).flags &= ~DIRTY
    for index in ints(&s.dirty.quotas)[:s.dirty.quotas.used]:
        quota_at(s, index).is_dirty = False
    s.dirty.actions.used = s.dirty.quotas.used = 0
    s.dirty.enabled, s.dirty.pools = True, False
