"""The options that `simulate` and `plan` share: how a log is read, how it is replayed, and output files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, TypeVar

import click

from vecsched._orders import check_order_exists
from vecsched.cli.scorer_options import scorer_options
from vecsched.cli.start_up import reserve_heap
from vecsched.model.enums import Policy
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.order import parse_order
from vecsched.sim.traces.options import TIME_COLUMNS
from vecsched.sim.traces.readers import read_trace
from vecsched.sim.traces.trace import Trace

_Command = TypeVar("_Command", bound=Callable[..., None])

OUTPUT = click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True)

_REPLAY = (
    click.option("--load", default="1", metavar="FACTOR", help="Have jobs arrive this many times as fast."),
    click.option("--preemptible", is_flag=True, help="Let any job be evicted, whatever the trace says."),
    click.option(
        "--checkpoint",
        metavar="DURATION",
        help="How often a job saves its work, such as 30m. Default: an evicted job starts over.",
    ),
)
_READING = (
    click.option(
        "--format",
        metavar="NAME",
        help="alibaba, csv, jsonl, pbs, sacct, swf or a plugin's. Default: by content.",
    ),
    click.option("--columns", metavar="A,B,C", help="Name the columns of a file that has no header."),
    click.option(
        "--map", multiple=True, metavar="OURS=YOURS", help="Read one of our columns from yours. Repeat it."
    ),
    click.option(
        "--time-unit",
        multiple=True,
        metavar="[COLUMN=]UNIT",
        help="The unit of bare numbers, in every time column or in one: ns, us, ms, s, min, h or d.",
    ),
    click.option("--dates", metavar="ORDER", help="How to read 01/02/2024: day-first or month-first."),
    click.option(
        "--decimal", metavar="MARK", help="How to read 1,234: the decimal mark is a point or a comma."
    ),
)


def replay_options(command: _Command) -> _Command:
    """Give a command `node_scorer`, `cluster_scorer`, `load`, `preemptible` and `checkpoint`."""
    for option in reversed(_REPLAY):
        command = option(command)
    return scorer_options(command)


def reading_options(command: _Command) -> _Command:
    """Give a command the keyword arguments of `read_log`."""
    for option in reversed(_READING):
        command = option(command)
    return command


def check_outputs(as_json: bool, names_by_flag: Mapping[str, str | None]) -> None:
    """Refuse two outputs that would go to one place."""
    given = {flag: name for flag, name in names_by_flag.items() if name is not None}
    for flag, name in given.items():
        if as_json and name == "-":
            raise InvalidInput(
                f"--json and {flag} - both write to standard output.\nGive {flag} a file name."
            )
    for (flag, name), (other_flag, other) in combinations(given.items(), 2):
        if os.path.realpath(name) == os.path.realpath(other):
            raise InvalidInput(f"{flag} and {other_flag} both write to {other}.\nGive each its own file.")


def read_log(path: str, map: Sequence[str], time_unit: Sequence[str], **rest: Any) -> Trace:
    """Read a log, given the arguments that `reading_options` adds."""
    units = {column: unit for unit in time_unit if "=" not in unit for column in TIME_COLUMNS}
    units |= _pairs([each for each in time_unit if "=" in each], "--time-unit", "submit=ms")
    reserve_heap()
    return read_trace(path, map=_pairs(map, "--map", "submit=created"), time_unit=units, **rest)


def _pairs(values: Sequence[str], flag: str, example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in (pair for value in values for pair in re.split(r",(?=\s*\w+=)", value)):
        name, equals, given = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InvalidInput(f"{flag} {quote(pair)} has no equals sign.\nWrite it as {flag} {example}.")
        if pairs.setdefault(name, given) != given:
            raise InvalidInput(f"{flag} gives {quote(name)} twice.\nKeep one.")
    return pairs


def _check_one_name(name: str, flag: str) -> None:
    if len(parts := name.replace(",", " ").split()) > 1 and "," in name:
        repeated = " ".join(f"{flag} {part}" for part in parts)
        raise InvalidInput(f"{flag} takes one name, not {quote(name)}.\nRepeat the option: {repeated}")


def policy_named(name: str) -> Policy:
    _check_one_name(name, "--policy")
    return Policy.parse(name, "--policy")


def order_named(name: str) -> str:
    _check_one_name(name, "--order")
    order = parse_order(name, "--order")
    try:
        check_order_exists(order)
    except InvalidInput as error:
        raise InvalidInput(f"--order: {error}") from None
    return order
