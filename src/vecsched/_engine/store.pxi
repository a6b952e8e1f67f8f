# The Python objects beside the tables, and how each is found from the other.

@cython.auto_pickle(False)
cdef class Store:
    cdef Core* s
    cdef bint busy  # a tick is running without the GIL
    cdef readonly object _clock
    cdef bint system_clock
    cdef int64_t remember, arrivals

    cdef object layout
    cdef Names names
    cdef dict queue_ids, tenant_ids, cluster_ids, worker_ids

    cdef list objects  # OBJECTS for each row
    cdef list borrowers  # the `Placed` that use `objects`, oldest first
    cdef int64_t borrowed_from  # the first one's `ended_seq`
    cdef dict end_reasons  # by row
    cdef dict run_ids  # by (queue, name)
    cdef dict run_rings  # any of a run's shares, by its name
    cdef list run_names
    cdef dict run_rows  # sets, by the run's name; None until somebody asks, since they cost memory
    cdef object histories  # `Runtimes` by (task, demand or None), the longest unchanged first

    cdef object ledger
    cdef dict noted  # by key, the (kind, name) of what `changes` must look at and no table marks

    cdef int clear(self, bint use_workers) except -1:
        """Start with nothing. Each subclass clears its own fields too."""
        cdef Core* s = <Core*>calloc(1, sizeof(Core))
        if s == NULL:
            raise MemoryError
        if self.s:
            close_core(self.s)
            free(self.s)
        self.s, s.use_workers = s, use_workers
        open_core(s)
        self.layout, self.ledger, self.histories = Layout(use_workers), Ledger(), OrderedDict()
        self.names = Names.__new__(Names)
        self.names.queues, self.names.clusters, self.names.workers, self.names.axes = [], [], [], []
        self.names.hosts = []
        self.queue_ids, self.tenant_ids, self.cluster_ids, self.worker_ids = {}, {}, {}, {}
        self.end_reasons, self.run_ids, self.run_rings, self.noted = {}, {}, {}, {}
        self.borrowers, self.borrowed_from = [], NEVER
        self.objects, self.run_names, self.run_rows = [], [], None
        return 0

    @property
    def _layout(self):
        self.enter()
        return self.layout

    def __dealloc__(self):
        if self.s:
            close_core(self.s)
            free(self.s)

    @cython.final
    cdef inline int enter(self) except -1:
        if self.busy:
            raise VecschedError("the scheduler is in a tick on another thread. Call it from one thread only.")
        if self.layout is None:
            raise VecschedError("this scheduler was never set up. A subclass must call Scheduler.__init__.")
        return 0

    @cython.final
    cdef inline int read_clock(self) except -1:
        cdef timespec now
        cdef int64_t now_us
        if self.system_clock:
            clock_gettime(CLOCK_REALTIME, &now)
            now_us = <int64_t>now.tv_sec * 1000000 + now.tv_nsec // 1000
        else:
            self.enter()
            now_us = to_us(time_from(self._clock()))
        self.enter()
        self.s.now_us = max(self.s.now_us, now_us)
        return 0

    @cython.final
    cdef inline int32_t find(self, str id) except -2:
        cdef uint32_t wanted = <uint32_t>hash(id)
        cdef uint32_t at = wanted
        cdef int32_t r = index_match(&self.s.row_index, wanted, &at)
        while r != NONE and <str>self.object_of(r, ID) != id:
            r = index_match(&self.s.row_index, wanted, &at)
        return r

    @cython.final
    cdef int32_t known(self, object id) except -1:
        cdef int32_t r = self.find(key_from(id, "an action's id"))
        if r == NONE:
            raise UnknownAction(f"no action {quote(id)} is known. It was never submitted, or ended long ago.")
        return r

    @cython.final
    cdef inline object object_of(self, int32_t r, int field):
        return <object>PyList_GET_ITEM(self.objects, OBJECTS * <Py_ssize_t>r + field)

    @cython.final
    cdef inline int set_object(self, int32_t r, int field, object value) except -1:
        return put(self.objects, OBJECTS * <Py_ssize_t>r + field, value)

    @cython.final
    cdef inline Request request_of(self, int32_t r):
        return <Request>self.object_of(r, REQUEST)

    @cython.final
    cdef inline object run_name(self, const Row* row):
        return None if row.run == NONE else self.run_names[row.run]

    @cython.final
    cdef inline int note(self, str kind, name) except -1:
        """Note for `changes` that something has changed."""
        if self.s.tracks:
            self.noted[key_of(kind, name)] = kind, name
        return 0

    @cython.final
    cdef inline int note_gone(self, str kind, name) except -1:
        # What was never stored needs no deletion, or a caller who stops asking would run out of memory.
        if self.s.tracks:
            key = key_of(kind, name)
            self.noted[key] = kind, name
            if key not in self.ledger.checks:
                del self.noted[key]
        return 0

    @cython.final
    cdef int32_t run_for(self, int32_t queue, str name) except -1:
        key = queue, name
        known = self.run_ids.get(key)
        if known is not None:
            return known
        cdef int32_t index = pool_take(&self.s.runs)
        cdef int32_t other = self.run_rings.setdefault(name, index)
        run_at(self.s, index)[0] = Run(
            sibling=index, queue=queue, rows=0, unfinished=0, in_flight=0, parents=0, first_line=NONE,
            is_open=False, placements=0,
        )
        run_at(self.s, index).sibling, run_at(self.s, other).sibling = run_at(self.s, other).sibling, index
        put(self.run_names, index, name)
        self.run_ids[key] = index
        return index

    @cython.final
    cdef int settle_run(self, int32_t index) except -1:
        """Note a change to a run's share of a queue, and free it if nothing names it."""
        cdef Core* s = self.s
        cdef Run* run = run_at(s, index)
        cdef int32_t before = index
        name = self.run_names[index]
        if run.rows or run.is_open:
            return self.note("run", (self.names.queues[run.queue], name)) if s.tracks else 0
        if s.tracks:
            self.note_gone("run", (self.names.queues[run.queue], name))
        while run_at(s, before).sibling != index:
            before = run_at(s, before).sibling
        run_at(s, before).sibling = run.sibling
        if before == index:
            del self.run_rings[name]
        else:
            self.run_rings[name] = before
        del self.run_ids[run.queue, name]
        self.run_names[index] = None
        pool_return(&s.runs, index)
        return 0

    @cython.final
    cdef inline int leave_rolls(self, Row* row) except -1:
        """Stop a row naming its queue and its run."""
        queue_at(self.s, row.queue).rows -= 1
        if row.run == NONE:
            return 0
        run_at(self.s, row.run).rows -= 1
        if self.run_rows is not None:
            name = self.run_names[row.run]
            self.run_rows[name].remove(row - row_at(self.s, 0))
            if not self.run_rows[name]:
                del self.run_rows[name]
        return self.settle_run(row.run)

    @cython.final
    cdef inline int join_rolls(self, Row* row, int32_t queue, run) except -1:
        row.queue, row.run = queue, NONE
        queue_at(self.s, queue).rows += 1
        if run is not None:
            row.run = self.run_for(queue, run)
            run_at(self.s, row.run).rows += 1
            if self.run_rows is not None:
                self.run_rows.setdefault(run, set()).add(row - row_at(self.s, 0))
        return 0

    @cython.final
    cdef object rows_of_run(self, str name):
        cdef int32_t r
        if self.run_rows is None:
            self.run_rows = {}
            for r in range(self.s.rows.used):
                if row_at(self.s, r).state != UNUSED and row_at(self.s, r).run != NONE:
                    self.run_rows.setdefault(self.run_name(row_at(self.s, r)), set()).add(r)
        return self.run_rows.get(name, ())

    @cython.final
    cdef inline int32_t add_row(self, str id, demand, Request request, data) except -1:
        """Return a new pending row, in no queue yet."""
        cdef Core* s = self.s
        cdef int32_t r = pool_take(&s.rows)
        cdef Row* row = row_at(s, r)
        start_row(s, row, row.flags & DIRTY)
        row.hash = <uint32_t>hash(id)
        index_add(&s.row_index, row.hash, r)
        self.set_object(r, ID, id)
        self.set_object(r, DEMAND, demand)
        self.set_object(r, DATA, data)
        self.set_object(r, REQUEST, request)
        return r

    @cython.final
    cdef inline int drop(self, int32_t r) except -1:
        """Free the row of an action that is in no list."""
        cdef Core* s = self.s
        cdef Row* row = row_at(s, r)
        index_remove(&s.row_index, row.hash, r)
        self.leave_rolls(row)
        if row.cluster != NONE:
            cluster_at(s, row.cluster).rows -= 1
        if row.extra != NONE:
            pool_return(&s.extras, row.extra)
        if self.end_reasons:
            self.end_reasons.pop(r, None)
        self.note_gone("action", self.object_of(r, ID))
        row.state = UNUSED
        pool_return(&s.rows, r)
        self.set_object(r, ID, None)
        self.set_object(r, DEMAND, None)
        self.set_object(r, REQUEST, None)
        # Last, when the tables are whole: the caller's object may run code as it goes.
        return self.set_object(r, DATA, None)

    @cython.final
    cdef int add_runtime(self, tuple key, int64_t runtime_us) except -1:
        cdef Runtimes runtimes = (<dict>self.histories).get(key)
        if runtimes is None:
            runtimes = self.histories[key] = Runtimes.__new__(Runtimes)
            if len(self.histories) > HISTORIES_KEPT:
                self.note_gone("history", self.histories.popitem(False)[0])
        else:
            self.histories.move_to_end(key)
        runtimes.add(runtime_us)
        runtimes.order = next_order(self.s)
        return self.note("history", key)

    @cython.final
    cdef int recall_loans(self, int64_t ended_seq, int64_t most) except -1:
        """Have those `Placed` take copies that may name the action that ended so, and all but the `most` newest."""
        cdef Placed placed
        while self.borrowers and ((<Placed>self.borrowers[0]).ended_seq <= ended_seq or len(self.borrowers) > most):
            placed = self.borrowers.pop(0)
            if Py_REFCNT(placed) > 1:
                placed.take_copies()
        self.borrowed_from = (<Placed>self.borrowers[0]).ended_seq if self.borrowers else NEVER
        return 0

    @cython.final
    cdef inline int forget_old(self) except -1:
        while self.s.ended_count > self.remember and not self.busy:
            self.forget_first()
        return 0

    @cython.final
    cdef inline int forget_first(self) except -1:
        cdef Core* s = self.s
        cdef int32_t r = s.ended_first
        unlink(s, &s.ended_first, &s.ended_last, row_at(s, r))
        s.ended_count -= 1
        if row_at(s, r).ended_seq >= self.borrowed_from:
            self.recall_loans(row_at(s, r).ended_seq, NEVER)
        return self.drop(r)

    def _forget(self, int64_t keep, double before, int64_t most):
        """Forget up to `most` ended actions: all but the `keep` newest, and those that ended `before` a time."""
        self.enter()
        cdef Core* s = self.s
        cdef int64_t count = 0
        while count < most and s.ended_count and (
            s.ended_count > keep or row_at(s, s.ended_first).ended_us < before * 1e6
        ):
            self.forget_first()
            count += 1
        return count


cdef inline int64_t next_order(Core* s) noexcept:
    s.additions += 1
    return s.additions


cdef inline void start_row(const Core* s, Row* row, uint16_t flags) noexcept:
    """Fill in the fields that are the same for every new action."""
    row.next = row.previous = row.line = row.cluster = row.worker = row.extra = row.shape = row.model = NONE
    row.spots = row.ends_at = row.predicted_at = row.timer_at = NONE
    row.state, row.reason, row.cause, row.flags, row.attempt, row.models = PENDING, NEW, NO_CAUSE, flags, 1, NULL
    row.seq, row.submitted_us = s.seq, s.now_us
    row.placed_us = row.started_us = row.ended_us = NO_TIME


cdef str key_of(str kind, name):
    """Return the key of a record."""
    if kind == "run" or kind == "node":
        return f"{kind}/{len(name[0])}/{name[0]}/{name[1]}"
    if kind == "history":
        return f"history/{'' if name[1] is None else digest(text_of(name[1]))}/{name[0]}"
    return f"{kind}/{name}"


cdef inline int put(list column, Py_ssize_t index, object value) except -1:
    """Set an item, which may be one past the end."""
    if index == len(column):
        column.append(value)
    else:
        column[index] = value
    return 0


cdef inline double time_from(object reading) except? -1:
    cdef double seconds = 2 * LONGEST_SECONDS
    if type(reading) is float:
        seconds = reading
    elif isinstance(reading, (int, float, np.integer, np.floating)) and abs(reading) <= MAX_SECONDS:
        seconds = reading
    if not -LONGEST_SECONDS <= seconds <= LONGEST_SECONDS:
        raise InvalidInput(f"the clock returned {quote(reading)}. It must return seconds, within 4e12 of zero.")
    return seconds
