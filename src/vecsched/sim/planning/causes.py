"""Why a replay misses its targets. Every reason and its message comes from the scheduler."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, Final

import attrs
import numpy as np
from numpy.typing import NDArray

from vecsched.model.errors import quote
from vecsched.model.quantities import counted
from vecsched.model.results import Reason, Wait
from vecsched.sim.planning.outcome import Check, Measurement, Outcome
from vecsched.sim.planning.targets import UTILIZATION, format_value
from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.result import Result, summarise
from vecsched.sim.replay.scenario import Scenario

_SAMPLES: Final = 100
_MOST_EXPLAINED: Final = 20
_BEHIND_ANOTHER: Final = (Reason.BEHIND_HEAD, Reason.WOULD_DELAY_HEAD)


@attrs.frozen
class Cause:
    """Why a target is missed. `target` is None for jobs that never start, and `queue` is that of the jobs."""

    target: str | None
    queue: str | None
    reason: str
    message: str


UNMEASURED_UTILIZATION: Final = Cause(
    UTILIZATION,
    None,
    UTILIZATION,
    "Utilization cannot be measured: no resource that the jobs use has a known amount in every cluster.",
)


def causes_of(measurement: Measurement, scenario: Scenario, outcome: Outcome) -> list[Cause]:
    """Explain the jobs that never start and the waits that are too long, by replaying the scenario."""
    missed = [each for each in outcome.checks if each.target.is_wait and each.value and not each.is_met]
    if not missed and not outcome.never_started:
        return []
    missed = sorted(missed, key=lambda check: -check.target.log_ratio(check.value or 0))[:_MOST_EXPLAINED]
    replay = Replay(measurement.trace, scenario)
    replay.run()
    result = summarise(replay)
    samples = {check: _jobs_to_ask_about(check, result, measurement.first_row) for check in missed}
    waits = _ask(replay, {row for rows in samples.values() for row in rows})
    return [
        *_never_started(replay, result),
        *(_too_long(check, samples[check], waits, result) for check in missed),
    ]


def _never_started(replay: Replay, result: Result) -> list[Cause]:
    rows_by_cause = defaultdict(list)
    for row, refusal in sorted(replay.refusals.items()):
        rows_by_cause[result.columns["queue"][row], refusal.reason].append(row)
    return [
        Cause(
            None,
            queue,
            reason,
            f"{counted(len(rows), 'job')} of queue {quote(queue)} never started ({reason}). "
            f"The first is {replay.trace.ids[rows[0]]}: {_sentence(replay.refusals[rows[0]].message)}",
        )
        for (queue, reason), rows in list(rows_by_cause.items())[:_MOST_EXPLAINED]
    ]


def _jobs_to_ask_about(check: Check, result: Result, first_row: int) -> list[int]:
    """Sample the jobs that wait longer than the bound, in proportion to their waits."""
    wait: NDArray[np.float64] = np.nan_to_num(result.columns["wait"])
    is_long: NDArray[Any] = wait > check.target.bound
    is_long[:first_row] = False
    if check.queue is not None:
        is_long &= result.columns["queue"] == check.queue
    rows = np.flatnonzero(is_long)
    ends = np.cumsum(wait[rows])
    return list(rows[np.searchsorted(ends, (np.arange(_SAMPLES) + 0.5) * ends[-1] / _SAMPLES)].tolist())


def _ask(replay: Replay, rows: set[int]) -> dict[int, tuple[str, Wait]]:
    """Play again, and ask why each job waits halfway through its longest wait.

    If it waits behind another job, the answer is that job's id and reason.
    """
    trace = replay.trace
    edges = {row: [trace.submit_us.item(row)] for row in rows}
    for eviction in replay.evictions:
        if eviction.job in edges:
            edges[eviction.job] += [eviction.placed_us, eviction.ended_us]
    questions = []
    for row, own in edges.items():
        spans = zip(own[::2], [*own[1::2], replay.placed_at_us.item(row)], strict=True)
        questions.append((sum(max(spans, key=lambda span: span[1] - span[0])) // 2, row))
    again, answers = Replay(trace, replay.scenario), {}
    for time_us, row in sorted(questions):
        again.run_until(time_us)
        id = trace.ids[row]
        wait = again.scheduler.explain(id)
        assert wait is not None, "a pending job has a reason"
        if (
            wait.reason in _BEHIND_ANOTHER
            and wait.blocked_by
            and (head := again.scheduler.explain(wait.blocked_by))
        ):
            id, wait = wait.blocked_by, head
        answers[row] = id, wait
    return answers


def _too_long(check: Check, rows: list[int], waits: dict[int, tuple[str, Wait]], result: Result) -> Cause:
    queues = result.columns["queue"]
    (queue, reason), count = Counter((queues[row], waits[row][1].reason) for row in rows).most_common(1)[0]
    id, wait = next(waits[row] for row in rows if (queues[row], waits[row][1].reason) == (queue, reason))
    metric = check.target.metric
    whose, where = (f" of queue {quote(queue)}", "") if check.queue else ("", f" in queue {quote(queue)}")
    return Cause(
        metric,
        queue,
        str(reason),
        f"The {metric}{whose} is {format_value(metric, check.value)}. Of the time in long waits, "
        f"{count / len(rows):.0%} is for the reason {reason}{where}, "
        f"as with job {id}: {_sentence(wait.message)}",
    )


def _sentence(message: str) -> str:
    return message if message.endswith((".", "?")) else f"{message}."
