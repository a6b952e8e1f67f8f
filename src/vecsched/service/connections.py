"""Closes connections on which a request does not arrive, or an answer is not read.

uvicorn limits only the time between requests. Without more, anyone could hold descriptors and memory
for ever, with no token, by opening connections and sending nothing or half a request.
"""

import asyncio
import socket
from typing import Final

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# A request that is still arriving keeps its connection if so many bytes came in the last period.
_PROGRESS_BYTES: Final = 2**14
_UNREAD_MILLISECONDS: Final = 120_000


def protocol_with_timeout(seconds: float) -> type[asyncio.Protocol]:
    """Return a class for uvicorn's `http` option that gives each request `seconds` to arrive."""

    class Protocol(HttpToolsProtocol):
        _timer: asyncio.TimerHandle | None = None
        _received = 0
        _is_complete = False

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            if hasattr(socket, "TCP_USER_TIMEOUT") and (raw := transport.get_extra_info("socket")):
                raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_MILLISECONDS)
            self._watch()

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_watching()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            self._received, self._is_complete = self._received + len(data), False
            super().data_received(data)
            if self._is_complete:
                self._stop_watching()
            elif self._timer is None:
                self._watch()

        def on_message_begin(self) -> None:
            self._is_complete = False
            super().on_message_begin()

        def on_message_complete(self) -> None:
            self._is_complete = True
            super().on_message_complete()

        def _watch(self) -> None:
            self._received = 0
            self._timer = self.loop.call_later(seconds, self._check, self.loop.time() + seconds)

        def _stop_watching(self) -> None:
            if self._timer is not None:
                self._timer.cancel()
                self._timer = None

        def _check(self, due: float) -> None:
            # A timer that fires late means that the server was paused, and the rest may wait in the socket.
            if self._received >= _PROGRESS_BYTES or self.loop.time() > due + seconds / 4:
                self._watch()
            else:
                self.transport.close()

    return Protocol
