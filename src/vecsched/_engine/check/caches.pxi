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
        at = action.assignments if is_in_flight(action) else NONE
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
        view = times_view(s, plan, key.cluster, key.model, key.kind == SOONEST_BY_PREDICTIONS)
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


cdef list _lending_totals(const Core* s):
    return [(<const LendingTotal*>s.lending.totals.data)[i] for i in range(s.lending.totals.used)]


cdef int check_lending_totals(Core* s) except -1:
    kept = _lending_totals(s)
    sum_lending_totals(s)
    return expect(kept == _lending_totals(s), "the running totals of lending")
