"""The engine's statistics as Prometheus metrics. docs/metrics.md lists them."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Final

import attrs
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from vecsched._internal import capacity_of, cluster_tally, head_of, queue_tally, waiting_by_reason
from vecsched.model import Cluster
from vecsched.model.results import Reason, Usage
from vecsched.model.stats import Tally, summed
from vecsched.scheduler import Scheduler
from vecsched.service.api import cluster_health
from vecsched.service.api.action_views import FAILURES
from vecsched.service.api.fleet_views import amounts_view, borrowed_view, capacity_view
from vecsched.service.leader.pacing import Steps
from vecsched.service.leader.state import LeaderState
from vecsched.service.workers.registry import WorkerSummary

# Of queues, and of clusters. Those added later are summed under one name, so that series stay bounded.
# Later tenants are left out: one may be under another, so their sum would count work twice.
MAX_NAMED: Final = 200
OTHERS: Final = "(others)"
_RESOURCES: Final = {"cpu_milli": "cpu", "memory_bytes": "memory", "disk_bytes": "disk"}
_ENDS: Final = ("succeeded", "failed", "cancelled", "timed_out")
_DEFERRALS: Final = (Reason.HELD, Reason.DEPENDENCY, Reason.NOT_BEFORE)


@attrs.define
class Sample:
    """What is read on the scheduling thread. The rest is done off it."""

    queues: dict[str, Tally] = attrs.Factory(dict)
    head_since: dict[str, float] = attrs.Factory(dict)
    # By queue. Only the counts of `_DEFERRALS` are complete.
    deferred: dict[str, dict[Reason, int]] = attrs.Factory(dict)
    tenants: dict[str, Usage] = attrs.Factory(dict)
    clusters: dict[str, Tally] = attrs.Factory(dict)
    # Room and use, by cluster.
    amounts: dict[str, tuple[dict[str, Any] | None, dict[str, Any]]] = attrs.Factory(dict)
    # The clusters that have nodes whose workers have gone, with the names of those.
    gone_nodes: dict[str, tuple[Cluster, set[str]]] = attrs.Factory(dict)
    unhealthy: set[str] = attrs.Factory(set)
    workers: Counter[tuple[str, str]] = attrs.Factory(Counter)  # by cluster and state


def read(state: LeaderState) -> Steps[Sample]:
    """Read one queue, tenant or cluster in each step. One that is removed before its step is left out."""
    s, sample = state.scheduler, Sample()
    for name in list(s.queues):
        if name in s.queues:
            _read_queue(s, name, sample)
        yield
    for name in list(islice(s.tenants, MAX_NAMED)):
        if name in s.tenants:
            sample.tenants[name] = s.usage(tenant=name)
        yield
    workers = state.registry.by_cluster()
    sample.workers.update(
        {(name, key): n for name, each in workers.items() for key, n in each.states.items()}
    )
    for name in list(s.clusters):
        yield
        if name in s.clusters:
            _read_cluster(s, name, workers.get(name, WorkerSummary()), sample)
    return sample


def _read_queue(s: Scheduler, name: str, sample: Sample) -> None:
    tally = sample.queues[name] = queue_tally(s, name)
    if tally.pending:
        sample.deferred[name] = waiting_by_reason(s, name, 0)
        if (head := head_of(s, name)) is not None:
            sample.head_since[name] = head.since


def _read_cluster(s: Scheduler, name: str, workers: WorkerSummary, sample: Sample) -> None:
    usage = s.usage(cluster=name)
    sample.clusters[name] = cluster_health.tally_in_service(cluster_tally(s, name), workers)
    sample.amounts[name] = capacity_view(capacity_of(s, name)), amounts_view(usage)
    if workers.gone_nodes:
        sample.gone_nodes[name] = s.clusters[name], workers.gone_nodes
    if cluster_health.state_of(usage, workers) != "healthy":
        sample.unhealthy.add(name)


def families(sample: Sample, attempts: Mapping[tuple[str, str], int]) -> Iterator[Metric]:
    queues = _Labels(sample.queues)
    yield from _of_queues(sample, queues, attempts)
    usages = [(queues.of(name), each.usage) for name, each in sample.queues.items() if each.usage is not None]
    yield from _of_sharing("queue", "tenant", usages)
    yield from _of_tenants(sample.tenants)
    yield from _of_clusters(sample, _Labels(sample.clusters))


class _Labels:
    """The first queues or clusters by their own names, and the rest as one."""

    def __init__(self, tallies: Mapping[str, Tally]) -> None:
        self._named = set(islice(tallies, MAX_NAMED))
        grouped: dict[str, list[Tally]] = {}
        for name, tally in tallies.items():
            grouped.setdefault(self.of(name), []).append(tally)
        self.tallies = {label: summed(each) for label, each in grouped.items()}

    def of(self, name: str) -> str:
        return name if name in self._named else OTHERS


def _family(name: str, text: str, labels: str, rows: Iterable[tuple[Any, ...]]) -> Metric:
    """Each row is its labels and a value. Rows with the same labels are summed."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family, totals = kind(f"vecsched_{name}", text, labels=labels.split()), dict[tuple[str, ...], float]()
    for *values, amount in rows:
        key = tuple(values)
        totals[key] = totals.get(key, 0) + amount
    for key, total in totals.items():
        family.add_metric(key, total)
    return family


def _waits(noun: str, tallies: Mapping[str, Tally]) -> Metric:
    text = "How long placed actions waited, by their last reason."
    family = HistogramMetricFamily(f"vecsched_{noun}_wait_seconds", text, labels=[noun, "reason"])
    for name, tally in tallies.items():
        for reason, waits in tally.waits.items():
            buckets = [(floatToGoString(top), count) for top, count in waits.buckets.items()]  # type: ignore[no-untyped-call]
            family.add_metric([name, reason.value], buckets, waits.total_seconds)
    return family


def _of_queues(sample: Sample, labels: _Labels, attempts: Mapping[tuple[str, str], int]) -> Iterator[Metric]:
    queues, now = labels.tallies.items(), time.time()
    for name, text in (
        ("pending", "Actions that wait."),
        ("in_flight", "Actions that are placed and have not ended."),
        ("blocked_gangs", "1 if the queue's head is a gang that cannot start."),
    ):
        yield _family(
            f"queue_{name}", text, "queue", ((queue, getattr(each, name)) for queue, each in queues)
        )
    for name, counter, text in (
        ("submitted", "submitted", "Actions taken."),
        ("rejected", "rejected", "Submits turned away."),
        ("placements", "placed", "Attempts placed."),
        ("preemptions", "preempted", "Attempts evicted for another action."),
    ):
        yield _family(
            f"{name}_total", text, "queue", ((queue, each.counters[counter]) for queue, each in queues)
        )
    deferred = (
        (labels.of(queue), reason.value, sample.deferred.get(queue, {}).get(reason, 0))
        for queue in sample.queues
        for reason in _DEFERRALS
    )
    yield _family("queue_deferred", "Pending actions that are not yet eligible.", "queue reason", deferred)
    oldest = dict.fromkeys(labels.tallies, now)
    for queue, since in sample.head_since.items():
        oldest[labels.of(queue)] = min(oldest[labels.of(queue)], since)
    ages = ((queue, now - since) for queue, since in oldest.items())
    yield _family("queue_head_seconds", "How long the head has been the head.", "queue", ages)
    began = (
        (queue, reason.value, waits.began) for queue, each in queues for reason, waits in each.waits.items()
    )
    yield _family("queue_waits_total", "Actions by the reason they first waited for.", "queue reason", began)
    yield _waits("queue", labels.tallies)
    ends = ((queue, state, each.counters[state]) for queue, each in queues for state in _ENDS)
    yield _family("actions_ended_total", "Actions by their last state.", "queue state", ends)
    # From 0, so that the first failure is an increase.
    counts = {(queue, outcome): 0 for queue in labels.tallies for outcome in FAILURES}
    counts |= {key: count for key, count in attempts.items() if key[0] in sample.queues}
    outcomes = (
        (labels.of(queue), how, FAILURES.get(how, "none"), count) for (queue, how), count in counts.items()
    )
    yield _family(
        "attempts_ended_total", "Attempts by outcome and failure class.", "queue outcome failure", outcomes
    )


def _of_tenants(tenants: Mapping[str, Usage]) -> Iterator[Metric]:
    for name, text in (
        ("pending", "Actions that wait under it."),
        ("in_flight", "Actions in flight under it."),
    ):
        yield _family(
            f"tenant_{name}", text, "tenant", ((key, getattr(each, name)) for key, each in tenants.items())
        )
    yield from _of_sharing("tenant", "parent", tenants.items())


def _of_sharing(noun: str, above: str, usages: Collection[tuple[str, Usage]]) -> Iterator[Metric]:
    """Yield the guarantee, use, borrowing and share of queues or of tenants, and their place in the tree."""
    guaranteed, used, borrowed = (list[tuple[str, str, str, float]]() for _ in range(3))
    for label, usage in usages:
        promised, in_use, beyond = (
            _guarantee_of(usage),
            _series(amounts_view(usage)),
            _series(borrowed_view(usage)),
        )
        guaranteed += ((label, *key, amount) for key, amount in promised.items())
        # What is guaranteed has its series while it is idle too, so that the three can be compared.
        for key in promised | in_use:
            used.append((label, *key, in_use.get(key, 0)))
            borrowed.append((label, *key, beyond.get(key, 0)))
    for name, text, rows in (
        ("guaranteed", "Cores, bytes or devices that it is guaranteed.", guaranteed),
        ("used", "Cores, bytes or devices that are charged to it.", used),
        ("borrowed", "Cores, bytes or devices that it uses beyond its guarantee.", borrowed),
    ):
        scaled = ((label, kind, model, n / 1000 if kind == "cpu" else n) for label, kind, model, n in rows)
        yield _family(f"{noun}_{name}", text, f"{noun} resource model", scaled)
    shares = ((label, usage.share or 0) for label, usage in usages)
    yield _family(f"{noun}_share", "Its dominant share of the fleet, with any past use.", noun, shares)
    places = ((label, usage.parent or "", 1) for label, usage in usages if label != OTHERS)
    yield _family(f"{noun}_info", "Always 1. It names the tenant directly above.", f"{noun} {above}", places)


def _series(amounts: dict[str, Any]) -> dict[tuple[str, str], int]:
    return {key: amount for key, _, amount in _amounts({}, amounts) if amount}


def _guarantee_of(usage: Usage) -> dict[tuple[str, str], int]:
    """Return the amounts that a guarantee names. A bare count of GPUs has no model."""
    if (guaranteed := usage.guaranteed) is None:
        return {}
    amounts = {(resource, ""): getattr(guaranteed, key) for key, resource in _RESOURCES.items()}
    amounts["gpu", "".join(guaranteed.gpu_models)] = guaranteed.gpus
    amounts |= {(name, ""): amount for name, amount in guaranteed.custom.items()}
    return {key: amount for key, amount in amounts.items() if amount is not None}


def _of_clusters(sample: Sample, labels: _Labels) -> Iterator[Metric]:
    clusters = labels.tallies.items()
    for name, field, text in (
        ("in_flight", "in_flight", "Actions in flight."),
        ("fragmented_gpus", "fragmentation", "Free GPUs on tracked nodes whose GPUs are partly used."),
        ("idle_nodes", "idle_nodes", "Tracked nodes that nothing uses."),
    ):
        yield _family(
            f"cluster_{name}", text, "cluster", ((key, getattr(each, field)) for key, each in clusters)
        )
    unknown = ((name, each.counters["unknown_admissions"]) for name, each in clusters)
    yield _family(
        "unknown_admissions_total", "Placements on a cluster of unknown capacity.", "cluster", unknown
    )
    yield _waits("cluster", labels.tallies)
    health = ((labels.of(name), name in sample.unhealthy) for name in sample.amounts)
    yield _family(
        "cluster_unhealthy", "1 if its workers are all dead, or report a problem.", "cluster", health
    )
    counts = {(name, "ready"): 0 for name in sample.amounts} | sample.workers
    workers = ((labels.of(name), state, count) for (name, state), count in counts.items())
    yield _family("cluster_workers", "Workers by state.", "cluster state", workers)

    sizes, used = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]]()
    for name, (room, use) in sample.amounts.items():
        gone = sample.gone_nodes.get(name)
        left = room if gone is None else capacity_view(cluster_health.capacity_without(*gone))
        in_service = {key: size for key, size, _ in _amounts(left or {}, use)}
        for key, size, amount in _amounts(room or {}, use):
            # What only gone workers had keeps its series, at 0.
            if size or in_service.get(key):
                sizes[labels.of(name), *key] += in_service.get(key, 0)
            if size or amount:
                used[labels.of(name), *key] += amount
    for name, text, values in (
        ("capacity", "Cores, bytes or devices that vecsched may use.", sizes),
        ("used", "Cores, bytes or devices that are charged.", used),
        (
            "utilization",
            "Used over capacity.",
            {key: used[key] / size for key, size in sizes.items() if size},
        ),
    ):
        rows = (
            (*key, value / (1000 if key[1] == "cpu" and name != "utilization" else 1))
            for key, value in values.items()
        )
        yield _family(f"cluster_{name}", text, "cluster resource model", rows)


def _amounts(room: dict[str, Any], use: dict[str, Any]) -> Iterator[tuple[tuple[str, str], int, int]]:
    """Yield sizes, 0 if not tracked, and uses. GPUs come by model alone, so that they can be summed."""
    for key, resource in _RESOURCES.items():
        yield (resource, ""), room.get(key) or 0, use[key]
    for part in ("accelerators", "custom"):
        for name in {**room.get(part, {}), **use[part]}:
            labels = ("gpu", name) if part == "accelerators" else (name, "")
            yield labels, room.get(part, {}).get(name, 0), use[part].get(name, 0)
