"""What the commands that talk to a server share: the client, exit codes, and how answers are printed."""

from __future__ import annotations

import json
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Final, TypeVar

import click

from vecsched.model import InvalidInput, Rejected, VecschedError
from vecsched.model.errors import printable, quote

if TYPE_CHECKING:
    from vecsched.client import Client

F = TypeVar("F", bound=Callable[..., Any])

# As in sysexits.h.
NOT_FOUND: Final = 66
UNAVAILABLE: Final = 69
TRY_LATER: Final = 75
FORBIDDEN: Final = 77

_SHARD: Final = "vecsched.shard"


def json_option(command: F) -> F:
    return click.option("--json", "as_json", is_flag=True, help="Print the API's JSON.")(command)


def add_shard_option(command: click.Command) -> None:
    """Give a command, or each in a group, the option `--shard`."""
    if isinstance(command, click.Group):
        for each in command.commands.values():
            add_shard_option(each)
    elif not any(parameter.name == "shard" for parameter in command.params):
        click.option(
            "--shard",
            metavar="NAME",
            expose_value=False,
            callback=lambda context, _, name: context.meta.update({_SHARD: name}),
            help="Through a gateway, use only this shard.  [default: VECSCHED_SHARD]",
        )(command)


def named_shard() -> str | None:
    name: str | None = click.get_current_context().meta.get(_SHARD)
    return name


@contextmanager
def partial_answers() -> Iterator[set[str]]:
    """Warn once of each shard that answers lack, and yield the names of those so far."""
    from vecsched.client import PartialAnswer

    missing, usual = set[str](), warnings.showwarning

    def show(message: Warning | str, *arguments: Any, **options: Any) -> None:
        if not isinstance(message, PartialAnswer):
            usual(message, *arguments, **options)
        elif not missing.issuperset(message.shards):
            missing.update(message.shards)
            click.echo(f"Warning: {printable(str(message))}", err=True)

    with warnings.catch_warnings(action="always", category=PartialAnswer):
        warnings.showwarning = show
        yield missing


@contextmanager
def connected(ids: Sequence[str] = ()) -> Iterator[Client]:
    """Yield a client. If one of the actions with these `ids` is unknown, say what else its id names."""
    from vecsched.client import Client, NotFound

    with exit_codes(), partial_answers(), Client(shard=named_shard()) as client:
        try:
            yield client
        except (NotFound, InvalidInput) as error:
            for id in (
                id for id in ids if f"action {quote(id)}" in str(error) and "never submitted" in str(error)
            ):
                if _is_run(client, id):
                    raise type(error)(
                        f"{quote(id)} is an array or a run, and not an action. Name one of the actions that "
                        f"`vecsched get actions --run {shlex.quote(id)}` lists. To cancel, hold, release or "
                        "rerun them all, give --run."
                    ) from None
                if found := _actions_of_object(client, id):
                    raise type(error)(
                        f"{quote(id)} is an object that was admitted in place. "
                        f"Name its action: {', '.join(found)}"
                    ) from None
            raise


def _actions_of_object(client: Client, text: str) -> list[str]:
    """Return the newest actions of the Kubernetes object `NAMESPACE/NAME`, each with its state."""
    namespace, _, name = text.partition("/")
    with suppress(VecschedError):
        candidates = client.items("actions", prefix=f"{namespace}.{name}.") if name else ()
        # The prefix also matches a longer name that has a dot.
        found = [
            each
            for each in candidates
            if each.get("admitted_in_place") and each["workload"].endswith(f" {text}")
        ]
        found.sort(key=lambda each: each["submitted_at"], reverse=True)
        return [f"{each['id']} ({each['state']})" for each in found[:3]]
    return []


def _is_run(client: Client, name: str) -> bool:
    with suppress(VecschedError):
        return bool(client.get("runs", name))
    return False


@contextmanager
def exit_codes() -> Iterator[None]:
    """Turn a refusal into an exit code that a script can act on."""
    from vecsched.client import Forbidden, NotFound, Unavailable

    try:
        yield
    except VecschedError as error:
        click.ClickException(printable(str(error))).show()
        if isinstance(error, Rejected) and error.reason in ("depth", "rate", "tenant_limit"):
            sys.exit(TRY_LATER)
        if isinstance(error, Rejected) and error.reason == "unknown_queue":
            sys.exit(NOT_FOUND)
        codes: dict[type, int] = {NotFound: NOT_FOUND, Unavailable: UNAVAILABLE, Forbidden: FORBIDDEN}
        sys.exit(codes.get(type(error), 1))


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def pairs(values: Iterable[str], flag: str, example: str, *, commas: bool = True) -> dict[str, str]:
    """Read a repeated option of `key=value`, each of which may list several with commas."""
    found = {}
    for value in values:
        for pair in value.split(",") if commas else [value]:
            key, equals, text = pair.partition("=")
            if not (equals and key.strip()):
                raise InvalidInput(f"{flag} {quote(pair)} is not a name and a value. Write {flag} {example}.")
            found[key.strip()] = text.strip() if commas else text
    return found
