# Setting up a `Core`, and freeing what it owns.

cdef int _open_slab(Core* s, Slab* slab, size_t item_size) except -1:
    assert s.buffers.slab_count < MAX_BUFFERS
    slab[0] = empty_slab(item_size)
    s.buffers.slabs[s.buffers.slab_count] = slab
    s.buffers.slab_count += 1
    return 0


cdef int _open_heap(Core* s, Heap* heap, Slab* owner=NULL, size_t position_offset=0) except -1:
    assert s.buffers.heap_count < MAX_BUFFERS
    heap[0] = Heap(NULL, 0, 0, owner, position_offset)
    s.buffers.heaps[s.buffers.heap_count] = heap
    s.buffers.heap_count += 1
    return 0


cdef int _open_tables(Core* s) except -1:
    _open_slab(s, &s.tables.actions, sizeof(Action))
    _open_slab(s, &s.tables.extras, sizeof(ActionExtra))
    _open_slab(s, &s.tables.demands, sizeof(InternedDemand))
    _open_slab(s, &s.tables.aliases, sizeof(DemandAlias))
    _open_slab(s, &s.tables.runs, sizeof(RunInQueue))
    _open_slab(s, &s.tables.classes, sizeof(PendingClass))
    _open_slab(s, &s.tables.treap_nodes, sizeof(TreapNode))
    _open_slab(s, &s.tables.index_entries, sizeof(IndexEntry))
    _open_slab(s, &s.tables.dependencies, sizeof(Dependency))
    _open_slab(s, &s.tables.assignments, sizeof(PodAssignment))
    _open_slab(s, &s.tables.queues, sizeof(QueueState))
    _open_slab(s, &s.tables.quotas, sizeof(QuotaNode))
    _open_slab(s, &s.tables.lending_groups, sizeof(LendingGroup))
    _open_slab(s, &s.tables.histograms, sizeof(WaitHistogram))
    _open_slab(s, &s.tables.clusters, sizeof(ClusterState))
    _open_slab(s, &s.tables.workers, sizeof(Worker))
    _open_slab(s, &s.tables.nodes, sizeof(Node))
    _open_slab(s, &s.tables.node_indexes, sizeof(NodeIndex))
    _open_slab(s, &s.tables.environments, sizeof(InternedEnvironment))
    _open_slab(s, &s.tables.pools, sizeof(WarmPool))
    _open_slab(s, &s.tables.replicas, sizeof(Replica))
    index_resize(&s.tables.action_index, 16)
    return index_resize(&s.tables.alias_index, 16)


cdef int _open_timeline(Core* s) except -1:
    cdef Action action
    cdef WarmPool pool
    cdef Slab* actions = &s.tables.actions
    _open_heap(s, &s.timeline.limits, actions, <char*>&action.end_position - <char*>&action)
    _open_heap(s, &s.timeline.limits_of_predicted, actions, <char*>&action.end_position - <char*>&action)
    _open_heap(s, &s.timeline.predicted_ends, actions, <char*>&action.predicted_position - <char*>&action)
    _open_heap(s, &s.timeline.timers, actions, <char*>&action.timer_position - <char*>&action)
    _open_heap(s, &s.timeline.idle_pools, &s.tables.pools, <char*>&pool.idle_position - <char*>&pool)
    _open_heap(s, &s.timeline.shrinking_pools, &s.tables.pools, <char*>&pool.shrink_position - <char*>&pool)
    s.timeline.lowest_preemptible_priority = NEVER
    s.timeline.stopping = s.timeline.ended = ActionList(NONE, NONE)
    return 0


cdef int _open_scratch(Core* s) except -1:
    _open_slab(s, &s.scratch.placed_pods, sizeof(PodAssignment))
    _open_slab(s, &s.scratch.planned_pods, sizeof(PodAssignment))
    _open_slab(s, &s.scratch.head_clusters, sizeof(int32_t))
    _open_slab(s, &s.scratch.blocked_clusters, sizeof(int32_t))
    _open_slab(s, &s.scratch.explained_clusters, sizeof(int32_t))
    _open_slab(s, &s.scratch.replica_pods, sizeof(PodAssignment))
    _open_slab(s, &s.scratch.copied_pods, sizeof(PodAssignment))
    _open_slab(s, &s.scratch.predicate_table, sizeof(int32_t))
    _open_slab(s, &s.scratch.infeasible_classes, sizeof(int32_t))
    _open_slab(s, &s.scratch.refused_heads, sizeof(int32_t))
    _open_slab(s, &s.scratch.hopeful_nodes, sizeof(int32_t))
    _open_slab(s, &s.scratch.later_head_clusters, sizeof(int32_t))
    _open_slab(s, &s.scratch.contested, sizeof(AxisSet))
    _open_slab(s, &s.scratch.ranked_victims, sizeof(Victim))
    _open_slab(s, &s.scratch.victims, sizeof(Victim))
    _open_slab(s, &s.scratch.chosen, sizeof(int32_t))
    _open_slab(s, &s.scratch.ruled_out_nodes, sizeof(int32_t))
    _open_slab(s, &s.scratch.lending_pods, sizeof(PodAssignment))
    _open_slab(s, &s.scratch.node_amounts, sizeof(AmountCount))
    _open_slab(s, &s.scratch.amounts_left, sizeof(AmountCount))
    _open_slab(s, &s.scratch.unlent_pieces, sizeof(AmountCount))
    _open_heap(s, &s.scratch.ends_to_visit)
    _open_slab(s, &s.scratch.victims_on_nodes, sizeof(VictimOnNode))
    _open_slab(s, &s.scratch.best_victims, sizeof(Victim))
    _open_slab(s, &s.scratch.actions_to_classify, sizeof(OrderedAction))
    _open_slab(s, &s.scratch.forecast_order, sizeof(OrderedAction))
    _open_slab(s, &s.scratch.forecast_actions, sizeof(int32_t))
    return _open_heap(s, &s.scratch.actions_to_fail)


cdef int _open_forecast(Core* s) except -1:
    _open_slab(s, &s.forecast.work, sizeof(ForecastWork))
    _open_slab(s, &s.forecast.models, sizeof(int16_t))
    _open_slab(s, &s.forecast.demands, sizeof(ForecastDemand))
    _open_slab(s, &s.forecast.candidates, sizeof(int32_t))
    _open_slab(s, &s.forecast.assumed_ended, sizeof(Entry))
    _open_heap(s, &s.forecast.ends)
    return _open_heap(s, &s.forecast.assumed_ends)


cdef int open_core(Core* s) except -1:
    """Set up a `Core` that is filled with zeros."""
    _open_tables(s)
    _open_timeline(s)
    _open_scratch(s)
    _open_forecast(s)
    s.clock.now_us = NO_TIME

    _open_slab(s, &s.pending.active_queues, sizeof(int32_t))
    _open_slab(s, &s.pending.newly_classified, sizeof(int32_t))
    index_resize(&s.pending.class_index, 16)
    s.pending.returning = ActionList(NONE, NONE)

    _open_slab(s, &s.outbox.placed, sizeof(int32_t))
    _open_slab(s, &s.outbox.ended, sizeof(int32_t))
    _open_slab(s, &s.outbox.stops, sizeof(int32_t))
    _open_slab(s, &s.outbox.released, sizeof(GivenUp))
    _open_slab(s, &s.outbox.shrunk, sizeof(GivenUp))

    _open_slab(s, &s.reservations.shared, sizeof(SharedReservation))
    _open_slab(s, &s.reservations.on_nodes, sizeof(NodeReservation))
    _open_slab(s, &s.reservations.nominations, sizeof(Nomination))
    _open_slab(s, &s.reservations.overdue_queues, sizeof(int32_t))
    _open_slab(s, &s.reservations.vectors, sizeof(int64_t))

    _open_heap(s, &s.tick.by_priority)
    _open_heap(s, &s.tick.joining_tenants)
    _open_slab(s, &s.tick.turns.matches, sizeof(int128_t))
    _open_slab(s, &s.tick.turns.ids, sizeof(int32_t))

    _open_slab(s, &s.dirty.actions, sizeof(int32_t))
    _open_slab(s, &s.dirty.quotas, sizeof(int32_t))

    _open_slab(s, &s.cluster_index.blocks, sizeof(int64_t))
    _open_slab(s, &s.cluster_index.by_ordinal, sizeof(int32_t))

    _open_slab(s, &s.packer.trial, sizeof(PodAssignment))
    _open_slab(s, &s.packer.candidates, sizeof(NodeCandidate))
    _open_slab(s, &s.packer.label_counts, sizeof(int64_t))
    _open_slab(s, &s.packer.value_numbers, sizeof(int64_t))
    _open_slab(s, &s.packer.value_counts, sizeof(ValueCounts))
    _open_slab(s, &s.packer.domains, sizeof(NodeCandidate))
    s.packer.failed_cluster = NONE

    _open_slab(s, &s.node_log.ring, sizeof(int32_t))
    _open_slab(s, &s.lending.totals, sizeof(LendingTotal))
    _open_slab(s, &s.lending.shares, sizeof(LendingShare))
    _open_heap(s, &s.caches.soonest_nodes)
    _open_heap(s, &s.caches.ends_on_node)

    _open_heap(s, &s.projection.frontier)
    _open_slab(s, &s.projection.available, sizeof(int64_t))
    _open_slab(s, &s.projection.base, sizeof(int64_t))
    _open_slab(s, &s.projection.changed_quotas, sizeof(int32_t))
    _open_slab(s, &s.projection.changed_nodes, sizeof(int32_t))
    return _open_slab(s, &s.projection.pod_counts, sizeof(int64_t))


cdef int bind_matrices(Core* s, object layout) except -1:
    """Point the sections at a `Layout`'s matrices. This must be repeated whenever those grow."""
    s.ledger.quota = <int64_t*>address_of(layout.quota)
    s.ledger.quota_remaining = <int64_t*>address_of(layout.quota_remaining)
    s.ledger.quota_pinned = <int64_t*>address_of(layout.quota_pinned)
    s.ledger.quota_nominated = <int64_t*>address_of(layout.quota_nominated)
    s.ledger.capacity = <int64_t*>address_of(layout.capacity)
    s.ledger.external = <int64_t*>address_of(layout.external)
    s.ledger.available = <int64_t*>address_of(layout.available)
    s.ledger.pinned = <int64_t*>address_of(layout.pinned)
    s.ledger.node_capacity = <int64_t*>address_of(layout.node_capacity)
    s.ledger.node_allocatable = <int64_t*>address_of(layout.node_allocatable)
    s.ledger.node_available = <int64_t*>address_of(layout.node_available)
    s.ledger.node_pinned = <int64_t*>address_of(layout.node_pinned)
    s.ledger.node_preemptible = <int64_t*>address_of(layout.node_preemptible)
    s.projection.leaving = <int64_t*>address_of(layout.leaving)
    s.projection.node_freed = <int64_t*>address_of(layout.node_freed)
    s.packer.node_taken = <int64_t*>address_of(layout.node_taken)
    s.scratch.node_needed = <int64_t*>address_of(layout.node_needed)
    return 0


cdef int size_buffers_for_fleet(Core* s, int64_t group_count) except -1:
    """Size the buffers that searches fill, since a search cannot raise MemoryError. So do the next three."""
    slab_ensure(&s.packer.candidates, s.tables.nodes.used)
    slab_ensure(&s.projection.changed_nodes, s.tables.nodes.used)
    slab_ensure(&s.scratch.node_amounts, s.tables.nodes.used + 1)
    slab_ensure(&s.scratch.amounts_left, s.tables.nodes.used + 1)
    slab_ensure(&s.packer.label_counts, group_count)
    slab_ensure(&s.packer.value_numbers, group_count + 1)
    heap_ensure(&s.caches.soonest_nodes, s.tables.nodes.used + 2)
    while s.node_log.mask < max(s.tables.nodes.used, 1023):
        s.node_log.mask = 2 * s.node_log.mask + 1
    slab_ensure(&s.node_log.ring, s.node_log.mask + 1)
    slab_ensure(&s.packer.domains, group_count)
    return slab_ensure(&s.projection.pod_counts, <int64_t>s.tables.clusters.used * MAX_POD_SETS)


cdef int size_buffers_for_quotas(Core* s) except -1:
    slab_ensure(&s.projection.changed_quotas, s.tables.quotas.used)
    return slab_ensure(&s.scratch.unlent_pieces, s.tables.quotas.used + 2)


cdef int size_buffers_for_node(Core* s, int32_t work_count) except -1 nogil:
    return heap_ensure(&s.caches.ends_on_node, work_count)


cdef int size_buffers_for_demand(Core* s, int64_t pod_count) except -1:
    slab_ensure(&s.packer.trial, pod_count)
    slab_ensure(&s.scratch.placed_pods, pod_count)
    slab_ensure(&s.scratch.lending_pods, pod_count)
    return slab_ensure(&s.scratch.planned_pods, pod_count)


cdef int size_buffers_for_search(Core* s, int64_t assignment_count, int64_t counter_count) except -1:
    slab_ensure(&s.packer.trial, assignment_count)
    return slab_ensure(&s.packer.value_counts, counter_count)


cdef void close_queue(QueueState* q, QuotaNode* quota) noexcept:
    """Free what a queue or a tenant owns, except its later heads, to which reservations may still point."""
    free(quota.entrants.entries)
    slab_close(&q.backfill.next_in_class)
    slab_close(&q.estimates.starts)
    free(quota.ends[0].in_order.entries)
    free(quota.ends[1].in_order.entries)
    free(q.head.cached_shadow)


cdef void _free_later_heads(Head* head) noexcept:
    cdef Head* next
    while head:
        next = head.next
        free(head.cached_shadow)
        free(head)
        head = next


cdef void close_cluster(ClusterState* c) noexcept:
    free(c.workers.entries)
    free(c.freest_workers.matches)


cdef void close_pool(WarmPool* pool) noexcept nogil:
    """Free what a pool owns, unless that has been done, and mark it as unused."""
    if pool.environment != NONE:
        free(pool.vacant.entries)
        free(pool.idle.entries)
        pool.environment = NONE


cdef void drop_views(Core* s) noexcept nogil:
    cdef int32_t at
    for at in range(VIEW_BUCKETS if s.caches.view_count else 0):
        free(s.caches.views[at])
        s.caches.views[at] = NULL
    s.caches.view_count, s.caches.view_bytes, s.caches.views_epoch = 0, 0, s.timeline.fleet_epoch


cdef void drop_amount_views(Core* s) noexcept nogil:
    cdef int64_t at
    for at in range(s.caches.amount_view_count):
        free(s.caches.amount_views[at].by_node)
    free(s.caches.amount_views)
    s.caches.amount_views, s.caches.amount_view_count = NULL, 0


cdef void close_core(Core* s) noexcept:
    """Free all that a `Core` owns, and fill it with zeros."""
    cdef int32_t i
    for i in range(s.tables.actions.used):
        free(action_at(s, i).models)
    for i in range(s.tables.queues.used):
        close_queue(queue_at(s, i), quota_at(s, i))
        _free_later_heads(queue_at(s, i).head.next)
    for i in range(s.tables.clusters.used):
        close_cluster(cluster_at(s, i))
    for i in range(s.tables.pools.used):
        close_pool(pool_at(s, i))
    for i in range(s.tables.nodes.used):
        free(node_at(s, i).work)
    drop_views(s)
    drop_amount_views(s)
    free(s.caches.views)
    free(s.caches.empty_fits)
    free(s.caches.failed_packings)
    for i in range(s.buffers.slab_count):
        slab_close(s.buffers.slabs[i])
    for i in range(s.buffers.heap_count):
        free(s.buffers.heaps[i].entries)
    free(s.tables.action_index.buckets)
    free(s.tables.alias_index.buckets)
    free(s.pending.class_index.buckets)
    memset(s, 0, sizeof(Core))
