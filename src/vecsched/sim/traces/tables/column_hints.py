"""Notices columns that look like ours under other names, and says which `--map` would read them."""

from __future__ import annotations

import difflib
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Final

from vecsched.model.errors import InvalidInput, quote
from vecsched.sim.traces.options import COLUMNS, ORDER_COLUMNS, PLACEMENT_COLUMNS
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.table import Columns, Header, key_of, split_lines

_REQUIRED: Final = ("id", "submit", "runtime")
# A column with a name like one of these, such as `tolerance` or `start_node`, likely means something else.
_NEVER_MISSPELT: Final = (
    *(*PLACEMENT_COLUMNS, *ORDER_COLUMNS),
    *("start", "end", "gpu_model", "total_cpus", "total_memory"),
)
_TOTAL_OF: Final = {"cpu": "total_cpus", "memory": "total_memory", "gpu": "total_gpus"}
_UNIT: Final = r"(?:s|sec|seconds|ms|us|ns|min|minutes|h|hours)?"
_SYNONYMS: Final = {
    "id": r"(?:job)?id|jobname|name",
    "submit": rf"(?:submit(?:ted)?|submission|creat(?:ed|ion)|arrival)(?:time|at|date)?{_UNIT}",
    "runtime": rf"(?:runtime|duration|elapsed){_UNIT}",
    "max_runtime": r".*(?:timelimit|wall(?:clock)?(?:time|limit)).*",
    "pods": r"(?:num|n)?nodes|(?:node|worker)(?:num|count)",
    "total_gpus": r"(?:num|n|total)(?:gpus?|chips)|gpu(?:num|count)",
    "total_cpus": r"(?:num|n|total)(?:cpus?|cores)|cpu(?:num|count)",
    "gpu_model": r"(?:gpu|chip|accelerator)(?:type|spec|model)",
    "start": rf"(?:start(?:ed)?|begin)(?:time|at|date)?{_UNIT}",
    "end": rf"(?:end(?:ed)?|finish(?:ed)?|complet(?:ed|ion))(?:time|at|date)?{_UNIT}",
}


def columns_to_read(cells: Iterable[str], renamed: Mapping[str, str]) -> list[str]:
    """Return our columns, less those that a header with these cells has no use for, unless they are mapped.

    Such a column may hold anything at all, and may be there twice.
    """
    keys = [key_of(cell) for cell in cells]
    taken = set(map(key_of, renamed.values()))
    has_runtime = renamed.get("runtime", "runtime" in keys and "runtime" not in taken)
    optional = ["gpu_model", "total_cpus", "total_memory", *(["start"] if has_runtime else [])]
    unused = {name for name in optional if keys.count(key_of(name)) > 1}
    unused |= {_TOTAL_OF[name] for name in ("cpu", "memory") if renamed.get(name) == ""}
    unused |= {"gpu_model"} if renamed.get("gpu") == "" and "total_gpus" not in renamed else set()
    unused |= {"end"} if has_runtime else set()
    return [name for name in COLUMNS if name in renamed or name not in unused]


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
    """Return the first line that has a submit time, and a runtime or a start and end, under other names."""
    for number, separator, cells in split_lines(source):
        found = set(guesses(cells, ("submit", "runtime", "start", "end")))
        if "submit" in found and not _lacks_runtime(found) and not cells[0].startswith("#"):
            return Header(number, separator, tuple(cells))
    return None


def _lacks_runtime(names: Iterable[str]) -> bool:
    found = set(names)
    return "runtime" not in found and not {"start", "end"} <= found


def check_columns(source: Source, table: Columns) -> None:
    """Refuse a header that lacks a column, or has one that it would mislead to leave out."""
    absent = _absent(source, table)
    guessed = guesses(table.ignored, (name for name in absent if name != "gpu_model"))
    missing = [name for name in _REQUIRED if name not in table.positions]
    if not _lacks_runtime(table.positions):
        missing = [name for name in missing if name != "runtime"]
        guessed.pop("runtime", None)
    if "runtime" not in missing or "runtime" in guessed:
        guessed.pop("end", None)
    absent = [name for name in absent if name not in _NEVER_MISSPELT]
    if "runtime" not in missing:
        absent = [name for name in absent if name != "runtime"]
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
        if "runtime" in missing and _lacks_runtime([*guessed, *table.positions]):
            hint += "\nThe columns start and end together will do for runtime."
        raise source.error(table.header.line, f"the header has no column {' or '.join(missing)}.", hint)
    if "gpu_model" in table.positions and "gpu" in absent:
        raise source.error(
            table.header.line,
            "the header has gpu_model, but no column with the number of GPUs.",
            "Name it with --map gpu=NAME or --map total_gpus=NAME. For jobs without GPUs, give --map gpu=",
        )


def _absent(source: Source, table: Columns) -> list[str]:
    """Return the columns that the header lacks and `--map` says nothing of. A total stands for each pod's."""
    given = {*table.positions, *source.options.map}
    for pair in _TOTAL_OF.items():
        if given.intersection(pair):
            given.update(pair)
    return [name for name in COLUMNS if name not in given]


def notes_on_unused(source: Source, table: Columns) -> list[str]:
    """List the columns that are left out, and say how to read those that would add to a replay."""
    if not table.ignored:
        return []
    unused = [cell for cell in table.ignored if key_of(cell) not in ("start", "gpumodel")]
    wanted = [name for name in ("start", "gpu_model") if name not in source.options.map]
    # In JSON Lines every column has a position, since its key may first appear further down.
    filled = {name for name in wanted if table.positions.get(name, table.width) < table.width}
    guessed = guesses(unused, (name for name in wanted if name not in filled))
    gains = {"start": "To see real waits in the review", "gpu_model": "To keep jobs to their GPU models"}
    return [
        f"Columns not used: {', '.join(map(quote, table.ignored))}.",
        *(f"{gains[name]}, give {as_flags({name: cell})}" for name, cell in guessed.items()),
    ]


def _unknown(source: Source, table: Columns, cell: str, name: str) -> InvalidInput:
    choices = as_flags({name: cell})
    name = "gpu" if name == "total_gpus" else name
    if total := _TOTAL_OF.get(name):
        choices = f"{as_flags({name: cell})} for each pod's, {as_flags({total: cell})} for the job's"
    return source.error(
        table.header.line or None,
        f"unknown column {quote(cell)}. Did you mean {quote(name)}?",
        f"Rename it to {name}, or give {choices}. If it means something else, give --map {name}=",
    )
