"""Splits a change of an attempt's demand into what it keeps and the steps by which it grows."""

from collections.abc import Callable, Collection, Iterator
from itertools import zip_longest
from typing import NamedTuple

import attrs

from vecsched._engine.arrays.blueprint import planned_order
from vecsched.model import Demand, InvalidInput, PodSet, Resources
from vecsched.model.resources import amounts_of


class Step(NamedTuple):
    """Growth of one pod set, made `repeats` times. In place, `demand` is what its pods add."""

    index_of_set: int
    demand: Demand
    is_in_place: bool
    repeats: int = 1


class Resizing(NamedTuple):
    """`kept` is what the two demands share. `staying` has the positions of the pods that each set keeps."""

    kept: Demand
    staying: list[list[int]]
    steps: list[Step]


def plan_resize(old: Demand, new: Demand, removed: Collection[int], has_nodes: bool) -> Resizing:
    """`removed` numbers pods of `old`. With `has_nodes`, a set that spreads grows by one pod at a time."""
    if old.within != new.within:
        raise InvalidInput("resize cannot change a demand's `within`. Use update, for the next attempt.")
    if beyond := [pod for pod in removed if pod >= old.pod_count]:
        raise InvalidInput(
            f"remove names pod {beyond[0]:,}, and the attempt has {old.pod_count:,}. Count them from 0."
        )
    kept: list[PodSet] = []
    staying: list[list[int]] = []
    steps: list[Step] = []
    first = 0
    for index, (before, after) in enumerate(_pairs(old, new)):
        staying.append([pod for pod in range(before.count) if first + pod not in removed][: after.count])
        first, count = first + before.count, len(staying[-1])
        _check(index, before, after, count)
        shared = after.resources
        if count and before.resources != after.resources:
            shared = _combined(before.resources, after.resources, min)
            more = _combined(before.resources, after.resources, lambda had, has: max(has - had, 0))
            if any(amounts_of(more).values()):
                pods = PodSet(count, more, selector=after.selector, tolerates=after.tolerates)
                steps.append(Step(index, Demand(pods), is_in_place=True))
        kept.append(attrs.evolve(after, count=count, resources=shared))
    for index in planned_order(new):
        pods, count = new.pod_sets[index], len(staying[index])
        if pods.count > count and count and has_nodes and pods.spread_by:
            one = attrs.evolve(pods, count=1, spread_by=None, spread_limit=None)
            steps.append(Step(index, Demand(one, within=new.within), False, pods.count - count))
        elif pods.count > count:
            added = attrs.evolve(pods, count=pods.count - count)
            steps.append(Step(index, Demand(added, within=new.within), False))
    return Resizing(Demand(*kept, within=new.within), staying, steps)


def _pairs(old: Demand, new: Demand) -> Iterator[tuple[PodSet, PodSet]]:
    """Pair pod sets by position. One that only one of the demands has is empty in the other."""
    for before, after in zip_longest(old.pod_sets, new.pod_sets):
        yield before or attrs.evolve(after, count=0), after or attrs.evolve(before, count=0)


def _check(index: int, before: PodSet, after: PodSet, staying: int) -> None:
    had, has = before.resources, after.resources
    if attrs.evolve(after, count=before.count, resources=had) != before:
        change = "a name, a selector, topology or tolerations"
    elif before.count and had.gpus and has.gpus and had.gpu_models != has.gpu_models:
        change = "other gpu models"
    elif staying and has.gpus and not had.gpus:
        change = "its first GPUs while its pods run"
    else:
        return
    raise InvalidInput(
        f"pod set {index}: resize changes counts and amounts, and cannot give it {change}. "
        "Use update, for the next attempt."
    )


def _combined(had: Resources, has: Resources, combine: Callable[[int, int], int]) -> Resources:
    """Combine two pods' amounts, resource by resource."""
    before = amounts_of(had)
    amounts = {name: combine(before.get(name, 0), amount) for name, amount in amounts_of(has).items()}
    cpu, memory, disk, gpus = (amounts.pop(name, 0) for name in ("cpu", "memory", "disk", "gpu"))
    models = "|".join(has.gpu_models)
    return Resources(f"{cpu}m", memory, disk, f"{models}:{gpus}" if models and gpus else gpus, amounts)
