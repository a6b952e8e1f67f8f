"""The columns of a table that bear on a job's place in its queue."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from operator import itemgetter

from vecsched.model.errors import InvalidInput, quote
from vecsched.model.quantities import parse_count
from vecsched.sim.traces.options import ORDER_COLUMNS, Options
from vecsched.sim.traces.ordering import Ordering
from vecsched.sim.traces.tables.cells import Cells
from vecsched.sim.traces.tables.table import Columns
from vecsched.sim.traces.trace import MAX_PRIORITY, US_PER_SECOND, TraceBuilder

_SEPARATORS = re.compile(r"""[\s,;|\[\]'"]+""")
_UNIX_TIMES_FROM_US = 10**9 * US_PER_SECOND  # the year 2001


def ignore_columns_of_words(table: Columns, sample: list[list[str]], options: Options) -> None:
    """Leave out a priority or a deadline that is only ever a word, such as `normal` or `Unknown`."""
    for name in ("priority", "deadline"):
        if (place := table.positions.get(name)) is None or name in options.map:
            continue
        values = [row[place] for row in sample if row[place] and row[place] != table.header.cells[place]]
        # A duration such as PT2H also begins with a letter, and a priority such as P1 has a digit.
        if values and all((value[0] if name == "priority" else value).isalpha() for value in values):
            table.ignored.append(table.header.cells[table.positions.pop(name)])


class OrderColumns:
    """Reads the cells of `ORDER_COLUMNS`. Call `read` for each job, and then `finish`."""

    def __init__(self, builder: TraceBuilder, table: Columns, cells: Cells) -> None:
        self._builder, self._cells = builder, cells
        self._pick = itemgetter(*(table.positions.get(name, -1) for name in ORDER_COLUMNS))
        self._jobs: list[tuple[str, Ordering, str]] = []
        self._with_unix_deadline: list[str] = []
        self.are_present = any(name in table.positions for name in ORDER_COLUMNS)

    def read(self, id: str, submit_us: int, row: list[str]) -> None:
        """Read a row that ends with an extra empty cell, which stands for any column that is absent."""
        if not any(picked := self._pick(row)):
            return
        priority, expected, deadline, after = picked
        cells, column = self._cells, "priority"
        try:
            number = parse_count(
                cells.number(priority or "0", column), column, MAX_PRIORITY, -MAX_PRIORITY - 1
            )
            column = "expected_runtime"
            expected_seconds = cells.duration_us(expected, column) / US_PER_SECOND if expected else None
            column = "deadline"
            deadline_seconds = (
                cells.since_us(deadline, column, submit_us) / US_PER_SECOND if deadline else None
            )
        except InvalidInput as error:
            raise InvalidInput(f"{error}\nTo do without the column, give --map {column}=") from None
        if (
            deadline_seconds is not None
            and deadline_seconds * US_PER_SECOND >= submit_us >= _UNIX_TIMES_FROM_US
        ):
            self._with_unix_deadline.append(id)
        self._jobs.append((id, Ordering(number, expected_seconds, deadline_seconds), after))

    def finish(self) -> None:
        """Give the builder what was read. Only now are all ids known, which `after` needs."""
        for id, ordering, after in self._jobs:
            self._builder.set_ordering(
                id, ordering._replace(after=self._ids_in(after)) if after else ordering
            )
        if any(ordering.priority for _, ordering, _ in self._jobs):
            self._builder.notes.append(
                "Within a queue, jobs of higher priority go first. To do without, give --map priority="
            )
        if late := self._with_unix_deadline:
            self._builder.notes.append(
                f"A deadline counts from the submit, but some look like Unix times; jobs that have one: "
                f"{len(late):,}, the first {quote(late[0])}. Write durations, or dates in both columns."
            )
        if zero := [id for id, ordering, _ in self._jobs if ordering.deadline == 0]:
            self._builder.notes.append(
                f"A deadline of 0 ends a job as it is submitted; jobs that have it: {len(zero):,}, "
                f"the first {quote(zero[0])}. For no deadline, leave the cell empty."
            )

    def _ids_in(self, cell: str) -> tuple[str, ...]:
        """Read one id, a JSON list of them, or several with separators between."""
        if cell in self._builder:
            return (cell,)
        names = list(filter(None, _SEPARATORS.split(cell)))
        if cell.startswith("["):
            with suppress(ValueError, RecursionError):
                names = [str(each) for each in json.loads(cell, parse_int=str, parse_float=str)]
        return tuple(map(self._spelled_as_id, names))

    def _spelled_as_id(self, name: str) -> str:
        """pandas writes the id 12 as 12.0 in a column that has empty cells, which either column may have."""
        whole = name.removesuffix(".0")
        spellings = (name, whole, f"{whole}.0") if whole.isdecimal() else ()
        return next((each for each in spellings if each in self._builder), name)
