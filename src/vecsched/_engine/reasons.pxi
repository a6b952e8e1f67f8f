# Why an action waits, asked of the gate's own code.

cdef struct Why:
    uint8_t reason  # NO_REASON if nothing stops it
    int32_t blocker  # the queue whose head is in its way
    int32_t cluster  # where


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
        if passes(s, shape, cluster, s.narrow_room, vector(s, s.left, queue)):
            return cluster
    return NONE


cdef int32_t reserver_of(Core* s, const Ask* ask, int32_t cluster) noexcept nogil:
    """Return the queue of the earliest reservation that alone refuses the action, else of any that binds."""
    cdef int32_t at = cluster_at(s, cluster).reservation, refuses = NONE, binding = NONE
    cdef const Reservation* reservation
    while at != NONE:
        reservation = reservation_at(s, at)
        if reservation.queue != ask.queue and ask.end_us > reservation.pass_by_us and binds(s, reservation, ask):
            binding = reservation.queue
            memcpy(s.narrow_room, vector(s, s.free, cluster), s.axes * sizeof(int64_t))
            lower_to(s, s.narrow_room, spare_at(s, reservation.spare))
            if not passes(s, ask.shape, cluster, s.narrow_room, vector(s, s.left, ask.queue)):
                refuses = reservation.queue
        at = reservation.earlier
    return binding if refuses == NONE else refuses


cdef uint8_t passed_over_for(Core* s, const Row* row) noexcept nogil:
    cdef const QueueRow* q = queue_at(s, row.queue)
    cdef uint8_t standing = standing_of(s, shape_at(s, row.shape), row.queue)
    cdef int64_t bar = bar_of_run(s, q, row.run)
    if standing != NO_REASON or bar <= bar_allowed(q):
        return standing
    return PER_RUN_CONCURRENCY if bar == BARRED else RUN_CONCURRENCY


cdef int why_waits(Core* s, const Row* row, int32_t in_turn, Why* why) except -1 nogil:
    """Find the first thing that stops a pending action. `usable` is left with the clusters it could use."""
    cdef const QueueRow* q = queue_at(s, row.queue)
    cdef Ask ask = ask_for(s, row, RAW)
    cdef int16_t models[MAX_SETS]
    why[0] = Why(passed_over_for(s, row), NONE, NONE)
    if why.reason != NO_REASON:
        return 0
    cdef bint behind = q.head != NONE and row.seq > row_at(s, q.head).seq
    cdef bint short_of_budget = list_usable(s, ask.shape, row.queue)
    if behind and q.acts == STRICT and closed_by_strict_head(s, row.queue):
        why[0] = Why(BEHIND_HEAD, row.queue, NONE)
    elif short_of_budget:
        why.reason = ACTION_CONCURRENCY if vector(s, s.left, row.queue)[COUNT] < 1 else QUEUE_RESOURCES
    elif not could_start(s, &ask):
        why.cluster = lacks_only_a_slot(s, ask.shape, row.queue)
        why.reason = CLUSTER_CAPACITY if why.cluster == NONE else WORKER_SLOTS
    elif behind and q.acts == BACKFILL and row.seq >= q.cut:
        why[0] = Why(BEHIND_HEAD, row.queue, NONE)
    else:
        if behind and row.seq >= q.cut:
            ask.end_us = NEVER
        ask.heed = OWN if behind else RAW
        why.cluster = best_cluster(s, &ask, s.rule, models)
        ask.heed |= OTHERS | in_turn
        if why.cluster == NONE or (behind and takes_heads_place(s, q, row)):
            why[0] = Why(WOULD_DELAY_HEAD if q.acts == BACKFILL else BEHIND_HEAD, row.queue, NONE)
        elif not could_start(s, &ask):
            why.reason, why.blocker = RESERVED, reserver_of(s, &ask, why.cluster)
    return 0


cdef int record_reason(Core* s, Row* row) except -1 nogil:
    cdef Why why
    why_waits(s, row, 0, &why)
    if why.reason != NO_REASON:
        if row.reason == NEW:
            histogram_for(s, queue_at(s, row.queue).waits, why.reason).began += 1
        row.reason = why.reason
    return 0


cdef int record_reasons(Core* s) except -1 nogil:
    """Note, for the statistics, why this tick's heads and the actions it filed wait."""
    cdef Row* row
    cdef Line* line
    cdef const QueueRow* q
    cdef int32_t i
    for i in range(s.active.used):
        q = queue_at(s, ints(&s.active)[i])
        if q.head != NONE:
            record_reason(s, row_at(s, q.head))
    for i in range(s.filed.used):
        row = row_at(s, ints(&s.filed)[i])
        if row.state != PENDING or row.reason != NEW:
            continue
        line = line_at(s, row.line)
        if line.reason_tick == s.ticks and line.reason != NEW:
            row.reason = line.reason
            histogram_for(s, queue_at(s, row.queue).waits, row.reason).began += 1
        else:
            record_reason(s, row)
            line.reason, line.reason_tick = row.reason, s.ticks
    return 0
