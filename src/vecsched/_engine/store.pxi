# The Python objects beside the tables, and how each is found from the other.

cdef enum:
    SPARE_SHAPES = 4096  # unused demands kept in case they come again


@cython.auto_pickle(False)
cdef class Store:
    cdef Core* s
    cdef bint busy  # a tick is running without the GIL
    cdef bint outdated  # clusters have changed since `groups` was built
    cdef object clock
    cdef bint system_clock
    cdef int64_t remember, arrivals

    cdef object layout
    cdef tuple bound_arrays
    cdef Groups groups
    cdef Names names
    cdef dict queue_ids, cluster_ids, worker_ids
    cdef dict routes  # arrays of clusters, by their names

    cdef list objects  # OBJECTS for each row
    cdef dict end_reasons  # by row
    cdef dict run_ids  # by (queue, name)
    cdef list run_keys
    cdef dict shape_ids  # by demand
    cdef list interned, aliased
    cdef Py_ssize_t sweep_at
    cdef list stopping  # (row, seq) of the stops that the next tick emits

    def __cinit__(self):
        self.s = <Core*>calloc(1, sizeof(Core))
        if self.s == NULL:
            raise MemoryError
        open_core(self.s)
        self.names = Names.__new__(Names)
        self.names.queues, self.names.clusters, self.names.workers, self.names.axes = [], [], [], []
        self.queue_ids, self.cluster_ids, self.worker_ids, self.routes = {}, {}, {}, {}
        self.end_reasons, self.run_ids, self.shape_ids = {}, {}, {}
        self.objects, self.run_keys, self.interned, self.aliased, self.stopping = [], [], [], [], []
        self.sweep_at, self.outdated = SPARE_SHAPES, True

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
            now_us = to_us(time_from(self.clock()))
        self.enter()
        self.s.now_us = max(self.s.now_us, now_us)
        return 0

    @cython.final
    cdef inline int settle(self) except -1:
        """Apply the configuration changes that were put off, so that many cost no more than one."""
        self.enter()
        if self.outdated:
            self.rebuild()
        if self.s.stale:
            review(self.s)
        return 0

    @cython.final
    cdef inline int prepare(self) except -1:
        self.read_clock()
        return self.settle()

    @cython.final
    cdef int bind(self) except -1:
        """Point the tables at the layout's arrays, which move when they grow."""
        cdef Core* s = self.s
        cdef int32_t axis
        layout = self.layout
        self.bound_arrays = layout.limit, layout.left, layout.capacity, layout.free, layout.covers
        s.limit, s.left = <int64_t*>address_of(layout.limit), <int64_t*>address_of(layout.left)
        s.capacity, s.free = <int64_t*>address_of(layout.capacity), <int64_t*>address_of(layout.free)
        s.covers = <int32_t*>address_of(layout.covers)
        s.axes, s.stride = len(layout.axes), layout.limit.shape[1]
        names = [name for _, name in layout.axes]
        if names != self.names.axes:
            self.names = self.names.copy()
            self.names.axes = names
        for axis, (kind, _) in enumerate(layout.axes):
            s.is_model[axis], s.is_cap[axis] = kind == "model", kind == "cap"
        return 0

    @cython.final
    cdef int need_axes(self, keys) except -1:
        """Give each key an axis, or raise `InvalidInput` past a limit."""
        if self.layout.lacks(keys):
            if self.layout.is_full(keys):
                self.sweep_shapes()
                self.layout.reclaim_axes(keys, self.shape_ids)
                self.outdated = True
                self.bind()
            self.layout.add_axes(keys)
            self.bind()
        return 0

    @cython.final
    cdef int route(self, int32_t queue, names) except -1:
        route = self.routes.get(names)
        if route is None:
            route = self.routes[names] = self.layout.route(names)
        queue_at(self.s, queue).route = <int32_t*>address_of(route)
        queue_at(self.s, queue).route_size = len(route)
        return 0

    @cython.final
    cdef int rebuild(self) except -1:
        cdef Core* s = self.s
        cdef int32_t i
        catalog = self.layout.catalog()
        self.groups = Groups(catalog)
        for name, i in self.cluster_ids.items():
            cluster_at(s, i).kind = catalog.kinds[name]
        self.routes = {}
        for name, i in self.queue_ids.items():
            self.route(i, self.layout.queues[name].clusters)
        totals = self.layout.shared_totals()
        s.shared_count = len(totals)
        for i, (axis, total) in enumerate(totals):
            s.shared_axes[i], s.shared_totals[i] = axis, total
        self.sweep_shapes()
        for i in self.shape_ids.values():
            match_shape(s, shape_at(s, i), self.interned[i], self.groups)
        self.mark_all_stale()
        self.outdated = False
        return 0

    @cython.final
    cdef void mark_all_stale(self) noexcept:
        cdef int32_t i
        for i in range(self.s.active.used):
            queue_at(self.s, ints(&self.s.active)[i]).stale = True
        self.s.stale = True

    @cython.final
    cdef inline int32_t shape_of(self, object demand) except -1:
        """Intern a demand. A shape without users lasts only until the next call of this."""
        cdef uint32_t hash = mix(<uintptr_t><PyObject*>demand)
        cdef uint32_t at = hash
        cdef int32_t found = index_match(&self.s.alias_index, hash, &at)
        while found != NONE:
            if (<Alias*>self.s.aliases.data)[found].demand == <PyObject*>demand:
                return (<Alias*>self.s.aliases.data)[found].shape
            found = index_match(&self.s.alias_index, hash, &at)
        return self.shape_by_value(demand, hash)

    @cython.final
    cdef int32_t shape_by_value(self, object demand, uint32_t hash) except -1:
        if type(demand) is not Demand:
            if isinstance(demand, Demand):
                return self.shape_of(Demand(*demand.pod_sets))
            if demand is None:
                return self.shape_of(NOTHING)
            raise InvalidInput(f"demand must be a Demand, such as Demand.pods(1, cpu=2), not {shown(demand)}.")
        if len(self.aliased) >= self.sweep_at:
            self.forget_aliases()
        known = self.shape_ids.get(demand)
        cdef int32_t shape = self.add_shape(demand) if known is None else known
        cdef int32_t alias = pool_extend(&self.s.aliases, 1)
        self.aliased.append(demand)  # so that no other object gets its address
        (<Alias*>self.s.aliases.data)[alias] = Alias(<PyObject*>demand, shape)
        index_add(&self.s.alias_index, hash, alias)
        return shape

    @cython.final
    cdef int32_t add_shape(self, object demand) except -1:
        cdef Interned interned = Interned.__new__(Interned)
        if len(self.shape_ids) >= self.sweep_at:
            self.sweep_shapes()
        self.need_axes(self.layout.keys_of_demand(demand))
        self.settle()
        interned.demand, interned.blueprint = demand, self.layout.blueprint(demand)
        cdef Shape shape
        measure_shape(self.s, &shape, interned)
        match_shape(self.s, &shape, interned, self.groups)
        cdef int32_t index = pool_take(&self.s.shapes)
        shape_at(self.s, index)[0] = shape
        put(self.interned, index, interned)
        self.shape_ids[demand] = index
        return index

    @cython.final
    cdef int forget_aliases(self) except -1:
        memset(self.s.alias_index.slots, 0, (<size_t>self.s.alias_index.mask + 1) * sizeof(Slot))
        self.s.alias_index.size = self.s.aliases.used = 0
        self.aliased = []
        return 0

    @cython.final
    cdef int sweep_shapes(self) except -1:
        cdef int32_t index
        cdef dict kept = {}
        self.forget_aliases()
        for demand, index in self.shape_ids.items():
            if shape_at(self.s, index).users:
                kept[demand] = index
            else:
                self.interned[index] = None
                pool_return(&self.s.shapes, index)
        self.shape_ids = kept
        self.sweep_at = 2 * len(kept) + SPARE_SHAPES
        if self.groups is not None:
            self.groups.tables.clear()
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
            raise UnknownAction(f"no action {shown(id)} is known. It was never submitted, or ended long ago.")
        return r

    @cython.final
    cdef inline object object_of(self, int32_t r, int field):
        return <object>PyList_GET_ITEM(self.objects, OBJECTS * <Py_ssize_t>r + field)

    @cython.final
    cdef inline object run_name(self, const Row* row):
        return None if row.run == NONE else self.run_keys[row.run][1]

    @cython.final
    cdef int32_t run_for(self, int32_t queue, str name) except -1:
        key = queue, name
        known = self.run_ids.get(key)
        if known is not None:
            return known
        cdef int32_t index = pool_take(&self.s.runs)
        run_at(self.s, index)[0] = Run(0, 0, 0, 0, NONE, False)
        put(self.run_keys, index, key)
        self.run_ids[key] = index
        return index

    @cython.final
    cdef inline int drop(self, int32_t r) except -1:
        """Free the row of an action that is in no list."""
        cdef Core* s = self.s
        cdef Row* row = row_at(s, r)
        index_remove(&s.row_index, row.hash, r)
        queue_at(s, row.queue).rows -= 1
        if row.cluster != NONE:
            cluster_at(s, row.cluster).rows -= 1
        if row.run != NONE:
            run_at(s, row.run).rows -= 1
            if run_at(s, row.run).rows == 0:
                del self.run_ids[self.run_keys[row.run]]
                self.run_keys[row.run] = None
                pool_return(&s.runs, row.run)
        if self.end_reasons:
            self.end_reasons.pop(r, None)
        row.state = UNUSED
        pool_return(&s.rows, r)
        self.objects[OBJECTS * <Py_ssize_t>r + ID] = None
        self.objects[OBJECTS * <Py_ssize_t>r + DEMAND] = None
        # Last, when the tables are whole: the caller's object may run code as it goes.
        self.objects[OBJECTS * <Py_ssize_t>r + DATA] = None
        return 0

    @cython.final
    cdef inline int forget_old(self) except -1:
        cdef Core* s = self.s
        cdef int32_t r
        while s.ended_count > self.remember and not self.busy:
            r = s.ended_first
            unlink(s, &s.ended_first, &s.ended_last, row_at(s, r))
            s.ended_count -= 1
            self.drop(r)
        return 0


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
        raise InvalidInput(f"the clock returned {shown(reading)}. It must return seconds, within 4e12 of zero.")
    return seconds
