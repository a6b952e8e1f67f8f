"""`vecsched release`."""

from __future__ import annotations

import click

from vecsched.cli import remote
from vecsched.model.errors import printable


@click.command("release", short_help="Let held actions start.")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@remote.json_option
def command(ids: tuple[str, ...], as_json: bool) -> None:
    """Undo `vecsched hold` or `vecsched submit --hold`. The actions are released together."""
    with remote.connected() as client:
        results = client.release_many(ids)
    if as_json:
        remote.print_json(results)
        return
    for each in results:
        unchanged = f"Nothing to release: {each['id']} is not held; its state is {each['state']}."
        click.echo(printable(f"Released {each['id']}." if each["changed"] else unchanged))
