"""Routing what goes into a queue: submits, runs, environments, and an action that changes its queue.

A submit goes to the shard of its queue, which is found by the rule that a server uses. The choice depends on
the request and on the shards' configuration, and not on which are up, so a repeat goes the same way.
"""

from collections.abc import Sequence

from msgspec import Struct

from vecsched.model.arrays import parse_array
from vecsched.model.errors import InvalidInput, quote
from vecsched.service.errors import Refused
from vecsched.service.gateway.answers import Answer, crossing, listed, unavailable
from vecsched.service.gateway.directory import default_queue, locate
from vecsched.service.gateway.request import Request
from vecsched.service.gateway.routing import (
    Handler,
    Reference,
    any_shard,
    by_kind,
    refuse_crossing,
    routed,
    shard_of,
)
from vecsched.service.gateway.shard import Shard


class _Submit(Struct):
    id: str | None = None
    queue: str | None = None
    environment: str | None = None
    run: str | None = None
    parent: str | None = None
    after: list[str] | None = None
    clusters: list[str] | None = None
    prefer: list[str] | None = None
    array: str | None = None


class _Batch(Struct):
    actions: list[_Submit]


class _InQueue(Struct):
    name: str = ""
    queue: str | None = None


async def submit(request: Request) -> Answer:
    item = request.fields(_Submit)
    return await _submit(request, [] if item is None else [item])


async def submit_many(request: Request) -> Answer:
    batch = request.fields(_Batch)
    return await _submit(request, [] if batch is None else batch.actions)


async def _submit(request: Request, items: Sequence[_Submit]) -> Answer:
    own = {item.id for item in items}
    # A shard takes a parent or a cluster that it does not know, so these are looked for first.
    unchecked = [Reference("action", item.parent) for item in items if item.parent and item.parent not in own]
    unchecked += (
        Reference("cluster", name)
        for item in items
        for name in (*(item.clusters or ()), *(item.prefer or ()))
    )

    async def send(shard: Shard) -> Answer:
        if unchecked:
            await refuse_crossing(request, shard, unchecked)
        return await request.relay(shard)

    shard, answer = await routed(request, lambda: _shard_of_all(request, items), send)
    if answer.status in (400, 404):
        named = [Reference("action", id) for item in items for id in item.after or () if id not in own]
        named += (Reference("environment", item.environment) for item in items if item.environment)
        await refuse_crossing(request, shard, named, are_required=True)
        await _refuse_other_queues(request, shard, items)
    return answer


async def _refuse_other_queues(request: Request, shard: Shard, items: Sequence[_Submit]) -> None:
    """Say where a queue is, if a request that names one shard is for the queue of another."""
    if len(request.shards) == len(request.all_shards) or not (names := {i.queue for i in items if i.queue}):
        return
    for name, (holders, _) in (await locate(request.widened(), "queue", names, briefly=True)).places.items():
        if holders and shard not in holders:
            raise crossing(
                f"queue {quote(name)} is on {listed(holders)}, and this request names {listed([shard])}. "
                "Name that shard, or none."
            )


async def _shard_of_all(request: Request, items: Sequence[_Submit]) -> Shard:
    if len(request.shards) == 1 or not items:
        return await any_shard(request)
    homes: dict[Shard, Reference] = {}
    deciding = {_decider(item) for item in items}
    runs = [each.name for each in deciding if each and each.kind == "run"]
    closed = await _place_runs(request, runs, items, homes) if runs else False
    references = {each for each in deciding if each and each.kind != "run"}
    if closed or None in deciding:
        references.add(Reference("queue", await default_queue(request)))
    fallback = None
    for kind, names in by_kind(sorted(references)).items():
        located = await locate(request, kind, names)
        for name in names:
            if (home := located.home(name)) is None:
                fallback = located.open[0]
            else:
                homes.setdefault(home, Reference(kind, name))
    if len(homes) > 1:
        first, second, *_ = (
            f"{kind} {quote(name)} is on {listed([home])}" for home, (kind, name) in homes.items()
        )
        raise crossing(
            f"a batch is taken whole by one shard, but {first} and {second}. Submit one batch for each shard."
        )
    # If a name is on no shard, the batch is refused wherever it goes.
    return next(iter(homes), fallback) or await any_shard(request)


def _decider(item: _Submit) -> Reference | None:
    """Return what decides an item's shard, unless it is the default queue."""
    if item.queue is not None:
        return Reference("queue", item.queue)
    if item.environment is not None:
        return Reference("environment", item.environment)
    run = item.id if item.array is not None and item.run is None else item.run
    return None if run is None else Reference("run", run)


async def _place_runs(
    request: Request, runs: list[str], items: Sequence[_Submit], homes: dict[Shard, Reference]
) -> bool:
    """Add the shards of the open runs to `homes`. Return True if the default queue decides for the others."""
    located, closed = await locate(request, "run", runs), set[Reference | None]()
    for name in runs:
        if not located.places[name].holders and located.missing:
            raise unavailable(
                located.missing, f"and run {quote(name)} may have its queue there", "Name the queue."
            )
        if (home := located.home(name)) is None:
            closed.add(Reference("run", name))
        else:
            homes.setdefault(home, Reference("run", name))
    if not closed:
        return False
    # The run may have been open when this submit was first made, and have been deleted since.
    ids = [id for item in items if _decider(item) in closed and (id := _first_id(item))]
    known = await locate(request, "action", ids)
    earlier = {home: Reference("action", id) for id in ids if (home := known.home(id))}
    homes |= earlier
    return not earlier


def _first_id(item: _Submit) -> str | None:
    if item.array is None:
        return item.id
    try:
        return f"{item.id or item.run}-{parse_array(item.array, 'array').indexes[0]}"
    except InvalidInput:
        return None


def create(kind: str) -> Handler:
    """Return a handler that creates a run or an environment on the shard of its queue."""

    async def handle(request: Request) -> Answer:
        if (body := request.fields(_InQueue)) is None or len(request.shards) == 1:
            return await request.relay(await any_shard(request))
        request.is_fresh = True
        shard = await shard_of(request, "queue", body.queue or await default_queue(request))
        holders = (await locate(request, kind, [body.name], briefly=True)).places[body.name].holders
        if others := [each for each in holders if each is not shard]:
            message = (
                f"{listed(others)} has {kind} {quote(body.name)} already. Delete it, or choose another name."
            )
            raise Refused(409, "conflict", message)
        return await request.relay(shard)

    return handle


async def update(request: Request) -> Answer:
    shard, body = await shard_of(request, "action", request.name), request.fields(_InQueue)
    answer = await request.relay(shard)
    if answer.status in (400, 403) and body is not None and body.queue is not None:
        await refuse_crossing(request, shard, [Reference("queue", body.queue)], are_required=True)
    return answer
