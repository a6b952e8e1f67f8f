# The options of a submit that most actions do without. A plain action has None in place of a `Request`.

@cython.final
@cython.freelist(8)
@cython.auto_pickle(False)
cdef class Request:
    cdef str parent, task
    cdef object environment, retry
    cdef tuple clusters, prefer
    cdef int64_t max_queued_us, deadline_us
    cdef bint finalize, preemptible
    cdef object first_demand, first_queue  # once `update` has changed either

    cdef dict options(self):
        return {
            "parent": self.parent, "task": self.task, "environment": self.environment, "clusters": self.clusters,
            "prefer": self.prefer, "max_queued_time": to_seconds(self.max_queued_us),
            "deadline": to_seconds(self.deadline_us), "retry": self.retry, "finalize": self.finalize,
            "preemptible": self.preemptible,
        }

    cdef inline bint routes(self) noexcept:
        """Tell whether the gate treats the action unlike a plain one of its demand."""
        return self.preemptible or self.environment is not None or self.clusters is not None or self.prefer is not None

    cdef inline bint needs_extra(self) noexcept:
        return self.retry is not None or self.max_queued_us != NEVER or self.deadline_us != NEVER


cdef Request request_from(
    parent, task, environment, clusters, prefer, max_queued_time, deadline, retry, finalize, preemptible
):
    cdef Request request = Request.__new__(Request)
    if parent is not None:
        request.parent = name_from(parent, "parent")
    if task is not None:
        request.task = name_from(task, "task")
    if environment is not None and not isinstance(environment, Environment):
        raise InvalidInput(
            f'environment must be an Environment, such as Environment("name", demand), not {quote(environment)}.'
        )
    if retry is not None and not isinstance(retry, Retry):
        raise InvalidInput(f"retry must be a Retry, such as Retry(3), not {quote(retry)}.")
    request.environment, request.retry = environment, retry
    request.clusters, request.prefer = clusters_from(clusters, "clusters"), clusters_from(prefer, "prefer")
    request.max_queued_us = duration_from(max_queued_time, "max_queued_time")
    request.deadline_us = duration_from(deadline, "deadline")
    request.finalize = finalize is not False and parse_flag(finalize, "finalize")
    request.preemptible = preemptible is not False and parse_flag(preemptible, "preemptible")
    return request


cdef list requests_from(
    Py_ssize_t count, parent, task, environment, clusters, prefer, max_queued_time, deadline, retry, finalize,
    preemptible,
):
    """`request_from`, for a bulk call."""
    cdef list requests = []
    options = parent, task, environment, clusters, prefer, max_queued_time, deadline, retry
    if finalize is False and preemptible is False and all([option is None for option in options]):
        return [None] * count
    columns = [
        one_each(parent, count, "parent"), one_each(task, count, "task"),
        one_each(environment, count, "environment"), names_each(clusters, count, "clusters"),
        names_each(prefer, count, "prefer"), one_each(max_queued_time, count, "max_queued_time"),
        one_each(deadline, count, "deadline"), one_each(retry, count, "retry"), one_each(finalize, count, "finalize"),
        one_each(preemptible, count, "preemptible"),
    ]
    try:
        for own in zip(*columns):
            requests.append(
                request_from(own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7], own[8], own[9])
            )
    except InvalidInput as error:
        raise InvalidInput(f"item {len(requests)} of the batch: {error}") from None
    return requests


cdef Request empty_request():
    return request_from(None, None, None, None, None, None, None, None, False, False)


cdef Request with_workload(Request request, workload):
    """Return a request in which a workload's fields stand in for the options left out."""
    if request is None:
        request = empty_request()
    if request.task is None:
        request.task = workload.task
    if request.environment is None:
        request.environment = workload.environment
    if request.retry is None:
        request.retry = workload.retry
    if request.max_queued_us == NEVER:
        request.max_queued_us = duration_from(workload.max_queued_time, "max_queued_time")
    if request.deadline_us == NEVER:
        request.deadline_us = duration_from(workload.deadline, "deadline")
    return request


cdef int set_limits(Core* s, Row* row, Request request) except -1:
    cdef Extra* extra = extra_for(s, row)
    extra.deadline_us, extra.max_queued_us = later_by(row.submitted_us, request.deadline_us), request.max_queued_us
    if request.retry is not None:
        extra.retry_limit, extra.backoff_factor = request.retry.count, request.retry.factor
        extra.backoff_us, extra.backoff_cap_us = to_us(request.retry.backoff), to_us(request.retry.cap)
    return 0
