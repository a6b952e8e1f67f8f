"""Slurm's accounting records, as `sacct --parsable2` prints them."""

from __future__ import annotations

import re
from array import array
from collections import Counter
from typing import Final

import numpy as np

from vecsched.model.cluster import Cluster, NodeGroup
from vecsched.model.demand import Demand
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.quantities import parse_count
from vecsched.model.resources import Resources
from vecsched.sim.traces.formats import sacct_resources
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.cells import Cells, are_day_numbers
from vecsched.sim.traces.tables.table import Header, Table, find_header, key_of
from vecsched.sim.traces.trace import ABSENT, MAX_SECONDS, US_PER_SECOND, Trace, TraceBuilder

_FIELDS: Final = (
    *("jobid", "jobidraw", "submit", "start", "end", "elapsed", "elapsedraw", "state", "timelimit"),
    *("timelimitraw", "partition", "user", "jobname", "nodelist"),
    *sacct_resources.FIELDS,
)
_ONLY_SLURMS: Final = frozenset({"jobidraw", "elapsedraw", "reqtres", "alloctres", "alloccpus"})
_COMMAND: Final = (
    "Run: sacct --allusers --allocations --parsable2 --starttime now-30days "
    "--format JobID,User,Partition,Submit,Start,End,Elapsed,Timelimit,State,ReqTRES,AllocTRES,JobName"
)
_NO_TIME: Final = frozenset({"", "none", "unknown"})
_NO_LIMIT: Final = frozenset({"", "unlimited", "partition_limit", "invalid", "infinite"})
_UNFINISHED: Final = frozenset({"RUNNING", "SUSPENDED", "COMPLETING", "RESIZING"})
_MAY_NOT_HAVE_RUN: Final = frozenset({"CANCELLED", "DEADLINE", "REVOKED", "BOOT_FAIL"})
_HEADLESS: Final = re.compile(
    r"[0-9][^|]*\|.*\|(?:COMPLETED|FAILED|CANCELLED|TIMEOUT|RUNNING|PENDING)[^|]*(?:\||$)"
)
_DURATION: Final = re.compile(r"(?:([0-9]{1,5})-)?(?:([0-9]{1,6}):)?([0-9]{1,2}):([0-9]{2})(?:\.[0-9]+)?")
_REMARKS: Final = {
    "running": "were still running, and are replayed for the time that they had run",
    "no limit": "have no time limit of their own (Partition_Limit, UNLIMITED), which backfill needs",
    "no field": "have no time limit, which backfill needs, as sacct's --format lacked Timelimit",
    "part": "are parts of a heterogeneous job, and start one by one where Slurm starts them together",
    "again": "repeat an id, as a requeued job does, and have their line added to it",
}


def recognises(source: Source) -> bool:
    """Look for Slurm's own field names, or for rows that are its output without a header."""
    if (header := find_header(source, _FIELDS)) is not None and _is_slurms(header):
        # A table that only resembles sacct's can still be read with --map.
        return not source.options.map or header.separator == "|"
    if source.options.map:
        return False
    return _is_padded(source) or (not source.options.columns and any(map(_HEADLESS.match, source.head[:1])))


def _is_slurms(header: Header) -> bool:
    keys = set(map(key_of, header.cells))
    resembles = "jobid" in keys and keys & {"state", "nnodes", "ncpus"} and keys & {"elapsed", "start"}
    return "runtime" not in keys and bool(keys & _ONLY_SLURMS or resembles)


def _is_padded(source: Source) -> bool:
    return source.head[0].lstrip().startswith("JobID ") and any(
        line.startswith("-----") for line in source.head[:2]
    )


def read(source: Source) -> Trace:
    """Read each allocation as a pod on each of its nodes, in the queue of its partition."""
    table = _open(source)
    sample = table.sample()
    times = [row[table.positions["submit"]] for row in sample]
    if are_day_numbers(times):
        raise source.error(
            None, "a spreadsheet has turned Submit into day numbers.", "Give the file as sacct wrote it."
        )
    reader = _Jobs(source.name, Cells(table.header.separator, (), times, source.options))
    for line, row in table.rows():
        try:
            reader.add(line, {name: row[place] for name, place in table.positions.items()})
        except InvalidInput as error:
            raise source.error(line, str(error), "") from None
    return reader.build()


def _open(source: Source) -> Table:
    if _is_padded(source):
        raise source.error(1, "this is sacct's padded table, which cuts long values short.", _COMMAND)
    if (header := find_header(source, _FIELDS)) is None:
        raise source.error(
            1,
            "this looks like sacct output without a header.",
            "Name its fields in order, as sacct's --format did: --columns JobID,Submit,Elapsed,...",
        )
    table = Table(source, header, _FIELDS, {}, free_text="jobname")
    has = table.positions.keys()
    needs = {
        "JobID": has & {"jobid", "jobidraw"},
        "Submit": "submit" in has,
        "Elapsed": has & {"elapsed", "elapsedraw"} or has >= {"start", "end"},
        "AllocTRES": has & {"alloctres", "reqtres", "ncpus", "alloccpus", "reqcpus"},
    }
    if missing := [name for name, found in needs.items() if not found]:
        raise source.error(header.line or None, f"the sacct output has no {' or '.join(missing)}.", _COMMAND)
    return table


class _Jobs:
    def __init__(self, name: str, cells: Cells) -> None:
        self._builder, self._cells = TraceBuilder(name), cells
        self._remarks: Counter[str] = Counter()
        self._logged = array("q")  # the start, the runtime and the demand of each job, as it really ran

    def add(self, line: int, job: dict[str, str]) -> None:
        id, state = job.get("jobid") or job.get("jobidraw", ""), job.get("state", "").upper().split(" ")[0]
        start = job.get("start")
        if "." in id:
            self._builder.skipped["a job step"] += 1
        elif job["submit"].lower() in _NO_TIME:
            self._builder.skipped["no submit time"] += 1
        elif state == "PENDING" or (start is not None and start.lower() in _NO_TIME):
            self._builder.skipped["a job that never started"] += 1
        elif job.get("elapsed", "").upper() == "INVALID":
            self._builder.skipped["an Elapsed of INVALID"] += 1
        elif (runtime_us := self._runtime_us(job)) is None:
            self._builder.skipped["a job still running, and no Elapsed"] += 1
        elif runtime_us == 0 and _had_no_nodes(job, state):
            self._builder.skipped["a job that never started"] += 1
        else:
            self._remarks["running"] += state in _UNFINISHED
            self._add_job(line, id, job, runtime_us)

    def _add_job(self, line: int, id: str, job: dict[str, str], runtime_us: int) -> None:
        array_id = id.partition("_")[0] if "_" in id else None
        if id in self._builder:
            id, self._remarks["again"] = f"{id} (line {line})", self._remarks["again"] + 1
        limit_us = _limit_us(job)
        has_field = "timelimit" in job or "timelimitraw" in job
        self._remarks["no limit" if has_field else "no field"] += limit_us == ABSENT
        self._remarks["part"] += "+" in id
        demand = self._builder.intern(sacct_resources.demand_of(job))
        # A job's name is often unique, where the same user with the same limit is the same work.
        task = f"{job['user']}/{limit_us}" if job.get("user") else None
        submit_us, queue = (
            self._cells.time_us(job["submit"], "Submit"),
            job.get("partition", "").split(",")[0],
        )
        self._builder.add(line, id, submit_us, runtime_us, limit_us, demand, task, queue or None, array_id)
        if "start" in job:
            self._logged.extend((self._cells.time_us(job["start"], "Start"), runtime_us, demand))

    def _runtime_us(self, job: dict[str, str]) -> int | None:
        if job.get("elapsedraw"):
            return parse_count(job["elapsedraw"], "ElapsedRaw", MAX_SECONDS) * US_PER_SECOND
        if job.get("elapsed"):
            return _duration_us(job["elapsed"], "Elapsed")
        if job.get("end", "").lower() in _NO_TIME or "start" not in job:
            return None
        # The clock's going back in autumn can put an end before its start.
        return max(self._cells.time_us(job["end"], "End") - self._cells.time_us(job["start"], "Start"), 0)

    def build(self) -> Trace:
        builder = self._builder
        builder.notes += [
            f"Jobs that {_REMARKS[kind]}: {count:,}." for kind, count in (+self._remarks).items()
        ]
        if self._logged:
            builder.clusters = (_at_its_peak(self._logged, builder.demands),)
            builder.clusters_note = "the most that the log's jobs used at one time"
        return builder.build()


def _had_no_nodes(job: dict[str, str], state: str) -> bool:
    if "nodelist" in job:
        return job["nodelist"].startswith("None")
    return state in _MAY_NOT_HAVE_RUN or job.get("alloctres") == ""


def _duration_us(text: str, what: str) -> int:
    if (match := _DURATION.fullmatch(text)) is None:
        raise InvalidInput(f"{what} {quote(text)} is not one of Slurm's durations.\nWrite it as 1-02:30:00.")
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return min(((days * 24 + hours) * 60 + minutes) * 60 + seconds, MAX_SECONDS) * US_PER_SECOND


def _limit_us(job: dict[str, str]) -> int:
    text = job.get("timelimit") or job.get("timelimitraw", "")
    if text.lower() in _NO_LIMIT:
        return ABSENT
    if job.get("timelimit"):
        return _duration_us(text, "Timelimit") or ABSENT
    return parse_count(text, "TimelimitRaw", MAX_SECONDS // 60) * 60 * US_PER_SECOND or ABSENT


def _at_its_peak(logged: array[int], demands: tuple[Demand, ...]) -> Cluster:
    start_us, runtime_us, code = np.frombuffer(logged, np.int64).reshape(-1, 3).T
    # Ends come first in an instant, and a job of no length must still fit.
    order = np.argsort(np.concatenate([start_us + np.maximum(runtime_us, 1), start_us]), kind="stable")

    def peak(amounts: list[int]) -> int:
        each = np.array(amounts, np.float64)[code]
        return int(np.concatenate([-each, each])[order].cumsum().max())

    totals = [demand.total for demand in demands]
    groups = [NodeGroup("cpu", 1, Resources())]
    # A job that names no type may take any, so only the total is limited, or such a job would block others.
    size = peak([total.gpus or 0 for total in totals])
    for models in dict.fromkeys(total.gpu_models for total in totals if total.gpus):
        groups.append(
            NodeGroup(f"gpu{len(groups)}", 1, Resources(gpu=f"{models[0]}:{size}" if models else size))
        )
    capacity = Resources(
        cpu=f"{peak([total.cpu_milli or 0 for total in totals])}m",
        memory=peak([total.memory_bytes or 0 for total in totals]) or None,
        gpu=size,
    )
    return Cluster("peak", groups, capacity=capacity)
