"""What applying a fleet would change, and whether it would be accepted."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from vecsched._internal import fleet_warnings
from vecsched._log import muted
from vecsched.config import Fleet, all_fields, from_plain, to_plain
from vecsched.model import Cluster, Queue, Tenant
from vecsched.model.cluster import price_warnings
from vecsched.scheduler import Scheduler
from vecsched.service.fleet.configuration import Configuration
from vecsched.service.storage.rows import TrackedRows, Worker


def changes_of(fleet: Fleet, scheduler: Scheduler, configuration: Configuration) -> list[dict[str, Any]]:
    """Return an entry for each cluster, queue and tenant that a fleet would add or change.

    A cluster is compared with what was declared for it, since the nodes that workers report stay as they are.
    """
    declared = {
        each.name: from_plain(Cluster, configuration.declared.get(each.name) or {"name": each.name})
        for each in fleet.clusters
        if each.name in scheduler.clusters
    }
    return [
        *_changes("cluster", fleet.clusters, declared),
        *_changes("queue", fleet.queues, scheduler.queues),
        *_changes("tenant", fleet.tenants, scheduler.tenants),
    ]


def settings_of(value: Cluster | Queue | Tenant) -> dict[str, Any]:
    """Return the fields of a value that do not have their defaults."""
    defaults = to_plain(type(value)(value.name))
    return {key: each for key, each in to_plain(value).items() if key != "name" and each != defaults.get(key)}


def _changes(
    kind: str, values: tuple[Cluster | Queue | Tenant, ...], known: Mapping[str, object]
) -> Iterator[dict[str, Any]]:
    for value in values:
        if (before := known.get(value.name)) == value:
            continue
        old, new = all_fields(type(value)(value.name) if before is None else before), all_fields(value)
        fields = {key: {"from": old[key], "to": new[key]} for key in new if old[key] != new[key]}
        yield {"kind": kind, "name": value.name, "added": before is None, "fields": fields}


def warnings_after(fleet: Fleet, scheduler: Scheduler) -> list[str]:
    """Return the warnings about all quotas, and about the prices in a fleet that has just been applied."""
    of_prices = (text for each in fleet.clusters for text in price_warnings(scheduler.clusters[each.name]))
    return [*fleet_warnings(scheduler), *of_prices]


class DryRun:
    """A copy of the configuration without the work. It is taken between passes, and tried in any thread."""

    def __init__(self, scheduler: Scheduler, workers: TrackedRows[Worker]) -> None:
        self._clusters = list(scheduler.clusters.values())
        self._queues = list(scheduler.queues.values())
        self._tenants = list(scheduler.tenants.values())
        self._workers = {worker.name: copy.copy(worker) for worker in workers}

    def apply(self, fleet: Fleet) -> list[str]:
        """Apply a fleet to a scratch scheduler and return its warnings, or raise what refuses it."""
        # A queue may have outlived its order plugin, which must not fail the dry run of another change.
        queues = [attrs.evolve(queue, order="oldest") for queue in self._queues]
        with muted():
            scratch = Scheduler(self._clusters, queues, self._tenants)
            Configuration(scratch, {}, TrackedRows(self._workers)).apply(fleet)
        return warnings_after(fleet, scratch)
