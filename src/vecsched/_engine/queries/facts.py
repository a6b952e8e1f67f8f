"""What the compiled queries return. Times are in seconds."""

from typing import Any, NamedTuple

import attrs

from vecsched.model import Demand, Environment
from vecsched.model.results import Eviction, Reason, State


class QueueFacts(NamedTuple):
    """`counters` are those of `Stats`. `refcount` counts open runs, replicas and actions moving here."""

    pending: int
    in_flight: int
    runs: int
    refcount: int
    draining: bool
    counters: dict[str, int]


class ClusterFacts(NamedTuple):
    """`counters` are those of `Stats`."""

    in_flight: int
    pools: int
    finalizers: int
    healthy: bool
    counters: dict[str, int]


class KnownAction(NamedTuple):
    """An action that the engine has not forgotten. `data` is what was submitted with it."""

    queue: str
    data: Any
    state: State
    held: bool


class QueueHead(NamedTuple):
    """The first action of a queue that could not start, and the time since when it has been the head."""

    action: str
    since: float
    pods: int


class TenantCounts(NamedTuple):
    """What a tenant's limits count. `largest_run` is None unless `max_actions_per_run` is set."""

    runs: int
    actions: int
    largest_run: int | None


class PodSetMatch(NamedTuple):
    """How far one pod set gets on an empty cluster."""

    has_labels: bool
    has_model: bool
    pods_that_fit: int


@attrs.frozen(kw_only=True)
class Blocker:
    """The head, or the nominated action, that is in another action's way."""

    action: str
    queue: str
    demand: Demand
    shadow_time: float | None = None
    by_prediction: bool = False  # its backfill window goes by predicted runtimes
    tenant: str | None = None  # the one above both, if it reserves that tenant's quota
    short_of_quota: bool = False
    past_depth: bool = False  # the search for backfill candidates stopped before the waiting action
    last_run_place: bool = False  # the waiting action would take its place under a run cap


class MissingKind(NamedTuple):
    """A kind of work that the connected workers of some of the clusters that an action may use do not run."""

    kind: str
    clusters: list[str]
    runs_where_allowed: bool  # another connected worker does, on nodes that cannot hold the action
    runs_anywhere: bool


class PoolFacts(NamedTuple):
    """A pool's open replicas. Those that are `unusable` are on nodes that cannot take the waiting action."""

    environment: Environment
    busy: int
    replicas: int
    unusable: int


class TrackedNodes(NamedTuple):
    """A cluster's nodes, as columns. `rows` are those in the layout, and a model is an axis or -1."""

    names: list[str]
    rows: list[int]
    models: list[int]
    in_service: list[bool]


class WorkOnNode(NamedTuple):
    """An action's pods of one pod set on a node. `amounts` are their CPU, memory, disk and GPUs in all."""

    action: str
    queue: str
    state: State
    pods: int
    amounts: tuple[int, int, int, int]


class Hold(NamedTuple):
    """Room that is kept for a pending action. `kind` is `reservation` or `nomination`.

    `nodes` is empty on a cluster that is counted by totals. Work that ends by `backfill_until` may use
    the room.
    """

    kind: str
    action: str
    queue: str
    nodes: tuple[str, ...]
    binds_other_queues: bool
    backfill_until: float | None


class ReplicaFacts(NamedTuple):
    """One replica of a pool. `queue` is charged for it. `nodes` and `gpu_models` are as in a `Placement`."""

    environment: Environment
    cluster: str
    number: int
    queue: str
    nodes: tuple[str, ...]
    gpu_models: tuple[str | None, ...]
    seats_in_use: int
    closed: bool


@attrs.define(kw_only=True)
class WaitFacts:
    """Why an action waits. Fields that have a default are filled in only for the reasons that need them."""

    reason: Reason | None  # None if nothing stops it
    last_reason: Reason  # as a tick last recorded it
    is_deadlock: bool
    demand: Demand
    queue: str
    run: str | None
    attempt: int
    runs: int  # that its queue has in flight
    run_in_flight: int  # actions of its run
    run_limit: int | None  # its run's own limit on those
    now: float
    since: float
    start: float | None  # the estimate
    max_runtime: float | None
    predicted: float | None
    named_clusters: tuple[str, ...] | None  # its `clusters` option

    clusters: list[str] = attrs.Factory(list)  # those that it could use
    unhealthy_nodes: dict[str, int] = attrs.Factory(dict)  # of each healthy one of those
    # For an infeasible action whose totals fit: the queue that does not lend, or True for the nodes.
    obstacles: dict[str, str | bool] = attrs.Factory(dict)
    # The clusters on which the search for a packing gave up, each with the number of steps that it may take.
    gave_up: dict[str, int] = attrs.Factory(dict)
    # For such an action: the pods that a cluster's nodes can take, where their workers limit that.
    pod_limits: dict[str, int] = attrs.Factory(dict)

    cluster: str = ""  # the one that it is closest to fitting, which the next five fields are about
    slots: int = 0
    requested: dict[int, int] = attrs.Factory(dict)  # by axis
    available: list[int] = attrs.Factory(list)  # on nodes in service, by axis
    stopping: dict[str, list[str]] = attrs.Factory(dict)  # by queue
    fitting: list[int] = attrs.Factory(list)  # for each pod set taken alone, the pods that its nodes can take

    hides_stopping: bool = False  # some queues have been taken out of `stopping`
    blocker: Blocker | None = None
    lender: str | bool | None = (
        None  # the queue whose idle guarantee it would need, or a bool if none is known
    )
    pool: PoolFacts | None = None
    missing_kind: MissingKind | None = None
    prerequisites: list[str] = attrs.Factory(list)  # the first few that have not succeeded
    unmet_dependencies: int = 0  # or 0 if one has failed
    evicts: Eviction | None = None  # one of the evictions that it waits for
    evicted: Eviction | None = None  # what ended its last attempt
