"""What the report shows of one replay, boiled down so that its size does not depend on the trace's.

Asking why every job waits at every tick would cost their product. So a second replay stops at moments spread
evenly over all the time that jobs spent waiting, and asks about one job at each.
"""

from __future__ import annotations

from collections import Counter
from typing import Final, NamedTuple, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.result import Result
from vecsched.sim.replay.scenario import Scenario
from vecsched.sim.traces.trace import ABSENT, US_PER_SECOND, Trace

Ints: TypeAlias = NDArray[np.int64]

SAMPLES: Final = 2000
MOMENTS: Final = 400
_LONGEST_JOBS: Final = 5
_LONGEST_GANGS: Final = 3


class Intervals(NamedTuple):
    """Spans of jobs' lives, in microseconds."""

    job: Ints
    start_us: Ints
    end_us: Ints


class Blocked(NamedTuple):
    """A job, and why it waited halfway through its longest wait."""

    job: int
    reason: str
    message: str


@attrs.frozen(eq=False)
class Review:
    result: Result
    scenario: Scenario
    attempts: Intervals
    waits: Intervals
    shares_by_reason: dict[str, float]
    blocked: list[Blocked]
    # Evenly spaced times, and the free GPUs on partly used nodes then; None without tracked nodes.
    fragmentation: tuple[NDArray[np.float64], NDArray[np.float64]] | None


def review(replay: Replay, result: Result) -> Review:
    """Look into a replay that has run to its end."""
    trace = replay.trace
    attempts = _attempts(replay)
    waits = _waits(trace, attempts)
    questions = [(time_us, "sample", job) for job, time_us in _samples(waits)]
    questions += [(time_us, "longest", job) for job, time_us in _longest(trace, result, waits)]
    tracks = any(cluster.placement == "nodes" for cluster in replay.scenario.clusters)
    moments_us = np.linspace(trace.submit_us[0], attempts.end_us.max(initial=trace.submit_us[-1]), MOMENTS)
    questions += [(int(time_us), "fleet", 0) for time_us in moments_us if tracks]
    again, reasons = Replay(trace, replay.scenario), Counter[str]()
    blocked, scattered = [], []
    for time_us, kind, job in sorted(questions):
        again.run_until(time_us)
        if kind == "fleet":
            scattered.append(again.scheduler.stats().fragmentation)
        elif (wait := again.scheduler.explain(trace.ids[job])) and kind == "longest":
            blocked.append(Blocked(job, str(wait.reason), wait.message))
        elif wait:
            reasons[str(wait.reason)] += 1
    blocked.sort(key=lambda each: -result.columns["wait"][each.job])
    shares = {reason: count / reasons.total() for reason, count in reasons.most_common()}
    fragmentation = (moments_us / US_PER_SECOND, np.array(scattered, np.float64)) if tracks else None
    return Review(result, replay.scenario, attempts, waits, shares, blocked, fragmentation)


def _attempts(replay: Replay) -> Intervals:
    """Return every attempt, by job and then in order."""
    evicted, _, placed_us, ended_us, _ = np.array(replay.evictions, np.int64).reshape(-1, 5).T
    ran = np.flatnonzero((replay.placed_at_us != ABSENT) & ~replay.left_waiting)
    job = np.concatenate([evicted, ran])
    order = np.argsort(job, kind="stable")
    start_us = np.concatenate([placed_us, replay.placed_at_us[ran]])
    return Intervals(job[order], start_us[order], np.concatenate([ended_us, replay.ended_at_us[ran]])[order])


def _waits(trace: Trace, attempts: Intervals) -> Intervals:
    is_first = np.diff(attempts.job, prepend=-1) != 0
    since_us = np.where(is_first, trace.submit_us[attempts.job], np.roll(attempts.end_us, 1))
    waited = attempts.start_us > since_us
    return Intervals(attempts.job[waited], since_us[waited], attempts.start_us[waited])


def _samples(waits: Intervals) -> list[tuple[int, int]]:
    if not len(waits.job):
        return []
    ends = np.cumsum(waits.end_us - waits.start_us, dtype=np.float64)
    points = (np.arange(SAMPLES) + 0.5) * ends[-1] / SAMPLES
    at = np.searchsorted(ends, points)
    times_us = np.clip(
        waits.end_us[at] - (ends[at] - points).astype(np.int64), waits.start_us[at], waits.end_us[at] - 1
    )
    return list(zip(waits.job[at].tolist(), times_us.tolist(), strict=True))


def _longest(trace: Trace, result: Result, waits: Intervals) -> list[tuple[int, int]]:
    """Return the jobs and the gangs that waited longest, each with the middle of its longest wait."""
    order = np.lexsort((waits.start_us - waits.end_us, -result.columns["wait"][waits.job]))
    # A job that was evicted has several waits, and its longest comes first.
    order = order[np.sort(np.unique(waits.job[order], return_index=True)[1])]
    is_gang = np.array([demand.pod_count > 1 for demand in trace.demands])[trace.demand[waits.job[order]]]
    chosen = np.union1d(order[:_LONGEST_JOBS], order[is_gang][:_LONGEST_GANGS])
    middles_us = (waits.start_us[chosen] + waits.end_us[chosen]) // 2
    return list(zip(waits.job[chosen].tolist(), middles_us.tolist(), strict=True))
