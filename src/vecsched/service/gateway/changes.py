"""Changes to many actions, which may be on several shards: hold, release, cancel and rerun."""

import asyncio
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from vecsched.service.errors import Refused, no_such_action
from vecsched.service.gateway import cursors
from vecsched.service.gateway.answers import Answer, json_answer, listed, partial, refusal
from vecsched.service.gateway.asking import ask_all
from vecsched.service.gateway.directory import locate
from vecsched.service.gateway.request import Request
from vecsched.service.gateway.routing import any_shard, shard_of
from vecsched.service.gateway.shard import Shard


class _Selection(Struct):
    ids: list[str] | None = None
    queue: str | None = None
    after: str | None = None
    dry_run: bool = False


async def change(request: Request) -> Answer:
    selection, fields = request.fields(_Selection), request.fields(dict[str, Any])
    if selection is None or fields is None or selection.ids == []:
        return await request.pass_to(await any_shard(request))
    if selection.ids is not None:
        return await _by_ids(request, list(dict.fromkeys(selection.ids)), fields, selection.dry_run)
    request.is_fresh = True
    shards = (
        request.shards if selection.queue is None else [await shard_of(request, "queue", selection.queue)]
    )
    return await _by_selectors(request, shards, selection, fields)


async def _by_ids(request: Request, ids: list[str], fields: dict[str, Any], is_dry_run: bool) -> Answer:
    """Change no action unless every id is on exactly one shard, and every shard would take its part."""
    parts: dict[Shard, list[str]] = {request.shards[0]: ids}
    if len(request.shards) > 1:
        located, parts = await locate(request, "action", ids), {}
        for id in ids:
            if (home := located.home(id)) is None:
                raise no_such_action(id)
            parts.setdefault(home, []).append(id)
    for is_trial in (True, False) if len(parts) > 1 and not is_dry_run else (is_dry_run,):
        bodies = {shard: {**fields, "ids": some, "dry_run": is_trial} for shard, some in parts.items()}
        sent = await asyncio.gather(*(_send(request, shard, body) for shard, body in bodies.items()))
        answers = dict(zip(bodies, sent, strict=True))
        if failure := _failure(answers, is_trial):
            return failure
    merged, places = _merged(answers), {id: place for place, id in enumerate(ids)}
    if len(parts) > 1:
        merged["items"].sort(key=lambda item: places[item["id"]])
    return json_answer({**merged, "next": None, **partial(())})


async def _by_selectors(
    request: Request, shards: list[Shard], selection: _Selection, fields: dict[str, Any]
) -> Answer:
    """Begin on all shards at once, so that none takes an action that is submitted after the first answer."""
    places, missing = cursors.decode(selection.after, shards)
    replies = await ask_all(
        places, lambda shard: request.pass_to(shard, body={**fields, "after": places[shard]})
    )
    known = {shard: answer for shard, answer in replies.answers.items() if answer.status != 401}
    if failure := _failure(known, selection.dry_run):
        return failure
    answers = replies.accepted()
    following = {shard: place for shard, answer in answers.items() if (place := answer.json()["next"])}
    missing += replies.missing
    cursor = cursors.encode(following, missing) if following else None
    return json_answer({**_merged(answers), "next": cursor, **partial(missing)})


async def _send(request: Request, shard: Shard, body: object) -> Answer:
    try:
        return await request.pass_to(shard, body=body)
    except Refused as error:
        return refusal(error)


def _failure(answers: Mapping[Shard, Answer], is_dry_run: bool) -> Answer | None:
    """Return the first refusal. If other shards have changed actions meanwhile, it says so."""
    for shard, answer in answers.items():
        if not answer.is_success:
            done = [other for other, each in answers.items() if each.is_success and each.json()["count"]]
            if is_dry_run or not done:
                return answer
            code, message = answer.problem()
            message += f" That was on {listed([shard])}."
            message += f" The change was made on {listed(done)}: repeat it for the rest."
            return refusal(Refused(answer.status, "in_doubt" if answer.status == 503 else code, message))
    return None


def _merged(answers: Mapping[Shard, Answer]) -> dict[str, Any]:
    pages = {shard: answer.json() for shard, answer in answers.items()}
    items = [{"shard": shard.name, **item} for shard, page in pages.items() for item in page["items"]]
    return {"items": items, "count": sum(page["count"] for page in pages.values())}
