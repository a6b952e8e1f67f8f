"""Keeps an engine loaded from records that go on changing, so that little is left to do when it is needed.

The engine holds what there may be a million of: waiting and ended actions, with the queues, tenants and
limits of runs that they are counted and classified by. An action whose record changes is unloaded and loaded
again. Other records are only kept as values, and `finish` loads them with the functions that a restore uses.

Two kinds of *placeholder* keep references whole until then. An action that occupies or names part of the
fleet, as one in flight does, is loaded as if it were held, so that its children and dependents can be tied to
it. A cluster, or a queue that has been removed, is there by name alone if ended actions name it.

Invariant: after `finish` the engine is as `restore` would leave it, given the latest record under each key.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Final, TypeVar

import attrs

from vecsched._core import Engine
from vecsched._engine import cold
from vecsched._engine.persist.restore import (
    by_kind,
    check_use_of_workers,
    complete_load,
    load_fleet,
    load_work,
    with_current_models,
)
from vecsched._engine.records import META, Checksums, Value, value_of
from vecsched.model import Cluster, Conflict, Queue, Tenant
from vecsched.model.tenant_tree import check_tenant_tree

_Configured = TypeVar("_Configured", Cluster, Queue, Tenant)

# The keys of an action's `extra` that refer to pools, clusters or other queues.
_REFERENCES: Final = frozenset({"pool", "replica", "as_head", "next_queue", "next_demand"})
# Classifying holds the GIL, so a long update does it in steps.
_CLASSIFIED_AT_ONCE: Final = 10_000


class EngineFollower:
    """Owns an empty engine, which must not be used before `finish`, or ever if a call here has raised."""

    def __init__(self, engine: Engine) -> None:
        if not cold.begin_restore(engine):
            raise Conflict("this scheduler already has actions. Follow with a new one.")
        cold.begin_load(engine)
        self._engine, self._layout, self._checksums = engine, engine._layout, Checksums()
        self._values: dict[str, Value] = {}  # by key, of all that `finish` must load
        self._removed_queues: set[str] = set()
        self._newest = -1  # the highest place in the order of submission that has been loaded

    def update(
        self,
        others: Iterable[Mapping[str, Any]],
        actions: Iterable[Mapping[str, Any]],
        deleted: Iterable[str],
    ) -> None:
        """Take the records that have changed. `Follower.update` says what the arguments must be."""
        changes: dict[str, Value | None] = dict.fromkeys(deleted)
        for key in changes:
            self._checksums.drop(key)
        for index, record in enumerate(others):
            value = self._checksums.read_one(index, record)
            changes[record["key"]] = value
        before = {key: self._values.pop(key) for key in changes if key in self._values}
        after = {key: value for key, value in changes.items() if value is not None}
        self._values.update(after)
        self._update_owners(before, after)
        # A limit that is set before its run's actions come, and lifted after they end, changes no class.
        old_limits, new_limits = _run_limits(before), _run_limits(after)
        for (queue, run), limit in new_limits.items():
            cold.hold_run_limit(self._engine, queue, run, limit)
        for key in changes:
            if key.startswith("action/"):
                cold.unload_action(self._engine, key.removeprefix("action/"))
        self._update_actions(actions)
        for queue, run in old_limits.keys() - new_limits.keys():
            cold.hold_run_limit(self._engine, queue, run, None)
        for name in sorted(self._removed_queues):
            if not cold.has_actions(self._engine, name):
                cold.remove_queue(self._engine, name)
                self._removed_queues.remove(name)
        cold.classify_loaded(self._engine)
        self._checksums.check_totals(self._values[META])

    def finish(self) -> None:
        """Load the rest, which makes the engine ready for use."""
        engine, kinds = self._engine, by_kind(self._values)
        check_use_of_workers(engine, kinds)
        cold.begin_restore(engine)
        cold.load_time(engine, kinds[META][0])
        load_fleet(engine, kinds)
        clusters = [_config(Cluster, value).name for value in kinds["cluster"]]
        tenants = [_config(Tenant, value).name for value in kinds["tenant"]]
        cold.reorder_fleet(
            engine, clusters, tenants, [_config(Queue, value).name for value in kinds["queue"]]
        )
        load_work(engine, kinds, cold.reload_action)
        cold.reassess_classes(engine)
        removed_clusters = sorted(self._layout.clusters.keys() - clusters)
        complete_load(engine, kinds, self._checksums, sorted(self._removed_queues), removed_clusters)
        cold.list_unexplained(engine)

    def _update_owners(self, before: Mapping[str, Value], after: Mapping[str, Value]) -> None:
        """Bring the tenants and the queues up to date, given the old and new values of what has changed."""
        engine, layout = self._engine, self._layout
        tenants = _reconfigured(Tenant, "tenant/", before, after)
        if tenants:
            check_tenant_tree({**layout.tenants, **{tenant.name: tenant for tenant in tenants}})
            # Two tenants may have swapped places, so moving them one by one could make a cycle.
            moved = [each for each in tenants if layout.tenants.get(each.name, each).parent != each.parent]
            cold.put_tenants(engine, [attrs.evolve(tenant, parent=None) for tenant in moved])
            cold.put_tenants(engine, tenants)
        for queue in _reconfigured(Queue, "queue/", before, after):
            cold.put_queue(engine, queue)
            self._removed_queues.discard(queue.name)
        gone = [key.partition("/") for key in before if key not in after]
        for kind, _, name in gone:
            if kind == "queue":
                self._put_removed_queue(name)
        for kind, _, name in gone:
            if kind == "tenant":
                cold.remove_tenant(engine, name)

    def _put_removed_queue(self, name: str) -> None:
        cold.put_queue(self._engine, Queue(name))
        self._removed_queues.add(name)

    def _update_actions(self, records: Iterable[Mapping[str, Any]]) -> None:
        engine, queues, clusters = self._engine, self._layout.queues, self._layout.clusters
        ends: dict[str, int] = {}
        last = -1
        for index, record in enumerate(records):
            value = self._checksums.read_one(index, record)
            if value is None or value["order"] <= last or value["id"] in ends:
                raise ValueError("the records of actions are not in the order of submission")
            last = value["order"]
            self._values.pop(record["key"], None)
            if value["queue"] not in queues:
                self._put_removed_queue(value["queue"])
            if "ended" in value:
                ends[value["id"]] = value["ended_order"]
                if "cluster" in value and value["cluster"] not in clusters:
                    cold.put_cluster(engine, Cluster(value["cluster"]))
            elif _needs_fleet(value):
                self._values[record["key"]], value = value, _placeholder_for(value)
            if cold.reload_action(engine, with_current_models(value), {}) and last <= self._newest:
                raise ValueError("a new action is older than some that are loaded")
            if index % _CLASSIFIED_AT_ONCE == _CLASSIFIED_AT_ONCE - 1:
                cold.classify_loaded(engine)
        self._newest = max(self._newest, last)
        for id in sorted(ends, key=ends.__getitem__):
            cold.load_end(engine, id)


def _config(cls: type[_Configured], value: Value) -> _Configured:
    config = value_of(cls, value["config"])
    if config is None:
        raise ValueError(f"a {cls.__name__.lower()} has no configuration")
    return config


def _reconfigured(
    cls: type[_Configured], prefix: str, before: Mapping[str, Value], after: Mapping[str, Value]
) -> list[_Configured]:
    """Return the new or changed configurations. Most changes to such a record leave that part alone."""
    return [
        _config(cls, value)
        for key, value in after.items()
        if key.startswith(prefix) and value["config"] != before.get(key, {}).get("config")
    ]


def _run_limits(values: Mapping[str, Value]) -> dict[tuple[str, str], int]:
    return {
        (value["queue"], value["name"]): value["concurrency"]
        for key, value in values.items()
        if key.startswith("run/") and "concurrency" in value
    }


def _needs_fleet(action: Value) -> bool:
    """Tell whether an unfinished action can be loaded only once the clusters, workers and pools are."""
    return (
        action["state"] != "pending"
        or "claim" in action
        or not _REFERENCES.isdisjoint(action.get("extra", ()))
    )


def _placeholder_for(action: Value) -> Value:
    """Return the value of a held action that has the same parent and prerequisites."""
    flags = [flag for flag in action.get("flags", ()) if flag == "never_eligible"]
    placeholder = {**action, "state": "pending", "wait": "held", "flags": flags}
    placeholder.pop("cluster", None)
    if "extra" in action:
        placeholder["extra"] = {key: item for key, item in action["extra"].items() if key not in _REFERENCES}
    return placeholder
