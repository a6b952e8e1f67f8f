"""The nodes that can take a head's pods soonest, which it reserves where it can have them all together."""

from math import inf

from reference import lending
from reference.amounts import (
    PLENTY,
    Amounts,
    Way,
    asked,
    charge,
    gpus_of,
    node_and_name,
    on_node,
    on_nodes,
)
from reference.gate import choosing_order, every_model_choice
from reference.nodes import Packer

NOW = -inf  # The time of a node that can take a pod already.


class Soonest:
    """One head on one cluster. `ends` has the expected end of each action in flight that has one."""

    def __init__(self, gate, cluster, ends, spares_gpu_nodes):
        self.ends, self.spares_gpu_nodes = ends, spares_gpu_nodes
        self.gate, self.cluster, self.pod_sets = gate, cluster, gate.demand.pod_sets
        self.available = gate.world.available(cluster)
        self.packer = Packer(gate.world, cluster, gate.demand, [gate.world.available(cluster, [])], gate.kind)
        here = sorted((a for a in ends if a.cluster == cluster.name), key=ends.get)
        self.freed = [(NOW, Amounts()), *((ends[a], charge(a.charged, a.models)) for a in here)]
        cpu_only = [i for i, pods in enumerate(self.pod_sets) if pods.count and not gpus_of(pods)]
        self.order = [*choosing_order(gate.demand), *cpu_only]

    def time_for(self, node, index, assignments):
        """Return when a node can take one more pod of a set, beyond those that it has been given."""
        need = on_nodes(self.gate.demand, [*assignments, (node, index)])
        keys = [on_node(node, name) for name in (*asked(self.pod_sets[index].resources), "slot")]
        lacking = [need[key] - self.available[key] for key in keys]
        for time, freed in self.freed:
            lacking = [amount - freed[key] for amount, key in zip(lacking, keys, strict=True)]
            if all(amount <= 0 for amount in lacking):
                return time
        return inf

    def take(self, nodes, index, assignments):
        """Give each pod of a set its soonest node. Return the last one's time, and all the assignments."""
        time = NOW
        for _ in range(self.pod_sets[index].count):
            times = {node: self.time_for(node, index, assignments) for node in nodes}
            if not nodes or (time := min(times.values())) == inf:
                return inf, assignments
            assignments = [*assignments, (min(times, key=times.get), index)]
        return time, assignments

    def may_use(self, node, pods, model):
        is_spared = self.spares_gpu_nodes and self.cluster.hardware.tracked[node].model
        return not is_spared and self.packer.has_shape(node, pods, model)

    def nodes_for(self, index, model, beside=None):
        """Return the nodes that a pod set may use: with `within`, those of the value that is ready first.

        With `beside`, it is the value of that node, which the pod set must be able to use.
        """
        pods, by_value, tracked = self.pod_sets[index], {}, self.cluster.hardware.tracked
        label = pods.within or self.gate.demand.within
        for node, nodes in tracked.items():
            if self.may_use(node, pods, model):
                usable = [node] if self.gate.world.in_service(self.cluster, node) else []
                by_value.setdefault(nodes.labels.get(label), []).extend(usable)
        if beside:
            return by_value[tracked[beside].labels[label]] if self.may_use(beside, pods, model) else []
        return min(by_value.values(), key=lambda nodes: self.take(nodes, index, [])[0], default=[])

    def lower_bound(self, models):
        """Return the first time at which each pod set would fit alone, and the quota would allow them all."""
        gate, world = self.gate, self.gate.world
        empty = [world.available_when_empty(self.cluster)]
        if lending.has_lenders(world) and not list(gate.in_detail(self.cluster, models, empty)):
            return inf
        start = max((self.take(self.nodes_for(i, models[i]), i, [])[0] for i in self.order), default=NOW)
        for time in sorted({start, *(end for end in self.ends.values() if end > start)}):
            gone = [action for action, end in self.ends.items() if end <= time]
            if world.quota_remaining(gate.queue, gone).covers(gate.quota_need(models)):
                world.fired["the quota is later than the soonest nodes"] += time > start
                return time
        return inf

    def together(self, models):
        latest, assignments = NOW, []
        for index in self.order:
            beside = assignments[0][0] if assignments and self.gate.demand.within else None
            time, assignments = self.take(self.nodes_for(index, models[index], beside), index, assignments)
            latest = max(latest, time)
        return latest, Way(models, sorted(assignments, key=lambda assignment: assignment[1]))


def _beside_soonest_nodes(world, cluster, gone, are_free):
    """Return a cluster's amounts with no limit on the totals that its nodes imply.

    Work that frees the nodes also frees a worker slot. If they are free already, the present slots count.
    """
    available = world.available(cluster, gone)
    is_sum = cluster.hardware.cluster.capacity is None and not (cluster.external and asked(cluster.external))
    unlimited = [key for key in available if key == "slot" or (is_sum and not node_and_name(key)[0])]
    slots = {"slot": world.available(cluster)["slot"]} if are_free else {}
    return Amounts(
        {**available, **dict.fromkeys(unlimited, PLENTY), **slots}, available.rest, available.scene
    )


def soonest_place(gate, clusters, predicts):
    """Return a head's shadow time, what has ended by then, its cluster, its `Way` and the amounts then."""
    found = None if choosing_order(gate.demand) else _soonest_among(gate, clusters, predicts, True)
    gate.world.fired["head reserves nodes without GPUs"] += found is not None
    return found or _soonest_among(gate, clusters, predicts, False)


def _soonest_among(gate, clusters, predicts, spares_gpu_nodes):
    world = gate.world
    ends = {a: end for a in world.in_flight() if (end := a.due_end(world.now, predicts)) is not None}
    if gate.mode != "enforce" or not all(cluster.hardware.tracks for cluster in clusters):
        return None
    options = [
        (soonest.lower_bound(models), soonest, models)
        for soonest in (Soonest(gate, cluster, ends, spares_gpu_nodes) for cluster in clusters)
        for models in every_model_choice(gate.demand, gate.hardware(soonest.cluster))
    ]
    bound, soonest, models = min(options, key=lambda option: option[0])
    label, pod_sets = gate.demand.within, [pods for pods in gate.demand.pod_sets if pods.count]
    has_two_labels = label and any(pods.within not in (None, label) for pods in pod_sets)
    if bound in (NOW, inf) or has_two_labels or any(pods.spread_by for pods in pod_sets):
        return None
    (time, way), cluster, shadow = soonest.together(models), soonest.cluster, max(bound, world.now)
    gone = [action for action, end in ends.items() if end <= shadow]
    then = _beside_soonest_nodes(world, cluster, gone, time == NOW)
    fits = time <= bound and then.covers(gate.capacity_need(way))
    world.fired["head reserves the soonest nodes" if fits else "the soonest nodes do not suffice"] += 1
    return (shadow, gone, cluster, way, then) if fits else None
