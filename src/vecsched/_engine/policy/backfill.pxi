# Behind a head: finds the next action that may start ahead of it.
#
# Under the backfill policies this is EASY backfill (Lifka, 1995): a candidate may start if it ends before the head's
# shadow time, or fits in the spare that the head will not need. With predictions, candidates are taken shortest first
# (Tsafrir, Etsion and Feitelson, 2007). The time up to a shadow time is its reservation's *window*. Strict and
# greedy queues use the same search. Their own heads have no window, but they may use those of other queues' heads.
# An *exempt child* ignores every reservation, because a head is waiting for its parent (`accounting/parents.pxi`).
#
# The search goes through classes and not actions. Within a tick, what is available and what is spare only shrink, so
# a class that fails because of its demand is done with. A class that fails because its first action is too long is
# tried action by action, since a later one may have a shorter `max_runtime`.
#
# Invariant: no action that starts here delays a head whose reservation it honors.

cdef void _update_bound(Core* s, int32_t queue) noexcept nogil:
    """Work out the most that any candidate of a queue could be given, so that the treap can skip larger classes."""
    cdef int64_t buffer[MAX_AXES]
    cdef QueueState* q = queue_at(s, queue)
    cdef int64_t* bound = q.backfill.bound
    cdef PlacementRequest request = PlacementRequest(
        NULL, queue, HONOR_ALL, NONE, False, NULL, before_all(), s.clock.now_us, s.clock.now_us, False
    )
    cdef const int64_t* amounts
    cdef int32_t cluster, axis
    if q.head.mode == BACKFILL or s.reservations.exempts_children:
        # A backfill queue counts the candidates that reservations refuse, so they must not be skipped. Nor must
        # exempt children, which reservations do not bind.
        request.honor = HONOR_NONE
    elif may_pass_by_guarantee(s, queue):
        request.honor = HONOR_OWN
    for axis in range(FIXED_AXES):
        bound[axis] = INT64_MIN
    for cluster in q.config.route.items[:q.config.route.count]:
        amounts = available_to(s, &request, cluster, buffer) if request.honor else available_on(s, cluster)
        if amounts and cluster_at(s, cluster).healthy and amounts[SLOTS] > 0:
            for axis in range(FIXED_AXES):
                bound[axis] = max(bound[axis], amounts[axis])
    lower_to(bound, quota_available_to(s, &request, buffer), FIXED_AXES)
    q.backfill.bound_placements = s.outbox.placed.used


cdef inline void _tighten_bound(Core* s, int32_t queue) noexcept nogil:
    if queue_at(s, queue).backfill.bound_placements != s.outbox.placed.used:
        _update_bound(s, queue)


cdef inline int _queue_next_of_class(Core* s, QueueState* q, const Action* action) except -1 nogil:
    """Make the next action of the same class a candidate too."""
    if action.next != NONE:
        push_in_order(&q.backfill.next_in_class, candidate_order(s, action_at(s, action.next)), action.next)
    return 0


cdef int begin_backfill(Core* s, int32_t queue) except -1 nogil:
    cdef QueueState* q = queue_at(s, queue)
    cdef const Action* head = action_at(s, q.head.action)
    q.turn.phase = BACKFILLING
    q.backfill.cursor = queue_order(head) if q.backlog.estimate_kind == NO_ESTIMATE else before_all()
    q.backfill.cutoff = after_all() if q.config.backfill_depth else q.backfill.cursor
    q.backfill.tried = q.backfill.next_in_class.used = 0
    _update_bound(s, queue)
    return _queue_next_of_class(s, q, head)


cdef inline bint is_cut_off(const Core* s, const Action* action) noexcept nogil:
    """Tell whether a candidate comes after the last one that `backfill_depth` allowed."""
    return goes_before(queue_at(s, action.queue).backfill.cutoff, candidate_order(s, action))


cdef inline int32_t _next_candidate(Core* s, QueueState* q) noexcept nogil:
    """Return the next action in candidate order that is within the bound, or NONE."""
    cdef BackfillSearch* search = &q.backfill
    cdef int32_t tree = IN_ORDER if q.backlog.estimate_kind == NO_ESTIMATE else BY_ESTIMATE
    cdef int32_t queued, next = NONE
    cdef OrderKey key = after_all()
    search.bound[ELIGIBILITY] = eligibility_limit(q)
    cdef int32_t class_id = treap_first(s, q.backlog.trees[tree], search.cursor, search.bound)
    if class_id != NONE:
        next = class_at(s, class_id).actions.first
        key = candidate_order(s, action_at(s, next))
    while goes_before(first_in_order(&search.next_in_class), key):
        queued = pop_in_order(&search.next_in_class)
        class_id = action_at(s, queued).class_id
        if is_within(treap_node_at(s, class_at(s, class_id).treap_nodes[tree]).measures, search.bound):
            next, key = queued, candidate_order(s, action_at(s, queued))
    search.cursor = key
    return next


cdef inline bint _is_past_depth(const QueueState* q) noexcept nogil:
    return q.backfill.tried >= q.config.backfill_depth


cdef inline void _count_try(QueueState* q) noexcept nogil:
    q.backfill.tried += 1
    if q.backfill.tried == q.config.backfill_depth:
        q.backfill.cutoff = q.backfill.cursor


cdef inline bint _leaves_room_under_run_caps(
    const Core* s, const Action* action, const PlacementRequest* request
) noexcept nogil:
    """Tell whether the head could still start under the queue's run caps after this action had."""
    return request.is_exempt or not takes_heads_place(s, action)


cdef inline bint _start_if_admitted(Core* s, int32_t action_id, const PlacementRequest* request) except -1 nogil:
    cdef const Action* action = action_at(s, action_id)
    cdef Choice choice
    if not (_leaves_room_under_run_caps(s, action, request) and choose(s, request, &choice)):
        return False
    # The treap of classes offers only the first action of each, so the one after any other must be queued here.
    if action.previous != NONE:
        _queue_next_of_class(s, queue_at(s, action.queue), action)
    start_action(s, action_id, request, &choice)
    return True


cdef inline bint _is_no_shorter(const Action* action, const Action* other) noexcept nogil:
    """Tell whether an action outlasts every window that another does."""
    return (
        action.max_runtime_us >= other.max_runtime_us and action.predicted_us >= other.predicted_us
        and not (action.flags ^ other.flags) & SELF_PREDICTED
    )


cdef inline bint may_skip_tries(const Core* s, const QueueState* q) noexcept nogil:
    """Tell whether tries that must fail can be left out, because the queue is too short to reach `backfill_depth`.

    On tracked nodes none is known to fail, since packing may succeed with less room where it failed with more.
    """
    return q.backfill.tried + q.backlog.size < q.config.backfill_depth and s.tables.nodes.used == 0


cdef inline bint _outlasts_first_head(const Core* s, const QueueState* q, const Action* action) noexcept nogil:
    cdef int64_t runtime_us = action.predicted_us if q.head.window.by_prediction else action.max_runtime_us
    return later_by(s.clock.now_us, runtime_us) > q.head.window.until_us


cdef inline bint would_delay_first_head(const Core* s, const Action* action) noexcept nogil:
    """Tell, for a queue with one cluster and without asking the gate, that a candidate is too long and too large."""
    cdef const QueueState* q = queue_at(s, action.queue)
    cdef const InternedDemand* demand = demand_of(s, action)
    if q.config.route.count > 1 or q.head.reserves_everywhere or s.reservations.exempts_children:
        return False
    return _outlasts_first_head(s, q, action) and not has_total(
        spare_at(s, q.head.spare_on_cluster), demand, active_predicate(s, demand)
    )


cdef bint _try_without_counting(Core* s, int32_t action_id) except -1 nogil:
    """Try a candidate. If it is refused, pass over the rest of its class up to the first action that is shorter."""
    cdef const Action* action = action_at(s, action_id)
    cdef const Action* last = action
    cdef QueueState* q = queue_at(s, action.queue)
    if would_delay_first_head(s, action):
        while last.next != NONE and _outlasts_first_head(s, q, action_at(s, last.next)):
            last = action_at(s, last.next)
        _queue_next_of_class(s, q, last)
        return False
    cdef PlacementRequest request = request_for(s, action, HONOR_ALL)
    if _start_if_admitted(s, action_id, &request):
        return True
    _tighten_bound(s, action.queue)
    set_honor(&request, HONOR_NONE)
    if action.next == NONE or not could_start(s, &request):
        return False
    if _leaves_room_under_run_caps(s, action, &request):
        while last.next != NONE and _is_no_shorter(action_at(s, last.next), action):
            last = action_at(s, last.next)
    _queue_next_of_class(s, q, last)
    return False


cdef bint _try_backfill(Core* s, int32_t action_id) except -1 nogil:
    """Try one candidate of a queue whose head has the mode BACKFILL, and tell whether it started."""
    cdef const Action* action = action_at(s, action_id)
    cdef QueueState* q = queue_at(s, action.queue)
    if may_skip_tries(s, q):
        return _try_without_counting(s, action_id)
    cdef PlacementRequest request = request_for(s, action, HONOR_NONE)
    # 1. If it would not fit even without reservations, neither would the rest of its class. That costs no try.
    if not could_start(s, &request):
        _tighten_bound(s, action.queue)
        return False
    # 2. It counts against `backfill_depth`, unless it is an exempt child.
    if not request.is_exempt:
        _count_try(q)
    # 3. It starts if it ends within the window of each reservation, or fits that reservation's spare.
    set_honor(&request, HONOR_ALL)
    if _start_if_admitted(s, action_id, &request):
        return True
    # 4. It would delay a head. The next of its class may be shorter.
    _queue_next_of_class(s, q, action)
    return False


cdef bint _try_overtaking(Core* s, int32_t action_id) except -1 nogil:
    """Try one candidate of a strict or a greedy queue, and tell whether it started."""
    cdef const Action* action = action_at(s, action_id)
    cdef QueueState* q = queue_at(s, action.queue)
    cdef PlacementRequest request = request_for(s, action, HONOR_ALL)
    cdef bint may_use_windows = not _is_past_depth(q)
    # 1. Past `backfill_depth`, a candidate can still use a spare, but no longer another queue's window.
    if not may_use_windows:
        set_end(&request, NEVER)
    if _start_if_admitted(s, action_id, &request):
        return True
    # 2. If only its runtime stopped it, that counts as a try, and the next of its class may be shorter.
    set_end(&request, s.clock.now_us)
    if may_use_windows and s.reservations.any_window:
        if _leaves_room_under_run_caps(s, action, &request) and could_start(s, &request):
            _count_try(q)
            _queue_next_of_class(s, q, action)
            return False
    _tighten_bound(s, action.queue)
    return False


cdef bint start_next_candidate(Core* s, int32_t queue) except -1 nogil:
    """Start the next action that may go ahead of a queue's head. Return False if there is none."""
    cdef QueueState* q = queue_at(s, queue)
    cdef const Action* action
    cdef int32_t action_id
    cdef bint only_children
    while True:
        # Past `backfill_depth`, a backfill queue starts nothing but exempt children.
        only_children = q.head.mode == BACKFILL and _is_past_depth(q)
        if only_children and not s.reservations.exempts_children:
            return False
        action_id = _next_candidate(s, q)
        if action_id == NONE or scorer_failed(s):
            return False
        action = action_at(s, action_id)
        if action_id == q.head.action or (only_children and not is_exempt(s, action)):
            continue
        if _try_backfill(s, action_id) if q.head.mode == BACKFILL else _try_overtaking(s, action_id):
            return True
