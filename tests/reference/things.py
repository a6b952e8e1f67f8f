"""Actions, queues, clusters, workers, pools and leases."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from reference.hardware import Hardware
from vecsched.model import Demand, Environment, Queue, Resources, Retry, Tenant

IN_FLIGHT = ("assigned", "running", "stopping")
NOTHING = Demand()


class Request(NamedTuple):
    """The arguments of a submit that a repeat must match."""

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


@dataclass(eq=False)
class Action:
    id: str
    number: int  # Its place in the order of submission.
    request: Request
    data: object
    demand: Demand
    queue: str
    parent: "Action | None"
    prediction: float | None
    expectation: float | None
    submitted_at: float
    waits_from: float
    state: str = "pending"
    seen: bool = False
    in_backoff: bool = False
    attempt: int = 1
    retries: int = 0
    losses: int = 0
    # The rest is of the attempt in flight, or of the last one.
    cluster: str | None = None
    worker: str | None = None
    charged: Demand = NOTHING
    models: tuple = ()
    pool: "Pool | None" = None
    brought: "Replicas | None" = None
    placed_at: float | None = None
    started: bool = False
    cause: str | None = None
    stop_sent: bool = False
    was_head: "Head | None" = None
    next_demand: Demand | None = None
    next_queue: str | None = None

    @property
    def run(self):
        return self.request.run

    @property
    def run_key(self):
        """An action without `run` is a run of its own."""
        return self if self.run is None else self.run

    def expected_end(self, now, predicted):
        if predicted and self.expectation is not None and self.placed_at + self.expectation > now:
            return self.placed_at + self.expectation
        limit = self.request.max_runtime
        return None if limit is None else max(now, self.placed_at + limit)


@dataclass
class Head:
    """What a queue remembers of its head between ticks."""

    action: Action
    since: float
    held: "Site | None" = None
    first_shadow: float | None = None


@dataclass(eq=False)
class Line:
    """A queue, with the state that setting it again leaves alone."""

    queue: Queue
    draining: bool = False
    head: Head | None = None
    runs: dict = field(default_factory=dict)  # The runs in flight, with how many placements each has had.
    open_runs: set = field(default_factory=set)
    warm_first: bool = False

    def overdue_at(self):
        after = self.queue.hold_after
        if after == "auto":
            after = None if self.queue.policy == "greedy_capacity" else 3600
        return None if self.head is None or after is None else self.head.since + after


@dataclass(eq=False)
class Account:
    """A tenant, and its bucket of submits as it last was. None is full."""

    tenant: Tenant
    tokens: Fraction | None = None
    counted_at: float = 0


@dataclass(eq=False)
class Site:
    """A cluster, with the state that setting it again leaves alone."""

    name: str
    hardware: Hardware
    healthy: bool = True
    external: Resources | None = None
    sick: set = field(default_factory=set)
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
    site: Site
    size: int = 0
    idle_since: float | None = None


@dataclass(eq=False)
class Replicas:
    """What one placement brought to a pool."""

    pool: Pool
    queue: str
    cluster: str
    charged: Demand
    models: tuple
    brought_by: Action


@dataclass(eq=False)
class Claim:
    """The room being freed for a head. `awaited` is each attempt that was stopping there."""

    action: Action
    queue: str
    cluster: str
    charged: Demand
    models: tuple
    awaited: list


@dataclass(eq=False)
class Lease:
    action: Action
    attempt: int
    cluster: str
    worker: str | None
    handed_out: bool = False
