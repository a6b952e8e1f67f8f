"""`vecsched logs`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Final

import click

from vecsched.cli import remote
from vecsched.model import InvalidInput

if TYPE_CHECKING:
    from vecsched.client import Output

_LONGEST_HELD: Final = 2**16


@click.command("logs", short_help="Print what an action wrote.")
@click.argument("id")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="[default: the latest]")
@click.option("-f", "--follow", is_flag=True, help="Go on until the action ends.")
def command(id: str, attempt: int | None, follow: bool) -> None:
    """Print an action's standard output and error. In a gang, each line begins with its pod's number."""
    with remote.connected([id]) as client:
        status = client.status(id)
        if status.get("admitted_in_place"):
            kind, _, path = status["workload"].partition(" ")
            namespace, _, name = path.partition("/")
            # kubectl finds the pods of these kinds itself.
            source = f"{kind.lower()}/{name}" if kind in ("Job", "Pod") else "POD"
            raise InvalidInput(
                f"{status['workload']} was admitted in place, so vecsched has none of its output. "
                f"Read it with: kubectl -n {namespace} logs {source}"
            )
        if attempt is None and (count := len(status["attempts"])) > 1:
            click.echo(f"vecsched: attempt {count}; --attempt shows an earlier one", err=True)
        is_gang = status["total"]["pods"] > 1
        print_log(client.logs(id, attempt=attempt, follow=follow), is_gang)


def print_log(pieces: Iterable[Output], is_gang: bool) -> None:
    attempt, unfinished = None, dict[int, str]()

    def write(text: str) -> None:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()

    def finish_lines() -> None:
        write("".join(f"[{pod}] {text}\n" for pod, text in unfinished.items() if text))
        unfinished.clear()

    for piece in pieces:
        if attempt not in (None, piece.attempt):
            finish_lines()
            click.echo(f"vecsched: attempt {piece.attempt}", err=True)
        attempt = piece.attempt
        if piece.skipped:
            click.echo(f"vecsched: {piece.skipped:,} earlier bytes are no longer kept", err=True)
        if not is_gang:
            write(piece.text)
            continue
        *lines, rest = (unfinished.get(piece.pod, "") + piece.text).split("\n")
        if len(rest) > _LONGEST_HELD:
            lines, rest = [*lines, rest], ""
        unfinished[piece.pod] = rest
        write("".join(f"[{piece.pod}] {line}\n" for line in lines))
    finish_lines()
