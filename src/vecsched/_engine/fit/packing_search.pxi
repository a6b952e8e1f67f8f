# Searches for a way to put several pod sets on a list of nodes, where the greedy method has found none.
#
# The method is depth-first branch and bound, in the style of bin completion (Korf, 2002). It fills one node after
# another, with as many pods as fit of the first pod set, then of the second, and so on. When it backs up, it takes
# a pod off the last node that has one. It leaves a branch out if:
#
# - the nodes that remain cannot take what remains of some pod set, even taken alone;
# - more of a resource has been left unused than the nodes have beyond the demand's total;
# - the node could take one more pod, which might as well be there as on a later node;
# - the node is just like the one before, and would come before it if the two were sorted by their pods.
#
# The search starts from the most lopsided placement, so a large gang can use up its steps. One last pass then mixes
# the pod sets on each node in proportion to their sizes, which is how such gangs usually fit.
#
# Invariant: none of the four rules leaves out the placement that a search without them would find first. So the
# answer is exact unless it is UNDECIDED. The search changes only the packer's work space, and allocates no memory.

cdef enum PackingResult:
    CANNOT_FIT
    PACKED
    UNDECIDED


# Writes what a node has for each of a pod set's requests, and returns its node group, or NONE if it does not suit.
ctypedef int32_t (*NodeReader)(
    const Core* s, void* context, int32_t node, int32_t plan, int64_t* amounts
) noexcept nogil


cdef struct _SetProgress:
    int64_t left  # the pods that have no node yet
    int64_t room  # how many the nodes after the one in hand could take, within the spread limit
    int32_t value  # of its `within` label, once it has a pod
    int64_t most  # how many the node in hand could take if it had no other pods
    int64_t here  # how many it has on the node in hand


cdef struct PackingSearch:
    # The caller sets these.
    const PodSetPlan* plans
    int32_t plan_count
    NodeCandidate* nodes  # in the order in which they are filled
    int32_t node_count
    NodeReader read
    void* context
    int64_t steps  # that are left
    # The rest is the search's own.
    int32_t position, group  # of the node in hand
    uint64_t signature  # a hash of all that matters about that node
    int64_t slack[POD_AXES]  # how much more may be left unused, or UNLIMITED
    int64_t free[MAX_AXES]  # what the node in hand has left, on the axes that the pod sets request
    _SetProgress sets[MAX_POD_SETS]


cdef inline ValueCounts* _counts(
    const Core* s, const PackingSearch* search, int32_t plan, const int32_t* values
) noexcept nogil:
    """Return a pod set's counters for the value that the node in hand has of a label."""
    return <ValueCounts*>s.packer.value_counts.data + <size_t>values[search.group] * search.plan_count + plan


cdef inline uint64_t _hash_in(uint64_t signature, int64_t number) noexcept nogil:
    signature = (signature ^ <uint64_t>number) * 0x9E3779B97F4A7C15ULL
    return signature ^ (signature >> 32)


cdef void _read_node(const Core* s, PackingSearch* search, int32_t position) noexcept nogil:
    """Take a node in hand, and find what it has and how many pods of each set it could take."""
    cdef int64_t amounts[MAX_REQUESTS]
    cdef const PodSetPlan* plan
    cdef int64_t most
    cdef int32_t i, j, group
    search.position = position
    for i in range(search.plan_count):
        plan = &search.plans[i]
        group = search.read(s, search.context, search.nodes[position].node, i, amounts)
        most = 0
        if group != NONE:
            search.group, most = group, plan.spread_limit if 0 < plan.spread_limit < plan.count else plan.count
            for j in range(plan.request_count):
                search.free[plan.requests[j].axis] = amounts[j]
                most = min(most, max(amounts[j], 0) // plan.requests[j].amount)
        search.sets[i].most, search.sets[i].here = most, 0


cdef void _load_node(const Core* s, PackingSearch* search, int32_t position) noexcept nogil:
    """Do what `_read_node` does, but leave out what the demand could not use, and work out the signature."""
    cdef int64_t usable[POD_AXES]
    cdef const PodSetPlan* plan
    cdef _SetProgress* progress
    cdef AxisAmount request
    cdef uint64_t signature = 1
    cdef int32_t i
    _read_node(s, search, position)
    memset(usable, 0, sizeof(usable))
    for i in range(search.plan_count):
        plan, progress = &search.plans[i], &search.sets[i]
        if progress.most and plan.within and _counts(s, search, i, plan.within).within_total < plan.count:
            progress.most = 0
        signature = _hash_in(signature, progress.most)
        if progress.most == 0:
            continue
        if plan.within:
            signature = _hash_in(signature, plan.within[search.group])
        if plan.spread_limit and _counts(s, search, i, plan.spread_by).spread_nodes > 1:
            signature = _hash_in(signature, plan.spread_by[search.group] + 1)
        for request in plan.requests[:plan.request_count]:
            if request.axis < POD_AXES:
                usable[request.axis] += progress.most * request.amount
            else:
                signature = _hash_in(signature, search.free[request.axis])
    for i in range(POD_AXES):
        search.free[i] = min(search.free[i], usable[i]) if usable[i] else 0
        signature = _hash_in(signature, search.free[i])
    search.signature = signature


cdef void _count(const Core* s, PackingSearch* search, int32_t i, int64_t room, int64_t pods) noexcept nogil:
    """Add to the room that a pod set has ahead, and to the pods that it has, on the values of the node in hand."""
    cdef const PodSetPlan* plan = &search.plans[i]
    cdef ValueCounts* counts
    if plan.within:
        _counts(s, search, i, plan.within).within_room += room
    if plan.spread_limit == 0:
        search.sets[i].room += room
        return
    counts = _counts(s, search, i, plan.spread_by)
    search.sets[i].room -= min(counts.spread_room, plan.spread_limit - counts.spread_pods)
    counts.spread_room += room
    counts.spread_pods += pods
    search.sets[i].room += min(counts.spread_room, plan.spread_limit - counts.spread_pods)


cdef bint _count_node(const Core* s, PackingSearch* search, int64_t sign) noexcept nogil:
    """Add the node in hand to the room that is ahead, or take it off. Tell whether it is of any use."""
    cdef bint is_useful = False
    cdef int32_t i
    for i in range(search.plan_count):
        if search.sets[i].most:
            _count(s, search, i, sign * search.sets[i].most, 0)
            is_useful = True
    return is_useful


cdef inline void _add_slack(PackingSearch* search, int64_t sign) noexcept nogil:
    cdef int32_t axis
    for axis in range(POD_AXES):
        if search.slack[axis] < UNLIMITED:
            search.slack[axis] += sign * search.free[axis]


cdef void _count_values(const Core* s, PackingSearch* search, bint clears) noexcept nogil:
    """Clear the counters of the values that the nodes have, or add up those that stay the same during a search."""
    cdef const PodSetPlan* plan
    cdef int32_t position, i
    for position in range(search.node_count):
        _read_node(s, search, position)
        for i in range(search.plan_count):
            plan = &search.plans[i]
            if search.sets[i].most and plan.within:
                if clears:
                    memset(_counts(s, search, i, plan.within), 0, sizeof(ValueCounts))
                else:
                    _counts(s, search, i, plan.within).within_total += search.sets[i].most
            if search.sets[i].most and plan.spread_limit:
                if clears:
                    memset(_counts(s, search, i, plan.spread_by), 0, sizeof(ValueCounts))
                else:
                    _counts(s, search, i, plan.spread_by).spread_nodes += 1


cdef bint _has_room_ahead(const Core* s, const PackingSearch* search) noexcept nogil:
    cdef const ValueCounts* counts = <const ValueCounts*>s.packer.value_counts.data
    cdef const _SetProgress* progress
    cdef int32_t i
    for i in range(search.plan_count):
        progress = &search.sets[i]
        if progress.room < progress.left:
            return False
        if search.plans[i].within and progress.left < search.plans[i].count:
            if counts[<size_t>progress.value * search.plan_count + i].within_room < progress.left:
                return False
    return True


cdef bint begin_packing_search(const Core* s, PackingSearch* search) noexcept nogil:
    """Drop the nodes that are of no use, and tell whether the rest suffice for each pod set alone and in total.

    The caller may then put them in another order.
    """
    cdef const PodSetPlan* plan
    cdef AxisAmount request
    cdef bint has_labels = False
    cdef int32_t i, kept = 0
    memset(search.slack, 0, sizeof(search.slack))
    for i in range(search.plan_count):
        plan = &search.plans[i]
        search.sets[i].left, search.sets[i].room = plan.count, 0
        has_labels |= plan.within != NULL or plan.spread_limit > 0
        for request in plan.requests[:plan.request_count]:
            if request.axis < POD_AXES:
                search.slack[request.axis] -= plan.count * request.amount
    if has_labels:
        _count_values(s, search, True)
        _count_values(s, search, False)
    for i in range(search.node_count):
        _load_node(s, search, i)
        if _count_node(s, search, 1):
            _add_slack(search, 1)
            search.nodes[kept] = search.nodes[i]
            kept += 1
    search.node_count = kept
    for i in range(POD_AXES):
        if search.slack[i] < 0:
            return False
    return _has_room_ahead(s, search)


cdef int64_t _more_pods(const Core* s, const PackingSearch* search, int32_t i) noexcept nogil:
    """Return how many more pods of a set the node in hand can take."""
    cdef const PodSetPlan* plan = &search.plans[i]
    cdef const _SetProgress* progress = &search.sets[i]
    cdef int64_t pods = min(progress.left, progress.most - progress.here)
    cdef AxisAmount request
    if pods == 0 or (plan.within and progress.left < plan.count and progress.value != plan.within[search.group]):
        return 0
    if plan.spread_limit:
        pods = min(pods, plan.spread_limit - _counts(s, search, i, plan.spread_by).spread_pods)
    for request in plan.requests[:plan.request_count]:
        pods = min(pods, max(search.free[request.axis], 0) // request.amount)
    return pods


cdef inline void _push_assignment(Core* s, const PackingSearch* search, int32_t i) noexcept nogil:
    """Record a pod set's pods on the node in hand, if it has any.

    `trial` is the search's stack. Until the search ends, an item's `next` holds the position of its node.
    """
    if search.sets[i].here:
        assignments_in(&s.packer.trial)[s.packer.trial.used] = PodAssignment(
            search.position, search.nodes[search.position].node, i, <int32_t>search.sets[i].here
        )
        s.packer.trial.used += 1


cdef void _put_pods(const Core* s, PackingSearch* search, int32_t i, int64_t pods) noexcept nogil:
    """Put pods on the node in hand, or take them off if the number is negative."""
    cdef _SetProgress* progress = &search.sets[i]
    progress.here += pods
    progress.left -= pods
    if search.plans[i].within:
        progress.value = search.plans[i].within[search.group]
    add_pods(search.free, &search.plans[i], -pods)
    _count(s, search, i, 0, pods)


cdef void _fill_node(Core* s, PackingSearch* search, int32_t first, const int64_t* twin) noexcept nogil:
    """Fill the node in hand with the pod sets from `first` on. `twin` is what a like node before it has, or NULL."""
    cdef int64_t pods
    cdef int32_t i
    for i in range(first, search.plan_count):
        pods = _more_pods(s, search, i)
        if twin and pods >= twin[i]:
            pods = twin[i]
        else:
            twin = NULL
        if pods:
            _put_pods(s, search, i, pods)
            _push_assignment(s, search, i)


cdef bint _is_worth_going_on(const Core* s, const PackingSearch* search) noexcept nogil:
    cdef int32_t i
    for i in range(POD_AXES):
        if search.free[i] > search.slack[i]:
            return False
    for i in range(search.plan_count):
        # A pod set that has yet to choose its value of `within` may do better to pass this node by.
        if (search.plans[i].within == NULL or search.sets[i].left < search.plans[i].count) and _more_pods(s, search, i):
            return False
    return _has_room_ahead(s, search)


cdef void _go_to_next_node(Core* s, PackingSearch* search) noexcept nogil:
    cdef int64_t before[MAX_POD_SETS]
    cdef uint64_t signature = search.signature
    cdef int32_t i
    for i in range(search.plan_count):
        before[i] = search.sets[i].here
    _add_slack(search, -1)
    _load_node(s, search, search.position + 1)
    _count_node(s, search, -1)
    _fill_node(s, search, 0, &before[0] if signature == search.signature else <int64_t*>NULL)


cdef bint _back_up(Core* s, PackingSearch* search) noexcept nogil:
    """Fill the last node that has pods in the next way. Return False if no node has any."""
    cdef const PodAssignment* stack = assignments_in(&s.packer.trial)
    if s.packer.trial.used == 0:
        return False
    cdef int32_t at = s.packer.trial.used - 1
    cdef PodAssignment last = stack[at]
    while search.position != last.next:
        _count_node(s, search, 1)
        _load_node(s, search, search.position - 1)
        while at >= 0 and stack[at].next == search.position:
            search.sets[stack[at].plan].here = stack[at].pods
            add_pods(search.free, &search.plans[stack[at].plan], -stack[at].pods)
            at -= 1
        _add_slack(search, 1)
    # No other pod set would take the place of one pod of the last, so all of its pods come off at once.
    _put_pods(s, search, last.plan, -last.pods if last.plan == search.plan_count - 1 else -1)
    s.packer.trial.used -= 1
    _push_assignment(s, search, last.plan)
    _fill_node(s, search, last.plan + 1, NULL)
    return True


cdef inline bint _is_complete(const PackingSearch* search) noexcept nogil:
    cdef int32_t i
    for i in range(search.plan_count):
        if search.sets[i].left:
            return False
    return True


cdef int32_t _furthest_behind(const Core* s, const PackingSearch* search) noexcept nogil:
    """Return the pod set with the largest share of its pods left, among those of which one more fits, or NONE."""
    cdef int32_t i, best = NONE
    for i in range(search.plan_count):
        if best == NONE or (
            search.sets[i].left * search.plans[best].count > search.sets[best].left * search.plans[i].count
        ):
            best = i if _more_pods(s, search, i) else best
    return best


cdef bint _pack_in_proportion(Core* s, PackingSearch* search) noexcept nogil:
    """Start again, and fill each node one pod at a time without ever backing up."""
    cdef int32_t position, i
    s.packer.trial.used = 0
    begin_packing_search(s, search)
    for position in range(search.node_count):
        _load_node(s, search, position)
        i = _furthest_behind(s, search)
        while i != NONE:
            _put_pods(s, search, i, 1)
            i = _furthest_behind(s, search)
        for i in range(search.plan_count):
            _push_assignment(s, search, i)
    return _is_complete(search)


cdef PackingResult run_packing_search(Core* s, PackingSearch* search) noexcept nogil:
    """Search the nodes that `begin_packing_search` has accepted. A placement is left in `trial`."""
    cdef int32_t i, furthest = 0
    s.packer.trial.used = 0
    _load_node(s, search, 0)
    _count_node(s, search, -1)
    _fill_node(s, search, 0, NULL)
    while not _is_complete(search):
        if _is_worth_going_on(s, search):
            _go_to_next_node(s, search)
        elif not _back_up(s, search):
            return CANNOT_FIT
        if search.position > furthest:
            furthest = search.position
        elif search.steps:
            search.steps -= 1
        elif not (_is_complete(search) or _pack_in_proportion(s, search)):
            return UNDECIDED
    for i in range(s.packer.trial.used):
        assignments_in(&s.packer.trial)[i].next = NONE
    return PACKED
