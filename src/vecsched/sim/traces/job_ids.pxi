# The ids of a trace's jobs, as ranges of one UTF-8 text. A string for each would take five times the memory, and a
# replay needs only those of the jobs that are in the scheduler.

@cython.final
cdef class JobIds:
    """A read-only sequence of strings. A slice or an array of rows gives another."""

    cdef bytes text
    cdef bint is_ascii
    cdef object starts, ends
    cdef const int64_t* first_start
    cdef const int64_t* first_end

    def __init__(self, bytes text not None, starts, ends):
        self.text, self.is_ascii = text, text.isascii()
        self.starts, self.ends = np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(ends, np.int64)
        self.first_start, self.first_end = <int64_t*>address_of(self.starts), <int64_t*>address_of(self.ends)

    def __reduce__(self):
        return JobIds, (self.text, self.starts, self.ends)

    def __len__(self):
        return len(self.starts)

    cdef inline str at(self, Py_ssize_t row):
        cdef const char* start = <const char*>self.text + self.first_start[row]
        cdef Py_ssize_t length = self.first_end[row] - self.first_start[row]
        if not self.is_ascii:
            return start[:length].decode("utf-8")
        cdef str id = PyUnicode_New(length, 127)
        memcpy(PyUnicode_1BYTE_DATA(id), start, length)
        return id

    def __getitem__(self, rows):
        if isinstance(rows, (slice, np.ndarray)):
            return JobIds(self.text, self.starts[rows], self.ends[rows])
        return self.at(range(len(self))[rows])

    def __iter__(self):
        return iter(self.tolist())

    def tolist(self):
        cdef Py_ssize_t row
        return [self.at(row) for row in range(len(self))]
