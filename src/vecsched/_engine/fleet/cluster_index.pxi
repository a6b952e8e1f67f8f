# The index of a fleet of many clusters: a tree of blocks, each 16 lanes wide, whose leaves are the clusters.
# `gate/cluster_search.pxi` searches it by branch and bound.
#
# A block has a row of keys and then a row for each axis. A lane's key is the best rank of any cluster below it,
# and on each axis it has at least the most that any of them has available. A placement only lowers what is
# available, so those bounds are left loose until a search finds that they misled it.

cdef enum:
    INDEXED_FROM = 24  # with fewer clusters than this, a plain scan is faster
    # A key packs a `ClusterRank` and the cluster's ordinal, so that a higher key is a better cluster:
    #
    #     | 0 | is_known: 1 | available GPUs: 17 | available CPU: 31 | ordinal, counted down: 14 |
    GPU_BITS = 17
    CPU_BITS = 31
    ORDINAL_BITS = 14


cdef inline int64_t* block_above(const Core* s, int32_t level, int32_t leaf) noexcept nogil:
    """Return the block that a leaf is under on one level, where level 0 is the lowest."""
    cdef int64_t block = s.cluster_index.level_starts[level] + (leaf >> LANE_BITS * (level + 1))
    return longs(&s.cluster_index.blocks) + block * LANES * (s.axes.count + 1)


cdef inline int64_t* lane_above(const Core* s, int32_t level, int32_t leaf) noexcept nogil:
    """Return the key of the lane that a leaf is under. The bound on axis a is `LANES * (a + 1)` items further on."""
    return block_above(s, level, leaf) + (leaf >> LANE_BITS * level & LANES - 1)


cdef inline int64_t cluster_key(const Core* s, int32_t cluster, bint upper) noexcept nogil:
    """Pack a cluster's rank into a key. If an amount does not fit its field, return an upper or a lower bound."""
    cdef ClusterRank rank = rank_in_tier(tier_of(s, cluster), available_on(s, cluster))
    cdef int64_t gpus = rank.major, cpu = rank.minor
    cdef int64_t most_gpus = (1 << GPU_BITS) - 1, most_cpu = (1LL << CPU_BITS) - 2, half = 1 << CPU_BITS - 1
    cdef bint exact = 0 <= gpus < most_gpus and (0 <= cpu < half or UNLIMITED - half + 3 <= cpu <= UNLIMITED)
    if not exact:
        gpus, cpu = min(max(gpus, 0), most_gpus), (most_cpu + 1) * upper
    elif cpu >= half:
        cpu = most_cpu - (UNLIMITED - cpu)  # CPU that is not tracked counts down from the top of the field
    return (
        ((rank.tier << GPU_BITS | gpus) << CPU_BITS | cpu) << ORDINAL_BITS
        | ((1 << ORDINAL_BITS) - 2 - cluster_at(s, cluster).ordinal) * (exact or upper)
    )


cdef inline int32_t cluster_of_key(const Core* s, int64_t key) noexcept nogil:
    return ints(&s.cluster_index.by_ordinal)[(1 << ORDINAL_BITS) - 2 - (key & (1 << ORDINAL_BITS) - 1)]


cdef inline int64_t _highest(const int64_t* row) noexcept nogil:
    cdef int64_t even = row[0], odd = row[1]
    cdef int32_t i
    for i in range(2, LANES, 2):
        even, odd = max(even, row[i]), max(odd, row[i + 1])
    return max(even, odd)


cdef void reindex_cluster(Core* s, int32_t cluster, bint grew) noexcept nogil:
    cdef const int64_t* available = available_on(s, cluster)
    cdef int32_t level, axis, leaf = cluster_at(s, cluster).leaf
    cdef int64_t* lane
    cdef int64_t key = cluster_key(s, cluster, True)
    for level in range(s.cluster_index.levels):
        lane = lane_above(s, level, leaf)
        if level == 0:
            for axis in range(s.axes.count):
                lane[LANES * (axis + 1)] = available[axis]
        elif grew:
            for axis in range(s.axes.count):
                lane[LANES * (axis + 1)] = max(lane[LANES * (axis + 1)], available[axis])
        lane[0] = key
        if level < s.cluster_index.levels - 1:
            key = _highest(block_above(s, level, leaf))


cdef inline void tighten_bound(Core* s, int32_t level, int32_t leaf, int32_t row) noexcept nogil:
    """Lower one bound of a lane to the most that the block below it has."""
    lane_above(s, level, leaf)[LANES * row] = _highest(block_above(s, level - 1, leaf) + LANES * row)


cdef void drop_cluster_index(Core* s) noexcept:
    s.cluster_index.levels = s.cluster_index.blocks.used = s.cluster_index.by_ordinal.used = 0


cdef int build_cluster_index(Core* s, list clusters) except -1:
    """Index the clusters, which are given in the order in which they were added."""
    cdef int32_t i, cluster, blocks = 0, width = len(clusters)
    drop_cluster_index(s)
    while width > 1:
        width = (width + LANES - 1) // LANES
        s.cluster_index.level_starts[s.cluster_index.levels] = blocks
        s.cluster_index.levels += 1
        blocks += width
    slab_extend(&s.cluster_index.blocks, <int64_t>blocks * LANES * (s.axes.count + 1))
    memset(s.cluster_index.blocks.data, 255, <size_t>s.cluster_index.blocks.used * sizeof(int64_t))
    for i, cluster in enumerate(clusters):
        cluster_at(s, cluster).ordinal = i
        append_int(&s.cluster_index.by_ordinal, cluster)
    # Clusters of one kind are put side by side, so that a search for one GPU model skips whole blocks.
    for i, (_, cluster) in enumerate(sorted([(cluster_at(s, cluster).kind, cluster) for cluster in clusters])):
        cluster_at(s, cluster).leaf = i
        reindex_cluster(s, cluster, True)
    return 0
