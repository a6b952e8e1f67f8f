"""Calls that the loops round the engine need, and that `Scheduler` does not offer to embedders."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager

from vecsched._core import Decisions
from vecsched._engine import cold
from vecsched._internal.records import Record
from vecsched.model import Demand, Queue
from vecsched.scheduler import Scheduler


def now(scheduler: Scheduler) -> float:
    """Return the time in seconds on the clock that the scheduler was given."""
    return float(scheduler._clock())


def tick_up_to(scheduler: Scheduler, placements: int) -> Decisions:
    """Tick, but stop placing actions once this many have been placed."""
    return scheduler._tick_up_to(placements)


def forget_ended(scheduler: Scheduler, *, keep: int, before: float, limit: int) -> int:
    """Forget the oldest ended actions, at most `limit` of them, and return how many were forgotten.

    An action is forgotten if it is not among the newest `keep`, or if it ended before the time `before`.
    """
    return scheduler._forget(keep, before, limit)


def restore_and_track(scheduler: Scheduler, records: Iterable[Record]) -> None:
    """Restore from a store's records, so that the next `take_changes` returns only what that store lacks."""
    scheduler.restore(records)
    cold.track_changes(scheduler)


def deferred_warnings(scheduler: Scheduler) -> AbstractContextManager[None]:
    """Have a series of changes log only the quota warnings that hold at its end."""
    return scheduler._quota_log.deferred()


def check_queue_references(scheduler: Scheduler, queue: Queue) -> None:
    """Raise `InvalidInput` if a queue names a tenant or a cluster that `set_queue` would not find."""
    scheduler._check_references(queue)


def limit_run(scheduler: Scheduler, run: str, queue: str, concurrency: int | None) -> None:
    """Open a run in a queue, and let at most `concurrency` of its actions there be in flight at once.

    The others wait as `per_run_concurrency`. The limit lasts until the run is closed and has no unfinished
    action in that queue. None lifts it.
    """
    scheduler._limit_run(run, queue, concurrency)


def check_room(scheduler: Scheduler, queue: str, run: str | None, count: int) -> None:
    """Raise `Rejected` if `submit_many` would refuse this many new actions now. It changes nothing.

    A tenant's `submit_rate` allows a burst of one second's worth, so it refuses any larger count.
    """
    scheduler._check_room(queue, run, count)


def resize_with_models(
    scheduler: Scheduler, id: str, demand: Demand, remove: Collection[int], models: Sequence[str | None]
) -> bool:
    """Do what `Scheduler.resize` does, but a pod set without pods may grow only on its one of `models`."""
    return cold.resize_attempt(scheduler, id, demand, None, remove, models)


def move_pods(scheduler: Scheduler, id: str, nodes: list[str]) -> bool:
    """Charge each pod of an attempt to the tracked node that it was found on, and tell whether any moved.

    The gate is not asked. A pod stays where it is if its cluster has no node of the name given.
    """
    return cold.move_pods(scheduler, id, nodes)


def set_pod_room(scheduler: Scheduler, cluster: str, node: str, pods: int | None) -> None:
    """Say how many of the scheduler's pods a tracked node takes beside others' pods. None is any number."""
    cold.put_pod_room(scheduler, cluster, node, pods)


def limit_evictors(scheduler: Scheduler, most: int) -> None:
    """Have a tick stop once this many actions have evicted in it, and ask for the next tick at once."""
    scheduler._limit_evictors(most)
