"""What a replay found: a row for each job, and the figures that sum them up."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from vecsched._engine.arrays.axes import CPU, FIXED_AXES, GPU, MEMORY, UNLIMITED, capacity_of
from vecsched.model.cluster import Cluster
from vecsched.sim.replay.driver import Replay
from vecsched.sim.traces.trace import US_PER_SECOND

# Without a floor, one-second jobs would decide the mean slowdown.
_SLOWDOWN_FLOOR_SECONDS = 10
# In the order in which a resource is chosen to stand for `utilization`.
RESOURCE_FIELDS = {"gpu": ("gpus", GPU), "cpu": ("cpu_milli", CPU), "memory": ("memory_bytes", MEMORY)}
USE_HEADINGS = {"gpu": "GPU use", "cpu": "CPU use", "memory": "Mem use", None: "Use"}
_Rows = slice | NDArray[np.bool_]
_COST_FIELDS = ("cost", "cost_by_queue", "cost_by_cluster")


@attrs.frozen(eq=False, kw_only=True)
class Result:
    """One replay. Times are the trace's seconds; a figure is None when there is nothing to measure.

    `columns` maps id, queue, cluster, submit, eligible, start, end, state, wait and preemptions to arrays.
    If some cluster has prices it has cost too; otherwise the figures of cost are None.
    `waits_by_queue` has jobs, started, mean_wait, p95_wait and max_wait for each queue that got a job.
    """

    policy: str
    order: str = "oldest"
    fleet: str | None
    jobs: int
    started: int
    timed_out: int
    missed_deadlines: int = 0
    preemptions: int
    lost_seconds: float
    mean_wait: float | None
    p95_wait: float | None
    max_wait: float | None
    mean_bounded_slowdown: float | None
    waits_by_queue: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict, repr=False)
    makespan: float | None
    utilization: float | None
    utilization_by_resource: Mapping[str, float]
    never_started: Mapping[str, int]
    never_started_examples: Mapping[str, str]
    skipped: Mapping[str, int]
    cost: float | None = None
    cost_by_queue: Mapping[str, float] | None = None
    cost_by_cluster: Mapping[str, float] | None = None
    columns: Mapping[str, NDArray[Any]] = attrs.field(repr=False)

    def figures(self) -> dict[str, Any]:
        """Return everything but `columns`, as plain data. Without prices, the costs are left out too."""
        left_out = ("columns", *(_COST_FIELDS if self.cost is None else ()))
        return attrs.asdict(self, filter=lambda field, _: field.name not in left_out)


def names_of(results: Sequence[Result]) -> list[str]:
    """Name each replay by its policy, and by its order too unless all of them go by `oldest`."""
    if all(result.order == "oldest" for result in results):
        return [result.policy for result in results]
    return [f"{result.policy}/{result.order}" for result in results]


def summarise(replay: Replay, *, with_columns: bool = True) -> Result:
    """Measure a replay that has run to its end. The columns take time, and the figures do not need them."""
    trace = replay.trace
    ran = ~replay.left_waiting
    # Usually every job ran, and then a slice picks them all without a copy.
    started: _Rows = slice(None) if ran.all() else ran
    evicted, _, placed_us, ended_us, kept_us = evictions = (
        np.array(replay.evictions, np.int64).reshape(-1, 5).T
    )
    waits, slowdown = _waits_and_slowdown(replay, started, evictions)
    makespan = None
    if len(waits):
        makespan = float(max(replay.ended_at_us.max() - trace.measured_from_us, 0)) / US_PER_SECOND
    by_resource = _utilization(replay, started, evictions, makespan) if makespan else {}
    examples: dict[str, str] = {}
    for row, refusal in sorted(replay.refusals.items()):
        if refusal.reason not in examples:
            examples[refusal.reason] = f"{trace.ids[row]}: {refusal.message}"
    never_started = Counter(refusal.reason for refusal in replay.refusals.values())
    overall = _wait_figures(len(trace), waits)
    result = Result(
        policy=replay.scenario.policy,
        order=replay.scenario.order,
        fleet=replay.scenario.fleet,
        **overall,
        waits_by_queue=_waits_by_queue(replay, ran, waits, overall),
        timed_out=int(replay.hit_limit.sum()),
        missed_deadlines=int(replay.hit_deadline.sum()) + never_started["deadline"],
        preemptions=len(evicted),
        lost_seconds=float((ended_us - placed_us - kept_us).sum() / US_PER_SECOND),
        mean_bounded_slowdown=slowdown,
        makespan=makespan,
        utilization=next(iter(by_resource.values()), None),
        utilization_by_resource=by_resource,
        never_started=dict(never_started),
        never_started_examples=examples,
        skipped=dict(trace.skipped),
        columns=_columns(replay, ran, waits, evicted) if with_columns else {},
    )
    return _with_costs(result, replay)


def _waits_and_slowdown(
    replay: Replay, started: _Rows, evictions: NDArray[np.int64]
) -> tuple[NDArray[np.float64], float | None]:
    """Return each started job's wait, which is all the time that it held nothing, and the mean slowdown."""
    evicted, _, placed_us, ended_us, kept_us = evictions
    useful_us = replay.ended_at_us - replay.placed_at_us
    np.add.at(useful_us, evicted, kept_us)
    wait_us = replay.placed_at_us - replay.trace.submit_us
    np.subtract.at(wait_us, evicted, ended_us - placed_us)
    waits = wait_us[started] / US_PER_SECOND
    elapsed_us = replay.ended_at_us[started] - replay.trace.submit_us[started]
    slowdown = elapsed_us / np.maximum(useful_us[started], _SLOWDOWN_FLOOR_SECONDS * US_PER_SECOND)
    return waits, float(np.maximum(slowdown, 1).mean()) if len(waits) else None


def p95_of(values: NDArray[np.float64]) -> float:
    """Return `np.percentile(values, 95)`, without the import of `numpy.ma` that its first call makes."""
    position = 0.95 * (len(values) - 1)
    nearest = [math.floor(position), math.ceil(position)]
    return float(np.interp(position, nearest, np.partition(values, nearest)[nearest]))


def _wait_figures(jobs: int, waits: NDArray[np.float64]) -> dict[str, Any]:
    """Sum up some jobs, given the waits of those that started."""
    some = len(waits) > 0
    return {
        "jobs": jobs,
        "started": len(waits),
        "mean_wait": float(waits.mean()) if some else None,
        "p95_wait": p95_of(waits) if some else None,
        "max_wait": float(waits.max()) if some else None,
    }


def _waits_by_queue(
    replay: Replay, ran: NDArray[np.bool_], waits: NDArray[np.float64], overall: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """Sum up each queue, in order of name. One sort groups the waits, however many queues there are."""
    # Jobs that name no queue may share one with jobs that name it.
    names, codes = np.unique(np.array(replay.scenario.routes, object), return_inverse=True)
    if len(names) == 1:
        return {names[0]: overall}
    # numpy sorts integers of 16 bits or fewer in linear time.
    queue = codes.astype(np.min_scalar_type(len(names)))[replay.trace.queue]
    jobs, started = (np.bincount(each, minlength=len(names)) for each in (queue, queue[ran]))
    grouped = np.split(waits[np.argsort(queue[ran], kind="stable")], started.cumsum()[:-1])
    return {
        name: _wait_figures(count, own)
        for name, count, own in zip(names, jobs.tolist(), grouped, strict=True)
        if count
    }


def _with_costs(result: Result, replay: Replay) -> Result:
    if replay.meter is None:
        return result
    scenario = replay.scenario
    by_job, by_cluster = replay.meter.totals(replay.cluster_code, replay.ended_at_us - replay.placed_at_us)
    # Jobs that name no queue may share one with jobs that name it.
    by_queue = dict.fromkeys(scenario.routes, 0.0)
    for queue, cost in zip(scenario.routes, np.bincount(replay.trace.queue, by_job).tolist(), strict=False):
        by_queue[queue] += cost
    return attrs.evolve(
        result,
        cost=float(by_job.sum()),
        cost_by_queue=by_queue,
        cost_by_cluster=dict(
            zip((each.name for each in scenario.clusters), by_cluster.tolist(), strict=True)
        ),
        columns={**result.columns, "cost": by_job},
    )


def _columns(
    replay: Replay, ran: NDArray[np.bool_], waits: NDArray[np.float64], evicted: NDArray[np.int64]
) -> dict[str, NDArray[Any]]:
    trace, scenario = replay.trace, replay.scenario
    was_cut_off = replay.hit_limit | replay.hit_deadline
    state = np.array(["succeeded", "timed_out"], dtype=object)[was_cut_off.astype(np.intp)]
    for row, refusal in replay.refusals.items():
        state[row] = refusal.state
    # ABSENT, which is -1, picks the last name.
    clusters = np.array([*(cluster.name for cluster in scenario.clusters), ""], dtype=object)
    wait = np.full(len(trace), np.nan)
    wait[ran] = waits
    return {
        "id": np.fromiter(trace.ids, object, len(trace)),
        "queue": np.array(scenario.routes, dtype=object)[trace.queue],
        "cluster": clusters[replay.cluster_code],
        "submit": trace.submit_us / US_PER_SECOND,
        "eligible": _eligible(replay, ran & ~was_cut_off),
        "start": np.where(ran, replay.start_us / US_PER_SECOND, np.nan),
        "end": np.where(ran, replay.ended_at_us / US_PER_SECOND, np.nan),
        "state": state,
        "wait": wait,
        "preemptions": np.bincount(evicted, minlength=len(trace)),
    }


def _eligible(replay: Replay, succeeded: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return when each job had been submitted and all that it waits for had succeeded, or NaN for never."""
    trace = replay.trace
    eligible = trace.submit_us / US_PER_SECOND
    if trace.has_dependencies:
        row_of = {id: row for row, id in enumerate(trace.ids)}
        ends = np.where(succeeded, replay.ended_at_us / US_PER_SECOND, np.nan)
        pairs = [(row_of[id], row_of[other]) for id, each in trace.orderings.items() for other in each.after]
        dependents, prerequisites = np.array(pairs).T
        with np.errstate(invalid="ignore"):
            np.maximum.at(eligible, dependents, ends[prerequisites])
    return eligible


def _utilization(
    replay: Replay, started: _Rows, evictions: NDArray[np.int64], makespan: float
) -> dict[str, float]:
    """Return the share in use of each resource that jobs ask for and every cluster has a known amount of."""
    evicted, _, placed_us, ended_us, _ = evictions
    demands, since_us = replay.trace.demands, replay.trace.measured_from_us
    # What jobs held before the measured period does not count.
    held_us = np.maximum(replay.ended_at_us, since_us) - np.maximum(replay.placed_at_us, since_us)
    np.add.at(held_us, evicted, np.maximum(ended_us, since_us) - np.maximum(placed_us, since_us))
    seconds_by_demand = np.bincount(
        replay.trace.demand[started], held_us[started] / US_PER_SECOND, len(demands)
    )
    shares = {}
    for name, (field, axis) in RESOURCE_FIELDS.items():
        used = seconds_by_demand @ np.array([getattr(each.total, field) for each in demands], np.float64)
        sizes = [size_of(cluster, axis) for cluster in replay.scenario.clusters]
        if used and None not in sizes and (size := sum(filter(None, sizes))):
            shares[name] = float(used / (size * makespan))
    return shares


def size_of(cluster: Cluster, axis: int) -> int | None:
    """Return how much of a resource the scheduler may use on a cluster, or None if that is not tracked."""
    room = capacity_of(cluster)
    size = UNLIMITED if room is None else room.get(FIXED_AXES[axis], 0)
    return None if size >= UNLIMITED else size
