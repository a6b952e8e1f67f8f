# Which of two clusters an action takes when it fits both. The gate, the express path, the cluster index, the
# caller's scorer and the start estimates all go by this ranking. On a tie, the cluster added first wins.

cdef struct ClusterRank:
    int64_t tier  # the action's preference for the cluster, then its queue's, and then whether its capacity is known
    int64_t major  # available GPUs, or the scorer's score
    int64_t minor  # available CPU


cdef inline ClusterRank lowest_rank() noexcept nogil:
    return ClusterRank(0, INT64_MIN, 0)


cdef inline int64_t tier_of(const Core* s, int32_t cluster) noexcept nogil:
    """Return a cluster's tier where nothing is preferred."""
    return cluster_at(s, cluster).is_known


cdef inline int64_t tier_for(
    const Core* s, const InternedDemand* demand, int32_t queue, int32_t cluster
) noexcept nogil:
    # A cluster that the action is barred from has a preference of NONE, so it ranks below `lowest_rank`.
    cdef const int16_t* of_queue = queue_at(s, queue).config.preference
    cdef int64_t preference = 65536 * (demand.routing[cluster] if demand.routing else 0)
    return 2 * (preference + (of_queue[cluster] if of_queue else 0)) + tier_of(s, cluster)


cdef inline ClusterRank rank_in_tier(int64_t tier, const int64_t* available) noexcept nogil:
    return ClusterRank(tier, available[GPU], available[CPU])


cdef inline bint outranks(ClusterRank a, ClusterRank b) noexcept nogil:
    if a.tier != b.tier:
        return a.tier > b.tier
    # A higher minor adds one, which for integers turns `>` into `>=` without a branch.
    return a.major + (a.minor > b.minor) > b.major
