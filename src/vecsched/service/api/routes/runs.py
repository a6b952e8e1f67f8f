"""Routes for runs: those that were created by name, and those that only their actions name."""

import time
from collections import Counter
from typing import Final

from litestar import delete, get, post
from litestar.params import FromPath, FromQuery
from msgspec import Struct

from vecsched.model import Conflict
from vecsched.model.errors import quote
from vecsched.model.names import parse_name
from vecsched.service.api import scope, submits
from vecsched.service.api.access import (
    READERS,
    SUBMITTERS,
    HttpRequest,
    Rules,
    body_of,
    caller_of,
    name_in,
    search_database,
)
from vecsched.service.api.bodies import NewRun
from vecsched.service.api.paging import PAGED, After, Limit, Page
from vecsched.service.errors import not_found
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import run_counts
from vecsched.service.storage.rows import RunRow
from vecsched.service.storage.run_counts import RunCounts


class RunView(Struct):
    """A run is `open` from its creation to its deletion, and only then has a default `queue` and an `owner`.

    `queues` are those of its actions, and `states` counts the actions that are within the retention.
    """

    name: str
    open: bool
    queue: str | None
    owner: str | None
    queues: list[str]
    actions: int
    states: dict[str, int]


def _view(name: str, row: RunRow | None, counts: RunCounts | None) -> RunView:
    queues, states = counts or RunCounts(set(), Counter())
    queue, owner = (None, None) if row is None else (row.queue, row.owner)
    return RunView(name, row is not None, queue, owner, sorted(queues), states.total(), dict(states))


async def _visible(request: HttpRequest, queue: str | None) -> tuple[list[str] | None, dict[str, RunRow]]:
    """Return the queues to look in, and their open runs."""
    leader, token = caller_of(request)

    def query(state: LeaderState) -> tuple[list[str] | None, dict[str, RunRow]]:
        queues = scope.queues_in_scope(state.scheduler, token, queue)
        return queues, {row.name: row for row in state.runs if queues is None or row.queue in queues}

    return await leader.query(query)


@get("/runs", rules=Rules(READERS, True, query=("queue", *PAGED)))
async def list_runs(
    request: HttpRequest, queue: FromQuery[str | None] = None, after: After = None, limit: Limit = 100
) -> Page:
    """List runs, with their actions counted by state. A page of large runs may end early."""
    queues, rows = await _visible(request, queue)
    after = None if after is None else parse_name(after, "after")
    counts, has_more = await search_database(request, run_counts.page, queues, after, limit)
    last = max(counts) if has_more else None
    others = (name for name in rows if name > (after or "") and (last is None or name < last))
    names = sorted({*counts, *others})
    items = [_view(name, rows.get(name), counts.get(name)) for name in names[:limit]]
    return Page(items, items[-1].name if has_more or len(names) > limit else None)


@get("/runs/{name:str}", rules=Rules(READERS, True))
async def get_run(request: HttpRequest, name: FromPath[str]) -> RunView:
    """Show a run."""
    name, (queues, rows) = name_in(name), await _visible(request, None)
    counts = await search_database(request, run_counts.of_run, queues, name)
    if name not in rows and not counts.states:
        raise not_found("run", name)
    return _view(name, rows.get(name), counts)


@post("/runs", rules=Rules(SUBMITTERS, True, NewRun))
async def create_run(request: HttpRequest) -> RunView:
    """Open a run. Its queue is the default for its actions, and it stays in flight there between them."""
    (leader, token), body = caller_of(request), await body_of(request, NewRun)
    name, queue = parse_name(body.name, "a run's name"), body.queue or submits.default_queue(token)

    def mutation(state: LeaderState) -> tuple[RunRow, list[str] | None]:
        scope.check_queue(state.scheduler, token, queue)
        if (row := state.runs.get(name)) is None:
            state.scheduler.open_run(name, queue=queue)
            state.runs.put(name, row := RunRow(name, queue, token.name, time.time()))
            state.audit.created(token, "run", name, {"queue": queue})
        elif (row.queue, row.owner) != (queue, token.name):
            raise Conflict(f"there is a run {quote(name)} already. Delete it, or choose another name.")
        return row, scope.queues_in_scope(state.scheduler, token, None)

    row, queues = await leader.mutate(mutation)
    return _view(name, row, await search_database(request, run_counts.of_run, queues, name))


@delete("/runs/{name:str}", rules=Rules(SUBMITTERS, True))
async def delete_run(request: HttpRequest, name: FromPath[str]) -> None:
    """Close a run that was created. Its actions go on."""
    (leader, token), name = caller_of(request), name_in(name)

    def mutation(state: LeaderState) -> None:
        if (row := state.runs.get(name)) is None or not scope.can_see(state.scheduler, token)(row.queue):
            hint = " Only a run that was created can be deleted. To stop a run's actions, cancel them."
            raise not_found("open run", name, hint)
        scope.check_owner(token, "run", name, row.owner)
        state.scheduler.close_run(name)
        state.runs.put(name, None)
        state.audit.deleted(token, "run", name, {"queue": row.queue})

    await leader.mutate(mutation)


ROUTES: Final = (list_runs, get_run, create_run, delete_run)
