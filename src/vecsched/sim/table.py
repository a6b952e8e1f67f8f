"""Delimited text as people save it: finds the separator and the header, then yields whole rows."""

from __future__ import annotations

import csv
import difflib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import attrs

from vecsched.model.errors import shown
from vecsched.sim.source import Source

_SEPARATORS = ",;\t|"
# The header is looked for this far down, past titles and comments.
_TITLE_LINES = 100
_MAX_HEADER_CHARS = 8192


@attrs.frozen
class Header:
    """Where a table's header is, and what it says."""

    line: int
    separator: str
    cells: tuple[str, ...]


def find_header(source: Source, known: Sequence[str]) -> Header | None:
    """Return the line that names most of the `known` columns, provided that it names two."""
    keys = {_key(name) for name in known}
    best, best_score = None, 1
    for number, line in enumerate(source.head[:_TITLE_LINES], 1):
        if len(line) > _MAX_HEADER_CHARS:
            continue
        for separator in _SEPARATORS:
            cells = _cells(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            score = len(keys.intersection(map(_key, cells)))
            # A comment that lists the columns is the header only when no plain line does as well.
            replaces_comment = best is not None and best.cells[0].startswith("#") and score == best_score
            if score > best_score or replaces_comment:
                best, best_score = Header(number, separator, tuple(cells)), score
    return best


class Table:
    """The rows below a header. `columns` maps each known name that the header has to its position."""

    def __init__(self, source: Source, header: Header, known: Sequence[str]) -> None:
        self._source = source
        self.header = header
        self.columns: dict[str, int] = {}
        self.ignored: list[str] = []
        names = {_key(name): name for name in known}
        for position, cell in enumerate(header.cells):
            name = names.get(_key(cell))
            if name in self.columns:
                raise source.error(
                    header.line, f"the column {shown(name)} appears twice.", "Remove one of them."
                )
            if name is not None:
                self.columns[name] = position
            elif cell:
                self.ignored.append(cell)
        self._refuse_misspelt([name for name in known if name not in self.columns])

    def _refuse_misspelt(self, absent: list[str]) -> None:
        """Passing over `gpus` or `num_gpu` would replay a trace in which no job needs a GPU."""
        for cell in self.ignored:
            words = re.split(r"[^a-z0-9]+", cell.lower())
            near = difflib.get_close_matches(_key(cell), absent, n=1, cutoff=0.65)
            near += [name for name in absent if name in words or f"{name}s" in words]
            if near:
                raise self._source.error(
                    self.header.line,
                    f"unknown column {shown(cell)}. Did you mean {shown(near[0])}?",
                    f"Rename it to {near[0]}, or remove it if it means something else.",
                )

    def sample(self) -> list[list[str]]:
        """Return the first rows, unchecked, to learn from how the file writes its values."""
        rows = []
        for line in self._source.head[self.header.line :]:
            row = _cells(next(csv.reader([line], delimiter=self.header.separator, skipinitialspace=True), []))
            if len(row) >= len(self.header.cells):
                rows.append(row)
        return rows

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line and cells. Empty rows, comments and repeats of the header are no rows."""
        below = itertools.islice(self._source.lines(), self.header.line, None)
        reader = csv.reader(below, delimiter=self.header.separator, skipinitialspace=True, strict=True)
        header = list(self.header.cells)
        while header and not header[-1]:
            header.pop()
        width = len(header)
        line = self.header.line + 1
        try:
            for raw in reader:
                row = _cells(raw)
                if len(row) > width and not any(row[width:]):
                    del row[width:]
                comment = bool(row) and row[0].startswith("#") and (len(row) != width or not any(row[1:]))
                if any(row) and not comment and row != header:
                    if len(row) != width:
                        self._refuse_width(line, len(row), width, last=next(below, None) is None)
                    yield line, row
                line = self.header.line + reader.line_num + 1
        except csv.Error as error:
            raise self._source.error(
                line,
                f"a quoted cell is cut off or not closed properly ({error}).",
                'End the cell with a quote, and write a quote inside it as "".',
            ) from None

    def _refuse_width(self, line: int, found: int, width: int, *, last: bool) -> None:
        if found < width and last:
            raise self._source.error(
                line,
                f"the trace is cut off mid-row, after {found} of {width} cells.",
                "Copy the file again, or remove this last line.",
            )
        separator = repr(self.header.separator)
        raise self._source.error(
            line,
            f"the header has {width} columns, and this row has {found}.",
            f"Keep the {separator} of each empty cell, and put quotes round a cell that contains one.",
        )


def _cells(raw: Iterable[str]) -> list[str]:
    return list(map(str.strip, raw))


def _key(name: str) -> str:
    """Make `Max Runtime`, `max-runtime` and `maxRuntime` one name."""
    return re.sub(r"[\s_#\-\ufeff]", "", name).lower()
