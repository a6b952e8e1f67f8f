# `Core`, the whole of the engine's state, in sections.
#
# Each section has one owner, which is the only layer that assigns to its fields. `state/lifetime.pxi` sets them
# all up, and `persist/` restores their counters. tests/test_layers.py reads the owners from `Core` below.

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t

from vecsched._engine.containers.hash_index cimport HashIndex
from vecsched._engine.containers.heap cimport Heap
from vecsched._engine.containers.slab cimport Slab
from vecsched._engine.containers.tournament cimport LoserTree
from vecsched._engine.state.clusters cimport Scorer
from vecsched._engine.state.constants cimport MAX_AXES, PREDICATE_COUNT
from vecsched._engine.state.forecast cimport Forecast
from vecsched._engine.state.node_views cimport FitCaches, Lending, NodeLog
from vecsched._engine.state.queues cimport Borrowers, RankedVictims
from vecsched._engine.state.work cimport ActionList, InternedDemand


cdef struct Clock:
    int64_t now_us
    int64_t next_seq  # of the next action to be submitted
    int64_t last_order  # of the last queue, tenant, cluster, worker, finalizer or runtime to be added


cdef struct Settings:
    int32_t gate
    int32_t predicates[PREDICATE_COUNT]  # those that a placement tries, strictest first
    int32_t predicate_count
    int32_t active_predicate  # the last of them, which decides whether an action can start at all
    bint use_workers
    bint confirms_releases  # a replica that a tick gives up is only closed, and the caller drops it
    bint records_reasons  # ticks count waits by reason; false only in a replay
    bint stops_at_max_runtime  # false only in a replay, which ends each attempt by then itself
    bint is_plain  # the express path can serve this fleet
    bint allows_express  # false only in the tests that compare the express path with the general one
    int64_t max_evictors  # a tick stops once this many actions have evicted in it; usually NEVER
    int64_t last_serial  # of a demand or a pod shape
    int32_t empty_demand  # the demand for a slot and nothing else
    Scorer cluster_scorer, node_scorer


cdef struct Axes:
    int32_t count
    int32_t stride  # the width of every matrix, which is `count` rounded up to whole cache lines
    # From position `caps[model]` on, this array lists the axes of the caps that count that model, and then NONE.
    const int32_t* caps
    int32_t share_count  # how many axes a dominant share is taken over
    int32_t share_axes[MAX_AXES]
    double share_totals[MAX_AXES]  # the fleet's total on each of those
    uint8_t is_model[MAX_AXES]
    uint8_t is_cap[MAX_AXES]  # such an axis has a meaning only in a quota


# A `Demand` object that has been seen before, so that it is recognised by its address without being hashed.
cdef struct DemandAlias:
    PyObject* object
    int32_t demand


# The items themselves. Any layer may allocate from these slabs.
cdef struct Tables:
    Slab actions, extras, demands, aliases, runs, classes, treap_nodes, index_entries, assignments, dependencies
    Slab queues, quotas, lending_groups, histograms
    Slab clusters, workers, nodes, node_indexes
    Slab environments, pools, replicas
    HashIndex action_index, alias_index


# Row-major matrices, with a column for each axis. `arrays/layout.py` owns their memory and writes the configured
# amounts. They are const, so that only `accounting/ledger.pxi`, which casts that away, can charge them.
cdef struct Ledger:
    # A row for each node of the quota tree.
    const int64_t* quota
    const int64_t* quota_remaining  # the quota less what is in flight
    const int64_t* quota_pinned  # what parents hold
    const int64_t* quota_nominated  # what nominations are charged, while they are
    # A row for each cluster.
    const int64_t* capacity
    const int64_t* external
    const int64_t* available  # the capacity less external usage and what is in flight
    const int64_t* pinned
    # A row for each tracked node.
    const int64_t* node_capacity
    const int64_t* node_allocatable  # the capacity less external usage
    const int64_t* node_available
    const int64_t* node_pinned
    const int64_t* node_preemptible  # what preemptible actions hold, stopping or not


cdef struct Pending:
    Slab active_queues  # those that may have pending actions
    Slab newly_classified  # actions, since the last tick
    ActionList returning  # actions that have come back to a queue, and are not classified yet
    HashIndex class_index
    bint any_stale  # some queue's backlog is stale


cdef struct Timeline:
    # Actions in flight, by when they should end. One whose prediction still stands is in `predicted_ends`, and by
    # its `max_runtime` in `limits_of_predicted`. Any other that has a `max_runtime` is in `limits`.
    Heap limits, predicted_ends, limits_of_predicted
    # The expected future has changed up to these times, since this tick began and during the one before it.
    int64_t changed_until_us, changed_before_us
    Heap timers  # actions, by the time of their next limit
    Heap idle_pools, shrinking_pools  # by when each is released, and by when it next gives up a replica
    ActionList stopping, ended
    int64_t ended_count
    int64_t next_ended_seq, last_stop_order, last_pool_order
    int64_t parents  # in flight
    int64_t changes  # grows with each outside event, and each return to a queue
    int64_t releases  # how often what a cluster has available has grown
    int64_t eviction_round  # an action evicts at most once in each
    bint round_has_evictions  # so the next outside event begins another
    int64_t lowest_preemptible_priority  # NO_TIME if it must be worked out again
    int64_t fleet_epoch, quota_epoch  # these grow when the clusters, or the queues and tenants, are changed
    bint shares_are_stale  # the configuration has changed since the shares were last recorded


# A pool that has been released, or one replica that it has given up.
cdef struct GivenUp:
    int32_t environment, cluster, number


# What the caller has yet to be told.
cdef struct Outbox:
    Slab placed, ended, stops  # of actions
    Slab released, shrunk  # of `GivenUp`
    int64_t evictors  # how many actions the tick has evicted for


# `fleet/cluster_index.pxi` explains it.
cdef struct ClusterIndex:
    int32_t levels  # 0 if the fleet is too small to need an index, or it must be built again
    int32_t level_starts[8]
    Slab blocks
    Slab by_ordinal


# The packer's work space, and its record of a failed scorer.
cdef struct Packer:
    Slab trial  # the pod assignments of the attempt in hand
    Slab candidates
    Slab label_counts
    Slab value_numbers  # by value of a label, while a view is laid out; zero at other times
    int64_t listings
    Slab value_counts  # a `ValueCounts` for each value of a label and each pod set
    Slab domains  # a `NodeCandidate` for each value of a demand's `within` label, whose `node` is its first group
    int64_t searches_given_up
    int64_t steps  # the work done so far, counted in nodes looked at; `explain/steps.pxi` says why
    int64_t* node_taken  # a matrix of what the attempt has taken of each node; zero between attempts
    int32_t failed_cluster, failed_node  # where a scorer failed in this tick, or NONE


# `lookahead/projection.pxi` explains it.
cdef struct Projection:
    int32_t queue  # whose quota is followed
    int32_t root  # that queue's topmost ancestor
    int32_t fleet_state  # in which a fit is tested
    int64_t time_us
    const Heap* ends[2]  # the two heaps of `Timeline` that are being read
    Heap frontier  # the positions in them that come next
    Slab available  # a matrix with a row for each cluster
    int64_t* leaving  # a matrix of what has ended, by quota node
    int64_t* node_freed  # a matrix of what has ended, by node
    Slab changed_quotas, changed_nodes  # the rows of those two that must be cleared
    int64_t epoch  # grows each time the projection starts over
    int64_t version  # grows each time `node_freed` changes
    const InternedDemand* counted_demand  # the demand for which `pod_counts` is kept
    Slab pod_counts  # for each cluster and each of that demand's pod sets, how many pods its nodes could take
    int64_t stopping_tick  # the tick in which `project_stopping` began it, or 0
    int32_t last_stopping  # the last action that this has ended
    Slab base  # for such a projection, what the clusters had available when it was last brought up to date
    int64_t cache_hits, fast_forwards, soonest_plans  # for the tests, which check that these short cuts are exercised
    int64_t quota_remaining[MAX_AXES]  # the least over the queue and its ancestors
    int64_t shadow_available[MAX_AXES]  # on the chosen cluster, at the shadow time that was found last
    int64_t shadow_quota[MAX_AXES]  # likewise


# What heads keep from other work. All but the nominations last for one pass over the queues.
cdef struct Reservations:
    Slab shared, on_nodes, nominations
    Slab overdue_queues
    Slab vectors  # the spares, each of `axis_count` items
    int32_t axis_count
    RankedVictims ranked_victims
    Borrowers borrowers
    int64_t reclaim_passes
    bint any_window  # some shared reservation has a backfill window
    bint exempts_children  # a head waits for parents to end, so their children ignore all reservations
    bint restart  # what has been decided so far makes it necessary to serve the queues again from the start


cdef struct Tick:
    int64_t number
    int64_t seen_seq  # actions with a lower `seq` have been seen by a complete tick
    int64_t last_complete  # the number of the last tick that was not cut short
    int64_t seen_changes, seen_releases  # those counts of `Timeline` after that tick
    int64_t max_placements
    int64_t wakeup_us
    Heap by_priority  # the queues that have yet to be served
    LoserTree turns  # those of the priority that is being served
    int64_t tournaments
    Heap joining_tenants  # those that have yet to enter the tournament, the deepest first
    bint any_overdue_with_half_life  # among the queues of that priority
    int64_t express_turns, resumed_passes  # for the tests, which check that these short cuts are exercised


# What has changed since `changes` was last called.
cdef struct DirtyMarks:
    bint enabled  # nothing is marked until the first `snapshot` or `changes`
    bint pools
    Slab actions, quotas


# Buffers that hold nothing between calls. Each is named in one file, which passes it to the functions it calls.
cdef struct Scratch:
    Slab placed_pods  # the pod assignments of the action that is about to start
    Slab planned_pods  # the pod assignments of an action that is to start later
    Slab head_clusters  # the clusters that a head can use
    Slab blocked_clusters  # those of them on which it does not fit now
    Slab explained_clusters  # the clusters that the action being explained can use
    Slab replica_pods  # one replica's share of the pod assignments of a gang
    Slab copied_pods  # the pod assignments that are handed to the caller
    Slab predicate_table  # the table of a `FitPredicate`, while it is built
    Slab infeasible_classes
    Slab refused_heads, hopeful_nodes
    Slab later_head_clusters  # the clusters among which a later head chooses
    Slab contested  # for each cluster of a queue's route, what its heads are short of
    Slab ranked_victims, victims, victims_on_nodes, chosen, best_victims
    Slab ruled_out_nodes  # on which a search for victims has failed
    Slab lending_pods  # the pod assignments that are being checked against what is not lent
    Slab actions_to_classify, forecast_order  # heaps of `OrderedAction`
    Slab forecast_actions
    Heap actions_to_fail
    Slab node_amounts, amounts_left  # histograms of what nodes have, before and while unlent pieces are placed
    Slab unlent_pieces  # a histogram of their sizes
    Heap ends_to_visit  # positions in the heaps of ends, while one queue's are picked out
    int64_t* node_needed  # a matrix of what a planned action needs of each node; zero between uses


cdef enum:
    MAX_BUFFERS = 128


# The slabs and heaps of all sections, so that they can be freed without being listed a second time.
cdef struct Buffers:
    Slab* slabs[MAX_BUFFERS]
    Heap* heaps[MAX_BUFFERS]
    int32_t slab_count, heap_count


cdef struct Core:
    Clock clock  # owner: any
    Settings settings  # owner: api
    Tables tables  # owner: any
    Ledger ledger  # owner: accounting
    Pending pending  # owner: pending
    Timeline timeline  # owner: accounting
    Outbox outbox  # owner: accounting
    Reservations reservations  # owner: policy
    Tick tick  # owner: tick
    DirtyMarks dirty  # owner: state
    ClusterIndex cluster_index  # owner: fleet
    NodeLog node_log  # owner: fleet
    Lending lending  # owner: fleet
    Packer packer  # owner: fit
    FitCaches caches  # owner: fit
    Axes axes  # owner: api
    Projection projection  # owner: lookahead
    Forecast forecast  # owner: explain
    Scratch scratch  # owner: any
    Buffers buffers  # owner: state
