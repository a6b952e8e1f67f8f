# `Scheduler.fits`: which demands fit which clusters now. A numba kernel compares the totals of every pair, and the
# gate's own test then settles the pairs that need a search.


cdef object _fit_by_totals(Engine e, list demand_ids, clusters, kernel):
    cdef Core* s = e.s
    cdef const InternedDemand* demand
    cdef int32_t cluster, demand_id
    cdef Py_ssize_t i
    kinds = [cluster_at(s, cluster).kind if cluster_at(s, cluster).healthy else NONE for cluster in clusters]
    totals = np.zeros((len(demand_ids), s.axes.stride), np.int64)
    gpus, starts = np.zeros(len(demand_ids), np.int64), np.zeros(len(demand_ids), np.int64)
    cdef int64_t* total = <int64_t*>address_of(totals)
    cdef bytearray tables = bytearray()
    cdef dict start_of = {}
    for i, demand_id in enumerate(demand_ids):
        demand, table = demand_at(s, demand_id), (<DemandStorage>e.demands.storage[demand_id]).table
        add_total(total + i * s.axes.stride, demand, 1)
        if table not in start_of:
            start_of[table] = len(tables) // sizeof(int32_t)
            tables += table
        gpus[i], starts[i] = demand.gpus[0] if demand.gpu_set_count else 0, start_of[table]
    available = e.fleet.layout.available[clusters]
    return kernel(totals, gpus, starts, np.frombuffer(tables, np.int32), available, np.array(kinds, np.int32))


cdef int _settle_by_search(Core* s, list demand_ids, clusters, matrix) except -1:
    cdef int64_t no_quota[MAX_AXES]
    cdef int16_t models[MAX_POD_SETS]
    cdef uint8_t* cell = <uint8_t*>address_of(matrix)
    cdef ClusterList columns = ClusterList(<const int32_t*>address_of(clusters), len(clusters))
    cdef FitView view = view_of(NOW, NONE)
    cdef const InternedDemand* demand
    cdef const int64_t* available
    cdef int32_t axis, cluster, demand_id
    for axis in range(s.axes.count):
        no_quota[axis] = UNLIMITED
    for demand_id in demand_ids:
        demand = demand_at(s, demand_id)
        for cluster in columns.items[:columns.count]:
            if cell[0] and (demand.gpu_set_count > 1 or cluster_at(s, cluster).tracks_nodes):
                available = available_on(s, cluster)
                cell[0] = fits_cluster(
                    s, demand, &demand.predicates[EXACT], cluster, available, no_quota, available, &view, models
                )
            cell += 1
    return 0


def fit_matrix(Engine e, demands, kernel):
    demands = workloads_from(e, list(demands))
    enter(e)
    cdef list demand_ids = []
    cdef int32_t demand_id
    e.demands.sync()
    try:
        for demand in demands:
            demand_id = e.demands.intern(demand_from(demand), None)
            demand_at(e.s, demand_id).refcount += 1  # so that interning the next does not free it
            demand_ids.append(demand_id)
        e.demands.sync()
        clusters = np.array(list(e.fleet.cluster_ids.values()), np.int32)
        matrix = _fit_by_totals(e, demand_ids, clusters, kernel)
        _settle_by_search(e.s, demand_ids, clusters, matrix)
        return matrix
    finally:
        for demand_id in demand_ids:
            demand_at(e.s, demand_id).refcount -= 1
