# Cuts what is not lent into pieces that its owners can use, and places those on a histogram of the nodes.
#
# Each lender's idle guarantee is cut into pieces of one whole node and one remainder. A piece of GPUs is as large as
# the largest node. Of other resources only a lender's first piece is, and the rest are of the usual size of node.
# Otherwise a guarantee of CPUs could keep every GPU node empty, since those have the most.
#
# The pieces are a histogram too, with sizes for amounts. That of all lenders is kept until some queue's use changes.

cdef inline void _count_pieces_of(
    const Core* s, const AmountQuery* query, int32_t lender, NodeSizes sizes, int64_t sign, Slab* out
) noexcept nogil:
    """Add a lender's pieces to a histogram, or with `sign` -1 take them out."""
    cdef const LendingTotal* total = lending_total_at(s, query.column)
    cdef int64_t usual = sizes.largest if axis_on_nodes(s, query.column) == GPU else sizes.usual
    cdef int64_t most, idle = idle_guarantee(s, lender, total.axis, query.state)
    if idle == 0 or guarantee_on(s, lender, total.axis).axis != total.axis:
        return
    if quota_at(s, lender).lend == LEND_PREEMPTIBLE and not query.counts_preemptible:
        return
    count_amount(out, min(idle, sizes.largest), sign)
    idle -= sizes.largest
    if idle >= usual:
        most = (UNLIMITED >> 1) // lending_group_at(s, total.group).lender_count  # so that the sum cannot overflow
        count_amount(out, usual, sign * min(idle // usual, most))
    if idle > 0:
        count_amount(out, idle % usual, sign)


cdef void cut_pieces(const Core* s, const AmountQuery* query, int32_t queue, NodeSizes sizes, Slab* out) noexcept nogil:
    """Do what `list_pieces` does, without a view."""
    cdef const LendingGroup* group = lending_group_at(s, lending_total_at(s, query.column).group)
    cdef int32_t lender
    out.used = 0
    for lender in group.lenders[:group.lender_count]:
        if lender != queue:
            _count_pieces_of(s, query, lender, sizes, 1, out)


cdef void list_pieces(Core* s, const AmountQuery* query, int32_t queue, NodeSizes sizes, Slab* out) noexcept nogil:
    """Write the pieces of all lenders but one queue. Those who lend to preemptible work count if that work does."""
    cdef AmountQuery now = AmountQuery(query.column, NOW, query.counts_preemptible)
    cdef AmountView* view = NULL
    cdef int32_t other
    if query.state & COUNTS_WORK and not lending_total_at(s, query.column).must_visit_lenders:
        view = find_amount_view(s, &now)
    if view == NULL:
        cut_pieces(s, query, queue, sizes, out)
        return
    if view.pieces_version != s.lending.version:
        cut_pieces(s, &now, NONE, sizes, &view.pieces)
        view.pieces_version = s.lending.version
    copy_histogram(out, &view.pieces)
    if queue != NONE and is_lender_in(s, queue, query.column):
        _count_pieces_of(s, &now, queue, sizes, -1, out)
    if query.state & PROJECTED:
        for other in ints(&s.projection.changed_quotas)[:s.projection.changed_quotas.used]:
            if other != queue and is_lender_in(s, other, query.column):
                _count_pieces_of(s, &now, other, sizes, -1, out)
                _count_pieces_of(s, query, other, sizes, 1, out)


cdef int128_t amount_without_a_place(Core* s, const Slab* amounts, const Slab* pieces) noexcept nogil:
    """Place the pieces, largest first, each on the node that has the most left. Return how much is left over."""
    cdef Slab* left = &s.scratch.amounts_left
    cdef AmountCount most, piece
    cdef int128_t unplaced = 0
    cdef int64_t at
    copy_histogram(left, amounts)
    for at in range(pieces.used - 1, -1, -1):
        piece = counts_in(pieces)[at]
        while piece.count and left.used and counts_in(left)[left.used - 1].amount >= piece.amount:
            most = counts_in(left)[left.used - 1]
            most.count = min(most.count, piece.count)
            counts_in(left)[left.used - 1].count -= most.count
            left.used -= counts_in(left)[left.used - 1].count == 0
            count_amount(left, most.amount - piece.amount, most.count)
            piece.count -= most.count
        unplaced += <int128_t>piece.amount * piece.count
    return unplaced
