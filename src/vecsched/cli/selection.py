"""What `cancel`, `hold`, `release` and `rerun` share: the selection of actions, and the report."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import click

from vecsched.cli import remote
from vecsched.cli.listings import Item
from vecsched.model.errors import printable
from vecsched.model.quantities import counted


def options(command: remote.F) -> remote.F:
    """Add the ids, the selectors, `--dry-run` and `--json` to a command."""
    for add in (
        remote.json_option,
        click.option("--dry-run", is_flag=True, help="Change nothing; say what would change."),
        click.option("--state", metavar="STATE", help="The actions in this state."),
        click.option("--owner", metavar="NAME", help="The actions that this token submitted."),
        click.option("--queue", metavar="NAME", help="The actions of this queue."),
        click.option("--run", metavar="NAME", help="The actions of this run."),
        click.argument("ids", metavar="[ID]...", nargs=-1),
    ):
        command = add(command)
    return command


def check(given: dict[str, Any]) -> None:
    has_selectors = any(given[name] is not None for name in ("run", "queue", "owner", "state"))
    if has_selectors == bool(given["ids"]):
        raise click.UsageError("give either ids, or one or more of --run, --queue, --owner and --state.")


def change(
    given: dict[str, Any], as_json: bool, verbs: tuple[str, str], describe: Callable[[Item], str]
) -> None:
    """Change the selected actions. Print a line for each that was named, and a count unless that was one.

    `verbs` are such as ("hold", "Held"), and the first names the client's method.
    """
    check(given)
    with remote.connected(given["ids"]) as client, remote.partial_answers() as missing:
        results = getattr(client, f"{verbs[0]}_many")(**{**given, "ids": given["ids"] or None})
    remote.print_json(results) if as_json else _report(results, given, verbs, describe)
    if missing:
        # The selectors may match actions on the shards that are down, and a script must not think otherwise.
        sys.exit(remote.UNAVAILABLE)


def _report(
    results: list[Item], given: dict[str, Any], verbs: tuple[str, str], describe: Callable[[Item], str]
) -> None:
    verb, did = verbs
    for each in results if given["ids"] else (each for each in results if each.get("problem")):
        would_change = given["dry_run"] and each["changed"]
        click.echo(printable(f"Would {verb} {each['id']}." if would_change else describe(each)))
    if len(given["ids"]) != 1:
        count = counted(sum(each["changed"] for each in results), "action")
        click.echo(f"Would {verb} {count}." if given["dry_run"] else f"{did} {count}.")
