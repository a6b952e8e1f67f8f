"""What `submit` and `create environment` share: a command and its pod's resources, or a workload's file."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import Any, Final

import click

from vecsched.cli import input_warnings, remote
from vecsched.model import Demand, InvalidInput, PodSet, Resources
from vecsched.model.errors import printable
from vecsched.model.quantities import parse_bytes
from vecsched.model.taints import parse_tolerations

_OF_A_POD: Final = (
    *("pods", "cpu", "memory", "disk", "gpu", "custom"),
    *("selector", "tolerates", "spread_by", "spread_limit", "within"),
)
_OPTIONS: Final = (
    click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED),
    click.option(
        "-f",
        "--file",
        "path",
        metavar="FILE",
        help="A manifest or a task template, in place of a command. - is standard input.",
    ),
    click.option("--cpu", metavar="N", help="For each pod."),
    click.option("--memory", metavar="SIZE", help="For each pod, such as 16Gi."),
    click.option("--disk", metavar="SIZE", help="For each pod."),
    click.option("--gpu", metavar="[MODEL:]N", help="For each pod."),
    click.option("--custom", multiple=True, metavar="NAME=N", help="A custom resource, for each pod."),
    click.option("--selector", multiple=True, metavar="KEY=VALUE", help="A label that the nodes must carry."),
    click.option(
        "--tolerate",
        "tolerates",
        multiple=True,
        metavar="KEY[=VALUE]",
        help="A taint that the nodes may have.",
    ),
    click.option("--image", help="A container image, for Kubernetes or a worker with a container runtime."),
    click.option("--shm", metavar="SIZE", help="The size of the container's /dev/shm, such as 8Gi."),
    click.option(
        "--env", multiple=True, metavar="NAME=VALUE", help="A variable of the command's environment."
    ),
    click.option("--cwd", metavar="DIR", help="Where the command runs.  [default: where the worker does]"),
)


def options(command: remote.F) -> remote.F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def refuse_late_options(words: tuple[str, ...]) -> None:
    own = {flag for each in click.get_current_context().command.params for flag in each.opts if "--" in flag}
    if "--" not in sys.argv and (late := own.intersection(words)):
        raise click.UsageError(
            f"{min(late)} comes after the command, and might be its own. Write the options, then --, then it."
        )


def fields(words: tuple[str, ...], path: str | None, given: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were given, with those of `options` as the fields of a request."""
    given = {key: value for key, value in given.items() if value not in (None, ())}
    pod: dict[str, Any] = {key: given.pop(key) for key in _OF_A_POD if key in given}
    if "env" in given:
        given["env"] = remote.pairs(given["env"], "--env", "NAME=value", commas=False)
    if "shm" in given:
        input_warnings.about_memory(Resources(memory=parse_bytes(given["shm"], "--shm")), "--shm")
    if path is None:
        return {**given, "demand": _demand(pod), "command": list(words) or None}
    if words or pod:
        raise click.UsageError("a workload has its own command and resources. Leave those out, or -f.")
    return {**given, "workload": _workload(path, given.get("preemptible", True), "environment" in given)}


def _demand(pod: dict[str, Any]) -> Demand:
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
    return Demand(pods)


def _workload(path: str, preemptible: bool, in_environment: bool) -> list[Any]:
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
        workload, *others = workloads_among(documents, path, in_environment=in_environment)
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
