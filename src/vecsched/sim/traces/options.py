"""What the user says about a trace that the file does not show."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Final

import attrs

from vecsched.model.errors import InvalidInput, nearest, quote
from vecsched.model.names import parse_mapping, parse_names

TIME_COLUMNS: Final = ("submit", "runtime", "max_runtime", "expected_runtime", "deadline", "start", "end")
ORDER_COLUMNS: Final = ("priority", "expected_runtime", "deadline", "after")
PLACEMENT_COLUMNS: Final = ("tolerates", "within", "spread_by", "spread_limit")
DEMAND_COLUMNS: Final = (
    *("pods", "cpu", "memory", "gpu", "total_gpus", "total_cpus", "total_memory", "gpu_model"),
    *PLACEMENT_COLUMNS,
)
JOB_COLUMNS: Final = (
    *("id", "submit", "runtime", "max_runtime", "queue", "task", "run", "preemptible"),
    *DEMAND_COLUMNS,
)
COLUMNS: Final = (*JOB_COLUMNS, *ORDER_COLUMNS, "start", "end")
_NAMES_BY_MICROSECONDS: Final = {
    0.001: "ns nanos nanoseconds",
    1: "us µs usec micros microseconds",
    1000: "ms msec millis milliseconds",
    10**6: "s sec secs seconds",
    60 * 10**6: "m min mins minutes",
    3600 * 10**6: "h hr hrs hours",
    86400 * 10**6: "d days",
}
UNITS: Final = {name: size for size, names in _NAMES_BY_MICROSECONDS.items() for name in names.split()}


@attrs.frozen
class Options:
    """`map` gives the file's name for each of ours, "" to do without. `units` are in microseconds."""

    columns: tuple[str, ...] = ()
    map: Mapping[str, str] = attrs.field(factory=dict)
    units: Mapping[str, float] = attrs.field(factory=dict)
    day_first: bool | None = None
    decimal: str | None = None


def options_from(
    columns: Iterable[str] | None,
    map: Mapping[str, str] | None,
    time_unit: str | Mapping[str, str] | None,
    dates: str | None,
    decimal: str | None,
) -> Options:
    """Check the arguments of `read_trace`."""
    names = columns.replace("|", ",").split(",") if isinstance(columns, str) else columns or ()
    renamed = {
        _one_of(ours, COLUMNS, "--map"): theirs for ours, theirs in parse_mapping(map, "map", "{}").items()
    }
    if not all(isinstance(theirs, str) for theirs in renamed.values()):
        raise InvalidInput(f"map must give a column's name for each of ours, not {quote(map)}.")
    given = dict.fromkeys(TIME_COLUMNS, time_unit) if isinstance(time_unit, str) else time_unit
    units = {
        _one_of(column, TIME_COLUMNS, "--time-unit"): UNITS[
            _one_of(unit, UNITS, "--time-unit", "ns, us, ms, s, min, h, d")
        ]
        for column, unit in parse_mapping(given, "time_unit", '{"submit": "ms"}').items()
    }
    return Options(
        tuple(name.strip() for name in parse_names(names, "--columns")),
        renamed,
        units,
        None if dates is None else _one_of(dates, ("day-first", "month-first"), "--dates") == "day-first",
        None
        if decimal is None
        else {"point": ".", "comma": ","}[_one_of(decimal, ("point", "comma"), "--decimal")],
    )


def _one_of(value: object, known: Iterable[str], flag: str, listed: str = "") -> str:
    if isinstance(value, str) and (name := value.strip().lower()) in known:
        return name
    raise InvalidInput(
        f"{flag}: {quote(value)} is not one of: {listed or ', '.join(known)}.{nearest(value, known)}"
    )
