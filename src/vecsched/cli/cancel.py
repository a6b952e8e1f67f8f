"""`vecsched cancel`."""

from __future__ import annotations

from typing import Any

import click

from vecsched.cli import listings, remote, selection
from vecsched.model.errors import printable


@click.command("cancel", short_help="Cancel actions.")
@selection.options
def command(as_json: bool, **given: Any) -> None:
    """Cancel actions. One that runs gets a signal, and its queue's grace before it is killed."""
    selection.check(given)
    if len(given["ids"]) == 1 and not given["dry_run"]:
        _cancel_one(given["ids"][0], as_json)
    else:
        selection.change(given, as_json, ("cancel", "Cancelled"), _describe)


def _describe(each: listings.Item) -> str:
    if each["changed"]:
        return f"Cancelled {each['id']}."
    return f"Nothing to cancel: the state of {each['id']} is {each['state']}."


def _cancel_one(id: str, as_json: bool) -> None:
    with remote.connected([id]) as client:
        is_news, status = client.cancel(id), client.status(id)
    if as_json:
        remote.print_json(status)
    else:
        click.echo(f"{'' if is_news else 'Nothing to cancel: '}{printable(next(listings.story(status)))}")
