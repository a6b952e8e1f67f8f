"""Choosing the one shard that a request is for."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from typing import Final, NamedTuple, TypeAlias
from urllib.parse import urlencode

from vecsched.model.errors import quote
from vecsched.service.errors import Refused
from vecsched.service.gateway import merging
from vecsched.service.gateway.answers import (
    NAME_THE_SHARD,
    Answer,
    ambiguous,
    crossing,
    json_answer,
    listed,
    partial,
    unavailable,
)
from vecsched.service.gateway.asking import ask_all, search
from vecsched.service.gateway.directory import locate, open_shards
from vecsched.service.gateway.request import Request, tagged
from vecsched.service.gateway.shard import Shard

Handler: TypeAlias = Callable[[Request], Awaitable[Answer]]

_WHY_NOT: Final = {
    "action": "Dependencies and parents do not cross shards. Use a queue of that shard, or leave it out.",
    "cluster": "Work runs only on its own shard's clusters. Use a queue of that shard, or leave it out.",
    "environment": "An environment takes only its own queue's actions. Leave the queue out.",
    "queue": "An action cannot move to another shard. Cancel it, and submit it to that queue.",
    "tenant": "Quotas do not cross shards. Give each shard a tenant of its own, with its part of the quota.",
}


class Reference(NamedTuple):
    """A name in a request, of something that must be on the request's own shard."""

    kind: str
    name: str


async def any_shard(request: Request) -> Shard:
    """Return a shard that takes the token. It is also the one that words a refusal which any would give."""
    return request.shards[0] if len(request.shards) == 1 else (await open_shards(request))[0]


async def shard_of(request: Request, kind: str, name: str) -> Shard:
    """Return the shard that has a name. If none has, return one that will say so."""
    if len(request.shards) == 1:
        return request.shards[0]
    located = await locate(request, kind, [name])
    return located.home(name) or located.open[0]


async def routed(
    request: Request, choose: Callable[[], Awaitable[Shard]], send: Callable[[Shard], Awaitable[Answer]]
) -> tuple[Shard, Answer]:
    """Send a request to the shard that is chosen for it. If the cache has misled, choose once more."""
    shard = None
    try:
        answer = await send(shard := await choose())
        if answer.status not in (400, 401, 403, 404) or len(request.shards) == 1:
            return shard, answer
    except Refused as error:
        if shard is not None or error.status >= 500:
            raise
    request.is_fresh = True
    if (again := await choose()) is shard:
        return shard, answer
    return again, await send(again)


async def refuse_crossing(
    request: Request, shard: Shard, references: Iterable[Reference], *, are_required: bool = False
) -> None:
    """Refuse a request for one shard that names what only another has. One that is down is not waited for.

    If the references `are_required`, one that a shard which is down may have is refused in the same way.
    """
    everywhere = request.widened()
    everywhere.is_fresh = True
    for kind, names in by_kind(references).items() if len(request.all_shards) > 1 else ():
        located = await locate(everywhere, kind, names, briefly=True)
        for name, (holders, _) in located.places.items():
            if shard in holders or shard not in located.open:
                continue
            if holders:
                where = f"is on {listed(holders)}, and this request is for {listed([shard])}"
            elif are_required and located.missing:
                where = f"is not on {listed([shard])}, which this request is for"
                where += f", and no leader of {listed(located.missing)} answers"
            else:
                continue
            raise crossing(f"{kind} {quote(name)} {where}. {_WHY_NOT[kind]}")


def by_kind(references: Iterable[Reference]) -> Mapping[str, Iterable[str]]:
    names: dict[str, dict[str, None]] = {}
    for kind, name in references:
        names.setdefault(kind, {})[name] = None
    return names


def needs_shard(what: str, shards: Iterable[Shard]) -> Refused:
    return Refused(
        400, "ambiguous", f"{what} could be for any of {listed(shards)}. Name the shard {NAME_THE_SHARD}."
    )


async def anywhere(request: Request) -> Answer:
    """Serve what every shard has alike, and gives without a token."""
    shards = sorted(request.shards, key=lambda shard: (not shard.is_prompt, not shard.is_up))
    return await request.pass_to(shards[0])


async def named(request: Request) -> Answer:
    if len(request.shards) > 1:
        raise needs_shard("this request", request.shards)
    return await request.relay(request.shards[0])


def by_name(kind: str) -> Handler:
    """Return a handler that goes to the shard which has the name in the path."""

    async def handle(request: Request) -> Answer:
        return (await routed(request, lambda: shard_of(request, kind, request.name), request.relay))[1]

    return handle


async def action(request: Request) -> Answer:
    """Show an action. Unless the answer is to be held, all shards are asked for it, which saves a trip."""
    if len(request.shards) == 1 or request.parameters.get("wait", "0") not in ("0", "0.0"):
        return await request.relay(await shard_of(request, "action", request.name))
    replies = await search(request.shards, request.pass_to, lambda answer: answer.is_success)
    if len(found := replies.successes) > 1:
        raise ambiguous("action", request.name, found)
    for shard, answer in found.items():
        return tagged(answer, shard)
    return _none_has(request, "action", replies.answers, replies.missing)


def combined(noun: str, combine: merging.Combine) -> Handler:
    """Return a handler that shows one thing, of which several shards may have a part."""

    async def handle(request: Request) -> Answer:
        replies = await ask_all(request.shards, request.pass_to)
        if not (found := replies.successes):
            return _none_has(request, noun, replies.answers, replies.missing)
        return json_answer(
            combine({shard: each.json() for shard, each in found.items()}) | partial(replies.missing)
        )

    return handle


def _none_has(request: Request, noun: str, answers: Mapping[Shard, Answer], missing: list[Shard]) -> Answer:
    """Return the refusal that says most. Nothing is called absent while a shard that may have it is down."""
    best = min(answers.values(), key=lambda each: {401: 2, 404: 1}.get(each.status, 0), default=None)
    if best is None or (missing and best.status in (401, 404)):
        raise unavailable(missing, f"and no other shard has {noun} {quote(request.name)}")
    return best


async def tokens_of(request: Request, shard: Shard) -> AsyncIterator[merging.Item]:
    """Yield a shard's tokens, if the caller may list them."""
    query = {"limit": "1000"}
    while (answer := await request.call(shard, "GET", f"/v1/tokens?{urlencode(query)}")).is_success:
        page = answer.json()
        for token in page["items"]:
            yield token
        if page["next"] is None:
            return
        query["after"] = page["next"]
