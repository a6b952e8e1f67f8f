"""The fleet that a plan starts from, its variants, and what they cost to own."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable
from typing import Final

import attrs
import numpy as np

from vecsched._engine.arrays.axes import model_of
from vecsched.config import Fleet, load_fleet
from vecsched.model.cluster import Cluster, NodeGroup, names_of_nodes, tracked_nodes
from vecsched.model.errors import InvalidInput, nearest, quote
from vecsched.model.limits import MAX_TRACKED_NODES
from vecsched.model.prices import hourly_cost
from vecsched.model.resources import Resources
from vecsched.sim.replay.scenario import FleetLike
from vecsched.sim.traces.formats.alibaba import node_list
from vecsched.sim.traces.formats.batch_jobs import PEAK_CLUSTER
from vecsched.sim.traces.trace import Trace

_GROUPS_LISTED: Final = 8
_MOST_NODES_ADDED: Final = 100_000


def fleet_of(given: FleetLike) -> Fleet | None:
    """Return the fleet as the user wrote it, without the queues and clusters that a replay makes up."""
    if isinstance(given, (str, os.PathLike)):
        return node_list(os.fspath(given)) or load_fleet(given)
    return given


def real_clusters(trace: Trace) -> tuple[Cluster, ...]:
    """Return the clusters that the log describes, without the one that is made up for a batch log."""
    return tuple(cluster for cluster in trace.clusters if cluster.name != PEAK_CLUSTER)


def with_processors_as_nodes(trace: Trace) -> tuple[Cluster, ...]:
    """Return the log's own machine. If it has only processors, as in SWF, they become the group `cpu`."""
    sizes = (pods.resources.cpu_milli or 0 for demand in trace.demands for pods in demand.pod_sets)
    if max(sizes, default=0) > 1000:
        return real_clusters(trace)
    clusters = []
    for cluster in real_clusters(trace):
        count = (cluster.capacity.cpu_milli or 0) // 1000 if cluster.capacity else 0
        is_plain = not cluster.nodes and cluster.capacity == Resources(cpu=count)
        nodes = [NodeGroup("cpu", count, Resources(cpu=1))]
        clusters.append(attrs.evolve(cluster, nodes=nodes, capacity=None) if is_plain else cluster)
    return tuple(clusters)


@attrs.frozen
class GrownGroup:
    """The node group whose size is searched, among all the clusters."""

    clusters: tuple[Cluster, ...]
    cluster: Cluster
    group: NodeGroup

    @classmethod
    def named(cls, name: object, clusters: tuple[Cluster, ...]) -> GrownGroup:
        # Either name may hold a slash, so the whole is compared.
        pairs = [(cluster, group) for cluster in clusters for group in cluster.nodes]
        names = [f"{cluster.name}/{group.name}" for cluster, group in pairs]
        if names.count(str(name)) == 1:
            return cls(clusters, *pairs[names.index(str(name))])
        if name in names:
            raise InvalidInput(f"--grow {quote(name)} names two node groups.\nRename one of them.")
        if not names:
            raise InvalidInput(
                f"--grow {quote(name)}: no cluster has a node group.\n"
                "Give a fleet file (--fleet) that lists your nodes, such as:\n"
                '  clusters: [{name: east, nodes: [{name: h100, count: 8, resources: {gpu: "H100:8"}}]}]'
            )
        listed = ", ".join(names[:_GROUPS_LISTED]) + (", ..." if len(names) > _GROUPS_LISTED else "")
        raise InvalidInput(
            f"--grow {quote(name)} is not a node group of the fleet.{nearest(name, names)}\n"
            f"Write CLUSTER/GROUP, one of: {listed}."
        )

    @property
    def name(self) -> str:
        return f"{self.cluster.name}/{self.group.name}"

    def at(self, count: int) -> tuple[Cluster, ...]:
        """Return the clusters, with this many nodes in the group."""
        resized = attrs.evolve(self.group, count=count, node_names=self._node_names(count))
        nodes = [resized if group is self.group else group for group in self.cluster.nodes]
        return tuple(
            attrs.evolve(each, nodes=nodes) if each is self.cluster else each for each in self.clusters
        )

    def most_nodes(self, trace: Trace) -> int:
        """Return a size past which nodes cannot help: one more for each pod of the log, within limits."""
        today = self.group.count
        pods = int(np.array([demand.pod_count for demand in trace.demands])[trace.demand].sum())
        added = min(max(pods, 1000), max(_MOST_NODES_ADDED, 8 * today))
        if self.cluster.placement == "nodes":
            added = min(added, MAX_TRACKED_NODES - sum(map(tracked_nodes, self.clusters)))
        while added:
            try:
                Fleet(self.at(today + added))
                break
            except InvalidInput:  # The total of some resource is past its limit.
                added //= 2
        return today + added

    def _node_names(self, count: int) -> list[str]:
        """Drop named nodes from the end, and give new ones the first default names that are free."""
        if not (own := self.group.node_names):
            return []
        taken = {name for group in self.cluster.nodes for name in names_of_nodes(group)}
        new = (name for at in itertools.count(len(own)) if (name := f"{self.group.name}-{at}") not in taken)
        return list(itertools.islice(itertools.chain(own, new), count))


def hourly_cost_of_owning(clusters: Iterable[Cluster]) -> float | None:
    """Return what all the hardware costs for an hour, busy or idle, or None if no cluster has prices."""
    costs = []
    for cluster in (each for each in clusters if each.prices):
        hardware = [(group.count, group.resources) for group in cluster.nodes]
        if not hardware and cluster.capacity is not None:
            hardware = [(1, cluster.capacity)]
        costs.append(
            sum(count * hourly_cost(cluster.prices, each, model_of(each)) for count, each in hardware)
        )
    return float(sum(costs)) if costs else None
