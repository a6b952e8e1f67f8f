"""The records that the model keeps: actions, queues, tenants, clusters, workers, pools and finalizers."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from reference.hardware import Hardware
from vecsched.model import Demand, Environment, Queue, Resources, Retry, Tenant

IN_FLIGHT = ("assigned", "running", "stopping")
NOTHING = Demand()


class SubmitOptions(NamedTuple):
    """The arguments of a submit. A repeated submit must match all of them."""

    demand: Demand
    queue: str = "default"
    run: str | None = None
    parent: str | None = None
    task: str | None = None
    environment: Environment | None = None
    clusters: tuple | None = None
    prefer: tuple | None = None
    max_runtime: float | None = None
    max_queued_time: float | None = None
    deadline: float | None = None
    retry: Retry | None = None
    finalize: bool = False
    preemptible: bool = False
    priority: int = 0
    expected_runtime: float | None = None
    after: tuple | None = None
    not_before: float | None = None
    hold: bool = False


@dataclass(eq=False)
class Action:
    id: str
    number: int  # Its place in the order of submission.
    options: SubmitOptions
    data: object
    demand: Demand
    queue: str
    parent: "Action | None"
    prediction: float | None
    expectation: float | None
    submitted_at: float
    waits_from: float
    typical: float | None
    age: int  # Its place among the actions of all queues.
    prerequisites: list
    priority: int
    held: bool
    kind: str
    rank: float = 0
    rank_is_deadline: bool = False
    deferred: str | None = None  # Why it is not eligible.
    was_eligible: bool = False
    deferred_for: float = 0  # Until it first became eligible.
    state: str = "pending"
    seen: bool = False  # Whether a tick has looked at it since it became pending.
    in_backoff: bool = False
    attempt: int = 1
    retries: int = 0
    losses: int = 0
    # The remaining fields describe the attempt in flight, or else the last one.
    cluster: str | None = None
    worker: str | None = None
    charged: Demand = NOTHING
    models: tuple = ()
    pool: "Pool | None" = None
    replica: "Replica | None" = None
    brought: list | None = None  # The replicas that its placement added.
    placed_at: float | None = None
    started: bool = False
    cause: str | None = None
    stop_sent: bool = False
    stop_order: int = 0
    eviction: tuple | None = None  # For which action, by what right, and by whose guarantee.
    was_head: "HeadState | None" = None
    placed_demand: Demand | None = None  # Set once it has been resized.
    next_demand: Demand | None = None
    next_queue: str | None = None

    @property
    def place(self):
        """Its place in its queue, the lowest first. Times are compared in whole microseconds."""
        return -self.priority, round(self.rank * 1e6), self.number

    @property
    def run(self):
        return self.options.run

    @property
    def run_key(self):
        """What identifies the action's run. An action without `run` is a run of its own."""
        return self if self.run is None else self.run

    def due_end(self, now, predicted):
        """Return when an action in flight should end, or should have ended, or None if nothing says so."""
        if predicted and self.expectation is not None and self.placed_at + self.expectation > now:
            return self.placed_at + self.expectation
        limit = self.options.max_runtime
        return None if limit is None else self.placed_at + limit


class PastUse(NamedTuple):
    """The average of a share up to the time `since`, and what the share has been from then on."""

    average: float = 0
    share: float = 0
    since: float | None = None


@dataclass(eq=False)
class HeadState:
    """What a queue remembers of a head between ticks."""

    action: Action
    since: float
    reserved_cluster: "ClusterState | None" = None
    first_shadow: float | None = None


@dataclass(eq=False)
class QueueState:
    """A queue's configuration, and the state that survives when `set_queue` replaces it."""

    queue: Queue
    draining: bool = False
    head: HeadState | None = None
    later_heads: list = field(default_factory=list)
    past: PastUse = field(default_factory=PastUse)
    runs: dict = field(default_factory=dict)  # The runs in flight, with how many placements each has had.
    open_runs: set = field(default_factory=set)
    run_limits: dict = field(default_factory=dict)
    warm_first: bool = False

    def hold_after(self):
        if self.queue.hold_after == "auto":
            return None if self.queue.policy == "greedy_capacity" else 3600
        return self.queue.hold_after

    def overdue_at(self, head):
        return None if head is None or self.hold_after() is None else head.since + self.hold_after()

    def is_overdue(self, head, now):
        return self.overdue_at(head) is not None and self.overdue_at(head) <= now


@dataclass(eq=False)
class TenantState:
    """A tenant's configuration, and the token bucket that enforces its `submit_rate`.

    `tokens` is what the bucket contained at `counted_at`. None stands for a full bucket.
    """

    tenant: Tenant
    tokens: Fraction | None = None
    counted_at: float = 0
    past: PastUse = field(default_factory=PastUse)


@dataclass(eq=False)
class ClusterState:
    """A cluster's hardware, and the state that survives when `set_cluster` replaces it."""

    name: str
    hardware: Hardware
    healthy: bool = True
    external: Resources | None = None
    unhealthy_nodes: set = field(default_factory=set)
    node_external: dict = field(default_factory=dict)


@dataclass
class Worker:
    cluster: str
    slots: int
    node: str | None = None
    connected: bool = True


@dataclass(eq=False)
class Pool:
    environment: Environment
    cluster: ClusterState
    idle_since: float | None = None


@dataclass(eq=False)
class Replica:
    """One replica of a pool, and the queue that is charged for it."""

    pool: Pool
    number: int
    queue: str
    cluster: str
    charged: Demand
    models: tuple
    brought_by: Action
    idle_since: float
    closed: bool = False


@dataclass(eq=False)
class Nomination:
    """The capacity that is kept for an action, the nominee, while its victims stop.

    `awaited` lists each action, with its attempt, that was stopping at the nomination.
    """

    action: Action
    queue: str
    cluster: str
    charged: Demand
    models: tuple
    awaited: list


@dataclass(eq=False)
class Finalizer:
    """The clean-up of one ended attempt. It takes a worker slot once it has been handed out."""

    action: Action
    attempt: int
    cluster: str
    worker: str | None
    handed_out: bool = False
