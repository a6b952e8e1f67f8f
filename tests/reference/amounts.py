"""Named quantities: `cpu`, `memory`, `disk`, `gpu`, `custom:NAME`, `model:NAME`, `slot` and so on.

What one tracked node has of a resource is named by `on_node`.
"""

from typing import NamedTuple

PLENTY = 2**62


class Scene(NamedTuple):
    """Which state of the fleet a room is of: `built`, `empty`, `later` (once `gone` have ended) or `now`."""

    kind: str
    gone: tuple = ()


class Way(tuple):
    """A model (or None) for each pod set, and in `spots` each pod's tracked node and pod set."""

    def __new__(cls, models, spots=()):
        way = super().__new__(cls, models)
        way.spots = tuple(spots)
        return way


def spots_of(models):
    return getattr(models, "spots", ())


def on_node(node, name):
    return f"@{node} {name}"


def node_and_name(key):
    """Undo `on_node`. The node is None for one of a cluster's totals."""
    return tuple(key[1:].split(" ")) if key.startswith("@") else (None, key)


class Amounts(dict):
    """Quantities by name, with `rest` of whatever is not named."""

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
        """The names of which there is too little. What is not asked for is never checked."""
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
    """The smallest of each amount."""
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
    return {name: amount for name, amount in stated(resources).items() if amount}


def gpus_of(pods):
    return pods.count * (pods.resources.gpus or 0)


def by_model(demand, models):
    """The GPUs of each model that `demand` takes, given one model (or None) a pod set."""
    return total({model: gpus_of(pods)} for pods, model in zip(demand.pod_sets, models, strict=True) if model)


def charge(demand, models):
    """What a placed demand takes from its cluster, worker slots aside."""
    gpus = {f"model:{model}": count for model, count in by_model(demand, models).items()}
    return Amounts({**asked(demand.total), **gpus, **on_nodes(demand, spots_of(models))})


def on_nodes(demand, spots):
    return total(
        {on_node(node, name): amount for name, amount in asked(demand.pod_sets[index].resources).items()}
        for node, index in spots
    )
