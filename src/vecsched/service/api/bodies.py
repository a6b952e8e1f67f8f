"""What requests may carry. A field that is not here is refused."""

import functools
import re
from typing import Annotated, Any, Final, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from vecsched.model.errors import InvalidInput, unknown_key
from vecsched.service.storage.rows import ClusterReport
from vecsched.service.workers.reports import Count, Output, Report, Text
from vecsched.worker.protocol import WorkerState

T = TypeVar("T")

MAX_BATCH: Final = 50_000
MAX_AMONG: Final = 1000

Quantity: TypeAlias = int | float | str | None
Fields: TypeAlias = dict[str, Any]

_UNKNOWN: Final = re.compile(r"Object contains unknown field `(.*?)`(?: - at `\$(.*)`)?", re.DOTALL)


class Body(Struct, forbid_unknown_fields=True):
    pass


class DemandBody(Body):
    """Like pods, with the resources of each; or `pod_sets`, as in a fleet file. All share one `within`."""

    pods: int | None = None
    cpu: Quantity = None
    memory: Quantity = None
    disk: Quantity = None
    gpu: Quantity = None
    custom: dict[str, Any] | None = None
    pod_sets: list[dict[str, Any]] | None = None
    within: str | None = None


class Runnable(Body):
    """A `command` with its demand, or a `workload`. `shm` is the size of a container's /dev/shm."""

    demand: DemandBody | None = None
    command: list[str] | None = None
    env: dict[str, str] | None = None
    cwd: str | None = None
    image: str | None = None
    workload: dict[str, Any] | list[Any] | None = None
    shm: Quantity = None


class Submit(Runnable):
    """The arguments of `Scheduler.submit`, and what to run.

    Without a `queue` it is that of the `environment` or the `run`, or else `default`. `retry_memory`
    multiplies the memory after each out-of-memory kill.
    """

    id: str | None = None
    queue: str | None = None
    run: str | None = None
    parent: str | None = None
    task: str | None = None
    clusters: list[str] | None = None
    prefer: list[str] | None = None
    max_runtime: Quantity = None
    max_queued_time: Quantity = None
    deadline: Quantity = None
    retry: int | dict[str, Any] | None = None
    preemptible: bool = False
    finalize: bool = False
    data: Any = None
    priority: int = 0
    expected_runtime: Quantity = None
    after: list[str] | None = None
    not_before: Annotated[
        Quantity, Meta(description="Seconds since 1970, a date with its zone, or a duration such as 90m.")
    ] = None
    hold: bool = False
    environment: str | None = None
    retry_memory: float | None = None


class SubmitArray(Submit, kw_only=True):
    """`array` lists the indexes, as in 0-99, 1,3,5 or 0-15:4. With %10 at its end, ten run at once."""

    array: Annotated[str, Meta(max_length=100_000)]


class NewRun(Body):
    name: str
    queue: str | None = None


class NewEnvironment(Runnable, kw_only=True):
    """The demand and what to run are one replica's. `replicas` is a count, or the least and the most."""

    name: str
    queue: str | None = None
    replicas: int | tuple[int, int] = 1
    concurrency: int = 1
    idle_ttl: float | str = 300
    shrink: bool = True


class Batch(Body):
    actions: Annotated[list[Submit], Meta(max_length=MAX_BATCH)]


class ActionUpdate(Body):
    """The fields of an action that are to change. The resources are for each pod."""

    priority: int | None = None
    queue: str | None = None
    cpu: Quantity = None
    memory: Quantity = None
    gpu: Quantity = None


class Selectors(Body):
    """What actions are selected by. A `tenant` stands for the queues of its whole subtree.

    `cluster` and `worker` match any attempt, `ended_since` is a duration before now, and `search` is any part
    of an id or a command.
    """

    run: str | None = None
    queue: str | None = None
    owner: str | None = None
    state: str | None = None
    tenant: str | None = None
    cluster: str | None = None
    worker: str | None = None
    ended_since: str | None = None
    search: str | None = None


class Selection(Selectors):
    """The actions that a change is for: `ids`, or those that match all of the selectors that are given.

    To go on with a change by selectors, give its answer's `next` as `after`. With `among`, the selectors
    choose only from those ids, such as the ones that a dry run gave.
    """

    ids: Annotated[list[str], Meta(max_length=MAX_BATCH)] | None = None
    among: Annotated[list[str], Meta(max_length=MAX_AMONG)] | None = None
    dry_run: bool = False
    after: Annotated[str, Meta(pattern="^[0-9]{1,18}-[0-9]{1,18}$")] | None = None


class WhatIf(Body):
    """`queue` has a name, and the fields that are to differ."""

    queue: dict[str, Any]
    hours: Annotated[float, Meta(gt=0, le=24 * 366)] = 24


class NewToken(Body):
    """With a `secret`, it is a token of another shard, and `queues` may be empty: they are all elsewhere."""

    name: str
    role: str
    tenant: str | None = None
    cluster: str | None = None
    queues: Annotated[list[str], Meta(max_length=1000)] | None = None
    own_only: bool = False
    secret: str | None = None


class WorkerUpdate(Body):
    draining: bool


class FromWorker(Body):
    """`epoch` is the highest that the worker has seen."""

    session: Text
    epoch: Count


class Join(FromWorker):
    """With a `survey` the worker stands for its whole cluster, and adopts the work in flight there."""

    cluster: str
    executor: Text
    resources: dict[str, Any]
    labels: dict[str, str]
    slots: Annotated[int, Meta(ge=1, le=1_000_000)]
    address: Text
    taints: list[str] = []
    kinds: Annotated[list[Text], Meta(max_length=1000)] | None = None
    survey: ClusterReport | None = None


class Heartbeat(FromWorker):
    """With `wait`, the answer is held until there is news, for a heartbeat at most."""

    cursor: Text | None = None
    wait: bool = True


class Reports(FromWorker):
    """`gone` says that none of the worker's work is running any more, unless it stands for a cluster."""

    reports: list[Report]
    state: WorkerState = "up"
    output: list[Output] = []
    survey: ClusterReport | None = None


class Resize(FromWorker):
    """`counts` has the pods wanted of each pod set, and `finished` the ranks of pods that ended for good."""

    key: Text
    number: Count
    counts: list[Count]
    finished: list[Count] = []


class ObjectReference(Body):
    kind: Annotated[str, Meta(pattern=r"^[-a-z0-9.]{1,253}/[A-Za-z0-9]{1,63}\Z")]
    namespace: Annotated[str, Meta(pattern=r"^[-a-z0-9]{1,63}\Z")]
    name: Annotated[str, Meta(pattern=r"^[-a-z0-9.]{1,253}\Z")]
    uid: Annotated[str, Meta(pattern=r"^[-A-Za-z0-9]{1,64}\Z")]
    round: Annotated[int, Meta(ge=1, le=10**9)] = 1


class Submission(Body):
    """What a Kubernetes object asks for. `demand` is as in a fleet file, and the times are seconds."""

    object: ObjectReference
    queue: Text
    demand: dict[str, Any]
    priority: int = 0
    preemptible: bool = False
    max_runtime: float | None = None
    expected_runtime: float | None = None


class Admissions(FromWorker):
    """The objects to submit or update, and the ids of the actions to cancel, to check and to explain.

    With `unfinished`, the answer covers all unfinished actions that were admitted from the worker's cluster.
    """

    submit: Annotated[list[Submission], Meta(max_length=1000)] = []
    withdraw: Annotated[list[Text], Meta(max_length=1000)] = []
    check: Annotated[list[Text], Meta(max_length=1000)] = []
    explain: Annotated[list[Text], Meta(max_length=100)] = []
    unfinished: bool = False


def decode(data: bytes, kind: type[T]) -> T:
    try:
        return _decoder(kind).decode(data)  # type: ignore[arg-type,no-any-return]
    except msgspec.ValidationError as error:
        if unknown := _UNKNOWN.fullmatch(str(error)):
            place = f"{unknown[2].lstrip('.')}: " if unknown[2] else ""
            raise InvalidInput(
                f"{place}{unknown_key(unknown[1], _fields(kind, unknown[2]), 'field')}"
            ) from None
        cause = str(error)[:300].replace("`$.", "`")
        raise InvalidInput(f"{cause}. /v1/openapi.json describes the fields.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"the body cannot be read ({error}). Send JSON, as UTF-8.") from None
    except RecursionError:
        raise InvalidInput("the body is nested too deeply. Flatten it.") from None


@functools.cache
def _decoder(kind: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def _fields(kind: Any, path: str | None) -> tuple[str, ...]:
    last = re.findall(r"[a-z]+", path or "")[-1:]
    inner: dict[str, Any] = {"actions": Submit, "demand": DemandBody, "reports": Report, "output": Output}
    inner |= {"submit": Submission, "object": ObjectReference}
    fields: tuple[str, ...] = (inner[last[0]] if last else kind).__struct_fields__
    return fields
