"""A plan as one HTML page, in the style of the scheduling review."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple, TextIO

import jinja2
import numpy as np

from vecsched.model.prices import format_cost
from vecsched.model.quantities import counted, rough_duration
from vecsched.sim.planning.outcome import WEEK_SECONDS
from vecsched.sim.planning.result import Plan
from vecsched.sim.planning.targets import UTILIZATION, WAITS, format_value
from vecsched.sim.report import charts
from vecsched.sim.report.charts import Lines, Tick, WaitScale
from vecsched.sim.traces.trace import US_PER_SECOND, Trace

_NAMES: Final = {
    "mean_wait": "Mean wait",
    "p95_wait": "p95 wait",
    "max_wait": "Longest wait",
    UTILIZATION: "Utilization",
}
# The classes r0 to r7 of the review's style sheet.
_COLOURS: Final = {"mean_wait": 1, "p95_wait": 2, "max_wait": 4, UTILIZATION: 3, "owning": 6, "jobs": 0}
_MOST_TICKS: Final = 6
_NEIGHBOURS_LISTED: Final = 4


class Chart(NamedTuple):
    """Lines against the number of nodes. `targets` has the colour and the height of each dashed line."""

    plot: Lines
    legend: list[tuple[int, str]]
    targets: list[tuple[int, float]]


class SizeCharts:
    """The charts of a search for a size. They leave out the sizes at which some jobs never start."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        fewest_lost = min(outcome.never_started for outcome in plan.sizes.values())
        sizes = [size for size, outcome in plan.sizes.items() if outcome.never_started == fewest_lost]
        # The largest sizes that a search tries would squeeze the rest into a corner.
        widest = 2 * max(plan.nodes_given or 0, plan.nearest_size(), 2)
        self.sizes = [size for size in sizes if size <= widest]
        self.is_cut_below = sizes[0] > 0
        marked = {"given": plan.nodes_given, "plan": plan.nodes}
        ends = [*self.sizes, *(size for size in marked.values() if size is not None)]
        self._span = min(ends), max(*ends, min(ends) + 1)
        if plan.nodes == plan.nodes_given:
            marked = {"plan, as given": plan.nodes}
        self.marks = [
            Tick(self._at(size), f"{name}: {size:,}") for name, size in marked.items() if size is not None
        ]

    def waits(self) -> Chart:
        goal, outcomes = self._plan.goal, [self._plan.sizes[size] for size in self.sizes]
        series = {metric: [outcome.value(metric) for outcome in outcomes] for metric in WAITS}
        series |= {each.metric: [outcome.worst(each) for outcome in outcomes] for each in goal.wait_targets}
        bounds = {target.metric: target.bound for target in goal.wait_targets}
        scale = WaitScale(
            max([*bounds.values(), *(wait or 0 for waits in series.values() for wait in waits)])
        )
        names = {
            metric: _NAMES[metric] + (" of the worst queue" if goal.each_queue and metric in bounds else "")
            for metric in WAITS
        }
        return self._chart("Wait", series, names, scale.at, scale.ticks, bounds)

    def utilization(self) -> Chart | None:
        shares = [self._plan.sizes[size].utilization for size in self.sizes]
        if not any(shares):
            return None
        ticks = [Tick(percent, f"{percent}%") for percent in range(0, 101, 25)]
        bounds = {target.metric: target.bound for target in self._plan.goal.targets if not target.is_wait}
        return self._chart("Utilization", {UTILIZATION: shares}, {}, lambda share: 100 * share, ticks, bounds)

    def costs(self) -> Chart | None:
        if not any(self._plan.hourly_costs.values()):
            return None
        outcomes = [self._plan.sizes[size] for size in self.sizes]
        series: dict[str, list[float | None]] = {
            "owning": [self._plan.hourly_costs[size] for size in self.sizes],
            "jobs": [3600 * (each.cost or 0) / each.makespan if each.makespan else None for each in outcomes],
        }
        most = max(cost or 0 for costs in series.values() for cost in costs) or 1
        step = _round_step(most / 4)
        top = step * math.ceil(most / step)
        ticks = [Tick(100 * n * step / top, f"{n * step:,.10g}") for n in range(round(top / step) + 1)]
        names = {"owning": "Owning the whole fleet", "jobs": "What the jobs hold, on average"}
        return self._chart("Cost for an hour", series, names, lambda cost: 100 * cost / top, ticks, {})

    def _at(self, size: float) -> float:
        return float(charts.percent_of(np.array([size], np.float64), self._span)[0])

    def _chart(
        self,
        title: str,
        series: Mapping[str, Sequence[float | None]],
        names: Mapping[str, str],
        height: Callable[[float], float],
        up: list[Tick],
        bounds: Mapping[str, float],
    ) -> Chart:
        lines = []
        for key, values in series.items():
            known = [
                (size, value) for size, value in zip(self.sizes, values, strict=True) if value is not None
            ]
            points = " ".join(f"{self._at(size):.1f},{100 - height(value):.1f}" for size, value in known)
            lines.append((_COLOURS[key], points))
        low, high = self._span
        step = max(int(_round_step((high - low) / _MOST_TICKS)), 1)
        across = [Tick(self._at(n), f"{n:,}") for n in range(math.ceil(low / step) * step, high + 1, step)]
        return Chart(
            Lines(title, lines, across, up),
            [(_COLOURS[key], name) for key, name in names.items() if key in series],
            [(_COLOURS[key], height(bound)) for key, bound in bounds.items()],
        )


def _round_step(least: float) -> float:
    """Return the first of 1, 2 and 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least)


def write_report(file: TextIO, trace: Trace, plan: Plan, notes: Sequence[str]) -> None:
    """Write the page of a plan. `notes` are shown after the plan's own."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("vecsched.sim", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"duration": rough_duration, "cost": format_cost, "counted": counted}
    first, last = (trace.submit_us[[0, -1]] / US_PER_SECOND).tolist()
    since = trace.measured_from_us / US_PER_SECOND
    weeks = [week for outcome in plan.compared().values() for week in outcome.weeks]
    waits = [wait or 0 for week in weeks for wait in week.waits.values()]
    page = templates.get_template("planning/report.html").render(
        name=os.path.basename(trace.name),
        jobs=len(trace),
        span=last - first,
        plan=plan,
        compared=plan.compared(),
        notes=[*plan.notes, *notes],
        names=_NAMES,
        colours=_COLOURS,
        format_value=format_value,
        week_scale=WaitScale(max([0, *waits, *(target.bound for target in plan.goal.wait_targets)])),
        start_of=lambda week: charts.moment(since + (week - 1) * WEEK_SECONDS, first),
        **(_of_sizes(plan) if plan.sizes else {}),
    )
    file.write(page)


def _of_sizes(plan: Plan) -> dict[str, Any]:
    near = plan.nearest_size()
    return {
        "charts": SizeCharts(plan),
        "needs": plan.nodes_by_week(),
        "listed": [n for n in plan.sizes if abs(n - near) <= _NEIGHBOURS_LISTED or n == plan.nodes_given],
    }
