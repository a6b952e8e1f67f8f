"""Which workers there are, and which of them the engine may use."""

import time
from collections import Counter
from collections.abc import Callable

import attrs

from vecsched._log import log
from vecsched._steady import steady
from vecsched.model.errors import Conflict, VecschedError, shown
from vecsched.scheduler import Scheduler
from vecsched.service import timing
from vecsched.service.errors import Refused, forbidden, not_found
from vecsched.service.fleet import Configuration
from vecsched.service.rows import Named, Token, Worker
from vecsched.service.sessions import Session


@attrs.define
class Arrival:
    """A worker that asked to join in this pass. `error` is set if the engine would not have its node."""

    worker: Worker
    error: VecschedError | None = None


class Roll:
    """The workers and their sessions. It needs no engine, so leases are renewed while that is loading."""

    def __init__(self, rows: dict[str, Worker]) -> None:
        self.rows = Named(rows)
        self.sessions = {name: Session() for name, worker in rows.items() if worker.gone_at is None}

    def find(self, name: str, session: str, token: Token) -> tuple[Worker, Session]:
        worker = self.rows.get(name)
        if worker is not None:
            check_scope(token, worker.cluster)
        if worker is None or worker.session != session or worker.gone_at is not None:
            raise _session_ended(name)
        return worker, self.sessions[name]

    def state_of(self, worker: Worker) -> str:
        if worker.gone_at is not None:
            return "gone"
        session = self.sessions[worker.name]
        if not session.is_known or steady() - session.heard > worker.heartbeat * timing.SUSPECT:
            return "suspect"
        return "leaving" if worker.leaving else "ready"

    def ready_by_cluster(self) -> Counter[str]:
        return Counter(worker.cluster for worker in self.rows if self.state_of(worker) == "ready")


class Crew:
    """Keeps the engine's nodes and workers in step with the roll."""

    def __init__(
        self, roll: Roll, scheduler: Scheduler, configuration: Configuration, lose: Callable[[str, str], None]
    ) -> None:
        self._roll, self._scheduler, self._configuration, self._lose = roll, scheduler, configuration, lose
        self._arrivals: dict[str, Arrival] = {}
        self._connected: Counter[str] = Counter()
        self.unsettled: set[str] = set()  # those whose state may not be what the engine was told
        for worker in roll.rows:
            scheduler.disconnect_worker(worker.name)
            scheduler.set_health(worker.cluster, True, node=worker.name)

    def join(self, worker: Worker, token: Token) -> Arrival:
        """Accept a session at the end of this pass: setting a large cluster once for each is slow."""
        name = worker.name
        check_scope(token, worker.cluster)
        if (arrival := self._arrivals.get(name)) is not None:
            if arrival.worker.session != worker.session:
                raise _name_taken(name)
            return arrival
        if (before := self._roll.rows.get(name)) is not None:
            check_scope(token, before.cluster)
            if before.session == worker.session:
                return Arrival(self._roll.find(name, worker.session, token)[0])
            if before.gone_at is None:
                # Its work may be running for as long as its lease does.
                if self._roll.sessions[name].keys or self._roll.state_of(before) != "suspect":
                    raise _name_taken(name)
                self.end(before, "was replaced")
        return self._arrivals.setdefault(name, Arrival(worker))

    def leave(self, worker: Worker) -> None:
        """Give a worker no more work."""
        if not worker.leaving:
            worker.leaving = True
            self._roll.rows.put(worker.name, worker)
            self._connect(worker, False)

    def end(self, worker: Worker, why: str) -> None:
        """End a session whose work has certainly stopped. Its node stays, so its gangs stay feasible."""
        self._connect(worker, False)
        self._lose(worker.name, f"worker {worker.name} {why}")
        self._roll.sessions.pop(worker.name).wake()
        worker.gone_at = time.time()
        self._roll.rows.put(worker.name, worker)
        log("worker_gone", worker=worker.name, why=why)

    def delete(self, name: str) -> None:
        if (worker := self._roll.rows.get(name)) is None:
            raise not_found("worker", name)
        if worker.gone_at is None:
            raise Conflict(f"worker {shown(name)} still holds its lease. Stop it first.")
        self._remove([worker])

    def _remove(self, workers: list[Worker]) -> None:
        for worker in workers:
            self._roll.rows.put(worker.name, None)
        for cluster in {worker.cluster for worker in workers}:
            self._configuration.set_nodes(cluster, self._roll.rows)

    def sweep(self, gone_before: float) -> None:
        """Look for workers that have fallen silent, and remove those that went before a time."""
        now, expired = steady(), []
        for worker in list(self._roll.rows):
            if worker.gone_at is not None:
                if worker.gone_at < gone_before:
                    expired.append(worker)
                continue
            missed = (now - self._roll.sessions[worker.name].heard) / worker.heartbeat
            if missed > timing.LOST:
                self.end(worker, "let its lease run out")
            elif missed > timing.SUSPECT:
                self._connect(worker, False)
        self._remove(expired)

    def settle(self) -> None:
        """Add this pass's arrivals, and connect or disconnect the unsettled."""
        arrivals, self._arrivals = list(self._arrivals.values()), {}
        if arrivals and not self._admit(arrivals):
            for arrival in arrivals:
                self._admit([arrival])
        while self.unsettled:
            worker = self._roll.rows.get(self.unsettled.pop())
            if worker is not None and worker.gone_at is None:
                self._connect(worker, self._roll.state_of(worker) == "ready")

    def _admit(self, arrivals: list[Arrival]) -> bool:
        rows, new = self._roll.rows, {arrival.worker.name: arrival.worker for arrival in arrivals}
        after = [*(worker for worker in rows if worker.name not in new), *new.values()]
        moved = (before.cluster for name in new if (before := rows.get(name)))
        clusters = dict.fromkeys((*(worker.cluster for worker in new.values()), *moved))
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
            if len(arrivals) == 1:
                arrivals[0].error = error
            return len(arrivals) == 1
        for name, worker in new.items():
            rows.put(name, worker)
            session = self._roll.sessions[name] = Session()
            session.is_known = True
        for worker in new.values():
            self._connect(worker, True)
        return True

    def _connect(self, worker: Worker, wanted: bool) -> None:
        session, s, cluster = self._roll.sessions[worker.name], self._scheduler, worker.cluster
        if session.is_connected == wanted:
            return
        session.is_connected = wanted
        if wanted:
            s.connect_worker(worker.name, cluster, worker.slots, node=worker.name)
        else:
            s.disconnect_worker(worker.name)
        self._connected[cluster] += 1 if wanted else -1
        # A node without its worker is unhealthy, so that a gang that needs it blocks nobody. With no worker
        # at all that is so anyway, and the wait's reason should be no_worker.
        left = self._connected[cluster]
        for each in self._roll.rows if left == wanted else (worker,):
            if each.cluster == cluster:
                is_up = each.name in self._roll.sessions and self._roll.sessions[each.name].is_connected
                s.set_health(cluster, is_up or not left, node=each.name)


def check_scope(token: Token, cluster: str) -> None:
    if token.cluster not in (None, cluster):
        raise forbidden(f"this token is for workers of cluster {shown(token.cluster)} only. Use another.")


def _session_ended(name: str) -> Refused:
    return Refused(409, "session_ended", f"this session of worker {shown(name)} has ended. Join anew.")


def _name_taken(name: str) -> Refused:
    message = f"another worker named {shown(name)} still holds its lease. Wait, or use another name."
    return Refused(409, "name_taken", message)
