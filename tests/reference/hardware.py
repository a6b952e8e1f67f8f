"""What a cluster has, and which pods fit its nodes. Nothing here depends on what is running."""

import copy
from typing import NamedTuple

from reference.amounts import PLENTY, Amounts, asked, on_node, stated, total
from vecsched.model.accelerators import allows
from vecsched.model.taints import ACCELERATOR_TAINTS

UNTRACKED = {"cpu": PLENTY, "memory": PLENTY, "disk": PLENTY}


class Nodes(NamedTuple):
    count: int
    each: Amounts
    model: str | None
    labels: dict
    taints: tuple
    kinds: frozenset | None = None  # Of work, that their workers run.


def model_of(resources):
    """The model of a node's GPUs."""
    return (resources.gpu_models or ("NVIDIA",))[0] if resources.gpus else None


def named_models(pods):
    return pods.resources.gpu_models or ("NVIDIA",)


def tolerates(pods, taint):
    """A toleration without a value stands for every value, and a taint without one has the empty value."""
    key, _, value = taint.partition("=")
    if pods.resources.gpus and key in ACCELERATOR_TAINTS:
        return True
    parts = (toleration.partition("=") for toleration in pods.tolerates)
    return any(own_key == key and (not equals or own_value == value) for own_key, equals, own_value in parts)


def runs(kinds, kind):
    """None stands for every kind among `kinds`, and as `kind` for work that any worker runs."""
    return kinds is None or kind is None or (f"!{kind}" not in kinds if "*" in kinds else kind in kinds)


class Hardware:
    """`kinds` is what the workers run, except on the tracked nodes in `by_node`."""

    def __init__(self, cluster, kinds=None, by_node=None):
        self.kinds, self.by_node = kinds, by_node or {}
        self.kind = None  # In a copy from `running`, the only kind of work that is asked about.
        self.cluster, self.labels = cluster, dict(cluster.labels)
        self.tracks = cluster.placement == "nodes"
        self.unknown = not cluster.nodes and cluster.capacity is None and not self.tracks
        groups = [(group.count, group.resources, group.labels, group.taints) for group in cluster.nodes]
        if not groups and not self.unknown and not self.tracks:
            groups = [(1, cluster.capacity, {}, ())]
        self.nodes = [
            Nodes(
                count,
                Amounts({**UNTRACKED, **stated(each)}),
                model_of(each),
                self.labels | dict(labels),
                taints,
                kinds,
            )
            for count, each, labels, taints in groups
            if count
        ]
        self.capacity = Amounts(rest=PLENTY) if self.unknown else self._capacity(cluster.capacity)
        self.awaits_nodes = self.tracks and not self.nodes
        self._together = {}
        groups = [group for group in cluster.nodes if group.count] if self.tracks else []
        self.tracked = {
            name: nodes._replace(count=1, kinds=self.by_node.get(name, kinds))
            for group, nodes in zip(groups, self.nodes, strict=False)
            for name in group.node_names or [f"{group.name}-{i}" for i in range(group.count)]
        }
        self.nodes = list(self.tracked.values()) if self.tracks else self.nodes
        self.on_nodes = {
            on_node(node, name): n for node, nodes in self.tracked.items() for name, n in nodes.each.items()
        }

    def _capacity(self, limit):
        sums = total({name: n.count * amount for name, amount in n.each.items()} for n in self.nodes)
        for nodes in self.nodes:
            if nodes.model:
                sums[f"model:{nodes.model}"] += nodes.count * nodes.each["gpu"]
        limits = stated(limit)
        if limit is not None and limit.gpu_models:
            named = {f"model:{n.model}" for n in self.nodes if n.model and allows(limit.gpu_models, n.model)}
            limits |= dict.fromkeys(named, limit.gpus)
            limits["gpu"] += sums["gpu"] - sum(sums[model] for model in named)
        return Amounts({name: min(amount, limits.get(name, PLENTY)) for name, amount in sums.items()})

    def running(self, kind):
        """Return this hardware as work of one kind sees it."""
        hardware = copy.copy(self)
        hardware.kind = kind
        return hardware

    def runs_anywhere(self, kind):
        return any(runs(kinds, kind) for kinds in [nodes.kinds for nodes in self.nodes] or [self.kinds])

    def runs_on(self, node, kind):
        return node in self.tracked and runs(self.tracked[node].kinds, kind)

    def carrying(self, pods):
        """Return the node groups whose labels match the pod set's selector, and whose taints it tolerates."""
        selected = [nodes for nodes in self.nodes if pods.selector.items() <= nodes.labels.items()]
        selected = [nodes for nodes in selected if runs(nodes.kinds, self.kind)]
        return [nodes for nodes in selected if all(tolerates(pods, taint) for taint in nodes.taints)]

    def has_labels(self, pods):
        if pods.count == 0 or not (pods.selector or self.nodes):
            return True
        if self.unknown:
            return all(self.labels.get(key, value) == value for key, value in pods.selector.items())
        return bool(self.carrying(pods))

    def models(self, pods):
        """The models that the pod set allows here, in the order of the node groups."""
        if self.unknown:
            return list(named_models(pods))
        present = dict.fromkeys(nodes.model for nodes in self.nodes if nodes.model)
        return [model for model in present if allows(pods.resources.gpu_models, model)]

    def has_nodes_for(self, pods, model):
        """Whether the pod set, alone, fits the empty cluster node by node."""
        if self.unknown:
            return self.has_labels(pods)
        need = asked(pods.resources)
        fitting = 0
        for nodes in self.carrying(pods):
            if model in (None, nodes.model):
                fitting += nodes.count * min(
                    (nodes.each[name] // need[name] for name in need), default=PLENTY
                )
        return fitting >= pods.count

    def has_nodes_for_all(self, demand, models):
        """Whether pod sets fit the empty cluster together. Other rules cover one node, and tracked ones."""
        pod_sets = [(pods, model) for pods, model in zip(demand.pod_sets, models, strict=True) if pods.count]
        nodes = [group for group in self.nodes for _ in range(group.count)]
        if self.tracks or len(nodes) < 2 or len(pod_sets) < 2:
            return True
        each_pod = [(pods, model) for pods, model in pod_sets for _ in range(pods.count)]

        def place(at, free, first):
            if at == len(each_pod):
                return True
            pods, model = each_pod[at]
            need = asked(pods.resources)
            for i in range(first if at and each_pod[at - 1] == each_pod[at] else 0, len(nodes)):
                suits = nodes[i] in self.carrying(pods) and model in (None, nodes[i].model)
                if (
                    suits
                    and free[i].covers(need)
                    and place(at + 1, [*free[:i], free[i].less(need), *free[i + 1 :]], i)
                ):
                    return True
            return False

        if (demand, models) not in self._together:
            self._together[demand, models] = place(0, [group.each for group in nodes], 0)
        return self._together[demand, models]
