# The storage behind `TraceBuilder`, which Python readers and the compiled SWF reader both append to.
#
# Invariant: job i has the i-th column of `numbers` and of `codes`. Only `add` writes to them, and never to the column
# of an earlier job, so a trace may share their memory.

cdef enum:
    NUMBERS_PER_JOB = 6
    CODES_PER_JOB = 5


# `demand`, `queue`, `run` and `task` are codes: positions in the builder's tables.
cdef struct JobRow:
    int64_t line, submit_us, runtime_us, max_runtime_us, logged_wait_us
    int32_t demand, queue, run, task, preemptible


@cython.final
cdef class JobColumns:
    """Jobs in the order in which they were read. The caller has checked each value, and that the id is new."""

    cdef Py_ssize_t count, capacity
    cdef object numbers, codes  # matrices with a column for each job, and some to spare
    cdef int64_t* first_number
    cdef int32_t* first_code
    cdef array.array id_text  # all ids in UTF-8, one after another
    cdef Py_ssize_t last_id_length
    # Most logs number their jobs in ascending order, and then an id is new if it comes after the last. So this
    # index, which would take most of the time of reading, is None until an id is out of order.
    cdef dict index

    def __cinit__(self):
        self.numbers, self.codes = np.empty((NUMBERS_PER_JOB, 0)), np.empty((CODES_PER_JOB, 0))
        self.id_text = array.array("B")
        self.reserve(16)

    def __len__(self):
        return self.count

    cdef int reserve(self, Py_ssize_t capacity) except -1:
        numbers = np.empty((NUMBERS_PER_JOB, capacity), np.int64)
        codes = np.empty((CODES_PER_JOB, capacity), np.int32)
        numbers[:, :self.count], codes[:, :self.count] = self.numbers[:, :self.count], self.codes[:, :self.count]
        self.numbers, self.codes, self.capacity = numbers, codes, capacity
        self.first_number, self.first_code = <int64_t*>address_of(numbers), <int32_t*>address_of(codes)
        return 0

    cdef JobIds ids(self):
        ends = self.numbers[0, :self.count]
        return JobIds(self.id_text.tobytes(), np.append(0, ends)[:self.count], ends)

    cpdef dict line_by_id(self):
        if self.index is None:
            self.index = dict(zip(self.ids(), self.numbers[1, :self.count].tolist()))
        return self.index

    cdef inline bint keeps_ascending(self, const char* id, Py_ssize_t length) noexcept:
        """Tell whether the ids so far and then this one ascend, by length and then by text."""
        if self.index is not None or length != self.last_id_length:
            return self.index is None and length > self.last_id_length
        return length and memcmp(id, self.id_text.data.as_chars + len(self.id_text) - length, length) > 0

    cdef inline bint has_id(self, const char* id, Py_ssize_t length) except -1:
        return not self.keeps_ascending(id, length) and id[:length].decode("utf-8") in self.line_by_id()

    def has(self, id):
        """Tell whether a job has this id, which may be any value that a reader gave."""
        if type(id) is str and (<str>id).isascii():
            return self.has_id(PyUnicode_AsUTF8AndSize(id, NULL), len(<str>id))
        return id in self.line_by_id()

    cdef inline int add(self, const char* id, Py_ssize_t length, JobRow job) except -1:
        cdef int64_t[NUMBERS_PER_JOB] numbers = [
            len(self.id_text) + length, job.line, job.submit_us, job.runtime_us, job.max_runtime_us, job.logged_wait_us
        ]
        cdef int32_t[CODES_PER_JOB] codes = [job.demand, job.queue, job.run, job.task, job.preemptible]
        cdef Py_ssize_t i
        if self.count == self.capacity:
            self.reserve(3 * self.count)  # the spare is never touched, and so takes no memory
        if not self.keeps_ascending(id, length):
            self.line_by_id()[id[:length].decode("utf-8")] = job.line
        array.extend_buffer(self.id_text, <char*>id, length)
        for i in range(NUMBERS_PER_JOB):
            self.first_number[i * self.capacity + self.count] = numbers[i]
        for i in range(CODES_PER_JOB):
            self.first_code[i * self.capacity + self.count] = codes[i]
        self.count, self.last_id_length = self.count + 1, length
        return 0

    def append(
        self, int64_t line, id, int64_t submit_us, int64_t runtime_us, int64_t max_runtime_us, int64_t logged_wait_us,
        int32_t demand, int32_t queue, int32_t run, int32_t task, bint preemptible,
    ):
        cdef Py_ssize_t length
        cdef const char* text = PyUnicode_AsUTF8AndSize(id, &length)
        cdef JobRow job = JobRow(
            line, submit_us, runtime_us, max_runtime_us, logged_wait_us, demand, queue, run, task, preemptible
        )
        self.add(text, length, job)

    def in_submit_order(self):
        """Return each column, under its name in `Trace`. Ties keep the order of the file."""
        submit_us, runtime_us, max_runtime_us, logged_wait_us = self.numbers[2:, :self.count]
        demand, queue, run, task, preemptible = self.codes[:, :self.count]
        order = slice(None) if (np.diff(submit_us) >= 0).all() else np.argsort(submit_us, kind="stable")
        return {
            "ids": self.ids()[order],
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
