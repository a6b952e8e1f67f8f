"""The scorers that come with vecsched. Each is compiled when a scheduler first takes it."""

from functools import partial

from vecsched.kernels._scorer import CPU, GPU, MEMORY, Amounts, Scorer

_shipped = partial(Scorer, shipped=True)


@_shipped
def pack(free: Amounts, capacity: Amounts, need: Amounts) -> float:
    """Prefer what is left fullest, by the mean share in use of its CPU, memory and GPUs."""
    left, counted = 0.0, 0
    for axis in (CPU, MEMORY, GPU):
        if 0 < capacity[axis] < 2**62:
            left, counted = left + (free[axis] - need[axis]) / capacity[axis], counted + 1
    return -left / max(counted, 1)


@_shipped
def spread(free: Amounts, capacity: Amounts, need: Amounts) -> float:
    """Prefer what is left emptiest: the opposite of `pack`."""
    left, counted = 0.0, 0
    for axis in (CPU, MEMORY, GPU):
        if 0 < capacity[axis] < 2**62:
            left, counted = left + (free[axis] - need[axis]) / capacity[axis], counted + 1
    return left / max(counted, 1)


@_shipped
def least_fragmentation(free: Amounts, capacity: Amounts, need: Amounts) -> float:
    """Prefer the node where the pod strands the fewest GPUs, then the one with the fewest left.

    A free GPU is stranded if the node no longer has that GPU's share of its CPU and memory.
    """
    if capacity[GPU] == 0:
        return float(1.0 - (free[CPU] - need[CPU]) / max(capacity[CPU], 1) / 2)
    fed_before, fed_after = float(free[GPU]), float(free[GPU] - need[GPU])
    for axis in (CPU, MEMORY):
        if 0 < capacity[axis] < 2**62:
            fed_before = min(fed_before, capacity[GPU] * (free[axis] / capacity[axis]))
            fed_after = min(fed_after, capacity[GPU] * ((free[axis] - need[axis]) / capacity[axis]))
    newly_stranded = fed_before - need[GPU] - fed_after
    return float(-max(newly_stranded, 0.0) - 0.01 * (free[GPU] - need[GPU]))
