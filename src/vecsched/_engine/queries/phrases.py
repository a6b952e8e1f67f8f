"""Amounts and lists of names, as the messages of waits write them."""

from collections.abc import Iterable, Sequence
from heapq import nsmallest
from itertools import chain
from typing import Final

from vecsched._engine.arrays.axes import FIXED_AXES, GPU, Key, named_in
from vecsched._engine.queries.facts import WaitFacts
from vecsched.model import Demand
from vecsched.model.accelerators import DEFAULT_FAMILY
from vecsched.model.quantities import format_bytes, format_cpu

NAMES_SHOWN: Final = 3


def number_of(key: Key, amount: int) -> str:
    if key[0] == "cpu":
        return format_cpu(amount)
    return format_bytes(amount) if key[0] in ("memory", "disk") else f"{amount:,}"


def noun_of(key: Key, amount: int = 2) -> str:
    kind, name = key
    if kind == "cpu":
        return "CPU" if amount == 1000 else "CPUs"
    if kind == "gpu" or (kind != "custom" and name == DEFAULT_FAMILY):
        return "GPU" if amount == 1 else "GPUs"
    return name or kind


def amount_of(key: Key, amount: int) -> str:
    return f"{number_of(key, amount)} {noun_of(key, amount)}"


def joined(parts: Iterable[str]) -> str:
    *rest, last = parts
    return f"{', '.join(rest)} and {last}" if rest else last


def listed(names: Sequence[str], count: int = 0) -> str:
    """Join the first names. `count` is how many there are, if `names` has only the first."""
    more = (count or len(names)) - NAMES_SHOWN
    return joined([*names[:NAMES_SHOWN], f"{more:,} more"] if more > 0 else names)


def stopping_of(facts: WaitFacts) -> str:
    groups, hidden = facts.stopping.values(), ["another tenant's work"] * facts.hides_stopping
    count = sum(map(len, groups)) + len(hidden)
    return listed([*nsmallest(NAMES_SHOWN, chain(*groups)), *hidden], count) if count else ""


def total_of(demand: Demand) -> str:
    total = demand.total
    parts = [
        f"{amount:,} {'|'.join(total.gpu_models)}"
        if key == FIXED_AXES[GPU] and total.gpu_models
        else amount_of(key, amount)
        for key, amount in named_in(total).items()
        if amount
    ]
    return joined(parts) if parts else "a slot"
