"""Quotas and capacities as int64 matrices: a row for each owner, a column for each axis."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Final, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from vecsched._engine.arrays import axes
from vecsched._engine.arrays.axes import FIXED_AXES, GPU, SLOTS, UNLIMITED, UNUSED, Key
from vecsched._engine.arrays.blueprint import Blueprint, blueprint_of
from vecsched._engine.arrays.catalog import Catalog
from vecsched._engine.arrays.work_kinds import WorkKinds
from vecsched.model import Cluster, Demand, InvalidInput, NodeGroup, Queue, Resources, Tenant
from vecsched.model.accelerators import allows
from vecsched.model.cluster import check_tracked, tracked_nodes
from vecsched.model.errors import quote
from vecsched.model.limits import MAX_CUSTOM, MAX_FLEET_TOTAL, MAX_MODELS

Matrix: TypeAlias = NDArray[np.int64]

# `state/core.pxd` says what each matrix holds.
_BY_QUOTA: Final = ("quota", "quota_remaining", "quota_pinned", "quota_nominated", "leaving")
_BY_CLUSTER: Final = ("capacity", "available", "external", "pinned")
_BY_NODE: Final = (
    "node_capacity",
    "node_allocatable",
    "node_available",
    "node_pinned",
    "node_preemptible",
    "node_freed",
    "node_taken",
    "node_needed",
)
_LIMITS: Final = {
    "model": (MAX_MODELS, "accelerator models"),
    "cap": (MAX_MODELS, "accelerator models in max_accelerators"),
    "custom": (MAX_CUSTOM, "custom resources"),
}


class Layout:
    """The configuration, and the arrays that the tick charges.

    `put_quota` and `put_cluster` return True if the arrays moved; adding axes may always move them.
    """

    def __init__(self, use_workers: bool) -> None:
        self.use_workers = use_workers
        self.queues: dict[str, Queue] = {}
        self.tenants: dict[str, Tenant] = {}
        self.clusters: dict[str, Cluster] = {}
        self.externals: dict[str, tuple[Resources, ...]] = {}
        self.work_kinds: dict[str, WorkKinds] = {}
        self.queue_rows: dict[str, int] = {}
        self.tenant_rows: dict[str, int] = {}
        self.cluster_rows: dict[str, int] = {}
        self.axes: list[Key] = list(FIXED_AXES)
        self.axis: dict[Key, int] = {key: index for index, key in enumerate(FIXED_AXES)}
        self.node_externals: dict[str, dict[str, Resources]] = {}
        self.pod_rooms: dict[tuple[str, str], int] = {}  # by cluster and node
        self.tracked_nodes = 0
        self.quota, self.quota_remaining, self.quota_pinned, self.leaving = (_new() for _ in range(4))
        self.quota_nominated, self.node_preemptible = _new(), _new()
        self.capacity, self.available, self.external, self.pinned = (_new() for _ in range(4))
        self.node_capacity, self.node_allocatable, self.node_available = (_new() for _ in range(3))
        self.node_pinned, self.node_freed, self.node_taken, self.node_needed = (_new() for _ in range(4))
        self.capacities: dict[str, dict[Key, int] | None] = {}
        self._totals: Counter[Key] = Counter()
        self.caps = self._list_caps()

    def matrices(self) -> tuple[Matrix, ...]:
        return tuple(getattr(self, name) for name in (*_BY_QUOTA, *_BY_CLUSTER, *_BY_NODE))

    def lacks(self, keys: Iterable[Key]) -> bool:
        return any(key not in self.axis for key in keys)

    def is_full(self, keys: Iterable[Key]) -> str:
        """Name the limit that axes for `keys` would pass, if any."""
        counts = Counter(kind for kind, _ in {*self.axis, *keys})
        for kind, (most, noun) in _LIMITS.items():
            if counts[kind] > most:
                return f"{counts[kind]:,} {noun} would be in use, above the limit of {most}. Name fewer."
        return ""

    def reclaim_axes(self, wanted: Iterable[Key], demands: Iterable[Demand]) -> None:
        """Free the axes that nothing names or is charged on."""
        named = {*FIXED_AXES, *wanted}
        named.update(key for demand in demands for key in axes.keys_of_demand(demand))
        named.update(key for queue in self.queues.values() for key in axes.keys_of_quota(queue))
        named.update(key for tenant in self.tenants.values() for key in axes.keys_of_quota(tenant))
        named.update(key for amounts in self.capacities.values() for key in amounts or ())
        named.update(key for taken in self.externals.values() for key in axes.taken_by(*taken))
        named.update(
            key for each in self.node_externals.values() for r in each.values() for key in axes.taken_by(r)
        )
        charged = (self.quota != self.quota_remaining).any(axis=0)
        for key, index in list(self.axis.items()):
            if key not in named and (key[0] == "cap" or not charged[index]):
                del self.axis[key]
                self.axes[index] = UNUSED
                self.quota[:, index] = self.quota_remaining[:, index] = UNLIMITED
        self.caps = self._list_caps()

    def add_axes(self, keys: Collection[Key]) -> None:
        if message := self.is_full(keys):
            raise InvalidInput(message)
        unknown = [self.cluster_rows[name] for name, amounts in self.capacities.items() if amounts is None]
        for key in keys:
            if key in self.axis:
                continue
            if UNUSED not in self.axes:
                self.axes.append(UNUSED)
                self._grow(0, 0)
            index = self.axis[key] = self.axes.index(UNUSED)
            self.axes[index] = key
            self.quota[:, index] = self.quota_remaining[:, index] = UNLIMITED
            for name in ("quota_pinned", "pinned", *_BY_NODE):
                getattr(self, name)[:, index] = 0
            if key[0] == "cap":
                # Work already in flight counts against a new cap.
                models = [
                    at for (kind, name), at in self.axis.items() if kind == "model" and allows(key[1:], name)
                ]
                self.quota_remaining[:, index] -= (
                    self.quota[:, models] - self.quota_remaining[:, models]
                ).sum(axis=1)
                self.quota_pinned[:, index] = self.quota_pinned[:, models].sum(axis=1)
            self.capacity[:, index] = self.available[:, index] = self.external[:, index] = 0
            self.capacity[unknown, index] = self.available[unknown, index] = UNLIMITED
        self.caps = self._list_caps()

    def put_quota(self, row: int, owner: Queue | Tenant) -> bool:
        moved = self._grow(row + 1, 0)
        quota = self._vector(axes.quota_of(owner), UNLIMITED)
        used = self.quota[row] - self.quota_remaining[row]
        self.quota[row], self.quota_remaining[row] = quota, quota - used
        if isinstance(owner, Queue):
            self.queues[owner.name], self.queue_rows[owner.name] = owner, row
        else:
            self.tenants[owner.name], self.tenant_rows[owner.name] = owner, row
        return moved

    def share_charges(self, row: int, tenant_row: int, sign: int) -> None:
        """Add what a queue or a tenant is charged to a tenant, or take it away."""
        self.quota_remaining[tenant_row] -= sign * (self.quota[row] - self.quota_remaining[row])
        self.quota_pinned[tenant_row] += sign * self.quota_pinned[row]

    def check_totals(self, cluster: Cluster) -> None:
        known = self.clusters.get(cluster.name)
        check_tracked(self.tracked_nodes + tracked_nodes(cluster) - (tracked_nodes(known) if known else 0))
        before = _tracked(self.capacities.get(cluster.name))
        for key, amount in _tracked(axes.capacity_of(cluster)).items():
            if self._totals[key] - before.get(key, 0) + amount > MAX_FLEET_TOTAL:
                raise InvalidInput(
                    f"cluster {quote(cluster.name)} takes the fleet's total {key[1] or key[0]} above the "
                    "limit of 2^62. Check the node counts and the units."
                )

    def put_prices(self, cluster: Cluster) -> bool:
        """Take a cluster whose prices alone have changed, and return False for any other."""
        known = self.clusters.get(cluster.name)
        if known is None or known.prices == cluster.prices:
            return False
        if attrs.evolve(known, prices=cluster.prices) != cluster:
            return False
        self.clusters[cluster.name] = cluster
        return True

    def put_cluster(self, row: int, cluster: Cluster) -> bool:
        moved = self._grow(0, row + 1)
        amounts = axes.capacity_of(cluster)
        capacity = self._vector(
            {**(amounts or {}), FIXED_AXES[SLOTS]: UNLIMITED}, UNLIMITED if amounts is None else 0
        )
        if cluster.name in self.clusters:
            self.available[row] += capacity - self.capacity[row]
            self.tracked_nodes -= tracked_nodes(self.clusters[cluster.name])
        else:
            self.available[row], self.external[row] = capacity, 0
            self.available[row, SLOTS] = 0 if self.use_workers else UNLIMITED
        self.capacity[row] = capacity
        self.tracked_nodes += tracked_nodes(cluster)
        self._totals.subtract(_tracked(self.capacities.get(cluster.name)))
        self._totals.update(_tracked(amounts))
        self.clusters[cluster.name], self.cluster_rows[cluster.name], self.capacities[cluster.name] = (
            cluster,
            row,
            amounts,
        )
        return moved

    def remove_cluster(self, name: str) -> None:
        self._totals.subtract(_tracked(self.capacities.pop(name)))
        self.externals.pop(name, None)
        self.work_kinds.pop(name, None)
        self.node_externals.pop(name, None)
        self.tracked_nodes -= tracked_nodes(self.clusters[name])
        del self.clusters[name], self.cluster_rows[name]

    def put_external(self, name: str, parts: tuple[Resources, ...]) -> None:
        before = self._vector(axes.taken_by(*self.externals.get(name, ())), 0)
        self._add_external(name, self._vector(axes.taken_by(*parts), 0) - before)
        self.externals[name] = parts

    def model_axis(self, group: NodeGroup) -> int:
        model = axes.model_of(group.resources)
        return -1 if model is None else self.axis["model", model]

    def put_nodes(self, rows: Sequence[int], each: Resources | None) -> bool:
        """Give nodes a size, or none. What is in flight on them stays charged."""
        moved = self._grow(0, 0, max(rows, default=0) + 1)
        size = self._vector(_without_models(axes.size_of(each)) if each else {}, 0)
        change = size - self.node_capacity[rows]
        # A node keeps the limit on pods that its worker has set, and a new one has none.
        change[:, SLOTS] = UNLIMITED * (self.node_capacity[rows, SLOTS] == 0)
        for matrix in self.node_capacity, self.node_allocatable, self.node_available:
            matrix[rows] += change
        return moved

    def put_pod_limit(self, row: int, slots: int) -> None:
        """Let a node take a pod for each slot of its worker. One with none is only out of service."""
        change = (slots or UNLIMITED) - self.node_capacity[row, SLOTS]
        for matrix in self.node_capacity, self.node_allocatable, self.node_available:
            matrix[row, SLOTS] += change

    def put_pod_room(self, cluster: str, node: str, row: int, pods: int | None) -> None:
        """Say how many pods a node takes beside others' pods, or with None that it takes any number."""
        self.pod_rooms.pop((cluster, node), None)
        if pods is not None:
            self.pod_rooms[cluster, node] = pods
        room = self.node_capacity[row, SLOTS] if pods is None else pods
        self.node_available[row, SLOTS] += room - self.node_allocatable[row, SLOTS]
        self.node_allocatable[row, SLOTS] = room

    def put_node_external(
        self, cluster: str, node: str, row: int, model: int, used: Resources | None
    ) -> None:
        """Replace a node's external usage, which its cluster counts too. `model` is an axis, or -1."""
        taken = self._vector(axes.named_in(used) if used else {}, 0)
        # More than a node has is not taken from the other nodes, and so cannot make a sum wrap.
        taken = np.minimum(taken, self.node_capacity[row]) * (self.node_capacity[row] < UNLIMITED)
        change = taken - (self.node_capacity[row] - self.node_allocatable[row])
        change[SLOTS] = 0
        self.node_allocatable[row] -= change
        self.node_available[row] -= change
        if model >= 0:
            change[model] = change[GPU]
        self._add_external(cluster, change)
        externals = self.node_externals.setdefault(cluster, {})
        externals.pop(node, None)
        if used:
            externals[node] = used

    def _add_external(self, name: str, change: Matrix) -> None:
        self.available[self.cluster_rows[name]] -= change
        self.external[self.cluster_rows[name]] += change

    def route(self, names: tuple[str, ...] | None) -> NDArray[np.int32]:
        """Return the rows of the named clusters that exist, in the order in which they were added."""
        wanted = self.cluster_rows if names is None else set(names)
        return np.array([row for name, row in self.cluster_rows.items() if name in wanted], np.int32)

    def routing(self, only: tuple[str, ...] | None, prefer: tuple[str, ...] | None) -> NDArray[np.int16]:
        """Return a number for each cluster's row: -1 if it is barred, else more the more it is preferred."""
        ranks = {name: len(prefer or ()) - at for at, name in enumerate(prefer or ())}
        routing = np.full(len(self.available), 0 if only is None else -1, np.int16)
        for name in ranks if only is None else only:
            if name in self.cluster_rows:
                routing[self.cluster_rows[name]] = ranks.get(name, 0)
        return routing

    def shared_totals(self) -> list[tuple[int, int]]:
        """Return (axis, the fleet's total) for each resource of the dominant share."""
        return [(self.axis[key], total) for key, total in self._totals.items() if total and key[0] != "model"]

    def catalog(self) -> Catalog:
        return Catalog(self.clusters.values(), self.work_kinds, self.axis, len(self.axes))

    def blueprint(self, demand: Demand) -> Blueprint:
        return blueprint_of(demand, self.axis, self.use_workers)

    def _vector(self, amounts: Mapping[Key, int], default: int) -> Matrix:
        vector = np.full(self.quota.shape[1], default, np.int64)
        for key, amount in amounts.items():
            vector[self.axis[key]] = amount
        return vector

    def _grow(self, queues: int, clusters: int, nodes: int = 0) -> bool:
        width = -(-len(self.axes) // 8) * 8  # whole cache lines
        moved = False
        for names, rows in (_BY_QUOTA, queues), (_BY_CLUSTER, clusters), (_BY_NODE, nodes):
            height, old_width = getattr(self, names[0]).shape
            if rows > height or width != old_width:
                moved = True
                for name in names:
                    setattr(self, name, _grown(getattr(self, name), rows, width))
        return moved

    def _list_caps(self) -> NDArray[np.int32]:
        caps = [(index, name) for (kind, name), index in self.axis.items() if kind == "cap"]
        listed = [0] * len(self.axes)
        for index, (kind, model) in enumerate(self.axes):
            listed[index] = len(listed)
            listed += [cap for cap, name in caps if kind == "model" and allows((name,), model)]
            listed.append(-1)
        return np.array(listed, np.int32)


def _new() -> Matrix:
    return np.zeros((4, 8), np.int64)


def _grown(matrix: Matrix, rows: int, width: int) -> Matrix:
    grown = np.zeros((len(matrix) if rows <= len(matrix) else 2 * rows, width), np.int64)
    grown[: len(matrix), : matrix.shape[1]] = matrix
    return grown


def _without_models(amounts: Mapping[Key, int]) -> dict[Key, int]:
    return {key: amount for key, amount in amounts.items() if key[0] != "model"}


def _tracked(amounts: Mapping[Key, int] | None) -> dict[Key, int]:
    # Only cpu, memory and disk can be untracked.
    return {
        key: amount
        for key, amount in (amounts or {}).items()
        if amount < UNLIMITED or key not in FIXED_AXES[:3]
    }
