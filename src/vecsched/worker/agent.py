"""The agent: joins, heartbeats, hands assignments to the executor and sends its reports.

Heartbeats go one at a time, and the lease counts from when one was sent, so an answer that is late or
repeated can neither stretch the lease nor bring back an assignment that has closed.
"""

import asyncio
import ipaddress
import logging
import secrets
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from typing import Final, cast

from vecsched._boottime import boottime
from vecsched._log import log
from vecsched.client._target import segment
from vecsched.config import to_plain
from vecsched.model import InvalidInput, Resources
from vecsched.model.errors import quote
from vecsched.worker.executor import Events, Executor, Options, executor_named
from vecsched.worker.link import CallFailed, Link
from vecsched.worker.names import claim_name
from vecsched.worker.outbox import Outbox
from vecsched.worker.protocol import (
    Assignment,
    ClusterReport,
    Heartbeat,
    HeartbeatReply,
    Join,
    Joined,
    NodeAssignment,
    Report,
    Reports,
    WorkerState,
)
from vecsched.worker.tasks import cancel

_JOIN_SECONDS: Final = 10
_REPORT_SECONDS: Final = 2  # at least
# Output alone is sent no more often, so that one talkative job does not keep the store busy.
_OUTPUT_EVERY_SECONDS: Final = 0.1
_SHUTDOWN_GRACE: Final = 2  # heartbeats


class Agent:
    def __init__(
        self,
        link: Link,
        cluster: str,
        executor: str,
        options: Options,
        *,
        is_local: bool = False,
        factory: Callable[[Options, Events], Executor] | None = None,
    ) -> None:
        self._link, self._cluster, self._executor_name, self._options = link, cluster, executor, options
        self._is_local = is_local  # inside a server, where it is no news that the server stands by
        self._outbox = Outbox()
        self._executor = (factory or executor_named(executor))(options, self._outbox)
        if not isinstance(getattr(self._executor, "resources", None), Resources):
            raise InvalidInput(f"executor {quote(executor)} has no `resources`. Set that to a Resources.")
        if not isinstance(getattr(self._executor, "slots", None), int):
            raise InvalidInput(f"executor {quote(executor)} has no `slots`. Set that to a whole number.")
        self._kinds = _kinds_of(self._executor, executor)
        self._name = self._path = self._address = self._last_error = ""
        self._session: str | None = None
        self._heartbeat = 5.0
        self._state: WorkerState = "up"
        self._is_closed = False

    async def run(self, stop: asyncio.Event) -> None:
        """Work until `stop` is set, and then stop the work and say so."""
        with ExitStack() as held:
            self._name = self._options.name or self._default_name(held)
            self._path = f"/workers/{segment(self._name, 'the name of a worker')}"
            await self._executor.open()
            working, stopping = asyncio.create_task(self._work()), asyncio.create_task(stop.wait())
            try:
                await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
                if working.done():
                    working.result()
                await self._leave(working)
            finally:
                await cancel(working, stopping)
                await self._close_executor()
                await self._link.close()

    def _default_name(self, held: ExitStack) -> str:
        return claim_name(held)

    async def _close_executor(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            await self._executor.close()

    async def _work(self) -> None:
        while self._state == "up":
            await self._join()
            tasks = [asyncio.create_task(self._heartbeat_loop()), asyncio.create_task(self._report_loop())]
            try:
                for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                    task.result()
            finally:
                await cancel(*tasks)
            log("session_ended", logging.WARNING, worker=self._name)
            self._session = None
            await self._drop_work()

    async def _drop_work(self) -> None:
        self._close(list(self._outbox))
        await self._outbox.is_idle.wait()

    def _cluster_report(self) -> ClusterReport | None:
        """Return what makes a join that of a cluster worker."""
        return None

    async def _join(self) -> Joined:
        session = secrets.token_hex(16)
        while True:
            self._address = self._options.address or await asyncio.to_thread(self._link.own_address)
            body: Join = {
                "session": session,
                "cluster": self._cluster,
                "executor": self._executor_name,
                "resources": to_plain(self._executor.resources),
                "labels": dict(self._options.labels),
                "slots": self._executor.slots,
                "address": self._address,
            }
            if self._kinds is not None:
                body["kinds"] = self._kinds
            if (cluster_report := self._cluster_report()) is not None:
                body["survey"] = cluster_report
            elif self._options.taints:
                body["taints"] = list(self._options.taints)
            try:
                answer: Joined = await self._link.call("PUT", self._path, body, _JOIN_SECONDS)
                break
            except CallFailed as failure:
                if failure.code == "session_ended":
                    session = secrets.token_hex(16)
                elif failure.error is not None and failure.code != "name_taken":
                    raise failure.error from None
                await self._back_off(failure, 0.05 if self._is_local else 0.5)
        self._session, self._last_error, self._heartbeat = session, "", answer["heartbeat"]
        resources = str(self._executor.resources)
        log(
            "joined",
            worker=self._name,
            cluster=self._cluster,
            resources=resources,
            slots=self._executor.slots,
        )
        return answer

    async def _heartbeat_loop(self) -> None:
        """Heartbeat until the session ends."""
        assert self._session is not None
        cursor, is_fresh = None, False
        while True:
            sent, body = boottime(), Heartbeat(session=self._session, cursor=cursor, wait=is_fresh)
            try:
                answer: HeartbeatReply = await self._link.call(
                    "POST", f"{self._path}/heartbeat", body, 2 * self._heartbeat
                )
            except CallFailed as failure:
                if failure.code == "session_ended":
                    return
                # Even a revoked token ends the work only when the lease runs out.
                is_fresh = False
                await self._back_off(failure, self._heartbeat / 10)
                continue
            # After a stall of our own, the assignments may have gone to another worker.
            if is_fresh := boottime() < sent + answer["lease"] / 2:
                self._executor.renew(answer["lease"], sent)
                self._apply(answer)
                cursor = answer["cursor"]
                if self._last_error:
                    self._last_error = ""
                    log("reconnected", worker=self._name, epoch=answer["epoch"])

    def _apply(self, answer: HeartbeatReply) -> None:
        outbox, given = self._outbox, {assignment["key"] for assignment in answer["orders"]}
        self._close([key for key in outbox if key not in given] if answer["whole"] else answer["closed"])
        # A replica starts before the actions in it.
        for assignment in sorted(answer["orders"], key=lambda each: "in_replica" in each):
            key, stop = assignment["key"], assignment["stop"]
            if key not in outbox:
                outbox.open(key, in_replica=cast(NodeAssignment, assignment).get("in_replica"))
                self._take(assignment)
            if stop and key in outbox.running:
                self._executor.stop(key, stop["grace"])

    def _take(self, assignment: Assignment) -> None:
        if assignment["stop"] or self._state != "up":
            self._outbox.ended(assignment["key"], "stopped")
        else:
            self._start(assignment)

    def _start(self, assignment: Assignment) -> None:
        # The service gives each kind of worker the kind of assignment that its executor takes.
        given = cast(NodeAssignment, {**assignment, "address": self._reachable(assignment["address"])})
        pods = len(given.get("pods", ())) or given["pod_count"]
        log("starting", action=given["action"], attempt=given["attempt"], pods=pods)
        try:
            self._executor.start(given)
        except Exception as error:
            log("start_failed", logging.ERROR, action=assignment["action"], exc_info=error)
            self._outbox.ended(
                assignment["key"], "failed", None, f"executor {self._executor_name} raised {error!r}"
            )

    def _reachable(self, address: str) -> str:
        """A worker that reaches the server by loopback is, for those that do not, where the server is."""
        return self._link.host if _is_loopback(address) and not _is_loopback(self._address) else address

    def _close(self, keys: list[str]) -> None:
        for key in keys:
            self._outbox.close(key)
            if key in self._outbox.running:
                self._executor.stop(key, 0)

    async def _report_loop(self) -> None:
        """Send reports until the session ends."""
        outbox = self._outbox
        while True:
            await outbox.has_reports.wait()
            try:
                reports = await self._report()
            except CallFailed as failure:
                if failure.code == "session_ended":
                    return
                await self._back_off(failure, self._heartbeat / 10)
                continue
            if any(report["event"] == "output" for report in reports):
                with suppress(TimeoutError):
                    await asyncio.wait_for(outbox.has_urgent_reports.wait(), _OUTPUT_EVERY_SECONDS)

    async def _report(self, cluster_report: ClusterReport | None = None) -> list[Report]:
        assert self._session is not None
        reports = self._outbox.take()
        body = Reports(session=self._session, reports=reports, state=self._state)
        if cluster_report is not None:
            body["survey"] = cluster_report
        await self._link.call(
            "POST", f"{self._path}/reports", body, max(2 * self._heartbeat, _REPORT_SECONDS)
        )
        self._outbox.acknowledge(reports)
        return reports

    async def _leave(self, working: "asyncio.Task[None]") -> None:
        outbox, self._state = self._outbox, "leaving"
        outbox.stopped_as = "lost", f"worker {self._name} shut down"
        outbox.has_reports.set()
        for key in list(outbox.running):
            self._executor.stop(key, _SHUTDOWN_GRACE * self._heartbeat)
        with suppress(TimeoutError):
            await asyncio.wait_for(outbox.is_idle.wait(), (_SHUTDOWN_GRACE + 1) * self._heartbeat)
        await cancel(working)
        await self._send_last_reports()

    async def _send_last_reports(self) -> None:
        await self._close_executor()
        # If the leader cannot be told, it finds out when the lease runs out.
        with suppress(CallFailed):
            while self._session and self._outbox.has_reports.is_set():
                await self._report()
            if self._session:
                self._state = "gone"
                await self._report()
        log("left", worker=self._name)

    async def _back_off(self, failure: CallFailed, seconds: float) -> None:
        if self._last_error != str(failure) and not (
            self._is_local and failure.code in ("not_leader", "loading")
        ):
            self._last_error = str(failure)
            log("call_failed", logging.WARNING, worker=self._name, error=self._last_error)
        await asyncio.sleep(seconds)


def _kinds_of(executor: Executor, name: str) -> list[str] | None:
    """Return the kinds of work that an executor runs, or None if it does not say, and so runs all."""
    if (kinds := getattr(executor, "kinds", None)) is None:
        return None
    is_collection = isinstance(kinds, Collection) and not isinstance(kinds, str)
    if not is_collection or not all(isinstance(kind, str) and kind for kind in kinds):
        raise InvalidInput(
            f"executor {quote(name)} has {quote(kinds)} as its `kinds`. "
            'Set that to a list such as ["command"].'
        )
    return sorted(set(kinds))


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"
