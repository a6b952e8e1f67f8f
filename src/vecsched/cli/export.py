"""`vecsched export`: the service's history, for `vecsched simulate`."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import click

from vecsched.cli import remote
from vecsched.cli.output_file import replacing
from vecsched.cli.queue_fields import as_yaml
from vecsched.config import from_plain
from vecsched.model import Demand, InvalidInput
from vecsched.model.quantities import counted


@click.command("export", short_help="Write the history as a trace and a fleet, for simulate.")
@click.argument(
    "folder", metavar="[DIR]", default="vecsched-export", type=click.Path(file_okay=False, path_type=Path)
)
@click.option("--force", is_flag=True, help="Replace the files if they are there.")
def command(folder: Path, force: bool) -> None:
    """Write DIR/jobs.jsonl and DIR/fleet.yaml. DIR is vecsched-export by default.

    A job is an action that ran and has ended, with the runtime of its last attempt.
    """
    trace_path, fleet_path = folder / "jobs.jsonl", folder / "fleet.yaml"
    for path in (trace_path, fleet_path):
        if path.exists() and not force:
            raise InvalidInput(f"{path}: the file is there already. Give another folder, or --force.")
    counts, queues = Counter[str](), set[str]()
    with remote.connected() as client:
        fleet = client.fleet()
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(str(trace_path), ()) as trace, replacing(str(fleet_path), ()) as fleet_file:
            for action in client.items("actions", order="oldest"):
                if (job := _job(action, counts)) is not None:
                    queues.add(job["queue"])
                    trace.write(f"{json.dumps(job)}\n")
            deleted = sorted(queues - {queue["name"] for queue in fleet["queues"]})
            fleet["queues"] += [{"name": name} for name in deleted]
            fleet_file.write(as_yaml(fleet))
    click.echo(f"Wrote {counted(counts.pop('jobs', 0), 'job')}. To replay them:")
    click.echo(shlex.join(["vecsched", "simulate", str(trace_path), "--fleet", str(fleet_path)]))
    if deleted:
        counts["Deleted queues, given the default settings"] = len(deleted)
    for note, count in counts.items():
        click.echo(f"{note}: {count:,}.", err=True)


def _job(action: dict[str, Any], counts: Counter[str]) -> dict[str, Any] | None:
    ran = [each for each in action["attempts"] if each["started_at"] is not None]
    if action["ended_at"] is None or not ran:
        counts[
            "Left out, as they never ran" if action["ended_at"] else "Left out, as they have not ended"
        ] += 1
        return None
    counts["jobs"] += 1
    demand = from_plain(Demand, action["demand"])
    total, pods, first = demand.total, demand.pod_count, demand.pod_sets[0]
    if (
        len(demand.pod_sets) > 1
        or first.selector
        or first.spread_by
        or first.within
        or total.custom
        or total.disk_bytes
    ):
        counts["Reduced to like pods with CPU, memory and GPUs, which is all that a trace holds"] += 1
    gpus, models = -(-(total.gpus or 0) // pods), "|".join(total.gpu_models)
    job = {
        "id": action["id"],
        "submit": action["submitted_at"],
        "runtime": round(max(ran[-1]["ended_at"] - ran[-1]["placed_at"], 0.001), 3),
        "pods": pods,
        "cpu": f"{(total.cpu_milli or 0) // pods}m",
        "memory": (total.memory_bytes or 0) // pods,
        "gpu": f"{models}:{gpus}" if models else gpus,
        **{key: action[key] for key in ("queue", "max_runtime", "task", "run", "preemptible")},
    }
    return {key: value for key, value in job.items() if value is not None}
