"""`vecsched demo`: a synthetic week under each policy and the best order, with a few waits explained."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import attrs
import click
import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from vecsched.cli import terminal
from vecsched.cli.output_file import replacing
from vecsched.cli.simulate import write_review
from vecsched.config import Fleet
from vecsched.model.enums import Policy
from vecsched.model.quantities import rough_duration
from vecsched.model.results import Wait
from vecsched.sim import Result, Trace, simulate
from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.scenario import prepare
from vecsched.sim.traces import synthetic
from vecsched.sim.traces.trace import ABSENT, US_PER_SECOND

_SEED = 1
_LARGE_GPUS = 64
_WAITS_SHOWN = 3
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class _Rule(NamedTuple):
    policy: Policy
    order: str
    gloss: str

    @property
    def name(self) -> str:
        return str(self.policy) if self.order == "oldest" else f"{self.policy}/{self.order}"


_STRICT = _Rule(Policy.STRICT_FIFO, "oldest", "nothing passes the oldest waiting job")
_GREEDY = _Rule(Policy.GREEDY_CAPACITY, "oldest", "anything that fits passes it")
_EASY = _Rule(Policy.EASY_BACKFILL, "oldest", "a job passes it only if that cannot delay it")
_SHORTEST = _Rule(Policy.EASY_BACKFILL, "shortest", "the same, with short jobs moved up the queue")
_RULES = (_STRICT, _GREEDY, _EASY, _SHORTEST)


@click.command("demo")
@click.option(
    "--report", metavar="FILE", type=click.Path(dir_okay=False), help="Also write the comparison as HTML."
)
@click.option("--serve", is_flag=True, help="Instead, serve the console on a live synthetic fleet.")
@click.option("--port", type=click.IntRange(0, 65535), help="For --serve.  [default: a free one]")
def command(report: str | None, serve: bool, port: int | None) -> None:
    """Compare policies and orders on a synthetic week of GPU jobs."""
    if serve and report is not None:
        raise click.UsageError("--serve writes no report. Give one or the other.")
    if port is not None and not serve:
        raise click.UsageError("--port is the console's. Give --serve too.")
    if serve:
        from vecsched.cli import live_demo

        live_demo.run(port or 0)
        return
    out = terminal.console()
    out.width = min(out.width, 80)
    trace, fleet = synthetic.week(_SEED), synthetic.fleet()
    large = np.array([demand.total.gpus or 0 for demand in trace.demands])[trace.demand] >= _LARGE_GPUS
    _introduce(out, trace, fleet)
    results = {rule: simulate(trace, fleet, policy=rule.policy, order=rule.order) for rule in _RULES}
    _compare(out, results, large)
    _explain(out, trace, fleet, results[_EASY])
    if report is not None:
        with replacing(report, []) as page:
            write_review(
                page,
                trace,
                [prepare(trace, fleet, rule.policy, order=rule.order) for rule in _RULES],
                ["The jobs are synthetic."],
            )
        out.print(f"\nThe full review, to open in a browser: {report}", style="bold", soft_wrap=True)
    out.print("\nNow with your own jobs:", style="bold")
    out.print(f"  {_program()} simulate jobs.csv --fleet fleet.yaml --policy easy_backfill", soft_wrap=True)


def _program() -> str:
    """Return what to type in the user's shell to start this program again."""
    script = Path(sys.argv[0])
    if script.parts[-2:] == ("vecsched", "__main__.py"):
        return f"{_typed(Path(sys.executable))} -m vecsched"
    return _typed(script) if script.stem == "vecsched" else "vecsched"


def _typed(program: Path) -> str:
    program = Path(os.path.abspath(program))
    # This comes before PATH, which make and uv extend with a project's environment for the one run only.
    if program.is_relative_to(Path.cwd()):
        near = program.relative_to(Path.cwd())
        return shlex.quote(str(near) if near.parent.parts else f"./{near}")
    return shlex.quote(program.name if shutil.which(program.name) == str(program) else str(program))


def _introduce(out: Console, trace: Trace, fleet: Fleet) -> None:
    out.print(f"A synthetic week: {len(trace):,} jobs on {len(fleet.clusters)} GPU clusters", style="bold")
    for cluster in fleet.clusters:
        (group,) = cluster.nodes
        node = group.resources
        out.print(f"  {cluster.name:<7} {group.count} nodes of {node.gpus} {node.gpu_models[0]}")
    first = max(fleet.queues, key=lambda queue: queue.priority)
    others = " and ".join(queue.name for queue in fleet.queues if queue is not first)
    out.print(f"  The queue {first.name} goes first; {others} share what is left.")


def _compare(out: Console, results: Mapping[_Rule, Result], large: NDArray[np.bool_]) -> None:
    out.print("\nThe same week under each policy, and with the best order", style="bold")
    for rule in _RULES:
        out.print(f"  {rule.name:<23} {rule.gloss}")
    rows = [
        (result.mean_wait, result.p95_wait, float(_waits(result)[large].mean()), result.max_wait)
        for result in results.values()
    ]
    best = [min(filter(None, column), default=None) for column in zip(*rows, strict=True)]
    table = terminal.table(["Policy"], ["Mean wait", "p95 wait", "Large jobs' mean", "Max wait"])
    for rule, row in zip(results, rows, strict=True):
        waits = [
            Text(rough_duration(wait), style="green" if wait == least else "")
            for wait, least in zip(row, best, strict=True)
        ]
        table.add_row(rule.name, *waits)
    out.print()
    out.print(Padding.indent(table, 2))
    out.print(
        f"\n  A large job needs {_LARGE_GPUS} GPUs or more at once. Compared with {Policy.STRICT_FIFO}:"
    )
    strict = _waits(results[_STRICT])
    for rule in _RULES[1:]:
        other = _waits(results[rule])
        overall, of_large = _change(other, strict), _change(other[large], strict[large])
        out.print(f"  {rule.name:<23} jobs wait {overall}; large jobs wait {of_large}")


def _change(waits: NDArray[np.float64], baseline: NDArray[np.float64]) -> str:
    change = waits.mean() / baseline.mean() - 1
    return f"{abs(change):.0%} {'less' if change < 0 else 'longer'}"


def _explain(out: Console, trace: Trace, fleet: Fleet, result: Result) -> None:
    """Stop the week every ten minutes to ask why jobs wait, and show the stop with most kinds of answer."""
    submit, start = result.columns["submit"], result.columns["start"]
    # The history of each task changes no decision under this policy, but start estimates go by it.
    replay = Replay(trace, attrs.evolve(prepare(trace, fleet, result.policy), keeps_history=True))
    stops = {now: _longest_waits(replay, now) for now in range(0, int(submit[-1]), 600)}
    now = max(
        stops, key=lambda now: (len(stops[now]), min((now - submit[row] for row in stops[now]), default=0))
    )
    out.print(f"\nWhy are they waiting? {_clock_time(now)}, under {result.policy}", style="bold")
    for row, wait in stops[now].items():
        title = f" in {result.columns['queue'][row]}, waiting {rough_duration(now - submit[row])}: "
        out.print(Text.assemble("  ", (trace.ids[row], "cyan"), title, (str(wait.reason), "yellow")))
        out.print(textwrap.fill(wait.message, out.width, initial_indent=" " * 4, subsequent_indent=" " * 4))
        outcome = f"started {_clock_time(start[row])}"
        if wait.start_estimate is not None:
            outcome = f"estimated start {_clock_time(wait.start_estimate)}; in the end it {outcome}"
        out.print(f"    {outcome}", style="dim")


def _longest_waits(replay: Replay, now: int) -> dict[int, Wait]:
    """Play on to `now`, and return by row the oldest waiting job for each of a few reasons."""
    replay.run_until(now * US_PER_SECOND)
    waiting = (replay.trace.submit_us <= now * US_PER_SECOND) & (replay.start_us == ABSENT)
    by_reason: dict[str, tuple[int, Wait]] = {}
    for row in np.flatnonzero(waiting).tolist():
        if wait := replay.scheduler.explain(replay.trace.ids[row]):
            by_reason.setdefault(wait.reason, (row, wait))
    return dict(list(by_reason.values())[:_WAITS_SHOWN])


def _waits(result: Result) -> NDArray[np.float64]:
    waits: NDArray[np.float64] = result.columns["start"] - result.columns["submit"]
    return waits


def _clock_time(seconds: float) -> str:
    days, minutes = divmod(int(seconds // 60), 24 * 60)
    return f"{_DAYS[days % 7]} {minutes // 60:02}:{minutes % 60:02}"
