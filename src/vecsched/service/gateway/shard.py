"""One shard: which of its servers leads, and requests to that one.

Each server is asked for its role several times a second, so that a request never has to wait to find out that
its shard is down. Connections are kept alive, and there is no limit on them: every worker holds a heartbeat.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Final

import aiohttp
import msgspec
from yarl import URL

from vecsched._log import log
from vecsched.service.errors import Refused
from vecsched.service.gateway.answers import Answer, listed, unavailable

_PROBE_EVERY_SECONDS: Final = 0.25
# A server is silent once a probe has waited this many times that long. Counting steps, in place of reading a
# clock, keeps a pause of the gateway itself from being charged to the server.
_SILENT_STEPS: Final = 12
_PROBE_SECONDS: Final = 10
# How long a request waits for a probe of a server that was not the leader when it was last asked.
_RECHECK_SECONDS: Final = 0.25
# A caller that gives up ends its request much sooner.
_ANSWER_SECONDS: Final = 300
_RELAYED_HEADERS: Final = (
    *("content-type", "retry-after", "www-authenticate", "cache-control"),
    *("content-security-policy", "x-content-type-options", "referrer-policy"),
)


class Health(msgspec.Struct):
    """What a server's /healthz says. The role `down` is for one that does not answer."""

    role: str = "down"
    epoch: int | None = None
    writable: bool = False
    lag: float | msgspec.UnsetType | None = msgspec.UNSET


class _Server:
    def __init__(self, url: str) -> None:
        self.url, self.health, self.is_silent = url, Health(), False
        self.cause = "it has not answered yet"
        self.probe: asyncio.Task[None] | None = None
        self.probed_at = 0.0
        # The timeouts of the requests in flight, and whether each is to outlast a silence.
        self.in_flight: dict[asyncio.Timeout, bool] = {}

    def abandon_requests(self, even_patient: bool) -> None:
        for timeout, is_patient in self.in_flight.items():
            if (even_patient or not is_patient) and not timeout.expired():
                timeout.reschedule(0)


class Shard:
    def __init__(self, name: str, urls: list[str], http: aiohttp.ClientSession) -> None:
        self.name, self._http = name, http
        self._servers = list(map(_Server, urls))
        self._leader: _Server | None = None
        self._news: tuple[str, ...] = ()
        self._overdue: set[asyncio.Task[Answer | None]] = set()
        self.is_closed = False
        self.requests = self.failures = 0

    @property
    def is_up(self) -> bool:
        return self._leader is not None and not self._leader.is_silent

    @property
    def is_prompt(self) -> bool:
        """Whether it is worth waiting for when another shard has what was looked for."""
        return self.is_up and not self._overdue

    @property
    def health(self) -> Health:
        return self._leader.health if self._leader is not None and self.is_up else Health()

    def describe_servers(self) -> list[dict[str, object]]:
        """Return what the latest probe of each server found. `problem` says why one counts as down."""
        described: list[dict[str, object]] = []
        for server in self._servers:
            health = Health() if server.is_silent else server.health
            described.append(
                {
                    "url": str(URL(server.url).with_user(None)),
                    "role": health.role,
                    "epoch": health.epoch,
                    "lag": None if health.lag is msgspec.UNSET else health.lag,
                    "leads": self.is_up and server is self._leader,
                    "problem": server.cause if health.role == "down" else None,
                }
            )
        return described

    def note_overdue(self, question: "asyncio.Task[Answer | None]") -> None:
        """Count this shard as slow until a question that nobody waits for any more has been answered."""
        self._overdue.add(question)
        question.add_done_callback(self._overdue.discard)

    async def follow(self) -> None:
        """Keep track of the leader. Cancelling this closes the shard, and ends the requests in flight."""
        try:
            while True:
                for server in self._servers:
                    self._start_probe(server)
                await asyncio.sleep(_PROBE_EVERY_SECONDS)
        finally:
            self.is_closed, self._leader = True, None
            for server in self._servers:
                server.abandon_requests(even_patient=True)
                if server.probe is not None:
                    server.probe.cancel()

    async def recheck(self) -> None:
        """If there is no leader, look once more and briefly: one may have begun since the last probe."""
        if self._leader is not None or self.is_closed:
            return
        now = asyncio.get_running_loop().time
        probes = {self._start_probe(server): server for server in self._servers if not server.is_silent}
        while probes and self._leader is None:
            left = max(server.probed_at for server in probes.values()) + _RECHECK_SECONDS - now()
            if left <= 0:
                return
            for done in (await asyncio.wait(probes, timeout=left, return_when=asyncio.FIRST_COMPLETED))[0]:
                del probes[done]

    def _start_probe(self, server: _Server) -> "asyncio.Task[None]":
        if server.probe is None or server.probe.done():
            server.probed_at = asyncio.get_running_loop().time()
            server.probe = asyncio.create_task(self._probe(server))
        return server.probe

    async def _probe(self, server: _Server) -> None:
        asking = asyncio.create_task(self._ask_health(server))
        try:
            for _ in range(_SILENT_STEPS):
                if (await asyncio.wait([asking], timeout=_PROBE_EVERY_SECONDS))[0]:
                    break
            else:
                server.is_silent, server.cause = True, "it does not answer"
                server.abandon_requests(even_patient=False)
                self._choose_leader()
            await asking
        finally:
            asking.cancel()

    async def _ask_health(self, server: _Server) -> None:
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                async with self._http.get(f"{server.url}/healthz", allow_redirects=False) as response:
                    server.health = msgspec.json.decode(await response.read(), type=Health)
            server.is_silent, server.cause = False, f"its role is {server.health.role}"
        except TimeoutError:
            return
        except (aiohttp.ClientError, OSError) as error:
            server.health, server.is_silent, server.cause = Health(), False, str(error)
        except ValueError:
            server.health, server.is_silent, server.cause = Health(), False, "it is not a vecsched server"
        self._choose_leader()

    def _choose_leader(self) -> None:
        """A deposed leader that is stalled has last said that it leads, so the highest epoch wins."""
        if self.is_closed:
            return
        leading = (each for each in self._servers if each.health.role in ("leader", "loading"))
        leader = self._leader = max(leading, key=lambda each: each.health.epoch or 0, default=None)
        for server in self._servers if leader is not None else ():
            if server is not leader:
                server.abandon_requests(even_patient=True)
        if leader is not None and self.is_up:
            if self._news != (leader.url,):
                self._news = (leader.url,)
                log("shard_up", shard=self.name, leader=leader.url)
        elif self._news != (news := tuple(f"{each.url}: {each.cause}" for each in self._servers)):
            self._news = news
            log("shard_down", logging.WARNING, shard=self.name, why="; ".join(news))

    async def send(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes = b"",
        *,
        patient: bool = False,
    ) -> Answer:
        """Send a request to the leader once, and return its answer. Without one, raise `Refused`."""
        async with self.exchange(method, target, headers, body, patient=patient) as response:
            answer = await read_answer(response)
        if answer.status >= 502:
            code, message = answer.problem()
            raise Refused(answer.status, code or "in_doubt", f"{listed([self])}: {message}")
        return answer

    @asynccontextmanager
    async def exchange(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes = b"",
        *,
        patient: bool = False,
        seconds: float | None = _ANSWER_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yield the leader's response, whose body has yet to be read.

        The exchange ends with `Refused` if another server takes the lead. It also does so if the leader falls
        silent, unless it is `patient`: a heartbeat must reach a leader that is only busy.
        """
        await self.recheck()
        self.requests += 1
        if (server := self._leader) is None or (server.is_silent and not patient):
            self.failures += 1
            raise unavailable([self], "and this request is for it")
        url, timeout = URL(server.url + target, encoded=True), asyncio.timeout(seconds)
        try:
            async with timeout:
                server.in_flight[timeout] = patient
                try:
                    async with self._http.request(
                        method, url, headers=headers, data=body or None, allow_redirects=False
                    ) as response:
                        if response.status == 503:
                            self._start_probe(server)
                        yield response
                finally:
                    del server.in_flight[timeout]
        except (aiohttp.ClientError, OSError) as error:
            self.failures += 1
            if isinstance(error, aiohttp.ClientConnectorError):
                server.health, server.cause = Health(), str(error)
                self._choose_leader()
                raise unavailable([self], "and this request is for it") from None
            self._start_probe(server)
            message = f"the leader of {listed([self])} stopped answering, and a change may have been made."
            raise Refused(503, "in_doubt", f"{message} Repeat the request.") from None


async def read_answer(response: aiohttp.ClientResponse) -> Answer:
    given = response.headers
    return Answer(
        response.status,
        await response.read(),
        {name: given[name] for name in _RELAYED_HEADERS if name in given},
    )
