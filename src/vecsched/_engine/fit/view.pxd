# How a question about fit is put, and how it is answered.

from libc.stdint cimport int16_t, int32_t, int64_t

from vecsched._engine.containers.slab cimport Slab
from vecsched._engine.state.clusters cimport NodeCandidate
from vecsched._engine.state.constants cimport MAX_POD_SETS
from vecsched._engine.state.core cimport Core
from vecsched._engine.state.queues cimport ClusterList
from vecsched._engine.state.work cimport PodSetPlan

# Changes what a node offers to a pod set. `amounts` has an item for each of the plan's requests. Later layers use
# this to take reservations off and to add victims back, so that the packer needs to know of neither.
ctypedef void (*NodeAdjuster)(
    const Core* s, const void* context, int32_t node_id, const PodSetPlan* plan, int64_t* amounts
) noexcept nogil

# Writes a node's `key` for the next pod, where less is better. It returns False to rule the node out.
ctypedef bint (*NodeRanker)(
    Core* s, const void* context, const PodSetPlan* plan, NodeCandidate* candidate
) noexcept nogil


# What a question takes into account beyond the totals of a cluster and a quota.
cdef struct FitView:
    int32_t state  # a `FleetState`
    int32_t queue  # whose action it is, or NONE to ignore guarantees that are not lent
    Slab* out  # receives the pod assignments, unless it is NULL
    NodeAdjuster adjust  # may be NULL
    const void* context  # for `adjust` and `rank`
    NodeRanker rank  # NULL for best fit
    bint waits_for_nodes  # the nodes have yet to be freed, so `within` goes by their rank and not by tightness


# Where an action starts, or is planned to start.
cdef struct Choice:
    int32_t cluster
    int32_t predicate  # the strictest that passed
    Slab* assignments  # empty unless the cluster has tracked nodes
    int16_t models[MAX_POD_SETS]


cdef struct UsableClusters:
    ClusterList clusters  # those that the demand could use if they were empty
    bint short_of_quota  # what remains of its quota lets it use none of them


cdef inline FitView view_of(int32_t state, int32_t queue, Slab* out=NULL) noexcept nogil:
    return FitView(state, queue, out, NULL, NULL, NULL, False)
