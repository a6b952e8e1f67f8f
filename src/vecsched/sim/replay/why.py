"""One job's waits over time."""

from __future__ import annotations

import attrs
import numpy as np

from vecsched.model.errors import InvalidInput, nearest, shown
from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.scenario import Scenario
from vecsched.sim.traces.trace import US_PER_SECOND, Trace


@attrs.frozen
class Spell:
    """A stretch of a job's life with one reason, or `running`. Its message is of its first moment."""

    start: float
    end: float | None
    reason: str
    blocked_by: str | None
    message: str


def row_of(trace: Trace, id: str) -> int:
    rows = np.flatnonzero(trace.ids == id)
    if not len(rows):
        mend = (
            nearest(id, trace.ids[:2000]) or f" Its first is {shown(trace.ids[0])}; skipped rows have none."
        )
        raise InvalidInput(f"--why: {trace.name} has no job {shown(id)}.{mend}")
    return int(rows[0])


def spells_of(trace: Trace, scenario: Scenario, row: int) -> list[Spell]:
    """Replay up to a job's end, asking after each tick why it waits."""
    replay, spells = Replay(trace, scenario), list[Spell]()
    replay.run_until(trace.submit_us.item(row))
    while True:
        now, state = replay.now_us / US_PER_SECOND, _state(replay, row)
        if spells and (state is None or state[:2] != (spells[-1].reason, spells[-1].blocked_by)):
            spells[-1] = attrs.evolve(spells[-1], end=now)
        if state is None:
            refusal = replay.refusals.get(row)
            return spells or [
                Spell(now, now, refusal.reason, None, refusal.message) if refusal else _ran(replay, row)
            ]
        if not spells or spells[-1].end is not None:
            spells.append(Spell(now, None, *state))
        if not replay.step():
            return spells


def _ran(replay: Replay, row: int) -> Spell:
    """The spell of a job that ended in the instant it came."""
    now = replay.now_us / US_PER_SECOND
    return Spell(now, now, "running", None, f"on {replay.scenario.clusters[replay.cluster_code[row]].name}")


def _state(replay: Replay, row: int) -> tuple[str, str | None, str] | None:
    id = replay.trace.ids[row]
    try:
        wait, status = replay.scheduler.explain(id), replay.scheduler.status(id)
    except LookupError:
        return None
    if wait is not None:
        return str(wait.reason), wait.blocked_by, wait.message
    if status.state == "stopping":
        return "evicted", None, f"it has its grace to stop on {status.cluster}"
    return "running", None, f"on {status.cluster}"
