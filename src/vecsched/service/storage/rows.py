"""What the service stores beside the engine's records. Each is a JSON body: add fields, with defaults."""

import hashlib
from collections.abc import Iterator
from typing import Annotated, Any, Generic, NamedTuple, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

T = TypeVar("T")


class Conditions(Struct, omit_defaults=True):
    """What an action was submitted to wait for.

    `after` has each prerequisite's queue. Those in `forgotten` had succeeded and left the engine, which was
    not told of them. If `not_before` was given as a duration, that is `delay`.
    """

    after: dict[str, str] = {}
    forgotten: list[str] = []
    not_before: float | None = None
    delay: float | None = None


class MemoryRetry(Struct):
    """`is_only_retry` says that no other failure is retried. `first_bytes` is the total as submitted."""

    factor: float
    is_only_retry: bool
    first_bytes: int


class AdmittedObject(Struct):
    """The Kubernetes object that an action stands for, and those of its options that cannot be updated."""

    cluster: str
    kind: str
    namespace: str
    name: str
    uid: str
    round: int
    preemptible: bool
    max_runtime: float | None


class LaunchSpec(Struct, omit_defaults=True):
    """What to run. As JSON text it is the action's `data` in the engine."""

    command: list[str] | None = None
    env: dict[str, str] | None = None
    cwd: str | None = None
    image: str | None = None
    workload: Any = None
    data: Any = None
    title: str | None = None  # of the workload
    conditions: Conditions | None = None
    owner: str | None = None
    environment: str | None = None
    index: int | None = None  # in its array
    run_limit: int | None = None  # how many of its array may be in flight
    shm_bytes: int | None = None
    retry_memory: MemoryRetry | None = None
    admitted: AdmittedObject | None = None


class _Owned(Struct):
    owner: str | None = None


decode_launch = msgspec.json.Decoder(LaunchSpec).decode
_decode_owner = msgspec.json.Decoder(_Owned).decode


def owner_in(launch: str) -> str | None:
    """Return the owner in the JSON of a `LaunchSpec`, without building the rest."""
    return _decode_owner(launch).owner


class Part(Struct, omit_defaults=True):
    """The pods of an attempt that one worker runs. `reports` is the number of its last that was taken.

    `adopted`, `marks` and `verdict` are for the next session of a cluster's worker: how far each pod's log
    was read, and the outcome, exit code and reason that were decided before the evidence was deleted.
    `unsent_bytes` is the output that its worker has yet to send, once it has ended.

    Once it has been resized, `ranks` has every pod that it ever had, `ranks_by_set` those that are charged
    now, and `placed_counts` the size that it began with. `resizes` numbers its last request for that.
    """

    worker: str
    ranks: list[int]
    reports: int = 0
    output_bytes: int = 0
    started: bool = False
    outcome: str | None = None
    adopted: bool = False
    marks: dict[int, str] = {}
    verdict: tuple[str, int | None, str | None] | None = None
    unsent_bytes: int = 0
    ranks_by_set: list[list[int]] = []
    placed_counts: list[int] = []
    resizes: int = 0


class EvictedFor(Struct):
    """The fields of the `Eviction` that stopped an attempt."""

    action: str
    queue: str
    right: str
    guarantor: str | None


class Rate(Struct, array_like=True):
    """What one pod set holds in all, and its price for an hour, which is None if its cluster has none."""

    model: str
    gpus: int
    cpu_milli: int
    memory_bytes: int
    price: float | None


class Period(Struct, array_like=True):
    """Rates that hold from a time until the next period begins, or the attempt ends."""

    since: float
    rates: list[Rate]


class Attempt(Struct):
    """One try at an action, or one replica of the environment that `action` then names.

    Until it ends, `outcome`, `exit_code` and `reason` come from its worst part.
    """

    seq: int
    number: int
    action: str
    cluster: str
    parts: list[Part]
    gpu_models: list[str | None]
    address: str  # of the first pod's node, where a gang meets at `port`
    placed_at: float
    started_at: float | None = None
    ended_at: float | None = None
    outcome: str | None = None
    exit_code: int | None = None
    reason: str | None = None
    stop_cause: str | None = None
    grace: float = 0
    port: int | None = None
    log_bytes: int = 0
    revision: int = 0
    queue: str = ""
    tenant: str = ""
    epoch: int = 0  # of the leader that placed it
    nodes: list[str] = []  # chosen for the pods of a cluster's worker
    note: str | None = None  # what its worker last said of it
    eviction: EvictedFor | None = None
    owner: str = ""
    periods: list[Period] = []
    replica: int | None = None  # its number in its pool, if it is one
    in_replica: str | None = None  # the key of the replica that it runs in
    lost_bytes: int = 0  # of output that a worker never sent, because its session ended first

    @property
    def key(self) -> str:
        return f"{self.seq}.{self.number}"

    @property
    def is_complete(self) -> bool:
        """Whether it has ended and no more of its output will come, so that it never changes again."""
        return self.ended_at is not None and not any(part.unsent_bytes for part in self.parts)


class LogChunk(NamedTuple):
    """A row of the `logs` table. `start` is the chunk's offset in the output of all of the attempt's pods."""

    seq: int
    number: int
    start: int
    pod: int
    data: bytes


class AuditEntry(NamedTuple):
    """A row of the `audit` table. `actor` is a token's name, and `fields` is JSON."""

    seq: int
    at: float
    actor: str
    verb: str
    kind: str
    name: str
    fields: str


class RunRow(Struct):
    """A run that was created by name, and is open until it is deleted."""

    name: str
    queue: str
    owner: str
    created_at: float


class EnvironmentRow(Struct):
    """A warm environment. `demand` and `launch` are those of one replica."""

    name: str
    queue: str
    owner: str
    created_at: float
    demand: dict[str, Any]
    replicas: tuple[int, int]
    concurrency: int
    idle_ttl: float
    shrink: bool
    launch: LaunchSpec
    serial: int = 0
    replicas_started: int = 0
    is_deleted: bool = False


class NodeSet(Struct):
    """Like nodes. `fault` says why they take no work."""

    names: list[str]
    resources: dict[str, Any]
    labels: dict[str, str]
    fault: str | None = None
    taints: list[str] | msgspec.UnsetType = msgspec.UNSET


class ClusterReport(Struct):
    """A cluster as its worker sees it. `groups` is None if it may not look, and `others` is by node.

    `held` is what vecsched's own pods use of the nodes that have a fault. `left` names the nodes that were
    chosen for pods which then ran elsewhere. `slots` is how many pods the nodes take, `place` where objects
    are created, and `problem` why the cluster takes no work now. `pod_room` is how many of vecsched's pods
    each node takes, and comes only from workers that report where those are bound.
    """

    groups: list[NodeSet] | None = None
    others: dict[str, dict[str, Any]] = {}
    held: dict[str, dict[str, Any]] = {}
    left: list[str] = []
    place: str = ""
    slots: Annotated[int, Meta(ge=0, le=2**31 - 1)] | None = None
    problem: str | None = None
    pod_room: dict[str, Annotated[int, Meta(ge=0, le=2**31 - 1)]] | msgspec.UnsetType = msgspec.UNSET


class _WorkerRow(Struct):
    """A worker's latest session. It keeps the `heartbeat` it began with, so no leader shortens its lease."""

    name: str
    session: str
    cluster: str
    executor: str
    resources: dict[str, Any]
    labels: dict[str, str]
    slots: int
    address: str
    heartbeat: float
    leaving: bool = False
    gone_at: float | None = None
    # An admin sets this, and it passes to the worker's next session. It is stored only while it is true.
    draining: bool | msgspec.UnsetType = msgspec.UNSET
    kinds: list[str] | msgspec.UnsetType = msgspec.UNSET


class NodeWorker(_WorkerRow, kw_only=True):
    """A worker that is one node of its cluster. Its work dies when its lease runs out."""

    # The stored row has this key, and its being null is what tells the two kinds of worker apart.
    survey: None = None
    taints: list[str] | msgspec.UnsetType = msgspec.UNSET


class ClusterWorker(_WorkerRow, kw_only=True):
    """A worker that stands for a whole cluster. Its work outlives it, and its next session adopts that."""

    report: ClusterReport = msgspec.field(name="survey")


Worker: TypeAlias = NodeWorker | ClusterWorker


def worker_from(row: dict[str, Any]) -> Worker:
    """Return the kind of worker that a stored row describes."""
    if row.get("survey") is None:
        return msgspec.convert(row, NodeWorker)
    return msgspec.convert(row, ClusterWorker)


class Token(Struct):
    name: str
    digest: str
    role: str
    tenant: str | None
    cluster: str | None
    created_at: float
    queues: list[str] | None = None
    own_only: bool = False

    @property
    def is_scoped(self) -> bool:
        """Whether it sees only some queues."""
        return self.tenant is not None or self.queues is not None


class TrackedRows(Generic[T]):
    """Rows by name, which note what the next commit must write."""

    def __init__(self, rows: dict[str, T]) -> None:
        self._rows = rows
        self._changed: set[str] = set()

    def __iter__(self) -> Iterator[T]:
        return iter(self._rows.values())

    def get(self, name: str) -> T | None:
        return self._rows.get(name)

    def put(self, name: str, row: T | None) -> None:
        """Add or replace a row or, with None, remove it."""
        if row is None:
            self._rows.pop(name, None)
        else:
            self._rows[name] = row
        self._changed.add(name)

    def take_changes(self) -> dict[str, T | None]:
        changed, self._changed = self._changed, set()
        return {name: self._rows.get(name) for name in changed}


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def short_digest(text: str) -> str:
    """Return 16 hex digits. The names of running Kubernetes objects depend on it, so it must not change."""
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
