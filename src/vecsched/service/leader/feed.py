"""Recently committed events, for the watch stream and for requests that wait on one action."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Final, NamedTuple

from vecsched.service.cursors import Cursors
from vecsched.service.storage import schema
from vecsched.service.storage.store import ChangeSet

_KEPT: Final = 100_000
_WATCHED_KINDS: Final = ("queue", "cluster", "tenant", "worker")


class Event(NamedTuple):
    """`state`, `attempt` and `queue` are an action's; of anything else only a change is announced."""

    kind: str
    name: str
    state: str | None = None
    attempt: int | None = None
    queue: str | None = None


class Feed:
    def __init__(self) -> None:
        self._cursors = Cursors()
        self._events: deque[Event] = deque(maxlen=_KEPT)
        self._count = 0
        self._waiters: dict[str | None, set[asyncio.Event]] = {}

    @property
    def cursor(self) -> str:
        return self._cursors.at(self._count)

    def after(self, cursor: str, most: int) -> tuple[list[Event] | None, str]:
        """Return some of the events since a cursor, and the cursor that follows them.

        The events are None if the cursor is another leader's, or if some are no longer kept.
        """
        seen = self._cursors.count_in(cursor, self._count - len(self._events), self._count)
        if seen is None:
            return None, self.cursor
        behind = self._count - seen
        events = list(islice(reversed(self._events), max(behind - most, 0), behind))[::-1]
        return events, self._cursors.at(seen + len(events))

    def publish(self, changes: ChangeSet) -> None:
        engine = changes.engine
        events = [Event("action", each.id, each.state, each.attempt, each.queue) for each in engine.actions]
        for each in engine.others:
            kind, _, name = each.key.partition("/")
            if kind in _WATCHED_KINDS:
                events.append(Event(kind, name))
        events += (Event("worker", name) for name in changes.named.get(schema.workers, ()))
        events += (
            Event("environment", each.action, queue=each.queue)
            for each in changes.attempts
            if each.replica is not None
        )
        events += (
            Event(each.kind, each.name) for each in changes.audit if each.kind in ("environment", "run")
        )
        self._events += events
        self._count += len(events)
        if self._waiters:
            self._wake([None, *(event.name for event in events), *(each.action for each in changes.attempts)])

    def close(self) -> None:
        self._wake(list(self._waiters))

    def _wake(self, names: Iterable[str | None]) -> None:
        for name in names:
            for waiter in self._waiters.get(name, ()):
                waiter.set()

    @contextmanager
    def watching(self, action: str | None) -> Iterator[asyncio.Event]:
        """Yield an event that is set at each commit that touches an action or, for None, at every commit."""
        waiter = asyncio.Event()
        self._waiters.setdefault(action, set()).add(waiter)
        try:
            yield waiter
        finally:
            self._waiters[action].remove(waiter)
            if not self._waiters[action]:
                del self._waiters[action]
