# A head for each contested resource, so that a gang does not starve behind a head that waits for other hardware.
#
# An action behind the head is a *later head* if, on some cluster, it is short of something that no other head of its
# queue is short of there. It reserves as any head does, and binds the actions behind it. A queue remembers its later
# heads, and looks at them first in the next tick: the room that has drained for one must not go to a shorter action.

cdef enum:
    _MAX_CLASSES_EXAMINED = 1000  # in one queue's search for new heads


cdef void _add_possible_models(const Core* s, const int64_t* requested, AxisSet* out) noexcept nogil:
    cdef int32_t axis
    for axis in range(FIXED_AXES, s.axes.count):
        if requested[axis] and s.axes.is_model[axis]:
            add_axis(out, axis)


cdef void _find_shortage(
    const Core* s, const InternedDemand* demand, int32_t cluster, bint is_blocked, AxisSet* out
) noexcept nogil:
    """Write what a demand lacks in a cluster's totals, worker slots aside.

    If that is nothing and it `is_blocked` all the same, it is short of its GPU models, or without GPUs of everything.
    """
    cdef int64_t requested[MAX_AXES]
    cdef const int64_t* available = available_on(s, cluster)
    cdef int32_t axis
    clear_axes(out)
    requested_by(s, demand, cluster, NULL, requested)
    requested[SLOTS] = 0
    for axis in range(s.axes.count):
        if requested[axis] > max(available[axis], 0):
            if axis == GPU:
                _add_possible_models(s, requested, out)
            else:
                add_axis(out, axis)
    if not is_blocked or has_any_axis(out):
        return
    if demand.gpu_set_count:
        _add_possible_models(s, requested, out)
        return
    for axis in range(s.axes.count):
        if requested[axis]:
            add_axis(out, axis)


cdef inline AxisSet* _contested_on(const Core* s, int32_t position) noexcept nogil:
    return <AxisSet*>s.scratch.contested.data + position


cdef void _add_contested(Core* s, int32_t queue, const Head* head) noexcept nogil:
    """Add what a head is short of on each cluster of the route. A strict one that lacks quota contests all."""
    cdef ClusterList route = queue_at(s, queue).config.route
    cdef const InternedDemand* demand = demand_of(s, action_at(s, head.action))
    cdef AxisSet short
    cdef int32_t at
    for at in range(route.count):
        if head.mode == STRICT and head.short_of_quota:
            memset(_contested_on(s, at), 255, sizeof(AxisSet))
        elif could_use(s, demand, queue, route.items[at]):
            _find_shortage(s, demand, route.items[at], True, &short)
            add_axes(_contested_on(s, at), &short)


cdef int _list_new_clusters(Core* s, const Action* action, bint is_remembered, Slab* out) except -1 nogil:
    """List the clusters that an action could use and where it is short of something that is not yet contested."""
    cdef ClusterList route = queue_at(s, action.queue).config.route
    cdef const InternedDemand* demand = demand_of(s, action)
    cdef AxisSet short
    cdef int32_t at, cluster
    out.used = 0
    for at in range(route.count):
        cluster = route.items[at]
        if demand.predicates[EXACT].table[cluster_at(s, cluster).kind] != NONE:
            _find_shortage(s, demand, cluster, is_remembered or cluster_at(s, cluster).tracks_nodes, &short)
            if has_other_axes(&short, _contested_on(s, at)) and could_use(s, demand, action.queue, cluster):
                append_int(out, cluster)
    return 0


cdef bint _qualifies(Core* s, const Action* action, bint is_remembered, UsableClusters* usable) except -1 nogil:
    """Tell whether an action is a later head, and if so write the clusters among which it chooses."""
    cdef Slab* clusters = &s.scratch.later_head_clusters
    cdef PlacementRequest request = request_for(s, action, HONOR_NONE)
    if request.is_exempt:
        return False
    _list_new_clusters(s, action, is_remembered, clusters)
    if clusters.used == 0 or (not is_remembered and could_start(s, &request)):
        return False
    usable.clusters, usable.short_of_quota = clusters_in(clusters), False
    if is_short_of_quota(s, request.demand, action.queue, usable.clusters):
        return False
    # Holding what parents have would keep their children from ever starting.
    return not (s.timeline.parents and needs_a_parent_to_end(s, request.demand, action.queue, usable.clusters))


cdef int _establish(Core* s, int32_t queue, Head* head, const UsableClusters* usable) except -1 nogil:
    head.is_found, head.mode = True, mode_of(s, queue_at(s, queue), head)
    if head.mode != GREEDY:
        reserve_for_head(s, queue, head, usable)
    _add_contested(s, queue, head)
    return 0


cdef void _find_thresholds(const Core* s, int32_t queue, int64_t* out) noexcept nogil:
    """Write, for each of a pod's fixed axes, an amount that a new head must request more than on one of them."""
    cdef ClusterList route = queue_at(s, queue).config.route
    cdef const int64_t* available
    cdef int64_t least
    cdef int32_t at, axis, cluster
    for axis in range(POD_AXES):
        out[axis] = INT64_MAX
    for at in range(route.count):
        cluster, available = route.items[at], available_on(s, route.items[at])
        for axis in range(s.axes.count):
            if axis in (GPU, SLOTS) or s.axes.is_cap[axis] or has_axis(_contested_on(s, at), axis):
                continue
            if capacity_of(s, cluster)[axis] == 0:
                continue
            least = 0 if cluster_at(s, cluster).tracks_nodes else available[axis]
            if s.axes.is_model[axis]:
                out[GPU] = min(out[GPU], least, available[GPU])
            elif axis < POD_AXES:
                out[axis] = min(out[axis], least)
            else:
                out[CPU] = INT64_MIN  # the treap knows nothing of custom resources, so it may skip no class


cdef Head* _next_remembered(const Core* s, const QueueState* q) noexcept nogil:
    """Return the first in the queue's order of the later heads that this pass has not looked at, or NULL."""
    cdef Head* first = NULL
    cdef Head* head = q.head.next
    while head:
        if head.action != NONE and not head.is_found:
            if first == NULL or is_ahead_of(action_at(s, head.action), action_at(s, first.action)):
                first = head
        head = head.next
    return first


cdef int _list_contested(Core* s, int32_t queue) except -1 nogil:
    cdef const Head* head = &queue_at(s, queue).head
    cdef int32_t at, count = queue_at(s, queue).config.route.count
    slab_ensure(&s.scratch.contested, count)
    for at in range(count):
        clear_axes(_contested_on(s, at))
    while head:
        if head.is_found:
            _add_contested(s, queue, head)
        head = head.next
    return 0


cdef bint _is_still_eligible(Core* s, const QueueState* q, const Action* action) noexcept nogil:
    if not is_ahead_of(action_at(s, q.head.action), action):
        return False
    return skip_reason(s, action) == NO_REASON and not is_warm(s, demand_of(s, action), action.queue)


cdef inline bint _allows_later_heads(const Core* s, const QueueState* q) noexcept nogil:
    cdef int32_t mode = q.config.policy.head_mode
    cdef bint may_hold = mode == BACKFILL or (mode == GREEDY and q.config.hold_after_us != NEVER)
    return may_hold and s.settings.gate == GATE_ENFORCE


cdef inline bint _first_head_lacks_most(const Core* s, const QueueState* q) noexcept nogil:
    """Tell whether a quick look shows that no action is short of anything that the first head is not."""
    cdef const Action* head = action_at(s, q.head.action)
    if q.backlog.size == class_at(s, head.class_id).length:
        return True
    # On one cluster, without GPUs or custom resources, the largest requests of the whole queue settle it.
    cdef const int64_t* most = treap_node_at(s, q.backlog.trees[IN_ORDER]).most
    cdef int32_t axis, cluster = q.config.route.items[0]
    if q.config.route.count > 1 or s.axes.count > FIXED_AXES or cluster_at(s, cluster).tracks_nodes:
        return False
    for axis in range(POD_AXES):
        if demand_of(s, head).total[axis] <= max(available_on(s, cluster)[axis], 0) < most[axis]:
            return False
    return True


cdef inline int32_t _next_class_above(
    const Core* s, const QueueState* q, const Action* after, const int64_t* thresholds
) noexcept nogil:
    return treap_first_above(s, q.backlog.trees[IN_ORDER], queue_order(after), thresholds, eligibility_limit(q))


cdef bint may_have_later_head(Core* s, int32_t queue) except -1 nogil:
    """Tell whether a search for new later heads would look at any action. The first head must have been found."""
    cdef int64_t thresholds[POD_AXES]
    cdef const QueueState* q = queue_at(s, queue)
    if _first_head_lacks_most(s, q):
        return False
    _list_contested(s, queue)
    _find_thresholds(s, queue, thresholds)
    return _next_class_above(s, q, action_at(s, q.head.action), thresholds) != NONE


cdef bint find_later_heads(Core* s, int32_t queue) except -1 nogil:
    """Have a queue's later heads reserve. Return True if one started instead, and this must be called again."""
    cdef int64_t thresholds[POD_AXES]
    cdef QueueState* q = queue_at(s, queue)
    cdef const Action* action
    cdef UsableClusters usable
    cdef PlacementRequest request
    cdef Choice choice
    cdef int32_t class_id, _
    cdef Head* head = _next_remembered(s, q)
    if not _allows_later_heads(s, q) or (head == NULL and _first_head_lacks_most(s, q)):
        return False
    _list_contested(s, queue)
    # 1. Each remembered head starts, reserves again, or is forgotten.
    while head:
        action = action_at(s, head.action)
        request = request_for(s, action, HONOR_ALL | AS_LATER_HEAD)
        if not _is_still_eligible(s, q, action):
            clear_head(s, queue, head)
        elif not takes_heads_place(s, action) and choose(s, &request, &choice):
            start_action(s, head.action, &request, &choice)
            return True
        elif scorer_failed(s):
            return True
        elif _qualifies(s, action, True, &usable):
            _establish(s, queue, head, &usable)
        else:
            clear_head(s, queue, head)
        head = _next_remembered(s, q)
    # 2. Look for new ones. The first action of a class stands for the rest.
    action = action_at(s, q.head.action)
    _find_thresholds(s, queue, thresholds)
    for _ in range(_MAX_CLASSES_EXAMINED):
        class_id = _next_class_above(s, q, action, thresholds)
        if class_id == NONE:
            break
        action = action_at(s, class_at(s, class_id).actions.first)
        if _qualifies(s, action, False, &usable):
            head = add_later_head(s, id_of(s, action), HeadState(s.clock.now_us, NO_TIME, NONE))
            _establish(s, queue, head, &usable)
            _find_thresholds(s, queue, thresholds)
    return False


cdef int restore_later_heads(Core* s, int32_t queue) except -1 nogil:
    """Work out the reservations of restored later heads, so that `explain` knows them before the first tick."""
    cdef const QueueState* q = queue_at(s, queue)
    cdef Head* head = _next_remembered(s, q)
    cdef UsableClusters usable
    cdef const Action* action
    cdef HeadState state
    if not (q.head.is_found and _allows_later_heads(s, q)):
        return 0
    _list_contested(s, queue)
    while head:
        state, head.is_found, action = head.state, True, action_at(s, head.action)
        if _is_still_eligible(s, q, action) and _qualifies(s, action, True, &usable):
            _establish(s, queue, head, &usable)
        head.state = state
        head = _next_remembered(s, q)
    return 0
