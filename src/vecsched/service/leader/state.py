"""The engine and all that is kept in step with it: what a leader builds from the store."""

import gc
from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple, TypeVar, cast

from vecsched._boottime import boottime
from vecsched._internal import Decisions, confirm_releases, limit_evictors, restore_and_track, take_changes
from vecsched._scorers import scorer_arguments
from vecsched.config import Fleet
from vecsched.model import Queue
from vecsched.scheduler import Scheduler
from vecsched.service.audit import AuditLog
from vecsched.service.fleet.configuration import Configuration
from vecsched.service.fleet.environments import Environments
from vecsched.service.options import ServerOptions
from vecsched.service.storage import schema
from vecsched.service.storage.rows import Attempt, EnvironmentRow, RunRow, TrackedRows
from vecsched.service.storage.store import ChangeSet, Store
from vecsched.service.tokens import Tokens
from vecsched.service.workers import routing
from vecsched.service.workers.dispatcher import Dispatcher
from vecsched.service.workers.manager import WorkerManager
from vecsched.service.workers.registry import WorkerRegistry

T = TypeVar("T")

_SLOW_SECONDS: Final = 0.005
_SHARE_OF_LOOP: Final = 0.02
# A search for victims may visit every preemptible action, so a burst of them is spread over several passes.
_EVICTORS_PER_PASS: Final = 50


class Loaded(NamedTuple):
    """What the store holds, workers and tokens aside. `attempts` are those in flight."""

    scheduler: Scheduler
    declared_clusters: dict[str, Any]
    attempts: list[Attempt]
    runs: dict[str, RunRow]
    environments: dict[str, EnvironmentRow]
    upgrades: dict[str, Any]
    last_audit_seq: int


def new_scheduler(options: ServerOptions) -> Scheduler:
    scorers = scorer_arguments(options.node_scorer, options.cluster_scorer)
    # The service has the engine forget, and only after a commit, so that every end reaches the store.
    return Scheduler(use_workers=True, remember=None, **scorers)


def restored_scheduler(store: Store, options: ServerOptions) -> Scheduler:
    """Restore the engine from all of the store's records at once. This blocks, for seconds."""
    scheduler = new_scheduler(options)
    if not store.is_empty:
        gc.disable()  # it would walk a million new records again and again
        try:
            restore_and_track(scheduler, store.records())
        finally:
            gc.enable()
    return scheduler


def load(store: Store, scheduler: Scheduler) -> Loaded:
    """Read the service's own rows, to go with an engine that holds the store's records. This blocks."""
    confirm_releases(scheduler)
    limit_evictors(scheduler, _EVICTORS_PER_PASS)
    return Loaded(
        scheduler,
        store.named(schema.clusters, dict[str, Any]),
        store.attempts_in_flight(),
        store.named(schema.runs, RunRow),
        store.named(schema.environments, EnvironmentRow),
        store.named(schema.upgrades, object),
        store.last_audit_seq(),
    )


class LeaderState:
    def __init__(self, registry: WorkerRegistry, tokens: Tokens, epoch: int, loaded: Loaded) -> None:
        scheduler = loaded.scheduler
        self.scheduler, self.registry, self.tokens = scheduler, registry, tokens
        self.audit, self.runs = AuditLog(loaded.last_audit_seq), TrackedRows(loaded.runs)
        self.environments = Environments(loaded.environments)
        self.configuration = Configuration(scheduler, loaded.declared_clusters, registry.rows)
        self._upgrades = TrackedRows(loaded.upgrades)
        if (ids := self._upgrades.get("kinds")) is not None:
            routing.give_kinds(scheduler, ids)
            self._upgrades.put("kinds", None)
        self.dispatcher = Dispatcher(
            scheduler, registry, self.configuration, self.environments, epoch, loaded.attempts
        )
        self.worker_manager = WorkerManager(registry, scheduler, self.configuration, self.dispatcher)
        self._answers: dict[object, tuple[float, object]] = {}

    def seed(self, fleet: Fleet) -> None:
        if fleet.queues:
            self.scheduler.remove_queue("default")
        self.apply(Fleet(fleet.clusters, fleet.queues or [Queue("default")], fleet.tenants))

    def apply(self, fleet: Fleet) -> None:
        """Add or replace all that a fleet lists. Work in flight has the new prices from now on."""
        before = {name: cluster.prices for name, cluster in self.scheduler.clusters.items()}
        self.configuration.apply(fleet)
        self.dispatcher.reprice(
            {each.name for each in fleet.clusters if each.prices != before.get(each.name)}
        )
        self.worker_manager.to_route.update(each.name for each in fleet.clusters)

    def cached(self, key: object, compute: Callable[[], T]) -> T:
        """Return an answer. A slow one is used again, so that viewers cannot hog the loop."""
        began = boottime()
        until, answer = self._answers.pop(key, (0, None))
        if began >= until:
            answer = compute()
            seconds = boottime() - began
            until = began + seconds / _SHARE_OF_LOOP if seconds > _SLOW_SECONDS else 0
        if until:
            self._answers[key] = until, answer
        return cast(T, answer)

    def take_changes(self, decisions: Decisions | None) -> ChangeSet:
        """Return all that has changed since the last call, with the attempts that a tick decided on."""
        engine = take_changes(self.scheduler)
        if decisions is not None:
            self.dispatcher.place(decisions, engine.actions)
        named: dict[Any, Mapping[str, object]] = {
            schema.clusters: self.configuration.declared.take_changes(),
            schema.tokens: self.tokens.rows.take_changes(),
            schema.workers: self.registry.rows.take_changes(),
            schema.runs: self.runs.take_changes(),
            schema.environments: self.environments.rows.take_changes(),
            schema.upgrades: self._upgrades.take_changes(),
        }
        return ChangeSet(engine, *self.dispatcher.take_changes(), named, self.audit.take_changes())
