"""A job log as columns, and the builder that every reader fills."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

import attrs
import numpy as np
from numpy.typing import NDArray

from vecsched.model.cluster import Cluster
from vecsched.model.demand import Demand
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.names import parse_flag, parse_name, parse_names
from vecsched.model.quantities import parse_count, parse_number
from vecsched.sim._compiled import JobColumns, JobIds
from vecsched.sim.traces.ordering import Ordering, submission_order, without_unknown_jobs

US_PER_SECOND = 1_000_000
# Up to here (136 years) a clock that reads in float seconds still tells every microsecond apart.
MAX_SECONDS = 2**32
MAX_JOBS = 20_000_000
MAX_PRIORITY = 2**31 - 1
ABSENT = -1


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Trace:
    """A job log in memory, in order of submission. Make one with `read_trace`.

    `len(trace)` counts its jobs, `skipped` counts by cause the rows that describe no job that can run,
    and `notes` says what was assumed in reading it. The other attributes are the simulator's own.
    """

    name: str
    skipped: Mapping[str, int]
    notes: tuple[str, ...]
    # The machine that the log itself describes, if it does.
    clusters: tuple[Cluster, ...]
    clusters_note: str

    ids: JobIds
    submit_us: NDArray[np.int64]
    runtime_us: NDArray[np.int64]
    max_runtime_us: NDArray[np.int64]
    # How long each job really waited, or ABSENT where the log does not say.
    logged_wait_us: NDArray[np.int64]
    preemptible: NDArray[np.bool_]

    # Each of these columns holds positions in the tuple below it. None stands for an empty cell.
    demand: NDArray[np.int32]
    demands: tuple[Demand, ...]
    queue: NDArray[np.int32]
    queues: tuple[str | None, ...]
    run: NDArray[np.int32]
    runs: tuple[str | None, ...]
    task: NDArray[np.int32]
    tasks: tuple[str | None, ...]
    # The line on which each of `queues` first appears, for errors.
    queue_lines: tuple[int, ...]
    # By id, for the jobs that have one. Each job comes later in the trace than those in its `after`.
    orderings: Mapping[str, Ordering] = attrs.Factory(dict)
    # If set, the log has only some of the jobs that ran before this time, so measuring starts here.
    window_start_us: int | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def measured_from_us(self) -> int:
        """The time from which makespan and utilization are measured."""
        return int(self.submit_us[0]) if self.window_start_us is None else self.window_start_us

    @property
    def has_dependencies(self) -> bool:
        """Whether any job waits for another one to succeed."""
        return any(ordering.after for ordering in self.orderings.values())

    def with_note(self, note: str) -> Trace:
        """Return the trace with one more note."""
        return attrs.evolve(self, notes=(*self.notes, note))

    # The earlier name, which readers in other packages may call.
    noting = with_note

    def __repr__(self) -> str:
        return f"<Trace {self.name!r}: {len(self):,} jobs>"


class TraceBuilder:
    """Collects jobs in any order. Its errors leave the file and line for the reader to add.

    A reader calls `job` for each row that is one, counts the others in `skipped`, and returns `build()`.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self.clusters: tuple[Cluster, ...] = ()
        self.clusters_note = ""  # what they are, if the log does not state them
        self.window_start_us: int | None = None
        # The SWF reader's fast path adds to these two itself.
        self.columns = JobColumns()
        self.task_codes: dict[str | None, int] = {}
        self._demands: dict[Demand, int] = {}
        self._queues: dict[str | None, int] = {}
        self._queue_lines: list[int] = []
        self._runs: dict[str | None, int] = {}
        self._orderings: dict[str, Ordering] = {}

    def __repr__(self) -> str:
        return f"<TraceBuilder {self.name!r}, jobs={len(self.columns)}>"

    def __contains__(self, id: str) -> bool:
        return self.columns.has(id)

    @property
    def demands(self) -> tuple[Demand, ...]:
        """The demands so far, by their codes."""
        return tuple(self._demands)

    def job(
        self,
        line: int,
        id: str,
        submit: float,
        runtime: float,
        demand: Demand,
        *,
        max_runtime: float | None = None,
        queue: str | None = None,
        task: str | None = None,
        run: str | None = None,
        preemptible: bool = False,
        priority: int = 0,
        expected_runtime: float | None = None,
        deadline: float | None = None,
        after: Iterable[str] | None = None,
    ) -> None:
        """Add one job, with its times in seconds. `deadline` counts from `submit`, and `after` has ids."""
        if not isinstance(demand, Demand):
            raise InvalidInput(f"demand must be a Demand, not {quote(demand)}.")
        submit_us, runtime_us = _microseconds(submit, "submit"), _microseconds(runtime, "runtime")
        limit_us = ABSENT if max_runtime is None else _microseconds(max_runtime, "max_runtime")
        code, evictable = self.intern(demand), parse_flag(preemptible, "preemptible")
        ordering = Ordering(
            parse_count(priority, "priority", MAX_PRIORITY, -MAX_PRIORITY - 1),
            _optional_seconds(expected_runtime, "expected_runtime"),
            _optional_seconds(deadline, "deadline"),
            () if after is None else parse_names(after, "after"),
        )
        self.add(line, id, submit_us, runtime_us, limit_us, code, task, queue, run, evictable)
        self.set_ordering(id, ordering)

    def set_ordering(self, id: str, ordering: Ordering) -> None:
        """Give a job that has been added its ordering, whose values the caller has checked."""
        if ordering != Ordering():
            self._orderings[id] = ordering

    def intern(self, demand: Demand) -> int:
        """Return the code that `add` takes for a demand. Equal demands share one code and one object."""
        return self._demands.setdefault(demand, len(self._demands))

    def add(
        self,
        line: int,
        id: str,
        submit_us: int,
        runtime_us: int,
        max_runtime_us: int,
        demand: int,
        task: str | None = None,
        queue: str | None = None,
        run: str | None = None,
        preemptible: bool = False,
        *,
        logged_wait_us: int = ABSENT,
    ) -> None:
        """Add one job. `max_runtime_us` is ABSENT for a job without a limit."""
        if self.columns.has(id):
            raise InvalidInput(
                f"job id {quote(id)} is already used on line {self.columns.line_by_id()[id]}.\n"
                "Give each job its own id, or remove the repeated row."
            )
        parse_name(id, "id")
        if len(self.columns) == MAX_JOBS:
            raise InvalidInput(
                f"the trace has more than the limit of {MAX_JOBS:,} jobs.\nSplit it into shorter periods."
            )
        if run is not None and run not in self._runs:
            parse_name(run, "run")
        if task is not None and task not in self.task_codes:
            parse_name(task, "task")
        if queue not in self._queues:
            if queue is not None:
                parse_name(queue, "queue")
            self._queues[queue] = len(self._queues)
            self._queue_lines.append(line)
        run_code = self._runs.setdefault(run, len(self._runs))
        task_code = self.task_codes.setdefault(task, len(self.task_codes))
        queue_code = self._queues[queue]
        self.columns.append(
            line,
            id,
            submit_us,
            runtime_us,
            max_runtime_us,
            logged_wait_us,
            demand,
            queue_code,
            run_code,
            task_code,
            preemptible,
        )

    def build(self) -> Trace:
        """Return the trace. Jobs submitted at the same instant keep the order in which they were added.

        The exception is that a job goes before those that wait for it.
        """
        columns = self.columns.in_submit_order()
        line_of = self.columns.line_by_id() if self._orderings else {}
        orderings, notes = without_unknown_jobs(self._orderings, line_of)
        if any(ordering.after for ordering in orderings.values()):
            ids, submit_us = columns["ids"].tolist(), columns["submit_us"].tolist()
            rows = np.array(submission_order(self.name, ids, submit_us, orderings, line_of))
            columns = {name: column[rows] for name, column in columns.items()}
        return Trace(
            name=self.name,
            skipped=dict(self.skipped),
            notes=(*self.notes, *notes),
            clusters=self.clusters,
            clusters_note=self.clusters_note,
            demands=tuple(self._demands),
            queues=tuple(self._queues),
            runs=tuple(self._runs),
            tasks=tuple(self.task_codes),
            queue_lines=tuple(self._queue_lines),
            orderings=orderings,
            window_start_us=self.window_start_us,
            **columns,
        )


def _microseconds(seconds: float, what: str) -> int:
    return round(parse_number(seconds, what, 0, MAX_SECONDS) * US_PER_SECOND)


def _optional_seconds(seconds: float | None, what: str) -> float | None:
    return None if seconds is None else parse_number(seconds, what, 0, MAX_SECONDS)


def at_load(trace: Trace, load: float) -> Trace:
    """Return a trace whose jobs arrive `load` times as fast, from the same first moment."""
    if (load := parse_number(load, "load", 0.001, 1000)) == 1:
        return trace
    first_us = trace.submit_us[0]
    submit_us = first_us + np.round((trace.submit_us - first_us) / load).astype(np.int64)
    if submit_us[-1] > MAX_SECONDS * US_PER_SECOND:
        raise InvalidInput(
            f"at a load of {load:g}, {trace.name} passes the limit of {MAX_SECONDS:,} seconds. Raise it."
        )
    if trace.window_start_us is not None:
        start_us = int(first_us) + round((trace.window_start_us - int(first_us)) / load)
        trace = attrs.evolve(trace, window_start_us=start_us)
    # The logged waits are those of another load.
    return attrs.evolve(trace, submit_us=submit_us, logged_wait_us=np.full(len(trace), ABSENT)).with_note(
        f"Jobs arrive {load:g} times as fast as in the log."
    )
