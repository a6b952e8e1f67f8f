# Connects and disconnects workers. A disconnected one stays in the tables until its work has ended.


cdef int32_t add_worker(Engine e, str name, int32_t cluster, int32_t node_id, int64_t order) except -1:
    cdef int32_t worker_id = slab_alloc(&e.s.tables.workers)
    if worker_id < len(e.fleet.names.workers):
        e.fleet.names = e.fleet.names.copy()
    put_item(e.fleet.names.workers, worker_id, name)
    e.fleet.worker_ids[name] = worker_id
    worker_at(e.s, worker_id)[0] = Worker(
        free_link=0, cluster=cluster, node=node_id, leaf=NONE, heap_position=NONE, slots=0, used=0, parents=0,
        order=order,
    )
    if node_id != NONE:
        node_at(e.s, node_id).refcount += 1
    return worker_id


cdef int set_slots(Engine e, int32_t worker_id, int64_t slots, bint connected) except -1:
    cdef Core* s = e.s
    cdef Worker* worker = worker_at(s, worker_id)
    cdef ClusterState* c = cluster_at(s, worker.cluster)
    cdef bint had_slots = c.slots > 0
    if worker.node != NONE and (connected or is_connected(worker)):
        c.node_workers += connected - is_connected(worker)
        node_at(s, worker.node).worker = worker_id if connected else NONE
        e.fleet.layout.put_pod_limit(worker.node, slots)
        fleet_changed(s)
    heap_discard(&c.workers, &worker.heap_position)
    if connected:
        heap_push(&c.workers, worker.order, 0, worker_id)
    c.freest_workers.size = 0
    resize_worker(s, worker, slots)
    note_outside_event(s)
    if had_slots != (c.slots > 0):
        fleet_changed(s)
    return e.journal.mark_dirty("worker", e.fleet.names.workers[worker_id])


cdef int _check_node_of_worker(Engine e, int32_t worker_id, int32_t cluster, int32_t node_id) except -1:
    """Refuse to mix workers that belong to a node with workers that do not, or to give a node two."""
    cdef const ClusterState* c = cluster_at(e.s, cluster)
    cdef Names names = e.fleet.names
    cdef int32_t others = c.workers.size, with_nodes = c.node_workers
    if worker_id != NONE and is_connected_to(worker_at(e.s, worker_id), cluster):
        others, with_nodes = others - 1, with_nodes - (worker_at(e.s, worker_id).node != NONE)
    if others and (with_nodes > 0) != (node_id != NONE):
        raise Conflict(
            f"the other workers of cluster {quote(names.clusters[cluster])} name {'a' if with_nodes else 'no'} "
            "node. Connect all of them with node=, or none."
        )
    if node_id != NONE and node_at(e.s, node_id).worker not in (NONE, worker_id):
        raise Conflict(
            f"node {quote(names.nodes[node_id])} has worker "
            f"{quote(names.workers[node_at(e.s, node_id).worker])}. Disconnect that first."
        )
    return 0


def disconnect_worker(Engine e, str name):
    """Return False if the worker was not connected."""
    enter(e)
    cdef int32_t worker_id = e.fleet.worker_ids.get(name, NONE)
    if worker_id == NONE or not is_connected(worker_at(e.s, worker_id)):
        return False
    set_slots(e, worker_id, 0, False)
    e.fleet.forget_worker_if_done(worker_id)
    return True


def connect_worker(Engine e, str name, str cluster_name, int64_t slots, node_name):
    enter(e)
    cdef int32_t cluster = e.fleet.cluster_ids[cluster_name], worker_id = e.fleet.worker_ids.get(name, NONE)
    cdef int32_t node_id = NONE if node_name is None else require_node(e, cluster_name, node_name)
    cdef const Worker* known = NULL if worker_id == NONE else worker_at(e.s, worker_id)
    _check_node_of_worker(e, worker_id, cluster, node_id)
    if known and (known.cluster != cluster or known.node != node_id):
        if known.used:
            raise Conflict(
                f"worker {quote(name)} still has work on cluster {quote(e.fleet.names.clusters[known.cluster])}. "
                "Finish that before moving it."
            )
        disconnect_worker(e, name)
        worker_id = NONE
    if worker_id == NONE:
        worker_id = add_worker(e, name, cluster, node_id, next_order(e.s))
    set_slots(e, worker_id, slots, True)
