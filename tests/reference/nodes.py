"""Which node each pod gets, one pod at a time."""

from collections import Counter
from fractions import Fraction

from reference.amounts import Amounts, gpus_of, on_node, on_nodes, pod_need


class Packer:
    """Assigns a demand's pods to nodes, within every one of `capacities`.

    The GPU models are already chosen. Each pod takes the node that is the best fit in the first capacity.
    """

    prefers_tight_values = True

    def __init__(self, world, cluster, demand, capacities, kind=None):
        self.hardware = cluster.hardware.running(kind)
        self.world, self.cluster, self.demand, self.capacities = world, cluster, demand, capacities
        self.nodes = cluster.hardware.tracked
        self.taken = Amounts()

    def suits(self, node, pods, model):
        kind = self.capacities[0].scene.kind
        return self.has_shape(node, pods, model) and self.world.takes_pods(self.cluster, node, kind)

    def has_shape(self, node, pods, model):
        nodes = self.nodes[node]
        if nodes not in self.hardware.carrying(pods) or model not in (None, nodes.model):
            return False
        if gpus_of(pods) and nodes.model not in self.cluster.hardware.models(pods):
            return False
        labels = self.demand.within, pods.within, pods.spread_by
        return all(label in nodes.labels for label in labels if label)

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

    def is_enough(self, nodes, pods):
        """Tell whether some nodes can take a pod set without passing its spread limit."""
        room = Counter()
        for node in nodes:
            room[self.nodes[node].labels.get(pods.spread_by)] += self.pods_that_fit(node, pods)
        return sum(min(each, pods.spread_limit or each) for each in room.values()) >= pods.count

    def take(self, assignments, sign=1):
        self.taken = self.taken.less(
            {key: -sign * n for key, n in on_nodes(self.demand, assignments).items()}
        )

    def one_value(self, nodes, pods):
        """Return the nodes that have the value of the `within` label that the pod set gets."""

        def value(node):
            return self.nodes[node].labels[pods.within]

        ranked, fitting = self.best(nodes, pods), Counter()
        for node in ranked:
            fitting[value(node)] += self.pods_that_fit(node, pods)
        enough = [value(node) for node in (nodes if self.prefers_tight_values else ranked) if node in ranked]
        enough = [each for each in enough if self.is_enough([n for n in ranked if value(n) == each], pods)]
        if self.prefers_tight_values:
            enough.sort(key=fitting.get)
        self.world.fired["within chooses"] += len(set(enough)) > 1
        return [node for node in nodes if enough and value(node) == enough[0]]

    def place_set(self, domain, index, model):
        pods, assignments, spread = self.demand.pod_sets[index], [], Counter()
        nodes = [node for node in domain if self.suits(node, pods, model)]
        nodes = self.one_value(nodes, pods) if pods.within else nodes
        for _ in range(pods.count):
            if not (ranked := self.best(nodes, pods)):
                return None
            node = min(ranked, key=lambda node: spread[self.nodes[node].labels.get(pods.spread_by)])
            if spread[self.nodes[node].labels.get(pods.spread_by)] == pods.spread_limit:
                self.world.fired["spread_limit refuses"] += 1
                return None
            self.world.fired["spread_by decides"] += node != ranked[0]
            spread[self.nodes[node].labels.get(pods.spread_by)] += 1
            assignments.append((node, index))
            self.take(assignments[-1:])
        return assignments

    def pack_greedily(self, domain, order, models):
        """Place one pod set after another. One that does not fit goes first next time."""
        for attempt in range(max(min(2 * len(order), 8), 1)):
            self.taken, assignments = Amounts(), []
            for index in order:
                if (more := self.place_set(domain, index, models[index])) is None:
                    break
                assignments += more
            else:
                self.world.fired["gang packs in another order"] += attempt > 0
                return assignments
            order = [index, *(other for other in order if other != index)]
        return None

    def may_add(self, assignments, node, index):
        """Tell whether a node can take one more pod of a set, given where the others are."""
        pods, labels = self.demand.pod_sets[index], self.nodes[node].labels
        others = [self.nodes[each].labels for each, other in assignments if other == index]
        beside = sum(each.get(pods.spread_by) == labels.get(pods.spread_by) for each in others)
        return (
            len(others) < pods.count
            and beside != pods.spread_limit
            and all(each.get(pods.within) == labels.get(pods.within) for each in others)
            and self.pods_that_fit(node, pods) > 0
        )

    def pack_by_search(self, domain, order, models):
        """Try every placement: node by node in order of rank, with the most pods of the first set first."""
        pod_sets, self.taken = self.demand.pod_sets, Amounts()
        takes = {
            node: [i for i in order if self.suits(node, pod_sets[i], models[i]) and self.may_add([], node, i)]
            for node in domain
        }
        if not all(self.is_enough([n for n in domain if i in takes[n]], pod_sets[i]) for i in order):
            return None
        nodes = sorted(filter(takes.get, domain), key=lambda node: self.rank(node, pod_sets[takes[node][0]]))

        def extend(assignments, places):
            if len(assignments) == self.demand.pod_count:
                return assignments
            for at, place in enumerate(places):
                if self.may_add(assignments, *place):
                    self.take([place])
                    if found := extend([*assignments, place], places[at:]):
                        return found
                    self.take([place], -1)
            return None

        found = extend([], [(node, index) for node in nodes for index in takes[node]])
        self.world.fired["the search places a gang"] += found is not None
        return found

    def domains(self, order, models):
        """Return the sets of nodes that the whole demand may use, the best for its first pod set first."""
        if not (self.demand.within and order):
            return [list(self.nodes)]
        pods, by_value = self.demand.pod_sets[order[0]], {}
        for node, nodes in self.nodes.items():
            by_value.setdefault(nodes.labels.get(self.demand.within), []).append(node)
        ranked = self.best([node for node in self.nodes if self.suits(node, pods, models[order[0]])], pods)

        def rank(domain):
            nodes = [node for node in ranked if node in domain]
            if self.prefers_tight_values:
                return sum(self.pods_that_fit(node, pods) for node in nodes)
            return ranked.index(nodes[0])

        domains = [domain for domain in by_value.values() if set(domain) & set(ranked)]
        self.world.fired["a demand's within chooses"] += len(domains) > 1
        return sorted(domains, key=rank)

    def pack(self, gpu_order, models):
        """Return each pod's node and pod set, or None."""
        pod_sets = self.demand.pod_sets
        order = [*gpu_order, *(i for i, pods in enumerate(pod_sets) if pods.count and not gpus_of(pods))]
        domains = self.domains(order, models)
        for method in (self.pack_greedily, self.pack_by_search)[: 1 + (len(order) > 1)]:
            for domain in domains:
                if (assignments := method(domain, order, models)) is not None:
                    return sorted(assignments, key=lambda assignment: assignment[1])
        return None


class ClosestPacker(Packer):
    """Prefers the node that now lacks the smallest fraction of the next pod's request."""

    prefers_tight_values = False

    def rank(self, node, pods):
        available = self.world.available(self.cluster).less(self.taken).at_least_zero()
        lacking = [Fraction(n - available[on_node(node, name)], n) for name, n in pod_need(pods).items()]
        return (max([0, *lacking]),)


class LeastPacker(Packer):
    """Prefers the node that has the least of one resource, and never searches."""

    def __init__(self, world, cluster, demand, capacities, kind, resource):
        super().__init__(world, cluster, demand, capacities, kind)
        self.resource = resource

    def rank(self, node, pods):
        key = on_node(node, self.resource)
        return (self.capacities[0][key] - self.taken[key],)

    def pack_by_search(self, domain, order, models):
        return None
