"""What both runners share on the caller's side: their arguments, and the warning about a missing `stop`."""

import os
import warnings
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, Protocol

from vecsched._internal import Placement
from vecsched.model.results import Ended, Finalizer, Released, Shrunk, Status, Stop
from vecsched.runner._calls import Calls
from vecsched.runner._decision_queue import Decision
from vecsched.runner._driver import Driver
from vecsched.runner._stop_warning import Arguments, option_that_stops, with_workloads
from vecsched.scheduler import Scheduler


class _OnTickWithShrunk(Protocol):
    def __call__(
        self, ended: list[Ended], released: list[Released], /, *, shrunk: list[Shrunk]
    ) -> object: ...


class BaseRunner(Calls):
    def __init__(
        self,
        scheduler: Scheduler,
        *,
        dispatch: Callable[[Placement], object] | None = None,
        stop: Callable[[Stop], object] | None = None,
        finalize: Callable[[Finalizer], object] | None = None,
        pool: int = 4,
        max_pending: int = 1024,
        backstop: float | timedelta | str = 0.1,
        on_tick: Callable[[list[Ended], list[Released]], object] | _OnTickWithShrunk | None = None,
        on_error: Callable[[BaseException, Decision | None], object] | None = None,
        on_end: Callable[[Status], object] | None = None,
        store: str | os.PathLike[str] | None = None,
    ) -> None:
        handlers: dict[str, Callable[..., Any] | None] = {
            "dispatch": dispatch,
            "stop": stop,
            "finalize": finalize,
            "on_tick": on_tick,
            "on_error": on_error,
            "on_end": on_end,
        }
        self._driver = Driver(scheduler, handlers, pool, max_pending, backstop)
        self._may_warn = stop is None
        self._prepare(handlers)
        # This comes last, so that a bad argument leaves the file and the scheduler alone.
        if store is not None:
            self._driver.open_store(store)

    def __repr__(self) -> str:
        # Any thread may ask, so this does not read the scheduler.
        driver = self._driver
        state = "closed" if driver.closed else "running" if driver.started else "not started"
        store = "" if driver.store is None else f", {driver.store.name}"
        return f"<{type(self).__name__} {state}, pool={driver.pool}{store}>"

    def _warn_of_stops(self, args: tuple[Any, ...], options: dict[str, Any], stacklevel: int) -> Arguments:
        """Warn, once, of a submit whose work a runner without `stop` could not end. Return what to submit."""
        if not self._may_warn:
            return args, options
        args, options = with_workloads(args, options)
        if option := option_that_stops(args, options):
            self._may_warn = False
            warnings.warn(
                f"work submitted with {option} may have to be stopped, and this runner has no stop handler. "
                "It would run on, and stay charged. Give the runner stop=FUNCTION.",
                RuntimeWarning,
                stacklevel=stacklevel + 1,
            )
        return args, options

    def _prepare(self, handlers: Mapping[str, object]) -> None:
        """Refuse handlers that this kind of runner cannot call, and make what it needs to start."""
        raise NotImplementedError
