"""Guarantees as numbers, and which queues keep theirs idle on which clusters."""

import numpy as np
from numpy.typing import NDArray

from vecsched._engine.arrays.axes import guaranteed_by
from vecsched._engine.arrays.layout import Layout
from vecsched.model import Lend, Queue, Tenant

Rows = NDArray[np.int32]


def guarantee_of(owner: Queue | Tenant, layout: Layout) -> NDArray[np.int64]:
    """Return (axis, amount) pairs."""
    return np.array([(layout.axis[key], amount) for key, amount in guaranteed_by(owner).items()], np.int64)


def lending_groups_of(layout: Layout) -> list[tuple[Rows, Rows]]:
    """Return the clusters of each queue that restricts lending, with all such queues confined to them."""
    lenders: dict[frozenset[int], list[int]] = {}
    routes: dict[tuple[str, ...] | None, frozenset[int]] = {}
    for name, queue in layout.queues.items():
        if queue.lend is not Lend.ANY and guaranteed_by(queue):
            if queue.clusters not in routes:
                routes[queue.clusters] = frozenset(layout.route(queue.clusters).tolist())
            lenders.setdefault(routes[queue.clusters], []).append(layout.queue_rows[name])
    return [
        (
            np.array(sorted(route), np.int32),
            np.array(
                [row for other, rows in lenders.items() if other and other <= route for row in rows], np.int32
            ),
        )
        for route in lenders
        if route
    ]
