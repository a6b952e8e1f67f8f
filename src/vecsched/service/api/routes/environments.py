"""Routes for warm environments. To a token, one that is outside its scope does not exist."""

import time
from typing import Any, Final

from litestar import delete, get, post
from litestar.params import FromPath, FromQuery
from msgspec import Struct

from vecsched._internal import idle_times, unfinished_in
from vecsched.config import from_plain, to_plain
from vecsched.model import Conflict, Demand, Environment, InvalidInput
from vecsched.model.errors import quote
from vecsched.model.quantities import counted
from vecsched.service.api import preparation, scope, submits
from vecsched.service.api.access import (
    MIB,
    READERS,
    SUBMITTERS,
    HttpRequest,
    Rules,
    body_of,
    caller_of,
    from_database,
    name_in,
)
from vecsched.service.api.bodies import NewEnvironment
from vecsched.service.api.paging import PAGED, After, Limit, Page, named_page
from vecsched.service.fleet.configuration import require_existing
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import history
from vecsched.service.storage.rows import Attempt, EnvironmentRow

_OUTPUT_BYTES: Final = 4096
_ACTIONS_NAMED: Final = 10
_SETTINGS: Final = ("queue", "demand", "replicas", "concurrency", "idle_ttl", "shrink")


class ReplicaView(Struct):
    """`state` is `starting`, `running` or `stopping`. `actions` has the first few that are in flight in it.

    Without `shrink`, `idle_since` is given only while all replicas on its cluster are idle.
    """

    number: int
    cluster: str
    worker: str
    state: str
    gpu_models: list[str | None]
    in_flight: int
    placed_at: float
    actions: list[str]
    idle_since: float | None


class FailureView(Struct):
    """`output` is the end of what the replica's command wrote."""

    worker: str
    ended_at: float | None
    exit_code: int | None
    reason: str | None
    output: str


class EnvironmentView(Struct):
    """`replicas` is the least and the most on a cluster, and `pool` has those that exist.

    `last_failure` is given only for an environment that is asked for by name.
    """

    name: str
    owner: str
    created_at: float
    queue: str
    demand: dict[str, Any]
    replicas: tuple[int, int]
    concurrency: int
    idle_ttl: float
    shrink: bool
    command: list[str] | None
    image: str | None
    workload: str | None
    pending: int
    in_flight: int
    pool: list[ReplicaView]
    last_failure: FailureView | None = None


def _settings(row: EnvironmentRow) -> dict[str, Any]:
    return {name: getattr(row, name) for name in _SETTINGS}


def _audited(row: EnvironmentRow) -> dict[str, Any]:
    return {**_settings(row), "demand": str(from_plain(Demand, row.demand)), "image": row.launch.image}


def _view(state: LeaderState, row: EnvironmentRow) -> EnvironmentView:
    replicas, idle = state.dispatcher.replicas, idle_times(state.scheduler, state.environments.value(row))
    pool = [
        ReplicaView(
            number,
            cluster,
            each.parts[0].worker,
            _state_of(each),
            each.gpu_models,
            len(replicas.actions_in(each)),
            each.placed_at,
            [attempt.action for attempt in replicas.actions_in(each)[:_ACTIONS_NAMED]],
            idle.get((cluster, number)),
        )
        for (cluster, number), each in sorted(replicas.of(row).items())
    ]
    in_flight = sum(each.in_flight for each in pool)
    return EnvironmentView(
        row.name,
        row.owner,
        row.created_at,
        **_settings(row),
        command=row.launch.command,
        image=row.launch.image,
        workload=row.launch.title,
        pending=unfinished_in(state.scheduler, state.environments.value(row)) - in_flight,
        in_flight=in_flight,
        pool=pool,
    )


def _state_of(replica: Attempt) -> str:
    return "stopping" if replica.stop_cause else "running" if replica.started_at else "starting"


@get("/environments", rules=Rules(READERS, True, query=("queue", *PAGED)))
async def list_environments(
    request: HttpRequest, queue: FromQuery[str | None] = None, after: After = None, limit: Limit = 100
) -> Page:
    """List warm environments, with their replicas."""
    token, serials = caller_of(request).token, dict[str, int]()

    def names(state: LeaderState) -> dict[str, int]:
        queues = scope.queues_in_scope(state.scheduler, token, queue)
        serials.update(
            (row.name, row.serial) for row in state.environments if queues is None or row.queue in queues
        )
        return serials

    def view(state: LeaderState, name: str) -> EnvironmentView | None:
        row = state.environments.by_name.get(name)
        return _view(state, row) if row and row.serial == serials[name] else None

    return await named_page(request, names, view, after, limit)


@get("/environments/{name:str}", rules=Rules(READERS, True))
async def get_environment(request: HttpRequest, name: FromPath[str]) -> EnvironmentView:
    """Show a warm environment, and the latest of its replicas that failed."""
    (leader, token), name = caller_of(request), name_in(name)

    def query(state: LeaderState) -> tuple[EnvironmentView, int]:
        row = submits.environment_named(state, token, name)
        return _view(state, row), row.serial

    view, serial = await leader.ask(query)
    if (failed := await from_database(request, history.last_failure, -serial)) is not None:
        output = await from_database(request, history.log_tail, failed, _OUTPUT_BYTES)
        view.last_failure = FailureView(
            failed.parts[0].worker, failed.ended_at, failed.exit_code, failed.reason, output
        )
    return view


@post("/environments", rules=Rules(SUBMITTERS, True, NewEnvironment, 2 * MIB))
async def create_environment(request: HttpRequest) -> EnvironmentView:
    """Create a warm environment. Its replicas start with its first action."""
    (leader, token), body = caller_of(request), await body_of(request, NewEnvironment)
    demand, launch = preparation.what_to_run(body)
    preparation.encoded(launch)
    value = Environment(
        body.name,
        preparation.pods_of(demand),
        replicas=body.replicas,
        concurrency=body.concurrency,
        idle_ttl=body.idle_ttl,
    )
    if body.workload is None and value.demand.pod_count != 1:
        raise InvalidInput("a replica is one pod. For more of them, raise replicas.")
    row = EnvironmentRow(
        value.name,
        body.queue or submits.default_queue(token),
        token.name,
        time.time(),
        to_plain(value.demand),
        value.replicas,
        value.concurrency,
        value.idle_ttl,
        body.shrink,
        launch,
    )

    def mutation(state: LeaderState) -> EnvironmentView:
        scope.check_queue(state.scheduler, token, row.queue)
        require_existing("queue", row.queue, state.scheduler.queues)
        state.environments.add(row)
        state.audit.created(token, "environment", row.name, _audited(row))
        return _view(state, row)

    return await leader.mutate(mutation)


@delete("/environments/{name:str}", rules=Rules(SUBMITTERS, True))
async def delete_environment(request: HttpRequest, name: FromPath[str]) -> None:
    """Delete an environment that has no unfinished action, and stop its replicas."""
    (leader, token), name = caller_of(request), name_in(name)

    def mutation(state: LeaderState) -> None:
        row = submits.environment_named(state, token, name)
        scope.check_owner(token, "environment", name, row.owner)
        if count := unfinished_in(state.scheduler, state.environments.value(row)):
            raise Conflict(
                f"environment {quote(name)} has {counted(count, 'unfinished action')}. "
                "Let its work end, or cancel it. `vecsched get actions` shows which actions are in it."
            )
        state.dispatcher.replicas.delete_environment(row)
        state.audit.deleted(token, "environment", name, _audited(row))

    await leader.mutate(mutation)


ROUTES: Final = (list_environments, get_environment, create_environment, delete_environment)
