"""Read-only questions about the engine's state. A name must be of a queue, cluster or tenant that exists."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Final, NamedTuple

import attrs

from vecsched._engine import cold
from vecsched._engine.arrays import axes
from vecsched._engine.arrays.axes import FIXED_AXES, SLOTS, UNLIMITED, model_of
from vecsched._engine.queries.messages import limiting_tenant, wait_from
from vecsched._engine.queries.tallies import usage_from
from vecsched.model import Cluster, Resources
from vecsched.model.quota_warnings import quota_warnings
from vecsched.model.results import Reason, Usage, Wait
from vecsched.scheduler import Scheduler

# The service asks its questions on the thread that ticks. This many steps take about 7 ms.
MAX_STEPS: Final = 600_000


class Capacity(NamedTuple):
    """What a cluster offers in all. An amount is None if the cluster does not track it."""

    cpu_milli: int | None
    memory_bytes: int | None
    disk_bytes: int | None
    gpus: int | None
    accelerators: Mapping[str, int]
    custom: Mapping[str, int]


@attrs.frozen
class TenantWait(Wait):
    """A wait for the quota of `tenant`, which is above the action's queue."""

    tenant: str


def fleet_warnings(scheduler: Scheduler) -> list[str]:
    """Return every warning about the guarantees and quotas."""
    return quota_warnings(scheduler._layout.capacities, scheduler.queues.values(), scheduler.tenants)


def queue_warnings(scheduler: Scheduler, queue: str) -> list[str]:
    """Return the warnings about a queue, the tenants above it and the fleet as a whole."""
    return scheduler._quota_log.about_queue(scheduler.queues[queue])


def explain_within(scheduler: Scheduler, id: str, can_see: Callable[[str], bool]) -> Wait | None:
    """Explain a wait, but name no prerequisite and no party to an eviction whose queue fails `can_see`.

    The reason is exact. The start estimate is None if `MAX_STEPS` do not reach it, and may be a second old.
    """
    if (facts := cold.facts_of_action(scheduler, id, MAX_STEPS)) is None:
        return None
    if facts.evicted is not None and not can_see(facts.evicted.queue):
        facts.evicted = None
    stopping = {queue: ids for queue, ids in facts.stopping.items() if can_see(queue)}
    facts.stopping, facts.hides_stopping = stopping, len(stopping) < len(facts.stopping)
    shown = [other for other in facts.prerequisites if can_see(scheduler.status(other).queue)]
    is_all_hidden = facts.prerequisites and not shown
    facts.prerequisites = shown
    wait = wait_from(facts, scheduler._layout, partial(cold.match_pod_sets, scheduler))
    if (tenant := limiting_tenant(facts, scheduler._layout)) is not None:
        return TenantWait(**attrs.asdict(wait, recurse=False), tenant=tenant)
    return attrs.evolve(wait, message="waits for another tenant's action") if is_all_hidden else wait


def waiting_by_reason(
    scheduler: Scheduler, queue: str, max_classes: int, examples: dict[Reason, str] | None = None
) -> dict[Reason, int]:
    """Count a queue's pending actions by why they wait, over its first `max_classes` equivalence classes.

    The classes that `MAX_STEPS` do not reach are counted under the reasons that a tick last recorded.
    `examples` is given the id of one action for each reason that was worked out.
    """
    return cold.waiting_by_reason(scheduler, queue, max_classes, MAX_STEPS, examples)


def submitted_count(scheduler: Scheduler, queue: str) -> int:
    """Return how many actions a queue has accepted since the scheduler was made or restored."""
    return cold.queue_facts(scheduler, queue).counters["submitted"]


def queue_gpus_by_model(scheduler: Scheduler, queue: str) -> dict[str, int]:
    """Return the GPUs that a queue uses of each model or family that any quota or guarantee names."""
    return _gpus_by_model(scheduler, scheduler._layout.queue_rows[queue])


def tenant_gpus_by_model(scheduler: Scheduler, tenant: str) -> dict[str, int]:
    """Return the GPUs that a tenant uses of each model or family that any quota or guarantee names."""
    return _gpus_by_model(scheduler, scheduler._layout.tenant_rows[tenant])


def _gpus_by_model(scheduler: Scheduler, row: int) -> dict[str, int]:
    layout = scheduler._layout
    used = layout.quota[row] - layout.quota_remaining[row]
    return {
        model: int(used[axis]) for (kind, model), axis in layout.axis.items() if kind == "cap" and used[axis]
    }


def capacity_of(scheduler: Scheduler, cluster: str) -> Capacity | None:
    """Return a cluster's capacity before external usage is taken off, or None if it is unknown."""
    amounts = scheduler._layout.capacities[cluster]
    return None if amounts is None else as_capacity(amounts)


def capacity_if_set(cluster: Cluster) -> Capacity | None:
    """Return what `capacity_of` would for a cluster that no scheduler has."""
    amounts = axes.capacity_of(cluster)
    return None if amounts is None else as_capacity(amounts)


def as_capacity(amounts: Mapping[axes.Key, int]) -> Capacity:
    sizes = (amounts.get(key, 0) for key in FIXED_AXES[:SLOTS])
    cpu, memory, disk, gpus = (None if size >= UNLIMITED else size for size in sizes)
    accelerators = {name: size for (kind, name), size in amounts.items() if kind == "model"}
    custom = {name: size for (kind, name), size in amounts.items() if kind == "custom"}
    return Capacity(cpu, memory, disk, gpus, accelerators, custom)


def external_usage(scheduler: Scheduler, cluster: str) -> Usage:
    """Return the total that others' work uses of a cluster. Only the amounts in the result mean anything."""
    layout = scheduler._layout
    return usage_from(layout, layout.external[layout.cluster_rows[cluster]], 0, 0, "")


def external_parts(scheduler: Scheduler, cluster: str) -> tuple[Resources, ...]:
    """Return what `set_external_usage` was last given for a cluster as a whole."""
    return tuple(scheduler._layout.externals.get(cluster, ()))


def node_external_usage(scheduler: Scheduler, cluster: str, node: str) -> Resources | None:
    """Return what `set_external_usage` was last given for a tracked node."""
    return scheduler._layout.node_externals.get(cluster, {}).get(node)


def gpu_model_of(node: Resources) -> str | None:
    """Return the model under which the engine counts a node's GPUs, or None if it has none."""
    return model_of(node)
