"""Routes that workers call, and those that show them."""

from typing import Final, TypeVar

from litestar import delete, get, patch, post, put
from litestar.params import FromPath, FromQuery
from msgspec import UNSET

from vecsched.config import to_plain
from vecsched.model import NodeGroup
from vecsched.model.names import parse_name
from vecsched.service import timing
from vecsched.service.api import admissions, fleet_views
from vecsched.service.api.access import (
    ADMINS,
    MIB,
    READERS,
    WORKERS,
    HttpRequest,
    Rules,
    body_of,
    caller_of,
    elector_of,
    name_in,
    search_database,
    with_history,
)
from vecsched.service.api.bodies import Admissions, FromWorker, Heartbeat, Join, Reports, Resize, WorkerUpdate
from vecsched.service.api.conditions import Past
from vecsched.service.api.fleet_views import WorkerView
from vecsched.service.api.paging import PAGED, After, Limit, Page, named_page
from vecsched.service.errors import Refused, forbidden, not_found, not_leader
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import history
from vecsched.service.storage.rows import ClusterWorker, NodeWorker
from vecsched.worker.admission_protocol import Admitted, Standing
from vecsched.worker.protocol import HeartbeatReply, Joined, Resized, Taken

B = TypeVar("B", bound=FromWorker)


async def _from_worker(request: HttpRequest, kind: type[B]) -> B:
    body, leader = await body_of(request, kind), caller_of(request).leader
    if body.epoch > leader.epoch:
        raise Refused(
            503,
            "old_epoch",
            f"the server is at epoch {leader.epoch}, and the worker has seen {body.epoch}. "
            "If the database was restored from a backup, restart the worker.",
        )
    return body


@put("/workers/{name:str}", rules=Rules(WORKERS, body=Join, body_bytes=32 * MIB))
async def join(request: HttpRequest, name: FromPath[str]) -> Joined:
    """Begin a session, as a node of a cluster or as all of it."""
    (leader, token), name, body = caller_of(request), name_in(name), await _from_worker(request, Join)
    node = NodeGroup(name, 1, body.resources, labels=body.labels, taints=body.taints)
    row = (
        name,
        body.session,
        parse_name(body.cluster, "cluster"),
        parse_name(body.executor, "executor"),
        to_plain(node.resources),
        dict(node.labels),
        body.slots,
        parse_name(body.address, "address"),
        elector_of(request).options.heartbeat,
    )
    worker = (
        NodeWorker(*row, taints=list(node.taints) or UNSET)
        if body.survey is None
        else ClusterWorker(*row, report=body.survey)
    )
    worker.kinds = UNSET if body.kinds is None else body.kinds
    pending = await leader.mutate(lambda state: state.worker_manager.join(worker, token))
    if pending.error is not None:
        raise pending.error
    return Joined(epoch=leader.epoch, heartbeat=pending.worker.heartbeat, shard=leader.shard)


@post(
    "/workers/{name:str}/heartbeat", status_code=200, rules=Rules(WORKERS, body=Heartbeat, while_loading=True)
)
async def heartbeat(request: HttpRequest, name: FromPath[str]) -> HeartbeatReply:
    """Renew a worker's lease, and tell it how its orders have changed since its cursor."""
    (leader, token), name, body = caller_of(request), name_in(name), await _from_worker(request, Heartbeat)
    worker, session = leader.registry.find(name, body.session, token)
    session.note_heartbeat()
    if not session.is_connected and not (worker.leaving or worker.draining):
        leader.reconcile_worker(name)
    if body.wait and not (leader.is_ready and session.has_changes(body.cursor)):
        await session.wait(worker.heartbeat)
    # Asked last: a renewal must come from a server that led at some time after the request was sent.
    if not leader.is_leading():
        raise not_leader()
    leader.registry.find(name, body.session, token)
    lease = worker.heartbeat * timing.WORKER_LEASE
    if not leader.is_ready:
        return HeartbeatReply(
            epoch=leader.epoch, lease=lease, cursor=body.cursor, whole=False, orders=[], closed=[]
        )
    whole, assignments, closed = session.changes_since(body.cursor)
    return HeartbeatReply(
        epoch=leader.epoch, lease=lease, cursor=session.cursor, whole=whole, orders=assignments, closed=closed
    )


@post("/workers/{name:str}/reports", status_code=200, rules=Rules(WORKERS, body=Reports, body_bytes=32 * MIB))
async def report(request: HttpRequest, name: FromPath[str]) -> Taken:
    """Report starts, output and ends. Repeats are harmless."""
    (leader, token), name, body = caller_of(request), name_in(name), await _from_worker(request, Reports)

    def mutation(state: LeaderState) -> None:
        worker, _ = state.registry.find(name, body.session, token)
        if body.state != "up":
            state.worker_manager.leave(worker)
        if body.survey is not None and isinstance(worker, ClusterWorker):
            state.worker_manager.update_cluster(worker, body.survey)
        state.dispatcher.write(name, body.output)
        state.dispatcher.report(name, body.reports)
        if body.state == "gone":
            state.worker_manager.end(worker, "shut down")

    async with leader.registry.output_gate.admit(body.reports, body.output):
        await leader.mutate(mutation)
    return Taken(epoch=leader.epoch)


@post("/workers/{name:str}/resizes", status_code=200, rules=Rules(WORKERS, body=Resize, body_bytes=16 * MIB))
async def resize(request: HttpRequest, name: FromPath[str]) -> Resized:
    """Have an attempt charged for the pods that it has now. Repeats are harmless."""
    (leader, token), name, body = caller_of(request), name_in(name), await _from_worker(request, Resize)

    def mutation(state: LeaderState) -> Resized:
        state.registry.find(name, body.session, token)
        return state.dispatcher.resize(name, body.key, body.number, body.counts, set(body.finished))

    return await leader.mutate(mutation)


@post(
    "/workers/{name:str}/admissions",
    status_code=200,
    rules=Rules(WORKERS, body=Admissions, body_bytes=32 * MIB),
)
async def admit(request: HttpRequest, name: FromPath[str]) -> Admitted:
    """Submit, update and cancel the actions of objects in the worker's cluster. Repeats are harmless."""
    (leader, token), name, body = caller_of(request), name_in(name), await _from_worker(request, Admissions)
    worker, _ = leader.registry.find(name, body.session, token)
    if not isinstance(worker, ClusterWorker):
        raise forbidden("only the worker of a Kubernetes cluster admits objects.")
    cluster, items, listed = worker.cluster, admissions.prepare(body.submit), []
    if body.unfinished:
        listed = await search_database(request, history.unfinished, admissions.owner_of(cluster, ""))

    def mutation(past: Past, state: LeaderState) -> dict[str, Standing]:
        state.registry.find(name, body.session, token)
        return admissions.apply(state.scheduler, cluster, body, items, listed, past)

    answer = await with_history(request, leader.mutate, mutation)
    if body.explain:
        await leader.read(lambda state: admissions.explain(state.scheduler, cluster, body.explain, answer))
    return Admitted(epoch=leader.epoch, actions=answer)


def _view(state: LeaderState, name: str) -> WorkerView:
    if (worker := state.registry.rows.get(name)) is None:
        raise not_found("worker", name)
    return fleet_views.worker_view(state.registry, worker)


@get("/workers", rules=Rules(READERS, query=PAGED))
async def list_workers(request: HttpRequest, after: After = None, limit: Limit = 100) -> Page:
    """List workers."""
    return await named_page(
        request,
        lambda state: (each.name for each in state.registry.rows),
        lambda state, name: state.registry.rows.get(name) and _view(state, name),
        after,
        limit,
    )


@get("/workers/{name:str}", rules=Rules(READERS))
async def get_worker(request: HttpRequest, name: FromPath[str]) -> WorkerView:
    """Show a worker."""
    name = name_in(name)
    return await caller_of(request).leader.query(lambda state: _view(state, name))


@patch("/workers/{name:str}", rules=Rules(ADMINS, body=WorkerUpdate))
async def update_worker(request: HttpRequest, name: FromPath[str]) -> WorkerView:
    """Drain a worker, so that it finishes its work and gets no more, or resume it."""
    token, name, body = caller_of(request).token, name_in(name), await body_of(request, WorkerUpdate)

    def mutation(state: LeaderState) -> WorkerView:
        if state.worker_manager.set_draining(name, body.draining):
            state.audit.updated(
                token, "worker", name, {"draining": not body.draining}, {"draining": body.draining}
            )
        return _view(state, name)

    return await caller_of(request).leader.mutate(mutation)


@delete("/workers/{name:str}", rules=Rules(ADMINS, query=("lost",)))
async def delete_worker(request: HttpRequest, name: FromPath[str], lost: FromQuery[bool] = False) -> None:
    """Remove a worker that has gone, and its nodes. `lost` declares that none of its pods runs any more."""
    (leader, token), name = caller_of(request), name_in(name)

    def mutation(state: LeaderState) -> None:
        view = _view(state, name)
        state.worker_manager.delete(name, lost)
        state.audit.deleted(token, "worker", name, {"cluster": view.cluster, "in_flight": view.in_flight})

    await leader.mutate(mutation)


ROUTES: Final = (
    join,
    heartbeat,
    report,
    resize,
    admit,
    list_workers,
    get_worker,
    update_worker,
    delete_worker,
)
