"""`vecsched export`: the service's history, for `vecsched simulate`."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from pathlib import Path

import attrs
import click

from vecsched.cli import remote
from vecsched.cli.output_file import replacing
from vecsched.cli.queue_fields import as_yaml
from vecsched.model import InvalidInput
from vecsched.model.quantities import counted
from vecsched.sim.traces.history import PastAction, as_json_object, loses_detail

_REDUCED = "Reduced to like pods with no selector, disk or custom resource, which is all that a trace holds"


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
    counts, queues, written = Counter[str](), set[str](), set[str]()
    with remote.connected() as client:
        me = client.me()
        if len(shards := me.get("shards", []) + me.get("missing_shards", [])) > 1:
            raise InvalidInput(
                f"a replay is of one scheduler, and this gateway has the shards {', '.join(sorted(shards))}. "
                "Export each with --shard."
            )
        fleet = client.fleet()
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(str(trace_path), ()) as trace, replacing(str(fleet_path), ()) as fleet_file:
            for action in map(PastAction.from_api, client.items("actions", order="oldest")):
                if not action.has_ended:
                    counts["Left out, as they have not ended"] += 1
                elif action.never_ran:
                    counts["Left out, as they never ran"] += 1
                else:
                    counts["jobs"] += 1
                    if loses_detail(action.demand):
                        counts[_REDUCED] += 1
                    queues.add(action.queue)
                    # An action ran, so what it waited for had succeeded, even if that is no longer kept.
                    after = tuple(id for id in action.after if id in written)
                    trace.write(f"{json.dumps(as_json_object(attrs.evolve(action, after=after)))}\n")
                    written.add(action.id)
            deleted = sorted(queues - {queue["name"] for queue in fleet["queues"]})
            fleet["queues"] += [{"name": name} for name in deleted]
            fleet_file.write(as_yaml(fleet))
    click.echo(f"Wrote {counted(counts.pop('jobs', 0), 'job')}. To replay them:")
    click.echo(shlex.join(["vecsched", "simulate", str(trace_path), "--fleet", str(fleet_path)]))
    if deleted:
        counts["Deleted queues, given the default settings"] = len(deleted)
    for note, count in counts.items():
        click.echo(f"{note}: {count:,}.", err=True)
