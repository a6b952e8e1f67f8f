# Interns demands and environments, and keeps them matched to the fleet as it changes.
#
# Equal demands share one `InternedDemand`, so the tick compares indexes. One that nothing refers to is kept in case
# it comes again, but lasts only until the next demand is interned unless its `refcount` has been raised by then.

cdef enum:
    _UNUSED_DEMANDS_KEPT = 4096


@cython.final
@cython.auto_pickle(False)
cdef class DemandTable:
    cdef int clear(self, Core* s, FleetTables fleet) except -1:
        self.s, self.fleet, self.sweep_at = s, fleet, _UNUSED_DEMANDS_KEPT
        self.ids, self.environment_ids, self.storage, self.aliased, self.environments = {}, {}, [], [], []
        s.settings.empty_demand = self.intern(EMPTY_DEMAND, None)
        demand_at(s, s.settings.empty_demand).refcount += 1
        return 0

    cdef inline object value_of(self, int32_t demand_id):
        return (<DemandStorage>self.storage[demand_id]).demand

    cdef inline int sync(self) except -1:
        """Apply the changes of configuration that have been put off."""
        if self.fleet.is_outdated:
            self.rematch()
        if self.s.tables.clusters.used >= INDEXED_FROM and self.s.cluster_index.levels == 0:
            if len(self.fleet.cluster_ids) >= INDEXED_FROM:
                build_cluster_index(self.s, list(self.fleet.cluster_ids.values()))
        if self.fleet.lenders_changed:
            self.fleet.rebuild_lending_groups()
        if not lending_totals_hold(self.s):
            sum_lending_totals(self.s)
        return update_backlogs(self.s)

    cdef int rematch(self) except -1:
        cdef int32_t i
        self.fleet.rebuild()
        self.sweep()
        for i in self.ids.values():
            match_demand(self.s, demand_at(self.s, i), self.storage[i], self.fleet.groups, self.fleet.layout)
        fleet_changed(self.s)
        self.fleet.is_outdated = False
        return 0

    cdef int need_axes(self, keys) except -1:
        """Give each key an axis, or raise `InvalidInput` if a limit would be passed even without the unused ones."""
        layout = self.fleet.layout
        if not layout.lacks(keys):
            return 0
        if layout.is_full(keys):
            expire_nominations(self.s, NONE)
            self.sweep()
            layout.reclaim_axes(keys, [self.value_of(i) for i in self.ids.values()])
            self.fleet.is_outdated = True
            self.fleet.bind()
        layout.add_axes(keys)
        return self.fleet.bind()

    cdef inline int32_t intern(self, demand, SubmitOptions options) except -1:
        """Return the index of a demand together with the options that bear on the gate."""
        if bears_on_gate(options):
            return self.intern_with_options(demand, options)
        # Most callers submit the same object many times, which is recognised by its address.
        cdef const DemandAlias* aliases = <const DemandAlias*>self.s.tables.aliases.data
        cdef uint32_t hash = mix(<uintptr_t><PyObject*>demand)
        cdef uint32_t at = hash
        cdef int32_t found = index_match(&self.s.tables.alias_index, hash, &at)
        while found != NONE:
            if aliases[found].object == <PyObject*>demand:
                return aliases[found].demand
            found = index_match(&self.s.tables.alias_index, hash, &at)
        return self.add_alias(demand, hash)

    cdef int32_t add_alias(self, demand, uint32_t hash) except -1:
        if len(self.aliased) >= self.sweep_at:
            self.forget_aliases()
        cdef int32_t demand_id = self.find_or_add(demand, demand, None)
        cdef int32_t alias = slab_extend(&self.s.tables.aliases, 1)
        self.aliased.append(demand)  # so that no other object gets its address
        (<DemandAlias*>self.s.tables.aliases.data)[alias] = DemandAlias(<PyObject*>demand, demand_id)
        index_add(&self.s.tables.alias_index, hash, alias)
        return demand_id

    cdef int32_t intern_with_options(self, demand, SubmitOptions options) except -1:
        if options.environment is not None:
            demand = options.environment._gang
        key = demand, options.clusters, options.prefer, options.environment, options.preemptible, options.kind
        return self.find_or_add(key, demand, options)

    cdef int32_t find_or_add(self, key, demand, SubmitOptions options) except -1:
        cdef InternedDemand interned
        try:
            known = self.ids.get(key)
        except AttributeError:
            raise InvalidInput("the demand was never initialised. Make it with Demand() or Demand.pods().") from None
        if known is not None:
            return known
        if len(self.ids) >= self.sweep_at:
            self.sweep()
        self.need_axes(keys_of_demand(demand))
        self.sync()
        cdef DemandStorage storage = DemandStorage.__new__(DemandStorage)
        interned.environment, interned.replica, interned.preemptible = NONE, NONE, False
        storage.work_kind = DEFAULT_WORK_KIND if options is None or options.kind is None else options.kind
        if options is not None:
            storage.clusters, storage.prefer = options.clusters, options.prefer
            if options.environment is not None:
                interned.replica = self.intern_replica(options)
                interned.environment = self.intern_environment(options.environment)
            else:
                interned.preemptible = options.preemptible  # evicting an action from a warm pool would free nothing
        storage.demand, storage.blueprint = demand, self.fleet.layout.blueprint(demand)
        measure_demand(&interned, storage)
        match_demand(self.s, &interned, storage, self.fleet.groups, self.fleet.layout)
        interned.is_plain = not needs_general_path(options) and interned.gpu_set_count <= 1
        cdef int32_t demand_id = slab_alloc(&self.s.tables.demands)
        demand_at(self.s, demand_id)[0] = interned
        put_item(self.storage, demand_id, storage)
        self.ids[key] = demand_id
        return demand_id

    cdef int32_t intern_replica(self, SubmitOptions options) except -1:
        """Return the demand of one replica, for an action's kind of work, and count one more reference to it."""
        cdef SubmitOptions of_replica = SubmitOptions.__new__(SubmitOptions)
        of_replica.kind = options.kind
        cdef int32_t demand_id = self.intern(demand_from(options.environment.demand), of_replica)
        demand_at(self.s, demand_id).refcount += 1
        return demand_id

    cdef int32_t intern_environment(self, environment) except -1:
        """Return an environment's index, which lasts while a demand that would start its pool is referred to."""
        if environment in self.environment_ids:
            return self.environment_ids[environment]
        cdef int32_t environment_id = slab_alloc(&self.s.tables.environments)
        environment_at(self.s, environment_id)[0] = InternedEnvironment(
            first_class=NONE, first_pool=NONE, shrinks=environment.shrink, concurrency=environment.concurrency,
            first_replicas=max(environment.replicas[0], 1), most_replicas=environment.replicas[1],
            idle_ttl_us=to_us(environment.idle_ttl), unfinished=0,
        )
        put_item(self.environments, environment_id, environment)
        self.environment_ids[environment] = environment_id
        return environment_id

    cdef int forget_aliases(self) except -1:
        index_clear(&self.s.tables.alias_index)
        self.s.tables.aliases.used, self.aliased = 0, []
        return 0

    cdef int sweep_environments(self) except -1:
        cdef Core* s = self.s
        cdef int32_t i
        in_use = {demand_at(s, i).environment for i in self.ids.values() if demand_at(s, i).refcount}
        for i in self.ids.values():
            if demand_at(s, i).replica != NONE and demand_at(s, i).refcount == 0:
                demand_at(s, demand_at(s, i).replica).refcount -= 1
        for environment, i in list(self.environment_ids.items()):
            if i not in in_use:
                del self.environment_ids[environment]
                self.environments[i] = None
                slab_free(&s.tables.environments, i)
        return 0

    cdef int sweep(self) except -1:
        """Free the demands and the environments that nothing refers to."""
        cdef int32_t i
        cdef dict kept = {}
        self.forget_aliases()
        if self.environment_ids:
            self.sweep_environments()
        for key, i in self.ids.items():
            if demand_at(self.s, i).refcount:
                kept[key] = i
            else:
                self.storage[i] = None
                slab_free(&self.s.tables.demands, i)
        self.ids, self.sweep_at = kept, 2 * len(kept) + _UNUSED_DEMANDS_KEPT
        if self.fleet.groups is not None:
            self.fleet.groups.shared.clear()
        return 0
