"""What both runners do on the scheduler's owner: when to tick, and what becomes of a tick's decisions.

Nothing here waits or calls a handler. A round is `tick`, a commit to the store, the embedder's `on_tick`,
then `publish`. Every change to the scheduler goes through `_change`, which counts it as a new revision and
notes the actions that it ended. A caller is answered, and an end announced, once the store has its revision.
"""

import inspect
import logging
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from datetime import timedelta
from enum import Enum, auto
from typing import Any, TypeVar

from vecsched._internal import Placement, keep_ends, now, take_ends, tick_up_to
from vecsched.model import Conflict, InvalidInput, VecschedError
from vecsched.model.errors import quote
from vecsched.model.quantities import parse_count, parse_duration
from vecsched.model.results import Ended, Finalizer, Released, Shrunk, State, Status, Stop
from vecsched.runner._blocks import Block, Blocks
from vecsched.runner._decision_queue import Decision, DecisionQueue
from vecsched.runner._failures import FailureLog
from vecsched.runner._store import Store, check_data
from vecsched.runner._waiters import Waiters, subject
from vecsched.scheduler import Scheduler

_R = TypeVar("_R")

SUBMITS = ("submit", "submit_many")

_MAX_POOL = 10_000
# A clock that stands just short of a timer must not make the loop spin.
_SHORTEST_SLEEP_S = 0.001
_HANDLERS = {Placement: "dispatch", Stop: "stop", Finalizer: "finalize", Status: "on_end"}


class Effect(Enum):
    """What a call may give the next tick to do."""

    NONE = auto()
    PLACE = auto()
    STOP = auto()


class Driver:
    """The state of a runner. Only the scheduler's owner changes it."""

    def __init__(
        self,
        scheduler: Scheduler,
        handlers: Mapping[str, Callable[..., Any] | None],
        pool: int,
        max_pending: int,
        backstop: float | timedelta | str,
    ) -> None:
        if not isinstance(scheduler, Scheduler):
            raise InvalidInput(f"a runner takes a Scheduler, not {quote(scheduler)}.")
        for name, handler in handlers.items():
            if handler is not None and not callable(handler):
                raise InvalidInput(f"{name} must be a function, not {quote(handler)}.")
        self.pool = parse_count(pool, "pool", _MAX_POOL, least=1)
        self._backstop_s = parse_duration(backstop, "backstop")
        if not self._backstop_s:
            raise InvalidInput("backstop is 0, so the runner would never rest. Try 0.1 seconds.")
        waiting = parse_count(max_pending, "max_pending")
        self._max_placements = self.pool + waiting
        # Each tick of a full pool undoes a placement, so wait until it can keep many.
        self._resume_at = min(self._max_placements - 1, self.pool + waiting // 2)
        self._scheduler = scheduler
        self._handlers = handlers
        self._passes_shrunk = _takes_shrunk(handlers["on_tick"])
        self.decision_queue = DecisionQueue(scheduler, self.pool)
        self.waiters = Waiters(scheduler)
        self.failures = FailureLog()
        self.store: Store | None = None
        self.revision = 0
        self._blocks = Blocks(scheduler)
        self.started = self.closing = self.closed = False
        self._is_open = self._changed = True
        self._stops = self._full = self._failed = False
        self._due = 0.0
        self._placed: list[Placement] = []
        self._ended: list[Ended] = []
        self._released: list[Released] = []
        self._shrunk: list[Shrunk] = []

    def open_store(self, path: str | os.PathLike[str]) -> None:
        self.store = Store(self._scheduler, path, self.failures)
        self._change(self._blocks.end_restored)

    def start(self) -> None:
        if self.started or self.closed:
            raise Conflict("a runner starts only once. Make a new one with the same scheduler.")
        self.started = True
        if self.store is not None:
            states = State.ASSIGNED, State.RUNNING, State.STOPPING
            if ids := [status.action for state in states for status in self._scheduler.actions(state=state)]:
                self.failures.notice(
                    "restored_in_flight",
                    logging.WARNING,
                    count=len(ids),
                    first=ids[0],
                    why="These stay charged, and are not dispatched again. Report each with finish.",
                )

    def call(self, name: str, effect: Effect, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.closed and effect is not Effect.NONE:
            raise Conflict(f"the runner is closed, so it cannot {name}. Call the scheduler itself.")
        if self.store is not None:
            if name in ("changes", "restore"):
                raise Conflict(f"this runner has a store, and calls {name} itself. For a copy, use snapshot.")
            if name in SUBMITS:
                check_data(kwargs.get("data"), in_bulk=name == "submit_many")
        method = getattr(self._scheduler, name)
        if effect is Effect.NONE:
            return method(*args, **kwargs)
        # Restored actions that had ended are no news.
        result = method(*args, **kwargs) if name == "restore" else self._change(method, *args, **kwargs)
        self._changed = True
        self._stops |= effect is Effect.STOP
        return result

    def enter_block(self, block: Block, demand: object, options: dict[str, Any]) -> None:
        """Submit the action of an `admitted` block."""
        if options.get("retry") is not None:
            raise InvalidInput("admitted takes no retry, since a block runs once. Put it in a loop.")
        if not self.started:
            raise Conflict("the runner has not started, so nothing would be admitted. Call start first.")
        if self.closing or self.closed:
            raise Conflict("the runner is closed, so nothing would be admitted.")
        self.call("submit", Effect.PLACE, (block.id, demand), options)
        self._blocks.add(block)

    def leave_block(self, block: Block, error: BaseException | None) -> None:
        """End a block's action. This works on a closed runner too, or the action would stay charged."""
        if block.id in self._blocks:
            self._change(self._blocks.leave, block, error)
            self._changed = True

    def add_waiter(self, id: str | None, future: Future[Any]) -> None:
        """Have a future get what `wait` returns or, with no id, what `join` does."""
        self.waiters.add(id, future)
        if not future.done() and (self.closed or not self.started):
            self.waiters.remove(id, future)
            state = "is closed" if self.closed else "has not started"
            raise Conflict(f"the runner {state}, so it cannot wait for {subject(id)} to end.")

    @property
    def stored_revision(self) -> int:
        """The latest revision that a crash would not undo. Without a store, every one counts."""
        return self.revision if self.store is None else self.store.revision

    def commit(self) -> None:
        """Store every change so far, on this thread."""
        if self.store is not None and self.store.revision < self.revision:
            batch = self.store.collect(self.revision)
            self.store.write(batch)
            self.store.confirm(batch)

    def _change(self, function: Callable[..., _R], /, *args: Any, **kwargs: Any) -> _R:
        """Call a function that changes the scheduler, and note the actions that end by it."""
        keep_ends(self._scheduler)
        try:
            result = function(*args, **kwargs)
        finally:
            ends = take_ends(self._scheduler)
            if self._is_open:
                # A tick that raises may still have ended actions.
                self.revision += 1
                for status in ends:
                    self.waiters.add_end(self.revision, status)
                    self._blocks.ended(status)
        return result

    def view(self, name: str) -> dict[str, Any]:
        return dict(getattr(self._scheduler, name))

    def sleep_s(self) -> float:
        """Return how long the owner may sleep if nothing happens: 0 when a tick is due."""
        has_room = self.decision_queue.placements <= self._resume_at
        wanted = (self._stops or has_room) if self._full else self._changed
        return 0.0 if wanted and not self._failed else max(self._due - time.monotonic(), 0.0)

    def tick(self) -> None:
        """Tick, and undo the placements that the pool has no room for."""
        self._change(self._tick)

    def _tick(self) -> None:
        self._changed = self._stops = self._failed = False
        room = self._max_placements - self.decision_queue.placements
        # One more than there is room for tells whether the pool is what holds work back.
        decisions = tick_up_to(self._scheduler, room + 1)
        # These are decided once only, so they go out whatever happens next.
        for stop in decisions.stops:
            if not self._blocks.interrupt(stop):
                self.decision_queue.add(stop)
        for finalizer in decisions.finalizers:
            self.decision_queue.add(finalizer)
        self._ended += decisions.ended
        self._released += decisions.released
        self._shrunk += decisions.shrunk
        placed = decisions.placed
        self._placed = placed[:room]
        self._full = len(placed) > room
        if self._full:
            for action in placed.columns()["action"][room:][::-1].tolist():
                self._scheduler.rollback(action)
        sleep_s = self._backstop_s
        if decisions.next_wakeup is not None:
            until_s = decisions.next_wakeup - now(self._scheduler)
            sleep_s = min(sleep_s, max(until_s, _SHORTEST_SLEEP_S))
        self._due = time.monotonic() + sleep_s

    def notify(self) -> object:
        """Call `on_tick` with all that it has not yet accepted, and return what it returns."""
        on_tick = self._handlers["on_tick"]
        if on_tick is None:
            return None
        more = {"shrunk": self._shrunk.copy()} if self._passes_shrunk else {}
        return on_tick(self._ended.copy(), self._released.copy(), **more)

    def publish(self) -> None:
        """Let the tick's placements go to the handlers."""
        for placement in self._placed:
            if placement.action in self._blocks:
                self._change(self._blocks.admit, placement)
                self._changed = True
            else:
                self.decision_queue.add(placement)
        self.failures.tick_succeeded()
        self._placed, self._ended, self._released, self._shrunk = [], [], [], []

    def retract(self) -> None:
        """Undo a round that failed, and put the next off until the backstop."""
        while self._placed:
            placement = self._placed.pop()
            self._change(self._scheduler.rollback, placement.action, attempt=placement.attempt)
        self._failed = True
        self._due = time.monotonic() + self._backstop_s

    def turn_blocks_away(self) -> None:
        """Wake the blocks that still wait, once there will be no more ticks."""
        if self._blocks:
            self._change(self._blocks.turn_away)

    def end(self) -> None:
        """Refuse further changes. If the loop was cut short, undo or name whatever it had not delivered."""
        if not self._is_open:
            return
        self.closed = True
        self.retract()
        self.turn_blocks_away()
        for decision in self._change(self.decision_queue.abandon):
            self.undelivered(decision)
        try:
            self.commit()
        except VecschedError as error:
            self.failures.error("not_stored", error)
        finally:
            self._is_open = False
            self.waiters.close()
            if self.store is not None:
                self.store.close()

    def undelivered(self, decision: Decision) -> None:
        self.failures.notice("not_delivered", logging.ERROR, **_log_fields(decision))

    def handle(self, decision: Decision) -> object:
        """Call a decision's handler, and return what it returns. Safe on any thread."""
        name = _HANDLERS[type(decision)]
        if (handler := self._handlers[name]) is None:
            raise InvalidInput(
                f"action {quote(decision.action)} needs a {name} handler. Give the runner {name}=FUNCTION."
            )
        return handler(decision)

    def announce(self, status: Status) -> object:
        """Call `on_end`, and return what it returns."""
        on_end = self._handlers["on_end"]
        return None if on_end is None else on_end(status)

    def report(self, error: BaseException, about: Decision | Status | None) -> object:
        """Log a failure, call `on_error`, and return what it returns. Safe on any thread."""
        on_error = self._handlers["on_error"]
        event, fields = ("tick_failed", {}) if about is None else ("handler_failed", _log_fields(about))
        self.failures.error(event, error, is_handled=on_error is not None, **fields)
        return None if on_error is None else on_error(error, None if isinstance(about, Status) else about)


def _log_fields(decision: Decision | Status) -> dict[str, object]:
    return {"handler": _HANDLERS[type(decision)], "action": decision.action, "attempt": decision.attempt}


def _takes_shrunk(on_tick: Callable[..., object] | None) -> bool:
    """Tell whether `on_tick` has a parameter `shrunk`. One that has only `ended` and `released` works too."""
    try:
        return on_tick is not None and "shrunk" in inspect.signature(on_tick).parameters
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return False
