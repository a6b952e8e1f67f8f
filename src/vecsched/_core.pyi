from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeAlias, TypeVar, final, overload

import numpy as np
from numpy.typing import NDArray

from vecsched._engine.arrays.layout import Layout
from vecsched.model import Demand, Environment, Retry
from vecsched.model.results import Ended, Finalizer, Gate, OutcomeLike, Released, Shrunk, Stop
from vecsched.model.workload import DemandLike

_T = TypeVar("_T")
_Each: TypeAlias = _T | Sequence[_T] | NDArray[Any]
_Duration: TypeAlias = float | timedelta | str | None

BUCKET_TOPS: tuple[float, ...]

@final
class Placement:
    @property
    def action(self) -> str:
        """The id of the action to start."""
    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1. Pass it to `started` and `finish`."""
    @property
    def queue(self) -> str:
        """The name of the queue that the attempt is charged to."""
    @property
    def cluster(self) -> str:
        """The name of the cluster to start it on."""
    @property
    def worker(self) -> str | None:
        """The id of the worker that gets it, or None if the scheduler does not use workers."""
    @property
    def demand(self) -> Demand:
        """What the attempt is charged for. In a warm pool, that is only the replicas that it adds."""
    @property
    def replica(self) -> int | None: ...
    @property
    def gpu_models(self) -> tuple[str | None, ...]: ...
    @property
    def nodes(self) -> tuple[str, ...]: ...
    @property
    def data(self) -> Any:
        """The value that was given to `submit` as `data`."""
    def to_dict(self) -> dict[str, Any]: ...

@final
class Placed(Sequence[Placement]):
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: int) -> Placement: ...
    @overload
    def __getitem__(self, index: slice) -> list[Placement]: ...
    def columns(self) -> dict[str, NDArray[Any]]: ...

@final
class Decisions:
    @property
    def placed(self) -> Placed:
        """The attempts that the caller must now start, in the order in which they were decided."""
    @property
    def stops(self) -> list[Stop]: ...
    @property
    def finalizers(self) -> list[Finalizer]: ...
    @property
    def released(self) -> list[Released]: ...
    @property
    def shrunk(self) -> list[Shrunk]: ...
    @property
    def ended(self) -> list[Ended]: ...
    @property
    def next_wakeup(self) -> float | None: ...
    def to_dict(self) -> dict[str, Any]: ...

class Engine:
    def submit(
        self,
        id: str,
        demand: DemandLike | None = None,
        *,
        queue: str = "default",
        run: str | None = None,
        parent: str | None = None,
        task: str | None = None,
        environment: Environment | None = None,
        clusters: Iterable[str] | None = None,
        prefer: Iterable[str] | None = None,
        max_runtime: _Duration = None,
        max_queued_time: _Duration = None,
        deadline: _Duration = None,
        retry: Retry | None = None,
        preemptible: bool = False,
        finalize: bool = False,
        priority: int = 0,
        expected_runtime: _Duration = None,
        after: Iterable[str] | None = None,
        not_before: float | datetime | None = None,
        hold: bool = False,
        data: object = None,
        _kind: str | None = None,
    ) -> bool:
        """Add an action to a queue. Return False, and change nothing, if this repeats an earlier submit.

        Raises `Conflict` for a known id with other arguments, and `Rejected` if the queue or a tenant will
        not take the action. A duration is a number of seconds, a `timedelta`, or text such as `"1h30m"`.

        Args:
            id: A name for the action, which no other known action has.
            demand: What it needs. A `Workload` also supplies the options that are left out.
            queue: The queue that it waits in.
            run: The run that it belongs to, such as one workflow.
            parent: The action that waits for this one to end.
            task: The name under which its runtime is remembered, to predict later ones.
            environment: The warm pool to run in.
            clusters: The only clusters, among those of its queue, that it may use.
            prefer: The clusters to take first, in order, if it can start there.
            max_runtime: The time limit of each attempt. Backfill relies on it too.
            max_queued_time: How long each attempt may wait to start.
            deadline: The time limit over all attempts, counted from now.
            retry: How often a failed attempt is repeated, and after what delay.
            preemptible: Whether it may be evicted to make room for other work.
            finalize: Whether each attempt that ends is followed by a `Finalizer`.
            priority: Its priority within its queue. Higher goes first.
            expected_runtime: Your own prediction, which is used in place of the task's history.
            after: The ids of actions that must succeed before it starts.
            not_before: Its earliest start, on the scheduler's clock.
            hold: Whether it waits until `release` is called.
            data: Any value of your own, which comes back in every result about the action.
        """
    def submit_many(
        self,
        ids: Iterable[str],
        demands: _Each[DemandLike | None] = None,
        *,
        queue: _Each[str] = "default",
        run: _Each[str | None] = None,
        parent: _Each[str | None] = None,
        task: _Each[str | None] = None,
        environment: _Each[Environment | None] = None,
        clusters: _Each[Iterable[str] | None] = None,
        prefer: _Each[Iterable[str] | None] = None,
        max_runtime: _Each[_Duration] = None,
        max_queued_time: _Each[_Duration] = None,
        deadline: _Each[_Duration] = None,
        retry: _Each[Retry | None] = None,
        preemptible: _Each[bool] = False,
        finalize: _Each[bool] = False,
        priority: _Each[int] = 0,
        expected_runtime: _Each[_Duration] = None,
        after: _Each[Iterable[str] | None] = None,
        not_before: _Each[float | datetime | None] = None,
        hold: _Each[bool] = False,
        data: object = None,
        _kind: _Each[str | None] = None,
    ) -> NDArray[np.bool_]: ...
    def tick(self) -> Decisions: ...
    def started(self, id: str, *, attempt: int | None = None) -> bool: ...
    def finish(
        self,
        id: str,
        outcome: OutcomeLike = "succeeded",
        *,
        reason: str | None = None,
        attempt: int | None = None,
        retry: bool = True,
    ) -> bool: ...
    def finish_many(
        self,
        ids: Iterable[str],
        outcomes: _Each[OutcomeLike] = "succeeded",
        *,
        attempts: _Each[int | None] = None,
        retry: _Each[bool] = True,
    ) -> NDArray[np.bool_]: ...
    def cancel(self, id: str) -> bool: ...
    def rollback(self, id: str, *, attempt: int | None = None) -> bool: ...
    def finalized(self, id: str, *, attempt: int | None = None) -> bool: ...
    def update(
        self,
        id: str,
        *,
        demand: DemandLike | None = None,
        queue: str | None = None,
        priority: int | None = None,
    ) -> bool: ...
    def hold(self, id: str) -> bool: ...
    def release(self, id: str) -> bool: ...
    def open_run(self, run: str, *, queue: str = "default") -> bool: ...
    def close_run(self, run: str) -> bool: ...
    def cancel_run(self, run: str) -> int: ...
    def record_runtime(self, task: str, seconds: float | timedelta | str) -> None: ...
    def _set_up(
        self,
        clock: Callable[[], float],
        gate: Gate,
        use_workers: bool,
        remember: int | None,
        cluster_scorer: object,
        node_scorer: object,
    ) -> None: ...
    @property
    def _layout(self) -> Layout: ...
    @property
    def _clock(self) -> Callable[[], float]: ...
    def _limit_run(self, run: str, queue: str, concurrency: int | None) -> None: ...
    def _check_room(self, queue: str, run: str | None, count: int) -> None: ...
    def _set_kind(self, id: str, kind: str | None) -> None: ...
    def _tick_up_to(self, placements: int) -> Decisions: ...
    def _confirm_releases(self) -> None: ...
    def _limit_evictors(self, most: int) -> None: ...
    def _forget(self, keep: int, before: float, most: int) -> int: ...
