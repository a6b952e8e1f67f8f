"""The messages between the service and a worker, as the JSON objects that they are on the wire.

A worker makes these calls, all under `/v1/workers/NAME`:

1. `PUT` sends a `Join` and gets `Joined`, which begins a session.
2. `POST .../heartbeat` sends a `Heartbeat` and gets a `HeartbeatReply`, which renews the worker's lease and
   says how its assignments have changed.
3. `POST .../reports` sends `Reports` about those assignments and gets `Taken` once they are committed.
   Output goes by the same call, in requests of its own, so that no report waits behind it.
4. `POST .../resizes`, from a cluster worker, sends a `Resize` and gets `Resized` once that is committed.

`Link` adds to each request the highest `epoch` that the worker has seen. An older worker must work with a
newer service, so keys may be added here but never renamed. On the wire an assignment is called an order, and
a cluster report a survey.

These types are dicts, since a worker runs without the service's libraries and executors from other packages
index what they are given. The service validates requests with structs that have the same keys.
"""

from collections.abc import Sequence
from typing import Any, Final, Literal, NotRequired, TypeAlias, TypedDict

from vecsched.worker.admission_protocol import AssignedObject

# A gang takes the most severe outcome among its pods, which is the latest in this list. When a node is lost,
# the pods on other nodes often fail first, and the loss is still the cause.
OUTCOME_SEVERITY: Final = ("succeeded", "stopped", "failed", "lost")

# The most output that may come with other reports, and not wait for its turn at the service.
OUTPUT_BYTES_WITH_REPORTS: Final = 2**16

# `leaving` asks for no more work. `gone` ends the session, and from a node worker says that nothing runs.
WorkerState: TypeAlias = Literal["up", "leaving", "gone"]


class StopRequest(TypedDict):
    """Asks for an assignment's pods to be dead within `grace` seconds."""

    cause: str
    grace: float


class Assignment(TypedDict):
    """One worker's part of an attempt. `key` names it in every later message.

    A gang's pods meet at `address` and `port`. The worker of the first pod is given no port, and picks one.
    `shm_bytes` is the size of /dev/shm in a container that runs `image`.
    """

    key: str
    action: str
    attempt: int
    command: list[str] | None
    env: dict[str, str]
    cwd: str | None
    image: str | None
    workload: Any
    pod_count: int
    address: str
    port: int | None
    grace: float
    stop: StopRequest | None
    shm_bytes: NotRequired[int]


class AssignedPod(TypedDict):
    """One pod on a node. `rank` is its number among all of the attempt's pods.

    A pod with an image also has its container's limits, in which 0 means no limit.
    """

    rank: int
    pod_set: str | None
    gpus: int
    cpu_milli: NotRequired[int]
    memory_bytes: NotRequired[int]


class Replica(TypedDict):
    """Says which replica of which warm environment an assignment is."""

    environment: str
    number: int


class NodeAssignment(Assignment):
    """What a node worker is given: the pods that were placed on its machine.

    With `replica`, its one pod is a replica of a warm environment. That needs no command, takes no slot, and
    lasts until it is stopped or its command fails. With `in_replica`, its one pod is an action that runs in
    the replica whose assignment has that key, with the replica's GPUs and image. The two may come in one
    reply, in either order. A replica's actions are reported to have ended before the replica is.
    """

    pods: list[AssignedPod]
    replica: NotRequired[Replica]
    in_replica: NotRequired[str]


class AssignedPodSet(TypedDict):
    """Identical pods. A node has the chosen GPU `model` if it matches any one of `model_selectors`."""

    name: str | None
    count: int
    resources: dict[str, Any]
    selector: dict[str, str]
    model: str | None
    model_selectors: list[dict[str, str]]
    tolerates: NotRequired[list[str]]


class ClusterAssignment(Assignment):
    """What a cluster worker is given: the whole attempt, and what it needs to resume after a restart.

    `epoch` and `stamp` make the name of the attempt's object unique. `nodes` has a node for each pod, or is
    empty if the cluster's own scheduler chooses. `adopted` says that an earlier session had the assignment.
    That session left `started`, the log position of each pod in `marks` (by rank, as text), and in `verdict`
    the outcome, exit code and reason, if it had decided them. `namespaces` are those of this cluster that the
    queue lets a manifest run in, and is left out if there are none. With `admitted` there is nothing to
    create: the worker releases an object that exists.

    Pods are ranked from 0, pod set after pod set. Once the attempt has been resized, `pod_count` and each
    set's `count` are its present size, and `ranks` and `nodes` are as in the last `Resized`.

    With `replica`, the workload is a replica of a warm environment, such as a RayCluster. With `in_replica`,
    it is an action that uses the replica with that key, and its own pod is not charged.
    """

    epoch: int
    stamp: str
    pod_sets: list[AssignedPodSet]
    nodes: list[str]
    cluster_labels: dict[str, str]
    adopted: bool
    started: bool
    marks: dict[str, str]
    verdict: tuple[str, int | None, str | None] | None
    ranks: NotRequired[list[list[int]]]
    namespaces: NotRequired[list[str]]
    replica: NotRequired[Replica]
    in_replica: NotRequired[str]
    admitted: NotRequired[AssignedObject]


class NodeSet(TypedDict):
    """Nodes with the same resources, labels and taints. `fault` says why they take no work."""

    names: list[str]
    resources: dict[str, Any]
    labels: dict[str, str]
    fault: str | None
    taints: NotRequired[list[str]]


class ClusterReport(TypedDict, total=False):
    """A cluster as its worker sees it. The first five keys are left out if it may not read the nodes."""

    groups: list[NodeSet]
    # By node: what the pods that vecsched did not place there use.
    others: dict[str, dict[str, Any]]
    # By node: what vecsched's own pods use of the nodes that have a fault.
    held: dict[str, dict[str, Any]]
    # How many pods the nodes can take, less those beyond the first of each attempt in flight.
    slots: int
    # By node: how many of vecsched's pods it takes beside those of others. A worker that sends this also
    # reports where its pods are `bound`, so the service tracks the nodes whatever the `placement`.
    pod_room: dict[str, int]
    # The nodes that were chosen for pods which then ran elsewhere.
    left: list[str]
    # Where the worker creates objects: the namespace and its uid.
    place: str
    # Why the cluster takes no work now.
    problem: str | None


class Report(TypedDict, total=False):
    """One event in an assignment. `key`, `number` and `event` are always there, and the rest depend on it."""

    key: str
    # Counts the reports on one assignment from 1, so that the service can ignore a repeat.
    number: int
    # `started`, `note`, `ending`, or the outcome once nothing runs any more. An earlier release sends
    # `output` too, with the fields of an `Output`. `bound` says that the cluster's own scheduler has put the
    # pod of rank `pod` on `node`.
    event: str
    port: int | None
    pod: int
    node: str
    text: str
    # With an outcome: how many bytes the assignment wrote in all. Those that have not been sent will follow.
    offset: int
    mark: str
    outcome: str
    exit_code: int | None
    reason: str | None


class Output(TypedDict):
    """Some of what a pod wrote. `offset` is how many bytes all of the assignment's pods wrote before it.

    `mark` is the pod's position after this text, which a cluster worker's next session gets back.
    """

    key: str
    pod: int
    offset: int
    text: str
    mark: NotRequired[str]


class Join(TypedDict):
    """Asks to begin a session. A worker that sends a `survey` is a cluster worker.

    `kinds` are the kinds of work that it runs (see `vecsched.worker.kinds`). Without them it runs all.
    """

    session: str
    cluster: str
    executor: str
    resources: dict[str, Any]
    labels: dict[str, str]
    slots: int
    address: str
    taints: NotRequired[list[str]]
    kinds: NotRequired[list[str]]
    survey: NotRequired[ClusterReport]


class Joined(TypedDict):
    """`heartbeat` is in seconds. `shard` identifies the service's database."""

    epoch: int
    heartbeat: float
    shard: str


class Heartbeat(TypedDict):
    """`cursor` is from the last reply. With `wait`, the reply is held until an assignment changes."""

    session: str
    cursor: str | None
    wait: bool


class HeartbeatReply(TypedDict):
    """The worker's lease is renewed for `lease` seconds from when it sent the request.

    If `whole` is true, `orders` has all of its open assignments, and any other has closed. Otherwise `orders`
    has those that changed since the cursor, and `closed` has the keys of those that closed.
    """

    epoch: int
    lease: float
    cursor: str | None
    whole: bool
    orders: Sequence[Assignment]
    closed: list[str]


class Reports(TypedDict):
    """A cluster worker adds a `survey` when its cluster has changed."""

    session: str
    reports: list[Report]
    state: WorkerState
    output: NotRequired[list[Output]]
    survey: NotRequired[ClusterReport]


class Taken(TypedDict):
    """Says that the reports have been committed."""

    epoch: int


class Resize(TypedDict):
    """Asks that the assignment `key` be charged for `counts` pods of each pod set, in the assignment's order.

    `finished` has the ranks of pods that have ended for good, which `counts` does not include. They are given
    back first, and any that already were are ignored. A set that still has too many pods then gives back its
    highest ranks. Giving back always succeeds. Growth is granted for all sets or for none.

    `number` grows with each request of a session, so that one which arrives late changes nothing.
    """

    session: str
    key: str
    number: int
    counts: list[int]
    finished: list[int]


class Resized(TypedDict):
    """The size of an attempt after a `Resize`. `granted` says that it is the size that was asked for.

    `ranks` has, for each pod set, the ranks of the pods that are now charged, in rising order. A pod keeps
    its rank, and a new pod gets one that the attempt has never had. `nodes` is indexed by rank, with "" for a
    pod that was given back, and is empty if the cluster's own scheduler chooses. An attempt that has ended
    has no pod sets here.
    """

    epoch: int
    granted: bool
    ranks: list[list[int]]
    nodes: list[str]
