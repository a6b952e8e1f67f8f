"""`vecsched submit`."""

from __future__ import annotations

import shlex
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final

import click

from vecsched.cli import input_warnings, listings, remote, what_to_run
from vecsched.cli.logs import print_log
from vecsched.config import from_plain
from vecsched.model import Conflict, Demand, Retry
from vecsched.model.arrays import parse_array
from vecsched.model.errors import printable, quote
from vecsched.model.not_before import parse_not_before
from vecsched.model.quantities import counted

if TYPE_CHECKING:
    from vecsched.client import Client

# As `timeout` and a shell have them.
_TIMED_OUT: Final = 124
_NO_CODE: Final = 125
_INTERRUPTED: Final = 130


@click.command(
    "submit",
    short_help="Submit a command or a workload.",
    context_settings={"allow_interspersed_args": False},
)
@click.option("--id", metavar="ID", help="Submitting one id twice is harmless.  [default: a random one]")
@click.option("--queue", metavar="NAME", help="[default: that of its environment or its run, or default]")
@click.option(
    "--array",
    metavar="0-99[%10]",
    help="Submit one action for each index, which it gets as VECSCHED_INDEX. %10 runs ten at once.",
)
@click.option("--environment", metavar="NAME", help="The warm environment to run in, with its resources.")
@what_to_run.options
@click.option("--pods", type=click.IntRange(1), metavar="N", help="Copies that start together.  [default: 1]")
@click.option("--spread-by", metavar="LABEL", help="Spread the pods over this label's values.")
@click.option(
    "--spread-limit", type=click.IntRange(1), metavar="N", help="The most pods on each of those values."
)
@click.option("--within", metavar="LABEL", help="Keep the pods on one value of this label.")
@click.option("--retries", type=click.IntRange(0), metavar="N", help="Further attempts after a failure.")
@click.option(
    "--retry-memory",
    type=float,
    metavar="FACTOR",
    help="Retry an out-of-memory kill with so much more memory.",
)
@click.option("--backoff", metavar="TIME", help="Before the first retry; it doubles up to 10m.")
@click.option("--max-runtime", metavar="TIME", help="For each attempt.")
@click.option("--max-queued-time", metavar="TIME", help="For each attempt.")
@click.option("--deadline", metavar="TIME", help="From now, over all attempts.")
@click.option("--priority", type=int, metavar="N", help="Within its queue; higher goes first.  [default: 0]")
@click.option(
    "--expected-runtime", metavar="TIME", help="Your own prediction, in place of its task's history."
)
@click.option("--after", multiple=True, metavar="ID", help="An action that must succeed first. Repeatable.")
@click.option(
    "--not-before", metavar="DATE|DURATION", help="Its earliest start, such as 2031-03-01T18:00 or 90m."
)
@click.option("--hold", is_flag=True, default=None, help="Keep it from starting until `vecsched release`.")
@click.option("--run", metavar="NAME", help="The run it belongs to.")
@click.option("--parent", metavar="ID", help="The action that waits for it.")
@click.option("--task", metavar="NAME", help="Under which its runtime is remembered.")
@click.option(
    "--cluster", "clusters", multiple=True, metavar="NAME", help="Use only such of its queue's clusters."
)
@click.option("--prefer", multiple=True, metavar="NAME", help="A cluster to take first.")
@click.option("--preemptible", is_flag=True, help="It may be evicted, and then waits again.")
@click.option("--wait", is_flag=True, help="Print its log, and exit with its code.")
@click.option("--dry-run", is_flag=True, help="Submit nothing; say whether it would start now.")
@remote.json_option
def command(
    words: tuple[str, ...],
    path: str | None,
    array: str | None,
    wait: bool,
    dry_run: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Submit COMMAND, which a worker runs without a shell, and print the action's id."""
    if wait and dry_run:
        raise click.UsageError("--wait and --dry-run contradict each other. Give one.")
    what_to_run.refuse_late_options(words)
    if given["after"] and 0 < words.count("--") == sys.argv.count("--"):
        raise click.UsageError(
            f"{quote(words[0])} comes before --, and might be an id. Write --after before each id."
        )
    fields = _fields(words, path, given, dry_run)
    indexes = None if array is None else parse_array(array, "--array").indexes
    with remote.connected(fields.get("after", ())) as client:
        if dry_run:
            if indexes is not None and not as_json:
                click.echo(
                    f"The array has {counted(len(indexes), 'action')}. This is about the first of them."
                )
            answer = client.dry_run(**fields)
            # A server of an earlier release does not say which queue it chose.
            if queue := answer.get("queue"):
                input_warnings.about_destination(client, fields, lambda: queue)
            _show_dry_run(answer, fields.get("environment"), as_json)
            return
        if array is not None and indexes is not None:
            sys.exit(_submit_array(client, array, indexes, fields, wait, as_json))
        id = _submit(client, fields)
        if wait:
            sys.exit(_wait(client, id, as_json))
        input_warnings.about_wait(id, (status := client.status(id))["wait"])
        remote.print_json(status) if as_json else click.echo(id)


def _submit_array(
    client: Client, array: str, indexes: list[int], fields: dict[str, Any], wait: bool, as_json: bool
) -> int:
    """Submit an array and print its name. With `wait`, return the highest exit code of its actions."""
    answer = client.submit_array(array, **fields)
    name, known = answer["id"], answer["count"] - answer["created"]
    if known:
        click.echo(f"Note: {counted(known, 'action')} of the array had been submitted already.", err=True)
    first = client.status(f"{name}-{indexes[0]}")
    if "clusters" in fields:
        input_warnings.about_clusters(client.get("queues", first["queue"]), fields["clusters"])
    input_warnings.about_wait(name, first["wait"])
    remote.print_json(answer) if as_json else click.echo(name)
    code = 0
    try:
        for index in indexes if wait else ():
            code = max(code, _exit_code(client.wait(f"{name}-{index}")))
    except KeyboardInterrupt:
        stop = f"vecsched cancel --run {shlex.quote(answer['run'])}"
        click.echo(f"\nvecsched: {name} goes on. To stop it: {stop}", err=True)
        return _INTERRUPTED
    return code


def _submit(client: Client, fields: dict[str, Any]) -> str:
    """Submit one action, and say so if it will not run as the user is likely to expect."""
    from vecsched.client import Client, Forbidden, NotFound, Unavailable

    before = None
    if "id" in fields:
        # This is only for the note below, so it does not wait for a shard that is down.
        with (
            suppress(NotFound, Forbidden, Conflict, Unavailable),
            Client(timeout=0, shard=remote.named_shard()) as impatient,
        ):
            before = impatient.status(fields["id"])
    id = client.submit(**fields)
    if before and "shard" in before:
        # A gateway does not compare ids between shards.
        try:
            client.status(id)
        except Conflict as error:
            raise Conflict(f"{quote(id)} was submitted, but another shard had that id. Now {error}") from None
    # The id of an action that ended long ago is free again, and then this submit made a new action.
    if before and before["ended_at"] and client.status(id)["submitted_at"] == before["submitted_at"]:
        note = f"{id} has already ended ({before['state']}), and was not run again."
        note += f" To run it again: vecsched rerun {shlex.quote(id)}"
        click.echo(f"Note: {printable(note)}", err=True)
    elif "clusters" in fields:
        input_warnings.about_clusters(client.get("queues", client.status(id)["queue"]), fields["clusters"])
    input_warnings.about_destination(client, fields, lambda: client.status(id)["queue"])
    return id


def _fields(words: tuple[str, ...], path: str | None, given: dict[str, Any], dry_run: bool) -> dict[str, Any]:
    if not (words or path or given["image"] or dry_run):
        raise click.UsageError("there is nothing to run. Write: vecsched submit -- echo hello")
    retries, backoff = given.pop("retries"), given.pop("backoff")
    if retries is not None:
        given["retry"] = Retry(retries, backoff=backoff or 0)
    elif backoff is not None:
        raise click.UsageError("--backoff is the wait before a retry. Give --retries too.")
    if given["not_before"] is not None:
        given["not_before"] = parse_not_before(given["not_before"], "--not-before")
    return what_to_run.fields(words, path, given)


def _show_dry_run(answer: dict[str, Any], environment: str | None, as_json: bool) -> None:
    if as_json:
        remote.print_json(answer)
        return
    demand, wait = from_plain(Demand, answer["demand"]), answer["wait"]
    subject = demand if environment is None else printable(f"An action in environment {environment}")
    click.echo(f"{subject} would {'wait' if wait else 'start now'}.")
    for line in listings.waiting(wait) if wait else ():
        click.echo(line)
    if (later := answer.get("wait_if_eligible")) and later["reason"] != wait["reason"]:
        click.echo(f"Even without that it would wait now. {next(listings.waiting(later))}")


def _wait(client: Client, id: str, as_json: bool) -> int:
    try:
        status = client.status(id)
        if status["wait"] and status["wait"]["reason"] != "new":
            click.echo(f"vecsched: {id} waits. {next(listings.waiting(status['wait']))}", err=True)
        if not as_json:
            print_log(client.logs(id, attempt=1, follow=True), status["total"]["pods"] > 1)
        status = client.wait(id)
    except KeyboardInterrupt:
        click.echo(f"\nvecsched: {id} goes on. To stop it: vecsched cancel {id}", err=True)
        return _INTERRUPTED
    if as_json:
        remote.print_json(status)
    return _exit_code(status)


def _exit_code(status: dict[str, Any]) -> int:
    """Return the exit code for an action that has ended, and say why unless it succeeded."""
    if status["state"] == "succeeded":
        return 0
    click.echo(f"vecsched: {printable(listings.ending(status))}", err=True)
    if status["state"] == "timed_out":
        return _TIMED_OUT
    return (status["state"] == "failed" and status["exit_code"]) or _NO_CODE
