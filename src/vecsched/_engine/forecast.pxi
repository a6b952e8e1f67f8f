# A start estimate: the actions that go before one are started in the expected future, then it is.

cdef enum:
    MOST_AHEAD = 1000


cdef struct Guess:  # an action started in the future
    const Row* row
    Choice choice
    int32_t spots


cdef bint list_ahead(Core* s, const Row* row, int32_t in_turn, Pool* ahead) except -1 nogil:
    """List the actions that start before this one, and tell whether they are few enough."""
    cdef const QueueRow* q = queue_at(s, row.queue)
    cdef const Reservation* reservation
    cdef Ask ask = ask_for(s, row, OTHERS | IN_TURN)
    cdef Why why
    cdef int32_t i, r, first
    why_waits(s, row, in_turn, &why)
    for i in range(s.reservations.used):
        reservation = reservation_at(s, i)
        if reservation.queue == why.blocker != row.queue or bound_by(s, reservation.queue, &ask):
            r = queue_at(s, reservation.queue).head
            if ahead.used == 0 or ints(ahead)[ahead.used - 1] != r:
                if could_use(s, ask.shape, row.queue, reservation.cluster) and routes_to(q, reservation.cluster):
                    append_int(ahead, r)
    if q.acts == GREEDY:
        return ahead.used <= MOST_AHEAD
    s.frontier.size = 0
    first = first_open(s, q, BY_AGE, NO_TIME)
    while ahead.used <= MOST_AHEAD:
        r = first
        if s.frontier.size and (r == NONE or next_end(s) < row_at(s, r).seq):
            r = heap_pop(&s.frontier)
        elif r != NONE:
            first = first_open(s, q, BY_AGE, row_at(s, r).seq)
        if r == NONE or row_at(s, r).seq >= row.seq:
            return True
        if not row_at(s, r).flags & CLAIMS:
            append_int(ahead, r)
        r = row_at(s, r).next
        if r != NONE:
            heap_push(&s.frontier, row_at(s, r).seq, 0, r)
    return False


cdef bint starts_in_future(Core* s, const Future* future, Guess* guess) noexcept nogil:
    cdef const QueueRow* q = queue_at(s, guess.row.queue)
    cdef const int64_t* budget = s.future_budget
    cdef const int64_t* room
    cdef View view = View(FUTURE, guess.row.queue, NULL, BEST_FIT, &s.held)
    cdef int32_t cluster
    if guess.row.queue != future.queue:
        budget = limit_of(s, guess.row.queue)
    guess.choice.cluster = NONE
    for cluster in q.route[:q.route_size]:
        room = future_room(s, cluster)
        if guess.choice.cluster == NONE or room[GPU] > future_room(s, guess.choice.cluster)[GPU]:
            if cluster_at(s, cluster).healthy and fits(
                s, shape_at(s, guess.row.shape), cluster, room, budget, room, view, guess.choice.models
            ):
                guess.choice.cluster = cluster
    return guess.choice.cluster != NONE


cdef inline int shift_guess(Core* s, const Future* future, const Guess* guess, int64_t sign) except -1 nogil:
    cdef const Choice* choice = &guess.choice
    cdef const Shape* shape = shape_at(s, guess.row.shape)
    return shift_future(s, future, guess.row.queue, shape, choice.cluster, choice.models, guess.spots, sign)


cdef int64_t play(Core* s, Guess* guesses, int32_t count, Heap* guessed_ends) except? -1 nogil:
    """Start the guesses in order, and return when the last one starts, or NEVER."""
    cdef Future future
    cdef Guess* guess
    cdef int64_t runtime_us
    cdef int32_t i = 0
    cdef int32_t queue = guesses[count - 1].row.queue
    cdef bint by_history = queue_at(s, queue).policy != BACKFILL
    begin_future(s, &future, queue, by_history)
    while i < count:
        while next_end(s) <= future.time_us:
            end_next(s, &future)
        while guessed_ends.size and guessed_ends.entries[0].key <= future.time_us:
            shift_guess(s, &future, &guesses[heap_pop(guessed_ends)], 1)
        guess = &guesses[i]
        if starts_in_future(s, &future, guess):
            if holds_nodes(s, guess.choice.cluster):
                guess.spots = keep_spots(s, &s.held)
            shift_guess(s, &future, guess, -1)
            # A long chain of the longest limits would wrap.
            if future.time_us < UNLIMITED and shape_at(s, guess.row.shape).environment == NONE:
                runtime_us = guess.row.expected_us if by_history else guess.row.max_runtime_us
                heap_push(guessed_ends, later_by(future.time_us, runtime_us), 0, i)
            i += 1
            continue
        future.time_us = min(next_end(s), first_key(guessed_ends))
        if future.time_us == NEVER:
            break
    return future.time_us


cdef int64_t estimate_start(Core* s, const Row* row, int32_t in_turn) except? -1:
    cdef Pool ahead = Pool(NULL, NULL, sizeof(int32_t), 0, 0, 0)
    cdef Pool guesses = Pool(NULL, NULL, sizeof(Guess), 0, 0, 0)
    cdef Heap guessed_ends = Heap(NULL, 0, 0, NULL, 0)
    cdef int32_t i
    if row.flags & IN_BACKOFF:
        return max(extra_at(s, row.extra).ready_us, s.now_us)
    if row.flags & CLAIMS:
        return max(claim_of(s, <int32_t>(row - row_at(s, 0))).due_us, s.now_us)
    if passed_over_for(s, row) != NO_REASON or is_warm(s, shape_at(s, row.shape), row.queue):
        return NEVER
    try:
        if not list_ahead(s, row, in_turn, &ahead):
            return NEVER
        pool_extend(&guesses, ahead.used + 1)
        for i in range(guesses.used):
            (<Guess*>guesses.data)[i].row = row_at(s, ints(&ahead)[i]) if i < ahead.used else <Row*>row
            (<Guess*>guesses.data)[i].spots = NONE
        return play(s, <Guess*>guesses.data, guesses.used, &guessed_ends)
    finally:
        for i in range(guesses.used):
            drop_spots(s, &(<Guess*>guesses.data)[i].spots)
        Py_XDECREF(ahead.array)
        Py_XDECREF(guesses.array)
        free(guessed_ends.entries)
