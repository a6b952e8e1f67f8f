"""A cluster's state and figures, corrected for the workers that are away.

The engine keeps a gone worker's node, so that gangs stay feasible. It also counts every node as healthy while
a cluster has no connected worker, so that work waits as `no_worker`. People must see neither as free room.
"""

import attrs

from vecsched._internal import Capacity, capacity_if_set
from vecsched.model.cluster import Cluster, names_of_nodes
from vecsched.model.results import Usage
from vecsched.model.stats import Tally
from vecsched.service.workers.registry import WorkerSummary


def state_of(usage: Usage, workers: WorkerSummary) -> str:
    return "unhealthy" if workers.is_down else usage.state


def tally_in_service(tally: Tally, workers: WorkerSummary) -> Tally:
    """Return a cluster's tally, in which no node is idle and no GPU free if no worker takes work."""
    if workers.states and not workers.taking_work:
        return attrs.evolve(tally, idle_nodes=0, fragmentation=0)
    return tally


def capacity_without(cluster: Cluster, gone_nodes: set[str]) -> Capacity | None:
    """Return a cluster's capacity without the nodes whose workers have gone."""
    groups = []
    for group in cluster.nodes:
        if names := [node for node in names_of_nodes(group) if node not in gone_nodes]:
            groups.append(attrs.evolve(group, count=len(names), node_names=names))
    return capacity_if_set(attrs.evolve(cluster, nodes=groups))
