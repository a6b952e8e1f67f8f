"""`vecsched cancel`."""

from __future__ import annotations

import click

from vecsched.cli import listings, remote
from vecsched.model.errors import printable


@click.command("cancel", short_help="Cancel an action.")
@click.argument("id")
@remote.json_option
def command(id: str, as_json: bool) -> None:
    """Cancel an action. One that runs gets a signal, and its queue's grace before it is killed."""
    with remote.connected() as client:
        is_news, status = client.cancel(id), client.status(id)
    if as_json:
        remote.print_json(status)
    else:
        click.echo(f"{'' if is_news else 'Nothing to cancel: '}{printable(next(listings.story(status)))}")
