# The storage behind `TraceBuilder`, which Python readers and the compiled SWF reader both append to.
#
# Invariant: job i has the i-th item of `ids` and of `lines`, and the i-th row of `times` and of `codes`.
# Only `append` writes to them, so the layout of a row is known in this file alone.

cdef enum:
    TIMES_PER_JOB = 4
    CODES_PER_JOB = 5


@cython.final
cdef class JobColumns:
    """Jobs in the order in which they were read. The caller has checked each value, and that the id is new."""

    cdef list ids
    cdef array.array lines, times, codes
    # Most logs number their jobs in ascending order, and then an id is new if it comes after the last. So this
    # index, which would take a quarter of the time of reading, is None until an id is out of order.
    cdef dict index

    def __cinit__(self):
        self.ids, self.lines, self.times, self.codes = [], array.array("q"), array.array("q"), array.array("i")

    def __len__(self):
        return len(self.ids)

    cpdef dict line_by_id(self):
        if self.index is None:
            self.index = dict(zip(self.ids, self.lines))
        return self.index

    cdef bint keeps_ascending(self, id) except -1:
        """Tell whether the ids so far and then this one ascend, by length and then by text."""
        if self.index is not None or type(id) is not str:
            return False
        if not self.ids:
            return True
        cdef str last = self.ids[len(self.ids) - 1]
        return len(<str>id) > len(last) or (len(<str>id) == len(last) and PyUnicode_Compare(id, last) > 0)

    cpdef bint has(self, id) except -1:
        return not self.keeps_ascending(id) and id in self.line_by_id()

    cpdef int append(
        self, int64_t line, id, int64_t submit_us, int64_t runtime_us, int64_t max_runtime_us, int64_t logged_wait_us,
        int32_t demand, int32_t queue, int32_t run, int32_t task, bint preemptible,
    ) except -1:
        """Add a job. `demand`, `queue`, `run` and `task` are codes: positions in the builder's tables."""
        cdef int64_t[TIMES_PER_JOB] times = [submit_us, runtime_us, max_runtime_us, logged_wait_us]
        cdef int32_t[CODES_PER_JOB] codes = [demand, queue, run, task, preemptible]
        if not self.keeps_ascending(id):
            self.line_by_id()[id] = line
        self.ids.append(id)
        array.extend_buffer(self.lines, <char*>&line, 1)
        array.extend_buffer(self.times, <char*>times, TIMES_PER_JOB)
        array.extend_buffer(self.codes, <char*>codes, CODES_PER_JOB)
        return 0

    def in_submit_order(self):
        """Return a new array for each column, under its name in `Trace`. Ties keep the order of the file."""
        times = np.frombuffer(self.times, np.int64).reshape(-1, TIMES_PER_JOB)
        submit_us, runtime_us, max_runtime_us, logged_wait_us = times.T
        demand, queue, run, task, preemptible = np.frombuffer(self.codes, np.int32).reshape(-1, CODES_PER_JOB).T
        order = np.argsort(submit_us, kind="stable")
        return {
            "ids": np.fromiter(self.ids, object, len(self.ids))[order],
            "submit_us": submit_us[order],
            "runtime_us": runtime_us[order],
            "max_runtime_us": max_runtime_us[order],
            "logged_wait_us": logged_wait_us[order],
            "demand": demand[order],
            "queue": queue[order],
            "run": run[order],
            "task": task[order],
            "preemptible": preemptible[order].astype(np.bool_),
        }
