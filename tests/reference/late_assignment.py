"""Which nodes are charged for work that began before they were tracked."""

from reference.amounts import Way, assignments_of, gpus_of, on_node, on_nodes, pod_need
from reference.gate import choosing_order
from reference.things import Replica


def assign_nodes(world, cluster):
    if world.gate != "enforce":
        return
    consumers = [each for each in world.in_flight() + world.replicas if each.cluster == cluster.name]
    waiting = [each for each in consumers if each.charged.pod_count and not assignments_of(each.models)]
    for consumer in sorted(waiting, key=_largest_then_oldest):
        if assignments := _choose(world, cluster, consumer.charged, consumer.models):
            consumer.models = Way(consumer.models, assignments)
            world.fired["work in flight is given nodes"] += 1


def _largest_then_oldest(consumer):
    sizes = [each.resources for each in consumer.charged.pod_sets if each.count]
    is_replica = isinstance(consumer, Replica)
    age = (consumer.brought_by.number, consumer.number) if is_replica else (consumer.number, 0)
    return min((-(each.gpus or 0), -(each.cpu_milli or 0)) for each in sizes), age


def _choose(world, cluster, demand, models):
    """Return each pod's node and pod set, or None if a pod is larger than every node."""
    rest = [index for index, pods in enumerate(demand.pod_sets) if pods.count and not gpus_of(pods)]
    empty, available, assignments = world.available_when_empty(cluster), world.available(cluster), []
    for index in (*choosing_order(demand), *rest):
        pods = demand.pod_sets[index]
        nodes = [node for node in cluster.hardware.tracked if empty.covers(on_nodes(demand, [(node, index)]))]
        if not nodes:
            return None
        for _ in range(pods.count):
            ranks = {node: _rank(cluster.hardware, available, node, pods, models[index]) for node in nodes}
            assignments.append((min(nodes, key=ranks.get), index))
            available = available.less(on_nodes(demand, assignments[-1:]))
    return sorted(assignments, key=lambda assignment: assignment[1])


def _rank(hardware, available, node, pods, model):
    nodes = hardware.tracked[node]
    suits = nodes in hardware.carrying(pods) and (not model or nodes.model in hardware.models(pods))
    lacking = max(0, *((n - available[on_node(node, name)]) / n for name, n in pod_need(pods).items()))
    free = [min(max(available[on_node(node, name)], 0), 2**45) for name in ("gpu", "cpu")]
    return not suits, model not in (None, nodes.model), lacking, nodes.model is not None, free
