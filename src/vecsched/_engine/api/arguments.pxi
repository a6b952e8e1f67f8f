# Checks of the hot calls' arguments. Each takes the ordinary case in C, and hands the rest to the model's parsers,
# which own the rules and the messages.

cdef double LONGEST_SECONDS = MAX_SECONDS
cdef object EMPTY_DEMAND = Demand()
cdef object DEMAND_CLASS = Demand


cdef inline int64_t to_us(double seconds) noexcept nogil:
    return <int64_t>(seconds * 1e6 + (0.5 if seconds >= 0 else -0.5))


cdef inline object to_seconds(int64_t time_us):
    return None if time_us == NO_TIME or time_us == NEVER else time_us / 1e6


cdef inline bint _is_simple_name(str text) noexcept:
    """Tell whether a string is 1 to 512 printable ASCII characters, of which the first is not a space."""
    cdef Py_ssize_t i, length = PyUnicode_GET_LENGTH(text)
    if PyUnicode_KIND(text) != 1 or not 0 < length <= 512:
        return False
    cdef const uint8_t* letters = PyUnicode_1BYTE_DATA(text)
    cdef uint8_t unusual = letters[0] == 32
    for i in range(length):
        unusual |= <uint8_t>(letters[i] - 32) > 94
    return not unusual


cdef inline str name_from(object value, str what):
    return <str>value if type(value) is str and _is_simple_name(<str>value) else parse_name(value, what)


cdef inline str key_from(object value, str what):
    """Return a name to look up. One that breaks the rules for names is simply not found."""
    if type(value) is str:
        return <str>value
    return str.__str__(value) if isinstance(value, str) else parse_name(value, what)


cdef inline int64_t duration_from(object value, str what) except -1:
    """Return a duration in microseconds, or NEVER for None."""
    cdef double seconds = -1
    if value is None:
        return NEVER
    if type(value) is float or (type(value) is int and 0 <= value <= 1000000000):
        seconds = value
    if not 0 <= seconds <= LONGEST_SECONDS:
        seconds = parse_duration(value, what)
    return to_us(seconds)


cdef inline double time_from(object reading) except? -1:
    """Return what the caller's clock gave, in seconds."""
    cdef double seconds = 2 * LONGEST_SECONDS
    if type(reading) is float:
        seconds = reading
    elif isinstance(reading, (int, float, np.integer, np.floating)) and abs(reading) <= MAX_SECONDS:
        seconds = reading
    if not -LONGEST_SECONDS <= seconds <= LONGEST_SECONDS:
        raise InvalidInput(f"the clock returned {quote(reading)}. It must return seconds, within 4e12 of zero.")
    return seconds


cdef int64_t clock_time_from(object value, str what) except? -1:
    """Return a time on the scheduler's clock in microseconds."""
    seconds = value.timestamp() if isinstance(value, datetime) else value
    if isinstance(seconds, (int, float, np.integer, np.floating)) and not isinstance(seconds, bool):
        if abs(seconds) <= MAX_SECONDS:
            return to_us(seconds)
    raise InvalidInput(
        f"{what} must be a datetime or a time on the scheduler's clock, such as time.time() + 60, not {quote(value)}."
    )


cdef inline int32_t priority_from(object value) except? -1:
    return parse_count(value, "priority", most=2**31 - 1, least=-(2**31))


cdef inline int64_t attempt_from(object value) except -1:
    """Return an attempt's number, or 0 for whichever is current."""
    return 0 if value is None else parse_count(value, "attempt", least=1)


cdef inline int outcome_from(object value) except -1:
    code = OUTCOME_CODES.get(value) if type(value) is str else None
    return OUTCOME_CODES[Outcome.parse(value, "outcome")] if code is None else code


cdef object workload_from(Engine e, object value):
    """Return None, a `Demand` or a `Workload` as it is, and have `Scheduler` read anything else into a `Workload`.

    Reading runs plugins, which may call the scheduler, so it comes before a call looks at any state.
    """
    if type(value) is DEMAND_CLASS or value is None or isinstance(value, (Workload, Demand)):
        return value
    return (<object>e)._read_workload(value)


cdef list workloads_from(Engine e, list values):
    """Apply `workload_from` to a list in place. An object that appears many times is read once."""
    cdef Py_ssize_t i
    cdef dict read = {}
    for i in range(len(values)):
        value = values[i]
        if type(value) is not DEMAND_CLASS and value is not None:
            if id(value) not in read:
                try:
                    # The entry keeps the object alive, so that no other object can take its id.
                    read[id(value)] = (workload_from(e, value), value)
                except InvalidInput as error:
                    error.args = (f"item {i} of the batch: {error}",)
                    raise
            values[i] = read[id(value)][0]
    return values


cdef object demand_from(object value):
    """Return a `Demand` that is not of a subclass. A workload gives its demand."""
    if type(value) is DEMAND_CLASS:
        return value
    if value is None:
        return EMPTY_DEMAND
    if isinstance(value, Workload):
        return demand_from(value.demand)
    if isinstance(value, Demand):
        return Demand(*value.pod_sets, within=value.within)
    raise InvalidInput(
        f"demand must be a Demand, such as Demand.pods(1, cpu=2), or a Workload, not {quote(value)}."
    )


cdef object names_from(object value, str what):
    return None if value is None else tuple(dict.fromkeys(parse_names(value, what)))


cdef list ids_from(object ids):
    if isinstance(ids, (set, frozenset)):
        raise InvalidInput("ids must have an order, which a set has not. Give a list.")
    return ids.tolist() if isinstance(ids, np.ndarray) and ids.ndim == 1 else list(parse_list(ids, "ids", "ids"))


cdef list one_each(object value, Py_ssize_t count, str what):
    """Return a bulk call's argument as a list of `count`, whether it was one value or one for each id."""
    if isinstance(value, np.ndarray):
        value = list(value) if value.dtype.kind == "m" and value.ndim else value.tolist()
    if not isinstance(value, (list, tuple, range)):
        return [value] * count
    if len(value) != count:
        raise InvalidInput(
            f"{what} has {len(value):,} values for {count:,} ids. Give one value, or one for each id."
        )
    return list(value)


cdef list names_each(object value, Py_ssize_t count, str what):
    """Do what `one_each` does, for an argument whose one value is itself a list of names."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, (list, tuple)) and not all([isinstance(name, str) for name in value]):
        return one_each(value, count, what)
    return [names_from(value, what)] * count


cdef inline int put_item(list column, Py_ssize_t index, object value) except -1:
    """Set an item of a list, which may be the one just past its end."""
    if index == len(column):
        column.append(value)
    else:
        column[index] = value
    return 0
