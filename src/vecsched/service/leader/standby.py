"""What a server does while another leads: it follows the store, and keeps an engine loaded for a takeover.

All that touches the engine runs on one thread, in the order in which it was asked for. So the event loop
stays free, and a server that takes the lease in the middle of a load goes on with that load.
"""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Final

from vecsched._boottime import boottime
from vecsched._internal import Follower, Record
from vecsched._log import log
from vecsched.model.errors import VecschedError
from vecsched.scheduler import Scheduler
from vecsched.service import timing
from vecsched.service.errors import LeadershipLost, StoreDown, StoreFull
from vecsched.service.leader.state import Loaded, load, new_scheduler, restored_scheduler
from vecsched.service.options import ServerOptions
from vecsched.service.storage import journal
from vecsched.service.storage.database import Database
from vecsched.service.storage.store import Store

# After these, whatever has been loaded is still good.
_INTERRUPTIONS: Final = (StoreDown, StoreFull, LeadershipLost, CancelledError)


class FollowedEngine:
    """An engine that is kept up with the store. Its methods block, and one thread must make all the calls."""

    def __init__(self, database: Database, options: ServerOptions) -> None:
        self._database, self._options = database, options
        self._loaded: tuple[Follower, journal.Position] | None = None
        # Other threads may use these two.
        self.read_at: float | None = None  # a time at which the store was no further on than the engine is
        self.is_closed = False

    def catch_up(self) -> None:
        """Take in what has changed, or load everything if that fails. Raise if that fails too."""
        began = boottime()
        if self._loaded is not None:
            try:
                self._apply_changes(*self._loaded)
            except _INTERRUPTIONS:
                raise
            except Exception as error:
                log("standby_reloading", logging.WARNING, why=_cause_of(error))
                self._drop()
        if self._loaded is None:
            began = boottime()
            self._load_all()
        self.read_at = None if self._loaded is None else began

    def finish(self, store: Store) -> Scheduler:
        """Return the engine for the leader that has this store. The next `catch_up` starts from nothing."""
        if not store.is_empty:
            try:
                return self._finish(store.revision)
            except _INTERRUPTIONS:
                raise
            except Exception as error:
                # If the records are at fault, a restore says what is wrong with them.
                log("restoring_instead", logging.WARNING, why=_cause_of(error))
        self._drop()
        return restored_scheduler(store, self._options)

    def _finish(self, revision: int) -> Scheduler:
        self.catch_up()
        if self._loaded is None or self._loaded[1].revision != revision:
            raise LeadershipLost("another leader has written to the store")
        follower = self._loaded[0]
        self._drop()
        return follower.finish()

    def _apply_changes(self, follower: Follower, position: journal.Position) -> None:
        update = journal.read_since(self._database, position)
        if update.position != position:
            self._apply(follower, update)

    def _load_all(self) -> None:
        with journal.read_all(self._database) as update:
            if update.position.meta is not None:
                self._apply(Follower(new_scheduler(self._options)), update)

    def _apply(self, follower: Follower, update: journal.Update) -> None:
        follower.update(update.others, self._until_closed(update.actions), update.removed, update.forgotten)
        self._loaded = follower, update.position

    def _until_closed(self, records: Iterable[Record]) -> Iterator[Record]:
        """The process cannot exit before this thread is idle, and must not wait for a long load."""
        for record in records:
            if self.is_closed:
                raise CancelledError
            yield record

    def _drop(self) -> None:
        self._loaded = self.read_at = None


class Standby:
    def __init__(self, database: Database, options: ServerOptions) -> None:
        self._engine, self._heartbeat = FollowedEngine(database, options), options.heartbeat
        self._has_journal = database.is_postgres
        self._thread = ThreadPoolExecutor(1, "standby")
        self._following: asyncio.Task[None] | None = None

    @property
    def lag(self) -> float | None:
        """How many seconds old the state in the engine may be, or None if none is loaded."""
        read_at = self._engine.read_at
        return None if read_at is None else round(boottime() - read_at, 3)

    def follow(self) -> None:
        """Follow the store from now until a takeover. This does nothing if it is being followed already."""
        if self._following is None and self._has_journal:
            self._following = asyncio.create_task(self._follow())

    async def take_over(self, store: Store) -> Loaded:
        """Stop following, and return all that the store holds. A server that never followed loads it now."""
        self._stop_following()
        return await asyncio.get_running_loop().run_in_executor(
            self._thread, lambda: load(store, self._engine.finish(store))
        )

    def close(self) -> None:
        self._stop_following()
        self._engine.is_closed = True
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _stop_following(self) -> None:
        if self._following is not None:
            self._following.cancel()
            self._following = None

    async def _follow(self) -> None:
        loop, is_announced = asyncio.get_running_loop(), False
        while True:
            pause = timing.FOLLOW_EVERY
            try:
                await loop.run_in_executor(self._thread, self._engine.catch_up)
            except (StoreDown, StoreFull):
                pause = timing.WATCH_EVERY  # the election logs an outage
            except Exception as error:
                log("standby_failed", logging.WARNING, why=_cause_of(error))
                pause = timing.RELOAD_AFTER
            if (lag := self.lag) is None:
                is_announced = False
            elif lag < self._heartbeat and not is_announced:
                log("standby_ready")
                is_announced = True
            await asyncio.sleep(self._heartbeat * pause)


def _cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, (journal.JournalGap, VecschedError)) else repr(error)
