# The gate: may this action start now, and where? Holds and reservations enter as a smaller room
# and a smaller budget, so the test itself knows nothing of them.

# Whose claims a question heeds.
cdef enum:
    RAW = 0
    OWN = 1  # the hold of its own queue's head
    OTHERS = 2  # other queues' reservations
    BOTH = 3
    IN_TURN = 4  # but not those of queues that would be served after it: for questions between ticks


cdef inline Ask ask_for(const Core* s, const Row* row, int32_t heed) noexcept nogil:
    cdef Ask ask = Ask(shape_at(s, row.shape), row.queue, RAW, NONE, is_exempt(s, row), False, NEVER, NEVER)
    if s.reserves.used and queue_at(s, row.queue).lend != LEND_ANY:
        ask.guarded = fits_guarantee(s, ask.shape, row.queue)
    # An environment's replicas outlive the action that brings them.
    if ask.shape.environment == NONE:
        ask.end_us, ask.likely_end_us = later_by(s.now_us, row.max_runtime_us), later_by(s.now_us, row.predicted_us)
    set_heed(&ask, heed)
    return ask


cdef inline void set_heed(Ask* ask, int32_t heed) noexcept nogil:
    ask.heed = RAW if ask.exempt else heed


cdef inline bint outlasts(const Ask* ask, const Pass* passing) noexcept nogil:
    return (ask.likely_end_us if passing.by_history else ask.end_us) > passing.by_us


cdef inline bint routes_to(const QueueRow* q, int32_t cluster) noexcept nogil:
    return lists(q.route, q.route_size, cluster)


cdef inline bint is_open(const Core* s, const ClusterRow* cluster) noexcept nogil:
    return cluster.healthy and (cluster.slots > 0 or not s.use_workers)


cdef inline bint feasible_on(Core* s, const Shape* shape, int32_t queue, int32_t cluster) noexcept nogil:
    return passes(s, shape, cluster, vector(s, s.capacity, cluster), limit_of(s, queue), view_of(AS_BUILT, queue))


cdef inline bint could_use(Core* s, const Shape* shape, int32_t queue, int32_t cluster) noexcept nogil:
    return is_open(s, cluster_at(s, cluster)) and passes(
        s, shape, cluster, vector(s, s.capacity, cluster), limit_of(s, queue), view_of(EMPTY, queue)
    )


cdef inline bint lacks_workers(const Core* s, const ClusterRow* cluster) noexcept nogil:
    """Tell whether a cluster that is of no use for a feasible demand is so for want of workers."""
    return cluster.healthy and (not is_open(s, cluster) or (cluster.tied > 0 and cluster.sick == 0))


cdef uint8_t standing_of(Core* s, const Shape* shape, int32_t queue) noexcept nogil:
    """Return why the fleet as configured has no place for a demand, or NO_REASON."""
    cdef const QueueRow* q = queue_at(s, queue)
    cdef uint8_t standing = INFEASIBLE
    cdef int32_t cluster
    if is_warm(s, shape, queue):
        return NO_REASON
    if q.route_size == 0:
        return NO_CLUSTER
    if q.run_cap == 0 or q.per_run_cap == 0:
        return INFEASIBLE
    for cluster in q.route[:q.route_size]:
        if could_use(s, shape, queue, cluster):
            return NO_REASON
    for cluster in q.route[:q.route_size]:
        if feasible_on(s, shape, queue, cluster):
            if lacks_workers(s, cluster_at(s, cluster)):
                standing = NO_WORKER
            elif standing == INFEASIBLE:
                standing = NO_CLUSTER
    return standing


cdef inline bint has_started(const Core* s, int32_t run) noexcept nogil:
    return run == KEPT_RUN or (run != NONE and run_at(s, run).placements > 0)


cdef inline int64_t bar_of_run(const Core* s, const QueueRow* q, int32_t run) noexcept nogil:
    if not q.capped:
        return OPEN
    if (0 if run < 0 else run_at(s, run).in_flight) >= q.per_run_cap:
        return BARRED
    return OPEN if has_started(s, run) else NEEDS_NEW_RUN


cdef inline int64_t bar_allowed(const QueueRow* q) noexcept nogil:
    return NEEDS_NEW_RUN if q.runs < q.run_cap else OPEN


cdef inline void lower_to(const Core* s, int64_t* have, const int64_t* spare) noexcept nogil:
    cdef int32_t axis
    for axis in range(s.spare_axes):
        have[axis] = min(have[axis], spare[axis])


cdef inline bint bound_by(const Core* s, int32_t holder, const Ask* ask) noexcept nogil:
    """Tell whether the action heeds the head of queue `holder`."""
    if queue_at(s, holder).acts == GREEDY:
        return False  # its head has left since the tick
    if holder == ask.queue:
        return ask.heed & OWN
    if ask.heed & IN_TURN and served_before(s, ask.queue, holder):
        return False
    return ask.heed & OTHERS and queue_at(s, holder).priority >= queue_at(s, ask.queue).priority


cdef inline bint binds(const Core* s, const Reservation* reservation, const Ask* ask) noexcept nogil:
    if ask.guarded and reservation.queue != ask.queue:
        return False
    return outlasts(ask, &reservation.passing) and bound_by(s, reservation.queue, ask)


cdef inline View view_for(const Ask* ask, Pool* out) noexcept nogil:
    cdef View view = View(NOW, ask.queue, NULL, BEST_FIT, out)
    if ask.heed:
        view.ask = ask
    return view


cdef const int64_t* room_for(Core* s, const Ask* ask, int32_t cluster) noexcept nogil:
    """Return what the action may take of a cluster, or NULL if a strict head closes it."""
    cdef const QueueRow* q = queue_at(s, ask.queue)
    cdef const Reservation* reservation
    cdef int64_t* room = s.narrow_room
    cdef int32_t at = cluster_at(s, cluster).reservation
    cdef bint held = False
    if ask.heed & OWN and (q.acts == STRICT or (q.acts == BACKFILL and q.holds_everywhere)):
        held = could_use(s, shape_at(s, row_at(s, q.head).shape), ask.queue, cluster)
        if q.acts == STRICT and (held or q.short_of_budget):
            return NULL
    if held:
        spare_now(s, shape_at(s, row_at(s, q.head).shape), cluster, NULL, room)
    else:
        memcpy(room, vector(s, s.free, cluster), s.axes * sizeof(int64_t))
        if ask.heed & OWN and q.acts == BACKFILL and cluster == q.memory.cluster and outlasts(ask, &q.passing):
            lower_to(s, room, spare_at(s, q.spare_room))
    while at != NONE:
        reservation = reservation_at(s, at)
        if binds(s, reservation, ask):
            lower_to(s, room, spare_at(s, reservation.spare))
        at = reservation.earlier
    return room


cdef inline int32_t tenant_holder(const Core* s, const Ask* ask) noexcept nogil:
    """Return the other queue whose head keeps the tenant's budget from the action, or NONE."""
    cdef int32_t tenant = queue_at(s, ask.queue).tenant
    cdef int32_t holder = NONE if tenant == NONE else queue_at(s, tenant).reserved_by
    return holder if holder != NONE and holder != ask.queue and bound_by(s, holder, ask) else NONE


cdef inline const int64_t* budget_for(Core* s, const Ask* ask) noexcept nogil:
    cdef const QueueRow* q = queue_at(s, ask.queue)
    cdef bint held = ask.heed & OWN and q.acts != GREEDY and outlasts(ask, &q.passing)
    cdef int32_t axis, holder = tenant_holder(s, ask)
    cdef int64_t spare
    if not held and holder == NONE:
        return left_of(s, ask.queue)
    memcpy(s.narrow_budget, left_of(s, ask.queue), s.axes * sizeof(int64_t))
    if held:
        lower_to(s, s.narrow_budget, spare_at(s, q.spare_budget))
    if holder != NONE:
        for axis in range(s.spare_axes):
            spare = vector(s, s.left, q.tenant)[axis] - spare_at(s, queue_at(s, holder).asked)[axis]
            s.narrow_budget[axis] = min(s.narrow_budget[axis], max(spare, 0))
    return s.narrow_budget


cdef inline bint outranks(const Core* s, const int16_t* routing, int32_t cluster, int32_t other) noexcept nogil:
    cdef const int64_t* ours = vector(s, s.free, cluster)
    cdef const int64_t* theirs = vector(s, s.free, other)
    if routing and routing[cluster] != routing[other]:
        return routing[cluster] > routing[other]
    if cluster_at(s, cluster).known != cluster_at(s, other).known:
        return cluster_at(s, cluster).known
    return (ours[GPU] > theirs[GPU]) | ((ours[GPU] == theirs[GPU]) & (ours[CPU] > theirs[CPU]))


cdef inline bint admits(
    Core* s, const Ask* ask, const Test* test, int32_t cluster, const int64_t* budget, const View* view,
    int16_t* models,
) noexcept nogil:
    """Tell whether an action whose total fits `budget` passes on one cluster of its queue."""
    cdef const ClusterRow* candidate = cluster_at(s, cluster)
    cdef const int64_t* room = vector(s, s.free, cluster)
    if not candidate.healthy or (ask.shape.routing and ask.shape.routing[cluster] == NONE):
        return False
    if ask.heed and (candidate.reservation != NONE or (ask.heed & OWN and queue_at(s, ask.queue).acts != GREEDY)):
        room = room_for(s, ask, cluster) if holds_total(ask.shape, test, room) else NULL
        if room == NULL:
            return False
    return fits_room(s, ask.shape, test, cluster, room, budget, vector(s, s.free, cluster), view, models)


cdef inline int32_t best_cluster(Core* s, const Ask* ask, int32_t which, int16_t* models, Pool* out) noexcept nogil:
    """Return the best cluster on which test `which` passes, or NONE."""
    cdef const QueueRow* q = queue_at(s, ask.queue)
    cdef const Test* test = &ask.shape.tests[which]
    cdef const int64_t* budget = budget_for(s, ask)
    cdef const int32_t* route = q.route if ask.only == NONE else &ask.only
    cdef View view = view_for(ask, out)
    cdef int32_t cluster, best = NONE, count = q.route_size if ask.only == NONE else 1
    if not holds_total(ask.shape, test, budget):
        return NONE
    if count >= INDEXED_FROM and 8 * count >= s.by_ordinal.used and ask.shape.routing == NULL:
        return best_by_index(s, ask, test, budget, &view, models)
    for cluster in route[:count]:
        if best == NONE or outranks(s, ask.shape.routing, cluster, best):
            if admits(s, ask, test, cluster, budget, &view, models):
                best = cluster
    return best


cdef bint could_start(Core* s, const Ask* ask) noexcept nogil:
    cdef int16_t models[MAX_SETS]
    return best_cluster(s, ask, s.rule, models, NULL) != NONE


cdef struct Choice:
    int32_t cluster
    int32_t test  # the strictest that passed
    int16_t models[MAX_SETS]


cdef int32_t best_by_score(Core* s, const Ask* ask, int32_t which, int16_t* models) noexcept nogil:
    """`best_cluster` under the caller's scorer, which is asked only about known clusters that pass."""
    cdef const QueueRow* q = queue_at(s, ask.queue)
    cdef Ask one = ask[0]
    cdef double score, best_score = 0
    cdef int32_t cluster, rank, best_rank = NONE, best = NONE
    for cluster in q.route[:q.route_size]:
        one.only = cluster
        if best_cluster(s, &one, which, models, NULL) == NONE:
            continue
        score, rank = 0, 2 * (ask.shape.routing[one.only] if ask.shape.routing else 0) + cluster_at(s, one.only).known
        if rank & 1 and s.cluster_scorer(
            vector(s, s.free, one.only), vector(s, s.capacity, one.only), ask.shape.need, &score
        ) != 1:
            s.failed_cluster, s.failed_host = one.only, NONE
            return NONE
        if rank > best_rank or (rank == best_rank and score > best_score):
            best, best_rank, best_score = one.only, rank, score
    one.only = best
    return NONE if best == NONE else best_cluster(s, &one, which, models, &s.chosen)


cdef void repack_by_score(Core* s, const Ask* ask, const Choice* choice) noexcept nogil:
    # Where the scorer's choices leave a gang's later pods no room, best fit's stand: a scorer refuses nothing.
    cdef View view = view_for(ask, &s.chosen)
    view.ranking = BY_SCORE
    pack(s, ask.shape, choice.cluster, choice.models, &view)


cdef inline bint choose(Core* s, const Ask* ask, Choice* choice) noexcept nogil:
    """Find where the action starts, if it can. Its nodes are left in `chosen`."""
    cdef int32_t test
    for test in range(s.first_test, s.rule + 1):
        if s.cluster_scorer and ask.only == NONE:
            choice.cluster = best_by_score(s, ask, test, choice.models)
        else:
            choice.cluster = best_cluster(s, ask, test, choice.models, &s.chosen)
        if choice.cluster != NONE:
            choice.test = test
            if test != EXACT or not cluster_at(s, choice.cluster).tracks_nodes:
                s.chosen.used = 0
            elif s.node_scorer:
                repack_by_score(s, ask, choice)
            return s.failed_cluster == NONE
    return False
