"""What the scheduler reports: states, reasons, and the answers to questions."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import attrs

from vecsched.model.as_dict import AsDict
from vecsched.model.demand import Demand
from vecsched.model.enums import Choice
from vecsched.model.environment import Environment
from vecsched.model.resources import Resources

if TYPE_CHECKING:
    # `Placement` is compiled with the engine, for speed. Only an annotation here names it.
    from vecsched._core import Placement


class State(Choice):
    """Where an action is in its life.

    It waits as `pending`. It is in flight as `assigned` once placed, `running` once reported as started, and
    `stopping` once it has to stop. The other four states are final.
    """

    PENDING = "pending"
    ASSIGNED = "assigned"
    RUNNING = "running"
    STOPPING = "stopping"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"


class Outcome(Choice):
    """How an attempt ended, as reported to `finish`.

    `stopped` answers a `Stop`. `lost` is a failure of the infrastructure, and spends none of the action's own
    retries.
    """

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    LOST = "lost"


class Reason(Choice):
    """Why an action waits."""

    NEW = "new"
    INFEASIBLE = "infeasible"
    NO_CLUSTER = "no_cluster"
    NO_WORKER = "no_worker"
    RUN_CONCURRENCY = "run_concurrency"
    PER_RUN_CONCURRENCY = "per_run_concurrency"
    ACTION_CONCURRENCY = "action_concurrency"
    QUEUE_RESOURCES = "queue_resources"
    WORKER_SLOTS = "worker_slots"
    CLUSTER_CAPACITY = "cluster_capacity"
    FRAGMENTED = "fragmented"
    BEHIND_HEAD = "behind_head"
    WOULD_DELAY_HEAD = "would_delay_head"
    RESERVED = "reserved"
    ENVIRONMENT_FULL = "environment_full"
    BACKOFF = "backoff"
    PREEMPTING = "preempting"
    DEADLOCK = "deadlock"
    DEPENDENCY = "dependency"
    NOT_BEFORE = "not_before"
    HELD = "held"


class Gate(Choice):
    """Whether the scheduler checks resources before it starts an action.

    `enforce` makes an action wait until it fits. `shadow` starts it anyway, and counts that it would have
    waited. `off` does not check.
    """

    ENFORCE = "enforce"
    SHADOW = "shadow"
    OFF = "off"


class StopCause(Choice):
    """Why work in flight is to be stopped."""

    PREEMPTION = "preemption"
    MAX_RUNTIME = "max_runtime"
    DEADLINE = "deadline"
    CANCEL = "cancel"


# What an argument accepts. The spellings are listed so that a type checker catches a wrong one.
StateLike: TypeAlias = (
    State
    | Literal["pending", "assigned", "running", "stopping", "succeeded", "failed", "cancelled", "timed_out"]
)
OutcomeLike: TypeAlias = Outcome | Literal["succeeded", "failed", "stopped", "lost"]
GateLike: TypeAlias = Gate | Literal["enforce", "shadow", "off"]


@attrs.frozen
class Eviction(AsDict):
    """Why an attempt is evicted: `action`, of `queue`, needs its room and has a `right` to it.

    If that right is a guarantee, `guarantor` names the queue or the tenant that has the guarantee.
    """

    action: str
    queue: str
    right: Literal["guarantee", "priority"]
    guarantor: str | None


@attrs.frozen
class Stop(AsDict):
    """A request to end an attempt within `grace` seconds. It stays charged until `finish`.

    `eviction` is set if the attempt was evicted.
    """

    action: str
    attempt: int
    cluster: str
    worker: str | None
    cause: StopCause
    grace: float
    data: Any = attrs.field(default=None, eq=False)
    eviction: Eviction | None = attrs.field(default=None, eq=False, kw_only=True)


@attrs.frozen
class Finalizer(AsDict):
    """A request to clean up after an attempt. It holds a worker slot until `finalized` is called."""

    action: str
    attempt: int
    cluster: str
    worker: str | None
    data: Any = attrs.field(default=None, eq=False)


@attrs.frozen
class Released(AsDict):
    """A warm pool that is no longer charged, and whose replicas the caller must now remove."""

    environment: Environment
    cluster: str


@attrs.frozen
class Shrunk(AsDict):
    """One idle replica that is no longer charged, and that the caller must now remove. Its pool stays."""

    environment: Environment
    cluster: str
    replica: int


@attrs.frozen
class Ended(AsDict):
    """A pending action that a tick ended: at a time limit, for a failed dependency, or as infeasible."""

    action: str
    state: State
    reason: str
    data: Any = attrs.field(default=None, eq=False)


@attrs.frozen
class Wait(AsDict):
    """Why an action is pending, and since when.

    `message` explains the `reason` to a person. `blocked_by` is the id of the action in its way, if there is
    one. `start_estimate` is when it may start, or None if that is unknown.
    """

    reason: Reason
    message: str
    blocked_by: str | None
    since: float
    start_estimate: float | None


@attrs.frozen(kw_only=True)
class Status(AsDict):
    """An action as it stands. A time is None until it has come.

    `reason` says why it ended or, while it waits to be retried, why its last attempt did. `placement` is set
    while it is in flight.
    """

    action: str
    state: State
    attempt: int
    queue: str
    cluster: str | None
    run: str | None
    demand: Demand
    submitted_at: float
    placed_at: float | None
    started_at: float | None
    ended_at: float | None
    reason: str | None
    data: Any = attrs.field(default=None, eq=False)
    priority: int = 0
    held: bool = False
    placement: "Placement | None" = attrs.field(default=None, eq=False)


@attrs.frozen(kw_only=True)
class Usage(AsDict):
    """What a queue or a cluster holds.

    `accelerators` splits the GPUs in `resources` by model. `state` is `active`, `draining` or
    `drained` for a queue, and `healthy` or `unhealthy` for a cluster.

    The remaining fields are for a queue or a tenant. `parent` is the tenant above it. `borrowed` is its use
    beyond its guarantee, with the GPUs split by model in `borrowed_accelerators`; a resource is unset there
    if whether it is borrowed depends on the action. `share` is its dominant share of the fleet, with its past
    use if it has a half-life, and before its weight.
    """

    pending: int
    in_flight: int
    resources: Resources
    accelerators: Mapping[str, int]
    state: str
    parent: str | None = attrs.field(default=None, eq=False)
    guaranteed: Resources | None = attrs.field(default=None, eq=False)
    borrowed: Resources | None = attrs.field(default=None, eq=False)
    borrowed_accelerators: Mapping[str, int] = attrs.field(factory=dict, eq=False)
    share: float | None = attrs.field(default=None, eq=False)
