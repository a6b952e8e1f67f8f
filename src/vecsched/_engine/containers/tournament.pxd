# Two tournament trees (Knuth, The Art of Computer Programming, volume 3, 5.4.1), for choices that are made once
# for each placement. Replaying a path takes one comparison a level, where sifting a heap takes two.
#
# In both, item i has the children 2i and 2i + 1, and with n entrants the leaves are the items n to 2n - 1.

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from vecsched._engine.containers.basics cimport NEVER
from vecsched._engine.containers.heap cimport Entry
from vecsched._engine.containers.slab cimport Slab, append_int, ints, slab_extend

cdef enum:
    LEAF_BITS = 17  # enough for the largest number of queues


cdef extern from *:
    ctypedef int64_t int128_t "__int128"


# A loser tree finds the least entry, and only that entry's key may change. Item 0 holds the winner, and every
# other item the loser of its match. An item is one number, so that one comparison settles a match:
#
#     | key: 64 | 0 | tiebreak: 46 | the entrant's leaf: 17 |
cdef struct LoserTree:
    Slab matches
    Slab ids  # by leaf
    int32_t remaining  # entrants that have not been retired


cdef inline int128_t* _matches_of(const LoserTree* tree) noexcept nogil:
    return <int128_t*>tree.matches.data


cdef inline int128_t _packed(Entry entry, int32_t leaf) noexcept nogil:
    return <int128_t>entry.key * (<int128_t>1 << 64) | (min(entry.tiebreak, (1LL << 46) - 1) << LEAF_BITS | leaf)


cdef inline int32_t _winning_leaf(const LoserTree* tree) noexcept nogil:
    return <int32_t>(_matches_of(tree)[0] & (1 << LEAF_BITS) - 1)


cdef inline void loser_tree_clear(LoserTree* tree) noexcept nogil:
    tree.matches.used = tree.ids.used = 0


cdef inline int loser_tree_add(LoserTree* tree, Entry entry) except -1 nogil:
    cdef int32_t leaf = slab_extend(&tree.matches, 1)
    _matches_of(tree)[leaf] = _packed(entry, leaf)
    return append_int(&tree.ids, entry.id)


cdef inline int loser_tree_build(LoserTree* tree) except -1 nogil:
    """Play every match, once all entrants have been added."""
    cdef int32_t at, count = tree.ids.used
    tree.remaining = count
    if count <= 1:
        return 0
    slab_extend(&tree.matches, count)
    cdef int128_t* matches = _matches_of(tree)
    memcpy(matches + count, matches, count * sizeof(int128_t))
    # Find the winners from the bottom up, and then replace each by the loser from the top down.
    for at in range(count - 1, 0, -1):
        matches[at] = min(matches[2 * at], matches[2 * at + 1])
    matches[0] = matches[1]
    for at in range(1, count):
        matches[at] = max(matches[2 * at], matches[2 * at + 1])
    return 0


cdef inline int32_t loser_tree_winner(const LoserTree* tree) noexcept nogil:
    return ints(&tree.ids)[_winning_leaf(tree)]


cdef inline void loser_tree_replay(LoserTree* tree, Entry entry) noexcept nogil:
    """Give the winner a new key, and replay its matches up to the root."""
    cdef int128_t* matches = _matches_of(tree)
    cdef int32_t leaf = _winning_leaf(tree)
    cdef size_t at = <size_t>(tree.ids.used + leaf) >> 1
    cdef int128_t other, winner = _packed(entry, leaf)
    while at:
        other = matches[at]
        matches[at], winner = max(other, winner), min(other, winner)
        at >>= 1
    matches[0] = winner


cdef inline void loser_tree_retire(LoserTree* tree) noexcept nogil:
    """Take the winner out of the tournament."""
    tree.remaining -= 1
    loser_tree_replay(tree, Entry(NEVER, NEVER, 0))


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
