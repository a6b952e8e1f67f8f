"""The figures behind each section of the report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecsched.sim.replay.result import RESOURCE_FIELDS, size_of
from vecsched.sim.report import charts
from vecsched.sim.report.charts import Floats, Lines, Tick, WaitScale
from vecsched.sim.report.review import Intervals, Review
from vecsched.sim.traces.trace import US_PER_SECOND, Trace

_BINS: Final = 160
_GROUPS: Final = 12
_JOBS_DRAWN: Final = 30
_BARS_A_JOB: Final = 20
NOUNS: Final = {"gpu": "GPU", "cpu": "CPU", "memory": "Memory"}


class Spread(NamedTuple):
    """Waits at the quartiles and the 95th percentile, and their mean."""

    low: float
    median: float
    high: float
    p95: float
    mean: float


class Group(NamedTuple):
    name: str
    jobs: int
    spreads: list[Spread | None]


class Bar(NamedTuple):
    left: float
    width: float
    runs: bool


class Schedule(NamedTuple):
    start: str
    ticks: list[Tick]
    jobs: list[int]
    bars: list[list[list[Bar]]]  # by replay, then by job


def amounts(trace: Trace, resource: str) -> Floats:
    """Return each job's total of a resource, in GPUs, CPUs or bytes."""
    totals = np.array(
        [getattr(demand.total, RESOURCE_FIELDS[resource][0]) for demand in trace.demands], np.float64
    )
    return totals[trace.demand] / (1000 if resource == "cpu" else 1)


def _seconds(stretches: Intervals) -> tuple[Floats, Floats]:
    return stretches.start_us / US_PER_SECOND, stretches.end_us / US_PER_SECOND


class Sections:
    def __init__(self, trace: Trace, reviews: Sequence[Review]) -> None:
        self.trace, self.reviews = trace, reviews
        first = trace.submit_us[0] / US_PER_SECOND
        last = max(each.attempts.end_us.max(initial=trace.submit_us[-1]) for each in reviews) / US_PER_SECOND
        self.span = float(first), float(max(last, first + 1))
        self.resource = "gpu" if amounts(trace, "gpu").any() else "cpu"
        self.sizes = amounts(trace, self.resource)
        self.noun = NOUNS[self.resource]
        # Large jobs are the largest that together take a quarter of all the work.
        order = np.argsort(-self.sizes, kind="stable")
        work = np.cumsum((self.sizes * trace.runtime_us)[order])
        self.large_from = float(self.sizes[order[np.searchsorted(work, work[-1] / 4)]])
        self.has_large = bool(self.large_from > self.sizes.min())
        self.has_costs = any(review.result.cost is not None for review in reviews)

    def large_wait(self, review: Review) -> float | None:
        spread = _spread(review.result.columns["wait"][self.sizes >= self.large_from])
        return spread.mean if spread and self.has_large else None

    def over_time(self) -> list[Lines]:
        edges = np.linspace(*self.span, _BINS + 1)
        middles, drawn = (edges[1:] + edges[:-1]) / 2, []
        for resource, (_, axis) in RESOURCE_FIELDS.items():
            each, series = amounts(self.trace, resource) * (1000 if resource == "cpu" else 1), []
            for number, review in enumerate(self.reviews):
                if resource in review.result.utilization_by_resource:
                    size = sum(size_of(cluster, axis) or 0 for cluster in review.scenario.clusters)
                    used = charts.mean_level(*_seconds(review.attempts), each[review.attempts.job], edges)
                    series.append((number, middles, used / size))
            if series:
                drawn.append(charts.lines(f"{NOUNS[resource]} in use", series, self.span, "{:.0%}".format, 1))
        waiting = [
            (
                number,
                middles,
                charts.mean_level(*_seconds(review.waits), np.ones(len(review.waits.job)), edges),
            )
            for number, review in enumerate(self.reviews)
        ]
        return [*drawn, charts.lines("Jobs waiting", waiting, self.span, "{:,.0f}".format)]

    def fragmentation(self) -> Lines | None:
        series = [
            (number, *(each.reshape(-1, 4).mean(axis=1) for each in review.fragmentation))
            for number, review in enumerate(self.reviews)
            if review.fragmentation is not None and self.resource == "gpu"
        ]
        title = "Free GPUs on nodes that are partly in use"
        return charts.lines(title, series, self.span, "{:,.0f}".format) if series else None  # type: ignore[arg-type]

    def queues(self) -> list[tuple[str, NDArray[np.bool_]]]:
        """Return the queues with the most jobs, and then all others as one, each with its jobs."""
        names, code = np.unique(np.array(self.reviews[0].scenario.routes, object), return_inverse=True)
        of_job = code[self.trace.queue]
        counts = np.bincount(of_job, minlength=len(names))
        most = sorted(np.argsort(-counts, kind="stable")[: _GROUPS if len(names) <= _GROUPS else _GROUPS - 1])
        groups = [(str(names[at]), of_job == at) for at in most]
        others = len(names) - len(most)
        return groups + [(f"{others:,} other queues", ~np.isin(of_job, most))] * (others > 0)

    def size_classes(self) -> list[tuple[str, NDArray[np.bool_]]]:
        # Powers of four: up to 1, 4, 16 and so on.
        level = np.where(self.sizes > 0, np.ceil(np.log2(np.maximum(self.sizes, 1)) / 2), -1)
        classes = []
        for each in np.unique(level)[-_GROUPS:]:
            low, high = self.sizes[level == each].min(), self.sizes[level == each].max()
            amount = f"{low:,g}" if low == high else f"{low:,g} to {high:,g}"
            classes.append((f"{amount} {self.noun}{'' if high == 1 else 's'}", level == each))
        return classes

    def distributions(self) -> tuple[WaitScale, dict[str, list[Group]]]:
        waits = [each.result.columns["wait"] for each in self.reviews]
        found = {
            "By job size": groups_of(self.size_classes(), waits),
            "By queue": groups_of(self.queues(), waits),
        }
        return scale_for(found), found

    def usage(self) -> list[tuple[str, list[tuple[float, int, float | None]]]]:
        """Return each queue's hours of the main resource, its preemptions and its cost, under each replay."""

        def of(review: Review, jobs: NDArray[np.bool_]) -> tuple[float, int, float | None]:
            job, (start, end) = review.attempts.job, _seconds(review.attempts)
            hours = ((end - start) * self.sizes[job])[jobs[job]].sum() / 3600
            columns = review.result.columns
            cost = float(columns["cost"][jobs].sum()) if "cost" in columns else None
            return float(hours), int(columns["preemptions"][jobs].sum()), cost

        return [(name, [of(review, jobs) for review in self.reviews]) for name, jobs in self.queues()]

    def schedule(self) -> Schedule:
        """Return the same jobs under each replay, from where a large one waited longest in the first."""
        columns: Any = self.reviews[0].result.columns
        worst = int(np.argmax(np.nan_to_num(columns["wait"]) * np.maximum(self.sizes, 1)))
        submit, length = (
            columns["submit"],
            max(np.nan_to_num(columns["wait"][worst]), (self.span[1] - self.span[0]) / 200),
        )
        near = np.flatnonzero((submit >= submit[worst] - length / 4) & (submit <= submit[worst] + length))
        if len(near) < _JOBS_DRAWN:
            near = np.arange(len(submit))[max(min(worst - 5, len(submit) - _JOBS_DRAWN), 0) :][:_JOBS_DRAWN]
        work = np.maximum(self.sizes[near], 1) * self.trace.runtime_us[near]
        jobs = sorted(
            {
                worst,
                *near[np.argsort(-work, kind="stable")[: _JOBS_DRAWN - (len(near) > _JOBS_DRAWN)]].tolist(),
            }
        )
        ends = np.nan_to_num([each.result.columns["end"][jobs] for each in self.reviews])
        start = float(submit[jobs[0]])
        latest = ends.max() if len(submit) <= _JOBS_DRAWN else np.percentile(ends, 85, axis=1).max()
        window = start, float(max(latest, submit[jobs[-1]], start + 1))
        bars = [[_bars(review, job, window) for job in jobs] for review in self.reviews]
        return Schedule(
            charts.moment(start, self.span[0]), charts.time_ticks(*window, self.span[0]), jobs, bars
        )


def groups_of(classes: Sequence[tuple[str, NDArray[np.bool_]]], waits: Sequence[Floats]) -> list[Group]:
    """Return the spread of each array of waits among each class of jobs."""
    return [Group(name, int(jobs.sum()), [_spread(each[jobs]) for each in waits]) for name, jobs in classes]


def scale_for(tables: Mapping[str, Sequence[Group]]) -> WaitScale:
    """Return one axis that has room for every spread."""
    spreads = (spread for groups in tables.values() for group in groups for spread in group.spreads)
    return WaitScale(max((spread.p95 for spread in spreads if spread), default=0))


def _spread(waits: Floats) -> Spread | None:
    waits = waits[~np.isnan(waits)]
    if not len(waits):
        return None
    return Spread._make([*np.percentile(waits, [25, 50, 75, 95]).tolist(), float(waits.mean())])


def _bars(review: Review, job: int, window: tuple[float, float]) -> list[Bar]:
    bars = []
    for stretches in review.waits, review.attempts:
        first, last = np.searchsorted(stretches.job, [job, job + 1])
        for at in range(first, min(last, first + _BARS_A_JOB)):
            times = np.array([stretches.start_us[at], stretches.end_us[at]]) / US_PER_SECOND
            left, right = charts.percent_of(times, window).tolist()
            bars += [Bar(left, right - left, stretches is review.attempts)] * (left < 100)
    return bars
