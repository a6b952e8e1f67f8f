# Reading the tables for `Scheduler`: statuses, counts, and the facts behind an explanation.

BUCKET_TOPS = tuple([top / 1e6 for top in BUCKET_TOPS_US[:BUCKETS - 1]] + [float("inf")])


@cython.auto_pickle(False)
cdef class Questions(Actions):
    def status(self, id):
        """Return an action's `Status`."""
        self.enter()
        return self.status_of(self.known(id))

    cdef status_of(self, int32_t r):
        cdef const Row* row = row_at(self.s, r)
        return Status(
            action=self.object_of(r, ID), state=STATES[row.state], attempt=row.attempt,
            queue=self.names.queues[row.queue],
            cluster=None if row.cluster == NONE else self.names.clusters[row.cluster],
            run=self.run_name(row), demand=self.object_of(r, DEMAND),
            submitted_at=to_seconds(row.submitted_us), placed_at=to_seconds(row.placed_us),
            started_at=to_seconds(row.started_us), ended_at=to_seconds(row.ended_us),
            reason=self.end_reason(r), data=self.object_of(r, DATA),
        )

    cdef end_reason(self, int32_t r):
        cdef const Row* row = row_at(self.s, r)
        return self.end_reasons.get(r, CAUSES[row.cause] if row.state == FAILED or row.state == TIMED_OUT else None)

    def _actions(self, queue, run, state):
        self.enter()
        cdef const Row* row
        cdef int32_t r, wanted = UNUSED if state is None else STATES.index(state)
        cdef list found = []
        for r in range(self.s.rows.used):
            row = row_at(self.s, r)
            if row.state == UNUSED or (wanted != UNUSED and row.state != wanted):
                continue
            if (queue is None or self.names.queues[row.queue] == queue) and (run is None or self.run_name(row) == run):
                found.append((row.seq, r))
        found.sort()
        return [self.status_of(r) for _, r in found]

    def _facts_of_action(self, id):
        """Return the facts of a pending action's wait, or None if it is not pending."""
        self.prepare()
        cdef Row row = row_at(self.s, self.known(id))[0]
        if row.state != PENDING:
            return None
        facts = self.facts_of(&row, 0, self.run_name(&row))
        facts["last_reason"] = REASON_NAMES[row.reason]
        if (row.seq >= self.s.seen_seq or row.flags & UNSEEN) and not row.flags & IN_BACKOFF:
            facts["reason"] = None
        return facts

    def _facts_of_demand(self, demand, queue, max_runtime):
        """Return the facts of the wait that an action would have if it were submitted now."""
        cdef Row row
        cdef str queue_name = key_from(queue, "queue")
        cdef Request request = None
        if isinstance(demand, Workload):
            max_runtime = demand.max_runtime if max_runtime is None else max_runtime
            request, demand = with_workload(None, demand), demand.demand
        demand = demand_from(demand)
        row.max_runtime_us = row.predicted_us = row.expected_us = duration_from(max_runtime, "max_runtime")
        self.prepare()
        start_row(self.s, &row, 0)
        if request is not None and request.task is not None:
            predict(&row, self.histories, request.task, demand)
        row.shape = self.shape_for(demand, request)
        row.queue, row.run = self.accepting_queue(queue_name, None, NULL), NONE
        return self.facts_of(&row, IN_TURN, None)

    cdef dict facts_of(self, const Row* row, int32_t in_turn, run):
        cdef Core* s = self.s
        cdef const QueueRow* q = queue_at(s, row.queue)
        cdef const Shape* shape = shape_at(s, row.shape)
        cdef Choice choice
        cdef Why why
        cdef int32_t i
        start = to_seconds(estimate_start(s, row, in_turn))
        why_waits(s, row, in_turn, &why)
        facts = {
            "reason": None if why.reason == NO_REASON else REASON_NAMES[why.reason],
            "demand": (<Interned>self.interned[row.shape]).demand, "queue": self.names.queues[row.queue],
            "run": run, "runs": q.runs, "run_in_flight": 0 if row.run == NONE else run_at(s, row.run).in_flight,
            "now": to_seconds(s.now_us), "since": to_seconds(row.submitted_us), "start": start,
            "max_runtime": to_seconds(row.max_runtime_us), "predicted": to_seconds(row.predicted_us),
            "attempt": row.attempt, "deadlock": why.deadlock,
            "named_clusters": (<Interned>self.interned[row.shape]).clusters,
        }
        if why.reason == BACKOFF:
            return facts
        if why.reason <= PER_RUN_CONCURRENCY:
            facts["clusters"] = [
                self.names.clusters[i] for i in q.route[:q.route_size]
                if not (shape.routing and shape.routing[i] == NONE)
                and (why.reason == INFEASIBLE or feasible_on(s, shape, row.queue, i))
            ]
            facts["healthy"] = [name for name in facts["clusters"] if cluster_at(s, self.cluster_ids[name]).healthy]
            return facts
        if why.blocker != NONE:
            facts["blocker"] = self.blocker_facts(row, &why)
        if is_warm(s, shape, row.queue):
            if why.reason != NO_REASON:
                facts.update(self.pool_facts(row, why.cluster))
            return facts
        facts["clusters"] = [self.names.clusters[i] for i in ints(&s.usable)[:s.usable.used]]
        if why.cluster != NONE:
            ints(&s.usable)[0], s.usable.used = why.cluster, 1
        if not closest(s, shape, left_of(s, row.queue), &s.usable, q.memory.cluster, &choice):
            closest(s, shape, limit_of(s, row.queue), &s.usable, q.memory.cluster, &choice)
        cdef const int64_t* asked = asked_of(s, shape, choice.cluster, choice.models)
        facts["cluster"], facts["slots"] = self.names.clusters[choice.cluster], cluster_at(s, choice.cluster).slots
        facts["asked"] = {i: asked[i] for i in range(s.axes) if asked[i]}
        return facts

    cdef dict pool_facts(self, const Row* row, int32_t cluster):
        cdef int32_t environment = shape_at(self.s, row.shape).environment
        cdef const WarmPool* pool = warm_at(self.s, env_at(self.s, environment).first_pool)
        while pool.cluster != cluster:
            pool = warm_at(self.s, pool.next)
        return {
            "cluster": self.names.clusters[cluster], "slots": cluster_at(self.s, cluster).slots,
            "pool": {"environment": self.environments[environment], "busy": pool.busy, "replicas": pool.replicas},
        }

    cdef dict blocker_facts(self, const Row* row, const Why* why):
        cdef const QueueRow* q = queue_at(self.s, why.blocker)
        cdef bint own = why.blocker == row.queue
        cdef Ask ask = ask_for(self.s, row, OTHERS)
        return {
            "action": self.object_of(q.head, ID), "queue": self.names.queues[why.blocker],
            "demand": (<Interned>self.interned[row_at(self.s, q.head).shape]).demand,
            "shadow": to_seconds(q.passing.by_us), "by_history": q.passing.by_history,
            "shares_budget": tenant_holder(self.s, &ask) == why.blocker,
            "short_of_budget": q.short_of_budget,
            "past_depth": own and q.acts == BACKFILL and is_cut_off(self.s, q, row),
            "last_run_place": own and takes_heads_place(self.s, q, row),
        }

    def _pods_that_fit(self, demand, str cluster):
        """Return (has its labels, has its model, pods that fit) for each pod set of the blueprint."""
        cdef Interned interned = self.interned[self.shape_of(demand)]
        self.settle()
        cdef Groups groups = self.groups
        cdef int32_t group, kind = cluster_at(self.s, self.cluster_ids[cluster]).kind
        cdef Pods pods
        answers = []
        for plan in interned.blueprint.pod_sets:
            pods = Pods(groups, plan)
            has_model, most = False, 0
            for group in range(groups.first[kind], groups.first[kind + 1]):
                has_model |= pods.match(group) == HAS_LABELS | HAS_MODEL
                most = max(most, pods_that_fit(groups, pods, kind, groups.model[group] if pods.needs_gpu else NONE))
            answers.append((has_labels(groups, pods, kind), has_model, most))
        return answers

    def _queue_counts(self, str name):
        self.enter()
        cdef const QueueRow* q = queue_at(self.s, self.queue_ids[name])
        return {
            "pending": q.pending, "in_flight": q.charges - q.releases, "draining": q.draining,
            "submitted": q.submitted, "rejected": q.rejected, "placed": q.charges, "released": q.releases,
            "succeeded": q.succeeded, "failed": q.failed, "cancelled": q.cancelled, "timed_out": q.timed_out,
            "runs": q.runs, "claims": q.claims,
        }

    def _cluster_counts(self, str name):
        self.enter()
        cdef const ClusterRow* cluster = cluster_at(self.s, self.cluster_ids[name])
        return {
            "in_flight": cluster.charges - cluster.releases, "healthy": cluster.healthy,
            "pools": cluster.pools, "leases": cluster.leases,
            "placed": cluster.charges, "released": cluster.releases,
            "unknown_admissions": cluster.unknown_admissions, "shadow_admissions": cluster.shadow_admissions,
        }

    def _pending_for(self, str cluster):
        """Count the pending actions of the queues that may use a cluster."""
        self.settle()
        cdef const QueueRow* q
        cdef int32_t i, wanted = self.cluster_ids[cluster]
        cdef int64_t pending = 0
        for i in range(self.s.active.used):
            q = queue_at(self.s, ints(&self.s.active)[i])
            if routes_to(q, wanted):
                pending += q.pending
        return pending

    def _waits(self, *, queue=None, cluster=None):
        """Return {reason: (waits begun, counts by bucket, total seconds)}."""
        self.enter()
        cdef Histogram* histogram
        cdef const int32_t* waits
        cdef int32_t reason
        if queue is not None:
            waits = queue_at(self.s, self.queue_ids[queue]).waits
        else:
            waits = cluster_at(self.s, self.cluster_ids[cluster]).waits
        found = {}
        for reason in range(REASONS):
            if waits[reason]:
                histogram = <Histogram*>self.s.histograms.data + waits[reason] - 1
                found[REASON_NAMES[reason]] = histogram.began, histogram.counts, histogram.total_us / 1e6
        return found

    def _ticks(self):
        self.enter()
        return self.s.ticks
