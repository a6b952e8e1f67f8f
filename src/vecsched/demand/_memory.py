"""A Job or a Pod with more memory, for the retry that follows an out-of-memory kill."""

import json
import math
from fractions import Fraction
from typing import Any, Final

from vecsched.demand._fields import Field
from vecsched.demand._files import workload_documents
from vecsched.demand._requests import MEMORY, read_amount
from vecsched.model import InvalidInput
from vecsched.model.limits import MAX_QUANTITY

_POD_SPEC_PATHS: Final = {"core/Pod": ("spec",), "batch/Job": ("spec", "template", "spec")}
_UNITS: Final = (("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


def can_scale_memory(workload: Any) -> bool:
    """Tell whether a submitted workload, which is a manifest or a list of them, is a batch Job or a Pod."""
    documents = workload_documents(workload)
    return len(documents) == 1 and documents[0][0] in _POD_SPEC_PATHS


def with_memory_scaled(workload: Any, factor: float) -> Any:
    """Return a copy of a Job or a Pod in which each memory request and limit is multiplied by `factor`.

    Each amount is rounded down to a byte, so the copy's demand is at most `factor` times the original's.
    """
    if not can_scale_memory(workload):
        raise InvalidInput("only the memory of a batch Job or a Pod can be scaled.")
    # Unlike a deep copy, this separates the containers that share their resources through a YAML anchor.
    scaled = json.loads(json.dumps(workload))
    ((key, spec),) = workload_documents(scaled)
    for step in _POD_SPEC_PATHS[key]:
        spec = spec[step]
    for owner in (spec, *spec["containers"], *(spec.get("initContainers") or ())):
        for part in ("requests", "limits"):
            amounts = (owner.get("resources") or {}).get(part) or {}
            if MEMORY in amounts:
                size = Fraction(read_amount(Field(amounts[MEMORY]), MEMORY), 1000) * Fraction(factor)
                amounts[MEMORY] = _quantity(min(math.floor(size), MAX_QUANTITY))
    return scaled


def _quantity(size_bytes: int) -> str:
    for suffix, unit in _UNITS:
        if size_bytes and size_bytes % unit == 0:
            return f"{size_bytes // unit}{suffix}"
    return str(size_bytes)
