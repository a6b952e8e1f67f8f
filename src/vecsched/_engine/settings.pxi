# Queues, clusters and workers into the tables. `Scheduler` has checked the arguments.

cdef int64_t AUTO_HOLD_US = 3600 * 1000000LL


@cython.auto_pickle(False)
cdef class Settings(Store):
    # Removed, but perhaps still named by the rows of ended actions.
    cdef object removed_queues, removed_clusters
    cdef int64_t connections

    def _open(self, layout, clock, gate, bint use_workers, remember):
        if self.layout is not None:
            raise VecschedError("this scheduler is already set up. Make a new one.")
        self.layout, self.clock, self.system_clock = layout, clock, clock is time.time
        self.remember = limit_from(remember)
        self.removed_queues, self.removed_clusters = deque(), deque()
        self.s.gate, self.s.use_workers = list(Gate).index(gate), use_workers
        self.s.first_test = ANY_AMOUNT if self.s.gate == GATE_OFF else EXACT
        self.s.rule = EXACT if self.s.gate == GATE_ENFORCE else ANY_SHAPE
        self.bind()

    def _need_axes(self, keys):
        self.enter()
        self.need_axes(keys)

    cdef int32_t add_queue(self, str name) except -1:
        cdef Core* s = self.s
        cdef int32_t index = s.queues.used
        cdef bint active = False
        if self.removed_queues and queue_at(s, self.removed_queues[0]).rows == 0:
            index = self.removed_queues.popleft()
            active = queue_at(s, index).active
            free(queue_at(s, index).walk.entries)
            self.names = self.names.copy()
        else:
            self.removed_queues.rotate(-1)
            pool_extend(&s.queues, 1)
        cdef QueueRow* q = queue_at(s, index)
        memset(q, 0, sizeof(QueueRow))
        q.fresh_first = q.fresh_last = q.tree = q.head = q.head_cluster = NONE
        q.active, q.acts = active, GREEDY
        put(self.names.queues, index, name)
        self.queue_ids[name] = index
        return index

    def _put_queue(self, queue):
        self.enter()
        self.need_axes(self.layout.keys_of_queue(queue))
        cdef int32_t index = self.queue_ids.get(queue.name, NONE)
        if index == NONE:
            index = self.add_queue(queue.name)
        if self.layout.put_queue(index, queue):
            self.bind()
        cdef QueueRow* q = queue_at(self.s, index)
        q.priority, q.policy, q.weight = queue.priority, list(Policy).index(queue.policy), queue.weight
        q.depth, q.backfill_depth = limit_from(queue.depth), limit_from(queue.backfill_depth)
        q.run_cap, q.per_run_cap = limit_from(queue.run_concurrency), limit_from(queue.per_run_concurrency)
        q.capped = q.run_cap != NEVER or q.per_run_cap != NEVER
        q.caps_models, q.fails_infeasible = len(queue.max_accelerators) > 0, queue.on_infeasible == "fail"
        q.grace_us = duration_from(queue.grace, "grace")
        if queue.hold_after == "auto":
            q.hold_after_us = NEVER if q.policy == GREEDY else AUTO_HOLD_US
        else:
            q.hold_after_us = duration_from(queue.hold_after, "hold_after")
        if q.tree == NONE:
            q.filed_by_run = q.capped
        q.stale = self.s.stale = True
        if len(self.routes) > 2 * len(self.queue_ids) + 64:
            self.outdated = True  # which drops the routes that no queue has any longer
        if not self.outdated:
            self.route(index, queue.clusters)

    def _remove_queue(self, str name):
        self.enter()
        cdef int32_t index = self.queue_ids.pop(name)
        self.layout.remove_queue(name)
        return_histograms(self.s, queue_at(self.s, index).waits)
        queue_at(self.s, index).route_size = 0
        self.removed_queues.append(index)

    def _set_draining(self, str name, bint draining):
        self.enter()
        queue_at(self.s, self.queue_ids[name]).draining = draining

    cdef int32_t add_cluster(self, str name) except -1:
        cdef Core* s = self.s
        cdef int32_t index = s.clusters.used
        if self.removed_clusters and cluster_at(s, self.removed_clusters[0]).rows == 0:
            index = self.removed_clusters.popleft()
            free(cluster_at(s, index).workers.entries)
            self.names = self.names.copy()
        else:
            self.removed_clusters.rotate(-1)
            pool_extend(&s.clusters, 1)
        cdef ClusterRow* cluster = cluster_at(s, index)
        cdef Worker worker
        memset(cluster, 0, sizeof(ClusterRow))
        cluster.healthy, cluster.reservation = True, NONE
        cluster.workers.owner = &s.workers
        cluster.workers.position_offset = <char*>&worker.heap_at - <char*>&worker
        put(self.names.clusters, index, name)
        self.cluster_ids[name] = index
        return index

    def _put_cluster(self, cluster):
        self.enter()
        self.layout.check_totals(cluster)
        self.need_axes(self.layout.keys_of_cluster(cluster))
        cdef int32_t index = self.cluster_ids.get(cluster.name, NONE)
        if index == NONE:
            index = self.add_cluster(cluster.name)
        self.outdated = True
        if self.layout.put_cluster(index, cluster):
            self.bind()
        cluster_at(self.s, index).known = len(cluster.nodes) > 0 or cluster.capacity is not None

    def _remove_cluster(self, str name):
        self.enter()
        cdef Core* s = self.s
        cdef int32_t i, index = self.cluster_ids.pop(name)
        self.outdated = True
        self.layout.remove_cluster(name)
        while cluster_at(s, index).workers.size:
            self.forget_worker(heap_pop(&cluster_at(s, index).workers))
        for i in range(s.queues.used):
            if queue_at(s, i).head_cluster == index:
                queue_at(s, i).head_cluster = NONE
        return_histograms(s, cluster_at(s, index).waits)
        self.removed_clusters.append(index)

    def _set_health(self, str name, bint healthy):
        self.enter()
        cluster_at(self.s, self.cluster_ids[name]).healthy = healthy
        self.mark_all_stale()

    def _connect_worker(self, str name, str cluster_name, int64_t slots):
        self.enter()
        cdef Core* s = self.s
        cdef int32_t cluster = self.cluster_ids[cluster_name], index = self.worker_ids.get(name, NONE)
        if index != NONE and worker_at(s, index).cluster != cluster:
            if worker_at(s, index).used:
                raise Conflict(
                    f"worker {shown(name)} still has work on cluster "
                    f"{shown(self.names.clusters[worker_at(s, index).cluster])}. Finish that before moving it."
                )
            self._disconnect_worker(name)
            index = NONE
        if index == NONE:
            index = pool_take(&s.workers)
            if index < len(self.names.workers):
                self.names = self.names.copy()
            put(self.names.workers, index, name)
            self.worker_ids[name] = index
            self.connections += 1
            worker_at(s, index)[0] = Worker(0, cluster, NONE, 0, 0, self.connections)
        self.set_slots(index, slots, True)

    def _disconnect_worker(self, str name):
        self.enter()
        cdef int32_t index = self.worker_ids.get(name, NONE)
        if index == NONE or worker_at(self.s, index).heap_at == NONE:
            return False
        self.set_slots(index, 0, False)
        if worker_at(self.s, index).used == 0:
            self.forget_worker(index)
        return True

    cdef int set_slots(self, int32_t index, int64_t slots, bint connected) except -1:
        cdef Core* s = self.s
        cdef Worker* worker = worker_at(s, index)
        cdef ClusterRow* cluster = cluster_at(s, worker.cluster)
        if worker.heap_at != NONE:
            heap_remove(&cluster.workers, worker.heap_at)
            worker.heap_at = NONE
        if connected:
            heap_push(&cluster.workers, worker.used - slots, worker.order, index)
        if (cluster.slots == 0) != (cluster.slots + slots - worker.slots == 0):
            self.mark_all_stale()
        cluster.slots += slots - worker.slots
        vector(s, s.free, worker.cluster)[COUNT] += max(slots - worker.used, 0) - max(worker.slots - worker.used, 0)
        worker.slots = slots
        return 0

    @cython.final
    cdef int forget_worker(self, int32_t index) except -1:
        del self.worker_ids[self.names.workers[index]]
        pool_return(&self.s.workers, index)
        return 0


cdef void return_histograms(Core* s, int32_t* waits) noexcept:
    cdef int32_t reason
    for reason in range(REASONS):
        if waits[reason]:
            pool_return(&s.histograms, waits[reason] - 1)
            waits[reason] = 0
