"""The future of a call."""

import concurrent.futures as cf
from typing import Protocol, TypeVar

from vecsched.model.results import Wait

_T = TypeVar("_T")


class Owner(Protocol):
    """What a future asks of the loop that made it."""

    def cancel(self, action: str) -> bool: ...
    def explain(self, action: str) -> Wait | None: ...
    def is_in_flight(self, action: str) -> bool: ...


class Future(cf.Future[_T]):
    """A `concurrent.futures.Future` that can explain its wait, and can be cancelled while it runs.

    The base class refuses to cancel a running future, and a call may go back to its queue. So the base
    class's state stays pending until the end.
    """

    def __init__(self, action: str, owner: Owner) -> None:
        super().__init__()
        self.action = action
        self._owner = owner
        self._why_cancelled = "cancel"
        self._final_wait: Wait | None = None

    def explain(self) -> Wait | None:
        """Return why the call waits, or why it could never start. Otherwise return None."""
        return self._owner.explain(self.action) or self._final_wait

    def cancel(self) -> bool:
        """Cancel the call, and set its `stopping` if it runs. Return False if it had ended otherwise."""
        return super().cancel() if self._owner.cancel(self.action) else self.cancelled()

    def running(self) -> bool:
        """Return whether the call has been admitted, and has neither ended nor been cancelled."""
        return self._owner.is_in_flight(self.action) and not self.done()

    def result(self, timeout: float | None = None) -> _T:
        """Wait for the call to end, and return its result or raise its exception."""
        try:
            return super().result(timeout)
        except cf.CancelledError:
            if not self.cancelled():
                raise
            raise cf.CancelledError(f'action "{self.action}" was cancelled: {self._why_cancelled}') from None

    def __repr__(self) -> str:
        if self.done():
            state = "cancelled" if self.cancelled() else "succeeded" if self.exception() is None else "failed"
        else:
            state = "running" if self.running() else "pending"
        return f"<Future {self.action}: {state}>"

    def _end_as_cancelled(self, why: str) -> None:
        """Cancel the future if it is not yet, and wake `concurrent.futures.wait` and `as_completed`."""
        self._why_cancelled = why
        super().cancel()
        self.set_running_or_notify_cancel()
