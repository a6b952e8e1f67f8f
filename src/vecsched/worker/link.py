"""A worker's connection to the leader."""

import asyncio
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx

from vecsched._plugins import summary
from vecsched.client._errors import error_of, problem_in
from vecsched.client._target import http_options
from vecsched.model import VecschedError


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
        options: Any = http_options(urls, token, ca)
        self._http = httpx.AsyncClient(transport=transport, timeout=None, **options)

    @property
    def host(self) -> str:
        return httpx.URL(self._leader or self._urls[0]).host

    async def close(self) -> None:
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
        """Ask all of the servers at once, so that one which is stalled costs none of the lease."""
        if len(self._urls) == 1:
            return self._urls[0]
        probes = {asyncio.create_task(self._leads(url)): url for url in self._urls}
        try:
            with suppress(TimeoutError):
                for probe in asyncio.as_completed(probes, timeout=seconds / 8):
                    if url := await probe:
                        return url
        finally:
            for task in probes:
                task.cancel()
        raise CallFailed(f"none of {', '.join(self._urls)} answers as the leader")

    async def _leads(self, url: str) -> str | None:
        with suppress(Exception):
            if (await self._http.get(f"{url}/healthz?leader=true")).is_success:
                return url
        return None

    def own_address(self) -> str:
        """Return this machine's address on the way to the server. Connecting by UDP sends nothing."""
        with suppress(OSError):
            family, kind, _, _, address = socket.getaddrinfo(self.host, 9, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, kind) as probe:
                probe.connect(address)
                return str(probe.getsockname()[0])
        return socket.gethostname()
