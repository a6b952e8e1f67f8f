"""The route that shows a cluster's nodes."""

from typing import Annotated, Final

from litestar import get
from litestar.params import FromPath, FromQuery, QueryParameter

from vecsched.service.api import node_views, scope
from vecsched.service.api.access import READERS, HttpRequest, Rules, caller_of, in_reader_thread, name_in
from vecsched.service.api.node_views import NodePage, Only, Question, Snapshot
from vecsched.service.api.paging import PAGED, MaybeNumber
from vecsched.service.fleet.configuration import require_existing
from vecsched.service.leader.state import LeaderState


@get("/clusters/{name:str}/nodes", rules=Rules(READERS, True, query=(*Question._fields, *PAGED)))
async def list_nodes(
    request: HttpRequest,
    name: FromPath[str],
    *,
    by: FromQuery[str] = "rack",
    only: FromQuery[Only | None] = None,
    search: FromQuery[str] = "",
    action: FromQuery[str | None] = None,
    node: FromQuery[str | None] = None,
    after: MaybeNumber = None,
    limit: Annotated[int, QueryParameter(ge=1, le=3000)] = 100,
) -> NodePage:
    """List a cluster's nodes by their value of the label `by`, with their use, and what is held for whom.

    `search` is any part of a node's name or of that value. `action` picks the nodes that an action uses or
    that are held for it. `node` picks one node, and adds its `detail`.
    """
    (leader, token), name = caller_of(request), name_in(name)
    asked = Question(by, only, search, action, node)

    def query(state: LeaderState) -> Snapshot:
        require_existing("cluster", name, state.scheduler.clusters)
        return node_views.snapshot(state, name, asked, scope.can_see(state.scheduler, token))

    found = await leader.ask(query)
    return await in_reader_thread(request, lambda: node_views.node_page(found, asked, after or 0, limit))


ROUTES: Final = (list_nodes,)
