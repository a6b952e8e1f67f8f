"""What a call can learn about itself while it runs. This code runs in the backend's workers."""

import os
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, Self

import attrs

from vecsched._internal import Placement
from vecsched.model import Conflict, Demand

_FILE_POLL_S = 0.02


class Flag(Protocol):
    """The reading half of a `threading.Event`."""

    def is_set(self) -> bool: ...
    def wait(self, timeout: float | None = None) -> bool: ...


@attrs.frozen
class FileFlag:
    """A flag that is set once a file exists. Unlike a `multiprocessing.Event`, it can be sent to any pool."""

    path: str

    def is_set(self) -> bool:
        return os.path.exists(self.path)

    def wait(self, timeout: float | None = None) -> bool:
        end = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.is_set():
            if (left_s := end - time.monotonic()) <= 0:
                return False
            time.sleep(min(left_s, _FILE_POLL_S))
        return True


class Stopping:
    """An event that is set when the call should return early.

    A call that has seen it set is taken to have left its work unfinished, so its result is dropped.
    """

    __slots__ = ("_flag", "_seen")

    def __init__(self, flag: Flag) -> None:
        self._flag = flag
        self._seen = False

    def is_set(self) -> bool:
        """Return whether the call has been asked to stop."""
        if self._flag.is_set():
            self._seen = True
        return self._seen

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until the call is asked to stop, or for `timeout` seconds. Return whether it was asked."""
        self._flag.wait(timeout)
        return self.is_set()

    # Without this, `if current().stopping:` would always be true.
    __bool__ = is_set

    def __repr__(self) -> str:
        return f"<Stopping: {'set' if self._flag.is_set() else 'unset'}>"


@attrs.frozen
class PlacementCopy:
    """The fields of a `Placement`, for another process. A `Placement` itself cannot be pickled."""

    action: str
    attempt: int
    queue: str
    cluster: str
    worker: str | None
    demand: Demand
    gpu_models: tuple[str | None, ...]
    nodes: tuple[str, ...]
    data: Any

    @classmethod
    def of(cls, placement: Placement) -> Self:
        return cls(*(getattr(placement, field.name) for field in attrs.fields(cls)))


class Current(NamedTuple):
    """The running call: where it was placed, which pod it is, counting from 0, and whether it should stop."""

    placement: Placement | PlacementCopy
    pod: int
    stopping: Stopping


_CURRENT: ContextVar[Current] = ContextVar("vecsched_current")


def current() -> Current:
    """Inside a call that an `Executor` runs, return its `placement`, its `pod` number and `stopping`."""
    try:
        return _CURRENT.get()
    except LookupError:
        raise Conflict(
            "current() was used outside a call that an Executor runs. Use it in the submitted function, "
            "and pass what it returns to any thread that the function starts."
        ) from None


def run_pod(
    placement: Placement | PlacementCopy,
    pod: int,
    flag: Flag,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> tuple[bool, Any]:
    """Call the function for one pod. Return whether it ran to its end, and its result if it did."""
    if flag.is_set():
        return False, None
    stopping = Stopping(flag)
    token = _CURRENT.set(Current(placement, pod, stopping))
    try:
        result = function(*args, **kwargs)
    finally:
        _CURRENT.reset(token)
    return (False, None) if stopping._seen else (True, result)
