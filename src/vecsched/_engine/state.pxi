# The whole of the engine's state, and the ways into its tables.

cdef struct Core:
    int64_t now_us, ticks
    int64_t seq, seen_seq  # of the next action, now and at the last tick
    int64_t ended_seq, pool_seq, stop_seq, additions
    int32_t gate
    int32_t first_test, rule  # the tests that a placement tries; the last is the one in force
    bint use_workers
    bint all_plain  # no cluster is unknown or tracks its nodes
    int32_t nothing  # the shape of a demand for a slot alone

    # Row-major matrices of `stride` columns, of which `axes` are in use.
    int32_t axes, stride
    int64_t* limit
    int64_t* left  # limit less what is in flight
    int64_t* capacity
    int64_t* free  # capacity less what is in flight, less external usage
    int64_t* external
    int64_t* pinned_budget  # what parents hold, by queue
    int64_t* pinned_room  # and by cluster
    int64_t* leaving  # what has ended in the future, by queue, for queues with a guarantee
    int64_t* host_capacity
    int64_t* host_whole  # less external usage
    int64_t* host_free
    int64_t* host_pinned  # negative
    int64_t* host_freed  # by the future
    int64_t* host_taken  # zero between searches
    const int32_t* covers  # at covers[covers[model]]: the axes of the caps that count it, then NONE
    uint8_t is_model[MAX_AXES]
    uint8_t is_cap[MAX_AXES]  # such an axis means nothing in a room
    int32_t shared_count  # the axes of the dominant share, and the fleet's total of each
    int32_t shared_axes[MAX_AXES]
    double shared_totals[MAX_AXES]

    # Every pool lies between `rows` and `future_rooms`, which is how `close_core` finds them.
    Pool rows, extras, shapes, aliases, runs, lines, nodes, queues, clusters, workers, histograms
    Pool environments, pools, grants, hosts, banks, spots, reserves, claims
    Pool active  # queues that may have pending actions
    Pool filed, stopping  # actions, since the last tick
    Pool dirty_rows, dirty_queues  # since the last `changes`
    Pool placed, ended, released, reservations, spares, overdue  # rewritten by each tick
    Pool host_holds, chosen, held
    Pool blocks, by_ordinal  # the index of clusters
    Pool trial, options, label_counts, tallies, shifted_hosts, shifted_queues, victims, lodgers, evicted  # scratch
    Pool usable, listed, future_rooms

    int32_t levels  # of that index; 0 for a small fleet
    int32_t level_starts[8]
    Index row_index, alias_index, line_index
    # Actions in flight, by expected end. One whose prediction still stands is in the last two, not the first.
    Heap ends, predicted_ends, limit_ends
    int64_t disturbed_us[2]  # since this tick began, and since the last one did
    Heap timers, idle_pools
    int32_t returning_first, returning_last  # pending actions that `review` will file
    int32_t stopping_first, stopping_last  # actions
    int64_t parents
    Scorer cluster_scorer, node_scorer
    bint tracks, pools_touched  # for `changes`
    bint stale  # some queue is
    int32_t ended_first, ended_last
    int64_t ended_count

    # Rewritten by each tick.
    Heap by_priority
    Turns turns
    bint express
    int32_t spare_axes  # the length of a spare vector
    bint timed_reservations
    bint restart  # the queues must be served afresh
    bint frees_children  # a head is stuck on parents
    int64_t most_placed  # it stops there
    int32_t failed_cluster, failed_host  # where a scorer failed
    int64_t wakeup_us

    # Scratch.
    Heap frontier
    const Shape* tallied  # the demand whose room on nodes is kept count of as the future moves
    int64_t futures
    int64_t host_have[MAX_AXES]
    int64_t hoped[MAX_AXES]
    int64_t future_budget[MAX_AXES]
    int64_t future_of_queue[MAX_AXES]  # where a tenant makes `future_budget` the lesser of two
    int64_t future_of_tenant[MAX_AXES]
    int64_t joint_left[MAX_AXES]
    int64_t joint_limit[MAX_AXES]
    int64_t narrow_room[MAX_AXES]
    int64_t narrow_budget[MAX_AXES]
    int64_t asked[MAX_AXES]
    int64_t taken[MAX_AXES]  # zero between searches


cdef inline Row* row_at(const Core* s, int32_t index) noexcept nogil:
    return <Row*>s.rows.data + index


cdef inline Extra* extra_at(const Core* s, int32_t index) noexcept nogil:
    return <Extra*>s.extras.data + index


cdef inline Env* env_at(const Core* s, int32_t index) noexcept nogil:
    return <Env*>s.environments.data + index


cdef inline WarmPool* warm_at(const Core* s, int32_t index) noexcept nogil:
    return <WarmPool*>s.pools.data + index


cdef inline Grant* grant_at(const Core* s, int32_t index) noexcept nogil:
    return <Grant*>s.grants.data + index


cdef inline Shape* shape_at(const Core* s, int32_t index) noexcept nogil:
    return <Shape*>s.shapes.data + index


cdef inline Run* run_at(const Core* s, int32_t index) noexcept nogil:
    return <Run*>s.runs.data + index


cdef inline Line* line_at(const Core* s, int32_t index) noexcept nogil:
    return <Line*>s.lines.data + index


cdef inline Node* node_at(const Core* s, int32_t index) noexcept nogil:
    return <Node*>s.nodes.data + index


cdef inline QueueRow* queue_at(const Core* s, int32_t index) noexcept nogil:
    return <QueueRow*>s.queues.data + index


cdef inline ClusterRow* cluster_at(const Core* s, int32_t index) noexcept nogil:
    return <ClusterRow*>s.clusters.data + index


cdef inline Worker* worker_at(const Core* s, int32_t index) noexcept nogil:
    return <Worker*>s.workers.data + index


cdef inline Reservation* reservation_at(const Core* s, int32_t index) noexcept nogil:
    return <Reservation*>s.reservations.data + index


cdef inline Host* host_at(const Core* s, int32_t index) noexcept nogil:
    return <Host*>s.hosts.data + index


cdef inline Bank* bank_at(const Core* s, int32_t index) noexcept nogil:
    return <Bank*>s.banks.data + index


cdef inline Spot* spot_at(const Core* s, int32_t index) noexcept nogil:
    return <Spot*>s.spots.data + index


cdef inline HostHold* host_hold_at(const Core* s, int32_t index) noexcept nogil:
    return <HostHold*>s.host_holds.data + index


cdef inline Claim* claim_at(const Core* s, int32_t index) noexcept nogil:
    return <Claim*>s.claims.data + index


cdef inline Victim* victim_at(const Core* s, int32_t index) noexcept nogil:
    return <Victim*>s.victims.data + index


cdef inline Lodger* lodger_at(const Core* s, int32_t index) noexcept nogil:
    return <Lodger*>s.lodgers.data + index


cdef inline Spot* spots_in(const Pool* pool) noexcept nogil:
    return <Spot*>pool.data


cdef inline int64_t* spare_at(const Core* s, int32_t index) noexcept nogil:
    return <int64_t*>s.spares.data + index


cdef inline int64_t* vector(const Core* s, int64_t* matrix, int32_t index) noexcept nogil:
    return matrix + <size_t>index * s.stride


cdef inline const int16_t* models_of(const Row* row) noexcept nogil:
    return <const int16_t*>row.models if row.models else <const int16_t*>&row.model


cdef inline bint in_flight(const Row* row) noexcept nogil:
    return ASSIGNED <= row.state <= STOPPING


cdef inline int64_t later_by(int64_t time_us, int64_t duration_us) noexcept nogil:
    return NEVER if duration_us == NEVER else time_us + duration_us


cdef inline int32_t run_of(const Row* row) noexcept nogil:
    return KEPT_RUN if row.flags & KEEPS_RUN else row.run


cdef inline int32_t pool_of(const Core* s, const Row* row) noexcept nogil:
    return NONE if row.extra == NONE else extra_at(s, row.extra).pool


cdef inline const Shape* charged_shape(const Core* s, const Row* row) noexcept nogil:
    """Return what an action in flight is charged. An environment's replicas are charged to their pool."""
    return shape_at(s, row.shape if pool_of(s, row) == NONE else s.nothing)


cdef Extra* extra_for(Core* s, Row* row) except NULL nogil:
    if row.extra == NONE:
        row.extra = pool_take(&s.extras)
        extra_at(s, row.extra)[0] = Extra(
            parent=NONE, children=0, retries=0, retry_limit=0, losses=0, pool=NONE, next_shape=NONE, next_queue=NONE,
            parent_seq=NONE, placed_tick=NONE, stop_order=0, backoff_us=0, backoff_cap_us=0, backoff_factor=1,
            deadline_us=NEVER, max_queued_us=NEVER, since_us=row.submitted_us, ready_us=row.submitted_us,
            as_head=Head(NO_TIME, NO_TIME, NONE),
        )
    return extra_at(s, row.extra)


cdef inline int mark(Core* s, int32_t r) except -1 nogil:
    """Note for `changes` that an action is not as it was."""
    if s.tracks and not row_at(s, r).flags & DIRTY:
        append_int(&s.dirty_rows, r)
        row_at(s, r).flags |= DIRTY
    return 0


cdef inline int touch(Core* s, int32_t queue) except -1 nogil:
    """`mark`, for a queue or a tenant."""
    if s.tracks and not queue_at(s, queue).dirty:
        append_int(&s.dirty_queues, queue)
        queue_at(s, queue).dirty = True
    return 0


cdef int open_core(Core* s) except -1:
    s.rows.item_size = sizeof(Row)
    s.extras.item_size = sizeof(Extra)
    s.environments.item_size = sizeof(Env)
    s.pools.item_size = sizeof(WarmPool)
    s.grants.item_size = sizeof(Grant)
    s.shapes.item_size = sizeof(Shape)
    s.aliases.item_size = sizeof(Alias)
    s.runs.item_size = sizeof(Run)
    s.lines.item_size = sizeof(Line)
    s.nodes.item_size = sizeof(Node)
    s.queues.item_size = sizeof(QueueRow)
    s.clusters.item_size = sizeof(ClusterRow)
    s.workers.item_size = sizeof(Worker)
    s.histograms.item_size = sizeof(Histogram)
    s.reservations.item_size = sizeof(Reservation)
    s.spares.item_size = s.future_rooms.item_size = sizeof(int64_t)
    s.active.item_size = s.placed.item_size = s.ended.item_size = sizeof(int32_t)
    s.filed.item_size = s.usable.item_size = s.listed.item_size = sizeof(int32_t)
    s.stopping.item_size = s.released.item_size = s.overdue.item_size = sizeof(int32_t)
    s.by_ordinal.item_size = s.dirty_rows.item_size = s.dirty_queues.item_size = sizeof(int32_t)
    s.hosts.item_size, s.banks.item_size, s.host_holds.item_size = sizeof(Host), sizeof(Bank), sizeof(HostHold)
    s.spots.item_size = s.chosen.item_size = s.held.item_size = s.trial.item_size = sizeof(Spot)
    s.reserves.item_size, s.claims.item_size, s.options.item_size = sizeof(Reserve), sizeof(Claim), sizeof(Option)
    s.victims.item_size, s.lodgers.item_size = sizeof(Victim), sizeof(Lodger)
    s.label_counts.item_size = s.tallies.item_size = s.blocks.item_size = sizeof(int64_t)
    s.shifted_hosts.item_size = s.shifted_queues.item_size = s.evicted.item_size = sizeof(int32_t)
    s.turns.keys.item_size = s.turns.ties.item_size = sizeof(int64_t)
    s.turns.seats.item_size = sizeof(int32_t)
    cdef Row row
    cdef WarmPool pool
    s.ends.owner = s.predicted_ends.owner = s.limit_ends.owner = s.timers.owner = &s.rows
    s.ends.position_offset = s.limit_ends.position_offset = <char*>&row.ends_at - <char*>&row
    s.predicted_ends.position_offset = <char*>&row.predicted_at - <char*>&row
    s.timers.position_offset = <char*>&row.timer_at - <char*>&row
    s.idle_pools.owner, s.idle_pools.position_offset = &s.pools, <char*>&pool.idle_at - <char*>&pool
    s.ended_first = s.ended_last = s.returning_first = s.returning_last = NONE
    s.stopping_first = s.stopping_last = s.failed_cluster = NONE
    s.now_us = NO_TIME
    index_resize(&s.row_index, 16)
    index_resize(&s.alias_index, 16)
    index_resize(&s.line_index, 16)
    return 0


cdef void close_core(Core* s) noexcept:
    cdef int32_t i
    for i in range(s.rows.used):
        free(row_at(s, i).models)
    for i in range(s.queues.used):
        free(queue_at(s, i).walk.entries)
        free(queue_at(s, i).shadow)
    for i in range(s.clusters.used):
        free(cluster_at(s, i).workers.entries)
        free(cluster_at(s, i).roster.matches)
    for i in range(&s.future_rooms - &s.rows + 1):
        Py_XDECREF((&s.rows)[i].array)
    free(s.row_index.slots)
    free(s.alias_index.slots)
    free(s.line_index.slots)
    free(s.ends.entries)
    free(s.predicted_ends.entries)
    free(s.limit_ends.entries)
    free(s.timers.entries)
    free(s.idle_pools.entries)
    free(s.by_priority.entries)
    Py_XDECREF(s.turns.keys.array)
    Py_XDECREF(s.turns.ties.array)
    Py_XDECREF(s.turns.seats.array)
    free(s.frontier.entries)
