# Which of a cluster's workers has the most free slots.

cdef enum:
    _SLOT_HASH = 0x5BD1E995  # what a slot in use adds to a stamp; any large odd number will do


cdef int _build_freest_workers(Core* s, ClusterState* c) except -1 nogil:
    cdef WinnerTree* tree = &c.freest_workers
    cdef int32_t leaf, size = c.workers.size
    cdef Worker* worker
    free(tree.matches)
    tree.matches = <int64_t*>calloc(3 * <size_t>size, sizeof(int64_t))
    if tree.matches == NULL:
        with gil:
            raise MemoryError
    tree.ids, tree.size = <int32_t*>(tree.matches + 2 * size), size
    # Emptying the heap sorts the workers by when they connected. It is then filled again.
    for leaf in range(size):
        tree.ids[leaf] = heap_pop(&c.workers)
    for leaf in range(size):
        worker = worker_at(s, tree.ids[leaf])
        worker.leaf = leaf
        heap_push(&c.workers, worker.order, 0, tree.ids[leaf])
        winner_tree_update(tree, leaf, worker.slots - worker.used)
    return 0


cdef inline int32_t freest_worker(Core* s, ClusterState* c) except -1 nogil:
    """Return the connected worker with the most free slots, the first to connect on a tie. There must be one."""
    if c.freest_workers.size == 0:
        _build_freest_workers(s, c)
    return winner_tree_winner(&c.freest_workers)


cdef inline void count_on_worker(Core* s, Worker* worker, int64_t change) noexcept nogil:
    cdef WinnerTree* tree = &cluster_at(s, worker.cluster).freest_workers
    worker.used += change
    if worker.node != NONE:
        stamp_cluster(s, worker.node, change * _SLOT_HASH)
    if tree.size and is_connected(worker):
        winner_tree_update(tree, worker.leaf, worker.slots - worker.used)
