"""Fleet files, and every value to and from plain data.

A value's plain form is a dict of its constructor's arguments, and the constructor does the
checking. So a new class needs one line in `_NOUNS`, and a new field one in `_OMITTED_IF_UNSET`.
"""

import functools
import inspect
import os
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import attrs

from vecsched.model import (
    Cluster,
    Demand,
    Environment,
    InvalidInput,
    NodeGroup,
    PodSet,
    Queue,
    Resources,
    Retry,
    Tenant,
    Workload,
)
from vecsched.model.cluster import check_totals, check_tracked, tracked_nodes
from vecsched.model.enums import Choice
from vecsched.model.errors import inside, invalid, nearest, quote, relocate, unknown_key
from vecsched.model.limits import MAX_CLUSTERS, MAX_QUEUES
from vecsched.model.names import parse_list
from vecsched.model.resources import arguments_of, as_resources
from vecsched.model.tenant_tree import check_ancestry

T = TypeVar("T")


@attrs.frozen(init=False)
class Fleet:
    """The clusters, queues and tenants of a fleet file, as `load_fleet` returns them."""

    clusters: tuple[Cluster, ...]
    queues: tuple[Queue, ...]
    tenants: tuple[Tenant, ...]

    def __init__(
        self, clusters: Iterable[Cluster] = (), queues: Iterable[Queue] = (), tenants: Iterable[Tenant] = ()
    ) -> None:
        object.__setattr__(self, "clusters", _named(clusters, Cluster, "clusters"))
        object.__setattr__(self, "queues", _named(queues, Queue, "queues"))
        object.__setattr__(self, "tenants", _named(tenants, Tenant, "tenants"))
        with inside("clusters"):
            check_totals(
                (group for cluster in self.clusters for group in cluster.nodes),
                (c.capacity for c in self.clusters if c.capacity is not None and not c.nodes),
            )
            check_tracked(sum(map(tracked_nodes, self.clusters)))
        self._check_names()

    def _check_names(self) -> None:
        check_names(self)


class Additions(Fleet):
    """A fleet to be added to another, whose clusters and tenants it may name."""

    def _check_names(self) -> None:
        """Left to the one who adds it, and knows the other."""


# Keys that belong to a neighbouring value, for which the most similar key would be a wrong hint.
_MISPLACED_KEYS: dict[tuple[type, str], str] = {
    (Queue, "parent"): 'Name the tenant above a queue with "tenant".',
    (Tenant, "tenant"): 'Name the tenant above a tenant with "parent".',
    (Tenant, "children"): 'Give each tenant under it "parent", and each queue "tenant".',
    (Tenant, "queues"): 'Give each of its queues "tenant".',
    (Tenant, "preempt"): "Set it on the queues under the tenant.",
    (Cluster, "taints"): 'Set it on the groups in "nodes".',
    (NodeGroup, "prices"): "Set it on the cluster, with a price for each GPU model.",
}
_NOUNS: dict[type, str] = {
    Additions: "fleet",
    Cluster: "cluster",
    Demand: "demand",
    Environment: "environment",
    Fleet: "fleet",
    NodeGroup: "node group",
    PodSet: "pod set",
    Queue: "queue",
    Retry: "retry",
    Tenant: "tenant",
    Workload: "workload",
}
# Earlier versions refuse a key that they do not know, so these are written only where they are set.
_OMITTED_IF_UNSET: dict[type, tuple[str, ...]] = {
    Cluster: ("prices",),
    Demand: ("within",),
    NodeGroup: ("taints",),
    PodSet: ("spread_limit", "tolerates"),
    Queue: ("admit_from", "namespaces"),
    Workload: ("interruptible", "notes"),
}
_MOST: dict[type, int] = {Cluster: MAX_CLUSTERS, Queue: MAX_QUEUES}


def load_fleet(path: str | os.PathLike[str]) -> Fleet:
    """Read clusters, queues and tenants from a YAML or JSON file.

    Any fault raises `InvalidInput`, with the file, line and column.
    """
    return read_fleet(path, lambda data: from_plain(Fleet, data))


def read_fleet(path: str | os.PathLike[str], build: Callable[[object], T]) -> T:
    """Give a fleet file's data to `build`, and its errors their place in the file."""
    from vecsched._yaml import read_documents  # keeps ruamel.yaml out of `import vecsched`

    # Every field reads text, and only as text do the label 1.10 and the name 007 stay themselves.
    documents = read_documents(path, keep_text=True)
    if not documents:
        raise InvalidInput(f"{os.fspath(path)}:1:1: the file is empty. List clusters or queues in it.")
    if len(documents) > 1:
        raise InvalidInput(f"{documents[1].where()}: a second document starts here. Merge it into the first.")
    try:
        return build(documents[0].data)
    except InvalidInput as error:
        raise documents[0].locate(error) from None


def to_plain(value: object) -> Any:
    """Return a value as dicts, lists, strings and numbers, from which `from_plain` rebuilds it exactly."""
    _check_supported(type(value))
    return _plain(value)


def all_fields(value: object) -> dict[str, Any]:
    """Return a value's plain form, with the fields that `to_plain` leaves out while they are unset."""
    omitted = _OMITTED_IF_UNSET.get(_known_base(type(value)) or object, ())  # type: ignore[arg-type]
    return {**to_plain(value), **{key: _plain(getattr(value, key)) for key in omitted}}


def from_plain(cls: type[T], data: object) -> T:
    """Build a `cls` from plain data. Unknown keys and values of the wrong kind raise `InvalidInput`."""
    _check_supported(cls)
    if issubclass(cls, Resources):
        return typing.cast(T, as_resources(data))
    if issubclass(cls, Choice):
        return typing.cast(T, cls.parse(data, cls.__name__))
    value_class: type = cls
    return typing.cast(T, _reader(value_class)(data))


def _check_supported(cls: type) -> None:
    if not isinstance(cls, type) or not (cls in _NOUNS or issubclass(cls, (Resources, Choice))):
        raise InvalidInput(f"{quote(cls)} has no plain form. Give one of vecsched's values, such as a Queue.")


def _named(values: object, cls: type[Any], key: str) -> tuple[Any, ...]:
    with inside(key):
        items = parse_list(values, key, f"{cls.__name__} values")
        _check_length(items, cls)
        names = set()
        for index, item in enumerate(items):
            if not isinstance(item, cls):
                raise invalid(f"{key} must hold {cls.__name__} values, not {quote(item)}.", index)
            if item.name in names:
                raise invalid(f"two {key} are named {quote(item.name)}. Rename one.", index, "name")
            names.add(item.name)
    return items


def _check_length(items: tuple[Any, ...], cls: type) -> None:
    if cls in _MOST and len(items) > _MOST[cls]:
        message = f"{len(items):,} {_NOUNS[cls]}s are above the limit of {_MOST[cls]:,}. Split the fleet."
        raise invalid(message, _MOST[cls])


def check_names(fleet: Fleet, clusters: Iterable[str] = (), tenants: Iterable[Tenant] = ()) -> None:
    """Refuse a name that is neither in the fleet nor among these, and tenants that form no valid tree."""
    # A file of queues alone is for clusters that are added later.
    if known := dict.fromkeys([*(each.name for each in fleet.clusters), *clusters]):
        _check_routes(fleet.queues, known)
    before = {each.name: each for each in tenants}
    after = before | {each.name: each for each in fleet.tenants}
    _check_tree(fleet.tenants, before, after)
    _check_tenants(fleet.queues, after)


def _check_tree(
    listed: tuple[Tenant, ...], before: Mapping[str, Tenant], after: Mapping[str, Tenant]
) -> None:
    """Check the tree, and blame a fault on the nearest listed tenant that has a new parent."""
    moved = {}
    for index, tenant in enumerate(listed):
        if tenant.parent is not None and tenant.parent not in after:
            others = [name for name in after if name != tenant.name]
            hint = nearest(tenant.parent, others) or " Add it under tenants, or leave parent out."
            message = f"tenant {quote(tenant.name)}: there is no tenant {quote(tenant.parent)}.{hint}"
            raise invalid(message, "tenants", index, "parent")
        if tenant.name not in before or before[tenant.name].parent != tenant.parent:
            moved[tenant.name] = index
    for name in after if moved else ():
        try:
            check_ancestry(name, after)
        except InvalidInput as error:
            suspects = [*_cycle_above(name, after), *_path_up(name, after)]
            relocate(error, "tenants", next(moved[each] for each in suspects if each in moved))
            raise


def _path_up(name: str | None, tenants: Mapping[str, Tenant]) -> list[str]:
    """Return a tenant and those above it, each once, even if they form a cycle."""
    path: dict[str, None] = {}
    while name is not None and name not in path:
        path[name] = None
        name = tenants[name].parent
    return list(path)


def _cycle_above(name: str, tenants: Mapping[str, Tenant]) -> list[str]:
    return _path_up(tenants[_path_up(name, tenants)[-1]].parent, tenants)


def _check_routes(queues: tuple[Queue, ...], known: Mapping[str, None]) -> None:
    for index, queue in enumerate(queues):
        for field in "clusters", "prefer":
            for position, name in enumerate(getattr(queue, field) or ()):
                if name not in known:
                    hint = nearest(name, known) or " Add it under clusters, or take it off this queue."
                    message = f"queue {quote(queue.name)}: there is no cluster {quote(name)}.{hint}"
                    raise invalid(message, "queues", index, field, position)


def _check_tenants(queues: tuple[Queue, ...], known: Mapping[str, Tenant]) -> None:
    for index, queue in enumerate(queues):
        if queue.tenant is not None and queue.tenant not in known:
            hint = nearest(queue.tenant, known) or " Add it under tenants, or take it off this queue."
            message = f"queue {quote(queue.name)}: there is no tenant {quote(queue.tenant)}.{hint}"
            raise invalid(message, "queues", index, "tenant")


def _plain(value: object) -> Any:
    if isinstance(value, Choice):
        return str(value)
    if isinstance(value, Resources):
        return arguments_of(value)
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    cls: type = type(value)
    if (known := _known_base(cls)) is not None:
        plain = {key: _plain(getattr(value, key)) for key in _argument_names(known)}
        for key in _OMITTED_IF_UNSET.get(known, ()):
            if not plain[key] and plain[key] is not False:
                del plain[key]
        return plain
    return dict(value) if isinstance(value, Mapping) else value


@functools.cache
def _known_base(cls: type) -> type | None:
    """Return the class in `_NOUNS` that `cls` is or derives from."""
    return next((base for base in cls.__mro__ if base in _NOUNS), None)


@functools.cache
def _argument_names(cls: type) -> tuple[str, ...]:
    return tuple(inspect.signature(cls).parameters)


@functools.cache
def _reader(cls: type) -> Callable[[object], Any]:
    """Return a function that builds a `cls` from a mapping of its constructor's arguments.

    An argument whose annotation names a class in `_NOUNS`, or a tuple of one, is built first. Every other
    argument goes to the constructor unchanged, which checks it.
    """
    parameters = inspect.signature(cls).parameters
    required = [key for key, p in parameters.items() if p.default is p.empty and p.kind != p.VAR_POSITIONAL]
    starred = next((key for key, p in parameters.items() if p.kind == p.VAR_POSITIONAL), None)
    hints = typing.get_type_hints(cls)
    lists = {
        key: item
        for key in parameters
        if typing.get_origin(hints[key]) is tuple
        for item in typing.get_args(hints[key])
        if item in _NOUNS
    }
    nested = {
        key: item
        for key in parameters
        if key not in lists
        for item in (hints[key], *typing.get_args(hints[key]))
        if item in _NOUNS
    }
    noun = _NOUNS[cls]

    def read(data: object) -> Any:
        if not isinstance(data, Mapping):
            keys = ", ".join(required or list(parameters)[:2])
            article = "an" if noun[0] in "aeiou" else "a"
            raise InvalidInput(f"{article} {noun} must be a mapping (with {keys}), not {quote(data)}.")
        arguments = dict(data)
        with inside(owner=f"{noun} {quote(data['name'])}" if data.get("name") else ""):
            for key in data:
                if key not in parameters:
                    if hint := _MISPLACED_KEYS.get((cls, key)):
                        raise invalid(f"unknown key {quote(key)}. {hint}", key, key=True)
                    raise unknown_key(key, parameters)
            for key in required:
                if key not in data:
                    raise InvalidInput(f'the {noun} has no "{key}". Add that key.')
            for key, item in lists.items():
                with inside(key):
                    arguments[key] = _read_list(data.get(key), item, key)
            for key, item in nested.items():
                if data.get(key) is not None:
                    with inside(key):
                        arguments[key] = _reader(item)(data[key])
        return cls(*arguments.pop(starred, ()), **arguments)

    return read


def _read_list(data: object, cls: type, key: str) -> list[Any]:
    if isinstance(data, Mapping):
        raise InvalidInput(f'{key} must be a list, not a mapping. Start each {_NOUNS[cls]} with "- name:".')
    items = () if data is None else parse_list(data, key, f"{_NOUNS[cls]}s")
    _check_length(items, cls)
    values: list[Any] = []
    for index, item in enumerate(items):
        with inside(index):
            values.append(_reader(cls)(item))
    return values
