"""Slurm's jobs, from sacct's fields. Each form of sacct's output is read into these fields first."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Final

from vecsched.model.errors import InvalidInput, quote
from vecsched.model.quantities import parse_count
from vecsched.sim.traces.formats import sacct_resources
from vecsched.sim.traces.formats.batch_jobs import NEVER_STARTED, BatchJob, BatchLog
from vecsched.sim.traces.trace import ABSENT, MAX_SECONDS, US_PER_SECOND, Trace

FIELDS: Final = (
    *("jobid", "jobidraw", "submit", "eligible", "start", "end", "elapsed", "elapsedraw", "state"),
    *("timelimit", "timelimitraw", "partition", "user", "jobname", "nodelist"),
    *sacct_resources.FIELDS,
)
_NO_TIME: Final = frozenset({"", "none", "unknown"})
_NO_LIMIT: Final = frozenset({"", "unlimited", "partition_limit", "invalid", "infinite"})
_UNFINISHED: Final = frozenset({"RUNNING", "SUSPENDED", "COMPLETING", "RESIZING"})
_MAY_NOT_HAVE_RUN: Final = frozenset({"CANCELLED", "DEADLINE", "REVOKED", "BOOT_FAIL"})
_DURATION: Final = re.compile(r"(?:([0-9]{1,5})-)?(?:([0-9]{1,6}):)?([0-9]{1,2}):([0-9]{2})(?:\.[0-9]+)?")
_UNLIMITED: Final = "have no time limit of their own (Partition_Limit, UNLIMITED), which backfill needs"
_NO_LIMIT_FIELD: Final = "have no time limit, which backfill needs, as sacct's --format lacked Timelimit"
_PART: Final = "are parts of a heterogeneous job, and start one by one where Slurm starts them together"
_SHARE: Final = "hold a share of a GPU (gres/shard or gres/mps), which counts as no GPU"
_NO_GPUS: Final = (
    "No job has a GPU. If the cluster has some, the log must have AllocTRES, and Slurm records them there "
    "only if AccountingStorageTRES includes gres/gpu."
)


def why_no_job(job: Mapping[str, str]) -> str | None:
    """Return why a row is skipped, if that shows without reading its times and amounts."""
    start = job.get("start")
    if "." in _id_of(job):
        return "a job step"
    if job["submit"].lower() in _NO_TIME:
        return "no submit time"
    if _state_of(job) == "PENDING" or (start is not None and start.lower() in _NO_TIME):
        return NEVER_STARTED
    if job.get("elapsed", "").upper() == "INVALID":
        return "an Elapsed of INVALID"
    return None


class SlurmJobs:
    """Collects rows that have some of `FIELDS`, and "queue". `time_us` reads a time, given its field."""

    def __init__(self, name: str, time_us: Callable[[str, str], int]) -> None:
        self.log, self._time_us = BatchLog(name), time_us

    def add(self, line: int, job: Mapping[str, str]) -> None:
        """Add a row as a job, or count it as skipped."""
        if cause := why_no_job(job):
            self.log.skipped[cause] += 1
        elif (runtime_us := self._runtime_us(job)) is None:
            self.log.skipped["a job still running, and no Elapsed"] += 1
        elif runtime_us == 0 and _had_no_nodes(job):
            self.log.skipped[NEVER_STARTED] += 1
        else:
            self._add_job(line, job, runtime_us)

    def build(self) -> Trace:
        """Return the trace."""
        if self.log.lacks_gpus and not self.log.remarks[_SHARE]:
            self.log.notes.append(_NO_GPUS)
        return self.log.build()

    def _add_job(self, line: int, job: Mapping[str, str], runtime_us: int) -> None:
        id, limit_us, remarks = _id_of(job), _limit_us(job), self.log.remarks
        has_limits = "timelimit" in job or "timelimitraw" in job
        remarks[_UNLIMITED if has_limits else _NO_LIMIT_FIELD] += limit_us == ABSENT
        remarks[_PART] += "+" in id
        demand, has_only_a_share = sacct_resources.held_by(job)
        remarks[_SHARE] += has_only_a_share
        ran = BatchJob(
            id=id,
            submit_us=self._time_us(job["submit"], "Submit"),
            eligible_us=self._optional_us(job, "Eligible"),
            start_us=self._optional_us(job, "Start"),
            runtime_us=runtime_us,
            limit_us=limit_us,
            demand=demand,
            user=job.get("user", ""),
            # A job may be submitted to several partitions.
            queue=job.get("queue", "").split(",")[0],
            array_id=id.partition("_")[0] if "_" in id else None,
            running=_state_of(job) in _UNFINISHED,
        )
        self.log.add(line, ran)

    def _optional_us(self, job: Mapping[str, str], field: str) -> int:
        text = job.get(field.lower(), "")
        return ABSENT if text.lower() in _NO_TIME else self._time_us(text, field)

    def _runtime_us(self, job: Mapping[str, str]) -> int | None:
        if job.get("elapsedraw"):
            return parse_count(job["elapsedraw"], "ElapsedRaw", MAX_SECONDS) * US_PER_SECOND
        if job.get("elapsed"):
            return _duration_us(job["elapsed"], "Elapsed")
        if job.get("end", "").lower() in _NO_TIME or "start" not in job:
            return None
        # The clock's going back in autumn can put an end before its start.
        return max(self._time_us(job["end"], "End") - self._time_us(job["start"], "Start"), 0)


def _id_of(job: Mapping[str, str]) -> str:
    return job.get("jobid") or job.get("jobidraw", "")


def _state_of(job: Mapping[str, str]) -> str:
    return job.get("state", "").upper().split(" ")[0]


def _had_no_nodes(job: Mapping[str, str]) -> bool:
    if "nodelist" in job:
        return job["nodelist"].startswith("None")
    return _state_of(job) in _MAY_NOT_HAVE_RUN or job.get("alloctres") == ""


def _duration_us(text: str, what: str) -> int:
    if (match := _DURATION.fullmatch(text)) is None:
        raise InvalidInput(f"{what} {quote(text)} is not one of Slurm's durations.\nWrite it as 1-02:30:00.")
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return min(((days * 24 + hours) * 60 + minutes) * 60 + seconds, MAX_SECONDS) * US_PER_SECOND


def _limit_us(job: Mapping[str, str]) -> int:
    text = job.get("timelimit") or job.get("timelimitraw", "")
    if text.lower() in _NO_LIMIT:
        return ABSENT
    if job.get("timelimit"):
        return _duration_us(text, "Timelimit") or ABSENT
    return parse_count(text, "TimelimitRaw", MAX_SECONDS // 60) * 60 * US_PER_SECOND or ABSENT
