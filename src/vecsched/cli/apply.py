"""`vecsched apply`."""

from __future__ import annotations

import click

from vecsched.cli import input_warnings, remote, settings
from vecsched.config import Additions, Fleet, check_names, from_plain, read_fleet
from vecsched.model import Tenant
from vecsched.model.errors import printable
from vecsched.model.quantities import counted


@click.command("apply", short_help="Add or replace the clusters, queues and tenants of a fleet file.")
@click.argument("path", metavar="FLEET")
@click.option("--dry-run", is_flag=True, help="List what would change, and change nothing.")
@remote.json_option
def command(path: str, dry_run: bool, as_json: bool) -> None:
    """Add or replace all that a fleet file lists, or none of it. What it does not list stays as it is.

    A field that the file leaves out of a cluster, queue or tenant goes back to its default.
    """
    with remote.connected() as client:

        def checked(data: object) -> Fleet:
            """The server checks the names too, but cannot say on which line they are."""
            fleet, known = from_plain(Additions, data), client.fleet()
            if known.get("partial"):
                return fleet
            tenants = [from_plain(Tenant, each) for each in known["tenants"]]
            check_names(fleet, [each["name"] for each in known["clusters"]], tenants)
            return fleet

        answer = client.apply_with_changes(fleet := read_fleet(path, checked), dry_run=dry_run)
        input_warnings.about_quotas([*fleet.queues, *fleet.tenants], answer["warnings"])
    if as_json:
        remote.print_json(answer)
        return
    for change in answer["changes"]:
        click.echo("\n".join(map(printable, settings.describe_change(change))))
    parts = ((fleet.clusters, "cluster"), (fleet.queues, "queue"), (fleet.tenants, "tenant"))
    listed = ", ".join(counted(len(values), noun) for values, noun in parts)
    click.echo(f"Would apply {listed}. Nothing was changed." if dry_run else f"Applied {listed}.")
