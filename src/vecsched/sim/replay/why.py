"""One job's waits over time."""

from __future__ import annotations

import attrs

from vecsched.model.errors import InvalidInput, nearest, quote
from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.scenario import Scenario
from vecsched.sim.traces.trace import US_PER_SECOND, Trace


@attrs.frozen
class Period:
    """A stretch of a job's life with one reason, or `running`. Its message is of its first moment."""

    start: float
    end: float | None
    reason: str
    blocked_by: str | None
    message: str


def row_of(trace: Trace, id: str) -> int:
    ids = trace.ids.tolist()
    if id not in ids:
        hint = nearest(id, ids[:2000]) or f" Its first is {quote(ids[0])}; skipped rows have none."
        raise InvalidInput(f"--why: {trace.name} has no job {quote(id)}.{hint}")
    return ids.index(id)


def periods_of(trace: Trace, scenario: Scenario, row: int) -> list[Period]:
    """Replay up to a job's end, asking after each tick why it waits."""
    replay, periods = Replay(trace, scenario), list[Period]()
    replay.run_until(trace.submit_us.item(row))
    while True:
        now, state = replay.now_us / US_PER_SECOND, _state(replay, row)
        if periods and (state is None or state[:2] != (periods[-1].reason, periods[-1].blocked_by)):
            periods[-1] = attrs.evolve(periods[-1], end=now)
        if state is None:
            refusal = replay.refusals.get(row)
            if refusal is not None:
                return [*periods, Period(now, now, refusal.reason, None, refusal.message)]
            return periods or [_ran(replay, row)]
        if not periods or periods[-1].end is not None:
            periods.append(Period(now, None, *state))
        if not replay.step():
            return periods


def _ran(replay: Replay, row: int) -> Period:
    """The period of a job that ended in the instant it came."""
    now = replay.now_us / US_PER_SECOND
    return Period(now, now, "running", None, f"on {replay.scenario.clusters[replay.cluster_code[row]].name}")


def _state(replay: Replay, row: int) -> tuple[str, str | None, str] | None:
    id = replay.trace.ids[row]
    try:
        wait, status = replay.scheduler.explain(id), replay.scheduler.status(id)
    except LookupError:
        return None
    if status.ended_at is not None:
        return None
    if wait is not None:
        return str(wait.reason), wait.blocked_by, wait.message
    if status.state == "stopping":
        return "evicted", None, f"it has its grace to stop on {status.cluster}"
    return "running", None, f"on {status.cluster}"
