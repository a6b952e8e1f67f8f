# The fast path of the SWF reader, which makes reading a large log several times faster.
#
# It adds a row only if the row needs no checking: 18 ASCII fields, small whole numbers, a new id, and a
# processor count that the Python reader in swf.py has already accepted. Every other line goes to that reader,
# which alone reports errors. Invariant: the trace is the same as if it had read every line.

cdef enum:
    SWF_FIELDS = 18
    LONGEST_SIMPLE_ROW = 512
    NOT_SIMPLE = -2
    CACHED_CODES = 4096  # a power of two


cdef inline const uint8_t* skip_blanks(const uint8_t* at) noexcept:
    while at[0] == 32 or at[0] == 9:
        at += 1
    return at


cdef inline const uint8_t* read_field(const uint8_t* start, int64_t* value) noexcept:
    """Return where the printable ASCII from `start` on ends, and write its value.

    That is NOT_SIMPLE unless the text is -1, or up to nine digits without a leading zero.
    """
    cdef const uint8_t* at = start
    cdef uint64_t digits = 0
    if start[0] == 45 and start[1] == 49:
        at, value[0] = start + 2, -1
    else:
        while 48 <= at[0] <= 57:
            at, digits = at + 1, 10 * digits + (at[0] - 48)
        value[0] = NOT_SIMPLE if at - start > 9 or ((start[0] == 48) & (at - start > 1)) else <int64_t>digits
    while 32 < at[0] < 127:
        at, value[0] = at + 1, NOT_SIMPLE
    return at


cdef inline bint read_fields(const uint8_t* row, const uint8_t* end, int64_t* values, Py_ssize_t* id_length) noexcept:
    """Write the value of each field. Return False unless there are 18, all in printable ASCII.

    No loop passes `end`, where there is a line feed or the null character that ends the text.
    """
    cdef const uint8_t* at
    cdef int32_t field
    for field in range(SWF_FIELDS):
        at = read_field(row, &values[field])
        if at == row:
            return False
        if field == 0:
            id_length[0] = at - row
        row = skip_blanks(at)
    return row == end


# A slot of a direct-mapped cache, which spares most rows a lookup in a dict. No key is 0.
cdef struct CachedCode:
    int64_t key
    int32_t code


@cython.final
cdef class SwfCodes:
    """Finds the codes of a row's demand and task in the reader's tables."""

    cdef dict demands, tasks
    cdef CachedCode[CACHED_CODES] cached_demands, cached_tasks

    cdef inline int32_t of_demand(self, int64_t processors) except -2:
        """Return NONE for a count that the Python reader has not accepted."""
        cdef CachedCode* cached = &self.cached_demands[mix(processors) % CACHED_CODES]
        if processors <= 0 or (cached.key != processors and processors not in self.demands):
            return NONE
        if cached.key != processors:
            cached[0] = CachedCode(processors, self.demands[processors])
        return cached.code

    cdef inline int32_t of_task(self, int64_t user, int64_t limit) except -1:
        """Add the task if it is new. Its name is made of two numbers, and so needs no checking."""
        cdef int64_t key = (user + 2) << 32 | (limit + 1)
        cdef CachedCode* cached = &self.cached_tasks[mix(key) % CACHED_CODES]
        if cached.key != key:
            name = None if user == -1 else f"{user}/{limit}"
            cached[0] = CachedCode(key, self.tasks.setdefault(name, len(self.tasks)))
        return cached.code


def add_simple_swf_rows(
    str text not None, JobColumns jobs not None, dict demands not None, dict tasks not None, Py_ssize_t max_jobs
):
    """Append the simple rows to `jobs`, and yield every other line with its number.

    `demands` maps a processor count to its code, and `tasks` a task's name to its code. The caller adds to both
    as it reads the lines that are yielded.
    """
    cdef Py_ssize_t size, length, at = 0, number = 0
    cdef const uint8_t* data = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &size)
    cdef const uint8_t* end
    cdef SwfCodes codes = SwfCodes()
    codes.demands, codes.tasks = demands, tasks
    while at < size:
        end = <const uint8_t*>memchr(data + at, 10, size - at)
        length, number = size - at if end == NULL else end + 1 - (data + at), number + 1
        if not (
            length <= LONGEST_SIMPLE_ROW and jobs.count < max_jobs
            and add_swf_row(data + at, end if end else data + size, number, jobs, codes)
        ):
            yield number, (<const char*>data)[at:at + length].decode("utf-8")
        at += length


cdef bint add_swf_row(
    const uint8_t* row, const uint8_t* end, Py_ssize_t number, JobColumns jobs, SwfCodes codes
) except -1:
    """Append the row if it is simple, and return whether it was."""
    cdef int64_t values[SWF_FIELDS]
    cdef Py_ssize_t id_length = 0
    row = skip_blanks(row)
    if not read_fields(row, end, values, &id_length):
        return False
    cdef int64_t submit = values[1], wait = values[2], runtime = values[3], given = values[4]
    cdef int64_t asked = values[7], limit = values[8], status = values[10], user = values[11]
    if min(values[0], submit, runtime) < 0 or min(wait, given, asked, limit, user) == NOT_SIMPLE:
        return False
    cdef int32_t demand = codes.of_demand(asked if asked > 0 else given)
    # Statuses 2 to 4 mark the partial runs of a job that was swapped out, which the Python reader skips.
    if 2 <= status <= 4 or demand == NONE or jobs.has_id(<const char*>row, id_length):
        return False
    # An SWF log has one queue and no runs, so both codes are those of its first job, 0.
    jobs.add(<const char*>row, id_length, JobRow(
        number, submit * 1000000, runtime * 1000000, limit * 1000000 if limit > 0 else -1,
        wait * 1000000 if wait >= 0 else -1, demand, 0, 0, codes.of_task(user, limit), False,
    ))
    return True
