"""A resource-aware scheduler for shared GPU and batch fleets."""

from typing import TYPE_CHECKING

from vecsched._core import Decisions, Placement
from vecsched._orders import register_order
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
from vecsched.scheduler import Scheduler

if TYPE_CHECKING:
    from vecsched.executor import Executor, current
    from vecsched.runner import AsyncRunner, Runner

    __version__: str
else:

    def __getattr__(name: str) -> object:
        # The runners bring asyncio, which those who tick for themselves should not wait for.
        if name in ("AsyncRunner", "Runner"):
            from vecsched import runner

            return getattr(runner, name)
        if name == "__version__":
            # Reading a package's metadata is slow, so it waits until someone asks.
            from importlib.metadata import PackageNotFoundError, version

            try:
                return version("vecsched")
            except PackageNotFoundError:
                return "0+unknown"
        # The executor brings multiprocessing.
        if name in ("Executor", "current"):
            from vecsched import executor

            return getattr(executor, name)
        raise AttributeError(f"module 'vecsched' has no attribute {name!r}")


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
