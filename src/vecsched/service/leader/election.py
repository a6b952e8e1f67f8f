"""A server's life: stand by, take the lease, lead until it is lost, and begin again."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from vecsched._local import write_private
from vecsched._log import log
from vecsched.config import Fleet
from vecsched.service import timing
from vecsched.service.errors import LeadershipLost, StoreDown, StoreFull
from vecsched.service.leader.lease import LeaderLease
from vecsched.service.leader.loop import LeaderLoop
from vecsched.service.leader.standby import Standby
from vecsched.service.leader.state import LeaderState
from vecsched.service.leader.stats import LeaderStats
from vecsched.service.options import ServerOptions
from vecsched.service.storage import schema
from vecsched.service.storage.database import Database
from vecsched.service.storage.rows import Token
from vecsched.service.storage.store import Store
from vecsched.service.tokens import Role, Tokens, digest_of, new_secret
from vecsched.service.workers.registry import WorkerRegistry


class LeaderElector:
    def __init__(self, database: Database, options: ServerOptions) -> None:
        self.database, self.options = database, options
        self.leader: LeaderLoop | None = None
        self.standby = Standby(database, options)
        self.stats, self.replay_lock = LeaderStats(), asyncio.Lock()
        # For the worker inside this server, and never stored.
        self.own_secret = new_secret()
        self.own_token = Token("local", digest_of(self.own_secret), Role.WORKER, None, None, 0)
        self._lease = LeaderLease(database, options.heartbeat)
        self._thread = ThreadPoolExecutor(1, "lease")
        self._wants_admin_token = options.reset_admin_token

    @property
    def role(self) -> str:
        if self.leader is None or not self.leader.is_leading():
            return "standby"
        return "leader" if self.leader.is_ready else "loading"

    async def run(self) -> None:
        """Run until cancelled. It raises only errors that a retry would not fix, such as a damaged store."""
        loop, is_disk_full, news = asyncio.get_running_loop(), False, ""
        try:
            while True:
                try:
                    if await loop.run_in_executor(self._thread, self._lease.acquire):
                        was_disk_full, is_disk_full, news = is_disk_full, False, ""
                        await self._lead(was_disk_full)
                    elif news != (news := "standby"):
                        log("standing_by")
                except (LeadershipLost, StoreDown, StoreFull) as error:
                    is_disk_full = isinstance(error, StoreFull)
                    event = {LeadershipLost: "deposed", StoreDown: "store_down", StoreFull: "store_full"}[
                        type(error)
                    ]
                    if news != (news := event):
                        log(event, logging.WARNING, error=str(error))
                self.standby.follow()
                await asyncio.sleep(self.options.heartbeat * timing.WATCH_EVERY)
        finally:
            self.standby.close()
            with suppress(StoreDown, StoreFull):
                await loop.run_in_executor(self._thread, self._lease.release)
            self._thread.shutdown(wait=False)

    async def _lead(self, is_disk_full: bool) -> None:
        tasks = [asyncio.create_task(self._renew()), asyncio.create_task(self._run_leader(is_disk_full))]
        try:
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
        finally:
            self.leader = None
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self.options.heartbeat * timing.RENEW_EVERY)
            with suppress(StoreDown, StoreFull):
                if not await asyncio.get_running_loop().run_in_executor(self._thread, self._lease.renew):
                    raise LeadershipLost("another server has taken the lease")

    async def _run_leader(self, is_disk_full: bool) -> None:
        store = await asyncio.to_thread(Store, self.database, self._lease.epoch)
        if is_disk_full and store.is_empty:
            raise StoreFull(
                f"{self.database.name}: there is no room for a first write. Free space on its disk."
            )
        tokens = Tokens(await asyncio.to_thread(store.named, schema.tokens, Token))
        registry = WorkerRegistry(await asyncio.to_thread(store.workers))
        leader = self.leader = LeaderLoop(store, self._lease, registry, tokens, self.options, self.stats)
        self.stats.times_elected += 1
        leader.is_disk_full = is_disk_full

        def began() -> None:
            self._wants_admin_token &= is_disk_full
            log("leading", epoch=leader.epoch)

        try:
            await leader.run(
                lambda: self.standby.take_over(store),
                lambda state: self._begin(state, store.is_empty),
                began,
            )
        except (LeadershipLost, StoreDown, StoreFull):
            raise
        except Exception:
            if not leader.is_ready:
                raise
            log("term_failed", logging.ERROR, exc_info=True)

    def _begin(self, state: LeaderState, is_first: bool) -> None:
        if is_first:
            state.seed(self.options.fleet or Fleet())
        elif self.options.fleet is not None:
            log("fleet_ignored", why="the database is not new; use vecsched apply")
        if is_first or self._wants_admin_token:
            # The file comes first: a token that is stored and not written down would lock everybody out.
            secret, path = new_secret(), self.options.state / "admin.token"
            write_private(path, f"{secret}\n")
            state.tokens.put(Token("admin", digest_of(secret), Role.ADMIN.value, None, None, time.time()))
            log("admin_token_written", path=str(path))
