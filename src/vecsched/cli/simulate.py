"""`vecsched simulate`: replay a job log, and compare policies and fleets."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import nullcontext

import click
from rich.console import Console
from rich.table import Table

from vecsched.cli import terminal
from vecsched.cli.output_file import replacing
from vecsched.model.enums import Policy
from vecsched.model.errors import InvalidInput, shown
from vecsched.model.quantities import parse_duration
from vecsched.sim.jobs_file import write_jobs
from vecsched.sim.notes import notes_on
from vecsched.sim.readers import READERS, read_trace
from vecsched.sim.replay import Replay
from vecsched.sim.result import Result, summarise
from vecsched.sim.setting import Setting, prepare
from vecsched.sim.trace import Trace


@click.command("simulate", short_help="Replay a job log, and compare policies and fleets.")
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
    "--format", metavar="NAME", help=f"The trace's format: {', '.join(READERS)}. Default: by content."
)
@click.option(
    "--jobs-out",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True),
    help="Write each job's start and end to this CSV file; - is standard output.",
)
@click.option("--preemptible", is_flag=True, help="Let any job be evicted, whatever the trace says.")
@click.option(
    "--checkpoint",
    metavar="DURATION",
    help="How often a job saves its work, such as 30m. Default: an evicted job starts over.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def command(
    path: str,
    fleets: tuple[str, ...],
    policies: tuple[str, ...],
    format: str | None,
    jobs_out: str | None,
    preemptible: bool,
    checkpoint: str | None,
    as_json: bool,
) -> None:
    """Replay the job log TRACE through the scheduler, on a virtual clock.

    TRACE is an SWF log or a CSV file, gzipped or not. A CSV file has the columns id, submit and runtime,
    and may have queue, pods, cpu, memory, gpu, max_runtime, task, run and preemptible.
    """
    chosen: list[str | None] = list(dict.fromkeys(map(_policy, policies)))
    interval = None if checkpoint is None else parse_duration(checkpoint, "--checkpoint")
    if as_json and jobs_out == "-":
        raise InvalidInput(
            "--json and --jobs-out - both write to standard output.\nGive --jobs-out a file name."
        )
    # Every input and the output are checked before the first replay, which may be long.
    with nullcontext() if jobs_out is None else replacing(jobs_out, [path, *fleets]) as jobs_file:
        trace = read_trace(path, format=format)
        named: list[str | None] = list(dict.fromkeys(fleets))
        settings = [
            prepare(trace, fleet, policy, preemptible=preemptible, checkpoint=interval)
            for fleet in named or [None]
            for policy in chosen or [None]
        ]
        results = [_replay(trace, setting) for setting in settings]
        if jobs_file is not None:
            write_jobs(jobs_file, results)
    notes = _notes(trace, settings, several_fleets=len(named) > 1)
    if as_json:
        for note in notes:
            click.echo(note, err=True)
        click.echo(json.dumps([result.figures() for result in results], indent=2))
    else:
        _show(terminal.console(stderr=jobs_out == "-"), trace, results, notes, several_fleets=len(named) > 1)


def _policy(name: str) -> Policy:
    if len(parts := name.replace(",", " ").split()) > 1 and "," in name:
        repeated = " ".join(f"--policy {part}" for part in parts)
        raise InvalidInput(f"--policy takes one name, not {shown(name)}.\nRepeat the option: {repeated}")
    return Policy.parse(name, "--policy")


def _notes(trace: Trace, settings: Sequence[Setting], *, several_fleets: bool) -> list[str]:
    notes = (
        f"{each.fleet}: {note}" if several_fleets else note
        for each in settings
        for note in notes_on(trace, each)
    )
    return [*trace.notes, *dict.fromkeys(notes)]


def _replay(trace: Trace, setting: Setting) -> Result:
    replay = Replay(trace, setting)
    with terminal.progress_bar(setting.policy, len(trace)) as progress:
        replay.run(progress)
    return summarise(replay)


def _show(
    out: Console, trace: Trace, results: Sequence[Result], notes: Sequence[str], *, several_fleets: bool
) -> None:
    span = terminal.duration(float(results[0].columns["submit"][-1] - results[0].columns["submit"][0]))
    out.print(f"{trace.name}: {terminal.counted(len(trace), 'job')} submitted over {span}", soft_wrap=True)
    for cause, count in trace.skipped.items():
        out.print(f"Skipped {terminal.counted(count, 'row')} with {cause}.")
    for note in notes:
        out.print(note)
    for fleet in dict.fromkeys(result.fleet for result in results):
        group = [result for result in results if result.fleet == fleet]
        out.print()
        if several_fleets:
            out.print(fleet, style="bold", soft_wrap=True)
        out.print(_table(group))
        if remarks := _remarks(group):
            out.print("", *remarks, sep="\n")


def _table(results: Sequence[Result]) -> Table:
    resource = next((name for result in results for name in result.utilization_by_resource), None)
    use = {"gpu": "GPU use", "cpu": "CPU use", "memory": "Mem use", None: "Use"}[resource]
    table = terminal.table(["Policy"], ["Started", "Mean wait", "p95 wait", "Max wait", "Slowdown", use])
    for result in results:
        table.add_row(
            result.policy,
            f"{result.started:,}",
            *map(terminal.duration, (result.mean_wait, result.p95_wait, result.max_wait)),
            terminal.ratio(result.mean_bounded_slowdown),
            terminal.percent(result.utilization_by_resource.get(resource or "")),
        )
    return table


def _remarks(results: Sequence[Result]) -> list[str]:
    """Say what became of the jobs that did not run to their end, once if it holds under every policy."""
    policies_by_remark: dict[str, list[str]] = {}
    for result in results:
        remarks = [
            f"{terminal.counted(count, 'job')} never started ({reason}). "
            f"The first is {result.never_started_examples[reason]}"
            for reason, count in result.never_started.items()
        ]
        if result.timed_out:
            remarks.append(f"{terminal.counted(result.timed_out, 'job')} timed out at max_runtime.")
        if result.preemptions:
            lost = terminal.duration(result.lost_seconds)
            remarks.append(
                f"{terminal.counted(result.preemptions, 'preemption')} lost {lost} of running time."
            )
        for remark in remarks:
            policies_by_remark.setdefault(remark, []).append(result.policy)
    return [
        remark if len(policies) == len(results) else f"{', '.join(policies)}: {remark}"
        for remark, policies in policies_by_remark.items()
    ]
