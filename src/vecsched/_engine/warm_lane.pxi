# The warm lane: actions whose environment has a pool need only a seat, a count and a slot.

cdef bint has_reserved(const Core* s, int32_t holder, int32_t cluster) noexcept nogil:
    cdef int32_t at = cluster_at(s, cluster).reservation
    while at != NONE and reservation_at(s, at).queue != holder:
        at = reservation_at(s, at).earlier
    return at != NONE


cdef bint is_charged_to(const Core* s, const WarmPool* pool, int32_t queue) noexcept nogil:
    cdef int32_t grant = pool.grants, tenant = queue_at(s, queue).tenant, payer
    while grant != NONE:
        payer = grant_at(s, grant).queue
        if payer == queue or (tenant != NONE and queue_at(s, payer).tenant == tenant):
            return True
        grant = grant_at(s, grant).earlier
    return False


cdef int32_t drained_for(const Core* s, const Row* row, const WarmPool* pool) noexcept nogil:
    """Return the queue whose overdue head keeps the action out of a pool, its own before others, or NONE."""
    cdef Ask ask = ask_for(s, row, BOTH)
    cdef int32_t holder, found = NONE
    for holder in ints(&s.overdue)[:s.overdue.used]:
        if not bound_by(s, holder, &ask) or row.seq < row_at(s, queue_at(s, holder).head).seq:
            continue
        if holder == row.queue:
            return holder
        if found == NONE and (has_reserved(s, holder, pool.cluster) or is_charged_to(s, pool, holder)):
            found = holder
    return found


cdef inline Ask ask_to_grow(const Core* s, const Row* row, const WarmPool* pool, int32_t heed) noexcept nogil:
    cdef Ask ask = ask_for(s, row, heed)
    ask.shape, ask.only = shape_at(s, env_at(s, pool.environment).replica), pool.cluster
    if s.reserves.used and queue_at(s, row.queue).lend != LEND_ANY:
        ask.guarded = fits_guarantee(s, ask.shape, row.queue)
    return ask


cdef inline bint may_grow(const Core* s, const WarmPool* pool) noexcept nogil:
    return not has_seat(s, pool) and pool.replicas < env_at(s, pool.environment).most_replicas


cdef inline bint can_grow(Core* s, const Row* row, const Ask* growth, Choice* choice) noexcept nogil:
    return (growth.exempt or not takes_heads_place(s, queue_at(s, row.queue), row)) and choose(s, growth, choice)


cdef int32_t pool_to_enter(Core* s, const Row* row, Ask* growth, Choice* choice) noexcept nogil:
    """Return the pool that a warm action enters now, or NONE. If it has no seat, say how it grows."""
    cdef const Shape* shape = shape_at(s, row.shape)
    cdef const WarmPool* pool
    cdef int32_t index
    cdef bint grows
    if vector(s, s.left, row.queue)[COUNT] < 1:
        return NONE
    for grows in range(2):
        index = next_pool(s, shape, row.queue, NONE)
        while index != NONE:
            pool = warm_at(s, index)
            if (may_grow(s, pool) if grows else has_seat(s, pool)) and vector(s, s.free, pool.cluster)[COUNT] > 0:
                growth[0] = ask_to_grow(s, row, pool, BOTH)
                choice.cluster, choice.test = pool.cluster, EXACT
                if drained_for(s, row, pool) == NONE and (not grows or can_grow(s, row, growth, choice)):
                    return index
            index = next_pool(s, shape, row.queue, index)
    return NONE


cdef int place_in_pool(Core* s, int32_t r, int32_t pool, const Ask* ask, const Choice* choice) except -1 nogil:
    """Place an environment's action. With no `pool` it starts one; in a full one it brings a replica."""
    cdef Row* row = row_at(s, r)
    cdef const Env* environment = env_at(s, shape_at(s, row.shape).environment)
    cdef Ask charged = ask[0]
    extra_for(s, row)
    leave_queue(s, r)
    if pool == NONE:
        pool = start_pool(s, row.shape, row.queue, choice.cluster, choice.models)
        row.flags |= STARTED_POOL
        s.restart = environment.first_line != NONE
    elif not has_seat(s, warm_at(s, pool)):
        grow_pool(s, pool, environment.replica, row.queue, choice.models)
        row.flags |= GREW_POOL
        s.restart = environment.first_line != NONE and environment.concurrency > 1
    else:
        charged.shape, charged.heed, s.chosen.used = shape_at(s, s.nothing), RAW, 0
    if row.flags & (STARTED_POOL | GREW_POOL):
        grant_at(s, warm_at(s, pool).grants).brought_by = row.seq
    extra_at(s, row.extra).pool = pool
    return launch(s, r, &charged, choice)


cdef inline int give_turn(Core* s, int32_t queue, bint to_warm) except -1 nogil:
    if queue_at(s, queue).warm_next != to_warm:
        queue_at(s, queue).warm_next = to_warm
        touch(s, queue)
    return 0


cdef inline bint warm_goes_first(const Core* s, const QueueRow* q) noexcept nogil:
    return q.warm_left and (not q.ordinary_left or (q.warm_next and (q.behind or not is_overdue(s, q))))


cdef bint some_pool_has_room(const Core* s, int32_t queue) noexcept nogil:
    """Tell whether any waiting action might get into a pool, to spare asking for each of many runs."""
    cdef const WarmPool* pool
    cdef const Shape* replica
    cdef int32_t i
    for i in range(s.pools.used if vector(s, s.left, queue)[COUNT] > 0 else 0):
        pool = warm_at(s, i)
        if pool.environment == NONE or env_at(s, pool.environment).first_line == NONE:
            continue
        replica = shape_at(s, env_at(s, pool.environment).replica if may_grow(s, pool) else s.nothing)
        if has_seat(s, pool) or may_grow(s, pool):
            if holds_total(replica, &replica.tests[s.rule], vector(s, s.free, pool.cluster)):
                return True
    return False


cdef bint place_warm(Core* s, int32_t queue) except -1 nogil:
    """Take a step for the queue's next warm action that can start, and tell whether there was one."""
    cdef QueueRow* q = queue_at(s, queue)
    cdef Choice choice
    cdef Ask growth
    cdef int32_t pool, refusals = 0, r = first_open(s, q, WARM, q.warm_cursor)
    while r != NONE and s.failed_cluster == NONE:
        pool = pool_to_enter(s, row_at(s, r), &growth, &choice)
        if pool != NONE and not has_seat(s, warm_at(s, pool)) and q.ordinary_left and not q.behind:
            # Growth takes room, so an older action has the first claim to it.
            if row_at(s, q.next).seq < row_at(s, r).seq:
                look_at(s, q.next)
                return True
        q.warm_cursor = row_at(s, r).seq
        if pool != NONE:
            place_in_pool(s, r, pool, &growth, &choice)
            give_turn(s, queue, False)
            return True
        refusals += 1
        if refusals == 8 and not some_pool_has_room(s, queue):
            break
        r = first_open(s, q, WARM, q.warm_cursor)
    return False
