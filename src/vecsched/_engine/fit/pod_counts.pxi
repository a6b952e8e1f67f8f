# Views of how many pods each node can take. They leave out reservations, so their counts are upper bounds.

cdef extern from "fit/scan.h" nogil:
    int64_t least_from(const int64_t* items, int32_t count, int64_t bound)
    int64_t greatest_of(const int64_t* items, int32_t count)


cdef inline int64_t count_pods(
    const Core* s, const PodView* view, const PodSetPlan* plan, int32_t node_id, bint is_projected
) noexcept nogil:
    cdef const int64_t* available = available_on_node(s, node_id)
    cdef int64_t amount, axis, pods = MAX_PODS
    cdef int32_t i
    for i in range(plan.request_count):
        axis, amount = plan.requests[i].axis, available[plan.requests[i].axis]
        if i < 64 and view.key.ignored >> i & 1:
            continue
        if view.key.kind == FREEABLE_PODS:
            amount += row_of(s, s.ledger.node_preemptible, node_id)[axis]
        if is_projected:
            amount += row_of(s, s.projection.node_freed, node_id)[axis]
        if amount < plan.requests[i].amount:
            return 0
        pods = at_most(pods, amount, plan.requests[i].amount)
    return pods if is_in_service(s, cluster_at(s, view.key.cluster), node_at(s, node_id)) else 0


cdef inline void _recount(
    const Core* s, PodView* view, const PodSetPlan* plan, int32_t node_id, bint is_projected
) noexcept nogil:
    cdef int32_t at = position_in(s, view, node_id)
    cdef int64_t pods
    if at != NONE:
        pods = count_pods(s, view, plan, node_id, is_projected)
        view.by_value[value_of_node(s, view, node_id)] += pods - view.by_node[at]
        view.by_node[at] = pods


cdef PodView* counts_view(
    Core* s, const PodSetPlan* plan, int32_t cluster, int32_t model, int32_t kind, uint64_t ignored
) noexcept nogil:
    """Return a view of counts that is up to date, or NULL."""
    cdef ViewKey key = ViewKey(plan.shape, ignored, cluster, model, kind, 0)
    cdef PodView* view = find_view(s, &key, plan)
    cdef int64_t at
    if view == NULL or view.cursor == s.node_log.written:
        return view
    s.packer.steps += view.value_count // 16  # for the search of its sums that follows
    if must_read_all(s, view):
        s.packer.steps += view.node_count
        for at in range(view.node_count):
            _recount(s, view, plan, view.nodes[at], False)
    else:
        s.packer.steps += s.node_log.written - view.cursor
        for at in range(view.cursor, s.node_log.written):
            _recount(s, view, plan, logged_node(s, at), False)
    mark_up_to_date(s, view)
    return view


cdef void project_counts(const Core* s, PodView* view, const PodSetPlan* plan, bint is_projected) noexcept nogil:
    """Have a view count what has ended in the projection. The caller must undo that, by passing False."""
    cdef int32_t node_id
    for node_id in ints(&s.projection.changed_nodes)[:s.projection.changed_nodes.used]:
        _recount(s, view, plan, node_id, is_projected)


cdef bint has_enough(const Core* s, PodView* view, const PodSetPlan* plan, bint is_projected) noexcept nogil:
    """Tell whether some value of a view, or without `within` the whole view, could take a pod set."""
    cdef int64_t question = s.projection.version if is_projected else NO_TIME
    if view == NULL:
        return True
    if view.answered_at != view.cursor or view.question != question:
        if is_projected:
            project_counts(s, view, plan, True)
        view.answer = greatest_of(view.by_value, view.value_count)
        view.question, view.answered_at = question, view.cursor
        if is_projected:
            project_counts(s, view, plan, False)
    return view.answer >= plan.count
