# The structs that describe clusters, their tracked nodes and their workers. `work.pxd` has the conventions.

from libc.stdint cimport int32_t, int64_t, uint64_t

from vecsched._engine.containers.heap cimport Heap
from vecsched._engine.containers.tournament cimport WinnerTree
from vecsched._engine.state.constants cimport POD_AXES, REASON_COUNT
from vecsched._engine.state.work cimport ActionList


cdef struct ClusterState:
    int32_t kind  # clusters with equal nodes and labels are of one kind
    bint is_known  # it has declared nodes or a capacity; otherwise everything is taken to fit
    bint healthy
    bint tracks_nodes
    int32_t ordinal, leaf  # its place among the clusters by order of addition, and in `ClusterIndex`
    int32_t first_group  # of its kind, in the catalog
    const int32_t* nodes
    int32_t node_count
    const int32_t* group_starts  # where each node group begins in `nodes`, and then `node_count`
    int32_t group_count
    bint caps_capacity, has_external_usage  # of the cluster as a whole, apart from its nodes
    int32_t first_node_index
    uint64_t stamp  # of its nodes and their workers; `fleet/node_work.pxi` explains it
    uint64_t projected_stamp  # likewise, of its rows of `Projection.node_freed`
    int32_t unhealthy_nodes
    int32_t node_workers  # connected workers that belong to one node each
    ActionList preemptible  # in flight and not stopping, in the order in which they were placed
    int32_t last_reservation  # a `SharedReservation`
    int64_t pod_counts_epoch  # the `Projection.epoch` for which its `pod_counts` hold
    int64_t slots  # of its connected workers
    Heap workers  # those connected, by the order in which they connected
    WinnerTree freest_workers  # the same workers, by free slots
    int64_t order  # in which it was added
    int64_t actions  # all that refer to it, ended or not
    int64_t pools, finalizers
    int64_t charges, releases  # of attempts, so the difference is the number in flight
    int64_t unknown_admissions, shadow_admissions
    int32_t waits[REASON_COUNT]  # one more than the index of each reason's histogram, or 0


cdef struct Worker:
    int32_t free_link
    int32_t cluster
    int32_t node  # the node that it belongs to, if any
    int32_t leaf  # in `ClusterState.freest_workers`
    int32_t heap_position  # in `ClusterState.workers`; NONE while it is disconnected
    int64_t slots, used, parents, order


# One pod set of an attempt, on one node.
cdef struct NodeWork:
    int32_t action, queue, demand, plan, pods
    int64_t ends_us[2]  # when it is expected to end: by its limit, and by its prediction if that still stands


# A tracked node.
cdef struct Node:
    int32_t left, right, parent  # in the treap of its `NodeIndex`
    int32_t node_index
    int64_t key, tiebreak  # its place in best-fit order
    int64_t most[POD_AXES]  # the most that any node of the subtree has available
    int32_t cluster
    int32_t group  # among its cluster's; NONE once it has been removed, and is kept only because it is referred to
    int32_t ordinal, model, worker
    int32_t last_reservation, last_shared  # a `NodeReservation`, of all and of those that bind other queues
    int32_t first_victim  # a `VictimOnNode`, during a search for victims
    bint healthy
    bint is_projected  # its row of `Projection.node_freed` may be other than zero
    int64_t refcount  # pod assignments and workers
    NodeWork* work
    int32_t work_count, work_capacity
    uint64_t stamp  # `fleet/node_work.pxi` explains it
    int64_t logged_until  # one more than its last position in the `NodeLog`
    int64_t listed_in  # the last of `Packer.listings` that looked at it apart from the index


# A cluster's nodes that have one GPU model, or none, as a treap in best-fit order.
cdef struct NodeIndex:
    int32_t next, model, root


# A node that the next pod could take. The least by (round, key, tiebreak) is the best.
cdef struct NodeCandidate:
    int64_t round  # under `spread_by`, the pods that its label's value already has
    int64_t key, tiebreak
    int32_t node
    int32_t pods  # how many more it can take


# What the search for a packing counts for one pod set on one value of its `within` label, and of its `spread_by`.
cdef struct ValueCounts:
    int64_t within_total, within_room  # the pods that all the value's nodes could take, and those not yet filled
    int64_t spread_nodes, spread_room, spread_pods  # its nodes, the room on those not yet filled, and its pods so far


# A caller's compiled scorer. It returns 1 and writes the score, or returns 0 if it failed.
ctypedef int32_t (*Scorer)(
    const int64_t* available, const int64_t* capacity, const int64_t* requested, double* score
) noexcept nogil
