# Remembers whether a demand fits an empty cluster, which changes only with the configuration.

cdef inline EmptyFit* find_empty_fit(
    Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, int32_t queue, int32_t state,
    bint* is_known,
) noexcept nogil:
    """Return the entry for a question, in which the caller must write `fits` unless it `is_known`, or NULL."""
    cdef int64_t epoch = s.timeline.fleet_epoch + (s.timeline.quota_epoch if queue != NONE else 0)
    cdef EmptyFit* entry
    cdef int32_t i
    if s.caches.empty_fits == NULL:
        s.caches.empty_fits = <EmptyFit*>calloc(EMPTY_FIT_BUCKETS + BUCKET_PROBES, sizeof(EmptyFit))
    if s.caches.empty_fits == NULL or demand.gpu_set_count > MAX_REMEMBERED_SETS:
        return NULL
    cdef uint64_t packed = packed_models(demand, models)
    cdef uint32_t hash = mix(
        (<uint64_t>demand.serial << 40) + (<uint64_t>queue << 22) + (cluster << 9) + 2 * packed + state
    )
    cdef EmptyFit* first = &s.caches.empty_fits[(hash >> 8) % EMPTY_FIT_BUCKETS]
    for i in range(BUCKET_PROBES):
        entry = first + i
        if entry.demand == demand.serial and entry.models == packed and entry.cluster == cluster:
            if entry.queue == queue and entry.state == state:
                is_known[0], entry.epoch = entry.epoch == epoch, epoch
                return entry
        if entry.demand == 0:
            break
    else:
        entry = first + hash % BUCKET_PROBES
    entry[0], is_known[0] = EmptyFit(demand.serial, epoch, packed, cluster, queue, state, False, False), False
    return entry
