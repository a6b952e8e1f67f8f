# Views: for one pod shape on one cluster, what each node that it may use offers it, and each rack in all.
#
# This is incremental view maintenance. A view is built when a shape is first asked about, and is brought up to date
# from the log of changed nodes only when it is read again, so all actions of one shape share the work and a shape
# that nobody waits for costs nothing. A view lists only the nodes that suit its pods, in contiguous arrays, one value
# of the `within` label after another. `pod_counts.pxi` and `soonest_pods.pxi` say what the numbers are.
#
# Invariant: a view is only a cache. Getting one may drop all the others, so no caller may hold two.

cdef enum:
    _MAX_VIEW_BYTES = 256 << 20


cdef inline bint _admits_group(const Core* s, const ViewKey* key, const PodSetPlan* plan, int32_t group) noexcept nogil:
    cdef const ClusterState* c = cluster_at(s, key.cluster)
    return group_suits(plan, c.first_group + group, node_at(s, c.nodes[c.group_starts[group]]).model, key.model)


cdef inline int32_t _group_size(const ClusterState* c, int32_t group) noexcept nogil:
    return c.group_starts[group + 1] - c.group_starts[group]


cdef inline bint has_times(const ViewKey* key) noexcept nogil:
    return key.kind in (SOONEST_BY_LIMITS, SOONEST_BY_PREDICTIONS, CLOSEST)


cdef void _number_values(const Core* s, PodView* view, const PodSetPlan* plan) noexcept nogil:
    """Number the values in the order of their first nodes, and count each one's nodes in `value_starts`."""
    cdef const ClusterState* c = cluster_at(s, view.key.cluster)
    cdef int64_t* numbers = longs(&s.packer.value_numbers)
    cdef int32_t group, label, last = NONE
    for group in range(c.group_count):
        view.values[group] = NONE
        if _admits_group(s, &view.key, plan, group):
            label = plan.within[c.first_group + group] if plan.within else 0
            view.is_interleaved |= numbers[label] != 0 and label != last
            if numbers[label] == 0:
                numbers[label] = view.value_count = view.value_count + 1
            view.values[group], last = <int32_t>numbers[label] - 1, label
            view.value_starts[numbers[label]] += _group_size(c, group)
    for group in range(c.group_count):
        if view.values[group] != NONE:
            numbers[plan.within[c.first_group + group] if plan.within else 0] = 0


cdef void _lay_out(const Core* s, PodView* view, const PodSetPlan* plan) noexcept nogil:
    """Sort the nodes by value, with a counting sort."""
    cdef const ClusterState* c = cluster_at(s, view.key.cluster)
    cdef int32_t group, value, size, start = 0
    _number_values(s, view, plan)
    for value in range(view.value_count):
        view.value_starts[value + 1], start = start, start + view.value_starts[value + 1]
    for group in range(c.group_count):
        value, size, view.positions[group] = view.values[group], _group_size(c, group), NONE
        if value != NONE:
            view.positions[group] = view.value_starts[value + 1]
            view.value_starts[value + 1] += size
            memcpy(view.nodes + view.positions[group], c.nodes + c.group_starts[group], size * sizeof(int32_t))


cdef PodView* _new_view(Core* s, const ViewKey* key, const PodSetPlan* plan) noexcept nogil:
    cdef const ClusterState* c = cluster_at(s, key.cluster)
    cdef int32_t group, nodes = 0, groups = 0, leaves = has_times(key)
    for group in range(c.group_count):
        if _admits_group(s, key, plan, group):
            nodes, groups = nodes + _group_size(c, group), groups + 1
    while 0 < leaves < (groups if plan.within else nodes):
        leaves *= 2
    cdef size_t wide = nodes + groups + (nodes + 2 * leaves) * has_times(key)
    cdef size_t size = sizeof(PodView) + 8 * wide + 4 * (2 * c.group_count + groups + 1 + nodes)
    cdef PodView* view = <PodView*>calloc(1, size)
    if view == NULL:
        return NULL
    view.key, view.node_count, view.leaf_count, view.cursor, view.answered_at = key[0], nodes, leaves, NO_TIME, NO_TIME
    view.by_node = <int64_t*>(view + 1)
    view.by_value = view.by_node + nodes
    view.tree = view.by_value + groups
    view.stamps = <uint64_t*>view.tree + 2 * leaves
    view.positions = <int32_t*>(view.by_node + wide)
    view.values = view.positions + c.group_count
    view.value_starts = view.values + c.group_count
    view.nodes = view.value_starts + groups + 1
    _lay_out(s, view, plan)
    s.packer.steps += 2 * c.group_count
    s.caches.view_count, s.caches.view_bytes = s.caches.view_count + 1, s.caches.view_bytes + size
    return view


cdef PodView* find_view(Core* s, const ViewKey* key, const PodSetPlan* plan) noexcept nogil:
    """Return a view, which may be behind the log, or NULL if there is no memory for it."""
    cdef FitCaches* caches = &s.caches
    cdef uint32_t at = mix(
        key.shape + mix(key.ignored + key.count) * 64 + mix(key.cluster * 1024 + key.model) + key.kind
    )
    cdef bint is_full = 2 * caches.view_count > VIEW_BUCKETS or caches.view_bytes > _MAX_VIEW_BYTES
    if caches.views_epoch != s.timeline.fleet_epoch or is_full:
        drop_views(s)
    if caches.views == NULL:
        caches.views = <PodView**>calloc(VIEW_BUCKETS, sizeof(PodView*))
        if caches.views == NULL:
            return NULL
    at %= VIEW_BUCKETS
    while caches.views[at] and memcmp(&caches.views[at].key, key, sizeof(ViewKey)):
        at = (at + 1) % VIEW_BUCKETS
    if caches.views[at] == NULL:
        caches.views[at] = _new_view(s, key, plan)
    return caches.views[at]


cdef inline int32_t position_in(const Core* s, const PodView* view, int32_t node_id) noexcept nogil:
    """Return a node's position in a view's arrays, or NONE if it is not in the view."""
    cdef const Node* node = node_at(s, node_id)
    if node.cluster != view.key.cluster or node.group == NONE or view.positions[node.group] == NONE:
        return NONE
    return view.positions[node.group] + node.ordinal - cluster_at(s, node.cluster).group_starts[node.group]


cdef inline int32_t value_of_node(const Core* s, const PodView* view, int32_t node_id) noexcept nogil:
    return view.values[node_at(s, node_id).group]


cdef inline bint must_read_all(const Core* s, const PodView* view) noexcept nogil:
    """Tell whether a view is new, or so far behind that reading the log would cost more or is no longer possible."""
    return view.cursor < s.node_log.written - min(s.node_log.mask, 8 * <int64_t>view.node_count + 64)


cdef inline int32_t logged_node(const Core* s, int64_t at) noexcept nogil:
    return ints(&s.node_log.ring)[at & s.node_log.mask]


cdef inline void mark_up_to_date(Core* s, PodView* view) noexcept nogil:
    view.cursor = s.node_log.written
    mark_log_read(s)
