# The index of a large fleet: a tree of blocks, 16 wide, whose leaves are the clusters.
#
# A lane holds the best rank below it, and on each axis at least the most that is free below it. Placing
# only lowers what is free, so those bounds are left loose until a search finds that they misled it. They
# merely prune: every cluster that a search reaches is put to the gate's own test.

cdef extern from "scan.h" nogil:
    int64_t best_key(const int64_t* block, const int32_t* rows, const int64_t* amounts, int32_t count, int64_t below)

cdef enum:
    LANES = 16
    INDEXED_FROM = 24  # clusters
    ORDER_BITS = 14
    CPU_BITS = 31
    GPU_BITS = 17


cdef struct Probe:  # a search
    const Ask* ask
    const Test* test
    const int64_t* budget
    const View* view
    int16_t* models
    int32_t best, last
    int64_t floor  # no key below this can outrank the best
    int32_t count
    int32_t rows[BASE + 1]
    int64_t amounts[BASE + 1]


cdef inline int64_t* block_at(const Core* s, int32_t level, int32_t leaf) noexcept nogil:
    """Return the block of a level, from 0 at the bottom, that a leaf is under."""
    cdef int64_t block = s.level_starts[level] + (leaf >> 4 * (level + 1))
    return <int64_t*>s.blocks.data + block * LANES * (s.axes + 1)


cdef inline int64_t rank_key(const Core* s, int32_t index, bint upper) noexcept nogil:
    """Pack a cluster's rank into one number. Where that loses detail, return a bound from the side asked for."""
    cdef const ClusterRow* cluster = cluster_at(s, index)
    cdef int64_t gpus = vector(s, s.free, index)[GPU], cpu = vector(s, s.free, index)[CPU]
    cdef int64_t most_gpus = (1 << GPU_BITS) - 1, most_cpu = (1LL << CPU_BITS) - 2, half = 1 << CPU_BITS - 1
    cdef bint exact = 0 <= gpus < most_gpus and (0 <= cpu < half or UNLIMITED - half + 3 <= cpu <= UNLIMITED)
    if not exact:
        gpus, cpu = min(max(gpus, 0), most_gpus), (most_cpu + 1) * upper
    elif cpu >= half:
        cpu = most_cpu - (UNLIMITED - cpu)  # what is not tracked counts down from the top
    return (
        ((<int64_t>cluster.known << GPU_BITS | gpus) << CPU_BITS | cpu) << ORDER_BITS
        | ((1 << ORDER_BITS) - 2 - cluster.ordinal) * (exact or upper)
    )


cdef inline int32_t cluster_of_key(const Core* s, int64_t key) noexcept nogil:
    return ints(&s.by_ordinal)[(1 << ORDER_BITS) - 2 - (key & (1 << ORDER_BITS) - 1)]


cdef void reindex_cluster(Core* s, int32_t index, bint grew) noexcept nogil:
    cdef const int64_t* free = vector(s, s.free, index)
    cdef int32_t level, axis, leaf = cluster_at(s, index).leaf
    cdef int64_t* block
    cdef int64_t* lane
    cdef int64_t key = rank_key(s, index, True)
    for level in range(s.levels):
        block = block_at(s, level, leaf)
        lane = block + (leaf >> 4 * level & 15)
        if level == 0:
            for axis in range(s.axes):
                lane[LANES * (axis + 1)] = free[axis]
        elif grew:
            for axis in range(s.axes):
                lane[LANES * (axis + 1)] = max(lane[LANES * (axis + 1)], free[axis])
        lane[0] = key
        if level < s.levels - 1:
            key = highest(block)


cdef inline int64_t highest(const int64_t* row) noexcept nogil:
    cdef int64_t even = row[0], odd = row[1]
    cdef int32_t i
    for i in range(2, LANES, 2):
        even, odd = max(even, row[i]), max(odd, row[i + 1])
    return max(even, odd)


cdef inline void room_changed(Core* s, int32_t cluster, bint grew, int64_t until_us) noexcept nogil:
    disturb(s, until_us)
    if s.levels:
        reindex_cluster(s, cluster, grew)


cdef int build_index(Core* s, list in_order) except -1:
    """Index the clusters, given in the order in which they were added, with like ones side by side."""
    cdef int32_t i, index, blocks = 0, width = len(in_order)
    s.levels = s.blocks.used = s.by_ordinal.used = 0
    while width > 1:
        width = (width + LANES - 1) // LANES
        s.level_starts[s.levels], s.levels, blocks = blocks, s.levels + 1, blocks + width
    pool_extend(&s.blocks, <int64_t>blocks * LANES * (s.axes + 1))
    memset(s.blocks.data, 255, <size_t>s.blocks.used * sizeof(int64_t))
    for i, index in enumerate(in_order):
        cluster_at(s, index).ordinal = i
        append_int(&s.by_ordinal, index)
    for i, (_, index) in enumerate(sorted([(cluster_at(s, index).kind, index) for index in in_order])):
        cluster_at(s, index).leaf = i
        reindex_cluster(s, index, True)
    return 0


cdef bint is_routed(const Core* s, const QueueRow* q, int32_t cluster) noexcept nogil:
    cdef int32_t middle, low = 0, high = q.route_size
    if high == s.by_ordinal.used:
        return True
    while low < high:
        middle = (low + high) // 2
        if cluster_at(s, q.route[middle]).ordinal < cluster_at(s, cluster).ordinal:
            low = middle + 1
        else:
            high = middle
    return low < q.route_size and q.route[low] == cluster


cdef inline void probe_cluster(Core* s, Probe* probe, int32_t cluster) noexcept nogil:
    cdef int32_t best = probe.best
    if cluster == probe.last or not is_routed(s, queue_at(s, probe.ask.queue), cluster):
        return
    probe.last = cluster
    if best != NONE and not outranks(s, NULL, cluster, best):
        if outranks(s, NULL, best, cluster) or cluster_at(s, best).ordinal <= cluster_at(s, cluster).ordinal:
            return
    if admits(s, probe.ask, probe.test, cluster, probe.budget, probe.view, probe.models):
        probe.best, probe.floor = cluster, rank_key(s, cluster, False)


cdef void tighten(Core* s, Probe* probe, int32_t level, int32_t leaf) noexcept nogil:
    """Lower a lane's bounds to what the block below it holds."""
    cdef int64_t* lane = block_at(s, level, leaf) + (leaf >> 4 * level & 15)
    cdef const int64_t* below = block_at(s, level - 1, leaf)
    cdef int32_t row
    for row in probe.rows[:probe.count]:
        lane[LANES * row] = highest(below + LANES * row)


cdef void probe_block(Core* s, Probe* probe, int32_t level, int32_t under) noexcept nogil:
    cdef const int64_t* block = block_at(s, level, under)
    cdef int32_t cluster, best
    cdef int64_t key = best_key(block, probe.rows, probe.amounts, probe.count, INT64_MAX)
    while key >= probe.floor:
        cluster, best = cluster_of_key(s, key), probe.best
        # The best cluster under a lane usually passes, which spares the way down.
        probe_cluster(s, probe, cluster)
        if key == probe.floor:
            break
        if level:
            probe_block(s, probe, level - 1, cluster_at(s, cluster).leaf)
            if probe.best == best:
                tighten(s, probe, level, cluster_at(s, cluster).leaf)
        key = best_key(block, probe.rows, probe.amounts, probe.count, key)


cdef int32_t best_by_index(
    Core* s, const Ask* ask, const Test* test, const int64_t* budget, const View* view, int16_t* models
) noexcept nogil:
    cdef Probe probe
    cdef int32_t axis
    probe.ask, probe.test, probe.budget, probe.view, probe.models = ask, test, budget, view, models
    probe.best, probe.last, probe.floor, probe.count = NONE, NONE, 0, 0
    for axis in range(COUNT + s.use_workers):
        probe.rows[probe.count], probe.amounts[probe.count] = axis + 1, test.ask[axis]
        probe.count += test.ask[axis] > 0
    if ask.shape.sole_model != NONE and test.slack == 0:
        probe.rows[probe.count], probe.amounts[probe.count] = ask.shape.sole_model + 1, ask.shape.gpus[0]
        probe.count += 1
    probe_block(s, &probe, s.levels - 1, 0)
    return probe.best


cdef int validate_index(Core* s) except -1:
    cdef int32_t index, level, axis, leaf
    cdef const int64_t* lane
    for index in ints(&s.by_ordinal)[:s.by_ordinal.used]:
        leaf = cluster_at(s, index).leaf
        for level in range(s.levels):
            lane = block_at(s, level, leaf) + (leaf >> 4 * level & 15)
            expect(lane[0] >= rank_key(s, index, True), "a cluster's rank in the index")
            for axis in range(s.axes):
                expect(lane[LANES * (axis + 1)] >= vector(s, s.free, index)[axis], "a bound in the index of clusters")
    return 0
