"""The event loop: drives the real scheduler on a virtual clock, and decides nothing itself.

At each instant it reports every finish, submits every arrival, and ticks. A job of no length ends at
the instant it starts, which makes that instant come round again, so the room it held is offered at once.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from vecsched.model.errors import InvalidInput, Rejected
from vecsched.model.results import Ended
from vecsched.scheduler import Scheduler
from vecsched.sim.setting import Setting
from vecsched.sim.trace import ABSENT, MAX_SECONDS, US_PER_SECOND, Trace

_NEVER = 2**63 - 1
_ROWS_PER_BATCH = 8192
_INSTANTS_PER_REPORT = 2048


@attrs.frozen
class Refusal:
    """Why a job never started, in the scheduler's words."""

    state: str
    reason: str
    message: str


class Replay:
    """One trace on one setting. It can stop at any time, for questions to be put to its `scheduler`."""

    def __init__(self, trace: Trace, setting: Setting) -> None:
        self.trace = trace
        self.setting = setting
        self.now_us = int(trace.submit_us[0])
        self.scheduler = Scheduler(
            setting.clusters, setting.queues, setting.tenants, clock=self._clock, remember=0
        )
        self.timed_out = (trace.max_runtime_us != ABSENT) & (trace.runtime_us > trace.max_runtime_us)
        self.held_us = np.where(self.timed_out, trace.max_runtime_us, trace.runtime_us)
        self.start_us = np.full(len(trace), ABSENT, np.int64)
        self.cluster = np.full(len(trace), ABSENT, np.int32)
        self.refusals: dict[int, Refusal] = {}
        self._cluster_codes = {cluster.name: code for code, cluster in enumerate(setting.clusters)}
        self._arrivals = self._rows()
        self._next = next(self._arrivals)
        self._running: list[tuple[int, int, str]] = []
        self._wakeup_us = _NEVER
        self._started = 0

    def run_until(self, until_us: int) -> None:
        """Play every instant up to and including `until_us`, and leave the clock there."""
        while (instant_us := self._next_instant_us()) <= until_us:
            self._step(instant_us)
        self.now_us = max(self.now_us, until_us)

    def run(self, progress: Callable[[int], None] | None = None) -> None:
        """Play to the end. `progress` is told now and then how many jobs have started."""
        instants = 0
        while (instant_us := self._next_instant_us()) != _NEVER:
            self._step(instant_us)
            instants += 1
            if progress is not None and instants % _INSTANTS_PER_REPORT == 0:
                progress(self._started)
        for row in np.flatnonzero(self.start_us == ABSENT).tolist():
            if row not in self.refusals:
                wait = self.scheduler.explain(self.trace.ids[row])
                assert wait is not None, "a job that neither started nor ended is pending"
                self.refusals[row] = Refusal("pending", str(wait.reason), wait.message)

    def _clock(self) -> float:
        return self.now_us / US_PER_SECOND

    def _next_instant_us(self) -> int:
        return min(self._next[0], self._running[0][0] if self._running else _NEVER, self._wakeup_us)

    def _step(self, now_us: int) -> None:
        self.now_us = now_us
        scheduler, running = self.scheduler, self._running
        while running and running[0][0] == now_us:
            _, row, id = heapq.heappop(running)
            scheduler.finish(id, "failed" if self.timed_out[row] else "succeeded")
        if self._next[0] == now_us:
            self._submit_arrivals()
        decisions = scheduler.tick()
        for placement in decisions.placed:
            row = placement.data
            self.start_us[row] = now_us
            self.cluster[row] = self._cluster_codes[placement.cluster]
            end_us = now_us + self.held_us.item(row)
            if end_us > 2 * MAX_SECONDS * US_PER_SECOND:
                raise self._too_long(placement.action)
            heapq.heappush(running, (end_us, row, placement.action))
            self._started += 1
        for ended in decisions.ended:
            self._record_ended(ended)
        wakeup = decisions.next_wakeup
        # Time must move, even if float seconds round the wake-up down to this very microsecond.
        self._wakeup_us = _NEVER if wakeup is None else max(round(wakeup * US_PER_SECOND), now_us + 1)

    def _submit_arrivals(self) -> None:
        demands, runs, routes = self.trace.demands, self.trace.runs, self.setting.routes
        while self._next[0] == self.now_us:
            _, row, id, demand, queue, run, task, limit_us = self._next
            limit = None if limit_us == ABSENT else limit_us / US_PER_SECOND
            try:
                self.scheduler.submit(
                    id,
                    demands[demand],
                    queue=routes[queue],
                    run=runs[run],
                    task=self.trace.tasks[task],
                    max_runtime=limit,
                    data=row,
                )
            except Rejected as error:
                self.refusals[row] = Refusal("rejected", str(error.reason), str(error))
            except InvalidInput as error:
                raise InvalidInput(f"{self.trace.name}: job {id}: {error}") from None
            self._next = next(self._arrivals)

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield the jobs as Python values, a batch at a time so that a long trace stays in its columns."""
        trace = self.trace
        columns = (trace.ids, trace.demand, trace.queue, trace.run, trace.task, trace.max_runtime_us)
        for first in range(0, len(trace), _ROWS_PER_BATCH):
            batch = slice(first, first + _ROWS_PER_BATCH)
            submit_us = trace.submit_us[batch].tolist()
            rows = range(first, first + len(submit_us))
            yield from zip(submit_us, rows, *(column[batch].tolist() for column in columns), strict=True)
        yield (_NEVER,)

    def _record_ended(self, ended: Ended) -> None:
        row = ended.data
        message = f"needs {self.trace.demands[self.trace.demand[row]]}; its queue ended it"
        self.refusals[row] = Refusal(str(ended.state), str(ended.reason), message)

    def _too_long(self, id: str) -> InvalidInput:
        return InvalidInput(
            f"{self.trace.name}: job {id} would end past the limit of {2 * MAX_SECONDS:,} seconds.\n"
            "If the trace's times are in milliseconds or microseconds, convert them to seconds."
        )
