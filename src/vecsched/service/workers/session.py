"""What the leader knows of each worker and never stores: when it was heard, and what it has been told.

A worker asks what changed since a cursor. Only committed assignments are put here.
"""

import asyncio

from vecsched._boottime import boottime
from vecsched.service.cursors import Cursors
from vecsched.worker.protocol import Assignment


class Session:
    def __init__(self) -> None:
        # A session found in the store may have been renewed by the last leader until just now.
        self.last_heartbeat = boottime()
        self.silent_seconds = 0.0  # since then, less the time for which the server was held up
        self.is_confirmed = False  # to be alive: it has been heard by this leader
        self.is_connected = False  # to the engine
        self.keys: set[str] = set()  # of the attempts in which it has a part that has not ended
        self.uploads: set[str] = set()  # the keys of those in which its part has ended, with output to come
        self._assignments: dict[str, Assignment] = {}
        self._changed: dict[str, int] = {}  # keys, with the version at which each last changed, in order
        self._cursors = Cursors()
        self._version = self._seen = 0
        self._waiters: set[asyncio.Future[None]] = set()

    def note_heartbeat(self) -> None:
        self.last_heartbeat, self.silent_seconds, self.is_confirmed = boottime(), 0, True

    @property
    def cursor(self) -> str:
        return self._cursors.at(self._version)

    def get(self, key: str) -> Assignment | None:
        return self._assignments.get(key)

    def put(self, key: str, assignment: Assignment | None) -> None:
        """Add or change an assignment or, with None, close it."""
        if assignment is not None:
            self._assignments[key] = assignment
        elif self._assignments.pop(key, None) is None:
            return
        self._version += 1
        self._changed.pop(key, None)
        self._changed[key] = self._version
        # A closed assignment can wait for the next heartbeat, so it does not wake the worker.
        if assignment is not None:
            self.wake()

    def has_changes(self, cursor: str | None) -> bool:
        seen = self._version_in(cursor)
        return seen is None or any(
            at > seen and key in self._assignments for key, at in self._changed.items()
        )

    def changes_since(self, cursor: str | None) -> tuple[bool, list[Assignment], list[str]]:
        """Return whether the list is complete, the changed assignments, and the keys of those now closed."""
        if (seen := self._version_in(cursor)) is None:
            return True, list(self._assignments.values()), []
        self._seen = seen
        self._changed = {key: at for key, at in self._changed.items() if at > seen}
        assignments = [self._assignments[key] for key in self._changed if key in self._assignments]
        return False, assignments, [key for key in self._changed if key not in self._assignments]

    def _version_in(self, cursor: str | None) -> int | None:
        return self._cursors.count_in(cursor, self._seen, self._version)

    async def wait(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[None] = loop.create_future()
        self._waiters.add(waiter)
        timer = loop.call_later(seconds, self.wake)
        try:
            await waiter
        finally:
            timer.cancel()
            self._waiters.discard(waiter)

    def wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
