"""Builds `Usage` and `Stats` from the engine's counts. A name must be of something that exists."""

from collections.abc import Iterable
from typing import Final

from vecsched._core import Engine
from vecsched._engine import cold
from vecsched._engine.arrays.axes import SLOTS
from vecsched._engine.arrays.layout import Layout, Matrix
from vecsched.model import Resources
from vecsched.model.names import FrozenMap
from vecsched.model.results import Usage
from vecsched.model.stats import Stats, Tally, summed

_QUEUE_COUNTERS: Final = (
    "submitted",
    "rejected",
    "placed",
    "released",
    "succeeded",
    "failed",
    "cancelled",
    "timed_out",
    "preempted",
)
ADMISSIONS: Final = ("unknown_admissions", "shadow_admissions")
NOTHING_COUNTED: Final = Tally(dict.fromkeys((*_QUEUE_COUNTERS, *ADMISSIONS), 0), 0, 0, {})


def usage_from(layout: Layout, used: Matrix, pending: int, in_flight: int, state: str) -> Usage:
    named = list(zip(layout.axes, used.tolist(), strict=False))
    custom, models = (
        FrozenMap({name: amount for (kind, name), amount in named if kind == wanted and amount})
        for wanted in ("custom", "model")
    )
    # A sum may pass the limit on one quantity, so it does not go through the checks.
    cpu, memory, disk, gpus = used[:SLOTS].tolist()
    resources = object.__new__(Resources)
    resources.__attrs_init__(cpu, memory, disk, gpus, (), custom)
    return Usage(pending=pending, in_flight=in_flight, resources=resources, accelerators=models, state=state)


def cluster_usage(engine: Engine, name: str) -> Usage:
    layout, facts = engine._layout, cold.cluster_facts(engine, name)
    row = layout.cluster_rows[name]
    used = layout.capacity[row] - layout.external[row] - layout.available[row]
    state = "healthy" if facts.healthy else "unhealthy"
    return usage_from(layout, used, cold.pending_for_cluster(engine, name), facts.in_flight, state)


def queue_usage(engine: Engine, name: str) -> Usage:
    facts, state = cold.queue_facts(engine, name), "active"
    if facts.draining:
        state = "draining" if facts.pending or facts.runs else "drained"
    return _quota_usage(engine._layout, engine._layout.queue_rows[name], facts.pending, state)


def tenant_usage(engine: Engine, name: str, queues: Iterable[str]) -> Usage:
    pending = sum(cold.queue_facts(engine, queue).pending for queue in queues)
    return _quota_usage(engine._layout, engine._layout.tenant_rows[name], pending, "active")


def _quota_usage(layout: Layout, row: int, pending: int, state: str) -> Usage:
    used = layout.quota[row] - layout.quota_remaining[row]
    return usage_from(layout, used, pending, int(used[SLOTS]), state)


def queue_tally(engine: Engine, name: str) -> Tally:
    """Return one queue's part of `Scheduler.stats`, without the cost of the others."""
    facts, head = cold.queue_facts(engine, name), cold.head_of(engine, name)
    gangs = int(head is not None and head.pods > 1)
    waits = cold.queue_waits(engine, name)
    return Tally(facts.counters, facts.pending, facts.in_flight, waits, blocked_gangs=gangs)


def cluster_tally(engine: Engine, name: str) -> Tally:
    """Return one cluster's part of `Scheduler.stats`, without the cost of the others."""
    facts, (scattered, idle) = cold.cluster_facts(engine, name), cold.node_counts(engine, name)
    pending, waits = cold.pending_for_cluster(engine, name), cold.cluster_waits(engine, name)
    return Tally(facts.counters, pending, facts.in_flight, waits, fragmentation=scattered, idle_nodes=idle)


def stats_of(engine: Engine, retired: Tally) -> Stats:
    """Sum up every queue and cluster, and what `retired` counts for those that have been removed."""
    queues = {name: queue_tally(engine, name) for name in engine._layout.queues}
    clusters = {name: cluster_tally(engine, name) for name in engine._layout.clusters}
    whole = summed([retired, *queues.values()])
    ticks, unknown_queue_rejections = cold.engine_counters(engine)
    counters = {"ticks": ticks, **whole.counters}
    counters["rejected"] += unknown_queue_rejections
    for counter in ADMISSIONS:
        counters[counter] += sum(tally.counters[counter] for tally in clusters.values())
    return Stats(
        counters,
        whole.pending,
        whole.in_flight,
        whole.waits,
        queues,
        clusters,
        fragmentation=sum(tally.fragmentation for tally in clusters.values()),
        idle_nodes=sum(tally.idle_nodes for tally in clusters.values()),
        blocked_gangs=whole.blocked_gangs,
    )
