"""Restores an engine from records, each kind after the kinds that it refers to.

The loop over the records is in Python, so a host's other threads keep running while a million are loaded.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from vecsched._core import Engine
from vecsched._engine import cold
from vecsched._engine.persist.old_pools import with_replicas, with_seats
from vecsched._engine.records import META, Checksums, Value, value_of
from vecsched.model import Cluster, Conflict, InvalidInput, Queue, Resources
from vecsched.model.accelerators import canonical

_ByKind: TypeAlias = Mapping[str, list[Value]]
_LoadAction: TypeAlias = Callable[[Engine, Value, dict[int, tuple[int, dict[int, int]]]], object]


def restore(engine: Engine, records: object) -> None:
    """Replace an empty engine's state with that of the records, or raise and change nothing."""
    checksums = Checksums()
    values = checksums.read(records)
    if not cold.begin_restore(engine):
        raise Conflict("this scheduler already has actions. Restore into a new one.")
    kinds = by_kind(values)
    check_use_of_workers(engine, kinds)
    values_before, checksums_before = cold.current_values(engine), cold.checksums_of(engine)
    try:
        _load(engine, kinds, checksums)
    except Exception as error:
        # The checksums held, so the records are whole, but vecsched did not write them.
        _load(engine, by_kind(values_before), checksums_before)
        raise InvalidInput(
            f"the records do not describe a scheduler ({error!r}). Nothing was restored."
        ) from None


def by_kind(values: Mapping[str, Value]) -> _ByKind:
    """Return the values of each kind of record, in the order in which the things arose."""
    kinds = defaultdict(list)
    for key, value in values.items():
        kinds[key.partition("/")[0]].append(value)
    for each in kinds.values():
        each.sort(key=lambda value: value.get("order", 0))
    return kinds


def check_use_of_workers(engine: Engine, kinds: _ByKind) -> None:
    use_workers = engine._layout.use_workers
    if kinds[META][0]["use_workers"] != use_workers and _has_work_in_flight(kinds):
        raise InvalidInput(
            f"the records have work in flight under use_workers={not use_workers}. "
            "Make the scheduler with that, and change it when the work has ended."
        )


def _has_work_in_flight(kinds: _ByKind) -> bool:
    return any("placed" in action and "ended" not in action for action in kinds["action"]) or any(
        finalizer["handed_out"] for finalizer in kinds["lease"]
    )


def _load(engine: Engine, kinds: _ByKind, checksums: Checksums) -> None:
    cold.begin_load(engine)
    cold.load_time(engine, kinds[META][0])
    load_fleet(engine, kinds)
    # Ended actions may name queues and clusters that have been removed, so those exist while they load.
    layout = engine._layout
    removed_queues = sorted({each["queue"] for each in kinds["action"]}.difference(layout.queues))
    removed_clusters = sorted(
        {each["cluster"] for each in kinds["action"] if "cluster" in each}.difference(layout.clusters)
    )
    for name in removed_queues:
        cold.put_queue(engine, Queue(name))
    for name in removed_clusters:
        cold.put_cluster(engine, Cluster(name))
    load_work(engine, kinds, cold.load_action)
    complete_load(engine, kinds, checksums, removed_queues, removed_clusters)


def complete_load(
    engine: Engine,
    kinds: _ByKind,
    checksums: Checksums,
    removed_queues: Iterable[str],
    removed_clusters: Iterable[str],
) -> None:
    """Remove what was there only for ended actions to name, and load all that comes after the work."""
    for name in removed_queues:
        cold.remove_queue(engine, name)
    for name in removed_clusters:
        cold.remove_cluster(engine, name)
    for kind in "tenant", "queue":
        for owner in kinds[kind]:
            cold.load_past_use(engine, owner, kind == "tenant")
    for history in kinds["history"]:
        cold.load_history(engine, history)
    cold.end_load(engine, kinds[META][0], checksums)


def load_fleet(engine: Engine, kinds: _ByKind) -> None:
    for cluster in kinds["cluster"]:
        cold.load_cluster(engine, cluster)
    for node in kinds["node"]:
        cold.set_node_health(engine, node["cluster"], node["name"], node["healthy"])
        cold.put_node_external(engine, node["cluster"], node["name"], value_of(Resources, node["external"]))
        cold.put_pod_room(engine, node["cluster"], node["name"], node.get("pod_room"))
    cold.load_tenants(engine, kinds["tenant"])
    for queue in kinds["queue"]:
        cold.load_queue(engine, queue)
    if engine._layout.use_workers:
        for worker in kinds["worker"]:
            cold.load_worker(engine, worker)


def with_current_models(value: Value) -> Value:
    """Return an action, a nomination or a replica with today's names for its models.

    An earlier release may not have known a spelling. The nodes are renamed as they load, so charges must be.
    """
    if "claim" in value:
        value = {**value, "claim": with_current_models(value["claim"])}
    if (stored := value.get("models")) and (models := list(map(canonical, stored))) != stored:
        value = {**value, "models": models}
    return value


def load_work(engine: Engine, kinds: _ByKind, load_action: _LoadAction) -> None:
    pools = [with_replicas(pool) for pool in kinds["pool"]]
    pools = [{**pool, "replicas": list(map(with_current_models, pool["replicas"]))} for pool in pools]
    actions = list(map(with_current_models, with_seats(kinds["action"], pools)))
    loaded_pools = {pool["order"]: cold.load_pool(engine, pool) for pool in pools}
    for action in actions:
        load_action(engine, action, loaded_pools)
    for _, id in sorted((each["ended_order"], each["id"]) for each in actions if "ended" in each):
        cold.load_end(engine, id)
    for run in kinds["run"]:
        cold.load_run(engine, run)
    for queue in kinds["queue"]:
        if queue["head"] is not None:
            cold.load_head(engine, queue["head"], queue["as_head"])
        for id, state in queue.get("later_heads", ()):
            cold.load_later_head(engine, id, state)
    stopping = [each for each in actions if each["state"] == "stopping"]
    for action in sorted(stopping, key=lambda each: each["extra"]["stop_order"]):
        cold.load_stop(engine, action["id"])
    nominated = [each for each in actions if "claim" in each]
    for action in sorted(nominated, key=lambda each: (each["claim"]["order"], each["id"])):
        cold.load_nomination(engine, action["id"], action["claim"])
    for finalizer in kinds["lease"]:
        cold.load_finalizer(engine, finalizer)
