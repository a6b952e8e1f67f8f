# A claim keeps the room that its victims free for the head that evicted them.
#
# While a tick or an explanation runs, each claim is charged as if its head had started, so that every
# other rule heeds it without knowing. At other times nothing is charged for it.

cdef void charge_claim(Core* s, const Claim* claim, int64_t sign) noexcept nogil:
    cdef const Shape* shape = shape_at(s, claim.shape)
    add_to_budgets(s, s.left, claim.queue, shape, claim.models, -sign)
    add_to_room(vector(s, s.free, claim.cluster), shape, claim.models, -sign)
    add_spots(s, s.host_free, shape, claim.spots, -sign)
    room_changed(s, claim.cluster, sign < 0, NEVER)


cdef inline void charge_claims(Core* s, int64_t sign) noexcept nogil:
    cdef int32_t i
    for i in range(s.claims.used):
        charge_claim(s, claim_at(s, i), sign)


cdef int64_t claimed_by(const Core* s, int32_t queue, int64_t axis) noexcept nogil:
    cdef const Claim* claim
    cdef int64_t claimed = 0
    cdef int32_t i
    for i in range(s.claims.used):
        claim = claim_at(s, i)
        if claim.queue == queue:
            claimed += charge_on(s, shape_at(s, claim.shape), claim.models, axis)
    return claimed


cdef const Claim* claim_of(const Core* s, int32_t r) noexcept nogil:
    """Return the claim of an action that has the flag."""
    cdef const Claim* claim = claim_at(s, s.claims.used - 1)
    while claim.row != r:
        claim -= 1
    return claim


cdef int lapse(Core* s, const Claim* claim) except -1 nogil:
    row_at(s, claim.row).flags &= ~CLAIMS
    return mark(s, claim.row)


cdef void drop_lapsed(Core* s) noexcept nogil:
    """Forget the claims, none of them charged, of actions that have lost the flag."""
    cdef int32_t i, kept = 0
    for i in range(s.claims.used):
        if row_at(s, claim_at(s, i).row).flags & CLAIMS:
            claim_at(s, kept)[0] = claim_at(s, i)[0]
            kept += 1
        else:
            drop_spots(s, &claim_at(s, i).spots)
    s.claims.used = kept


cdef int lapse_claims(Core* s, int32_t cluster) except -1 nogil:
    """End the claims on a cluster, or with NONE on all."""
    cdef int32_t i
    drop_lapsed(s)
    for i in range(s.claims.used):
        if cluster == NONE or claim_at(s, i).cluster == cluster:
            lapse(s, claim_at(s, i))
    drop_lapsed(s)
    return 0


cdef inline bint is_awaited(const Core* s, const Claim* claim, const Row* stopping) noexcept nogil:
    return stopping.cluster == claim.cluster and extra_at(s, stopping.extra).stop_order <= claim.stop_order


cdef bint awaits_victims(Core* s, const Claim* claim) except -1 nogil:
    """Tell whether a head will still pass on its cluster once what was stopping there has ended."""
    cdef Future future
    cdef int32_t r = s.stopping_first
    cdef bint awaits = False
    begin_future(s, &future, claim.queue, False)
    while r != NONE:
        if is_awaited(s, claim, row_at(s, r)):
            give_back(s, &future, row_at(s, r), 1)
            awaits = True
        r = row_at(s, r).next
    if not (awaits and is_open(s, cluster_at(s, claim.cluster)) and routes_to(queue_at(s, claim.queue), claim.cluster)):
        return False
    return passes_then(s, shape_at(s, claim.shape), claim.queue, claim.cluster)


cdef int start_claimants(Core* s) except -1 nogil:
    """Start each head whose room is free, heeding only earlier claims. Those that still stand are charged."""
    cdef const Claim* claim
    cdef const Row* row
    cdef Choice choice
    cdef Ask ask
    cdef int32_t i
    drop_lapsed(s)
    for i in range(s.claims.used):
        claim = claim_at(s, i)
        row = row_at(s, claim.row)
        ask = ask_for(s, row, RAW)
        if passed_over_for(s, row) != NO_REASON or is_warm(s, ask.shape, row.queue):
            lapse(s, claim)
        elif s.failed_cluster == NONE and choose(s, &ask, &choice):
            place(s, claim.row, &ask, &choice)
        elif s.failed_cluster != NONE or awaits_victims(s, claim):
            charge_claim(s, claim, 1)
        else:
            lapse(s, claim)
    drop_lapsed(s)
    return 0


cdef Claim* add_claim(Core* s, int32_t r, int32_t cluster, const int16_t* models) except NULL nogil:
    """Add a claim, uncharged, to the spots in `held`."""
    cdef Row* row = row_at(s, r)
    cdef int32_t index = pool_extend(&s.claims, 1)
    cdef Claim* claim = claim_at(s, index)
    claim.row, claim.queue, claim.shape, claim.cluster = r, row.queue, row.shape, cluster
    claim.spots, claim.stop_order, claim.due_us = keep_spots(s, &s.held), s.stop_seq, s.now_us
    memcpy(claim.models, models, shape_at(s, row.shape).sets * sizeof(int16_t))
    row.flags |= CLAIMS
    mark(s, r)
    return claim


cdef int preempt(Core* s, int32_t r) except -1 nogil:
    """Evict for a head, if it waits only for capacity and that lets it start."""
    cdef const Row* head = row_at(s, r)
    cdef const Shape* shape = shape_at(s, head.shape)
    cdef int16_t models[MAX_SETS]
    cdef Future future
    cdef int64_t grace_us = 0
    cdef int32_t victim, cluster
    cdef bint has_victims = False
    if list_usable(s, shape, head.queue):
        return 0
    for cluster in ints(&s.usable)[:s.usable.used]:
        has_victims |= cluster_at(s, cluster).preemptible_first != NONE
    cluster = choose_victims(s, &future, head) if has_victims else NONE
    if cluster == NONE:
        return 0
    for victim in ints(&s.evicted)[:s.evicted.used]:
        give_back(s, &future, row_at(s, victim), 1)
        stop(s, victim, BY_PREEMPTION)
        queue_at(s, row_at(s, victim).queue).preempted += 1
        grace_us = max(grace_us, queue_at(s, row_at(s, victim).queue).grace_us)
    s.held.used, s.usable.used, ints(&s.usable)[0] = 0, 1, cluster
    first_passing(s, shape, head.queue, &s.usable, NONE, models)
    cdef Claim* claim = add_claim(s, r, cluster, models)
    claim.due_us += grace_us
    charge_claim(s, claim, 1)
    return 0


cdef int hold_for_claim(Core* s, int32_t queue) except -1 nogil:
    """Have a queue act as a strict one behind a head whose claim keeps its room and its budget."""
    cdef QueueRow* q = queue_at(s, queue)
    cdef int32_t axis
    q.acts, q.short_of_budget, q.holds_everywhere = STRICT, False, False
    q.head_needs_run = bar_of_run(s, q, run_of(row_at(s, q.head))) == NEEDS_NEW_RUN
    remember_hold(s, queue, claim_of(s, q.head).cluster, NEVER)
    q.spare_budget = pool_extend(&s.spares, 2 * s.axes)
    q.spare_room = q.asked = q.spare_budget + s.axes
    cdef const int64_t* left = left_of(s, queue)
    for axis in range(s.axes):
        spare_at(s, q.spare_budget)[axis], spare_at(s, q.spare_room)[axis] = max(left[axis], 0), 0
    return 0
