# Histograms of what the nodes of a lending group have of one resource: for each amount, how many nodes have it.
#
# A fleet has far fewer distinct amounts than nodes. The histograms of the present are views, which are brought up to
# date from the log of changed nodes as those of `pod_views.pxi` are. A question gets a copy that it may change.

cdef inline AmountCount* counts_in(const Slab* histogram) noexcept nogil:
    return <AmountCount*>histogram.data


cdef void count_amount(Slab* histogram, int64_t amount, int64_t count) noexcept nogil:
    """Add items that have an amount, or take them out if `count` is negative. Only amounts above zero are kept."""
    cdef AmountCount* counts = counts_in(histogram)
    cdef int64_t middle, at = 0, end = histogram.used
    if amount <= 0:
        return
    while at < end:
        middle = (at + end) // 2
        at, end = (middle + 1, end) if counts[middle].amount < amount else (at, middle)
    if at == histogram.used or counts[at].amount != amount:
        memmove(counts + at + 1, counts + at, (histogram.used - at) * sizeof(AmountCount))
        counts[at], histogram.used = AmountCount(amount, 0), histogram.used + 1
    counts[at].count += count
    if counts[at].count == 0:
        histogram.used -= 1
        memmove(counts + at, counts + at + 1, (histogram.used - at) * sizeof(AmountCount))


cdef inline void change_amount(Slab* histogram, int64_t old, int64_t new) noexcept nogil:
    if old != new:
        count_amount(histogram, old, -1)
        count_amount(histogram, new, 1)


cdef inline void copy_histogram(Slab* out, const Slab* histogram) noexcept nogil:
    out.used = histogram.used
    memcpy(out.data, histogram.data, histogram.used * sizeof(AmountCount))


cdef inline int32_t axis_on_nodes(const Core* s, int32_t column) noexcept nogil:
    return GPU if s.axes.is_cap[lending_total_at(s, column).axis] else lending_total_at(s, column).axis


cdef inline bint _counts_on_axis(const Core* s, const Node* node, int64_t axis) noexcept nogil:
    return not s.axes.is_cap[axis] or (node.model != NONE and cap_covers(s, axis, node.model))


cdef int64_t counted_amount(const Core* s, const AmountQuery* query, int32_t node_id) noexcept nogil:
    """Return what a node has for the lenders, which is 0 if it is not in their histogram."""
    cdef const LendingTotal* total = lending_total_at(s, query.column)
    cdef const Node* node = node_at(s, node_id)
    cdef FitView view = view_of(query.state, NONE)
    cdef int32_t axis = axis_on_nodes(s, query.column)
    cdef Packing p
    if node.group == NONE or not _counts_on_axis(s, node, total.axis):
        return 0
    if not group_has_cluster(lending_group_at(s, total.group), node.cluster):
        return 0
    begin_packing(s, &p, node.cluster, &view)
    if query.state & COUNTS_HEALTH and not (p.cluster.healthy and is_in_service(s, p.cluster, node)):
        return 0
    cdef int64_t amount = amount_on_node(s, &p, node_id, axis)
    return amount + row_of(s, s.ledger.node_preemptible, node_id)[axis] if query.counts_preemptible else amount


cdef NodeSizes _find_sizes(const Core* s, const AmountQuery* query, Slab* histogram) noexcept nogil:
    """Find the sizes of the empty nodes, with `histogram` as work space."""
    cdef const LendingTotal* total = lending_total_at(s, query.column)
    cdef const LendingGroup* group = lending_group_at(s, total.group)
    cdef const ClusterState* c
    cdef NodeSizes sizes = NodeSizes(0, 0)
    cdef AmountCount size
    cdef int128_t most = 0
    cdef int32_t cluster, at, node_id, axis = axis_on_nodes(s, query.column)
    histogram.used = 0
    for cluster in group.clusters.items[:group.clusters.count]:
        c = cluster_at(s, cluster)
        if c.node_count == 0 or (query.state & COUNTS_HEALTH and not c.healthy):
            continue
        for at in range(c.group_count):
            size.count = c.group_starts[at + 1] - c.group_starts[at]
            node_id = c.nodes[c.group_starts[at]] if size.count else NONE
            if size.count and _counts_on_axis(s, node_at(s, node_id), total.axis):
                count_amount(histogram, row_of(s, s.ledger.node_capacity, node_id)[axis], size.count)
    for size in counts_in(histogram)[:histogram.used]:
        sizes.largest = size.amount
        if <int128_t>size.amount * size.count >= most:
            sizes.usual, most = size.amount, <int128_t>size.amount * size.count
    return sizes


cdef NodeSizes scan_amounts(const Core* s, const AmountQuery* query, Slab* out) noexcept nogil:
    """Do what `list_amounts` does, without a view."""
    cdef const LendingGroup* group = lending_group_at(s, lending_total_at(s, query.column).group)
    cdef NodeSizes sizes = _find_sizes(s, query, out)
    cdef int32_t cluster, node_id
    out.used = 0
    for cluster in group.clusters.items[:group.clusters.count]:
        for node_id in cluster_at(s, cluster).nodes[:cluster_at(s, cluster).node_count]:
            count_amount(out, counted_amount(s, query, node_id), 1)
    return sizes


cdef AmountView* find_amount_view(Core* s, const AmountQuery* query) noexcept nogil:
    """Return a view, which may be behind the log, or NULL if there is no memory for it."""
    cdef FitCaches* caches = &s.caches
    cdef size_t nodes = s.tables.nodes.used
    cdef size_t pieces = lending_group_at(s, lending_total_at(s, query.column).group).lender_count + 2
    if caches.amount_views == NULL or caches.amounts_epoch != s.lending.epoch:
        drop_amount_views(s)
        caches.amount_views = <AmountView*>calloc(2 * s.lending.totals.used, sizeof(AmountView))
        if caches.amount_views == NULL:
            return NULL
        caches.amount_view_count, caches.amounts_epoch = 2 * s.lending.totals.used, s.lending.epoch
    cdef AmountView* view = &caches.amount_views[2 * query.column + query.counts_preemptible]
    if view.by_node == NULL:
        view.by_node = <int64_t*>calloc(1, nodes * sizeof(int64_t) + (nodes + pieces) * sizeof(AmountCount))
        if view.by_node == NULL:
            return NULL
        view.histogram.data = <char*>(view.by_node + nodes)
        view.pieces.data = <char*>(counts_in(&view.histogram) + nodes)
        view.sizes = _find_sizes(s, query, &view.histogram)
        view.histogram.used, view.cursor, view.pieces_version = 0, NO_TIME, NO_TIME
    return view


cdef inline void _reread(const Core* s, const AmountQuery* query, AmountView* view, int32_t node_id) noexcept nogil:
    cdef int64_t amount = counted_amount(s, query, node_id)
    change_amount(&view.histogram, view.by_node[node_id], amount)
    view.by_node[node_id] = amount


cdef NodeSizes list_amounts(Core* s, const AmountQuery* query, Slab* out) noexcept nogil:
    """Write a histogram to `out`, the least amount first, and return the sizes of its nodes."""
    cdef AmountQuery now = AmountQuery(query.column, NOW, query.counts_preemptible)
    cdef AmountView* view = find_amount_view(s, &now) if query.state & COUNTS_WORK else <AmountView*>NULL
    cdef int32_t node_id
    cdef int64_t at
    if view == NULL:
        s.packer.steps += s.tables.nodes.used
        return scan_amounts(s, query, out)
    if view.cursor < s.node_log.written - s.node_log.mask:
        s.packer.steps += 2 * s.tables.nodes.used
        for node_id in range(s.tables.nodes.used):
            _reread(s, &now, view, node_id)
    else:
        s.packer.steps += 2 * (s.node_log.written - view.cursor)
        for at in range(view.cursor, s.node_log.written):
            _reread(s, &now, view, logged_node(s, at))
    view.cursor = s.node_log.written
    mark_log_read(s)
    copy_histogram(out, &view.histogram)
    if query.state & PROJECTED:
        for node_id in ints(&s.projection.changed_nodes)[:s.projection.changed_nodes.used]:
            change_amount(out, view.by_node[node_id], counted_amount(s, query, node_id))
    return view.sizes
