"""What a worker has to report, kept until the leader has committed it."""

import asyncio
from collections import deque
from collections.abc import Iterator
from typing import Final

from vecsched.worker.protocol import Report

# Of output, in characters. The service keeps about as much, so dropping the oldest beyond it loses little.
_KEPT: Final = 8 * 2**20
_PER_REQUEST: Final = 2**19
_PER_REPORT: Final = 2**16
_REPORTS_PER_REQUEST: Final = 2000
_LONGEST_REASON: Final = 1000


class _Part:
    def __init__(self, in_replica: str | None) -> None:
        self.in_replica = in_replica
        self.reports: deque[Report] = deque()
        self.count = self.size = self.sent = self.written_bytes = 0
        self.on_empty: asyncio.Event | None = None


class Outbox:
    """The executor's `Events`. It tracks each assignment from its arrival until the leader closes it."""

    def __init__(self) -> None:
        self.has_reports = asyncio.Event()
        self.has_urgent_reports = asyncio.Event()
        self.is_idle = asyncio.Event()
        self.is_idle.set()
        self.stopped_as: tuple[str, str] | None = None  # the outcome and reason of what is stopped or fails
        self.running: set[str] = set()
        self._parts: dict[str, _Part] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._parts

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def open(self, key: str, *, in_replica: str | None = None) -> None:
        self._parts[key] = _Part(in_replica)
        self.running.add(key)
        self.is_idle.clear()

    def close(self, key: str) -> None:
        if (part := self._parts.pop(key, None)) is not None and part.on_empty is not None:
            part.on_empty.set()

    def clear(self) -> None:
        """Forget every part, even if it runs."""
        self._parts.clear()
        self.running.clear()

    async def committed(self, key: str) -> None:
        """Wait until the leader has all that was said of a part, or has closed it."""
        if (part := self._parts.get(key)) is not None and part.reports:
            part.on_empty = asyncio.Event()
            await part.on_empty.wait()

    def note(self, key: str, reason: str | None) -> None:
        self._add(key, {"event": "note", "reason": _sendable(reason)})

    def ending(self, key: str, outcome: str, exit_code: int | None, reason: str | None) -> None:
        report: Report = {"outcome": outcome, "exit_code": exit_code, "reason": _sendable(reason)}
        self._add(key, {"event": "ending", **report})

    def started(self, key: str, port: int | None = None) -> None:
        self._add(key, {"event": "started", "port": port})

    def output(self, key: str, pod: int, text: str, mark: str | None = None) -> None:
        if (part := self._parts.get(key)) is None:
            return
        for start in range(0, len(text), _PER_REPORT):
            piece = text[start : start + _PER_REPORT]
            last: Report = part.reports[-1] if part.reports else {}
            is_open = last.get("pod") == pod and last["number"] > part.sent
            if is_open and len(last["text"]) + len(piece) <= _PER_REPORT:
                last["text"] += piece
            else:
                self._add(key, {"event": "output", "pod": pod, "text": piece, "offset": part.written_bytes})
            part.written_bytes += len(piece.encode())
            part.size += len(piece)
        if text and mark is not None:
            part.reports[-1]["mark"] = mark
        while part.size > _KEPT:
            oldest = next(at for at, each in enumerate(part.reports) if "text" in each)
            part.size -= len(part.reports[oldest]["text"])
            del part.reports[oldest]

    def ended(self, key: str, outcome: str, exit_code: int | None = None, reason: str | None = None) -> None:
        if self.stopped_as is not None and outcome != "succeeded":
            outcome, reason = self.stopped_as
        self._add(key, {"event": outcome, "exit_code": exit_code, "reason": _sendable(reason)})
        self.running.discard(key)
        if not self.running:
            self.is_idle.set()

    def _add(self, key: str, report: Report) -> None:
        if (part := self._parts.get(key)) is not None:
            part.count += 1
            part.reports.append({"key": key, "number": part.count, **report})
            self.has_reports.set()
            if report["event"] != "output":
                self.has_urgent_reports.set()

    def take(self) -> list[Report]:
        """Return the next request's reports: those of quiet parts first, so that a flood delays no others."""
        self.has_urgent_reports.clear()
        reports: list[Report] = []
        size = 0
        for part in self._in_sending_order():
            for report in part.reports:
                if size >= _PER_REQUEST or len(reports) >= _REPORTS_PER_REQUEST:
                    return reports
                reports.append(report)
                size, part.sent = size + len(report.get("text", "")), max(part.sent, report["number"])
        return reports

    def _in_sending_order(self) -> list[_Part]:
        """Return the parts that have reports, by size. A replica that has ended comes after its actions."""
        parts = {key: part for key, part in self._parts.items() if part.reports}
        places = {key: (part.size, False) for key, part in parts.items()}
        for part in parts.values():
            if (replica := part.in_replica) in places and replica not in self.running:
                places[replica] = max(places[replica], (part.size, True))
        return [parts[key] for key in sorted(parts, key=places.__getitem__)]

    def acknowledge(self, reports: list[Report]) -> None:
        for report in reports:
            part = self._parts.get(report["key"])
            if part is not None and part.reports and part.reports[0] is report:
                part.size -= len(part.reports.popleft().get("text", ""))
                if not part.reports and part.on_empty is not None:
                    part.on_empty.set()
        if not any(part.reports for part in self._parts.values()):
            self.has_reports.clear()


def _sendable(reason: str | None) -> str | None:
    return reason and reason[:_LONGEST_REASON].encode(errors="replace").decode()
