"""Notices columns that look like ours under other names, and says which `--map` would read them."""

from __future__ import annotations

import difflib
import re
import shlex
from collections.abc import Iterable
from typing import Final

from vecsched.model.errors import InvalidInput, quote
from vecsched.sim.traces.options import COLUMNS, ORDER_COLUMNS, PLACEMENT_COLUMNS
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.table import Columns, Header, key_of, split_lines

_REQUIRED: Final = ("id", "submit", "runtime")
_UNIT: Final = r"(?:s|sec|seconds|ms|us|ns|min|minutes|h|hours)?"
_SYNONYMS: Final = {
    "id": r"(?:job)?id|jobname|name",
    "submit": rf"(?:submit(?:ted)?|submission|creat(?:ed|ion)|arrival)(?:time|at|date)?{_UNIT}",
    "runtime": rf"(?:runtime|duration|elapsed){_UNIT}",
    "max_runtime": r".*(?:timelimit|wall(?:clock)?(?:time|limit)).*",
    "pods": r"(?:num|n)?nodes",
    "total_gpus": r"(?:num|n|total)(?:gpus?|chips)|gpu(?:num|count)",
}


def guesses(cells: Iterable[str], absent: Iterable[str]) -> dict[str, str]:
    """Return the cell that each absent column may be."""
    found = {}
    for name in (name for name in absent if name in _SYNONYMS):
        if cell := next((cell for cell in cells if re.fullmatch(_SYNONYMS[name], key_of(cell))), None):
            found[name] = cell
    return found


def as_flags(renamed: dict[str, str]) -> str:
    return " ".join(f"--map {shlex.quote(f'{ours}={theirs}')}" for ours, theirs in renamed.items())


def foreign_header(source: Source) -> Header | None:
    """Return the first line that has a submit time and a runtime under other names."""
    for number, separator, cells in split_lines(source):
        if len(guesses(cells, ("submit", "runtime"))) == 2 and not cells[0].startswith("#"):
            return Header(number, separator, tuple(cells))
    return None


def check_columns(source: Source, table: Columns) -> None:
    """Refuse a header that lacks a column, or has one that it would mislead to leave out."""
    absent = [name for name in COLUMNS if name not in table.positions and name not in source.options.map]
    # A column such as `tolerance`, `width` or `priority_class` is far likelier to mean something else.
    absent = [name for name in absent if name not in (*PLACEMENT_COLUMNS, *ORDER_COLUMNS)]
    if {"gpu", "total_gpus"} - set(absent):
        absent = [name for name in absent if name not in ("gpu", "total_gpus")]
    guessed = guesses(table.ignored, absent)
    missing = [name for name in _REQUIRED if name not in table.positions]
    # Skipping `gpus` or `num_gpu` would replay a trace in which no job needs a GPU.
    for cell in table.ignored if not (missing and guessed) else ():
        words = re.split(r"[^a-z0-9]+", cell.lower())
        near = [name for name in ("max_runtime", "total_gpus") if guessed.get(name) == cell]
        near += [name for name in absent if name in words or f"{name}s" in words]
        if not source.options.map:
            near += difflib.get_close_matches(key_of(cell), absent, n=1, cutoff=0.65)
        if near:
            raise _unknown(source, table, cell, near[0])
    if missing:
        hint = (
            f"Try: {as_flags(guessed)}"
            if guessed
            else f"Name the column that has it, as in --map {missing[0]}=NAME, or add one."
        )
        raise source.error(table.header.line, f"the header has no column {' or '.join(missing)}.", hint)


def _unknown(source: Source, table: Columns, cell: str, name: str) -> InvalidInput:
    choices = as_flags({name: cell})
    if name in ("gpu", "total_gpus"):
        name, choices = (
            "gpu",
            f"{as_flags({'gpu': cell})} for each pod's, {as_flags({'total_gpus': cell})} for the job's",
        )
    return source.error(
        table.header.line or None,
        f"unknown column {quote(cell)}. Did you mean {quote(name)}?",
        f"Rename it to {name}, or give {choices}. If it means something else, give --map {name}=",
    )
