"""Decisions on their way to the handlers, and the order in which they may go.

The handlers of one attempt run one after another, so a stop or a finalizer never overtakes its dispatch.
Otherwise stops and finalizers go first, since they free hardware, and placements go in decision order.
"""

from collections import deque
from typing import TypeAlias

from vecsched._internal import Placement
from vecsched.model import UnknownAction
from vecsched.model.results import Finalizer, State, Stop
from vecsched.scheduler import Scheduler

Decision: TypeAlias = Placement | Stop | Finalizer

_IN_FLIGHT = (State.ASSIGNED, State.RUNNING, State.STOPPING)


class DecisionQueue:
    """Hands out decisions, `pool` at a time. Only the scheduler's owner touches it."""

    def __init__(self, scheduler: Scheduler, pool: int) -> None:
        self._scheduler = scheduler
        self._pool = pool
        self._running = 0
        self._urgent: deque[Decision] = deque()
        self._ordinary: deque[Decision] = deque()
        # An attempt is here while a decision of its own is ready or running, with those that must follow.
        self._followers: dict[tuple[str, int], list[Decision]] = {}
        # Each action's newest placement, until it is handed out.
        self._unsent: dict[str, Placement] = {}
        self.placements = 0

    @property
    def empty(self) -> bool:
        return not self._followers

    def add(self, decision: Decision) -> None:
        if isinstance(decision, Placement):
            self.placements += 1
            self._unsent[decision.action] = decision
        key = (decision.action, decision.attempt)
        if key in self._followers:
            self._followers[key].append(decision)
        else:
            self._followers[key] = []
            self._make_ready(decision)

    def take(self) -> Decision | None:
        """Return the next decision for a free handler, if there are both."""
        while self._running < self._pool and (ready := self._urgent or self._ordinary):
            decision = ready.popleft()
            if not isinstance(decision, Placement) or self._claim(decision):
                self._running += 1
                return decision
            # The caller ended or undid the attempt while it waited: there is nothing to start or to stop.
            followers = self._followers[decision.action, decision.attempt]
            while followers and isinstance(followers[0], Stop):
                del followers[0]
            self._retire(decision)
        return None

    def done(self, decision: Decision) -> None:
        self._running -= 1
        self._retire(decision)

    def abandon(self) -> list[Decision]:
        """Roll back the placements that no handler has seen, and return the other unsent decisions."""
        for placement in reversed(self._unsent.values()):
            self._scheduler.rollback(placement.action, attempt=placement.attempt)
        unsent = [
            *self._urgent,
            *(decision for followers in self._followers.values() for decision in followers),
        ]
        return [decision for decision in unsent if not isinstance(decision, Placement)]

    def _make_ready(self, decision: Decision) -> None:
        (self._ordinary if isinstance(decision, Placement) else self._urgent).append(decision)

    def _claim(self, placement: Placement) -> bool:
        if self._unsent.get(placement.action) is not placement:
            return False
        del self._unsent[placement.action]
        try:
            status = self._scheduler.status(placement.action)
        except UnknownAction:
            return False
        return status.attempt == placement.attempt and status.state in _IN_FLIGHT

    def _retire(self, decision: Decision) -> None:
        if isinstance(decision, Placement):
            self.placements -= 1
        key = (decision.action, decision.attempt)
        if followers := self._followers[key]:
            self._make_ready(followers.pop(0))
        else:
            del self._followers[key]
