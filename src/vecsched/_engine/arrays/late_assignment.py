"""Chooses nodes for work that began before its cluster's nodes were tracked.

Such work is running already, so it cannot be refused. A pod that finds no room overdraws the node that lacks
the least, which then takes no more work of that kind until enough has ended.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vecsched._engine.arrays.axes import CPU, GPU
from vecsched._engine.arrays.blueprint import Plan
from vecsched._engine.arrays.catalog import SUITS, Catalog
from vecsched._engine.arrays.layout import Layout
from vecsched.model import Demand


def largest_first(demand: Demand) -> tuple[int, int]:
    """Return the sort key that gives work with large pods the first choice of nodes."""
    return min(
        (-(pods.resources.gpus or 0), -(pods.resources.cpu_milli or 0))
        for pods in demand.pod_sets
        if pods.count
    )


class NodeChooser:
    """`rows` are the cluster's nodes in the layout, in the order in which the cluster lists them."""

    def __init__(self, layout: Layout, catalog: Catalog, cluster: str, rows: NDArray[np.int32]) -> None:
        kind = catalog.kinds[cluster]
        groups = np.arange(catalog.first[kind], catalog.first[kind + 1])
        self._catalog, self._rows, self._groups = catalog, rows, np.repeat(groups, catalog.count[groups])
        self._capacity, self._available = layout.node_capacity[rows], layout.node_available[rows]
        self._models = catalog.model[self._groups]

    def choose(self, plans: Sequence[Plan], models: Sequence[int]) -> list[tuple[int, int, int]]:
        """Return (node, plan, pods) for all of a demand's pods, or nothing if one is too large for any node.

        `models` has the axis of the model that each GPU pod set is charged.
        """
        candidates = [self._large_enough(plan) for plan in plans]
        if not all(map(len, candidates)):
            return []
        found = []
        for index, (plan, nodes) in enumerate(zip(plans, candidates, strict=True)):
            match = np.frombuffer(self._catalog.match(plan.selector, plan.models, plan.tolerates), np.uint8)
            nodes = _least(nodes, match[self._groups[nodes]] != SUITS)
            if index < len(models):
                nodes = _least(nodes, self._models[nodes] != models[index])
            wanted = plan.pods
            while wanted:
                node = self._best(plan, nodes)
                room = (int(self._available[node, axis]) // amount for axis, amount in plan.requests)
                pods = max(min([wanted, *room]), 1)
                for axis, amount in plan.requests:
                    self._available[node, axis] -= pods * amount
                found.append((int(self._rows[node]), index, pods))
                wanted -= pods
        return found

    def _large_enough(self, plan: Plan) -> NDArray[np.intp]:
        nodes = np.arange(len(self._rows))
        for axis, amount in plan.requests:
            nodes = nodes[self._capacity[nodes, axis] >= amount]
        return nodes

    def _best(self, plan: Plan, nodes: NDArray[np.intp]) -> int:
        """Return the best fit among the nodes that lack the least share of a pod's request."""
        lacking = np.zeros(len(nodes))
        for axis, amount in plan.requests:
            lacking = np.maximum(lacking, (amount - self._available[nodes, axis]) / amount)
        nodes = _least(nodes, lacking)
        nodes = _least(nodes, self._models[nodes] >= 0)
        for axis in GPU, CPU:
            nodes = _least(nodes, self._available[nodes, axis].clip(0, 2**45))
        return int(nodes[0])


def _least(nodes: NDArray[np.intp], keys: NDArray[np.generic]) -> NDArray[np.intp]:
    kept: NDArray[np.intp] = nodes[keys == keys.min()]
    return kept
