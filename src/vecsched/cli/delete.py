"""`vecsched delete`."""

from __future__ import annotations

import click

from vecsched.cli import remote


@click.command("delete", short_help="Delete a queue, token, cluster, tenant or worker.")
@click.argument(
    "kind", type=click.Choice(["queue", "token", "cluster", "tenant", "worker"], case_sensitive=False)
)
@click.argument("name")
def command(kind: str, name: str) -> None:
    """Delete something that is no longer in use."""
    with remote.connected() as client:
        client.delete(f"{kind}s", name)
    click.echo(f"Deleted {kind} {name}.")
