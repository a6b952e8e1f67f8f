"""`vecsched create`: queues, runs, environments and tokens."""

from __future__ import annotations

from typing import Any, Final, TextIO

import click

from vecsched.cli import create_environment, input_warnings, queue_fields, remote
from vecsched.model import Queue
from vecsched.model.errors import printable

# A file of any length may be named by mistake.
_SECRET_CHARACTERS: Final = 1000


@click.group(
    "create", commands=[create_environment.command], short_help="Create a queue, run, environment or token."
)
def command() -> None:
    """Create a queue, a run, a warm environment or a token."""


@command.command(epilog=queue_fields.EPILOG)
@click.argument("name")
@queue_fields.options
def queue(name: str, as_json: bool, **given: Any) -> None:
    """Create a queue."""
    value = queue_fields.changed(Queue(name), given)
    with remote.connected() as client:
        created = client.create_queue(value)
        input_warnings.about_quotas([value], created.get("warnings", ()))
    remote.print_json(created) if as_json else click.echo(f"Created queue {value.name}.")


@command.command(short_help="Open a run.")
@click.argument("name")
@click.option("--queue", metavar="NAME", help="The default queue of its actions.  [default: default]")
@remote.json_option
def run(name: str, queue: str | None, as_json: bool) -> None:
    """Open a run, which stays in flight in its queue between its actions, until `vecsched delete run`."""
    with remote.connected() as client:
        created = client.create_run(name, queue=queue)
    if as_json:
        remote.print_json(created)
    else:
        click.echo(printable(f"Created run {name} in queue {created['queue']}."))


@command.command(short_help="Create a token and print it.")
@click.argument("name")
@click.option(
    "--role", required=True, type=click.Choice(["admin", "submit", "worker", "read"], case_sensitive=False)
)
@click.option("--tenant", metavar="NAME", help="Hold a submit or read token to the queues under this tenant.")
@click.option("--queue", "queues", multiple=True, metavar="NAME", help="Hold it to this queue. Repeatable.")
@click.option("--own-only", is_flag=True, help="Let a submit token change only what it has submitted itself.")
@click.option("--cluster", metavar="NAME", help="Hold a worker token to this cluster.")
@click.option(
    "--secret-file",
    type=click.File(errors="replace"),
    metavar="FILE",
    help="Take the secret of another shard's token from this file, or with - from standard input.",
)
@remote.json_option
def token(
    name: str, role: str, queues: tuple[str, ...], secret_file: TextIO | None, as_json: bool, **given: Any
) -> None:
    """Create a token and print it. It cannot be shown again."""
    given["queues"] = list(queues) or None
    secret = None if secret_file is None else secret_file.read(_SECRET_CHARACTERS).strip()
    with remote.connected() as client:
        secret = client.create_token(name, role, secret=secret, **given)
    fields = {"name": name, "role": role, **given, "token": secret}
    remote.print_json(fields) if as_json else click.echo(secret)
