# The part of a head's reservation that is on tracked nodes.

# An overdue head without a shadow time also reserves the first nodes that it could use, and more as it waits, so that
# endless work on its closest nodes cannot starve it. All such heads take the same ones, which leaves the rest open.
cdef enum:
    _FIRST_EXTRA_NODES = 16
    _WAIT_FOR_EACH_EXTRA_NODE_US = 900_000_000


cdef inline void add_needed(Core* s, const InternedDemand* demand, const Choice* choice, int64_t sign) noexcept nogil:
    """Add what a planned action needs of each node to `node_needed`, which the caller must bring back to zero."""
    add_found_pods(s, s.scratch.node_needed, demand, choice.assignments, sign)


cdef inline int64_t* needed_on(const Core* s, int32_t node_id) noexcept nogil:
    return writable_row(s, s.scratch.node_needed, node_id)


cdef inline const Head* later_or_null(const Head* head) noexcept nogil:
    return head if head.is_later else <const Head*>NULL


cdef bint _pack_closest_from_views(Core* s, const InternedDemand* demand, const Choice* choice) except -1 nogil:
    """Choose from views the nodes that the packer's first try would. Return False if that takes the packer."""
    cdef SoonestQuery query = SoonestQuery(demand, NONE, False, False, True)
    cdef int32_t i
    for i in range(demand.plan_count):
        if demand.within != NULL or demand.plans[i].spread_by != NULL:
            return False
        if demand.plans[i].within != NULL:
            if i or times_view_of_set(s, &query, i, choice.cluster, choice.models).is_interleaved:
                return False
    return pack_soonest(s, &query, choice) != NEVER


cdef int choose_closest_nodes(Core* s, const InternedDemand* demand, const Choice* choice) except -1 nogil:
    """Choose the nodes that are closest to fitting a demand, if possible among those that external usage allows."""
    cdef FitView view = view_of(DRAINED, NONE, choice.assignments)
    view.rank, view.waits_for_nodes = rank_by_shortfall, True
    if _pack_closest_from_views(s, demand, choice):
        return 0
    choice.assignments.used = 0
    if pack(s, demand, choice.cluster, choice.models, &view):
        return 0
    view.state = EMPTY
    if not pack(s, demand, choice.cluster, choice.models, &view):
        view = view_of(EMPTY, NONE, choice.assignments)
        pack(s, demand, choice.cluster, choice.models, &view)
    return 0


cdef void spare_beside_nodes(
    Core* s, const InternedDemand* demand, const Choice* choice, int64_t* spare
) noexcept nogil:
    """Keep of a cluster's totals only what is available on the head's nodes, since the rest is of no use to it."""
    cdef PodAssignment assignment
    cdef int64_t* needed
    cdef int64_t kept, slots = spare[SLOTS]
    cdef int32_t axis
    memcpy(spare, available_on(s, choice.cluster), s.axes.count * sizeof(int64_t))
    add_needed(s, demand, choice, 1)
    for assignment in assignments_in(choice.assignments)[:choice.assignments.used]:
        needed = needed_on(s, assignment.node)
        for axis in range(s.axes.count):
            kept, needed[axis] = min(needed[axis], max(available_on_node(s, assignment.node)[axis], 0)), 0
            spare[axis] -= kept
            if axis == GPU and kept:
                spare[node_at(s, assignment.node).model] -= kept
    for axis in range(s.axes.count):
        spare[axis] = max(spare[axis], 0)
    spare[SLOTS] = slots


cdef int _reserve_node(Core* s, int32_t queue, const Head* head, int32_t node_id, AxisSet* short_of) except -1 nogil:
    """Reserve a node's row of `node_needed` for a head, clear that row, and add what it lacks to `short_of`."""
    cdef Node* node = node_at(s, node_id)
    cdef int64_t* needed = needed_on(s, node_id)
    cdef const int64_t* available = available_on_node(s, node_id)
    cdef bint has_window = head.window.until_us != NO_TIME
    cdef int32_t axis, position = slab_extend(&s.reservations.vectors, s.axes.count)
    cdef int32_t index = slab_extend(&s.reservations.on_nodes, 1)
    cdef int64_t* spare = spare_at(s, position)
    cdef QueueState* q = queue_at(s, queue)
    if has_window:
        available_on_node_at(s, node_id, head.window.until_us, q.config.policy.uses_predictions, spare)
    for axis in range(s.axes.count):
        spare[axis] = spare[axis] - needed[axis] if has_window else max(available[axis] - needed[axis], 0)
        if needed[axis] > max(available[axis], 0):
            add_axis(short_of, node.model if axis == GPU else axis)
        needed[axis] = 0
    node_reservation_at(s, index)[0] = NodeReservation(
        node_id, queue, position, node.last_reservation, NONE, later_or_null(head), False
    )
    node.last_reservation = index
    if q.first_node_reservation > index or node_reservation_at(s, q.first_node_reservation).queue != queue:
        q.first_node_reservation = index
    return 0


cdef void share_node_reservations(Core* s, int32_t first) noexcept nogil:
    """Have the reservations from `first` on bind other queues too."""
    cdef NodeReservation* reservation
    cdef int32_t at
    for at in range(first, s.reservations.on_nodes.used):
        reservation = node_reservation_at(s, at)
        reservation.is_shared, reservation.earlier_shared = True, node_at(s, reservation.node).last_shared
        node_at(s, reservation.node).last_shared = at


cdef int reserve_chosen_nodes(
    Core* s, const PlacementRequest* request, const Head* head, const Choice* choice, AxisSet* short_of
) except -1 nogil:
    cdef PodAssignment assignment
    cdef int32_t first = s.reservations.on_nodes.used
    add_needed(s, request.demand, choice, 1)
    for assignment in assignments_in(choice.assignments)[:choice.assignments.used]:
        if node_at(s, assignment.node).last_reservation < first:  # a node may have pods of several sets
            _reserve_node(s, request.queue, head, assignment.node, short_of)
    return 0


cdef int _reserve_whole_node(
    Core* s, const PlacementRequest* request, const Head* head, int32_t node_id, int32_t first, AxisSet* short_of
) except -1 nogil:
    """Reserve as many of the head's pods as a node could take if it were empty, unless that was done since `first`."""
    cdef const PodSetPlan* plan
    cdef int32_t i
    if node_at(s, node_id).last_reservation >= first:
        return 0
    for i in range(request.demand.plan_count):
        plan = &request.demand.plans[i]
        add_pods(needed_on(s, node_id), plan, pods_of_set_on(s, plan, node_id, EMPTY))
    return _reserve_node(s, request.queue, head, node_id, short_of)


cdef int reserve_extra_nodes(
    Core* s, const PlacementRequest* request, const Head* head, int32_t cluster, const Choice* closest,
    AxisSet* short_of,
) except -1 nogil:
    """Reserve an overdue head's closest nodes, if they are on this cluster, and the first that suit each pod set."""
    cdef const ClusterState* c = cluster_at(s, cluster)
    cdef const PodSetPlan* plan
    cdef PodAssignment assignment
    cdef int64_t wanted, waited_us = s.clock.now_us - head.state.since_us
    cdef int32_t i, at, group, first = s.reservations.on_nodes.used
    if closest.cluster == cluster:
        for assignment in assignments_in(closest.assignments)[:closest.assignments.used]:
            _reserve_whole_node(s, request, head, assignment.node, first, short_of)
    for i in range(request.demand.plan_count):
        plan, wanted = &request.demand.plans[i], _FIRST_EXTRA_NODES + waited_us // _WAIT_FOR_EACH_EXTRA_NODE_US
        for group in range(c.group_count):
            at = c.group_starts[group]
            while wanted and at < c.group_starts[group + 1] and plan.match[c.first_group + group] == SUITS:
                if pods_of_set_on(s, plan, c.nodes[at], EMPTY):
                    _reserve_whole_node(s, request, head, c.nodes[at], first, short_of)
                    wanted -= 1
                at += 1
    return 0


cdef void shrink_node_spares(Core* s, const PlacementRequest* request, const Choice* choice) noexcept nogil:
    cdef const NodeReservation* reservation
    cdef PodAssignment assignment
    cdef int32_t at
    for assignment in assignments_in(choice.assignments)[:choice.assignments.used]:
        at = next_on_node(s, assignment.node, request.queue, NONE)
        while at != NONE:
            reservation = node_reservation_at(s, at)
            if uses_node_spare(s, reservation, request):
                add_pods(spare_at(s, reservation.spare), &request.demand.plans[assignment.plan], -assignment.pods)
            at = next_on_node(s, assignment.node, request.queue, at)
