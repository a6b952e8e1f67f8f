# Counts the actions and the pools afresh, and compares every counter in the tables with that.


cdef int _count_actions(Engine e, counts) except -1:
    """Count, by (what, whose), all that the tables count of actions."""
    cdef Core* s = e.s
    cdef const Action* action
    cdef const ActionExtra* extra
    cdef int32_t i, at
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        if action.state == UNUSED:
            continue
        expect(e.actions.find(e.actions.get(i, ID)) == i, "the index of ids")
        keys = [("actions", NONE), ("queue's actions", action.queue)]
        keys += ("cluster's actions", action.cluster), ("run's actions", action.run)
        if has_ended(action):
            counts.update(keys + [("ended", NONE)])
            continue
        keys += ("unfinished", action.queue), ("run's unfinished", action.run), ("demand's refcount", action.demand)
        keys.append(("environment's unfinished", demand_of(s, action).environment))
        if action.run == NONE:
            keys.append(("runless", action.queue))
            if is_in_flight(action) or action.flags & KEEPS_RUN:
                keys.append(("runs", action.queue))
        if action.state == PENDING:
            keys.append(("pending", action.queue))
            expect((action.flags & DEFERRED != 0) == (action.reason in (HELD, DEPENDENCY, NOT_BEFORE)), "a deferral")
            if action.flags & DEFERRED:
                keys += (REASONS[action.reason], action.queue), ("run's deferred", action.run)
        else:
            keys += ("run's in flight", action.run), ("busy", pool_of(s, action))
        if action.flags & PINNED:
            keys += ("parents", NONE), ("run's parents", action.run), ("pool's parents", pool_of(s, action))
        if action.extra != NONE:
            extra = extra_at(s, action.extra)
            keys.append(("seated", (extra.pool, extra.replica)))
            keys.append(("children", parent_of(s, action)))
            keys += ("demand's refcount", extra.next_demand), ("refcount", extra.next_queue)
            at = extra.last_dependent
            while at != NONE:
                keys.append(("unmet", dependency_at(s, at).dependent_seq))
                at = dependency_at(s, at).next
        counts.update(keys)
    return 0


cdef int _check_replicas(Core* s, int32_t pool_id, counts) except -1:
    cdef const WarmPool* pool = pool_at(s, pool_id)
    cdef const InternedEnvironment* environment = environment_at(s, pool.environment)
    cdef const Replica* replica
    cdef int32_t i, before = NONE
    found = Counter()
    for i in replicas_in(s, pool_id):
        replica = replica_at(s, i)
        expect(replica.previous == before and replica.grant <= pool.last_grant, "a pool's list of replicas")
        expect(before == NONE or replica_at(s, before).number < replica.number, "the numbers of replicas")
        expect(counts["seated", (pool_id, i)] == replica.busy <= environment.concurrency, "a replica's actions")
        is_vacant = not replica.is_closed and replica.busy < environment.concurrency
        is_idle = not replica.is_closed and replica.busy == 0 and environment.shrinks
        expect((replica.vacant_position != NONE) == is_vacant, "which replicas have a free seat")
        expect((replica.idle_position != NONE) == is_idle, "which replicas are idle")
        found.update(all=1, open=not replica.is_closed, vacant=is_vacant, idle=is_idle, busy=replica.busy)
        counts["refcount", replica.queue] += 1
        before = i
    kept = [pool.replica_count, pool.open_replicas, pool.vacant.size, pool.idle.size, pool.busy]
    expect(kept == [found[what] for what in ("all", "open", "vacant", "idle", "busy")], "a pool's replicas")
    expect(before == pool.last_replica != NONE and pool.open_replicas <= environment.most_replicas, "a pool's size")
    check_heap(&pool.vacant)
    return check_heap(&pool.idle)


cdef int _check_pools(Engine e, counts) except -1:
    cdef Core* s = e.s
    cdef const WarmPool* pool
    cdef int32_t i
    for i in e.demands.ids.values():
        counts["demand's refcount", demand_at(s, i).replica] += 1
    for i in all_pools(e):
        pool = pool_at(s, i)
        expect((pool.busy, pool.parents) == (counts["busy", i], counts["pool's parents", i]), "a pool's actions")
        expect((pool.busy == 0 and pool.open_replicas > 0) == (pool.idle_position != NONE), "a pool's timer")
        can_shrink = pool.idle.size > 0 and pool.open_replicas > environment_at(s, pool.environment).first_replicas
        expect(can_shrink == (pool.shrink_position != NONE), "when a pool shrinks")
        counts.update([("pools", pool.cluster), ("demand's refcount", pool.demand)])
        _check_replicas(s, i, counts)
    return 0


cdef int _check_runs(Engine e, counts) except -1:
    cdef const RunInQueue* run
    cdef int32_t i
    for (_, name), i in e.runs.ids.items():
        run = run_at(e.s, i)
        found = [counts[f"run's {what}", i] for what in ("actions", "unfinished", "deferred", "in flight", "parents")]
        expect([run.actions, run.unfinished, run.deferred, run.in_flight, run.parents] == found, "a run")
        expect((run.actions or run.is_open) and e.runs.names[run.sibling] == name, "which runs there are")
        expect(may_stay_in_flight(run) if run.placements else not run.in_flight, "whether a run is in flight")
        expect(is_live(run) or run.concurrency == NEVER, "a run's limit")
        counts["runs", run.queue] += run.placements > 0
        counts["refcount", run.queue] += run.is_open
    return 0


cdef int check_counts(Engine e) except -1:
    cdef Core* s = e.s
    cdef const QueueState* q
    cdef const Action* action
    cdef int32_t i
    counts = Counter([("demand's refcount", s.settings.empty_demand)])
    _count_actions(e, counts)
    _check_pools(e, counts)
    _check_runs(e, counts)
    expect(counts["actions", NONE] == s.tables.action_index.size, "the number of actions")
    expect(counts["parents", NONE] == s.timeline.parents, "the number of parents")
    ended = checked_length(s, s.timeline.ended, False)
    expect(counts["ended", NONE] == s.timeline.ended_count == ended, "the ended actions")
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        if is_unfinished(action):
            children = 0 if action.extra == NONE else extra_at(s, action.extra).children
            expect(children == counts["children", i], "a parent's children")
            expect((action.flags & PINNED != 0) == (is_in_flight(action) and children > 0), "who is a parent")
            unmet = 0 if action.extra == NONE else extra_at(s, action.extra).unmet_dependencies
            expect(unmet == counts["unmet", action.seq], "an action's dependencies")
    for i in e.demands.ids.values():
        expect(demand_at(s, i).refcount == counts["demand's refcount", i], "what refers to a demand")
    for i in e.demands.environment_ids.values():
        expect(environment_at(s, i).unfinished == counts["environment's unfinished", i], "an environment's actions")
    for i in range(s.tables.clusters.used):
        expect(cluster_at(s, i).actions == counts["cluster's actions", i], "a cluster's actions")
        expect(cluster_at(s, i).pools == counts["pools", i], "a cluster's pools")
    for i in e.fleet.queue_ids.values():
        q = queue_at(s, i)
        kept = {
            "queue's actions": q.counts.actions, "pending": pending_in(q), "unfinished": q.counts.unfinished,
            "runless": q.counts.runless, "runs": q.counts.runs, "refcount": q.counts.refcount,
            "held": q.counts.held, "dependency": q.counts.dependent, "not_before": q.counts.not_before,
        }
        expect(kept == {what: counts[what, i] for what in kept}, "a queue's counts")
    for i in e.fleet.tenant_ids.values():
        counted = quota_at(s, i).limits.unfinished, quota_at(s, i).limits.runs
        expect(counted == count_under_tenant(e, i), "a tenant's counts")
    return 0
