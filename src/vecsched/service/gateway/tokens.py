"""Tokens, which are made and revoked on every shard.

Both begin by making sure that each shard is up and knows the caller. A token that a shard then refuses is
deleted again from those that took it. Its secret has not been shown by then, so a copy that cannot be deleted
lets nobody in.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from msgspec import Struct

from vecsched.client._target import segment
from vecsched.model.errors import quote
from vecsched.service.errors import Refused, forbidden, not_found
from vecsched.service.gateway import merging
from vecsched.service.gateway.answers import (
    NAME_THE_SHARD,
    Answer,
    Relayed,
    json_answer,
    listed,
    partial,
    unavailable,
)
from vecsched.service.gateway.asking import ask_all, search
from vecsched.service.gateway.directory import locate
from vecsched.service.gateway.request import Request
from vecsched.service.gateway.routing import any_shard, tokens_of
from vecsched.service.gateway.shard import Shard
from vecsched.service.tokens import new_secret

T = TypeVar("T")


class _NewToken(Struct):
    name: str
    tenant: str | None = None
    queues: list[str] | None = None
    secret: str | None = None


async def me(request: Request) -> Answer:
    replies = await search(request.shards, request.pass_to, lambda answer: answer.is_success)
    parts = {shard: answer.json() for shard, answer in replies.accepted().items()}
    return json_answer(merging.token(parts) | partial(replies.missing))


async def create(request: Request) -> Answer:
    token, fields = request.fields(_NewToken), request.fields(dict[str, Any])
    if token is None or fields is None or token.queues == []:
        return await request.relay(await any_shard(request))
    if len(request.shards) == 1 and token.secret is None:
        return await request.relay(request.shards[0])
    path = "/v1/tokens/" + segment(token.name, "a token's name")
    holders = await _holders(request, path, f"token {quote(token.name)} was not made")
    if holders and token.secret is None:
        message = f"there is a token {quote(token.name)} already, on {listed(holders)}."
        raise Refused(409, "conflict", f"{message} Delete it, or choose another name.")
    secret = new_secret() if token.secret is None else token.secret
    bodies = {
        shard: {**fields, "secret": secret, "queues": queues}
        for shard, queues in (await _scopes(request, token)).items()
    }
    return await _to_the_end(_create(request, token.name, path, bodies, holders))


async def _holders(request: Request, path: str, consequence: str) -> dict[Shard, merging.Item]:
    """Return the shards that have a token. Refuse unless all are up, and let the caller manage tokens."""
    replies = await ask_all(request.shards, lambda shard: request.call(shard, "GET", path))
    for answer in replies.answers.values():
        if answer.status not in (200, 401, 404):
            raise Relayed(answer)
    if replies.missing:
        raise unavailable(
            replies.missing, f"so {consequence}", f"Try again later, or name one shard {NAME_THE_SHARD}."
        )
    if len(strangers := replies.strangers) == len(request.shards):
        raise Relayed(replies.answers[strangers[0]])
    if strangers:
        raise forbidden(
            f"your own token is not known on {listed(strangers)}, so {consequence}. "
            f"Use one that all shards know, or name one shard {NAME_THE_SHARD}."
        )
    return {shard: answer.json() for shard, answer in replies.successes.items()}


async def _scopes(request: Request, token: _NewToken) -> dict[Shard, list[str] | None]:
    """Return the queues that a token is held to on each shard: those that the shard has now.

    A name that another shard comes to have later may be another team's, so the token does not cover it.
    """
    everywhere = request.widened()
    everywhere.is_fresh = True
    scopes: dict[Shard, list[str] | None] = {
        shard: None if token.queues is None else [] for shard in request.shards
    }
    if token.queues is not None:
        located = await locate(everywhere, "queue", token.queues)
        for name, (holders, _) in located.places.items():
            if (len(request.shards) > 1 or not holders) and located.home(name) is None:
                raise not_found("queue", name)
            for shard in {*holders} & {*scopes}:
                scopes[shard] = [*(scopes[shard] or ()), name]
    elif token.tenant is not None:
        located = await locate(everywhere, "tenant", [token.tenant])
        if not (holders := located.places[token.tenant].holders) and located.home(token.tenant) is None:
            raise not_found("tenant", token.tenant)
        if late := [shard for shard in located.missing if shard in scopes]:
            raise unavailable(late, f"so token {quote(token.name)} was not made")
        scopes = {shard: None if shard in holders else [] for shard in scopes}
    return scopes


async def _create(
    request: Request, name: str, path: str, bodies: dict[Shard, Any], holders: dict[Shard, merging.Item]
) -> Answer:
    """Go through the shards in order, so that of two requests for one name the first shard stops one."""
    made: dict[Shard, Answer] = {}
    for shard, body in bodies.items():
        try:
            answer = await request.pass_to(shard, body=body)
            failure = None if answer.is_success else Refused(answer.status, *answer.problem())
        except Refused as error:
            failure = error
        if failure is None:
            made[shard] = answer
            continue
        undo = [each for each, given in made.items() if given.status == 201]
        undo += [shard] if failure.code == "in_doubt" and shard not in holders else []
        undone = await ask_all(undo, lambda each: request.call(each, "DELETE", path))
        left = [
            each
            for each in undo
            if each not in undone.answers or undone.answers[each].status not in (204, 404)
        ]
        message = f"token {quote(name)} was not made on {listed([shard])}: {failure}"
        if left:
            message += f" A copy may be left on {listed(left)}: delete the token before you try again."
        raise Refused(failure.status, "in_doubt" if left else failure.code, message)
    parts = {shard: answer.json() for shard, answer in made.items()}
    return json_answer(merging.token(parts), max(answer.status for answer in made.values()))


async def revoke(request: Request) -> Answer:
    if len(request.shards) == 1:
        return await request.relay(request.shards[0])
    name = request.name
    if not (
        holders := await _holders(request, request.path, f"token {quote(name)} was not revoked anywhere")
    ):
        raise not_found("token", name)
    for shard in (shard for shard, token in holders.items() if token["role"] == "admin"):
        if [each["name"] async for each in tokens_of(request, shard) if each["role"] == "admin"] == [name]:
            message = f"{quote(name)} is the last admin token of {listed([shard])}. Create another first."
            raise Refused(409, "conflict", message)
    replies = await _to_the_end(ask_all(holders, request.pass_to))
    if left := [
        each
        for each in holders
        if each not in replies.answers or replies.answers[each].status not in (204, 404)
    ]:
        raise Refused(
            503, "in_doubt", f"token {quote(name)} may still be good on {listed(left)}. Delete it again."
        )
    return Answer(204)


async def _to_the_end(steps: Coroutine[Any, Any, T]) -> T:
    """Take all of some steps, even if the caller goes away meanwhile."""
    task = asyncio.create_task(steps)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.gather(task, return_exceptions=True)
