"""`vecsched delete`."""

from __future__ import annotations

import click

from vecsched.cli import remote


@click.command("delete", short_help="Delete a queue, run, environment, token, cluster, tenant or worker.")
@click.argument(
    "kind",
    type=click.Choice(
        ["queue", "run", "environment", "token", "cluster", "tenant", "worker"], case_sensitive=False
    ),
)
@click.argument("name")
@click.option(
    "--lost", is_flag=True, help="Declare that a Kubernetes worker's pods are gone, so they run again."
)
@remote.json_option
def command(kind: str, name: str, lost: bool, as_json: bool) -> None:
    """Delete something that is no longer in use. Deleting a run closes it, and its actions go on."""
    if lost and kind != "worker":
        raise click.UsageError("--lost is for a worker. Leave it out.")
    with remote.connected() as client:
        client.delete(f"{kind}s", name, lost=lost)
    remote.print_json({"kind": kind, "name": name}) if as_json else click.echo(f"Deleted {kind} {name}.")
