"""The project's own trace format: a table with a job on each row, and resources for each pod."""

from __future__ import annotations

import re
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import attrs

from vecsched.model.demand import Demand
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.limits import MAX_PODS
from vecsched.model.quantities import parse_count, small_memory_warning
from vecsched.model.resources import Resources
from vecsched.model.taints import parse_tolerations
from vecsched.sim.traces.formats.order_columns import OrderColumns, ignore_columns_of_words
from vecsched.sim.traces.formats.pod_split import divided
from vecsched.sim.traces.options import COLUMNS, JOB_COLUMNS, TIME_COLUMNS, UNITS, Options
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.cells import Cells, are_day_numbers, is_compact_date, parse_flag
from vecsched.sim.traces.tables.column_hints import check_columns, foreign_header
from vecsched.sim.traces.tables.summary_rows import Runtimes, has_summary_label
from vecsched.sim.traces.tables.table import Columns, Header, Table, find_header
from vecsched.sim.traces.trace import ABSENT, US_PER_SECOND, Trace, TraceBuilder

_RESOURCES = ("cpu", "memory", "gpu")
_NUMERIC = (*TIME_COLUMNS, "pods", *_RESOURCES, "total_gpus")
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
    table = Table(source, header, COLUMNS, source.options.map)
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
    if table.ignored:
        builder.notes.append(f"Columns not used: {', '.join(map(quote, table.ignored))}.")
    options = attrs.evolve(options, units=_units(table, options, builder))
    cells = Cells(
        table.header.separator,
        numbers=(
            row[table.positions[name]] for name in _NUMERIC if name in table.positions for row in sample
        ),
        times=(row[table.positions["submit"]] for row in sample),
        options=options,
    )
    # A column that the file lacks reads from an empty cell added to each row.
    pick = itemgetter(*(table.positions.get(name, -1) for name in JOB_COLUMNS))
    order_columns, id_at = OrderColumns(builder, table, cells), table.positions["id"]
    demands: dict[tuple[str, ...], int] = {}
    submit_at, all_dates = table.positions["submit"], "submit" not in options.units
    first_date: tuple[int, str] | None = None
    runtimes = Runtimes()
    for line, row in rows:
        row.append("")
        try:
            if _is_summary(builder, line, row, table, cells, runtimes):
                continue
            submit_us = _add_job(builder, line, pick(row), cells, demands, runtimes)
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
    return _note_zero_limits(builder.build())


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
        cell = table.header.cells[table.positions[name]]
        words = re.findall(r"[A-Z]?[a-zµ]+|[A-Z]+", cell)
        if len(words) > 1 and (unit := UNITS.get(words[-1].lower(), US_PER_SECOND)) != US_PER_SECOND:
            units[name] = unit
            builder.notes.append(f"{quote(cell)} was read in {words[-1]}, as its name says.")
    return units


def _is_summary(
    builder: TraceBuilder, line: int, row: list[str], table: Columns, cells: Cells, runtimes: Runtimes
) -> bool:
    """Count a spreadsheet's total as skipped, and note a row that is labelled as one but does not add up."""
    id, runtime = row[table.positions["id"]], row[table.positions["runtime"]]
    labelled = has_summary_label(id, row[0]) if table.positions["id"] else has_summary_label(id)
    if not labelled or not runtime:
        return False
    if runtimes.summed_up_by(cells.duration_us(runtime, "runtime")):
        builder.skipped["a total or average of other rows"] += 1
        return True
    if row[table.positions["submit"]] and not any(_NOT_A_TOTAL in note for note in builder.notes):
        builder.notes.append(
            f"Line {line} {_NOT_A_TOTAL}, so it was read as a job. If it is none, remove it."
        )
    return False


def _add_job(
    builder: TraceBuilder,
    line: int,
    row: tuple[str, ...],
    cells: Cells,
    demands: dict[tuple[str, ...], int],
    runtimes: Runtimes,
) -> int | None:
    """Return the job's submit time, or None if the row is skipped."""
    id, submit, runtime, limit, queue, task, run, preemptible = row[:8]
    if not submit or not runtime:
        builder.skipped["no runtime" if submit else "no submit time"] += 1
        return None
    asked = row[8:]
    if asked not in demands:
        demands[asked] = builder.intern(_demand(builder, line, asked, cells))
    submit_us, runtime_us = cells.time_us(submit, "submit"), cells.duration_us(runtime, "runtime")
    runtimes.add(runtime_us)
    builder.add(
        line,
        id,
        submit_us,
        runtime_us,
        _limit_us(limit, cells) if limit else ABSENT,
        demands[asked],
        task or None,
        queue or None,
        run or None,
        parse_flag(preemptible, "preemptible"),
    )
    return submit_us


def _limit_us(text: str, cells: Cells) -> int:
    if text.lower() in _NO_LIMIT:
        raise InvalidInput(
            f"max_runtime {quote(text)} is not a duration.\nFor no limit, leave the cell empty."
        )
    return cells.duration_us(text, "max_runtime")


def _demand(builder: TraceBuilder, line: int, asked: tuple[str, ...], cells: Cells) -> Demand:
    pods = parse_count(cells.number(asked[0], "pods"), "pods", MAX_PODS) if asked[0] else 1
    amounts = {
        name: cells.number(text, name) for name, text in zip(_RESOURCES, asked[1:4], strict=True) if text
    }
    demand = Demand.pods(pods, **amounts)
    warning = small_memory_warning(demand.pod_sets[0].resources.memory_bytes)
    if asked[4] and asked[3]:
        raise InvalidInput("the row has both gpu, for each pod, and total_gpus.\nKeep one.")
    if asked[4]:
        gpus = Resources(gpu=cells.number(asked[4], "total_gpus"))
        if not asked[0] and amounts:
            raise InvalidInput(
                "cpu and memory are for each pod, so total_gpus needs pods beside them.\nAdd that column."
            )
        demand = divided(pods if asked[0] else max(gpus.gpus or 0, 1), gpus, **amounts)
    if warning and not any("bytes" in note for note in builder.notes):
        builder.notes.append(f"Line {line} asks for {warning}")
    return _with_placement(demand, asked[5:], cells) if any(asked[5:]) else demand


def _with_placement(demand: Demand, row: tuple[str, ...], cells: Cells) -> Demand:
    """Return the demand with a row's rules about nodes. `row` has the cells of `PLACEMENT_COLUMNS`."""
    tolerates, within, spread_by, limit = row
    rules: dict[str, Any] = {
        "tolerates": parse_tolerations(tolerates.replace(",", " ").split()),
        "spread_by": spread_by or None,
        "spread_limit": cells.number(limit, "spread_limit") if limit else None,
    }
    if len(demand.pod_sets) == 1:
        return Demand(attrs.evolve(demand.pod_sets[0], within=within or None, **rules))
    # GPUs that do not divide evenly make two pod sets, and a limit would count each of them separately.
    if limit:
        raise InvalidInput(
            "spread_limit needs like pods, but total_gpus does not divide evenly among them.\n"
            "Give each pod's GPUs in the column gpu."
        )
    return Demand(*(attrs.evolve(each, **rules) for each in demand.pod_sets), within=within or None)
