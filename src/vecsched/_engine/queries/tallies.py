"""Builds `Usage` and `Stats` from the engine's counts. A name must be of something that exists."""

from collections.abc import Mapping, Sequence
from typing import Final

import attrs

from vecsched._core import Engine
from vecsched._engine import cold
from vecsched._engine.arrays.axes import FIXED_AXES, GPU, SLOTS, named_in
from vecsched._engine.arrays.layout import Layout, Matrix
from vecsched.model import Queue, Resources, Tenant
from vecsched.model.accelerators import allows
from vecsched.model.names import FrozenMap
from vecsched.model.results import Usage
from vecsched.model.stats import Stats, Tally, summed
from vecsched.model.tenant_tree import ancestors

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


def _by_name(layout: Layout, amounts: Sequence[int], kind: str) -> FrozenMap[int]:
    named = zip(layout.axes, amounts, strict=False)
    return FrozenMap({name: amount for (each, name), amount in named if each == kind and amount})


def _resources(fixed: Sequence[int | None], custom: Mapping[str, int]) -> Resources:
    # A sum may pass the limit on one quantity, so it does not go through the checks.
    resources = object.__new__(Resources)
    cpu, memory, disk, gpus = fixed
    resources.__attrs_init__(cpu, memory, disk, gpus, (), custom)
    return resources


def usage_from(layout: Layout, used: Matrix, pending: int, in_flight: int, state: str) -> Usage:
    amounts = used.tolist()
    return Usage(
        pending=pending,
        in_flight=in_flight,
        resources=_resources(amounts[:SLOTS], _by_name(layout, amounts, "custom")),
        accelerators=_by_name(layout, amounts, "model"),
        state=state,
    )


def _borrowed(usage: Usage, guaranteed: Resources | None) -> tuple[Resources, Mapping[str, int]]:
    """Return the use beyond a guarantee, and its GPUs by model. The most used models count as guaranteed."""
    if guaranteed is None or not named_in(guaranteed):
        return usage.resources, usage.accelerators
    used = named_in(usage.resources)
    beyond = {key: max(used.get(key, 0) - amount, 0) for key, amount in named_in(guaranteed).items()}
    models, left = {}, guaranteed.gpus or 0
    for model, count in sorted(usage.accelerators.items(), key=lambda item: (-item[1], item[0])):
        covered = min(count, left) if not guaranteed.gpu_models or allows(guaranteed.gpu_models, model) else 0
        models[model], left = count - covered, left - covered
    fixed = [*(beyond.get(key) for key in FIXED_AXES[:GPU]), sum(models.values())]
    custom = FrozenMap(
        {name: amount for (kind, name), amount in beyond.items() if kind == "custom" and amount}
    )
    return _resources(fixed, custom), FrozenMap({model: count for model, count in models.items() if count})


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
    queue = engine._layout.queues[name]
    return _quota_usage(engine, queue, queue.tenant, engine._layout.queue_rows[name], facts.pending, state)


def tenant_usage(engine: Engine, name: str) -> Usage:
    tenant, row = engine._layout.tenants[name], engine._layout.tenant_rows[name]
    return _quota_usage(engine, tenant, tenant.parent, row, cold.pending_under(engine, name), "active")


def _quota_usage(
    engine: Engine, owner: Queue | Tenant, parent: str | None, row: int, pending: int, state: str
) -> Usage:
    share, layout = cold.share_of(engine, row), engine._layout
    used = layout.quota[row] - layout.quota_remaining[row]
    usage = usage_from(layout, used, pending, int(used[SLOTS]), state)
    borrowed, models = _borrowed(usage, owner.guaranteed)
    return attrs.evolve(
        usage,
        parent=parent,
        guaranteed=owner.guaranteed,
        borrowed=borrowed,
        borrowed_accelerators=models,
        share=share,
    )


def queue_tally(engine: Engine, name: str) -> Tally:
    """Return one queue's part of `Scheduler.stats`, without the cost of the others."""
    facts, head = cold.queue_facts(engine, name), cold.head_of(engine, name)
    gangs = int(head is not None and head.pods > 1)
    waits = cold.queue_waits(engine, name)
    return Tally(
        facts.counters,
        facts.pending,
        facts.in_flight,
        waits,
        blocked_gangs=gangs,
        usage=queue_usage(engine, name),
    )


def cluster_tally(engine: Engine, name: str) -> Tally:
    """Return one cluster's part of `Scheduler.stats`, without the cost of the others."""
    facts, (scattered, idle) = cold.cluster_facts(engine, name), cold.node_counts(engine, name)
    pending, waits = cold.pending_for_cluster(engine, name), cold.cluster_waits(engine, name)
    return Tally(facts.counters, pending, facts.in_flight, waits, fragmentation=scattered, idle_nodes=idle)


def _tenant_tallies(engine: Engine, queues: Mapping[str, Tally]) -> dict[str, Tally]:
    layout = engine._layout
    under: dict[str, list[Tally]] = {name: [] for name in layout.tenants}
    for name, queue in layout.queues.items():
        for tenant in ancestors(queue.tenant, layout.tenants):
            under[tenant.name].append(queues[name])
    return {
        name: attrs.evolve(summed(each), usage=tenant_usage(engine, name)) for name, each in under.items()
    }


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
        tenants=_tenant_tallies(engine, queues),
        fragmentation=sum(tally.fragmentation for tally in clusters.values()),
        idle_nodes=sum(tally.idle_nodes for tally in clusters.values()),
        blocked_gangs=whole.blocked_gangs,
    )
