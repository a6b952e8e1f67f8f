"""A cluster's nodes as the API shows them.

`snapshot` copies what it needs of the engine in one short step. `node_page` does the rest, in any thread.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Final, Literal, NamedTuple, TypeAlias

from msgspec import Struct

from vecsched._internal import (
    Hold,
    NodeUse,
    gpu_model_of,
    holds_on,
    known_actions,
    node_use,
    replicas_of,
    work_on_node,
)
from vecsched.model import Cluster, Resources
from vecsched.model.cluster import names_of_nodes
from vecsched.model.resources import as_resources
from vecsched.scheduler import Scheduler
from vecsched.service.api import cluster_health
from vecsched.service.fleet.node_discovery import is_declared
from vecsched.service.leader.state import LeaderState
from vecsched.service.workers.registry import WorkerSummary

Only: TypeAlias = Literal["out_of_service", "idle", "busy", "held", "external", "tainted"]

_MOST_LISTED: Final = 200  # of holds, of labels, and of the work on one node
_IN_SERVICE: Final = ("ready", "declared")


class Amounts(Struct, omit_defaults=True):
    """An amount that is left out is 0 or, in what a node has, is not tracked."""

    cpu_milli: int = 0
    memory_bytes: int = 0
    disk_bytes: int = 0
    gpus: int = 0


class HoldView(Struct):
    """Room that is kept for a pending action, which is null if the token may not see it.

    `kind` is `reservation`, for a queue's head, or `nomination`, for an action whose victims are stopping.
    `nodes` is 0 on a cluster that is counted by totals. Work that ends by `backfill_until` may use the room.
    """

    kind: str
    action: str | None
    queue: str | None
    nodes: int
    binds_other_queues: bool
    backfill_until: float | None


class WorkView(Struct):
    """An action's pods on a node, or a replica's. It has no names if the token may not see it."""

    action: str | None
    environment: str | None
    queue: str | None
    state: str | None
    pods: int
    used: Amounts


class NodeDetail(Struct):
    """`work` has the largest of `work_count` items. `draining` is null unless the node is a worker."""

    labels: dict[str, str]
    work: list[WorkView]
    work_count: int
    holds: list[HoldView]
    draining: bool | None


class NodeView(Struct, omit_defaults=True):
    """`state` is `ready`, `declared` for a node that an autoscaler may add, or why it takes no new work.

    `group` is its value of the label `by`. `used` is left out if the node is not tracked. `held` is the kind
    of the first hold on it.
    """

    name: str
    state: str
    room: Amounts
    group: str | None = None
    model: str | None = None
    used: Amounts | None = None
    external: Amounts | None = None
    taints: tuple[str, ...] = ()
    held: str | None = None
    detail: NodeDetail | None = None


class NodePage(Struct):
    """Nodes in the order of their groups, and then of their names. `matching` counts those of all pages.

    The other fields are about the whole cluster. `labels` are those by which its nodes can be grouped.
    """

    items: list[NodeView]
    next: str | None
    matching: int
    tracked: bool
    states: dict[str, int]
    labels: list[str]
    holds: list[HoldView]
    hold_count: int


class Question(NamedTuple):
    by: str
    only: Only | None
    search: str
    action: str | None
    node: str | None


class Snapshot(NamedTuple):
    cluster: Cluster
    workers: WorkerSummary
    closed: str | None
    use: NodeUse
    holds: list[tuple[Hold, HoldView]]
    of_action: set[str]  # the nodes that the action in the question uses, or that are held for it
    work: list[WorkView]  # on the node in the question
    draining: bool | None


_TESTS: Final[Mapping[Only | None, Callable[[NodeView], object]]] = {
    None: lambda node: True,
    "out_of_service": lambda node: node.state not in _IN_SERVICE,
    "idle": lambda node: node.state == "ready" and node.used == Amounts() and not node.external,
    "busy": lambda node: node.used not in (None, Amounts()),
    "held": lambda node: node.held,
    "external": lambda node: node.external,
    "tainted": lambda node: node.taints,
}


def snapshot(state: LeaderState, name: str, asked: Question, can_see: Callable[[str], bool]) -> Snapshot:
    s, workers = state.scheduler, state.registry.by_cluster().get(name, WorkerSummary())
    holds = [(hold, _hold_view(hold, can_see(hold.queue))) for hold in holds_on(s, name)]
    of_action = {
        node for hold, view in holds if asked.action and view.action == asked.action for node in hold.nodes
    }
    if asked.action is not None:
        of_action.update(_nodes_used_by(s, name, asked.action, can_see))
    worker = state.registry.rows.get(asked.node or "")
    is_worker = worker is not None and worker.cluster == name and workers.report is None
    return Snapshot(
        s.clusters[name],
        workers,
        cluster_health.why_closed(s.usage(cluster=name), workers),
        node_use(s, name),
        holds,
        of_action,
        [] if asked.node is None else list(_work_on(s, name, asked.node, can_see)),
        bool(worker.draining) if worker and is_worker else None,
    )


def _hold_view(hold: Hold, is_seen: bool) -> HoldView:
    action, queue = (hold.action, hold.queue) if is_seen else (None, None)
    return HoldView(hold.kind, action, queue, len(hold.nodes), hold.binds_other_queues, hold.backfill_until)


def _nodes_used_by(s: Scheduler, cluster: str, id: str, can_see: Callable[[str], bool]) -> tuple[str, ...]:
    known = known_actions(s, [id]).get(id)
    placement = s.status(id).placement if known and can_see(known.queue) else None
    return tuple(placement.nodes) if placement and placement.cluster == cluster else ()


def _work_on(s: Scheduler, cluster: str, node: str, can_see: Callable[[str], bool]) -> Iterator[WorkView]:
    def shown(view: WorkView, queue: str) -> WorkView:
        return view if can_see(queue) else WorkView(None, None, None, None, view.pods, view.used)

    for each in work_on_node(s, cluster, node):
        view = WorkView(each.action, None, each.queue, each.state.value, each.pods, Amounts(*each.amounts))
        yield shown(view, each.queue)
    for replica in replicas_of(s):
        if replica.cluster == cluster and node in replica.nodes:
            pods = (each.resources for each in replica.environment.demand.pod_sets for _ in range(each.count))
            here = [_amounts(pod) for pod, on in zip(pods, replica.nodes, strict=True) if on == node]
            used = Amounts(*map(sum, zip(*here, strict=True)))
            state = "stopping" if replica.closed else "running" if replica.seats_in_use else "idle"
            view = WorkView(None, replica.environment.name, replica.queue, state, len(here), used)
            yield shown(view, replica.queue)


def _amounts(each: Resources) -> tuple[int, ...]:
    return tuple(amount or 0 for amount in (each.cpu_milli, each.memory_bytes, each.disk_bytes, each.gpus))


def node_page(found: Snapshot, asked: Question, start: int, limit: int) -> NodePage:
    states, labels, matching = Counter[str](), set[str](), []
    passes, search = _TESTS[asked.only], asked.search.casefold()
    for node, its_labels in _nodes(found, asked.by):
        states[node.state] += 1
        labels.update(its_labels)
        if node.name == asked.node:
            node.detail = _detail(found, node.name, its_labels)
        is_named = asked.node in (None, node.name) and (asked.action is None or node.name in found.of_action)
        if is_named and passes(node) and search in f"{node.name}\n{node.group or ''}".casefold():
            matching.append(node)
    matching.sort(key=lambda node: (node.group is None, _in_order(node.group or ""), _in_order(node.name)))
    return NodePage(
        matching[start : start + limit],
        str(start + limit) if start + limit < len(matching) else None,
        len(matching),
        found.cluster.placement == "nodes",
        dict(states),
        sorted(labels)[:_MOST_LISTED],
        [view for _, view in found.holds[:_MOST_LISTED]],
        len(found.holds),
    )


def _nodes(found: Snapshot, by: str) -> Iterator[tuple[NodeView, dict[str, str]]]:
    """Yield each node with its labels. A cluster that is counted by totals has only those with names."""
    cluster, workers, use = found.cluster, found.workers, found.use
    ledger = dict(zip(use.names, zip(use.used.tolist(), use.external.tolist(), strict=True), strict=True))
    held = {node: hold.kind for hold, _ in reversed(found.holds) for node in hold.nodes}
    reported, is_tracked = workers.report.others if workers.report else {}, cluster.placement == "nodes"
    for group, fault in cluster_health.hardware_of(cluster, workers):
        labels, room = {**cluster.labels, **group.labels}, Amounts(*_amounts(group.resources))
        model = gpu_model_of(group.resources)
        state = fault or found.closed or ("declared" if is_declared(group) else "ready")
        for name in names_of_nodes(group) if is_tracked else group.node_names:
            used, external = ledger.get(name, ((), ()))
            # The engine is not told what others use of a node that it lacks, or has only in part.
            if name in reported and (fault or not is_tracked):
                external = _amounts(as_resources(reported[name]))
            view = NodeView(
                name,
                workers.away.get(name, state),
                room,
                labels.get(by),
                model,
                Amounts(*used) if is_tracked else None,
                Amounts(*external) if any(external) else None,
                group.taints,
                held.get(name),
            )
            yield view, labels


def _detail(found: Snapshot, name: str, labels: dict[str, str]) -> NodeDetail:
    work = sorted(found.work, key=lambda each: (-each.used.gpus, -each.used.cpu_milli, each.action or ""))
    holds = [view for hold, view in found.holds if name in hold.nodes]
    return NodeDetail(labels, work[:_MOST_LISTED], len(work), holds[:_MOST_LISTED], found.draining)


@lru_cache(2**14)
def _in_order(name: str) -> tuple[str, str]:
    """Return a key by which `rack-2` comes before `rack-10`."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), name), name
