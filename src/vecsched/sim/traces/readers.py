"""Opens a trace and hands it to the reader that knows its format. Readers are entry points."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Protocol

from vecsched._plugins import OWN_PACKAGE, TRACES, Plugins, unknown_plugin
from vecsched.model.errors import InvalidInput, quote
from vecsched.sim.traces.options import options_from
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.trace import Trace

# These take any file that looks like a table or a list of objects, so the others are asked first.
_GENERAL = ("jsonl", "csv")
# These take `--map queue=`, and read `Source.text` where a line may be longer than the limit.
_BATCH_SYSTEMS = ("pbs", "sacct")


class Reader(Protocol):
    """One trace format. `recognises` may look at `source.head` only."""

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Trace: ...


def read_trace(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    columns: Iterable[str] | None = None,
    map: Mapping[str, str] | None = None,
    time_unit: str | Mapping[str, str] | None = None,
    dates: str | None = None,
    decimal: str | None = None,
) -> Trace:
    """Read a job log, gzipped or not. The keywords are the options of `vecsched simulate`."""
    if not isinstance(path, (str, os.PathLike)):
        raise InvalidInput(f"a trace must be the path of a file, not {quote(path)}.")
    options = options_from(columns, map, time_unit, dates, decimal)
    installed = Plugins(TRACES)
    formats = _formats(installed)
    name = None if format is None else str(format).lower()
    if name is not None and name not in installed:
        raise unknown_plugin("format", format, formats)
    with open(path, "rb") as file:
        source = Source(os.fspath(path), file, options)
        if not source.text or source.text.isspace():
            raise source.error(None, "the file is empty.", "Give a trace that has at least one job.")
        name = name or _recognise(source, installed)
        loaded = installed.load(name)
        reader: Reader = loaded.plugin
        if loaded.package == OWN_PACKAGE and name not in _GENERAL:
            _refuse_renaming(source, name)
        trace = reader.read(source)
    if not len(trace):
        causes = "".join(f" Rows with {cause}: {count:,}." for cause, count in trace.skipped.items())
        raise source.error(None, f"the trace has no job that can run.{causes}", "Give one that has.")
    return trace


def _refuse_renaming(source: Source, name: str) -> None:
    free = {"queue"} if name in _BATCH_SYSTEMS else set()
    if source.options.map.keys() - free or source.options.units:
        raise source.error(
            None,
            f"the {name} format fixes its columns and units{', except for the queue' if free else ''}.",
            "Leave out --map and --time-unit, or give --format csv if it is some other table.",
        )


def _formats(installed: Plugins) -> list[str]:
    """Return the names of the formats, in the order in which their readers are asked about a file."""
    if not (names := installed.names()):
        raise InvalidInput("no reader of traces is registered. Install vecsched again, with pip.")
    return [name for name in names if name not in _GENERAL] + [name for name in _GENERAL if name in installed]


def _recognise(source: Source, installed: Plugins) -> str:
    """Return the first format whose reader recognises the file. A broken reader is mentioned if none does."""
    formats, faults = _formats(installed), []
    try:
        head = source.head
    except InvalidInput:
        # A line is longer than the limit, which only some formats allow.
        for name in _BATCH_SYSTEMS:
            if name in installed and installed.load(name).plugin.recognises(source):
                return name
        raise
    for name in formats:
        try:
            reader: Reader = installed.load(name).plugin
        except InvalidInput as error:
            faults.append(f"\nAlso, {error}")
            continue
        if reader.recognises(source):
            return name
    number, line = next(((number, line) for number, line in enumerate(head, 1) if line.strip()), (1, ""))
    raise source.error(
        number,
        f"this is not a known kind of trace ({', '.join(formats)}). It begins {quote(line.strip())}.",
        "A table needs the columns id, submit and runtime: name yours with --map submit=NAME, "
        f"or with --columns if it has no header.{''.join(faults)}",
    )
