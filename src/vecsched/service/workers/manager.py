"""Workers joining and leaving, and which of them the engine may use."""

import time
from collections import Counter

import attrs
from msgspec import UNSET
from msgspec.structs import replace

from vecsched._log import log
from vecsched.model.errors import Conflict, VecschedError, nearest, quote
from vecsched.scheduler import Scheduler
from vecsched.service import timing
from vecsched.service.errors import Refused, not_found
from vecsched.service.fleet import node_discovery
from vecsched.service.fleet.configuration import Configuration
from vecsched.service.storage.rows import ClusterReport, ClusterWorker, NodeWorker, Token, Worker
from vecsched.service.workers import routing
from vecsched.service.workers.dispatcher import Dispatcher
from vecsched.service.workers.registry import WorkerRegistry, check_scope
from vecsched.service.workers.session import Session


@attrs.define
class PendingJoin:
    """A worker that asked to join in this pass. `error` is set if the engine would not have its node."""

    worker: Worker
    error: VecschedError | None = None


class WorkerManager:
    """Keeps the engine's nodes and workers in step with the `WorkerRegistry`."""

    def __init__(
        self,
        registry: WorkerRegistry,
        scheduler: Scheduler,
        configuration: Configuration,
        dispatcher: Dispatcher,
    ) -> None:
        self._registry, self._scheduler = registry, scheduler
        self._configuration, self._dispatcher = configuration, dispatcher
        self._joins: dict[str, PendingJoin] = {}
        self._connected: Counter[str] = Counter()
        self.to_reconcile: set[str] = set()  # those whose state may not be what the engine was told
        self.to_route = {worker.cluster for worker in registry.rows}  # clusters whose kinds may have changed
        for worker in registry.rows:
            scheduler.disconnect_worker(worker.name)
            if isinstance(worker, NodeWorker):
                scheduler.set_health(worker.cluster, True, node=worker.name)

    def join(self, worker: Worker, token: Token) -> PendingJoin:
        """Accept a session at the end of this pass: setting a large cluster once for each is slow."""
        name = worker.name
        check_scope(token, worker.cluster)
        if (pending := self._joins.get(name)) is not None:
            if pending.worker.session != worker.session:
                raise _name_taken(name)
            return pending
        self._check_kind(worker)
        if (before := self._registry.rows.get(name)) is not None:
            check_scope(token, before.cluster)
            if before.session == worker.session:
                return PendingJoin(self._registry.find(name, worker.session, token)[0])
            if isinstance(before, ClusterWorker) and before.cluster != worker.cluster:
                raise Conflict(
                    f"worker {quote(name)} is that of cluster {quote(before.cluster)}. Use another name."
                )
            self._check_place(before, worker)
            if not self._may_replace(before, worker):
                raise _name_taken(name)
            if before.gone_at is None:
                self.end(before, "was replaced")
        return self._joins.setdefault(name, PendingJoin(worker))

    def _may_replace(self, before: Worker, worker: Worker) -> bool:
        registry = self._registry
        if isinstance(before, ClusterWorker):
            # A cluster's worker that has been silent for so long writes to its cluster no more.
            return before.gone_at is not None or registry.is_silent(before)
        # A node's work may be running for as long as its lease does.
        return registry.state_of(before) in ("gone", "suspect") and not registry.in_flight(before.name)

    def _check_place(self, before: Worker, worker: Worker) -> None:
        """Work that a worker does not find where it looks is lost, and so it must look in the same place."""
        if not (isinstance(before, ClusterWorker) and isinstance(worker, ClusterWorker)):
            return
        count = self._registry.in_flight(before.name)
        if count and before.report.place != worker.report.place:
            raise Conflict(
                f"cluster {quote(before.cluster)} has work ({count:,} in flight) in {before.report.place}, "
                f"and this worker is in {worker.report.place}. Fix --namespace or KUBECONFIG or, if "
                "those pods are gone, say so: vecsched delete worker NAME --lost."
            )

    def _check_kind(self, worker: Worker) -> None:
        for other in (*self._registry.rows, *(each.worker for each in self._joins.values())):
            if other.cluster == worker.cluster:
                if isinstance(other, NodeWorker) and isinstance(worker, NodeWorker):
                    return
                if type(other) is not type(worker) or other.name != worker.name:
                    raise Conflict(
                        f"cluster {quote(worker.cluster)} has worker {quote(other.name)}, with executor "
                        f"{other.executor}. Use another cluster, or stop and delete that worker."
                    )
                return

    def update_cluster(self, worker: ClusterWorker, report: ClusterReport) -> None:
        if report == (before := worker.report):
            return
        worker.report = report
        try:
            if (report.groups, report.held, report.left) == (before.groups, before.held, before.left):
                node_discovery.set_health_and_usage(self._scheduler, worker.cluster, report)
            else:
                self._configuration.set_nodes(worker.cluster, self._registry.rows)
        except VecschedError as error:
            worker.report = replace(before, problem=f"its nodes are refused: {error}")
            self._configuration.set_nodes(worker.cluster, self._registry.rows)
        self._registry.rows.put(worker.name, worker)
        self.to_route.add(worker.cluster)
        if self._registry.sessions[worker.name].is_connected and report.slots != before.slots:
            self._scheduler.connect_worker(worker.name, worker.cluster, self._slots(worker))

    def _slots(self, worker: Worker) -> int:
        """Nodes that an autoscaler may add take pods too, in a number that is not known."""
        if isinstance(worker, NodeWorker) or worker.report.slots is None:
            return worker.slots
        may_grow = any(map(node_discovery.is_declared, self._scheduler.clusters[worker.cluster].nodes))
        return worker.slots if may_grow else max(min(worker.slots, worker.report.slots), 1)

    def leave(self, worker: Worker) -> None:
        """Give a worker no more work."""
        if not worker.leaving:
            worker.leaving = True
            self._registry.rows.put(worker.name, worker)
            self._connect(worker, False)
            # A cluster's replicas outlive its worker, and the next one adopts them.
            if isinstance(worker, NodeWorker):
                self._dispatcher.replicas.close_on(worker.name)

    def set_draining(self, name: str, draining: bool) -> bool:
        """Give a worker no more work, in any session, or undo that. Return False if it was so already."""
        if (worker := self._registry.rows.get(name)) is None:
            raise not_found("worker", name, nearest(name, [each.name for each in self._registry.rows]))
        if bool(worker.draining) == draining:
            return False
        worker.draining = draining or UNSET
        self._registry.rows.put(name, worker)
        self.to_reconcile.add(name)
        if draining:
            self._dispatcher.replicas.close_on(name)
        log("worker_draining" if draining else "worker_resumed", worker=name)
        return True

    def end(self, worker: Worker, why: str) -> None:
        """End a session. Its nodes stay, so its gangs stay feasible. A node's work has certainly stopped."""
        self._connect(worker, False)
        self._registry.sessions[worker.name].wake()
        self._dispatcher.abandon_uploads(worker.name)
        if isinstance(worker, NodeWorker):
            self._dispatcher.lose(worker.name, f"worker {worker.name} {why}")
            del self._registry.sessions[worker.name]
        worker.gone_at = time.time()
        self.to_route.add(worker.cluster)
        self._registry.rows.put(worker.name, worker)
        log("worker_gone", worker=worker.name, why=why)

    def delete(self, name: str, lost: bool) -> None:
        if (worker := self._registry.rows.get(name)) is None:
            raise not_found("worker", name)
        if worker.gone_at is None:
            raise Conflict(f"worker {quote(name)} still holds its lease. Stop it first.")
        if count := self._registry.in_flight(name):
            if not lost:
                raise Conflict(
                    f"worker {quote(name)} has work that may still be running ({count:,} in flight). "
                    "Start it again or, if you know that the pods are gone, give --lost."
                )
            self._dispatcher.lose(name, f"an admin declared the work of cluster {worker.cluster} lost")
        self._remove([worker])

    def _remove(self, workers: list[Worker]) -> None:
        for worker in workers:
            self._registry.rows.put(worker.name, None)
            if isinstance(worker, ClusterWorker):
                del self._registry.sessions[worker.name]
                node_discovery.set_health_and_usage(self._scheduler, worker.cluster, ClusterReport())
        for cluster in {worker.cluster for worker in workers}:
            self._configuration.set_nodes(cluster, self._registry.rows)
            self.to_route.add(cluster)

    def sweep(self, gone_before: float) -> None:
        """Look for workers that have fallen silent, and remove those that went before a time.

        A drained worker is kept, so that it does not take work when it comes back from a long repair.
        """
        self._registry.count_silence()
        expired = []
        for worker in list(self._registry.rows):
            if worker.gone_at is not None:
                is_kept = worker.draining or self._registry.in_flight(worker.name)
                if worker.gone_at < gone_before and not is_kept:
                    expired.append(worker)
                continue
            missed = self._registry.sessions[worker.name].silent_seconds / worker.heartbeat
            if missed > timing.LOST:
                self.end(worker, "let its lease run out")
            elif missed > timing.SUSPECT:
                self._connect(worker, False)
        self._remove(expired)

    def reconcile(self) -> None:
        """Add this pass's arrivals, and connect or disconnect the unsettled."""
        joins, self._joins = list(self._joins.values()), {}
        if joins and not self._admit(joins):
            for pending in joins:
                self._admit([pending])
        while self.to_reconcile:
            worker = self._registry.rows.get(self.to_reconcile.pop())
            if worker is not None and worker.gone_at is None:
                self._connect(worker, self._registry.state_of(worker) == "ready")
        while self.to_route:
            if (cluster := self.to_route.pop()) in self._scheduler.clusters:
                routing.tell_engine(self._scheduler, self._registry, cluster)

    def _admit(self, joins: list[PendingJoin]) -> bool:
        rows, new = self._registry.rows, {pending.worker.name: pending.worker for pending in joins}
        after = [*(worker for worker in rows if worker.name not in new), *new.values()]
        moved = (before.cluster for name in new if (before := rows.get(name)))
        clusters = dict.fromkeys((*(worker.cluster for worker in new.values()), *moved))
        self.to_route.update(clusters)
        known = {cluster for cluster in clusters if cluster in self._scheduler.clusters}
        try:
            for cluster in clusters:
                self._configuration.set_nodes(cluster, after)
        except VecschedError as error:
            for cluster in clusters:
                if cluster in known:
                    self._configuration.set_nodes(cluster, rows)
                elif cluster in self._scheduler.clusters:
                    self._scheduler.remove_cluster(cluster)
            if len(joins) == 1:
                joins[0].error = error
            return len(joins) == 1
        for name, worker in new.items():
            if (before := rows.get(name)) is not None:
                worker.draining = before.draining
            rows.put(name, worker)
            last = self._registry.sessions.get(name)
            session = self._registry.sessions[name] = Session()
            session.is_confirmed = True
            if last is not None:
                session.keys = last.keys
                self._dispatcher.hand_over(name)
        for worker in new.values():
            if not worker.draining:
                self._connect(worker, True)
            elif isinstance(worker, NodeWorker):
                # If it has moved to another cluster its node is new, and so healthy until this.
                self._scheduler.set_health(
                    worker.cluster, not self._connected[worker.cluster], node=worker.name
                )
        return True

    def _connect(self, worker: Worker, wanted: bool) -> None:
        session, s, cluster = self._registry.sessions[worker.name], self._scheduler, worker.cluster
        if session.is_connected == wanted:
            return
        session.is_connected = wanted
        self.to_route.add(cluster)
        if wanted:
            node = worker.name if isinstance(worker, NodeWorker) else None
            s.connect_worker(worker.name, cluster, self._slots(worker), node=node)
        else:
            s.disconnect_worker(worker.name)
        if isinstance(worker, NodeWorker):
            self._update_node_health(worker, wanted)

    def _update_node_health(self, worker: NodeWorker, is_connected: bool) -> None:
        """Mark a node unhealthy while its worker is away, so that a gang that needs it blocks nobody.

        If a cluster has no connected worker at all, its nodes count as healthy. Nothing can start there
        anyway, and the reason shown for the wait should be `no_worker`.
        """
        cluster, sessions = worker.cluster, self._registry.sessions
        self._connected[cluster] += 1 if is_connected else -1
        connected = self._connected[cluster]
        is_first_or_last = connected == (1 if is_connected else 0)
        for each in self._registry.rows if is_first_or_last else (worker,):
            if each.cluster == cluster:
                is_up = each.name in sessions and sessions[each.name].is_connected
                self._scheduler.set_health(cluster, is_up or not connected, node=each.name)


def _name_taken(name: str) -> Refused:
    message = f"another worker named {quote(name)} still holds its lease. Wait, or use another name."
    return Refused(409, "name_taken", message)
