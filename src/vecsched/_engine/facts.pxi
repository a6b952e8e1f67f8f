# The facts behind an explanation, which `messages.py` puts into words, and the inputs of `fits`.

@cython.auto_pickle(False)
cdef class Facts(Questions):
    def _facts_of_action(self, id):
        """Return the facts of a pending action's wait, or None if it is not pending."""
        self.prepare()
        cdef const Row* row = row_at(self.s, self.known(id))
        if row.state != PENDING:
            return None
        facts = self.facts_of(row, 0, self.run_name(row))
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
        drop_lapsed(s)
        charge_claims(s, 1)
        try:
            start = to_seconds(estimate_start(s, row, in_turn))
            why_waits(s, row, in_turn, &why)
        finally:
            charge_claims(s, -1)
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
        if why.reason == PREEMPTING:
            facts["cluster"] = self.names.clusters[claim_of(s, <int32_t>(row - row_at(s, 0))).cluster]
            facts["stopping"] = self.stopping_on(self.cluster_ids[facts["cluster"]])
            return facts
        if why.reason <= PER_RUN_CONCURRENCY:
            facts["clusters"] = [
                self.names.clusters[i] for i in q.route[:q.route_size]
                if not (shape.routing and shape.routing[i] == NONE)
                and (why.reason == INFEASIBLE or feasible_on(s, shape, row.queue, i))
            ]
            facts["healthy"] = [name for name in facts["clusters"] if cluster_at(s, self.cluster_ids[name]).healthy]
            facts["sick"] = {name: cluster_at(s, self.cluster_ids[name]).sick for name in facts["healthy"]}
            if why.reason == INFEASIBLE:
                facts["obstacles"] = {
                    name: self.obstacle(row, self.cluster_ids[name], AS_BUILT) for name in facts["clusters"][:100]
                }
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
        if not closest(s, shape, row.queue, left_of(s, row.queue), &s.usable, &choice):
            closest(s, shape, row.queue, limit_of(s, row.queue), &s.usable, &choice)
        cdef const int64_t* asked = asked_of(s, shape, choice.cluster, choice.models)
        facts["cluster"], facts["slots"] = self.names.clusters[choice.cluster], cluster_at(s, choice.cluster).slots
        facts["asked"] = {i: asked[i] for i in range(s.axes) if asked[i]}
        facts["room"] = [amount for amount in room_in_service(s, choice.cluster)[:s.axes]]
        facts["stopping"] = self.stopping_on(choice.cluster) if q.preempts else []
        if why.reason == FRAGMENTED:
            facts["fitting"] = self.pods_fitting(shape, &choice)
        elif why.reason == RESERVED and why.blocker == NONE:
            facts["lender"] = self.obstacle(row, choice.cluster, NOW)
        return facts

    cdef list stopping_on(self, int32_t cluster):
        cdef list ids = []
        cdef int32_t r = self.s.stopping_first
        while r != NONE:
            if row_at(self.s, r).cluster == cluster:
                ids.append(self.object_of(r, ID))
            r = row_at(self.s, r).next
        return sorted(ids)

    cdef object obstacle(self, const Row* row, int32_t cluster, int32_t when):
        """Say what refuses an action whose totals fit: a queue that does not lend, by name, or True for nodes."""
        cdef Core* s = self.s
        cdef const Shape* shape = shape_at(s, row.shape)
        cdef const int64_t* room = vector(s, s.free if when == NOW else s.capacity, cluster)
        cdef const int64_t* budget = left_of(s, row.queue) if when == NOW else limit_of(s, row.queue)
        cdef View view = view_of(when, row.queue)
        cdef int16_t models[MAX_SETS]
        if not fits(s, shape, cluster, room, budget, room, view_of(when, NONE), models):
            return passes(s, shape, cluster, room, budget, view_of(TOTALS_ONLY, NONE))
        cdef int32_t lender = refusing_lender(s, shape, cluster, models, &view)
        return False if lender == NONE else self.names.queues[lender]

    cdef list pods_fitting(self, const Shape* shape, const Choice* choice):
        """Count, for each pod set taken alone, the pods that have room on a node now."""
        cdef View view = view_of(NOW_WITH_SLOTS, NONE)
        cdef Packing p
        cdef int32_t i, h
        cdef int64_t pods
        cdef list counts = []
        begin_packing(self.s, &p, choice.cluster, &view)
        for i in range(shape.plan_count):
            p.plan, p.model, pods = &shape.plans[i], choice.models[i] if i < shape.sets else NONE, 0
            for h in p.cluster.hosts[:p.cluster.host_count]:
                pods += pods_on(self.s, &p, h, p.plan.count, False)
            counts.append(pods)
        return counts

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
        if why.claimant != NONE:
            return {
                "action": self.object_of(why.claimant, ID), "queue": self.names.queues[why.blocker], "shadow": None,
                "demand": (<Interned>self.interned[row_at(self.s, why.claimant).shape]).demand, "shares_budget": False,
            }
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

    def _fit_matrix(self, demands, kernel):
        """Return which demands pass on which clusters now. `kernel` settles most of that, and the gate the rest."""
        cdef Core* s = self.s
        cdef list shapes = []
        cdef int32_t shape
        self.settle()
        try:
            for demand in demands:
                shapes.append(self.shape_of(demand_from(demand.demand if isinstance(demand, Workload) else demand)))
                shape_at(s, shapes[len(shapes) - 1]).users += 1
            self.settle()
            return self.fit_shapes(shapes, kernel)
        finally:
            for shape in shapes:
                shape_at(s, shape).users -= 1

    cdef object fit_shapes(self, list shapes, kernel):
        cdef Core* s = self.s
        cdef const Shape* shape
        cdef int32_t c, at
        cdef Py_ssize_t i, column
        rows = np.array(list(self.cluster_ids.values()), np.int32)
        kinds = np.array([cluster_at(s, c).kind if cluster_at(s, c).healthy else NONE for c in rows], np.int32)
        needs = np.zeros((len(shapes), s.stride), np.int64)
        gpus, starts = np.zeros(len(shapes), np.int64), np.zeros(len(shapes), np.int64)
        cdef int64_t* need = <int64_t*>address_of(needs)
        cdef bytearray tables = bytearray()
        cdef dict seen = {}
        for i, at in enumerate(shapes):
            shape, table = shape_at(s, at), (<Interned>self.interned[at]).table
            add_total(need + i * s.stride, shape, 1)
            if table not in seen:
                seen[table] = len(tables) // sizeof(int32_t)
                tables += table
            gpus[i], starts[i] = shape.gpus[0] if shape.sets else 0, seen[table]
        matrix = kernel(needs, gpus, starts, np.frombuffer(tables, np.int32), self.layout.free[rows], kinds)
        cdef uint8_t* cell = <uint8_t*>address_of(matrix)
        cdef const int32_t* clusters = <const int32_t*>address_of(rows)
        cdef Py_ssize_t width = len(rows)
        cdef View view = view_of(NOW, NONE)
        cdef int16_t models[MAX_SETS]
        for c in range(s.axes):
            s.narrow_budget[c] = UNLIMITED
        for i, at in enumerate(shapes):
            shape = shape_at(s, at)
            for column in range(width):
                c = clusters[column]
                if cell[i * width + column] and (shape.sets > 1 or cluster_at(s, c).tracks_nodes):
                    cell[i * width + column] = fits_room(
                        s, shape, &shape.tests[EXACT], c, vector(s, s.free, c), s.narrow_budget, vector(s, s.free, c),
                        &view, models,
                    )
        return matrix
