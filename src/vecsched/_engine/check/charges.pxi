# Sums the charges afresh, and compares the ledger and the workers with them.


cdef Accounts _zeroed_accounts(const Core* s, list keep) except *:
    cdef int64_t stride = s.axes.stride
    return Accounts(
        zeros(keep, s.tables.quotas.used * stride), zeros(keep, s.tables.clusters.used * stride),
        zeros(keep, s.tables.nodes.used * stride),
    )


cdef int64_t _count_assignments(const Core* s, int32_t at, int64_t* refcounts) noexcept:
    """Add a list of assignments to the reference counts of their nodes, and return how many pods they have."""
    cdef int64_t pods = 0
    while at != NONE:
        refcounts[assignment_at(s, at).node] += 1
        pods, at = pods + assignment_at(s, at).pods, assignment_at(s, at).next
    return pods


cdef int _sum_charges(Engine e, Accounts used, Accounts pinned, Accounts preemptible, int64_t* refcounts) except -1:
    cdef Core* s = e.s
    cdef const Action* action
    cdef Charge charge
    cdef int32_t i, replica_id
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        if is_in_flight(action):
            charge = charge_of_attempt(s, action)
            add_charge(s, used, &charge, 1)
            add_charge(s, pinned, &charge, action.flags & PINNED != 0)
            add_charge(s, preemptible, &charge, charge.demand.preemptible)
            pods = _count_assignments(s, action.assignments, refcounts)
            if charge.assignments != NONE:
                expect(pods == e.actions.get(i, DEMAND).pod_count, "the pods of a gang")
    for i in all_pools(e):
        for replica_id in replicas_in(s, i):
            charge = charge_of_replica(s, pool_at(s, i), replica_at(s, replica_id))
            add_charge(s, used, &charge, 1)
            add_charge(s, pinned, &charge, pool_at(s, i).parents > 0)
            pods = _count_assignments(s, charge.assignments, refcounts)
            whole = e.demands.environments[pool_at(s, i).environment].demand.pod_count
            expect(pods in (0, whole), "the pods of a replica")
    for i in range(s.reservations.nominations.used):
        _count_assignments(s, nomination_at(s, i).assignments, refcounts)
    for i in e.fleet.worker_ids.values():
        if worker_at(s, i).node != NONE:
            refcounts[worker_at(s, i).node] += 1
    return 0


cdef int _check_workers(Engine e, int64_t* free_slots) except -1:
    """Check the workers, and sum their free slots by cluster."""
    cdef Core* s = e.s
    cdef const Worker* worker
    cdef const Worker* freest
    cdef const Action* action
    cdef PendingFinalizer finalizer
    cdef int32_t i
    used, parents, slots, finalizers = Counter(), Counter(), Counter(), Counter()
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        if is_in_flight(action):
            expect((action.worker != NONE) == s.settings.use_workers, "an action's worker")
            used[action.worker] += 1
            parents[action.worker] += action.flags & PINNED != 0
    for finalizer in e.finalizers.by_order.values():
        finalizers[finalizer.cluster] += 1
        if finalizer.is_handed_out and s.settings.use_workers:
            used[e.fleet.worker_ids[finalizer.worker]] += 1
    for i in e.fleet.worker_ids.values():
        worker = worker_at(s, i)
        expect(worker.used == used[i] and (worker.used or is_connected(worker)), "a worker's slots")
        expect(worker.parents == parents[i], "a worker's parents")
        if is_connected(worker):
            freest = worker_at(s, freest_worker(s, cluster_at(s, worker.cluster)))
            expect(
                (freest.used - freest.slots, freest.order) <= (worker.used - worker.slots, worker.order),
                "the freest worker",
            )
            slots[worker.cluster] += worker.slots
            free_slots[worker.cluster] += max(worker.slots - worker.used, 0)
    for i in e.fleet.cluster_ids.values():
        check_heap(&cluster_at(s, i).workers)
        expect(cluster_at(s, i).slots == slots[i], "a cluster's slots")
        expect(cluster_at(s, i).finalizers == finalizers[i], "a cluster's finalizers")
    return 0


cdef int _check_quotas(Engine e, Accounts used, Accounts pinned) except -1:
    cdef Core* s = e.s
    cdef int32_t i, axis
    for i in e.fleet.queue_ids.values():
        expect(
            queue_at(s, i).counts.charges - queue_at(s, i).counts.releases == row_of(s, used.quotas, i)[SLOTS],
            "a queue's actions in flight",
        )
    for i in (*e.fleet.queue_ids.values(), *e.fleet.tenant_ids.values()):
        for axis in range(s.axes.count):
            expect(used_by(s, i, axis) == row_of(s, used.quotas, i)[axis], "a quota")
            expect(row_of(s, s.ledger.quota_nominated, i)[axis] == 0, "what nominations are charged")
            expect(
                row_of(s, s.ledger.quota_pinned, i)[axis] == row_of(s, pinned.quotas, i)[axis],
                "what parents hold of a quota",
            )
    return 0


cdef int _check_cluster(Core* s, int32_t cluster, Accounts used, Accounts pinned, int64_t free_slots) except -1:
    cdef const ClusterState* c = cluster_at(s, cluster)
    cdef const int64_t* charged = row_of(s, used.clusters, cluster)
    cdef int64_t available
    cdef int32_t axis
    expect(c.charges - c.releases == charged[SLOTS], "a cluster's actions in flight")
    for axis in range(s.axes.count):
        available = capacity_of(s, cluster)[axis] - row_of(s, s.ledger.external, cluster)[axis] - charged[axis]
        if axis == SLOTS and s.settings.use_workers:
            available = free_slots
        expect(available_on(s, cluster)[axis] == available, "what a cluster has available")
        expect(
            row_of(s, s.ledger.pinned, cluster)[axis] == row_of(s, pinned.clusters, cluster)[axis],
            "what parents hold of a cluster",
        )
    return 0


cdef int _check_nodes(
    Engine e, int32_t cluster, Accounts used, Accounts pinned, Accounts preemptible, const int64_t* refcounts
) except -1:
    cdef Core* s = e.s
    cdef const ClusterState* c = cluster_at(s, cluster)
    cdef int64_t at
    cdef int32_t i
    node_ids = e.fleet.node_ids.get(cluster, {}).values()
    expect(c.unhealthy_nodes == sum([not node_at(s, i).healthy for i in node_ids]), "the unhealthy nodes")
    expect(c.node_workers == sum([node_at(s, i).worker != NONE for i in node_ids]), "the workers of nodes")
    for i in node_ids:
        expect(node_at(s, i).refcount == refcounts[i] and node_at(s, i).first_victim == NONE, "what refers to a node")
        for at in range(<int64_t>i * s.axes.stride, <int64_t>i * s.axes.stride + s.axes.count):
            expect(s.ledger.node_available[at] == s.ledger.node_allocatable[at] - used.nodes[at], "a node's amounts")
            expect(s.ledger.node_pinned[at] == pinned.nodes[at], "what parents hold of a node")
            expect(s.ledger.node_preemptible[at] == preemptible.nodes[at], "the preemptible work on a node")
            expect(s.packer.node_taken[at] == 0 and s.scratch.node_needed[at] == 0, "a buffer that must be zero")
    return 0


cdef int check_charges(Engine e) except -1:
    cdef list keep = []
    cdef Accounts used = _zeroed_accounts(e.s, keep), pinned = _zeroed_accounts(e.s, keep)
    cdef Accounts preemptible = _zeroed_accounts(e.s, keep)
    cdef int64_t* refcounts = zeros(keep, e.s.tables.nodes.used)
    cdef int64_t* free_slots = zeros(keep, e.s.tables.clusters.used)
    cdef int32_t cluster
    _sum_charges(e, used, pinned, preemptible, refcounts)
    _check_workers(e, free_slots)
    _check_quotas(e, used, pinned)
    for cluster in e.fleet.cluster_ids.values():
        _check_cluster(e.s, cluster, used, pinned, free_slots[cluster])
        _check_nodes(e, cluster, used, pinned, preemptible, refcounts)
    return 0
