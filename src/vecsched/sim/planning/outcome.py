"""One replay, reduced to the few figures that a search compares. They are cheap to send between processes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from vecsched.sim.planning.targets import WAITS, Target
from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.result import RESOURCE_FIELDS, Result, p95_of, summarise
from vecsched.sim.replay.scenario import Scenario
from vecsched.sim.traces.trace import US_PER_SECOND, Trace

WEEK_SECONDS: Final = 7 * 86_400


@attrs.frozen
class Waits:
    """The waits of some jobs, in seconds. Those that never started are counted, and have no wait."""

    jobs: int
    never_started: int
    mean_wait: float | None
    p95_wait: float | None
    max_wait: float | None


class Check(NamedTuple):
    """A target and the value that it is held against: a queue's, or the whole fleet's if `queue` is None."""

    target: Target
    queue: str | None
    value: float | None

    @property
    def is_met(self) -> bool:
        return self.target.is_met_by(self.value)


@attrs.frozen
class Week:
    """The jobs submitted in one week, which is numbered from 1.

    `waits` has each wait that has a target. If the targets are for each queue, it is the worst queue's.
    """

    week: int
    jobs: int
    never_started: int
    waits: Mapping[str, float | None]
    met: bool


@attrs.frozen(kw_only=True)
class Outcome:
    """What one replay gave. `cost` is what the jobs held, and is None without prices.

    `utilization_of` names the resource that `utilization` measures: gpu, cpu or memory.
    """

    overall: Waits
    queues: Mapping[str, Waits]
    utilization: float | None
    utilization_of: str | None
    makespan: float | None
    cost: float | None
    checks: tuple[Check, ...] = attrs.field(repr=False)
    weeks: tuple[Week, ...] = attrs.field(repr=False)
    # Jobs from before the measured part that never started. Leaving them out makes room for the others.
    never_started_earlier: int = attrs.field(repr=False)

    @property
    def never_started(self) -> int:
        return self.overall.never_started + self.never_started_earlier

    @property
    def met(self) -> bool:
        """Whether every job started and every target is met."""
        return not self.never_started and all(check.is_met for check in self.checks)

    @property
    def has_short_waits(self) -> bool:
        """Whether every job started and every target on waits is met."""
        return not self.never_started and all(each.is_met for each in self.checks if each.target.is_wait)

    def value(self, metric: str) -> float | None:
        """Return a metric over all jobs."""
        value: float | None = getattr(self.overall if metric in WAITS else self, metric)
        return value

    def worst(self, target: Target) -> float | None:
        """Return the value that decides whether a target is met."""
        return _worst(self.checks, target)

    def figures(self) -> dict[str, Any]:
        return {
            "met": self.met,
            **attrs.asdict(self.overall),
            "utilization": self.utilization,
            "utilization_of": self.utilization_of,
            **({} if self.cost is None else {"cost": self.cost}),
            "queues": {name: attrs.asdict(waits) for name, waits in self.queues.items()},
        }


@attrs.frozen
class Goal:
    """The targets, and whether each queue must meet those on waits by itself."""

    targets: tuple[Target, ...]
    each_queue: bool

    @property
    def wait_targets(self) -> tuple[Target, ...]:
        return tuple(target for target in self.targets if target.is_wait)

    def __str__(self) -> str:
        scope = " in each queue" if self.each_queue else ""
        return " and ".join(f"{target}{scope if target.is_wait else ''}" for target in self.targets)


@attrs.frozen
class Measurement:
    """A log and how to judge a replay of it. The jobs before `first_row` are replayed, but not measured."""

    trace: Trace
    goal: Goal
    first_row: int = 0

    def __call__(self, scenario: Scenario, progress: Callable[[int], None] | None = None) -> Outcome:
        replay = Replay(self.trace, scenario)
        replay.run(progress)
        result, part = summarise(replay), slice(self.first_row, None)
        wait = result.columns["wait"][part]
        names, codes = np.unique(np.array(scenario.routes, object), return_inverse=True)
        queue = codes[self.trace.queue[part]]
        overall, queues = _waits(wait), _by_queue(wait, queue, names)
        utilization, makespan = self._use(result)
        checks = self._wait_checks(overall, queues)
        checks += [Check(target, None, utilization) for target in self.goal.targets if not target.is_wait]
        elapsed_us = np.maximum(self.trace.submit_us[part] - self.trace.measured_from_us, 0)
        week = elapsed_us // (WEEK_SECONDS * US_PER_SECOND)
        return Outcome(
            overall=overall,
            queues=queues,
            utilization=utilization,
            utilization_of=next(iter(result.utilization_by_resource), None),
            makespan=makespan,
            cost=None if result.cost is None else float(result.columns["cost"][part].sum()),
            checks=tuple(checks),
            weeks=tuple(self._week(at + 1, wait[rows], queue[rows], names) for at, rows in _groups(week)),
            never_started_earlier=result.jobs - result.started - overall.never_started,
        )

    def _wait_checks(self, overall: Waits, queues: Mapping[str, Waits]) -> list[Check]:
        scopes = list(queues.items()) if self.goal.each_queue else [(None, overall)]
        return [
            Check(target, name, getattr(waits, target.metric))
            for target in self.goal.wait_targets
            for name, waits in scopes
        ]

    def _week(self, number: int, wait: NDArray[np.float64], queue: NDArray[Any], names: NDArray[Any]) -> Week:
        overall = _waits(wait)
        checks = self._wait_checks(overall, _by_queue(wait, queue, names) if self.goal.each_queue else {})
        worst = {target.metric: _worst(checks, target) for target in self.goal.wait_targets}
        met = not overall.never_started and all(check.is_met for check in checks)
        return Week(number, overall.jobs, overall.never_started, worst, met)

    def _use(self, result: Result) -> tuple[float | None, float | None]:
        """Return the utilization by the measured jobs, and the time from their first submit to last end.

        Earlier jobs that still run then are left out, or a setting would gain by putting work off.
        """
        if not self.first_row or result.utilization is None or result.makespan is None:
            return result.utilization, result.makespan
        submit, end, wait = (result.columns[name] for name in ("submit", "end", "wait"))
        since = self.trace.measured_from_us / US_PER_SECOND
        held = np.nan_to_num(np.minimum(end - submit - wait, np.maximum(end - since, 0)))
        work = held * amounts_of(self.trace, next(iter(result.utilization_by_resource)))
        makespan = float(np.nanmax(end[self.first_row :], initial=0) - max(submit[self.first_row], since))
        if makespan <= 0:
            return None, None
        share = float(work[self.first_row :].sum() / work.sum())
        return result.utilization * share * result.makespan / makespan, makespan


def amounts_of(trace: Trace, resource: str) -> NDArray[np.float64]:
    """Return each job's total of a resource, in its base unit."""
    field = RESOURCE_FIELDS[resource][0]
    return np.array([getattr(demand.total, field) for demand in trace.demands], np.float64)[trace.demand]


def _worst(checks: tuple[Check, ...] | list[Check], target: Target) -> float | None:
    return max(
        (each.value for each in checks if each.target == target and each.value is not None), default=None
    )


def _waits(wait: NDArray[np.float64]) -> Waits:
    known = wait[~np.isnan(wait)]
    if not len(known):
        return Waits(len(wait), len(wait), None, None, None)
    mean, p95, longest = known.mean(), p95_of(known), known.max()
    return Waits(len(wait), len(wait) - len(known), float(mean), float(p95), float(longest))


def _by_queue(wait: NDArray[np.float64], queue: NDArray[Any], names: NDArray[Any]) -> dict[str, Waits]:
    return {names[code]: _waits(wait[rows]) for code, rows in _groups(queue)}


def _groups(keys: NDArray[Any]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Yield each key, in ascending order, with the rows that have it."""
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield int(keys[rows[0]]), rows
