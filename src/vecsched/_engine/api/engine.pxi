# `Engine`: the calls that are made for each action. `Scheduler` inherits them, so they cost no Python frame.
#
# A method here reads its arguments and the clock, and hands the work to one function of this folder.


@cython.auto_pickle(False)
cdef class Engine:
    """The compiled part of `Scheduler`."""

    def __cinit__(self, *args, **kwargs):
        self.s = <Core*>calloc(1, sizeof(Core))
        if self.s == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.s:
            close_core(self.s)
            free(self.s)

    def _set_up(self, clock, gate, bint use_workers, remember, cluster_scorer, node_scorer):
        if self.actions is not None:
            raise VecschedError("this scheduler is already set up. Make a new one.")
        self._clock, self.uses_system_clock = clock, clock is time.time
        self.remember = NEVER if remember is None else remember
        self.kept_from_seq = NEVER
        self.cluster_scorer, self.node_scorer = cluster_scorer, node_scorer
        set_up(self, gate, use_workers)

    @property
    def _layout(self):
        enter(self)
        return self.fleet.layout

    def submit(
        self, id, demand=None, *, queue="default", run=None, max_runtime=None, task=None, data=None, parent=None,
        environment=None, clusters=None, prefer=None, max_queued_time=None, deadline=None, retry=None,
        preemptible=False, finalize=False, priority=0, expected_runtime=None, after=None, not_before=None, hold=False,
        _kind=None,
    ):
        """Add an action to a queue. Return False, changing nothing, if the very same one is known.

        Raises `Conflict` for a known id with other arguments, and `Rejected` if the queue will not take it.
        """
        if type(id) is str:  # the bucket then arrives from memory while the arguments are checked
            index_prefetch(&self.s.tables.action_index, <uint32_t>hash(id))
        # A C array, since a tuple would add a tenth to the cost of the call.
        cdef (PyObject*)[OPTION_COUNT] values = [
            <PyObject*>parent, <PyObject*>task, <PyObject*>environment, <PyObject*>clusters, <PyObject*>prefer,
            <PyObject*>max_queued_time, <PyObject*>deadline, <PyObject*>retry, <PyObject*>finalize,
            <PyObject*>preemptible, <PyObject*>priority, <PyObject*>expected_runtime, <PyObject*>after,
            <PyObject*>not_before, <PyObject*>hold, <PyObject*>_kind,
        ]
        cdef SubmitOptions options = None if all_defaults(values) else parse_options(values)
        read_clock(self)
        try:
            return submit_action(self, id, demand, queue, run, max_runtime, options, data) != NONE
        except Rejected as error:
            count_rejection(self, error, id, queue)
            raise

    def submit_many(
        self, ids, demands=None, *, queue="default", run=None, max_runtime=None, task=None, data=None, parent=None,
        environment=None, clusters=None, prefer=None, max_queued_time=None, deadline=None, retry=None,
        preemptible=False, finalize=False, priority=0, expected_runtime=None, after=None, not_before=None, hold=False,
        _kind=None,
    ):
        """Submit in bulk, all or none. Each argument is one value, or a list with one for each id."""
        cdef tuple values = (
            parent, task, environment, clusters, prefer, max_queued_time, deadline, retry, finalize, preemptible,
            priority, expected_runtime, after, not_before, hold, _kind,
        )
        return submit_batch(self, ids, demands, queue, run, max_runtime, values, data)

    def tick(self):
        """Decide what starts now, and return it with everything else that the caller must act on."""
        return decide(self, NEVER)

    def _tick_up_to(self, int64_t placements):
        """Tick for a caller that can use only so many placements, which must be at least one."""
        return decide(self, placements)

    def started(self, id, *, attempt=None):
        """Report that a placed action is running. Return False if the report is repeated or stale."""
        cdef str name = key_from(id, "an action's id")
        cdef int64_t number = attempt_from(attempt)
        read_clock(self)
        cdef int32_t action_id = reported_action(self, name, number)
        if action_id == NONE or action_at(self.s, action_id).state != ASSIGNED:
            return False
        action_at(self.s, action_id).state, action_at(self.s, action_id).started_us = RUNNING, self.s.clock.now_us
        mark_action_dirty(self.s, action_id)
        return True

    def finish(self, id, outcome="succeeded", *, reason=None, attempt=None, retry=True):
        """Report how an attempt ended, and free what it was charged. Return False if it was not in flight.

        With `retry=False` the action ends, even if it has retries left.
        """
        cdef bint may_retry = retry is True or parse_flag(retry, "retry")
        cdef str name = key_from(id, "an action's id")
        cdef int code = outcome_from(outcome)
        cdef int64_t number = attempt_from(attempt)
        if reason is not None and not isinstance(reason, str):
            raise InvalidInput(f"reason must be text, not {quote(reason)}.")
        read_clock(self)
        cdef int32_t action_id = reported_action(self, name, number)
        if action_id == NONE:
            return False
        finish_attempt(self, action_id, code, may_retry, None if reason is None else str.__str__(reason))
        forget_old_actions(self)
        return True

    def finish_many(self, ids, outcomes="succeeded", *, attempts=None, retry=True):
        """Finish in bulk. Each argument is one value, or a list with one for each id."""
        return finish_batch(self, ids, outcomes, attempts, retry)

    def finalized(self, id, *, attempt=None):
        """Report that the clean-up after an attempt is done. Return False if none was handed out."""
        cdef str name = key_from(id, "an action's id")
        cdef int64_t number = attempt_from(attempt)
        enter(self)
        return self.finalizers.complete(name, number)

    def rollback(self, id, *, attempt=None):
        """Undo a placement that was never dispatched. Return False if there is none."""
        cdef str name = key_from(id, "an action's id")
        cdef int64_t number = attempt_from(attempt)
        read_clock(self)
        cdef int32_t action_id = reported_action(self, name, number)
        if action_id == NONE or action_at(self.s, action_id).started_us != NO_TIME:
            return False
        undo_placement(self, action_id)
        forget_old_actions(self)
        return True

    def update(self, id, *, demand=None, queue=None, priority=None):
        """Give an action another priority now, or another demand or queue from its next placement on.

        Return False if nothing changes.
        """
        demand = workload_from(self, demand)
        read_clock(self)
        cdef int32_t action_id = self.actions.require(id)
        demand = None if demand is None else demand_from(demand)
        priority = None if priority is None else priority_from(priority)
        return update_action(self, action_id, demand, None if queue is None else key_from(queue, "queue"), priority)

    def _set_kind(self, id, kind):
        """Give a known action another kind of work, from its next placement on."""
        kind = work_kind_from(kind)
        read_clock(self)
        change_kind(self, self.actions.require(id), kind)

    def hold(self, id):
        """Keep an action from starting until `release`. Return False if it is held already, or has ended.

        An attempt in flight goes on, and the hold applies if the action returns to its queue.
        """
        read_clock(self)
        return set_hold(self.s, self.actions.require(id), True)

    def release(self, id):
        """Undo a hold. Return False if the action is not held, or has ended."""
        read_clock(self)
        return set_hold(self.s, self.actions.require(id), False)

    def cancel(self, id):
        """End a pending action now, or have the next tick stop one in flight.

        Return False if it had already ended or been cancelled.
        """
        read_clock(self)
        cdef bint was_cancelled = cancel_action(self.s, self.actions.require(id))
        forget_old_actions(self)
        return was_cancelled

    def open_run(self, run, *, queue="default"):
        """Keep a run in flight in a queue between its actions, until `close_run`. Return False if it is open."""
        cdef str name = name_from(run, "run"), queue_name = key_from(queue, "queue")
        enter(self)
        return open_run(self, name, queue_name)

    def _limit_run(self, run, queue, concurrency):
        """Open a run in a queue, and let it have only so many actions in flight there. None lifts the limit."""
        cdef str name = name_from(run, "run"), queue_name = key_from(queue, "queue")
        cdef int64_t most = NEVER if concurrency is None else parse_count(concurrency, "concurrency", 2**31 - 1, 1)
        enter(self)
        limit_run(self, name, queue_name, most)

    def _check_room(self, queue, run, count):
        """Raise `Rejected` unless a queue and its tenants would take this many new actions now."""
        cdef str queue_name = key_from(queue, "queue"), name = None if run is None else name_from(run, "run")
        cdef int64_t wanted = parse_count(count, "count")
        read_clock(self)
        check_room(self, queue_name, name, wanted)

    def close_run(self, run):
        """Let a run leave each queue once it has no unfinished action there. Return whether it was open."""
        cdef str name = key_from(run, "run")
        enter(self)
        return close_run(self, name)

    def cancel_run(self, run):
        """Cancel a run's unfinished actions and close it. Return how many were cancelled."""
        cdef str name = key_from(run, "run")
        cdef int64_t cancelled = 0
        read_clock(self)
        for action_id in self.actions.oldest_first(self.runs.actions_of(name)):
            cancelled += cancel_action(self.s, action_id)
        close_run(self, name)
        forget_old_actions(self)
        return cancelled

    def record_runtime(self, task, seconds):
        """Add a past runtime to a task's history."""
        cdef str name = name_from(task, "task")
        cdef int64_t runtime_us = to_us(parse_duration(seconds, "seconds"))
        enter(self)
        self.history.add(name, None, runtime_us)

    def _confirm_releases(self):
        """From now on, have a tick only close the replicas that it gives up."""
        enter(self)
        self.s.settings.confirms_releases = True

    def _limit_evictors(self, most):
        """From now on, have a tick stop, and ask for the next at once, when this many actions have evicted in it."""
        enter(self)
        self.s.settings.max_evictors = parse_count(most, "most", 2**31 - 1, 1)

    def _forget(self, int64_t keep, double before, int64_t most):
        """Forget up to `most` ended actions: all but the `keep` newest, and those that ended `before` a time."""
        enter(self)
        cdef const Timeline* timeline = &self.s.timeline
        cdef int64_t count = 0
        while count < most and timeline.ended_count:
            if timeline.ended_count <= keep and action_at(self.s, timeline.ended.first).ended_us >= before * 1e6:
                break
            self.actions.forget_oldest()
            count += 1
        return count
