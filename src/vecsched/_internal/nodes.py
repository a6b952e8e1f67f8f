"""What a cluster's nodes have, use and hold. A name must be of a cluster that exists."""

from typing import NamedTuple

import numpy as np

from vecsched._engine import cold
from vecsched._engine.arrays.axes import GPU, SLOTS, UNLIMITED
from vecsched._engine.arrays.layout import Matrix
from vecsched._internal.queries import Capacity, as_capacity
from vecsched.scheduler import Scheduler


class NodeUse(NamedTuple):
    """A copy of the tracked nodes' ledger, with a row for each name: CPU, memory, disk and GPUs."""

    names: list[str]
    used: Matrix
    external: Matrix


def node_use(scheduler: Scheduler, cluster: str) -> NodeUse:
    layout, nodes = scheduler._layout, cold.tracked_nodes_of(scheduler, cluster)
    rows = np.array(nodes.rows, np.intp)
    allocatable = layout.node_allocatable[rows, :SLOTS]
    used = allocatable - layout.node_available[rows, :SLOTS]
    return NodeUse(nodes.names, used, layout.node_capacity[rows, :SLOTS] - allocatable)


def unused_room(scheduler: Scheduler, cluster: str) -> tuple[Capacity, Capacity] | None:
    """Return what nothing uses on the nodes in service: on those without taints, and on the others.

    The result is None if the cluster's capacity is unknown. One that is counted by totals has all of its
    unused room in the first part. The health of the cluster as a whole is not looked at.
    """
    layout = scheduler._layout
    if (capacity := layout.capacities[cluster]) is None:
        return None
    left = untainted = np.maximum(layout.available[layout.cluster_rows[cluster]], 0)
    if (nodes := cold.tracked_nodes_of(scheduler, cluster)).names:
        groups, in_service = scheduler.clusters[cluster].nodes, np.array(nodes.in_service)
        is_tainted = np.repeat([bool(each.taints) for each in groups], [each.count for each in groups])
        rows, models = np.array(nodes.rows), np.array(nodes.models)
        # A cluster's own `capacity` or external usage may leave less than its nodes add up to.
        untainted, left = (
            np.minimum(left, _available_on(scheduler, rows[chosen], models[chosen]))
            for chosen in (in_service & ~is_tainted, in_service)
        )

    def named(amounts: Matrix) -> Capacity:
        return as_capacity(
            {
                key: size if size >= UNLIMITED else int(amounts[layout.axis[key]])
                for key, size in capacity.items()
            }
        )

    return named(untainted), named(left - untainted)


def _available_on(scheduler: Scheduler, rows: Matrix, models: Matrix) -> Matrix:
    """Add up what some nodes have available. A node's row has no model, so its GPUs are added to that too."""
    layout = scheduler._layout
    is_tracked = (layout.node_capacity[rows] < UNLIMITED).all(axis=0)
    available = np.maximum(layout.node_available[rows], 0) * is_tracked
    total: Matrix = np.where(is_tracked, available.sum(axis=0), UNLIMITED)
    np.add.at(total, models[models >= 0], available[models >= 0, GPU])
    return total
