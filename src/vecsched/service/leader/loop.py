"""What a server does while it leads: a loop of passes, each of which ends in one commit.

A pass applies the changes that requests queued, ticks, commits, and only then answers and tells the workers.
Questions are put to the engine between passes, so no answer shows what a crash could undo. If a commit
fails for good, memory is ahead of the store. The loop then ends, and the next leader rebuilds its state
from the store.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Final, TypeAlias, TypeVar

from vecsched._boottime import boottime
from vecsched._internal import forget_ended
from vecsched._log import log
from vecsched.model.errors import VecschedError
from vecsched.service import timing
from vecsched.service.errors import Refused, StoreDown, StoreFull, in_doubt, not_leader, store_full
from vecsched.service.leader.feed import Feed
from vecsched.service.leader.lease import LeaderLease
from vecsched.service.leader.pacing import LoopTurns, Steps
from vecsched.service.leader.state import LeaderState, Loaded
from vecsched.service.leader.stats import LeaderStats
from vecsched.service.options import ServerOptions
from vecsched.service.storage.store import PRUNED_AT_ONCE, ChangeSet, Store
from vecsched.service.tokens import Tokens
from vecsched.service.workers.registry import WorkerRegistry
from vecsched.worker.tasks import until_set

T = TypeVar("T")
_Call: TypeAlias = tuple[Callable[[LeaderState], Any], "asyncio.Future[Any]"]

REMEMBERED: Final = 100_000
_FORGOTTEN_AT_ONCE: Final = 2_000
_PRUNE_EVERY_SECONDS: Final = 5


class LeaderLoop:
    def __init__(
        self,
        store: Store,
        lease: LeaderLease,
        registry: WorkerRegistry,
        tokens: Tokens,
        options: ServerOptions,
        stats: LeaderStats,
    ) -> None:
        self.registry, self.tokens, self.feed = registry, tokens, Feed()
        self.epoch, self.shard = lease.epoch, store.shard
        self.is_ready = self.is_over = self.is_disk_full = False
        self._store, self._lease, self._options, self._stats = store, lease, options, stats
        self._state: LeaderState
        self._mutations: list[_Call] = []
        self._queries: list[_Call] = []
        self._applied: list[_Call] = []  # and not yet answered
        self._turns = LoopTurns()
        self._in_pass = True
        self._has_work = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "store")
        self._wakeup: float | None = None
        self._sweep_at = self._prune_at = self._first_tick_at = -math.inf

    def is_leading(self) -> bool:
        return not self.is_over and self._lease.is_held()

    async def mutate(self, call: Callable[[LeaderState], T]) -> T:
        """Make a change in the next pass, and await its commit. If `call` raises it must make none."""
        if self.is_disk_full:
            raise store_full()
        result: T = await self._queue(self._mutations, call)
        return result

    async def query(self, call: Callable[[LeaderState], T]) -> T:
        """Put a question to the committed state. It must be quick, since a pass may wait for it."""
        if not self._in_pass and self.is_leading():
            return call(self._state)
        result: T = await self._queue(self._queries, call)
        return result

    async def read(self, steps: Callable[[LeaderState], Steps[T]]) -> T:
        """Put a question that may be long, as a generator. The state may change at each `yield`."""
        return await self._turns.run(steps(self._state), lambda step: self.query(lambda _: step()))

    async def ask(self, call: Callable[[LeaderState], T]) -> T:
        """Put a question of one step that may take some milliseconds, in its turn among those of `read`."""

        def steps(state: LeaderState) -> Steps[T]:
            yield from ()
            return call(state)

        return await self.read(steps)

    def _queue(self, calls: list[_Call], call: Callable[[LeaderState], Any]) -> "asyncio.Future[Any]":
        if not self.is_leading():
            raise not_leader()
        future = asyncio.get_running_loop().create_future()
        calls.append((call, future))
        self._has_work.set()
        return future

    def reconcile_worker(self, worker: str) -> None:
        """Note that a worker which the engine may not use has spoken."""
        if self.is_ready:
            self._state.worker_manager.to_reconcile.add(worker)
            self._has_work.set()

    async def run(
        self,
        load: Callable[[], Awaitable[Loaded]],
        begin: Callable[[LeaderState], None],
        began: Callable[[], None],
    ) -> None:
        """Load, and run passes until cancelled or until one raises. `begin` is the first change."""
        try:
            loaded = await load()
            self._state = LeaderState(self.registry, self.tokens, self.epoch, loaded)
            self._state.worker_manager.to_reconcile.update(self.registry.sessions)
            # A tick on part of the fleet would let small actions past the gangs that wait for the rest.
            self._first_tick_at = boottime() + self._options.heartbeat
            if not self.is_disk_full:
                begin(self._state)
                await self._commit(self._state.take_changes(None))
            self.is_ready = True
            self._wake_workers()
            began()
            while True:
                await (self._probe() if self.is_disk_full else self._pass())
                self._in_pass = False
                self._answer_queries()
                await self._sleep()
                self._in_pass = True
        except StoreFull:
            self._refuse(store_full(), store_full())
            raise
        finally:
            self.is_over = True
            self._refuse(in_doubt(), not_leader())
            self.feed.close()
            self._wake_workers()
            self._thread.shutdown(wait=False)

    def _wake_workers(self) -> None:
        for session in self.registry.sessions.values():
            session.wake()

    async def _sleep(self) -> None:
        seconds = self._options.heartbeat * timing.SWEEP_EVERY
        if self._wakeup is not None:
            seconds = min(seconds, max(self._wakeup - time.time(), 0.001))
        if not self._has_work.is_set():
            await until_set(self._has_work, seconds)
        # Let in the requests that have arrived, so that they share the commit.
        await asyncio.sleep(0)
        self._has_work.clear()

    async def _pass(self) -> None:
        if not self._lease.is_held():
            self._refuse(in_doubt(), not_leader())
            return
        state, now = self._state, boottime()
        self._applied, self._mutations = self._mutations, []
        results = [_apply(call, state) for call, _ in self._applied]
        if now >= self._sweep_at:
            state.worker_manager.sweep(time.time() - self._options.retention)
            self._sweep_at = now + self._options.heartbeat * timing.SWEEP_EVERY
        state.worker_manager.reconcile()
        decisions = None
        if now >= self._first_tick_at or all(
            session.is_confirmed for session in self.registry.sessions.values()
        ):
            began = boottime()
            decisions, self._first_tick_at = state.dispatcher.tick(), -math.inf
            self._stats.tick.observe(boottime() - began)
            self._wakeup = time.time() if decisions.finalizers else decisions.next_wakeup
        await self._commit(state.take_changes(decisions))
        if decisions is not None and decisions.placed:
            self._stats.dispatch.observe(boottime() - now)
        for (_, future), result in zip(self._applied, results, strict=False):
            _resolve(future, *result)
        self._applied = []
        if now >= self._prune_at:
            self._answer_queries()
            await self._prune()

    async def _prune(self) -> None:
        """Have the engine forget old actions, and delete those that have outlived their retention."""
        before = time.time() - self._options.retention
        forgotten = forget_ended(
            self._state.scheduler, keep=REMEMBERED, before=before, limit=_FORGOTTEN_AT_ONCE
        )
        changes = self._state.take_changes(None)
        with suppress(StoreDown):
            changes.pruned = await self._in_thread(self._store.expired, before)
        await self._commit(changes)
        is_behind = forgotten == _FORGOTTEN_AT_ONCE or PRUNED_AT_ONCE in map(len, changes.pruned)
        self._prune_at = boottime() + (
            0.05 if is_behind else min(_PRUNE_EVERY_SECONDS, self._options.heartbeat)
        )

    async def _probe(self) -> None:
        """On a full disk, try now and then whether there is room again."""
        if boottime() >= self._prune_at:
            with suppress(StoreFull):
                await self._commit(ChangeSet(is_probe=True))
                self.is_disk_full = False
                log("store_writable")
            self._prune_at = boottime() + self._options.heartbeat

    async def _commit(self, changes: ChangeSet) -> None:
        again = False
        while changes:
            try:
                await self._in_thread(partial(self._store.commit, changes, again=again))
            except StoreDown as error:
                if not again:
                    log("store_down", logging.WARNING, error=str(error))
                again = True
                await self._await_store()
            else:
                self._state.dispatcher.publish(changes.attempts)
                self.feed.publish(changes)
                for each in changes.attempts:
                    if each.is_complete and each.outcome is not None and each.replica is None:
                        self._stats.attempts[each.queue, each.outcome] += 1
                return

    async def _await_store(self) -> None:
        """Wait before another try: for as long as the lease has lapsed, since another may lead by now."""
        while True:
            await asyncio.sleep(self._options.heartbeat * timing.WATCH_EVERY / 2)
            if self._lease.is_held():
                return
            self._refuse(in_doubt(), not_leader())

    async def _in_thread(self, call: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call, *arguments)

    def _answer_queries(self) -> None:
        queries, self._queries = self._queries, []
        for call, future in queries:
            try:
                _resolve(future, call(self._state), None)
            except Exception as error:
                _resolve(future, None, error)

    def _refuse(self, applied: Refused, waiting: Refused) -> None:
        for calls, error in (
            (self._applied, applied),
            (self._mutations, waiting),
            (self._queries, not_leader()),
        ):
            for _, future in calls:
                _resolve(future, None, error)
        self._applied, self._mutations, self._queries = [], [], []


def _apply(call: Callable[[LeaderState], Any], state: LeaderState) -> tuple[Any, Exception | None]:
    # Any other exception may have left a change half made, and so ends the leader's loop.
    try:
        return call(state), None
    except VecschedError as error:
        return None, error


def _resolve(future: "asyncio.Future[Any]", result: object, error: Exception | None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
