"""The immutable values that describe work and fleets. Each checks its input when it is built."""

from vecsched.model.cluster import Cluster, NodeGroup
from vecsched.model.demand import Demand, PodSet
from vecsched.model.enums import Lend, OnInfeasible, Policy, RejectReason
from vecsched.model.environment import Environment
from vecsched.model.errors import Conflict, InvalidInput, UnknownAction, VecschedError
from vecsched.model.queue import Queue, Tenant
from vecsched.model.rejection import Rejected
from vecsched.model.resources import Resources
from vecsched.model.retry import Retry
from vecsched.model.workload import Workload

__all__ = [
    "Cluster",
    "Conflict",
    "Demand",
    "Environment",
    "InvalidInput",
    "Lend",
    "NodeGroup",
    "OnInfeasible",
    "PodSet",
    "Policy",
    "Queue",
    "RejectReason",
    "Rejected",
    "Resources",
    "Retry",
    "Tenant",
    "UnknownAction",
    "VecschedError",
    "Workload",
]
