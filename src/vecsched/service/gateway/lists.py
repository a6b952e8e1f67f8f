"""Lists, merged from the shards' own pages.

Each shard is asked for a page, and the pages are merged until the limit is reached or a shard that has more
runs out: its next item might come before any other that is left. The cursor has each shard's own cursor for
the last item that was taken from it, so items that come and go meanwhile move nothing.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Final, NamedTuple

import attrs
import msgspec
from msgspec import Raw, Struct

from vecsched.service.errors import Refused
from vecsched.service.gateway import cursors, merging
from vecsched.service.gateway.answers import Answer, Relayed, json_answer, partial, with_shard
from vecsched.service.gateway.asking import Replies, ask_all
from vecsched.service.gateway.cursors import Place
from vecsched.service.gateway.request import Request
from vecsched.service.gateway.routing import Handler, routed, shard_of
from vecsched.service.gateway.shard import Shard

PAGE_BYTES: Final = 8 * 2**20
# For a shard's entry in the cursor, which may be a name of 512 characters, and in `missing_shards`.
_BYTES_A_SHARD: Final = 4096
_DEFAULT_LIMIT: Final = 100


class _Page(Struct):
    items: list[Raw]
    next: Place


class _Keys(Struct):
    """The fields by which an item of any list is ordered."""

    name: str = ""
    sort_key: str | None = None  # stands for the name, in a list that is sorted by something else
    id: str = ""
    submitted_at: float | None = None
    at: float = 0
    seq: int | None = None


_read_page: Final = msgspec.json.Decoder(_Page).decode
_read_keys: Final = msgspec.json.Decoder(_Keys).decode


class _Order(NamedTuple):
    """Lists that are not `by_name` have a `seq` as their cursor. `newest_first` ones grow at their head."""

    key: Callable[[_Keys], Any]
    by_name: bool = False
    newest_first: bool = False


@attrs.define
class _Source:
    """One shard's page, and how much of it has been taken."""

    shard: Shard
    after: Place
    page: _Page
    keys: list[_Keys]
    taken: int = 0

    @property
    def is_used_up(self) -> bool:
        return self.taken == len(self.keys)


def by_name(combine: merging.Combine | None = None) -> Handler:
    """Return the handler of a list in the order of names. With `combine`, equal names are one item."""
    return lambda request: _list(
        request, _Order(lambda keys: keys.sort_key or keys.name, by_name=True), combine
    )


async def actions(request: Request) -> Answer:
    given = request.parameters
    if given.get("prefix"):
        return await _list(request, _Order(lambda keys: keys.id))
    if given.get("order") == "oldest":
        return await _list(request, _Order(lambda keys: keys.submitted_at or 0))
    return await _list(request, _Order(lambda keys: -(keys.submitted_at or 0), newest_first=True))


async def audit(request: Request) -> Answer:
    return await _list(request, _Order(lambda keys: -keys.at, newest_first=True))


async def _list(request: Request, order: _Order, combine: merging.Combine | None = None) -> Answer:
    given = request.parameters
    if (queue := given.get("queue")) is None:
        return await _merged(request, request.shards, order, combine)

    async def of_one(shard: Shard) -> Answer:
        try:
            return await _merged(request, [shard], order, combine)
        except Relayed as error:
            return error.answer

    return (await routed(request, lambda: shard_of(request, "queue", queue), of_one))[1]


async def _merged(
    request: Request, shards: list[Shard], order: _Order, combine: merging.Combine | None
) -> Answer:
    places, missing = cursors.decode(request.parameters.get("after"), shards)
    replies = await ask_all(places, lambda shard: request.pass_to(shard, query={"after": places[shard]}))
    sources = []
    for shard, answer in _pages(shards, replies).items():
        page = _read_page(answer.body)
        sources.append(_Source(shard, places[shard], page, list(map(_read_keys, page.items))))
    # The shards have checked the limit.
    limit = int(float(request.parameters.get("limit", _DEFAULT_LIMIT)))
    items = _take(sources, order, combine, limit, PAGE_BYTES - _BYTES_A_SHARD * len(shards))
    unfinished = [each for each in sources if not each.is_used_up or each.page.next is not None]
    found = await asyncio.gather(*(_place(request, each, order) for each in unfinished))
    following = {each.shard: place for each, place in zip(unfinished, found, strict=True)}
    # A shard that is left out once stays out, since its items would otherwise come out of order.
    missing += replies.missing
    cursor = cursors.encode(following, missing) if following else None
    return json_answer({"items": items, "next": cursor, **partial(missing)})


def _pages(shards: list[Shard], replies: Replies) -> dict[Shard, Answer]:
    """A later page is empty and partial if all shards that are not finished are down, and others are up."""
    if not replies.answers and any(shard.is_up for shard in shards if shard not in replies.missing):
        return {}
    return replies.accepted()


def _take(
    sources: list[_Source], order: _Order, combine: merging.Combine | None, limit: int, room: int
) -> list[Raw]:
    items: list[Raw] = []
    while len(items) < limit and not any(each.is_used_up and each.page.next is not None for each in sources):
        heads = [(order.key(each.keys[each.taken]), each) for each in sources if not each.is_used_up]
        if not heads:
            break
        least = min(key for key, _ in heads)
        firsts = [each for key, each in heads if key == least]
        if combine is None:
            del firsts[1:]
            item = with_shard(bytes(firsts[0].page.items[firsts[0].taken]), firsts[0].shard)
        else:
            parts = {each.shard: msgspec.json.decode(each.page.items[each.taken]) for each in firsts}
            item = msgspec.json.encode(combine(parts))
        room -= len(item) + 1
        if room < 0 and items:
            break
        items.append(Raw(item))
        for each in firsts:
            each.taken += 1
    return items


async def _place(request: Request, source: _Source, order: _Order) -> Place:
    """Return the cursor with which a shard goes on behind what has been taken from it."""
    if source.is_used_up:
        return source.page.next
    if source.taken:
        last = source.keys[source.taken - 1]
        return order.key(last) if order.by_name else await _seq_of(request, source.shard, last)
    if order.newest_first and source.after is None:
        # Without this, what is added from now on would turn up in the middle of the list.
        return await _seq_of(request, source.shard, source.keys[0]) + 1
    return source.after


async def _seq_of(request: Request, shard: Shard, keys: _Keys) -> int:
    if keys.seq is not None:
        return keys.seq
    body = {"kind": "action", "names": [keys.id], "submitted_at": keys.submitted_at}
    answer = await request.call(shard, "POST", "/v1/lookups", body)
    if not answer.is_success:
        raise Relayed(answer)
    if (seq := answer.json()["seq"]) is None:
        raise Refused(503, "not_leader", "an action left the list while it was being read. Ask again.")
    return int(seq)
