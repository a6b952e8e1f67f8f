# Histograms of how long actions waited, by reason, for each queue and each cluster.

cdef int64_t[WAIT_BUCKETS] _BUCKET_TOPS_US = [
    1000, 10000, 100000, 1000000, 10000000, 60000000, 300000000, 1800000000,
    3600000000, 21600000000, 86400000000, NEVER,
]

BUCKET_TOPS = tuple([top / 1e6 for top in _BUCKET_TOPS_US[:WAIT_BUCKETS - 1]] + [float("inf")])


cdef inline WaitHistogram* _histogram_for(Core* s, int32_t* waits, uint8_t reason) except NULL nogil:
    if waits[reason] == 0:
        waits[reason] = slab_alloc(&s.tables.histograms) + 1
        memset(slab_item(&s.tables.histograms, waits[reason] - 1), 0, sizeof(WaitHistogram))
    return <WaitHistogram*>s.tables.histograms.data + waits[reason] - 1


cdef inline int count_wait_begun(Core* s, int32_t queue, uint8_t reason) except -1 nogil:
    _histogram_for(s, queue_at(s, queue).stats.waits, reason).began += 1
    return 0


cdef inline int count_wait_ended(
    Core* s, QueueState* q, ClusterState* c, uint8_t reason, int64_t waited_us
) except -1 nogil:
    cdef int32_t bucket = 0
    while waited_us > _BUCKET_TOPS_US[bucket]:
        bucket += 1
    cdef WaitHistogram* histogram = _histogram_for(s, q.stats.waits, reason)
    histogram.counts[bucket] += 1
    histogram.total_us += waited_us
    histogram = _histogram_for(s, c.waits, reason)
    histogram.counts[bucket] += 1
    histogram.total_us += waited_us
    return 0


cdef void free_histograms(Core* s, int32_t* waits) noexcept nogil:
    cdef int32_t reason
    for reason in range(REASON_COUNT):
        if waits[reason]:
            slab_free(&s.tables.histograms, waits[reason] - 1)
            waits[reason] = 0
