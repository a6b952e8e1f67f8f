"""`vecsched demand`: what the workloads in a file ask for, and where they fit."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from typing import Any

import attrs
import click
from rich.console import Console
from rich.table import Table

from vecsched.cli import input_warnings, terminal
from vecsched.cli.fit import Fit, fits_on, warnings_on
from vecsched.config import Fleet, load_fleet
from vecsched.demand import Workload, workloads_in
from vecsched.model import Demand, InvalidInput, PodSet, Resources
from vecsched.model.errors import printable
from vecsched.model.quantities import counted, format_bytes, format_cpu, rough_duration

_SUSPECT_MEMORY_BYTES = 1 << 20


@click.command("demand", short_help="Show what workloads ask for, and where they fit.")
@click.argument("path", metavar="FILE", type=click.Path(readable=False))
@click.option(
    "--fleet",
    "fleet_path",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Also say where each workload fits on these clusters and queues, or why it never will.",
)
@click.option("--json", "as_json", is_flag=True, help="Print a list with one entry for each workload.")
def command(path: str, fleet_path: str | None, as_json: bool) -> None:
    """Show the pod sets and totals of each workload in FILE.

    FILE holds Kubernetes manifests or Flyte task templates, in YAML or JSON, or is an sbatch script or a
    script with a spark-submit command. `vecsched plugins` lists the kinds that can be read.
    """
    if path == "-":
        raise InvalidInput('"-" is not a file.\nTo read from a pipe, write /dev/stdin.')
    # What a plugin prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        workloads = workloads_in(path)
    fleet = None if fleet_path is None else _fleet(fleet_path)
    fits: Sequence[Fit | None] = [None] * len(workloads)
    if fleet is not None:
        fits = fits_on(fleet, [workload.demand for workload in workloads])
    if as_json:
        for workload in workloads:
            for note in _notes(workload):
                click.echo(f"{_title(workload)}: {note}", err=True)
        click.echo(json.dumps(list(map(_entry, workloads, fits)), indent=2))
    else:
        out = terminal.console()
        for number, (workload, fit) in enumerate(zip(workloads, fits, strict=True)):
            if number:
                out.print()
            _show(out, workload, fit, with_queues=bool(fleet and fleet.queues))
    for cluster in fleet.clusters if fleet else ():
        if not cluster.nodes and cluster.placement != "nodes":
            unchecked = "the size of a pod is" if cluster.capacity is not None else "room is"
            lacks = "no nodes" if cluster.capacity is not None else "neither nodes nor capacity"
            click.echo(f"Cluster {cluster.name} lists {lacks}, so {unchecked} not checked there.", err=True)


def _fleet(path: str) -> Fleet:
    fleet = load_fleet(path)
    if not fleet.clusters:
        raise InvalidInput(
            f"{path}: the fleet has no cluster.\n"
            'Add one, such as: clusters: [{name: east, capacity: {cpu: 768, gpu: "H100:64"}}]'
        )
    input_warnings.about_quotas([*fleet.queues, *fleet.tenants], warnings_on(fleet))
    return fleet


def _entry(workload: Workload, fit: Fit | None) -> dict[str, Any]:
    demand = workload.demand
    pod_sets = [
        {
            "name": pods.name,
            "count": pods.count,
            **_amounts(pods.resources),
            "gpu_models": list(pods.resources.gpu_models),
            "custom": dict(pods.resources.custom),
            "selector": dict(pods.selector),
            "within": pods.within or demand.within,
            "spread_by": pods.spread_by,
            "tolerates": list(pods.tolerates),
        }
        for pods in demand.pod_sets
    ]
    total = {"pods": demand.pod_count, **_amounts(demand.total)}
    entry: dict[str, Any] = {
        "kind": workload.kind,
        "name": workload.name,
        "pod_sets": pod_sets,
        "total": total,
    }
    entry |= {"interruptible": workload.interruptible, "notes": list(workload.notes)}
    if demand.within:
        entry["within"] = demand.within
    return entry if fit is None else {**entry, "fleet": attrs.asdict(fit)}


def _amounts(resources: Resources) -> dict[str, int]:
    return {
        "cpu_milli": resources.cpu_milli or 0,
        "memory_bytes": resources.memory_bytes or 0,
        "disk_bytes": resources.disk_bytes or 0,
        "gpus": resources.gpus or 0,
    }


def _title(workload: Workload) -> str:
    return " ".join(filter(None, (workload.kind, workload.name))) or "Workload"


def _label(pods: PodSet, number: int) -> str:
    return pods.name or f"#{number}"


def _show(out: Console, workload: Workload, fit: Fit | None, *, with_queues: bool) -> None:
    out.print(_title(workload), style="bold", soft_wrap=True)
    out.print(_table(workload.demand))
    lines = [*_details(workload), *_notes(workload)]
    if fit is not None:
        lines += _verdict(fit, with_queues=with_queues)
    for line in lines:
        out.print(line, soft_wrap=True)


def _table(demand: Demand) -> Table:
    rows = [(_label(pods, n), pods.count, pods.resources) for n, pods in enumerate(demand.pod_sets, 1)]
    rows.append(("Total", demand.pod_count, demand.total))
    cells = [_cells(resources) for _, _, resources in rows]
    columns = [name for name in cells[0] if name in ("CPU", "Memory") or any(row[name] for row in cells)]
    table = terminal.table(["Each pod of"], ["Pods", *columns])
    for number, ((label, count, _), row) in enumerate(zip(rows, cells, strict=True), 1):
        style = "bold" if number == len(rows) else None
        table.add_row(label, f"{count:,}", *(row[name] or "-" for name in columns), style=style)
    return table


def _cells(resources: Resources) -> dict[str, str]:
    cpu, memory, disk, gpus = _amounts(resources).values()
    return {
        "CPU": format_cpu(cpu) if cpu else "",
        "Memory": format_bytes(memory) if memory else "",
        "Disk": format_bytes(disk) if disk else "",
        "GPUs": f"{gpus:,} {'|'.join(resources.gpu_models)}".strip() if gpus else "",
        "Other": ", ".join(f"{amount:,} {name}" for name, amount in resources.custom.items()),
    }


def _details(workload: Workload) -> Iterator[str]:
    times = {name: getattr(workload, name) for name in ("max_runtime", "max_queued_time", "deadline")}
    limits = [f"{name} {rough_duration(time)}" for name, time in times.items() if time is not None]
    if workload.retry is not None:
        limits.append(f"retries {workload.retry.count:,}")
    if limits:
        yield f"Limits: {', '.join(limits)}"
    if workload.interruptible:
        yield "Interruptible: it may be submitted as preemptible"
    for number, pods in enumerate(workload.demand.pod_sets, 1):
        if pods.selector:
            labels = ", ".join(f"{key}={value}" for key, value in pods.selector.items())
            yield f"{_label(pods, number)} needs nodes with {labels}"
        if pods.within:
            yield f"{_label(pods, number)} stays within one {pods.within}"
        if pods.spread_by:
            yield f"{_label(pods, number)} spreads by {pods.spread_by}"
        if pods.tolerates:
            yield f"{_label(pods, number)} tolerates {', '.join(pods.tolerates)}"
    if workload.demand.within:
        yield f"All pods stay within one {workload.demand.within}"


def _notes(workload: Workload) -> Iterator[str]:
    """Point out what was not counted, and what is valid but is likely a mistake."""
    for note in workload.notes:
        yield f"Note: {printable(note)}"
    for number, pods in enumerate(workload.demand.pod_sets, 1):
        if not pods.count:
            continue
        if not any(_cells(pods.resources).values()):
            yield f"Note: {_label(pods, number)} requests no resources, so it is charged none."
        elif 0 < (memory := pods.resources.memory_bytes or 0) < _SUSPECT_MEMORY_BYTES:
            yield (
                f"Note: {_label(pods, number)} requests {counted(memory, 'byte')} of memory. "
                "For more, write a unit such as Mi or Gi."
            )


def _verdict(fit: Fit, *, with_queues: bool) -> Iterator[str]:
    roomy = [answer.name for answer in fit.clusters if answer.fits]
    if fit.fits:
        queues = ", ".join(answer.name for answer in fit.queues if answer.fits)
        yield f"Fits on: {', '.join(roomy)}" + (f". Queues that can run it: {queues}" if with_queues else "")
    elif roomy:
        yield f"Never fits: there is room on {', '.join(roomy)}, but no queue can run it."
    else:
        yield "Never fits: no cluster can hold it, even when idle."
    for answer in fit.clusters:
        if not answer.fits:
            yield f"  not on {answer.name}: {answer.message}"
    # With no room anywhere, each queue would only repeat what the clusters said.
    for answer in fit.queues if roomy else ():
        if not answer.fits:
            yield f"  not in queue {answer.name}: {answer.message}"
