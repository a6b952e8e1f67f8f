"""`vecsched serve`: the service."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from vecsched._local import default_state
from vecsched._log import log_to_stderr
from vecsched.cli.scorer_options import scorer_options
from vecsched.config import load_fleet
from vecsched.model import InvalidInput
from vecsched.model.quantities import parse_duration

_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


@click.command("serve", short_help="Run the service.")
@click.option(
    "--state",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the SQLite file and admin.token.  [default: ~/.local/state/vecsched]",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=7410, show_default=True, help="0 takes a free one."
)
@click.option(
    "--db", metavar="URL", envvar="VECSCHED_DB", show_envvar=True, help="postgresql://user@host/name"
)
@click.option("--fleet", metavar="FILE", help="The clusters, queues and tenants of a new database.")
@click.option("--local-worker", is_flag=True, help="Also run commands on this machine, as cluster local.")
@click.option("--heartbeat", metavar="TIME", default="5s", show_default=True, help="Leases scale with it.")
@click.option(
    "--retention", metavar="TIME", default="30d", show_default=True, help="Of ended actions and logs."
)
@click.option(
    "--tls-cert", metavar="FILE", type=_FILE, help="Serve HTTPS, with this certificate chain (PEM)."
)
@click.option("--tls-key", metavar="FILE", type=_FILE, help="Its key, unless that is in the same file.")
@scorer_options
@click.option("--reset-admin-token", is_flag=True, help="Replace the token named admin, and write it anew.")
def command(state: Path | None, fleet: str | None, heartbeat: str, retention: str, **others: Any) -> None:
    """Keep queues in a database, and hand their actions to workers.

    Servers that share a PostgreSQL database elect a leader; the others stand by.
    """
    from vecsched.service.options import ServerOptions
    from vecsched.service.server import serve

    settings = ServerOptions(
        state=(state or default_state()).expanduser().resolve(),
        fleet=None if fleet is None else load_fleet(fleet),
        heartbeat=parse_duration(heartbeat, "--heartbeat"),
        retention=parse_duration(retention, "--retention"),
        **others,
    )
    if not 0.05 <= settings.heartbeat <= 60:
        raise InvalidInput(f"--heartbeat {heartbeat} is out of range. Give one from 0.05s to 60s.")
    if settings.retention < settings.heartbeat:
        raise InvalidInput(f"--retention {retention} would delete results unread. Give a heartbeat or more.")
    log_to_stderr()
    serve(settings)
