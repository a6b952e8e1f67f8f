# `validate`, for tracked nodes and for what preemption keeps.

cdef int64_t validate_bank(Core* s, int32_t h, int32_t parent) except -1:
    """Check a subtree of a bank, and return its size."""
    if h == NONE:
        return 0
    cdef const Host* host = host_at(s, h)
    cdef int64_t key, tie
    cdef int32_t before = neighbour(s, h, False)
    rank_host(host, vector(s, s.host_free, h)[GPU], vector(s, s.host_free, h)[CPU], &key, &tie)
    expect(host.parent == parent and host.model == bank_at(s, host.bank).model, "a node's place in the index")
    expect(key == host.key and tie == host.tie and not pull_host(s, h), "a node's rank")
    expect(before == NONE or fits_worse(host, host_at(s, before)), "the order of nodes")
    return 1 + validate_bank(s, host.left, h) + validate_bank(s, host.right, h)


cdef int count_spots(const Core* s, int32_t at, int64_t* users, pods) except -1:
    """Count the users of nodes, and check that there are spots for all of `pods`, or for none."""
    cdef int64_t found = 0
    while at != NONE:
        users[spot_at(s, at).host] += 1
        found, at = found + spot_at(s, at).pods, spot_at(s, at).next
    return expect(pods is None or found in (0, pods), "the pods of a gang")


cdef int sum_hosts(Leases store, int64_t* used, int64_t* pinned, int64_t* users) except -1:
    cdef Core* s = store.s
    cdef const Row* row
    cdef int32_t i, grant
    for i in range(s.rows.used):
        row = row_at(s, i)
        if in_flight(row):
            count_spots(s, row.spots, users, store.object_of(i, DEMAND).pod_count if pool_of(s, row) == NONE else None)
        if in_flight(row) and pool_of(s, row) == NONE:
            add_spots(s, used, shape_at(s, row.shape), row.spots, 1)
            add_spots(s, pinned, shape_at(s, row.shape), row.spots, -(row.flags & PINNED != 0))
    for i in all_pools(store):
        add_grants_spots(s, warm_at(s, i), used, 1)
        add_grants_spots(s, warm_at(s, i), pinned, -(warm_at(s, i).parents > 0))
        grant = warm_at(s, i).grants
        while grant != NONE:
            count_spots(s, grant_at(s, grant).spots, users, None)
            grant = grant_at(s, grant).earlier
    for i in range(s.claims.used):
        count_spots(s, claim_at(s, i).spots, users, None)
    for i in store.worker_ids.values():
        if worker_at(s, i).host != NONE:
            users[worker_at(s, i).host] += 1
    return 0


cdef int validate_hosts(Leases store) except -1:
    cdef Core* s = store.s
    cdef list keep = []
    cdef int64_t* used = zeros(keep, <int64_t>s.hosts.used * s.stride)
    cdef int64_t* pinned = zeros(keep, <int64_t>s.hosts.used * s.stride)
    cdef int64_t* users = zeros(keep, s.hosts.used)
    cdef const ClusterRow* cluster
    cdef int64_t at, banked
    cdef int32_t i, h, bank
    sum_hosts(store, used, pinned, users)
    for i in store.cluster_ids.values():
        cluster, banked, bank = cluster_at(s, i), 0, cluster_at(s, i).first_bank
        while bank != NONE:
            banked, bank = banked + validate_bank(s, bank_at(s, bank).root, NONE), bank_at(s, bank).next
        expect(banked == cluster.host_count, "the index of nodes")
        hosts = store.host_ids.get(i, {}).values()
        expect(cluster.sick == sum([not host_at(s, h).healthy for h in hosts]), "the unhealthy nodes")
        expect(cluster.tied == sum([host_at(s, h).worker != NONE for h in hosts]), "the workers of nodes")
        for h in hosts:
            expect(host_at(s, h).users == users[h] and host_at(s, h).lodgers == NONE, "who names a node")
            for at in range(<int64_t>h * s.stride, <int64_t>h * s.stride + s.axes):
                expect(s.host_free[at] == s.host_whole[at] - used[at] and not s.host_taken[at], "a node's room")
                expect(s.host_pinned[at] == pinned[at], "what parents hold of a node")
    return 0


cdef int validate_preemption(Core* s) except -1:
    cdef const Row* row
    cdef int64_t stopping = 0, preemptible = 0, claims = 0
    cdef int32_t i
    drop_lapsed(s)
    for i in range(s.rows.used):
        row = row_at(s, i)
        stopping += row.state == STOPPING
        preemptible += ASSIGNED <= row.state <= RUNNING and shape_at(s, row.shape).preemptible
        claims += row.flags & CLAIMS != 0
    for i in range(s.clusters.used):
        preemptible -= list_length(s, cluster_at(s, i).preemptible_first, cluster_at(s, i).preemptible_last, False)
    expect(preemptible == 0, "the preemptible actions")
    expect(stopping == list_length(s, s.stopping_first, s.stopping_last, False), "the stopping actions")
    return expect(claims == s.claims.used, "the claims")
