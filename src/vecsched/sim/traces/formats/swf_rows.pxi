# The rows of an SWF log that need no thought: whole numbers, of a size and a task seen before.

cdef enum:
    SWF_FIELDS = 18
    ODD = -2


cdef bint split_fields(str line, int32_t* starts, int32_t* ends) noexcept:
    """Find a line's fields, and tell whether it is 18 of them in ASCII, with only spaces and tabs between."""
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
    """Return a number of up to nine digits, or -1, or ODD for anything else."""
    cdef int64_t value = 0
    cdef int32_t at
    if end - start == 2 and text[start] == 45 and text[start + 1] == 49:
        return -1
    if end - start > 9:
        return ODD
    for at in range(start, end):
        if not 48 <= text[at] <= 57:
            return ODD
        value = 10 * value + text[at] - 48
    return value


def unusual_swf_lines(lines, builder, dict demands, Py_ssize_t most_jobs):
    """Add the usual rows to a `TraceBuilder`, and yield each other line with its number, for the reader."""
    cdef int32_t starts[SWF_FIELDS]
    cdef int32_t ends[SWF_FIELDS]
    cdef dict line_of = builder._line_of, tasks = builder._tasks
    cdef Py_ssize_t number = 0
    cdef str line
    for line in lines:
        number += 1
        if not (
            len(line_of) < most_jobs and split_fields(line, starts, ends)
            and add_swf_row(line, number, starts, ends, line_of, demands, tasks, builder._times, builder._codes)
        ):
            yield number, line


cdef bint add_swf_row(
    str line, Py_ssize_t number, const int32_t* starts, const int32_t* ends, dict line_of, dict demands, dict tasks,
    array.array times, array.array codes,
) except -1:
    cdef const uint8_t* text = PyUnicode_1BYTE_DATA(line)
    cdef int64_t submit = whole_number(text, starts[1], ends[1]), runtime = whole_number(text, starts[3], ends[3])
    cdef int64_t given = whole_number(text, starts[4], ends[4]), asked = whole_number(text, starts[7], ends[7])
    cdef int64_t limit = whole_number(text, starts[8], ends[8]), status = whole_number(text, starts[10], ends[10])
    if min(whole_number(text, starts[0], ends[0]), submit, runtime) < 0 or min(given, asked, limit) == ODD:
        return False
    id, user = line[starts[0]:ends[0]], line[starts[11]:ends[11]]
    demand = demands.get(asked if asked > 0 else given)
    task = tasks.get(None if user == "-1" else f"{user}/{line[starts[8]:ends[8]]}")
    if 2 <= status <= 4 or demand is None or task is None or id in line_of:
        return False
    line_of[id] = number
    cdef int64_t[3] new_times = [submit * 1000000, runtime * 1000000, limit * 1000000 if limit > 0 else -1]
    # Every job of the log has the first one's queue and run, whose codes are 0.
    cdef int32_t[5] new_codes = [demand, 0, 0, task, False]
    array.extend_buffer(times, <char*>new_times, 3)
    array.extend_buffer(codes, <char*>new_codes, 5)
    return True
