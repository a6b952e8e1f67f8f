"""`vecsched submit`."""

from __future__ import annotations

import shlex
import sys
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING, Any, Final

import click

from vecsched.cli import input_warnings, listings, remote
from vecsched.cli.logs import print_log
from vecsched.config import from_plain
from vecsched.model import Demand, InvalidInput, PodSet, Resources, Retry
from vecsched.model.errors import printable, quote
from vecsched.model.not_before import parse_not_before
from vecsched.model.taints import parse_tolerations

if TYPE_CHECKING:
    from vecsched.client import Client

# As `timeout` and a shell have them.
_TIMED_OUT: Final = 124
_NO_CODE: Final = 125
_INTERRUPTED: Final = 130
_OF_A_POD: Final = (
    *("pods", "cpu", "memory", "disk", "gpu", "custom"),
    *("selector", "tolerates", "spread_by", "spread_limit", "within"),
)


@click.command(
    "submit",
    short_help="Submit a command or a workload.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "-f",
    "--file",
    "path",
    metavar="FILE",
    help="A manifest or a task template, in place of a command. - is standard input.",
)
@click.option("--id", metavar="ID", help="Submitting one id twice is harmless.  [default: a random one]")
@click.option("--queue", metavar="NAME", help="[default: default]")
@click.option("--pods", type=click.IntRange(1), metavar="N", help="Copies that start together.  [default: 1]")
@click.option("--cpu", metavar="N", help="For each pod.")
@click.option("--memory", metavar="SIZE", help="For each pod, such as 16Gi.")
@click.option("--disk", metavar="SIZE", help="For each pod.")
@click.option("--gpu", metavar="[MODEL:]N", help="For each pod.")
@click.option("--custom", multiple=True, metavar="NAME=N", help="A custom resource, for each pod.")
@click.option("--selector", multiple=True, metavar="KEY=VALUE", help="A label that the nodes must carry.")
@click.option(
    "--tolerate", "tolerates", multiple=True, metavar="KEY[=VALUE]", help="A taint that the nodes may have."
)
@click.option("--spread-by", metavar="LABEL", help="Spread the pods over this label's values.")
@click.option(
    "--spread-limit", type=click.IntRange(1), metavar="N", help="The most pods on each of those values."
)
@click.option("--within", metavar="LABEL", help="Keep the pods on one value of this label.")
@click.option("--image", help="A container image, for Kubernetes or a worker with a container runtime.")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="A variable of the command's environment.")
@click.option("--cwd", metavar="DIR", help="Where the command runs.  [default: where the worker does]")
@click.option("--retries", type=click.IntRange(0), metavar="N", help="Further attempts after a failure.")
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
    words: tuple[str, ...], path: str | None, wait: bool, dry_run: bool, as_json: bool, **given: Any
) -> None:
    """Submit COMMAND, which a worker runs without a shell, and print the action's id."""
    if wait and dry_run:
        raise click.UsageError("--wait and --dry-run contradict each other. Give one.")
    own = {flag for each in click.get_current_context().command.params for flag in each.opts if "--" in flag}
    if "--" not in sys.argv and (late := own.intersection(words)):
        raise click.UsageError(
            f"{min(late)} comes after the command, and might be its own. Write the options, then --, then it."
        )
    if given["after"] and 0 < words.count("--") == sys.argv.count("--"):
        raise click.UsageError(
            f"{quote(words[0])} comes before --, and might be an id. Write --after before each id."
        )
    given = {key: value for key, value in given.items() if value not in (None, ())}
    fields = _fields(words, path, given, dry_run)
    with remote.connected() as client:
        if dry_run:
            _show_dry_run(client.dry_run(**fields), as_json)
            return
        id = _submit(client, fields)
        if wait:
            sys.exit(_wait(client, id, as_json))
        remote.print_json(client.status(id)) if as_json else click.echo(id)


def _submit(client: Client, fields: dict[str, Any]) -> str:
    """Submit one action, and say so if it will not run as the user is likely to expect."""
    from vecsched.client import Forbidden, NotFound

    before = None
    if "id" in fields:
        with suppress(NotFound, Forbidden):
            before = client.status(fields["id"])
    id = client.submit(**fields)
    # The id of an action that ended long ago is free again, and then this submit made a new action.
    if before and before["ended_at"] and client.status(id)["submitted_at"] == before["submitted_at"]:
        note = f"{id} has already ended ({before['state']}), and was not run again."
        note += f" To run it again: vecsched rerun {shlex.quote(id)}"
        click.echo(f"Note: {printable(note)}", err=True)
    elif "clusters" in fields:
        input_warnings.about_clusters(
            client.get("queues", fields.get("queue", "default")), fields["clusters"]
        )
    return id


def _fields(words: tuple[str, ...], path: str | None, given: dict[str, Any], dry_run: bool) -> dict[str, Any]:
    pod = {key: given.pop(key) for key in _OF_A_POD if key in given}
    if "retries" in given:
        given["retry"] = Retry(given.pop("retries"), backoff=given.pop("backoff", 0))
    elif "backoff" in given:
        raise click.UsageError("--backoff is the wait before a retry. Give --retries too.")
    if "not_before" in given:
        given["not_before"] = parse_not_before(given["not_before"], "--not-before")
    if "env" in given:
        given["env"] = remote.pairs(given["env"], "--env", "NAME=value", commas=False)
    if path is not None:
        if words or pod:
            raise click.UsageError("a workload has its own command and resources. Leave those out, or -f.")
        return {**given, "workload": _workload(path, given.get("preemptible", False))}
    if not words and "image" not in given and not dry_run:
        raise click.UsageError("there is nothing to run. Write: vecsched submit -- echo hello")
    if "spread_limit" in pod and "spread_by" not in pod:
        raise click.UsageError("--spread-limit is for the values of a label. Give --spread-by too.")
    for flag, label in ("--within", pod.get("within", "")), ("--spread-by", pod.get("spread_by", "")):
        if "=" in label:
            raise click.UsageError(
                f"{flag} takes a label's key, such as rack. To ask for one value, give --selector KEY=VALUE."
            )
    custom = remote.pairs(pod.get("custom", ()), "--custom", "licenses=2")
    pods = PodSet(
        pod.get("pods", 1),
        Resources(pod.get("cpu"), pod.get("memory"), pod.get("disk"), pod.get("gpu"), custom),
        selector=remote.pairs(pod.get("selector", ()), "--selector", "rack=a"),
        spread_by=pod.get("spread_by"),
        within=pod.get("within"),
        spread_limit=pod.get("spread_limit"),
        tolerates=parse_tolerations(pod.get("tolerates"), "--tolerate"),
    )
    input_warnings.about_memory(pods.resources, "--memory")
    return {**given, "demand": Demand(pods), "command": list(words) or None}


def _workload(path: str, preemptible: bool) -> list[Any]:
    """Return a file's documents, having read them here, where an error can name its line."""
    from vecsched._text import STANDARD_INPUT, read_standard_input, read_text
    from vecsched._yaml import MAX_FILE_BYTES, parse_documents
    from vecsched.demand._files import workloads_among
    from vecsched.demand._scripts import script_key

    if path == "-":
        path, text = STANDARD_INPUT, read_standard_input(MAX_FILE_BYTES)
    else:
        text = read_text(path, MAX_FILE_BYTES)
    if script_key(text):
        raise InvalidInput(
            f"{path}: a script can be counted, but -f runs only manifests and task templates. "
            "See its needs with `vecsched demand`, "
            "then submit a command with --pods, --cpu, --memory and --gpu."
        )
    documents = parse_documents(text, path)
    with redirect_stdout(sys.stderr):
        workload, *others = workloads_among(documents, path)
    if others:
        raise InvalidInput(
            f"{path}: the file has {len(others) + 1:,} workloads. Give each a file of its own."
        )
    for note in workload.notes:
        click.echo(f"Note: {printable(note)}", err=True)
    if workload.interruptible and not preemptible:
        click.echo("Note: The workload is interruptible. To let it be evicted, add --preemptible.", err=True)
    data = [document.data for document in documents]
    input_warnings.about_workload(data, path)
    return data


def _show_dry_run(answer: dict[str, Any], as_json: bool) -> None:
    if as_json:
        remote.print_json(answer)
        return
    demand, wait = from_plain(Demand, answer["demand"]), answer["wait"]
    click.echo(f"{demand} would {'wait' if wait else 'start now'}.")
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
    if status["state"] == "succeeded":
        return 0
    click.echo(f"vecsched: {printable(listings.ending(status))}", err=True)
    if status["state"] == "timed_out":
        return _TIMED_OUT
    return (status["state"] == "failed" and status["exit_code"]) or _NO_CODE
