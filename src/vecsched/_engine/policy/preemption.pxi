# Evicts for an action that cannot start, and nominates it.
#
# Every cluster that it could use is tried with every choice of GPU models, since what it would borrow depends on the
# model. The place whose victims cost least wins. A nominee leaves its queue, so the actions behind it evict in the same
# tick, and a guarantee comes back in one grace period.
#
# An action that finds no victims in other queues looks for some of lower priority in its own. It then honors other
# queues' reservations, so that a priority gains nothing on another queue.
#
# Invariant: an action evicts at most once between outside events, so evictions stop when nothing arrives or finishes.

cdef enum:
    _MAX_TRIED_BEHIND_HEAD = 1000  # actions of one queue, in one tick, for which no victims are found


cdef bint might_preempt(Core* s, const Action* action) noexcept nogil:
    """Tell whether an action, or any behind it, could have a right to evict. This is far cheaper than a search."""
    cdef int32_t queue = action.queue
    if not (queue_at(s, queue).config.preempts and s.settings.gate == GATE_ENFORCE):
        return False
    # What is stopping may be kept for it, and its own work that is stopping will leave its guarantee free.
    if s.timeline.stopping.first != NONE or may_outrank_own_work(s, action):
        return True
    cdef int64_t lowest = lowest_preemptible_priority(s)
    return lowest < queue_at(s, queue).config.priority or (lowest != NEVER and has_idle_guarantee(s, queue, IF_STARTED))


cdef bint _is_possible_place(Core* s, const Preemptor* p, int32_t cluster, const int16_t* models) noexcept nogil:
    """Tell whether the action would fit a cluster that was empty, with the quota that evictions could leave it."""
    cdef int64_t quota[MAX_AXES]
    cdef int64_t left
    cdef int32_t axis, queue = p.action.queue
    cdef const int64_t* whole = effective_quota(s, queue, quota)
    cdef FitView view = view_of(EMPTY, queue)
    for axis in range(s.axes.count):
        left = remaining_of(s, queue)[axis] + row_of(s, s.projection.leaving, queue)[axis]
        quota[axis] = whole[axis] if p.is_within_queue else min(whole[axis], left)
    return fits_with_models(s, p.demand, cluster, capacity_of(s, cluster), quota, &view, models)


cdef bint _next_place(Core* s, Preemptor* p, int32_t* position, ModelChoices* choices) noexcept nogil:
    """Move on to the next cluster of the route and choice of models. Begin with `position` as NONE."""
    cdef ClusterList route = queue_at(s, p.action.queue).config.route
    while True:
        while position[0] == NONE or not next_model_choice(choices):
            position[0] += 1
            if position[0] == route.count:
                return False
            begin_model_choices(s, p.demand, route.items[position[0]], choices)
        if is_open(s, cluster_at(s, route.items[position[0]])):
            if _is_possible_place(s, p, route.items[position[0]], choices.models):
                set_place(s, p, route.items[position[0]], choices.models)
                return True


cdef int _nominate(Core* s, Preemptor* p, int64_t grace_us) except -1 nogil:
    cdef int32_t action_id = id_of(s, p.action)
    cdef PlacementRequest request = delayed_request(s, p, grace_us)
    cdef Nomination* nomination = add_nomination(s, action_id, &p.choice)
    nomination.due_us += grace_us
    charge_nomination(s, nomination, 1)
    if request.honor:
        shrink_spares(s, &request, &p.choice)
    return 0


cdef bint _nominate_for_stopping(Core* s, Preemptor* p, const AxisSet* short_on_nodes) except -1 nogil:
    """Nominate an action that fits once what is stopping has ended, if it is entitled or could have evicted that."""
    cdef const Action* stopping
    cdef int64_t grace_us
    cdef int32_t action_id = s.timeline.stopping.last
    while action_id != NONE:
        stopping = action_at(s, action_id)
        if is_entitled(p, level_of(s, p, stopping), short_on_nodes) or (
            demand_of(s, stopping).preemptible and has_lower_priority(s, stopping, p)
        ):
            grace_us = queue_at(s, stopping.queue).config.grace_us
            if not fits_after_evictions(s, p, grace_us):
                return False  # starting that late, it would delay a head of its queue
            _nominate(s, p, grace_us)
            return True
        action_id = stopping.previous
    return False


cdef struct _Cost:  # of a set of victims, the weightiest field first
    bint breaks_guarantee
    int64_t highest_priority, count, first_placed_us


cdef _Cost _cost_of_chosen(const Core* s, const VictimSearch* search) noexcept nogil:
    cdef _Cost cost = _Cost(search.harmful > 0, INT64_MIN, chosen_victims(s).used, NEVER)
    cdef int32_t index
    for index in ints(chosen_victims(s))[:chosen_victims(s).used]:
        cost.highest_priority = max(cost.highest_priority, victim_at(s, index).priority)
        cost.first_placed_us = min(cost.first_placed_us, victim_at(s, index).placed_us)
    return cost


cdef inline bint _costs_less(const _Cost* a, const _Cost* b) noexcept nogil:
    if a.breaks_guarantee != b.breaks_guarantee:
        return b.breaks_guarantee
    if a.highest_priority != b.highest_priority:
        return a.highest_priority < b.highest_priority
    return a.count < b.count if a.count != b.count else a.first_placed_us > b.first_placed_us


cdef bint _find_cheapest_place(Core* s, VictimSearch* search, Slab* best) except -1 nogil:
    """Leave the action at the place whose victims cost least, and write those to `best`. Tell whether there is one."""
    cdef Preemptor* p = &search.preemptor
    cdef ModelChoices choices
    cdef Choice cheapest
    cdef _Cost cost, least = _Cost(True, NEVER, NEVER, NEVER)
    cdef int32_t i, position = NONE
    while _next_place(s, p, &position, &choices):
        find_shortages(s, p, FUTURE)
        if fits_after_evictions(s, p, 0) or not choose_victims(s, search):
            continue
        cost = _cost_of_chosen(s, search)
        if _costs_less(&cost, &least):
            least, cheapest, best.used = cost, p.choice, 0
            slab_extend(best, chosen_victims(s).used)
            for i in range(best.used):
                (<Victim*>best.data)[i] = victim_at(s, ints(chosen_victims(s))[i])[0]
        spare_all_victims(s)
    if least.count != NEVER:
        p.choice = cheapest
    return least.count != NEVER


cdef bint preempt_for(Core* s, int32_t action_id, bint is_behind_head) except -1 nogil:
    """Nominate an action, evicting for it if need be, and tell whether that was done."""
    cdef VictimSearch search
    cdef Preemptor* p = &search.preemptor
    cdef Slab* victims = &s.scratch.best_victims
    cdef ModelChoices choices
    cdef AxisSet short_on_nodes
    cdef Victim victim
    cdef int64_t grace_us = 0
    cdef int32_t position = NONE
    cdef bint needs_no_victim = False
    p.action, p.is_behind_head, p.is_within_queue = action_at(s, action_id), is_behind_head, False
    p.demand = demand_of(s, p.action)
    project_stopping(s, p.action.queue, NEVER)
    # 1. Nobody is evicted for an action that lacks only what is stopping. Where it lacks nothing, a reservation is in
    #    its way, so that place is of no use.
    while _next_place(s, p, &position, &choices):
        if not fits_after_evictions(s, p, 0):
            continue
        find_shortages(s, p, NOW)
        find_shortages_on_nodes(s, p, NOW, &short_on_nodes)
        if has_any_axis(&p.short_anywhere) or has_any_axis(&short_on_nodes):
            needs_no_victim = True
            if _nominate_for_stopping(s, p, &short_on_nodes):
                return True
    if needs_no_victim or has_evicted_since_event(s, p.action):
        return False
    # 2. Find the victims, in other queues or else in its own.
    if not _find_cheapest_place(s, &search, victims):
        p.is_within_queue = True
        if not (may_outrank_own_work(s, p.action) and _find_cheapest_place(s, &search, victims)):
            return False
    # 3. Stop them, and keep what they free for the action.
    for victim in (<Victim*>victims.data)[:victims.used]:
        evict(s, victim.action, action_id, victim.guarantor)
        grace_us = max(grace_us, queue_at(s, victim.queue).config.grace_us)
    count_evictor(s)
    project_stopping(s, p.action.queue, NEVER)
    fits_after_evictions(s, p, grace_us)
    _nominate(s, p, grace_us)
    return True


cdef int _pass_over(Core* s, const Action* action, Slab* next_in_class) except -1 nogil:
    """Go past an action that was not nominated. Its equals do not try, unless it failed by having evicted already."""
    if not has_evicted_since_event(s, action):
        demand_at(s, action.demand).tried_in = s.reservations.reclaim_passes
    elif action.next != NONE:
        push_in_order(next_in_class, queue_order(action_at(s, action.next)), action.next)
    return 0


cdef bint _may_any_pass_head(Core* s, int32_t queue) noexcept nogil:
    cdef const QueueState* q = queue_at(s, queue)
    cdef int32_t cluster
    if q.head.mode == BACKFILL:
        return q.backfill.tried < q.config.backfill_depth
    for cluster in q.config.route.items[:q.config.route.count]:
        if q.head.mode == GREEDY or not closes_cluster(s, queue, &q.head, cluster):
            return True
    return False


cdef int reclaim_behind_head(Core* s, int32_t queue) except -1 nogil:
    """Evict for the actions behind a queue's head, in order, where the policy would let them start ahead of it."""
    cdef QueueState* q = queue_at(s, queue)
    cdef Slab* next_in_class = &q.backfill.next_in_class
    cdef const Action* action = action_at(s, q.head.action)
    cdef int32_t next, action_id, failures = 0
    if not (might_preempt(s, action) and _may_any_pass_head(s, queue)):
        return 0
    s.reservations.reclaim_passes += 1
    next_in_class.used = 0
    _pass_over(s, action, next_in_class)
    while failures < _MAX_TRIED_BEHIND_HEAD and not has_evicted_enough(s):
        # 1. Take the next action in the queue's order.
        action_id = next_eligible(s, q, IN_ORDER, queue_order(action))
        if action_id == NONE or goes_before(first_in_order(next_in_class), queue_order(action_at(s, action_id))):
            action_id = pop_in_order(next_in_class) if next_in_class.used else NONE
        if action_id == NONE:
            break
        action = action_at(s, action_id)
        next = NONE if action.previous == NONE else action.next
        # 2. Try it. The treap of classes offers the one after it only if it was the first of its class.
        if demand_of(s, action).tried_in == s.reservations.reclaim_passes:
            failures += 1
        elif not is_within_run_caps(s, action) or takes_heads_place(s, action):
            failures += 1
        elif not preempt_for(s, action_id, True):
            failures += 1
            _pass_over(s, action, next_in_class)
        elif next != NONE:
            push_in_order(next_in_class, queue_order(action_at(s, next)), next)
    return 0
