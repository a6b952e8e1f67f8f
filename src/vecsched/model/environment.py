"""A warm pool: replicas that stay up between the actions that run in them."""

import hashlib
from datetime import timedelta
from functools import partial
from typing import Any

import attrs

from vecsched.model.demand import Demand
from vecsched.model.errors import InvalidInput, inside, quote, store_field
from vecsched.model.limits import MAX_PODS
from vecsched.model.names import parse_flag, parse_name
from vecsched.model.quantities import parse_count, parse_duration


@attrs.frozen(init=False, eq=False, getstate_setstate=False)
class Environment:
    """A warm pool: replicas that stay up between actions, so that the actions skip start-up.

    `demand` is that of one replica, which runs `concurrency` actions at once. `replicas` is a count or (min,
    max). A pool is released once it has been idle for `idle_ttl`. With `shrink`, so is each replica above the
    minimum. `identity` is a hash of the fields that is the same in every process.
    """

    name: str
    demand: Demand
    replicas: tuple[int, int]
    concurrency: int
    idle_ttl: float
    version: str
    shrink: bool
    identity: str = attrs.field(init=False, repr=False)
    _gang: Demand = attrs.field(init=False, repr=False)  # what starts a pool

    def __init__(
        self,
        name: str,
        demand: Demand,
        *,
        replicas: int | tuple[int, int] = 1,
        concurrency: int = 1,
        idle_ttl: float | timedelta | str = 30,
        version: str = "",
        shrink: bool = False,
    ) -> None:
        store = partial(store_field, self, "environment", name)
        store("name", name, lambda value, _: parse_name(value, "an environment's name"))
        store("demand", demand, _demand)
        store("replicas", replicas, _replicas)
        store("concurrency", concurrency, lambda value, what: parse_count(value, what, 2**31 - 1, 1))
        store("idle_ttl", idle_ttl, parse_duration)
        store(
            "version",
            version,
            lambda value, what: "" if isinstance(value, str) and not value else parse_name(value, what),
        )
        store("shrink", shrink, parse_flag)
        with inside("replicas", owner=f"environment {quote(name)}"):
            first = max(self.replicas[0], 1)
            pod_sets = (attrs.evolve(pods, count=pods.count * first) for pods in demand.pod_sets)
            gang = Demand(*pod_sets, within=demand.within)
        object.__setattr__(self, "_gang", gang)
        object.__setattr__(self, "identity", _identity(self))

    def __eq__(self, other: object) -> bool:
        return self.identity == other.identity if isinstance(other, Environment) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.identity)

    def __reduce__(self) -> tuple[Any, ...]:
        names = "replicas", "concurrency", "idle_ttl", "version", "shrink"
        options = {name: getattr(self, name) for name in names}
        return partial(Environment, **options), (self.name, self.demand)


def _demand(value: object, what: str) -> Demand:
    if not isinstance(value, Demand):
        raise InvalidInput(f"{what} must be a Demand, such as Demand.pods(1, cpu=2), not {quote(value)}.")
    return value


def _replicas(value: object, what: str) -> tuple[int, int]:
    pair = value if isinstance(value, (tuple, list)) else (value, value)
    if len(pair) != 2:
        raise InvalidInput(f"{what} {quote(value)} is not a count or a pair. Write 4, or (min, max).")
    least, most = parse_count(pair[0], what, MAX_PODS), parse_count(pair[1], what, MAX_PODS, 1)
    if least > most:
        raise InvalidInput(f"{what} has a minimum of {least:,} above its maximum of {most:,}. Swap them.")
    return least, most


def _identity(environment: Environment) -> str:
    # Stored pools are found by this, so a new field may enter only where it is set.
    fields: list[object] = [environment.name, environment.version, environment.replicas]
    fields += environment.concurrency, environment.idle_ttl
    for pods in environment.demand.pod_sets:
        each = pods.resources
        fields += pods.count, pods.name, sorted(pods.selector.items()), sorted(each.custom.items())
        fields += each.cpu_milli, each.memory_bytes, each.disk_bytes, each.gpus, each.gpu_models
        if pods.spread_by or pods.within:
            fields.append({"spread_by": pods.spread_by, "within": pods.within})
        if pods.spread_limit or pods.tolerates:
            fields.append({"spread_limit": pods.spread_limit, "tolerates": pods.tolerates})
    if environment.demand.within:
        fields.append({"all_within": environment.demand.within})
    if environment.shrink:
        fields.append({"shrink": True})
    return hashlib.sha256(ascii(fields).encode()).hexdigest()[:32]
