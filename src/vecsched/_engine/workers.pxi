# Worker slots, and which worker is the freest.

cdef int draw_up_roster(Core* s, ClusterRow* cluster) except -1 nogil:
    cdef Roster* roster = &cluster.roster
    cdef Heap* connected = &cluster.workers
    cdef int32_t seat, size = connected.size
    cdef Worker* worker
    free(roster.matches)
    roster.matches = <int64_t*>calloc(3 * <size_t>size, sizeof(int64_t))
    if roster.matches == NULL:
        with gil:
            raise MemoryError
    roster.workers, roster.size = <int32_t*>(roster.matches + 2 * size), size
    for seat in range(size):
        roster.workers[seat] = heap_pop(connected)
    for seat in range(size):
        worker = worker_at(s, roster.workers[seat])
        worker.seat = seat
        heap_push(connected, worker.order, 0, roster.workers[seat])
        rank_on_roster(roster, seat, worker.slots - worker.used)
    return 0


cdef inline int32_t freest_worker(Core* s, ClusterRow* cluster) except -1 nogil:
    """Return the connected worker with the most free slots, the first connected on a tie. There is one."""
    if cluster.roster.size == 0:
        draw_up_roster(s, cluster)
    return cluster.roster.workers[INT32_MAX - (cluster.roster.matches[1] & INT32_MAX)]


cdef inline void count_on_worker(Core* s, Worker* worker, int64_t change) noexcept nogil:
    cdef Roster* roster = &cluster_at(s, worker.cluster).roster
    worker.used += change
    if roster.size and worker.heap_at != NONE:
        rank_on_roster(roster, worker.seat, worker.slots - worker.used)


cdef inline void take_slot(Core* s, int32_t index) noexcept nogil:
    """Count one more piece of work on a worker. The caller takes one from its cluster's room."""
    cdef Worker* worker = worker_at(s, index)
    if worker.heap_at == NONE or worker.used >= worker.slots:
        vector(s, s.free, worker.cluster)[COUNT] += 1  # only in a restore: the slot was not free
    count_on_worker(s, worker, 1)


cdef inline void return_slot(Core* s, int32_t index) noexcept nogil:
    cdef Worker* worker = worker_at(s, index)
    count_on_worker(s, worker, -1)
    if worker.heap_at == NONE or worker.used >= worker.slots:
        vector(s, s.free, worker.cluster)[COUNT] -= 1  # the slot is gone, not free
