"""One trace played on one scenario, and what became of each job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from vecsched._scorers import scorer_arguments
from vecsched.model import InvalidInput, Rejected
from vecsched.model.quantities import rough_duration
from vecsched.model.results import Ended
from vecsched.scheduler import Scheduler
from vecsched.sim._compiled import EventLoop
from vecsched.sim.replay.costs import Meter
from vecsched.sim.replay.scenario import Scenario
from vecsched.sim.traces.ordering import Ordering
from vecsched.sim.traces.trace import ABSENT, MAX_SECONDS, US_PER_SECOND, Trace

_NEVER = 2**63 - 1
_INSTANTS_PER_REPORT = 2048


class Eviction(NamedTuple):
    """An attempt that was preempted, and how much of its work a checkpoint kept."""

    job: int
    cluster: int
    placed_us: int
    ended_us: int
    kept_us: int


@attrs.frozen
class Refusal:
    """Why a job never started, in the scheduler's words."""

    state: str
    reason: str
    message: str


class Replay(EventLoop):
    """It can stop at any time, for questions to be put to its `scheduler`.

    The arrays are of each job's latest attempt; `evictions` has the earlier ones. `meter` is None unless some
    cluster has prices.
    """

    def __init__(self, trace: Trace, scenario: Scenario) -> None:
        self.trace = trace
        self.scenario = scenario
        self.placed_at_us = np.full(len(trace), ABSENT, np.int64)
        self.ended_at_us = np.full(len(trace), ABSENT, np.int64)
        self.cluster_code = np.full(len(trace), ABSENT, np.int32)
        self.hit_limit = np.zeros(len(trace), np.bool_)
        self.hit_deadline = np.zeros(len(trace), np.bool_)  # while it ran
        self._never_submitted: set[str] = set()
        self.evictions: list[Eviction] = []
        self.refusals: dict[int, Refusal] = {}
        self._begin(trace, scenario, 2 * MAX_SECONDS * US_PER_SECOND)
        has_prices = any(cluster.prices for cluster in scenario.clusters)
        self.meter = Meter(scenario, len(trace)) if has_prices else None
        self.scheduler = Scheduler(
            scenario.clusters,
            scenario.queues,
            scenario.tenants,
            clock=self._clock,
            # A job may wait for one that ended any time ago, and the scheduler must know how that went.
            remember=None if trace.has_dependencies else 0,
            **scorer_arguments(scenario.node_scorer, scenario.cluster_scorer),
        )
        self._drive(self.scheduler, None if self.meter is None else self.meter.place)

    @property
    def start_us(self) -> NDArray[np.int64]:
        """When each job first started."""
        start_us = self.placed_at_us.copy()
        for eviction in reversed(self.evictions):
            start_us[eviction.job] = eviction.placed_us
        return start_us

    @property
    def left_waiting(self) -> NDArray[np.bool_]:
        """Which jobs never started, or never did again after an eviction."""
        left = np.zeros(len(self.trace), np.bool_)
        left[list(self.refusals)] = True
        return left

    def run_until(self, until_us: int) -> None:
        """Play every instant up to and including `until_us`, and leave the clock there."""
        while self._play(until_us, _INSTANTS_PER_REPORT):
            pass

    def step(self) -> bool:
        """Play the next instant, and tell whether there was one."""
        return self._play(_NEVER, 1)

    def run(self, progress: Callable[[int], None] | None = None) -> None:
        """Play to the end. `progress` is told now and then how many jobs have started."""
        self._stop_recording_reasons()  # nobody can ask for them before the end
        while self._play(_NEVER, _INSTANTS_PER_REPORT):
            if progress is not None:
                progress(self.started)
        for status in self.scheduler.actions(state="pending"):
            wait = self.scheduler.explain(status.action)
            assert wait is not None, "a pending job has a reason"
            self.refusals[self._row_of(status)] = Refusal("pending", str(wait.reason), wait.message)

    def _submit_with(self, job: int, ordering: Ordering, **arguments: Any) -> bool:
        """Submit a job that has an ordering. Return False instead if it waits for a rejected job."""
        for id in ordering.after:
            if id in self._never_submitted:
                self._never_submitted.add(self.trace.ids[job])
                self.refusals[job] = Refusal("cancelled", "dependency_failed", f"{id} was not admitted")
                return False
        priority, expected, deadline, after = ordering
        return self.scheduler.submit(
            self.trace.ids[job],
            priority=priority,
            expected_runtime=expected,
            deadline=deadline,
            after=after or None,
            **arguments,
        )

    def _record_eviction(self, job: int, kept_us: int) -> None:
        placed_us, cluster = self.placed_at_us.item(job), self.cluster_code.item(job)
        self.evictions.append(Eviction(job, cluster, placed_us, self.now_us, kept_us))
        if self.meter is not None:
            self.meter.evict(job, cluster, self.now_us - placed_us)

    def _record_refusal(self, job: int, error: Rejected | InvalidInput) -> None:
        if isinstance(error, InvalidInput):
            raise InvalidInput(f"{self.trace.name}: job {self.trace.ids[job]}: {error}") from None
        self._never_submitted.add(self.trace.ids[job])
        self.refusals[job] = Refusal("rejected", str(error.reason), str(error))

    def _record_ended(self, ended: Ended) -> None:
        row = self._row_of(ended)
        ordering = self.trace.orderings.get(ended.action, Ordering())
        if ended.reason == "deadline":
            message = f"it still waited at its deadline, {rough_duration(ordering.deadline)} after its submit"
        elif ended.reason == "dependency_failed":
            unsuccessful = ("failed", "cancelled", "timed_out")
            id = next(id for id in ordering.after if self.scheduler.status(id).state in unsuccessful)
            message = f"{id} did not succeed"
        else:
            message = f"needs {self.trace.demands[self.trace.demand[row]]}; its queue ended it"
        self.refusals[row] = Refusal(str(ended.state), str(ended.reason), message)

    def _too_long(self, id: str) -> InvalidInput:
        return InvalidInput(
            f"{self.trace.name}: job {id} would end past the limit of {2 * MAX_SECONDS:,} seconds.\n"
            "If the trace's times are in milliseconds or microseconds, say so with --time-unit."
        )
