"""`vecsched apply`."""

from __future__ import annotations

import click

from vecsched.cli import input_warnings, remote
from vecsched.config import Additions, Fleet, check_names, from_plain, read_fleet
from vecsched.model import Tenant
from vecsched.model.quantities import counted


@click.command("apply", short_help="Add or replace the clusters, queues and tenants of a fleet file.")
@click.argument("path", metavar="FLEET")
def command(path: str) -> None:
    """Add or replace all that a fleet file lists, or none of it. What it does not list stays as it is."""
    with remote.connected() as client:

        def checked(data: object) -> Fleet:
            """The server checks the names too, but cannot say on which line they are."""
            fleet, known = from_plain(Additions, data), client.fleet()
            tenants = [from_plain(Tenant, each) for each in known["tenants"]]
            check_names(fleet, [each["name"] for each in known["clusters"]], tenants)
            return fleet

        warnings = client.apply(fleet := read_fleet(path, checked))
        input_warnings.about_quotas([*fleet.queues, *fleet.tenants], warnings)
    parts = ((fleet.clusters, "cluster"), (fleet.queues, "queue"), (fleet.tenants, "tenant"))
    click.echo(f"Applied {', '.join(counted(len(values), noun) for values, noun in parts)}.")
