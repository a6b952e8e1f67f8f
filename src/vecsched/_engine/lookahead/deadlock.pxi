# Whether an action waits for something that only parents hold. Parents end only after their children, so a child
# that waits for it is deadlocked, and a head that waits for it must let children pass.

# Which work is taken to have ended.
cdef enum _Ended:
    _ALL_WORK
    _ALL_BUT_PARENTS
    _WHERE_OTHERS_SHARE  # all work, but only on the resources of which some action that is no parent holds any


cdef inline int64_t _amount_after(int ended, int64_t whole, int64_t now, int64_t pinned, bint shared) noexcept nogil:
    if ended == _ALL_BUT_PARENTS:
        return whole - pinned
    return whole if ended == _ALL_WORK or shared else now


cdef int64_t _slots_after(const Core* s, int32_t cluster, int ended) noexcept nogil:
    cdef const Heap* workers = &cluster_at(s, cluster).workers
    cdef const Worker* worker
    cdef int64_t whole = 0, used = 0, pinned = 0
    cdef int32_t i
    for i in range(workers.size):
        worker = worker_at(s, workers.entries[i].id)
        whole += max(worker.slots, worker.used)
        used += worker.used
        pinned += worker.parents
    return _amount_after(ended, whole, available_on(s, cluster)[SLOTS], pinned, used > pinned)


cdef bint _fits_after(
    Core* s, const InternedDemand* demand, int32_t queue, ClusterList clusters, int ended, int32_t state
) noexcept nogil:
    cdef int64_t quota[MAX_AXES]
    cdef int64_t available[MAX_AXES]
    cdef int64_t whole, now, pinned
    cdef int32_t axis, cluster, quota_id = queue
    for axis in range(s.axes.count):
        quota[axis] = UNLIMITED
    while quota_id != NONE:
        for axis in range(s.axes.count):
            whole, now = quota_of(s, quota_id)[axis], remaining_of(s, quota_id)[axis]
            pinned = row_of(s, s.ledger.quota_pinned, quota_id)[axis]
            quota[axis] = min(quota[axis], _amount_after(ended, whole, now, pinned, whole - now > pinned))
        quota_id = tenant_of(s, quota_id)
    for cluster in clusters.items[:clusters.count]:
        for axis in range(s.axes.count):
            whole = capacity_of(s, cluster)[axis] - row_of(s, s.ledger.external, cluster)[axis]
            now, pinned = available_on(s, cluster)[axis], row_of(s, s.ledger.pinned, cluster)[axis]
            available[axis] = _amount_after(ended, whole, now, pinned, whole - now > pinned)
        if s.settings.use_workers:
            available[SLOTS] = _slots_after(s, cluster, ended)
        if fits(s, demand, cluster, available, quota, view_of(state, queue)):
            return True
    return False


cdef bint only_parents_hold(Core* s, const InternedDemand* demand, int32_t queue, ClusterList clusters) noexcept nogil:
    """Tell whether a demand lacks some resource of which every holder is a parent."""
    if not _fits_after(s, demand, queue, clusters, _ALL_WORK, TOTALS_ONLY):
        return False
    return not _fits_after(s, demand, queue, clusters, _WHERE_OTHERS_SHARE, TOTALS_ONLY)


cdef bint needs_a_parent_to_end(
    Core* s, const InternedDemand* demand, int32_t queue, ClusterList clusters
) noexcept nogil:
    return not _fits_after(s, demand, queue, clusters, _ALL_BUT_PARENTS, DRAINED_BUT_PARENTS)


cdef bint parents_fragment(Core* s, const InternedDemand* demand, int32_t queue, ClusterList clusters) noexcept nogil:
    """Tell whether it is the nodes that parents are on that keep a demand from fitting."""
    if not _fits_after(s, demand, queue, clusters, _ALL_WORK, DRAINED):
        return False
    return needs_a_parent_to_end(s, demand, queue, clusters)
