"""Actions, as the API shows them. Times are seconds since 1970."""

import functools
import json
import time
from collections.abc import Callable, Mapping
from typing import Any, Final

import msgspec
from msgspec import Struct

from vecsched._internal import TenantWait, parse_demand
from vecsched.model import Demand
from vecsched.model.results import Wait
from vecsched.scheduler import Scheduler
from vecsched.service.storage import usage
from vecsched.service.storage.history import StoredAction, Summary
from vecsched.service.storage.rows import Attempt, Conditions, decode_launch

FAILURES: Final = {"failed": "application", "lost": "infrastructure"}


class WaitView(Struct):
    reason: str
    message: str
    blocked_by: str | None
    since: float
    start_estimate: float | None
    tenant: str | None = None  # the one whose quota it waits for


class EvictionView(Struct):
    """Who took an attempt's room, and by what right. The names are None if they are another tenant's."""

    action: str | None
    queue: str | None
    right: str
    guarantor: str | None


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
    eviction: EvictionView | None
    cost: float | None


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
    priority: int
    held: bool
    expected_runtime: float | None
    deadline: float | None
    not_before: float | None
    after: list[str]
    owner: str | None
    environment: str | None
    index: int | None  # in its array
    cost: float | None  # so far, of all attempts
    admitted_in_place: bool  # then `workload` is its object, as KIND NAMESPACE/NAME
    max_queued_time: float | None
    waiting_since: float | None  # of a pending action: its submit, or the end of its latest attempt
    # Only when one action is shown. A prerequisite that has outlived the retention has no state.
    after_states: dict[str, str | None] | None = None
    failed_dependency: str | None = None  # the action in `after` whose end cancelled this one
    wait: WaitView | None = None


def action_view(stored: StoredAction, can_see: Callable[[str], bool]) -> ActionView:
    """Show an action, without the names of others whose queues the caller may not see."""
    record, attempts = stored.record, [_attempt_view(each) for each in stored.attempts]
    launch = decode_launch(record.data)
    conditions = launch.conditions or Conditions()
    _hide_evictors(attempts, can_see)
    # An action that ended while it waited for a retry has no exit code of its own.
    has_exit_code = record.ended_at is not None and attempts and attempts[-1].attempt == record.attempt
    # While an attempt is in flight, the reason shown is its worker's latest note.
    is_in_flight = attempts and attempts[-1].ended_at is None
    costs = [each.cost for each in attempts if each.cost is not None]
    entered_queue_at = attempts[-1].ended_at if attempts else record.submitted_at
    return ActionView(
        id=record.id,
        state=record.state,
        attempt=record.attempt,
        queue=record.queue,
        cluster=record.cluster,
        run=record.run,
        task=record.task,
        parent=record.parent,
        demand=json.loads(record.demand_json),
        total=_total_of(record.demand_json),
        command=launch.command,
        image=launch.image,
        workload=launch.title,
        max_runtime=record.max_runtime,
        preemptible=record.preemptible,
        submitted_at=record.submitted_at,
        placed_at=record.placed_at,
        started_at=record.started_at,
        ended_at=record.ended_at,
        reason=attempts[-1].reason if is_in_flight else record.end_reason,
        exit_code=attempts[-1].exit_code if has_exit_code else None,
        data=launch.data,
        attempts=attempts,
        priority=record.priority,
        held=record.held,
        expected_runtime=record.expected_runtime,
        deadline=record.deadline,
        not_before=conditions.not_before,
        after=[id for id, queue in conditions.after.items() if can_see(queue)],
        owner=launch.owner,
        environment=launch.environment,
        index=launch.index,
        cost=sum(costs) if costs else None,
        admitted_in_place=launch.admitted is not None,
        max_queued_time=record.max_queued_time,
        waiting_since=entered_queue_at if record.state == "pending" else None,
    )


@functools.lru_cache(maxsize=1024)
def _total_of(text: str) -> dict[str, int]:
    return total_view(parse_demand(text))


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
        None if each.eviction is None else EvictionView(**msgspec.structs.asdict(each.eviction)),
        usage.cost_of(each, time.time()),
    )


def _hide_evictors(attempts: list[AttemptView], can_see: Callable[[str], bool]) -> None:
    """Take the names out of each eviction for a queue that the caller may not see."""
    for attempt in attempts:
        if (eviction := attempt.eviction) and eviction.queue is not None and not can_see(eviction.queue):
            attempt.eviction = EvictionView(None, None, eviction.right, None)


def failed_dependency(view: ActionView, seq: int, others: Mapping[str, Summary | None]) -> str | None:
    """Return the prerequisite that first ended badly. An action later than `seq` only reuses its id."""
    ends = (
        (other.ended_at, other.seq, id)
        for id in view.after
        if (other := others[id]) and other.seq < seq and other.ended_at and other.state != "succeeded"
    )
    return min(ends, default=(0, 0, None))[2]


def wait_view(scheduler: Scheduler, wait: Wait | None, can_see: Callable[[str], bool]) -> WaitView | None:
    if wait is None:
        return None
    message, head = wait.message, wait.blocked_by
    if head is not None and not can_see(scheduler.status(head).queue):
        message, head = "waits for another tenant's action", None
    tenant = wait.tenant if isinstance(wait, TenantWait) else None
    return WaitView(wait.reason.value, message, head, wait.since, wait.start_estimate, tenant)
