# Checks what is kept so that a tick on tracked nodes costs what has changed, by working each out again.


cdef int check_node_work(Core* s) except -1:
    cdef const Action* action
    cdef const PodAssignment* assignment
    cdef NodeWork work
    cdef int32_t i, at
    cdef int64_t limit_us, predicted_us
    listed, expected = Counter(), Counter()
    for i in range(s.tables.nodes.used):
        for work in node_at(s, i).work[:node_at(s, i).work_count]:
            listed[i, work.action, work.queue, work.demand, work.plan, work.pods, work.ends_us[0], work.ends_us[1]] += 1
    for i in range(s.tables.actions.used):
        action = action_at(s, i)
        at = own_assignments(s, action) if is_in_flight(action) else NONE
        while at != NONE:
            assignment, at = assignment_at(s, at), assignment_at(s, at).next
            limit_us = predicted_us = later_by(action.placed_us, action.max_runtime_us)
            if action.predicted_position != NONE:
                predicted_us = action.placed_us + action.expected_us
            expected[
                assignment.node, i, action.queue, action.demand, assignment.plan, assignment.pods, limit_us,
                predicted_us,
            ] += 1
    return expect(listed == expected, "the work that is listed on nodes")


cdef list _contents_of(Core* s, ViewKey key, const PodSetPlan* plan):
    cdef PodView* view
    if key.kind in (FREE_PODS, FREEABLE_PODS):
        view = counts_view(s, plan, key.cluster, key.model, key.kind, key.ignored)
    else:
        view = times_view(s, plan, key.cluster, key.model, key.kind)
    expect(view != NULL, "the memory for a view")
    return [
        [amount for amount in view.by_node[:view.node_count]], [amount for amount in view.by_value[:view.value_count]],
        [time_us for time_us in view.tree[1:2 * view.leaf_count]] if view.leaf_count else None,
    ]


cdef int check_views(Core* s, list demand_ids) except -1:
    """Compare each view, brought up to date from the log, with one that is built anew."""
    cdef const InternedDemand* demand
    cdef const PodView* view
    cdef int32_t i, at
    plans, keys = {}, []
    for i in demand_ids:
        demand = demand_at(s, i)
        for at in range(demand.plan_count if demand.plans else 0):
            plans[demand.plans[at].shape, 0] = plans[demand.plans[at].shape, demand.plans[at].count] = i, at
    for at in range(VIEW_BUCKETS if s.caches.view_count and s.caches.views_epoch == s.timeline.fleet_epoch else 0):
        view = s.caches.views[at]
        if view and (view.key.shape, view.key.count) in plans:
            keys.append((view.key, *plans[view.key.shape, view.key.count]))
    kept = [_contents_of(s, key, &demand_at(s, i).plans[at]) for key, i, at in keys]
    drop_views(s)
    return expect(kept == [_contents_of(s, key, &demand_at(s, i).plans[at]) for key, i, at in keys], "a view of nodes")


cdef list _histograms_of(Core* s, const AmountQuery* query, bint from_view):
    items = bytearray((s.tables.nodes.used + s.tables.quotas.used + 2) * sizeof(AmountCount))
    cdef Slab out = empty_slab(sizeof(AmountCount))
    out.data = <char*>items
    cdef NodeSizes sizes = list_amounts(s, query, &out) if from_view else scan_amounts(s, query, &out)
    amounts = items[:out.used * sizeof(AmountCount)]
    if sizes.largest and from_view:
        list_pieces(s, query, NONE, sizes, &out)
    elif sizes.largest:
        cut_pieces(s, query, NONE, sizes, &out)
    return [sizes, amounts, items[:out.used * sizeof(AmountCount)]]


cdef int check_amount_views(Core* s) except -1:
    """Compare each histogram of nodes and of unlent pieces, brought up to date, with one that is built anew."""
    cdef AmountQuery query
    cdef int32_t at
    for at in range(s.caches.amount_view_count if s.caches.amounts_epoch == s.lending.epoch else 0):
        if s.caches.amount_views[at].by_node:
            query = AmountQuery(at // 2, NOW, at % 2)
            expect(_histograms_of(s, &query, True) == _histograms_of(s, &query, False), "a histogram of lending")
    return 0


cdef int check_queue_ends(Core* s) except -1:
    """Compare each list of a queue's or a tenant's ends with the heaps of all ends."""
    cdef const Heap* heaps[2]
    cdef const QueueEnds* kept
    cdef Entry end
    cdef int32_t quota_id, by_prediction, i
    for quota_id in range(s.tables.quotas.used):
        for by_prediction in range(2):
            kept = &quota_at(s, quota_id).ends[by_prediction]
            if kept.epoch != s.timeline.quota_epoch or not (kept.in_order.size or kept.is_complete):
                continue
            listed, expected = [], []
            for end in kept.in_order.entries[:kept.in_order.size]:
                listed.append((end.key, end.id))
            heaps[0] = &s.timeline.limits
            heaps[1] = &s.timeline.predicted_ends if by_prediction else &s.timeline.limits_of_predicted
            for i in range(2):
                for end in heaps[i].entries[:heaps[i].size]:
                    if is_under(s, action_at(s, end.id).queue, quota_id):
                        if kept.is_complete or end.key <= listed[len(listed) - 1][0]:
                            expected.append((end.key, end.id))
            times = [item[0] for item in listed]
            expect(times == sorted(times) and sorted(listed) == sorted(expected), "the expected ends of a queue")
    return 0


cdef list _lending_totals(const Core* s):
    return [(<const LendingTotal*>s.lending.totals.data)[i] for i in range(s.lending.totals.used)]


cdef int check_lending_totals(Core* s) except -1:
    kept = _lending_totals(s)
    sum_lending_totals(s)
    return expect(kept == _lending_totals(s), "the running totals of lending")
