# The structs that describe queues and tenants, and what their heads reserve. `work.pxd` has the conventions.

from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t

from vecsched._engine.containers.heap cimport Heap
from vecsched._engine.containers.slab cimport Slab
from vecsched._engine.state.constants cimport (
    AXIS_WORDS, MAX_POD_SETS, MEASURE_COUNT, REASON_COUNT, TREE_COUNT, WAIT_BUCKETS,
)
from vecsched._engine.state.work cimport ActionList, AxisAmount, HeadState, InternedDemand, OrderKey


# Indexes of clusters, in an array that someone else owns.
cdef struct ClusterList:
    const int32_t* items
    int32_t count


cdef struct AxisSet:
    uint64_t words[AXIS_WORDS]


# The average of a dominant share over the past. `fleet/shares.pxi` explains it.
cdef struct PastUse:
    int64_t half_life_us  # its own or an ancestor's, or 0 if the past does not count
    int64_t own_half_life_us
    int64_t at_us  # when the share last changed, or NO_TIME
    double average  # up to then
    double share  # since then


# A tenant's limits on submission, and what they count over all the queues under it.
cdef struct SubmitLimits:
    int64_t max_actions, max_runs, max_actions_per_run
    int64_t unfinished, runs
    double rate  # of its token bucket, per second; negative if there is no limit
    double tokens
    int64_t tokens_at_us


# The first expected ends of the work under a queue or a tenant. `fleet/queue_ends.pxi` explains it.
cdef struct QueueEnds:
    Heap in_order  # filled in order of time, so that it is also a sorted array
    int64_t epoch  # the `Timeline.quota_epoch` for which it holds, or NO_TIME
    bint is_complete


# A node of the quota tree. Queues are the leaves, and tenants the other nodes. A queue's `QuotaNode`, its
# `QueueState` and its rows in the quota matrices all have the same index.
cdef struct QuotaNode:
    int32_t parent
    int32_t guarantee_count
    const AxisAmount* guarantee
    double weight
    int32_t lend
    bint takes_turns  # it is a tenant that takes part in ordering
    bint caps_models  # it has a quota on some GPU model
    bint is_dirty  # it is in `DirtyMarks.quotas`
    bint is_projected  # its row of `Projection.leaving` may be other than zero
    int32_t reserved_by  # the queue under it whose overdue head reserves its quota
    PastUse past
    Heap entrants  # the queues and tenants directly under it that are taking turns
    int64_t joined  # the `Tick.tournaments` for which `entrants` holds
    int64_t order  # in which it was added
    SubmitLimits limits  # a tenant's
    QueueEnds ends[2]  # by limits, and by predictions


# All that the engine knows about a policy. `config/quotas.pxi` has the table of them.
cdef struct PolicyTraits:
    int32_t head_mode
    bint uses_predictions  # backfill goes by predicted runtimes, shortest first, and not by `max_runtime`


cdef struct QueueConfig:
    int32_t priority
    bint is_plain  # the express path can serve it
    ClusterList route  # the clusters that it may use, in the order in which they were added
    const int16_t* preference  # NULL, or for each cluster a number that grows with the queue's preference for it
    int32_t order  # a `QueueOrder`
    int32_t estimate_kind  # an `EstimateKind`
    bint has_run_caps
    bint fails_infeasible, draining, preempts
    PolicyTraits policy
    int64_t depth, run_concurrency, per_run_concurrency, backfill_depth, hold_after_us, grace_us


# Where a queue's pending actions are. `pending/backlog.pxi` explains it.
cdef struct Backlog:
    ActionList fresh  # submitted, and not yet refused by any tick
    int32_t trees[TREE_COUNT]  # the root of each treap of classes
    bint by_run  # whether runs tell its classes apart
    int32_t estimate_kind  # the runtime that does, if any
    bint has_changed_run  # a run with pending actions has gained or lost a limit of its own
    bint is_stale  # the configuration has changed, so its classes must be looked at again
    bint has_infeasible
    bint is_active  # it is in `Pending.active_queues`
    int64_t size  # deferred actions aside


cdef struct QueueCounts:
    int64_t charges, releases  # of attempts, so the difference is the number in flight
    int64_t runs  # in flight
    int64_t preemptible  # actions in flight, stopping or not
    int64_t lowest_victim_priority  # none of those that is not stopping has a lower priority
    int64_t held, dependent, not_before  # deferred actions, by their reason
    int64_t actions  # all that refer to it, ended or not
    int64_t unfinished
    int64_t runless  # unfinished actions that are runs of their own
    int64_t refcount  # open runs, replicas, and actions that `update` is moving here


# How far a tick has come with a queue. Actions that can enter a warm pool are in the warm lane, and all others
# in the ordinary lane.
cdef struct QueueTurn:
    int32_t next  # the ordinary action to consider next, or the head once it has been found
    int32_t phase
    bint ordinary_left, warm_left  # whether the lane may have more to start
    bint warm_next  # the warm lane goes next; this lasts from one tick to the next
    OrderKey warm_cursor  # the last warm action that was considered


# The time by which an action must end in order to start ahead of a head without using up its spare.
cdef struct BackfillWindow:
    int64_t until_us  # the head's shadow time, or NO_TIME if nothing may start on those terms
    bint by_prediction  # an action's end is judged by its prediction, and not by its `max_runtime`
    int32_t queue  # the head's


# A head's last shadow time. In memory it is followed by two vectors of `axis_count` items: what its cluster has
# available at that time, and what remains of its quota.
cdef struct CachedShadow:
    const InternedDemand* demand
    int64_t head_seq, tick, time_us
    int32_t cluster, axis_count
    int16_t models[MAX_POD_SETS]


# A head, which is an action that is eligible but cannot start, and the reservation that binds the actions behind it.
# The fields from `mode` on are rewritten by each tick, and stay readable for `explain`.
cdef struct Head:
    int32_t action
    bint is_later  # it is not the first head of its queue
    HeadState state
    Head* next  # `pending/head_list.pxi` explains the list
    CachedShadow* cached_shadow
    int32_t mode  # a `HeadMode`; GREEDY while there is no head
    bint is_found  # by the pass over the queues that is under way, or else by the last
    int32_t guarantor  # the lowest queue or tenant within whose guarantee it would start, or NONE
    bint short_of_quota
    bint waits_for_others  # it is overdue, and only other queues' reservations stop it on every cluster
    bint needs_run  # starting it would add a run to those in flight
    bint reserves_everywhere  # it is overdue and has no shadow time, so it reserves every cluster that it can use
    int32_t spare_quota, spare_on_cluster, requested  # positions of vectors in `Reservations.vectors`
    BackfillWindow window


# The search for actions that may overtake a queue's head. `policy/backfill.pxi` explains it.
cdef struct BackfillSearch:
    OrderKey cursor  # the last candidate that was taken up
    int64_t tried  # candidates that count against `backfill_depth`
    OrderKey cutoff  # the last candidate that `backfill_depth` allowed
    int64_t bound[MEASURE_COUNT]  # no class that requests more than this can start
    int64_t bound_placements  # how many placements the tick had made when `bound` was worked out
    Slab next_in_class  # a heap of the candidates that are not the first of their class


# The waits that had one reason.
cdef struct WaitHistogram:
    int32_t free_link
    int64_t began
    int64_t counts[WAIT_BUCKETS]
    double total_us


cdef struct QueueStats:
    int32_t waits[REASON_COUNT]  # one more than the index of each reason's histogram, or 0
    int64_t submitted, rejected, succeeded, failed, cancelled, timed_out, preempted


cdef struct StartEstimate:
    int64_t seq, start_us  # of the action


# The start estimates of a queue's first actions. `explain/estimates.pxi` explains them.
cdef struct Estimates:
    Slab starts  # in the queue's order
    int64_t version, until_us  # the state that they are for, and the time until which they hold
    int64_t stale_until_us  # until which a bounded question may use them whatever has changed, or NO_TIME
    bint is_cut_short  # the forecast ran out of steps
    bint has_all  # every action that could have an estimate was played to its start


cdef struct QueueState:
    QueueTurn turn
    Backlog backlog
    QueueCounts counts
    QueueConfig config
    Head head
    bint may_borrow  # as `Reservations.borrowers` last found
    int32_t first_node_reservation  # none of its own comes before this in `Reservations.on_nodes`
    QueueStats stats
    BackfillSearch backfill
    Estimates estimates


# A copy of a head's reservation, listed on its cluster, that binds the queues that are served later.
cdef struct SharedReservation:
    int32_t queue, cluster
    const Head* later_head  # NULL for the queue's first head, which moves when queues are added
    int32_t earlier  # the one before it on the same cluster
    int32_t spare  # the position of a vector in `Reservations.vectors`
    BackfillWindow window
    AxisSet contested  # the axes that this head or an earlier one on the cluster is short of


# The part of a head's reservation that is on one tracked node.
cdef struct NodeReservation:
    int32_t node, queue, spare
    int32_t earlier, earlier_shared  # on the same node
    const Head* later_head  # as in `SharedReservation`
    bint is_shared  # it binds other queues too


# The place that is kept for an action while its victims stop, like a pod's nominated node in Kubernetes.
cdef struct Nomination:
    int32_t action, queue, demand, cluster, assignments
    int64_t stop_order  # it waits for the actions that were told to stop before this
    int64_t due_us
    int16_t models[MAX_POD_SETS]


# Some clusters, and the queues that keep their idle guarantees on them.
cdef struct LendingGroup:
    ClusterList clusters
    const int32_t* lenders
    int32_t lender_count
    int32_t first_total, total_count  # in `Lending.totals`


# An action that might be evicted.
cdef struct Victim:
    int32_t action, queue
    int32_t priority  # its queue's, or its own if an action of the same queue would evict it
    int32_t guarantor  # as in `ActionExtra`
    bint is_chosen  # it has ended in the projection
    bint is_harmful  # when it was chosen, that took its queue or a tenant below a guarantee
    int64_t placed_us, seq
    double size


# What the sorted list of preemptible actions was made for.
cdef struct RankedVictims:
    int64_t tick
    int32_t placements
    int32_t cluster  # NONE for all


# How many queues may have preemptible work that borrows, and when they were counted.
cdef struct Borrowers:
    int64_t tick
    int32_t placements, count


# A possible victim's pods on one node.
cdef struct VictimOnNode:
    int32_t next, victim, assignment
    bint is_counted
