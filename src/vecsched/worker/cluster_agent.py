"""The agent of a whole cluster, whose work outlives it.

When its session ends it lets go of the work, and the next session adopts that. It reports the cluster's nodes
with any other news, so that an attempt that was lost with a node is not placed there again.
"""

import asyncio
import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING, Final

from vecsched._log import log
from vecsched.worker.admission_protocol import Admissions, Admitted
from vecsched.worker.agent import Agent
from vecsched.worker.executor import Options
from vecsched.worker.link import CallFailed, Link
from vecsched.worker.protocol import Assignment, ClusterReport, HeartbeatReply, Joined, Resize, Resized
from vecsched.worker.tasks import cancel

if TYPE_CHECKING:
    from vecsched.worker.kubernetes.admission.executor import AdmittingExecutor
    from vecsched.worker.kubernetes.executor import KubernetesExecutor

# With many attempts in flight, reports are gathered: a request for each would slow the worker's real work.
_MANY: Final = 50
_GATHER_SECONDS: Final = 0.2
_ADMISSION_SECONDS: Final = 15


def agent_for(link: Link, cluster: str, executor: str, options: Options) -> Agent:
    if options.admit_namespaces:
        from vecsched.worker.kubernetes.admission.executor import AdmittingExecutor

        return AdmittingAgent(link, cluster, executor, options, factory=AdmittingExecutor)  # type: ignore[arg-type]
    return (ClusterAgent if executor == "kubernetes" else Agent)(link, cluster, executor, options)


class ClusterAgent(Agent):
    # Unlike an `Executor`, it starts a `ClusterAssignment`.
    _executor: "KubernetesExecutor"  # type: ignore[assignment]
    _last_sent: ClusterReport | None = None
    _resizes = 0

    def _default_name(self, held: ExitStack) -> str:
        return self._cluster

    def _cluster_report(self) -> ClusterReport:
        return self._executor.cluster_report()

    async def _join(self) -> Joined:
        answer = await super()._join()
        self._last_sent, self._outbox.send_resize = None, self._resize
        self._executor.begin(answer["shard"], self._cluster, self._heartbeat)
        return answer

    async def _work(self) -> None:
        # A task of the executor that dies would leave work unwatched, so the worker ends with it.
        working = asyncio.create_task(super()._work())
        try:
            either: list[asyncio.Future[None]] = [working, self._executor.failure]
            for done in (await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED))[0]:
                done.result()
        finally:
            await cancel(working)

    def _apply(self, answer: HeartbeatReply) -> None:
        super()._apply(answer)
        if answer["whole"]:
            self._executor.mark_synced()

    def _take(self, assignment: Assignment) -> None:
        if "admitted" in assignment and not self._options.admit_namespaces:
            self._outbox.ended(assignment["key"], "stopped", None, "the worker has no --admit-namespace")
            return
        # Even one that is to stop may have pods already.
        self._start(assignment)

    async def _report(self, cluster_report: ClusterReport | None = None) -> None:
        current = cluster_report or self._executor.cluster_report()
        await super()._report(None if current is self._last_sent else current)
        self._last_sent = current
        if self._executor.has_changed:
            self._outbox.has_reports.set()
        if len(self._outbox.running) > _MANY and self._state == "up":
            await asyncio.sleep(_GATHER_SECONDS)

    async def _resize(self, key: str, counts: list[int], finished: list[int]) -> Resized | None:
        if (session := self._session) is None:
            return None
        self._resizes += 1
        body = Resize(session=session, key=key, number=self._resizes, counts=counts, finished=finished)
        while self._session == session and key in self._outbox:
            try:
                answer: Resized = await self._link.call(
                    "POST", f"{self._path}/resizes", body, self._report_seconds
                )
            except CallFailed as failure:
                if failure.error is not None:
                    log("resize_refused", logging.WARNING, worker=self._name, error=str(failure))
                    return None
                await self._back_off(failure, self._heartbeat / 10)
            else:
                return answer if len(answer["ranks"]) == len(counts) else None
        return None

    async def _drop_work(self) -> None:
        await self._executor.detach()
        self._outbox.clear()

    async def _leave(self, working: "asyncio.Task[None]") -> None:
        self._state = "leaving"
        await cancel(working)
        await self._send_last_reports()


class AdmittingAgent(ClusterAgent):
    """It also carries the calls by which its executor submits the objects that it finds in the cluster."""

    _executor: "AdmittingExecutor"

    async def _join(self) -> Joined:
        answer = await super()._join()
        self._executor.begin_admission(self._send_admissions, self._heartbeat)
        return answer

    def _apply(self, answer: HeartbeatReply) -> None:
        super()._apply(answer)
        for assignment in answer["orders"]:
            if stop := assignment["stop"]:
                self._executor.stop_admitted(assignment["key"], stop["cause"])

    async def _send_admissions(self, body: Admissions) -> Admitted | None:
        """Return None, after a pause, if the call failed."""
        try:
            answer: Admitted = await self._link.call(
                "POST",
                f"{self._path}/admissions",
                {**body, "session": self._session},
                _ADMISSION_SECONDS,
            )
        except CallFailed as failure:
            await self._back_off(failure, self._heartbeat / (10 if failure.error is None else 1))
            return None
        return answer
