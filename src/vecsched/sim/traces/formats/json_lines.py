"""The project's own columns as JSON Lines: an object on each line."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

import attrs

from vecsched.model.errors import quote
from vecsched.sim.traces.formats.csv_table import read_rows
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.column_hints import check_columns, columns_to_read
from vecsched.sim.traces.tables.table import Columns, Header, key_of
from vecsched.sim.traces.trace import Trace

_HINT = 'Write one object on each line, such as {"id": "a", "submit": 0, "runtime": 60}.'
_MOST_KEYS = 200


class _Object(list[tuple[str, object]]):
    """An object's pairs, so that a repeated key can be seen."""


_decode = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_Object
).decode


def recognises(source: Source) -> bool:
    """Look at how the first line that is no comment begins."""
    return next((line for line in map(str.strip, source.head) if _is_data(line)), "").startswith(("{", "["))


def read(source: Source) -> Trace:
    """Read the objects as the rows of a table. A key that is absent or null is an empty cell."""
    names = {key_of(key): key for _, job in _objects(source, source.head) for key in job}
    seen = tuple(names.values())[:_MOST_KEYS]
    known = columns_to_read(seen, source.options.map)
    # Any of ours may first appear further down.
    later = [name for name in known if key_of(name) not in names and name not in source.options.map]
    table = Columns(source, Header(1, ",", seen), known, source.options.map)
    places = {key_of(key): place for place, key in enumerate([*seen, *later])}
    late_keys: dict[str, None] = {}

    def rows(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        place_of: dict[str, int | None] = {}
        for number, job in _objects(source, lines):
            row = [""] * len(places)
            for key, value in job.items():
                if key not in place_of and len(place_of) < 10 * _MOST_KEYS:
                    place_of[key] = places.get(key_of(key))
                if (place := place_of.get(key)) is None:
                    late_keys.update({key: None} if len(late_keys) < 10 else {})
                elif place == after_at and _is_list_of_names(value):
                    row[place] = json.dumps(value) if value else ""
                elif place == models_at and _is_list_of_names(value):
                    row[place] = json.dumps(value)
                elif place == start_at and isinstance(value, list):
                    row[place] = "[...]"  # It is no start time, which is an error only if one is needed.
                elif place in used:
                    row[place] = _text(source, number, key, value)
            yield number, row

    check_columns(source, table)
    table.positions |= {name: places[key_of(name)] for name in later}
    used = set(table.positions.values())
    after_at, models_at, start_at = map(table.positions.get, ("after", "gpu_model", "start"))
    table.header = Header(1, ",", (*seen, *later))
    options = attrs.evolve(source.options, decimal=".")
    trace = read_rows(source, table, [row for _, row in rows(source.head)], rows(source.lines()), options)
    return trace.with_note(f"Keys not used: {', '.join(map(quote, late_keys))}.") if late_keys else trace


def _is_data(line: str) -> bool:
    return bool(line) and not line.startswith(("#", "//"))


def _objects(source: Source, lines: Iterable[str]) -> Iterator[tuple[int, dict[str, object]]]:
    for number, line in enumerate(map(str.strip, lines), 1):
        if not _is_data(line):
            continue
        try:
            pairs = _decode(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
            raise source.error(number, f"the line is not a whole JSON object ({cause}).", _HINT) from None
        if not isinstance(pairs, _Object):
            raise source.error(number, "the line is JSON, but not an object.", _HINT)
        if len(job := dict(pairs)) < len(pairs):
            raise source.error(number, "a key appears twice.", "Remove one of them.")
        yield number, job


def _is_list_of_names(value: object) -> bool:
    return type(value) is list and all(isinstance(each, str) for each in value)


def _text(source: Source, line: int, key: str, value: object) -> str:
    if isinstance(value, list):
        raise source.error(line, f"{quote(key)} must be a number or text, not a list or an object.", _HINT)
    return "" if value is None else str(value).strip()
