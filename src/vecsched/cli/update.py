"""`vecsched update queue` and `vecsched update action`."""

from __future__ import annotations

from typing import Any

import attrs
import click

from vecsched.cli import input_warnings, listings, queue_fields, remote, update_worker
from vecsched.config import from_plain, to_plain
from vecsched.model import Queue
from vecsched.model.errors import printable


@click.group("update", commands=[update_worker.command], short_help="Change a queue, a worker or an action.")
def command() -> None:
    """Change a queue, a worker or an action."""


@command.command()
@click.argument("id")
@click.option("--priority", type=int, metavar="N", help="Within its queue; higher goes first.")
@remote.json_option
def action(id: str, priority: int | None, as_json: bool) -> None:
    """Change an action that has not ended."""
    if priority is None:
        raise click.UsageError("nothing to change was given. Give an option, such as --priority 10.")
    with remote.connected() as client:
        has_changed, status = client.update(id, priority=priority), client.status(id)
    if as_json:
        remote.print_json(status)
    elif has_changed:
        click.echo(f"Updated action {printable(id)}; its priority is {priority}.")
    elif status["ended_at"] is None:
        click.echo(f"Nothing to update: {printable(id)} has priority {priority} already.")
    else:
        click.echo(f"Nothing to update: {printable(listings.ending(status))}")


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
        before = from_plain(Queue, {key: current[key] for key in attrs.fields_dict(Queue)})
        after = queue_fields.changed(before, given)
        fields = {k: v for k, v in to_plain(after).items() if v != current[k]}
        if fields:
            fields["version"] = current["version"]
        if drain or resume:
            fields["draining"] = drain
        updated = client.update_queue(name, **fields)
        input_warnings.about_quotas([after], updated.get("warnings", ()))
    remote.print_json(updated) if as_json else click.echo(f"Updated queue {name}; it is {updated['state']}.")
