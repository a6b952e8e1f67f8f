"""A resource-aware scheduler for shared GPU and batch fleets."""

import importlib
from typing import TYPE_CHECKING

from vecsched.config import Fleet, load_fleet
from vecsched.model import (
    Cluster,
    Conflict,
    Demand,
    Environment,
    InvalidInput,
    Lend,
    NodeGroup,
    OnInfeasible,
    PodSet,
    Policy,
    Queue,
    Rejected,
    RejectReason,
    Resources,
    Retry,
    Tenant,
    UnknownAction,
    VecschedError,
    Workload,
)
from vecsched.model.enums import PlacementMode
from vecsched.model.order import SubmittedAction
from vecsched.model.results import (
    Ended,
    Eviction,
    Finalizer,
    Gate,
    Outcome,
    Reason,
    Released,
    Shrunk,
    State,
    Status,
    Stop,
    StopCause,
    Usage,
    Wait,
)
from vecsched.model.stats import Stats

if TYPE_CHECKING:
    from vecsched._core import Decisions, Placement
    from vecsched._orders import register_order
    from vecsched.executor import Executor, current
    from vecsched.runner import AsyncRunner, Runner
    from vecsched.scheduler import Scheduler

    __version__: str
else:
    # These are imported on first use. The engine brings numpy, which clients and workers should not wait for,
    # the runners bring asyncio, and the executor multiprocessing.
    _MODULE_OF = {
        "AsyncRunner": "runner",
        "Decisions": "_core",
        "Executor": "executor",
        "Placement": "_core",
        "Runner": "runner",
        "Scheduler": "scheduler",
        "current": "executor",
        "register_order": "_orders",
    }

    def __getattr__(name: str) -> object:
        if name in _MODULE_OF:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
            return globals()[name]
        if name == "scheduler":
            return importlib.import_module(f"{__name__}.scheduler")
        if name == "__version__":
            # Reading a package's metadata is slow, so it waits until someone asks.
            from importlib.metadata import PackageNotFoundError, version

            try:
                return version("vecsched")
            except PackageNotFoundError:
                return "0+unknown"
        raise AttributeError(f"module 'vecsched' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULE_OF})


__all__ = [
    "AsyncRunner",
    "Cluster",
    "Conflict",
    "Decisions",
    "Demand",
    "Ended",
    "Environment",
    "Eviction",
    "Executor",
    "Finalizer",
    "Fleet",
    "Gate",
    "InvalidInput",
    "Lend",
    "NodeGroup",
    "OnInfeasible",
    "Outcome",
    "Placement",
    "PlacementMode",
    "PodSet",
    "Policy",
    "Queue",
    "Reason",
    "RejectReason",
    "Rejected",
    "Released",
    "Resources",
    "Retry",
    "Runner",
    "Scheduler",
    "Shrunk",
    "State",
    "Stats",
    "Status",
    "Stop",
    "StopCause",
    "SubmittedAction",
    "Tenant",
    "UnknownAction",
    "Usage",
    "VecschedError",
    "Wait",
    "Workload",
    "current",
    "load_fleet",
    "register_order",
]
