"""Keeps questions from crowding out heartbeats and placements, however many are asked.

Python runs one thread at a time, so a question costs the scheduler whether it runs on the event loop or
beside it. Both kinds therefore take turns: one short step at a time on the loop, and one job at a time in a
thread.
"""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Final, TypeAlias, TypeVar

from vecsched._boottime import boottime
from vecsched.service.errors import Refused

T = TypeVar("T")
# A question that is answered in steps. Passes may run at each `yield`.
Steps: TypeAlias = Generator[None, None, T]

_TURN_SECONDS: Final = 0.002
_MOST_WAITING: Final = 200


class LoopTurns:
    """Gives questions turns on the event loop, in order, and then leaves it alone for as long."""

    def __init__(self) -> None:
        self._lock, self._next_at = asyncio.Lock(), 0.0

    async def run(self, steps: Steps[T], between_passes: Callable[[Callable[[], Any]], Awaitable[Any]]) -> T:
        while True:
            async with self._lock:
                if (pause := self._next_at - boottime()) > _TURN_SECONDS / 2:
                    await asyncio.sleep(pause)
                if (done := await between_passes(partial(self._advance, steps))) is not None:
                    result: T = done.value
                    return result

    def _advance(self, steps: Steps[object]) -> StopIteration | None:
        began = boottime()
        try:
            while boottime() < began + _TURN_SECONDS:
                next(steps)
        except StopIteration as done:
            return done
        finally:
            # Turns that are too short for a pause of their own add up to one.
            self._next_at = max(self._next_at, began) + 2 * (boottime() - began)
        return None


class ReaderThread:
    """The one thread for reads that may be long, such as a page of a list."""

    def __init__(self) -> None:
        self._thread, self._waiting = ThreadPoolExecutor(1, "reader"), 0

    async def run(self, call: Callable[[], T]) -> T:
        if self._waiting >= _MOST_WAITING:
            raise Refused(503, "busy", "the server has too many questions to answer. Try again in a moment.")
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, call)
        finally:
            self._waiting -= 1
