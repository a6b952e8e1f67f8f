"""`Runner`: one thread owns the scheduler, and every other thread reaches it through a mailbox."""

import inspect
import threading
from collections.abc import Callable, Mapping
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Final, Self, TypeVar

from vecsched.model import InvalidInput
from vecsched.runner._base import BaseRunner
from vecsched.runner._calls import Blocking
from vecsched.runner._decision_queue import Decision
from vecsched.runner._driver import Effect, log_failure

_R = TypeVar("_R")

# `with Runner(...) as runner` starts the threads before it binds the name, which handlers may use.
_FIRST_SLEEP_S: Final = 0.02


class _Request:
    """A call and its answer. A bare lock, because a Future's condition costs more than most calls."""

    __slots__ = ("answered", "error", "function", "result")

    def __init__(self, function: Callable[[], Any]) -> None:
        self.function = function
        self.error: BaseException | None = None
        self.answered = threading.Lock()
        self.answered.acquire()

    def __call__(self) -> None:
        try:
            self.result = self.function()
        except BaseException as error:
            self.error = error
        self.answered.release()

    def wait(self) -> Any:
        self.answered.acquire()
        if self.error is not None:
            raise self.error
        return self.result


def _forward(name: str, effect: Effect) -> Callable[..., Any]:
    def call(self: "Runner", /, *args: Any, **kwargs: Any) -> Any:
        return self._on_owner(partial(self._driver.call, name, effect, args, kwargs))

    return call


class Runner(BaseRunner, Blocking, forward=_forward):
    """Owns a scheduler, takes its calls from any thread, and gives its decisions to `pool` threads."""

    def _prepare(self, handlers: Mapping[str, object]) -> None:
        for name, handler in handlers.items():
            if inspect.iscoroutinefunction(handler):
                raise InvalidInput(
                    f"{name} is a coroutine function, which a Runner cannot await. Use AsyncRunner."
                )
        self._mailbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._jobs: SimpleQueue[Decision | None] = SimpleQueue()
        # Held to post a call, so that none is posted after the owner's last look. No tick holds it.
        self._mailbox_lock = threading.RLock()
        self._serving = False
        self._owner = threading.Thread(target=self._owner_loop, name="vecsched-runner", daemon=True)
        self._handler_threads: list[threading.Thread] = []

    def start(self) -> None:
        """Start ticking. From now until `close`, reach the scheduler only through the runner."""
        with self._mailbox_lock:
            self._driver.start()
            for index in range(self._driver.pool):
                thread = threading.Thread(target=self._work, name=f"vecsched-handler-{index}", daemon=True)
                thread.start()
                self._handler_threads.append(thread)
            self._serving = True
            self._owner.start()

    def close(self) -> None:
        """Tick a last time, and wait until every decision has been handled. From a handler, do not wait."""
        with self._mailbox_lock:
            if self._owner.ident is None:
                self._driver.closed = True
                return
            self._mailbox.put(partial(setattr, self._driver, "closing", True))
        if threading.current_thread() not in (self._owner, *self._handler_threads):
            for thread in (self._owner, *self._handler_threads):
                thread.join()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _view(self, name: str) -> Mapping[str, Any]:
        return self._on_owner(partial(self._driver.view, name))

    def _on_owner(self, function: Callable[[], _R]) -> _R:
        if threading.current_thread() is self._owner:
            return function()
        request = _Request(function)
        with self._mailbox_lock:
            if not self._serving:
                return function()
            self._mailbox.put(request)
        result: _R = request.wait()
        return result

    def _owner_loop(self) -> None:
        driver = self._driver
        try:
            self._drain_mailbox(_FIRST_SLEEP_S)
            self._round(tick=True)
            self._hand_out()
            while not driver.closing:
                self._drain_mailbox(driver.sleep_s())
                if driver.closing or not driver.sleep_s():
                    self._round(tick=True)
                self._hand_out()
            while not driver.decision_queue.empty:
                self._drain_mailbox(None)
                self._hand_out()
            # Closed first, so that the last `on_tick` sees every change that was accepted.
            driver.closed = True
            self._round(tick=False)
        finally:
            with self._mailbox_lock:
                self._serving = False
                for _ in self._handler_threads:
                    self._jobs.put(None)
                driver.closed = True
                while not self._mailbox.empty():
                    self._mailbox.get()()
                driver.end()

    def _drain_mailbox(self, timeout_s: float | None) -> None:
        try:
            first = self._mailbox.get(timeout=timeout_s and min(timeout_s, threading.TIMEOUT_MAX))
        except Empty:
            return
        # Only what is here already, so that busy callers cannot put the tick off.
        more = self._mailbox.qsize()
        first()
        for _ in range(more):
            self._mailbox.get()()

    def _round(self, *, tick: bool) -> None:
        try:
            if tick:
                self._driver.tick()
            _refuse_coroutine(self._driver.notify())
        except BaseException as error:
            self._driver.retract()
            self._report(error, None)
        else:
            self._driver.publish()

    def _hand_out(self) -> None:
        while (decision := self._driver.decision_queue.take()) is not None:
            self._jobs.put(decision)

    def _work(self) -> None:
        while (decision := self._jobs.get()) is not None:
            try:
                _refuse_coroutine(self._driver.handle(decision))
            except BaseException as error:
                self._report(error, decision)
            self._mailbox.put(partial(self._driver.decision_queue.done, decision))

    def _report(self, error: BaseException, decision: Decision | None) -> None:
        try:
            _refuse_coroutine(self._driver.report(error, decision))
        except BaseException as second:
            log_failure("on_error_failed", second)


def _refuse_coroutine(result: object) -> None:
    """A lambda can hide a coroutine function, whose work would never be done."""
    if inspect.iscoroutine(result):
        result.close()
        raise InvalidInput("a handler returned a coroutine, which a Runner cannot await. Use AsyncRunner.")
