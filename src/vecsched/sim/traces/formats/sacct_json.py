"""The output of `sacct --json`, turned into the fields that sacct prints as text.

The keys that a replay needs have kept their places since Slurm 21.08, and their values have changed. Up to
22.05 a number that is not set is null. From 23.02 such a number is an object with `set`, `infinite` and
`number`. From 23.11 the state is a list of flags.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, Final

from vecsched.model.errors import InvalidInput, quote
from vecsched.model.quantities import parse_count
from vecsched.sim.traces.formats.batch_jobs import queue_field
from vecsched.sim.traces.formats.sacct_jobs import SlurmJobs
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.trace import MAX_SECONDS, US_PER_SECOND, Trace

_QUEUE_FIELDS: Final = ("partition", "account", "user", "qos", "group", "cluster")
_HEAD_CHARS: Final = 1 << 16
# Messages that sacct wrote to standard error may come before the document.
_OPENING: Final = re.compile(r'(?:[^{\n]*\n)*+\s*(?=\{\s*"(?:meta|jobs|errors|warnings)"\s*:\s*[\[{])')
_JOBS: Final = re.compile(r'"jobs"\s*:\s*\[\s*[{\]]')
_SPACE: Final = re.compile(r"\s*")
# Slurm's NO_VAL and INFINITE, which stand for no value.
_UNSET: Final = (2**32 - 2, 2**32 - 1)
_AS_WRITTEN: Final = "Give the file as sacct --json wrote it."
_decode = json.JSONDecoder(strict=False).raw_decode


def recognises(source: Source) -> bool:
    """Look for an object that begins as Slurm's do, and has a list of jobs."""
    head = source.text[:_HEAD_CHARS]
    return bool(_OPENING.match(head) and _JOBS.search(head))


def read(source: Source) -> Trace:
    """Read the jobs of one document, or of several that follow each other. Steps are left out."""
    queue = queue_field(source, _QUEUE_FIELDS)
    jobs, document = SlurmJobs(source.name, _time_us), _Document(source)
    for count, (line, record) in enumerate(document.jobs(), 1):
        try:
            jobs.add(line, _fields_of(record, queue))
        except InvalidInput as error:
            id = record.get("job_id") if isinstance(record, dict) else None
            job = f"job {id}" if isinstance(id, int) else f"entry {count:,} of jobs"
            raise source.error(line, f"{job}: {error}") from None
    trace = jobs.build()
    if not document.errors:
        return trace
    first = document.errors[0]
    said = quote(first.get("description") or first.get("error") if isinstance(first, dict) else first)
    if not len(trace):
        raise source.error(None, f"sacct gave an error and no jobs: {said}.", "Run it again.")
    return trace.with_note(f"Jobs may be missing, since sacct gave an error: {said}.")


class _Document:
    """Decodes one job at a time, which gives each its line and keeps only one job's objects in memory."""

    def __init__(self, source: Source) -> None:
        self._source, self._text = source, source.text
        opening = _OPENING.match(self._text)
        self._at = opening.end() if opening else 0
        self._line, self._counted_to = 1, 0
        self.errors: list[object] = []

    def jobs(self) -> Iterator[tuple[int, object]]:
        while self._peek():
            for _ in self._members("{", "}"):
                key = self._value()
                self._take(":")
                if key == "jobs":
                    for _ in self._members("[", "]"):
                        yield self._line_here(), self._value()
                elif isinstance(value := self._value(), list) and key == "errors":
                    self.errors += value

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        """Stop at the start of each member of an object or a list, for the caller to read it."""
        self._take(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._take(",")
                yield
        self._take(closing)

    def _peek(self) -> str:
        if space := _SPACE.match(self._text, self._at):
            self._at = space.end()
        return self._text[self._at : self._at + 1]

    def _take(self, mark: str) -> None:
        if self._peek() != mark:
            raise self._error(f"expecting {mark!r}")
        self._at += 1

    def _value(self) -> object:
        self._peek()
        try:
            value, self._at = _decode(self._text, self._at)
        except json.JSONDecodeError as error:
            self._at = len(self._text) if error.msg.startswith("Unterminated") else error.pos
            raise self._error(error.msg.removesuffix(" at").lower()) from None
        except (ValueError, RecursionError):
            raise self._error("a number is too long, or values are nested too deeply") from None
        return value

    def _line_here(self) -> int:
        self._peek()
        self._line += self._text.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._line

    def _error(self, cause: str) -> InvalidInput:
        line = self._line_here()
        if not self._text.rstrip().endswith("}") or not self._peek():
            return self._source.error(
                self._text.rstrip().count("\n") + 1,
                "the JSON is cut off, or other text follows it.",
                "Copy the file again, or run sacct again.",
            )
        column = self._at - self._text.rfind("\n", 0, self._at)
        return self._source.error(line, f"the JSON is damaged at column {column:,} ({cause}).", _AS_WRITTEN)


def _fields_of(record: object, queue: str) -> dict[str, str]:
    for path in ("job_id", "time.submission", "time.elapsed"):
        if _at(record, path) is None:
            raise InvalidInput(
                f"it has no {path}.\nGive the output of sacct --json, not squeue's or scontrol's."
            )
    per_cpu, per_node = (_number(record, f"required.memory_per_{each}") for each in ("cpu", "node"))
    return {
        "jobid": _id_of(record),
        "submit": str(_seconds(record, "time.submission") or ""),
        "eligible": str(_seconds(record, "time.eligible") or ""),
        **_start_of(record),
        "elapsedraw": str(_seconds(record, "time.elapsed")),
        "timelimitraw": str(_number(record, "time.limit") or ""),
        "state": _state_of(record),
        "user": _text(record, "user"),
        "queue": _text(record, queue) if queue else "",
        "nodelist": _text(record, "nodes") or "None assigned",
        "alloctres": _tres(record, "tres.allocated"),
        "reqtres": _tres(record, "tres.requested"),
        "allocnodes": str(_number(record, "allocation_nodes") or ""),
        "reqcpus": str(_number(record, "required.CPUs") or ""),
        # The older required.memory is left out, since it does not say which of these two it is.
        "reqmem": f"{per_cpu}Mc" if per_cpu else f"{per_node}Mn" if per_node else "",
    }


def _id_of(record: object) -> str:
    """Return the id that sacct prints as text: `12_3` in an array, and `12+3` in a heterogeneous job."""
    for group, place, mark in (("array", "task_id", "_"), ("het", "job_offset", "+")):
        leader, index = _number(record, f"{group}.job_id"), _number(record, f"{group}.{place}")
        if leader and index is not None:
            return f"{leader}{mark}{index}"
    return str(_number(record, "job_id") or "")


def _start_of(record: object) -> dict[str, str]:
    """Return the start as a field, or no field if the record does not show it.

    Slurm 21.08 writes the eligible time in place of the start, so there it is worked out from the end.
    That is also right for 22.05, whose records look the same.
    """
    start = _seconds(record, "time.start")
    has_old_layout = "memory_per_cpu" not in (_at(record, "required") or {"memory_per_cpu": None})
    if has_old_layout and start == _seconds(record, "time.eligible"):
        if not (end := _seconds(record, "time.end")):
            return {}
        start = max(end - _seconds(record, "time.elapsed") - _seconds(record, "time.suspended"), start)
    return {"start": str(start or "")}


def _state_of(record: object) -> str:
    """Return the base state, which comes before any flags."""
    state = _at(record, "state.current")
    return str(state[0]) if isinstance(state, list) and state else str(state or "")


def _tres(record: object, path: str) -> str:
    """Return a list of resources as sacct prints it. Memory is in mebibytes in both."""
    entries = _at(record, path) or []
    if not isinstance(entries, list):
        raise InvalidInput(f"{path} {quote(entries)} is not a list.\n{_AS_WRITTEN}")
    parts = []
    for entry in entries:
        kind, name = _text(entry, "type"), _text(entry, "name")
        if kind in ("cpu", "mem", "node", "gres") and (count := _number(entry, "count")) is not None:
            parts.append(f"{kind}/{name}={count}" if name else f"{kind}={count}")
    return ",".join(parts)


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        if value is None:
            break
        if not isinstance(value, dict):
            raise InvalidInput(f"{quote(value)} is where an object with {key} should be.\n{_AS_WRITTEN}")
        value = value.get(key)
    return value


def _text(record: object, path: str) -> str:
    value = _at(record, path)
    if isinstance(value, (dict, list)):
        raise InvalidInput(f"{path} {quote(value)} is not text.\n{_AS_WRITTEN}")
    return "" if value is None else str(value)


def _number(record: object, path: str) -> int | None:
    """Return a whole number, or None if it is absent, not set or infinite."""
    value = _at(record, path)
    if isinstance(value, dict):
        value = value.get("number") if value.get("set", True) and not value.get("infinite") else None
    if value is None or value == "Infinity" or value in _UNSET:
        return None
    return parse_count(value, path, 2**63 - 1)


def _seconds(record: object, path: str) -> int:
    return parse_count(_number(record, path) or 0, path, MAX_SECONDS)


def _time_us(text: str, _field: str) -> int:
    return int(text) * US_PER_SECOND
