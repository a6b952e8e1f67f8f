"""`AsyncRunner`: the event loop owns the scheduler, one task ticks, and each handler is a task."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any, Self

from vecsched._internal import Placement
from vecsched.model import Conflict
from vecsched.model.names import parse_name
from vecsched.model.quantities import parse_duration
from vecsched.model.results import Status
from vecsched.model.workload import DemandLike
from vecsched.runner._base import BaseRunner
from vecsched.runner._blocks import Block
from vecsched.runner._calls import Awaited
from vecsched.runner._decision_queue import Decision
from vecsched.runner._driver import SUBMITS, Effect
from vecsched.runner._waiters import timed_out


def _forward(name: str, effect: Effect) -> Callable[..., Any]:
    async def call(self: "AsyncRunner", /, *args: Any, **kwargs: Any) -> Any:
        self._check_loop()
        if name in SUBMITS:
            args, kwargs = self._warn_of_stops(args, kwargs, stacklevel=2)
        # A loop of calls must let the tick run. Yielding first means that a cancelled call changed nothing.
        if asyncio.current_task() is not self._owner:
            await asyncio.sleep(0)
        result = self._driver.call(name, effect, args, kwargs)
        if effect is not Effect.NONE:
            await self._changed()
        return result

    return call


class AsyncRunner(BaseRunner, Awaited, forward=_forward):
    """A `Runner` for asyncio, which takes the same arguments.

    It has all the methods of `Scheduler` except `tick`, as coroutines to await on one event loop. Handlers
    are coroutine functions, or plain functions that do not block.
    """

    def _prepare(self, handlers: Mapping[str, object]) -> None:
        self._wake = asyncio.Event()
        self._owner: asyncio.Task[None] | None = None
        self._handlers: set[asyncio.Task[None]] = set()
        self._commit_lock = asyncio.Lock()
        # One thread writes the store, so batches reach it in order even when their callers are cancelled.
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="vecsched-store")

    async def start(self) -> None:
        """Start ticking. From now until `close`, reach the scheduler only through the runner."""
        self._driver.start()
        self._owner = asyncio.create_task(self._owner_loop(), name="vecsched-runner")

    async def close(self) -> None:
        """Tick a last time, and wait until every decision has been handled. From a handler, do not wait.

        Cancelling this cancels the handlers, and rolls back the placements that none has seen.
        """
        if self._owner is None:
            self._end()
            return
        self._check_loop()
        self._driver.closing = True
        self._wake.set()
        if not self._owner.done() and asyncio.current_task() not in (self._owner, *self._handlers):
            await self._owner

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @asynccontextmanager
    async def admitted(self, demand: DemandLike | None = None, **options: Any) -> AsyncIterator[Placement]:
        """Submit an action with `submit`'s options, wait for its turn, and finish it as the block ends.

        A stop cancels the block, as `asyncio.timeout` does. A time limit then raises `TimeoutError`, as it
        does while the action waits. A cancel, an eviction, or a runner that closes before the action's
        turn raises `Conflict`.
        """
        self._refuse_on_owner("admitted")
        task = asyncio.current_task()
        assert task is not None
        cancels_before = task.cancelling()
        block = Block(interrupt=task.cancel)
        self._driver.enter_block(block, demand, options)
        error: BaseException | None = None
        try:
            await self._changed()
            placement = await asyncio.wrap_future(block.turn)
            if block.stop is not None:
                raise block.stop_error()
            block.is_entered = True
            yield placement
        except BaseException as raised:
            error = raised
            raise
        finally:
            # This comes before any await, so that a second cancellation cannot leave the action charged.
            self._driver.leave_block(block, error)
            was_interrupted = block.is_entered and block.stop is not None
            is_only_cancel = was_interrupted and task.uncancel() <= cancels_before
            await self._changed()
            if is_only_cancel and isinstance(error, asyncio.CancelledError):
                raise block.stop_error() from error

    async def wait(self, id: str, timeout: float | timedelta | str | None = None) -> Status:
        """Return an action's final `Status` once it has one, or raise `TimeoutError`."""
        status: Status = await self._wait("wait", parse_name(id, "an action's id"), timeout)
        return status

    async def join(self, timeout: float | timedelta | str | None = None) -> None:
        """Wait until no action is unfinished and `on_end` has had them all, or raise `TimeoutError`."""
        await self._wait("join", None, timeout)

    async def _wait(self, name: str, id: str | None, timeout: float | timedelta | str | None) -> Any:
        self._refuse_on_owner(name)
        timeout_s = None if timeout is None else parse_duration(timeout, "timeout")
        future: Future[Any] = Future()
        self._driver.add_waiter(id, future)
        if future.done():
            return future.result()
        try:
            async with asyncio.timeout(timeout_s):
                return await asyncio.wrap_future(future)
        except TimeoutError:
            raise timed_out(id, timeout_s) from None
        finally:
            self._driver.waiters.remove(id, future)

    def _refuse_on_owner(self, name: str) -> None:
        self._check_loop()
        if asyncio.current_task() is self._owner:
            raise Conflict(
                f"{name} would wait for ever in on_tick or on_end, since the next tick waits for them."
            )

    async def _changed(self) -> None:
        """Have the owner look at a change, and wait until the store has it."""
        self._wake.set()
        if self._driver.store is not None:
            await self._commit()
            self._wake.set()

    async def _commit(self) -> None:
        """Store every change so far. Those made during one write share the next."""
        driver, store = self._driver, self._driver.store
        if store is None:
            return
        revision = driver.revision
        async with self._commit_lock:
            if store.revision < revision:
                batch = store.collect(driver.revision)
                if batch.rows:
                    await asyncio.wrap_future(self._writer.submit(store.write, batch))
                store.confirm(batch)

    def _end(self) -> None:
        self._writer.shutdown()
        self._driver.end()

    def _view(self, name: str) -> Mapping[str, Any]:
        return self._driver.view(name)

    def _check_loop(self) -> None:
        owner = self._owner
        if owner and not owner.done() and owner.get_loop() is not asyncio.get_running_loop():
            raise Conflict(
                "this AsyncRunner runs on another event loop. Call it by asyncio.run_coroutine_threadsafe."
            )

    async def _owner_loop(self) -> None:
        driver = self._driver
        try:
            while not driver.closing:
                if not driver.sleep_s():
                    await self._round(tick=True)
                await self._hand_out()
                await self._sleep(driver.sleep_s())
            await self._round(tick=True)
            await self._hand_out()
            driver.turn_blocks_away()
            while not driver.decision_queue.empty:
                await self._sleep(None)
                await self._hand_out()
            # Closed first, so that the last `on_tick` sees every change that was accepted.
            driver.closed = True
            await self._round(tick=False)
            await self._announce_ends()
        finally:
            self._end()
            for task in self._handlers:
                task.cancel()
            await asyncio.gather(*self._handlers, return_exceptions=True)

    async def _sleep(self, seconds: float | None) -> None:
        if seconds == 0 or self._wake.is_set():
            await asyncio.sleep(0)
        elif seconds is None:
            await self._wake.wait()
        else:
            timer = asyncio.get_running_loop().call_later(seconds, self._wake.set)
            try:
                await self._wake.wait()
            finally:
                timer.cancel()
        self._wake.clear()

    async def _round(self, *, tick: bool) -> None:
        try:
            if tick:
                self._driver.tick()
            await self._commit()
            await _await_result(self._driver.notify())
        except (Exception, asyncio.CancelledError) as error:
            if self._owner and self._owner.cancelling():
                raise
            self._driver.retract()
            await self._report(error, None)
        else:
            self._driver.publish()

    async def _hand_out(self) -> None:
        """Pass on all that is ready: decisions to handlers, and ends to `on_end`."""
        while (decision := self._driver.decision_queue.take()) is not None:
            task = asyncio.create_task(self._work(decision), name="vecsched-handler")
            self._handlers.add(task)
            task.add_done_callback(partial(self._done, decision))
        await self._announce_ends()

    async def _announce_ends(self) -> None:
        driver = self._driver
        # The revision is read once, so that actions that end meanwhile cannot put the tick off.
        revision = driver.stored_revision
        while (status := driver.waiters.next_end(revision)) is not None:
            try:
                await _await_result(driver.announce(status))
            except (Exception, asyncio.CancelledError) as error:
                if self._owner and self._owner.cancelling():
                    raise
                await self._report(error, status)
            driver.waiters.announced()
        driver.waiters.answer_joins()

    async def _work(self, decision: Decision) -> None:
        try:
            await _await_result(self._driver.handle(decision))
        except (Exception, asyncio.CancelledError) as error:
            # Cancelled too, since the work may be half started.
            await self._report(error, decision)

    def _done(self, decision: Decision, task: asyncio.Task[None]) -> None:
        self._handlers.discard(task)
        self._driver.decision_queue.done(decision)
        if task.cancelled():
            self._driver.undelivered(decision)
        self._wake.set()

    async def _report(self, error: BaseException, about: Decision | Status | None) -> None:
        try:
            await _await_result(self._driver.report(error, about))
        except Exception as second:
            self._driver.failures.error("on_error_failed", second)


async def _await_result(result: object) -> None:
    """Wait for a handler's coroutine. A task that it returns is work it has started, and runs on."""
    if inspect.isawaitable(result) and not isinstance(result, asyncio.Task):
        await result
