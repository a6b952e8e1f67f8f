"""The project's own trace format: a table with a job on each row, and resources for each pod."""

from __future__ import annotations

from collections.abc import Iterable
from operator import itemgetter

import attrs

from vecsched.model.errors import InvalidInput, quote
from vecsched.sim.traces.formats.demand_columns import DemandColumns
from vecsched.sim.traces.formats.order_columns import OrderColumns, ignore_columns_of_words
from vecsched.sim.traces.formats.time_columns import StartAndEnd
from vecsched.sim.traces.options import COLUMNS, JOB_COLUMNS, TIME_COLUMNS, UNITS, Options
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.cells import Cells, are_day_numbers, is_compact_date, parse_flag
from vecsched.sim.traces.tables.column_hints import (
    check_columns,
    columns_to_read,
    foreign_header,
    notes_on_unused,
)
from vecsched.sim.traces.tables.named_units import time_unit_in
from vecsched.sim.traces.tables.summary_rows import Runtimes, has_summary_label
from vecsched.sim.traces.tables.table import Columns, Header, Table, find_header
from vecsched.sim.traces.trace import ABSENT, US_PER_SECOND, Trace, TraceBuilder

_NUMERIC = (*TIME_COLUMNS, "pods", "cpu", "memory", "gpu", "total_gpus", "total_cpus", "total_memory")
_NOT_A_TOTAL = "is labelled like a total, but its runtime is not the sum of those above"
_NO_LIMIT = frozenset({"unlimited", "partition_limit", "infinite", "infinity", "inf", "none"})


def recognises(source: Source) -> bool:
    """Look for a header that names two of the columns, or that seems to under other names."""
    return _header(source) is not None


def _header(source: Source) -> Header | None:
    return find_header(source, [*COLUMNS, *filter(None, source.options.map.values())]) or foreign_header(
        source
    )


def read(source: Source) -> Trace:
    """Read the table. A row with no submit time or no runtime is counted and skipped."""
    if (header := _header(source)) is None:
        raise source.error(
            1, "the table has no header.", "Name its columns, as in --columns id,submit,runtime."
        )
    table = Table(source, header, columns_to_read(header.cells, source.options.map), source.options.map)
    check_columns(source, table)
    trace = read_rows(source, table, table.sample(), table.rows(), source.options)
    if source.ends_mid_line:
        return trace.with_note("The last row has no line break: if the file was cut, its last cell is short.")
    return trace


def read_rows(
    source: Source,
    table: Columns,
    sample: list[list[str]],
    rows: Iterable[tuple[int, list[str]]],
    options: Options,
) -> Trace:
    """Read rows whose columns have been checked, wherever they come from. `sample` is the first few."""
    builder = TraceBuilder(source.name)
    ignore_columns_of_words(table, sample, options)
    builder.notes += notes_on_unused(source, table)
    options = attrs.evolve(options, units=_units(table, options, builder))
    cells = _cells(table, sample, options)
    jobs = _Jobs(builder, table, cells)
    order_columns, id_at = OrderColumns(builder, table, cells), table.positions["id"]
    submit_at, all_dates = table.positions["submit"], "submit" not in options.units
    first_date: tuple[int, str] | None = None
    for line, row in rows:
        # A column that the file lacks reads from this empty cell.
        row.append("")
        try:
            if jobs.is_summary(line, row):
                continue
            submit_us = jobs.add(line, row)
            if order_columns.are_present and submit_us is not None:
                order_columns.read(row[id_at], submit_us, row)
        except InvalidInput as error:
            raise source.error(line, str(error), "") from None
        if all_dates and (submit := row[submit_at]):
            all_dates = is_compact_date(submit)
            first_date = first_date or (line, submit)
    if all_dates and first_date:
        raise _compact_dates(source, *first_date)
    if "submit" not in options.units and are_day_numbers([row[submit_at] for row in sample]):
        raise source.error(
            None,
            "submit could be seconds, or a spreadsheet's day numbers.",
            "Give --time-unit submit=s or --time-unit submit=d.",
        )
    order_columns.finish()
    return _note_zero_limits(jobs.start_and_end.checked(builder.build()))


def _cells(table: Columns, sample: list[list[str]], options: Options) -> Cells:
    """Learn how the file writes numbers and dates. Without `end`, a `start` may hold anything."""
    trusted = {
        name: at for name, at in table.positions.items() if name != "start" or "end" in table.positions
    }
    numbers, times = (
        [row[trusted[name]] for name in names if name in trusted for row in sample]
        for names in (_NUMERIC, ("submit", "start", "end"))
    )
    return Cells(table.header.separator, numbers, times, options)


def _compact_dates(source: Source, line: int, submit: str) -> InvalidInput:
    return source.error(
        line,
        f"submit {quote(submit)} looks like a date without separators, as does the whole column.",
        f"Write dates as 2024-01-31 14:05:00. "
        f"If these are seconds, add the unit ({submit}s) or give --time-unit s.",
    )


def _note_zero_limits(trace: Trace) -> Trace:
    if not (zero := trace.max_runtime_us == 0).any():
        return trace
    return trace.with_note(
        f"A max_runtime of 0 ends a job as it starts; jobs that have it: {zero.sum():,}, "
        f"the first {quote(trace.ids[zero.argmax()])}. For no limit, leave the cell empty."
    )


def _units(table: Columns, options: Options, builder: TraceBuilder) -> dict[str, float]:
    """Return the units that were given, and those that a name such as `duration_ms` states."""
    units = dict(options.units)
    for name in (name for name in TIME_COLUMNS if name in table.positions and name not in units):
        word = time_unit_in(cell := table.name_of(name))
        if word is None:
            # A start and an end are on the clock of the submit time.
            if name in ("start", "end") and "submit" in units:
                units[name] = units["submit"]
        elif (unit := UNITS[word.lower()]) != US_PER_SECOND:
            units[name] = unit
            builder.notes.append(f"{quote(cell)} was read in {word}, as its name says.")
    return units


class _Jobs:
    """Adds a table's rows to a builder. Each row ends with an extra empty cell."""

    def __init__(self, builder: TraceBuilder, table: Columns, cells: Cells) -> None:
        self._builder, self._cells = builder, cells
        self._pick = itemgetter(*(table.positions.get(name, -1) for name in JOB_COLUMNS))
        self._id_at = table.positions["id"]
        self._demands = DemandColumns(builder, table, cells)
        self._runtimes = Runtimes()
        self.start_and_end = StartAndEnd(table, cells)

    def is_summary(self, line: int, row: list[str]) -> bool:
        """Count a spreadsheet's total as skipped, and note a row labelled as one that does not add up."""
        id, builder = row[self._id_at], self._builder
        if not (has_summary_label(id, row[0]) if self._id_at else has_summary_label(id)):
            return False
        _, submit, runtime = self._pick(row)[:3]
        if runtime:
            runtime_us = self._cells.duration_us(runtime, "runtime")
        elif submit and self.start_and_end.gives_runtimes and not self.start_and_end.lacking(row, 0):
            runtime_us = self.start_and_end.runtime_us(row)
        else:
            return False
        if self._runtimes.summed_up_by(runtime_us):
            builder.skipped["a total or average of other rows"] += 1
            return True
        if submit and not any(_NOT_A_TOTAL in note for note in builder.notes):
            builder.notes.append(
                f"Line {line} {_NOT_A_TOTAL}, so it was read as a job. If it is none, remove it."
            )
        return False

    def add(self, line: int, row: list[str]) -> int | None:
        """Return the job's submit time, or None if the row is skipped."""
        builder, cells, times, picked = self._builder, self._cells, self.start_and_end, self._pick(row)
        id, submit, runtime, limit, queue, task, run, preemptible = picked[:8]
        if not submit or not (runtime or times.gives_runtimes):
            builder.skipped["no runtime" if submit else "no submit time"] += 1
            return None
        submit_us = cells.time_us(submit, "submit")
        if not runtime and (lacking := times.lacking(row, submit_us)):
            builder.skipped[f"no {lacking} time"] += 1
            return None
        if (demand := self._demands.codes.get(asked := picked[8:])) is None:
            demand = self._demands.read(line, asked)
        runtime_us = cells.duration_us(runtime, "runtime") if runtime else times.runtime_us(row)
        self._runtimes.add(runtime_us)
        start = row[times.start_at]
        builder.add(
            line,
            id,
            submit_us,
            runtime_us,
            _limit_us(limit, cells) if limit else ABSENT,
            demand,
            task or None,
            queue or None,
            run or None,
            parse_flag(preemptible, "preemptible"),
            logged_wait_us=times.wait_us(line, start, submit_us) if start else ABSENT,
        )
        return submit_us


def _limit_us(text: str, cells: Cells) -> int:
    if text.lower() in _NO_LIMIT:
        raise InvalidInput(
            f"max_runtime {quote(text)} is not a duration.\nFor no limit, leave the cell empty."
        )
    return cells.duration_us(text, "max_runtime")
