"""`vecsched why`."""

from __future__ import annotations

import click

from vecsched.cli import listings, remote
from vecsched.model.errors import printable


@click.command("why", short_help="Say why an action waits, or how it ended.")
@click.argument("id")
@remote.json_option
def command(id: str, as_json: bool) -> None:
    """Say why an action waits and when it may start, or where it runs, or how it ended."""
    with remote.connected([id]) as client:
        status = client.status(id)
    if as_json:
        remote.print_json(status)
    else:
        for line in listings.story(status):
            click.echo(printable(line))
