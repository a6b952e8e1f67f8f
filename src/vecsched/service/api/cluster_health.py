"""A cluster's state and figures, corrected for what is out of service.

The engine keeps a gone worker's node, so that gangs stay feasible. It also counts every node as healthy while
a cluster has no connected worker, so that work waits as `no_worker`. People must see neither as free room.
"""

from collections.abc import Iterator, Mapping
from typing import Final

import attrs
from msgspec import Struct

from vecsched._internal import Capacity, capacity_if_set, unused_room
from vecsched.model.cluster import Cluster, NodeGroup, names_of_nodes
from vecsched.model.results import Usage
from vecsched.model.stats import Tally
from vecsched.scheduler import Scheduler
from vecsched.service.fleet.node_discovery import group_of
from vecsched.service.workers.registry import WorkerSummary

_NODES_NAMED: Final = 5


class Outage(Struct):
    """The nodes that take no new work for one cause, with the first few `names`, and all that they have."""

    cause: str
    nodes: int = 0
    names: list[str] = []
    cpu_milli: int = 0
    memory_bytes: int = 0
    gpus: int = 0


def state_of(usage: Usage, workers: WorkerSummary) -> str:
    return "unhealthy" if workers.is_down else usage.state


def why_closed(usage: Usage, workers: WorkerSummary) -> str | None:
    """Say why a whole cluster takes no new work, if it does not."""
    if not workers.states:
        return "no worker"
    if workers.report is not None and not workers.states["ready"]:
        return f"worker {next(iter(+workers.states))}"
    return "unhealthy" if usage.state != "healthy" else None if workers.states["ready"] else "no worker"


def tally_in_service(tally: Tally, workers: WorkerSummary) -> Tally:
    """Return a cluster's tally, in which no node is idle and no GPU free if it takes no work."""
    if (workers.states and not workers.taking_work) or (workers.report and workers.report.problem):
        return attrs.evolve(tally, idle_nodes=0, fragmentation=0)
    return tally


def free_room(scheduler: Scheduler, cluster: str, closed: str | None) -> list[Capacity | None]:
    """Return the room that any work could have now, and the further room on tainted nodes."""
    if (parts := unused_room(scheduler, cluster)) is None:
        return [None, None]
    return [_emptied(part) if closed else part for part in parts]


def _emptied(room: Capacity) -> Capacity:
    cpu, memory, disk, gpus = (amount and 0 for amount in room[:4])
    return Capacity(
        cpu, memory, disk, gpus, dict.fromkeys(room.accelerators, 0), dict.fromkeys(room.custom, 0)
    )


def hardware_of(cluster: Cluster, workers: WorkerSummary) -> Iterator[tuple[NodeGroup, str | None]]:
    """Yield a cluster's node groups, each with the fault that the cluster's own worker reports of it.

    The engine may lack the faulty nodes, or have them only as large as their work, so they come from
    the report.
    """
    faulty = [each for each in (workers.report and workers.report.groups) or () if each.fault and each.names]
    names = {name for each in faulty for name in each.names}
    for group in cluster.nodes:
        if group.count and not names.intersection(group.node_names[:1]):
            yield group, None
    yield from ((group_of(each), each.fault) for each in faulty)


def outages_of(cluster: Cluster, workers: WorkerSummary, closed: str | None) -> list[Outage]:
    """List what is out of service, by cause. A node's own cause goes before that of its cluster."""
    found: dict[str, Outage] = {}
    for group, fault in hardware_of(cluster, workers):
        for cause, count, names in _by_cause(group, fault or closed, workers.away):
            outage, each = found.setdefault(cause, Outage(cause)), group.resources
            outage.nodes += count
            outage.names += names[: _NODES_NAMED - len(outage.names)]
            outage.cpu_milli += count * (each.cpu_milli or 0)
            outage.memory_bytes += count * (each.memory_bytes or 0)
            outage.gpus += count * (each.gpus or 0)
    if closed and not found:
        room = capacity_if_set(cluster) or Capacity(0, 0, 0, 0, {}, {})
        return [Outage(closed, 0, [], room.cpu_milli or 0, room.memory_bytes or 0, room.gpus or 0)]
    return list(found.values())


def _by_cause(
    group: NodeGroup, of_all: str | None, away: Mapping[str, str]
) -> Iterator[tuple[str, int, list[str]]]:
    # A group that is only declared may have millions of nodes, and has neither names nor workers.
    rest = []
    for name in group.node_names:
        if name in away:
            yield away[name], 1, [name]
        else:
            rest.append(name)
    if of_all and (rest or not group.node_names):
        yield of_all, len(rest) or group.count, rest


def capacity_without(cluster: Cluster, gone_nodes: set[str]) -> Capacity | None:
    """Return a cluster's capacity without the nodes whose workers have gone."""
    groups = []
    for group in cluster.nodes:
        names = [node for node in names_of_nodes(group) if node not in gone_nodes]
        if len(names) == group.count:
            groups.append(group)
        elif names:
            groups.append(attrs.evolve(group, count=len(names), node_names=names))
    return capacity_if_set(attrs.evolve(cluster, nodes=groups))
