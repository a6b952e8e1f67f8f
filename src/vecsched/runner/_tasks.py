"""`AsyncRunner`: the event loop owns the scheduler, one task ticks, and each handler is a task."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

from vecsched.model import Conflict
from vecsched.runner._base import BaseRunner
from vecsched.runner._calls import Awaited
from vecsched.runner._decision_queue import Decision
from vecsched.runner._driver import Effect, log_failure


def _forward(name: str, effect: Effect) -> Callable[..., Any]:
    async def call(self: "AsyncRunner", /, *args: Any, **kwargs: Any) -> Any:
        self._check_loop()
        # A loop of calls must let the tick run. Yielding first means that a cancelled call changed nothing.
        if asyncio.current_task() is not self._owner:
            await asyncio.sleep(0)
        result = self._driver.call(name, effect, args, kwargs)
        if effect is not Effect.NONE:
            self._wake.set()
        return result

    return call


class AsyncRunner(BaseRunner, Awaited, forward=_forward):
    """A `Runner` for asyncio: its calls are awaited, and at most `pool` handlers run at once."""

    def _prepare(self, handlers: Mapping[str, object]) -> None:
        self._wake = asyncio.Event()
        self._owner: asyncio.Task[None] | None = None
        self._handlers: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        """Start ticking. From now until `close`, reach the scheduler only through the runner."""
        self._driver.start()
        self._owner = asyncio.create_task(self._owner_loop(), name="vecsched-runner")

    async def close(self) -> None:
        """Tick a last time, and wait until every decision has been handled. From a handler, do not wait.

        Cancelling this cancels the handlers, and rolls back the placements that none has seen.
        """
        if self._owner is None:
            self._driver.closed = True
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
                self._hand_out()
                await self._sleep(driver.sleep_s())
            await self._round(tick=True)
            self._hand_out()
            while not driver.decision_queue.empty:
                await self._sleep(None)
                self._hand_out()
            # Closed first, so that the last `on_tick` sees every change that was accepted.
            driver.closed = True
            await self._round(tick=False)
        finally:
            driver.end()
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
            await _await_result(self._driver.notify())
        except (Exception, asyncio.CancelledError) as error:
            if self._owner and self._owner.cancelling():
                raise
            self._driver.retract()
            await self._report(error, None)
        else:
            self._driver.publish()

    def _hand_out(self) -> None:
        while (decision := self._driver.decision_queue.take()) is not None:
            task = asyncio.create_task(self._work(decision), name="vecsched-handler")
            self._handlers.add(task)
            task.add_done_callback(partial(self._done, decision))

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

    async def _report(self, error: BaseException, decision: Decision | None) -> None:
        try:
            await _await_result(self._driver.report(error, decision))
        except Exception as second:
            log_failure("on_error_failed", second)


async def _await_result(result: object) -> None:
    """Wait for a handler's coroutine. A task that it returns is work it has started, and runs on."""
    if inspect.isawaitable(result) and not isinstance(result, asyncio.Task):
        await result
