"""From a prepared submit to the engine's arguments, and the checks that need the leader's state."""

from collections.abc import Callable, Sequence
from typing import Any, Final

import msgspec

from vecsched._internal import known_actions, limit_run, run_state, unwrapping_data, why_not
from vecsched.model import Conflict, Environment
from vecsched.model.errors import invalid, nearest, quote
from vecsched.model.results import Wait
from vecsched.service.api import conditions, scope
from vecsched.service.api.conditions import Past
from vecsched.service.api.preparation import Prepared, check_for_replica
from vecsched.service.errors import forbidden, not_found
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage.rows import EnvironmentRow, Token, decode_launch, owner_in, to_json
from vecsched.service.workers.routing import kind_in

_PLAIN: Final = (
    *("queue", "run", "parent", "task", "clusters", "prefer"),
    *("preemptible", "finalize", "priority", "hold"),
)
_DURATIONS: Final = ("max_runtime", "max_queued_time", "deadline", "expected_runtime")


def submit(state: LeaderState, token: Token, item: Prepared, past: Past) -> bool:
    (item,) = checked(state, token, [item], past)
    options = {name: getattr(item.body, name) for name in (*_PLAIN, *_DURATIONS)}
    if (resolved := item.resolved) is not None:
        options |= {"after": conditions.remembered(resolved), "not_before": resolved.not_before}
    options["environment"], options["_kind"] = _environment_and_kind(state, item)
    with unwrapping_data(submitters_data):
        return state.scheduler.submit(item.id, item.demand, retry=item.retry, data=item.launch, **options)


def submit_all(state: LeaderState, token: Token, items: Sequence[Prepared], past: Past) -> list[bool]:
    if not items:
        return []
    items = checked(state, token, items, past)
    ids, demands, retries, launches, kinds, bodies, _, limits, resolved = map(list, zip(*items, strict=True))
    options: dict[str, Any] = {"retry": retries, "data": launches, "_kind": kinds}
    for name in (*_PLAIN, *_DURATIONS):
        options[name] = [getattr(body, name) for body in bodies]
    if any(resolved):
        options["after"] = list(map(conditions.remembered, resolved))
        options["not_before"] = [each and each.not_before for each in resolved]
    if any(body.environment is not None for body in bodies):
        pairs = (_environment_and_kind(state, item) for item in items)
        options["environment"], options["_kind"] = map(list, zip(*pairs, strict=True))
    # The engine has less to do for one value than for a list of equal ones.
    for name, values in options.items():
        if values.count(values[0]) == len(values):
            options[name] = values[0]
    # A run that has unfinished actions keeps the limit that it has, or has none.
    wanted = {(item.body.run, item.body.queue): item.run_limit for item in items} if any(limits) else {}
    fresh = [
        (run, queue, limit)
        for (run, queue), limit in wanted.items()
        if run and queue and limit and not run_state(state.scheduler, run, queue)[0]
    ]
    with unwrapping_data(submitters_data):
        created: list[bool] = state.scheduler.submit_many(ids, demands, **options).tolist()
    for run, queue, limit in fresh if any(created) else ():
        set_run_limit(state, run, queue, limit)
    return created


def set_run_limit(state: LeaderState, run: str, queue: str, limit: int) -> None:
    """Limit how many of a run's actions are in flight, for as long as it has unfinished ones."""
    limit_run(state.scheduler, run, queue, limit)
    # That opened the run.
    if state.runs.get(run) is None:
        state.scheduler.close_run(run)


def dry_run(state: LeaderState, token: Token, item: Prepared, past: Past) -> tuple[Wait | None, Wait | None]:
    """Return why an action would not be eligible, and why it would wait if it were."""
    s, body, resolved = state.scheduler, item.body, None
    scope.check_queue(s, token, queue_of(state, token, item))
    if item.requested is not None:
        resolver = conditions.Resolver(s, scope.can_see(s, token), past, {}, item.requested.after)
        resolved = resolver.resolve(item.id, item.requested)
    options = {name: getattr(body, name) for name in ("queue", "max_runtime", "priority", "expected_runtime")}
    options["environment"], options["kind"] = _environment_and_kind(state, item)
    with unwrapping_data(lambda _: body.data):
        wait = why_not(s, item.demand, **options)
    return conditions.first_wait(s, body.hold, resolved), wait


def environment_named(state: LeaderState, token: Token, name: str) -> EnvironmentRow:
    """Find an environment. To a token, one that is outside its scope does not exist."""
    can_see = scope.can_see(state.scheduler, token)
    if (row := state.environments.by_name.get(name)) is None or not can_see(row.queue):
        names = [each.name for each in state.environments if can_see(each.queue)]
        raise not_found("environment", name, nearest(name, names))
    return row


def queue_of(state: LeaderState, token: Token, item: Prepared) -> str:
    """Fill in and return an action's queue: its environment's, its own, its run's, or the default."""
    body = item.body
    if body.environment is not None:
        row = environment_named(state, token, body.environment)
        if body.queue not in (None, row.queue):
            raise invalid(
                f"environment {quote(row.name)} belongs to queue {quote(row.queue)}, and takes no action of "
                f"queue {quote(body.queue)}. Leave the queue out.",
                "queue",
            )
        body.queue = row.queue
    elif body.queue is None:
        run = None if body.run is None else state.runs.get(body.run)
        is_visible = run is not None and scope.can_see(state.scheduler, token)(run.queue)
        body.queue = run.queue if run and is_visible else default_queue(token)
    return body.queue


def default_queue(token: Token) -> str:
    if token.queues and len(token.queues) > 1 and "default" not in token.queues:
        raise invalid(f"this token is for {scope.described(token)}. Name one of them as the queue.", "queue")
    return token.queues[0] if token.queues and len(token.queues) == 1 else "default"


def _environment_and_kind(state: LeaderState, item: Prepared) -> tuple[Environment | None, str | None]:
    if item.body.environment is None:
        return None, item.kind
    row = state.environments.by_name[item.body.environment]
    check_for_replica(item.body, row.launch)
    manifest_kind = None if item.body.workload is None else item.kind
    return state.environments.value(row), kind_in(row.launch, manifest_kind)


def checked(state: LeaderState, token: Token, items: Sequence[Prepared], past: Past) -> list[Prepared]:
    """Return the items with their queues and conditions resolved.

    Refuse what is out of scope, and a known id with another command: the engine never compares that.
    """
    s = state.scheduler
    is_own = scope.can_see(s, token)
    queues = {item.id: queue_of(state, token, item) for item in reversed(items)}
    if token.is_scoped or token.own_only:
        _check_scope(state, token, items)
    # An id may also be repeated within the batch, so each item joins the known ones as it is checked.
    known = {id: (each.queue, each.data) for id, each in known_actions(s, list(queues)).items()}
    after = [id for item in items if item.requested and item.id not in known for id in item.requested.after]
    new = {id: queue for id, queue in queues.items() if id not in known} if known else queues
    resolver, results = conditions.Resolver(s, is_own, past, new, after), []
    for item in items:
        if item.id in known:
            item = _as_repeat(item, *known[item.id], is_own)
        else:
            if item.requested is not None:
                resolved = resolver.resolve(item.id, item.requested)
                launch = to_json(msgspec.structs.replace(decode_launch(item.launch), conditions=resolved))
                item = item._replace(launch=launch, resolved=resolved)
            known[item.id] = queues[item.id], item.launch
            resolver.add(item.id)
        results.append(item)
    return results


def _check_scope(state: LeaderState, token: Token, items: Sequence[Prepared]) -> None:
    s = state.scheduler
    for queue in {queue_of(state, token, item) for item in items}:
        scope.check_queue(s, token, queue)
    parents = known_actions(s, list({item.body.parent for item in items if item.body.parent is not None}))
    for id, parent in parents.items():
        if not scope.can_see(s, token)(parent.queue):
            raise forbidden("the parent is another tenant's action. Name one of your own.")
        scope.check_owner(token, "action", id, owner_in(parent.data))


def _as_repeat(item: Prepared, queue: str, launch: str, is_own: Callable[[str], bool]) -> Prepared:
    """Give an item the conditions of the known action with its id, which has this `queue` and `launch`."""
    first, again = decode_launch(launch), decode_launch(item.launch)
    same = msgspec.structs.replace(
        first, data=again.data, conditions=None, owner=again.owner, run_limit=again.run_limit
    )
    if not is_own(queue) or same != again:
        cause = "was submitted with another command" if is_own(queue) else "is another tenant's"
        raise Conflict(f"action {quote(item.id)} {cause}. Give another action another id.")
    conditions.check_repeat(item.id, first.conditions, item.requested)
    return item._replace(resolved=first.conditions)


def submitters_data(launch: str) -> Any:
    """Return the `data` that an order plugin is given."""
    return decode_launch(launch).data
