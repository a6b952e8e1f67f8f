"""The Scheduler's calls as a runner offers them: listed once, with the Scheduler's own signatures."""

from collections.abc import Callable, Coroutine, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from vecsched.model import Cluster, Queue, Tenant
from vecsched.runner._driver import Effect
from vecsched.scheduler import Scheduler

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Blocking:
    """Marks a runner whose calls return their results, so that type checkers see them so."""


class Awaited:
    """Marks a runner whose calls are coroutines, so that type checkers see them so."""


class _Call(Generic[_P, _R]):
    """Stands for a Scheduler's method until a runner's class puts its own kind of function there."""

    def __init__(
        self, method: Callable[Concatenate[Scheduler, _P], _R], effect: Effect = Effect.PLACE
    ) -> None:
        self.method = method
        self.effect = effect

    if TYPE_CHECKING:

        @overload
        def __get__(self, runner: Blocking, owner: type) -> Callable[_P, _R]: ...
        @overload
        def __get__(self, runner: Awaited, owner: type) -> Callable[_P, Coroutine[Any, Any, _R]]: ...
        def __get__(self, runner: object, owner: type) -> Any: ...


class Calls:
    """Every public call of a Scheduler but `tick`, which is the runner's to make."""

    submit = _Call(Scheduler.submit)
    submit_many = _Call(Scheduler.submit_many)
    started = _Call(Scheduler.started)
    finish = _Call(Scheduler.finish)
    finish_many = _Call(Scheduler.finish_many)
    rollback = _Call(Scheduler.rollback)
    finalized = _Call(Scheduler.finalized)
    update = _Call(Scheduler.update)
    resize = _Call(Scheduler.resize)
    hold = _Call(Scheduler.hold)
    release = _Call(Scheduler.release)
    cancel = _Call(Scheduler.cancel, Effect.STOP)
    open_run = _Call(Scheduler.open_run)
    close_run = _Call(Scheduler.close_run)
    cancel_run = _Call(Scheduler.cancel_run, Effect.STOP)
    record_runtime = _Call(Scheduler.record_runtime)

    set_queue = _Call(Scheduler.set_queue)
    set_cluster = _Call(Scheduler.set_cluster)
    set_tenant = _Call(Scheduler.set_tenant)
    remove_queue = _Call(Scheduler.remove_queue)
    remove_cluster = _Call(Scheduler.remove_cluster)
    remove_tenant = _Call(Scheduler.remove_tenant)
    drain = _Call(Scheduler.drain)
    resume = _Call(Scheduler.resume)
    fits = _Call(Scheduler.fits, Effect.NONE)
    set_health = _Call(Scheduler.set_health)
    set_external_usage = _Call(Scheduler.set_external_usage)
    connect_worker = _Call(Scheduler.connect_worker)
    disconnect_worker = _Call(Scheduler.disconnect_worker)
    restore = _Call(Scheduler.restore)

    explain = _Call(Scheduler.explain, Effect.NONE)
    why_not = _Call(Scheduler.why_not, Effect.NONE)
    status = _Call(Scheduler.status, Effect.NONE)
    actions = _Call(Scheduler.actions, Effect.NONE)
    usage = _Call(Scheduler.usage, Effect.NONE)
    stats = _Call(Scheduler.stats, Effect.NONE)
    validate = _Call(Scheduler.validate, Effect.NONE)
    snapshot = _Call(Scheduler.snapshot, Effect.NONE)
    changes = _Call(Scheduler.changes, Effect.NONE)

    def __init_subclass__(cls, forward: Callable[[str, Effect], Callable[..., Any]] | None = None) -> None:
        for name, call in vars(Calls).items():
            if forward and isinstance(call, _Call):
                setattr(cls, name, wraps(call.method)(forward(name, call.effect)))

    @property
    def queues(self) -> Mapping[str, Queue]:
        """A copy of the queues by name."""
        return self._view("queues")

    @property
    def clusters(self) -> Mapping[str, Cluster]:
        """A copy of the clusters by name."""
        return self._view("clusters")

    @property
    def tenants(self) -> Mapping[str, Tenant]:
        """A copy of the tenants by name."""
        return self._view("tenants")

    def _view(self, name: str) -> Mapping[str, Any]:
        raise NotImplementedError
