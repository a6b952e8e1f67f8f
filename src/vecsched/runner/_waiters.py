"""The actions that have ended and are yet to be announced, and the callers of `wait` and `join`."""

from collections import deque
from concurrent.futures import Future
from typing import Any, TypeVar

from vecsched._internal import unfinished_count
from vecsched.model import Conflict
from vecsched.model.errors import quote
from vecsched.model.results import Status
from vecsched.scheduler import Scheduler

_T = TypeVar("_T")


class Waiters:
    """Answers a waiter only once the end is stored and `on_end` has had it. Only the owner touches this."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        # Each end comes with the revision of the scheduler that first had it.
        self._ends: deque[tuple[int, Status]] = deque()
        self._unannounced: dict[str, Status] = {}
        # Those who wait for an action are under its id, and those who wait for all are under None.
        self._futures: dict[str | None, set[Future[Any]]] = {}

    def add_end(self, revision: int, status: Status) -> None:
        self._ends.append((revision, status))
        self._unannounced[status.action] = status

    def next_end(self, stored_revision: int) -> Status | None:
        """Return the oldest end if it is stored. It stays the oldest until it is `announced`."""
        return self._ends[0][1] if self._ends and self._ends[0][0] <= stored_revision else None

    def announced(self) -> None:
        _, status = self._ends.popleft()
        if self._unannounced.get(status.action) is status:
            del self._unannounced[status.action]
        for future in self._futures.pop(status.action, ()):
            resolve(future, status)

    def answer_joins(self) -> None:
        if None in self._futures and self._is_idle():
            for future in self._futures.pop(None):
                resolve(future, None)

    def add(self, id: str | None, future: Future[Any]) -> None:
        """Have a future get an action's final status or, with no id, None once nothing is unfinished."""
        if id is None:
            if self._is_idle():
                return resolve(future, None)
        elif id not in self._unannounced and (status := self._scheduler.status(id)).ended_at is not None:
            return resolve(future, status)
        self._futures.setdefault(id, set()).add(future)

    def remove(self, id: str | None, future: Future[Any]) -> None:
        if futures := self._futures.get(id):
            futures.discard(future)
            if not futures:
                del self._futures[id]

    def close(self) -> None:
        """Fail those who still wait."""
        for id, futures in self._futures.items():
            for future in futures:
                fail(future, Conflict(f"the runner closed before {subject(id)} had ended."))
        self._futures.clear()
        self._ends.clear()
        self._unannounced.clear()

    def _is_idle(self) -> bool:
        return not self._ends and not unfinished_count(self._scheduler)


def subject(id: str | None) -> str:
    return "every action" if id is None else f"action {quote(id)}"


def timed_out(id: str | None, timeout_s: float | None) -> TimeoutError:
    what = "some actions have" if id is None else f"action {quote(id)} has"
    return TimeoutError(f"{what} not ended after {timeout_s:g} seconds.")


def resolve(future: Future[_T], result: _T) -> None:
    """Give a future its result, unless it has one or its task was cancelled."""
    if not future.done():
        future.set_result(result)


def fail(future: Future[Any], error: Exception) -> None:
    if not future.done():
        future.set_exception(error)
