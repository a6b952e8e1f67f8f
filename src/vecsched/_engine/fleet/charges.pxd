# What running work takes of quotas, a cluster and its nodes, as one value.
#
# An attempt, a replica, a nomination and a finalizer are each described by a `Charge`, so that one function
# adds any of them to the ledger, to the record of what parents hold, or to the sums that `validate` compares.

from libc.stdint cimport int16_t, int32_t, int64_t

from vecsched._engine.containers.basics cimport NONE
from vecsched._engine.fleet.amounts cimport add_pods, add_to_cluster, add_to_quota
from vecsched._engine.fleet.quota_tree cimport tenant_of
from vecsched._engine.state.access cimport assignment_at, demand_at, replica_demand, writable_row
from vecsched._engine.state.actions cimport demand_of, models_of, pool_of
from vecsched._engine.state.constants cimport SLOTS
from vecsched._engine.state.core cimport Core
from vecsched._engine.state.queues cimport Nomination
from vecsched._engine.state.work cimport Action, Charge, InternedDemand, PodAssignment, Replica, WarmPool


# Three matrices to add charges to.
cdef struct Accounts:
    int64_t* quotas
    int64_t* clusters
    int64_t* nodes


cdef inline Charge charge_of_attempt(const Core* s, const Action* action) noexcept nogil:
    """Return the charge of an action in flight. In a warm pool that is only a slot: the pool pays for the rest."""
    if pool_of(s, action) != NONE:
        return Charge(demand_at(s, s.settings.empty_demand), NULL, action.queue, action.cluster, NONE, True)
    return Charge(demand_of(s, action), models_of(action), action.queue, action.cluster, action.assignments, True)


cdef inline Charge charge_of_replica(const Core* s, const WarmPool* pool, const Replica* replica) noexcept nogil:
    return Charge(replica_demand(s, pool), &replica.models[0], replica.queue, pool.cluster, replica.assignments, False)


cdef inline Charge charge_of_nomination(const Core* s, const Nomination* nomination) noexcept nogil:
    return Charge(
        demand_at(s, nomination.demand), &nomination.models[0], nomination.queue, nomination.cluster,
        nomination.assignments, True,
    )


cdef inline Charge charge_of_finalizer(const Core* s, int32_t cluster) noexcept nogil:
    return Charge(demand_at(s, s.settings.empty_demand), NULL, NONE, cluster, NONE, True)


cdef inline void add_to_totals(const Core* s, Accounts accounts, const Charge* charge, int64_t sign) noexcept nogil:
    """Add a charge to its cluster, to its queue and to that queue's ancestors, but not to nodes."""
    cdef int64_t* row = writable_row(s, accounts.clusters, charge.cluster)
    cdef int32_t quota_id = charge.queue
    add_to_cluster(row, charge.demand, charge.models, sign)
    if not charge.takes_slot:
        row[SLOTS] -= sign
    while quota_id != NONE:
        row = writable_row(s, accounts.quotas, quota_id)
        add_to_quota(s, row, charge.demand, charge.models, sign)
        if not charge.takes_slot:
            row[SLOTS] -= sign
        quota_id = tenant_of(s, quota_id)


cdef inline void add_assignment(
    const Core* s, int64_t* nodes, const InternedDemand* demand, const PodAssignment* assignment, int64_t sign
) noexcept nogil:
    add_pods(writable_row(s, nodes, assignment.node), &demand.plans[assignment.plan], sign * assignment.pods)


cdef inline void add_charge(const Core* s, Accounts accounts, const Charge* charge, int64_t sign) noexcept nogil:
    cdef int32_t at = charge.assignments
    add_to_totals(s, accounts, charge, sign)
    while at != NONE:
        add_assignment(s, accounts.nodes, charge.demand, assignment_at(s, at), sign)
        at = assignment_at(s, at).next
