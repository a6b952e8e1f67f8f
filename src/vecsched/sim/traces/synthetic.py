"""A synthetic week on three GPU clusters. The same seed gives the same week."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator

import attrs

from vecsched.config import Fleet
from vecsched.model.cluster import Cluster, NodeGroup
from vecsched.model.demand import Demand
from vecsched.model.queue import Queue
from vecsched.model.resources import Resources
from vecsched.sim.traces.trace import US_PER_SECOND, Trace, TraceBuilder

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_DAYS = 7
# People round a time limit up to one of a few habits.
_LIMITS = tuple(round(hours * _HOUR) for hours in (0.25, 0.5, 1, 2, 4, 8, 12, 24, 48))
_BUSIEST_HOUR = 14
_WEEKEND_SHARE = 0.5


@attrs.frozen
class _Kind:
    """Jobs of one sort. A size is (pods, GPUs for each pod)."""

    name: str
    queue: str
    per_day: float
    median_seconds: float
    models: str
    sizes: tuple[tuple[int, int], ...]


_KINDS = (
    _Kind("pretrain", "research", 3, 4 * _HOUR, "H100", ((8, 8), (8, 8), (12, 8))),
    _Kind("finetune", "research", 60, 90 * _MINUTE, "H100|A100", ((1, 8), (1, 8), (2, 8), (4, 8))),
    _Kind("debug", "research", 300, 8 * _MINUTE, "H100|A100", ((1, 1), (1, 2), (1, 4), (1, 8))),
    _Kind("retrain", "prod", 12, _HOUR, "H100|A100", ((1, 8), (2, 8))),
    _Kind("eval", "prod", 120, 15 * _MINUTE, "A100|L40S", ((1, 1), (1, 2))),
    _Kind("sweep", "batch", 330, 50 * _MINUTE, "A100|L40S", ((1, 1), (1, 1), (1, 2), (1, 4))),
    _Kind("embed", "batch", 10, 90 * _MINUTE, "L40S", ((4, 4), (8, 4))),
)


def fleet() -> Fleet:
    """Return the three clusters, and the queues that share them."""

    def cluster(name: str, nodes: int, model: str, gpus: int) -> Cluster:
        node = Resources(cpu=12 * gpus, memory=f"{128 * gpus}Gi", gpu=f"{model}:{gpus}")
        return Cluster(name, [NodeGroup(model.lower(), nodes, node)], placement="nodes")

    return Fleet(
        clusters=(
            cluster("east", 16, "H100", 8),
            cluster("west", 12, "A100", 8),
            cluster("north", 12, "L40S", 4),
        ),
        queues=(Queue("prod", priority="high"), Queue("research"), Queue("batch")),
    )


def week(seed: int) -> Trace:
    """Return a week of jobs that begins on Monday at midnight."""
    rng = random.Random(seed)
    builder = TraceBuilder("synthetic week")
    for kind in _KINDS:
        for number, submit in enumerate(_arrivals(rng, kind.per_day), 1):
            pods, gpus = rng.choice(kind.sizes)
            demand = Demand.pods(pods, cpu=8 * gpus, memory=f"{64 * gpus}Gi", gpu=f"{kind.models}:{gpus}")
            runtime = min(math.ceil(kind.median_seconds * rng.lognormvariate(0, 0.7)), _LIMITS[-1])
            guess = runtime * rng.uniform(1, 2)
            limit = next((limit for limit in _LIMITS if limit >= guess), _LIMITS[-1])
            submit_us, runtime_us, limit_us = (
                seconds * US_PER_SECOND for seconds in (submit, runtime, limit)
            )
            id = f"{kind.name}-{number}"
            builder.add(
                number, id, submit_us, runtime_us, limit_us, builder.intern(demand), kind.name, kind.queue
            )
    return builder.build()


def _arrivals(rng: random.Random, per_day: float) -> Iterator[int]:
    """Yield random times, `per_day` on a weekday, most in the afternoon, by thinning a steady stream."""
    peak = 1.6
    time = 0.0
    while (time := time + rng.expovariate(peak * per_day / _DAY)) < _DAYS * _DAY:
        rate = 1 + (peak - 1) * math.cos(2 * math.pi * (time - _BUSIEST_HOUR * _HOUR) / _DAY)
        if rng.random() * peak < rate * (_WEEKEND_SHARE if time >= 5 * _DAY else 1):
            yield int(time)
