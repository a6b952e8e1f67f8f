"""Opens a trace and hands it to the reader that knows its format. Readers are entry points."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Protocol

from vecsched.model.errors import InvalidInput, nearest, shown
from vecsched.sim.traces.options import options_from
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.trace import Trace

GROUP = "vecsched.traces"
# These take any file that looks like a table or a list of objects, so the others are asked first.
_GENERAL = ("jsonl", "csv")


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
        raise InvalidInput(f"a trace must be the path of a file, not {shown(path)}.")
    options = options_from(columns, map, time_unit, dates, decimal)
    installed = _installed()
    name = None if format is None else str(format).lower()
    if name is not None and name not in installed:
        raise InvalidInput(
            f"format {shown(format)} is not one of: {', '.join(installed)}.{nearest(format, installed)}"
        )
    with open(path, "rb") as file:
        source = Source(os.fspath(path), file, options)
        if not any(line.strip() for line in source.head):
            raise source.error(None, "the file is empty.", "Give a trace that has at least one job.")
        name = name or _recognise(source, installed)
        if name in ("swf", "sacct", "alibaba") and (options.map or options.units):
            raise source.error(
                None,
                f"the {name} format fixes its columns and units.",
                "Leave out --map and --time-unit, or give --format csv if it is some other table.",
            )
        trace = _load(installed[name]).read(source)
    if not len(trace):
        causes = "".join(f" Rows with {cause}: {count:,}." for cause, count in trace.skipped.items())
        raise source.error(None, f"the trace has no job that can run.{causes}", "Give one that has.")
    return trace


def _installed() -> dict[str, list[EntryPoint]]:
    """Return each format's entry points, in the order in which they are asked."""
    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=GROUP):
        found.setdefault(point.name.lower(), []).append(point)
    if not found:
        raise InvalidInput("no reader of traces is registered. Install vecsched again, with pip.")
    return {
        name: found[name] for name in sorted(found, key=lambda name: (name in _GENERAL, name == "csv", name))
    }


def _load(points: list[EntryPoint]) -> Reader:
    point, *others = {point.value: point for point in points}.values()
    if others:
        raise InvalidInput(
            f"format {shown(point.name)} is claimed by both {point.value} and {others[0].value}. "
            "Uninstall one."
        )
    try:
        reader: Reader = point.load()
        _ = reader.recognises, reader.read
    except Exception as error:
        raise InvalidInput(
            f"the reader of format {shown(point.name)}, {point.value}, is broken ({error!r}). "
            "Fix or uninstall it."
        ) from None
    return reader


def _recognise(source: Source, installed: Mapping[str, list[EntryPoint]]) -> str:
    faults = []
    for name, points in installed.items():
        try:
            reader = _load(points)
        except InvalidInput as error:
            faults.append(f"\nAlso, {error}")
            continue
        if reader.recognises(source):
            return name
    number, line = next((number, line) for number, line in enumerate(source.head, 1) if line.strip())
    raise source.error(
        number,
        f"this is not a known kind of trace ({', '.join(installed)}). It begins {shown(line.strip())}.",
        "A table needs the columns id, submit and runtime: name yours with --map submit=NAME, "
        f"or with --columns if it has no header.{''.join(faults)}",
    )
