"""Slurm's accounting records, as sacct prints them: delimited, padded or as JSON."""

from __future__ import annotations

import re
from typing import Final

from vecsched.model.errors import InvalidInput
from vecsched.sim.traces.formats import sacct_json, sacct_padded
from vecsched.sim.traces.formats.sacct_jobs import FIELDS, SlurmJobs
from vecsched.sim.traces.formats.sacct_padded import PaddedTable
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.cells import Cells, are_day_numbers
from vecsched.sim.traces.tables.table import Columns, Header, Table, find_header, key_of
from vecsched.sim.traces.trace import Trace

_ONLY_SLURMS: Final = frozenset({"jobidraw", "elapsedraw", "reqtres", "alloctres", "alloccpus"})
_COMMAND: Final = (
    "Run: TZ=UTC sacct --allusers --allocations --duplicates --parsable2 --starttime now-30days --format "
    "JobID,User,Account,QOS,Partition,Submit,Eligible,Start,End,Elapsed,Timelimit,State,ReqTRES,AllocTRES"
)
_HEADLESS: Final = re.compile(
    r"[0-9][^|]*\|.*\|(?:COMPLETED|FAILED|CANCELLED|TIMEOUT|RUNNING|PENDING)[^|]*(?:\||$)"
)


def recognises(source: Source) -> bool:
    """Look for Slurm's JSON, for its own field names, or for rows that are its output without a header."""
    if sacct_json.recognises(source) or sacct_padded.find_header(source):
        return True
    maps_columns = bool(source.options.map.keys() - {"queue"})
    if (header := find_header(source, FIELDS)) is not None and _is_slurms(header):
        # A table that only resembles sacct's can still be read with --map.
        return not maps_columns or header.separator == "|"
    return not maps_columns and not source.options.columns and any(map(_HEADLESS.match, source.head[:1]))


def _is_slurms(header: Header) -> bool:
    keys = set(map(key_of, header.cells))
    resembles = "jobid" in keys and keys & {"state", "nnodes", "ncpus"} and keys & {"elapsed", "start"}
    return "runtime" not in keys and bool(keys & _ONLY_SLURMS or resembles)


def read(source: Source) -> Trace:
    """Read each allocation as a pod on each of its nodes, by default in the queue of its partition."""
    if sacct_json.recognises(source):
        return sacct_json.read(source)
    table = _open(source)
    times = [row[table.positions["submit"]] for row in table.sample()]
    if are_day_numbers(times):
        raise source.error(
            None, "a spreadsheet has turned Submit into day numbers.", "Give the file as sacct wrote it."
        )
    positions = dict(table.positions)
    if "queue" in source.options.map:
        positions |= Columns(source, table.header, ("queue",), source.options.map).positions
    elif "partition" in positions:
        positions["queue"] = positions["partition"]
    jobs = SlurmJobs(source.name, Cells(table.header.separator, (), times, source.options).time_us)
    for line, row in table.rows():
        job = {name: row[place] for name, place in positions.items()}
        try:
            jobs.add(line, table.whole_values(job, positions) if isinstance(table, PaddedTable) else job)
        except InvalidInput as error:
            raise source.error(line, str(error)) from None
    return jobs.build()


def _open(source: Source) -> Table | PaddedTable:
    table: Table | PaddedTable
    if header := sacct_padded.find_header(source):
        table = PaddedTable(source, header, FIELDS)
    elif header := find_header(source, FIELDS):
        table = Table(source, header, FIELDS, {}, free_text="jobname")
    else:
        raise source.error(
            1,
            "this looks like sacct output without a header.",
            "Name its fields in order, as sacct's --format did: --columns JobID,Submit,Elapsed,...",
        )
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
