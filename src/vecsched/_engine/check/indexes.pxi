# Checks the structures that exist for speed: the indexes of nodes and clusters, the heaps, and the classes.


cdef int64_t _check_node_subtree(Core* s, int32_t node_id, int32_t parent) except -1:
    """Check a subtree of an index of nodes, and return its size."""
    if node_id == NONE:
        return 0
    cdef const Node* node = node_at(s, node_id)
    cdef const int64_t* available = available_on_node(s, node_id)
    cdef int64_t key, tiebreak
    cdef int32_t before = neighbour_of(s, node_id, False)
    best_fit_key(node, available[GPU], available[CPU], &key, &tiebreak)
    expect(node.parent == parent and node.model == node_index_at(s, node.node_index).model, "a node's place")
    expect(key == node.key and tiebreak == node.tiebreak and not update_node_maxima(s, node_id), "a node's rank")
    expect(before == NONE or fits_worse(node, node_at(s, before)), "the order of nodes")
    return 1 + _check_node_subtree(s, node.left, node_id) + _check_node_subtree(s, node.right, node_id)


cdef int check_node_indexes(Core* s, const ClusterState* c) except -1:
    cdef int64_t indexed = 0
    cdef int32_t at = c.first_node_index
    while at != NONE:
        indexed += _check_node_subtree(s, node_index_at(s, at).root, NONE)
        at = node_index_at(s, at).next
    return expect(indexed == c.node_count, "the index of nodes")


cdef inline int64_t _key_at(const Heap* heap, int32_t at) noexcept:
    return NEVER if at == NONE else heap.entries[at].key


cdef int check_timeline(Core* s) except -1:
    cdef const Timeline* timeline = &s.timeline
    cdef const Action* action
    cdef const Heap* heap
    cdef int32_t i
    cdef int64_t ends = 0, predicted = 0, timers = 0
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        if action.state == UNUSED:
            continue
        expect(_key_at(&timeline.timers, action.timer_position) == due_time(s, action), "an action's timer")
        heap = &timeline.limits if action.predicted_position == NONE else &timeline.limits_of_predicted
        expect(
            _key_at(heap, action.end_position)
            == (later_by(action.placed_us, action.max_runtime_us) if is_in_flight(action) else NEVER),
            "an expected end",
        )
        timers += action.timer_position != NONE
        ends += action.end_position != NONE
        predicted += action.predicted_position != NONE
    expect(ends == timeline.limits.size + timeline.limits_of_predicted.size, "the expected ends")
    expect(predicted == timeline.predicted_ends.size and timers == timeline.timers.size, "the predictions and timers")
    check_heap(&timeline.limits)
    check_heap(&timeline.limits_of_predicted)
    check_heap(&timeline.predicted_ends)
    check_heap(&timeline.idle_pools)
    check_heap(&timeline.shrinking_pools)
    return check_heap(&timeline.timers)


cdef int check_preemption(Core* s) except -1:
    cdef const Action* action
    cdef int64_t stopping = 0, preemptible = 0, nominated = 0
    cdef int32_t i
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        stopping += action.state == STOPPING
        if action.state in (ASSIGNED, RUNNING) and demand_of(s, action).preemptible:
            preemptible += 1
            expect(queue_at(s, action.queue).counts.lowest_victim_priority <= action.priority, "the lowest victim")
        nominated += action.flags & NOMINATED != 0
    for i in range(s.tables.clusters.used):
        preemptible -= checked_length(s, cluster_at(s, i).preemptible, False)
    expect(preemptible == 0, "the preemptible actions")
    expect(stopping == checked_length(s, s.timeline.stopping, False), "the stopping actions")
    by_queue = Counter([
        action_at(s, i).queue for i in range(s.tables.actions.used)
        if is_in_flight(action_at(s, i)) and demand_of(s, action_at(s, i)).preemptible
    ])
    for i in range(s.tables.queues.used):
        expect(queue_at(s, i).counts.preemptible == by_queue[i], "a queue's preemptible actions")
    lowest = min([queue_at(s, i).config.priority for i in by_queue], default=NEVER)
    expect(s.timeline.lowest_preemptible_priority in (NO_TIME, lowest), "the lowest priority of preemptible work")
    return expect(nominated == s.reservations.nominations.used, "the nominations")


cdef int check_cluster_index(Core* s) except -1:
    cdef int32_t cluster, level, axis
    cdef const int64_t* lane
    for cluster in ints(&s.cluster_index.by_ordinal)[:s.cluster_index.by_ordinal.used]:
        for level in range(s.cluster_index.levels):
            lane = lane_above(s, level, cluster_at(s, cluster).leaf)
            expect(lane[0] >= cluster_key(s, cluster, True), "a cluster's rank in the index")
            for axis in range(s.axes.count):
                expect(lane[LANES * (axis + 1)] >= available_on(s, cluster)[axis], "a bound in the index of clusters")
    return 0


cdef list _indexed_actions(const Core* s, int32_t entry):
    if entry == NONE:
        return []
    cdef const IndexEntry* found = index_entry_at(s, entry)
    return [*_indexed_actions(s, found.left), found.action, *_indexed_actions(s, found.right)]


cdef int64_t _check_class(Core* s, int32_t queue, int32_t node_id, int32_t tree) except -1:
    """Check a class and its node in one treap, and return its length."""
    cdef TreapNode node = treap_node_at(s, node_id)[0]
    cdef const PendingClass* group = class_at(s, node.class_id)
    cdef const Action* action
    cdef PendingClass key
    cdef int32_t action_id = group.actions.first
    expect(0 < checked_length(s, group.actions, True) == group.length, "a class's length")
    cdef OrderKey order = key_in_tree(s, action_at(s, action_id), tree)
    expect(group.treap_nodes[tree] == node_id, "a class's node")
    expect(memcmp(&node.key, &order, sizeof(OrderKey)) == 0, "a class's key")
    expect(group.inadmissible_reason == inadmissible_reason(s, demand_at(s, group.demand), queue), "a class's reason")
    expect(group.is_warm == is_warm(s, demand_at(s, group.demand), queue), "a class's lane")
    expect(node.measures[ELIGIBILITY] == eligibility_of(s, group, tree), "a class's eligibility")
    update_extremes(s, &node)
    expect(memcmp(node.least, treap_node_at(s, node_id).least, sizeof(node.least)) == 0, "a treap's minima")
    expect(memcmp(node.most, treap_node_at(s, node_id).most, sizeof(node.most)) == 0, "a treap's maxima")
    indexed = []
    while action_id != NONE:
        action = action_at(s, action_id)
        indexed += [action_id] * is_indexed(action)
        class_key_of(s, action, &key)
        expect(action.state == PENDING and action.queue == queue and action.class_id == node.class_id, "a class")
        expect(has_class_key(group, &key), "a class's actions")
        action_id = action.next
    expect(indexed == _indexed_actions(s, group.index_root), "a class's index")
    return group.length


cdef list _class_lengths(Core* s, int32_t queue, int32_t tree, int32_t root, OrderKey after, OrderKey before):
    """Check a subtree of classes, whose keys must lie between two others, and return their lengths."""
    if root == NONE:
        return []
    cdef const TreapNode* node = treap_node_at(s, root)
    expect(goes_before(after, node.key) and goes_before(node.key, before), "a treap's order")
    return [
        *_class_lengths(s, queue, tree, node.left, after, node.key),
        _check_class(s, queue, root, tree),
        *_class_lengths(s, queue, tree, node.right, node.key, before),
    ]


cdef list _check_treap(Core* s, int32_t queue, int32_t tree):
    return _class_lengths(s, queue, tree, queue_at(s, queue).backlog.trees[tree], before_all(), after_all())


cdef int check_backlogs(Core* s) except -1:
    cdef const QueueState* q
    cdef const Head* head
    cdef int32_t queue, i, active = 0
    cdef int64_t classes = 0
    unlisted = Counter([
        action_at(s, i).queue for i in range(s.tables.actions.used)
        if action_at(s, i).state == PENDING and action_at(s, i).flags & (IN_BACKOFF | NOMINATED)
        and not action_at(s, i).flags & DEFERRED
    ])
    for queue in range(s.tables.queues.used):
        q = queue_at(s, queue)
        active += q.backlog.is_active
        expect(q.backlog.is_active or not q.backlog.size, "the active queues")
        head = &q.head
        while head:
            if head.action != NONE:
                expect(action_at(s, head.action).class_id != NONE, "whether a head waits in a class")
                expect(action_at(s, head.action).queue == queue and find_head(s, queue, head.action) == head, "a head")
            head = head.next
        lengths, fresh = _check_treap(s, queue, IN_ORDER), checked_length(s, q.backlog.fresh, True)
        classes += len(lengths)
        expect(fresh + sum(lengths) + unlisted[queue] == q.backlog.size, "where a queue's actions wait")
        by_estimate = _check_treap(s, queue, BY_ESTIMATE)
        expect(sum(by_estimate) == (sum(lengths) if q.backlog.estimate_kind else 0), "the classes by estimate")
        _check_treap(s, queue, WARM)
    expect(active == s.pending.active_queues.used, "the active queues")
    return expect(classes == s.pending.class_index.size, "the index of classes")
