"""The thread that ticks for an `Executor`, and turns the ends of actions into the ends of futures.

A lock guards the scheduler, so `submit` costs no switch of threads, as it would through a `Runner`. Backends
and futures run other people's code, so they are called only when the lock is not held.

An action is finished only when its backend has reported every pod. Whoever takes a call out of `_open`,
under the lock, ends its future, so that happens exactly once.
"""

import itertools
import re
import threading
import traceback
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from vecsched._internal import Placement, now
from vecsched.executor._attempt import Attempt, Backend, Call, PodEnd
from vecsched.executor._future import Future
from vecsched.executor._stuck import StuckFinder
from vecsched.model import UnknownAction, VecschedError
from vecsched.model.results import Outcome, Reason, State, Wait
from vecsched.scheduler import Scheduler

# The most seconds between ticks while there are calls, since the scheduler's clock may not be the real one.
_BACKSTOP_S = 0.1
_SHORTEST_SLEEP_S = 0.001
_OWN_ID = re.compile(r"call-([0-9]{1,18})")


class Loop:
    """Owns a scheduler from `start` until it is closed and every call has ended."""

    def __init__(self, scheduler: Scheduler, backends: dict[str, Backend], on_exit: Callable[[], object]):
        self._scheduler = scheduler
        self._backends = backends
        self._on_exit = on_exit
        taken = (_OWN_ID.fullmatch(status.action) for status in scheduler.actions())
        self._numbers = itertools.count(1 + max((int(match[1]) for match in taken if match), default=0))
        self._lock = threading.RLock()
        # None only wakes the thread.
        self._mailbox: SimpleQueue[PodEnd | None] = SimpleQueue()
        self._open: dict[str, tuple[Future[Any], Call]] = {}
        self._attempts: dict[str, Attempt] = {}
        self._cancelled: set[str] = set()
        self._stuck = StuckFinder(scheduler)
        # What the thread must do once it has let go of the lock.
        self._effects: deque[Callable[[], object]] = deque()
        self._woken = self._closing = False
        self._exited = threading.Event()
        self._thread = threading.Thread(target=self._run, name="vecsched-executor", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def submit(self, call: Call, demand: Any, options: Mapping[str, Any], needs: Hashable) -> Future[Any]:
        with self._lock:
            if self._closing:
                raise RuntimeError("the Executor has been shut down, so it takes no calls. Make a new one.")
            action = f"call-{next(self._numbers)}"
            future: Future[Any] = Future(action, self)
            self._scheduler.submit(action, demand, **options)
            self._open[action] = future, call
            self._stuck.unchecked[action] = needs
            self._wake()
        return future

    def explain(self, action: str) -> Wait | None:
        with self._lock:
            wait = self._scheduler.explain(action) if action in self._open else None
            if wait is None or wait.reason is not Reason.NEW:
                return wait
            # The caller has overtaken the thread, and wants the reason that the next tick will find.
            self._wake()
            self._tick()
            return self._scheduler.explain(action) if action in self._open else None

    def is_in_flight(self, action: str) -> bool:
        return action in self._attempts

    def cancel(self, action: str) -> bool:
        """Cancel a call, and return False if it had ended."""
        with self._lock:
            if action not in self._open:
                return False
            self._scheduler.cancel(action)
            self._wake()
            if action in self._attempts:
                self._cancelled.add(action)
                return True
            future = self._take(action)
        future._end_as_cancelled("cancel")
        return True

    def cancel_all(self, *, running_too: bool) -> None:
        """Cancel the calls in one step, so that none starts in the room that another leaves."""
        with self._lock:
            waiting = [action for action in self._open if action not in self._attempts]
            running = [self._open[action][0] for action in self._attempts] if running_too else []
            for action in waiting:
                self._scheduler.cancel(action)
            futures = [self._take(action) for action in waiting]
            self._wake()
        for future in running:
            future.cancel()
        for future in futures:
            future._end_as_cancelled("shutdown")

    def close(self) -> None:
        """Take no more calls. This takes no lock, because the garbage collector may call it."""
        self._closing = True
        self._mailbox.put(None)

    def join(self) -> None:
        """Wait for the thread to end, unless this is that thread, in a future's callback."""
        if threading.current_thread() is not self._thread:
            self._exited.wait()

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._mailbox.put(None)

    def _take(self, action: str) -> Future[Any]:
        self._stuck.unchecked.pop(action, None)
        self._cancelled.discard(action)
        return self._open.pop(action)[0]

    def _run(self) -> None:
        try:
            sleep_s = None
            while True:
                sleep_s = self._round(sleep_s)
                with self._lock:
                    if self._closing and not self._open and not self._effects:
                        break
        except BaseException as error:
            traceback.print_exc()
            self._abort(error)
        finally:
            try:
                # The futures outlive the loop, and must not keep the user's pools alive.
                backends, self._backends = set(self._backends.values()), {}
                while backends:
                    backends.pop().close()
            finally:
                self._on_exit()
                self._exited.set()

    def _round(self, sleep_s: float | None) -> float | None:
        """Wait for news, tick and act on the decisions. Return how long the next round may wait."""
        messages = []
        with suppress(Empty):
            messages.append(self._mailbox.get(timeout=sleep_s))
        with self._lock:
            self._woken = False
            messages += [self._mailbox.get() for _ in range(self._mailbox.qsize())]
            for end in messages:
                if end is not None:
                    self._pod_ended(end)
            sleep_s = self._tick()
        while self._effects:
            self._effects.popleft()()
        return sleep_s

    def _tick(self) -> float | None:
        decisions = self._scheduler.tick()
        for ended in decisions.ended:
            if ended.action in self._open:
                self._end(ended.action, ended.state, ended.reason, None)
        for placement in decisions.placed:
            self._begin(placement)
        for stop in decisions.stops:
            if (attempt := self._attempts.get(stop.action)) is not None:
                self._effects.append(partial(attempt.backend.stop, attempt))
        if not self._open:
            return None
        wakeup = decisions.next_wakeup
        is_idle = not self._attempts and not self._woken
        for action, wait in self._stuck.find(self._open if is_idle else ()):
            self._scheduler.cancel(action)
            self._open[action][0]._final_wait = wait
            self._end(action, State.FAILED, f"{wait.reason}: {wait.message}", None)
            self._wake()
        if wakeup is None:
            return _BACKSTOP_S
        return min(_BACKSTOP_S, max(wakeup - now(self._scheduler), _SHORTEST_SLEEP_S))

    def _begin(self, placement: Placement) -> None:
        action = placement.action
        if action not in self._open:
            # Ctrl-C came in the middle of `submit`, so nobody has this action's future.
            self._scheduler.finish(action, Outcome.STOPPED)
            self._wake()
            return
        backend = self._backends[placement.cluster]
        attempt = Attempt(self._open[action][1], placement, backend, self._mailbox.put)
        self._attempts[action] = attempt
        self._stuck.unchecked.pop(action, None)
        self._scheduler.started(action)
        self._effects.append(partial(backend.start, attempt))

    def _pod_ended(self, end: PodEnd) -> None:
        attempt = end.attempt
        attempt.ends.append(end[1:])
        if len(attempt.ends) < attempt.pods:
            if end.outcome is not Outcome.SUCCEEDED:
                # The gang cannot succeed any more, and its other pods may be waiting for this one.
                self._effects.append(partial(attempt.backend.stop, attempt))
            return
        action = attempt.placement.action
        del self._attempts[action]
        self._effects.append(partial(attempt.backend.forget, attempt))
        outcome, value, retry = attempt.verdict()
        self._scheduler.finish(action, outcome, retry=retry)
        if action in self._cancelled:
            self._end(action, State.CANCELLED, "cancel", None)
        elif outcome is Outcome.SUCCEEDED:
            self._effects.append(partial(self._take(action).set_result, value))
        else:
            try:
                status = self._scheduler.status(action)
            except UnknownAction:
                # A scheduler with a small `remember` has forgotten the action, so it has ended.
                self._end(action, State.TIMED_OUT if value is None else State.FAILED, "time limit", value)
            else:
                if status.state is not State.PENDING:
                    self._end(action, status.state, status.reason or outcome, value)

    def _end(self, action: str, state: State, reason: str, error: BaseException | None) -> None:
        """End the future of an action that did not succeed. `error` is what its last attempt raised."""
        future = self._take(action)
        if state is State.CANCELLED:
            self._effects.append(partial(future._end_as_cancelled, reason))
            return
        if state is State.TIMED_OUT:
            cause = error
            error = TimeoutError(f'action "{action}" reached its {reason}. Raise the limit if it needs more.')
            error.__cause__ = cause
        elif error is None:
            error = VecschedError(
                f'action "{action}" can never start ({reason}). '
                "Ask for less, or give the scheduler a cluster and a queue that can take it."
            )
        self._effects.append(partial(future.set_exception, error))

    def _abort(self, cause: BaseException) -> None:
        """End every future after an error in the loop itself, such as a clock that raised."""
        with self._lock:
            self._closing = True
            stops: list[Callable[[], object]] = [
                partial(attempt.backend.stop, attempt) for attempt in self._attempts.values()
            ]
            self._attempts.clear()
            for action in list(self._open):
                error = BrokenExecutor(f"the Executor stopped after {cause!r}. Fix that, and make a new one.")
                error.__cause__ = cause
                state = State.CANCELLED if action in self._cancelled else State.FAILED
                self._end(action, state, "cancel", error)
        for effect in [*self._effects, *stops]:
            with suppress(BaseException):
                effect()
