"""The route by which a gateway asks a shard which of some names it has.

It is cheap, since it makes no view of anything, and it tells a token only what other routes would.
"""

from typing import Annotated, Final, Literal

from litestar import post
from msgspec import Meta, Struct

from vecsched.model.names import parse_name
from vecsched.service.api import scope
from vecsched.service.api.access import (
    MIB,
    HttpRequest,
    Rules,
    body_of,
    caller_of,
    from_database,
    search_database,
)
from vecsched.service.api.bodies import MAX_BATCH, Body
from vecsched.service.errors import Refused
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import history, positions
from vecsched.service.storage.rows import Token
from vecsched.service.tokens import Role
from vecsched.service.workers.registry import check_scope

# A lookup of more waits its turn among the long reads.
_FEW_IDS: Final = 500


class Lookup(Body):
    """A `run` is an open one. The names of kind `session` are sessions of the `worker`.

    With `submitted_at`, the one name is that of an action, and the answer has its `seq`.
    """

    kind: Literal["action", "cluster", "environment", "queue", "run", "session", "tenant", "worker"]
    names: Annotated[list[str], Meta(max_length=MAX_BATCH)]
    worker: str = ""
    submitted_at: float | None = None


class Found(Struct):
    """Given as `after`, `seq` makes a list of actions go on behind that action."""

    names: list[str]
    seq: int | None = None


@post("/lookups", status_code=200, rules=Rules(frozenset(Role), True, Lookup, 4 * MIB, while_loading=True))
async def look_up(request: HttpRequest) -> Found:
    """Say which of some names exist within the token's scope. A gateway routes by this."""
    (leader, token), body = caller_of(request), await body_of(request, Lookup)
    if body.kind == "session":
        # Heartbeats are routed by this, so it waits neither for a pass nor for the engine to load.
        worker = leader.registry.rows.get(body.worker)
        return Found([each for each in body.names if worker is not None and each == worker.session])
    if not body.names or (token.role == Role.WORKER and body.kind != "cluster"):
        return Found([])
    for name in body.names if token.cluster is not None else ():
        check_scope(token, name)
    if not leader.is_ready:
        raise Refused(503, "loading", "the server is loading its database. Try again in a moment.")
    if body.kind != "action":
        return Found(await leader.query(lambda state: _existing(state, token, body)))
    ids, seq = [parse_name(id, "an id") for id in body.names], None
    if body.submitted_at is None:
        read = from_database if len(ids) <= _FEW_IDS else search_database
        found = await read(request, history.summaries, ids)
        queues = {id: each.queue for id, each in found.items() if each is not None}
    elif place := await from_database(request, positions.position, ids[0], body.submitted_at):
        seq, queues = place[0], {ids[0]: place[1]}
    else:
        queues = {}
    if token.is_scoped and queues:
        own = await leader.query(
            lambda state: set(filter(scope.can_see(state.scheduler, token), set(queues.values())))
        )
        queues = {id: queue for id, queue in queues.items() if queue in own}
    return Found(list(queues), seq if queues else None)


def _existing(state: LeaderState, token: Token, body: Lookup) -> list[str]:
    s, names = state.scheduler, body.names
    can_see = scope.can_see(s, token)
    if body.kind == "queue":
        return [name for name in names if name in s.queues and can_see(name)]
    if body.kind == "cluster":
        return [name for name in names if name in s.clusters]
    if body.kind == "tenant":
        return [name for name in filter(scope.can_see_tenant(s, token), names) if name in s.tenants]
    if body.kind == "worker":
        return [name for name in names if not token.is_scoped and state.registry.rows.get(name)]
    if body.kind == "run":
        return [name for name in names if (run := state.runs.get(name)) and can_see(run.queue)]
    environments = state.environments.by_name
    return [name for name in names if name in environments and can_see(environments[name].queue)]


ROUTES: Final = (look_up,)
