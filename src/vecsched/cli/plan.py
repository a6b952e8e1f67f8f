"""`vecsched plan`: search for the fewest nodes, or the best queue settings, that meet targets on a log."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Final

import click

from vecsched.cli import comparison, plan_output, terminal
from vecsched.cli.output_file import replacing
from vecsched.cli.replay_options import (
    OUTPUT,
    check_outputs,
    order_named,
    policy_named,
    read_log,
    reading_options,
    replay_options,
)
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.quantities import parse_count, parse_duration, parse_number
from vecsched.sim.planning.planner import MAX_PROCESSES, check_one_search, plan
from vecsched.sim.planning.targets import parse_targets
from vecsched.sim.traces.trace import at_load

_INTERRUPTED: Final = 130


class _NoFleet(Exception):
    """Leaves the block of `--fleet-out`, so that its file stays as it was."""


def _only_one(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    """Refuse several values, which `simulate` would compare and click would reduce to the last."""
    is_list = option.name in ("policy", "order") and any("," in value for value in values)
    if len(values) > 1 or is_list:
        raise InvalidInput(
            f"plan takes one {option.opts[0]}, not {quote(', '.join(values))}.\nMake a plan for each."
        )
    return values[0] if values else None


_single_option = partial(click.option, multiple=True, callback=_only_one)


@click.command("plan", short_help="Find the fewest nodes, or the best queue settings, for a job log.")
@click.argument("path", metavar="LOG", type=click.Path(readable=False))
@_single_option(
    "--fleet",
    metavar="FILE",
    type=click.Path(readable=False),
    help="The clusters and queues, in YAML or JSON. An SWF log needs none.",
)
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="NAME=VALUE",
    help="The most for mean_wait, p95_wait or max_wait, or the least for utilization. Repeat it.",
)
@click.option("--each-queue", is_flag=True, help="Have every queue meet the targets on waits by itself.")
@_single_option("--grow", metavar="CLUSTER/GROUP", help="Find the fewest nodes of this group.")
@click.option("--tune", is_flag=True, help="Search the queues' policies, orders, guarantees and weights.")
@click.option("--seed", default="0", metavar="N", help="The same seed gives the same answer. Default: 0.")
@click.option("--processes", metavar="N", help="Replays at a time. Default: one for each core, up to 8.")
@_single_option("--policy", metavar="NAME", help="Give every queue this policy, and do not search others.")
@_single_option("--order", metavar="NAME", help="Give every queue this order, and do not search others.")
@replay_options
@click.option("--fleet-out", metavar="FILE", type=OUTPUT, help="Write the planned fleet, ready for apply.")
@click.option("--report", metavar="FILE", type=OUTPUT, help="Write the plan as one HTML page.")
@click.option("--json", "as_json", is_flag=True, help="Print the plan as JSON.")
@reading_options
def command(
    path: str,
    fleet: str | None,
    targets: tuple[str, ...],
    each_queue: bool,
    grow: str | None,
    tune: bool,
    seed: str,
    processes: str | None,
    policy: str | None,
    order: str | None,
    node_scorer: str | None,
    cluster_scorer: str | None,
    load: str,
    preemptible: bool,
    checkpoint: str | None,
    fleet_out: str | None,
    report: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Replay the job log LOG many times, to find a fleet that meets every target.

    \b
    vecsched plan jobs.csv --fleet fleet.yaml --target p95_wait=1h --grow east/h100
    vecsched plan jobs.csv --fleet fleet.yaml --target mean_wait=10m --tune

    LOG is any log that simulate reads. Ctrl-C gives the best plan so far.
    """
    # Every input and output is checked before the first replay, which may be long.
    check_one_search(grow, tune)
    arguments: dict[str, Any] = {
        "targets": {target.metric: target.bound for target in parse_targets(targets)},
        "seed": parse_count(seed, "--seed"),
        "processes": None if processes is None else parse_count(processes, "--processes", MAX_PROCESSES, 1),
        "policy": None if policy is None else policy_named(policy),
        "order": None if order is None else order_named(order),
        "checkpoint": None if checkpoint is None else parse_duration(checkpoint, "--checkpoint"),
        "preemptible": preemptible,
        "node_scorer": node_scorer,
        "cluster_scorer": cluster_scorer,
    }
    factor = parse_number(load, "--load", 0.001, 1000)
    check_outputs(as_json, {"--fleet-out": fleet_out, "--report": report})
    inputs = [path] if fleet is None else [path, fleet]
    with ExitStack() as outer, suppress(_NoFleet), ExitStack() as inner:
        page = None if report is None else outer.enter_context(replacing(report, inputs))
        fleet_file = None if fleet_out is None else inner.enter_context(replacing(fleet_out, inputs))
        trace = at_load(read_log(path, **reading), factor)
        with terminal.progress_bar("Searching, in percent", 100) as bar:
            found = plan(
                trace,
                fleet,
                grow=grow,
                tune=tune,
                each_queue=each_queue,
                progress=_in_percent(bar),
                **arguments,
            )
        skipped = comparison.skipped_rows(trace)
        if page is not None:
            from vecsched.sim.planning.report import write_report  # jinja2 is slow to load

            write_report(page, trace, found, skipped)
        if found.fleet is None:
            raise _NoFleet
        if fleet_file is not None:
            fleet_file.write(plan_output.fleet_text(found.fleet, fleet_out or ""))
    if as_json:
        click.echo(json.dumps({**found.figures(), "skipped": dict(trace.skipped)}, indent=2))
    else:
        out = terminal.console(stderr="-" in (fleet_out, report))
        plan_output.show(out, trace, found, skipped)
        for noun, name in ("fleet", found.fleet and fleet_out), ("report", report):
            if name not in (None, "-"):
                out.print(f"The {noun} is in {name}", soft_wrap=True)
    is_missing = fleet_out is not None and found.fleet is None
    if is_missing:
        click.echo(f"{fleet_out} was not written, as no size was found that meets the targets.", err=True)
    if found.interrupted or is_missing:
        raise click.exceptions.Exit(_INTERRUPTED if found.interrupted else 1)


def _in_percent(bar: Callable[[int], None] | None) -> Callable[[float], None] | None:
    return None if bar is None else lambda share: bar(int(100 * share))
