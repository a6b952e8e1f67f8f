"""Budgets and capacities as int64 matrices: a row for each owner, a column for each axis."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vecsched._engine import axes
from vecsched._engine.axes import BASE, COUNT, UNLIMITED, UNUSED, Key
from vecsched._engine.blueprint import Blueprint, blueprint_of
from vecsched._engine.catalog import Catalog
from vecsched.model import Cluster, Demand, InvalidInput, Queue, Resources, Tenant
from vecsched.model.accelerators import allows
from vecsched.model.errors import shown
from vecsched.model.limits import MAX_CUSTOM, MAX_FLEET_TOTAL, MAX_MODELS

Matrix: TypeAlias = NDArray[np.int64]

_LIMITS: Final = {
    "model": (MAX_MODELS, "accelerator models"),
    "cap": (MAX_MODELS, "accelerator models in max_accelerators"),
    "custom": (MAX_CUSTOM, "custom resources"),
}


class Layout:
    """The configuration, and the arrays that the tick charges.

    `put_budget` and `put_cluster` return True if the arrays moved; adding axes may always move them.
    """

    def __init__(self, use_workers: bool) -> None:
        self.use_workers = use_workers
        self.queues: dict[str, Queue] = {}
        self.tenants: dict[str, Tenant] = {}
        self.clusters: dict[str, Cluster] = {}
        self.externals: dict[str, Resources] = {}
        self.queue_rows: dict[str, int] = {}
        self.tenant_rows: dict[str, int] = {}
        self.cluster_rows: dict[str, int] = {}
        self.axes: list[Key] = list(BASE)
        self.axis: dict[Key, int] = {key: index for index, key in enumerate(BASE)}
        self.limit: Matrix = np.zeros((4, 8), np.int64)
        self.left: Matrix = self.limit.copy()
        self.pinned_budget: Matrix = self.limit.copy()
        self.pinned_room: Matrix = self.limit.copy()
        self.capacity: Matrix = self.limit.copy()
        self.free: Matrix = self.limit.copy()
        self.external: Matrix = self.limit.copy()
        self._rooms: dict[str, dict[Key, int] | None] = {}
        self._totals: Counter[Key] = Counter()
        self.covers = self._list_covers()

    keys_of_demand = staticmethod(axes.keys_of_demand)

    @staticmethod
    def keys_of_budget(owner: Queue | Tenant) -> list[Key]:
        return list(axes.limits_of(owner))

    @staticmethod
    def keys_of_external(resources: Resources) -> list[Key]:
        return list(axes.taken_by(resources))

    @staticmethod
    def keys_of_cluster(cluster: Cluster) -> list[Key]:
        return list(axes.room_of(cluster) or ())

    def matrices(self) -> tuple[Matrix, ...]:
        budgets = self.limit, self.left, self.pinned_budget
        return *budgets, self.capacity, self.free, self.external, self.pinned_room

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
        named = {*BASE, *wanted}
        named.update(key for demand in demands for key in axes.keys_of_demand(demand))
        named.update(key for queue in self.queues.values() for key in axes.limits_of(queue))
        named.update(key for tenant in self.tenants.values() for key in axes.limits_of(tenant))
        named.update(key for room in self._rooms.values() for key in room or ())
        named.update(key for taken in self.externals.values() for key in axes.taken_by(taken))
        charged = (self.limit != self.left).any(axis=0)
        for key, index in list(self.axis.items()):
            if key not in named and (key[0] == "cap" or not charged[index]):
                del self.axis[key]
                self.axes[index] = UNUSED
                self.limit[:, index] = self.left[:, index] = UNLIMITED
        self.covers = self._list_covers()

    def add_axes(self, keys: Collection[Key]) -> None:
        if message := self.is_full(keys):
            raise InvalidInput(message)
        unknown = [self.cluster_rows[name] for name, room in self._rooms.items() if room is None]
        for key in keys:
            if key in self.axis:
                continue
            if UNUSED not in self.axes:
                self.axes.append(UNUSED)
                self._reserve(0, 0)
            index = self.axis[key] = self.axes.index(UNUSED)
            self.axes[index] = key
            self.limit[:, index] = self.left[:, index] = UNLIMITED
            self.pinned_budget[:, index] = self.pinned_room[:, index] = 0
            if key[0] == "cap":
                # Work already in flight counts against a new cap.
                models = [
                    at for (kind, name), at in self.axis.items() if kind == "model" and allows(key[1:], name)
                ]
                self.left[:, index] -= (self.limit[:, models] - self.left[:, models]).sum(axis=1)
                self.pinned_budget[:, index] = self.pinned_budget[:, models].sum(axis=1)
            self.capacity[:, index] = self.free[:, index] = self.external[:, index] = 0
            self.capacity[unknown, index] = self.free[unknown, index] = UNLIMITED
        self.covers = self._list_covers()

    def put_budget(self, row: int, owner: Queue | Tenant) -> bool:
        moved = self._reserve(row + 1, 0)
        limit = self._vector(axes.limits_of(owner), UNLIMITED)
        used = self.limit[row] - self.left[row]
        self.limit[row], self.left[row] = limit, limit - used
        if isinstance(owner, Queue):
            self.queues[owner.name], self.queue_rows[owner.name] = owner, row
        else:
            self.tenants[owner.name], self.tenant_rows[owner.name] = owner, row
        return moved

    def share_charges(self, queue_row: int, tenant_row: int, sign: int) -> None:
        """Add what a queue is charged to a tenant, or take it away."""
        self.left[tenant_row] -= sign * (self.limit[queue_row] - self.left[queue_row])
        self.pinned_budget[tenant_row] += sign * self.pinned_budget[queue_row]

    def check_totals(self, cluster: Cluster) -> None:
        before = _tracked(self._rooms.get(cluster.name))
        for key, amount in _tracked(axes.room_of(cluster)).items():
            if self._totals[key] - before.get(key, 0) + amount > MAX_FLEET_TOTAL:
                raise InvalidInput(
                    f"cluster {shown(cluster.name)} takes the fleet's total {key[1] or key[0]} above the "
                    "limit of 2^62. Check the node counts and the units."
                )

    def put_cluster(self, row: int, cluster: Cluster) -> bool:
        moved = self._reserve(0, row + 1)
        room = axes.room_of(cluster)
        capacity = self._vector({**(room or {}), BASE[COUNT]: UNLIMITED}, UNLIMITED if room is None else 0)
        if cluster.name in self.clusters:
            self.free[row] += capacity - self.capacity[row]
        else:
            self.free[row], self.external[row] = capacity, 0
            self.free[row, COUNT] = 0 if self.use_workers else UNLIMITED
        self.capacity[row] = capacity
        self._totals.subtract(_tracked(self._rooms.get(cluster.name)))
        self._totals.update(_tracked(room))
        self.clusters[cluster.name], self.cluster_rows[cluster.name], self._rooms[cluster.name] = (
            cluster,
            row,
            room,
        )
        return moved

    def remove_cluster(self, name: str) -> None:
        self._totals.subtract(_tracked(self._rooms.pop(name)))
        self.externals.pop(name, None)
        del self.clusters[name], self.cluster_rows[name]

    def put_external(self, name: str, resources: Resources) -> None:
        row, taken = self.cluster_rows[name], self._vector(axes.taken_by(resources), 0)
        self.free[row] += self.external[row] - taken
        self.external[row], self.externals[name] = taken, resources

    def route(self, names: tuple[str, ...] | None) -> NDArray[np.int32]:
        """Return the rows of the named clusters that exist, in the order in which they were added."""
        wanted = self.cluster_rows if names is None else set(names)
        return np.array([row for name, row in self.cluster_rows.items() if name in wanted], np.int32)

    def routing(self, only: tuple[str, ...] | None, prefer: tuple[str, ...] | None) -> NDArray[np.int16]:
        """Return a number for each cluster's row: -1 if it is barred, else more the more it is preferred."""
        ranks = {name: len(prefer or ()) - at for at, name in enumerate(prefer or ())}
        routing = np.full(len(self.free), 0 if only is None else -1, np.int16)
        for name in ranks if only is None else only:
            if name in self.cluster_rows:
                routing[self.cluster_rows[name]] = ranks.get(name, 0)
        return routing

    def shared_totals(self) -> list[tuple[int, int]]:
        """Return (axis, the fleet's total) for each resource of the dominant share."""
        return [(self.axis[key], total) for key, total in self._totals.items() if total and key[0] != "model"]

    def catalog(self) -> Catalog:
        return Catalog(self.clusters.values(), self.axis, len(self.axes))

    def blueprint(self, demand: Demand) -> Blueprint:
        return blueprint_of(demand, self.axis)

    def _vector(self, amounts: Mapping[Key, int], default: int) -> Matrix:
        vector = np.full(self.limit.shape[1], default, np.int64)
        for key, amount in amounts.items():
            vector[self.axis[key]] = amount
        return vector

    def _reserve(self, queues: int, clusters: int) -> bool:
        width = -(-len(self.axes) // 8) * 8  # whole cache lines
        if queues <= len(self.limit) and clusters <= len(self.free) and width == self.limit.shape[1]:
            return False
        budgets, rooms = self.matrices()[:3], self.matrices()[3:]
        self.limit, self.left, self.pinned_budget = (_grown(each, queues, width) for each in budgets)
        self.capacity, self.free, self.external, self.pinned_room = (
            _grown(each, clusters, width) for each in rooms
        )
        return True

    def _list_covers(self) -> NDArray[np.int32]:
        caps = [(index, name) for (kind, name), index in self.axis.items() if kind == "cap"]
        covers = [0] * len(self.axes)
        for index, (kind, model) in enumerate(self.axes):
            covers[index] = len(covers)
            covers += [cap for cap, name in caps if kind == "model" and allows((name,), model)]
            covers.append(-1)
        return np.array(covers, np.int32)


def _grown(matrix: Matrix, rows: int, width: int) -> Matrix:
    grown = np.zeros((len(matrix) if rows <= len(matrix) else 2 * rows, width), np.int64)
    grown[: len(matrix), : matrix.shape[1]] = matrix
    return grown


def _tracked(room: Mapping[Key, int] | None) -> dict[Key, int]:
    # Only cpu, memory and disk can be untracked.
    return {key: amount for key, amount in (room or {}).items() if amount < UNLIMITED or key not in BASE[:3]}
