# Why an action waits, asked of the gate's own code.

cdef struct Why:
    uint8_t reason  # NO_REASON if nothing stops it
    int32_t blocker  # the queue whose head is in its way
    int32_t cluster  # where
    bint deadlock  # only parents could free what it lacks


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
        if passes(s, shape, cluster, s.narrow_room, left_of(s, queue)):
            return cluster
    return NONE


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
            if not passes(s, ask.shape, cluster, s.narrow_room, left_of(s, ask.queue)):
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
    elif short_of_budget:
        why.reason = ACTION_CONCURRENCY if vector(s, s.left, row.queue)[COUNT] < 1 else QUEUE_RESOURCES
    elif not could_start(s, &ask):
        why.cluster = lacks_only_a_slot(s, ask.shape, row.queue)
        why.reason = CLUSTER_CAPACITY if why.cluster == NONE else WORKER_SLOTS
    elif cut_off and q.acts == BACKFILL:
        why.reason, why.blocker = BEHIND_HEAD, row.queue
    else:
        if cut_off:
            ask.end_us = ask.likely_end_us = NEVER
        set_heed(&ask, OWN if behind else RAW)
        why.cluster = best_cluster(s, &ask, s.rule, models)
        set_heed(&ask, ask.heed | OTHERS | in_turn)
        if why.cluster == NONE or (behind and takes_heads_place(s, q, row)):
            why[0] = Why(WOULD_DELAY_HEAD if q.acts == BACKFILL else BEHIND_HEAD, row.queue, NONE, False)
        elif not could_start(s, &ask):
            why.reason, why.blocker = RESERVED, reserver_of(s, &ask, why.cluster)
    if s.parents and ACTION_CONCURRENCY <= why.reason <= CLUSTER_CAPACITY:
        why.deadlock = only_parents_hold(s, ask.shape, row.queue)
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
        if not (has_seat(s, pool) or may_grow(s, pool)) or lacks_only_a_slot(s, entrance(s, pool), row.queue) == NONE:
            continue
        holder = drained_for(s, row, pool)
        if vector(s, s.free, pool.cluster)[COUNT] < 1:
            if not has_slot:
                why.reason, why.cluster = WORKER_SLOTS, pool.cluster
            continue
        if holder != NONE:
            why[0] = Why(BEHIND_HEAD if holder == row.queue else RESERVED, holder, pool.cluster, False)
        elif not has_slot:
            why.reason, why.cluster = ENVIRONMENT_FULL, pool.cluster
        has_slot = True
    if s.parents and why.blocker == NONE:
        why.deadlock = pools_deadlocked(s, row, why.reason)
    return 0


cdef int why_waits(Core* s, const Row* row, int32_t in_turn, Why* why) except -1 nogil:
    """Find the first thing that stops a pending action. A cold one leaves in `usable` the clusters it could use."""
    cdef const QueueRow* q = queue_at(s, row.queue)
    why[0] = Why(passed_over_for(s, row), NONE, NONE, False)
    if why.reason == RUN_CONCURRENCY:
        why.deadlock = 0 < vector(s, s.pinned_budget, row.queue)[COUNT] == q.charges - q.releases
    elif why.reason == PER_RUN_CONCURRENCY and row.run != NONE:
        why.deadlock = 0 < run_at(s, row.run).parents == run_at(s, row.run).in_flight
    elif why.reason == NO_REASON and is_warm(s, shape_at(s, row.shape), row.queue):
        why_warm(s, row, why)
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
