"""`vecsched create queue` and `vecsched create token`."""

from __future__ import annotations

from typing import Any

import click

from vecsched.cli import input_warnings, queue_fields, remote
from vecsched.model import Queue


@click.group("create", short_help="Create a queue or a token.")
def command() -> None:
    """Create a queue or a token."""


@command.command(epilog=queue_fields.EPILOG)
@click.argument("name")
@queue_fields.options
def queue(name: str, as_json: bool, **given: Any) -> None:
    """Create a queue."""
    value = queue_fields.changed(Queue(name), given)
    with remote.connected() as client:
        created = client.create_queue(value)
        input_warnings.about_quotas([value], created.get("warnings", ()))
    remote.print_json(created) if as_json else click.echo(f"Created queue {value.name}.")


@command.command()
@click.argument("name")
@click.option(
    "--role", required=True, type=click.Choice(["admin", "submit", "worker", "read"], case_sensitive=False)
)
@click.option("--tenant", metavar="NAME", help="Hold a submit or read token to the queues under this tenant.")
@click.option("--cluster", metavar="NAME", help="Hold a worker token to this cluster.")
@remote.json_option
def token(name: str, role: str, tenant: str | None, cluster: str | None, as_json: bool) -> None:
    """Create a token and print it. It cannot be shown again."""
    with remote.connected() as client:
        secret = client.create_token(name, role, tenant=tenant, cluster=cluster)
    fields = {"name": name, "role": role, "tenant": tenant, "cluster": cluster, "token": secret}
    remote.print_json(fields) if as_json else click.echo(secret)
