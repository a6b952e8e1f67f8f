# The express path: the commonest turn, without the questions that it does not raise.
#
# It applies when the fleet, the queue, the action and its demand are each marked as plain, and nothing else waits in
# the queue. A feature is not plain until `arrays/plain.py` lists it, so a new one takes the general path by default.
# The path is made of the same functions as the general one, and if the action does not fit it changes nothing.
# tests/properties/test_fast_paths.py checks that turning it off changes no decision.

cdef inline bint _is_plain_turn(const Core* s, const QueueState* q) noexcept nogil:
    if not (s.settings.is_plain and q.config.is_plain and s.reservations.shared.used == 0):
        return False
    if q.backlog.trees[IN_ORDER] != NONE or q.backlog.fresh.first == NONE:
        return False
    cdef const Action* action = action_at(s, q.backlog.fresh.first)
    return action.extra == NONE and demand_of(s, action).is_plain


cdef inline int32_t _best_by_totals(const Core* s, const InternedDemand* demand, ClusterList route) noexcept nogil:
    cdef ClusterRank rank, best_rank = lowest_rank()
    cdef int32_t cluster, best = NONE
    for cluster in route.items[:route.count]:
        rank = rank_in_tier(0, available_on(s, cluster))  # plain clusters are all in one tier
        if outranks(rank, best_rank) and cluster_at(s, cluster).healthy:
            if fits_by_totals(s, demand, &demand.predicates[EXACT], cluster, available_on(s, cluster)):
                best, best_rank = cluster, rank
    return best


cdef inline bint take_express_turn(Core* s, int32_t queue) except -1 nogil:
    """Start the first action of a queue if the turn is plain and it fits, and tell whether that was done."""
    cdef QueueState* q = queue_at(s, queue)
    if not _is_plain_turn(s, q):
        return False
    cdef int32_t action_id = q.backlog.fresh.first
    cdef const Action* action = action_at(s, action_id)
    cdef const InternedDemand* demand = demand_of(s, action)
    cdef const FitPredicate* predicate = &demand.predicates[EXACT]
    cdef const int64_t* quota = remaining_of(s, queue)
    cdef Choice choice
    if not has_total(quota, demand, predicate):
        return False
    begin_choice(s, &choice, _best_by_totals(s, demand, q.config.route))
    if choice.cluster == NONE:
        return False
    cdef const int64_t* available = available_on(s, choice.cluster)
    if demand.gpu_set_count:
        if not choose_only_model(s, demand, predicate, choice.cluster, available, quota, available, choice.models):
            return False
    if action.next != NONE:
        prefetch(action_at(s, max(action_at(s, action.next).next, 0)))
    dequeue_fresh(s, q, action)
    set_next_lane(s, queue, True)
    begin_attempt(s, action_id, demand, &choice)
    s.tick.express_turns += 1
    return True
