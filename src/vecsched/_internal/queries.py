"""Read-only questions about the engine's state. A name must be of a queue, cluster or tenant that exists."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from vecsched._engine.axes import BASE, COUNT, UNLIMITED, model_of
from vecsched.model import Resources
from vecsched.model.results import Reason, Usage
from vecsched.model.stats import Tally
from vecsched.scheduler import Scheduler


class KnownAction(NamedTuple):
    """An action that the engine has not forgotten. `data` is what was submitted with it."""

    queue: str
    data: Any


class Head(NamedTuple):
    """The first action of a queue that could not start, and the time since when it has been the head."""

    action: str
    since: float
    pods: int


class TenantCounts(NamedTuple):
    """What a tenant's limits count. `largest_run` is None unless `max_actions_per_run` is set."""

    runs: int
    actions: int
    largest_run: int | None


class Capacity(NamedTuple):
    """What a cluster offers in all. An amount is None if the cluster does not track it."""

    cpu_milli: int | None
    memory_bytes: int | None
    disk_bytes: int | None
    gpus: int | None
    accelerators: Mapping[str, int]
    custom: Mapping[str, int]


def known_actions(scheduler: Scheduler, ids: list[str]) -> dict[str, KnownAction]:
    """Look up many actions at once. Ids that the engine does not know are left out."""
    return {id: KnownAction(*found) for id, found in scheduler._known(ids).items()}


def head_of(scheduler: Scheduler, queue: str) -> Head | None:
    """Return a queue's head as of the last tick, if it has one."""
    found = scheduler._head(queue)
    return None if found is None else Head(*found)


def waiting_by_reason(scheduler: Scheduler, queue: str, max_classes: int) -> dict[Reason, int]:
    """Count a queue's pending actions by why they wait, over its oldest `max_classes` equivalence classes."""
    return scheduler._waiting(queue, max_classes)


def queue_tally(scheduler: Scheduler, queue: str) -> Tally:
    """Return one queue's part of `Scheduler.stats`, without the cost of the others."""
    return scheduler._queue_tally(queue)


def cluster_tally(scheduler: Scheduler, cluster: str) -> Tally:
    """Return one cluster's part of `Scheduler.stats`, without the cost of the others."""
    return scheduler._cluster_tally(cluster)


def submitted_count(scheduler: Scheduler, queue: str) -> int:
    """Return how many actions a queue has accepted since the scheduler was made or restored."""
    return scheduler._queue_counts(queue)["submitted"]


def tenant_counts(scheduler: Scheduler, tenant: str) -> TenantCounts:
    """Count a tenant's runs and unfinished actions. Finding the largest run takes a walk over every run."""
    counts = scheduler._tenant_counts(tenant)
    return TenantCounts(counts["runs"] or 0, counts["actions"] or 0, counts["largest_run"])


def queue_gpus_by_model(scheduler: Scheduler, queue: str) -> dict[str, int]:
    """Return the GPUs that a queue uses of each model or family that any quota or guarantee names."""
    return _gpus_by_model(scheduler, scheduler._layout.queue_rows[queue])


def tenant_gpus_by_model(scheduler: Scheduler, tenant: str) -> dict[str, int]:
    """Return the GPUs that a tenant uses of each model or family that any quota or guarantee names."""
    return _gpus_by_model(scheduler, scheduler._layout.tenant_rows[tenant])


def _gpus_by_model(scheduler: Scheduler, row: int) -> dict[str, int]:
    layout = scheduler._layout
    used = layout.limit[row] - layout.left[row]
    return {
        model: int(used[axis]) for (kind, model), axis in layout.axis.items() if kind == "cap" and used[axis]
    }


def capacity_of(scheduler: Scheduler, cluster: str) -> Capacity | None:
    """Return a cluster's capacity before external usage is taken off, or None if it is unknown."""
    if (amounts := scheduler._layout._rooms[cluster]) is None:
        return None
    sizes = (amounts.get(key, 0) for key in BASE[:COUNT])
    cpu, memory, disk, gpus = (None if size >= UNLIMITED else size for size in sizes)
    accelerators = {name: size for (kind, name), size in amounts.items() if kind == "model"}
    custom = {name: size for (kind, name), size in amounts.items() if kind == "custom"}
    return Capacity(cpu, memory, disk, gpus, accelerators, custom)


def external_usage(scheduler: Scheduler, cluster: str) -> Usage:
    """Return the total that others' work uses of a cluster. Only the amounts in the result mean anything."""
    layout = scheduler._layout
    return scheduler._usage(0, 0, layout.external[layout.cluster_rows[cluster]], "")


def external_parts(scheduler: Scheduler, cluster: str) -> tuple[Resources, ...]:
    """Return what `set_external_usage` was last given for a cluster as a whole."""
    return tuple(scheduler._layout.externals.get(cluster, ()))


def node_external_usage(scheduler: Scheduler, cluster: str, node: str) -> Resources | None:
    """Return what `set_external_usage` was last given for a tracked node."""
    return scheduler._layout.node_externals.get(cluster, {}).get(node)


def gpu_model_of(node: Resources) -> str | None:
    """Return the model under which the engine counts a node's GPUs, or None if it has none."""
    return model_of(node)
