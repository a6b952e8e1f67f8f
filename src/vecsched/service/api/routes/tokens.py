"""Routes for tokens."""

from typing import Final

import msgspec
from litestar import delete, get, post
from litestar.params import FromPath

from vecsched.service.api.access import (
    ADMINS,
    READERS,
    HttpRequest,
    Rules,
    body_of,
    caller_of,
    elector_of,
    name_in,
)
from vecsched.service.api.bodies import Fields, NewToken
from vecsched.service.api.paging import PAGED, After, Limit, Page, page_of
from vecsched.service.errors import not_found
from vecsched.service.fleet.configuration import require_existing
from vecsched.service.leader.state import LeaderState


def _view(state: LeaderState, name: str) -> Fields:
    if (token := state.tokens.rows.get(name)) is None:
        raise not_found("token", name)
    return {key: value for key, value in msgspec.structs.asdict(token).items() if key != "digest"}


@get("/me", rules=Rules(READERS, True))
async def me(request: HttpRequest) -> Fields:
    """Show the caller's own token. `synthetic` says that this server is a demo."""
    token, is_demo = caller_of(request).token, elector_of(request).options.is_demo
    return {"name": token.name, "role": token.role, "tenant": token.tenant, "synthetic": is_demo}


@get("/tokens", rules=Rules(ADMINS, query=PAGED))
async def list_tokens(request: HttpRequest, after: After = None, limit: Limit = 100) -> Page:
    """List tokens, without their secrets."""

    def query(state: LeaderState) -> Page:
        names = (token.name for token in state.tokens.rows)
        return page_of(names, lambda name: _view(state, name), after, limit)

    return await caller_of(request).leader.query(query)


@get("/tokens/{name:str}", rules=Rules(ADMINS))
async def get_token(request: HttpRequest, name: FromPath[str]) -> Fields:
    """Show a token, without its secret."""
    name = name_in(name)
    return await caller_of(request).leader.query(lambda state: _view(state, name))


@post("/tokens", rules=Rules(ADMINS, body=NewToken))
async def create_token(request: HttpRequest) -> Fields:
    """Create a token. Its secret is in this answer's `token`, and is never shown again."""
    body = await body_of(request, NewToken)

    def mutation(state: LeaderState) -> Fields:
        if body.tenant is not None:
            require_existing("tenant", body.tenant, state.scheduler.tenants)
        secret = state.tokens.create(body.name, body.role, body.tenant, body.cluster)
        return {**_view(state, body.name), "token": secret}

    return await caller_of(request).leader.mutate(mutation)


@delete("/tokens/{name:str}", rules=Rules(ADMINS))
async def delete_token(request: HttpRequest, name: FromPath[str]) -> None:
    """Delete a token, unless it is the last admin's."""
    name = name_in(name)
    await caller_of(request).leader.mutate(lambda state: state.tokens.delete(name))


ROUTES: Final = (me, list_tokens, get_token, create_token, delete_token)
