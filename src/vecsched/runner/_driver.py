"""What both runners do on the scheduler's owner: when to tick, and what becomes of a tick's decisions.

Nothing here waits or calls a handler. A round is `tick`, the embedder's `on_tick`, then `publish`.
"""

import logging
import time
import traceback
from collections.abc import Callable, Mapping
from datetime import timedelta
from enum import Enum, auto
from typing import Any

from vecsched._internal import Placement, now, tick_up_to
from vecsched._log import log
from vecsched.model import Conflict, InvalidInput
from vecsched.model.errors import quote
from vecsched.model.quantities import parse_count, parse_duration
from vecsched.model.results import Ended, Finalizer, Released, Stop
from vecsched.runner._decision_queue import Decision, DecisionQueue
from vecsched.scheduler import Scheduler

_MAX_POOL = 10_000
# A clock that stands just short of a timer must not make the loop spin.
_SHORTEST_SLEEP_S = 0.001
_HANDLERS = {Placement: "dispatch", Stop: "stop", Finalizer: "finalize"}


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
            if not callable(handler) and (handler is not None or name == "dispatch"):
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
        self.decision_queue = DecisionQueue(scheduler, self.pool)
        self.started = self.closing = self.closed = False
        self._changed = True
        self._stops = self._full = self._failed = False
        self._due = 0.0
        self._placed: list[Placement] = []
        self._ended: list[Ended] = []
        self._released: list[Released] = []

    def start(self) -> None:
        if self.started or self.closed:
            raise Conflict("a runner starts only once. Make a new one with the same scheduler.")
        self.started = True

    def call(self, name: str, effect: Effect, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.closed and effect is not Effect.NONE:
            raise Conflict(f"the runner is closed, so it cannot {name}. Call the scheduler itself.")
        result = getattr(self._scheduler, name)(*args, **kwargs)
        if effect is not Effect.NONE:
            self._changed = True
            self._stops |= effect is Effect.STOP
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
        self._changed = self._stops = self._failed = False
        room = self._max_placements - self.decision_queue.placements
        # One more than there is room for tells whether the pool is what holds work back.
        decisions = tick_up_to(self._scheduler, room + 1)
        # These are decided once only, so they go out whatever happens next.
        for stop in decisions.stops:
            self.decision_queue.add(stop)
        for finalizer in decisions.finalizers:
            self.decision_queue.add(finalizer)
        self._ended += decisions.ended
        self._released += decisions.released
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
        return None if on_tick is None else on_tick(self._ended.copy(), self._released.copy())

    def publish(self) -> None:
        """Let the tick's placements go to the handlers."""
        for placement in self._placed:
            self.decision_queue.add(placement)
        self._placed, self._ended, self._released = [], [], []

    def retract(self) -> None:
        """Undo a round that failed, and put the next off until the backstop."""
        while self._placed:
            placement = self._placed.pop()
            self._scheduler.rollback(placement.action, attempt=placement.attempt)
        self._failed = True
        self._due = time.monotonic() + self._backstop_s

    def end(self) -> None:
        """Refuse further changes. If the loop was cut short, undo or name whatever it had not delivered."""
        self.closed = True
        self.retract()
        for decision in self.decision_queue.abandon():
            self.undelivered(decision)

    def undelivered(self, decision: Decision) -> None:
        log("not_delivered", logging.ERROR, **_log_fields(decision))

    def handle(self, decision: Decision) -> object:
        """Call a decision's handler, and return what it returns. Safe on any thread."""
        name = _HANDLERS[type(decision)]
        if (handler := self._handlers[name]) is None:
            raise InvalidInput(
                f"action {quote(decision.action)} needs a {name} handler. Give the runner {name}=FUNCTION."
            )
        return handler(decision)

    def report(self, error: BaseException, decision: Decision | None) -> object:
        """Log a failure, call `on_error`, and return what it returns. Safe on any thread."""
        if decision is None:
            log_failure("tick_failed", error)
        else:
            log_failure("handler_failed", error, **_log_fields(decision))
        on_error = self._handlers["on_error"]
        return None if on_error is None else on_error(error, decision)


def log_failure(event: str, error: BaseException, **fields: object) -> None:
    log(event, logging.ERROR, **fields, exception="".join(traceback.format_exception(error)))


def _log_fields(decision: Decision) -> dict[str, object]:
    return {"handler": _HANDLERS[type(decision)], "action": decision.action, "attempt": decision.attempt}
