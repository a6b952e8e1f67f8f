"""Which workers there are, and when each was heard."""

from collections import Counter
from typing import NamedTuple

from vecsched._boottime import boottime
from vecsched.model.errors import quote
from vecsched.service import timing
from vecsched.service.errors import Refused, forbidden
from vecsched.service.storage.rows import ClusterReport, ClusterWorker, Token, TrackedRows, Worker
from vecsched.service.workers.session import Session


class WorkerSummary(NamedTuple):
    """How many of a cluster's workers take work, and what its own worker reports."""

    ready: int
    report: ClusterReport | None


class WorkerRegistry:
    """The workers and their sessions. It needs no engine, so leases are renewed while that is loading."""

    def __init__(self, rows: dict[str, Worker]) -> None:
        self.rows = TrackedRows(rows)
        # A cluster's worker keeps its session when it has gone, as its work goes on.
        self.sessions = {
            name: Session()
            for name, each in rows.items()
            if each.gone_at is None or isinstance(each, ClusterWorker)
        }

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
        if not self.sessions[worker.name].is_confirmed or self.is_silent(worker):
            return "suspect"
        return "leaving" if worker.leaving else "ready"

    def is_silent(self, worker: Worker) -> bool:
        return boottime() - self.sessions[worker.name].last_heartbeat > worker.heartbeat * timing.SUSPECT

    def in_flight(self, name: str) -> int:
        return len(self.sessions[name].keys) if name in self.sessions else 0

    def by_cluster(self) -> dict[str, WorkerSummary]:
        ready = Counter(worker.cluster for worker in self.rows if self.state_of(worker) == "ready")
        return {
            worker.cluster: WorkerSummary(
                ready[worker.cluster], worker.report if isinstance(worker, ClusterWorker) else None
            )
            for worker in self.rows
        }


def check_scope(token: Token, cluster: str) -> None:
    if token.cluster not in (None, cluster):
        raise forbidden(f"this token is for workers of cluster {quote(token.cluster)} only. Use another.")


def _session_ended(name: str) -> Refused:
    return Refused(409, "session_ended", f"this session of worker {quote(name)} has ended. Join anew.")
