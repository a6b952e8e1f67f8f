"""Which workers there are, and for how long each has been silent.

Silence is counted only while the server can hear. The leader sweeps at short intervals, and only while its
event loop runs, its commits finish and it holds its lease. So whatever holds it up shows as a gap between two
sweeps, and that gap is left out. The count is never more than the time since the last heartbeat, and so a
worker's lease has surely run out when the count says that it has.
"""

from collections import Counter

import attrs

from vecsched._boottime import boottime
from vecsched.model.errors import quote
from vecsched.service import timing
from vecsched.service.errors import Refused, forbidden
from vecsched.service.storage.rows import ClusterReport, ClusterWorker, Token, TrackedRows, Worker
from vecsched.service.workers.output_gate import OutputGate
from vecsched.service.workers.session import Session


@attrs.define
class WorkerSummary:
    """How a cluster's workers stand, and what its own worker reports.

    A worker that a new leader has yet to hear from is `suspect`, but counts as alive until it is overdue.
    """

    states: Counter[str] = attrs.Factory(Counter)
    alive: int = 0
    taking_work: int = 0
    away: dict[str, str] = attrs.Factory(dict)  # the state of each node whose worker is not ready
    report: ClusterReport | None = None

    @property
    def gone_nodes(self) -> set[str]:
        return {name for name, state in self.away.items() if state == "gone"}

    @property
    def is_down(self) -> bool:
        """Whether the cluster has workers, and every one has gone or fallen silent."""
        return bool(self.states) and not self.alive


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
        self.output_gate = OutputGate()
        self._swept_at, self._last_gap = boottime(), 0.0

    def count_silence(self) -> None:
        """Add the time since the last sweep to each worker's silence, unless the server was held up."""
        now = boottime()
        gap = now - self._swept_at
        for worker in self.rows:
            if worker.gone_at is not None:
                continue
            session, longest = self.sessions[worker.name], worker.heartbeat * timing.LONGEST_SWEEP_GAP
            # The first sweep after a pause counts nothing, since heartbeats may still wait in their sockets.
            # A server that is late every time must count something, or it would never find a dead worker.
            if gap <= longest or self._last_gap > longest:
                session.silent_seconds += min(gap, longest, now - session.last_heartbeat)
        self._swept_at, self._last_gap = now, gap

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
        if not session.is_confirmed or self.is_silent(worker):
            return "suspect"
        if worker.leaving:
            return "leaving"
        if worker.draining:
            return "draining" if session.keys or session.uploads else "drained"
        return "ready"

    def is_silent(self, worker: Worker) -> bool:
        return self.sessions[worker.name].silent_seconds > worker.heartbeat * timing.SUSPECT

    def in_flight(self, name: str) -> int:
        return len(self.sessions[name].keys) if name in self.sessions else 0

    def by_cluster(self) -> dict[str, WorkerSummary]:
        summaries = {cluster: WorkerSummary() for cluster in {worker.cluster for worker in self.rows}}
        for worker in self.rows:
            summary, state = summaries[worker.cluster], self.state_of(worker)
            summary.states[state] += 1
            if worker.gone_at is None and not self.is_silent(worker):
                summary.alive += 1
                summary.taking_work += not (worker.leaving or worker.draining)
            if isinstance(worker, ClusterWorker):
                summary.report = worker.report
            elif state != "ready":
                summary.away[worker.name] = state
        return summaries


def check_scope(token: Token, cluster: str) -> None:
    if token.cluster not in (None, cluster):
        raise forbidden(f"this token is for workers of cluster {quote(token.cluster)} only. Use another.")


def _session_ended(name: str) -> Refused:
    return Refused(409, "session_ended", f"this session of worker {quote(name)} has ended. Join anew.")
