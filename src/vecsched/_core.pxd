# What `_core.pyx` offers to `_engine/cold.pyx`: the `Engine` with its components, and some of the tick's functions.
# The last few functions are for the simulator.
#
# Each component pairs some of the tables in `Core` with the Python objects that belong to them. Its methods are in
# the file of `_engine/api/` that has its name. `clear` starts it over, as a restore needs.

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from vecsched._engine.containers.slab cimport Slab
from vecsched._engine.explain.why cimport Why
from vecsched._engine.fit.view cimport Choice, FitView, UsableClusters
from vecsched._engine.gate.request cimport PlacementRequest
from vecsched._engine.state.clusters cimport ClusterState, Node, Worker
from vecsched._engine.state.core cimport Core
from vecsched._engine.state.node_views cimport AmountQuery, NodeSizes, PodView
from vecsched._engine.state.queues cimport AxisSet, ClusterList, Head, Nomination, QueueState, QuotaNode
from vecsched._engine.state.work cimport (
    Action, FitPredicate, HeadState, InternedDemand, OrderKey, PendingClass, PodSetPlan, Replica, TreapNode, WarmPool,
)

# An action's Python objects, which lie side by side in `ActionTable.objects`.
cdef enum:
    ID
    DEMAND
    DATA
    OPTIONS
    OBJECT_COUNT

cdef enum:
    RUNTIMES_KEPT = 16

cdef dict STATES, REASONS, CAUSES  # by code


@cython.final
cdef class SubmitOptions:
    cdef public str parent, task, kind
    cdef public object environment, retry
    cdef public tuple clusters, prefer, after
    cdef public int64_t max_queued_us, deadline_us, expected_runtime_us, not_before_us
    cdef public int32_t priority
    cdef public bint finalize, preemptible, hold
    cdef object first_demand, first_queue  # as they were submitted, once `update` or `resize` has changed either
    cdef object placed_demand  # that the attempt in flight began with, once `resize` has changed it


@cython.final
cdef class Journal:
    cdef Core* s
    cdef object checksums  # of the records that the caller's store holds
    cdef dict dirty  # the (kind, name) of each record to look at, by key
    cdef set saved_pools  # their keys

    cdef int clear(self, Core* s) except -1
    cdef int mark_dirty(self, str kind, name) except -1
    cdef int mark_deleted(self, str kind, name) except -1


@cython.final
cdef class Runtimes:
    cdef int64_t recent[RUNTIMES_KEPT]  # oldest first
    cdef int32_t count
    cdef int64_t order  # of its last addition
    cdef int64_t predicted_us, spread_us, typical_us

    cdef void add(self, int64_t runtime_us) noexcept


@cython.final
cdef class RuntimeHistory:
    cdef Core* s
    cdef Journal journal
    cdef object runtimes  # `Runtimes` by (task, demand or None), the longest unchanged first

    cdef int clear(self, Core* s, Journal journal) except -1
    cdef int add(self, str task, demand, int64_t runtime_us) except -1
    cdef int predict(self, Action* action, str task, demand) except -1


# The arrays of a `Catalog`.
@cython.final
cdef class NodeGroups:
    cdef object catalog
    cdef bint has_nodes  # some nodes are tracked, or have been
    cdef dict shapes  # the number of each pod shape
    cdef int32_t kinds, width
    cdef const int32_t* first  # the first group of each kind, and then one past the last group
    cdef const int32_t* model
    cdef const int64_t* count
    cdef const int64_t* size  # a vector of `width` axes for each group
    cdef dict shared  # equal predicate tables, and equal routings, are kept once


# Owns what an `InternedDemand` points to.
@cython.final
cdef class DemandStorage:
    cdef object demand, blueprint, routing
    cdef tuple clusters, prefer
    cdef bytes numbers, table, any_shape_table
    cdef list plans
    cdef str work_kind
    cdef bytes where_runs
    cdef bytearray any_kind  # the `InternedDemand` that the field of that name points to
    cdef DemandStorage any_kind_storage


# The name at each index of the tables. Placements share it, so its lists only grow: reusing an index takes a copy.
@cython.final
cdef class Names:
    cdef list queues, clusters, workers, axes, nodes

    cdef Names copy(self)


@cython.final
cdef class FleetTables:
    cdef Core* s
    cdef Journal journal
    cdef object layout
    cdef Names names
    cdef dict queue_ids, tenant_ids, cluster_ids, worker_ids
    cdef dict node_ids  # by cluster, and then by name
    cdef object removed_queues, removed_clusters  # indexes that ended actions may still refer to
    cdef NodeGroups groups
    cdef bint is_outdated  # the clusters have changed since `groups` was built
    cdef bint has_lenders  # some queue restricts lending, or once did
    cdef bint lenders_changed  # since `lending_groups` was built
    # These keep alive the arrays that the tables point to.
    cdef dict routes, guarantees, node_lists
    cdef list lending_groups
    cdef tuple bound_arrays

    cdef int clear(self, Core* s, Journal journal) except -1
    cdef int bind(self) except -1
    cdef int set_route(self, int32_t index, queue) except -1
    cdef int clusters_changed(self) except -1
    cdef int rebuild(self) except -1
    cdef int rebuild_lending_groups(self) except -1
    cdef int decide_if_plain(self) except -1
    cdef int forbid_express(self) except -1
    cdef object worker_name(self, int32_t worker_id)
    cdef int forget_worker_if_done(self, int32_t worker_id) except -1
    cdef int forget_worker(self, int32_t worker_id) except -1


@cython.final
cdef class DemandTable:
    cdef Core* s
    cdef FleetTables fleet
    cdef dict ids  # by demand, or by (demand, clusters, prefer, environment, preemptible, kind)
    cdef dict environment_ids
    cdef list storage, environments  # by index
    cdef list aliased  # the objects that `Tables.aliases` has the addresses of
    cdef Py_ssize_t sweep_at

    cdef int clear(self, Core* s, FleetTables fleet) except -1
    cdef object value_of(self, int32_t demand_id)
    cdef int sync(self) except -1
    cdef int rematch(self) except -1
    cdef int need_axes(self, keys) except -1
    cdef int32_t intern(self, demand, SubmitOptions options) except -1
    cdef int32_t add_alias(self, demand, uint32_t hash) except -1
    cdef int32_t intern_with_options(self, demand, SubmitOptions options) except -1
    cdef int32_t find_or_add(self, key, demand, SubmitOptions options) except -1
    cdef int32_t intern_environment(self, environment) except -1
    cdef int32_t intern_replica(self, SubmitOptions options) except -1
    cdef int forget_aliases(self) except -1
    cdef int sweep_environments(self) except -1
    cdef int sweep(self) except -1


@cython.final
cdef class RunTable:
    cdef Core* s
    cdef FleetTables fleet
    cdef dict ids  # of the parts, by (queue, name)
    cdef dict any_part  # by name
    cdef list names  # by index
    cdef dict members  # sets of actions by name; None until they are first asked for, since they cost memory

    cdef int clear(self, Core* s, FleetTables fleet) except -1
    cdef object name_of(self, const Action* action)
    cdef int32_t find_or_add(self, int32_t queue, str name) except -1
    cdef list parts_of(self, str name)
    cdef int part_changed(self, int32_t run_id) except -1
    cdef int attach(self, Action* action, int32_t queue, name) except -1
    cdef int detach(self, Action* action) except -1
    cdef object actions_of(self, str name)


@cython.final
cdef class ActionTable:
    cdef Core* s
    cdef RunTable runs
    cdef Journal journal
    cdef list objects  # OBJECT_COUNT for each action
    cdef dict end_reasons  # that the caller gave, by index
    cdef dict retry_reasons  # an attempt's number and why the one before it ended, by index
    cdef dict evictions  # the last (attempt, `Eviction`) of each action that has been evicted, by index
    cdef list borrowers  # the `Placed` that borrow `objects`, oldest first
    cdef int64_t borrowed_from  # the first one's `ended_seq`

    cdef int clear(self, Core* s, RunTable runs, Journal journal) except -1
    cdef object get(self, int32_t action_id, int field)
    cdef int put(self, int32_t action_id, int field, value) except -1
    cdef SubmitOptions options_of(self, int32_t action_id)
    cdef int32_t find(self, str id) except -2
    cdef int32_t require(self, id) except -1
    cdef int32_t add(self, str id, demand, SubmitOptions options, data) except -1
    cdef int remove(self, int32_t action_id) except -1
    cdef int end_borrowing(self, int64_t ended_seq, int64_t most) except -1
    cdef int forget_oldest(self) except -1
    cdef int prefetch_oldest(self) noexcept
    cdef object eviction_of(self, int32_t action_id, int32_t attempt)
    cdef list oldest_first(self, action_ids)


@cython.final
cdef class PendingFinalizer:
    cdef str action
    cdef object worker, data
    cdef int32_t attempt, cluster
    cdef int64_t order
    cdef bint is_handed_out


@cython.final
cdef class Finalizers:
    cdef Core* s
    cdef FleetTables fleet
    cdef dict by_order
    cdef dict waiting  # by cluster, and then by order
    cdef dict handed_out  # lists, by action

    cdef int clear(self, Core* s, FleetTables fleet) except -1
    cdef PendingFinalizer add(self, str action, int32_t attempt, int32_t cluster, worker, data, int64_t order)
    cdef int hand_out(self, PendingFinalizer finalizer, int32_t worker_id) except -1
    cdef int stop_waiting(self, PendingFinalizer finalizer) except -1
    cdef list hand_out_waiting(self)
    cdef bint complete(self, str action, int64_t attempt) except -1


cdef class Engine:
    cdef Core* s
    cdef ActionTable actions  # None until the engine is set up
    cdef DemandTable demands
    cdef FleetTables fleet
    cdef RunTable runs
    cdef RuntimeHistory history
    cdef Finalizers finalizers
    cdef Journal journal
    cdef readonly object _clock
    cdef bint uses_system_clock
    cdef bint is_in_tick  # a tick is running without the GIL, or an order plugin is running
    cdef bint is_in_order_plugin
    cdef int64_t remember  # how many ended actions are kept
    cdef int64_t kept_from_seq  # no action with this `ended_seq` or a later one is forgotten; usually NEVER
    cdef int64_t arrivals  # submits since the last tick
    cdef int64_t unknown_queue_rejections
    cdef object cluster_scorer, node_scorer
    cdef object undelivered  # the `Decisions` of a tick that raised


# The functions that `_engine/cold.pyx` calls, by the layer that defines them. Those calls go through a pointer.

# state
cdef int size_buffers_for_fleet(Core* s, int64_t group_count) except -1
cdef int size_buffers_for_quotas(Core* s) except -1
cdef void close_queue(QueueState* q, QuotaNode* quota) noexcept
cdef void close_cluster(ClusterState* c) noexcept
cdef void drop_views(Core* s) noexcept nogil

# fleet
cdef int32_t keep_assignments(Core* s, const Slab* found) except -2 nogil
cdef void best_fit_key(const Node* node, int64_t gpus, int64_t cpu, int64_t* key, int64_t* tiebreak) noexcept nogil
cdef bint fits_worse(const Node* node, const Node* other) noexcept nogil
cdef bint update_node_maxima(Core* s, int32_t node_id) noexcept nogil
cdef void index_node(Core* s, int32_t node_id) noexcept nogil
cdef void unindex_node(Core* s, int32_t node_id) noexcept nogil
cdef int32_t neighbour_of(const Core* s, int32_t node_id, bint after) noexcept nogil
cdef void log_node(Core* s, int32_t node_id, uint64_t stamp_change) noexcept nogil
cdef int64_t* lane_above(const Core* s, int32_t level, int32_t leaf) noexcept nogil
cdef int64_t cluster_key(const Core* s, int32_t cluster, bint upper) noexcept nogil
cdef void drop_cluster_index(Core* s) noexcept
cdef bint node_runs(const InternedDemand* demand, const ClusterState* c, const Node* node) noexcept nogil
cdef int32_t freest_worker(Core* s, ClusterState* c) except -1 nogil
cdef bint replica_serves(
    const Core* s, const WarmPool* pool, const Replica* replica, const InternedDemand* demand, int32_t state
) noexcept nogil
cdef int sum_lending_totals(Core* s) except -1 nogil
cdef double fair_share(const Core* s, int32_t quota_id, double weight) noexcept nogil

# fit
cdef int64_t pods_on_cluster(
    const Core* s, const PodSetPlan* plan, int32_t model, int32_t cluster, int32_t state
) noexcept nogil
cdef PodView* counts_view(
    Core* s, const PodSetPlan* plan, int32_t cluster, int32_t model, int32_t kind, uint64_t ignored
) noexcept nogil
cdef PodView* times_view(
    Core* s, const PodSetPlan* plan, int32_t cluster, int32_t model, int32_t kind
) except NULL nogil
cdef NodeSizes scan_amounts(const Core* s, const AmountQuery* query, Slab* out) noexcept nogil
cdef NodeSizes list_amounts(Core* s, const AmountQuery* query, Slab* out) noexcept nogil
cdef void cut_pieces(const Core* s, const AmountQuery* query, int32_t queue, NodeSizes sizes, Slab* out) noexcept nogil
cdef void list_pieces(Core* s, const AmountQuery* query, int32_t queue, NodeSizes sizes, Slab* out) noexcept nogil
cdef int32_t refusing_lender(
    const Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, const FitView* view,
    AxisSet* short,
) noexcept nogil
cdef int32_t fragmented_lender(
    Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, const Slab* pods,
    const FitView* view, AxisSet* broken,
) noexcept nogil
cdef bint fits_cluster(
    Core* s, const InternedDemand* demand, const FitPredicate* predicate, int32_t cluster, const int64_t* available,
    const int64_t* quota, const int64_t* supply, const FitView* view, int16_t* models,
) noexcept nogil
cdef bint find_models(
    Core* s, const InternedDemand* demand, int32_t cluster, const int64_t* available, const int64_t* quota,
    const int64_t* supply, FitView view, int16_t* models,
) noexcept nogil
cdef bint could_use(Core* s, const InternedDemand* demand, int32_t queue, int32_t cluster) noexcept nogil
cdef bint is_feasible_on(Core* s, const InternedDemand* demand, int32_t queue, int32_t cluster) noexcept nogil
cdef bint awaits_nodes(const Core* s, const InternedDemand* demand, int32_t cluster) noexcept nogil
cdef uint8_t inadmissible_reason(Core* s, const InternedDemand* demand, int32_t queue) noexcept nogil

# pending
cdef void update_extremes(const Core* s, TreapNode* node) noexcept nogil
cdef int64_t eligibility_of(const Core* s, const PendingClass* group, int32_t tree) noexcept nogil
cdef void class_key_of(const Core* s, const Action* action, PendingClass* key) noexcept nogil
cdef bint has_class_key(const PendingClass* group, const PendingClass* key) noexcept nogil
cdef OrderKey key_in_tree(const Core* s, const Action* action, int32_t tree) noexcept nogil
cdef Head* find_head(const Core* s, int32_t queue, int32_t action_id) noexcept nogil
cdef int remember_head(Core* s, int32_t action_id, HeadState state) except -1 nogil
cdef Head* add_later_head(Core* s, int32_t action_id, HeadState state) except NULL nogil
cdef int enqueue(Core* s, int32_t action_id, bint is_fresh) except -1 nogil
cdef int dequeue(Core* s, int32_t action_id) except -1 nogil
cdef bint is_indexed(const Action* action) noexcept nogil
cdef void set_aside(Core* s, Action* action) noexcept nogil
cdef int mark_backlog_stale(Core* s, QueueState* q) except -1 nogil
cdef int set_run_limit(Core* s, int32_t run_id, int64_t concurrency) except -1 nogil
cdef int64_t unfinished_under(const Core* s, int32_t first, int32_t tenant, bint* live) noexcept nogil
cdef void count_in_run(Core* s, int32_t run_id, int32_t in_flight, int64_t placements) noexcept nogil
cdef void change_run(Core* s, int32_t run_id, int32_t unfinished, bint is_open) noexcept nogil
cdef void count_unfinished(Core* s, Action* action, int32_t change) noexcept nogil
cdef void keep_run(Core* s, Action* action) noexcept nogil

# accounting
cdef void availability_changed(Core* s, int32_t cluster, bint grew, int64_t until_us) noexcept nogil
cdef void fleet_changed(Core* s) noexcept nogil
cdef void quota_changed(Core* s) noexcept nogil
cdef void mark_shares_stale(Core* s) noexcept nogil
cdef void resize_worker(Core* s, Worker* worker, int64_t slots) noexcept nogil
cdef void note_outside_event(Core* s) noexcept nogil
cdef void forget_lowest_preemptible_priority(Core* s) noexcept nogil
cdef void free_histograms(Core* s, int32_t* waits) noexcept nogil
cdef int64_t due_time(const Core* s, const Action* action) noexcept nogil
cdef void cancel_timer(Core* s, Action* action) noexcept nogil
cdef int action_changed(Core* s, int32_t action_id) except -1 nogil
cdef int set_parent(Core* s, Action* child, int32_t parent_id) except -1 nogil
cdef int index_replica(Core* s, WarmPool* pool, int32_t replica_id) except -1 nogil
cdef int32_t add_replica(
    Core* s, int32_t pool_id, int32_t number, int32_t queue, const int16_t* models, const Slab* pods
) except -1 nogil
cdef int set_pool_timers(Core* s, int32_t pool_id) except -1 nogil
cdef int32_t find_or_add_pool(Core* s, int32_t demand_id, int32_t cluster) except -1 nogil
cdef int close_replica(Core* s, int32_t pool_id, int32_t replica_id) except -1 nogil
cdef int drop_replica(Core* s, int32_t pool_id, int32_t replica_id) except -1 nogil
cdef int keep_models(Action* action, const InternedDemand* demand, const int16_t* models) except -1 nogil
cdef int charge_attempt(Core* s, int32_t action_id) except -1 nogil
cdef int assign_nodes_to_attempt(Core* s, int32_t action_id, const Slab* found) except -1 nogil
cdef int assign_nodes_to_replica(Core* s, int32_t pool_id, int32_t replica_id, const Slab* found) except -1 nogil
cdef int replace_charge(Core* s, int32_t action_id, int32_t demand_id, const Choice* choice) except -1 nogil
cdef int charge_replaced(Core* s, int32_t action_id) except -1 nogil
cdef int add_dependency(Core* s, int32_t action_id, int32_t prerequisite_id) except -1 nogil
cdef int report_stop(Core* s, int32_t action_id) except -1 nogil
cdef int schedule_update(Core* s, int32_t action_id, int32_t demand_id, int32_t queue) except -1 nogil
cdef int uncount_action(Core* s, Action* action) except -1 nogil

# lookahead
cdef void clear_projection(Core* s) noexcept nogil
cdef void begin_planned_choice(Core* s, Choice* choice) noexcept nogil

# gate
cdef PlacementRequest request_for(const Core* s, const Action* action, int32_t honor) noexcept nogil
cdef void requested_by(
    const Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, int64_t* out
) noexcept nogil
cdef int32_t tenant_reserver(const Core* s, const PlacementRequest* request) noexcept nogil
cdef void begin_choice(Core* s, Choice* choice, int32_t cluster) noexcept nogil

# policy
cdef void clear_reservations(Core* s) noexcept nogil
cdef bint choose_closest(
    Core* s, const InternedDemand* demand, int32_t queue, const int64_t* quota, ClusterList clusters, int32_t favorite,
    Choice* choice,
) noexcept nogil
cdef bint takes_heads_place(const Core* s, const Action* action) noexcept nogil
cdef bint growth_fits(
    Core* s, const Action* action, int32_t demand_id, bint is_in_place, const int32_t* crowding, Choice* choice
) noexcept nogil
cdef int charge_growth(
    Core* s, const Action* action, int32_t demand_id, bint is_in_place, const Choice* choice, int64_t sign
) except -1 nogil
cdef bytes copy_spares(const Core* s)
cdef void put_back_spares(Core* s, bytes spares) noexcept
cdef void charge_nominations(Core* s, int64_t sign) noexcept nogil
cdef const Nomination* nomination_of(const Core* s, int32_t action_id) noexcept nogil
cdef Nomination* add_nomination(Core* s, int32_t action_id, const Choice* choice) except NULL nogil
cdef void drop_expired_nominations(Core* s) noexcept nogil
cdef int expire_nominations(Core* s, int32_t cluster) except -1 nogil
cdef bint is_cut_off(const Core* s, const Action* action) noexcept nogil
cdef int restore_reservations(Core* s, int32_t queue) except -1 nogil

# explain
cdef void available_in_service(const Core* s, int32_t cluster, int64_t* out) noexcept nogil
cdef int list_explained_clusters(Core* s, const Action* action, UsableClusters* usable) except -1 nogil
cdef int why_waits(Core* s, const Action* action, int32_t extra_honor, Why* why) except -1 nogil
cdef int64_t steps_taken(const Core* s) noexcept nogil
cdef int64_t steps_to_explain(const Core* s, int32_t queue) noexcept nogil
cdef int64_t estimate_start(Core* s, const Action* action, bint is_submitted, int64_t max_steps) except? -1 nogil

# api
cdef object to_seconds(int64_t time_us)
cdef str key_from(object value, str what)
cdef int64_t duration_from(object value, str what) except -1
cdef object work_kind_from(object value)
cdef int32_t priority_from(object value) except? -1
cdef object workload_from(Engine e, object value)
cdef list workloads_from(Engine e, list values)
cdef object demand_from(object value)
cdef int put_item(list column, Py_ssize_t index, object value) except -1
cdef SubmitOptions options_or_defaults(SubmitOptions options)
cdef SubmitOptions with_workload(SubmitOptions options, workload)
cdef dict options_to_record(SubmitOptions options)
cdef SubmitOptions options_from_record(dict record)
cdef int set_limits(Core* s, Action* action, SubmitOptions options) except -1
cdef int64_t next_order(Core* s) noexcept
cdef tuple match_on_kind(NodeGroups groups, plan, int32_t kind)
cdef int draft_action(
    Engine e, Action* draft, int32_t queue, str id, demand, run, int64_t max_runtime_us, SubmitOptions options, data
) except -1
cdef object placement_of(Engine e, int32_t action_id)
cdef int enter(Engine e) except -1
cdef int read_clock(Engine e) except -1
cdef int prepare(Engine e) except -1
cdef int forget_old_actions(Engine e) except -1
cdef int clear_engine(Engine e) except -1
cdef int32_t accepting_queue(Engine e, str name, str run, const Action* moving) except -1


# What `sim/replay/event_loop.pxi` calls, beside `placement_of`. `_engine/api/direct.pxi` explains it.

cdef struct TickSummary:
    const int32_t* placed  # the indexes of the actions, until the next tick
    int32_t placed_count
    bint has_more  # the tick has also stopped or ended some
    int64_t wakeup_us

cdef int set_time(Engine e, int64_t now_us) except -1
cdef int take_over_max_runtime(Engine e) except -1
cdef int stop_recording_reasons(Engine e) except -1
cdef int32_t submit_directly(
    Engine e, str id, demand, str queue, str run, int64_t max_runtime_us, str task, bint preemptible
) except -2
cdef int32_t index_of_action(Engine e, id) except -1
cdef int tick_directly(Engine e, TickSummary* summary) except -1
cdef int32_t cluster_of_action(Engine e, int32_t action_id) noexcept
cdef object take_the_rest(Engine e)
cdef int finish_directly(Engine e, int32_t action_id, int outcome) except -1
