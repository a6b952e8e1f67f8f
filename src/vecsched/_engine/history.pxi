# Recent runtimes, for each task and for each task with each demand. docs/prediction.md has the rule.

cdef enum:
    RUNTIMES_KEPT = 16
    RUNTIMES_NEEDED = 2
    HISTORIES_KEPT = 65536


@cython.final
@cython.auto_pickle(False)
cdef class Runtimes:
    cdef int64_t recent[RUNTIMES_KEPT]  # oldest first
    cdef int32_t count
    cdef int64_t order  # of its last addition
    cdef int64_t predicted_us

    cdef void add(self, int64_t runtime_us) noexcept:
        cdef int64_t ranked[RUNTIMES_KEPT]
        cdef int32_t i, at
        if self.count == RUNTIMES_KEPT:
            self.count -= 1
            memmove(self.recent, self.recent + 1, self.count * sizeof(int64_t))
        self.recent[self.count] = runtime_us
        self.count += 1
        for i in range(self.count):
            at = i
            while at and ranked[at - 1] > self.recent[i]:
                ranked[at] = ranked[at - 1]
                at -= 1
            ranked[at] = self.recent[i]
        self.predicted_us = ranked[9 * self.count // 10]


cdef int64_t predict(object histories, str task, demand, int64_t max_runtime_us) except -1:
    cdef Runtimes runtimes = (<dict>histories).get((task, demand))
    if runtimes is None or runtimes.count < RUNTIMES_NEEDED:
        runtimes = (<dict>histories).get((task, None))
    if runtimes is None or runtimes.count < RUNTIMES_NEEDED:
        return max_runtime_us
    return min(runtimes.predicted_us, max_runtime_us)
