# A start estimate: the actions that go before one are started in the expected future, then it is.

cdef enum:
    MOST_AHEAD = 1000


cdef struct Guess:  # an action started in the future
    const Row* row
    Choice choice


cdef bint list_ahead(Core* s, const Row* row, int32_t in_turn, Pool* ahead) except -1 nogil:
    """List the actions that start before this one, and tell whether they are few enough."""
    cdef const QueueRow* q = queue_at(s, row.queue)
    cdef const Reservation* reservation
    cdef Ask ask = ask_for(s, row, OTHERS | IN_TURN)
    cdef Why why
    cdef int32_t i, r, line
    why_waits(s, row, in_turn, &why)
    for i in range(s.reservations.used):
        reservation = reservation_at(s, i)
        if reservation.queue == why.blocker != row.queue or binds(s, reservation, &ask):
            r = queue_at(s, reservation.queue).head
            if ahead.used == 0 or ints(ahead)[ahead.used - 1] != r:
                if could_use(s, ask.shape, row.queue, reservation.cluster) and routes_to(q, reservation.cluster):
                    append_int(ahead, r)
    if q.acts == GREEDY:
        return ahead.used <= MOST_AHEAD
    s.frontier.size = 0
    line = first_open_line(s, q, NO_TIME)
    while ahead.used <= MOST_AHEAD:
        r = NONE if line == NONE else line_at(s, line).first
        if s.frontier.size and (r == NONE or next_end(s) < row_at(s, r).seq):
            r = heap_pop(&s.frontier)
        elif r != NONE:
            line = first_open_line(s, q, row_at(s, r).seq)
        if r == NONE or row_at(s, r).seq >= row.seq:
            return True
        append_int(ahead, r)
        r = row_at(s, r).next
        if r != NONE:
            heap_push(&s.frontier, row_at(s, r).seq, 0, r)
    return False


cdef bint routes_to(const QueueRow* q, int32_t wanted) noexcept nogil:
    cdef int32_t cluster
    for cluster in q.route[:q.route_size]:
        if cluster == wanted:
            return True
    return False


cdef bint starts_in_future(Core* s, const Future* future, Guess* guess) noexcept nogil:
    cdef const QueueRow* q = queue_at(s, guess.row.queue)
    cdef const int64_t* budget = s.future_budget
    cdef const int64_t* room
    cdef int32_t cluster
    if guess.row.queue != future.queue:
        budget = vector(s, s.limit, guess.row.queue)
    guess.choice.cluster = NONE
    for cluster in q.route[:q.route_size]:
        room = future_room(s, cluster)
        if guess.choice.cluster == NONE or room[GPU] > future_room(s, guess.choice.cluster)[GPU]:
            if cluster_at(s, cluster).healthy and fits(
                s, shape_at(s, guess.row.shape), cluster, room, budget, room, guess.choice.models
            ):
                guess.choice.cluster = cluster
    return guess.choice.cluster != NONE


cdef int64_t play(Core* s, Guess* guesses, int32_t count, Heap* guessed_ends) except? -1 nogil:
    """Start the guesses in order, and return when the last one starts, or NEVER."""
    cdef Future future
    cdef Guess* guess
    cdef int32_t i = 0
    begin_future(s, &future, guesses[count - 1].row.queue)
    while i < count:
        while next_end(s) <= future.time_us:
            end_next(s, &future)
        while guessed_ends.size and guessed_ends.entries[0].key <= future.time_us:
            guess = &guesses[heap_pop(guessed_ends)]
            shift_future(s, &future, guess.row, guess.choice.cluster, guess.choice.models, 1)
        guess = &guesses[i]
        if starts_in_future(s, &future, guess):
            shift_future(s, &future, guess.row, guess.choice.cluster, guess.choice.models, -1)
            # A long chain of the longest limits would wrap.
            if future.time_us < UNLIMITED:
                heap_push(guessed_ends, later_by(future.time_us, guess.row.max_runtime_us), 0, i)
            i += 1
            continue
        future.time_us = min(next_end(s), guessed_ends.entries[0].key if guessed_ends.size else NEVER)
        if future.time_us == NEVER:
            break
    return future.time_us


cdef int64_t estimate_start(Core* s, const Row* row, int32_t in_turn) except? -1:
    cdef Pool ahead = Pool(NULL, NULL, sizeof(int32_t), 0, 0, 0)
    cdef Pool guesses = Pool(NULL, NULL, sizeof(Guess), 0, 0, 0)
    cdef Heap guessed_ends = Heap(NULL, 0, 0, NULL, 0)
    cdef int32_t i
    if passed_over_for(s, row) != NO_REASON:
        return NEVER
    try:
        if not list_ahead(s, row, in_turn, &ahead):
            return NEVER
        pool_extend(&guesses, ahead.used + 1)
        for i in range(ahead.used):
            (<Guess*>guesses.data)[i].row = row_at(s, ints(&ahead)[i])
        (<Guess*>guesses.data)[ahead.used].row = row
        return play(s, <Guess*>guesses.data, guesses.used, &guessed_ends)
    finally:
        Py_XDECREF(ahead.array)
        Py_XDECREF(guesses.array)
        free(guessed_ends.entries)
