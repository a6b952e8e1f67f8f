"""Named quantities: `cpu`, `memory`, `disk`, `gpu`, `custom:NAME`, `model:NAME`, `slot` and so on."""

PLENTY = 2**62


class Amounts(dict):
    """Quantities by name, with `rest` of whatever is not named."""

    def __init__(self, named=(), rest=0):
        super().__init__(named)
        self.rest = rest

    def __missing__(self, name):
        return self.rest

    def less(self, other):
        return Amounts({**self, **{name: self[name] - other[name] for name in other}}, self.rest)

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
    return Amounts({**asked(demand.total), **gpus})
