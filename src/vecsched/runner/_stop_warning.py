"""Tells whether a submit may lead to a stop, so that a runner with no `stop` handler can warn in time."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from vecsched.model import Demand, InvalidInput, Workload

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def with_workloads(args: tuple[Any, ...], options: dict[str, Any]) -> Arguments:
    """Return a submit's arguments with each manifest, script or live object replaced by its `Workload`.

    That shows their time limits, and the scheduler need not read them again.
    """
    if len(args) > 1:
        return (args[0], _read(args[1]), *args[2:]), options
    return args, options | {name: _read(options[name]) for name in ("demand", "demands") if name in options}


def _read(demands: object) -> object:
    items = _each(demands)
    unread = {
        id(each): each for each in items if each is not None and not isinstance(each, (Demand, Workload))
    }
    if not unread:
        return demands
    from vecsched.demand._reading import is_readable, workload_of  # most programs never need it

    # The scheduler reports what cannot be read, since it knows the action that it belongs to.
    with suppress(InvalidInput):
        if all(map(is_readable, unread.values())):
            workloads = {key: workload_of(each) for key, each in unread.items()}
            return workloads.get(id(demands)) or [workloads.get(id(each), each) for each in items]
    return demands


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
