# Whom to evict for a head. The search runs in the future, where all that is stopping has ended.
#
# It decides first where the head will go, and only then whom that takes: evicting in order until it fits
# would spend a borrower's whole surplus on nodes that never come free.

cdef bint is_borrowing(const Core* s, int32_t queue) noexcept nogil:
    """Tell whether a queue is outside its guarantee, not counting what is leaving or only claimed."""
    cdef const QueueRow* q = queue_at(s, queue)
    cdef int64_t axis, used
    cdef int32_t i
    for i in range(q.guarantees):
        axis = q.guarantee[2 * i]
        used = used_by(s, queue, axis) - vector(s, s.leaving, queue)[axis]
        if used > q.guarantee[2 * i + 1] and used - claimed_by(s, queue, axis) > q.guarantee[2 * i + 1]:
            return True
    return q.guarantees == 0


cdef int by_eviction_order(const void* first, const void* second) noexcept nogil:
    cdef const Victim* a = <const Victim*>first
    cdef const Victim* b = <const Victim*>second
    if a.priority != b.priority:
        return 1 if a.priority > b.priority else -1
    if a.placed_us != b.placed_us:
        return 1 if a.placed_us < b.placed_us else -1
    return (a.seq < b.seq) - (a.seq > b.seq)


cdef int list_victims(Core* s, int32_t queue, int32_t cluster, bint reclaims) except -1 nogil:
    cdef const Row* row
    cdef int32_t at, priority, r = cluster_at(s, cluster).preemptible_last
    s.victims.used = 0
    while r != NONE:
        row = row_at(s, r)
        priority = queue_at(s, row.queue).priority
        if row.queue != queue and (reclaims or priority < queue_at(s, queue).priority) and is_borrowing(s, row.queue):
            at = pool_extend(&s.victims, 1)
            victim_at(s, at)[0] = Victim(r, priority, row.placed_us, row.seq, False)
        r = row.previous
    if s.victims.used:
        qsort(s.victims.data, s.victims.used, sizeof(Victim), by_eviction_order)
    return 0


cdef int list_lodgers(Core* s, int32_t count) except -1 nogil:
    """List on each node, in order, those of the first `count` victims that have pods there."""
    cdef int32_t i, at, spot
    cdef Host* host
    for i in range(s.lodgers.used):
        host_at(s, spot_at(s, lodger_at(s, i).spot).host).lodgers = NONE
    s.lodgers.used = 0
    for i in range(count - 1, -1, -1):
        spot = row_at(s, victim_at(s, i).row).spots
        while spot != NONE:
            at, host = pool_extend(&s.lodgers, 1), host_at(s, spot_at(s, spot).host)
            lodger_at(s, at)[0] = Lodger(host.lodgers, i, spot, False)
            host.lodgers, spot = at, spot_at(s, spot).next
    return 0


cdef inline const PodPlan* plan_of(const Core* s, const Lodger* lodger) noexcept nogil:
    return &shape_at(s, row_at(s, victim_at(s, lodger.victim).row).shape).plans[spot_at(s, lodger.spot).plan]


cdef void add_lodgers(const Core* s, int32_t at, int64_t* have) noexcept nogil:
    # `have` is meaningful only on the axes that the caller set. The others may wrap, so they are unsigned.
    cdef const PodPlan* plan
    cdef int32_t i
    while at != NONE:
        plan = plan_of(s, lodger_at(s, at))
        for i in range(plan.axes):
            (<uint64_t*>have)[plan.asks[2 * i]] += spot_at(s, lodger_at(s, at).spot).pods * plan.asks[2 * i + 1]
        at = lodger_at(s, at).next


cdef inline bint frees_any(const PodPlan* plan, const int64_t* lacking) noexcept nogil:
    cdef int32_t i
    for i in range(plan.axes):
        if lacking[plan.asks[2 * i]] > 0:
            return True
    return False


cdef inline const int64_t* lacking_on(Core* s, int32_t h) noexcept nogil:
    """Return by how much the future leaves a node short of its row of `host_taken`."""
    cdef int32_t axis
    cdef int64_t need
    for axis in range(s.axes):
        need = vector(s, s.host_taken, h)[axis]
        s.host_have[axis] = need - vector(s, s.host_free, h)[axis] - vector(s, s.host_freed, h)[axis] if need else 0
    return s.host_have


cdef inline void count_as_leaving(Core* s, const Lodger* lodger, int64_t sign) noexcept nogil:
    cdef const Row* row = row_at(s, victim_at(s, lodger.victim).row)
    if queue_at(s, row.queue).guarantees:
        add_to_budget(s, vector(s, s.leaving, row.queue), shape_at(s, row.shape), models_of(row), sign)


cdef bint count_victims(Core* s, const PodPlan* plan, Option* option) noexcept nogil:
    """Rank a node by the victims that one more pod there takes, then by the last one's place in the order."""
    cdef int32_t each, last = NONE, at = host_at(s, option.host).lodgers
    cdef Lodger* lodger
    cdef bint useful
    add_pods(vector(s, s.host_taken, option.host), plan, 1)
    lacking_on(s, option.host)
    add_pods(vector(s, s.host_taken, option.host), plan, -1)
    option.key = 0
    while at != NONE and frees_any(plan, s.host_have):
        lodger, each, useful = lodger_at(s, at), at, False
        # One victim's pod sets on a node are listed together.
        while at != NONE and lodger_at(s, at).victim == lodger.victim:
            useful |= frees_any(plan_of(s, lodger_at(s, at)), s.host_have)
            at = lodger_at(s, at).next
        if useful and is_borrowing(s, row_at(s, victim_at(s, lodger.victim).row).queue):
            option.key, last, lodger.counted = option.key + 1, lodger.victim, True
            count_as_leaving(s, lodger, 1)
            while each != at:
                add_pods(s.host_have, plan_of(s, lodger_at(s, each)), -spot_at(s, lodger_at(s, each).spot).pods)
                each = lodger_at(s, each).next
    at = host_at(s, option.host).lodgers
    while at != NONE:
        if lodger_at(s, at).counted:
            lodger_at(s, at).counted = False
            count_as_leaving(s, lodger_at(s, at), -1)
        at = lodger_at(s, at).next
    option.tie |= <int64_t>(last + 1) << 17
    return not frees_any(plan, s.host_have)


cdef bint frees_a_node(Core* s, const Row* row) noexcept nogil:
    cdef const Spot* spot
    cdef int32_t at = row.spots
    while at != NONE:
        spot = spot_at(s, at)
        if frees_any(&shape_at(s, row.shape).plans[spot.plan], lacking_on(s, spot.host)):
            return True
        at = spot.next
    return False


cdef bint frees_a_total(const Core* s, const Row* row, const int64_t* asked) noexcept nogil:
    cdef const Shape* shape = shape_at(s, row.shape)
    cdef const int64_t* room = future_room(s, row.cluster)
    cdef int32_t i, axis
    for axis in range(s.axes):
        if asked[axis] and asked[axis] > room[axis] and need_on(shape, axis):
            return True
    for i in range(shape.sets):
        if asked[models_of(row)[i]] and asked[models_of(row)[i]] > room[models_of(row)[i]]:
            return True
    return False


cdef inline int set_gone(Core* s, const Future* future, Victim* victim, bint gone) except -1 nogil:
    if victim.gone != gone:
        victim.gone = gone
        give_back(s, future, row_at(s, victim.row), 1 if gone else -1)
    return 0


cdef bint take_victims(
    Core* s, const Future* future, const Shape* shape, const Choice* choice, int32_t count
) except -1 nogil:
    """Take, of the first `count`, those on the head's nodes, then those who free a total, then any."""
    cdef const int64_t* asked = asked_of(s, shape, choice.cluster, choice.models)
    cdef const Row* row
    cdef int32_t i, stage
    add_found(s, shape, &s.held, 1)
    for i in range(count if s.held.used else 0):
        row = row_at(s, victim_at(s, i).row)
        if frees_a_node(s, row) and is_borrowing(s, row.queue):
            set_gone(s, future, victim_at(s, i), True)
    add_found(s, shape, &s.held, -1)
    for stage in range(2):
        if passes_then(s, shape, future.queue, choice.cluster):
            return True
        for i in range(count):
            row = row_at(s, victim_at(s, i).row)
            if not victim_at(s, i).gone and (stage or frees_a_total(s, row, asked)) and is_borrowing(s, row.queue):
                set_gone(s, future, victim_at(s, i), True)
                if stage and passes_then(s, shape, future.queue, choice.cluster):
                    return True
    return False


cdef bint find_victims(Core* s, const Future* future, const Shape* shape, int32_t cluster) except -1 nogil:
    """Mark as gone few of the listed victims, of the lowest priorities that let the demand pass."""
    cdef View view = View(FUTURE, NONE, NULL, FEWEST_VICTIMS, &s.held)
    cdef const Row* row
    cdef Choice choice
    cdef int32_t i, count
    cdef bint found = False
    choice.cluster = cluster
    memcpy(s.hoped, future_room(s, cluster), s.axes * sizeof(int64_t))
    for count in range(1, s.victims.used + 1):
        row = row_at(s, victim_at(s, count - 1).row)
        add_to_room(s.hoped, shape_at(s, row.shape), models_of(row), 1)
        s.hoped[COUNT] -= 1 - slot_freed_by(s, row)
        if count < s.victims.used and victim_at(s, count).priority == victim_at(s, count - 1).priority:
            continue
        if not holds_total(shape, &shape.tests[EXACT], s.hoped):
            continue
        list_lodgers(s, count)
        s.held.used = 0
        found = fits(s, shape, cluster, s.hoped, s.future_budget, future_room(s, cluster), view, choice.models)
        list_lodgers(s, 0)
        found = found and take_victims(s, future, shape, &choice, count)
        for i in range(count - 1, -1, -1):
            if victim_at(s, i).gone:
                set_gone(s, future, victim_at(s, i), False)
                set_gone(s, future, victim_at(s, i), found and not passes_then(s, shape, future.queue, cluster))
        if found:
            break
    return found


cdef int32_t choose_victims(Core* s, Future* future, const Row* head) except -2 nogil:
    """Return the usable cluster where victims cost least, or NONE. They are left in `evicted`."""
    cdef const Shape* shape = shape_at(s, head.shape)
    cdef bint reclaims = fits_guarantee(s, shape, head.queue)
    cdef int16_t models[MAX_SETS]
    cdef Entry cost, least = Entry(NEVER, NEVER, NONE)
    cdef int32_t cluster, i, r = s.stopping_first
    begin_future(s, future, head.queue, False)
    s.tallied = shape
    while r != NONE:
        give_back(s, future, row_at(s, r), 1)
        r = row_at(s, r).next
    if first_passing(s, shape, head.queue, &s.usable, NONE, models) != NONE:
        return NONE
    for cluster in ints(&s.usable)[:s.usable.used]:
        list_victims(s, head.queue, cluster, reclaims and draws_on_guarantee(s, shape, head.queue, cluster))
        if not find_victims(s, future, shape, cluster):
            continue
        cost, s.listed.used = Entry(0, 0, cluster), 0
        for i in range(s.victims.used):
            if victim_at(s, i).gone:
                append_int(&s.listed, victim_at(s, i).row)
                cost.key, cost.tie = victim_at(s, i).priority, cost.tie + 1
                set_gone(s, future, victim_at(s, i), False)
        if precedes(&cost, &least):
            least, s.evicted, s.listed = cost, s.listed, s.evicted
    return least.id
