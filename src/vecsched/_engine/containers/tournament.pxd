# Two tournament trees (Knuth, The Art of Computer Programming, volume 3, 5.4.1), for choices that are made once
# for each placement. Replaying a path takes comparisons and conditional moves, where a heap would take branches
# that the processor cannot predict.
#
# In both, item i has the children 2i and 2i + 1, and with n entrants the leaves are the items n to 2n - 1.

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from vecsched._engine.containers.basics cimport NEVER
from vecsched._engine.containers.heap cimport Entry
from vecsched._engine.containers.slab cimport Slab, append_int, ints, longs, slab_extend

cdef enum:
    LEAF_BITS = 17  # enough for the largest number of queues


# A loser tree finds the least entry, and only that entry's key may change. Item 0 holds the winner, and every
# other item the loser of its match. Keys and tiebreaks are in separate arrays, since the compiler would otherwise
# pair them in a vector register, which is slow to compare.
cdef struct LoserTree:
    Slab keys
    Slab tiebreaks  # each has its entrant's leaf in the low bits, so no two are equal
    Slab ids  # by leaf
    int32_t remaining  # entrants that have not been retired


cdef inline int64_t _tiebreak_of(Entry entry, int32_t leaf) noexcept nogil:
    return min(entry.tiebreak, (1LL << 46) - 1) << LEAF_BITS | leaf


cdef inline int32_t _winning_leaf(const LoserTree* tree) noexcept nogil:
    return longs(&tree.tiebreaks)[0] & (1 << LEAF_BITS) - 1


cdef inline bint _beats(int64_t key, int64_t tiebreak, int64_t other_key, int64_t other_tiebreak) noexcept nogil:
    # This compares the pairs lexicographically. A smaller tiebreak adds one to the other key, which for
    # integers turns `<` into `<=`. Keys are below NEVER, so the sum cannot overflow.
    return key < other_key + (tiebreak < other_tiebreak)


cdef inline void _play_match(int64_t* keys, int64_t* tiebreaks, int32_t at, bint keeps_loser) noexcept nogil:
    cdef int32_t left = 2 * at, right = 2 * at + 1
    cdef int32_t kept = left + (_beats(keys[right], tiebreaks[right], keys[left], tiebreaks[left]) ^ keeps_loser)
    keys[at], tiebreaks[at] = keys[kept], tiebreaks[kept]


cdef inline void loser_tree_clear(LoserTree* tree) noexcept nogil:
    tree.keys.used = tree.tiebreaks.used = tree.ids.used = 0


cdef inline int loser_tree_add(LoserTree* tree, Entry entry) except -1 nogil:
    cdef int32_t leaf = slab_extend(&tree.keys, 1)
    slab_extend(&tree.tiebreaks, 1)
    longs(&tree.keys)[leaf], longs(&tree.tiebreaks)[leaf] = entry.key, _tiebreak_of(entry, leaf)
    return append_int(&tree.ids, entry.id)


cdef inline int loser_tree_build(LoserTree* tree) except -1 nogil:
    """Play every match, once all entrants have been added."""
    cdef int32_t at, count = tree.ids.used
    tree.remaining = count
    if count <= 1:
        return 0
    slab_extend(&tree.keys, count)
    slab_extend(&tree.tiebreaks, count)
    cdef int64_t* keys = longs(&tree.keys)
    cdef int64_t* tiebreaks = longs(&tree.tiebreaks)
    memcpy(keys + count, keys, count * sizeof(int64_t))
    memcpy(tiebreaks + count, tiebreaks, count * sizeof(int64_t))
    # Find the winners from the bottom up, and then replace each by the loser from the top down.
    for at in range(count - 1, 0, -1):
        _play_match(keys, tiebreaks, at, False)
    keys[0], tiebreaks[0] = keys[1], tiebreaks[1]
    for at in range(1, count):
        _play_match(keys, tiebreaks, at, True)
    return 0


cdef inline int32_t loser_tree_winner(const LoserTree* tree) noexcept nogil:
    return ints(&tree.ids)[_winning_leaf(tree)]


cdef inline void loser_tree_replay(LoserTree* tree, Entry entry) noexcept nogil:
    """Give the winner a new key, which must be below NEVER, and replay its matches up to the root."""
    cdef int64_t* keys = longs(&tree.keys)
    cdef int64_t* tiebreaks = longs(&tree.tiebreaks)
    cdef int32_t leaf = _winning_leaf(tree)
    cdef size_t at = <size_t>(tree.ids.used + leaf) >> 1
    cdef int64_t swap, other_key, other_tiebreak, key = entry.key, tiebreak = _tiebreak_of(entry, leaf)
    while at:
        other_key, other_tiebreak = keys[at], tiebreaks[at]
        # XOR with `swap` exchanges the two tiebreaks if the other entrant wins, and otherwise changes nothing.
        swap = (other_tiebreak ^ tiebreak) & -<int64_t>_beats(other_key, other_tiebreak, key, tiebreak)
        keys[at], tiebreaks[at] = max(key, other_key), other_tiebreak ^ swap
        key, tiebreak = min(key, other_key), tiebreak ^ swap
        at >>= 1
    keys[0], tiebreaks[0] = key, tiebreak


cdef inline void loser_tree_retire(LoserTree* tree) noexcept nogil:
    """Take the winner out of the tournament."""
    tree.remaining -= 1
    loser_tree_replay(tree, Entry(NEVER - 1, NEVER, 0))


# A winner tree finds the highest score, the first leaf on a tie, and any entrant's score may change.
cdef struct WinnerTree:
    int64_t* matches  # each is a score times 2^31, plus INT32_MAX less the leaf, so `max` settles a match
    int32_t* ids  # by leaf; part of the same allocation as `matches`
    int32_t size  # 0 if the tree must be built again before use


cdef inline void winner_tree_update(WinnerTree* tree, int32_t leaf, int64_t score) noexcept nogil:
    cdef uint32_t at = tree.size + leaf
    cdef int64_t* matches = tree.matches
    cdef int64_t winner = score * (1LL << 31) + INT32_MAX - leaf
    while at > 1:
        matches[at] = winner
        winner, at = max(winner, matches[at ^ 1]), at >> 1
    matches[1] = winner


cdef inline int32_t winner_tree_winner(const WinnerTree* tree) noexcept nogil:
    return tree.ids[INT32_MAX - (tree.matches[1] & INT32_MAX)]
