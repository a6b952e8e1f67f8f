# Recent runtimes, for each task and for each task with each demand. docs/prediction.md has the rule.

cdef enum:
    RUNTIMES_KEPT = 16
    RUNTIMES_NEEDED = 2
    RUNTIMES_TRUSTED = 4
    HISTORIES_KEPT = 65536


cdef inline int64_t padded(int64_t runtime_us, int64_t margin_us) noexcept:
    return min(runtime_us + margin_us, to_us(LONGEST_SECONDS))


@cython.final
@cython.auto_pickle(False)
cdef class Runtimes:
    cdef int64_t recent[RUNTIMES_KEPT]  # oldest first
    cdef int32_t count
    cdef int64_t order  # of its last addition
    cdef int64_t predicted_us, spread_us

    cdef void add(self, int64_t runtime_us) noexcept:
        cdef int64_t ranked[RUNTIMES_KEPT]
        cdef int32_t i, at
        memset(ranked, 0, sizeof(ranked))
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
        self.predicted_us, self.spread_us = ranked[9 * self.count // 10], ranked[self.count - 1] - ranked[0]
        if self.count < RUNTIMES_TRUSTED:
            self.predicted_us = padded(padded(self.predicted_us, self.spread_us), self.spread_us)


cdef int predict(Row* row, object histories, str task, demand) except -1:
    cdef Runtimes runtimes = (<dict>histories).get((task, demand))
    if runtimes is None or runtimes.count < RUNTIMES_NEEDED:
        runtimes = (<dict>histories).get((task, None))
    if runtimes is not None and runtimes.count >= RUNTIMES_NEEDED:
        row.predicted_us = min(runtimes.predicted_us, row.max_runtime_us)
        row.expected_us = min(padded(runtimes.predicted_us, runtimes.spread_us), row.max_runtime_us)
    return 0
