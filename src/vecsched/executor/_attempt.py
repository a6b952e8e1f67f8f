"""One attempt of a call, and the interface through which a backend runs it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from vecsched._internal import Placement
from vecsched.model import InvalidInput
from vecsched.model.errors import quote
from vecsched.model.results import Outcome


class Call(NamedTuple):
    """A function and the arguments that it was submitted with."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


class PodEnd(NamedTuple):
    """A backend's report that a pod no longer runs. `value` is its result, or else its exception if any."""

    attempt: "Attempt"
    pod: int
    outcome: Outcome
    value: Any
    retry: bool = True


class Attempt:
    """A placed call. It is over, and stops being charged, when each of its pods has been reported."""

    __slots__ = ("backend", "call", "ends", "placement", "pods", "report", "stop_signal")

    def __init__(
        self, call: Call, placement: Placement, backend: "Backend", report: Callable[[PodEnd], None]
    ) -> None:
        self.call = call
        self.placement = placement
        self.backend = backend
        self.report = report
        self.pods = max(placement.demand.pod_count, 1)
        # The executor's loop fills this, in the order in which the pods ended.
        self.ends: list[tuple[int, Outcome, Any, bool]] = []
        # The backend keeps here whatever it needs to stop the pods.
        self.stop_signal: Any = None

    def returned(self, pod: int, is_complete: bool, result: object) -> None:
        """Report what `run_pod` returned."""
        self.report(PodEnd(self, pod, Outcome.SUCCEEDED if is_complete else Outcome.STOPPED, result))

    def raised(self, pod: int, error: BaseException) -> None:
        """Report a pod's exception. One such as `KeyboardInterrupt` or `SystemExit` is not retried."""
        self.report(PodEnd(self, pod, Outcome.FAILED, error, isinstance(error, Exception)))

    def lost(self, pod: int, error: BaseException) -> None:
        """Report that a pod's worker has died."""
        self.report(PodEnd(self, pod, Outcome.LOST, error))

    def refused(self, error: BaseException, first_pod: int = 0) -> None:
        """Report that the backend cannot take the pods from `first_pod` on, and that no retry would help."""
        for pod in range(first_pod, self.pods):
            self.report(PodEnd(self, pod, Outcome.FAILED, error, False))

    def too_wide(self, workers: int) -> None:
        """Refuse a gang whose pods could never all run at once, since they may wait for each other."""
        self.refused(
            InvalidInput(
                f"action {quote(self.placement.action)} is a gang of {self.pods} pods, but the backend of "
                f"cluster {quote(self.placement.cluster)} runs only {workers} at once. "
                f"Give it at least {self.pods} threads or processes, or ask for fewer pods."
            )
        )

    def verdict(self) -> tuple[Outcome, Any, bool]:
        """Return the outcome of the whole attempt, its result or exception, and whether it may be retried."""
        if self.pods == 1:
            return self.ends[0][1:]
        # A dead worker comes first, because it is the likely cause of the other pods' exceptions.
        for worst in (Outcome.LOST, Outcome.FAILED, Outcome.STOPPED):
            for _, outcome, value, retry in self.ends:
                if outcome is worst:
                    return outcome, value, retry
        return Outcome.SUCCEEDED, [end[2] for end in sorted(self.ends)], True


class Backend(Protocol):
    """Runs attempts. Only the executor's loop calls it, and no method waits for a pod."""

    def start(self, attempt: Attempt) -> None:
        """Run the pods, and report each exactly once, from any thread, when it really no longer runs."""

    def stop(self, attempt: Attempt) -> None:
        """Set `stopping` in the pods. This may be called more than once."""

    def forget(self, attempt: Attempt) -> None:
        """Clean up after an attempt whose pods have all been reported."""

    def close(self) -> None:
        """Free what this object made. The user's pool or client stays open."""
