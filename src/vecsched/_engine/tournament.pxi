# Two tournament trees, for choices that are made once a placement. A match is a comparison and a conditional
# move, where a heap would take a branch that cannot be predicted.

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)

cdef enum:
    SEAT_BITS = 17  # for MAX_QUEUES


# The queues of one priority. Item 0 is the winner, and each other the loser of a match. An item's two halves are
# kept apart, or the compiler would pair them in a vector register, which is slow to compare.
cdef struct Turns:
    Pool keys
    Pool ties  # with the seat in the low bits
    Pool seats  # the queue at each
    int32_t left


cdef inline int64_t tie_of(Entry turn, int32_t seat) noexcept nogil:
    return min(turn.tie, (1LL << 46) - 1) << SEAT_BITS | seat


cdef inline int32_t winning_seat(const Turns* turns) noexcept nogil:
    return (<int64_t*>turns.ties.data)[0] & (1 << SEAT_BITS) - 1


cdef inline int enter_turns(Turns* turns, Entry turn) except -1 nogil:
    cdef int32_t seat = pool_extend(&turns.keys, 1)
    pool_extend(&turns.ties, 1)
    (<int64_t*>turns.keys.data)[seat], (<int64_t*>turns.ties.data)[seat] = turn.key, tie_of(turn, seat)
    return append_int(&turns.seats, turn.id)


cdef inline void play_match(int64_t* keys, int64_t* ties, int32_t at, bint keeps_loser) noexcept nogil:
    cdef int32_t kept = 2 * at + ((keys[2 * at + 1] < keys[2 * at] + (ties[2 * at + 1] < ties[2 * at])) ^ keeps_loser)
    keys[at], ties[at] = keys[kept], ties[kept]


cdef inline int begin_turns(Turns* turns) except -1 nogil:
    """Play every match once all have entered."""
    cdef int32_t at, count = turns.seats.used
    turns.left = count
    if count <= 1:
        return 0
    pool_extend(&turns.keys, count)
    pool_extend(&turns.ties, count)
    cdef int64_t* keys = <int64_t*>turns.keys.data
    cdef int64_t* ties = <int64_t*>turns.ties.data
    memcpy(keys + count, keys, count * sizeof(int64_t))
    memcpy(ties + count, ties, count * sizeof(int64_t))
    for at in range(count - 1, 0, -1):
        play_match(keys, ties, at, False)
    keys[0], ties[0] = keys[1], ties[1]
    for at in range(1, count):
        play_match(keys, ties, at, True)
    return 0


cdef inline void replay_winner(Turns* turns, Entry turn) noexcept nogil:
    """Give the winner another place. Its key is less than NEVER."""
    cdef int64_t* keys = <int64_t*>turns.keys.data
    cdef int64_t* ties = <int64_t*>turns.ties.data
    cdef int32_t seat = winning_seat(turns)
    cdef size_t at = <size_t>(turns.seats.used + seat) >> 1
    cdef int64_t loses, other_key, other_tie, key = turn.key, tie = tie_of(turn, seat)
    while at:
        other_key, other_tie = keys[at], ties[at]
        loses = -<int64_t>(other_key < key + (other_tie < tie))
        keys[at] = max(key, other_key)
        ties[at] = other_tie ^ (other_tie ^ tie) & loses
        key, tie = min(key, other_key), tie ^ (other_tie ^ tie) & loses
        at >>= 1
    keys[0], ties[0] = key, tie


cdef struct Roster:  # a cluster's connected workers, in the order in which they connected
    int64_t* matches  # the winner of each, and from `size` on the entrants
    int32_t* workers
    int32_t size  # 0 after a change, until it is drawn up again


cdef inline void rank_on_roster(Roster* roster, int32_t seat, int64_t free_slots) noexcept nogil:
    cdef uint32_t at = roster.size + seat
    cdef int64_t* matches = roster.matches
    cdef int64_t winner = free_slots * (1LL << 31) + INT32_MAX - seat
    while at > 1:
        matches[at] = winner
        winner, at = max(winner, matches[at ^ 1]), at >> 1
    matches[1] = winner
