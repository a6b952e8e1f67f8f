# The fast path of the SWF reader, which makes reading a large log several times faster.
#
# It adds a row only if the row needs no checking: 18 ASCII fields, small whole numbers, a new id, and a
# processor count and a task that the Python reader in swf.py has already accepted. Every other line goes to
# that reader, which alone reports errors. Invariant: the trace is the same as if it had read every line.

cdef enum:
    SWF_FIELDS = 18
    LONGEST_SIMPLE_ROW = 512
    NOT_SIMPLE = -2


cdef bint split_fields(const uint8_t* row, int32_t length, int32_t* edges) noexcept:
    """Write where each field starts and ends, in turn. Return False unless there are 18, all in printable ASCII.

    The loop has no branch, because the widths of fields vary and a processor cannot predict them.
    """
    cdef int32_t at, count = 0
    cdef uint8_t letter, in_field, was_in_field = 0, is_unusual = 0
    for at in range(length):
        letter = row[at]
        in_field = letter > 32
        is_unusual |= (<uint8_t>(letter - 32) > 94) & (<uint8_t>(letter - 9) > 1)
        edges[count] = at
        count += in_field ^ was_in_field
        was_in_field = in_field
    edges[count] = length
    return not is_unusual and count + was_in_field == 2 * SWF_FIELDS


cdef inline int64_t whole_number(const uint8_t* row, const int32_t* edges, int32_t field) noexcept:
    """Return a field's value if it is -1, or up to nine digits without a leading zero. Otherwise it is NOT_SIMPLE."""
    cdef int32_t at, start = edges[2 * field], end = edges[2 * field + 1]
    cdef int64_t value = 0
    if end - start == 2 and row[start] == 45 and row[start + 1] == 49:
        return -1
    if end - start > 9 or (row[start] == 48 and end - start > 1):
        return NOT_SIMPLE
    for at in range(start, end):
        if not 48 <= row[at] <= 57:
            return NOT_SIMPLE
        value = 10 * value + row[at] - 48
    return value


def add_simple_swf_rows(
    str text not None, JobColumns jobs not None, dict demands not None, dict tasks not None, Py_ssize_t max_jobs
):
    """Append the simple rows to `jobs`, and yield every other line with its number.

    `demands` maps a processor count to its code, and `tasks` a task's name to its code. The caller adds to both
    as it reads the lines that are yielded.
    """
    cdef Py_ssize_t size, length, at = 0, number = 0
    cdef const char* data = PyUnicode_AsUTF8AndSize(text, &size)
    cdef const char* end
    cdef dict tasks_by_number = {}
    while at < size:
        end = <const char*>memchr(data + at, 10, size - at)
        length, number = size - at if end == NULL else end + 1 - (data + at), number + 1
        if not (
            length <= LONGEST_SIMPLE_ROW and len(jobs.ids) < max_jobs
            and add_swf_row(<const uint8_t*>data + at, <int32_t>length, number, jobs, demands, tasks, tasks_by_number)
        ):
            yield number, data[at:at + length].decode("utf-8")
        at += length


cdef bint add_swf_row(
    const uint8_t* row, int32_t length, Py_ssize_t number, JobColumns jobs, dict demands, dict tasks,
    dict tasks_by_number,
) except -1:
    """Append the row if it is simple, and return whether it was."""
    cdef int32_t edges[LONGEST_SIMPLE_ROW + 1]
    if not split_fields(row, length, edges):
        return False
    cdef int64_t submit = whole_number(row, edges, 1), wait = whole_number(row, edges, 2)
    cdef int64_t runtime = whole_number(row, edges, 3), given = whole_number(row, edges, 4)
    cdef int64_t asked = whole_number(row, edges, 7), limit = whole_number(row, edges, 8)
    cdef int64_t status = whole_number(row, edges, 10), user = whole_number(row, edges, 11)
    if min(whole_number(row, edges, 0), submit, runtime) < 0 or min(wait, given, asked, limit, user) == NOT_SIMPLE:
        return False
    key = (user + 1) << 32 | (limit + 1)
    task = tasks_by_number.get(key)
    if task is None:
        task = tasks_by_number[key] = tasks.get(None if user == -1 else f"{user}/{limit}")
    demand = demands.get(asked if asked > 0 else given)
    id = (<const char*>row)[edges[0]:edges[1]].decode("ascii")
    # Statuses 2 to 4 mark the partial runs of a job that was swapped out, which the Python reader skips.
    if 2 <= status <= 4 or demand is None or task is None or jobs.has(id):
        return False
    # An SWF log has one queue and no runs, so both codes are those of its first job, 0.
    jobs.append(
        number, id, submit * 1000000, runtime * 1000000, limit * 1000000 if limit > 0 else -1,
        wait * 1000000 if wait >= 0 else -1, demand, 0, 0, task, False,
    )
    return True
