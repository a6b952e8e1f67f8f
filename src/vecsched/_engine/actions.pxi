# The calls made for each action. Each checks everything before it changes anything.

@cython.auto_pickle(False)
cdef class Actions(Settings):
    def submit(self, id, demand=None, *, queue="default", run=None, max_runtime=None, data=None):
        """Add an action to a queue. Return False, changing nothing, if the very same one is known.

        Raises `Conflict` for a known id with other arguments, and `Rejected` if the queue will not take it.
        """
        self.read_clock()
        try:
            return self.admit(id, demand, queue, run, max_runtime, data) != NONE
        except Rejected as error:
            self.count_rejection(error, id, queue)
            raise

    def submit_many(self, ids, demands=None, *, queue="default", run=None, max_runtime=None, data=None):
        """Submit in bulk, all or none. Each argument is one value, or a list with one for each id."""
        cdef list names = ids_from(ids)
        cdef Py_ssize_t i = 0, done, count = len(names)
        cdef list each_demand = one_each(demands, count, "demands"), queues = one_each(queue, count, "queue")
        cdef list runs = one_each(run, count, "run"), limits = one_each(max_runtime, count, "max_runtime")
        cdef list each_data = one_each(data, count, "data")
        rows = np.full(count, NONE, np.int32)
        cdef int32_t* added = <int32_t*>address_of(rows)
        self.read_clock()
        try:
            for i in range(count):
                added[i] = self.admit(names[i], each_demand[i], queues[i], runs[i], limits[i], each_data[i])
        except BaseException as error:
            if isinstance(error, InvalidInput):
                error.args = (f"item {i} of the batch: {error}",)
            for done in range(i):
                if added[done] != NONE:
                    self.withdraw(added[done])
            # Only now, with the batch undone: the host's log handlers run in there.
            if isinstance(error, Rejected):
                self.count_rejection(error, names[i], queues[i])
            raise
        return rows != NONE

    @cython.final
    cdef inline int32_t admit(self, id, demand, queue, run, max_runtime, data) except -2:
        """Add one action and return its row, or NONE for a repeat."""
        cdef Core* s = self.s
        cdef str name = name_from(id, "an action's id"), queue_name = key_from(queue, "queue")
        cdef str run_name = None if run is None else name_from(run, "run")
        cdef Row new
        new.max_runtime_us = duration_from(max_runtime, "max_runtime")
        new.shape = self.shape_of(demand)
        demand = (<Interned>self.interned[new.shape]).demand
        cdef int32_t r = self.find(name)
        if r != NONE:
            self.check_repeat(r, demand, queue_name, run_name, new.max_runtime_us)
            return NONE
        new.queue = self.accepting_queue(queue_name, run_name)
        new.run = NONE if run_name is None else self.run_for(new.queue, run_name)
        new.hash = <uint32_t>hash(name)
        start_row(s, &new)
        r = pool_take(&s.rows)
        row_at(s, r)[0] = new
        put(self.objects, OBJECTS * <Py_ssize_t>r + ID, name)
        put(self.objects, OBJECTS * <Py_ssize_t>r + DEMAND, demand)
        put(self.objects, OBJECTS * <Py_ssize_t>r + DATA, data)
        index_add(&s.row_index, new.hash, r)
        enqueue(s, r)
        if new.run != NONE:
            run_at(s, new.run).rows += 1
            run_at(s, new.run).unfinished += 1
        shape_at(s, new.shape).users += 1
        queue_at(s, new.queue).rows += 1
        queue_at(s, new.queue).submitted += 1
        s.seq += 1
        self.arrivals += 1
        return r

    @cython.final
    cdef int withdraw(self, int32_t r) except -1:
        queue_at(self.s, row_at(self.s, r).queue).submitted -= 1
        let_go(self.s, r)
        return self.drop(r)

    @cython.final
    cdef int check_repeat(self, int32_t r, demand, str queue, str run, int64_t max_runtime_us) except -1:
        cdef const Row* row = row_at(self.s, r)
        for field, first, second in (
            ("demand", self.object_of(r, DEMAND), demand),
            ("queue", self.names.queues[row.queue], queue),
            ("run", self.run_name(row), run),
            ("max_runtime", to_seconds(row.max_runtime_us), to_seconds(max_runtime_us)),
        ):
            if first != second:
                raise Conflict(
                    f"action {shown(self.object_of(r, ID))} was submitted with {field} {first}, not {second}. "
                    "Give another action another id."
                )
        return 0

    @cython.final
    cdef inline int32_t accepting_queue(self, str queue, str run) except -1:
        """Return the index of a queue that takes one more action."""
        cdef int32_t index = self.queue_ids.get(queue, NONE)
        if index == NONE:
            mend = nearest(queue, self.queue_ids) or (
                " Name one with queue=." if queue == "default" else " Add it first."
            )
            raise Rejected("unknown_queue", f"there is no queue {shown(queue)}.{mend}")
        cdef const QueueRow* q = queue_at(self.s, index)
        cdef int64_t unfinished = q.pending + q.charges - q.releases
        if q.draining:
            known = self.run_ids.get((index, run))
            if known is None or not run_at(self.s, known).started:
                state = "draining, and takes only actions of runs in flight" if unfinished else "drained"
                raise Rejected("not_active", f"queue {shown(queue)} is {state}. Resume it.")
        if unfinished >= q.depth:
            raise Rejected(
                "depth", f"queue {shown(queue)} is full, at its depth of {q.depth:,}. Submit later, or raise it."
            )
        return index

    @cython.final
    cdef int count_rejection(self, error, action, queue) except -1:
        if queue in self.queue_ids:
            queue_at(self.s, self.queue_ids[queue]).rejected += 1
        self._rejected(str(error.reason), queue, action)
        return 0

    @cython.final
    cdef inline int32_t reported(self, str id, int64_t attempt) except -2:
        """Return the row that a report is about, or NONE if it is repeated, stale or unknown."""
        cdef int32_t r = self.find(id)
        if r == NONE or not in_flight(row_at(self.s, r)) or (attempt and attempt != row_at(self.s, r).attempt):
            return NONE
        return r

    def started(self, id, *, attempt=None):
        """Report that a placed action is running. Return False if that is no news."""
        cdef str name = key_from(id, "an action's id")
        cdef int64_t number = attempt_from(attempt)
        self.read_clock()
        cdef int32_t r = self.reported(name, number)
        if r == NONE or row_at(self.s, r).state != ASSIGNED:
            return False
        row_at(self.s, r).state, row_at(self.s, r).started_us = RUNNING, self.s.now_us
        return True

    def finish(self, id, outcome="succeeded", *, reason=None, attempt=None):
        """Report how an attempt ended, and free what it was charged. Return False if that is no news."""
        cdef str name = key_from(id, "an action's id")
        cdef int code = outcome_from(outcome)
        cdef int64_t number = attempt_from(attempt)
        if reason is not None and not isinstance(reason, str):
            raise InvalidInput(f"reason must be text, not {shown(reason)}.")
        self.read_clock()
        cdef int32_t r = self.reported(name, number)
        if r == NONE:
            return False
        if reason is not None:
            self.end_reasons[r] = str.__str__(reason)
        self.conclude(r, code)
        self.forget_old()
        return True

    def finish_many(self, ids, outcomes="succeeded", *, attempts=None):
        """Finish in bulk. Each argument is one value, or a list with one for each id."""
        cdef list names = ids_from(ids)
        cdef Py_ssize_t i = 0, count = len(names)
        cdef list codes = one_each(outcomes, count, "outcomes"), numbers = one_each(attempts, count, "attempts")
        try:
            for i in range(count):
                names[i] = key_from(names[i], "an action's id")
                codes[i], numbers[i] = outcome_from(codes[i]), attempt_from(numbers[i])
        except InvalidInput as error:
            raise InvalidInput(f"item {i} of the batch: {error}") from None
        cdef int32_t r
        news = np.zeros(count, bool)
        cdef uint8_t* is_news = <uint8_t*>address_of(news)
        self.read_clock()
        for i in range(count):
            r = self.reported(names[i], numbers[i])
            if r != NONE:
                is_news[i] = True
                self.conclude(r, codes[i])
        self.forget_old()
        return news

    @cython.final
    cdef inline int conclude(self, int32_t r, int outcome) except -1:
        cdef const Row* row = row_at(self.s, r)
        if row.state == STOPPING or outcome == DID_STOP:
            end(self.s, r, CANCELLED)
        else:
            end(self.s, r, SUCCEEDED if outcome == DID_SUCCEED else FAILED)
        if row.worker != NONE and worker_at(self.s, row.worker).heap_at == NONE:
            if worker_at(self.s, row.worker).used == 0:
                self.forget_worker(row.worker)
        return 0

    def cancel(self, id):
        """End a pending action now, or have the next tick stop one in flight. Return False if that is done."""
        self.read_clock()
        cdef int32_t r = self.known(id)
        cdef Row* row = row_at(self.s, r)
        if row.state == PENDING:
            end(self.s, r, CANCELLED)
            self.forget_old()
        elif row.state == ASSIGNED or row.state == RUNNING:
            self.stopping.append((r, row.seq))
            row.state = STOPPING
        else:
            return False
        return True

    @cython.final
    cdef inline Decisions decisions(self):
        cdef Core* s = self.s
        cdef Decisions decisions = Decisions.__new__(Decisions)
        decisions.placed = copy_placed(s, self.objects, self.names) if s.placed.used else NOTHING_PLACED
        decisions.wakeup_us = s.wakeup_us
        if self.stopping:
            decisions.stop_list = self.take_stops()
        if s.ended.used:
            decisions.ended_list = self.list_ended()
            self.forget_old()
        return decisions

    @cython.final
    cdef list take_stops(self):
        cdef const Row* row
        cdef int32_t r
        cdef list stops = []
        for r, seq in self.stopping:
            row = row_at(self.s, r)
            if row.state == STOPPING and row.seq == seq:
                stops.append(Stop(
                    self.object_of(r, ID), row.attempt, self.names.clusters[row.cluster],
                    None if row.worker == NONE else self.names.workers[row.worker], StopCause.CANCEL,
                    to_seconds(queue_at(self.s, row.queue).grace_us), self.object_of(r, DATA),
                ))
        self.stopping = []
        return stops

    @cython.final
    cdef list list_ended(self):
        cdef int32_t r
        cdef list ended = []
        for _, r in sorted([(row_at(self.s, r).seq, r) for r in ints(&self.s.ended)[:self.s.ended.used]]):
            self.end_reasons[r] = "infeasible"
            ended.append(Ended(self.object_of(r, ID), State.FAILED, "infeasible", self.object_of(r, DATA)))
        return ended


cdef inline void start_row(const Core* s, Row* row) noexcept:
    """Fill in the fields that are the same for every new action."""
    row.next = row.previous = row.line = row.cluster = row.worker = row.ends_at = row.model = NONE
    row.state, row.reason, row.attempt, row.models = PENDING, NEW, 1, NULL
    row.seq, row.submitted_us = s.seq, s.now_us
    row.placed_us = row.started_us = row.ended_us = NO_TIME
