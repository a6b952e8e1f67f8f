"""Limits how much output one pass commits, so that a flood of it delays no placement and no other report."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Final

from vecsched.service.workers.reports import Output, Report
from vecsched.worker.protocol import OUTPUT_BYTES_WITH_REPORTS

BYTES_A_PASS: Final = 2**20
# A row takes about as long to store as this many bytes.
_ROW_BYTES: Final = 256


class OutputGate:
    """Admits requests in the order of their arrival. One that is above the limit has a pass to itself."""

    def __init__(self) -> None:
        self._admitted_bytes = 0
        self._first_in_line = asyncio.Lock()
        self._has_room = asyncio.Event()

    @asynccontextmanager
    async def admit(self, reports: Sequence[Report], output: Sequence[Output]) -> AsyncIterator[None]:
        """Wait for a request's turn. Events that bring little or no output do not wait."""
        texts = [each.text for each in output] + [each.text for each in reports if each.event == "output"]
        size = sum(len(text) if text.isascii() else len(text.encode()) for text in texts)
        has_events = any(each.event != "output" for each in reports)
        if not texts or (has_events and size <= OUTPUT_BYTES_WITH_REPORTS):
            yield
            return
        size += _ROW_BYTES * len(texts)
        async with self._first_in_line:
            while self._admitted_bytes and self._admitted_bytes + size > BYTES_A_PASS:
                self._has_room.clear()
                await self._has_room.wait()
            self._admitted_bytes += size
        try:
            yield
        finally:
            self._admitted_bytes -= size
            self._has_room.set()
