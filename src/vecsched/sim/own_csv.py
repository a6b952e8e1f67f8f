"""The project's own trace format: a table with a job on each row, and resources for each pod."""

from __future__ import annotations

import re
from operator import itemgetter

import attrs

from vecsched.model.demand import Demand
from vecsched.model.errors import InvalidInput, shown
from vecsched.model.limits import MAX_PODS
from vecsched.model.quantities import parse_count
from vecsched.sim.cells import Cells, is_compact_date, parse_flag
from vecsched.sim.source import Source
from vecsched.sim.summary_rows import Runtimes, has_summary_label
from vecsched.sim.table import Table, find_header
from vecsched.sim.trace import ABSENT, Trace, TraceBuilder

_REQUIRED = ("id", "submit", "runtime")
_RESOURCES = ("cpu", "memory", "gpu")
_NUMERIC = ("submit", "runtime", "max_runtime", "pods", *_RESOURCES)
_COLUMNS = (*_REQUIRED, "max_runtime", "queue", "task", "run", "preemptible", "pods", *_RESOURCES)
_MEND_HEADER = f"The header needs {', '.join(_REQUIRED)}, and may have {', '.join(_COLUMNS[3:])}."
_NOT_A_TOTAL = "is labelled like a total, but its runtime is not the sum of those above"
_SUSPECT_MEMORY_BYTES = 1 << 20
# What other schedulers call max_runtime, and what they write for a job that has none.
_LIMIT_COLUMN = re.compile(r"time[\W_]*limit|wall[\W_]*(?:clock[\W_]*)?(?:time|limit)", re.IGNORECASE)
_NO_LIMIT = frozenset({"unlimited", "partition_limit", "infinite", "infinity", "inf", "none"})


def recognises(source: Source) -> bool:
    """Look for a header that names two of the columns."""
    return find_header(source, _COLUMNS) is not None


def read(source: Source) -> Trace:
    """Read the table. A row with no submit time or no runtime is counted and passed over."""
    table = _open_table(source)
    builder = TraceBuilder(source.name)
    if table.ignored:
        builder.notes.append(f"Columns not used: {', '.join(map(shown, table.ignored))}.")
    sample = table.sample()
    cells = Cells(
        table.header.separator,
        numbers=(row[table.columns[name]] for name in _NUMERIC if name in table.columns for row in sample),
        times=(row[table.columns["submit"]] for row in sample),
    )
    # A column that the file lacks reads from an empty cell added to each row.
    pick = itemgetter(*(table.columns.get(name, -1) for name in _COLUMNS))
    demands: dict[tuple[str, ...], int] = {}
    submit_at, all_dates = table.columns["submit"], True
    first_date: tuple[int, str] | None = None
    runtimes = Runtimes()
    for line, row in table.rows():
        row.append("")
        try:
            if _is_summary(builder, line, row, table, cells, runtimes):
                continue
            _add_job(builder, line, pick(row), cells, demands, runtimes)
        except InvalidInput as error:
            raise source.error(line, str(error), "") from None
        if all_dates and (submit := row[submit_at]):
            all_dates = is_compact_date(submit)
            first_date = first_date or (line, submit)
    if all_dates and first_date:
        line, submit = first_date
        raise source.error(
            line,
            f"submit {shown(submit)} looks like a date without separators, as does the whole column.",
            f"Write dates as 2024-01-31 14:05:00. If these are seconds, add the unit: {submit}s.",
        )
    if source.ends_mid_line:
        builder.notes.append("The last row has no line break: if the file was cut, its last cell is short.")
    if _are_day_numbers([row[table.columns["submit"]] for row in sample]):
        builder.notes.append(
            "submit was read as seconds, but looks like a spreadsheet's day numbers. "
            "If it is, format the column as dates and save it again."
        )
    trace = builder.build()
    if (zero := trace.max_runtime_us == 0).any():
        note = (
            f"A max_runtime of 0 ends a job as it starts; jobs that have it: {zero.sum():,}, "
            f"the first {shown(trace.ids[zero.argmax()])}. For no limit, leave the cell empty."
        )
        return attrs.evolve(trace, notes=(*trace.notes, note))
    return trace


def _are_day_numbers(times: list[str]) -> bool:
    """A spreadsheet counts days from 1900, so this century's times look like 45296.416667."""
    matches = [re.fullmatch(r"[345][0-9]{4}([.,][0-9]+)?", time) for time in times if time]
    return all(matches) and any(match and match[1] for match in matches)


def _open_table(source: Source) -> Table:
    header = find_header(source, _COLUMNS)
    if header is None:
        raise source.error(1, "the table has no header.", _MEND_HEADER)
    table = Table(source, header, _COLUMNS)
    if missing := [name for name in _REQUIRED if name not in table.columns]:
        raise source.error(header.line, f"the header has no column {' or '.join(missing)}.", _MEND_HEADER)
    if "max_runtime" not in table.columns and (near := next(filter(_LIMIT_COLUMN.search, table.ignored), "")):
        raise source.error(
            header.line,
            f'unknown column {shown(near)}. Did you mean "max_runtime"?',
            "Rename it to max_runtime (bare numbers are seconds), or remove it if it means something else.",
        )
    return table


def _is_summary(
    builder: TraceBuilder, line: int, row: list[str], table: Table, cells: Cells, runtimes: Runtimes
) -> bool:
    """Count a spreadsheet's total as skipped, and note a row that is labelled as one but does not add up."""
    id, runtime = row[table.columns["id"]], row[table.columns["runtime"]]
    labelled = has_summary_label(id, row[0]) if table.columns["id"] else has_summary_label(id)
    if not labelled or not runtime:
        return False
    if runtimes.summed_up_by(cells.duration_us(runtime, "runtime")):
        builder.skipped["a total or average of other rows"] += 1
        return True
    if row[table.columns["submit"]] and not any(_NOT_A_TOTAL in note for note in builder.notes):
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
) -> None:
    id, submit, runtime, limit, queue, task, run, preemptible = row[:8]
    if not submit or not runtime:
        builder.skipped["no runtime" if submit else "no submit time"] += 1
        return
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


def _limit_us(text: str, cells: Cells) -> int:
    if text.lower() in _NO_LIMIT:
        raise InvalidInput(
            f"max_runtime {shown(text)} is not a duration.\nFor no limit, leave the cell empty."
        )
    return cells.duration_us(text, "max_runtime")


def _demand(builder: TraceBuilder, line: int, asked: tuple[str, ...], cells: Cells) -> Demand:
    pods = parse_count(cells.number(asked[0], "pods"), "pods", MAX_PODS) if asked[0] else 1
    amounts = {
        name: cells.number(text, name) for name, text in zip(_RESOURCES, asked[1:], strict=True) if text
    }
    demand = Demand.pods(pods, **amounts)
    memory_bytes = demand.pod_sets[0].resources.memory_bytes or 0
    if 0 < memory_bytes < _SUSPECT_MEMORY_BYTES and not any("bytes" in note for note in builder.notes):
        builder.notes.append(
            f"Line {line} asks for {memory_bytes:,} bytes of memory. For more, write a unit, such as 64Gi."
        )
    return demand
