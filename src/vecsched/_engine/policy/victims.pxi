# Chooses the victims that let an action start at one place.
#
# The method is that of the Kubernetes scheduler: take victims until the action fits, and then reprieve each that turns
# out not to be needed. On tracked nodes it first decides where the pods will go, since taking victims in order would
# spend a borrower's whole surplus on nodes that never come free.
#
# A queue may lose only its surplus and one action more, which makes the choice a knapsack problem. So the greedy method
# is tried with three strategies, from the kindest to the most forceful, and then every subset if there are few.
#
# Invariant: a set is returned only if `_is_allowed`, which is the whole rule, accepts it.

cdef enum:
    _MAX_PLANS = 8  # of nodes, for one strategy and one range of priorities


cdef bint _each_borrows(Core* s, const Preemptor* p, const AxisSet* short_on_nodes, int32_t root) noexcept nogil:
    """Tell whether the chosen victims under one topmost tenant or queue may be evicted, taken youngest first."""
    cdef const Slab* chosen = chosen_victims(s)
    cdef int32_t index
    cdef bint allowed = True
    for index in ints(chosen)[:chosen.used]:
        if root_of(s, victim_at(s, index).queue) == root:
            count_as_leaving(s, index, -1)
    for index in ints(chosen)[:chosen.used]:
        if root_of(s, victim_at(s, index).queue) == root:
            allowed = allowed and may_evict(s, p, action_of_victim(s, index), short_on_nodes)
            count_as_leaving(s, index, 1)
    return allowed


cdef bint _is_allowed(Core* s, VictimSearch* search) noexcept nogil:
    """Tell whether the action fits without the chosen victims, and may evict each when they are taken youngest first.

    If so, this leaves in each its guarantor, and counts the harmful ones.
    """
    cdef Preemptor* p = &search.preemptor
    cdef const Slab* chosen = chosen_victims(s)
    cdef const Action* victim
    cdef AxisSet short_on_nodes
    cdef int32_t index
    cdef bint allowed = True
    if not fits_after_evictions(s, p, longest_grace(s)):
        return False
    for index in ints(chosen)[:chosen.used]:
        project_end(s, action_of_victim(s, index), -1)
    find_shortages_on_nodes(s, p, FUTURE, &short_on_nodes)
    search.harmful = 0
    for index in ints(chosen)[:chosen.used]:
        victim = action_of_victim(s, index)
        allowed = allowed and may_evict(s, p, victim, &short_on_nodes)
        search.harmful += not is_harmless(s, p, victim)
        victim_at(s, index).guarantor = guarantor_against(s, p, victim, &short_on_nodes)
        project_end(s, victim, 1)
    return allowed


cdef bint _try_taking(
    Core* s, VictimSearch* search, int32_t index, const AxisSet* short_on_nodes, bint must_be_harmless
) noexcept nogil:
    cdef const Preemptor* p = &search.preemptor
    cdef Victim* victim = victim_at(s, index)
    victim.is_harmful = not is_harmless(s, p, action_of_victim(s, index))
    if victim.is_harmful and must_be_harmless:
        return False
    # While no queue has gone below its guarantee, the order in which the victims are taken makes no difference.
    if search.harmful == 0 and not may_evict(s, p, action_of_victim(s, index), short_on_nodes):
        return False
    choose_victim(s, index)
    if (search.harmful or victim.is_harmful) and not _each_borrows(s, p, short_on_nodes, root_of(s, victim.queue)):
        spare_victim(s, index)
        return False
    search.harmful += victim.is_harmful
    return True


cdef bint _frees_a_needed_node(const Core* s, const Action* action) noexcept nogil:
    cdef int64_t lacking[MAX_AXES]
    cdef const PodAssignment* assignment
    cdef int32_t at = action.assignments
    while at != NONE:
        assignment = assignment_at(s, at)
        lacking_on(s, assignment.node, needed_on(s, assignment.node), lacking)
        if requests_any(&demand_of(s, action).plans[assignment.plan], lacking):
            return True
        at = assignment.next
    return False


cdef bint _frees_a_needed_total(const Core* s, const Preemptor* p, const Action* victim) noexcept nogil:
    """Tell whether a victim holds what the cluster or a quota still lacks. With NULL, tell whether any is lacking."""
    cdef const int64_t* available = projected_on(s, p.choice.cluster)
    cdef int32_t axis, level
    for axis in range(s.axes.count):
        if p.requested[axis] == 0 or (victim and not charge_on(s, demand_of(s, victim), models_of(victim), axis)):
            continue
        if p.requested[axis] > available[axis] and not s.axes.is_cap[axis]:
            if victim == NULL or victim.cluster == p.choice.cluster:
                return True
        if p.is_within_queue and quota_lacking(s, p, p.action.queue, axis, FUTURE) > 0:
            return True
        for level in range(level_of(s, p, victim) if victim else 0, p.level_count - 1):
            if quota_lacking(s, p, p.tenants[level], axis, FUTURE) > 0:
                return True
    return False


cdef void _take_on_nodes(Core* s, VictimSearch* search, const AxisSet* short, bint must_be_harmless) noexcept nogil:
    cdef int32_t i
    for i in range(search.count):
        if not victim_at(s, i).is_chosen and _frees_a_needed_node(s, action_of_victim(s, i)):
            _try_taking(s, search, i, short, must_be_harmless)


cdef bint _take_for_totals(Core* s, VictimSearch* search, const AxisSet* short, bint must_be_harmless) noexcept nogil:
    """Take victims until the totals suffice, and tell whether the action then fits."""
    cdef Preemptor* p = &search.preemptor
    cdef bint lacks_totals = _frees_a_needed_total(s, p, NULL)
    cdef int32_t i = 0
    while lacks_totals and i < search.count:
        if not victim_at(s, i).is_chosen and _frees_a_needed_total(s, p, action_of_victim(s, i)):
            if _try_taking(s, search, i, short, must_be_harmless):
                lacks_totals = _frees_a_needed_total(s, p, NULL)
        i += 1
    if lacks_totals:
        return False
    if fits_after_evictions(s, p, longest_grace(s)):
        return True
    # What is left is a guarantee that is not lent, for which any borrower may help.
    if s.tables.lending_groups.used:
        for i in range(search.count):
            if not victim_at(s, i).is_chosen and _try_taking(s, search, i, short, must_be_harmless):
                if fits_after_evictions(s, p, longest_grace(s)):
                    return True
    return False


cdef int32_t _plan_nodes(Core* s, VictimSearch* search, const Slab* ruled_out) except -1 nogil:
    """Choose the nodes that need the fewest victims, and tell whether there are any."""
    cdef Preemptor* p = &search.preemptor
    cdef FitView view = view_of(FUTURE, NONE, p.choice.assignments)
    cdef int32_t node_id
    view.adjust, view.rank, view.context, view.waits_for_nodes = add_victims_back, rank_by_victims, search, True
    list_victims_on_nodes(s, search.count)
    for node_id in ints(ruled_out)[:ruled_out.used]:
        node_at(s, node_id).first_victim = NONE
    cdef bint found = pack(s, p.demand, p.choice.cluster, p.choice.models, &view)
    clear_victims_on_nodes(s)
    return found


cdef bint _clear_nodes(Core* s, VictimSearch* search, AxisSet* short) except -1 nogil:
    """Plan the pods' nodes and take the victims on them. Write what they lacked, and tell whether that worked."""
    cdef int64_t lacking[MAX_AXES]
    cdef Preemptor* p = &search.preemptor
    cdef Slab* ruled_out = &s.scratch.ruled_out_nodes
    cdef PodAssignment assignment
    cdef int32_t before, _
    ruled_out.used = 0
    for _ in range(_MAX_PLANS):
        if not _plan_nodes(s, search, ruled_out):
            break
        find_shortages_on_nodes(s, p, FUTURE, short)
        add_needed(s, p.demand, &p.choice, 1)
        if search.strategy != LARGEST_FIRST:
            _take_on_nodes(s, search, short, True)
        if search.strategy != HARMLESS_ONLY:
            _take_on_nodes(s, search, short, False)
        # Each node was ranked alone, so together they may ask too much of one queue. Plan again without those.
        before = ruled_out.used
        for assignment in assignments_in(p.choice.assignments)[:p.choice.assignments.used]:
            lacking_on(s, assignment.node, needed_on(s, assignment.node), lacking)
            if requests_any(&p.demand.plans[assignment.plan], lacking):
                append_int(ruled_out, assignment.node)
        add_needed(s, p.demand, &p.choice, -1)
        if ruled_out.used == before:
            return True
        spare_all_victims(s)
        search.harmful = 0
    return False


cdef void _reprieve(Core* s, VictimSearch* search, bint harmful) noexcept nogil:
    """Spare each harmful victim, or each other one, that the action can do without, the most valuable first."""
    cdef Preemptor* p = &search.preemptor
    cdef int32_t i
    for i in range(search.count - 1, -1, -1):
        if victim_at(s, i).is_chosen and victim_at(s, i).is_harmful == harmful:
            spare_victim(s, i)
            if not fits_after_evictions(s, p, longest_grace(s) if p.is_behind_head or p.is_within_queue else 0):
                choose_victim(s, i)


cdef bint _try_strategy(Core* s, VictimSearch* search, int32_t strategy, int32_t count) except -1 nogil:
    cdef AxisSet short
    cdef bint found = False
    search.strategy, search.count, search.harmful = strategy, count, 0
    clear_axes(&short)
    if assigns_nodes(s, search.preemptor.choice.cluster) and not _clear_nodes(s, search, &short):
        return False
    if strategy != LARGEST_FIRST:
        found = _take_for_totals(s, search, &short, True)
    if strategy != HARMLESS_ONLY and not found:
        found = _take_for_totals(s, search, &short, False)
    if found:
        _reprieve(s, search, True)
        _reprieve(s, search, False)
        if _is_allowed(s, search):
            return True
    spare_all_victims(s)
    return False


cdef bint _try_by_priority(Core* s, VictimSearch* search, int32_t strategy, int32_t listed) except -1 nogil:
    """Try a strategy on as few priorities as will do. By totals, taking the candidates in order sees to that."""
    cdef int32_t count
    if assigns_nodes(s, search.preemptor.choice.cluster):
        for count in range(1, listed):
            if victim_at(s, count).priority != victim_at(s, count - 1).priority:
                if _try_strategy(s, search, strategy, count):
                    return True
    return _try_strategy(s, search, strategy, listed)


cdef bint _try_every_subset(Core* s, VictimSearch* search, int32_t count) noexcept nogil:
    """Count in binary, so that each set comes after its own subsets and after those of more preferred victims."""
    cdef int32_t subset, i
    for subset in range(1, 1 << count):
        for i in range(count):
            if subset >> i & 1 and not victim_at(s, i).is_chosen:
                choose_victim(s, i)
            elif victim_at(s, i).is_chosen and not subset >> i & 1:
                spare_victim(s, i)
        if _is_allowed(s, search):
            return True
    spare_all_victims(s)
    return False


cdef bint _could_all_suffice(Core* s, VictimSearch* search, int32_t count) noexcept nogil:
    """Tell whether the totals, and each pod set taken alone, would fit without any of the candidates."""
    cdef const Preemptor* p = &search.preemptor
    cdef int32_t i, model
    for i in range(count):
        project_end(s, action_of_victim(s, i), 1)
    cdef bint suffice = not _frees_a_needed_total(s, p, NULL)
    if assigns_nodes(s, p.choice.cluster):
        for i in range(p.demand.plan_count):
            model = p.choice.models[i] if i < p.demand.gpu_set_count else NONE
            suffice = suffice and (
                pods_on_cluster(s, &p.demand.plans[i], model, p.choice.cluster, FUTURE) >= p.demand.plans[i].count
            )
    for i in range(count):
        project_end(s, action_of_victim(s, i), -1)
    return suffice


cdef bint choose_victims(Core* s, VictimSearch* search) except -1 nogil:
    """Tell whether an allowed set of victims was found. If so it is left chosen, with the action's nodes."""
    cdef const Preemptor* p = &search.preemptor
    cdef int32_t listed = list_victims(s, p) if could_pass_own_heads(s, p) else 0
    if listed == 0:
        return False
    if _try_by_priority(s, search, HARMLESS_ONLY, listed):
        return True
    listed = keep_evictable(s, p, listed)
    if listed == 0 or not _could_all_suffice(s, search, listed):
        return False
    if _try_by_priority(s, search, HARMLESS_FIRST, listed):
        return True
    if listed <= MAX_FOR_SUBSETS:
        return _try_every_subset(s, search, listed)
    sort_victims_by_size(s, p, listed)
    return _try_strategy(s, search, LARGEST_FIRST, listed)
