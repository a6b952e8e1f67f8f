# What a head that cannot start keeps for itself: which cluster, and how much is spare there.
#
# A hold binds the head's own queue. A reservation is a copy of it, listed on the cluster, that binds
# the queues served later. Both last for one tick, and stay readable after it for `explain`.

cdef inline bint is_overdue(const Core* s, const QueueRow* q) noexcept nogil:
    return q.head != NONE and s.now_us - q.memory.since_us >= q.hold_after_us


cdef inline int32_t acts_of(const Core* s, const QueueRow* q) noexcept nogil:
    """Return as which policy a queue acts behind its head."""
    return STRICT if q.policy == GREEDY and is_overdue(s, q) else min(q.policy, BACKFILL)


cdef void forget_holds(Core* s) noexcept nogil:
    cdef int32_t i
    for i in range(s.reservations.used):
        cluster_at(s, reservation_at(s, i).cluster).reservation = NONE
    for i in ints(&s.overdue)[:s.overdue.used]:
        if queue_at(s, i).tenant != NONE:
            queue_at(s, queue_at(s, i).tenant).reserved_by = NONE
    for i in range(s.host_holds.used):
        host_at(s, host_hold_at(s, i).host).hold = NONE
    s.host_holds.used = s.reservations.used = s.spares.used = s.overdue.used = 0
    s.spare_axes, s.timed_reservations = s.axes, False


cdef const int64_t* asked_of(Core* s, const Shape* shape, int32_t cluster, const int16_t* models) noexcept nogil:
    """Return the vector that the gate asks for a demand. Without `models`, for every model it could get."""
    cdef const int32_t* choices = shape.tests[s.rule].table
    cdef int32_t i, model
    memset(s.asked, 0, s.axes * sizeof(int64_t))
    if s.gate != GATE_ENFORCE:
        s.asked[COUNT] = 1
    elif models:
        add_to_budget(s, s.asked, shape, models, 1)
    else:
        add_total(s.asked, shape, 1)
        choices += choices[cluster_at(s, cluster).kind]
        for i in range(shape.sets):
            for model in choices[1:choices[0] + 1]:
                s.asked[model] += shape.gpus[i]
            choices += choices[0] + 1
    return s.asked


cdef void spare_now(
    Core* s, const Shape* shape, int32_t cluster, const int16_t* models, int64_t* spare
) noexcept nogil:
    cdef const int64_t* asked = asked_of(s, shape, cluster, models)
    cdef const int64_t* room = vector(s, s.free, cluster)
    cdef int64_t claimed = 0
    cdef int32_t axis
    for axis in range(s.axes):
        spare[axis] = max(room[axis] - asked[axis], 0)
        if s.is_model[axis]:
            claimed += min(asked[axis], max(room[axis], 0))
    # What the head still lacks of its model will come back to the total with it.
    spare[GPU] = max(room[GPU] - claimed, 0)


cdef double distance_of(Core* s, const Shape* shape, int32_t cluster, const int16_t* models) noexcept nogil:
    cdef const int64_t* asked = asked_of(s, shape, cluster, models)
    cdef const int64_t* room = vector(s, s.free, cluster)
    cdef double distance = 0
    cdef int32_t axis
    for axis in range(s.axes):
        if asked[axis] > max(room[axis], 0) and not s.is_cap[axis]:
            distance = max(distance, <double>(asked[axis] - max(room[axis], 0)) / <double>asked[axis])
    return distance


cdef bint closest(
    Core* s, const Shape* shape, int32_t queue, const int64_t* budget, const Pool* clusters, Choice* choice,
) noexcept nogil:
    """Choose the cluster, and models, that the demand is closest to fitting."""
    cdef int16_t models[MAX_SETS]
    cdef double distance, least = 2
    cdef View view = view_of(EMPTY, queue)
    cdef int32_t cluster, favourite = queue_at(s, queue).memory.cluster
    choice.cluster = NONE
    for cluster in ints(clusters)[:clusters.used]:
        if fits(s, shape, cluster, vector(s, s.capacity, cluster), budget, vector(s, s.free, cluster), view, models):
            distance = distance_of(s, shape, cluster, models) if clusters.used > 1 else 0
            if distance < least or (distance == least and cluster == favourite):
                least, choice.cluster = distance, cluster
                memcpy(choice.models, models, shape.sets * sizeof(int16_t))
    return choice.cluster != NONE


cdef bint list_usable(Core* s, const Shape* shape, int32_t queue) except -1 nogil:
    """Fill `usable` with the clusters that a demand could use, and tell whether it is short of budget."""
    cdef const QueueRow* q = queue_at(s, queue)
    cdef bint short_of_budget = True
    cdef int32_t cluster
    s.usable.used = 0
    for cluster in q.route[:q.route_size]:
        if could_use(s, shape, queue, cluster):
            append_int(&s.usable, cluster)
            if short_of_budget:
                short_of_budget = not passes(
                    s, shape, cluster, vector(s, s.capacity, cluster), left_of(s, queue), view_of(EMPTY, queue)
                )
    return short_of_budget


cdef bint short_of_room(Core* s, const Ask* ask) noexcept nogil:
    cdef int32_t cluster
    for cluster in ints(&s.usable)[:s.usable.used]:
        if passes(s, ask.shape, cluster, room_for(s, ask, cluster), limit_of(s, ask.queue), view_for(ask, NULL)):
            return False
    return True


cdef int reserve(
    Core* s, const Ask* ask, int32_t cluster, const int16_t* models, const uint64_t* short_of
) except -1 nogil:
    """Bind other queues to the head's hold on a cluster, unless an earlier head waits for the same.

    `short_of` is what it lacks on its nodes. Return whether they are bound.
    """
    cdef const QueueRow* q = queue_at(s, ask.queue)
    cdef const int64_t* room = room_for(s, ask, cluster)
    cdef const int64_t* asked = asked_of(s, ask.shape, cluster, models)
    cdef Reservation new
    cdef int32_t axis
    new.queue, new.cluster, new.passing = ask.queue, cluster, q.passing
    new.earlier = cluster_at(s, cluster).reservation
    cdef bint adds = new.earlier == NONE
    if adds:
        memset(new.short_of, 0, sizeof(new.short_of))
    else:
        new.short_of = reservation_at(s, new.earlier).short_of
    for axis in range(s.axes):
        if (asked[axis] > max(room[axis], 0) and not s.is_cap[axis]) or short_of[axis >> 6] >> (axis & 63) & 1:
            adds |= not new.short_of[axis >> 6] >> (axis & 63) & 1
            new.short_of[axis >> 6] |= 1ULL << (axis & 63)
    if not adds:
        return 0
    new.spare = pool_extend(&s.spares, s.axes)
    if models:
        memcpy(spare_at(s, new.spare), spare_at(s, q.spare_room), s.axes * sizeof(int64_t))
    else:
        spare_now(s, ask.shape, cluster, NULL, spare_at(s, new.spare))
    cdef int32_t index = pool_extend(&s.reservations, 1)
    reservation_at(s, index)[0] = new
    cluster_at(s, cluster).reservation = index
    s.timed_reservations |= q.passing.by_us != NO_TIME
    return 1


cdef int64_t choose_hold(Core* s, const Ask* ask, Choice* choice) except? -1 nogil:
    """Choose what the head holds among the usable clusters. Return its shadow time, or NEVER."""
    cdef const QueueRow* q = queue_at(s, ask.queue)
    cdef const int64_t* left = left_of(s, ask.queue)
    cdef const int64_t* budget = limit_of(s, ask.queue) if q.short_of_budget else left
    cdef int64_t shadow_us = NEVER
    cdef int32_t cluster
    s.listed.used = 0
    for cluster in ints(&s.usable)[:s.usable.used]:
        if not passes(s, ask.shape, cluster, vector(s, s.free, cluster), left, view_of(NOW, ask.queue)):
            append_int(&s.listed, cluster)
    cdef const Pool* clusters = &s.listed if s.listed.used else &s.usable
    # A strict head with one cluster and no model or node to choose holds the same either way.
    if q.acts == BACKFILL or clusters.used > 1 or ask.shape.sets or cluster_at(s, ints(clusters)[0]).tracks_nodes:
        shadow_us = shadow_time(s, ask.shape, ask.queue, clusters, choice)
    elif is_overdue(s, q) and s.usable.used > 1:
        shadow_us = shadow_time(s, ask.shape, ask.queue, clusters, choice)
    if shadow_us == NEVER and not closest(s, ask.shape, ask.queue, budget, clusters, choice):
        closest(s, ask.shape, ask.queue, budget, &s.usable, choice)
    if not holds_nodes(s, choice.cluster):
        s.held.used = 0
    elif shadow_us == NEVER:
        closest_nodes(s, ask.shape, choice)
    return shadow_us


cdef int remember_hold(Core* s, int32_t queue, int32_t cluster, int64_t shadow_us) except -1 nogil:
    """Note what a head holds, and so what may pass it without spare."""
    cdef QueueRow* q = queue_at(s, queue)
    q.passing = Pass(shadow_us if q.acts == BACKFILL and shadow_us != NEVER else NO_TIME, False)
    if q.memory.cluster != cluster or (q.memory.first_shadow_us == NO_TIME and q.passing.by_us != NO_TIME):
        touch(s, queue)
    q.memory.cluster = cluster
    if q.memory.first_shadow_us == NO_TIME:
        q.memory.first_shadow_us = q.passing.by_us
    q.passing.by_history = q.policy == PREDICTIVE and s.now_us <= q.memory.first_shadow_us
    return 0


cdef int set_spares(Core* s, const Ask* ask, const Choice* choice) except -1 nogil:
    cdef QueueRow* q = queue_at(s, ask.queue)
    cdef int32_t axis
    q.spare_budget = pool_extend(&s.spares, 3 * s.axes)
    q.spare_room, q.asked = q.spare_budget + s.axes, q.spare_budget + 2 * s.axes
    cdef int64_t* budget = spare_at(s, q.spare_budget)
    cdef int64_t* room = spare_at(s, q.spare_room)
    cdef int64_t* asked = spare_at(s, q.asked)
    cdef const int64_t* left = left_of(s, ask.queue)
    memcpy(asked, asked_of(s, ask.shape, choice.cluster, choice.models), s.axes * sizeof(int64_t))
    if q.passing.by_us != NO_TIME:
        for axis in range(s.axes):
            budget[axis] = s.future_budget[axis] - asked[axis]
            room[axis] = future_room(s, choice.cluster)[axis] - asked[axis]
    else:
        for axis in range(s.axes):
            budget[axis] = max(left[axis] - asked[axis], 0)
        spare_now(s, ask.shape, choice.cluster, choice.models, room)
        if holds_nodes(s, choice.cluster) and not q.holds_everywhere:
            spare_beside_nodes(s, ask.shape, choice.cluster, room)
    return 0


cdef int hold_cluster(Core* s, const Ask* ask, int32_t cluster, const int16_t* models, bint reserves) except -1 nogil:
    """Hold the head's nodes on a cluster, or without `models` all it could use, and perhaps reserve it."""
    cdef uint64_t short_of[AXIS_WORDS]
    cdef int32_t i, first = s.host_holds.used
    memset(short_of, 0, sizeof(short_of))
    if holds_nodes(s, cluster) and models:
        hold_nodes(s, ask, short_of)
    elif holds_nodes(s, cluster):
        hold_every_node(s, ask, cluster, short_of)
    if reserves and reserve(s, ask, cluster, models, short_of):
        for i in range(first, s.host_holds.used):
            host_hold_at(s, i).reserved = True
    return 0


cdef int hold(Core* s, int32_t queue) except -1 nogil:
    """Work out the hold of a queue's head, and its reservations."""
    cdef QueueRow* q = queue_at(s, queue)
    cdef const Row* head = row_at(s, q.head)
    cdef Ask ask = ask_for(s, head, OTHERS)
    cdef Choice choice
    cdef int32_t i
    q.short_of_budget = list_usable(s, ask.shape, queue)
    q.head_needs_run = bar_of_run(s, q, run_of(head)) == NEEDS_NEW_RUN
    cdef int64_t shadow_us = choose_hold(s, &ask, &choice)
    remember_hold(s, queue, choice.cluster, shadow_us)
    q.holds_everywhere = shadow_us == NEVER and is_overdue(s, q)
    set_spares(s, &ask, &choice)
    if is_overdue(s, q):
        append_int(&s.overdue, queue)
        if q.tenant != NONE and queue_at(s, q.tenant).reserved_by == NONE:
            queue_at(s, q.tenant).reserved_by = queue
    cdef bint reserves = not q.short_of_budget or (is_overdue(s, q) and short_of_room(s, &ask))
    if not q.holds_everywhere:
        return hold_cluster(s, &ask, choice.cluster, choice.models, reserves)
    for i in range(s.usable.used):
        hold_cluster(s, &ask, ints(&s.usable)[i], NULL, reserves)
    return 0


cdef void shrink_spares(Core* s, const Ask* ask, const Choice* choice) noexcept nogil:
    cdef const QueueRow* q = queue_at(s, ask.queue)
    cdef const Reservation* reservation
    cdef int32_t at = cluster_at(s, choice.cluster).reservation
    if q.acts != GREEDY and outlasts(ask, &q.passing):
        add_to_budget(s, spare_at(s, q.spare_budget), ask.shape, choice.models, -1)
        if choice.cluster == q.memory.cluster:
            add_to_room(spare_at(s, q.spare_room), ask.shape, choice.models, -1)
    while at != NONE:
        reservation = reservation_at(s, at)
        if outlasts(ask, &reservation.passing):
            add_to_room(spare_at(s, reservation.spare), ask.shape, choice.models, -1)
        at = reservation.earlier
    if s.host_holds.used:
        shrink_node_spares(s, ask)


cdef inline bint takes_heads_place(const Core* s, const QueueRow* q, const Row* row) noexcept nogil:
    """Tell whether starting a candidate would put a holding head over a run cap."""
    if not q.capped or q.acts == GREEDY:
        return False
    if row.run != NONE and row.run == row_at(s, q.head).run:
        return run_at(s, row.run).in_flight + 1 >= q.per_run_cap
    return q.head_needs_run and bar_of_run(s, q, run_of(row)) == NEEDS_NEW_RUN and q.runs + 1 >= q.run_cap
