"""Routes that submit, show and cancel actions."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Final, Literal

from litestar import Response, get, post
from litestar.params import FromPath, FromQuery, QueryParameter
from msgspec import Struct

from vecsched._boottime import boottime
from vecsched._internal import explain_within, known_actions
from vecsched.config import to_plain
from vecsched.model import InvalidInput, UnknownAction
from vecsched.model.names import parse_name
from vecsched.service.api import action_filters, action_views, paging, preparation, scope, submits
from vecsched.service.api.access import (
    MIB,
    READERS,
    SUBMITTERS,
    HttpRequest,
    Rules,
    body_of,
    caller_of,
    from_database,
    in_reader_thread,
    name_in,
    search_database,
    with_history,
)
from vecsched.service.api.action_views import ActionView, WaitView
from vecsched.service.api.bodies import Batch, Selectors, Submit
from vecsched.service.api.conditions import Past
from vecsched.service.api.lookups import check_action_scope, stored_action
from vecsched.service.api.paging import MaybeNumber, Seconds
from vecsched.service.leader.pacing import Steps
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import history
from vecsched.service.storage.database import Database
from vecsched.service.storage.history import StoredAction
from vecsched.service.storage.rows import Token, owner_in
from vecsched.worker.tasks import until_set

MAX_PAGE: Final = 1000


class Submitted(Struct):
    id: str
    created: bool


class SubmittedMany(Struct):
    ids: list[str]
    created: list[bool]


class DryRun(Struct):
    """`wait_if_eligible` is what `wait` would be without `hold`, `after` and `not_before`."""

    demand: dict[str, Any]
    total: dict[str, int]
    wait: WaitView | None
    wait_if_eligible: WaitView | None
    queue: str | None  # the one that it would go to


class ActionPage(Struct):
    items: list[ActionView]
    next: int | None


class Cancelled(Struct):
    id: str
    cancelled: bool
    state: str


@post("/actions", rules=Rules(SUBMITTERS, True, Submit, 2 * MIB))
async def submit(request: HttpRequest) -> Response[Submitted]:
    """Submit an action. The same submit again answers 200, and changes nothing."""
    leader, token = caller_of(request)
    item = preparation.prepare(await body_of(request, Submit), token.name)
    created = await with_history(
        request, leader.mutate, lambda past, state: submits.submit(state, token, item, past)
    )
    return Response(Submitted(item.id, created), status_code=201 if created else 200)


@post("/batches", rules=Rules(SUBMITTERS, True, Batch, 32 * MIB))
async def submit_many(request: HttpRequest) -> SubmittedMany:
    """Submit actions in bulk, all or none."""
    leader, token = caller_of(request)
    items = preparation.prepare_all((await body_of(request, Batch)).actions, token.name)
    created = await with_history(
        request, leader.mutate, lambda past, state: submits.submit_all(state, token, items, past)
    )
    return SubmittedMany([item.id for item in items], created)


@post("/dry-runs", status_code=200, rules=Rules(READERS, True, Submit, 2 * MIB))
async def dry_run(request: HttpRequest) -> DryRun:
    """Say why an action submitted now would wait, going by its demand, queue, priority and times."""
    leader, token = caller_of(request)
    body = await body_of(request, Submit)
    if body.workload is None and not body.command:
        body.command = ["true"]
    item = await in_reader_thread(request, lambda: preparation.prepare(body, token.name))
    if item.body.clusters is not None:
        raise InvalidInput("a dry run looks at all of the queue's clusters. Do not name any.")

    def query(past: Past, state: LeaderState) -> list[WaitView | None]:
        s, can_see = state.scheduler, scope.can_see(state.scheduler, token)
        return [
            action_views.wait_view(s, wait, can_see) for wait in submits.dry_run(state, token, item, past)
        ]

    deferral, wait = await with_history(request, leader.ask, query)
    demand = preparation.pods_of(item.demand)
    return DryRun(to_plain(demand), action_views.total_view(demand), deferral or wait, wait, item.body.queue)


@get(
    "/actions", rules=Rules(READERS, True, query=(*action_filters.NAMES, "prefix", "after", "order", "limit"))
)
async def list_actions(
    request: HttpRequest,
    queue: FromQuery[str | None] = None,
    in_state: Annotated[str | None, QueryParameter(name="state")] = None,
    run: FromQuery[str | None] = None,
    cluster: FromQuery[str | None] = None,
    worker: FromQuery[str | None] = None,
    owner: FromQuery[str | None] = None,
    ended_since: Annotated[
        str | None, QueryParameter(description="A duration before now, such as 1h.")
    ] = None,
    tenant: FromQuery[str | None] = None,
    search: Annotated[str | None, QueryParameter(description="Any part of an id or a command.")] = None,
    prefix: FromQuery[str | None] = None,
    after: MaybeNumber = None,
    order: FromQuery[Literal["newest", "oldest"]] = "newest",
    limit: Annotated[int, QueryParameter(ge=1, le=MAX_PAGE)] = 100,
) -> ActionPage:
    """List actions. Give a page's `next` as `after` until it is null. A `prefix` orders by id.

    A page that is short and has a `next` is of a search that has so far covered only a part of the actions.
    """
    given = Selectors(run, queue, owner, in_state, tenant, cluster, worker, ended_since, search)
    filters = await action_filters.filters_of(request, given)
    read = partial(history.page, oldest_first=order == "oldest")
    if prefix:
        read = partial(history.search, prefix=parse_name(prefix, "prefix"))
    can_see = await _queues_seen(request)

    def read_views(database: Database) -> tuple[list[StoredAction], list[ActionView], int | None]:
        found, following = read(database, filters, after, limit)
        return found, [action_views.action_view(each, can_see) for each in found], following

    found, views, following = await search_database(request, read_views)
    items = await paging.encoded(request, await _explained(request, found, views))
    return ActionPage(items, following if len(items) == len(found) else found[len(items) - 1].record.seq)


@get("/actions/{id:str}", rules=Rules(READERS, True, query=("wait",)))
async def get_action(request: HttpRequest, id: FromPath[str], wait: Seconds = 0) -> ActionView:
    """Show an action, with its attempts and why it waits. With `wait`, the answer is held until it ends."""
    leader, id, until = caller_of(request).leader, name_in(id), boottime() + wait
    with leader.feed.watching(id) as change:
        while True:
            stored = await stored_action(request, id)
            if stored.record.ended_at is None and boottime() < until:
                await until_set(change, until - boottime())
                continue
            view = action_views.action_view(stored, await _queues_seen(request))
            await _explained(request, [stored], [view])
            if view.after:
                others = await from_database(request, history.summaries, view.after, stored.record.seq)
                view.after_states = {id: each.state if each else None for id, each in others.items()}
            # If it was placed between the two questions, ask again.
            if view.state != "pending" or view.wait is not None or not change.is_set():
                return view
            change.clear()


@post("/actions/{id:str}/cancel", status_code=200, rules=Rules(SUBMITTERS, True))
async def cancel(request: HttpRequest, id: FromPath[str]) -> Cancelled:
    """Cancel an action. `cancelled` is false if it had ended, or was cancelled already."""
    (leader, token), id = caller_of(request), name_in(id)

    def mutation(state: LeaderState) -> Cancelled:
        status = state.scheduler.status(id)
        check_action_scope(state, token, status.queue)
        scope.check_owner(token, "action", id, owner_in(status.data))
        has_changed, after = state.scheduler.cancel(id), state.scheduler.status(id).state.value
        if has_changed:
            state.audit.add(
                token, "cancel", "action", id, {"state": {"from": status.state.value, "to": after}}
            )
        return Cancelled(id, has_changed, after)

    try:
        return await leader.mutate(mutation)
    except UnknownAction:
        return Cancelled(id, False, (await stored_action(request, id)).record.state)


async def _queues_seen(request: HttpRequest) -> Callable[[str], bool]:
    """Return a test of whether the token sees a queue, which any thread may use."""
    leader, token = caller_of(request)
    if not token.is_scoped:
        return lambda _: True
    queues = await leader.query(lambda state: scope.queues_in_scope(state.scheduler, token, None))
    return set(queues or ()).__contains__


async def _explained(
    request: HttpRequest, found: list[StoredAction], items: list[ActionView]
) -> list[ActionView]:
    """Add why each action waits or which prerequisite failed it. Return those that there was time for."""
    leader, token = caller_of(request)
    if any(item.state == "pending" for item in items):
        items = items[: await leader.read(partial(_add_waits, token, items))]
    failed = [
        (item, stored.record.seq)
        for item, stored in zip(items, found, strict=False)
        if item.reason == "dependency_failed"
    ]
    if ids := list({id for item, _ in failed for id in item.after}):
        others = await search_database(request, history.summaries, ids)
        for item, seq in failed:
            item.failed_dependency = action_views.failed_dependency(item, seq, others)
    return items


def _add_waits(token: Token, items: list[ActionView], state: LeaderState) -> Steps[int]:
    s, until = state.scheduler, boottime() + paging.PAGE_SECONDS
    for count, item in enumerate(items, 1):
        if item.state == "pending" and known_actions(s, [item.id]):
            can_see = scope.can_see(s, token)
            item.wait = action_views.wait_view(s, explain_within(s, item.id, can_see), can_see)
            if boottime() > until:
                return count
            yield
    return len(items)


ROUTES: Final = (submit, submit_many, dry_run, list_actions, get_action, cancel)
