"""Brings the records of warm pools of format version 1 up to date.

Those list the *grants* of a pool, each being the replicas that one placement brought, and do not say which
replica an action is in. A store may hold such records beside newer ones.
"""

from collections import Counter, defaultdict
from itertools import groupby, islice

from vecsched._engine.arrays.blueprint import planned_pod_sets
from vecsched._engine.records import Value, value_of
from vecsched.model import Environment


def with_replicas(pool: Value) -> Value:
    """Return a pool's value with each of its replicas listed."""
    if "replicas" in pool:
        return pool
    environment = _environment_of(pool)
    counts = [pods.count for pods in planned_pod_sets(environment.demand)]
    replicas: list[Value] = []
    for number, grant in enumerate(pool["grants"], 1):
        nodes = [
            iter([node for node, own, pods in grant["spots"] if own == plan for _ in range(pods)])
            for plan in range(len(counts))
        ]
        for _ in range(1 if replicas else max(environment.replicas[0], 1)):
            spots = [
                [node, plan, len(list(pods))]
                for plan, count in enumerate(counts)
                for node, pods in groupby(islice(nodes[plan], count))
            ]
            replicas.append({**grant, "number": len(replicas), "grant": number, "spots": spots})
    return {**pool, "replicas": replicas}


def with_seats(actions: list[Value], pools: list[Value]) -> list[Value]:
    """Return the values of actions, with a replica for each one in a pool that names none."""
    inside = defaultdict(list)
    for action in actions if pools else ():
        if "pool" in action.get("extra", ()):
            inside[action["extra"]["pool"]].append(action)
    seated = {action["id"]: action for pool in pools for action in _seat(inside[pool["order"]], pool)}
    return [seated.get(action["id"], action) for action in actions] if seated else actions


def _seat(actions: list[Value], pool: Value) -> list[Value]:
    """An action that brought replicas is in the first of those. The others take the lowest free seats."""
    taken = Counter(action["extra"]["replica"] for action in actions if "replica" in action["extra"])
    brought = defaultdict(list)
    for _, grant in groupby(sorted(pool["replicas"], key=_grant_of), _grant_of):
        replicas = list(grant)
        brought[replicas[0]["brought_by"]] = replicas
    concurrency = _environment_of(pool).concurrency
    free = (each["number"] for each in pool["replicas"] for _ in range(concurrency - taken[each["number"]]))
    seated = []
    for action in sorted(actions, key=_has_brought, reverse=True):
        if "replica" in action["extra"]:
            continue
        if _has_brought(action):
            replicas = brought[action["order"]]
            number, spots = replicas[0]["number"], [spot for each in replicas for spot in each["spots"]]
            action = {**action, "models": replicas[0]["models"], "spots": spots}
            taken[number] += 1
        else:
            number = next(free)
        seated.append({**action, "extra": {**action["extra"], "replica": number}})
    return seated


def _grant_of(replica: Value) -> int:
    return int(replica["grant"])


def _has_brought(action: Value) -> bool:
    return not {"started_pool", "grew_pool"}.isdisjoint(action.get("flags", ()))


def _environment_of(pool: Value) -> Environment:
    environment = value_of(Environment, pool["environment"])
    if environment is None:
        raise ValueError("a pool has no environment")
    return environment
