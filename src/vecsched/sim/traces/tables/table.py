"""Delimited text as people save it: finds the separator and the header, then yields whole rows."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from vecsched.model.errors import nearest, quote
from vecsched.sim.traces.source import Source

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
    """Return the line that names most of the `known` columns, provided that it names two.

    With `--columns` the file has no header, and the separator is the one that gives that many cells.
    """
    keys = {key_of(name) for name in known}
    if names := source.options.columns:
        return _given_header(source) if len(keys.intersection(map(key_of, names))) > 1 else None
    best, best_score = None, 1
    for number, separator, cells in split_lines(source):
        score = len(keys.intersection(map(key_of, cells))) if len(cells) > 1 else 0
        # A comment that lists the columns is the header only when no plain line does as well.
        replaces_comment = best is not None and best.cells[0].startswith("#") and score == best_score
        if score > best_score or replaces_comment:
            best, best_score = Header(number, separator, tuple(cells)), score
    return best


def split_lines(source: Source) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each of the first lines split at each separator."""
    for number, line in enumerate(source.head[:_TITLE_LINES], 1):
        for separator in _SEPARATORS if len(line) <= _MAX_HEADER_CHARS else ():
            yield (
                number,
                separator,
                _cells(next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])),
            )


def _given_header(source: Source) -> Header:
    names, widest = source.options.columns, (0, 1)
    for number, separator, cells in split_lines(source):
        if len(cells) >= len(names) and not cells[0].startswith("#"):
            if list(map(key_of, cells[: len(names)])) == list(map(key_of, names)):
                return Header(number, separator, names)
            # Only lines without the separator are a title: any other is a row, if a broken one.
            rows = (
                at for at, line in enumerate(source.head) if separator in line and not line.startswith("#")
            )
            return Header(next(rows), separator, names)
        widest = max(widest, (len(cells), -number))
    raise source.error(
        abs(widest[1]),
        f"--columns has {len(names)} names, and this row has {widest[0]} cells.",
        "Name every column, in order; any name will do for one that is not needed.",
    )


class Columns:
    """`positions` maps each known name that a header has to its place. `renamed` is `--map`."""

    def __init__(
        self, source: Source, header: Header, known: Sequence[str], renamed: Mapping[str, str]
    ) -> None:
        self.header, self.width = header, len(header.cells)
        self.positions: dict[str, int] = {}
        keys = [key_of(cell) for cell in header.cells]
        taken = {key_of(theirs) for theirs in renamed.values()}
        for name in known:
            theirs = renamed.get(name, "" if key_of(name) in taken else name)
            places = [place for place, key in enumerate(keys) if theirs and key == key_of(theirs)]
            if len(places) > 1:
                raise source.error(
                    header.line, f"the column {quote(theirs)} appears twice.", "Remove one of them."
                )
            if places:
                self.positions[name] = places[0]
            elif renamed.get(name):
                hint = nearest(theirs, header.cells).strip() or f"It has: {', '.join(header.cells[:30])}."
                raise source.error(
                    header.line, f"--map {name}: the header has no column {quote(theirs)}.", hint
                )
        used = set(self.positions.values())
        self.ignored = [cell for place, cell in enumerate(header.cells) if cell and place not in used]

    def name_of(self, name: str) -> str:
        """Return what the header calls a column that it has."""
        return self.header.cells[self.positions[name]]


class Table(Columns):
    """The rows below a header. `free_text` names a column that may hold the separator without quotes."""

    def __init__(
        self,
        source: Source,
        header: Header,
        known: Sequence[str],
        renamed: Mapping[str, str],
        free_text: str = "",
    ) -> None:
        super().__init__(source, header, known, renamed)
        self._source = source
        self._unquoted = bool(free_text) and header.separator == "|"
        self._free_text = self.positions.get(free_text) if self._unquoted else None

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
        reader = csv.reader(
            below,
            delimiter=self.header.separator,
            skipinitialspace=True,
            strict=True,
            quoting=csv.QUOTE_NONE if self._unquoted else csv.QUOTE_MINIMAL,
        )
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
                if len(row) > width and (at := self._free_text) is not None:
                    end = at + 1 + len(row) - width - (len(self.header.cells) > width)
                    row = [*row[:at], "|".join(row[at:end]), *row[end:]][:width]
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


def key_of(name: str) -> str:
    """Make `Max Runtime`, `max-runtime` and `maxRuntime` one name."""
    return re.sub(r"[\s_#\-\ufeff]", "", name).lower()
