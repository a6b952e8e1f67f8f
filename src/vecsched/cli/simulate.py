"""`vecsched simulate`: replay a job log, and compare policies, orders and fleets."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, TextIO

import attrs
import click

from vecsched.cli import comparison, terminal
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
from vecsched.model.enums import Policy
from vecsched.model.order import BUILT_IN_ORDERS
from vecsched.model.quantities import parse_duration, parse_number
from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.jobs_file import write_jobs
from vecsched.sim.replay.notes import notes_on
from vecsched.sim.replay.result import Result, names_of, summarise
from vecsched.sim.replay.scenario import Scenario, prepare
from vecsched.sim.replay.why import periods_of, row_of
from vecsched.sim.traces.trace import Trace, at_load


@click.command("simulate", short_help="Replay a job log, and compare policies, orders and fleets.")
@click.argument("path", metavar="TRACE", type=click.Path(readable=False))
@click.option(
    "--fleet",
    "fleets",
    multiple=True,
    metavar="FILE",
    type=click.Path(readable=False),
    help="The clusters and queues, in YAML or JSON. Repeat to compare. An SWF log needs none.",
)
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME",
    help=f"Give every queue this policy: {', '.join(Policy)}. Repeat to compare.",
)
@click.option(
    "--order",
    "orders",
    multiple=True,
    metavar="NAME",
    help=f"Give every queue this order: {', '.join(BUILT_IN_ORDERS)} or a plugin's. Repeat to compare.",
)
@replay_options
@click.option("--report", metavar="FILE", type=OUTPUT, help="Write the comparison as one HTML page.")
@click.option("--why", metavar="ID", help="Show why one job waited, over time.")
@click.option(
    "--jobs-out",
    metavar="FILE",
    type=OUTPUT,
    help="Write each job's start, end and any cost to this CSV file; - is standard output.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@reading_options
def command(
    path: str,
    fleets: tuple[str, ...],
    policies: tuple[str, ...],
    orders: tuple[str, ...],
    node_scorer: str | None,
    cluster_scorer: str | None,
    load: str,
    preemptible: bool,
    checkpoint: str | None,
    report: str | None,
    why: str | None,
    jobs_out: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Replay the job log TRACE through the scheduler, on a virtual clock.

    TRACE is Slurm's sacct output, a PBS accounting log, an SWF log, one of Alibaba's pod lists, or a table in
    CSV or JSON Lines, gzipped or not.

    A table has the columns id, submit, and runtime or both start and end. It may have queue,
    pods, cpu, memory, gpu, gpu_model, total_cpus, total_memory, total_gpus, max_runtime, task, run,
    preemptible, priority, expected_runtime, deadline and after.
    """
    chosen: list[str | None] = list(dict.fromkeys(map(policy_named, policies)))
    ordered: list[str | None] = list(dict.fromkeys(map(order_named, orders)))
    named: list[str | None] = list(dict.fromkeys(fleets))
    interval = None if checkpoint is None else parse_duration(checkpoint, "--checkpoint")
    factor = parse_number(load, "--load", 0.001, 1000)
    check_outputs(as_json, {"--jobs-out": jobs_out, "--report": report})
    # Every input and output is checked before the first replay, which may be long.
    with ExitStack() as stack:
        jobs_file, page = (
            None if name is None else stack.enter_context(replacing(name, [path, *fleets]))
            for name in (jobs_out, report)
        )
        trace = at_load(read_log(path, **reading), factor)
        row = None if why is None else row_of(trace, why)
        scenarios = [
            prepare(
                trace,
                fleet,
                policy,
                order=order,
                preemptible=preemptible,
                checkpoint=interval,
                node_scorer=node_scorer,
                cluster_scorer=cluster_scorer,
            )
            for fleet in named or [None]
            for policy in chosen or [None]
            for order in ordered or [None]
        ]
        notes = _notes(trace, scenarios, several_fleets=len(named) > 1)
        if page is None:
            results = [
                summarise(_replay(trace, each), with_columns=jobs_file is not None) for each in scenarios
            ]
        else:
            results = write_review(page, trace, scenarios, notes)
        if jobs_file is not None:
            write_jobs(jobs_file, results, with_order=bool(orders))
    periods = [] if row is None else [periods_of(trace, scenario, row) for scenario in scenarios]
    if as_json:
        for note in notes:
            click.echo(note, err=True)
        figures = [result.figures() for result in results]
        for each, own in zip(figures, periods, strict=False):
            each["why"] = [attrs.asdict(period) for period in own]
        click.echo(json.dumps(figures, indent=2))
        return
    out = terminal.console(stderr="-" in (jobs_out, report))
    comparison.show(out, trace, results, notes, several_fleets=len(named) > 1)
    for result, name, own in zip(results, names_of(results), periods, strict=False):
        fleet = f" on {result.fleet}" if len(named) > 1 else ""
        comparison.show_periods(out, f"{why} under {name}{fleet}", own)
    if report not in (None, "-"):
        out.print(f"\nThe report is in {report}", soft_wrap=True)


def write_review(
    page: TextIO, trace: Trace, scenarios: Sequence[Scenario], notes: Sequence[str]
) -> list[Result]:
    """Replay a trace on each scenario, write the report, and return the results."""
    from vecsched.sim.report import review, write_report  # jinja2 is slow to load

    reviews = [review(replay, summarise(replay)) for replay in (_replay(trace, each) for each in scenarios)]
    results = [each.result for each in reviews]
    remarks = []
    for fleet in (fleets := dict.fromkeys(result.fleet for result in results)):
        own = comparison.remarks_on([result for result in results if result.fleet == fleet])
        remarks += [f"{fleet}: {remark}" if len(fleets) > 1 else remark for remark in own]
    write_report(page, trace, reviews, [*remarks, *comparison.skipped_rows(trace), *notes])
    return results


def _notes(trace: Trace, scenarios: Sequence[Scenario], *, several_fleets: bool) -> list[str]:
    notes = (
        f"{each.fleet}: {note}" if several_fleets else note
        for each in scenarios
        for note in notes_on(trace, each)
    )
    return [*trace.notes, *dict.fromkeys(notes)]


def _replay(trace: Trace, scenario: Scenario) -> Replay:
    replay = Replay(trace, scenario)
    with terminal.progress_bar(scenario.policy, len(trace)) as progress:
        replay.run(progress)
    return replay
