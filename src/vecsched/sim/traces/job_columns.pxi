# The storage behind `TraceBuilder`, which Python readers and the compiled SWF reader both append to.
#
# Invariant: job i has the i-th id in `line_by_id`, the i-th row of `times` and the i-th row of `codes`.
# Only `append` writes to them, so the layout of a row is known in this file alone.

cdef enum:
    TIMES_PER_JOB = 4
    CODES_PER_JOB = 5


@cython.final
cdef class JobColumns:
    """Jobs in the order in which they were read. The caller has checked each value, and that the id is new."""

    cdef readonly dict line_by_id
    cdef array.array times, codes

    def __cinit__(self):
        self.line_by_id, self.times, self.codes = {}, array.array("q"), array.array("i")

    cpdef int append(
        self, line, id, int64_t submit_us, int64_t runtime_us, int64_t max_runtime_us, int64_t logged_wait_us,
        int32_t demand, int32_t queue, int32_t run, int32_t task, bint preemptible,
    ) except -1:
        """Add a job. `demand`, `queue`, `run` and `task` are codes: positions in the builder's tables."""
        cdef int64_t[TIMES_PER_JOB] times = [submit_us, runtime_us, max_runtime_us, logged_wait_us]
        cdef int32_t[CODES_PER_JOB] codes = [demand, queue, run, task, preemptible]
        self.line_by_id[id] = line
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
            "ids": np.array(list(self.line_by_id), dtype=object)[order],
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
