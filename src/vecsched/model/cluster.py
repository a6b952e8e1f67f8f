"""The machines: groups of like nodes, and the clusters they make up."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import attrs

from vecsched.model.enums import PlacementMode, PlacementModeLike
from vecsched.model.errors import InvalidInput, inside, invalid, quote
from vecsched.model.limits import MAX_CUSTOM, MAX_FLEET_TOTAL, MAX_MODELS, MAX_TRACKED_NODES
from vecsched.model.names import parse_labels, parse_list, parse_name, parse_names
from vecsched.model.prices import parse_prices, unmatched_prices
from vecsched.model.quantities import parse_count
from vecsched.model.resources import Resources, ResourcesLike, amounts_of, as_resources
from vecsched.model.taints import parse_taints

_set = object.__setattr__


@attrs.frozen(init=False)
class NodeGroup:
    """`count` nodes that each have `resources`, called `name-0`, `name-1`, ... unless named.

    Unset cpu, memory or disk is not tracked; unset gpu or custom is zero. A pod uses these nodes only
    if it tolerates each of `taints`, which are written `key` or `key=value`.
    """

    name: str
    count: int
    resources: Resources
    labels: Mapping[str, str]
    node_names: tuple[str, ...]
    taints: tuple[str, ...]

    def __init__(
        self,
        name: str,
        count: int,
        resources: ResourcesLike,
        *,
        labels: Mapping[str, str] | None = None,
        node_names: Iterable[str] | None = None,
        taints: Iterable[str] | None = None,
    ) -> None:
        with inside("name"):
            _set(self, "name", parse_name(name, "a node group's name"))
        with inside(owner=f"node group {quote(name)}"):
            with inside("count"):
                _set(self, "count", parse_count(count, "count"))
            with inside("resources"):
                _set(self, "resources", _hardware(resources, "resources"))
            with inside("labels"):
                _set(self, "labels", parse_labels(labels, "labels"))
            with inside("node_names"):
                _set(self, "node_names", _node_names(node_names, self.count))
            with inside("taints"):
                _set(self, "taints", parse_taints(taints))
            with inside("count"):
                check_totals([self])


@attrs.frozen(init=False)
class Cluster:
    """A place where actions run. Its room is the sum of its nodes, lowered by what `capacity` sets.

    Without nodes its room is `capacity`; with neither, its room is unknown. Nodes inherit `labels`.
    With `placement="nodes"` it has no room until it has nodes.

    `prices` are by the hour: for a GPU of a model, any other `gpu`, a `cpu` core, a GiB of `memory` or
    `disk`, or one of a custom resource. They have no effect on scheduling.
    """

    name: str
    nodes: tuple[NodeGroup, ...]
    capacity: Resources | None
    labels: Mapping[str, str]
    placement: PlacementMode = attrs.field(repr=lambda mode: repr(mode.value))
    prices: Mapping[str, float]

    def __init__(
        self,
        name: str,
        nodes: Iterable[NodeGroup] = (),
        *,
        capacity: ResourcesLike | None = None,
        labels: Mapping[str, str] | None = None,
        placement: PlacementModeLike = "cluster",
        prices: Mapping[str, float] | None = None,
    ) -> None:
        with inside("name"):
            _set(self, "name", parse_name(name, "a cluster's name"))
        with inside(owner=f"cluster {quote(name)}"):
            with inside("nodes"):
                _set(self, "nodes", _node_groups(nodes))
            with inside("capacity"):
                _set(self, "capacity", None if capacity is None else _hardware(capacity, "capacity"))
            with inside("labels"):
                _set(self, "labels", parse_labels(labels, "labels"))
            with inside("placement"):
                _set(self, "placement", PlacementMode.parse(placement, "placement"))
                check_tracked(tracked_nodes(self))
            with inside("prices"):
                _set(self, "prices", parse_prices(prices))


def price_warnings(cluster: Cluster) -> list[str]:
    """Return a warning for each price that matches no resource, unless the hardware is not yet known."""
    if any(group.count for group in cluster.nodes):
        hardware = [group.resources for group in cluster.nodes]
    elif cluster.capacity is not None and not cluster.nodes and cluster.placement is not PlacementMode.NODES:
        hardware = [cluster.capacity]
    else:
        return []
    return [
        f"cluster {quote(cluster.name)} has {each}" for each in unmatched_prices(cluster.prices, hardware)
    ]


def tracked_nodes(cluster: Cluster) -> int:
    return sum(group.count for group in cluster.nodes) if cluster.placement is PlacementMode.NODES else 0


def check_tracked(nodes: int) -> None:
    if nodes > MAX_TRACKED_NODES:
        raise InvalidInput(
            f"{nodes:,} tracked nodes are above the limit of {MAX_TRACKED_NODES:,}. "
            'Give some clusters placement "cluster".'
        )


def names_of_nodes(group: NodeGroup) -> Sequence[str]:
    return group.node_names or [f"{group.name}-{index}" for index in range(group.count)]


def check_totals(groups: Iterable[NodeGroup], capacities: Iterable[Resources] = ()) -> None:
    """Refuse hardware whose sums could wrap, or that names too many models or custom resources."""
    totals: Counter[str] = Counter()
    models: set[str] = set()
    custom: set[str] = set()
    for count, each in (*((g.count, g.resources) for g in groups), *((1, c) for c in capacities)):
        models.update(each.gpu_models)
        custom.update(each.custom)
        for name, amount in amounts_of(each).items():
            totals[name] += count * amount
    for name, total in totals.items():
        if total > MAX_FLEET_TOTAL:
            raise InvalidInput(
                f"the total {name}, {total:,} in base units, is above the limit of 2^62. "
                "Check the node counts and the units."
            )
    for noun, found, most in (
        ("accelerator models", models, MAX_MODELS),
        ("custom resources", custom, MAX_CUSTOM),
    ):
        if len(found) > most:
            raise InvalidInput(f"{len(found):,} {noun} are above the limit of {most}. Name fewer.")


def _hardware(value: object, what: str) -> Resources:
    resources = as_resources(value, what)
    if len(resources.gpu_models) > 1:
        raise invalid(
            f"{what} names several gpu models ({', '.join(resources.gpu_models)}), which only a demand may. "
            "Write a node group for each model.",
            "gpu",
        )
    return resources


def _node_names(value: object, count: int) -> tuple[str, ...]:
    names = () if value is None else parse_names(value, "node_names")
    if names and len(names) != count:
        raise InvalidInput(f"count is {count:,} but node_names has {len(names):,}. Give one name a node.")
    seen = set()
    for index, name in enumerate(names):
        if name in seen:
            raise invalid(f"two nodes are named {quote(name)}. Rename one.", index)
        seen.add(name)
    return names


def _node_groups(value: object) -> tuple[NodeGroup, ...]:
    if isinstance(value, NodeGroup):
        return (value,)
    groups: dict[str, NodeGroup] = {}
    for index, group in enumerate(() if value is None else parse_list(value, "nodes", "node groups")):
        if not isinstance(group, NodeGroup):
            raise invalid(f"nodes must hold NodeGroup values, not {quote(group)}.", index)
        if group.name in groups:
            raise invalid(f"two node groups are named {quote(group.name)}. Rename one.", index, "name")
        groups[group.name] = group
    seen = set()
    for index, group in enumerate(groups.values()):
        for position, name in enumerate(group.node_names):
            if name in seen or _is_default_name(name, groups):
                message = f"two nodes are named {quote(name)}. Rename one."
                raise invalid(message, index, "node_names", position)
            seen.add(name)
    check_totals(groups.values())
    return tuple(groups.values())


def _is_default_name(name: str, groups: Mapping[str, NodeGroup]) -> bool:
    """Tell whether an unnamed node goes by `name`, without listing what may be millions of them."""
    prefix, _, number = name.rpartition("-")
    group = groups.get(prefix)
    if group is None or group.node_names or not number.isdecimal():
        return False
    return str(int(number)) == number and int(number) < group.count
