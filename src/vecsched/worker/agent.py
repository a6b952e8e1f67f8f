"""The agent: joins, heartbeats, hands assignments to the executor and sends its reports.

Heartbeats go one at a time, and the lease counts from when one was sent, so an answer that is late or
repeated can neither stretch the lease nor bring back an assignment that has closed. Heartbeats, reports and
output each have a loop of their own, and none waits for another.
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
from vecsched.worker.outbox import Batch, Outbox
from vecsched.worker.protocol import (
    OUTPUT_BYTES_WITH_REPORTS,
    Assignment,
    ClusterReport,
    Heartbeat,
    HeartbeatReply,
    Join,
    Joined,
    NodeAssignment,
    Reports,
    WorkerState,
)
from vecsched.worker.tasks import cancel, until_set

_JOIN_SECONDS: Final = 10
_REPORT_SECONDS: Final = 2  # at least
# A trickle of output is sent no more often, so that one talkative job does not keep the store busy.
_OUTPUT_EVERY_SECONDS: Final = 0.1
# The size of a request of output follows the speed of the link, between these limits.
_LEAST_UPLOAD_BYTES: Final = 2**12
_MOST_UPLOAD_BYTES: Final = 2**20
# In heartbeats: how long a worker that shuts down goes on trying while none of its output is taken.
_UPLOAD_PATIENCE: Final = 3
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
        self._upload_bytes = _MOST_UPLOAD_BYTES // 4
        self._has_uploaded = asyncio.Event()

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
            loops = (self._heartbeat_loop(), self._report_loop(), self._upload_loop())
            tasks = [asyncio.create_task(loop) for loop in loops]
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
        self._outbox.drop_output()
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
        while True:
            await self._outbox.has_reports.wait()
            try:
                await self._report()
            except CallFailed as failure:
                if failure.code == "session_ended":
                    return
                await self._back_off(failure, self._heartbeat / 10)

    async def _report(self, cluster_report: ClusterReport | None = None) -> None:
        batch = self._outbox.take_reports(min(OUTPUT_BYTES_WITH_REPORTS, self._upload_bytes))
        try:
            await self._send(batch, cluster_report)
        except BaseException:
            self._outbox.has_reports.set()
            raise

    async def _upload_loop(self) -> None:
        """Send output until the session ends."""
        while True:
            await self._outbox.has_output.wait()
            # Meanwhile a short job ends, and its output shares a commit with its end.
            await asyncio.sleep(_OUTPUT_EVERY_SECONDS)
            try:
                while await self._upload():
                    pass
            except CallFailed as failure:
                if failure.code == "session_ended":
                    return
                await self._back_off(failure, self._heartbeat / 10)

    async def _upload(self) -> bool:
        """Send one request of output, and tell whether there was enough to send the next at once."""
        size, began = self._upload_bytes, boottime()
        if not (batch := self._outbox.take_output(size)).output:
            return False
        try:
            await self._send(batch)
        except CallFailed:
            # On a slow link, a request of the same size would time out again and again.
            self._upload_bytes = max(size // 4, _LEAST_UPLOAD_BYTES)
            raise
        self._has_uploaded.set()
        share_of_timeout = (boottime() - began) / self._report_seconds
        is_full = batch.is_full or batch.output_bytes > size // 2
        if share_of_timeout > 1 / 2:
            self._upload_bytes = max(size // 2, _LEAST_UPLOAD_BYTES)
        elif share_of_timeout < 1 / 8 and is_full:
            self._upload_bytes = min(size * 2, _MOST_UPLOAD_BYTES)
        return is_full

    @property
    def _report_seconds(self) -> float:
        return max(2 * self._heartbeat, _REPORT_SECONDS)

    async def _send(self, batch: Batch, cluster_report: ClusterReport | None = None) -> None:
        assert self._session is not None
        body = Reports(session=self._session, reports=batch.reports, state=self._state)
        if batch.output:
            body["output"] = batch.output
        if cluster_report is not None:
            body["survey"] = cluster_report
        await self._link.call("POST", f"{self._path}/reports", body, self._report_seconds)
        self._outbox.acknowledge(batch)

    async def _leave(self, working: "asyncio.Task[None]") -> None:
        outbox, self._state = self._outbox, "leaving"
        outbox.stopped_as = "lost", f"worker {self._name} shut down"
        outbox.has_reports.set()
        for key in list(outbox.running):
            self._executor.stop(key, _SHUTDOWN_GRACE * self._heartbeat)
        with suppress(TimeoutError):
            await asyncio.wait_for(outbox.is_idle.wait(), (_SHUTDOWN_GRACE + 1) * self._heartbeat)
        # The loops still run, so the session lasts for as long as the upload, and outlasts a failover.
        give_up_at = boottime() + _UPLOAD_PATIENCE * self._heartbeat
        while outbox.has_output.is_set() and not working.done() and boottime() < give_up_at:
            if await until_set(self._has_uploaded, _OUTPUT_EVERY_SECONDS):
                give_up_at = boottime() + _UPLOAD_PATIENCE * self._heartbeat
        await cancel(working)
        await self._send_last_reports()

    async def _send_last_reports(self) -> None:
        await self._close_executor()
        outbox = self._outbox
        # If the leader cannot be told, it finds out when the lease runs out.
        with suppress(CallFailed):
            while self._session and (outbox.has_reports.is_set() or outbox.has_output.is_set()):
                await (self._report() if outbox.has_reports.is_set() else self._upload())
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
