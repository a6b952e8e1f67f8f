"""Routes for queues, clusters and tenants. Their fields are those of a fleet file."""

import asyncio
from typing import Final

from litestar import Response, delete, get, patch, post
from litestar.params import FromPath, FromQuery

from vecsched._internal import fleet_warnings, queue_warnings
from vecsched.config import Additions, from_plain, to_plain
from vecsched.model.errors import quote
from vecsched.service.api import fleet_views, submits
from vecsched.service.api.access import ADMINS, MIB, READERS, HttpRequest, Rules, body_of, caller_of, name_in
from vecsched.service.api.bodies import Fields
from vecsched.service.api.paging import PAGED, After, Limit, Page, page_of
from vecsched.service.api.scope import can_see_tenant
from vecsched.service.errors import forbidden
from vecsched.service.fleet.configuration import require_existing
from vecsched.service.fleet.preview import DryRun, changes_of
from vecsched.service.leader.state import LeaderState


@get("/fleet", rules=Rules(READERS))
async def get_fleet(request: HttpRequest) -> Fields:
    """Show the clusters, queues and tenants as a fleet file. Nodes are as workers report them."""

    def query(state: LeaderState) -> Fields:
        s = state.scheduler
        parts = {"clusters": s.clusters, "queues": s.queues, "tenants": s.tenants}
        return {key: [to_plain(value) for value in values.values()] for key, values in parts.items()}

    return await caller_of(request).leader.query(query)


@post("/fleet", status_code=200, rules=Rules(ADMINS, body=Fields, body_bytes=16 * MIB, query=("dry_run",)))
async def apply(request: HttpRequest, dry_run: FromQuery[bool] = False) -> Response[Fields | None]:
    """Add or replace all that a fleet lists, or none of it. What it leaves out stays.

    The answer is 204, or with `Prefer: return=representation` 200, the `changes` and the fleet's `warnings`.
    With `dry_run=true` it is the latter, and nothing is changed.
    """
    leader, fleet = caller_of(request).leader, from_plain(Additions, await body_of(request, Fields))
    if dry_run:
        changes, trial = await leader.query(
            lambda state: (
                changes_of(fleet, state.scheduler, state.configuration),
                DryRun(state.scheduler, state.registry.rows),
            )
        )
        return Response({"changes": changes, "warnings": await asyncio.to_thread(trial.apply, fleet)})
    wants_answer = "return=representation" in request.headers.get("prefer", "").lower()

    def mutation(state: LeaderState) -> Fields | None:
        changes = changes_of(fleet, state.scheduler, state.configuration) if wants_answer else None
        state.configuration.apply(fleet)
        return {"changes": changes, "warnings": fleet_warnings(state.scheduler)} if wants_answer else None

    return Response(await leader.mutate(mutation), status_code=200 if wants_answer else 204)


@get("/queues", rules=Rules(READERS, True, query=PAGED))
async def list_queues(request: HttpRequest, after: After = None, limit: Limit = 100) -> Page:
    """List queues, with their usage."""
    leader, token = caller_of(request)

    def query(state: LeaderState) -> Page:
        can_see = submits.can_see(state.scheduler, token)
        return page_of(
            filter(can_see, state.scheduler.queues),
            lambda n: fleet_views.queue_view(state, n, can_see),
            after,
            limit,
        )

    return await leader.query(query)


@get("/queues/{name:str}", rules=Rules(READERS, True))
async def get_queue(request: HttpRequest, name: FromPath[str]) -> Fields:
    """Show a queue."""
    (leader, token), name = caller_of(request), name_in(name)

    def query(state: LeaderState) -> Fields:
        submits.check_queue(state.scheduler, token, name)
        return fleet_views.queue_view(
            state,
            require_existing("queue", name, state.scheduler.queues),
            submits.can_see(state.scheduler, token),
        )

    return await leader.query(query)


def _changed_queue(state: LeaderState, name: str) -> Fields:
    return {**fleet_views.queue_view(state, name), "warnings": queue_warnings(state.scheduler, name)}


@post("/queues", rules=Rules(ADMINS, body=Fields))
async def create_queue(request: HttpRequest) -> Fields:
    """Create a queue. The answer is the queue, with any `warnings` about its guarantee and quota."""
    fields = await body_of(request, Fields)
    return await caller_of(request).leader.mutate(
        lambda state: _changed_queue(state, state.configuration.create_queue(fields))
    )


@patch("/queues/{name:str}", rules=Rules(ADMINS, body=Fields))
async def update_queue(request: HttpRequest, name: FromPath[str]) -> Fields:
    """Change the fields given. `draining` drains or resumes it; an old `version` is refused."""
    name, fields = name_in(name), await body_of(request, Fields)

    def mutation(state: LeaderState) -> Fields:
        state.configuration.update_queue(name, fields)
        return _changed_queue(state, name)

    return await caller_of(request).leader.mutate(mutation)


@delete("/queues/{name:str}", rules=Rules(ADMINS))
async def delete_queue(request: HttpRequest, name: FromPath[str]) -> None:
    """Delete a queue that has no work."""
    name = name_in(name)
    await caller_of(request).leader.mutate(
        lambda state: state.scheduler.remove_queue(require_existing("queue", name, state.scheduler.queues))
    )


@get("/clusters", rules=Rules(READERS, True, query=PAGED))
async def list_clusters(request: HttpRequest, after: After = None, limit: Limit = 100) -> Page:
    """List clusters, with their usage."""

    def query(state: LeaderState) -> Page:
        s, by_cluster = state.scheduler, state.registry.by_cluster()
        return page_of(s.clusters, lambda name: fleet_views.cluster_view(s, by_cluster, name), after, limit)

    return await caller_of(request).leader.query(query)


@get("/clusters/{name:str}", rules=Rules(READERS, True))
async def get_cluster(request: HttpRequest, name: FromPath[str]) -> Fields:
    """Show a cluster."""
    name = name_in(name)
    return await caller_of(request).leader.query(
        lambda state: fleet_views.cluster_view(
            state.scheduler,
            state.registry.by_cluster(),
            require_existing("cluster", name, state.scheduler.clusters),
        )
    )


@delete("/clusters/{name:str}", rules=Rules(ADMINS))
async def delete_cluster(request: HttpRequest, name: FromPath[str]) -> None:
    """Delete a cluster whose workers have gone."""
    name = name_in(name)
    await caller_of(request).leader.mutate(lambda state: state.configuration.delete_cluster(name))


@get("/tenants", rules=Rules(READERS, True, query=PAGED))
async def list_tenants(request: HttpRequest, after: After = None, limit: Limit = 100) -> Page:
    """List tenants, with their usage."""
    leader, token = caller_of(request)

    def query(state: LeaderState) -> Page:
        s = state.scheduler
        names = filter(can_see_tenant(s, token), s.tenants)
        return page_of(names, lambda name: fleet_views.tenant_view(state, name), after, limit)

    return await leader.query(query)


@get("/tenants/{name:str}", rules=Rules(READERS, True))
async def get_tenant(request: HttpRequest, name: FromPath[str]) -> Fields:
    """Show a tenant."""
    (leader, token), name = caller_of(request), name_in(name)

    def query(state: LeaderState) -> Fields:
        if not can_see_tenant(state.scheduler, token)(name):
            raise forbidden(
                f"this token is for tenant {quote(token.tenant)} and those under it. Use another."
            )
        return fleet_views.tenant_view(state, require_existing("tenant", name, state.scheduler.tenants))

    return await leader.query(query)


@delete("/tenants/{name:str}", rules=Rules(ADMINS))
async def delete_tenant(request: HttpRequest, name: FromPath[str]) -> None:
    """Delete a tenant that no queue and no other tenant names, and its tokens."""
    name = name_in(name)

    def mutation(state: LeaderState) -> None:
        state.scheduler.remove_tenant(require_existing("tenant", name, state.scheduler.tenants))
        for token in [token for token in state.tokens.rows if token.tenant == name]:
            state.tokens.delete(token.name)

    await caller_of(request).leader.mutate(mutation)


ROUTES: Final = (
    *(get_fleet, apply),
    *(list_queues, get_queue, create_queue, update_queue, delete_queue),
    *(list_clusters, get_cluster, delete_cluster),
    *(list_tenants, get_tenant, delete_tenant),
)
