"""What the logs of Slurm and PBS have in common: how a job that ran becomes a job of a trace."""

from __future__ import annotations

from array import array
from collections import Counter
from datetime import UTC, datetime
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecsched.model.cluster import Cluster, NodeGroup
from vecsched.model.demand import Demand
from vecsched.model.errors import nearest, quote
from vecsched.model.resources import Resources
from vecsched.sim.traces.formats.pod_split import divided
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.table import key_of
from vecsched.sim.traces.trace import ABSENT, US_PER_SECOND, Trace, TraceBuilder

NEVER_STARTED: Final = "a job that never started"
# The cluster that stands in for a fleet. Its size is the most that was in use, and its nodes are not real.
PEAK_CLUSTER: Final = "peak"
# A bare count of GPUs would mean NVIDIA's, where a batch system gives whichever it has.
_ANY_GPU: Final = "NVIDIA|AMD"
_RUNNING: Final = "were still running, and are replayed for the time that they had run"
_REPEATED: Final = "repeat an id, as a requeued job does, and have their line added to it"
_HELD: Final = "were held or waited for others, and arrive when they became eligible to run"
# A shortfall of fewer jobs than this at the start of a log may be chance.
_MIN_MISSING_JOBS: Final = 20


class BatchJob(NamedTuple):
    """One run of a job. `eligible_us`, `start_us` and `limit_us` are ABSENT where the log has none."""

    id: str
    submit_us: int
    eligible_us: int
    start_us: int
    runtime_us: int
    limit_us: int
    demand: Demand
    user: str
    queue: str
    array_id: str | None
    running: bool


def pods_sharing(pods: int, cpus: int, memory_bytes: int, gpus: int, model: str = "") -> Demand:
    """Return `pods` pods that share these totals evenly. Without a model, any GPU will do."""
    total = Resources(gpu=f"{model or _ANY_GPU}:{gpus}" if gpus else None)
    return divided(pods, total, cpu=f"{1000 * cpus // pods}m", memory=memory_bytes // pods or None)


def queue_field(source: Source, fields: tuple[str, ...]) -> str:
    """Return which of `fields` names a job's queue: the one in `--map queue=`, or else the first.

    The result is empty if the user asked for no queues.
    """
    asked = source.options.map.get("queue", fields[0])
    if asked and key_of(asked) not in fields:
        raise source.error(
            None,
            f"--map queue: {quote(asked)} is not one of: {', '.join(fields)}.{nearest(asked, fields)}",
        )
    return key_of(asked)


class BatchLog:
    """Collects a batch system's jobs. Errors leave the file and line for the reader to add.

    `remarks` counts jobs by the words that follow "Jobs that" in a note.
    """

    def __init__(self, name: str) -> None:
        self._builder = TraceBuilder(name)
        self.skipped, self.notes = self._builder.skipped, self._builder.notes
        self.remarks: Counter[str] = Counter()
        # Five numbers for each job: its arrival, start, runtime and demand, and whether it was running.
        self._logged = array("q")

    @property
    def lacks_gpus(self) -> bool:
        """Whether there are jobs, and none of them has a GPU."""
        demands = self._builder.demands
        return bool(demands) and not any(demand.total.gpus for demand in demands)

    def add(self, line: int, job: BatchJob) -> None:
        """Add a job, which arrives when it became eligible: until then it was not waiting for room."""
        builder, id = self._builder, job.id
        if id in builder:
            self.remarks[_REPEATED] += 1
            id = f"{job.id} (line {line})"
            # JSON may have all of its jobs on one line.
            if id in builder:
                id = f"{job.id} (line {line}, repeat {self.remarks[_REPEATED]})"
        # An eligible time after the start belongs to a later run of the job.
        is_of_this_run = job.start_us == ABSENT or job.eligible_us <= job.start_us
        arrival_us = max(job.submit_us, job.eligible_us) if is_of_this_run else job.submit_us
        self.remarks[_HELD] += arrival_us > job.submit_us
        self.remarks[_RUNNING] += job.running
        demand = builder.intern(job.demand)
        builder.add(
            line,
            id,
            arrival_us,
            job.runtime_us,
            job.limit_us,
            demand,
            # A job's name is often unique, where the same user with the same limit is the same work.
            task=f"{job.user}/{job.limit_us}" if job.user else None,
            queue=job.queue or None,
            run=job.array_id,
            logged_wait_us=job.start_us - arrival_us if job.start_us >= arrival_us else ABSENT,
        )
        self._logged.extend((arrival_us, job.start_us, job.runtime_us, demand, job.running))

    def build(self) -> Trace:
        """Return the trace. If the log has start times, they give its cluster and its window."""
        builder = self._builder
        builder.notes += [f"Jobs that {words}: {count:,}." for words, count in (+self.remarks).items()]
        arrival_us, start_us, runtime_us, code, running = (
            np.frombuffer(self._logged, np.int64).reshape(-1, 5).T
        )
        known = start_us != ABSENT
        if known.any():
            start_us = np.where(known, start_us, arrival_us)
            builder.clusters = (_at_its_peak(start_us, runtime_us, code, builder.demands),)
            builder.clusters_note = "the most that the log's jobs used at one time"
            builder.window_start_us = _window_start(
                arrival_us, (start_us + runtime_us)[known & (running == 0)]
            )
        if builder.window_start_us is not None:
            moment = datetime.fromtimestamp(builder.window_start_us // US_PER_SECOND, UTC)
            builder.notes.append(
                f"The log seems to begin at {moment:%Y-%m-%d %H:%M:%S} UTC, with the earlier jobs that had "
                "not ended by then. Makespan and utilization are measured from that time."
            )
        return builder.build()


def _window_start(arrival_us: NDArray[np.int64], end_us: NDArray[np.int64]) -> int | None:
    """Return when the period that the log covers began, or None if that was with its first job.

    A log of a period also has the earlier jobs that ended in it, and does not say when the period began.
    No job in it ended before then, so the last arrival before the first end is close to that time. It is
    taken only if the arrivals before it are too sparse to be all that there were.
    """
    if not len(end_us) or not len(early_us := arrival_us[arrival_us < end_us.min()]):
        return None
    first_us, start_us = int(early_us.min()), int(early_us.max())
    before = int((arrival_us < start_us).sum())
    expected = (len(arrival_us) - before) * (start_us - first_us) / (int(end_us.max()) - start_us)
    return start_us if expected - before >= max(before, _MIN_MISSING_JOBS) else None


def _at_its_peak(
    start_us: NDArray[np.int64],
    runtime_us: NDArray[np.int64],
    code: NDArray[np.int64],
    demands: tuple[Demand, ...],
) -> Cluster:
    """Return a cluster of the most that the jobs held at one time, of each resource."""
    # Ends come first in an instant, and a job of no length must still fit.
    order = np.argsort(np.concatenate([start_us + np.maximum(runtime_us, 1), start_us]), kind="stable")

    def peak(amounts: list[int]) -> int:
        each = np.array(amounts, np.float64)[code]
        return int(np.concatenate([-each, each])[order].cumsum().max())

    totals = [demand.total for demand in demands]
    groups = [NodeGroup("cpu", 1, Resources())]
    # A job that names no type may take any, so only the total is limited, or such a job would block others.
    size = peak([total.gpus or 0 for total in totals])
    parts = (pod_set.resources for demand in demands for pod_set in demand.pod_sets)
    for models in dict.fromkeys(part.gpu_models for part in parts if part.gpus):
        groups.append(
            NodeGroup(
                f"gpu{len(groups)}", 1, Resources(gpu=f"{models[0]}:{size}" if len(models) == 1 else size)
            )
        )
    capacity = Resources(
        cpu=f"{peak([total.cpu_milli or 0 for total in totals])}m",
        memory=peak([total.memory_bytes or 0 for total in totals]) or None,
        gpu=size,
    )
    return Cluster(PEAK_CLUSTER, groups, capacity=capacity)
