"""Queues, clusters, tenants and workers, as the API shows them."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Final

from msgspec import Struct

from vecsched._engine.axes import BASE, COUNT, UNLIMITED
from vecsched.config import to_plain
from vecsched.model.results import Usage
from vecsched.model.stats import Tally
from vecsched.scheduler import Scheduler
from vecsched.service.api import action_views
from vecsched.service.fleet.configuration import version_of
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage.rows import ClusterReport, Worker
from vecsched.service.workers.registry import ClusterWorkers, WorkerRegistry

AMOUNTS: Final = ("cpu_milli", "memory_bytes", "disk_bytes", "gpus")
# Actions that the gate cannot tell apart are one line, and are counted at once.
_LINES_COUNTED: Final = 1000


class WorkerView(Struct):
    name: str
    cluster: str
    state: str
    executor: str
    resources: dict[str, Any]
    labels: dict[str, str]
    slots: int
    address: str
    in_flight: int


def queue_view(
    state: LeaderState, name: str, can_see: Callable[[str], bool] = lambda queue: True
) -> dict[str, Any]:
    """`waiting` counts by reason what waits now, and `waits` has a histogram of the waits that are over."""
    s, head = state.scheduler, None
    queue, usage = s.queues[name], s.usage(queue=name)
    if (found := s._head(name)) is not None:
        wait = action_views.wait_view(s, s.explain(found[0]), can_see)
        head = {"action": found[0], "since": found[1], "pods": found[2], "wait": wait}
    waiting = (
        state.cached(("waiting", name), lambda: s._waiting(name, _LINES_COUNTED)) if usage.pending else {}
    )
    return {
        **to_plain(queue),
        "version": version_of(queue),
        **_usage_view(usage),
        "used_of_models": _used_of_models(s, name, s._layout.queue_rows),
        "head": head,
        "waiting": {reason.value: count for reason, count in waiting.items()},
        "waits": _waits_view(s._queue_tally(name)),
    }


def _used_of_models(scheduler: Scheduler, name: str, rows: Mapping[str, int]) -> dict[str, int]:
    """Return the GPUs that count against each model or family that a budget or a guarantee names."""
    layout = scheduler._layout
    used = layout.limit[rows[name]] - layout.left[rows[name]]
    return {
        model: int(used[axis]) for (kind, model), axis in layout.axis.items() if kind == "cap" and used[axis]
    }


def _waits_view(tally: Tally) -> dict[str, Any]:
    return {
        reason.value: {
            "count": waits.count,
            "total_seconds": waits.total_seconds,
            "buckets": [[None if top == math.inf else top, count] for top, count in waits.buckets.items()],
        }
        for reason, waits in tally.waits.items()
        if waits.count
    }


def cluster_view(scheduler: Scheduler, by_cluster: Mapping[str, ClusterWorkers], name: str) -> dict[str, Any]:
    """`room` is None if it is unknown, as is an amount in it that is not tracked."""
    ready, survey = by_cluster.get(name, ClusterWorkers(0, None))
    survey, faults = survey or ClusterReport(), dict[str, list[str]]()
    for group in survey.groups or ():
        if group.fault is not None:
            faults.setdefault(group.fault, []).extend(group.names)
    tally, layout = scheduler._cluster_tally(name), scheduler._layout
    return {
        **to_plain(scheduler.clusters[name]),
        "workers": ready,
        "problem": survey.problem,
        "out_of_service": faults,
        "room": capacity_view(scheduler, name),
        **_usage_view(scheduler.usage(cluster=name)),
        "external": amounts_view(scheduler._usage(0, 0, layout.external[layout.cluster_rows[name]], "")),
        "fragmentation": tally.fragmentation,
        "idle_nodes": tally.idle_nodes,
        "unknown_admissions": tally.counters["unknown_admissions"],
    }


def capacity_view(scheduler: Scheduler, name: str) -> dict[str, Any] | None:
    if (room := scheduler._layout._rooms[name]) is None:
        return None
    sizes = (room.get(key, 0) for key in BASE[:COUNT])
    return {
        **{key: None if size >= UNLIMITED else size for key, size in zip(AMOUNTS, sizes, strict=True)},
        "accelerators": {model: size for (kind, model), size in room.items() if kind == "model"},
        "custom": {each: size for (kind, each), size in room.items() if kind == "custom"},
    }


def tenant_view(state: LeaderState, name: str) -> dict[str, Any]:
    """`largest_run` is None unless `max_actions_per_run` is set. `submitted` is for this leader."""
    s = state.scheduler
    queues = s._queues_of(name)
    return {
        **to_plain(s.tenants[name]),
        **_usage_view(s.usage(tenant=name)),
        "used_of_models": _used_of_models(s, name, s._layout.tenant_rows),
        **state.cached(("tenant", name), lambda: s._tenant_counts(name)),
        "submitted": sum(s._queue_counts(queue)["submitted"] for queue in queues),
        "queues": queues,
    }


def amounts_view(usage: Usage) -> dict[str, Any]:
    used = {name: getattr(usage.resources, name) for name in AMOUNTS}
    return used | {"accelerators": dict(usage.accelerators), "custom": dict(usage.resources.custom)}


def _usage_view(usage: Usage) -> dict[str, Any]:
    return {
        "state": usage.state,
        "pending": usage.pending,
        "in_flight": usage.in_flight,
        "used": amounts_view(usage),
    }


def worker_view(registry: WorkerRegistry, each: Worker) -> WorkerView:
    return WorkerView(
        each.name,
        each.cluster,
        registry.state_of(each),
        each.executor,
        each.resources,
        each.labels,
        each.slots,
        each.address,
        registry.in_flight(each.name),
    )
