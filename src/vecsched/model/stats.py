"""The scheduler's counters and wait histograms, as values."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import attrs

from vecsched.model.as_dict import AsDict
from vecsched.model.results import Reason, Usage


@attrs.frozen
class Waits(AsDict):
    """Waits of one reason.

    `began` counts the actions that a tick first refused for it. The rest is of placed actions whose last
    recorded reason it was: `buckets` maps a bound in seconds to how many waited no longer than that.
    """

    began: int
    count: int
    total_seconds: float
    buckets: Mapping[float, int]


@attrs.frozen
class Tally(AsDict):
    """Counters that only grow, what is there now, and waits by reason.

    Of tracked nodes in service, `idle_nodes` counts those that nothing uses, and `fragmentation` the free
    GPUs of those whose GPUs are partly used. `blocked_gangs` counts the queues whose head has several pods.
    A queue's or a tenant's has its `usage`, whose `parent` makes them a tree.
    """

    counters: Mapping[str, int]
    pending: int
    in_flight: int
    waits: Mapping[Reason, Waits]
    fragmentation: int = attrs.field(default=0, kw_only=True)
    idle_nodes: int = attrs.field(default=0, kw_only=True)
    blocked_gangs: int = attrs.field(default=0, kw_only=True)
    usage: Usage | None = attrs.field(default=None, kw_only=True, eq=False)


@attrs.frozen
class Stats(Tally):
    """A `Tally` of the whole scheduler, with one for each queue, each cluster and each tenant's subtree."""

    queues: Mapping[str, Tally]
    clusters: Mapping[str, Tally]
    tenants: Mapping[str, Tally] = attrs.field(factory=dict, kw_only=True)


def waits_from(began: int, counts: Sequence[int], seconds: float, tops: Sequence[float]) -> Waits:
    buckets, total = {}, 0
    for top, count in zip(tops, counts, strict=True):
        buckets[top] = total = total + count
    return Waits(began, total, seconds, buckets)


def summed(tallies: Iterable[Tally]) -> Tally:
    counters: Counter[str] = Counter()
    waits: dict[Reason, Waits] = {}
    gauges = dict.fromkeys(("fragmentation", "idle_nodes", "blocked_gangs"), 0)
    pending = in_flight = 0
    for tally in tallies:
        counters.update(tally.counters)
        pending += tally.pending
        in_flight += tally.in_flight
        gauges = {name: total + getattr(tally, name) for name, total in gauges.items()}
        for reason, more in tally.waits.items():
            waits[reason] = _added(waits[reason], more) if reason in waits else more
    return Tally(dict(counters), pending, in_flight, waits, usage=None, **gauges)


def _added(one: Waits, other: Waits) -> Waits:
    buckets = {top: count + other.buckets[top] for top, count in one.buckets.items()}
    return Waits(
        one.began + other.began, one.count + other.count, one.total_seconds + other.total_seconds, buckets
    )
