"""Queues, clusters, tenants and workers, as the API shows them."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final, NamedTuple

from msgspec import Struct

from vecsched._internal import (
    Capacity,
    capacity_of,
    cluster_tally,
    explain_within,
    external_usage,
    head_of,
    known_actions,
    queue_gpus_by_model,
    queue_tally,
    submitted_count,
    tenant_counts,
    tenant_gpus_by_model,
    waiting_by_reason,
)
from vecsched.config import to_plain
from vecsched.model import Resources
from vecsched.model.results import Reason, Usage
from vecsched.model.stats import Tally
from vecsched.scheduler import Scheduler
from vecsched.service.api import action_views, cluster_health
from vecsched.service.api.scope import is_under
from vecsched.service.fleet.configuration import version_of
from vecsched.service.fleet.node_discovery import taints_of
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage.rows import ClusterReport, Worker
from vecsched.service.workers.registry import WorkerRegistry, WorkerSummary

AMOUNTS: Final = ("cpu_milli", "memory_bytes", "disk_bytes", "gpus")
# Actions that the gate cannot tell apart form one equivalence class, and are counted together.
_CLASSES_COUNTED: Final = 1000
# An action that waits for one of these could not start on the fleet as it is, even if that were idle.
_CANNOT_START: Final = (Reason.INFEASIBLE, Reason.NO_CLUSTER, Reason.NO_WORKER)


class Waiting(NamedTuple):
    """How many of a queue's actions wait for each reason, and the id of one of them where that is known."""

    counts: dict[Reason, int]
    examples: dict[Reason, str]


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
    taints: list[str]
    draining: bool
    kinds: list[str] | None  # None if its executor does not say


def queue_view(
    state: LeaderState, name: str, can_see: Callable[[str], bool] = lambda queue: True
) -> dict[str, Any]:
    """`waiting` counts by reason what waits now, and `waits` has a histogram of the waits that are over."""
    s, head, waiting = state.scheduler, None, waiting_in(state, name)
    if (found := head_of(s, name)) is not None:
        wait = action_views.wait_view(s, explain_within(s, found.action, can_see), can_see)
        head = {"action": found.action, "since": found.since, "pods": found.pods, "wait": wait}
    return {
        **brief_queue_view(state, name),
        "head": head,
        "waiting": {reason.value: count for reason, count in waiting.counts.items()},
        "causes": list(_causes(s, name, waiting, can_see)),
        "waits": _waits_view(queue_tally(s, name)),
    }


def brief_queue_view(state: LeaderState, name: str) -> dict[str, Any]:
    """Return a queue's settings and use, which cost the same however many actions wait."""
    s = state.scheduler
    queue, usage = s.queues[name], s.usage(queue=name)
    return {
        **to_plain(queue),
        "version": version_of(queue),
        **_usage_view(usage),
        **_sharing_view(usage),
        "used_of_models": queue_gpus_by_model(s, name),
    }


def waiting_in(state: LeaderState, name: str) -> Waiting:
    """Count a queue's pending actions by why they wait. A slow answer may be from a moment ago."""

    def count() -> Waiting:
        examples: dict[Reason, str] = {}
        return Waiting(waiting_by_reason(state.scheduler, name, _CLASSES_COUNTED, examples), examples)

    has_any = state.scheduler.usage(queue=name).pending
    return state.cached(("waiting", name), count) if has_any else Waiting({}, {})


def _causes(
    scheduler: Scheduler, queue: str, waiting: Waiting, can_see: Callable[[str], bool]
) -> Iterator[dict[str, str]]:
    """Explain one action for each reason in `_CANNOT_START`. It may have ended or moved since the count."""
    ids = [waiting.examples[reason] for reason in _CANNOT_START if reason in waiting.examples]
    for id, known in known_actions(scheduler, ids).items():
        if (
            known.queue == queue
            and (wait := explain_within(scheduler, id, can_see))
            and wait.reason in _CANNOT_START
        ):
            yield {"reason": wait.reason.value, "action": id, "message": wait.message}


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


def cluster_view(state: LeaderState, by_cluster: Mapping[str, WorkerSummary], name: str) -> dict[str, Any]:
    """`room` is None if it is unknown, as is an amount in it that is not tracked.

    `room_in_service` leaves out the nodes whose workers have gone. `free` is the unused room that takes any
    work now, and `free_if_tolerated` the rest that is in service. `finish_cluster_view` must follow.
    """
    scheduler = state.scheduler
    workers, usage = by_cluster.get(name, WorkerSummary()), scheduler.usage(cluster=name)
    report, faults = workers.report or ClusterReport(), dict[str, list[str]]()
    for group in report.groups or ():
        if group.fault is not None:
            faults.setdefault(group.fault, []).extend(group.names)
    tally = cluster_health.tally_in_service(cluster_tally(scheduler, name), workers)
    closed = cluster_health.why_closed(usage, workers)
    free, on_tainted_nodes = cluster_health.free_room(scheduler, name, closed)
    return {
        "unfinished": (scheduler.clusters[name], workers, closed),
        "placement": state.configuration.placement_of(name),
        "workers": workers.states["ready"],
        "workers_by_state": dict(workers.states),
        "problem": report.problem,
        "out_of_service": faults,
        "room": capacity_view(capacity_of(scheduler, name)),
        "free": capacity_view(free),
        "free_if_tolerated": capacity_view(on_tainted_nodes),
        **_usage_view(usage),
        "state": cluster_health.state_of(usage, workers),
        "external": amounts_view(external_usage(scheduler, name)),
        "fragmentation": tally.fragmentation,
        "idle_nodes": tally.idle_nodes,
        "unknown_admissions": tally.counters["unknown_admissions"],
    }


def finish_cluster_view(view: dict[str, Any]) -> dict[str, Any]:
    """Add the parts that take time on thousands of nodes. They need no engine, so any thread may do this."""
    cluster, workers, closed = view.pop("unfinished")
    gone, outages = workers.gone_nodes, cluster_health.outages_of(cluster, workers, closed)
    in_service = capacity_view(cluster_health.capacity_without(cluster, gone)) if gone else view["room"]
    return {**to_plain(cluster), **view, "room_in_service": in_service, "outages": outages}


def capacity_view(capacity: Capacity | None) -> dict[str, Any] | None:
    return None if capacity is None else capacity._asdict()


def tenant_view(state: LeaderState, name: str) -> dict[str, Any]:
    """`largest_run` is None unless `max_actions_per_run` is set. `submitted` is for this leader.

    `queues` are those that name the tenant itself. Every figure covers its whole subtree.
    """
    s = state.scheduler
    usage, subtree = s.usage(tenant=name), {each for each in s.tenants if is_under(s, each, name)}
    queues = [queue for queue in s.queues.values() if queue.tenant in subtree]
    return {
        **to_plain(s.tenants[name]),
        **_usage_view(usage),
        **_sharing_view(usage),
        "used_of_models": tenant_gpus_by_model(s, name),
        **state.cached(("tenant", name), lambda: tenant_counts(s, name))._asdict(),
        "submitted": sum(submitted_count(s, queue.name) for queue in queues),
        "queues": [queue.name for queue in queues if queue.tenant == name],
    }


def amounts_view(usage: Usage) -> dict[str, Any]:
    return _amounts_of(usage.resources, usage.accelerators)


def borrowed_view(usage: Usage) -> dict[str, Any]:
    """An amount is None if whether it is borrowed depends on the action."""
    return _amounts_of(usage.borrowed or Resources(), usage.borrowed_accelerators)


def _amounts_of(resources: Resources, accelerators: Mapping[str, int]) -> dict[str, Any]:
    amounts = {name: getattr(resources, name) for name in AMOUNTS}
    return amounts | {"accelerators": dict(accelerators), "custom": dict(resources.custom)}


def _sharing_view(usage: Usage) -> dict[str, Any]:
    return {"borrowed": borrowed_view(usage), "share": usage.share}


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
        taints_of(each),
        bool(each.draining),
        each.kinds if isinstance(each.kinds, list) else None,
    )
