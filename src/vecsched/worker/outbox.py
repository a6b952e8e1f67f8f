"""What a worker has to report, kept until the leader has committed it.

Reports and output are sent apart, so that an assignment's end overtakes its output and frees its resources.
The end says how much was written, and the rest follows even after the leader has closed the assignment.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Final

import attrs

from vecsched.worker.output_buffer import OutputBuffer
from vecsched.worker.protocol import OUTCOME_SEVERITY, Output, Report, Resized

# Beyond this much output of ended assignments, an end waits for its output. That holds back new work, and so
# bounds the worker's memory when jobs write faster than it can upload.
BACKLOG_BYTES: Final = 256 * 2**20
_ITEMS_PER_REQUEST: Final = 2000
_SMALLEST_SHARE_BYTES: Final = 256
_LONGEST_REASON: Final = 1000


@attrs.define
class Batch:
    """What one request carries. `ends` has the offset up to which it has each assignment's output."""

    reports: list[Report] = attrs.Factory(list)
    output: list[Output] = attrs.Factory(list)
    ends: dict[str, int] = attrs.Factory(dict)
    output_bytes: int = 0

    @property
    def is_full(self) -> bool:
        return len(self.output) >= _ITEMS_PER_REQUEST

    def add_output(self, buffer: OutputBuffer, most_bytes: int) -> None:
        for piece, end in buffer.pieces(most_bytes):
            if self.is_full:
                return
            self.output.append(piece)
            self.ends[piece["key"]] = end
            self.output_bytes += end - piece["offset"]


class _Part:
    def __init__(self, key: str, in_replica: str | None) -> None:
        self.in_replica = in_replica
        self.reports: deque[Report] = deque()
        self.output = OutputBuffer(key)
        self.count = 0
        self.nodes: dict[int, str] = {}  # those reported as `bound`, by rank
        self.is_end_sent = False
        self.on_empty: asyncio.Event | None = None


class Outbox:
    """The executor's `Events`. It tracks each assignment from its arrival until the leader closes it."""

    def __init__(self) -> None:
        self.has_reports = asyncio.Event()
        self.has_output = asyncio.Event()
        self.is_idle = asyncio.Event()
        self.is_idle.set()
        self.stopped_as: tuple[str, str] | None = None  # the outcome and reason of what is stopped or fails
        self.running: set[str] = set()
        # A cluster's agent sets this.
        self.send_resize: Callable[[str, list[int], list[int]], Awaitable[Resized | None]] | None = None
        self._parts: dict[str, _Part] = {}
        self._reporting: dict[str, _Part] = {}  # those with reports
        self._uploading: dict[str, _Part] = {}  # those with output, which may have been closed

    def __contains__(self, key: str) -> bool:
        return key in self._parts

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def open(self, key: str, *, in_replica: str | None = None) -> None:
        self._parts[key] = _Part(key, in_replica)
        self.running.add(key)
        self.is_idle.clear()

    def close(self, key: str) -> None:
        """Forget a part, except for the output that its end has promised."""
        if (part := self._parts.pop(key, None)) is None:
            return
        self._reporting.pop(key, None)
        if not part.is_end_sent:
            self._uploading.pop(key, None)
        if part.on_empty is not None:
            part.on_empty.set()

    def drop_output(self) -> None:
        self._uploading.clear()
        self.has_output.clear()

    def clear(self) -> None:
        """Forget every part, even if it runs."""
        self._parts.clear()
        self._reporting.clear()
        self.running.clear()
        self.drop_output()

    async def committed(self, key: str) -> None:
        """Wait until the leader has all that was said of a part, and its output, or has closed it."""
        if (part := self._parts.get(key)) is not None and (part.reports or part.output):
            part.on_empty = asyncio.Event()
            await part.on_empty.wait()

    async def resize(self, key: str, counts: Sequence[int], finished: Iterable[int] = ()) -> Resized | None:
        """Ask to be charged for `counts` pods of each pod set. See `protocol.Resize`.

        This waits for as long as no leader answers. It returns None if the assignment or the session has
        ended, or if the service refuses the request. Growth that is not granted is forgotten: ask again.
        """
        if self.send_resize is None:
            return None
        return await self.send_resize(key, list(counts), sorted(finished))

    def note(self, key: str, reason: str | None) -> None:
        self._add(key, {"event": "note", "reason": _sendable(reason)})

    def bound(self, key: str, rank: int, node: str) -> None:
        """Say which node the cluster's own scheduler gave a pod, unless that has been said."""
        if (part := self._parts.get(key)) is not None and part.nodes.get(rank) != node:
            part.nodes[rank] = node
            self._add(key, {"event": "bound", "pod": rank, "node": node})

    def ending(self, key: str, outcome: str, exit_code: int | None, reason: str | None) -> None:
        report: Report = {"outcome": outcome, "exit_code": exit_code, "reason": _sendable(reason)}
        self._add(key, {"event": "ending", **report})

    def started(self, key: str, port: int | None = None) -> None:
        self._add(key, {"event": "started", "port": port})

    def output(self, key: str, pod: int, text: str, mark: str | None = None) -> None:
        if text and key in self.running and (part := self._parts.get(key)) is not None:
            part.output.write(pod, text, mark)
            self._uploading[key] = part
            self.has_output.set()

    def ended(self, key: str, outcome: str, exit_code: int | None = None, reason: str | None = None) -> None:
        if self.stopped_as is not None and outcome != "succeeded":
            outcome, reason = self.stopped_as
        size = self._parts[key].output.written_bytes if key in self._parts else 0
        self._add(
            key, {"event": outcome, "exit_code": exit_code, "reason": _sendable(reason), "offset": size}
        )
        self.running.discard(key)
        if not self.running:
            self.is_idle.set()

    def _add(self, key: str, report: Report) -> None:
        if (part := self._parts.get(key)) is not None:
            part.count += 1
            part.reports.append({"key": key, "number": part.count, **report})
            self._reporting[key] = part
            self.has_reports.set()

    def take_reports(self, output_bytes: int) -> Batch:
        """Return the next reports. An end brings the rest of its output, if that fits in `output_bytes`."""
        self.has_reports.clear()
        batch = Batch()
        backlog = sum(len(part.output) for part in self._uploading.values() if part.is_end_sent)
        held_replicas: set[str | None] = set()
        # A replica that has ended comes last, since its end must follow those of its actions.
        last = {part.in_replica for part in self._reporting.values()} - self.running
        for key, part in sorted(self._reporting.items(), key=lambda each: each[0] in last):
            for report in part.reports:
                if len(batch.reports) >= _ITEMS_PER_REQUEST:
                    return batch
                if report["event"] in OUTCOME_SEVERITY:
                    size = len(part.output)
                    fits = batch.output_bytes + size <= output_bytes
                    adds_to_backlog = not (fits or part.is_end_sent)
                    if key in held_replicas or (adds_to_backlog and backlog + size > BACKLOG_BYTES):
                        held_replicas.add(part.in_replica)
                        break
                    backlog += size if adds_to_backlog else 0
                    part.is_end_sent = True
                    batch.add_output(part.output, size if fits else 0)
                batch.reports.append(report)
        return batch

    def take_output(self, most_bytes: int) -> Batch:
        """Return the next output. Parts get equal shares, and those with less leave theirs to the others."""
        batch, buffers = Batch(), sorted((part.output for part in self._uploading.values()), key=len)
        for index, buffer in enumerate(buffers):
            if (left := most_bytes - batch.output_bytes) <= 0:
                break
            batch.add_output(buffer, max(left // (len(buffers) - index), _SMALLEST_SHARE_BYTES))
        if not buffers:
            self.has_output.clear()
        return batch

    def acknowledge(self, batch: Batch) -> None:
        for report in batch.reports:
            part = self._reporting.get(report["key"])
            if part is not None and part.reports[0] is report:
                part.reports.popleft()
                self._settle(report["key"], part)
        for key, end in batch.ends.items():
            if (part := self._uploading.get(key)) is not None:
                part.output.drop_before(end)
                self._settle(key, part)
        if not self._uploading:
            self.has_output.clear()
        # Some did not fit in the request, or they waited for the output that has now gone.
        if self._reporting and (batch.reports or batch.output):
            self.has_reports.set()

    def _settle(self, key: str, part: _Part) -> None:
        if not part.reports:
            self._reporting.pop(key, None)
        if not part.output:
            self._uploading.pop(key, None)
        if not (part.reports or part.output) and part.on_empty is not None:
            part.on_empty.set()


def _sendable(reason: str | None) -> str | None:
    return reason and reason[:_LONGEST_REASON].encode(errors="replace").decode()
