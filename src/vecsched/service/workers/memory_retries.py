"""Giving an action more memory after it was killed for lack of it."""

from typing import Final

import attrs

from vecsched._internal import is_feasible
from vecsched.model import Demand, InvalidInput, Resources
from vecsched.model.quantities import format_bytes
from vecsched.model.resources import arguments_of
from vecsched.scheduler import Scheduler
from vecsched.service.storage.rows import Attempt, decode_launch
from vecsched.service.workers.sizes import as_placed

# A process that the kernel kills, and a container above its limit, end as if by SIGKILL.
_KILLED: Final = 128 + 9
_MIB: Final = 2**20


def is_out_of_memory(exit_code: int | None, reason: str | None) -> bool:
    return exit_code == _KILLED or "OOMKilled" in (reason or "")


def prepare_retry(scheduler: Scheduler, attempt: Attempt) -> bool:
    """Raise the memory for the retry of a failed attempt, where that was asked for, and say so in its reason.

    Return False if the failure must not be retried.
    """
    status = scheduler.status(attempt.action)
    if (rule := decode_launch(status.data).retry_memory) is None:
        return True
    if not is_out_of_memory(attempt.exit_code, attempt.reason):
        return not rule.is_only_retry
    demand = as_placed(attempt, status.demand)
    larger = _largest_feasible(scheduler, attempt.action, demand, rule.factor)
    had = format_bytes(_most_memory(demand))
    attempt.reason = f"{(attempt.reason or 'killed').rstrip('.')}; out of memory with {had}"
    if larger == demand:
        attempt.reason += ", and no node or quota has room for more"
        return not rule.is_only_retry
    scheduler.update(attempt.action, demand=larger)
    return True


def _most_memory(demand: Demand) -> int:
    return max(pods.resources.memory_bytes or 0 for pods in demand.pod_sets)


def _largest_feasible(scheduler: Scheduler, id: str, demand: Demand, factor: float) -> Demand:
    """Find by bisection, in whole MiB, the most memory up to `factor` times as much that could ever start."""
    base = _most_memory(demand)
    best, low, high = demand, base // _MIB + 1, int(-(-base * factor // _MIB))
    size = high
    while low <= high:
        larger = _scaled(demand, size * _MIB, base)
        if larger is not None and is_feasible(scheduler, id, larger):
            best, low = larger, size + 1
        else:
            high = size - 1
        size = (low + high) // 2
    return best


def _scaled(demand: Demand, numerator: int, denominator: int) -> Demand | None:
    """Multiply each pod's memory by a fraction. Return None if that is above the largest quantity."""
    pod_sets = []
    try:
        for pods in demand.pod_sets:
            memory = (pods.resources.memory_bytes or 0) * numerator // denominator or None
            arguments = arguments_of(pods.resources)
            arguments["memory"] = memory
            pod_sets.append(attrs.evolve(pods, resources=Resources(**arguments)))
        return Demand(*pod_sets, within=demand.within)
    except InvalidInput:
        return None
