"""The accounting logs of OpenPBS, PBS Professional and Torque: `date time;type;id;key=value ...`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Final

from vecsched.model.errors import InvalidInput, quote
from vecsched.model.quantities import parse_count
from vecsched.sim.traces.formats import pbs_resources
from vecsched.sim.traces.formats.batch_jobs import NEVER_STARTED, BatchJob, BatchLog, queue_field
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.trace import ABSENT, MAX_SECONDS, US_PER_SECOND, Trace

_QUEUE_FIELDS: Final = ("queue", "account", "user", "group", "project")
_HEAD_CHARS: Final = 4096
# The date is in the server's zone and is not used: the times among the values are Unix times.
_RECORD: Final = re.compile(r"^ *[0-9][0-9/.-]{5,9}[ T][0-9:.]{4,15};([A-Za-z]);([^;\n]*);(.*)", re.MULTILINE)
_LINE: Final = re.compile(r".*\n?")
_PAIR: Final = re.compile(r"""(?<!\S)([^\s=]+)=(?:"([^"]*)"|'([^']*)'|(\S*))""")
_ARRAY_TASK: Final = re.compile(r"([0-9]+)(?:\[[0-9]+\]|-[0-9]+)")
_DURATION: Final = re.compile(r"(?:[0-9]{1,10}:){0,3}[0-9]{1,10}(?:\.[0-9]+)?")
_FULL_DURATION: Final = re.compile(r"[0-9]+:[0-9]{2}:[0-9]{2}")
_OTHER_RECORD: Final = "a record other than a job's end"
_NO_LIMIT: Final = "have no walltime, which backfill needs"
_NO_CPUS: Final = "have no select, nodes, procs or ncpus, so their GPUs and memory may be missing"
_COPY_AGAIN: Final = "Copy the file again, or remove this line."


def recognises(source: Source) -> bool:
    """Look for a record among the first lines."""
    return _RECORD.search(source.text, 0, _HEAD_CHARS) is not None


def read(source: Source) -> Trace:
    """Read each run of a job from the record of its end (E) or of its being requeued (R)."""
    jobs = _Jobs(source.name, queue_field(source, _QUEUE_FIELDS))
    line, has_records = 0, False
    try:
        for line, text in _lines(source):
            if record := _RECORD.match(text):
                jobs.add(line, *record.groups())
                has_records = True
            elif has_records:
                raise InvalidInput(
                    f"{quote(text)} is not a record of the form date time;type;id;values.\n{_COPY_AGAIN}"
                )
            else:
                jobs.log.skipped["text before the first record"] += 1
        for id, (line, values) in jobs.started.items():
            jobs.add_unfinished(line, id, _pairs(values))
    except InvalidInput as error:
        raise source.error(line, str(error)) from None
    return jobs.log.build()


def _lines(source: Source) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not empty or comments. A wide job's list of hosts may be of any length."""
    for number, match in enumerate(_LINE.finditer(source.text), 1):
        if (text := match[0].strip()) and not text.startswith("#"):
            yield number, text


class _Jobs:
    def __init__(self, name: str, queue: str) -> None:
        self.log, self._queue = BatchLog(name), queue
        # The line and the values of each start record (S) whose run has not ended yet.
        self.started: dict[str, tuple[int, str]] = {}
        self._requeued_at_us: dict[str, int] = {}
        self._last_end_us = 0

    def add(self, line: int, kind: str, id: str, values: str) -> None:
        # An abort (A) ends a run without saying how long it was.
        if kind in "SERA" and id in self.started:
            del self.started[id]
            self.log.skipped[_OTHER_RECORD] += 1
        if kind not in "SER":
            self.log.skipped[_OTHER_RECORD] += 1
        elif "[]" in id:
            self.log.skipped["a whole array, whose tasks have their own records"] += 1
        elif kind == "S":
            self.started[id] = (line, values)
        else:
            self._add_ended(line, kind, id, _pairs(values))

    def _add_ended(self, line: int, kind: str, id: str, record: Mapping[str, str]) -> None:
        start_us, end_us = _time_us(record, "start"), _time_us(record, "end")
        if kind == "R" and ABSENT in (start_us, end_us):
            self.log.skipped[_OTHER_RECORD] += 1
        elif "end" not in record or len(record["end"]) < len(record.get("start", "")):
            raise InvalidInput(
                f"the end record of job {quote(id)} is cut off before its end time.\n{_COPY_AGAIN}"
            )
        elif start_us == ABSENT:
            self.log.skipped[NEVER_STARTED] += 1
        elif end_us < start_us:
            self.log.skipped["an end before the start"] += 1
        else:
            # The walltime that was used leaves out any time for which the job was suspended.
            used = record.get("resources_used.walltime", "")
            used_us = _duration_us(used, "resources_used.walltime") if _FULL_DURATION.fullmatch(used) else 0
            self._add_run(line, id, record, used_us or end_us - start_us, running=False)
            self._last_end_us = max(self._last_end_us, end_us)
            if kind == "R":
                self._requeued_at_us[id] = end_us

    def add_unfinished(self, line: int, id: str, record: Mapping[str, str]) -> None:
        """Add a job that has only a start record, as running until the last end in the log."""
        start_us, limit_us = _time_us(record, "start"), _limit_us(record)
        runtime_us = self._last_end_us - start_us
        # A job that would be past its limit has ended, and the record of that is lost.
        if start_us == ABSENT or runtime_us <= 0 or ABSENT < limit_us < runtime_us:
            self.log.skipped["a start, and no end"] += 1
        else:
            self._add_run(line, id, record, runtime_us, running=True)

    def _add_run(
        self, line: int, id: str, record: Mapping[str, str], runtime_us: int, *, running: bool
    ) -> None:
        times_us = (_time_us(record, key) for key in ("ctime", "qtime", "etime"))
        if (submit_us := next((time_us for time_us in times_us if time_us != ABSENT), None)) is None:
            self.log.skipped["no submit time"] += 1
            return
        array, limit_us = _ARRAY_TASK.match(id), _limit_us(record)
        self.log.remarks[_NO_LIMIT] += limit_us == ABSENT
        self.log.remarks[_NO_CPUS] += pbs_resources.states_nothing(record)
        ran = BatchJob(
            id=id,
            submit_us=submit_us,
            # A requeued job may keep the eligible time of its first run.
            eligible_us=max(_time_us(record, "etime"), self._requeued_at_us.pop(id, ABSENT)),
            start_us=_time_us(record, "start"),
            runtime_us=runtime_us,
            limit_us=limit_us,
            demand=pbs_resources.demand_of(record),
            user=record.get("user", ""),
            queue=record.get(self._queue, ""),
            array_id=array[1] if array else None,
            running=running,
        )
        self.log.add(line, ran)


def _pairs(values: str) -> dict[str, str]:
    return {key: double or single or bare for key, double, single, bare in _PAIR.findall(values)}


def _time_us(record: Mapping[str, str], key: str) -> int:
    """Return a time, or ABSENT for the 0 that stands for none."""
    return parse_count(record.get(key, "0"), key, MAX_SECONDS) * US_PER_SECOND or ABSENT


def _limit_us(record: Mapping[str, str]) -> int:
    return _duration_us(record.get("Resource_List.walltime", "0"), "Resource_List.walltime") or ABSENT


def _duration_us(text: str, what: str) -> int:
    """Read `[[[days:]hours:]minutes:]seconds`."""
    if not _DURATION.fullmatch(text):
        raise InvalidInput(f"{what} {quote(text)} is not one of PBS's durations.\nWrite it as 26:30:00.")
    parts = reversed(text.partition(".")[0].split(":"))
    seconds = sum(int(part) * size for part, size in zip(parts, (1, 60, 3600, 86400), strict=False))
    return min(seconds, MAX_SECONDS) * US_PER_SECOND
