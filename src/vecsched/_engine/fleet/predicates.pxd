# Yes-or-no facts about clusters, nodes, workers, runs and warm pools that need no search.

from libc.stdint cimport int32_t, int64_t

from vecsched._engine.containers.basics cimport NEVER, NONE
from vecsched._engine.state.access cimport (
    action_at, cluster_at, environment_at, extra_at, pool_at, queue_at, run_at, worker_at,
)
from vecsched._engine.state.actions cimport is_in_flight, parent_of, run_of
from vecsched._engine.state.clusters cimport ClusterState, Node, Worker
from vecsched._engine.state.constants cimport (
    ELIGIBLE, GATE_ENFORCE, GREEDY, INELIGIBLE, KEPT_RUN, NEEDS_NEW_RUN, ON_NO_NODE,
)
from vecsched._engine.state.core cimport Core
from vecsched._engine.state.queues cimport ClusterList, Head, QueueState
from vecsched._engine.state.work cimport Action, InternedDemand, RunInQueue, WarmPool


cdef inline bint is_open(const Core* s, const ClusterState* c) noexcept nogil:
    """Tell whether a cluster takes work: it is healthy and, if workers are used, has one with slots."""
    return c.healthy and (c.slots > 0 or not s.settings.use_workers)


cdef inline bint is_in_service(const Core* s, const ClusterState* c, const Node* node) noexcept nogil:
    """Tell whether a node takes work: it is healthy and, if workers belong to nodes, has one with slots."""
    return node.healthy and (not c.node_workers or (node.worker != NONE and worker_at(s, node.worker).slots > 0))


cdef inline bint is_connected(const Worker* worker) noexcept nogil:
    return worker.heap_position != NONE


cdef inline bint is_connected_to(const Worker* worker, int32_t cluster) noexcept nogil:
    return is_connected(worker) and worker.cluster == cluster


cdef inline bint assigns_nodes(const Core* s, int32_t cluster) noexcept nogil:
    return cluster_at(s, cluster).tracks_nodes and s.settings.gate == GATE_ENFORCE


cdef inline bint is_barred_from(const InternedDemand* demand, int32_t cluster) noexcept nogil:
    return demand.routing != NULL and demand.routing[cluster] == NONE


cdef inline const InternedDemand* of_any_kind(const InternedDemand* demand) noexcept nogil:
    """Return a demand as it would be if every worker ran its kind of work."""
    return demand.any_kind if demand.any_kind != NULL else demand


cdef inline bint cluster_runs(const InternedDemand* demand, const ClusterState* c) noexcept nogil:
    return demand.any_kind == NULL or demand.runs_in_cluster[c.kind] != ON_NO_NODE


cdef inline bint routes_to(const Core* s, int32_t queue, int32_t cluster) noexcept nogil:
    """Tell whether a queue may use a cluster, by a binary search of its route."""
    cdef ClusterList route = queue_at(s, queue).config.route
    cdef int32_t middle, low = 0, high = route.count
    while low < high:
        middle = (low + high) // 2
        if cluster_at(s, route.items[middle]).order < cluster_at(s, cluster).order:
            low = middle + 1
        else:
            high = middle
    return low < route.count and route.items[low] == cluster


cdef inline bint is_head_overdue(const Core* s, const QueueState* q, const Head* head) noexcept nogil:
    """Tell whether an action has been a head for `hold_after` or longer."""
    return head.action != NONE and s.clock.now_us - head.state.since_us >= q.config.hold_after_us


cdef inline bint is_overdue(const Core* s, const QueueState* q) noexcept nogil:
    return is_head_overdue(s, q, &q.head)


cdef inline bint may_have_own_reservation(const QueueState* q) noexcept nogil:
    return q.head.mode != GREEDY or q.head.next != NULL


cdef inline bint is_exempt(const Core* s, const Action* action) noexcept nogil:
    """Tell whether an action ignores all reservations, because a head is waiting for parents such as its own."""
    if not s.reservations.exempts_children:
        return False
    cdef int32_t parent = parent_of(s, action)
    if parent == NONE or not is_in_flight(action_at(s, parent)):
        return False
    return extra_at(s, action_at(s, parent).extra).placed_tick != s.tick.number


cdef inline bint is_live(const RunInQueue* run) noexcept nogil:
    return run.is_open or run.unfinished > 0


cdef inline bint may_stay_in_flight(const RunInQueue* run) noexcept nogil:
    return run.is_open or run.unfinished > run.deferred


cdef inline bint is_run_in_flight(const Core* s, int32_t run_id) noexcept nogil:
    return run_id == KEPT_RUN or (run_id != NONE and run_at(s, run_id).placements > 0)


cdef inline bint has_own_limit(const Core* s, int32_t run_id) noexcept nogil:
    return run_id not in (NONE, KEPT_RUN) and run_at(s, run_id).concurrency != NEVER


cdef inline int64_t eligibility_of_run(const Core* s, const QueueState* q, int32_t run_id) noexcept nogil:
    """Return what the queue's run caps, and the run's own limit, make of one more action of a run."""
    if run_id not in (NONE, KEPT_RUN) and run_at(s, run_id).in_flight >= run_at(s, run_id).concurrency:
        return INELIGIBLE
    if not q.config.has_run_caps:
        return ELIGIBLE
    cdef int64_t in_flight = 0 if run_id in (NONE, KEPT_RUN) else run_at(s, run_id).in_flight
    if in_flight >= q.config.per_run_concurrency:
        return INELIGIBLE
    return ELIGIBLE if is_run_in_flight(s, run_id) else NEEDS_NEW_RUN


cdef inline int64_t eligibility_limit(const QueueState* q) noexcept nogil:
    """Return the highest `Eligibility` with which an action of the queue may start now."""
    return NEEDS_NEW_RUN if q.counts.runs < q.config.run_concurrency else ELIGIBLE


cdef inline bint is_within_run_caps(const Core* s, const Action* action) noexcept nogil:
    cdef const QueueState* q = queue_at(s, action.queue)
    return eligibility_of_run(s, q, run_of(action)) <= eligibility_limit(q)


cdef inline bint _may_use_pool(
    const Core* s, const InternedDemand* demand, int32_t queue, const WarmPool* pool
) noexcept nogil:
    cdef const ClusterState* c = cluster_at(s, pool.cluster)
    if pool.open_replicas == 0 or is_barred_from(demand, pool.cluster) or not is_open(s, c):
        return False
    return routes_to(s, queue, pool.cluster) and cluster_runs(demand, c)


cdef inline int32_t next_pool(const Core* s, const InternedDemand* demand, int32_t queue, int32_t after) noexcept nogil:
    """Return the next pool that an action with this demand can use, or NONE. Begin with `after` as NONE."""
    cdef int32_t pool_id = environment_at(s, demand.environment).first_pool if after == NONE else pool_at(s, after).next
    while pool_id != NONE and not _may_use_pool(s, demand, queue, pool_at(s, pool_id)):
        pool_id = pool_at(s, pool_id).next
    return pool_id


cdef inline bint is_warm(const Core* s, const InternedDemand* demand, int32_t queue) noexcept nogil:
    """Tell whether an action with this demand has an environment, and a pool of it that it can use."""
    return demand.environment != NONE and next_pool(s, demand, queue, NONE) != NONE
