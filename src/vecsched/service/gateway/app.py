"""The gateway as an ASGI application. It is written without a framework, which would double its latency."""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from typing import Any, Final, TypeAlias

from vecsched._log import log
from vecsched.model.errors import InvalidInput, nearest, quote
from vecsched.service.errors import Refused
from vecsched.service.gateway.answers import Answer, Relayed, listed, refusal
from vecsched.service.gateway.directory import open_shards
from vecsched.service.gateway.request import Cache, Request
from vecsched.service.gateway.routes import MIB, ROUTES, Route
from vecsched.service.gateway.shard import Shard

Message: TypeAlias = Mapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]

_PASSED_HEADERS: Final = (b"authorization", b"last-event-id", b"prefer")
# Most requests are over by then, and are spared a task that waits for their caller to go.
_WATCH_CALLER_SECONDS: Final = 0.25
# A larger body is read only for a caller whose token some shard takes.
_UNCHECKED_BYTES: Final = 2 * MIB
_NO_ROUTE: Final = "/v1/openapi.json describes the routes."


class Gateway:
    def __init__(self, shards: list[Shard]) -> None:
        self._shards, self._cache = shards, Cache()
        self._by_name = {shard.name: shard for shard in shards}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        # The caller's leaving ends this block, so that nothing is held open on a shard for nobody.
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as timeout:
                with _Caller(receive, timeout).watched() as caller:
                    await _respond(await self._answer(scope, caller), send)

    async def _answer(self, scope: Message, caller: "_Caller") -> Answer:
        try:
            path = scope["raw_path"].partition(b"?")[0].decode("latin-1")
            if (name := path.removeprefix("/shards/")) in self._by_name:
                # The console's addresses are relative to its page.
                return Answer(308, headers={"location": f"{name}/"})
            route, request = self._read(scope, path)
            request.body = await caller.body(route, request, scope)
            return await route.handler(request)
        except Relayed as error:
            return error.answer
        except Refused as error:
            return refusal(error)
        except InvalidInput as error:
            return refusal(Refused(400, "invalid", str(error)))
        except Exception as error:
            log("request_failed", logging.ERROR, path=scope["path"], exc_info=error)
            return refusal(Refused(500, "internal", "the gateway failed, and its log says why. Report this."))

    def _read(self, scope: Message, path: str) -> tuple[Route, Request]:
        shards, names_shard = self._shards, path.startswith("/shards/")
        if names_shard:
            name, _, rest = path.removeprefix("/shards/").partition("/")
            if name not in self._by_name:
                hint = nearest(name, self._by_name) or " Name one of those."
                raise InvalidInput(
                    f"there is no shard {quote(name)}. This gateway has {listed(shards)}.{hint}"
                )
            shards, path = [self._by_name[name]], f"/{rest}"
        path = path.rstrip("/") or "/"
        route, segment = _route_of(scope["method"], path)
        headers = {
            name.decode(): value.decode("latin-1")
            for name, value in scope["headers"]
            if name in _PASSED_HEADERS
        }
        query = scope["query_string"].decode("latin-1")
        if not all(each.isascii() and each.isprintable() for each in (path, query, *headers.values())):
            raise InvalidInput("the address or a header is not plain ASCII. Percent-encode names as UTF-8.")
        caller = hashlib.sha256(headers.get("authorization", "").encode()).digest()
        request = Request(
            scope["method"],
            path,
            query,
            headers,
            segment,
            names_shard,
            shards,
            self._shards,
            self._cache,
            caller,
        )
        return route, request


def _route_of(method: str, path: str) -> tuple[Route, str]:
    """Return a path's route, and the part of it that is a name."""
    parts, segment = path.split("/"), ""
    if parts[1:2] == ["console"]:
        del parts[3:]  # its files are in a folder
    if len(parts) > (place := 3 if parts[1:2] == ["v1"] else 2):
        segment, parts[place] = parts[place], "*"
    pattern = "/".join(parts)
    if (route := ROUTES.get(f"{method} {pattern}")) is not None:
        return route, segment
    if any(key.partition(" ")[2] == pattern for key in ROUTES):
        raise Refused(405, "invalid", f"Method Not Allowed. {_NO_ROUTE}")
    raise Refused(404, "not_found", f"Not Found. {_NO_ROUTE}")


class _Caller:
    """The other end of a request: its body, and then whether it is still there."""

    def __init__(self, receive: Receive, timeout: asyncio.Timeout) -> None:
        self._receive, self._timeout = receive, timeout
        self._watching: asyncio.TimerHandle | asyncio.Task[None] | None = None

    @contextmanager
    def watched(self) -> Iterator["_Caller"]:
        try:
            yield self
        finally:
            if self._watching is not None:
                self._watching.cancel()

    async def body(self, route: Route, request: Request, scope: Message) -> bytes:
        declared = int(next((value for name, value in scope["headers"] if name == b"content-length"), 0))
        chunks, size, has_more, is_checked = [], 0, True, False
        while has_more and max(size, declared) <= route.body_bytes:
            if size > _UNCHECKED_BYTES and not is_checked:
                is_checked = bool(await open_shards(request))
            message = await self._receive()
            if message["type"] != "http.request":
                raise InvalidInput("the request was cut short. Send it again.")
            chunks.append(message.get("body", b""))
            size, has_more = size + len(chunks[-1]), message.get("more_body", False)
        if max(size, declared) > route.body_bytes:
            limit = route.body_bytes // MIB
            raise Refused(
                413, "too_large", f"the body is above the limit of {limit} MiB. Split or shorten it."
            )
        self._watching = asyncio.get_running_loop().call_later(_WATCH_CALLER_SECONDS, self._begin_watching)
        return b"".join(chunks)

    def _begin_watching(self) -> None:
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        await self._receive()
        self._timeout.reschedule(0)


async def _respond(answer: Answer, send: Send) -> None:
    headers = [(name.encode(), value.encode()) for name, value in answer.headers.items()]
    # By this a client tells that a URL which names a shard has reached a gateway.
    headers.append((b"via", b"1.1 vecsched-gateway"))
    if answer.stream is None and answer.status != 204:
        headers.append((b"content-length", b"%d" % len(answer.body)))
    await send({"type": "http.response.start", "status": answer.status, "headers": headers})
    if answer.stream is not None:
        async with aclosing(answer.stream) as stream:
            async for chunk in stream:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body", "body": answer.body})
