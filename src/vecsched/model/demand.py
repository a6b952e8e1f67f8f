"""What an action needs: sets of like pods that start together, on one cluster."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

import attrs

from vecsched.model.accelerators import DEFAULT_FAMILY
from vecsched.model.errors import InvalidInput, inside, quote, relocate
from vecsched.model.limits import MAX_CUSTOM, MAX_MODELS, MAX_POD_SETS, MAX_PODS, MAX_QUANTITY
from vecsched.model.names import EMPTY, FrozenMap, parse_labels, parse_name
from vecsched.model.quantities import parse_count
from vecsched.model.resources import Resources, ResourcesLike, as_resources
from vecsched.model.taints import parse_tolerations

_set = object.__setattr__


@attrs.frozen(init=False, repr=False)
class PodSet:
    """`count` pods that each need `resources`, on nodes that carry the labels in `selector`.

    Where vecsched picks the nodes, the pods spread over the values of label `spread_by`, at most
    `spread_limit` on each, and share one value of label `within`. They use a tainted node only if
    `tolerates` has each of its taints, as `key` for any value or as `key=value`.
    """

    count: int
    resources: Resources
    name: str | None
    selector: Mapping[str, str]
    spread_by: str | None
    within: str | None
    spread_limit: int | None
    tolerates: tuple[str, ...]

    def __init__(
        self,
        count: int,
        resources: ResourcesLike,
        *,
        name: str | None = None,
        selector: Mapping[str, str] | None = None,
        spread_by: str | None = None,
        within: str | None = None,
        spread_limit: int | None = None,
        tolerates: Iterable[str] | None = None,
    ) -> None:
        field = "name"
        try:
            _set(self, "name", None if name is None else parse_name(name, "a pod set's name"))
            field = "count"
            _set(self, "count", parse_count(count, "pod count", MAX_PODS))
            field = "resources"
            _set(self, "resources", as_resources(resources))
            field = "selector"
            _set(self, "selector", EMPTY if selector is None else parse_labels(selector, "selector"))
            field = "spread_by"
            _set(self, "spread_by", None if spread_by is None else parse_name(spread_by, "spread_by"))
            field = "within"
            _set(self, "within", None if within is None else parse_name(within, "within"))
            field = "spread_limit"
            _set(self, "spread_limit", None if spread_limit is None else _limit(spread_limit, spread_by))
            field = "tolerates"
            _set(self, "tolerates", () if tolerates is None else parse_tolerations(tolerates))
        except InvalidInput as error:
            relocate(error, field, owner=f"pod set {quote(name)}" if name and field != "name" else "")
            raise

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        selector = f", selector={self.selector!r}" if self.selector else ""
        spread_by = "" if self.spread_by is None else f", spread_by={self.spread_by!r}"
        within = "" if self.within is None else f", within={self.within!r}"
        limit = "" if self.spread_limit is None else f", spread_limit={self.spread_limit}"
        tolerates = f", tolerates={list(self.tolerates)!r}" if self.tolerates else ""
        options = f"{name}{selector}{spread_by}{limit}{within}{tolerates}"
        return f"PodSet({self.count}, {self.resources!r}{options})"


def _limit(value: object, spread_by: str | None) -> int:
    limit = parse_count(value, "spread_limit", MAX_PODS, 1)
    if spread_by is None:
        raise InvalidInput("spread_limit needs spread_by. Name the label to spread over, such as host.")
    return limit


@attrs.frozen(init=False, repr=False, eq=False, getstate_setstate=False)
class Demand:
    """Pod sets that start all together or not at all. With none, it asks for nothing.

    Where vecsched picks the nodes, all the pods share one value of label `within`. `total` sums every pod,
    with 0 where nothing is asked.
    """

    pod_sets: tuple[PodSet, ...]
    within: str | None
    pod_count: int = attrs.field(init=False)
    total: Resources = attrs.field(init=False)
    # The scheduler looks a demand up at every submit. Built-in types compare without running Python code.
    _key: tuple[object, ...] = attrs.field(init=False)
    _hash: int = attrs.field(init=False)

    def __init__(self, *pod_sets: PodSet, within: str | None = None) -> None:
        if within is not None:
            with inside("within"):
                within = parse_name(within, "within")
        if len(pod_sets) > MAX_POD_SETS:
            raise InvalidInput(
                f"a demand of {len(pod_sets):,} pod sets is above the limit of {MAX_POD_SETS}. Merge some."
            )
        pod_count = 0
        keys: list[object] = [within]
        for pods in pod_sets:
            if not isinstance(pods, PodSet):
                raise InvalidInput(
                    f"Demand takes PodSet values, not {quote(pods)}. "
                    "Write Demand(*pod_sets), or Demand.pods(2, cpu=8)."
                )
            pod_count += pods.count
            each = pods.resources
            custom = None if each.custom is EMPTY else each.custom or None
            selector = None if pods.selector is EMPTY else pods.selector or None
            amounts = (each.cpu_milli, each.memory_bytes, each.disk_bytes, each.gpus, each.gpu_models)
            where = (selector, pods.spread_by, pods.spread_limit, pods.within, pods.tolerates)
            keys.append((pods.count, pods.name, amounts, custom, where))
        if pod_count > MAX_PODS:
            raise InvalidInput(
                f"a demand of {pod_count:,} pods is above the limit of {MAX_PODS:,}. Split it."
            )
        key = tuple(keys)
        _set(self, "pod_sets", pod_sets)
        _set(self, "within", within)
        _set(self, "pod_count", pod_count)
        _set(self, "total", _total(pod_sets))
        _set(self, "_key", key)
        _set(self, "_hash", hash(key))

    @staticmethod
    def pods(count: int, **resources: Any) -> Demand:
        """Return a demand for `count` like pods; the keywords are those of `Resources`."""
        try:
            return _remembered_pods(count, **resources)
        except TypeError:
            # An argument that cannot be hashed, such as a dict of custom resources.
            pass
        return Demand(PodSet(count, resources))

    def __eq__(self, other: object) -> bool:
        return self._key == other._key if isinstance(other, Demand) else NotImplemented

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # Built anew, since strings hash differently in another process.
        return partial(Demand, within=self.within), self.pod_sets

    def __repr__(self) -> str:
        within = [] if self.within is None else [f"within={self.within!r}"]
        return f"Demand({', '.join([*map(repr, self.pod_sets), *within])})"

    def __str__(self) -> str:
        return "; ".join(f"{pods.count} x ({pods.resources})" for pods in self.pod_sets) or "nothing"


# Callers often spell the same demand at every submit; handing back one object lets the scheduler
# know it by identity. `typed` keeps True from being taken for 1.
@lru_cache(maxsize=1024, typed=True)
def _remembered_pods(count: int, /, **resources: Any) -> Demand:
    return Demand(PodSet(count, resources))


def _total(pod_sets: tuple[PodSet, ...]) -> Resources:
    cpu = memory = disk = gpus = 0
    choices = []
    custom: dict[str, int] = {}
    for pods in pod_sets:
        count, each = pods.count, pods.resources
        cpu += count * (each.cpu_milli or 0)
        memory += count * (each.memory_bytes or 0)
        disk += count * (each.disk_bytes or 0)
        if count and each.gpus:
            gpus += count * each.gpus
            choices.append(each.gpu_models)
        if each.custom is not EMPTY:
            for name, amount in each.custom.items():
                custom[name] = custom.get(name, 0) + count * amount
    models = choices[0] if choices else ()
    if len(choices) > 1 and any(choices):
        models = tuple(dict.fromkeys(model for choice in choices for model in choice or (DEFAULT_FAMILY,)))
    if max(cpu, memory, disk, gpus, *custom.values()) > MAX_QUANTITY:
        totals = {"cpu": cpu, "memory": memory, "disk": disk, "gpu": gpus, **custom}
        name = max(totals, key=totals.__getitem__)
        unit = {"cpu": " millicores", "memory": " bytes", "disk": " bytes"}.get(name, "")
        raise InvalidInput(
            f"the demand's total {name}, {totals[name]:,}{unit}, is above the limit of 2^53. Ask for less."
        )
    if len(custom) > MAX_CUSTOM or len(models) > MAX_MODELS:
        found, noun, most = (
            (len(custom), "custom resources", MAX_CUSTOM)
            if len(custom) > MAX_CUSTOM
            else (len(models), "accelerator models", MAX_MODELS)
        )
        raise InvalidInput(f"the demand names {found:,} {noun}, above the limit of {most}. Name fewer.")
    total = object.__new__(Resources)
    total.__attrs_init__(cpu, memory, disk, gpus, models, FrozenMap(custom) if custom else EMPTY)
    return total
