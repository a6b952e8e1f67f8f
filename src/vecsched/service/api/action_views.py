"""Actions, as the API shows them. Times are seconds since 1970."""

import functools
import json
from collections.abc import Callable
from typing import Any, Final

import msgspec
from msgspec import Struct

from vecsched._engine.records import value_of
from vecsched.model import Demand
from vecsched.model.results import Wait
from vecsched.scheduler import Scheduler
from vecsched.service.storage.history import StoredAction
from vecsched.service.storage.rows import Attempt, LaunchSpec

FAILURES: Final = {"failed": "application", "lost": "infrastructure"}


class WaitView(Struct):
    reason: str
    message: str
    blocked_by: str | None
    since: float
    start_estimate: float | None


class AttemptView(Struct):
    attempt: int
    cluster: str
    workers: list[str]
    gpu_models: list[str | None]
    placed_at: float
    started_at: float | None
    ended_at: float | None
    outcome: str | None
    failure: str | None
    exit_code: int | None
    reason: str | None


class ActionView(Struct):
    id: str
    state: str
    attempt: int
    queue: str
    cluster: str | None
    run: str | None
    task: str | None
    parent: str | None
    demand: dict[str, Any]
    total: dict[str, int]
    command: list[str] | None
    image: str | None
    workload: str | None  # its kind and name
    max_runtime: float | None
    preemptible: bool
    submitted_at: float | None
    placed_at: float | None
    started_at: float | None
    ended_at: float | None
    reason: str | None
    exit_code: int | None
    data: Any
    attempts: list[AttemptView]
    wait: WaitView | None = None


def action_view(stored: StoredAction) -> ActionView:
    value, attempts = stored.value, [_attempt_view(each) for each in stored.attempts]
    launch, request = msgspec.json.decode(value["data"], type=LaunchSpec), value.get("request", {})
    state = value["state"]
    is_last = "ended" in value and attempts and attempts[-1].attempt == value["attempt"]
    reason = value.get("reason", value.get("cause") if state in ("failed", "timed_out") else None)
    if attempts and attempts[-1].ended_at is None:
        reason = attempts[-1].reason

    def seconds(key: str) -> float | None:
        return value[key] / 1e6 if key in value else None

    return ActionView(
        id=value["id"],
        state=state,
        attempt=value["attempt"],
        queue=value["queue"],
        cluster=value.get("cluster"),
        run=value.get("run"),
        task=request.get("task"),
        parent=request.get("parent"),
        demand=json.loads(value["demand"]),
        total=_total_of(value["demand"]),
        command=launch.command,
        image=launch.image,
        workload=launch.title,
        max_runtime=seconds("max_runtime"),
        preemptible=request.get("preemptible", False),
        submitted_at=seconds("submitted"),
        placed_at=seconds("placed"),
        started_at=seconds("started"),
        ended_at=seconds("ended"),
        reason=reason,
        exit_code=attempts[-1].exit_code if is_last else None,
        data=launch.data,
        attempts=attempts,
    )


@functools.lru_cache(maxsize=1024)
def _total_of(text: str) -> dict[str, int]:
    return total_view(value_of(Demand, text) or Demand())


def total_view(demand: Demand) -> dict[str, int]:
    names = ("cpu_milli", "memory_bytes", "disk_bytes", "gpus")
    return {"pods": demand.pod_count, **{name: getattr(demand.total, name) for name in names}}


def _attempt_view(each: Attempt) -> AttemptView:
    has_ended = each.ended_at is not None
    outcome, code, reason = (
        (each.outcome, each.exit_code, each.reason) if has_ended else (None, None, each.note)
    )
    return AttemptView(
        each.number,
        each.cluster,
        [part.worker for part in each.parts],
        each.gpu_models,
        each.placed_at,
        each.started_at,
        each.ended_at,
        outcome,
        FAILURES.get(outcome or ""),
        code,
        reason,
    )


def wait_view(scheduler: Scheduler, wait: Wait | None, can_see: Callable[[str], bool]) -> WaitView | None:
    if wait is None:
        return None
    message, head = wait.message, wait.blocked_by
    if head is not None and not can_see(scheduler.status(head).queue):
        message, head = "waits for another tenant's action", None
    return WaitView(wait.reason.value, message, head, wait.since, wait.start_estimate)
