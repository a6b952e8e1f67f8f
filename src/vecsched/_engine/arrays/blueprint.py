"""A demand as numbers on the layout's axes."""

from array import array
from collections.abc import Mapping
from typing import NamedTuple

from vecsched._engine.arrays.axes import SLOTS, Key, named_in
from vecsched.model import Demand, PodSet
from vecsched.model.accelerators import DEFAULT_FAMILY, FAMILIES
from vecsched.model.taints import with_implied


class Plan(NamedTuple):
    """One pod set. `models` is None if it needs no GPU; `named` are the axes it gets where none are known."""

    pods: int
    selector: Mapping[str, str]
    models: tuple[str, ...] | None
    requests: tuple[tuple[int, int], ...]
    named: tuple[int, ...]
    within: str | None
    spread_by: str | None
    spread_limit: int | None
    tolerates: tuple[str, ...]


class Blueprint(NamedTuple):
    """A demand on the layout's axes.

    `numbers` is an array of int64: the total on each fixed axis, then an (axis, total) pair for each custom
    resource, and then the total of each GPU pod set.
    """

    numbers: bytes
    customs: int
    gpu_sets: int
    pod_sets: tuple[Plan, ...]


def choosing_order(demand: Demand) -> list[int]:
    """Return the indexes of the pod sets that need GPUs, those with the least choice first."""

    def choice(index: int) -> tuple[bool, int]:
        models = demand.pod_sets[index].resources.gpu_models
        is_open = not models or any(model in FAMILIES for model in models)
        return is_open, 0 if is_open else len(models)

    needy = [index for index, pods in enumerate(demand.pod_sets) if pods.count and pods.resources.gpus]
    return sorted(needy, key=choice) if len(needy) > 1 else needy


def planned_order(demand: Demand) -> list[int]:
    """Return the indexes of the pod sets that have pods, in the order of a blueprint."""
    rest = [index for index, pods in enumerate(demand.pod_sets) if pods.count and not pods.resources.gpus]
    return choosing_order(demand) + rest


def planned_pod_sets(demand: Demand) -> list[PodSet]:
    return [demand.pod_sets[index] for index in planned_order(demand)]


def blueprint_of(demand: Demand, axis: Mapping[Key, int], counts_pods: bool) -> Blueprint:
    """With `counts_pods`, each pod also requests one of the slots of its node."""
    total = demand.total
    numbers = [total.cpu_milli or 0, total.memory_bytes or 0, total.disk_bytes or 0, total.gpus or 0, 1]
    customs = [(axis["custom", name], amount) for name, amount in total.custom.items() if amount]
    for pair in customs:
        numbers += pair
    plans = []
    for pods in planned_pod_sets(demand):
        each = pods.resources
        requests = tuple((axis[key], amount) for key, amount in named_in(each).items() if amount)
        topology = pods.within, pods.spread_by, pods.spread_limit
        if counts_pods:
            requests += ((SLOTS, 1),)
        models, named = None, tuple[int, ...]()
        if each.gpus:
            models = each.gpu_models
            numbers.append(pods.count * each.gpus)
            named = tuple(axis["model", name] for name in each.gpu_models or (DEFAULT_FAMILY,))
        tolerates = with_implied(pods.tolerates, each.gpus)
        plans.append(Plan(pods.count, pods.selector, models, requests, named, *topology, tolerates))
    gpu_sets = len(numbers) - 5 - 2 * len(customs)
    return Blueprint(array("q", numbers).tobytes(), len(customs), gpu_sets, tuple(plans))
