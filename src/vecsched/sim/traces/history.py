"""Turns a service's history into a trace, for `vecsched export` and for what-if replays.

An action is first read into a `PastAction`, from the API's JSON or from its stored record. It then becomes
one job, which lasts as long as the action's last attempt. `as_json_object` gives that job as a line of a
trace file. `trace_of` gives a trace in memory, which can also hold any demand and unfinished actions.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from statistics import median
from typing import Any, Final

import attrs

from vecsched._engine.records import value_of
from vecsched.config import from_plain
from vecsched.model import Demand
from vecsched.sim.traces.trace import MAX_SECONDS, US_PER_SECOND, Trace, TraceBuilder

_SECONDS_WITH_NO_HISTORY: Final = 600


@attrs.frozen(kw_only=True)
class PastAction:
    """What a trace needs to know about an action. Times are in seconds."""

    id: str
    queue: str
    demand: Demand
    submit: float
    has_ended: bool
    # How long its last attempt has held its resources. None if it is waiting, or ended without running.
    runtime: float | None
    max_runtime: float | None
    task: str | None
    run: str | None
    preemptible: bool
    priority: int = 0
    expected_runtime: float | None = None
    deadline: float | None = None
    after: tuple[str, ...] = ()
    dependency_failed: bool = False
    # When it first got its resources for an attempt that ran, if that is known.
    start: float | None = None
    # What the `after` of other actions calls it. The service may give one name to several actions over time.
    name: str = attrs.Factory(lambda self: self.id, takes_self=True)

    @classmethod
    def from_api(cls, action: Mapping[str, Any]) -> PastAction:
        """Read an item of `GET /actions`. Only an action that has ended is given a runtime."""
        started = [each for each in action["attempts"] if each["started_at"] is not None]
        has_ended = action["ended_at"] is not None
        return cls(
            demand=from_plain(Demand, action["demand"]),
            submit=action["submitted_at"],
            has_ended=has_ended,
            runtime=started[-1]["ended_at"] - started[-1]["placed_at"] if has_ended and started else None,
            **{key: action[key] for key in ("id", "queue", "max_runtime", "task", "run", "preemptible")},
            # An earlier release of the service does not give these.
            priority=action.get("priority") or 0,
            expected_runtime=action.get("expected_runtime"),
            deadline=action.get("deadline"),
            after=tuple(action.get("after") or ()),
            start=started[0]["placed_at"] if started else None,
        )

    @classmethod
    def from_record(cls, value: Mapping[str, Any], now: float) -> PastAction:
        """Read the value of an action's record. Its id is its place in the order of submission."""
        request = value.get("request", {})
        was_placed = "placed" in value and value["state"] != "pending"
        end_us = value.get("ended", now * US_PER_SECOND)
        return cls(
            id=str(value["order"]),
            queue=value["queue"],
            demand=value_of(Demand, value["demand"]) or Demand(),
            submit=value["submitted"] / US_PER_SECOND,
            has_ended="ended" in value,
            runtime=(end_us - value["placed"]) / US_PER_SECOND if was_placed else None,
            max_runtime=_seconds(value.get("max_runtime")),
            task=request.get("task"),
            run=value.get("run"),
            preemptible=request.get("preemptible", False),
            priority=value.get("priority", 0),
            expected_runtime=_seconds(request.get("expected_runtime")),
            deadline=_seconds(request.get("deadline")),
            after=tuple(request.get("after", ())),
            dependency_failed=value.get("cause") == "dependency_failed",
            name=value["id"],
        )

    @property
    def never_ran(self) -> bool:
        return self.has_ended and self.runtime is None


def _seconds(microseconds: int | None) -> float | None:
    return None if microseconds is None else microseconds / US_PER_SECOND


def as_json_object(action: PastAction) -> dict[str, Any]:
    """Return an action that ran and has ended as a line of a JSON Lines trace, with like pods."""
    total, pods = action.demand.total, action.demand.pod_count
    gpus, models = -(-(total.gpus or 0) // pods), "|".join(total.gpu_models)
    tolerates = sorted({each for pod_set in action.demand.pod_sets for each in pod_set.tolerates})
    job = {
        "id": action.id,
        "submit": action.submit,
        "start": action.start,
        "runtime": round(max(action.runtime or 0, 0.001), 3),
        "pods": pods,
        "cpu": f"{(total.cpu_milli or 0) // pods}m",
        "memory": (total.memory_bytes or 0) // pods,
        "gpu": f"{models}:{gpus}" if models else gpus,
        "tolerates": " ".join(tolerates) or None,
        **_label_rules(action.demand),
        "queue": action.queue,
        "max_runtime": action.max_runtime,
        "task": action.task,
        "run": action.run,
        "preemptible": action.preemptible,
        "priority": action.priority or None,
        "expected_runtime": action.expected_runtime,
        "deadline": action.deadline,
        "after": list(action.after) or None,
    }
    return {key: value for key, value in job.items() if value is not None}


def _label_rules(demand: Demand) -> dict[str, Any]:
    """Return the rules about labels that cover all the pods. One pod set's rule would bind the others too."""
    if len(demand.pod_sets) > 1:
        return {"within": demand.within}
    (pods,) = demand.pod_sets
    return {
        "within": pods.within or demand.within,
        "spread_by": pods.spread_by,
        "spread_limit": pods.spread_limit,
    }


def loses_detail(demand: Demand) -> bool:
    """Return whether a demand says more than `as_json_object` can write."""
    first, total = demand.pod_sets[0], demand.total
    is_within_two = len({first.within, demand.within} - {None}) > 1
    return bool(
        len(demand.pod_sets) > 1 or first.selector or is_within_two or total.custom or total.disk_bytes
    )


def trace_of(actions: Sequence[PastAction], queues: Collection[str]) -> tuple[Trace, Counter[str]]:
    """Return a trace of the actions in `queues`, and how many were `left_out` or had a runtime `guessed`.

    The actions are in order of submission. One that ended while it waited is kept, since other settings might
    have let it start, unless what ended it was a failed dependency. A dependency on one that is not in the
    trace counts as met.
    """
    medians = _median_runtimes(actions)
    builder, counts = TraceBuilder("recent history"), Counter[str]()
    id_by_name: dict[str, str] = {}
    for number, action in enumerate(actions, 1):
        if action.queue not in queues or action.dependency_failed:
            counts["left_out"] += 1
            id_by_name.pop(action.name, None)
            continue
        runtime = action.runtime or 0
        if not action.has_ended or action.never_ran:
            counts["guessed"] += 1
            runtime = max(runtime, _expected_runtime(action, medians))
        builder.job(
            number,
            action.id,
            action.submit,
            max(runtime, 1 / US_PER_SECOND),
            action.demand,
            max_runtime=action.max_runtime,
            queue=action.queue,
            task=action.task,
            run=action.run,
            preemptible=action.preemptible,
            priority=action.priority,
            expected_runtime=_capped(action.expected_runtime),
            deadline=_capped(action.deadline),
            after=[id_by_name[name] for name in action.after if name in id_by_name],
        )
        id_by_name[action.name] = action.id
    return builder.build(), counts


def _capped(seconds: float | None) -> float | None:
    """The scheduler takes longer durations than a trace does."""
    return None if seconds is None else min(seconds, MAX_SECONDS)


def _median_runtimes(actions: Sequence[PastAction]) -> dict[tuple[str, str | None], float]:
    """Return the median runtime by queue and task. The task None stands for the whole queue."""
    runtimes_us: dict[tuple[str, str | None], list[int]] = {}
    for action in actions:
        if action.has_ended and action.runtime is not None:
            for task in {action.task, None}:
                runtimes_us.setdefault((action.queue, task), []).append(round(action.runtime * US_PER_SECOND))
    return {key: median(each) / US_PER_SECOND for key, each in runtimes_us.items()}


def _expected_runtime(action: PastAction, medians: Mapping[tuple[str, str | None], float]) -> float:
    """Return the action's own prediction, or else its task's median, its limit, or its queue's median."""
    of_task = None if action.task is None else medians.get((action.queue, action.task))
    guess = _capped(action.expected_runtime) or of_task
    guess = guess or action.max_runtime or medians.get((action.queue, None), _SECONDS_WITH_NO_HISTORY)
    return min(guess, action.max_runtime or guess)
