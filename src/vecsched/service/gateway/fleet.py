"""Routing configuration: fleets, queues and what-ifs. Each goes whole to one shard.

That is the shard which has the names that the request uses. All of them must agree, and a request that has
only new names must name its shard.
"""

from typing import Any, Final

from msgspec import Struct

from vecsched.client._target import segment
from vecsched.model.errors import quote
from vecsched.service.errors import Refused
from vecsched.service.gateway.answers import (
    NAME_THE_SHARD,
    Answer,
    crossing,
    json_answer,
    listed,
    partial,
    unavailable,
)
from vecsched.service.gateway.asking import ask_all
from vecsched.service.gateway.directory import locate
from vecsched.service.gateway.request import Request
from vecsched.service.gateway.routing import (
    Reference,
    any_shard,
    by_kind,
    needs_shard,
    refuse_crossing,
    shard_of,
    tokens_of,
)
from vecsched.service.gateway.shard import Shard

_PARTS: Final = ("clusters", "queues", "tenants")


class _Entry(Struct):
    """A cluster, a queue or a tenant. A shard checks these fields, and takes one name in place of a list."""

    name: Any = None
    tenant: Any = None
    parent: Any = None
    clusters: Any = None
    prefer: Any = None

    def references(self) -> list[Reference]:
        clusters = _names(self.clusters) + _names(self.prefer)
        tenants = _names(self.tenant) + _names(self.parent)
        return [
            *(Reference("cluster", name) for name in clusters),
            *(Reference("tenant", name) for name in tenants),
        ]

    def defined(self, kind: str) -> list[Reference]:
        return [Reference(kind, name) for name in _names([self.name])]


class _Fleet(Struct):
    clusters: list[_Entry] | None = None
    queues: list[_Entry] | None = None
    tenants: list[_Entry] | None = None


class _WhatIf(Struct):
    queue: _Entry


def _names(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


async def get_fleet(request: Request) -> Answer:
    """Unite the shards' fleets. The result must read as a fleet file, so entries do not say their shard."""
    replies = await ask_all(request.shards, request.pass_to)
    parts: dict[str, dict[str, Any]] = {key: {} for key in _PARTS}
    for fleet in map(Answer.json, replies.accepted().values()):
        for key, entries in parts.items():
            for entry in fleet[key]:
                entries.setdefault(entry["name"], entry)
    united = {key: list(entries.values()) for key, entries in parts.items()}
    return json_answer(united | partial(replies.missing) if replies.missing else united)


async def apply(request: Request) -> Answer:
    if (fleet := request.fields(_Fleet)) is None:
        return await request.relay(await any_shard(request))
    entries = [(key[:-1], entry) for key in _PARTS for entry in getattr(fleet, key) or ()]
    defined = [each for kind, entry in entries for each in entry.defined(kind)]
    used = sorted({each for _, entry in entries for each in entry.references()} - {*defined})
    shard = await _shard_for(request, "this fleet", defined, used)
    # Two shards may each have a queue or a tenant of one name, but a cluster's workers serve only one.
    clusters = [each.name for each in defined if each.kind == "cluster"]
    if clusters and len(request.shards) < len(request.all_shards):
        located = await locate(request.widened(), "cluster", clusters, briefly=True)
        for name, (holders, _) in located.places.items():
            if holders and shard not in holders and shard in located.open:
                raise _spanning(
                    "this fleet", f"the request names {listed([shard])}", Reference("cluster", name), holders
                )
    return await request.relay(shard)


async def create_queue(request: Request) -> Answer:
    if (queue := request.fields(_Entry)) is None or not (defined := queue.defined("queue")):
        return await request.relay(await any_shard(request))
    request.is_fresh = True
    if len(request.shards) > 1 and (
        holders := (await locate(request, "queue", [queue.name])).places[queue.name].holders
    ):
        message = f"there is a queue {quote(queue.name)} already, on {listed(holders)}."
        raise Refused(409, "conflict", f"{message} Update it, or choose another name.")
    return await request.relay(
        await _shard_for(request, f"queue {quote(queue.name)}", defined, queue.references())
    )


async def update_queue(request: Request) -> Answer:
    request.is_fresh = True
    shard, fields = await shard_of(request, "queue", request.name), request.fields(_Entry)
    await refuse_crossing(request, shard, [] if fields is None else fields.references())
    return await request.relay(shard)


async def what_if(request: Request) -> Answer:
    if (body := request.fields(_WhatIf)) is None or not (defined := body.queue.defined("queue")):
        return await request.relay(await any_shard(request))
    what = f"queue {quote(body.queue.name)}"
    return await request.relay(await _shard_for(request, what, defined, body.queue.references()))


async def delete_tenant(request: Request) -> Answer:
    """A shard deletes a tenant's tokens with it. Other shards' copies cover nothing, and go too."""
    answer = await request.relay(shard := await shard_of(request, "tenant", request.name))
    if answer.is_success:
        others = (each for each in request.shards if each is not shard)
        await ask_all(others, lambda other: _delete_tokens(request, other))
    return answer


async def _delete_tokens(request: Request, shard: Shard) -> Answer:
    async for token in tokens_of(request, shard):
        if (token["tenant"], token["queues"]) == (request.name, []):
            await request.call(shard, "DELETE", f"/v1/tokens/{segment(token['name'], 'a name')}")
    return Answer(204)


async def _shard_for(request: Request, what: str, defined: list[Reference], used: list[Reference]) -> Shard:
    """Return the one shard for a request that sets what is `defined`, and refers to what is `used`."""
    if len(request.shards) == 1:
        await refuse_crossing(request, request.shards[0], used)
        return request.shards[0]
    request.is_fresh = True
    candidates, reason = request.shards, ""
    for kind, names in by_kind([*defined, *used]).items():
        located = await locate(request, kind, names)
        for name, (holders, _) in located.places.items():
            if not holders and located.missing:
                fix = f"Try again later, or name the shard {NAME_THE_SHARD}."
                raise unavailable(located.missing, f"and it may have {kind} {quote(name)}", fix)
            if kind == "queue":
                located.home(name)
            if holders and not {*holders} & {*candidates}:
                raise _spanning(what, reason, Reference(kind, name), holders)
            if holders and not {*holders} >= {*candidates}:
                candidates = [shard for shard in candidates if shard in holders]
                reason = f"{kind} {quote(name)} is on {listed(holders)}"
    if len(candidates) > 1:
        # A token that only one shard knows leaves no choice.
        located = await locate(request, "queue", ())
        candidates = [shard for shard in candidates if shard in (*located.open, *located.missing)]
    if len(candidates) > 1:
        raise needs_shard(what, candidates)
    return candidates[0]


def _spanning(what: str, reason: str, reference: Reference, holders: list[Shard]) -> Refused:
    return crossing(
        f"{what} spans shards: {reason}, and {reference.kind} {quote(reference.name)} is on "
        f"{listed(holders)}. Quotas and clusters do not cross shards. Give each shard its own queues and "
        "tenants, in a request of its own."
    )
