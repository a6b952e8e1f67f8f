"""A plan for the queues' settings: searched on the first two thirds of a log, and judged on the rest.

The search is given a log that ends after two thirds, so no later job can sway it. The winner and the fleet as
given then each replay the whole log, and only the last third's jobs are measured. The earlier jobs are the
warm-up: they leave the running work, the backlog and the history that those settings would have left.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Final

import attrs
import numpy as np

from vecsched.config import Fleet, to_plain
from vecsched.model.errors import InvalidInput
from vecsched.model.quantities import counted
from vecsched.sim.planning.causes import UNMEASURED_UTILIZATION, Cause, causes_of
from vecsched.sim.planning.outcome import Goal, Measurement, Outcome
from vecsched.sim.planning.replays import Replays
from vecsched.sim.planning.result import Change, Plan
from vecsched.sim.planning.settings import FIELDS, Queues, Score, SettingsSearch
from vecsched.sim.planning.targets import UTILIZATION, WAITS, format_value
from vecsched.sim.replay.scenario import Scenario
from vecsched.sim.traces.trace import Trace

# A wait without a target gets a note if the plan lengthens it by this factor.
_NOTABLY_LONGER: Final = 1.1


def tune(
    whole: Measurement, scenario: Scenario, fleet: Fleet, fixed: Iterable[str], seed: int, replays: Replays
) -> Plan:
    """Find the best settings. After the first replay, `KeyboardInterrupt` has the best so far judged."""
    cut, goal, given = _first_of_last_third(whole.trace), whole.goal, scenario.queues
    search = SettingsSearch(Measurement(_first_jobs(whole.trace, cut), goal), scenario, fixed, seed, replays)
    search.replay_given()
    interrupted = False
    try:
        search.search()
    except KeyboardInterrupt:
        interrupted = True
    last_third = Measurement(whole.trace, goal, cut)
    scenarios = {queues: search.scenario_of(queues) for queues in (given, search.best)}
    try:
        outcomes = dict(replays.run(last_third, scenarios))
    except KeyboardInterrupt:
        # The first Ctrl-C always gives an answer, and there is none without these two replays.
        if interrupted:
            raise
        outcomes = dict(replays.run(last_third, scenarios))
    improved = Score.of(outcomes[search.best]).beats(Score.of(outcomes[given]))
    chosen = search.best if improved else given
    try:
        causes = [] if interrupted else _causes(last_third, scenarios[chosen], outcomes[chosen])
    except KeyboardInterrupt:
        causes, interrupted = [], True
    before, after = outcomes[given], outcomes[search.best]
    summary = _summary(goal, before, None if search.best == given else after, improved=improved)
    return Plan(
        met=outcomes[chosen].met,
        summary=f"The search was interrupted. {summary}" if interrupted else summary,
        fleet=attrs.evolve(fleet, queues=chosen) if improved else fleet,
        goal=goal,
        given=before,
        planned=outcomes[chosen],
        causes=tuple(causes),
        notes=tuple(_notes(goal, cut, len(search.outcomes), before, outcomes[chosen])),
        replays=len(search.outcomes) + len(outcomes),
        interrupted=interrupted,
        improved=improved,
        changes=tuple(sorted(_changes(given, chosen), key=lambda change: change.queue)),
        searched=(search.outcomes[given], search.outcomes[search.best]),
    )


def _first_of_last_third(trace: Trace) -> int:
    """Return the row nearest to two thirds of the jobs that does not part jobs submitted together."""
    rows = np.flatnonzero(np.diff(trace.submit_us)) + 1
    if not len(rows):
        raise InvalidInput(
            f"{trace.name}: all jobs are submitted at one instant, so none are left to judge settings on.\n"
            "Give a longer log, or compare settings with vecsched simulate."
        )
    return int(rows[np.argmin(np.abs(3 * rows - 2 * len(trace)))])


def _first_jobs(trace: Trace, count: int) -> Trace:
    fields = attrs.asdict(trace, recurse=False)
    columns: dict[str, Any] = {
        name: value[:count] for name, value in fields.items() if isinstance(value, np.ndarray)
    }
    columns["ids"] = trace.ids[:count]
    ids = set(columns["ids"]) if trace.orderings else set()
    return attrs.evolve(
        trace, orderings={id: each for id, each in trace.orderings.items() if id in ids}, **columns
    )


def _changes(given: Queues, chosen: Queues) -> Iterator[Change]:
    for old, new in zip(map(to_plain, given), map(to_plain, chosen), strict=True):
        yield from (Change(old["name"], key, old[key], new[key]) for key in FIELDS if old[key] != new[key])


def _causes(measurement: Measurement, scenario: Scenario, outcome: Outcome) -> list[Cause]:
    causes = causes_of(measurement, scenario, outcome)
    if any(not check.target.is_wait and not check.is_met for check in outcome.checks):
        message = f"Utilization is {format_value(UTILIZATION, outcome.utilization)}. Try fewer nodes."
        is_known = outcome.utilization is not None
        causes.append(Cause(UTILIZATION, None, UTILIZATION, message) if is_known else UNMEASURED_UTILIZATION)
    return causes


def _verdict(goal: Goal, outcome: Outcome) -> str:
    if outcome.never_started:
        return f"never starts {counted(outcome.never_started, 'job')}"
    missed = tuple(dict.fromkeys(check.target for check in outcome.checks if not check.is_met))
    return f"misses {attrs.evolve(goal, targets=missed)}" if missed else f"meets {goal}"


def _summary(goal: Goal, given: Outcome, best: Outcome | None, *, improved: bool) -> str:
    verdict = _verdict(goal, best if best and improved else given)
    if best is None:
        return f"The search found nothing better than the fleet as given, which on the last third {verdict}."
    moves = " and ".join(
        f"{'the worst ' if goal.each_queue and each.is_wait else ''}{each.metric} from "
        f"{format_value(each.metric, given.worst(each))} to {format_value(each.metric, best.worst(each))}"
        for each in goal.targets
    )
    if best.never_started != given.never_started:
        moves += f", and the jobs that never start from {given.never_started:,} to {best.never_started:,}"
    if improved:
        return f"On the last third of the log, the new settings take {moves}. That {verdict}."
    return (
        f"The search found nothing better than the fleet as given, which on the last third {verdict}. "
        f"The best settings for the first two thirds would take {moves} there."
    )


def _notes(goal: Goal, cut: int, tried: int, given: Outcome, planned: Outcome) -> Iterator[str]:
    yield (
        f"The search tried {counted(tried, 'setting')} on the first {counted(cut, 'job')}. "
        f"The figures are of the other {given.overall.jobs:,}, which it did not see."
    )
    targeted = {target.metric for target in goal.targets}
    for metric in (each for each in WAITS if each not in targeted):
        before, after = given.value(metric), planned.value(metric)
        if before is not None and after is not None and after > _NOTABLY_LONGER * before + 1:
            yield (
                f"The {metric} rises from {format_value(metric, before)} to {format_value(metric, after)}. "
                "Give it a target too if that matters."
            )
