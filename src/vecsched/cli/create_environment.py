"""`vecsched create environment`."""

from __future__ import annotations

import re
import shlex
import sys
from typing import Any

import click

from vecsched.cli import input_warnings, remote, what_to_run
from vecsched.model.errors import printable, quote


@click.command("environment", short_help="Create a warm environment.")
@click.argument("name")
@click.option("--queue", metavar="NAME", help="Only its actions run in the environment.  [default: default]")
@click.option("--replicas", metavar="N|MIN-MAX", help="On each cluster, while it is in use.  [default: 1]")
@click.option(
    "--concurrency", type=click.IntRange(1), metavar="N", help="Actions in a replica at once.  [default: 1]"
)
@click.option("--idle-ttl", metavar="TIME", help="How long an idle replica is kept.  [default: 5m]")
@click.option(
    "--shrink/--no-shrink",
    default=None,
    help="Give up idle replicas above the minimum while others work.  [default: shrink]",
)
@what_to_run.options
@remote.json_option
def command(name: str, words: tuple[str, ...], path: str | None, as_json: bool, **given: Any) -> None:
    """Create a pool of replicas that stay up between the actions that run in them.

    A replica is one pod with the resources given here, and a working folder. It also runs COMMAND, if there
    is one, such as a server that loads a model. Replicas start with the environment's first action.
    """
    if words and "--" not in sys.argv:
        raise click.UsageError(
            f"{quote(words[0])} follows the name. If it is the command, write -- before it."
        )
    if given["replicas"] is not None:
        given["replicas"] = _replicas(given["replicas"])
    with remote.connected() as client:
        fields = what_to_run.fields(words, path, given)
        created = client.create_environment(name, **fields)
        input_warnings.about_destination(client, fields, lambda: created["queue"])
        input_warnings.about_wait(f"an action in {name}", client.dry_run(environment=name)["wait"])
    if as_json:
        remote.print_json(created)
    else:
        hint = f"To use it: vecsched submit --environment {shlex.quote(name)} -- COMMAND"
        click.echo(printable(f"Created environment {name} in queue {created['queue']}. {hint}"))


def _replicas(text: str) -> tuple[int, int]:
    if (match := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", "".join(text.split()))) is None:
        raise click.UsageError(f"--replicas {quote(text)} is not a count or a range. Write 4, or 1-4.")
    return int(match[1]), int(match[2] or match[1])
