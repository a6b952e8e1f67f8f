"""A plan on the terminal, and its fleet as a file."""

from __future__ import annotations

import inspect
import json
from collections.abc import Sequence
from typing import Any

import attrs
from rich.console import Console
from rich.table import Table

from vecsched.cli import terminal
from vecsched.config import Fleet, to_plain
from vecsched.model.errors import printable
from vecsched.model.prices import format_cost
from vecsched.model.quantities import counted, rough_duration
from vecsched.sim.planning.outcome import Outcome, Waits
from vecsched.sim.planning.result import Plan
from vecsched.sim.planning.targets import WAITS
from vecsched.sim.traces.trace import US_PER_SECOND, Trace

_FIGURES = ("Started", "Mean wait", "p95 wait", "Max wait")


def show(out: Console, trace: Trace, plan: Plan, skipped: Sequence[str]) -> None:
    span = rough_duration((trace.submit_us[-1] - trace.submit_us[0]) / US_PER_SECOND)
    out.print(f"{trace.name}: {counted(len(trace), 'job')} submitted over {span}\n", soft_wrap=True)
    out.print(plan.summary, style="bold")
    for cause in plan.causes:
        out.print(printable(cause.message))
    if plan.sizes:
        out.print("", _sizes(plan))
    else:
        out.print("", _settings(plan))
    if plan.changes:
        changes = terminal.table(["Queue", "Field", "As given", "Planned"], [])
        for change in plan.changes:
            changes.add_row(*change.cells())
        out.print("", changes)
    if plan.goal.each_queue:
        out.print("", _queues(plan))
    out.print("", *plan.notes, *skipped, sep="\n")


def _cells(waits: Waits) -> list[str]:
    # A job that never starts is a miss that the waits do not show.
    out_of = f" of {waits.jobs:,}" if waits.never_started else ""
    return [
        f"{waits.jobs - waits.never_started:,}{out_of}",
        *(rough_duration(getattr(waits, each)) for each in WAITS),
    ]


def _row(outcome: Outcome) -> list[str]:
    return [
        "met" if outcome.met else "missed",
        *_cells(outcome.overall),
        terminal.percent(outcome.utilization),
    ]


def _sizes(plan: Plan) -> Table:
    """Show the size as given, and the answer between its neighbours or else the nearest and the largest."""
    costs = plan.hourly_costs
    table = terminal.table(
        ["Nodes", "Targets"], [*_FIGURES, plan.utilization_heading(), *(["Cost/h"] if costs else [])]
    )
    near = (
        [plan.nearest_size(), max(plan.sizes)]
        if plan.nodes is None
        else range(plan.nodes - 1, plan.nodes + 2)
    )
    for size, outcome in plan.sizes.items():
        if size in (plan.nodes_given, *near):
            mark = " (plan)" if size == plan.nodes else " (given)" if size == plan.nodes_given else ""
            table.add_row(f"{size:,}{mark}", *_row(outcome), *([format_cost(costs[size])] if costs else []))
    return table


def _settings(plan: Plan) -> Table:
    table = terminal.table(["Last third", "Targets"], [*_FIGURES, plan.utilization_heading()])
    for label, outcome in plan.compared().items():
        table.add_row(label, *_row(outcome))
    return table


def _queues(plan: Plan) -> Table:
    compared = plan.compared()
    table = terminal.table(["Queue", "Fleet"], _FIGURES)
    for name in plan.given.queues:
        for at, (label, outcome) in enumerate(compared.items()):
            table.add_row("" if at else name, label, *_cells(outcome.queues[name]))
    return table


def fleet_text(fleet: Fleet, name: str) -> str:
    """Write a fleet in YAML, or in JSON if the file's name ends in .json."""
    from vecsched.cli.queue_fields import as_yaml

    plain = _without_defaults(fleet, to_plain(fleet))
    return f"{json.dumps(plain, indent=2)}\n" if name.lower().endswith(".json") else as_yaml(plain)


def _without_defaults(value: Any, plain: dict[str, Any]) -> dict[str, Any]:
    """Leave out of a value's plain form each field that would be read back the same without it."""
    parameters = inspect.signature(type(value)).parameters.values()
    bare = type(value)(*(getattr(value, each.name) for each in parameters if each.default is each.empty))
    optional = {each.name for each in parameters if each.default is not each.empty}
    kept = {}
    for key, item in plain.items():
        own = getattr(value, key)
        if key in optional and own == getattr(bare, key):
            continue
        has_values = isinstance(own, tuple) and own and attrs.has(type(own[0]))
        kept[key] = list(map(_without_defaults, own, item)) if has_values else item
    return kept
