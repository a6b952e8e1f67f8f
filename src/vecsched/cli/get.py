"""`vecsched get`: what the service holds."""

from __future__ import annotations

import itertools
import json
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Final

import click

from vecsched.cli import listings, remote, settings, usage_report
from vecsched.model.errors import VecschedError, nearest, printable

if TYPE_CHECKING:
    from vecsched.client import Client

# The options that each kind takes, besides `--json`.
_KINDS: Final = {
    "actions": ("queue", "state", "run", "cluster", "worker", "owner", "ended_since", "limit", "watch"),
    "runs": ("queue", "limit", "watch"),
    "environments": ("queue", "limit", "watch"),
    **dict.fromkeys(("queues", "clusters", "workers", "tenants", "tokens"), ("limit", "watch")),
    "usage": ("by", "month", "since", "until", "csv"),
    "audit": ("owner", "since", "until", "limit", "watch"),
}
_IN_A_TABLE: Final = 100
_REDRAW_SECONDS: Final = 0.3


def _complete_kind(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [kind for kind in _KINDS if kind.startswith(typed)]


@click.command("get", short_help="Show actions, runs, queues, workers, usage, the audit log and more.")
@click.argument("kind", metavar="KIND", shell_complete=_complete_kind)
@click.argument("name", required=False)
@click.option("--queue", metavar="NAME", help="Only the actions, runs or environments of this queue.")
@click.option("--state", metavar="STATE", help="Only the actions in this state.")
@click.option("--run", metavar="NAME", help="Only the actions of this run.")
@click.option("--cluster", metavar="NAME", help="Only the actions with an attempt on this cluster.")
@click.option("--worker", metavar="NAME", help="Only the actions with an attempt on this worker.")
@click.option(
    "--ended-since", metavar="TIME", help="Only the actions that ended within this time, such as 1h."
)
@click.option(
    "--owner",
    metavar="NAME",
    help="Only the actions or audit entries of this token, or the actions admitted from CLUSTER/NAMESPACE.",
)
@click.option(
    "--by",
    multiple=True,
    metavar="tenant|queue|owner|model",
    help="Groups usage. Repeatable.  [default: queue]",
)
@click.option("--month", metavar="2026-03", help="The month of usage, in UTC.  [default: this one]")
@click.option("--since", metavar="DATE|TIME", help="Usage or audit entries from a UTC date, or from 7d ago.")
@click.option("--until", metavar="DATE|TIME", help="The same, up to but not including this.")
@click.option("--csv", is_flag=True, help="Print usage as CSV.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="[default: 100 actions or audit entries in a table; else all]",
)
@click.option("--watch", is_flag=True, help="Go on, and print each one again when it changes.")
@remote.json_option
def command(kind: str, name: str | None, as_json: bool, **given: Any) -> None:
    """Show all of a KIND, or the one with a NAME.

    KIND is actions, runs, environments, queues, clusters, workers, tenants, tokens, usage or audit. Actions
    and audit entries come newest first. With audit, NAME picks the entries about things of that name.
    """
    filters = {key: value for key, value in given.items() if value not in (None, (), False)}
    if (kind := _checked(kind, name, filters)) == "usage":
        _usage(as_json, **filters)
        return
    limit, watch = filters.pop("limit", None), filters.pop("watch", False)
    most = limit or (_IN_A_TABLE if kind in ("actions", "audit") and (watch or not as_json) else None)
    if kind == "audit":
        renamed = {"actor": filters.pop("owner", None), "name": name}
        filters, name = filters | {key: value for key, value in renamed.items() if value}, None

    def read() -> list[dict[str, Any]]:
        if name is not None:
            return [client.get(kind, name)]
        page = {} if most is None else {"limit": min(most + 1, 1000)}
        return list(itertools.islice(client.items(kind, **filters, **page), most and most + 1))

    with remote.connected([name] if name and kind == "actions" else ()) as client:
        if watch:
            for items in _changes(client, lambda: read()[:most]):
                if as_json:
                    click.echo("\n".join(map(json.dumps, items)))
                else:
                    listings.print_table(kind, items)
        items = read()
    if as_json:
        remote.print_json(items[0] if name is not None else items[:most])
    elif not items:
        click.echo(
            f"There are no {'such ' if filters else ''}{'audit entries' if kind == 'audit' else kind}."
        )
    else:
        listings.print_table(kind, items[:most])
        if name is not None:
            settings.print_settings(kind, items[0])
            for line in listings.environment_details(items[0]) if kind == "environments" else ():
                click.echo(printable(line))
    if most is not None and len(items) > most:
        click.echo(f"There are more than these {most:,}. Raise --limit.", err=True)


def _checked(kind: str, name: str | None, given: dict[str, Any]) -> str:
    """Return the kind in its usual spelling, having refused the options that it does not take."""
    spellings = {each.removesuffix("s"): each for each in _KINDS}
    if (found := spellings.get(kind.lower().removesuffix("s"))) is None:
        raise click.UsageError(
            f"the kind must be one of: {', '.join(_KINDS)}.{nearest(kind.lower(), _KINDS)}"
        )
    for key in given:
        flag = f"--{key.replace('_', '-')}"
        if key not in _KINDS[found]:
            kinds = ", ".join(each for each, keys in _KINDS.items() if key in keys)
            raise click.UsageError(f"{flag} is for {kinds}, and not for {found}. Leave it out.")
        if name is not None and found != "audit" and key not in ("limit", "watch"):
            raise click.UsageError(f"{flag} narrows a list of {found}. Leave it out, or the name.")
    if name is not None and found == "usage":
        raise click.UsageError(
            "usage has no names. To see each queue's, write: vecsched get usage --by queue"
        )
    return found


def _usage(as_json: bool, csv: bool = False, **question: Any) -> None:
    if csv and as_json:
        raise click.UsageError("--csv and --json contradict each other. Give one.")
    with remote.connected() as client:
        report = client.usage(**question)
    (remote.print_json if as_json else usage_report.print_csv if csv else usage_report.print_table)(report)


def _changes(client: Client, read: Callable[[], list[dict[str, Any]]]) -> Iterator[list[dict[str, Any]]]:
    """Yield the items that differ from the last reading. A burst of events costs one."""
    stirred, errors = threading.Event(), list[VecschedError]()

    def listen() -> None:
        try:
            for _ in client.watch():
                stirred.set()
        except VecschedError as error:
            errors.append(error)
            stirred.set()

    threading.Thread(target=listen, daemon=True).start()
    before: list[dict[str, Any]] = []
    while stirred.wait() and not errors:
        stirred.clear()
        items = read()
        seen = set(map(_essence, before))
        if news := [item for item in items if _essence(item) not in seen]:
            yield news
        before = items
        time.sleep(_REDRAW_SECONDS)
    raise errors[0]


def _essence(item: dict[str, Any]) -> str:
    # An estimate moves with the clock, and so do a cost and a share that counts past use.
    costs = {"cost": None, "attempts": [{**each, "cost": None} for each in item.get("attempts", ())]}
    return json.dumps({**item, **costs, "share": None, "wait": item.get("wait") and item["wait"]["reason"]})
