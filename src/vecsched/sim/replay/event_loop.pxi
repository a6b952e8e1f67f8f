# A discrete-event loop that drives the real scheduler on a virtual clock. It makes no scheduling decision.
#
# The clock jumps to the next instant at which a job ends, a job arrives, or the scheduler asked to be woken.
# At each instant the loop:
#   1. reports every job that ends then,
#   2. submits every job that arrives then,
#   3. ticks, and records the placements and evictions.
#
# Invariant: the clock never goes back, and no event is earlier than the clock. A job of zero length ends at
# the instant it starts, so that instant is played again and its resources are offered at once.

cdef class EventLoop:
    """The base class of `Replay`, which provides the result arrays and records evictions and refusals."""

    cdef readonly int64_t now_us, started
    cdef int64_t wakeup_us, checkpoint_us, last_us
    cdef int32_t jobs, arrived
    # Running jobs, by end time. An eviction adds a second entry for its job, so an entry counts only while
    # its key equals the job's `end_us`.
    cdef Heap running
    cdef list arrays
    cdef JobIds ids
    cdef tuple demands, routes, runs, tasks
    cdef dict evicted  # For each job that is being evicted, the runtime it will have left once it has stopped.
    cdef set cut_off_in_grace  # Jobs that are being evicted, but that reach a limit before their grace ends.
    cdef dict orderings  # By id, or None if no job has one.
    cdef dict rows  # By id. It is made when it is first needed, which in most replays is never.
    cdef Engine engine
    cdef object on_placed

    cdef const int64_t* submit_us
    cdef const int64_t* max_runtime_us
    cdef const int32_t* demand
    cdef const int32_t* queue
    cdef const int32_t* run
    cdef const int32_t* task
    cdef const uint8_t* preemptible
    cdef int64_t* left_us
    cdef int64_t* placed_us
    cdef int64_t* end_us
    cdef int32_t* cluster
    cdef int32_t* action  # The engine's index of each job in flight.
    cdef int32_t* job_of  # By that index, which the engine gives to another job once this one has ended.
    cdef uint8_t* timed_out
    cdef uint8_t* past_deadline
    cdef uint8_t* in_flight

    def __dealloc__(self):
        free(self.running.entries)

    cdef void* column(self, values, dtype) except NULL:
        if values.dtype != dtype or len(values) != self.jobs:
            raise ValueError("a column of the trace has the wrong type or length")
        self.arrays.append(np.ascontiguousarray(values))
        return address_of(self.arrays[len(self.arrays) - 1])

    def _begin(self, trace, scenario, int64_t last_us):
        """Call this before making the scheduler, which may read the clock."""
        self.arrays, self.ids, self.jobs, self.evicted = [], trace.ids, len(trace), {}
        self.demands, self.routes, self.runs, self.tasks = trace.demands, scenario.routes, trace.runs, trace.tasks
        if not scenario.keeps_history:
            self.tasks = (None,) * len(self.tasks)
        self.orderings, self.cut_off_in_grace = dict(trace.orderings) or None, set()
        self.wakeup_us, self.last_us = NEVER, last_us
        self.checkpoint_us = NEVER if scenario.checkpoint is None else round(scenario.checkpoint * 1e6)
        self.submit_us = <int64_t*>self.column(trace.submit_us, np.int64)
        self.max_runtime_us = <int64_t*>self.column(trace.max_runtime_us, np.int64)
        self.demand = <int32_t*>self.column(trace.demand, np.int32)
        self.queue = <int32_t*>self.column(trace.queue, np.int32)
        self.run = <int32_t*>self.column(trace.run, np.int32)
        self.task = <int32_t*>self.column(trace.task, np.int32)
        self.preemptible = <uint8_t*>self.column(trace.preemptible | scenario.preemptible, bool)
        self.left_us = <int64_t*>self.column(trace.runtime_us.copy(), np.int64)
        self.placed_us = <int64_t*>self.column(self.placed_at_us, np.int64)
        self.end_us = <int64_t*>self.column(self.ended_at_us, np.int64)
        self.cluster = <int32_t*>self.column(self.cluster_code, np.int32)
        self.timed_out = <uint8_t*>self.column(self.hit_limit, bool)
        self.past_deadline = <uint8_t*>self.column(self.hit_deadline, bool)
        self.in_flight = <uint8_t*>self.column(np.zeros(self.jobs, bool), bool)
        self.action = <int32_t*>self.column(np.zeros(self.jobs, np.int32), np.int32)
        self.job_of = <int32_t*>self.column(np.zeros(self.jobs, np.int32), np.int32)
        self.now_us = self.submit_us[0]

    def _drive(self, Engine scheduler not None, on_placed):
        """Take the scheduler, which has had no action yet. `on_placed` is None, or takes a job and its `Placement`."""
        self.engine, self.on_placed = scheduler, on_placed
        take_over_max_runtime(scheduler)

    def _stop_recording_reasons(self):
        stop_recording_reasons(self.engine)

    def _clock(self):
        return self.now_us / 1e6

    cpdef int32_t _row_of(self, event) except -1:
        """Return the job that a stop, an end or a status is about."""
        if self.rows is None:
            self.rows = dict(zip(self.ids, range(self.jobs)))
        return self.rows[event.action]

    cpdef int64_t _next_instant_us(self):
        cdef Entry* first = self.running.entries
        while self.running.size and not (self.in_flight[first.id] and first.key == self.end_us[first.id]):
            heap_pop(&self.running)
        cdef int64_t arrival_us = self.submit_us[self.arrived] if self.arrived < self.jobs else NEVER
        return min(arrival_us, first_key(&self.running), self.wakeup_us)

    def _play(self, int64_t until_us, int64_t instants):
        """Play up to `instants` instants. Return False once there is none left at or before `until_us`."""
        cdef int64_t instant_us
        while instants:
            instant_us = EventLoop._next_instant_us(self)
            if instant_us > until_us or instant_us == NEVER:
                self.now_us = self.now_us if until_us == NEVER else max(self.now_us, until_us)
                return False
            self.now_us, instants = instant_us, instants - 1
            set_time(self.engine, instant_us)
            self.report_ends()
            self.submit_arrivals()
            self.tick()
        return True

    cdef int report_ends(self) except -1:
        cdef int32_t job
        cdef bint was_cut_off
        while first_key(&self.running) == self.now_us:
            job = heap_pop(&self.running)
            if not self.in_flight[job] or self.end_us[job] != self.now_us:
                continue
            self.in_flight[job] = False
            if self.evicted and job in self.evicted:
                left_us = self.evicted.pop(job)
                self._record_eviction(job, self.left_us[job] - left_us)
                self.left_us[job], self.timed_out[job], self.past_deadline[job] = left_us, False, False
                finish_directly(self.engine, self.action[job], DID_STOP)
            else:
                if self.cut_off_in_grace and job in self.cut_off_in_grace:
                    # No tick has seen it reach its limit, so the scheduler would requeue it as an evicted job.
                    self.cut_off_in_grace.remove(job)
                    self.scheduler.cancel(self.ids.at(job))
                was_cut_off = self.timed_out[job] or self.past_deadline[job]
                finish_directly(self.engine, self.action[job], DID_FAIL if was_cut_off else DID_SUCCEED)
        return 0

    cdef int submit_arrivals(self) except -1:
        cdef int32_t job
        while self.arrived < self.jobs and self.submit_us[self.arrived] == self.now_us:
            job, self.arrived = self.arrived, self.arrived + 1
            try:
                self.submit(job)
            except (Rejected, InvalidInput) as error:
                self._record_refusal(job, error)
        return 0

    cdef int submit(self, int32_t job) except -1:
        cdef int64_t limit_us = NEVER if self.max_runtime_us[job] < 0 else self.max_runtime_us[job]
        cdef bint preemptible = self.preemptible[job]
        id, demand, queue = self.ids.at(job), self.demands[self.demand[job]], self.routes[self.queue[job]]
        run, task = self.runs[self.run[job]], self.tasks[self.task[job]]
        ordering = None if self.orderings is None else self.orderings.get(id)
        if ordering is None:
            self.job_of[submit_directly(self.engine, id, demand, queue, run, limit_us, task, preemptible)] = job
        elif self._submit_with(
            job, ordering, demand=demand, queue=queue, run=run, task=task, preemptible=preemptible,
            max_runtime=None if limit_us == NEVER else limit_us / 1e6,
        ):
            self.job_of[index_of_action(self.engine, id)] = job
        return 0

    cdef int tick(self) except -1:
        cdef TickSummary summary
        cdef int32_t action, job
        tick_directly(self.engine, &summary)
        for action in summary.placed[:summary.placed_count]:
            job = self.job_of[action]
            self.started += self.cluster[job] == NONE
            self.action[job], self.placed_us[job] = action, self.now_us
            self.cluster[job] = cluster_of_action(self.engine, action)
            if self.on_placed is not None:
                self.on_placed(job, placement_of(self.engine, action))
            self.start(job)
        if summary.has_more:
            decisions = take_the_rest(self.engine)
            for stop in decisions.stops:
                self.evict(EventLoop._row_of(self, stop), round(stop.grace * 1e6))
            for ended in decisions.ended:
                self._record_ended(ended)
        self.wakeup_us = max(summary.wakeup_us, self.now_us + 1)
        return 0

    cdef int start(self, int32_t job) except -1:
        """Run a job until its work is done, or until exactly its `max_runtime` or its deadline if that is sooner."""
        cdef int64_t deadline_us, end_us
        self.in_flight[job], self.timed_out[job] = True, 0 <= self.max_runtime_us[job] < self.left_us[job]
        end_us = self.now_us + (self.max_runtime_us[job] if self.timed_out[job] else self.left_us[job])
        ordering = None if self.orderings is None else self.orderings.get(self.ids.at(job))
        if ordering is not None and ordering.deadline is not None:
            deadline_us = self.submit_us[job] + <int64_t>round(ordering.deadline * 1e6)
            if deadline_us < end_us:
                end_us, self.timed_out[job], self.past_deadline[job] = max(deadline_us, self.now_us), False, True
        return self.end_at(job, end_us)

    cdef int end_at(self, int32_t job, int64_t end_us) except -1:
        if end_us > self.last_us:
            raise self._too_long(self.ids.at(job))
        self.end_us[job] = end_us
        return heap_push(&self.running, end_us, job, job)

    cdef int evict(self, int32_t job, int64_t grace_us) except -1:
        """Stop a job after its grace period, unless it ends first. It keeps its work up to the last checkpoint."""
        cdef int64_t done_us = self.now_us - self.placed_us[job]
        if self.end_us[job] - self.now_us <= grace_us:
            if self.timed_out[job] or self.past_deadline[job]:
                self.cut_off_in_grace.add(job)
            return 0
        self.evicted[job] = self.left_us[job] - done_us + (done_us % self.checkpoint_us if self.checkpoint_us else 0)
        return self.end_at(job, self.now_us + grace_us)
