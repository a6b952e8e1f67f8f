"""`vecsched hold`."""

from __future__ import annotations

import click

from vecsched.cli import listings, remote
from vecsched.model.errors import printable


@click.command("hold", short_help="Keep actions from starting.")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@remote.json_option
def command(ids: tuple[str, ...], as_json: bool) -> None:
    """Keep actions from starting until `vecsched release`. They block nobody meanwhile.

    One that is in flight goes on, and is held if it returns to its queue.
    """
    with remote.connected() as client:
        results = client.hold_many(ids)
    if as_json:
        remote.print_json(results)
        return
    for each in results:
        if not each["held"]:
            line = f"Nothing to hold: {listings.ending(each)}"
        elif not each["changed"]:
            line = f"{each['id']} is held already."
        elif each["state"] == "pending":
            line = f"Held {each['id']}."
        else:
            line = f"{each['id']} is {each['state']} and goes on. It is held if it returns to its queue."
        click.echo(printable(line))
