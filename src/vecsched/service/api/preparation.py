"""The checks of a submit that need no engine, and so take none of the leader's time."""

import secrets
from collections.abc import Iterable
from typing import Any, Final, NamedTuple

from vecsched._yaml import Document, Given
from vecsched.config import from_plain
from vecsched.demand._files import workloads_among
from vecsched.demand._memory import can_scale_memory
from vecsched.model import Demand, InvalidInput, Resources, Retry, Workload
from vecsched.model.errors import inside, invalid, quote
from vecsched.model.names import parse_name
from vecsched.model.quantities import parse_bytes, parse_number
from vecsched.service.api import conditions
from vecsched.service.api.bodies import DemandBody, Runnable, Submit
from vecsched.service.api.conditions import Requested
from vecsched.service.storage.rows import Conditions, LaunchSpec, MemoryRetry, to_json
from vecsched.service.workers.routing import kind_of

MAX_LAUNCH_BYTES: Final = 2**20
MAX_DATA_DEPTH: Final = 64
_ONE_POD: Final = Demand.pods(1)
_LARGEST_UNCHARGED: Final = Resources(cpu=1, memory="2Gi", disk="2Gi")
_NOTHING_TO_RUN: Final = 'there is nothing to run. Give a command, such as ["echo", "hello"], or a workload.'
# For `retry_memory` without `retry`. Growth usually ends sooner, at the size of a node.
_MEMORY_RETRIES: Final = Retry(10)


class Prepared(NamedTuple):
    """`launch` is the JSON of a `LaunchSpec`. `kind` is None for a bare command, and ignores environments."""

    id: str
    demand: Demand | Workload
    retry: Retry | None
    launch: str
    kind: str | None
    body: Submit
    requested: Requested | None
    run_limit: int | None
    resolved: Conditions | None = None


def prepare(body: Submit, owner: str, index: int | None = None, run_limit: int | None = None) -> Prepared:
    """`index` and `run_limit` are for an action of an array."""
    id = secrets.token_hex(6) if body.id is None else body.id
    if body.environment is not None:
        _check_in_environment(body)
    if body.workload is None and body.image is None and not body.command:
        raise InvalidInput(_NOTHING_TO_RUN)
    demand, launch = what_to_run(body, in_environment=body.environment is not None)
    launch.owner, launch.environment, launch.data = owner, body.environment, body.data
    launch.index, launch.run_limit = index, run_limit
    if body.data is not None:
        _check_depth(body.data, "data")
    retry = None if body.retry is None else _retry(body.retry)
    if body.retry_memory is not None:
        launch.retry_memory = _memory_retry(body, pods_of(demand), retry)
        retry = retry or _MEMORY_RETRIES
    return Prepared(
        id, demand, retry, encoded(launch), kind_of(launch), body, conditions.requested_in(body), run_limit
    )


def prepare_all(bodies: Iterable[Submit], owner: str) -> list[Prepared]:
    items: list[Prepared] = []
    try:
        items.extend(prepare(body, owner) for body in bodies)
    except InvalidInput as error:
        raise InvalidInput(f"item {len(items)} of the batch: {error}") from None
    return items


def what_to_run(body: Runnable, *, in_environment: bool = False) -> tuple[Demand | Workload, LaunchSpec]:
    """Check the demand and the command or workload of an action, or of an environment's replica."""
    demand: Demand | Workload
    launch = LaunchSpec(body.command, body.env or None, body.cwd, body.image, body.workload)
    if body.workload is None:
        _check_command(body)
        demand = _ONE_POD if body.demand is None else _demand(body.demand)
    else:
        demand = _workload(body, in_environment)
        launch.title = f"{demand.kind} {demand.name or ''}".strip()
    if in_environment:
        _check_uncharged(pods_of(demand))
    elif not pods_of(demand).pod_count:
        raise InvalidInput("the demand has no pods, so nothing would run. Ask for at least one.")
    if body.shm is not None:
        if body.image is None:
            raise invalid("shm sizes a container's /dev/shm. Give an image, or leave it out.", "shm")
        with inside("shm"):
            launch.shm_bytes = parse_bytes(body.shm, "shm")
        if not launch.shm_bytes:
            raise invalid("shm is 0. Give a size, such as 8Gi, or leave it out.", "shm")
    return demand, launch


def pods_of(demand: Demand | Workload) -> Demand:
    return demand.demand if isinstance(demand, Workload) else demand


def encoded(launch: LaunchSpec) -> str:
    if len((text := to_json(launch)).encode()) > MAX_LAUNCH_BYTES:
        raise InvalidInput("the command, env, workload and data are above the limit of 1 MiB. Shorten them.")
    return text


def _check_in_environment(body: Submit) -> None:
    parse_name(body.environment, "environment")
    has_demand = body.demand is not None and _demand(body.demand) != _ONE_POD
    for name in ("demand", "shm", "retry_memory"):
        if has_demand if name == "demand" else getattr(body, name) is not None:
            what = "its own resources" if name == "demand" else name
            raise invalid(
                f"an action in an environment uses its replica's resources. Leave out {what}.", name
            )


def check_for_replica(body: Submit, replica: LaunchSpec) -> None:
    """Refuse what an action may have only if its replica is a manifest, where it gets a pod of its own."""
    for name in ("image", "workload") if replica.workload is None else ():
        if getattr(body, name) is not None:
            raise invalid(
                f"environment {quote(body.environment)} was not created from a manifest, so its actions are "
                f"commands that run inside a replica. Leave out {name}.",
                name,
            )


def _check_uncharged(demand: Demand) -> None:
    """No quota counts the pod of an action in an environment, so it must be small."""
    total = demand.total
    is_small = all(
        (getattr(total, name) or 0) <= (getattr(_LARGEST_UNCHARGED, name) or 0)
        for name in ("cpu_milli", "memory_bytes", "disk_bytes", "gpus")
    )
    if demand.pod_count > 1 or any(total.custom.values()) or not is_small:
        raise invalid(
            f"this workload asks for {demand}, and an action in an environment may have only one pod, of at "
            f"most {_LARGEST_UNCHARGED}. Ask for less, or submit it without the environment.",
            "workload",
        )


def _memory_retry(body: Submit, demand: Demand, retry: Retry | None) -> MemoryRetry:
    with inside("retry_memory"):
        factor = parse_number(body.retry_memory, "retry_memory", 0, 1000)
        if factor <= 1:
            raise InvalidInput(f"retry_memory is {factor:g}, which adds no memory. Give a factor above 1.")
        if body.workload is not None and not can_scale_memory(body.workload):
            raise InvalidInput("retry_memory is for a command, a Job or a Pod. Leave it out.")
        if not demand.total.memory_bytes:
            raise InvalidInput("retry_memory multiplies the memory that is asked for. Ask for some.")
        if retry is not None and not retry.count:
            raise InvalidInput("retry_memory needs a retry, and none is allowed. Allow one or more.")
    return MemoryRetry(factor, retry is None, demand.total.memory_bytes)


def _demand(body: DemandBody) -> Demand:
    try:
        if body.pod_sets is None:
            pods = 1 if body.pods is None else body.pods
            demand = Demand.pods(
                pods, cpu=body.cpu, memory=body.memory, disk=body.disk, gpu=body.gpu, custom=body.custom
            )
            return demand if body.within is None else Demand(*demand.pod_sets, within=body.within)
        if body != DemandBody(pod_sets=body.pod_sets, within=body.within):
            raise InvalidInput("pod_sets stands alone. Move the other fields into a pod set.")
        return from_plain(Demand, {"pod_sets": body.pod_sets, "within": body.within})
    except InvalidInput as error:
        raise InvalidInput(f"demand: {error}") from None


def _retry(given: int | dict[str, Any]) -> Retry:
    with inside(owner="retry"):
        return Retry(given) if isinstance(given, int) else from_plain(Retry, given)


def _check_command(body: Runnable) -> None:
    if body.image is not None:
        parse_name(body.image, "image")
    elif body.command and not body.command[0]:
        raise InvalidInput(_NOTHING_TO_RUN)
    texts = body.command or []
    if body.env or body.cwd:
        for name in body.env or ():
            if not name or "=" in name:
                raise InvalidInput(f'env: {quote(name)} is not the name of a variable. Leave out any "=".')
        texts = [*texts, body.cwd or "", *(text for pair in (body.env or {}).items() for text in pair)]
    if "\0" in "".join(texts):
        raise InvalidInput(
            "the command, env or cwd holds a NUL character, which no program can take. Remove it."
        )


def _workload(body: Runnable, in_environment: bool) -> Workload:
    for name in ("demand", "command", "env", "cwd", "image"):
        if getattr(body, name) is not None:
            raise InvalidInput(f"a workload has its own {name}. Give one or the other.")
    _check_depth(body.workload, "workload")
    documents: list[Document] = [Given(body.workload, "workload")]
    first, *others = workloads_among(documents, "workload", in_environment=in_environment)
    if others:
        raise InvalidInput(f"there are {len(others) + 1:,} workloads here. Submit each on its own.")
    if first.environment is not None:
        raise InvalidInput(
            "this workload needs a warm pool, which no executor runs. Make the task not reusable."
        )
    return first


def _check_depth(value: object, what: str) -> None:
    """What is stored must be readable later, wherever the stack then stands."""
    level = [value]
    for _ in range(MAX_DATA_DEPTH + 1):
        inner = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [item for items in inner for item in items]):
            return
    raise InvalidInput(f"{what} is nested deeper than the limit of {MAX_DATA_DEPTH}. Flatten it.")
