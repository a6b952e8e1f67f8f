"""`vecsched get`: what the service holds."""

from __future__ import annotations

import itertools
import json
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Final

import click

from vecsched.cli import listings, remote, settings
from vecsched.model.errors import VecschedError, nearest

if TYPE_CHECKING:
    from vecsched.client import Client

_KINDS: Final = ("queues", "clusters", "workers", "actions", "tenants", "tokens")
_IN_A_TABLE: Final = 100
_REDRAW_SECONDS: Final = 0.3


def _complete_kind(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [kind for kind in _KINDS if kind.startswith(typed)]


@click.command("get", short_help="Show queues, clusters, workers, actions, tenants or tokens.")
@click.argument("kind", metavar="|".join(_KINDS), shell_complete=_complete_kind)
@click.argument("name", required=False)
@click.option("--queue", metavar="NAME", help="Only the actions of this queue.")
@click.option("--state", metavar="STATE", help="Only the actions in this state.")
@click.option("--run", metavar="NAME", help="Only the actions of this run.")
@click.option("--cluster", metavar="NAME", help="Only the actions with an attempt on this cluster.")
@click.option("--worker", metavar="NAME", help="Only the actions with an attempt on this worker.")
@click.option(
    "--ended-since", metavar="TIME", help="Only the actions that ended within this time, such as 1h."
)
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="[default: 100 actions in a table; else all]"
)
@click.option("--watch", is_flag=True, help="Go on, and print each one again when it changes.")
@remote.json_option
def command(
    kind: str, name: str | None, limit: int | None, watch: bool, as_json: bool, **filters: str | None
) -> None:
    """Show all of a kind, or the one with a NAME. Actions come newest first."""
    kind = f"{kind.lower().removesuffix('s')}s"
    if kind not in _KINDS:
        raise click.UsageError(f"the kind must be one of: {', '.join(_KINDS)}.{nearest(kind, _KINDS)}")
    if any(filters.values()) and (kind != "actions" or name):
        flag = next(key for key, value in filters.items() if value).replace("_", "-")
        raise click.UsageError(f"--{flag} narrows a list of actions. Leave it out.")
    most = limit or (_IN_A_TABLE if kind == "actions" and (watch or not as_json) else None)

    def read() -> list[dict[str, Any]]:
        if name is not None:
            return [client.get(kind, name)]
        page = {} if most is None else {"limit": min(most + 1, 1000)}
        return list(itertools.islice(client.items(kind, **filters, **page), most and most + 1))

    with remote.connected() as client:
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
        click.echo(f"There are no {'such ' if any(filters.values()) else ''}{kind}.")
    else:
        listings.print_table(kind, items[:most])
        if name is not None:
            settings.print_settings(kind, items[0])
    if most is not None and len(items) > most:
        click.echo(f"There are more than these {most:,}. Raise --limit.", err=True)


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
    # An estimate moves with the clock, and so does a share that counts past use.
    return json.dumps({**item, "share": None, "wait": item.get("wait") and item["wait"]["reason"]})
