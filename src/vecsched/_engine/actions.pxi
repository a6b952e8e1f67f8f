# Reports on actions and changes to them, and the decisions that a tick hands back.

@cython.auto_pickle(False)
cdef class Actions(Admission):
    cdef Decisions undelivered  # of a tick that raised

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
        mark(self.s, r)
        return True

    def finish(self, id, outcome="succeeded", *, reason=None, attempt=None):
        """Report how an attempt ended, and free what it was charged. Return False if that is no news."""
        cdef str name = key_from(id, "an action's id")
        cdef int code = outcome_from(outcome)
        cdef int64_t number = attempt_from(attempt)
        if reason is not None and not isinstance(reason, str):
            raise InvalidInput(f"reason must be text, not {quote(reason)}.")
        self.read_clock()
        cdef int32_t r = self.reported(name, number)
        if r == NONE:
            return False
        self.finish_attempt(r, code)
        if reason is not None and row_at(self.s, r).state != PENDING:
            self.end_reasons[r] = str.__str__(reason)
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
                self.finish_attempt(r, codes[i])
        self.forget_old()
        return news

    @cython.final
    cdef inline int finish_attempt(self, int32_t r, int outcome) except -1:
        cdef Row* row = row_at(self.s, r)
        cdef Request request = self.request_of(r)
        cdef int64_t ran_us = self.s.now_us - row.placed_us
        if request is not None:
            if request.task is not None and (outcome == DID_SUCCEED or ran_us >= row.max_runtime_us):
                ran_us = ran_us if outcome == DID_SUCCEED else row.max_runtime_us
                self.add_runtime((request.task, None), ran_us)
                self.add_runtime((request.task, self.object_of(r, DEMAND)), ran_us)
            if request.finalize:
                self.add_lease(
                    self.object_of(r, ID), row.attempt, row.cluster, self.worker_name(row), self.object_of(r, DATA),
                    next_order(self.s),
                )
        release(self.s, row)
        self.settle_worker(row.worker)
        cdef int state = state_after(self.s, row, outcome)
        if state != PENDING:
            return end(self.s, r, state)
        keep_run(self.s, row)
        return self.return_to_queue(r)

    def rollback(self, id, *, attempt=None):
        """Undo a placement that was never dispatched. Return False if there is none."""
        cdef str name = key_from(id, "an action's id")
        cdef int64_t number = attempt_from(attempt)
        self.read_clock()
        cdef int32_t r = self.reported(name, number)
        if r == NONE or row_at(self.s, r).started_us != NO_TIME:
            return False
        self.undo_placement(r)
        self.forget_old()
        return True

    @cython.final
    cdef int undo_placement(self, int32_t r) except -1:
        cdef Core* s = self.s
        cdef Row* row = row_at(s, r)
        cdef const QueueRow* q = queue_at(s, row.queue)
        cdef Head memory = Head(NO_TIME, NO_TIME, NONE)
        cdef int state = PENDING
        cdef int32_t pool = pool_of(s, row) if row.flags & (STARTED_POOL | GREW_POOL) else NONE
        release(s, row)
        if pool != NONE:
            take_back_replicas(s, pool, row)
        self.settle_worker(row.worker)
        if row.run != NONE:
            count_in_run(s, row.run, 0, -1)
        if row.state == STOPPING:
            state = state_after(s, row, DID_STOP)
        elif row.extra != NONE and extra_at(s, row.extra).next_shape == NONE:
            memory = extra_at(s, row.extra).as_head
        if state != PENDING:
            return end(s, r, state)
        self.return_to_queue(r)
        if memory.since_us != NO_TIME and (q.head == NONE or row_at(s, q.head).seq > row.seq):
            remember_head(s, r, memory)
        return 0

    @cython.final
    cdef int return_to_queue(self, int32_t r) except -1:
        """`requeue`, with whatever `update` gave the action."""
        cdef Core* s = self.s
        cdef Row* row = row_at(s, r)
        if row.extra == NONE or extra_at(s, row.extra).next_shape == NONE:
            return requeue(s, r)
        cdef Extra* extra = extra_at(s, row.extra)
        cdef int32_t queue = extra.next_queue
        shape_at(s, row.shape).users -= 1
        queue_at(s, queue).ties -= 1
        row.shape, extra.next_shape, extra.next_queue = extra.next_shape, NONE, NONE
        if shape_at(s, row.shape).environment == NONE:
            self.recall_loans(NONE, 0)
            self.set_object(r, DEMAND, (<Interned>self.interned[row.shape]).demand)
        if queue != row.queue:
            run = self.run_name(row)
            count_unfinished(s, row, -1)
            self.leave_rolls(row)
            self.join_rolls(row, queue, run)
            count_unfinished(s, row, 1)
        return requeue(s, r)

    def update(self, id, *, demand=None, queue=None):
        """Give an action another demand or queue from its next placement on. Return False if nothing changes."""
        self.read_clock()
        cdef Core* s = self.s
        cdef int32_t r = self.known(id)
        demand = None if demand is None else demand_from(demand.demand if isinstance(demand, Workload) else demand)
        queue = None if queue is None else key_from(queue, "queue")
        cdef Row* row = row_at(s, r)
        if row.state > STOPPING:
            return False
        cdef Request request = self.request_of(r) or empty_request()
        if demand is not None and request.environment is not None:
            raise InvalidInput(
                f"action {quote(id)} runs in an environment, so its own demand is not charged. "
                "Submit a new action, with another environment."
            )
        cdef int32_t shape_before = row.shape, queue_before = row.queue
        if row.extra != NONE and extra_at(s, row.extra).next_shape != NONE:
            shape_before, queue_before = extra_at(s, row.extra).next_shape, extra_at(s, row.extra).next_queue
        cdef int32_t shape = shape_before if demand is None else self.shape_for(demand, request)
        cdef int32_t index = queue_before if queue is None else self.queue_ids.get(queue, NONE)
        if index != row.queue and index != queue_before:
            self.accepting_queue(queue, self.run_name(row), row)
        if shape == shape_before and index == queue_before:
            return False
        if request.first_queue is None:
            request.first_demand, request.first_queue = self.object_of(r, DEMAND), self.names.queues[row.queue]
            self.set_object(r, REQUEST, request)
        set_next(s, r, shape, index)
        cdef uint16_t in_backoff = row.flags & IN_BACKOFF
        if row.state == PENDING:
            dequeue(s, r)
            row.flags |= in_backoff
            self.return_to_queue(r)
        return True

    def cancel(self, id):
        """End a pending action now, or have the next tick stop one in flight. Return False if that is done."""
        self.read_clock()
        cdef bint is_news = cancel(self.s, self.known(id))
        self.forget_old()
        return is_news

    def cancel_run(self, run):
        """Cancel a run's unfinished actions and close it. Return how many were cancelled."""
        cdef str name = key_from(run, "run")
        self.read_clock()
        cdef Core* s = self.s
        cdef int32_t r
        cdef int64_t cancelled = 0
        s.frontier.size = 0
        for r in self.rows_of_run(name):
            heap_push(&s.frontier, row_at(s, r).seq, 0, r)
        while s.frontier.size:
            cancelled += cancel(s, heap_pop(&s.frontier))
        Admission.close_run(self, name)
        self.forget_old()
        return cancelled

    def record_runtime(self, task, seconds):
        """Add a past runtime to a task's history."""
        cdef str name = name_from(task, "task")
        cdef int64_t runtime_us = to_us(parse_duration(seconds, "seconds"))
        self.enter()
        self.add_runtime((name, None), runtime_us)

    @cython.final
    cdef inline object worker_name(self, const Row* row):
        return None if row.worker == NONE else self.names.workers[row.worker]

    @cython.final
    cdef inline Decisions decisions(self, list finalizers):
        cdef Core* s = self.s
        cdef Decisions decisions = Decisions.__new__(Decisions)
        decisions.placed = copy_placed(s, self.objects, self.interned, self.names) if s.placed.used else NOTHING_PLACED
        if s.placed.used and decisions.placed.ended_seq != NEVER:
            self.borrowers.append(decisions.placed)
            self.recall_loans(NONE, 4)
        decisions.wakeup_us, decisions.finalizer_list = s.wakeup_us, finalizers
        if s.stopping.used:
            decisions.stop_list = self.take_stops()
        if s.released.used:
            decisions.released_list = self.list_released()
        if s.ended.used:
            decisions.ended_list = self.list_ended()
            self.forget_old()
        if self.undelivered is not None:
            self.add_undelivered(decisions)
        return decisions

    @cython.final
    cdef int add_undelivered(self, Decisions decisions) except -1:
        decisions.finalizer_list = self.undelivered.finalizers + decisions.finalizers
        decisions.ended_list = self.undelivered.ended + decisions.ended
        decisions.released_list = self.undelivered.released + decisions.released
        self.undelivered = None
        return 0

    @cython.final
    cdef object undo_tick(self, list finalizers):
        """Undo the placements of a tick whose scorer failed, keep the rest for the next, and return the error."""
        cdef Core* s = self.s
        cdef Decisions kept = Decisions.__new__(Decisions)
        cdef int32_t i
        kind, scorer, place = "cluster", self.scorers[0], f"cluster {quote(self.names.clusters[s.failed_cluster])}"
        if s.failed_host != NONE:
            kind, scorer, place = "node", self.scorers[1], f"node {quote(self.names.hosts[s.failed_host])} of {place}"
        for i in range(s.placed.used - 1, -1, -1):
            self.undo_placement(ints(&s.placed)[i])
        kept.finalizer_list, kept.ended_list, kept.released_list = finalizers, self.list_ended(), self.list_released()
        if self.undelivered is not None:
            self.add_undelivered(kept)
        self.undelivered = kept
        return VecschedError(
            f"{kind} scorer {quote(scorer.__name__)} raised an error or returned NaN for {place}, so the tick placed "
            "nothing. Call the scorer from Python to see why."
        )

    @cython.final
    cdef list oldest_first(self, const Pool* rows):
        cdef int32_t r
        return [r for _, r in sorted([(row_at(self.s, r).seq, r) for r in ints(rows)[:rows.used]])]

    @cython.final
    cdef list take_stops(self):
        cdef Row* row
        cdef int32_t r
        cdef list stops = []
        for r in self.oldest_first(&self.s.stopping):
            row = row_at(self.s, r)
            if row.flags & STOP_DUE:
                row.flags &= ~STOP_DUE
                mark(self.s, r)
                stops.append(Stop(
                    self.object_of(r, ID), row.attempt, self.names.clusters[row.cluster], self.worker_name(row),
                    StopCause(CAUSES[row.cause]), to_seconds(queue_at(self.s, row.queue).grace_us),
                    self.object_of(r, DATA),
                ))
        self.s.stopping.used = 0
        return stops

    @cython.final
    cdef list list_released(self):
        cdef const int32_t* pairs = ints(&self.s.released)
        cdef int32_t i
        return [
            Released(self.environments[pairs[i]], self.names.clusters[pairs[i + 1]])
            for i in range(0, self.s.released.used, 2)
        ]

    @cython.final
    cdef list list_ended(self):
        cdef const Row* row
        cdef int32_t r
        cdef list ended = []
        for r in self.oldest_first(&self.s.ended):
            row = row_at(self.s, r)
            ended.append(Ended(self.object_of(r, ID), STATES[row.state], CAUSES[row.cause], self.object_of(r, DATA)))
        return ended
