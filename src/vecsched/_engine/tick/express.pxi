# The express path: the commonest turn, without the questions that it does not raise.
#
# It applies when the fleet, the queue, the action and its demand are each marked as plain, and nothing else waits in
# the queue. A feature is not plain until `arrays/plain.py` lists it, so a new one takes the general path by default.
# The path is made of the same functions as the general one, and if the action does not fit it changes nothing.
# tests/properties/test_fast_paths.py checks that turning it off changes no decision.

cdef inline int32_t _best_by_totals(const Core* s, const InternedDemand* demand, ClusterList route) noexcept nogil:
    cdef ClusterRank rank, best_rank = lowest_rank()
    cdef int32_t cluster, best = NONE
    for cluster in route.items[:route.count]:
        rank = rank_in_tier(0, available_on(s, cluster))  # plain clusters are all in one tier
        if outranks(rank, best_rank) and cluster_at(s, cluster).healthy:
            if fits_by_totals(s, demand, &demand.predicates[EXACT], cluster, available_on(s, cluster)):
                best, best_rank = cluster, rank
    return best


cdef inline bint _take_express_turn(Core* s, int32_t queue) except -1 nogil:
    """Start the first action of a queue if the turn is plain and it fits, and tell whether that was done."""
    cdef QueueState* q = queue_at(s, queue)
    cdef int32_t action_id = q.backlog.fresh.first
    if not (q.config.is_plain and q.backlog.trees[IN_ORDER] == NONE and action_id != NONE):
        return False
    cdef Action* action = action_at(s, action_id)
    cdef const InternedDemand* demand = demand_of(s, action)
    cdef const FitPredicate* predicate = &demand.predicates[EXACT]
    cdef const int64_t* quota = remaining_of(s, queue)
    if not (action.extra == NONE and demand.is_plain and has_total(quota, demand, predicate)):
        return False
    cdef Charge charge = Charge(demand, &action.model, queue, _best_by_totals(s, demand, q.config.route), NONE, True)
    if charge.cluster == NONE:
        return False
    cdef const int64_t* available = available_on(s, charge.cluster)
    if demand.gpu_set_count:
        if not choose_only_model(s, demand, predicate, charge.cluster, available, quota, available, &action.model):
            return False
    if action.next != NONE:
        prefetch_action(s, max(action_at(s, action.next).next, 0))
    begin_plain_attempt(s, action_id, action, q, &charge)
    dequeue_fresh(s, q, action)
    set_next_lane(s, queue, True)
    # The queue has no classes, so its next action is the next fresh one, and its warm lane is empty.
    q.turn.next, q.turn.ordinary_left = action.next, action.next != NONE
    if action.next == NONE:
        end_turn(s, queue)
    elif s.tick.turns.remaining > 1:  # a fresh action was never deferred, so its age is its `seq`
        loser_tree_replay(&s.tick.turns, serving_key(s, queue, queue, action_at(s, action.next).seq))
    return True


cdef int take_express_turns(Core* s) except -1 nogil:
    """Take turns for as long as they are plain. The tournament's winner is then left to the general path."""
    cdef int64_t taken = 0, most = s.tick.max_placements - s.outbox.placed.used
    while taken < most and s.tick.turns.remaining and _take_express_turn(s, loser_tree_winner(&s.tick.turns)):
        taken += 1
    s.tick.express_turns += taken
    return 0
