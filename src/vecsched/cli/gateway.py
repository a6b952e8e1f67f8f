"""`vecsched gateway`: several shards behind one address."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from vecsched._log import log_to_stderr

_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


@click.command("gateway", short_help="Put several shards behind one address.")
@click.option(
    "--shard",
    "shards",
    required=True,
    multiple=True,
    metavar="NAME=URL[,URL]",
    help="A shard, with the URLs of its leader and its standbys. Repeatable.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=7400, show_default=True, help="0 takes a free one."
)
@click.option(
    "--tls-cert", metavar="FILE", type=_FILE, help="Serve HTTPS, with this certificate chain (PEM)."
)
@click.option("--tls-key", metavar="FILE", type=_FILE, help="Its key, unless that is in the same file.")
def command(shards: tuple[str, ...], **others: Any) -> None:
    """Serve clients, workers and the console as a server does, by passing their requests on to shards.

    A gateway holds no state and no token, so any number can run. VECSCHED_CA names the authority of the
    shards' certificates.
    """
    from vecsched.service.gateway.options import GatewayOptions, parse_shards
    from vecsched.service.gateway.process import serve

    options = GatewayOptions(shards=parse_shards(shards), ca=os.environ.get("VECSCHED_CA") or None, **others)
    log_to_stderr()
    serve(options)
