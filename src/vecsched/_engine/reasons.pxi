# Why an action waits, asked of the gate's own code.

cdef struct Why:
    uint8_t reason  # NO_REASON if nothing stops it
    int32_t blocker  # the queue whose head is in its way
    int32_t cluster  # where
    bint deadlock  # only parents could free what it lacks
    int32_t claimant  # the action that is in its way, if that is not the blocker's head


cdef bint closed_by_strict_head(Core* s, int32_t queue) noexcept nogil:
    cdef const QueueRow* q = queue_at(s, queue)
    cdef int32_t cluster
    if q.short_of_budget:
        return True
    for cluster in ints(&s.usable)[:s.usable.used]:
        if not could_use(s, shape_at(s, row_at(s, q.head).shape), queue, cluster):
            return False
    return True


cdef int32_t lacks_only_a_slot(Core* s, const Shape* shape, int32_t queue) noexcept nogil:
    """Return a usable cluster where one more free slot would let the demand pass, or NONE."""
    cdef int32_t cluster
    for cluster in ints(&s.usable)[:s.usable.used]:
        memcpy(s.narrow_room, vector(s, s.free, cluster), s.axes * sizeof(int64_t))
        s.narrow_room[COUNT] += 1
        if passes(s, shape, cluster, s.narrow_room, left_of(s, queue), view_of(NOW_WITH_SLOTS, queue)):
            return cluster
    return NONE


cdef const int64_t* room_in_service(Core* s, int32_t index) noexcept nogil:
    """Return what a cluster has free, less what is free on nodes that take no work."""
    cdef const ClusterRow* cluster = cluster_at(s, index)
    cdef int32_t h, axis
    cdef int64_t idle
    memcpy(s.narrow_room, vector(s, s.free, index), s.axes * sizeof(int64_t))
    for h in cluster.hosts[:cluster.host_count if cluster.sick or cluster.tied else 0]:
        for axis in range(0 if in_service(s, cluster, host_at(s, h)) else s.axes):
            idle = max(vector(s, s.host_free, h)[axis], 0) if vector(s, s.capacity, index)[axis] < UNLIMITED else 0
            s.narrow_room[axis] = max(s.narrow_room[axis] - idle, -1)
            if axis == GPU and idle:
                s.narrow_room[host_at(s, h).model] -= idle
    return s.narrow_room


cdef void why_no_room(Core* s, const Shape* shape, int32_t queue, Why* why) noexcept nogil:
    cdef int32_t cluster
    why.reason, why.cluster = WORKER_SLOTS, lacks_only_a_slot(s, shape, queue)
    if why.cluster != NONE:
        return
    for cluster in ints(&s.usable)[:s.usable.used if s.reserves.used else 0]:
        if passes(s, shape, cluster, vector(s, s.free, cluster), left_of(s, queue), view_of(NOW, NONE)):
            why.reason, why.cluster = RESERVED, cluster
            return
    for cluster in ints(&s.usable)[:s.usable.used]:
        if cluster_at(s, cluster).tracks_nodes:
            if passes(s, shape, cluster, room_in_service(s, cluster), left_of(s, queue), view_of(TOTALS_ONLY, NONE)):
                why.reason, why.cluster = FRAGMENTED, cluster
                return
    why.reason = CLUSTER_CAPACITY


cdef int why_refused(Core* s, const Ask* ask, Why* why) except -1 nogil:
    """Say why the gate refuses an action, holds aside."""
    cdef int16_t models[MAX_SETS]
    cdef int32_t at = 0
    charge_claims(s, -1)
    if list_usable(s, ask.shape, ask.queue):
        why.reason = ACTION_CONCURRENCY if vector(s, s.left, ask.queue)[COUNT] < 1 else QUEUE_RESOURCES
    elif s.claims.used and could_start(s, ask):
        why.reason, why.cluster = RESERVED, best_cluster(s, ask, s.rule, models, NULL)
        while at < s.claims.used - 1 and claim_at(s, at).cluster != why.cluster:
            at += 1
        why.blocker, why.claimant = claim_at(s, at).queue, claim_at(s, at).row
    else:
        why_no_room(s, ask.shape, ask.queue, why)
    if s.parents and why.reason <= CLUSTER_CAPACITY:
        why.deadlock = only_parents_hold(s, ask.shape, ask.queue)
    elif s.parents and why.reason == FRAGMENTED:
        why.deadlock = parents_fragment(s, ask.shape, ask.queue)
    charge_claims(s, 1)
    return 0


cdef int32_t reserver_of(Core* s, const Ask* ask, int32_t cluster) noexcept nogil:
    """Return the queue of the earliest reservation that alone refuses the action, else of any that binds."""
    cdef int32_t at = cluster_at(s, cluster).reservation, refuses = NONE, binding = NONE
    cdef const Reservation* reservation
    while at != NONE:
        reservation = reservation_at(s, at)
        if reservation.queue != ask.queue and binds(s, reservation, ask):
            binding = reservation.queue
            memcpy(s.narrow_room, vector(s, s.free, cluster), s.axes * sizeof(int64_t))
            lower_to(s, s.narrow_room, spare_at(s, reservation.spare))
            if not passes(s, ask.shape, cluster, s.narrow_room, left_of(s, ask.queue), view_of(NOW, ask.queue)):
                refuses = reservation.queue
        at = reservation.earlier
    if refuses != NONE:
        return refuses
    return binding if tenant_holder(s, ask) == NONE else tenant_holder(s, ask)


cdef uint8_t passed_over_for(Core* s, const Row* row) noexcept nogil:
    cdef const QueueRow* q = queue_at(s, row.queue)
    cdef uint8_t standing = standing_of(s, shape_at(s, row.shape), row.queue)
    if row.flags & IN_BACKOFF:
        return BACKOFF
    if standing != NO_REASON or bar_of_run(s, q, run_of(row)) <= bar_allowed(q):
        return standing
    return RUN_CONCURRENCY if q.runs >= q.run_cap and not has_started(s, run_of(row)) else PER_RUN_CONCURRENCY


cdef int why_ordinary(Core* s, const Row* row, int32_t in_turn, Why* why) except -1 nogil:
    cdef const QueueRow* q = queue_at(s, row.queue)
    cdef Ask ask = ask_for(s, row, RAW)
    cdef int16_t models[MAX_SETS]
    cdef bint behind = q.head != NONE and row.seq > row_at(s, q.head).seq and not ask.exempt
    cdef bint cut_off = behind and is_cut_off(s, q, row)
    cdef bint short_of_budget = list_usable(s, ask.shape, row.queue)
    if behind and q.acts == STRICT and closed_by_strict_head(s, row.queue):
        why.reason, why.blocker = BEHIND_HEAD, row.queue
    elif short_of_budget or not could_start(s, &ask):
        why_refused(s, &ask, why)
    elif cut_off and q.acts == BACKFILL:
        why.reason, why.blocker = BEHIND_HEAD, row.queue
    else:
        if cut_off:
            ask.end_us = ask.likely_end_us = NEVER
        set_heed(&ask, OWN if behind else RAW)
        why.cluster = best_cluster(s, &ask, s.rule, models, NULL)
        set_heed(&ask, ask.heed | OTHERS | in_turn)
        if why.cluster == NONE or (behind and takes_heads_place(s, q, row)):
            why[0] = Why(WOULD_DELAY_HEAD if q.acts == BACKFILL else BEHIND_HEAD, row.queue, NONE, False, NONE)
        elif not could_start(s, &ask):
            why.reason, why.blocker = RESERVED, reserver_of(s, &ask, why.cluster)
    return 0


cdef inline const Shape* entrance(Core* s, const WarmPool* pool) except NULL nogil:
    """Return what entering a pool takes, and make its cluster the only usable one."""
    s.usable.used = 0
    append_int(&s.usable, pool.cluster)
    return shape_at(s, s.nothing if has_seat(s, pool) else env_at(s, pool.environment).replica)


cdef bint pools_deadlocked(Core* s, const Row* row, uint8_t reason) except -1 nogil:
    cdef const Shape* shape = shape_at(s, row.shape)
    cdef const WarmPool* pool
    cdef int32_t index = next_pool(s, shape, row.queue, NONE)
    cdef bint held = only_parents_hold(s, entrance(s, warm_at(s, index)), row.queue), has_entrance = False
    cdef int64_t busy = 0, parents = 0
    while index != NONE:
        pool = warm_at(s, index)
        busy, parents = busy + pool.busy, parents + pool.parents
        if has_seat(s, pool) or may_grow(s, pool):
            held = (held or not has_entrance) and only_parents_hold(s, entrance(s, pool), row.queue)
            has_entrance = True
        index = next_pool(s, shape, row.queue, index)
    return 0 < parents == busy if reason == ENVIRONMENT_FULL else held


cdef int why_warm(Core* s, const Row* row, Why* why) except -1 nogil:
    cdef const Shape* shape = shape_at(s, row.shape)
    cdef const WarmPool* pool
    cdef Choice choice
    cdef const Shape* way_in
    cdef const int64_t* room
    cdef Ask growth
    cdef int32_t holder, index = next_pool(s, shape, row.queue, NONE)
    cdef bint has_slot = False
    if pool_to_enter(s, row, &growth, &choice) != NONE:
        return 0
    why.cluster = warm_at(s, index).cluster
    why.reason = ACTION_CONCURRENCY if vector(s, s.left, row.queue)[COUNT] < 1 else ENVIRONMENT_FULL
    while index != NONE and why.reason != ACTION_CONCURRENCY and why.reason != BEHIND_HEAD:
        pool = warm_at(s, index)
        index = next_pool(s, shape, row.queue, index)
        way_in = entrance(s, pool)
        if not (has_seat(s, pool) or may_grow(s, pool)) or lacks_only_a_slot(s, way_in, row.queue) == NONE:
            continue
        holder, room = drained_for(s, row, pool), vector(s, s.free, pool.cluster)
        if not passes(s, way_in, pool.cluster, room, left_of(s, row.queue), view_of(NOW, row.queue)):
            if not has_slot:
                why.reason, why.cluster = WORKER_SLOTS, pool.cluster
            continue
        if holder != NONE:
            why[0] = Why(BEHIND_HEAD if holder == row.queue else RESERVED, holder, pool.cluster, False, NONE)
        elif not has_slot:
            why.reason, why.cluster = ENVIRONMENT_FULL, pool.cluster
        has_slot = True
    if s.parents and why.blocker == NONE:
        why.deadlock = pools_deadlocked(s, row, why.reason)
    return 0


cdef int why_waits(Core* s, const Row* row, int32_t in_turn, Why* why) except -1 nogil:
    """Find the first thing that stops a pending action. A cold one leaves in `usable` the clusters it could use."""
    cdef const QueueRow* q = queue_at(s, row.queue)
    why[0] = Why(passed_over_for(s, row), NONE, NONE, False, NONE)
    if why.reason == RUN_CONCURRENCY:
        why.deadlock = 0 < vector(s, s.pinned_budget, row.queue)[COUNT] == q.charges - q.releases
    elif why.reason == PER_RUN_CONCURRENCY and row.run != NONE:
        why.deadlock = 0 < run_at(s, row.run).parents == run_at(s, row.run).in_flight
    elif why.reason == NO_REASON and is_warm(s, shape_at(s, row.shape), row.queue):
        why_warm(s, row, why)
    elif why.reason == NO_REASON and row.flags & CLAIMS:
        why.reason = PREEMPTING
    elif why.reason == NO_REASON:
        why_ordinary(s, row, in_turn, why)
    return 0


cdef inline int note_reason(Core* s, Row* row, uint8_t reason) except -1 nogil:
    if row.reason == NEW:
        histogram_for(s, queue_at(s, row.queue).waits, reason).began += 1
    if row.reason != reason:
        mark(s, <int32_t>(row - row_at(s, 0)))
    row.reason = reason
    return 0


cdef int record_reason(Core* s, Row* row) except -1 nogil:
    cdef Why why
    why_waits(s, row, 0, &why)
    return 0 if why.reason == NO_REASON else note_reason(s, row, DEADLOCK if why.deadlock else why.reason)


cdef int record_reasons(Core* s) except -1 nogil:
    """Note, for the statistics, why this tick's heads and the actions filed since the last one wait."""
    cdef Row* row
    cdef Line* line
    cdef int32_t queue, r
    for queue in ints(&s.active)[:s.active.used]:
        if queue_at(s, queue).head != NONE:
            record_reason(s, row_at(s, queue_at(s, queue).head))
    for r in ints(&s.filed)[:s.filed.used]:
        row = row_at(s, r)
        if row.state != PENDING or row.line == NONE:
            continue
        if row.flags & UNSEEN:
            row.flags &= ~UNSEEN
            mark(s, r)
        line = line_at(s, row.line)
        if row.reason != NEW and row.reason != BACKOFF:
            continue
        if line.reason_tick == s.ticks and line.reason != NEW:
            note_reason(s, row, line.reason)
        else:
            record_reason(s, row)
            line.reason, line.reason_tick = row.reason, s.ticks
    s.filed.used = 0
    return 0
