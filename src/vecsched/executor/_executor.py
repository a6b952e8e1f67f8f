"""`Executor` and its views: the arguments that they take, and how they shut down."""

import concurrent.futures as cf
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from types import TracebackType
from typing import Any, Literal, ParamSpec, Protocol, TypeAlias, TypeVar

from vecsched.executor._attempt import Call
from vecsched.executor._backends import backends_by_cluster
from vecsched.executor._future import Future
from vecsched.executor._loop import Loop
from vecsched.model import Conflict, Demand, InvalidInput
from vecsched.model.errors import nearest, quote
from vecsched.model.workload import DemandLike
from vecsched.scheduler import Scheduler

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _DaskClient(Protocol):
    """Stands for `dask.distributed.Client` in type hints, since Dask need not be installed."""

    def nthreads(self) -> Any: ...


_Pool: TypeAlias = cf.Executor | _DaskClient

_OPTIONS = [
    name
    for name, parameter in inspect.signature(Scheduler.submit).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
]

# The loops that have not ended, by the `id` of their scheduler.
_LOOPS: dict[int, Loop] = {}


class Executor(cf.Executor):
    """Hands each call to `backend` only once `scheduler` has admitted it.

    `backend` is a `concurrent.futures` executor, a Dask `Client`, or a mapping of them by cluster. It stays
    open after `shutdown`. Until then, leave the scheduler itself alone.
    """

    def __init__(self, scheduler: Scheduler, backend: _Pool | Mapping[str, _Pool]) -> None:
        _check_scheduler(scheduler)
        backends = backends_by_cluster(backend, scheduler.clusters)
        self._loop = Loop(scheduler, backends, partial(_LOOPS.pop, id(scheduler), None))
        _LOOPS[id(scheduler)] = self._loop
        self._loop.start()
        weakref.finalize(self, self._loop.close)
        # Any thread may ask, so this is made once, of what cannot change.
        self._description = f"<Executor clusters={list(scheduler.clusters)!r} backend={backend!r}>"

    def __repr__(self) -> str:
        return self._description

    def options(self, demand: DemandLike | None = None, **submit_options: Any) -> "View":
        """Return a view whose calls have this demand and these options of `Scheduler.submit`.

        `after` takes futures as well as ids.
        """
        return View(self, demand, submit_options)

    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        """Submit a call that asks for no resources to the queue `default`."""
        return self.options().submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. `cancel_futures` cancels the pending ones, and `wait` waits for the rest.

        Ctrl-C during the wait cancels every call.
        """
        try:
            self._loop.close()
            if cancel_futures:
                self._loop.cancel_all(running_too=False)
            if wait:
                self._loop.join()
        except KeyboardInterrupt:
            self._loop.cancel_all(running_too=True)
            raise

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> Literal[False]:
        if isinstance(error, KeyboardInterrupt):
            self._loop.close()
            self._loop.cancel_all(running_too=True)
        self.shutdown()
        return False


class View(cf.Executor):
    """An executor's `submit` and `map`, with a demand and options. Shutting a view down does nothing."""

    def __init__(self, executor: Executor, demand: object, options: dict[str, Any]) -> None:
        for name in options:
            if name not in _OPTIONS:
                fix = nearest(name, _OPTIONS) or " Resources go in the demand, as in Demand.pods(1, gpu=2)."
                raise InvalidInput(f"options has {quote(name)}, which is no option of Scheduler.submit.{fix}")
        if options.get("hold"):
            raise InvalidInput(
                "options has hold=True, but nothing can release an Executor's call. Use after or not_before."
            )
        if options.get("finalize"):
            raise InvalidInput(
                "options has finalize=True, but an Executor has no finalizers. Clean up inside the function."
            )
        # This keeps the executor open while the view is in use.
        self._executor = executor
        self._demand = demand
        # Every call reads the options again, so an iterator must not be used up by the first.
        self._options = {
            name: list(value) if name != "data" and isinstance(value, Iterator) else value
            for name, value in options.items()
        }
        self._after = _prerequisites(self._options.pop("after", None), executor._loop)
        # Calls with equal needs are all feasible or all infeasible.
        self._needs: Hashable = object()
        if demand is None or isinstance(demand, Demand):
            where = (options.get("queue"), self._options.get("clusters"), options.get("environment"))
            self._needs = (demand, repr(where))

    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        """Submit a call, and return its future. It raises what `Scheduler.submit` would."""
        if not callable(fn):
            raise InvalidInput(f"submit takes a function, not {quote(fn)}. Write submit(function, *args).")
        options = self._options
        if self._after:
            options = {**options, "after": _unmet(self._after)}
        return self._executor._loop.submit(Call(fn, args, kwargs), self._demand, options, self._needs)

    def __repr__(self) -> str:
        options = {**self._options, "after": self._after} if self._after else self._options
        shown = [repr(self._demand), *(f"{name}={value!r}" for name, value in options.items())]
        return f"Executor.options({', '.join(shown)})"


def _check_scheduler(scheduler: object) -> None:
    if not isinstance(scheduler, Scheduler):
        raise InvalidInput(
            f"an Executor's first argument is {quote(scheduler)}. Write Executor(scheduler, backend)."
        )
    if id(scheduler) in _LOOPS:
        raise Conflict("the scheduler belongs to another Executor. Use that one, or shut it down first.")
    stats = scheduler.stats()
    if stats.pending or stats.in_flight:
        raise Conflict(
            "the scheduler has unfinished actions, for which an Executor has no function to call. "
            "Finish or cancel them first, or make a new scheduler."
        )


def _prerequisites(after: object, loop: Loop) -> list[Any]:
    if after is None:
        return []
    items = list(after) if isinstance(after, Iterable) and not isinstance(after, str) else [after]
    for item in items:
        if not isinstance(item, str) and not (isinstance(item, Future) and item._owner is loop):
            raise InvalidInput(
                f"after has {quote(item)}, which this Executor did not return. Give its futures or their ids."
            )
    return items


def _unmet(after: list[Any]) -> list[str]:
    """Return the ids to wait for. A future that has succeeded is left out, as its id may be forgotten."""
    return [
        item if isinstance(item, str) else item.action
        for item in after
        if isinstance(item, str) or not item.done() or item.cancelled() or item.exception() is not None
    ]


def _finish_at_exit() -> None:
    """Wait for the calls of executors that were not shut down, as the standard library's pools do."""
    for loop in list(_LOOPS.values()):
        loop.close()
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
            loop.cancel_all(running_too=True)
        try:
            loop.join()
        except KeyboardInterrupt:
            loop.cancel_all(running_too=True)
            raise


# The standard pools close in hooks of this kind, before `atexit` runs. The hook that came last runs first.
threading._register_atexit(_finish_at_exit)  # type: ignore[attr-defined]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LOOPS.clear)
