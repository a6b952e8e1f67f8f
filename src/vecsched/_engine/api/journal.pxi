# Which records `changes` must write. Actions, queues and pools are marked in the tables, and all else here.


cdef inline int64_t next_order(Core* s) noexcept:
    """Return a number that says, in a record, when a thing was added relative to others."""
    s.clock.last_order += 1
    return s.clock.last_order


@cython.final
@cython.auto_pickle(False)
cdef class Journal:
    cdef int clear(self, Core* s) except -1:
        self.s, self.checksums, self.dirty, self.saved_pools = s, Checksums(), {}, set()
        return 0

    cdef inline int mark_dirty(self, str kind, name) except -1:
        if self.s.dirty.enabled:
            self.dirty[key_of(kind, name)] = kind, name
        return 0

    cdef inline int mark_deleted(self, str kind, name) except -1:
        if self.s.dirty.enabled:
            key = key_of(kind, name)
            self.dirty[key] = kind, name
            # What was never stored needs no deletion. Keeping it would leak in a caller that has stopped asking.
            if key not in self.checksums.by_key:
                del self.dirty[key]
        return 0
