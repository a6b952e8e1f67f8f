"""`Scheduler`: configuration and explanations around the compiled calls."""

import reprlib
import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Final, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from vecsched._core import Engine
from vecsched._engine import cold
from vecsched._engine.persist.restore import restore
from vecsched._engine.queries.messages import wait_from
from vecsched._engine.queries.tallies import (
    ADMISSIONS,
    NOTHING_COUNTED,
    cluster_usage,
    queue_tally,
    queue_usage,
    stats_of,
    tenant_usage,
)
from vecsched._log import log
from vecsched._orders import check_order_exists
from vecsched._quota_log import QuotaLog
from vecsched.config import Fleet
from vecsched.model import (
    Cluster,
    Conflict,
    InvalidInput,
    Queue,
    Resources,
    Tenant,
    VecschedError,
    Workload,
)
from vecsched.model.errors import inside, invalid, nearest, quote
from vecsched.model.limits import MAX_CLUSTERS, MAX_MODELS, MAX_QUEUES
from vecsched.model.names import parse_flag, parse_list, parse_name
from vecsched.model.quantities import parse_count
from vecsched.model.resources import ResourcesLike, as_resources
from vecsched.model.results import Gate, GateLike, State, StateLike, Status, Usage, Wait
from vecsched.model.stats import Stats, Tally, summed
from vecsched.model.tenant_tree import check_tenant_tree
from vecsched.model.workload import DemandLike

if TYPE_CHECKING:
    from vecsched.kernels import Scorer

_Named = TypeVar("_Named", Cluster, Queue, Tenant)

_MAX_SLOTS: Final = 2**31 - 1


class Scheduler(Engine):
    """Decides which actions start, where they start, and why the others wait.

    Call `submit` to add work, `tick` to learn what to start and stop, and `finish` to report each end. The
    scheduler runs nothing itself. Only one thread may use it; to call it from several, use a `Runner`.

    Args:
        clusters: Where work can run.
        queues: Where work waits. If none is given there is one, named `default`.
        tenants: Groups of queues, with the limits and guarantees that they share.
        clock: A function that returns seconds. It is the scheduler's only source of time.
        use_workers: Whether each placement also takes a slot on a worker that `connect_worker` added.
        gate: Whether a lack of resources makes an action wait. See `Gate`.
        remember: How many ended actions are kept, or None for all.
        cluster_scorer: Ranks the clusters where an action fits. See `vecsched.kernels`.
        node_scorer: Ranks the tracked nodes where a pod fits.
    """

    _retired = NOTHING_COUNTED  # what removed queues and clusters counted, so that totals only grow

    def __init__(
        self,
        clusters: Iterable[Cluster] = (),
        queues: Iterable[Queue] = (),
        tenants: Iterable[Tenant] = (),
        *,
        clock: Callable[[], float] = time.time,
        use_workers: bool = False,
        gate: GateLike = "enforce",
        remember: int | None = 100_000,
        cluster_scorer: "Scorer | None" = None,
        node_scorer: "Scorer | None" = None,
    ) -> None:
        if not callable(clock):
            raise InvalidInput(f"clock must be a function that returns seconds, not {quote(clock)}.")
        if isinstance(clusters, Fleet):
            raise InvalidInput(
                "Scheduler takes a fleet's parts. "
                "Write Scheduler(fleet.clusters, fleet.queues, fleet.tenants)."
            )
        all_clusters = _distinct(clusters, Cluster, MAX_CLUSTERS)
        all_queues = _distinct(queues, Queue, MAX_QUEUES) or [Queue("default")]
        all_tenants = _distinct(tenants, Tenant, MAX_QUEUES)
        kept = None if remember is None else parse_count(remember, "remember")
        scorers = _scorer(cluster_scorer, "cluster_scorer"), _scorer(node_scorer, "node_scorer")
        self._set_up(clock, Gate.parse(gate, "gate"), parse_flag(use_workers, "use_workers"), kept, *scorers)
        for cluster in all_clusters:
            cold.put_cluster(self, cluster)
        if all_tenants:
            check_tenant_tree({tenant.name: tenant for tenant in all_tenants})
            cold.put_tenants(self, all_tenants)
        for queue in all_queues:
            self._check_references(queue)
            cold.put_queue(self, queue)
        self._start_quota_log()

    def __repr__(self) -> str:
        try:
            clusters, queues, unfinished = self.clusters, self.queues, cold.unfinished_count(self)
        except VecschedError:
            # It is in a tick, or is not yet set up.
            return f"<{type(self).__name__}>"
        return (
            f"<{type(self).__name__} clusters={reprlib.repr(list(clusters))} "
            f"queues={reprlib.repr(list(queues))} unfinished={unfinished}>"
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Scheduler cannot be copied or pickled. Give its snapshot() to the restore() of a new one."
        )

    @property
    def queues(self) -> Mapping[str, Queue]:
        """The queues by name."""
        return MappingProxyType(self._layout.queues)

    @property
    def clusters(self) -> Mapping[str, Cluster]:
        """The clusters by name, in the order in which they were added."""
        return MappingProxyType(self._layout.clusters)

    @property
    def tenants(self) -> Mapping[str, Tenant]:
        """The tenants by name."""
        return MappingProxyType(self._layout.tenants)

    def snapshot(self) -> list[dict[str, Any]]:
        """Return records of the whole state, for `restore`. This does not affect what `changes` returns."""
        return cold.snapshot(self)

    def changes(self) -> list[dict[str, Any]]:
        """Return the records that have changed since the last call. The first call returns all records."""
        return cold.changes(self)

    def validate(self) -> None:
        """Recompute every count and index from the actions, and raise `VecschedError` on a difference."""
        cold.validate(self)

    def restore(self, records: Iterable[Mapping[str, Any]] | Mapping[str, Mapping[str, Any]]) -> None:
        """Take on the configuration and the work that `snapshot` or `changes` recorded, placing nothing.

        Records that are damaged, incomplete or of a newer format raise `InvalidInput` and change nothing.
        """
        try:
            restore(self, records)
        except BaseException:
            self._start_quota_log()  # a restore that fails may also have rebuilt the layout
            raise
        self._note_restored()

    def _note_restored(self) -> None:
        self._start_quota_log()
        self._retired = NOTHING_COUNTED
        log("restored", queues=len(self.queues), clusters=len(self.clusters))

    def set_tenant(self, tenant: Tenant) -> None:
        """Add a tenant or change one. Work in flight goes on, even above a lowered limit."""
        _check_room_for(tenant, Tenant, self._layout.tenants, MAX_QUEUES)
        known = self._layout.tenants.get(tenant.name)
        # Moving a tenant changes the depth of all that is under it.
        is_moved = known is not None and known.parent != tenant.parent
        tenants = ChainMap({tenant.name: tenant}, self._layout.tenants)
        check_tenant_tree(tenants, [tenant.name, *(tenants if is_moved else ())])
        cold.put_tenants(self, [tenant])
        self._quota_log.owner_changed(known, tenant)
        log("tenant_set", tenant=tenant.name)

    def remove_tenant(self, tenant: str) -> None:
        """Remove a tenant that no queue and no tenant names."""
        if queues := self._queues_of(tenant := _existing(tenant, "tenant", self._layout.tenants)):
            log("change_refused", tenant=tenant, queues=len(queues))
            raise Conflict(f"tenant {quote(tenant)} is named by queue {quote(queues[0])}. Change that first.")
        if children := [name for name, each in self._layout.tenants.items() if each.parent == tenant]:
            log("change_refused", tenant=tenant, queues=0)
            raise Conflict(
                f"tenant {quote(tenant)} is the parent of {quote(children[0])}. Change that first."
            )
        before = self._layout.tenants[tenant]
        cold.remove_tenant(self, tenant)
        self._quota_log.owner_changed(before, None)
        log("tenant_removed", tenant=tenant)

    def set_queue(self, queue: Queue) -> None:
        """Add a queue or change one. Work in flight goes on, even above a lowered limit."""
        _check_room_for(queue, Queue, self._layout.queues, MAX_QUEUES)
        self._check_references(queue)
        before = self._layout.queues.get(queue.name)
        cold.put_queue(self, queue)
        self._quota_log.owner_changed(before, queue)
        log("queue_set", queue=queue.name)

    def set_cluster(self, cluster: Cluster) -> None:
        """Add a cluster or change one. Work in flight goes on, even above a lowered capacity."""
        _check_room_for(cluster, Cluster, self._layout.clusters, MAX_CLUSTERS)
        cold.put_cluster(self, cluster)
        self._quota_log.cluster_changed(cluster.name)
        log("cluster_set", cluster=cluster.name)

    def remove_queue(self, queue: str) -> None:
        """Remove a queue that has no unfinished action, open run or warm pool."""
        tally = queue_tally(self, queue := self._queue(queue))
        if unfinished := tally.pending + tally.in_flight:
            log("change_refused", queue=queue, unfinished=unfinished)
            raise Conflict(f"queue {quote(queue)} has work ({unfinished:,} unfinished). Drain it first.")
        if cold.queue_facts(self, queue).refcount:
            log("change_refused", queue=queue, unfinished=0)
            raise Conflict(
                f"queue {quote(queue)} still has an open run, a warm pool or an action on its way to it. "
                "Close any open run; a pool goes once it has been idle for its idle_ttl."
            )
        before = self._layout.queues[queue]
        cold.remove_queue(self, queue)
        self._retired = summed([self._retired, tally])
        self._quota_log.owner_changed(before, None)
        log("queue_removed", queue=queue)

    def remove_cluster(self, cluster: str) -> None:
        """Remove a cluster that has nothing in flight, and its workers."""
        facts = cold.cluster_facts(self, cluster := self._cluster(cluster))
        if facts.in_flight:
            log("change_refused", cluster=cluster, unfinished=facts.in_flight)
            raise Conflict(
                f"cluster {quote(cluster)} has work ({facts.in_flight:,} in flight). "
                "Mark it unhealthy, and let that finish first."
            )
        if facts.pools or facts.finalizers:
            log("change_refused", cluster=cluster, unfinished=0)
            held = "an environment's pool" if facts.pools else "a finalizer that is not done"
            raise Conflict(f"cluster {quote(cluster)} has {held}. Mark it unhealthy, and let that end first.")
        cold.remove_cluster(self, cluster)
        self._retired = summed(
            [self._retired, Tally({name: facts.counters[name] for name in ADMISSIONS}, 0, 0, {})]
        )
        self._quota_log.cluster_changed(cluster)
        log("cluster_removed", cluster=cluster)

    def drain(self, queue: str) -> None:
        """Make a queue reject new actions, except those of runs that are in flight. `resume` undoes this."""
        cold.set_draining(self, self._queue(queue), True)
        log("queue_draining", queue=queue)

    def resume(self, queue: str) -> None:
        """Let a queue that is draining or drained take new actions again."""
        cold.set_draining(self, self._queue(queue), False)
        log("queue_resumed", queue=queue)

    def set_health(self, cluster: str, healthy: bool, *, node: str | None = None) -> None:
        """Say whether a cluster, or one of its tracked nodes, may get new work."""
        cluster, healthy = self._cluster(cluster), parse_flag(healthy, "healthy")
        if node is not None:
            if cold.set_node_health(self, cluster, _node(node), healthy):
                log("health_set", cluster=cluster, node=node, healthy=healthy)
        elif cold.set_cluster_health(self, cluster, healthy):
            log("health_set", cluster=cluster, healthy=healthy)

    def set_external_usage(
        self, cluster: str, resources: ResourcesLike | list[Resources] | None, *, node: str | None = None
    ) -> None:
        """Say how much of a cluster, or of a tracked node, is used by work placed by others.

        A cluster's may be a list, to give each GPU model its own.
        """
        cluster = self._cluster(cluster)
        is_list = isinstance(resources, list) and node is None
        given: Any = resources if is_list else [] if resources is None else [resources]
        if len(given) > MAX_MODELS + 1:
            raise InvalidInput(f"external usage has {len(given):,} parts. Give one for each gpu model.")
        parts = tuple(each for part in given if (each := as_resources(part, "external usage")) != Resources())
        if any(len(part.gpu_models) > 1 for part in parts):
            raise InvalidInput("external usage names several gpu models. Name one, or give a bare count.")
        text = "; ".join(map(str, parts)) or "nothing"
        if node is None:
            cold.put_cluster_external(self, cluster, parts)
            log("external_usage_set", cluster=cluster, resources=text)
        else:
            cold.put_node_external(self, cluster, _node(node), parts[0] if parts else None)
            log("external_usage_set", cluster=cluster, node=node, resources=text)

    def connect_worker(self, id: str, cluster: str, slots: int, *, node: str | None = None) -> None:
        """Add a worker that runs `slots` actions at once, or change its slots. Its work stays counted.

        With `node` it is that tracked node's own, and gets the actions whose first pod goes there.
        The node then takes at most `slots` pods.
        """
        if not self._layout.use_workers:
            raise InvalidInput("this scheduler has no workers. Make it with use_workers=True.")
        id, cluster = parse_name(id, "a worker's id"), self._cluster(cluster)
        cold.connect_worker(
            self, id, cluster, parse_count(slots, "slots", _MAX_SLOTS), None if node is None else _node(node)
        )
        log("worker_connected", worker=id, cluster=cluster, slots=slots)

    def disconnect_worker(self, id: str) -> bool:
        """Give a worker no more work. Return False if it was not connected.

        The actions that it has stay in flight until `finish` is called for them.
        """
        if was_connected := cold.disconnect_worker(self, parse_name(id, "a worker's id")):
            log("worker_disconnected", worker=id)
        return was_connected

    def resize(
        self, id: str, demand: DemandLike | None, *, attempt: int | None = None, remove: Iterable[int] = ()
    ) -> bool:
        """Charge an attempt in flight for other counts or amounts from now on. A retry is not affected.

        Return False, changing nothing, if it is not in flight or its growth does not pass the gate. A pod set
        that shrinks gives back the pods that `remove` numbers, from 0 as in `nodes`, and then its last.
        """
        number = None if attempt is None else parse_count(attempt, "attempt", _MAX_SLOTS, 1)
        pods = {parse_count(pod, "a pod in remove") for pod in parse_list(remove, "remove", "pods' numbers")}
        return cold.resize_attempt(self, id, demand, number, pods)

    def status(self, id: str) -> Status:
        """Return an action's `Status`."""
        return cold.status(self, id)

    def explain(self, id: str) -> Wait | None:
        """Say why an action waits, or return None if it is not pending."""
        facts = cold.facts_of_action(self, id)
        return None if facts is None else wait_from(facts, self._layout, partial(cold.match_pod_sets, self))

    def why_not(
        self,
        demand: DemandLike | None,
        *,
        queue: str = "default",
        max_runtime: float | timedelta | None = None,
        priority: int = 0,
        expected_runtime: float | timedelta | None = None,
    ) -> Wait | None:
        """Say why an action submitted now would wait, or return None if it would start."""
        facts = cold.facts_of_demand(self, demand, queue, max_runtime, priority, expected_runtime, None, None)
        return (
            None
            if facts.reason is None
            else wait_from(facts, self._layout, partial(cold.match_pod_sets, self))
        )

    def fits(self, demands: Iterable[DemandLike | None]) -> NDArray[np.bool_]:
        """Return a boolean array that says where each demand fits now, ignoring queues and reservations.

        It has a row for each demand and a column for each cluster. The first call loads numba.
        """
        from vecsched.kernels._fit import fit_matrix  # numba is slow to load

        return cold.fit_matrix(self, parse_list(demands, "demands", "Demand values"), fit_matrix)

    def _read_workload(self, value: object) -> Workload:
        """Read a `demand` argument that is neither a `Demand` nor a `Workload`. The engine calls this."""
        from vecsched.demand._reading import is_readable, workload_of  # most programs never need it

        if not is_readable(value):
            raise InvalidInput(
                "demand must be a Demand, such as Demand.pods(1, cpu=2), a Workload, or something that "
                f"workload_of reads, such as a manifest or a Flyte task, not {quote(value)}."
            )
        return workload_of(value)

    def actions(
        self, *, queue: str | None = None, run: str | None = None, state: StateLike | None = None
    ) -> list[Status]:
        """Return the `Status` of the known actions that match, oldest first."""
        return cold.list_statuses(
            self,
            None if queue is None else self._queue(queue),
            None if run is None else parse_name(run, "run"),
            None if state is None else State.parse(state, "state"),
        )

    def usage(
        self, *, queue: str | None = None, cluster: str | None = None, tenant: str | None = None
    ) -> Usage:
        """Return what one queue, cluster or tenant is using. Name exactly one of the three.

        A cluster's `pending` counts the pending actions of the queues that may use it.
        """
        if sum(name is not None for name in (queue, cluster, tenant)) != 1:
            raise InvalidInput("usage takes one queue, cluster or tenant. Write usage(queue=NAME).")
        if cluster is not None:
            return cluster_usage(self, self._cluster(cluster))
        if queue is not None:
            return queue_usage(self, self._queue(queue))
        return tenant_usage(self, _existing(tenant, "tenant", self._layout.tenants))

    def stats(self) -> Stats:
        """Return counters and wait histograms, in all and for each queue and cluster."""
        return stats_of(self, self._retired)

    def _start_quota_log(self) -> None:
        layout = self._layout
        self._quota_log = QuotaLog(layout.capacities, layout.queues, layout.tenants)

    def _check_references(self, queue: Queue) -> None:
        if queue.tenant is not None and queue.tenant not in self._layout.tenants:
            raise invalid(
                f"queue {quote(queue.name)} names tenant {quote(queue.tenant)}, which does not exist."
                f"{nearest(queue.tenant, self._layout.tenants) or ' Add it first.'}",
                "tenant",
            )
        before = self._layout.queues.get(queue.name)
        for field in "clusters", "prefer":
            for name in getattr(queue, field) or ():
                if name not in self._layout.clusters and name not in (getattr(before, field, None) or ()):
                    raise invalid(
                        f"queue {quote(queue.name)} names cluster {quote(name)}, which does not exist."
                        f"{nearest(name, self._layout.clusters) or ' Add it first.'}",
                        field,
                    )
        # A restored queue keeps its order even where the plugin is missing.
        if before is None or before.order != queue.order:
            with inside("order", owner=f"queue {quote(queue.name)}"):
                check_order_exists(queue.order)

    def _queues_of(self, tenant: str) -> list[str]:
        return [name for name, queue in self._layout.queues.items() if queue.tenant == tenant]

    def _queue(self, name: object) -> str:
        return _existing(name, "queue", self._layout.queues)

    def _cluster(self, name: object) -> str:
        return _existing(name, "cluster", self._layout.clusters)


def _existing(name: object, noun: str, known: Mapping[str, object]) -> str:
    text = parse_name(name, f"the name of a {noun}")
    if text not in known:
        hint = nearest(text, known) or f" The scheduler's {noun}s attribute lists those there are."
        raise InvalidInput(f"there is no {noun} {quote(text)}.{hint}")
    return text


def _scorer(value: object, what: str) -> "Scorer | None":
    if value is None:
        return None
    from vecsched.kernels import Scorer  # numba is slow to load

    if not isinstance(value, Scorer):
        raise InvalidInput(
            f"{what} must be compiled, not {quote(value)}. Decorate it with vecsched.kernels.scorer."
        )
    return value


def _node(name: object) -> str:
    return parse_name(name, "the name of a node")


def _check_room_for(value: _Named, kind: type[_Named], known: Mapping[str, object], most: int) -> None:
    noun = kind.__name__.lower()
    if not isinstance(value, kind):
        raise InvalidInput(f"a {noun} must be a {kind.__name__} value, not {quote(value)}.")
    if value.name not in known and len(known) >= most:
        raise InvalidInput(
            f"{noun} {quote(value.name)} is one above the limit of {most:,} {noun}s. Remove some."
        )


def _distinct(values: Iterable[_Named], kind: type[_Named], most: int) -> list[_Named]:
    noun = kind.__name__.lower()
    found: dict[str, _Named] = {}
    for value in parse_list(values, f"{noun}s", f"{kind.__name__} values"):
        _check_room_for(value, kind, found, most)
        if value.name in found:
            raise InvalidInput(f"two {noun}s are named {quote(value.name)}. Rename one.")
        found[value.name] = value
    return list(found.values())
