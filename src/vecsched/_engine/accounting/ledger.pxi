# The only code that charges quotas, clusters and nodes.
#
# Invariant: what is available is the capacity, less external usage, less every charge that has been applied. The
# indexes of clusters and nodes, and the cached shadow times, are kept true in the same step.

cdef inline void invalidate_shadow_times(Core* s, int64_t until_us) noexcept nogil:
    """Drop the cached shadow times that are no later than `until_us`."""
    s.timeline.changed_until_us = max(s.timeline.changed_until_us, until_us)


cdef inline void age_invalidations(Core* s) noexcept nogil:
    """Begin a tick. A cached shadow time is from the tick before, so older invalidations no longer matter."""
    s.timeline.changed_until_us, s.timeline.changed_before_us = NO_TIME, s.timeline.changed_until_us


cdef inline void forget_invalidations(Core* s) noexcept nogil:
    """Call this when every cached shadow time that the next tick could use has been brought up to date."""
    s.timeline.changed_until_us = NO_TIME


cdef inline void availability_changed(Core* s, int32_t cluster, bint grew, int64_t until_us) noexcept nogil:
    """Take note that what a cluster has available differs, until a time, from what was expected."""
    invalidate_shadow_times(s, until_us)
    s.timeline.releases += grew
    if s.cluster_index.levels:
        reindex_cluster(s, cluster, grew)


cdef void fleet_changed(Core* s) noexcept nogil:
    """Take note of a change of configuration that may bear on any pending action."""
    s.timeline.fleet_epoch += 1
    mark_all_backlogs_stale(s)
    invalidate_shadow_times(s, NEVER)


cdef void quota_changed(Core* s) noexcept nogil:
    s.timeline.quota_epoch += 1
    invalidate_shadow_times(s, NEVER)


cdef void _charge_nodes(Core* s, const InternedDemand* demand, int32_t at, int64_t sign) noexcept nogil:
    while at != NONE:
        add_assignment(s, <int64_t*>s.ledger.node_available, demand, assignment_at(s, at), -sign)
        reindex_node(s, assignment_at(s, at).node, sign < 0)
        log_charge(s, demand, assignment_at(s, at), sign)
        at = assignment_at(s, at).next


cdef inline void apply_charge(Core* s, const Charge* charge, int64_t sign, int64_t until_us) noexcept nogil:
    """Apply a charge, or with `sign` -1 give it back. `until_us` is when it would end, or would have ended."""
    cdef bint is_lending = keeps_lending_totals(s) and charge.queue != NONE
    if is_lending:
        add_lending_terms(s, charge.queue, -1)
    add_to_totals(s, Accounts(<int64_t*>s.ledger.quota_remaining, <int64_t*>s.ledger.available, NULL), charge, -sign)
    if is_lending:
        add_lending_terms(s, charge.queue, 1)
    if charge.assignments != NONE:
        _charge_nodes(s, charge.demand, charge.assignments, sign)
    availability_changed(s, charge.cluster, sign < 0, until_us)


cdef void apply_nomination(Core* s, const Charge* charge, int64_t sign) noexcept nogil:
    """Apply the charge of a nomination, which is also counted apart, since it is not yet use."""
    cdef int32_t quota_id = charge.queue
    apply_charge(s, charge, sign, NEVER)
    while quota_id != NONE:
        add_to_quota(
            s, writable_row(s, <int64_t*>s.ledger.quota_nominated, quota_id), charge.demand, charge.models, sign
        )
        quota_id = tenant_of(s, quota_id)


cdef void count_preemptible_pods(Core* s, const Charge* charge, int64_t sign) noexcept nogil:
    cdef int32_t at = charge.assignments
    while at != NONE:
        add_assignment(s, <int64_t*>s.ledger.node_preemptible, charge.demand, assignment_at(s, at), sign)
        at = assignment_at(s, at).next


cdef inline void mark_shares_stale(Core* s) noexcept nogil:
    s.timeline.shares_are_stale = True


cdef inline int record_stale_shares(Core* s) except -1 nogil:
    """Record the shares that have changed without a charge, because the fleet or the quota tree has."""
    cdef int32_t quota_id
    if s.timeline.shares_are_stale:
        for quota_id in range(s.tables.quotas.used):
            if quota_at(s, quota_id).past.half_life_us:
                record_share(s, quota_id)
        s.timeline.shares_are_stale = False
    return 0


cdef void pin_charge(Core* s, const Charge* charge, int64_t sign) noexcept nogil:
    """Count a charge among those that parents hold, or with `sign` -1 stop counting it."""
    cdef Accounts pinned = Accounts(
        <int64_t*>s.ledger.quota_pinned, <int64_t*>s.ledger.pinned, <int64_t*>s.ledger.node_pinned
    )
    add_charge(s, pinned, charge, sign)


cdef inline void _add_slots(Core* s, int32_t cluster, int64_t change) noexcept nogil:
    writable_row(s, <int64_t*>s.ledger.available, cluster)[SLOTS] += change


cdef inline bint has_free_slot(const Worker* worker) noexcept nogil:
    return is_connected(worker) and worker.used < worker.slots


cdef inline void take_slot(Core* s, int32_t worker_id) noexcept nogil:
    """Count one more piece of work on a worker. Call this just before applying that work's charge."""
    cdef Worker* worker = worker_at(s, worker_id)
    if not has_free_slot(worker):
        _add_slots(s, worker.cluster, 1)  # only in a restore; the charge must not take a slot that was not free
    count_on_worker(s, worker, 1)


cdef inline void return_slot(Core* s, int32_t worker_id) noexcept nogil:
    """Count one piece of work less on a worker. Call this just before giving back that work's charge."""
    cdef Worker* worker = worker_at(s, worker_id)
    count_on_worker(s, worker, -1)
    if not has_free_slot(worker):
        _add_slots(s, worker.cluster, -1)  # the worker has left or shrunk, so the slot is gone and not free


cdef void resize_worker(Core* s, Worker* worker, int64_t slots) noexcept nogil:
    cluster_at(s, worker.cluster).slots += slots - worker.slots
    _add_slots(s, worker.cluster, max(slots - worker.used, 0) - max(worker.slots - worker.used, 0))
    worker.slots = slots
    availability_changed(s, worker.cluster, True, NEVER)
