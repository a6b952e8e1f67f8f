# The options of a submit that most actions do without. An action that has none has None for its `SubmitOptions`.
#
# `_OPTIONS` is the one list of them. It drives the checks, the columns of a bulk call, what a workload fills in,
# the comparison of a repeated submit, and the stored records.

cdef enum _OptionKind:
    _NAME
    _WORK_KIND  # a name, which is kept as None if it is the default. A repeated submit may give another.
    _NAMES
    _DURATION  # kept in microseconds, and NEVER if it is not given
    _CLOCK_TIME  # likewise
    _PRIORITY
    _FLAG
    _INSTANCE  # of one of the model's classes


cdef object work_kind_from(object value):
    return None if value is None or name_from(value, "kind") == DEFAULT_WORK_KIND else name_from(value, "kind")


@cython.final
@cython.auto_pickle(False)
cdef class _Option:
    cdef str name  # of the argument, and in records
    cdef str field  # of `SubmitOptions`
    cdef _OptionKind kind
    cdef bint is_in_workload  # a `Workload` has an attribute of this name, which applies if the option is not given
    cdef object default, cls, example

    def __init__(self, name, kind, *, field=None, is_in_workload=False, cls=None, example=None):
        self.name, self.kind, self.field, self.is_in_workload = name, kind, field or name, is_in_workload
        self.default, self.cls, self.example = {_FLAG: False, _PRIORITY: 0}.get(kind), cls, example

    cdef object parse(self, value):
        """Check a value other than the default, and return it as it is kept."""
        if self.kind == _NAME:
            return name_from(value, self.name)
        if self.kind == _WORK_KIND:
            return work_kind_from(value)
        if self.kind == _NAMES:
            return names_from(value, self.name)
        if self.kind == _DURATION:
            return duration_from(value, self.name)
        if self.kind == _CLOCK_TIME:
            return clock_time_from(value, self.name)
        if self.kind == _PRIORITY:
            return priority_from(value)
        if self.kind == _FLAG:
            return value if value is True else parse_flag(value, self.name)
        if not isinstance(value, self.cls):
            raise InvalidInput(f"{self.name} must be {self.example}, not {quote(value)}.")
        return value

    cdef object given_in(self, SubmitOptions options):
        """Return the option's value as a caller would write it."""
        value = getattr(options, self.field)
        return to_seconds(value) if self.kind in (_DURATION, _CLOCK_TIME) else value


# In the order in which `Engine.submit` and `Engine.submit_many` pass the values.
cdef tuple _OPTIONS = (
    _Option("parent", _NAME),
    _Option("task", _NAME, is_in_workload=True),
    _Option(
        "environment", _INSTANCE, is_in_workload=True, cls=Environment,
        example='an Environment, such as Environment("name", demand)',
    ),
    _Option("clusters", _NAMES),
    _Option("prefer", _NAMES),
    _Option("max_queued_time", _DURATION, field="max_queued_us", is_in_workload=True),
    _Option("deadline", _DURATION, field="deadline_us", is_in_workload=True),
    _Option("retry", _INSTANCE, is_in_workload=True, cls=Retry, example="a Retry, such as Retry(3)"),
    _Option("finalize", _FLAG),
    _Option("preemptible", _FLAG),
    _Option("priority", _PRIORITY),
    _Option("expected_runtime", _DURATION, field="expected_runtime_us"),
    _Option("after", _NAMES),
    _Option("not_before", _CLOCK_TIME, field="not_before_us"),
    _Option("hold", _FLAG),
    _Option("_kind", _WORK_KIND, field="kind"),
)

cdef enum:
    OPTION_COUNT = 16

assert len(_OPTIONS) == OPTION_COUNT
cdef tuple _DEFAULTS = tuple([(<_Option>option).default for option in _OPTIONS])


@cython.final
@cython.freelist(8)
@cython.auto_pickle(False)
cdef class SubmitOptions:
    def __cinit__(self):
        self.max_queued_us = self.deadline_us = self.expected_runtime_us = self.not_before_us = NEVER


cdef inline SubmitOptions options_or_defaults(SubmitOptions options):
    return SubmitOptions.__new__(SubmitOptions) if options is None else options


cdef inline bint needs_general_path(SubmitOptions options) noexcept:
    return options is not None and (
        options.preemptible or options.environment is not None or options.clusters is not None
        or options.prefer is not None
    )


cdef inline bint bears_on_gate(SubmitOptions options) noexcept:
    """Tell whether the gate treats an action with these options unlike any other action of the same demand."""
    return options is not None and (options.kind is not None or needs_general_path(options))


cdef inline bint all_defaults(PyObject** values) noexcept:
    return memcmp(values, PySequence_Fast_ITEMS(_DEFAULTS), OPTION_COUNT * sizeof(PyObject*)) == 0


cdef SubmitOptions parse_options(PyObject** values):
    """Check the options of one action, given a value for each."""
    cdef SubmitOptions options = SubmitOptions.__new__(SubmitOptions)
    cdef Py_ssize_t i
    cdef _Option option
    for i in range(OPTION_COUNT):
        option = <_Option>_OPTIONS[i]
        if <object>values[i] is not option.default:
            setattr(options, option.field, option.parse(<object>values[i]))
    return options


cdef list parse_option_columns(tuple values, Py_ssize_t count):
    """Return the options of each action of a bulk call."""
    cdef list columns = [], each = []
    cdef _Option option
    if all_defaults(PySequence_Fast_ITEMS(values)):
        return [None] * count
    for option, value in zip(_OPTIONS, values):
        if option.kind == _NAMES:
            columns.append(names_each(value, count, option.name))
        else:
            columns.append(one_each(value, count, option.name))
    try:
        for row in zip(*columns):
            each.append(parse_options(PySequence_Fast_ITEMS(row)))
    except InvalidInput as error:
        raise InvalidInput(f"item {len(each)} of the batch: {error}") from None
    return each


cdef SubmitOptions with_workload(SubmitOptions options, workload):
    """Return options in which a workload's attributes stand in for those that were not given."""
    cdef _Option option
    options = options_or_defaults(options)
    for option in _OPTIONS:
        if option.is_in_workload and option.given_in(options) is None and getattr(workload, option.name) is not None:
            setattr(options, option.field, option.parse(getattr(workload, option.name)))
    return options


cdef dict options_by_name(SubmitOptions options):
    """Return the options on which a repeated submit must agree."""
    cdef _Option option
    options = options_or_defaults(options)
    return {option.name: option.given_in(options) for option in _OPTIONS if option.kind != _WORK_KIND}


cdef dict options_to_record(SubmitOptions options):
    cdef _Option option
    cdef dict record = {}
    for option in _OPTIONS:
        if option.given_in(options) is option.default:
            continue
        value = getattr(options, option.field)
        if option.kind == _INSTANCE:
            value = text_of(value)
        record[option.name] = list(value) if option.kind == _NAMES else value
    if options.first_queue is not None:
        record["first_demand"], record["first_queue"] = text_of(options.first_demand), options.first_queue
    if options.placed_demand is not None:
        record["placed_demand"] = text_of(options.placed_demand)
    return record


cdef SubmitOptions options_from_record(dict record):
    cdef SubmitOptions options = SubmitOptions.__new__(SubmitOptions)
    cdef _Option option
    for option in _OPTIONS:
        value = record.get(option.name)
        if value is None:
            continue
        if option.kind == _INSTANCE:
            value = value_of(option.cls, value)
        setattr(options, option.field, value if option.kind in (_DURATION, _CLOCK_TIME) else option.parse(value))
    options.first_demand, options.first_queue = value_of(Demand, record.get("first_demand")), record.get("first_queue")
    options.placed_demand = value_of(Demand, record.get("placed_demand"))
    return options


cdef int set_limits(Core* s, Action* action, SubmitOptions options) except -1:
    """Copy the limits on time and on retries to where the tick can read them."""
    cdef ActionExtra* extra = ensure_extra(s, action)
    extra.deadline_us, extra.max_queued_us = later_by(action.submitted_us, options.deadline_us), options.max_queued_us
    extra.not_before_us = NO_TIME if options.not_before_us == NEVER else options.not_before_us
    if options.retry is not None:
        extra.retry_limit, extra.backoff_factor = options.retry.count, options.retry.factor
        extra.backoff_us, extra.backoff_cap_us = to_us(options.retry.backoff), to_us(options.retry.cap)
    return 0
