# Typed access to the items of the tables and to the rows of the matrices.

from libc.stdint cimport int32_t, int64_t

from vecsched._engine.containers.basics cimport prefetch
from vecsched._engine.containers.slab cimport Slab, ints, longs
from vecsched._engine.state.clusters cimport ClusterState, Node, NodeIndex, Worker
from vecsched._engine.state.core cimport Core
from vecsched._engine.state.queues cimport (
    ClusterList, Head, LendingGroup, NodeReservation, Nomination, QueueState, QuotaNode, SharedReservation,
)
from vecsched._engine.state.work cimport (
    Action, ActionExtra, Dependency, IndexEntry, InternedDemand, InternedEnvironment, PendingClass, PodAssignment,
    Replica, RunInQueue, TreapNode, WarmPool,
)


cdef inline Action* action_at(const Core* s, int32_t index) noexcept nogil:
    return <Action*>s.tables.actions.data + index


cdef inline void prefetch_action(const Core* s, int32_t action_id) noexcept nogil:
    prefetch(action_at(s, action_id))
    prefetch(&action_at(s, action_id).seq)
    prefetch(&action_at(s, action_id).expected_us)


cdef inline ActionExtra* extra_at(const Core* s, int32_t index) noexcept nogil:
    return <ActionExtra*>s.tables.extras.data + index


cdef inline InternedDemand* demand_at(const Core* s, int32_t index) noexcept nogil:
    return <InternedDemand*>s.tables.demands.data + index


cdef inline RunInQueue* run_at(const Core* s, int32_t index) noexcept nogil:
    return <RunInQueue*>s.tables.runs.data + index


cdef inline PendingClass* class_at(const Core* s, int32_t index) noexcept nogil:
    return <PendingClass*>s.tables.classes.data + index


cdef inline TreapNode* treap_node_at(const Core* s, int32_t index) noexcept nogil:
    return <TreapNode*>s.tables.treap_nodes.data + index


cdef inline IndexEntry* index_entry_at(const Core* s, int32_t index) noexcept nogil:
    return <IndexEntry*>s.tables.index_entries.data + index


cdef inline Dependency* dependency_at(const Core* s, int32_t index) noexcept nogil:
    return <Dependency*>s.tables.dependencies.data + index


cdef inline PodAssignment* assignment_at(const Core* s, int32_t index) noexcept nogil:
    return <PodAssignment*>s.tables.assignments.data + index


cdef inline QueueState* queue_at(const Core* s, int32_t index) noexcept nogil:
    return <QueueState*>s.tables.queues.data + index


cdef inline QuotaNode* quota_at(const Core* s, int32_t index) noexcept nogil:
    return <QuotaNode*>s.tables.quotas.data + index


cdef inline LendingGroup* lending_group_at(const Core* s, int32_t index) noexcept nogil:
    return <LendingGroup*>s.tables.lending_groups.data + index


cdef inline ClusterState* cluster_at(const Core* s, int32_t index) noexcept nogil:
    return <ClusterState*>s.tables.clusters.data + index


cdef inline Worker* worker_at(const Core* s, int32_t index) noexcept nogil:
    return <Worker*>s.tables.workers.data + index


cdef inline Node* node_at(const Core* s, int32_t index) noexcept nogil:
    return <Node*>s.tables.nodes.data + index


cdef inline NodeIndex* node_index_at(const Core* s, int32_t index) noexcept nogil:
    return <NodeIndex*>s.tables.node_indexes.data + index


cdef inline InternedEnvironment* environment_at(const Core* s, int32_t index) noexcept nogil:
    return <InternedEnvironment*>s.tables.environments.data + index


cdef inline WarmPool* pool_at(const Core* s, int32_t index) noexcept nogil:
    return <WarmPool*>s.tables.pools.data + index


cdef inline Replica* replica_at(const Core* s, int32_t index) noexcept nogil:
    return <Replica*>s.tables.replicas.data + index


cdef inline const InternedDemand* replica_demand(const Core* s, const WarmPool* pool) noexcept nogil:
    return demand_at(s, demand_at(s, pool.demand).replica)


cdef inline SharedReservation* reservation_at(const Core* s, int32_t index) noexcept nogil:
    return <SharedReservation*>s.reservations.shared.data + index


cdef inline NodeReservation* node_reservation_at(const Core* s, int32_t index) noexcept nogil:
    return <NodeReservation*>s.reservations.on_nodes.data + index


cdef inline const Head* head_of_reservation(const Core* s, int32_t queue, const Head* later_head) noexcept nogil:
    return later_head if later_head else <const Head*>&queue_at(s, queue).head


cdef inline Nomination* nomination_at(const Core* s, int32_t index) noexcept nogil:
    return <Nomination*>s.reservations.nominations.data + index


cdef inline int64_t* spare_at(const Core* s, int32_t position) noexcept nogil:
    return longs(&s.reservations.vectors) + position


cdef inline PodAssignment* assignments_in(const Slab* slab) noexcept nogil:
    return <PodAssignment*>slab.data


cdef inline ClusterList clusters_in(const Slab* slab) noexcept nogil:
    return ClusterList(ints(slab), slab.used)


cdef inline const int64_t* row_of(const Core* s, const int64_t* matrix, int32_t index) noexcept nogil:
    return matrix + <size_t>index * s.axes.stride


cdef inline int64_t* writable_row(const Core* s, int64_t* matrix, int32_t index) noexcept nogil:
    return matrix + <size_t>index * s.axes.stride


cdef inline const int64_t* quota_of(const Core* s, int32_t quota_id) noexcept nogil:
    return row_of(s, s.ledger.quota, quota_id)


cdef inline const int64_t* remaining_of(const Core* s, int32_t quota_id) noexcept nogil:
    return row_of(s, s.ledger.quota_remaining, quota_id)


cdef inline const int64_t* capacity_of(const Core* s, int32_t cluster) noexcept nogil:
    return row_of(s, s.ledger.capacity, cluster)


cdef inline const int64_t* available_on(const Core* s, int32_t cluster) noexcept nogil:
    return row_of(s, s.ledger.available, cluster)


cdef inline const int64_t* available_on_node(const Core* s, int32_t node_id) noexcept nogil:
    return row_of(s, s.ledger.node_available, node_id)


cdef inline const int64_t* projected_on(const Core* s, int32_t cluster) noexcept nogil:
    return row_of(s, longs(&s.projection.available), cluster)
