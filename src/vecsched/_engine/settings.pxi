# Queues, tenants, clusters and workers into the tables. `Scheduler` has checked the arguments.

cdef int64_t AUTO_HOLD_US = 3600 * 1000000LL


cdef Scorer entry_of(scorer) except? NULL:
    return <Scorer><uintptr_t>(0 if scorer is None else scorer._address)


@cython.auto_pickle(False)
cdef class Settings(NodeSettings):
    # Removed, but perhaps still named by the rows of ended actions.
    cdef object removed_queues, removed_clusters
    cdef dict guarantees  # the arrays that queues point to
    cdef tuple scorers  # for clusters and for nodes

    def _open(self, clock, gate, bint use_workers, remember, tuple scorers):
        if self.layout is not None:
            raise VecschedError("this scheduler is already set up. Make a new one.")
        self._clock, self.system_clock, self.remember = clock, clock is time.time, limit_from(remember)
        self.scorers = scorers
        self.begin(list(Gate).index(gate), use_workers)

    @cython.final
    cdef int begin(self, int32_t gate, bint use_workers) except -1:
        self.clear(use_workers)
        self.removed_queues, self.removed_clusters, self.guarantees = deque(), deque(), {}
        self.s.cluster_scorer, self.s.node_scorer = entry_of(self.scorers[0]), entry_of(self.scorers[1])
        self.s.gate, self.s.first_test = gate, ANY_AMOUNT if gate == GATE_OFF else EXACT
        self.s.rule = EXACT if gate == GATE_ENFORCE else ANY_SHAPE
        self.s.nothing = self.shape_of(NOTHING)
        shape_at(self.s, self.s.nothing).users += 1
        return 0

    cdef int32_t add_queue(self, str name) except -1:
        """Return a row for a queue or a tenant."""
        cdef Core* s = self.s
        cdef int32_t index = s.queues.used
        cdef bint active = False, dirty = False
        forget_future(s)
        if self.removed_queues and queue_at(s, self.removed_queues[0]).rows == 0:
            index = self.removed_queues.popleft()
            active, dirty = queue_at(s, index).active, queue_at(s, index).dirty
            free(queue_at(s, index).walk.entries)
            free(queue_at(s, index).shadow)
            self.names = self.names.copy()
        else:
            self.removed_queues.rotate(-1)
            pool_extend(&s.queues, 1)
        cdef QueueRow* q = queue_at(s, index)
        memset(q, 0, sizeof(QueueRow))
        q.fresh_first = q.fresh_last = q.head = q.memory.cluster = q.tenant = q.reserved_by = NONE
        q.trees[BY_AGE] = q.trees[BY_ESTIMATE] = q.trees[WARM] = NONE
        q.active, q.dirty, q.acts, q.order = active, dirty, GREEDY, next_order(s)
        q.submit_rate, q.tokens_at_us = -1, NO_TIME
        put(self.names.queues, index, name)
        return index

    cdef int32_t put_budget(self, owner, dict ids) except -1:
        self.need_axes(self.layout.keys_of_budget(owner))
        if owner.name not in ids:
            ids[owner.name] = self.add_queue(owner.name)
        cdef int32_t index = ids[owner.name]
        if self.layout.put_budget(index, owner):
            self.bind()
        queue_at(self.s, index).caps_models = len(owner.max_accelerators) > 0
        touch(self.s, index)
        disturb(self.s, NEVER)
        return index

    def _put_tenant(self, tenant):
        self.read_clock()
        cdef int32_t index = self.put_budget(tenant, self.tenant_ids)
        cdef QueueRow* t = queue_at(self.s, index)
        t.depth, t.run_cap = limit_from(tenant.max_actions), limit_from(tenant.max_runs)
        t.per_run_cap = limit_from(tenant.max_actions_per_run)
        t.tokens = tokens_now(self.s, t) if t.submit_rate >= 0 else max(tenant.submit_rate or 0, 1)
        t.submit_rate, t.tokens_at_us = -1 if tenant.submit_rate is None else tenant.submit_rate, self.s.now_us
        self.mark_all_stale()

    def _remove_tenant(self, str name):
        self.enter()
        del self.layout.tenants[name], self.layout.tenant_rows[name]
        self.removed_queues.append(self.tenant_ids.pop(name))
        self.note_gone("tenant", name)

    cdef tuple tenant_counts(self, int32_t tenant):
        """Count a tenant's unfinished actions and its runs afresh."""
        cdef Core* s = self.s
        cdef int64_t unfinished = 0, runless = 0
        cdef int32_t i
        for i in self.queue_ids.values():
            if queue_at(s, i).tenant == tenant:
                unfinished, runless = unfinished + queue_at(s, i).unfinished, runless + queue_at(s, i).runless
        return unfinished, runless + len({
            self.run_names[i] for i in self.run_ids.values()
            if is_live(run_at(s, i)) and queue_at(s, run_at(s, i).queue).tenant == tenant
        })

    cdef int move_to_tenant(self, int32_t index, int32_t tenant) except -1:
        cdef QueueRow* q = queue_at(self.s, index)
        cdef int32_t owner, sign, before = q.tenant
        if before != NONE and queue_at(self.s, before).reserved_by == index:
            queue_at(self.s, before).reserved_by = NONE
        q.tenant = tenant
        for owner, sign in (before, -1), (tenant, 1):
            if owner != NONE and (q.unfinished or q.ties):
                self.layout.share_charges(index, owner, sign)
                queue_at(self.s, owner).unfinished, queue_at(self.s, owner).runs = self.tenant_counts(owner)
        return 0

    def _put_queue(self, queue):
        self.enter()
        cdef int32_t index = self.put_budget(queue, self.queue_ids)
        cdef int32_t tenant = NONE if queue.tenant is None else self.tenant_ids[queue.tenant]
        if tenant != queue_at(self.s, index).tenant:
            self.move_to_tenant(index, tenant)
        cdef QueueRow* q = queue_at(self.s, index)
        q.priority, q.policy, q.weight = queue.priority, list(Policy).index(queue.policy), queue.weight
        q.depth, q.backfill_depth = limit_from(queue.depth), limit_from(queue.backfill_depth)
        q.run_cap, q.per_run_cap = limit_from(queue.run_concurrency), limit_from(queue.per_run_concurrency)
        q.capped = q.run_cap != NEVER or q.per_run_cap != NEVER
        q.fails_infeasible = queue.on_infeasible == "fail"
        self.guarantees[index] = guarantee = guarantee_of(queue, self.layout)
        self.lenders_changed |= q.lend != LEND_ANY or queue.lend is not Lend.ANY
        self.has_lenders |= self.lenders_changed
        q.guarantee, q.guarantees = <const int64_t*>address_of(guarantee), len(guarantee)
        q.lend, q.preempts = list(Lend).index(queue.lend), queue.preempt
        q.grace_us = duration_from(queue.grace, "grace")
        if queue.hold_after == "auto":
            q.hold_after_us = NEVER if q.policy == GREEDY else AUTO_HOLD_US
        else:
            q.hold_after_us = duration_from(queue.hold_after, "hold_after")
        if q.trees[BY_AGE] == NONE:
            q.filed_by_run, q.filed_by_estimate = q.capped, q.policy == PREDICTIVE
        q.stale = self.s.stale = True
        if len(self.routes) > 2 * len(self.queue_ids) + 64:
            self.outdated = True  # which drops the routes that no queue has any longer
        if not self.outdated:
            self.route(index, queue.clusters)

    def _remove_queue(self, str name):
        self.enter()
        cdef int32_t index = self.queue_ids.pop(name)
        del self.layout.queues[name], self.layout.queue_rows[name]
        self.move_to_tenant(index, NONE)
        self.lenders_changed |= queue_at(self.s, index).lend != LEND_ANY
        self.note_gone("queue", name)
        return_histograms(self.s, queue_at(self.s, index).waits)
        queue_at(self.s, index).route_size = 0
        self.removed_queues.append(index)

    def _set_draining(self, str name, bint draining):
        self.enter()
        queue_at(self.s, self.queue_ids[name]).draining = draining
        touch(self.s, self.queue_ids[name])

    cdef int32_t add_cluster(self, str name) except -1:
        cdef Core* s = self.s
        cdef int32_t index = s.clusters.used
        if self.removed_clusters and cluster_at(s, self.removed_clusters[0]).rows == 0:
            index = self.removed_clusters.popleft()
            free(cluster_at(s, index).workers.entries)
            free(cluster_at(s, index).roster.matches)
            self.names = self.names.copy()
        else:
            self.removed_clusters.rotate(-1)
            pool_extend(&s.clusters, 1)
        cdef ClusterRow* cluster = cluster_at(s, index)
        cdef Worker worker
        memset(cluster, 0, sizeof(ClusterRow))
        cluster.healthy, cluster.reservation, cluster.order = True, NONE, next_order(s)
        cluster.first_bank = cluster.preemptible_first = cluster.preemptible_last = NONE
        cluster.workers.owner = &s.workers
        cluster.workers.position_offset = <char*>&worker.heap_at - <char*>&worker
        put(self.names.clusters, index, name)
        self.cluster_ids[name] = index
        return index

    def _put_cluster(self, cluster):
        self.enter()
        self.layout.check_totals(cluster)
        cdef Core* s = self.s
        cdef bint tracks_nodes = cluster.placement == "nodes"
        cdef int32_t index = self.cluster_ids.get(cluster.name, NONE)
        if index != NONE and tracks_nodes and not cluster_at(s, index).tracks_nodes:
            if cluster_at(s, index).charges > cluster_at(s, index).releases or cluster_at(s, index).pools:
                raise Conflict(
                    f"cluster {quote(cluster.name)} has work on nodes that vecsched does not know, so it cannot "
                    'change to placement "nodes" yet. Drain its queues, and let that end first.'
                )
        self.need_axes(self.layout.keys_of_cluster(cluster))
        if index == NONE:
            index = self.add_cluster(cluster.name)
        self.outdated, s.levels = True, 0
        if self.layout.put_cluster(index, cluster):
            self.bind()
        cluster_at(self.s, index).known = len(cluster.nodes) > 0 or cluster.capacity is not None
        cluster_at(s, index).tracks_nodes = tracks_nodes
        self.put_hosts(index, cluster.nodes if tracks_nodes else ())
        self.note("cluster", cluster.name)

    def _remove_cluster(self, str name):
        self.enter()
        cdef Core* s = self.s
        cdef int32_t i, index = self.cluster_ids.pop(name)
        self.outdated, s.levels = True, 0
        while cluster_at(s, index).workers.size:
            self.forget_worker(heap_pop(&cluster_at(s, index).workers))
        lapse_claims(s, index)
        self.put_hosts(index, ())
        self.layout.remove_cluster(name)
        for i in range(s.queues.used):
            if queue_at(s, i).memory.cluster == index:
                queue_at(s, i).memory.cluster = NONE
                touch(s, i)
        for i in range(s.rows.used):
            if in_flight(row_at(s, i)) and row_at(s, i).extra != NONE:
                if extra_at(s, row_at(s, i).extra).as_head.cluster == index:
                    extra_at(s, row_at(s, i).extra).as_head.cluster = NONE
                    mark(s, i)
        self.note_gone("cluster", name)
        return_histograms(s, cluster_at(s, index).waits)
        self.removed_clusters.append(index)

    def _set_health(self, str name, bint healthy):
        self.enter()
        cluster_at(self.s, self.cluster_ids[name]).healthy = healthy
        self.mark_all_stale()
        self.note("cluster", name)

    def _put_external(self, str name, tuple parts):
        self.enter()
        self.need_axes(self.layout.keys_of_external(*parts))
        self.layout.put_external(name, parts)
        room_changed(self.s, self.cluster_ids[name], True, NEVER)
        self.note("cluster", name)

    def _connect_worker(self, str name, str cluster_name, int64_t slots, node):
        self.enter()
        cdef Core* s = self.s
        cdef int32_t cluster = self.cluster_ids[cluster_name], index = self.worker_ids.get(name, NONE)
        cdef int32_t host = NONE if node is None else self.known_host(cluster_name, node)
        self.check_tie(index, cluster, host)
        if index != NONE and (worker_at(s, index).cluster != cluster or worker_at(s, index).host != host):
            if worker_at(s, index).used:
                raise Conflict(
                    f"worker {quote(name)} still has work on cluster "
                    f"{quote(self.names.clusters[worker_at(s, index).cluster])}. Finish that before moving it."
                )
            self._disconnect_worker(name)
            index = NONE
        if index == NONE:
            index = self.add_worker(name, cluster, host, next_order(s))
        self.set_slots(index, slots, True)

    cdef int check_tie(self, int32_t worker, int32_t index, int32_t host) except -1:
        cdef const ClusterRow* cluster = cluster_at(self.s, index)
        cdef int32_t others = cluster.workers.size, tied = cluster.tied
        if worker != NONE and is_connected_to(worker_at(self.s, worker), index):
            others, tied = others - 1, tied - (worker_at(self.s, worker).host != NONE)
        if others and (tied > 0) != (host != NONE):
            raise Conflict(
                f"the other workers of cluster {quote(self.names.clusters[index])} name {'a' if tied else 'no'} "
                "node. Connect all of them with node=, or none."
            )
        if host != NONE and host_at(self.s, host).worker not in (NONE, worker):
            raise Conflict(
                f"node {quote(self.names.hosts[host])} has worker "
                f"{quote(self.names.workers[host_at(self.s, host).worker])}. Disconnect that first."
            )
        return 0

    cdef int32_t add_worker(self, str name, int32_t cluster, int32_t host, int64_t order) except -1:
        cdef int32_t index = pool_take(&self.s.workers)
        if index < len(self.names.workers):
            self.names = self.names.copy()
        put(self.names.workers, index, name)
        self.worker_ids[name] = index
        worker_at(self.s, index)[0] = Worker(
            link=0, cluster=cluster, host=host, seat=NONE, heap_at=NONE, slots=0, used=0, parents=0, order=order
        )
        if host != NONE:
            host_at(self.s, host).users += 1
        return index

    def _disconnect_worker(self, str name):
        self.enter()
        cdef int32_t index = self.worker_ids.get(name, NONE)
        if index == NONE or worker_at(self.s, index).heap_at == NONE:
            return False
        self.set_slots(index, 0, False)
        self.settle_worker(index)
        return True

    cdef int set_slots(self, int32_t index, int64_t slots, bint connected) except -1:
        cdef Core* s = self.s
        cdef Worker* worker = worker_at(s, index)
        cdef ClusterRow* cluster = cluster_at(s, worker.cluster)
        if worker.host != NONE and (connected or worker.heap_at != NONE):
            cluster.tied += connected - (worker.heap_at != NONE)
            host_at(s, worker.host).worker = index if connected else NONE
            self.mark_all_stale()
        if worker.heap_at != NONE:
            heap_remove(&cluster.workers, worker.heap_at)
            worker.heap_at = NONE
        if connected:
            heap_push(&cluster.workers, worker.order, 0, index)
        cluster.roster.size = 0
        if (cluster.slots == 0) != (cluster.slots + slots - worker.slots == 0):
            self.mark_all_stale()
        cluster.slots += slots - worker.slots
        vector(s, s.free, worker.cluster)[COUNT] += max(slots - worker.used, 0) - max(worker.slots - worker.used, 0)
        worker.slots = slots
        room_changed(s, worker.cluster, True, NEVER)
        return self.note("worker", self.names.workers[index])

    @cython.final
    cdef inline int settle_worker(self, int32_t index) except -1:
        """Forget a worker that is disconnected and has no work left."""
        if index != NONE and worker_at(self.s, index).heap_at == NONE and worker_at(self.s, index).used == 0:
            self.forget_worker(index)
        return 0

    @cython.final
    cdef int forget_worker(self, int32_t index) except -1:
        del self.worker_ids[self.names.workers[index]]
        self.note_gone("worker", self.names.workers[index])
        if worker_at(self.s, index).host != NONE:
            host_at(self.s, worker_at(self.s, index).host).users -= 1
        pool_return(&self.s.workers, index)
        return 0


cdef void return_histograms(Core* s, int32_t* waits) noexcept:
    cdef int32_t reason
    for reason in range(REASONS):
        if waits[reason]:
            pool_return(&s.histograms, waits[reason] - 1)
            waits[reason] = 0
