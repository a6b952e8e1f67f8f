"""A resource-aware scheduler for shared GPU and batch fleets."""

from vecsched._core import Decisions, Placement
from vecsched.config import Fleet, load_fleet
from vecsched.model import (
    Cluster,
    Conflict,
    Demand,
    InvalidInput,
    NodeGroup,
    OnInfeasible,
    PodSet,
    Policy,
    Queue,
    Rejected,
    RejectReason,
    Resources,
    Retry,
    UnknownAction,
    VecschedError,
    Workload,
)
from vecsched.model.results import Ended, Gate, Outcome, Reason, State, Status, Stop, StopCause, Usage, Wait
from vecsched.model.stats import Stats
from vecsched.scheduler import Scheduler

__all__ = [
    "Cluster",
    "Conflict",
    "Decisions",
    "Demand",
    "Ended",
    "Fleet",
    "Gate",
    "InvalidInput",
    "NodeGroup",
    "OnInfeasible",
    "Outcome",
    "Placement",
    "PodSet",
    "Policy",
    "Queue",
    "Reason",
    "RejectReason",
    "Rejected",
    "Resources",
    "Retry",
    "Scheduler",
    "State",
    "Stats",
    "Status",
    "Stop",
    "StopCause",
    "UnknownAction",
    "Usage",
    "VecschedError",
    "Wait",
    "Workload",
    "load_fleet",
]
