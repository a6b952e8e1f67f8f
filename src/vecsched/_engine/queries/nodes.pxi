# A cluster's tracked nodes, the work on them, and what is held there for actions that wait.


def tracked_nodes_of(Engine e, str name):
    """List a cluster's tracked nodes, in the order of its node groups."""
    enter(e)
    cdef const ClusterState* c = cluster_at(e.s, e.fleet.cluster_ids[name])
    cdef int32_t node_id
    cdef list names = [], rows = [], models = [], in_service = []
    for node_id in c.nodes[:c.node_count]:
        names.append(e.fleet.names.nodes[node_id])
        rows.append(node_id)
        models.append(node_at(e.s, node_id).model)
        in_service.append(is_in_service(e.s, c, node_at(e.s, node_id)))
    return TrackedNodes(names, rows, models, in_service)


def work_on_node(Engine e, str cluster, str name):
    """List the pod sets of the actions on a node. A node that is not tracked has none, and replicas are left out."""
    enter(e)
    cdef int32_t i, axis, node_id = find_node(e, e.fleet.cluster_ids[cluster], name)
    cdef const NodeWork* work
    cdef const PodSetPlan* plan
    cdef list found = []
    for i in range(0 if node_id == NONE else node_at(e.s, node_id).work_count):
        work = &node_at(e.s, node_id).work[i]
        plan = &demand_at(e.s, work.demand).plans[work.plan]
        amounts = []
        for axis in range(GPU + 1):
            amounts.append(max(plan.minimum[axis], 0) * work.pods)
        found.append(WorkOnNode(
            e.actions.get(work.action, ID), e.fleet.names.queues[work.queue],
            STATES[action_at(e.s, work.action).state], work.pods, tuple(amounts),
        ))
    return found


cdef list _reservations_on(Engine e, int32_t cluster):
    cdef Core* s = e.s
    cdef const ClusterState* c = cluster_at(s, cluster)
    cdef const NodeReservation* on_node
    cdef const Head* head
    cdef int32_t node_id, queue, at = c.last_reservation
    cdef dict nodes = {}
    cdef set shared = set()
    cdef list found = []
    # A later head may have been freed since the last tick, so its address serves only as a key.
    while at != NONE:
        shared.add((reservation_at(s, at).queue, <size_t>reservation_at(s, at).later_head))
        at = reservation_at(s, at).earlier
    for node_id in c.nodes[:c.node_count]:
        at = node_at(s, node_id).last_reservation
        while at != NONE:
            on_node = node_reservation_at(s, at)
            nodes.setdefault((on_node.queue, <size_t>on_node.later_head), []).append(e.fleet.names.nodes[node_id])
            at = on_node.earlier
    for queue in ints(&s.pending.active_queues)[:s.pending.active_queues.used]:
        head = &queue_at(s, queue).head
        while head:
            key = queue, (<size_t>head if head.is_later else 0)
            if (
                head.action != NONE and head.mode != GREEDY and action_at(s, head.action).state == PENDING
                and (head.state.cluster == cluster or key in nodes or key in shared)
            ):
                found.append(Hold(
                    "reservation", e.actions.get(head.action, ID), e.fleet.names.queues[queue],
                    tuple(nodes.get(key, ())), key in shared, to_seconds(head.window.until_us),
                ))
            head = head.next
    return found


def holds_on(Engine e, str name):
    """List the nominations on a cluster, and then the heads' reservations as of the last tick."""
    enter(e)
    cdef const Nomination* nomination
    cdef int32_t i, at, cluster = e.fleet.cluster_ids[name]
    cdef list found = []
    drop_expired_nominations(e.s)
    for i in range(e.s.reservations.nominations.used):
        nomination = nomination_at(e.s, i)
        if nomination.cluster == cluster:
            nodes, at = {}, nomination.assignments
            while at != NONE:
                nodes[e.fleet.names.nodes[assignment_at(e.s, at).node]] = None
                at = assignment_at(e.s, at).next
            found.append(Hold(
                "nomination", e.actions.get(nomination.action, ID), e.fleet.names.queues[nomination.queue],
                tuple(nodes), True, None,
            ))
    return found + _reservations_on(e, cluster)
