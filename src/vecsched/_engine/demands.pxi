# Interning demands and environments, and keeping them matched to the fleet as it changes.

cdef enum:
    SPARE_SHAPES = 4096  # unused demands kept in case they come again


@cython.auto_pickle(False)
cdef class Demands(Store):
    cdef bint outdated  # clusters have changed since `groups` was built
    cdef bint has_lenders, lenders_changed  # queues that keep their guarantees, ever and since `reserves` was
    cdef list reserves
    cdef tuple bound_arrays
    cdef Groups groups
    cdef dict routes  # arrays of clusters, by their names
    cdef dict shape_ids  # by demand, or by (demand, clusters, prefer, environment, preemptible)
    cdef dict environment_ids
    cdef list interned, aliased, environments
    cdef Py_ssize_t sweep_at

    cdef int clear(self, bint use_workers) except -1:
        Store.clear(self, use_workers)
        self.routes, self.shape_ids, self.environment_ids = {}, {}, {}
        self.interned, self.aliased, self.environments = [], [], []
        self.sweep_at, self.outdated = SPARE_SHAPES, True
        return self.bind()

    @cython.final
    cdef inline int settle(self) except -1:
        """Apply the configuration changes that were put off, so that many cost no more than one."""
        self.enter()
        if self.outdated:
            self.rebuild()
        if self.s.levels == 0 and len(self.cluster_ids) >= INDEXED_FROM:
            build_index(self.s, list(self.cluster_ids.values()))
        if self.lenders_changed:
            self.list_reserves()
        return review(self.s)

    @cython.final
    cdef inline int prepare(self) except -1:
        self.read_clock()
        outlive_predictions(self.s)
        return self.settle()

    @cython.final
    cdef int bind(self) except -1:
        """Point the tables at the layout's arrays, which move when they grow."""
        cdef Core* s = self.s
        cdef int32_t axis
        layout = self.layout
        self.bound_arrays = (*layout.matrices(), layout.covers)
        s.limit, s.left = <int64_t*>address_of(layout.limit), <int64_t*>address_of(layout.left)
        s.capacity, s.free = <int64_t*>address_of(layout.capacity), <int64_t*>address_of(layout.free)
        s.external, s.pinned_room = <int64_t*>address_of(layout.external), <int64_t*>address_of(layout.pinned_room)
        s.pinned_budget = <int64_t*>address_of(layout.pinned_budget)
        s.leaving, s.host_free = <int64_t*>address_of(layout.leaving), <int64_t*>address_of(layout.host_free)
        s.host_capacity = <int64_t*>address_of(layout.host_capacity)
        s.host_whole, s.host_pinned = <int64_t*>address_of(layout.host_whole), <int64_t*>address_of(layout.host_pinned)
        s.host_freed, s.host_taken = <int64_t*>address_of(layout.host_freed), <int64_t*>address_of(layout.host_taken)
        s.covers = <int32_t*>address_of(layout.covers)
        s.axes, s.stride, s.levels = len(layout.axes), layout.limit.shape[1], 0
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
                lapse_claims(self.s, NONE)
                self.sweep_shapes()
                self.layout.reclaim_axes(keys, [(<Interned>each).demand for each in self.interned if each is not None])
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
        s.all_plain = True
        for name, i in self.cluster_ids.items():
            s.all_plain &= cluster_at(s, i).known and not cluster_at(s, i).tracks_nodes
            cluster_at(s, i).kind = catalog.kinds[name]
            cluster_at(s, i).first_group = self.groups.first[cluster_at(s, i).kind]
            self.groups.has_nodes |= cluster_at(s, i).tracks_nodes
        if self.groups.has_nodes or s.hosts.used:
            self.groups.has_nodes = True
            pool_reserve(&s.options, s.hosts.used)
            pool_reserve(&s.label_counts, len(catalog.count))
            pool_reserve(&s.tallies, <int64_t>s.clusters.used * MAX_SETS)
        self.routes, s.levels, s.by_ordinal.used = {}, 0, 0
        for name, i in self.queue_ids.items():
            self.route(i, self.layout.queues[name].clusters)
        totals = self.layout.shared_totals()
        s.shared_count = len(totals)
        for i, (axis, total) in enumerate(totals):
            s.shared_axes[i], s.shared_totals[i] = axis, total
        self.sweep_shapes()
        for i in self.shape_ids.values():
            match_shape(s, shape_at(s, i), self.interned[i], self.groups, self.layout)
        self.mark_all_stale()
        self.outdated, self.lenders_changed = False, self.has_lenders
        return 0

    @cython.final
    cdef int list_reserves(self) except -1:
        cdef Core* s = self.s
        cdef int32_t at
        self.reserves, s.reserves.used = reserves_of(self.layout), 0
        for clusters, lenders in self.reserves:
            at = pool_extend(&s.reserves, 1)
            (<Reserve*>s.reserves.data)[at] = Reserve(
                <int32_t*>address_of(clusters), <int32_t*>address_of(lenders), len(clusters), len(lenders)
            )
        self.mark_all_stale()
        self.lenders_changed = False
        return 0

    @cython.final
    cdef void mark_all_stale(self) noexcept:
        cdef int32_t i
        for i in range(self.s.active.used):
            queue_at(self.s, ints(&self.s.active)[i]).stale = True
        self.s.stale = True
        disturb(self.s, NEVER)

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
        if len(self.aliased) >= self.sweep_at:
            self.forget_aliases()
        known = self.shape_ids.get(demand)
        cdef int32_t shape = self.add_shape(demand, demand, None) if known is None else known
        cdef int32_t alias = pool_extend(&self.s.aliases, 1)
        self.aliased.append(demand)  # so that no other object gets its address
        (<Alias*>self.s.aliases.data)[alias] = Alias(<PyObject*>demand, shape)
        index_add(&self.s.alias_index, hash, alias)
        return shape

    @cython.final
    cdef inline int32_t shape_for(self, object demand, Request request) except -1:
        """`shape_of`, for a demand with the options that bear on the gate."""
        if request is None or not request.routes():
            return self.shape_of(demand)
        if request.environment is not None:
            demand = request.environment._gang
        key = demand, request.clusters, request.prefer, request.environment, request.preemptible
        known = self.shape_ids.get(key)
        return self.add_shape(key, demand, request) if known is None else known

    @cython.final
    cdef int32_t add_shape(self, key, demand, Request request) except -1:
        cdef Interned interned = Interned.__new__(Interned)
        cdef Shape shape
        if len(self.shape_ids) >= self.sweep_at:
            self.sweep_shapes()
        self.need_axes(self.layout.keys_of_demand(demand))
        self.settle()
        shape.environment, shape.preemptible = NONE, False
        if request is not None:
            interned.clusters, interned.prefer = request.clusters, request.prefer
            if request.environment is not None:
                shape.environment = self.environment_of(request.environment)
            else:
                shape.preemptible = request.preemptible  # evicting a warm action would free nothing
        interned.demand, interned.blueprint = demand, self.layout.blueprint(demand)
        measure_shape(self.s, &shape, interned)
        match_shape(self.s, &shape, interned, self.groups, self.layout)
        shape.is_plain = request is None and shape.customs == 0 and shape.sets <= 1
        cdef int32_t index = pool_take(&self.s.shapes)
        shape_at(self.s, index)[0] = shape
        put(self.interned, index, interned)
        self.shape_ids[key] = index
        return index

    @cython.final
    cdef int32_t environment_of(self, environment) except -1:
        """Intern an environment. It lasts while a shape that would start its pool has users."""
        if environment in self.environment_ids:
            return self.environment_ids[environment]
        cdef int32_t replica = self.shape_of(demand_from(environment.demand))
        cdef int32_t index = pool_take(&self.s.environments)
        shape_at(self.s, replica).users += 1
        env_at(self.s, index)[0] = Env(
            first_line=NONE, first_pool=NONE, replica=replica, concurrency=environment.concurrency,
            first_replicas=max(environment.replicas[0], 1), most_replicas=environment.replicas[1],
            idle_ttl_us=to_us(environment.idle_ttl),
        )
        put(self.environments, index, environment)
        self.environment_ids[environment] = index
        return index

    @cython.final
    cdef int forget_aliases(self) except -1:
        memset(self.s.alias_index.slots, 0, (<size_t>self.s.alias_index.mask + 1) * sizeof(Slot))
        self.s.alias_index.size = self.s.aliases.used = 0
        self.aliased = []
        return 0

    @cython.final
    cdef int sweep_environments(self) except -1:
        cdef Core* s = self.s
        cdef int32_t index
        in_use = {shape_at(s, index).environment for index in self.shape_ids.values() if shape_at(s, index).users}
        for environment, index in list(self.environment_ids.items()):
            if index not in in_use:
                shape_at(s, env_at(s, index).replica).users -= 1
                del self.environment_ids[environment]
                self.environments[index] = None
                pool_return(&s.environments, index)
        return 0

    @cython.final
    cdef int sweep_shapes(self) except -1:
        cdef int32_t index
        cdef dict kept = {}
        self.forget_aliases()
        if self.environment_ids:
            self.sweep_environments()
        for key, index in self.shape_ids.items():
            if shape_at(self.s, index).users:
                kept[key] = index
            else:
                self.interned[index] = None
                pool_return(&self.s.shapes, index)
        self.shape_ids = kept
        self.sweep_at = 2 * len(kept) + SPARE_SHAPES
        if self.groups is not None:
            self.groups.tables.clear()
        return 0
