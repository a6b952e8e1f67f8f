"""`Runner`: one thread owns the scheduler, and every other thread reaches it through a mailbox."""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Final, Self, TypeVar

from vecsched._internal import Placement
from vecsched.model import Conflict, InvalidInput, VecschedError
from vecsched.model.names import parse_name
from vecsched.model.quantities import parse_duration
from vecsched.model.results import Status
from vecsched.model.workload import DemandLike
from vecsched.runner._base import BaseRunner
from vecsched.runner._blocks import Block
from vecsched.runner._calls import Blocking
from vecsched.runner._decision_queue import Decision
from vecsched.runner._driver import SUBMITS, Effect
from vecsched.runner._waiters import timed_out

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
        self.run()
        self.answered.release()

    def run(self) -> None:
        try:
            self.result = self.function()
        except BaseException as error:
            self.error = error

    def wait(self) -> Any:
        self.answered.acquire()
        if self.error is not None:
            raise self.error
        return self.result


def _forward(name: str, effect: Effect) -> Callable[..., Any]:
    def call(self: "Runner", /, *args: Any, **kwargs: Any) -> Any:
        if name in SUBMITS:
            args, kwargs = self._warn_of_stops(args, kwargs, stacklevel=2)
        function = partial(self._driver.call, name, effect, args, kwargs)
        return self._on_owner(function, is_change=effect is not Effect.NONE)

    return call


class Runner(BaseRunner, Blocking, forward=_forward):
    """Runs a `Scheduler` on a thread of its own, and passes each decision to a handler.

    A runner has all the methods of `Scheduler` except `tick`, and any thread may call them. Use it in a
    `with` block, which calls `start` and `close`.

    Args:
        scheduler: The scheduler to run. Until `close`, use it only through the runner.
        dispatch: Starts the work of a `Placement` and returns. Report the end with `finish`.
        stop: Ends the work that a `Stop` names. It is needed for cancels, evictions and time limits.
        finalize: Cleans up after an attempt. Report that with `finalized`.
        pool: How many handlers run at once.
        max_pending: How many more placements may wait for a handler.
        backstop: The longest time between ticks. The runner also ticks at once after a change.
        on_tick: Gets the actions that each tick ended and the warm pools that it released. If it has a
            parameter named `shrunk`, it also gets the replicas that were given up.
        on_error: Gets the exception that a handler raised, and the decision that it was handling.
        on_end: Gets the final `Status` of each action that ends.
        store: The path of a SQLite file that keeps the scheduler's state across restarts.
    """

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
        # These changes have been made, and their callers wait for the next commit.
        self._unanswered: list[_Request] = []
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
                self._driver.end()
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

    @contextmanager
    def admitted(self, demand: DemandLike | None = None, **options: Any) -> Iterator[Placement]:
        """Submit an action with `submit`'s options, wait for its turn, and finish it as the block ends.

        Raises `TimeoutError` if the action times out while it waits, and `Conflict` if it ends otherwise or
        the runner closes. A thread cannot be interrupted, so a stop for the block goes to the `stop` handler.
        """
        self._refuse_on_owner("admitted")
        block = Block()
        # The frame between this one and the caller's is contextlib's.
        (_, demand), options = self._warn_of_stops((block.id, demand), options, stacklevel=3)
        error: BaseException | None = None
        try:
            self._on_owner(partial(self._driver.enter_block, block, demand, options), is_change=True)
            placement = block.turn.result()
            block.is_entered = True
            yield placement
        except BaseException as raised:
            error = raised
            raise
        finally:
            self._on_owner(partial(self._driver.leave_block, block, error), is_change=True)

    def wait(self, id: str, timeout: float | timedelta | str | None = None) -> Status:
        """Return an action's final `Status` once it has one, or raise `TimeoutError`."""
        status: Status = self._wait("wait", parse_name(id, "an action's id"), timeout)
        return status

    def join(self, timeout: float | timedelta | str | None = None) -> None:
        """Wait until no action is unfinished and `on_end` has had them all, or raise `TimeoutError`."""
        self._wait("join", None, timeout)

    def _wait(self, name: str, id: str | None, timeout: float | timedelta | str | None) -> Any:
        self._refuse_on_owner(name)
        timeout_s = (
            None if timeout is None else min(parse_duration(timeout, "timeout"), threading.TIMEOUT_MAX)
        )
        future: Future[Any] = Future()
        try:
            self._on_owner(partial(self._driver.add_waiter, id, future))
            return future.result(timeout_s)
        except TimeoutError:
            raise timed_out(id, timeout_s) from None
        finally:
            if not future.done():
                self._on_owner(partial(self._driver.waiters.remove, id, future))

    def _refuse_on_owner(self, name: str) -> None:
        if threading.current_thread() is self._owner:
            raise Conflict(
                f"{name} would wait for ever in on_tick or on_end, since the next tick waits for them."
            )

    def _view(self, name: str) -> Mapping[str, Any]:
        return self._on_owner(partial(self._driver.view, name))

    def _on_owner(self, function: Callable[[], _R], *, is_change: bool = False) -> _R:
        """Call a function on the scheduler's owner. A change returns only once the store has it."""
        must_commit = is_change and self._driver.store is not None
        if threading.current_thread() is self._owner:
            return self._call_here(function, must_commit)
        request = _Request(function)
        with self._mailbox_lock:
            if not self._serving:
                return self._call_here(function, must_commit)
            self._mailbox.put(partial(self._run_until_commit, request) if must_commit else request)
        result: _R = request.wait()
        return result

    def _call_here(self, function: Callable[[], _R], must_commit: bool) -> _R:
        result = function()
        if must_commit:
            self._driver.commit()
        return result

    def _run_until_commit(self, request: _Request) -> None:
        request.run()
        if request.error is None:
            self._unanswered.append(request)
        else:
            request.answered.release()

    def _commit(self) -> None:
        """Store every change so far in one transaction, and answer all the callers who made them."""
        requests, self._unanswered = self._unanswered, []
        try:
            self._driver.commit()
        except BaseException as error:
            for request in requests:
                # Each caller gets an error of its own, since raising one adds to its traceback.
                request.error = VecschedError(str(error))
                request.error.__cause__ = error.__cause__ or error
            raise
        finally:
            for request in requests:
                request.answered.release()

    def _answer_callers(self) -> None:
        """Commit for the callers whose changes no round has stored. If that fails, they get the error."""
        if self._unanswered:
            with suppress(Exception):
                self._commit()

    def _announce_ends(self) -> None:
        driver = self._driver
        # The revision is read once, so that an `on_end` that ends more actions cannot put the tick off.
        revision = driver.stored_revision
        while (status := driver.waiters.next_end(revision)) is not None:
            try:
                _refuse_coroutine(driver.announce(status))
            except BaseException as error:
                self._report(error, status)
            driver.waiters.announced()
        driver.waiters.answer_joins()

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
            driver.turn_blocks_away()
            while not driver.decision_queue.empty:
                self._drain_mailbox(None)
                self._hand_out()
            # Closed first, so that the last `on_tick` sees every change that was accepted.
            driver.closed = True
            self._round(tick=False)
            self._announce_ends()
        finally:
            with self._mailbox_lock:
                self._serving = False
                for _ in self._handler_threads:
                    self._jobs.put(None)
                driver.closed = True
                while not self._mailbox.empty():
                    self._mailbox.get()()
                self._answer_callers()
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
            self._commit()
            _refuse_coroutine(self._driver.notify())
        except BaseException as error:
            self._driver.retract()
            self._report(error, None)
        else:
            self._driver.publish()

    def _hand_out(self) -> None:
        """Pass on all that is ready: answers to callers, decisions to handlers, and ends to `on_end`."""
        self._answer_callers()
        while (decision := self._driver.decision_queue.take()) is not None:
            self._jobs.put(decision)
        self._announce_ends()

    def _work(self) -> None:
        while (decision := self._jobs.get()) is not None:
            try:
                _refuse_coroutine(self._driver.handle(decision))
            except BaseException as error:
                self._report(error, decision)
            self._mailbox.put(partial(self._driver.decision_queue.done, decision))

    def _report(self, error: BaseException, about: Decision | Status | None) -> None:
        try:
            _refuse_coroutine(self._driver.report(error, about))
        except BaseException as second:
            self._driver.failures.error("on_error_failed", second)


def _refuse_coroutine(result: object) -> None:
    """A lambda can hide a coroutine function, whose work would never be done."""
    if inspect.iscoroutine(result):
        result.close()
        raise InvalidInput("a handler returned a coroutine, which a Runner cannot await. Use AsyncRunner.")
