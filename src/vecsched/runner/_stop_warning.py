"""Tells whether a submit may lead to a stop, so that a runner with no `stop` handler can warn in time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vecsched.model import Workload


def option_that_stops(args: tuple[Any, ...], options: Mapping[str, Any]) -> str | None:
    """Return the option of a `submit` or a `submit_many` by which its work may be stopped, or None."""
    if any(_each(options.get("preemptible"))):
        return "preemptible"
    demands = args[1] if len(args) > 1 else options.get("demand", options.get("demands"))
    workloads = [each for each in _each(demands) if isinstance(each, Workload)]
    for name in "max_runtime", "deadline":
        limits = [*_each(options.get(name)), *(getattr(workload, name) for workload in workloads)]
        if any(limit is not None for limit in limits):
            return name
    return None


def _each(value: object) -> Any:
    if isinstance(value, np.ndarray):
        return value.ravel()
    return value if isinstance(value, (list, tuple, range)) else (value,)
