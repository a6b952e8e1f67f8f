# The structs that let a tick on tracked nodes cost what has changed. `work.pxd` has the conventions.

from libc.stdint cimport int32_t, int64_t, uint64_t

from vecsched._engine.containers.heap cimport Heap
from vecsched._engine.containers.slab cimport Slab


# What a `PodView` holds for each node.
cdef enum ViewKind:
    FREE_PODS  # how many pods it can take now
    FREEABLE_PODS  # how many it could take without its preemptible work
    SOONEST_BY_LIMITS  # when it can take one pod, or NO_TIME if it can now
    SOONEST_BY_PREDICTIONS
    CLOSEST  # the share of one pod's request that it lacks now, which is kept as if it were a time


cdef struct ViewKey:
    int64_t shape  # `PodSetPlan.shape`
    uint64_t ignored  # a bit for each of the pod's requests that is left out
    int32_t cluster, model, kind
    int32_t count  # of pods, if the view has the time at which each value can take them; otherwise 0


# One pod shape's view of one cluster. `fit/pod_views.pxi` explains it.
cdef struct PodView:
    ViewKey key
    int64_t cursor  # it reflects the `NodeLog` up to here
    int32_t node_count, value_count
    int32_t leaf_count  # of `tree`, a power of two
    bint is_interleaved  # the nodes of different values are not listed one value after another
    int32_t* positions  # by node group: where its nodes begin in `nodes`, or NONE if the pods may not use it
    int32_t* values  # by node group: the number of its value of the `within` label, which is 0 if there is none
    int32_t* value_starts  # where each value's nodes begin in `nodes`, and then `node_count`
    int32_t* nodes
    int64_t* by_node  # pods or a time, for each item of `nodes`
    int64_t* by_value  # the sum of the pods; in a view of times, whether the value's time is out of date
    uint64_t* stamps  # in a view of times, the `Node.stamp` for which each item of `by_node` holds
    int64_t* tree  # in a view of times, a binary tree of minima over the values or, without `within`, the nodes
    int64_t answer, question, answered_at  # the last result, what it was for, and `cursor` at that time


# An item of a histogram of what nodes have of a resource, or of the sizes of unlent pieces.
cdef struct AmountCount:
    int64_t amount, count


# What some nodes have of a resource when they are empty.
cdef struct NodeSizes:
    int64_t largest
    int64_t usual  # the size of the nodes that together have the most


# Which histogram of amounts is asked for.
cdef struct AmountQuery:
    int32_t column  # of `Lending.totals`, which gives the group and the axis
    int32_t state
    bint counts_preemptible  # preemptible work counts as gone


# What a lending group's nodes have of one resource now. `fit/node_amounts.pxi` explains it.
cdef struct AmountView:
    int64_t cursor  # it reflects the `NodeLog` up to here
    int64_t* by_node  # NULL until the view is first read
    Slab histogram  # of `AmountCount`; its memory follows that of `by_node`
    NodeSizes sizes
    Slab pieces  # those of all the lenders, in the same memory; `fit/unlent_pieces.pxi` explains them
    int64_t pieces_version  # the `Lending.version` for which they hold


# The nodes that have changed, in a ring. A node that no view has read yet is not written again.
cdef struct NodeLog:
    Slab ring
    int64_t mask, written, read_until


# Whether a demand fits a cluster that is empty.
cdef struct EmptyFit:
    int64_t demand, epoch
    uint64_t models
    int32_t cluster, queue, state
    bint fits
    bint gave_up  # the search for a packing did


# A gang that could not be placed on a cluster's nodes while they had a stamp, now or in a projection.
cdef struct FailedPacking:
    int64_t demand, epoch
    uint64_t stamp, projected_stamp, models
    int32_t cluster, state
    bint gave_up  # the search for a packing did


cdef enum:
    VIEW_BUCKETS = 8192
    EMPTY_FIT_BUCKETS = 16384
    FAILED_PACKING_BUCKETS = 32768


# Answers that are derived from the ledger. Dropping any of them changes no decision.
cdef struct FitCaches:
    PodView** views  # a hash table with linear probing, or NULL
    int64_t view_count, view_bytes
    int64_t views_epoch  # the `Timeline.fleet_epoch` for which they hold
    AmountView* amount_views  # two for each `LendingTotal`, or NULL
    int64_t amount_view_count
    int64_t amounts_epoch  # the `Lending.epoch` for which they hold
    EmptyFit* empty_fits  # a hash table in which a new answer may replace an old one, or NULL
    FailedPacking* failed_packings  # likewise
    Heap soonest_nodes, ends_on_node  # work space


# A lending group's running totals on one axis. `fleet/lending_totals.pxi` explains them.
cdef struct LendingTotal:
    int32_t group, axis
    bint must_visit_lenders  # the idle guarantees are not kept, since one is of a GPU model or they could overflow
    int64_t not_lent, lent_to_preemptible  # the idle guarantees, by their queue's `lend`
    int64_t evictable  # what preemptible work holds beyond its queues' guarantees


# One queue's part in a `LendingTotal`.
cdef struct LendingShare:
    int64_t preemptible
    bint is_lender


cdef struct Lending:
    Slab totals  # group by group
    Slab shares  # a row for each queue, with an item for each total
    int64_t epoch  # the sum of the two epochs of `Timeline` for which they hold
    int64_t version  # grows whenever what a queue uses may have changed
