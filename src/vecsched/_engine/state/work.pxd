# The structs that describe work: demands, actions, runs, equivalence classes and warm pools.
#
# Times are in microseconds. An int32 field that is named after another table's item is its index, or NONE. The
# first four bytes of an item are overwritten while it is on its slab's free list.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t

from vecsched._engine.containers.heap cimport Heap
from vecsched._engine.state.constants cimport (
    CLASS_LIST_COUNT, FIXED_AXES, MAX_POD_SETS, MEASURE_COUNT, POD_AXES, PREDICATE_COUNT, TREE_COUNT,
)


cdef struct AxisAmount:
    int64_t axis
    int64_t amount


# One way of testing whether a demand fits.
cdef struct FitPredicate:
    int64_t minimum[FIXED_AXES]  # the least that a vector must have; INT64_MIN where nothing is requested
    int64_t overcommit  # added to the request on every other axis: 0, or OVERCOMMIT
    # Item k is NONE if the demand cannot fit the nodes of clusters of kind k. Otherwise it is the position in this
    # same array of the demand's choices there: for each GPU pod set a count, followed by that many model axes.
    # With several pod sets there follows a count, and that many choices of models with which they do not fit together.
    const int32_t* table


# One pod set of a demand, as the packer needs it.
cdef struct PodSetPlan:
    int64_t count
    int64_t shape  # a number that it shares with the pod sets that differ from it at most in their count
    int64_t minimum[POD_AXES]  # one pod's request; INT64_MIN where nothing is requested
    int32_t request_count
    const AxisAmount* requests  # one pod's request, on every axis where it has one
    # These three have an item for each node group of the catalog.
    const uint8_t* match  # its `GroupMatch` bits
    const int32_t* within  # the number of its value of that label, or NONE; NULL if the pod set names no label
    const int32_t* spread_by  # likewise
    bint shares_domain  # its `within` is that of the whole demand
    int64_t spread_limit  # the most pods on one value of `spread_by`, or 0 for any number


# Where a node group's nodes are in `ClusterState.nodes`, and which other groups have its value of some label.
cdef struct GroupSpan:
    int32_t first_node, node_count
    int32_t to_next  # how many groups further on the cluster's next one with that value is, or 0
    int32_t is_first  # it has the label, and no earlier group of its cluster has that value


# A demand together with the options that bear on the gate. Equal ones share one item.
cdef struct InternedDemand:
    int32_t free_link
    int32_t refcount  # unfinished actions, pools, and demands whose `replica` it is
    int32_t environment  # the environment whose pool it would start
    int32_t replica  # the demand of one replica of that, for the same kind of work
    const int16_t* routing  # NULL, or for each cluster NONE if it is barred, else a number that grows with preference
    int32_t custom_count, gpu_set_count
    bint preemptible
    bint is_plain  # the express path can place it
    int32_t sole_model  # the model of its first GPU pod set, if the fleet offers it only one
    int32_t plan_count
    int32_t first_plan  # the plan that has the demand's first pod
    const PodSetPlan* plans  # GPU pod sets come first; NULL unless the fleet has tracked nodes
    const GroupSpan* within  # for each node group of the catalog, if the whole demand names a label; else NULL
    int64_t total[FIXED_AXES]
    const AxisAmount* custom
    const int64_t* gpus  # the total of each GPU pod set, in the order in which they choose their models
    FitPredicate predicates[PREDICATE_COUNT]
    # These three are NULL unless some worker does not run its kind of work.
    const InternedDemand* any_kind  # the same demand, matched to the fleet as if every worker did
    const uint8_t* runs_in_cluster  # a `KindCoverage` for each kind of cluster
    const uint8_t* runs_on_group  # whether the workers do, for each node group of the catalog
    int64_t serial  # a number that no other demand has had
    int64_t tried_in  # the last of `Reservations.reclaim_passes` in which no victims were found for it
    int32_t forecast_index  # in `Forecast.demands`, if the item there refers back to it


cdef struct Action:
    # Its links in the one list that it is in: a queue's fresh list, a class, or the returning, preemptible,
    # stopping or ended actions.
    int32_t next, previous
    int32_t demand  # NONE once it has ended
    int32_t queue, run
    int32_t class_id  # NONE unless it is pending and has been classified
    int32_t cluster, worker
    int32_t attempt
    int32_t extra
    int32_t assignments  # the first of a list, if it is on tracked nodes or has brought replicas that are
    int32_t end_position, predicted_position, timer_position  # in the heaps of `Timeline`
    uint32_t hash  # of the id that the caller gave it
    uint8_t state
    uint8_t reason  # why it waits, as a tick last recorded
    uint8_t cause
    uint16_t flags
    int16_t model  # the axis of the model that it is charged, if it has one GPU pod set
    int32_t priority  # within its queue
    int64_t seq, ended_seq  # its place in the order of submission, and in the order of ending
    int64_t submitted_us, placed_us, started_us, ended_us
    int64_t max_runtime_us
    int64_t predicted_us  # the runtime that is assumed when it is a backfill candidate
    int64_t expected_us  # the more cautious runtime that is assumed while it is in flight
    int16_t* models  # allocated, and used in place of `model`, if it has several GPU pod sets
    int64_t typical_us  # the runtime that ranks and start estimates go by
    int64_t rank_us


cdef struct ActionList:
    int32_t first, last


# An action's place in an order. `goes_before` compares two of them, field by field.
cdef struct OrderKey:
    int64_t priority  # the highest goes first, and of the rest the lowest
    int64_t estimate_us  # 0, except among backfill candidates
    int64_t rank_us
    int64_t seq


cdef struct OrderedAction:
    OrderKey key
    int32_t action


# What running work takes. `fleet/charges.pxd` explains it.
cdef struct Charge:
    const InternedDemand* demand
    const int16_t* models
    int32_t queue  # NONE if no quota is charged
    int32_t cluster
    int32_t assignments
    bint takes_slot


# What a queue remembers about its head from one tick to the next.
cdef struct HeadState:
    int64_t since_us  # when it became the head
    int64_t first_shadow_us  # the first shadow time that it was given
    int32_t cluster  # the cluster that it reserved last


# The fields that few actions need, kept apart so that an `Action` fills less than three cache lines.
cdef struct ActionExtra:
    int32_t parent, children
    int32_t retries, retry_limit, losses
    int32_t pool, replica  # where its attempt has a seat; `replica` means nothing while `pool` is NONE
    int32_t next_demand, next_queue  # what `update` gave it while it was in flight
    int32_t nomination  # while it has the flag NOMINATED
    int32_t evicted_for  # the action that a tick has just evicted it for, until the caller has been told
    int32_t guarantor  # the queue or tenant whose guarantee gave the right to that, or NONE if priority did
    int64_t evicted_in_round  # the last `Timeline.eviction_round` in which it evicted others
    int64_t parent_seq  # tells whether `parent` has been reused for another action
    int64_t placed_tick
    int64_t stop_order  # its place in the order in which actions were told to stop
    int64_t backoff_us, backoff_cap_us
    double backoff_factor
    int64_t deadline_us  # a time, not a duration
    int64_t max_queued_us
    int64_t since_us, ready_us  # when this attempt began to wait, and when its backoff ends
    HeadState as_head  # kept for a rollback; its `since_us` is NO_TIME if the action was not a head
    int32_t last_dependent  # a `Dependency`
    int32_t unmet_dependencies
    int64_t not_before_us
    int64_t deferred_us  # from its submission until it first became eligible
    int64_t age  # its `seq`, or if it was deferred at first, a number that it took when it became eligible


# That one action waits for another, in whose list this is.
cdef struct Dependency:
    int32_t next, dependent
    int64_t dependent_seq  # tells whether `dependent` has been reused for another action


# Some pods of one pod set on one node.
cdef struct PodAssignment:
    int32_t next, node, plan, pods


# The part of a run that is in one queue.
cdef struct RunInQueue:
    int32_t sibling  # the same run's parts form a ring
    int32_t queue
    int32_t actions  # all that refer to it, ended or not
    int32_t unfinished, deferred, in_flight, parents
    int32_t first_class
    bint is_open
    int64_t placements  # not counting those rolled back; the run is in flight while this is above zero
    int64_t concurrency  # the most actions that it may have in flight, or NEVER; it lasts while the part is live


cdef struct ClassLinks:
    int32_t next, previous


# An equivalence class: pending actions of one queue that the gate cannot tell apart, in the queue's order.
cdef struct PendingClass:
    ActionList actions
    int32_t length
    int32_t index_root  # an `IndexEntry`
    int32_t queue, demand
    int32_t run  # NONE unless the queue has run caps, or the run a limit of its own
    int64_t parent_seq
    int64_t estimate_us  # 0 unless the queue sorts its backfill candidates
    int32_t treap_nodes[TREE_COUNT]
    ClassLinks links[CLASS_LIST_COUNT]
    uint32_t hash
    uint8_t inadmissible_reason  # why the fleet as configured has no place for it, or NO_REASON
    uint8_t is_warm  # its environment has a pool that it can enter
    uint8_t reason  # the wait reason that was worked out for one of its actions in tick `reason_tick`
    int64_t reason_tick


# An action in the treap of its class. `pending/sparse_index.pxi` explains it.
cdef struct IndexEntry:
    int32_t left, right, action


# A class's place in one of its queue's treaps.
cdef struct TreapNode:
    int32_t left, right
    int32_t class_id
    OrderKey key  # of the class's first action
    int64_t measures[MEASURE_COUNT]
    int64_t least[MEASURE_COUNT]  # the least of each measure in the subtree
    int64_t most[POD_AXES]  # and the most of the first few


cdef struct InternedEnvironment:
    int32_t first_class, first_pool
    bint shrinks
    int64_t concurrency, first_replicas, most_replicas, idle_ttl_us
    int64_t unfinished  # actions


# An environment's replicas on one cluster.
cdef struct WarmPool:
    int32_t next  # of its environment, in the order in which they started
    int32_t environment, cluster
    int32_t demand  # of the action that first started it, which keeps the environment and its replica's demand
    int32_t first_replica, last_replica  # of a list, in the order of their numbers
    int32_t replica_count, open_replicas
    int32_t idle_position, shrink_position  # in `Timeline.idle_pools` and `Timeline.shrinking_pools`
    Heap vacant  # replicas, by number
    Heap idle  # replicas, the longest idle first and then the highest number
    int64_t busy  # actions in it
    int64_t parents, last_grant, order
    int64_t idle_since_us  # NO_TIME while it has an action


# One replica of a pool. `accounting/replicas.pxi` explains it.
cdef struct Replica:
    int32_t next, previous
    int32_t number  # the lowest that no other replica of the pool had when it was added
    int32_t queue, assignments
    int32_t vacant_position, idle_position  # in its pool's heaps
    bint is_closed
    int64_t busy  # actions in it
    int64_t grant  # numbers the placements that brought the pool's replicas; those of a gang share one
    int64_t brought_by  # the `seq` of the action that was placed
    int64_t idle_since_us  # kept only if its environment shrinks
    int16_t models[MAX_POD_SETS]
