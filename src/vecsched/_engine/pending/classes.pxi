# Equivalence classes of pending actions, as in Borg (Verma and others, 2015).
#
# Actions that the gate cannot tell apart start or fail together, so a tick considers only the first of each class.
# Invariant: a class is never empty, its actions are in the queue's order, and it has a node in each of its queue's
# treaps that applies to it, keyed by its first action.

cdef inline int64_t eligibility_of(const Core* s, const PendingClass* group, int32_t tree) noexcept nogil:
    if group.inadmissible_reason != NO_REASON or group.is_warm != (tree == WARM):
        return INELIGIBLE
    return eligibility_of_run(s, queue_at(s, group.queue), group.run)


cdef inline void _assess_class(Core* s, PendingClass* group) noexcept nogil:
    group.is_warm = is_warm(s, demand_at(s, group.demand), group.queue)
    group.inadmissible_reason = inadmissible_reason(s, demand_at(s, group.demand), group.queue)
    queue_at(s, group.queue).backlog.has_infeasible |= group.inadmissible_reason == INFEASIBLE


cdef inline int32_t* _first_in_list(const Core* s, const PendingClass* group, int32_t which) noexcept nogil:
    """Return where the list of the class's run, or of its environment, starts. Return NULL if it has none."""
    if which == OF_RUN:
        return NULL if group.run in (NONE, KEPT_RUN) else &run_at(s, group.run).first_class
    cdef int32_t environment = demand_at(s, group.demand).environment
    return NULL if environment == NONE else &environment_at(s, environment).first_class


cdef inline bint _belongs_in(const Core* s, const PendingClass* group, int32_t tree) noexcept nogil:
    if tree == BY_ESTIMATE:
        return queue_at(s, group.queue).backlog.estimate_kind != NO_ESTIMATE
    return tree == IN_ORDER or demand_at(s, group.demand).environment != NONE


cdef int32_t _open_class(Core* s, const PendingClass* key) except -1 nogil:
    cdef int32_t tree, which, class_id = slab_alloc(&s.tables.classes)
    cdef PendingClass* group = class_at(s, class_id)
    cdef int32_t* first
    cdef TreapNode* node
    group[0] = key[0]
    index_add(&s.pending.class_index, group.hash, class_id)
    group.actions, group.index_root = ActionList(NONE, NONE), NONE
    group.reason_tick = group.length = 0
    _assess_class(s, group)
    for which in range(CLASS_LIST_COUNT):
        first = _first_in_list(s, group, which)
        if first:
            group.links[which] = ClassLinks(first[0], NONE)
            if first[0] != NONE:
                class_at(s, first[0]).links[which].previous = class_id
            first[0] = class_id
    for tree in range(TREE_COUNT):
        group.treap_nodes[tree] = NONE
        if _belongs_in(s, group, tree):
            group.treap_nodes[tree] = slab_alloc(&s.tables.treap_nodes)
            node = treap_node_at(s, group.treap_nodes[tree])
            node.class_id = class_id
            memcpy(node.measures, active_predicate(s, demand_at(s, group.demand)).minimum, FIXED_AXES * sizeof(int64_t))
            node.measures[ELIGIBILITY] = eligibility_of(s, group, tree)
    return class_id


cdef void _close_class(Core* s, int32_t class_id) noexcept nogil:
    cdef PendingClass* group = class_at(s, class_id)
    cdef int32_t* first
    cdef ClassLinks links
    cdef int32_t which, tree
    for which in range(CLASS_LIST_COUNT):
        first = _first_in_list(s, group, which)
        if first:
            links = group.links[which]
            (first if links.previous == NONE else &class_at(s, links.previous).links[which].next)[0] = links.next
            if links.next != NONE:
                class_at(s, links.next).links[which].previous = links.previous
    for tree in range(TREE_COUNT):
        if group.treap_nodes[tree] != NONE:
            slab_free(&s.tables.treap_nodes, group.treap_nodes[tree])
    index_remove(&s.pending.class_index, group.hash, class_id)
    slab_free(&s.tables.classes, class_id)


cdef inline void class_key_of(const Core* s, const Action* action, PendingClass* key) noexcept nogil:
    """Fill in the fields that tell classes apart."""
    key.queue, key.demand = action.queue, action.demand
    key.run = run_of(action) if queue_at(s, action.queue).backlog.by_run or has_own_limit(s, action.run) else NONE
    key.parent_seq = NONE if action.extra == NONE else extra_at(s, action.extra).parent_seq
    key.estimate_us = estimate_of(s, action)
    key.hash = mix(
        mix(mix(key.queue) ^ (<uint64_t>key.demand << 20)) ^ (<uint64_t>(key.run + 2) << 20)
        ^ mix(<uint64_t>key.parent_seq) ^ (<uint64_t>mix(key.estimate_us) << 8)
    )


cdef inline bint has_class_key(const PendingClass* group, const PendingClass* key) noexcept nogil:
    return (
        group.queue == key.queue and group.demand == key.demand and group.run == key.run
        and group.parent_seq == key.parent_seq and group.estimate_us == key.estimate_us
    )


cdef int32_t _class_for(Core* s, const Action* action) except -1 nogil:
    """Return an action's class. A new one is empty, and not yet in any treap."""
    cdef PendingClass key
    class_key_of(s, action, &key)
    cdef uint32_t at = key.hash
    cdef int32_t found = index_match(&s.pending.class_index, key.hash, &at)
    while found != NONE and not has_class_key(class_at(s, found), &key):
        found = index_match(&s.pending.class_index, key.hash, &at)
    return _open_class(s, &key) if found == NONE else found


cdef inline OrderKey key_in_tree(const Core* s, const Action* action, int32_t tree) noexcept nogil:
    return candidate_order(s, action) if tree == BY_ESTIMATE else queue_order(action)


cdef void _rekey_class(Core* s, const PendingClass* group, bint is_in_treaps) noexcept nogil:
    """Give a class its place in the treaps, after its first action has changed."""
    cdef int32_t* roots = queue_at(s, group.queue).backlog.trees
    cdef int32_t tree, node_id
    for tree in range(TREE_COUNT):
        node_id = group.treap_nodes[tree]
        if node_id == NONE:
            continue
        if is_in_treaps:
            roots[tree] = treap_remove(s, roots[tree], node_id)
        if group.actions.first != NONE:
            treap_node_at(s, node_id).key = key_in_tree(s, action_at(s, group.actions.first), tree)
            roots[tree] = treap_insert(s, roots[tree], node_id)


cdef int add_to_class(Core* s, int32_t action_id) except -1 nogil:
    cdef Action* action = action_at(s, action_id)
    action.class_id = _class_for(s, action)
    cdef PendingClass* group = class_at(s, action.class_id)
    list_insert(s, &group.actions, last_ahead_of(s, group, action), action_id)
    if is_indexed(action):
        add_to_index(s, group, action_id)
    group.length += 1
    if group.actions.first == action_id:
        _rekey_class(s, group, action.next != NONE)
    return 0


cdef void remove_from_class(Core* s, int32_t action_id) noexcept nogil:
    cdef Action* action = action_at(s, action_id)
    cdef PendingClass* group = class_at(s, action.class_id)
    list_remove(s, &group.actions, action)
    group.length -= 1
    if is_indexed(action):
        remove_from_index(s, group, action_id)
    if action.previous == NONE:
        _rekey_class(s, group, True)
    if group.actions.first == NONE:
        _close_class(s, action.class_id)
    action.class_id = NONE


cdef void refresh_eligibility(Core* s, int32_t class_id, int32_t which) noexcept nogil:
    """Assess the classes of a run or of an environment again, given the first in its list."""
    cdef PendingClass* group
    cdef int32_t tree
    while class_id != NONE:
        group = class_at(s, class_id)
        if which == OF_ENVIRONMENT:
            _assess_class(s, group)
        for tree in range(TREE_COUNT):
            if group.treap_nodes[tree] != NONE:
                treap_node_at(s, group.treap_nodes[tree]).measures[ELIGIBILITY] = eligibility_of(s, group, tree)
                treap_update(s, queue_at(s, group.queue).backlog.trees[tree], group.treap_nodes[tree])
        class_id = group.links[which].next


cdef void _refresh_subtree(Core* s, int32_t root, int32_t tree) noexcept nogil:
    if root == NONE:
        return
    cdef TreapNode* node = treap_node_at(s, root)
    _refresh_subtree(s, node.left, tree)
    _refresh_subtree(s, node.right, tree)
    if tree == IN_ORDER:
        _assess_class(s, class_at(s, node.class_id))
    node.measures[ELIGIBILITY] = eligibility_of(s, class_at(s, node.class_id), tree)
    update_extremes(s, node)


cdef void refresh_classes(Core* s, const Backlog* backlog) noexcept nogil:
    """Assess all of a queue's classes again."""
    # IN_ORDER has every class, and must come first, since the other treaps use what it finds.
    _refresh_subtree(s, backlog.trees[IN_ORDER], IN_ORDER)
    _refresh_subtree(s, backlog.trees[BY_ESTIMATE], BY_ESTIMATE)
    _refresh_subtree(s, backlog.trees[WARM], WARM)


cdef inline int32_t first_eligible(const Core* s, const QueueState* q, int32_t tree) noexcept nogil:
    """Return the first action that is not skipped, or NONE."""
    cdef int32_t class_id = treap_first_eligible(s, q.backlog.trees[tree], eligibility_limit(q))
    return NONE if class_id == NONE else class_at(s, class_id).actions.first


cdef inline int32_t next_eligible(const Core* s, const QueueState* q, int32_t tree, OrderKey after) noexcept nogil:
    """Return the first action after a key that is the first of its class and is not skipped, or NONE."""
    cdef int64_t bound[MEASURE_COUNT]
    cdef int32_t axis, class_id
    if q.backlog.trees[tree] == NONE:
        return NONE
    for axis in range(FIXED_AXES):
        bound[axis] = INT64_MAX
    bound[ELIGIBILITY] = eligibility_limit(q)
    class_id = treap_first(s, q.backlog.trees[tree], after, bound)
    return NONE if class_id == NONE else class_at(s, class_id).actions.first
