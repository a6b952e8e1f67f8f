# Predicts runtimes from the recent ones of each task, and of each task with each demand, as Tsafrir, Etsion and
# Feitelson (2007) do for each user. docs/prediction.md has the rule.

cdef enum:
    _RUNTIMES_NEEDED = 2  # for any prediction
    _RUNTIMES_TRUSTED = 4  # with fewer, the prediction is padded
    _HISTORIES_KEPT = 65536


cdef inline int64_t _padded(int64_t runtime_us, int64_t margin_us) noexcept:
    return min(runtime_us + margin_us, to_us(LONGEST_SECONDS))


cdef int64_t _geometric_mean(const int64_t* runtimes_us, int32_t count) noexcept:
    """A runtime of less than a microsecond counts as one."""
    cdef double total = 0
    cdef int64_t runtime_us, longest_us = 0
    for runtime_us in runtimes_us[:count]:
        total, longest_us = total + natural_log(max(runtime_us, 1)), max(longest_us, runtime_us)
    return min(<int64_t>(exp(total / count) + 0.5), longest_us)


@cython.final
@cython.auto_pickle(False)
cdef class Runtimes:
    cdef void add(self, int64_t runtime_us) noexcept:
        cdef int64_t ranked[RUNTIMES_KEPT]
        cdef int32_t i, at
        memset(ranked, 0, sizeof(ranked))
        if self.count == RUNTIMES_KEPT:
            self.count -= 1
            memmove(self.recent, self.recent + 1, self.count * sizeof(int64_t))
        self.recent[self.count] = runtime_us
        self.count += 1
        for i in range(self.count):  # an insertion sort
            at = i
            while at and ranked[at - 1] > self.recent[i]:
                ranked[at] = ranked[at - 1]
                at -= 1
            ranked[at] = self.recent[i]
        self.predicted_us, self.spread_us = ranked[9 * self.count // 10], ranked[self.count - 1] - ranked[0]
        self.typical_us = _geometric_mean(self.recent, self.count)
        if self.count < _RUNTIMES_TRUSTED:
            self.predicted_us = _padded(_padded(self.predicted_us, self.spread_us), self.spread_us)


@cython.final
@cython.auto_pickle(False)
cdef class RuntimeHistory:
    cdef int clear(self, Core* s, Journal journal) except -1:
        self.s, self.journal, self.runtimes = s, journal, OrderedDict()
        return 0

    cdef int add(self, str task, demand, int64_t runtime_us) except -1:
        """Add a runtime to the history of a task with one demand, or with None to that of the task as a whole."""
        key = task, demand
        cdef Runtimes runtimes = (<dict>self.runtimes).get(key)
        if runtimes is None:
            runtimes = self.runtimes[key] = Runtimes.__new__(Runtimes)
            if len(self.runtimes) > _HISTORIES_KEPT:
                self.journal.mark_deleted("history", self.runtimes.popitem(False)[0])
        else:
            self.runtimes.move_to_end(key)
        runtimes.add(runtime_us)
        runtimes.order = next_order(self.s)
        return self.journal.mark_dirty("history", key)

    cdef int predict(self, Action* action, str task, demand) except -1:
        cdef Runtimes runtimes = (<dict>self.runtimes).get((task, demand))
        if runtimes is None or runtimes.count < _RUNTIMES_NEEDED:
            runtimes = (<dict>self.runtimes).get((task, None))
        if runtimes is None:
            return 0
        action.typical_us = min(runtimes.typical_us, action.max_runtime_us)
        if runtimes.count >= _RUNTIMES_NEEDED:
            action.predicted_us = min(runtimes.predicted_us, action.max_runtime_us)
            action.expected_us = min(_padded(runtimes.predicted_us, runtimes.spread_us), action.max_runtime_us)
        return 0
