"""Which node each pod gets, one pod at a time."""

from collections import Counter
from fractions import Fraction

from reference.amounts import Amounts, gpus_of, on_node, on_nodes, pod_need


class Packer:
    """Assigns a demand's pods to nodes, within every one of `capacities`.

    The GPU models are already chosen. Each pod takes the node that is the best fit in the first capacity.
    """

    prefers_tight_values = True

    def __init__(self, world, cluster, demand, capacities):
        self.world, self.cluster, self.demand, self.capacities = world, cluster, demand, capacities
        self.nodes = cluster.hardware.tracked
        self.taken = Amounts()

    def suits(self, node, pods, model):
        world, nodes, kind = self.world, self.nodes[node], self.capacities[0].scene.kind
        if nodes not in self.cluster.hardware.carrying(pods) or model not in (None, nodes.model):
            return False
        if gpus_of(pods) and nodes.model not in self.cluster.hardware.models(pods):
            return False
        if any(label not in nodes.labels for label in (pods.within, pods.spread_by) if label):
            return False
        return world.takes_pods(self.cluster, node, kind)

    def has(self, node, name):
        return (
            min(capacity[on_node(node, name)] for capacity in self.capacities)
            - self.taken[on_node(node, name)]
        )

    def pods_that_fit(self, node, pods):
        each = pod_need(pods)
        return max(min([10**6, *(self.has(node, name) // amount for name, amount in each.items())]), 0)

    def rank(self, node, pods):
        """Return a node's sort key for the next pod, where less is better, or None to rule the node out."""
        gpu, cpu = (
            max(self.capacities[0][key] - self.taken[key], 0)
            for key in (on_node(node, n) for n in ("gpu", "cpu"))
        )
        return self.nodes[node].model is not None, gpu, min(cpu, 2**45)

    def best(self, nodes, pods):
        ranked = [(self.rank(node, pods), node) for node in nodes if self.pods_that_fit(node, pods)]
        return [node for _, node in sorted((pair for pair in ranked if pair[0]), key=lambda pair: pair[0])]

    def one_value(self, nodes, pods):
        """Return the nodes that have the value of the `within` label that the pod set gets."""

        def value(node):
            return self.nodes[node].labels[pods.within]

        ranked, fitting = self.best(nodes, pods), Counter()
        for node in ranked:
            fitting[value(node)] += self.pods_that_fit(node, pods)
        enough = [value(node) for node in (nodes if self.prefers_tight_values else ranked) if node in ranked]
        enough = [each for each in enough if fitting[each] >= pods.count]
        if self.prefers_tight_values:
            enough.sort(key=fitting.get)
        self.world.fired["within chooses"] += len(set(enough)) > 1
        return [node for node in nodes if enough and value(node) == enough[0]]

    def place_set(self, index, model):
        pods, assignments, spread = self.demand.pod_sets[index], [], Counter()
        nodes = [node for node in self.nodes if self.suits(node, pods, model)]
        nodes = self.one_value(nodes, pods) if pods.within else nodes
        for _ in range(pods.count):
            if not (ranked := self.best(nodes, pods)):
                return None
            node = min(ranked, key=lambda node: spread[self.nodes[node].labels.get(pods.spread_by)])
            self.world.fired["spread_by decides"] += node != ranked[0]
            spread[self.nodes[node].labels.get(pods.spread_by)] += 1
            assignments.append((node, index))
            self.taken = self.taken.less(
                {key: -n for key, n in on_nodes(self.demand, assignments[-1:]).items()}
            )
        return assignments

    def pack(self, gpu_order, models):
        """Return each pod's node and pod set, or None. A pod set that does not fit goes first next time."""
        pod_sets = self.demand.pod_sets
        order = [*gpu_order, *(i for i, pods in enumerate(pod_sets) if pods.count and not gpus_of(pods))]
        for attempt in range(max(min(2 * len(order), 8), 1)):
            self.taken, assignments = Amounts(), []
            for index in order:
                if (more := self.place_set(index, models[index])) is None:
                    break
                assignments += more
            else:
                self.world.fired["gang packs in another order"] += attempt > 0
                return sorted(assignments, key=lambda assignment: assignment[1])
            order = [index, *(other for other in order if other != index)]
        return None


class ClosestPacker(Packer):
    """Prefers the node that now lacks the smallest fraction of the next pod's request."""

    prefers_tight_values = False

    def rank(self, node, pods):
        available = self.world.available(self.cluster).less(self.taken).at_least_zero()
        lacking = [Fraction(n - available[on_node(node, name)], n) for name, n in pod_need(pods).items()]
        return (max([0, *lacking]),)
