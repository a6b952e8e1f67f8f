"""Routes for queues, clusters and tenants. Their fields are those of a fleet file."""

from collections.abc import Iterable
from typing import Final

from litestar import Response, delete, get, patch, post
from litestar.params import FromPath, FromQuery

from vecsched._internal import queue_warnings
from vecsched.config import Additions, from_plain, to_plain
from vecsched.model import Cluster, Conflict
from vecsched.model.errors import quote
from vecsched.service.api import fleet_views, queue_search, scope
from vecsched.service.api.access import (
    ADMINS,
    MIB,
    READERS,
    HttpRequest,
    Rules,
    body_of,
    caller_of,
    in_reader_thread,
    name_in,
)
from vecsched.service.api.bodies import Fields
from vecsched.service.api.paging import PAGED, After, Limit, Page, named_page
from vecsched.service.errors import forbidden
from vecsched.service.fleet.configuration import require_existing
from vecsched.service.fleet.preview import DryRun, changes_of, settings_of, warnings_after
from vecsched.service.leader.state import LeaderState
from vecsched.service.tokens import settings_of as token_settings
from vecsched.service.workers.registry import WorkerSummary


@get("/fleet", rules=Rules(READERS))
async def get_fleet(request: HttpRequest) -> Fields:
    """Show the clusters, queues and tenants as a fleet file. Nodes are as workers report them."""

    def query(state: LeaderState) -> Fields:
        s = state.scheduler
        parts = {"clusters": s.clusters, "queues": s.queues, "tenants": s.tenants}
        placements.update((name, state.configuration.placement_of(name)) for name in s.clusters)
        return {key: list(values.values()) for key, values in parts.items()}

    def plain() -> Fields:
        parts = {key: list(map(to_plain, each)) for key, each in fleet.items()}
        for cluster in parts["clusters"]:
            cluster["placement"] = placements[cluster["name"]]
        return parts

    placements: dict[str, str] = {}
    fleet = await caller_of(request).leader.query(query)
    return await in_reader_thread(request, plain)


@post("/fleet", status_code=200, rules=Rules(ADMINS, body=Fields, body_bytes=16 * MIB, query=("dry_run",)))
async def apply(request: HttpRequest, dry_run: FromQuery[bool] = False) -> Response[Fields | None]:
    """Add or replace all that a fleet lists, or none of it. What it leaves out stays.

    The answer is 204, or with `Prefer: return=representation` 200, the `changes` and the fleet's `warnings`.
    With `dry_run=true` it is the latter, and nothing is changed.
    """
    (leader, token), fleet = caller_of(request), from_plain(Additions, await body_of(request, Fields))
    if dry_run:
        changes, trial = await leader.query(
            lambda state: (
                changes_of(fleet, state.scheduler, state.configuration),
                DryRun(state.scheduler, state.registry.rows),
            )
        )
        return Response(
            {"changes": changes, "warnings": await in_reader_thread(request, lambda: trial.apply(fleet))}
        )
    wants_answer = "return=representation" in request.headers.get("prefer", "").lower()

    def mutation(state: LeaderState) -> Fields | None:
        changes = changes_of(fleet, state.scheduler, state.configuration)
        state.apply(fleet)
        for each in changes:
            state.audit.add(
                token, "create" if each["added"] else "update", each["kind"], each["name"], each["fields"]
            )
        return (
            {"changes": changes, "warnings": warnings_after(fleet, state.scheduler)} if wants_answer else None
        )

    return Response(await leader.mutate(mutation), status_code=200 if wants_answer else 204)


@get("/queues", rules=Rules(READERS, True, query=(*PAGED, "search", "blocked", "sort", "brief")))
async def list_queues(
    request: HttpRequest,
    after: After = None,
    limit: Limit = 100,
    search: FromQuery[str] = "",
    blocked: FromQuery[bool] = False,
    sort: FromQuery[queue_search.Sort | None] = None,
    brief: FromQuery[bool] = False,
) -> Page:
    """List queues, with their usage. `search` is any part of a name. `brief` leaves out why actions wait."""
    leader, token = caller_of(request)
    names = await leader.read(
        lambda state: queue_search.matching(
            state, scope.can_see(state.scheduler, token), search, blocked, sort
        )
    )

    def view(state: LeaderState, key: str) -> Fields | None:
        name, can_see = names[key], scope.can_see(state.scheduler, token)
        if name not in state.scheduler.queues or not can_see(name):
            return None
        fields = (
            fleet_views.brief_queue_view(state, name)
            if brief
            else fleet_views.queue_view(state, name, can_see)
        )
        return fields if sort is None else {**fields, "sort_key": key}

    return await named_page(request, lambda _: names, view, after, limit)


@get("/queues/{name:str}", rules=Rules(READERS, True))
async def get_queue(request: HttpRequest, name: FromPath[str]) -> Fields:
    """Show a queue. Its `warnings` tell of other queues too, so a token that sees only some gets none."""
    (leader, token), name = caller_of(request), name_in(name)

    def query(state: LeaderState) -> Fields:
        s = state.scheduler
        scope.check_queue(s, token, name)
        view = fleet_views.queue_view(
            state, require_existing("queue", name, s.queues), scope.can_see(s, token)
        )
        return view if token.is_scoped else {**view, "warnings": queue_warnings(s, name)}

    return await leader.ask(query)


def _changed_queue(state: LeaderState, name: str) -> Fields:
    return {**fleet_views.queue_view(state, name), "warnings": queue_warnings(state.scheduler, name)}


@post("/queues", rules=Rules(ADMINS, body=Fields))
async def create_queue(request: HttpRequest) -> Fields:
    """Create a queue. The answer is the queue, with any `warnings` about its guarantee and quota."""
    (leader, token), fields = caller_of(request), await body_of(request, Fields)

    def mutation(state: LeaderState) -> Fields:
        name = state.configuration.create_queue(fields)
        state.audit.created(token, "queue", name, settings_of(state.scheduler.queues[name]))
        return _changed_queue(state, name)

    return await leader.mutate(mutation)


@patch("/queues/{name:str}", rules=Rules(ADMINS, body=Fields))
async def update_queue(request: HttpRequest, name: FromPath[str]) -> Fields:
    """Change the fields given. `draining` drains or resumes it; an old `version` is refused.

    A change that is in place already is accepted with any `version`, so it can be sent again if its answer
    was lost.
    """
    token, name, fields = caller_of(request).token, name_in(name), await body_of(request, Fields)

    def settings(state: LeaderState) -> Fields:
        s = state.scheduler
        queue = s.queues[require_existing("queue", name, s.queues)]
        return {**to_plain(queue), "draining": s.usage(queue=name).state != "active"}

    def mutation(state: LeaderState) -> Fields:
        before = settings(state)
        state.configuration.update_queue(name, fields)
        state.audit.updated(token, "queue", name, before, settings(state))
        return _changed_queue(state, name)

    return await caller_of(request).leader.mutate(mutation)


@delete("/queues/{name:str}", rules=Rules(ADMINS))
async def delete_queue(request: HttpRequest, name: FromPath[str]) -> None:
    """Delete a queue that has no work, open run or environment. Tokens that are held to it lose it."""
    (leader, token), name = caller_of(request), name_in(name)

    def mutation(state: LeaderState) -> None:
        queue = state.scheduler.queues[require_existing("queue", name, state.scheduler.queues)]
        for noun, rows in ("run", state.runs), ("environment", state.environments):
            if user := next((row.name for row in rows if row.queue == name), None):
                raise Conflict(f"queue {quote(name)} has {noun} {quote(user)}. Delete that first.")
        state.scheduler.remove_queue(name)
        state.audit.deleted(token, "queue", name, settings_of(queue))
        # A later queue of the same name may be another team's.
        for held in list(state.tokens.rows):
            if name in (before := held.queues or []):
                held.queues = [each for each in before if each != name]
                state.tokens.put(held)
                state.audit.updated(token, "token", held.name, {"queues": before}, {"queues": held.queues})

    await leader.mutate(mutation)


@get("/clusters", rules=Rules(READERS, True, query=PAGED))
async def list_clusters(request: HttpRequest, after: After = None, limit: Limit = 100) -> Page:
    """List clusters, with their usage."""
    workers: dict[str, WorkerSummary] = {}

    def names(state: LeaderState) -> Iterable[str]:
        workers.update(state.registry.by_cluster())
        return state.scheduler.clusters

    def view(state: LeaderState, name: str) -> Fields | None:
        return fleet_views.cluster_view(state, workers, name) if name in state.scheduler.clusters else None

    return await named_page(request, names, view, after, limit, fleet_views.finish_cluster_view)


@get("/clusters/{name:str}", rules=Rules(READERS, True))
async def get_cluster(request: HttpRequest, name: FromPath[str]) -> Fields:
    """Show a cluster."""
    name = name_in(name)
    view = await caller_of(request).leader.ask(
        lambda state: fleet_views.cluster_view(
            state,
            state.registry.by_cluster(),
            require_existing("cluster", name, state.scheduler.clusters),
        )
    )
    return await in_reader_thread(request, lambda: fleet_views.finish_cluster_view(view))


@delete("/clusters/{name:str}", rules=Rules(ADMINS))
async def delete_cluster(request: HttpRequest, name: FromPath[str]) -> None:
    """Delete a cluster whose workers have gone."""
    (leader, token), name = caller_of(request), name_in(name)

    def mutation(state: LeaderState) -> None:
        declared = state.configuration.declared.get(name) or {"name": name}
        state.configuration.delete_cluster(name)
        state.audit.deleted(token, "cluster", name, settings_of(from_plain(Cluster, declared)))

    await leader.mutate(mutation)


@get("/tenants", rules=Rules(READERS, True, query=PAGED))
async def list_tenants(request: HttpRequest, after: After = None, limit: Limit = 100) -> Page:
    """List tenants, with their usage."""
    token = caller_of(request).token

    def view(state: LeaderState, name: str) -> Fields | None:
        is_shown = name in state.scheduler.tenants and scope.can_see_tenant(state.scheduler, token)(name)
        return fleet_views.tenant_view(state, name) if is_shown else None

    return await named_page(
        request,
        lambda state: filter(scope.can_see_tenant(state.scheduler, token), state.scheduler.tenants),
        view,
        after,
        limit,
    )


@get("/tenants/{name:str}", rules=Rules(READERS, True))
async def get_tenant(request: HttpRequest, name: FromPath[str]) -> Fields:
    """Show a tenant."""
    (leader, token), name = caller_of(request), name_in(name)

    def query(state: LeaderState) -> Fields:
        if not scope.can_see_tenant(state.scheduler, token)(name):
            raise forbidden(
                f"this token is for {scope.described(token)}, and not for this tenant. Use another."
            )
        return fleet_views.tenant_view(state, require_existing("tenant", name, state.scheduler.tenants))

    return await leader.ask(query)


@delete("/tenants/{name:str}", rules=Rules(ADMINS))
async def delete_tenant(request: HttpRequest, name: FromPath[str]) -> None:
    """Delete a tenant that no queue and no other tenant names, and its tokens."""
    token, name = caller_of(request).token, name_in(name)

    def mutation(state: LeaderState) -> None:
        tenant = state.scheduler.tenants[require_existing("tenant", name, state.scheduler.tenants)]
        state.scheduler.remove_tenant(name)
        state.audit.deleted(token, "tenant", name, settings_of(tenant))
        for held in [each.name for each in state.tokens.rows if each.tenant == name]:
            state.audit.deleted(token, "token", held, token_settings(state.tokens.delete(held)))

    await caller_of(request).leader.mutate(mutation)


ROUTES: Final = (
    *(get_fleet, apply),
    *(list_queues, get_queue, create_queue, update_queue, delete_queue),
    *(list_clusters, get_cluster, delete_cluster),
    *(list_tenants, get_tenant, delete_tenant),
)
