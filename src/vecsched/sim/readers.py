"""Opens a trace and hands it to the reader that knows its format."""

from __future__ import annotations

import os
from typing import Protocol

from vecsched.model.errors import InvalidInput, nearest, shown
from vecsched.sim import own_csv, swf
from vecsched.sim.source import Source
from vecsched.sim.trace import Trace


class Reader(Protocol):
    """One trace format. `recognises` may look at `source.head` only."""

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Trace: ...


READERS: dict[str, Reader] = {"csv": own_csv, "swf": swf}


def read_trace(path: str | os.PathLike[str], *, format: str | None = None) -> Trace:
    """Read a job log, gzipped or not. `format` is "csv" or "swf"; left out, the content decides."""
    if not isinstance(path, (str, os.PathLike)):
        raise InvalidInput(f"a trace must be the path of a file, not {shown(path)}.")
    reader = None if format is None else READERS.get(str(format).lower())
    if format is not None and reader is None:
        raise InvalidInput(
            f"format {shown(format)} is not one of: {', '.join(READERS)}.{nearest(format, READERS)}"
        )
    with open(path, "rb") as file:
        source = Source(os.fspath(path), file)
        if not any(map(str.strip, source.head)):
            raise source.error(None, "the file is empty.", "Give a trace that has at least one job.")
        trace = (reader or _recognise(source)).read(source)
    if not len(trace):
        causes = "".join(f" Rows with {cause}: {count:,}." for cause, count in trace.skipped.items())
        raise source.error(None, f"the trace has no job that can run.{causes}", "Give one that has.")
    return trace


def _recognise(source: Source) -> Reader:
    for reader in READERS.values():
        if reader.recognises(source):
            return reader
    number, line = next((number, line) for number, line in enumerate(source.head, 1) if line.strip())
    raise source.error(
        number,
        f"this is not a known kind of trace. It begins {shown(line.strip())}.",
        "Give an SWF log, or a CSV file whose header has id, submit and runtime.",
    )
