"""Routes for tokens."""

from typing import Final

from litestar import Response, delete, get, post
from litestar.params import FromPath

from vecsched.model import InvalidInput
from vecsched.model.errors import quote
from vecsched.service.api import scope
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
from vecsched.service.api.paging import PAGED, After, Limit, Page, named_page
from vecsched.service.fleet.configuration import require_existing
from vecsched.service.leader.state import LeaderState
from vecsched.service.tokens import digest_of, settings_of


def _view(state: LeaderState, name: str) -> Fields:
    token = state.tokens.named(name)
    return {"name": name, **settings_of(token), "created_at": token.created_at}


@get("/me", rules=Rules(READERS, True))
async def me(request: HttpRequest) -> Fields:
    """Show the caller's own token. `synthetic` says that this server is a demo."""
    token, is_demo = caller_of(request).token, elector_of(request).options.is_demo
    return {"name": token.name, **settings_of(token), "synthetic": is_demo}


@get("/tokens", rules=Rules(ADMINS, query=PAGED))
async def list_tokens(request: HttpRequest, after: After = None, limit: Limit = 100) -> Page:
    """List tokens, without their secrets."""
    return await named_page(
        request,
        lambda state: (token.name for token in state.tokens.rows),
        lambda state, name: state.tokens.rows.get(name) and _view(state, name),
        after,
        limit,
    )


@get("/tokens/{name:str}", rules=Rules(ADMINS))
async def get_token(request: HttpRequest, name: FromPath[str]) -> Fields:
    """Show a token, without its secret."""
    name = name_in(name)
    return await caller_of(request).leader.query(lambda state: _view(state, name))


@post("/tokens", rules=Rules(ADMINS, body=NewToken))
async def create_token(request: HttpRequest) -> Response[Fields]:
    """Create a token. Its secret is in this answer's `token`, and is never shown again.

    With a `secret`, the same request again answers 200, and changes nothing.
    """
    (leader, token), body = caller_of(request), await body_of(request, NewToken)
    queues = None if body.queues is None else list(dict.fromkeys(body.queues))
    if queues == [] and body.secret is None:
        raise InvalidInput("queues is empty, so the token could do nothing. Name a queue, or leave it out.")

    def mutation(state: LeaderState) -> Response[Fields]:
        s = state.scheduler
        if body.secret is not None and (known := state.tokens.find(digest_of(body.secret))):
            asked = {name: getattr(body, name) for name in settings_of(known)} | {"queues": queues}
            if (known.name, settings_of(known)) == (body.name, asked):
                return Response({**_view(state, body.name), "token": body.secret}, status_code=200)
        if body.tenant is not None and queues != []:
            require_existing("tenant", body.tenant, s.tenants)
        for queue in queues or ():
            tenant = s.queues[require_existing("queue", queue, s.queues)].tenant
            if body.tenant is not None and not scope.is_under(s, tenant, body.tenant):
                raise InvalidInput(
                    f"queue {quote(queue)} is not under tenant {quote(body.tenant)}. Leave one out."
                )
        secret = state.tokens.create(
            body.name, body.role, body.tenant, body.cluster, queues, body.own_only, body.secret
        )
        state.audit.created(token, "token", body.name, settings_of(state.tokens.named(body.name)))
        return Response({**_view(state, body.name), "token": secret})

    return await leader.mutate(mutation)


@delete("/tokens/{name:str}", rules=Rules(ADMINS))
async def delete_token(request: HttpRequest, name: FromPath[str]) -> None:
    """Delete a token, unless it is the last admin's."""
    (leader, token), name = caller_of(request), name_in(name)
    await leader.mutate(
        lambda state: state.audit.deleted(token, "token", name, settings_of(state.tokens.delete(name)))
    )


ROUTES: Final = (me, list_tokens, get_token, create_token, delete_token)
