"""From the body of a submit to the engine's arguments, and the checks that are the service's own."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, NamedTuple

import msgspec

from vecsched._internal import known_actions, unwrapping_data
from vecsched._yaml import Document, Given
from vecsched.config import from_plain
from vecsched.demand._files import workloads_among
from vecsched.model import Conflict, Demand, InvalidInput, Retry, Workload
from vecsched.model.errors import inside, quote
from vecsched.model.names import parse_name
from vecsched.model.results import Wait
from vecsched.scheduler import Scheduler
from vecsched.service.api import conditions
from vecsched.service.api.bodies import ActionUpdate, DemandBody, Submit
from vecsched.service.api.conditions import Past, Requested
from vecsched.service.api.scope import can_see_tenant
from vecsched.service.errors import forbidden
from vecsched.service.fleet.configuration import require_existing
from vecsched.service.storage.rows import Conditions, LaunchSpec, Token, to_json

MAX_LAUNCH_BYTES: Final = 2**20
MAX_DATA_DEPTH: Final = 64
_PLAIN: Final = (
    *("queue", "run", "parent", "task", "clusters", "prefer"),
    *("preemptible", "finalize", "priority", "hold"),
)
_DURATIONS: Final = ("max_runtime", "max_queued_time", "deadline", "expected_runtime")
_ONE_POD: Final = Demand.pods(1)


class Prepared(NamedTuple):
    id: str
    demand: Demand | Workload
    retry: Retry | None
    launch: str
    body: Submit
    requested: Requested | None
    resolved: Conditions | None = None


def prepare(body: Submit) -> Prepared:
    """Check all that can be checked without the engine."""
    id = secrets.token_hex(6) if body.id is None else body.id
    demand: Demand | Workload
    if body.workload is None:
        _check_command(body)
        pods = demand = _ONE_POD if body.demand is None else _demand(body.demand)
    else:
        demand = _workload(body)
        pods = demand.demand
    if not pods.pod_count:
        raise InvalidInput("the demand has no pods, so nothing would run. Ask for at least one.")
    if body.data is not None:
        _check_depth(body.data, "data")
    title = f"{demand.kind} {demand.name or ''}".strip() if isinstance(demand, Workload) else None
    launch = to_json(
        LaunchSpec(body.command, body.env or None, body.cwd, body.image, body.workload, body.data, title)
    )
    if len(launch.encode()) > MAX_LAUNCH_BYTES:
        raise InvalidInput("the command, env, workload and data are above the limit of 1 MiB. Shorten them.")
    retry = None if body.retry is None else _retry(body.retry)
    return Prepared(id, demand, retry, launch, body, conditions.requested_in(body))


def prepare_all(bodies: Iterable[Submit]) -> list[Prepared]:
    items: list[Prepared] = []
    try:
        items.extend(map(prepare, bodies))
    except InvalidInput as error:
        raise InvalidInput(f"item {len(items)} of the batch: {error}") from None
    return items


def submit(scheduler: Scheduler, token: Token, item: Prepared, past: Past) -> bool:
    (item,) = _checked(scheduler, token, [item], past)
    options = {name: getattr(item.body, name) for name in (*_PLAIN, *_DURATIONS)}
    if (resolved := item.resolved) is not None:
        options |= {"after": conditions.remembered(resolved), "not_before": resolved.not_before}
    with unwrapping_data(_submitters_data):
        return scheduler.submit(item.id, item.demand, retry=item.retry, data=item.launch, **options)


def submit_all(scheduler: Scheduler, token: Token, items: Sequence[Prepared], past: Past) -> list[bool]:
    if not items:
        return []
    items = _checked(scheduler, token, items, past)
    ids, demands, retries, launches, bodies, _, resolved = map(list, zip(*items, strict=True))
    options: dict[str, Any] = {"retry": retries, "data": launches}
    for name in (*_PLAIN, *_DURATIONS):
        options[name] = [getattr(body, name) for body in bodies]
    if any(resolved):
        options["after"] = list(map(conditions.remembered, resolved))
        options["not_before"] = [each and each.not_before for each in resolved]
    # The engine has less to do for one value than for a list of equal ones.
    for name, values in options.items():
        if values.count(values[0]) == len(values):
            options[name] = values[0]
    with unwrapping_data(_submitters_data):
        created: list[bool] = scheduler.submit_many(ids, demands, **options).tolist()
    return created


def update(scheduler: Scheduler, id: str, *, token: Token, body: ActionUpdate, demand: Demand | None) -> bool:
    """Change an action. A new queue must be within the token's scope, and its order ranks the action."""
    if body.queue is not None:
        check_queue(scheduler, token, body.queue)
    with unwrapping_data(_submitters_data):
        return scheduler.update(id, demand=demand, queue=body.queue, priority=body.priority)


def dry_run(
    scheduler: Scheduler, token: Token, item: Prepared, past: Past
) -> tuple[Wait | None, Wait | None]:
    """Return why an action would not be eligible, and why it would wait if it were."""
    body, resolved = item.body, None
    check_queue(scheduler, token, body.queue)
    if item.requested is not None:
        resolver = conditions.Resolver(scheduler, can_see(scheduler, token), past, {}, item.requested.after)
        resolved = resolver.resolve(item.id, item.requested)
    options = {name: getattr(body, name) for name in ("queue", "max_runtime", "priority", "expected_runtime")}
    with unwrapping_data(lambda _: body.data):
        wait = scheduler.why_not(item.demand, **options)
    return conditions.first_wait(scheduler, body.hold, resolved), wait


def can_see(scheduler: Scheduler, token: Token) -> Callable[[str], bool]:
    """Return a test of whether a queue is within a token's scope."""
    queues, is_in_scope = scheduler.queues, can_see_tenant(scheduler, token)
    return lambda name: token.tenant is None or (name in queues and is_in_scope(queues[name].tenant))


def check_queue(scheduler: Scheduler, token: Token, queue: str) -> None:
    if not can_see(scheduler, token)(queue):
        raise forbidden(
            f"this token is for tenant {quote(token.tenant)}, which has no queue {quote(queue)}. "
            "`vecsched get queues` lists those it has."
        )


def queues_in_scope(scheduler: Scheduler, token: Token, queue: str | None) -> list[str] | None:
    """Return the queue that was asked for, or else those that a token may see. None stands for all."""
    if queue is not None:
        check_queue(scheduler, token, queue)
        return [require_existing("queue", queue, scheduler.queues)]
    return None if token.tenant is None else list(filter(can_see(scheduler, token), scheduler.queues))


def _checked(scheduler: Scheduler, token: Token, items: Sequence[Prepared], past: Past) -> list[Prepared]:
    """Return the items with their conditions resolved.

    Refuse what is out of scope, and a known id with another command: the engine never compares that.
    """
    is_own = can_see(scheduler, token)
    if token.tenant is not None:
        for queue in {item.body.queue for item in items}:
            check_queue(scheduler, token, queue)
        parents = known_actions(
            scheduler, [item.body.parent for item in items if item.body.parent is not None]
        )
        if not all(is_own(parent.queue) for parent in parents.values()):
            raise forbidden("the parent is another tenant's action. Name one of your own.")
    # An id may also be repeated within the batch, so each item joins the known ones as it is checked.
    found = known_actions(scheduler, [item.id for item in items])
    known = {id: (each.queue, each.data) for id, each in found.items()}
    new = [item for item in items if item.id not in known]
    after = [id for item in new if item.requested for id in item.requested.after]
    queues = {item.id: item.body.queue for item in reversed(new)}
    resolver, checked = conditions.Resolver(scheduler, is_own, past, queues, after), []
    for item in items:
        if item.id in known:
            item = _as_repeat(item, *known[item.id], is_own)
        else:
            if item.requested is not None:
                resolved = resolver.resolve(item.id, item.requested)
                launch = to_json(msgspec.structs.replace(_decoded(item.launch), conditions=resolved))
                item = item._replace(launch=launch, resolved=resolved)
            known[item.id] = item.body.queue, item.launch
            resolver.add(item.id)
        checked.append(item)
    return checked


def _as_repeat(item: Prepared, queue: str, launch: str, is_own: Callable[[str], bool]) -> Prepared:
    """Give an item the conditions of the known action with its id, which has this `queue` and `launch`."""
    first, again = _decoded(launch), _decoded(item.launch)
    if not is_own(queue) or msgspec.structs.replace(first, data=again.data, conditions=None) != again:
        cause = "was submitted with another command" if is_own(queue) else "is another tenant's"
        raise Conflict(f"action {quote(item.id)} {cause}. Give another action another id.")
    conditions.check_repeat(item.id, first.conditions, item.requested)
    return item._replace(resolved=first.conditions)


def _decoded(launch: str) -> LaunchSpec:
    return msgspec.json.decode(launch, type=LaunchSpec)


def _submitters_data(launch: str) -> Any:
    return _decoded(launch).data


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


def _check_command(body: Submit) -> None:
    if body.image is not None:
        parse_name(body.image, "image")
    elif not body.command or not body.command[0]:
        raise InvalidInput(
            'there is nothing to run. Give a command, such as ["echo", "hello"], or a workload.'
        )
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


def _workload(body: Submit) -> Workload:
    for name in ("demand", "command", "env", "cwd", "image"):
        if getattr(body, name) is not None:
            raise InvalidInput(f"a workload has its own {name}. Give one or the other.")
    _check_depth(body.workload, "workload")
    documents: list[Document] = [Given(body.workload, "workload")]
    first, *others = workloads_among(documents, "workload")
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
