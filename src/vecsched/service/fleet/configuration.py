"""Changes to clusters, queues and tenants, each made wholly or not at all."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any

from vecsched._internal import deferred_warnings
from vecsched.config import Fleet, check_names, from_plain, to_plain
from vecsched.model import Cluster, Conflict, InvalidInput, Queue
from vecsched.model.errors import nearest, quote
from vecsched.scheduler import Scheduler
from vecsched.service.errors import not_found
from vecsched.service.fleet import node_discovery
from vecsched.service.fleet.tenant_order import tenant_steps
from vecsched.service.storage.rows import (
    ClusterReport,
    ClusterWorker,
    TrackedRows,
    Worker,
    short_digest,
    to_json,
)


def version_of(queue: Queue) -> str:
    fields = to_plain(queue)
    # A queue that sets none of the later fields has the version that releases without them gave it.
    for key, default in ("half_life", None), ("order", "oldest"), ("prefer", None):
        if fields[key] == default:
            del fields[key]
    return short_digest(to_json(fields))


def edited(before: Queue | None, fields: Mapping[str, Any]) -> Queue:
    return from_plain(Queue, {**(to_plain(before) if before else {}), **fields})


def _has_already(queue: Queue, fields: Mapping[str, Any]) -> bool:
    """Tell whether some fields are given, and setting them would change nothing."""
    try:
        return bool(fields) and edited(queue, fields) == queue
    except InvalidInput:
        return False


def require_existing(noun: str, name: str, known: Mapping[str, object]) -> str:
    if name not in known:
        raise not_found(noun, name, nearest(name, known))
    return name


class Configuration:
    """The engine's clusters are those an admin declared, with the nodes that workers are or report."""

    def __init__(self, scheduler: Scheduler, declared: dict[str, Any], workers: TrackedRows[Worker]) -> None:
        self.declared: TrackedRows[dict[str, Any]] = TrackedRows(declared)
        self._scheduler, self._workers = scheduler, workers

    def apply(self, fleet: Fleet) -> None:
        """Add or replace all that a fleet lists."""
        s = self._scheduler
        check_names(fleet, s.clusters, s.tenants.values())
        clusters = [
            node_discovery.with_discovered_nodes(cluster, self._workers) for cluster in fleet.clusters
        ]
        steps: list[tuple[Iterable[Any], Mapping[str, Any], Callable[[Any], None], Callable[[str], None]]] = [
            (clusters, s.clusters, s.set_cluster, s.remove_cluster),
            (tenant_steps(s.tenants, fleet.tenants), s.tenants, s.set_tenant, s.remove_tenant),
            (fleet.queues, s.queues, s.set_queue, s.remove_queue),
            (fleet.tenants, s.tenants, s.set_tenant, s.remove_tenant),
        ]
        with deferred_warnings(s), ExitStack() as undo:
            for values, known, put, remove in steps:
                for value in values:
                    if (before := known.get(value.name)) != value:
                        put(value)
                        undo.callback(*((remove, value.name) if before is None else (put, before)))
            undo.pop_all()
        for cluster in fleet.clusters:
            self.declared.put(cluster.name, to_plain(cluster))
            if (report := _report_of(cluster.name, self._workers)) is not None:
                node_discovery.set_health_and_usage(s, cluster.name, report)

    def set_nodes(self, name: str, workers: TrackedRows[Worker] | list[Worker]) -> None:
        """Take a cluster's nodes from those of `workers` that name it, and add the cluster if it is new."""
        plain = self.declared.get(name)
        cluster = node_discovery.with_discovered_nodes(
            Cluster(name) if plain is None else from_plain(Cluster, plain), workers
        )
        if self._scheduler.clusters.get(name) != cluster:
            self._scheduler.set_cluster(cluster)
        if (report := _report_of(name, workers)) is not None:
            node_discovery.set_health_and_usage(self._scheduler, name, report)

    def picks_nodes(self, name: str) -> bool:
        """Tell whether an admin has asked vecsched to pick a cluster's nodes."""
        return bool((self.declared.get(name) or {}).get("placement") == "nodes")

    def placement_of(self, name: str) -> str:
        """Return the `placement` to show. The engine also tracks nodes that Kubernetes picks."""
        is_tracked = self._scheduler.clusters[name].placement == "nodes"
        is_picked = is_tracked and (self.picks_nodes(name) or _report_of(name, self._workers) is None)
        return "nodes" if is_picked else "cluster"

    def create_queue(self, fields: Mapping[str, Any]) -> str:
        queue = from_plain(Queue, fields)
        if queue.name in self._scheduler.queues:
            raise Conflict(
                f"there is a queue {quote(queue.name)} already. Update it, or choose another name."
            )
        self._scheduler.set_queue(queue)
        return queue.name

    def update_queue(self, name: str, fields: Mapping[str, Any]) -> None:
        """Change the given fields. Two more keys are taken: `draining`, and the `version` last seen."""
        s, fields = self._scheduler, dict(fields)
        before = s.queues[require_existing("queue", name, s.queues)]
        draining, version = fields.pop("draining", None), fields.pop("version", None)
        is_stale = version is not None and version != version_of(before)
        if is_stale and (draining is not None or not _has_already(before, fields)):
            raise Conflict(f"queue {quote(name)} was changed by someone else meanwhile. Read it again.")
        if not isinstance(draining, bool | None):
            raise InvalidInput(f"draining must be true or false, not {quote(draining)}.")
        queue = edited(before, fields)
        if queue.name != name:
            raise InvalidInput(f"queue {quote(name)} cannot be renamed. Create another, and drain this one.")
        if queue != before:
            s.set_queue(queue)
        if draining is not None:
            (s.drain if draining else s.resume)(name)

    def delete_cluster(self, name: str) -> None:
        require_existing("cluster", name, self._scheduler.clusters)
        workers = [worker for worker in self._workers if worker.cluster == name]
        if present := [worker.name for worker in workers if worker.gone_at is None]:
            raise Conflict(f"cluster {quote(name)} has worker {quote(present[0])}. Stop its workers first.")
        for queue in self._scheduler.queues.values():
            if name in (queue.clusters or ()):
                raise Conflict(
                    f"cluster {quote(name)} is named by queue {quote(queue.name)}. Change that first."
                )
            if name in (queue.prefer or ()):
                raise Conflict(
                    f"cluster {quote(name)} is preferred by queue {quote(queue.name)}. Change that first."
                )
        if any(isinstance(worker, ClusterWorker) for worker in workers):
            raise Conflict(f"cluster {quote(name)} has worker {quote(workers[0].name)}. Delete that first.")
        self._scheduler.remove_cluster(name)
        self.declared.put(name, None)
        for worker in workers:
            self._workers.put(worker.name, None)


def _report_of(cluster: str, workers: Iterable[Worker]) -> ClusterReport | None:
    """Return what a cluster's own worker reports. A cluster's workers are all of one kind."""
    first = next((worker for worker in workers if worker.cluster == cluster), None)
    return first.report if isinstance(first, ClusterWorker) else None
