"""`vecsched update queue` and `vecsched update action`."""

from __future__ import annotations

from typing import Any

import attrs
import click

from vecsched.cli import input_warnings, listings, queue_fields, remote, update_worker
from vecsched.config import all_fields, from_plain
from vecsched.model import Queue, Resources
from vecsched.model.errors import printable


@click.group("update", commands=[update_worker.command], short_help="Change a queue, a worker or an action.")
def command() -> None:
    """Change a queue, a worker or an action."""


@command.command()
@click.argument("id")
@click.option("--priority", type=int, metavar="N", help="Within its queue; higher goes first.")
@click.option("--queue", metavar="NAME", help="The queue to move it to.")
@click.option("--cpu", metavar="N", help="For each pod.")
@click.option("--memory", metavar="SIZE", help="For each pod, such as 16Gi.")
@click.option("--gpu", metavar="[MODEL:]N", help="For each pod.")
@remote.json_option
def action(id: str, as_json: bool, **given: Any) -> None:
    """Change what is given of an action that has not ended, and leave the rest.

    One that is in flight goes on as it is, and takes on a new queue or new resources if it has to wait again.
    """
    fields = {name: value for name, value in given.items() if value is not None}
    if not fields:
        raise click.UsageError("nothing to change was given. Give an option, such as --priority 10.")
    input_warnings.about_memory(Resources(memory=given["memory"]), "--memory")
    with remote.connected() as client:
        has_changed, status = client.update(id, **fields), client.status(id)
    if as_json:
        remote.print_json(status)
        return
    if has_changed:
        line = (
            f"Updated action {id}; {', '.join(f'its {name} is {value}' for name, value in fields.items())}."
        )
        if status["state"] != "pending" and fields.keys() != {"priority"}:
            line += " An attempt that began before the update keeps its queue and resources."
    elif status["ended_at"] is None:
        values = ", ".join(f"{name} {value}" for name, value in fields.items())
        line = f"Nothing to update: {id} has {values} already."
    else:
        line = f"Nothing to update: {listings.ending(status)}"
    click.echo(printable(line))


@command.command(epilog=queue_fields.EPILOG)
@click.argument("name")
@queue_fields.options
@click.option("--drain", is_flag=True, help="Take only new actions of runs that are in flight.")
@click.option("--resume", is_flag=True, help="Undo --drain.")
def queue(name: str, as_json: bool, drain: bool, resume: bool, **given: Any) -> None:
    """Change what is given of a queue, and leave the rest. That stops no work in flight."""
    if drain and resume:
        raise click.UsageError("--drain and --resume contradict each other. Give one.")
    if not (
        drain or resume or given["edit"] or any(v not in (None, ()) for k, v in given.items() if k != "edit")
    ):
        raise click.UsageError("nothing to change was given. Give an option, such as --priority high.")
    with remote.connected() as client:
        current = client.get("queues", name)
        before = from_plain(Queue, {key: current[key] for key in attrs.fields_dict(Queue) if key in current})
        after = queue_fields.changed(before, given)
        fields = {k: v for k, v in all_fields(after).items() if v != current.get(k)}
        if fields:
            fields["version"] = current["version"]
        if drain or resume:
            fields["draining"] = drain
        updated = client.update_queue(name, **fields)
        input_warnings.about_quotas([after], updated.get("warnings", ()))
    remote.print_json(updated) if as_json else click.echo(f"Updated queue {name}; it is {updated['state']}.")
