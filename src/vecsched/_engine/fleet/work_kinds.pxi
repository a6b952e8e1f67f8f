# Whether workers run a demand's kind of work. `api/demand_matching.pxi` works that out for each node group, and
# leaves the groups that do not out of the demand's matches. So only work that is given no nodes must ask here.


cdef inline bint node_runs(
    const InternedDemand* demand, const ClusterState* c, const Node* node
) noexcept nogil:
    return demand.any_kind == NULL or demand.runs_on_group[c.first_group + node.group]


cdef int32_t freest_worker_for(const Core* s, const InternedDemand* demand, const ClusterState* c) noexcept nogil:
    """Do what `freest_worker` does among the nodes in service that run a demand's kind. It may return NONE."""
    cdef const Node* node
    cdef const Worker* worker
    cdef const Worker* best = NULL
    cdef int32_t node_id, best_id = NONE
    cdef int64_t lead
    for node_id in c.nodes[:c.node_count]:
        node = node_at(s, node_id)
        if is_in_service(s, c, node) and node_runs(demand, c, node):
            worker = worker_at(s, node.worker)
            lead = worker.slots - worker.used - (best.slots - best.used) if best else 1
            if lead > 0 or (lead == 0 and worker.order < best.order):
                best, best_id = worker, node.worker
    return best_id


cdef inline bint chooses_worker_by_kind(const InternedDemand* demand, const ClusterState* c) noexcept nogil:
    """Tell whether only some of a cluster's workers, each of which belongs to a node, run a demand's kind."""
    return demand.any_kind != NULL and c.node_workers and demand.runs_in_cluster[c.kind] == ON_SOME_NODES


cdef bint has_worker_for(const Core* s, const InternedDemand* demand, int32_t cluster, int32_t state) noexcept nogil:
    """Tell whether work that is given no nodes would find a worker that runs its kind, in a `FleetState`."""
    if not (state & COUNTS_HEALTH and chooses_worker_by_kind(demand, cluster_at(s, cluster))):
        return True
    cdef int32_t worker_id = freest_worker_for(s, demand, cluster_at(s, cluster))
    if worker_id == NONE or not state & COUNTS_NODE_SLOTS:
        return worker_id != NONE
    return worker_at(s, worker_id).used < worker_at(s, worker_id).slots
