"""The service's answers as tables and sentences."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Final, TypeAlias

from vecsched.cli import settings, terminal
from vecsched.config import from_plain
from vecsched.model import Demand, Resources
from vecsched.model.errors import printable
from vecsched.model.prices import format_cost
from vecsched.model.quantities import counted, format_bytes, format_cpu, format_duration, rough_duration

Item: TypeAlias = Mapping[str, Any]
_Columns: TypeAlias = dict[str, Callable[[Item], object]]

_LONGEST_COMMAND: Final = 40
_OUTPUT_LINES: Final = 20
_AMOUNTS: Final = ("cpu_milli", "memory_bytes", "gpus")


def amounts(used: Item) -> str:
    parts = (
        used["cpu_milli"] and f"{format_cpu(used['cpu_milli'])} CPU",
        used["memory_bytes"] and format_bytes(used["memory_bytes"]),
        used["gpus"] and counted(used["gpus"], "GPU"),
    )
    return ", ".join(filter(None, parts)) or "-"


def _limit(item: Item) -> str:
    parts = [str(Resources(**item["max_resources"]))] if item["max_resources"] else []
    return ", ".join([*parts, *(f"{most} {model}" for model, most in item["max_accelerators"].items())])


def _guarantee(item: Item) -> Resources | None:
    return Resources(**item["guaranteed"]) if item["guaranteed"] else None


def _as_tree(tenants: Sequence[Item]) -> Iterator[Item]:
    """Yield each tenant after its parent, with its name indented. One whose parent is absent is a root."""
    # Each shard has a tree of its own.
    names, children = {(each.get("shard"), each["name"]) for each in tenants}, dict[object, list[Item]]()
    for each in tenants:
        parent = each.get("shard"), each["parent"]
        children.setdefault(parent if parent in names else None, []).append(each)

    def under(parent: object, indent: str) -> Iterator[Item]:
        for each in children.get(parent, ()):
            yield {**each, "name": indent + each["name"]}
            yield from under((each.get("shard"), each["name"]), indent + "  ")

    return under(None, "")


def _capacity(cluster: Item) -> str:
    if cluster.get("outages") and cluster["workers_by_state"] and cluster["free"]:
        # A node that is out of service counts only for the work that it still has.
        parts = [cluster[key] for key in ("used", "external", "free", "free_if_tolerated")]
        return amounts(
            {name: cluster["room"][name] and sum(each[name] for each in parts) for name in _AMOUNTS}
        )
    if not cluster["nodes"] and cluster["placement"] == "nodes":
        return "no nodes"
    if not cluster["nodes"]:
        return str(Resources(**cluster["capacity"])) if cluster["capacity"] else "unknown"
    nodes = [(group["count"], Resources(**group["resources"])) for group in cluster["nodes"]]
    cap, total = Resources(**cluster["capacity"] or {}), {}
    for name in _AMOUNTS:
        total[name] = sum(count * (getattr(each, name) or 0) for count, each in nodes)
        if (most := getattr(cap, name)) is not None:
            total[name] = min(total[name], most)
    return amounts(total)


def _free(cluster: Item) -> str:
    # An earlier server does not say.
    if cluster.get("free") is not None:
        return amounts(cluster["free"])
    return "unknown" if cluster["workers"] and cluster["state"] == "healthy" else "-"


def _chief_amount(parts: Sequence[Item]) -> str | None:
    """Name the GPUs of some amounts or, if they have none, the rest."""
    total = {name: sum(each[name] or 0 for each in parts) for name in _AMOUNTS}
    return counted(total["gpus"], "GPU") if total["gpus"] else amounts(total) if any(total.values()) else None


def _notes(cluster: Item) -> str:
    others = amounts(cluster["external"])
    faults = cluster["out_of_service"].items()
    notes = [
        cluster["problem"] if cluster["workers"] else "no worker",
        None if others == "-" else f"others use {others}",
    ]
    states = cluster.get("workers_by_state", {}).items()
    notes += (f"{counted(count, 'worker')} {state}" for state, count in states if state != "ready")
    notes += (f"{counted(len(nodes), 'node')} {fault}" for fault, nodes in faults)
    if lost := _chief_amount(cluster.get("outages", ())):
        notes.append(f"{lost} out of service")
    if tainted := cluster.get("free_if_tolerated") and _chief_amount([cluster["free_if_tolerated"]]):
        notes.append(f"{tainted} only for work that tolerates a taint")
    if declared := sum(each["count"] for each in cluster["nodes"] if each["name"].endswith(" (declared)")):
        notes.append(f"{counted(declared, 'node')} only declared")
    return "; ".join(filter(None, notes))


def _worker_state(worker: Item) -> str:
    state: str = worker["state"]
    if worker.get("draining") and state not in ("draining", "drained"):
        return f"{state}, {'draining' if worker['in_flight'] else 'drained'}"
    return state


def _ago(moment: float) -> str:
    return rough_duration(round(max(time.time() - moment, 0)))


def _command(action: Item) -> str:
    return _short(
        shlex.join(action["command"] or []) or action["image"] or action["workload"], _LONGEST_COMMAND
    )


def _command_and_environment(action: Item) -> str:
    return f"{_command(action)} (in {name})" if (name := action.get("environment")) else _command(action)


def _short(text: str | None, most: int) -> str:
    return text or "" if len(text or "") <= most else f"{text or '':.{most - 3}}..."


def _in_states(*states: str) -> Callable[[Item], object]:
    return lambda run: sum(run["states"].get(state, 0) for state in states)


def _changed_fields(entry: Item) -> str:
    described = (
        settings.describe_field(key, values, entry["verb"]) for key, values in entry["fields"].items()
    )
    return "; ".join(described)


def _field(key: str) -> Callable[[Item], object]:
    return lambda item: item[key]


_NAMED: Final[_Columns] = {"Name": _field("name"), "State": _field("state")}
_BUSY: Final[_Columns] = {
    "Pending": _field("pending"),
    "In flight": _field("in_flight"),
    "Used": lambda item: amounts(item["used"]),
}
_SHARING: Final[_Columns] = {
    "Guarantee": _guarantee,
    "Borrowed": lambda item: amounts(item["borrowed"]),
    "Share": lambda item: terminal.percent(item["share"]),
}
_COLUMNS: Final[dict[str, _Columns]] = {
    "actions": {
        "Id": _field("id"),
        "State": _field("state"),
        "Queue": _field("queue"),
        "Owner": lambda action: action.get("owner"),
        "Priority": lambda action: action.get("priority", 0),
        "Cluster": _field("cluster"),
        "Age": lambda action: _ago(action["submitted_at"]),
        "Reason": lambda action: action["wait"]["reason"] if action["wait"] else _short(action["reason"], 60),
        "Command": _command_and_environment,
    },
    "runs": {
        "Name": _field("name"),
        "Open": lambda run: "yes" if run["open"] else None,
        "Queue": lambda run: ", ".join(dict.fromkeys(filter(None, [run["queue"], *run["queues"]]))),
        "Actions": _field("actions"),
        "Pending": _in_states("pending"),
        "In flight": _in_states("assigned", "running", "stopping"),
        "Succeeded": _in_states("succeeded"),
        "Failed": _in_states("failed", "timed_out"),
        "Cancelled": _in_states("cancelled"),
    },
    "environments": {
        "Name": _field("name"),
        "Queue": _field("queue"),
        "Owner": _field("owner"),
        "Replicas": lambda each: (
            f"{len(each['pool'])} of {'-'.join(map(str, dict.fromkeys(each['replicas'])))}"
        ),
        "Concurrency": _field("concurrency"),
        "Pending": _field("pending"),
        "In flight": _field("in_flight"),
        "Idle TTL": lambda each: format_duration(each["idle_ttl"]),
        "Each replica": lambda each: from_plain(Demand, each["demand"]),
        "Command": _command,
    },
    "audit": {
        "Time (UTC)": lambda entry: f"{datetime.fromtimestamp(entry['at'], UTC):%Y-%m-%d %H:%M:%S}",
        "Actor": _field("actor"),
        "Verb": _field("verb"),
        "Kind": _field("kind"),
        "Name": _field("name"),
        "Change": _changed_fields,
    },
    "queues": {
        **_NAMED,
        "Priority": _field("priority"),
        "Policy": _field("policy"),
        "Order": lambda queue: queue.get("order"),
        "Prefers": lambda queue: ", ".join(queue.get("prefer") or ()),
        **_BUSY,
        "Limit": _limit,
        **_SHARING,
        "Tenant": _field("tenant"),
    },
    "clusters": {
        **_NAMED,
        "Workers": _field("workers"),
        "Nodes": lambda cluster: sum(group["count"] for group in cluster["nodes"]),
        **_BUSY,
        "Free": _free,
        "Capacity": _capacity,
        "Notes": _notes,
    },
    "tenants": {"Name": _field("name"), **_BUSY, "Limit": _limit, **_SHARING},
    "workers": {
        "Name": _field("name"),
        "State": _worker_state,
        "Cluster": _field("cluster"),
        "In flight": _field("in_flight"),
        "Slots": _field("slots"),
        "Resources": lambda worker: Resources(**worker["resources"]) if worker["resources"] else None,
        "Labels": lambda worker: ", ".join(f"{key}={value}" for key, value in worker["labels"].items()),
        "Taints": lambda worker: ", ".join(worker.get("taints", ())),
    },
    "tokens": {
        "Name": _field("name"),
        "Role": _field("role"),
        "Tenant": _field("tenant"),
        "Queues": lambda token: (
            "none left" if token.get("queues") == [] else ", ".join(token.get("queues") or ())
        ),
        "Own only": lambda token: "yes" if token.get("own_only") else None,
        "Cluster": _field("cluster"),
        "Age": lambda token: _ago(token["created_at"]),
    },
}


def shards_of(item: Item) -> str:
    """Name the shard of an item that came through a gateway, or the several that have a part of it."""
    return ", ".join(item.get("shards") or [item["shard"]])


def print_table(kind: str, items: Sequence[Item]) -> None:
    columns = _COLUMNS[kind]
    if any("shard" in item for item in items):
        first, *others = columns.items()
        columns = dict([first, ("Shard", shards_of), *others])
    result = terminal.table(list(columns), [])
    for item in _as_tree(items) if kind == "tenants" else items:
        cells = (column(item) for column in columns.values())
        result.add_row(*("-" if cell in (None, "") else printable(str(cell)) for cell in cells))
    terminal.print_unwrapped(result)


def environment_details(environment: Item) -> Iterator[str]:
    """Describe each of an environment's replicas, and the last that failed."""
    for each in environment["pool"]:
        where = f"on {each['worker']} in cluster {each['cluster']}"
        work = counted(each["in_flight"], "action")
        yield f"Replica {each['number']} is {each['state']} {where}, with {work}."
    if failure := environment["last_failure"]:
        yield f"A replica failed on {failure['worker']} {_ago(failure['ended_at'])} ago: {failure['reason']}"
        yield from (f"  {line}" for line in failure["output"].splitlines()[-_OUTPUT_LINES:])


def waiting(wait: Item) -> Iterator[str]:
    yield f"{wait['reason']}: {wait['message']}"
    if wait["blocked_by"] is not None and wait["reason"] != "dependency":
        yield f"Blocked by {wait['blocked_by']}."
    if wait["start_estimate"] is not None:
        yield f"May start in {rough_duration(round(max(wait['start_estimate'] - time.time(), 0)))}."


def ending(action: Item) -> str:
    state = {"cancelled": "was cancelled", "timed_out": "timed out"}.get(action["state"], action["state"])
    reason = (action.get("reason") or "").rstrip(".")
    if other := action.get("failed_dependency"):
        reason += f", since {other} did not succeed"
    if action.get("environment") and action["state"] == "failed" and "replica" in reason:
        reason += f". The replica's log: vecsched get environments {shlex.quote(action['environment'])}"
    return f"{action['id']} {state}{': ' + reason if reason else ''}."


def _evicted(eviction: Item) -> str:
    if eviction["action"] is None:
        taker = "another tenant's action"
    else:
        taker = f"{eviction['action']} of queue {eviction['queue']}"
    if eviction["right"] == "priority":
        return f"Evicted for {taker}, by higher priority."
    guarantor = eviction["guarantor"]
    return f"Evicted for {taker}, under {f'the guarantee of {guarantor}' if guarantor else 'a guarantee'}."


def story(action: Item) -> Iterator[str]:
    """Say where an action stands, and how each attempt at it went."""
    id, state, environment = action["id"], action["state"], action.get("environment")
    if state == "pending":
        demand = f"environment {environment}" if environment else from_plain(Demand, action["demand"])
        queue = action["queue"] + (f" at priority {action['priority']}" if action.get("priority") else "")
        waited = _ago(action.get("waiting_since") or action["submitted_at"])
        yield f"{id} has waited {waited} in queue {queue}, for {demand}."
        yield from waiting(action["wait"]) if action["wait"] else ()
        if action.get("held"):
            yield f"To release it: vecsched release {shlex.quote(id)}"
    elif action["ended_at"] is None:
        yield f"{id} is {state} on cluster {action['cluster']}, placed {_ago(action['placed_at'])} ago."
        if action.get("held"):
            yield "It is held if it returns to its queue."
    else:
        yield ending(action)
    for each in action["attempts"]:
        workers = ", ".join(each["workers"][:4]) + (", ..." if len(each["workers"]) > 4 else "")
        outcome = (
            f"{each['outcome']} ({each['failure']})" if each["failure"] else each["outcome"] or "in flight"
        )
        reason = f", {each['reason'].rstrip('.')}" if each["reason"] else ""
        evicted = f" {_evicted(each['eviction'])}" if each.get("eviction") else ""
        yield f"Attempt {each['attempt']} on {workers}: {outcome}{reason}.{evicted}"
    if any("out of memory with" in (each["reason"] or "") for each in action["attempts"]):
        yield f"Its latest demand is {from_plain(Demand, action['demand'])}."
    if action.get("cost") is not None:
        yield f"Cost{'' if action['ended_at'] else ' so far'}: {format_cost(action['cost'])}."
