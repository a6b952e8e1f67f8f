"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, -1 for unknown."""

from __future__ import annotations

import re

from vecsched.model.cluster import Cluster
from vecsched.model.demand import Demand
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.resources import Resources
from vecsched.sim._compiled import add_simple_swf_rows
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.cells import NUMBER
from vecsched.sim.traces.trace import ABSENT, MAX_JOBS, MAX_SECONDS, US_PER_SECOND, Trace, TraceBuilder

_FIELDS = 18
_UNKNOWN = -1
# A job that was swapped out has a line for each stretch it ran, beside the line that sums them up.
_PARTIAL_STATUSES = frozenset({"2", "3", "4"})
_HEADER = re.compile(r";\s*(Version|Computer|MaxProcs|MaxNodes)\s*:\s*(\S*)", re.IGNORECASE)


def recognises(source: Source) -> bool:
    """Look for a header comment of the format, or a line of 18 numbers."""
    for line in source.head:
        fields = line.split()
        if _HEADER.match(line.lstrip()) or (len(fields) == _FIELDS and all(map(NUMBER.fullmatch, fields))):
            return True
    return False


def read(source: Source) -> Trace:
    """Read each job as so many pods of one CPU, all in one queue."""
    builder = TraceBuilder(source.name)
    # This holds the codes of the processor counts accepted so far, for the fast path to reuse.
    demands: dict[int, int] = {}
    sizes: dict[str, int] = {}
    in_header = True
    for number, line in add_simple_swf_rows(
        source.text, builder.columns, demands, builder.task_codes, MAX_JOBS
    ):
        source.check_length(number, line)
        fields = line.split()
        try:
            if not fields or fields[0][0] in ";#":
                _note_machine_size(line, sizes)
            elif in_header and not any(map(NUMBER.fullmatch, fields[:2])):
                builder.notes.append(f"Line {number} was taken for a title and skipped.")
            elif len(fields) != _FIELDS:
                raise _wrong_width(len(fields), cut=not line.endswith("\n"))
            else:
                in_header = False
                _add_job(builder, number, fields, demands)
        except InvalidInput as error:
            raise source.error(number, str(error), "") from None
    if cpus := sizes.get("maxprocs") or sizes.get("maxnodes"):
        builder.clusters = (Cluster("machine", capacity=Resources(cpu=cpus)),)
    return builder.build()


def _note_machine_size(comment: str, sizes: dict[str, int]) -> None:
    match = _HEADER.match(comment.lstrip())
    if match and match[1].lower().startswith("max") and match[2] not in ("", "-1"):
        if not re.fullmatch(r"[1-9][0-9]{0,8}", match[2]):
            raise InvalidInput(
                f"{match[1]} {quote(match[2])} is not a number from 1 to 999999999.\n"
                f"Write it like '; {match[1]}: 128'."
            )
        sizes.setdefault(match[1].lower(), int(match[2]))


def _wrong_width(found: int, *, cut: bool) -> InvalidInput:
    if cut and found < _FIELDS:
        return InvalidInput(
            f"the trace is cut off mid-row, after {found} of {_FIELDS} fields.\n"
            "Copy the file again, or remove this last line."
        )
    return InvalidInput(
        f"an SWF row has {_FIELDS} fields, and this one has {found}.\n"
        "Write -1 for each unknown value, and start a comment with a semicolon."
    )


def _add_job(builder: TraceBuilder, line: int, fields: list[str], demands: dict[int, int]) -> None:
    submit = _number(fields[1], "submit time (field 2)")
    runtime = _number(fields[3], "run time (field 4)")
    allocated = _number(fields[4], "allocated processors (field 5)")
    requested = _number(fields[7], "requested processors (field 8)")
    limit = _number(fields[8], "requested time (field 9)")
    width = requested if requested > 0 else allocated
    if fields[10] in _PARTIAL_STATUSES:
        builder.skipped["a partial run"] += 1
    elif submit == _UNKNOWN:
        builder.skipped["no submit time"] += 1
    elif runtime == _UNKNOWN:
        builder.skipped["no runtime"] += 1
    elif width <= 0:
        builder.skipped["no processors"] += 1
    else:
        pods = int(width)
        if pods != width:
            raise InvalidInput(f"{width} processors is not a whole number.\nRound it up.")
        if pods not in demands:
            demands[pods] = builder.intern(Demand.pods(pods, cpu=1))
        # Batch systems log a requested time of 0 for a job that gave none.
        limit_us = round(limit * US_PER_SECOND) if limit > 0 else ABSENT
        task = None if fields[11] == "-1" else f"{fields[11]}/{fields[8]}"
        submit_us, runtime_us = round(submit * US_PER_SECOND), round(runtime * US_PER_SECOND)
        # The replay does not need the logged wait, so one that makes no sense counts as unknown.
        wait = float(fields[2]) if NUMBER.fullmatch(fields[2]) else _UNKNOWN
        wait_us = round(wait * US_PER_SECOND) if 0 <= wait <= MAX_SECONDS else ABSENT
        builder.add(
            line, fields[0], submit_us, runtime_us, limit_us, demands[pods], task, logged_wait_us=wait_us
        )


def _number(text: str, name: str) -> float:
    if not (text.isdecimal() or NUMBER.fullmatch(text)):
        raise InvalidInput(f"{name} {quote(text)} is not a number.\nWrite digits, or -1 if it is unknown.")
    value = float(text)
    if value > MAX_SECONDS:
        raise InvalidInput(
            f"{name} {quote(text)} is above the limit of {MAX_SECONDS:,}.\n"
            "Correct the value; SWF times are in seconds."
        )
    if value < 0 and value != _UNKNOWN:
        raise InvalidInput(f"{name} {quote(text)} is negative.\nWrite 0 or more, or -1 if it is unknown.")
    return value
