"""Replays' results on the terminal."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from vecsched.cli import terminal
from vecsched.model.prices import format_cost
from vecsched.model.quantities import counted, rough_duration
from vecsched.sim.replay.result import USE_HEADINGS, Result, names_of
from vecsched.sim.replay.why import Period
from vecsched.sim.traces.trace import US_PER_SECOND, Trace

_PERIODS_SHOWN = 40
# The table of queues has about this many rows, but never fewer queues than the least.
_QUEUE_ROWS = 12
_LEAST_QUEUES = 3


def show(
    out: Console, trace: Trace, results: Sequence[Result], notes: Sequence[str], *, several_fleets: bool
) -> None:
    span = rough_duration(float(trace.submit_us[-1] - trace.submit_us[0]) / US_PER_SECOND)
    out.print(f"{trace.name}: {counted(len(trace), 'job')} submitted over {span}", soft_wrap=True)
    for note in (*skipped_rows(trace), *notes):
        out.print(note)
    for fleet in dict.fromkeys(result.fleet for result in results):
        group = [result for result in results if result.fleet == fleet]
        out.print()
        if several_fleets:
            out.print(fleet, style="bold", soft_wrap=True)
        _show_figures(out, group)
        _show_queues(out, group)
        if remarks := remarks_on(group):
            out.print("", *remarks, sep="\n")


def _show_figures(out: Console, results: Sequence[Result]) -> None:
    """Show the replays of one fleet. Costs get a table of their own if the line has no room for them."""
    has_costs = results[0].cost is not None
    table = _table(results, with_cost=has_costs)
    if (
        not has_costs
        or out.measure(table, options=out.options.update_width(out.width + 1)).maximum <= out.width
    ):
        out.print(table)
        return
    costs = terminal.table(["Replay"], ["Cost"])
    for name, result in zip(names_of(results), results, strict=True):
        costs.add_row(name, format_cost(result.cost))
    out.print(_table(results, with_cost=False), "", costs)


def _table(results: Sequence[Result], *, with_cost: bool) -> Table:
    resource = next((name for result in results for name in result.utilization_by_resource), None)
    use = USE_HEADINGS[resource]
    labels, figures = ["Policy"], ["Started", "Mean wait", "p95 wait", "Max wait", "Slowdown", use]
    if has_orders := any(result.order != "oldest" for result in results):
        labels.append("Order")
    if with_cost:
        figures.append("Cost")
    if has_orders or with_cost:
        # Headings of two lines make room for another column within 80 characters.
        figures = [heading.replace(" ", "\n") for heading in figures]
    table = terminal.table(labels, figures)
    for result in results:
        table.add_row(
            result.policy,
            *([result.order] if has_orders else []),
            f"{result.started:,}",
            *map(rough_duration, (result.mean_wait, result.p95_wait, result.max_wait)),
            terminal.ratio(result.mean_bounded_slowdown),
            terminal.percent(result.utilization_by_resource.get(resource or "")),
            *([format_cost(result.cost)] if with_cost else []),
        )
    return table


def _show_queues(out: Console, results: Sequence[Result]) -> None:
    """Show the waits in the queues that fare worst under any replay, unless there is only one queue."""
    if len(queues := results[0].waits_by_queue) < 2:
        return

    def worst_mean_wait(queue: str) -> float:
        means = (result.waits_by_queue[queue]["mean_wait"] for result in results)
        return max(math.inf if mean is None else mean for mean in means)

    most = max(_LEAST_QUEUES, _QUEUE_ROWS // len(results))
    shown = sorted(queues, key=worst_mean_wait, reverse=True)[:most]
    several = len(results) > 1
    table = terminal.table(["Queue", *["Policy"] * several], ["Started", "Mean wait", "p95 wait", "Max wait"])
    for queue in shown:
        for at, (result, name) in enumerate(zip(results, names_of(results), strict=True)):
            own = result.waits_by_queue[queue]
            table.add_row(
                "" if at else queue,
                *[name] * several,
                f"{own['started']:,}",
                *(rough_duration(own[figure]) for figure in ("mean_wait", "p95_wait", "max_wait")),
            )
    out.print("", table)
    if len(shown) < len(queues):
        out.print(f"These {len(shown)} of the {len(queues):,} queues wait longest. --json has them all.")


def remarks_on(results: Sequence[Result]) -> list[str]:
    """Say what became of the jobs that did not run to their end, once if it holds in every replay."""
    names_by_remark: dict[str, list[str]] = {}
    for result, name in zip(results, names_of(results), strict=True):
        remarks = [
            f"{counted(count, 'job')} never started ({reason}). "
            f"The first is {result.never_started_examples[reason]}"
            for reason, count in result.never_started.items()
        ]
        if result.timed_out:
            remarks.append(f"{counted(result.timed_out, 'job')} timed out at max_runtime.")
        if stopped := result.missed_deadlines - result.never_started.get("deadline", 0):
            remarks.append(f"{counted(stopped, 'job')} timed out at the deadline while running.")
        if result.preemptions:
            lost = rough_duration(result.lost_seconds)
            remarks.append(f"{counted(result.preemptions, 'preemption')} lost {lost} of running time.")
        for remark in remarks:
            names_by_remark.setdefault(remark, []).append(name)
    return [
        remark if len(names) == len(results) else f"{', '.join(names)}: {remark}"
        for remark, names in names_by_remark.items()
    ]


def skipped_rows(trace: Trace) -> list[str]:
    return [f"Skipped {counted(count, 'row')} with {cause}." for cause, count in trace.skipped.items()]


def show_periods(out: Console, title: str, periods: Sequence[Period]) -> None:
    """Show a job's life, leaving out the middle of a long one."""
    table = terminal.table(["After submit", "For", "Reason", "At first"], [])
    hidden = len(periods) - _PERIODS_SHOWN
    for at, period in enumerate(periods):
        if hidden > 0 and at == _PERIODS_SHOWN // 2:
            table.add_row("", "", "", f"{hidden:,} more; --json has them all")
        if not _PERIODS_SHOWN // 2 <= at < _PERIODS_SHOWN // 2 + hidden:
            length = "ever" if period.end is None else rough_duration(period.end - period.start)
            table.add_row(
                rough_duration(period.start - periods[0].start), length, period.reason, period.message
            )
    out.print(f"\n{title}", style="bold", soft_wrap=True)
    out.print(table)
