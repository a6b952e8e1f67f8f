"""`vecsched apply`."""

from __future__ import annotations

import click

from vecsched.cli import remote, terminal
from vecsched.config import load_fleet


@click.command("apply", short_help="Add or replace the clusters, queues and tenants of a fleet file.")
@click.argument("path", metavar="FLEET")
def command(path: str) -> None:
    """Add or replace all that a fleet file lists, or none of it. What it does not list stays as it is."""
    fleet = load_fleet(path)
    with remote.connected() as client:
        client.apply(fleet)
    parts = ((fleet.clusters, "cluster"), (fleet.queues, "queue"), (fleet.tenants, "tenant"))
    click.echo(f"Applied {', '.join(terminal.counted(len(values), noun) for values, noun in parts)}.")
