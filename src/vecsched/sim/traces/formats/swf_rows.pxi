# The fast path of the SWF reader, which makes reading a large log several times faster.
#
# It adds a row only if the row needs no checking: 18 ASCII fields, small whole numbers, a new id, and a
# processor count and a task that the Python reader in swf.py has already accepted. Every other line goes to
# that reader, which alone reports errors. Invariant: the trace is the same as if it had read every line.

cdef enum:
    SWF_FIELDS = 18
    NOT_SIMPLE = -2


cdef bint split_fields(str line, int32_t* starts, int32_t* ends) noexcept:
    """Fill in where each field starts and ends. Return False unless there are 18, all in printable ASCII."""
    cdef int32_t at = 0, count = 0, length = <int32_t>PyUnicode_GET_LENGTH(line)
    if PyUnicode_KIND(line) != 1:
        return False
    cdef const uint8_t* text = PyUnicode_1BYTE_DATA(line)
    while at < length:
        if text[at] == 32 or text[at] == 9 or text[at] == 10:
            at += 1
            continue
        if count == SWF_FIELDS or not 32 < text[at] < 127:
            return False
        starts[count] = at
        while at < length and 32 < text[at] < 127:
            at += 1
        ends[count], count = at, count + 1
    return count == SWF_FIELDS


cdef inline int64_t whole_number(const uint8_t* text, int32_t start, int32_t end) noexcept:
    """Return the value of a field that is -1 or has up to nine digits, and NOT_SIMPLE for any other field."""
    cdef int64_t value = 0
    cdef int32_t at
    if end - start == 2 and text[start] == 45 and text[start + 1] == 49:
        return -1
    if end - start > 9:
        return NOT_SIMPLE
    for at in range(start, end):
        if not 48 <= text[at] <= 57:
            return NOT_SIMPLE
        value = 10 * value + text[at] - 48
    return value


def add_simple_swf_rows(
    lines, JobColumns jobs not None, dict demands not None, dict tasks not None, Py_ssize_t max_jobs
):
    """Append the simple rows to `jobs`, and yield every other line with its number.

    `demands` maps a processor count to its code, and `tasks` a task's name to its code. The caller adds to both
    as it reads the lines that are yielded.
    """
    cdef int32_t starts[SWF_FIELDS]
    cdef int32_t ends[SWF_FIELDS]
    cdef Py_ssize_t number = 0
    cdef str line
    for line in lines:
        number += 1
        if not (
            len(jobs.line_by_id) < max_jobs and split_fields(line, starts, ends)
            and add_swf_row(line, number, starts, ends, jobs, demands, tasks)
        ):
            yield number, line


cdef bint add_swf_row(
    str line, Py_ssize_t number, const int32_t* starts, const int32_t* ends, JobColumns jobs, dict demands, dict tasks
) except -1:
    """Append the row if it is simple, and return whether it was."""
    cdef const uint8_t* text = PyUnicode_1BYTE_DATA(line)
    cdef int64_t submit = whole_number(text, starts[1], ends[1]), runtime = whole_number(text, starts[3], ends[3])
    cdef int64_t given = whole_number(text, starts[4], ends[4]), asked = whole_number(text, starts[7], ends[7])
    cdef int64_t limit = whole_number(text, starts[8], ends[8]), status = whole_number(text, starts[10], ends[10])
    cdef int64_t wait = whole_number(text, starts[2], ends[2])
    if min(whole_number(text, starts[0], ends[0]), submit, runtime) < 0 or min(given, asked, limit, wait) == NOT_SIMPLE:
        return False
    id, user = line[starts[0]:ends[0]], line[starts[11]:ends[11]]
    demand = demands.get(asked if asked > 0 else given)
    task = tasks.get(None if user == "-1" else f"{user}/{line[starts[8]:ends[8]]}")
    # Statuses 2 to 4 mark the partial runs of a job that was swapped out, which the Python reader skips.
    if 2 <= status <= 4 or demand is None or task is None or id in jobs.line_by_id:
        return False
    # An SWF log has one queue and no runs, so both codes are those of its first job, 0.
    jobs.append(
        number, id, submit * 1000000, runtime * 1000000, limit * 1000000 if limit > 0 else -1,
        wait * 1000000 if wait >= 0 else -1, demand, 0, 0, task, False,
    )
    return True
