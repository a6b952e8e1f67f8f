"""The arguments that both runners take."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from vecsched._internal import Placement
from vecsched.model.results import Ended, Finalizer, Released, Stop
from vecsched.runner._calls import Calls
from vecsched.runner._decision_queue import Decision
from vecsched.runner._driver import Driver
from vecsched.scheduler import Scheduler


class BaseRunner(Calls):
    def __init__(
        self,
        scheduler: Scheduler,
        *,
        dispatch: Callable[[Placement], object],
        stop: Callable[[Stop], object] | None = None,
        finalize: Callable[[Finalizer], object] | None = None,
        pool: int = 4,
        max_pending: int = 1024,
        backstop: float | timedelta | str = 0.1,
        on_tick: Callable[[list[Ended], list[Released]], object] | None = None,
        on_error: Callable[[BaseException, Decision | None], object] | None = None,
    ) -> None:
        handlers: dict[str, Callable[..., Any] | None] = {
            "dispatch": dispatch,
            "stop": stop,
            "finalize": finalize,
            "on_tick": on_tick,
            "on_error": on_error,
        }
        self._driver = Driver(scheduler, handlers, pool, max_pending, backstop)
        self._prepare(handlers)

    def _prepare(self, handlers: Mapping[str, object]) -> None:
        """Refuse handlers that this kind of runner cannot call, and make what it needs to start."""
        raise NotImplementedError
