# The way into a queue. Each call checks everything before it changes anything.

@cython.auto_pickle(False)
cdef class Admission(Leases):
    def submit(
        self, id, demand=None, *, queue="default", run=None, max_runtime=None, task=None, data=None, parent=None,
        environment=None, clusters=None, prefer=None, max_queued_time=None, deadline=None, retry=None,
        preemptible=False, finalize=False,
    ):
        """Add an action to a queue. Return False, changing nothing, if the very same one is known.

        Raises `Conflict` for a known id with other arguments, and `Rejected` if the queue will not take it.
        """
        cdef Request request = None
        if not (
            task is None and parent is None and environment is None and clusters is None and prefer is None
            and max_queued_time is None and deadline is None and retry is None and finalize is False
            and preemptible is False
        ):
            request = request_from(
                parent, task, environment, clusters, prefer, max_queued_time, deadline, retry, finalize, preemptible
            )
        self.read_clock()
        try:
            return self.admit(id, demand, queue, run, max_runtime, request, data) != NONE
        except Rejected as error:
            self.count_rejection(error, id, queue)
            raise

    def submit_many(
        self, ids, demands=None, *, queue="default", run=None, max_runtime=None, task=None, data=None, parent=None,
        environment=None, clusters=None, prefer=None, max_queued_time=None, deadline=None, retry=None,
        preemptible=False, finalize=False,
    ):
        """Submit in bulk, all or none. Each argument is one value, or a list with one for each id."""
        cdef list names = ids_from(ids)
        cdef Py_ssize_t i = 0, done, count = len(names)
        cdef list each_demand = one_each(demands, count, "demands"), queues = one_each(queue, count, "queue")
        cdef list runs = one_each(run, count, "run"), limits = one_each(max_runtime, count, "max_runtime")
        cdef list each_data = one_each(data, count, "data")
        cdef list requests = requests_from(
            count, parent, task, environment, clusters, prefer, max_queued_time, deadline, retry, finalize, preemptible
        )
        rows = np.full(count, NONE, np.int32)
        cdef int32_t* added = <int32_t*>address_of(rows)
        self.read_clock()
        try:
            for i in range(count):
                added[i] = self.admit(
                    names[i], each_demand[i], queues[i], runs[i], limits[i], requests[i], each_data[i]
                )
        except BaseException as error:
            if isinstance(error, InvalidInput):
                error.args = (f"item {i} of the batch: {error}",)
            for done in range(i - 1, -1, -1):
                if added[done] != NONE:
                    self.withdraw(added[done])
            # Only now, with the batch undone: the host's log handlers run in there.
            if isinstance(error, Rejected):
                self.count_rejection(error, names[i], queues[i])
            raise
        return rows != NONE

    @cython.final
    cdef inline int32_t admit(self, id, demand, queue, run, max_runtime, Request request, data) except -2:
        """Add one action and return its row, or NONE for a repeat."""
        cdef Core* s = self.s
        cdef str name = name_from(id, "an action's id"), queue_name = key_from(queue, "queue")
        cdef str run_name = None if run is None else name_from(run, "run")
        if type(demand) is not DEMAND_CLASS:
            if isinstance(demand, Workload):
                max_runtime = demand.max_runtime if max_runtime is None else max_runtime
                request, demand = with_workload(request, demand), demand.demand
            demand = demand_from(demand)
        cdef int64_t max_runtime_us = duration_from(max_runtime, "max_runtime")
        cdef int32_t r = self.find(name)
        if r != NONE:
            self.check_repeat(r, demand, queue_name, run_name, max_runtime_us, request)
            return NONE
        if request is not None:
            self.check_clusters(request)
        cdef int32_t shape = self.shape_for(demand, request)
        cdef int32_t index = self.accepting_queue(queue_name, run_name, NULL)
        cdef bint is_plain = shape_at(s, shape).environment == NONE
        if queue_at(s, index).tenant != NONE:
            self.take_token(queue_at(s, index).tenant)
        r = self.add_row(name, (<Interned>self.interned[shape]).demand if is_plain else demand, request, data)
        cdef Row* row = row_at(s, r)
        row.max_runtime_us = row.predicted_us = row.expected_us = max_runtime_us
        row.shape = shape
        shape_at(s, shape).users += 1
        self.join_rolls(row, index, run_name)
        count_unfinished(s, row, 1)
        enqueue(s, r, is_plain)
        mark(s, r)
        if request is not None:
            self.apply_request(r, request)
        queue_at(s, index).submitted += 1
        s.seq += 1
        self.arrivals += 1
        return r

    @cython.final
    cdef int apply_request(self, int32_t r, Request request) except -1:
        cdef Core* s = self.s
        cdef Row* row = row_at(s, r)
        cdef int32_t parent = NONE if request.parent is None else self.find(request.parent)
        if request.task is not None:
            predict(row, self.histories, request.task, self.object_of(r, DEMAND))
        if parent != NONE and parent != r and row_at(s, parent).state <= STOPPING:
            adopt(s, row, parent)
        if request.needs_extra():
            set_limits(s, row, request)
            arm(s, r)
        return 0

    @cython.final
    cdef int withdraw(self, int32_t r) except -1:
        cdef QueueRow* q = queue_at(self.s, row_at(self.s, r).queue)
        q.submitted -= 1
        if q.tenant != NONE:
            queue_at(self.s, q.tenant).tokens += queue_at(self.s, q.tenant).submit_rate >= 0
        heap_drop(&self.s.timers, &row_at(self.s, r).timer_at)
        dequeue(self.s, r)
        let_go(self.s, r)
        return self.drop(r)

    @cython.final
    cdef int check_repeat(self, int32_t r, demand, queue, run, int64_t max_runtime_us, Request request) except -1:
        cdef const Row* row = row_at(self.s, r)
        cdef Request first = self.request_of(r) or empty_request()
        cdef dict known = {
            "demand": first.first_demand or self.object_of(r, DEMAND),
            "queue": first.first_queue or self.names.queues[row.queue],
            "run": self.run_name(row), "max_runtime": to_seconds(row.max_runtime_us),
        }
        cdef dict given = {"demand": demand, "queue": queue, "run": run, "max_runtime": to_seconds(max_runtime_us)}
        known.update(first.options())
        given.update((empty_request() if request is None else request).options())
        for field, value in given.items():
            if known[field] != value:
                raise Conflict(
                    f"action {quote(self.object_of(r, ID))} was submitted with {field} {known[field]}, not {value}. "
                    "Give another action another id."
                )
        return 0

    @cython.final
    cdef int check_clusters(self, Request request) except -1:
        if request.clusters is None and request.prefer is None:
            return 0
        for what, names in ("clusters", request.clusters), ("prefer", request.prefer):
            for name in names or ():
                if name not in self.cluster_ids:
                    mend = nearest(name, self.cluster_ids) or " Add it first."
                    raise InvalidInput(f"{what} names cluster {quote(name)}, which does not exist.{mend}")
        return 0

    @cython.final
    cdef inline int32_t active_queue(self, str queue, str run) except -1:
        cdef int32_t index = self.queue_ids.get(queue, NONE)
        if index == NONE:
            mend = nearest(queue, self.queue_ids) or (
                " Name the queue to use." if queue == "default" else " Add it first."
            )
            raise Rejected("unknown_queue", f"there is no queue {quote(queue)}.{mend}")
        cdef const QueueRow* q = queue_at(self.s, index)
        if q.draining and not has_started(self.s, self.run_ids.get((index, run), NONE)):
            state = "draining, and takes only actions of runs in flight" if q.unfinished or q.runs else "drained"
            raise Rejected("not_active", f"queue {quote(queue)} is {state}. Resume it.")
        return index

    @cython.final
    cdef inline int32_t accepting_queue(self, str queue, str run, const Row* moving) except -1:
        """Return the index of a queue that takes one more action, which may be `moving` from another."""
        cdef int32_t index = self.active_queue(queue, run)
        cdef const QueueRow* q = queue_at(self.s, index)
        if q.unfinished >= q.depth:
            raise Rejected(
                "depth", f"queue {quote(queue)} is full, at its depth of {q.depth:,}. Submit later, or raise it."
            )
        if q.tenant != NONE:
            self.check_tenant(q.tenant, run, moving != NULL and queue_at(self.s, moving.queue).tenant == q.tenant)
        return index

    @cython.final
    cdef int check_tenant(self, int32_t tenant, str run, bint counted) except -1:
        """Refuse one more action past a tenant's limits, unless it is `counted` there already."""
        cdef const QueueRow* t = queue_at(self.s, tenant)
        cdef bint live = False
        cdef int64_t in_run = unfinished_in_tenant(self.s, self.run_rings.get(run, NONE), tenant, &live)
        if t.unfinished - counted >= t.depth:
            raise self.past_limit(tenant, "max_actions", t.depth)
        if not (live or counted) and t.runs >= t.run_cap:
            raise self.past_limit(tenant, "max_runs", t.run_cap)
        if max(in_run - counted, 0) >= t.per_run_cap:
            raise self.past_limit(tenant, "max_actions_per_run", t.per_run_cap)
        return 0

    @cython.final
    cdef object past_limit(self, int32_t tenant, str limit, int64_t most):
        name = quote(self.names.queues[tenant])
        return Rejected("tenant_limit", f"tenant {name} is at its {limit} of {most:,}. Submit later, or raise it.")

    @cython.final
    cdef int take_token(self, int32_t tenant) except -1:
        cdef QueueRow* t = queue_at(self.s, tenant)
        if t.submit_rate < 0:
            return 0
        cdef double tokens = tokens_now(self.s, t)
        if t.submit_rate == 0 or tokens < 1 - 1e-9:  # ten tenths must make one
            raise Rejected(
                "rate",
                f"tenant {quote(self.names.queues[tenant])} is at its submit_rate of {t.submit_rate:g} a second. "
                "Submit later, or raise it.",
            )
        t.tokens, t.tokens_at_us = tokens - 1, self.s.now_us
        return touch(self.s, tenant)

    @cython.final
    cdef int count_rejection(self, error, action, queue) except -1:
        if queue in self.queue_ids:
            queue_at(self.s, self.queue_ids[queue]).rejected += 1
        self._rejected(str(error.reason), queue, action)
        return 0

    def open_run(self, run, *, queue="default"):
        """Keep a run in flight in a queue between its actions, until `close_run`. Return False if it is open."""
        cdef str name = name_from(run, "run"), queue_name = key_from(queue, "queue")
        self.enter()
        cdef Core* s = self.s
        cdef int32_t share = self.run_ids.get((self.queue_ids.get(queue_name), name), NONE)
        if share != NONE and run_at(s, share).is_open:
            return False
        cdef int32_t index = self.active_queue(queue_name, name), tenant = queue_at(s, index).tenant
        cdef bint live = False
        if tenant != NONE:
            unfinished_in_tenant(s, self.run_rings.get(name, NONE), tenant, &live)
            if not live and queue_at(s, tenant).runs >= queue_at(s, tenant).run_cap:
                raise self.past_limit(tenant, "max_runs", queue_at(s, tenant).run_cap)
        share = self.run_for(index, name)
        change_run(s, share, 0, True)
        self.settle_run(share)
        return True

    def close_run(self, run):
        """Let a run leave each queue once it has no unfinished action there. Return whether it was open."""
        cdef str name = key_from(run, "run")
        self.enter()
        cdef int32_t share
        cdef list opened = [share for share in self.shares_of(name) if run_at(self.s, share).is_open]
        for share in opened:
            change_run(self.s, share, 0, False)
            self.settle_run(share)
        return len(opened) > 0

    @cython.final
    cdef list shares_of(self, str run):
        cdef list shares = []
        cdef int32_t share = self.run_rings.get(run, NONE)
        while share != NONE and not (shares and share == shares[0]):
            shares.append(share)
            share = run_at(self.s, share).sibling
        return shares
