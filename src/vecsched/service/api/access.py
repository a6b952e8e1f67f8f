"""Who may call a route, and the reading of what they send."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar
from urllib.parse import unquote

from litestar import Request
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler

from vecsched.model.errors import InvalidInput, unknown_key
from vecsched.model.names import parse_name
from vecsched.service.api import bodies
from vecsched.service.api.conditions import NeedsHistory, Past
from vecsched.service.errors import Refused, forbidden, not_leader
from vecsched.service.leader.election import LeaderElector
from vecsched.service.leader.loop import LeaderLoop
from vecsched.service.leader.pacing import ReaderThread
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import history
from vecsched.service.storage.rows import Token
from vecsched.service.tokens import Role, digest_of

T = TypeVar("T")
HttpRequest: TypeAlias = Request[Any, Any, Any]

ADMINS: Final = frozenset({Role.ADMIN})
SUBMITTERS: Final = ADMINS | {Role.SUBMIT}
READERS: Final = SUBMITTERS | {Role.READ}
WORKERS: Final = ADMINS | {Role.WORKER}
MIB: Final = 2**20


class Rules(NamedTuple):
    """`roles` is None for a route that is open. A route `for_scoped` tokens keeps to their queues itself."""

    roles: frozenset[Role] | None
    for_scoped: bool = False
    body: Any = None
    body_bytes: int = MIB
    query: tuple[str, ...] = ()
    while_loading: bool = False
    open_on_standby: bool = False


class Caller(NamedTuple):
    leader: LeaderLoop
    token: Token


def elector_of(connection: ASGIConnection[Any, Any, Any, Any]) -> LeaderElector:
    elector: LeaderElector = connection.app.state.elector
    return elector


async def guard(connection: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
    """Refuse a request that may not be served. A route without rules is for admins."""
    rules: Rules = handler.opt.get("rules", Rules(ADMINS))
    if rules.roles is None or (rules.open_on_standby and elector_of(connection).role == "standby"):
        return
    header = next((value for name, value in connection.scope["headers"] if name == b"authorization"), b"")
    scheme, _, secret = header.decode("latin-1").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Refused(
            401, "unauthorized", "no token was given. Set VECSCHED_TOKEN, or send it as a bearer token."
        )
    elector = elector_of(connection)
    if (leader := elector.leader) is None or not leader.is_leading():
        raise not_leader()
    digest = digest_of(secret.strip())
    token = elector.own_token if digest == elector.own_token.digest else leader.tokens.find(digest)
    if token is None:
        raise Refused(401, "unauthorized", "the token is not known here. Ask an admin for one.")
    if token.role not in rules.roles:
        allowed = " or ".join(sorted(rules.roles))
        raise forbidden(f"a token with role {token.role} may not do this. Use one with role {allowed}.")
    if token.is_scoped and not rules.for_scoped:
        raise forbidden("a token that is held to a tenant or to queues may not do this. Use one that is not.")
    if not (leader.is_ready or rules.while_loading):
        raise Refused(503, "loading", "the server is loading its database. Try again in a moment.")
    for name in connection.query_params if connection.scope["query_string"] else ():
        if name not in rules.query:
            raise unknown_key(name, rules.query or ["(none)"], "parameter")
    connection.scope["state"]["caller"] = Caller(leader, token)


def caller_of(request: HttpRequest) -> Caller:
    caller: Caller = request.scope["state"]["caller"]
    return caller


def name_in(segment: str) -> str:
    """Return the name in a part of a path. Routing leaves those encoded, so that a name may hold a slash."""
    try:
        return parse_name(unquote(segment, errors="strict"), "the name in the path")
    except UnicodeDecodeError:
        raise InvalidInput("the path is not UTF-8. Percent-encode the name's UTF-8 bytes.") from None


async def body_of(request: HttpRequest, kind: type[T]) -> T:
    most: int = request.route_handler.opt["rules"].body_bytes
    declared = next((value for name, value in request.scope["headers"] if name == b"content-length"), b"0")
    chunks, size, has_more = [], 0, int(declared) <= most
    while has_more and size <= most:
        message: Any = await request.receive()
        if message["type"] != "http.request":
            raise InvalidInput("the request was cut short. Send it again.")
        chunks.append(message.get("body", b""))
        size, has_more = size + len(chunks[-1]), message.get("more_body", False)
    if max(size, int(declared)) > most:
        raise Refused(
            413, "too_large", f"the body is above the limit of {most // MIB} MiB. Split or shorten it."
        )
    return bodies.decode(b"".join(chunks), kind)


async def from_database(
    request: HttpRequest, read: Callable[..., T], *arguments: object, **options: object
) -> T:
    """Look up a few rows by their keys."""
    return await asyncio.to_thread(read, elector_of(request).database, *arguments, **options)


async def search_database(
    request: HttpRequest, read: Callable[..., T], *arguments: object, **options: object
) -> T:
    """Make a read that may be long or large, in its turn."""
    return await in_reader_thread(request, partial(read, elector_of(request).database, *arguments, **options))


async def in_reader_thread(request: HttpRequest, call: Callable[[], T]) -> T:
    reader: ReaderThread = request.app.state.reader
    return await reader.run(call)


async def with_history(
    request: HttpRequest,
    ask: Callable[[Callable[[LeaderState], T]], Awaitable[T]],
    call: Callable[[Past, LeaderState], T],
) -> T:
    """Give `call` to the leader's `mutate` or `query`, and again with any forgotten actions that it needs.

    The database is read here, so that the scheduling thread never waits for it.
    """
    past: Past = {}
    while True:
        try:
            return await ask(partial(call, past))
        except NeedsHistory as needed:
            past = {**past, **await from_database(request, history.summaries, needed.ids)}
