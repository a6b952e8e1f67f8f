"""A worker's connection to the leader."""

import asyncio
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx

from vecsched._boottime import boottime
from vecsched._plugins import summary
from vecsched.client._errors import error_of, problem_in
from vecsched.client._target import http_options
from vecsched.model import VecschedError
from vecsched.worker.tasks import cancel


class CallFailed(Exception):
    """A call that did not succeed. `error` is set if the leader refused it, and would again."""

    def __init__(self, message: str, code: str = "", error: VecschedError | None = None) -> None:
        super().__init__(message)
        self.code, self.error = code, error


class Link:
    """Sends each request once, with the highest epoch seen, and takes no answer from an older one."""

    def __init__(
        self, urls: list[str], token: str, ca: str | None, transport: httpx.AsyncBaseTransport | None = None
    ) -> None:
        self.epoch = 0
        self._urls = urls
        self._leader: str | None = None
        self._probes: dict[str, asyncio.Task[None]] = {}  # the latest, by URL
        options: Any = http_options(urls, token, ca)
        self._http = httpx.AsyncClient(transport=transport, timeout=None, **options)

    @property
    def host(self) -> str:
        return httpx.URL(self._leader or self._urls[0]).host

    async def close(self) -> None:
        await cancel(*self._probes.values())
        await self._http.aclose()

    async def call(self, method: str, path: str, body: Mapping[str, object], seconds: float) -> Any:
        url = self._leader or await self._find_leader(seconds)
        try:
            async with asyncio.timeout(seconds):
                response = await self._http.request(
                    method, f"{url}/v1{path}", json={**body, "epoch": self.epoch}
                )
            if response.is_success:
                answer: dict[str, Any] = response.json()
                if answer["epoch"] >= self.epoch:
                    self.epoch, self._leader = answer["epoch"], url
                    return answer
                code, message = "old_epoch", "this server has been deposed."
            else:
                code, message = problem_in(response)
                if code and response.status_code < 500:
                    raise CallFailed(message, code, error_of(response))
        except (httpx.HTTPError, OSError, ValueError, KeyError, TypeError) as error:
            code, message = "", str(error) or "no answer"
        except CallFailed:
            raise
        except Exception as error:
            # Under uvloop, the HTTP stack can raise AttributeError for a connection that was reset.
            code, message = "", f"no usable answer ({summary(error)})"
        self._leader = None
        raise CallFailed(f"{url}: {message}", code)

    async def _find_leader(self, seconds: float) -> str:
        """Ask all of the servers at once, so that one which is stalled costs none of the lease.

        A probe outlasts the call that began it and serves the next ones, so a slow answer counts too.
        """
        if len(self._urls) == 1:
            return self._urls[0]
        for url in self._urls:
            if url not in self._probes or self._probes[url].done():
                self._probes[url] = asyncio.create_task(self._probe(url, seconds / 2))
        until, waiting = boottime() + seconds / 8, set(self._probes.values())
        while self._leader is None and waiting and (left := until - boottime()) > 0:
            _, waiting = await asyncio.wait(waiting, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        if self._leader is None:
            raise CallFailed(f"none of {', '.join(self._urls)} answers as the leader")
        return self._leader

    async def _probe(self, url: str, seconds: float) -> None:
        with suppress(Exception):
            async with asyncio.timeout(seconds):
                if (await self._http.get(f"{url}/healthz?leader=true")).is_success:
                    self._leader = self._leader or url

    def own_address(self) -> str:
        """Return this machine's address on the way to the server. Connecting by UDP sends nothing."""
        with suppress(OSError):
            family, kind, _, _, address = socket.getaddrinfo(self.host, 9, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, kind) as probe:
                probe.connect(address)
                return str(probe.getsockname()[0])
        return socket.gethostname()
