# Remembers the gangs that the packer could not place on a cluster's nodes, as they are now or in the projection.
#
# A failure can take a visit to every node and a whole search, and a tick would repeat it for each waiting gang, and
# for a head at each end before its shadow time, even if all that had changed were on another cluster. A cluster's
# stamps tell whether its nodes are as they were.

cdef enum:
    MAX_REMEMBERED_SETS = 4  # with GPUs, since their models must fit in 64 bits
    BUCKET_PROBES = 4


cdef inline uint64_t packed_models(const InternedDemand* demand, const int16_t* models) noexcept nogil:
    cdef uint64_t packed = 0
    cdef int32_t i
    for i in range(demand.gpu_set_count):
        packed = packed << 16 | <uint16_t>models[i]
    return packed


cdef inline bint is_worth_remembering(const InternedDemand* demand, const FitView* view) noexcept nogil:
    """Tell whether a packing may be costly, and depends on nothing that the stamps leave out."""
    if view.state not in (NOW, NOW_WITH_SLOTS, FUTURE) or view.adjust != NULL or view.rank != NULL:
        return False
    if demand.plan_count == 0 or demand.gpu_set_count > MAX_REMEMBERED_SETS:
        return False
    return demand.plan_count > 1 or demand.within != NULL or demand.plans[0].spread_by != NULL


cdef inline FailedPacking packing_question(
    const Core* s, const InternedDemand* demand, int32_t cluster, const int16_t* models, int32_t state
) noexcept nogil:
    cdef const ClusterState* c = cluster_at(s, cluster)
    return FailedPacking(
        demand.serial, s.timeline.fleet_epoch, c.stamp, c.projected_stamp if state == FUTURE else 0,
        packed_models(demand, models), cluster, state, False,
    )


cdef inline bint _is_same_subject(const FailedPacking* a, const FailedPacking* b) noexcept nogil:
    return (
        a.demand == b.demand and a.models == b.models and a.cluster == b.cluster and a.state == b.state
        and a.projected_stamp == b.projected_stamp
    )


cdef FailedPacking* _entry_for(const Core* s, const FailedPacking* question) noexcept nogil:
    """Return the entry that is about the same gang and projection, or else one to replace, an outdated one if any."""
    cdef uint32_t hash = mix(
        (<uint64_t>question.demand << 32) + (<uint64_t>question.cluster << 12) + 2 * question.models + question.state
        + question.projected_stamp
    )
    cdef FailedPacking* first = &s.caches.failed_packings[(hash >> 8) % FAILED_PACKING_BUCKETS]
    cdef FailedPacking* spare = first + hash % BUCKET_PROBES
    cdef int32_t i
    for i in range(BUCKET_PROBES):
        if _is_same_subject(first + i, question):
            return first + i
        if first[i].demand == 0 or first[i].epoch != question.epoch:
            spare = first + i
        elif first[i].stamp != cluster_at(s, first[i].cluster).stamp:
            spare = first + i
    return spare


cdef inline bint is_known_to_fail(Core* s, const FailedPacking* question) noexcept nogil:
    if s.caches.failed_packings == NULL:
        return False
    cdef const FailedPacking* entry = _entry_for(s, question)
    if not (_is_same_subject(entry, question) and entry.epoch == question.epoch and entry.stamp == question.stamp):
        return False
    s.packer.searches_given_up += entry.gave_up
    return True


cdef void remember_failure(Core* s, const FailedPacking* question) noexcept nogil:
    if s.caches.failed_packings == NULL:
        s.caches.failed_packings = <FailedPacking*>calloc(FAILED_PACKING_BUCKETS + BUCKET_PROBES, sizeof(FailedPacking))
    if s.caches.failed_packings != NULL:
        _entry_for(s, question)[0] = question[0]
