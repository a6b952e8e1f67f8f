"""The watch stream, merged from each shard's.

An event's id has every shard's own id, so the stream resumes on any gateway. A shard's stream that breaks is
opened again from where it was. An event of kind `partial` lists the missing shards whenever they change.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from typing import Final

import aiohttp
import msgspec

from vecsched.model.errors import InvalidInput
from vecsched.service.errors import Refused
from vecsched.service.gateway import cursors
from vecsched.service.gateway.answers import Answer, partial, with_shard
from vecsched.service.gateway.asking import GRACE_SECONDS, search
from vecsched.service.gateway.cursors import Place
from vecsched.service.gateway.request import Request
from vecsched.service.gateway.shard import Shard

_KEEP_ALIVE_SECONDS: Final = 3
_RETRY_SECONDS: Final = 0.25
# A caller that reads slowly holds up the shards' streams, which send a reset if it falls too far behind.
_BUFFERED: Final = 16
_HEADERS: Final = {"content-type": "text/event-stream", "cache-control": "no-store"}
_RESET: Final = b'{"kind":"reset"}'


async def watch(request: Request) -> Answer:
    # The tokens that may ask who they are, are those that may watch.
    target = f"/v1/me?{request.query}" if request.query else "/v1/me"
    replies = await search(
        request.shards, lambda each: request.call(each, "GET", target), lambda each: each.is_success
    )
    live = list(replies.accepted())
    return Answer(200, headers=_HEADERS, stream=_Stream(request, live, replies.missing).messages())


class _Stream:
    def __init__(self, request: Request, live: list[Shard], missing: list[Shard]) -> None:
        self._request, self._live, self._missing = request, live, set(missing)
        self._places: dict[Shard, Place] = {}
        with suppress(InvalidInput):
            self._places = cursors.decode(request.headers.get("last-event-id", ""), request.shards).places
        # Each is a shard, with some of its events and their id. A shard that comes or goes has no events.
        self._news: asyncio.Queue[tuple[Shard, list[bytes], str | None]] = asyncio.Queue(_BUFFERED)
        self._followed = {*live, *missing}

    async def messages(self) -> AsyncGenerator[bytes]:
        tasks = [asyncio.create_task(self._follow(shard)) for shard in self._followed]
        try:
            told: set[Shard] = set()
            events = [] if self._places else await self._begin()
            while self._followed:
                if told != self._missing:
                    told = set(self._missing)
                    events.append(msgspec.json.encode({"kind": "partial", **partial(told)}))
                data = b"\n".join(b"data: %s\n" % each for each in events)
                yield b"%sid: %s\n\n" % (data, cursors.encode(self._places).encode()) if events else b":\n\n"
                events = await self._next(_KEEP_ALIVE_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _begin(self) -> list[bytes]:
        """Each shard's stream begins with a reset. Wait for those, so that the caller is given only one."""
        until = asyncio.get_running_loop().time() + 2 * GRACE_SECONDS
        while (left := until - asyncio.get_running_loop().time()) > 0 and {*self._live} - {
            *self._places
        } - self._missing:
            await self._next(left)
        return [_RESET]

    async def _next(self, seconds: float) -> list[bytes]:
        try:
            async with asyncio.timeout(seconds):
                shard, events, id = await self._news.get()
        except TimeoutError:
            return []
        if id is not None:
            self._places[shard] = id
        return [with_shard(event, shard) for event in events]

    async def _follow(self, shard: Shard) -> None:
        """Read a shard's stream until that shard refuses the token, or the gateway stops."""
        request, id = self._request, str(self._places.get(shard) or "")
        while shard in self._followed:
            headers = {**request.headers, "last-event-id": id if id.isascii() and id.isprintable() else ""}
            try:
                async with shard.exchange("GET", request.path, headers, seconds=None) as response:
                    if 400 <= response.status < 500:
                        self._followed.remove(shard)
                    await self._note(shard, is_missing=response.status >= 500)
                    if response.status == 200:
                        async for events, id in _blocks(response):
                            await self._news.put((shard, events, id))
            except Refused:
                if shard.is_closed:
                    self._followed.discard(shard)
                await self._note(shard, is_missing=True)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _note(self, shard: Shard, is_missing: bool) -> None:
        if is_missing != (shard in self._missing) or shard not in self._followed:
            self._missing.add(shard) if is_missing else self._missing.discard(shard)
            await self._news.put((shard, [], None))


async def _blocks(response: aiohttp.ClientResponse) -> AsyncIterator[tuple[list[bytes], str]]:
    """Yield the events that come before each id, with that id."""
    events, rest = list[bytes](), b""
    async for chunk in response.content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data: "):
                events.append(line.removeprefix(b"data: "))
            elif line.startswith(b"id: "):
                yield events, line.removeprefix(b"id: ").decode()
                events = []
