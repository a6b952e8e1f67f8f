"""Named quantities: `cpu`, `memory`, `disk`, `gpu`, `custom:NAME`, `model:NAME`, `slot` and so on.

What one tracked node has of a resource is named by `on_node`.
"""

from typing import NamedTuple

PLENTY = 2**62


class Scene(NamedTuple):
    """Which state of the fleet an amount of available capacity describes.

    `built` is the fleet with nothing running and every node in service. `empty` is the same with only the
    nodes that are in service now. `later` is the fleet once the consumers in `gone` have ended, and `now`
    is the fleet as it is.
    """

    kind: str
    gone: tuple = ()


class Way(tuple):
    """One way to place a demand: a GPU model, or None, for each pod set.

    On a cluster that tracks nodes, `assignments` also gives each pod's node and the index of its pod set.
    """

    def __new__(cls, models, assignments=()):
        way = super().__new__(cls, models)
        way.assignments = tuple(assignments)
        return way


def assignments_of(models):
    """Return the pod assignments of a `Way`. A plain tuple of models has none."""
    return getattr(models, "assignments", ())


def on_node(node, name):
    """Return the name of one tracked node's amount of a resource."""
    return f"@{node} {name}"


def node_and_name(key):
    """Undo `on_node`. The node is None for one of a cluster's totals."""
    return tuple(key[1:].split(" ")) if key.startswith("@") else (None, key)


class Amounts(dict):
    """Quantities by name. A name that is missing has the quantity `rest`."""

    def __init__(self, named=(), rest=0, scene=None):
        super().__init__(named)
        self.rest, self.scene = rest, scene

    def __missing__(self, name):
        return self.rest

    def less(self, other):
        return Amounts({**self, **{name: self[name] - other[name] for name in other}}, self.rest, self.scene)

    def at_least_zero(self):
        return Amounts({name: max(amount, 0) for name, amount in self.items()}, self.rest)

    def lacks(self, need):
        """Return the names of which `need` asks for more than there is. A need of 0 is always met."""
        return {name for name, amount in need.items() if amount > 0 and amount > self[name]}

    def covers(self, need):
        return not self.lacks(need)


def total(parts):
    summed = Amounts()
    for part in parts:
        for name, amount in part.items():
            summed[name] += amount
    return summed


def least(parts):
    """Return the smallest amount of each name among `parts`."""
    parts = list(parts)
    names = set().union(*parts)
    return Amounts({name: min(part[name] for part in parts) for name in names}, min(p.rest for p in parts))


def stated(resources):
    """The amounts that a `Resources` sets, without its GPU models."""
    if resources is None:
        return {}
    named = {
        "cpu": resources.cpu_milli,
        "memory": resources.memory_bytes,
        "disk": resources.disk_bytes,
        "gpu": resources.gpus,
        **{f"custom:{name}": amount for name, amount in resources.custom.items()},
    }
    return {name: amount for name, amount in named.items() if amount is not None}


def asked(resources):
    """Return the amounts that a `Resources` sets to more than 0."""
    return {name: amount for name, amount in stated(resources).items() if amount}


def pod_need(pods):
    """Return what one pod takes of its node. That includes a slot, which only a node's own worker limits."""
    return {**asked(pods.resources), "slot": 1}


def gpus_of(pods):
    return pods.count * (pods.resources.gpus or 0)


def by_model(demand, models):
    """The GPUs of each model that `demand` takes, given one model (or None) a pod set."""
    return total({model: gpus_of(pods)} for pods, model in zip(demand.pod_sets, models, strict=True) if model)


def charge(demand, models):
    """Return what a placed demand takes from its cluster and its nodes, not counting a worker slot."""
    gpus = {f"model:{model}": count for model, count in by_model(demand, models).items()}
    return Amounts({**asked(demand.total), **gpus, **on_nodes(demand, assignments_of(models))})


def on_nodes(demand, assignments):
    return total(
        {on_node(node, name): amount for name, amount in pod_need(demand.pod_sets[index]).items()}
        for node, index in assignments
    )
