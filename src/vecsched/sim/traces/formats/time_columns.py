"""The columns of a table that say when a job really started and ended."""

from __future__ import annotations

from typing import Final

import attrs
import numpy as np

from vecsched.model.errors import InvalidInput, quote
from vecsched.sim.traces.tables.cells import NO_VALUE, Cells
from vecsched.sim.traces.tables.table import Columns
from vecsched.sim.traces.trace import ABSENT, Trace

# With a larger share of cells that cannot be a start, the column is taken to hold something else.
_MOST_ODD_STARTS: Final = 0.1


class StartAndEnd:
    """Reads `start`, which gives a job's real wait, and `end`, which with it stands in for `runtime`.

    A replay needs no real wait, so a start is an error only where a runtime depends on it.
    """

    def __init__(self, table: Columns, cells: Cells) -> None:
        self._cells = cells
        # A row ends with an extra empty cell, which stands for a column that is absent.
        self.start_at, self._end_at = table.positions.get("start", -1), table.positions.get("end", -1)
        self.gives_runtimes = "start" in table.positions and "end" in table.positions
        self._starts = self._odd_starts = 0
        self._first_odd = ""

    def lacking(self, row: list[str], submit_us: int) -> str | None:
        """Return which of its two times a row does not give, if any."""
        for name, place in ("start", self.start_at), ("end", self._end_at):
            if _is_unset(row[place], submit_us):
                return name
        return None

    def runtime_us(self, row: list[str]) -> int:
        """Return the time from a row's start to its end."""
        start, end = row[self.start_at], row[self._end_at]
        start_us, end_us = self._cells.time_us(start, "start"), self._cells.time_us(end, "end")
        if end_us < start_us:
            raise InvalidInput(f"end {quote(end)} is before start {quote(start)}.\nCorrect one of them.")
        return end_us - start_us

    def wait_us(self, line: int, start: str, submit_us: int) -> int:
        """Return the time from a job's submit to its start, or ABSENT if the cell does not give it."""
        if _is_unset(start, submit_us):
            return ABSENT
        self._starts += 1
        try:
            if (wait_us := self._cells.time_us(start, "start") - submit_us) >= 0:
                return wait_us
            cause = f"start {quote(start)} is before the submit time."
        except InvalidInput as error:
            cause = str(error).partition("\n")[0]
        self._odd_starts += 1
        self._first_odd = self._first_odd or f"On line {line}, {cause}"
        return ABSENT

    def checked(self, trace: Trace) -> Trace:
        """Return the trace with a note on any odd starts, and with no real waits if there are many."""
        if self._odd_starts > _MOST_ODD_STARTS * self._starts:
            return attrs.evolve(trace, logged_wait_us=np.full(len(trace), ABSENT, np.int64)).with_note(
                f"Real waits were not taken from the column start. {self._first_odd}"
            )
        if self._odd_starts:
            return trace.with_note(
                f"Jobs whose start gives no real wait: {self._odd_starts:,}. {self._first_odd}"
            )
        return trace


def _is_unset(cell: str, submit_us: int) -> bool:
    """Databases write 0 or -1 for a time that never came."""
    return cell.lower() in NO_VALUE or cell in ("-1", "-1.0") or (cell in ("0", "0.0") and submit_us > 0)
