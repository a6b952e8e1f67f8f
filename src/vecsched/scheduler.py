"""`Scheduler`: configuration and explanations around the compiled calls."""

import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from types import MappingProxyType
from typing import Final, NoReturn, TypeVar

from vecsched._core import BUCKET_TOPS, Engine
from vecsched._engine.axes import COUNT, taken_by
from vecsched._engine.layout import Layout, Matrix
from vecsched._engine.messages import wait_from
from vecsched._log import log
from vecsched.config import Fleet
from vecsched.model import Cluster, Conflict, Demand, InvalidInput, Queue, Resources
from vecsched.model.errors import nearest, shown
from vecsched.model.limits import MAX_CLUSTERS, MAX_QUEUES
from vecsched.model.names import FrozenMap, parse_list, parse_name
from vecsched.model.quantities import parse_count
from vecsched.model.resources import ResourcesLike, as_resources
from vecsched.model.results import Gate, State, Status, Usage, Wait
from vecsched.model.stats import Stats, Tally, summed, waits_from

_Named = TypeVar("_Named", Cluster, Queue)

_MAX_SLOTS: Final = 2**31 - 1
_QUEUE_COUNTERS: Final = ("submitted", "rejected", "placed", "released", "succeeded", "failed", "cancelled")
_ADMISSIONS: Final = ("unknown_admissions", "shadow_admissions")


class Scheduler(Engine):
    """Decides which actions start, where, and why the others wait. One thread owns it.

    With no queues given there is one, named `default`. `remember` ended actions are kept.
    """

    def __init__(
        self,
        clusters: Iterable[Cluster] = (),
        queues: Iterable[Queue] = (),
        *,
        clock: Callable[[], float] = time.time,
        use_workers: bool = False,
        gate: Gate | str = "enforce",
        remember: int | None = 100_000,
    ) -> None:
        if not callable(clock):
            raise InvalidInput(f"clock must be a function that returns seconds, not {shown(clock)}.")
        if isinstance(clusters, Fleet):
            raise InvalidInput(
                "Scheduler takes a fleet's parts. Write Scheduler(fleet.clusters, fleet.queues)."
            )
        all_clusters = _distinct(clusters, Cluster, MAX_CLUSTERS)
        all_queues = _distinct(queues, Queue, MAX_QUEUES) or [Queue("default")]
        layout = Layout(_flag(use_workers, "use_workers"))
        kept = None if remember is None else parse_count(remember, "remember")
        self._open(layout, clock, Gate.parse(gate, "gate"), use_workers, kept)
        self._layout = layout
        # What removed queues and clusters counted, and submits to no queue, so that totals only grow.
        self._retired = Tally(dict.fromkeys((*_QUEUE_COUNTERS, *_ADMISSIONS), 0), 0, 0, {})
        for cluster in all_clusters:
            self._put_cluster(cluster)
        for queue in all_queues:
            self._check_route(queue)
            self._put_queue(queue)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Scheduler cannot be copied or pickled. Make a new one from its clusters and queues."
        )

    @property
    def queues(self) -> Mapping[str, Queue]:
        """The queues by name."""
        return MappingProxyType(self._layout.queues)

    @property
    def clusters(self) -> Mapping[str, Cluster]:
        """The clusters by name, in the order in which they were added."""
        return MappingProxyType(self._layout.clusters)

    def set_queue(self, queue: Queue) -> None:
        """Add a queue or change one. Work in flight goes on, even above a lowered limit."""
        _check_room_for(queue, Queue, self._layout.queues, MAX_QUEUES)
        self._check_route(queue)
        self._put_queue(queue)
        log("queue_set", queue=queue.name)

    def set_cluster(self, cluster: Cluster) -> None:
        """Add a cluster or change one. Work in flight goes on, even above a lowered capacity."""
        _check_room_for(cluster, Cluster, self._layout.clusters, MAX_CLUSTERS)
        self._put_cluster(cluster)
        log("cluster_set", cluster=cluster.name)

    def remove_queue(self, queue: str) -> None:
        """Remove a queue that has no unfinished action."""
        tally = self._queue_tally(queue := self._queue(queue))
        if unfinished := tally.pending + tally.in_flight:
            log("change_refused", queue=queue, unfinished=unfinished)
            raise Conflict(f"queue {shown(queue)} has work ({unfinished:,} unfinished). Drain it first.")
        self._remove_queue(queue)
        self._retired = summed([self._retired, tally])
        log("queue_removed", queue=queue)

    def remove_cluster(self, cluster: str) -> None:
        """Remove a cluster that has nothing in flight, and its workers."""
        counts = self._cluster_counts(cluster := self._cluster(cluster))
        if counts["in_flight"]:
            log("change_refused", cluster=cluster, unfinished=counts["in_flight"])
            raise Conflict(
                f"cluster {shown(cluster)} has work ({counts['in_flight']:,} in flight). "
                "Mark it unhealthy, and let that finish first."
            )
        self._remove_cluster(cluster)
        self._retired = summed([self._retired, Tally({name: counts[name] for name in _ADMISSIONS}, 0, 0, {})])
        log("cluster_removed", cluster=cluster)

    def drain(self, queue: str) -> None:
        """Have a queue take only new actions of runs that are in flight."""
        self._set_draining(self._queue(queue), True)
        log("queue_draining", queue=queue)

    def resume(self, queue: str) -> None:
        """Undo `drain`."""
        self._set_draining(self._queue(queue), False)
        log("queue_resumed", queue=queue)

    def set_health(self, cluster: str, healthy: bool) -> None:
        """Say whether a cluster may get new work."""
        cluster, healthy = self._cluster(cluster), _flag(healthy, "healthy")
        if self._cluster_counts(cluster)["healthy"] != healthy:
            self._set_health(cluster, healthy)
            log("health_set", cluster=cluster, healthy=healthy)

    def set_external_usage(self, cluster: str, resources: ResourcesLike | None) -> None:
        """Say how much of a cluster is used by work that vecsched did not place."""
        cluster = self._cluster(cluster)
        taken = Resources() if resources is None else as_resources(resources, "external usage")
        if len(taken.gpu_models) > 1:
            raise InvalidInput("external usage names several gpu models. Name one, or give a bare count.")
        self._need_axes(list(taken_by(taken)))
        self._layout.put_external(cluster, taken)
        log("external_usage_set", cluster=cluster, resources=str(taken))

    def connect_worker(self, id: str, cluster: str, slots: int) -> None:
        """Add a worker that runs `slots` actions at once, or change its slots. Its work stays counted."""
        if not self._layout.use_workers:
            raise InvalidInput("this scheduler has no workers. Make it with use_workers=True.")
        id, cluster = parse_name(id, "a worker's id"), self._cluster(cluster)
        self._connect_worker(id, cluster, parse_count(slots, "slots", _MAX_SLOTS))
        log("worker_connected", worker=id, cluster=cluster, slots=slots)

    def disconnect_worker(self, id: str) -> bool:
        """Give a worker no more work, and tell whether it was connected. Only `finish` frees what it has."""
        if was_connected := self._disconnect_worker(parse_name(id, "a worker's id")):
            log("worker_disconnected", worker=id)
        return was_connected

    def explain(self, id: str) -> Wait | None:
        """Say why an action waits, or return None if it is not pending."""
        facts = self._facts_of_action(id)
        return None if facts is None else wait_from(facts, self._layout, self._pods_that_fit)

    def why_not(
        self, demand: Demand | None, *, queue: str = "default", max_runtime: float | timedelta | None = None
    ) -> Wait | None:
        """Say why an action submitted now would wait, or return None if it would start."""
        facts = self._facts_of_demand(demand, queue, max_runtime)
        return None if facts["reason"] is None else wait_from(facts, self._layout, self._pods_that_fit)

    def actions(
        self, *, queue: str | None = None, run: str | None = None, state: State | str | None = None
    ) -> list[Status]:
        """Return the `Status` of the known actions that match, oldest first."""
        return self._actions(
            None if queue is None else self._queue(queue),
            None if run is None else parse_name(run, "run"),
            None if state is None else State.parse(state, "state"),
        )

    def usage(self, *, queue: str | None = None, cluster: str | None = None) -> Usage:
        """Return what a queue or a cluster holds. A cluster's `pending` is of the queues that may use it."""
        layout = self._layout
        if queue is not None and cluster is None:
            counts = self._queue_counts(queue := self._queue(queue))
            used = layout.limit[layout.queue_rows[queue]] - layout.left[layout.queue_rows[queue]]
            state = (
                "active"
                if not counts["draining"]
                else "draining"
                if counts["pending"] or used[COUNT]
                else "drained"
            )
            return self._usage(counts["pending"], counts["in_flight"], used, state)
        if cluster is not None and queue is None:
            counts = self._cluster_counts(cluster := self._cluster(cluster))
            row = layout.cluster_rows[cluster]
            used = layout.capacity[row] - layout.external[row] - layout.free[row]
            state = "healthy" if counts["healthy"] else "unhealthy"
            return self._usage(self._pending_for(cluster), counts["in_flight"], used, state)
        raise InvalidInput(
            "usage takes a queue or a cluster. Write usage(queue=NAME) or usage(cluster=NAME)."
        )

    def stats(self) -> Stats:
        """Return counters and wait histograms, in all and for each queue and cluster."""
        queues = {name: self._queue_tally(name) for name in self._layout.queues}
        clusters = {}
        for name in self._layout.clusters:
            counts = self._cluster_counts(name)
            counters = {counter: counts[counter] for counter in ("placed", "released", *_ADMISSIONS)}
            waits = {
                reason: waits_from(*raw, BUCKET_TOPS) for reason, raw in self._waits(cluster=name).items()
            }
            clusters[name] = Tally(counters, self._pending_for(name), counts["in_flight"], waits)
        whole = summed([self._retired, *queues.values()])
        counters = {"ticks": self._ticks(), **whole.counters}
        for counter in _ADMISSIONS:
            counters[counter] += sum(tally.counters[counter] for tally in clusters.values())
        return Stats(counters, whole.pending, whole.in_flight, whole.waits, queues, clusters)

    def _queue_tally(self, name: str) -> Tally:
        counts = self._queue_counts(name)
        counters = {counter: counts[counter] for counter in _QUEUE_COUNTERS}
        waits = {reason: waits_from(*raw, BUCKET_TOPS) for reason, raw in self._waits(queue=name).items()}
        return Tally(counters, counts["pending"], counts["in_flight"], waits)

    def _usage(self, pending: int, in_flight: int, used: Matrix, state: str) -> Usage:
        named = list(zip(self._layout.axes, used.tolist(), strict=False))
        custom, models = (
            FrozenMap({name: amount for (kind, name), amount in named if kind == wanted and amount})
            for wanted in ("custom", "model")
        )
        # A sum may pass the limit on one quantity, so it does not go through the checks.
        cpu, memory, disk, gpus = used[:COUNT].tolist()
        resources = object.__new__(Resources)
        resources.__attrs_init__(cpu, memory, disk, gpus, (), custom)
        return Usage(
            pending=pending, in_flight=in_flight, resources=resources, accelerators=models, state=state
        )

    def _rejected(self, reason: str, queue: str, action: str) -> None:
        if reason == "unknown_queue":
            self._retired = summed([self._retired, Tally({"rejected": 1}, 0, 0, {})])
        log("submit_rejected", reason=reason, queue=queue, action=action)

    def _check_route(self, queue: Queue) -> None:
        before = self._layout.queues.get(queue.name)
        for name in queue.clusters or ():
            if name not in self._layout.clusters and name not in ((before and before.clusters) or ()):
                raise InvalidInput(
                    f"queue {shown(queue.name)} names cluster {shown(name)}, which does not exist."
                    f"{nearest(name, self._layout.clusters) or ' Add it first.'}"
                )

    def _queue(self, name: object) -> str:
        return _existing(name, "queue", self._layout.queues)

    def _cluster(self, name: object) -> str:
        return _existing(name, "cluster", self._layout.clusters)


def _existing(name: object, noun: str, known: Mapping[str, object]) -> str:
    text = parse_name(name, f"the name of a {noun}")
    if text not in known:
        mend = nearest(text, known) or f" The scheduler's {noun}s attribute lists those there are."
        raise InvalidInput(f"there is no {noun} {shown(text)}.{mend}")
    return text


def _flag(value: object, what: str) -> bool:
    if type(value).__name__ not in ("bool", "bool_"):
        raise InvalidInput(f"{what} must be True or False, not {shown(value)}.")
    return bool(value)


def _check_room_for(value: _Named, kind: type[_Named], known: Mapping[str, object], most: int) -> None:
    noun = kind.__name__.lower()
    if not isinstance(value, kind):
        raise InvalidInput(f"a {noun} must be a {kind.__name__} value, not {shown(value)}.")
    if value.name not in known and len(known) >= most:
        raise InvalidInput(
            f"{noun} {shown(value.name)} is one above the limit of {most:,} {noun}s. Remove some."
        )


def _distinct(values: Iterable[_Named], kind: type[_Named], most: int) -> list[_Named]:
    noun = kind.__name__.lower()
    found: dict[str, _Named] = {}
    for value in parse_list(values, f"{noun}s", f"{kind.__name__} values"):
        _check_room_for(value, kind, found, most)
        if value.name in found:
            raise InvalidInput(f"two {noun}s are named {shown(value.name)}. Rename one.")
        found[value.name] = value
    return list(found.values())
