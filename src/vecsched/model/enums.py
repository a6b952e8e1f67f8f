"""Named choices. Each is a string, and is read in any letter case."""

from enum import StrEnum
from typing import Literal, Self, TypeAlias

from vecsched.model.errors import InvalidInput, nearest, quote


class Choice(StrEnum):
    """A `StrEnum` that accepts any letter case, and `-` for `_`."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        folded = value.strip().lower().replace("-", "_")
        return next((member for member in cls if member.value == folded), None)

    @classmethod
    def parse(cls, value: object, what: str) -> Self:
        """Return the member that `value` names, or raise `InvalidInput` about `what`."""
        if isinstance(value, str):
            try:
                return cls(value)
            except ValueError:
                pass
        raise InvalidInput(f"{what} {quote(value)} is not one of: {', '.join(cls)}.{nearest(value, cls)}")


class Policy(Choice):
    """Which actions may overtake the first one in a queue, its head, while that does not fit.

    Under `strict_fifo` none may take what the head waits for, and under `greedy_capacity` any that fits may.
    Under `easy_backfill` those may that cannot delay the head, judged by time limits. `predictive_backfill`
    judges that by past runtimes.
    """

    STRICT_FIFO = "strict_fifo"
    GREEDY_CAPACITY = "greedy_capacity"
    EASY_BACKFILL = "easy_backfill"
    PREDICTIVE_BACKFILL = "predictive_backfill"


class OnInfeasible(Choice):
    """What becomes of an action that could not start even on an idle fleet."""

    WAIT = "wait"
    FAIL = "fail"


class PlacementMode(Choice):
    """Who picks the node for each pod: the cluster's own scheduler (`cluster`) or vecsched (`nodes`)."""

    CLUSTER = "cluster"
    NODES = "nodes"


class Lend(Choice):
    """Who may use the idle part of a queue's guarantee: any action, only preemptible ones, or none."""

    ANY = "any"
    PREEMPTIBLE = "preemptible"
    NONE = "none"


class RejectReason(Choice):
    """Why a submit was turned away."""

    DEPTH = "depth"
    NOT_ACTIVE = "not_active"
    UNKNOWN_QUEUE = "unknown_queue"
    TENANT_LIMIT = "tenant_limit"
    RATE = "rate"


# What an argument accepts. The spellings are listed so that a type checker catches a wrong one.
PolicyLike: TypeAlias = (
    Policy | Literal["strict_fifo", "greedy_capacity", "easy_backfill", "predictive_backfill"]
)
OnInfeasibleLike: TypeAlias = OnInfeasible | Literal["wait", "fail"]
PlacementModeLike: TypeAlias = PlacementMode | Literal["cluster", "nodes"]
LendLike: TypeAlias = Lend | Literal["any", "preemptible", "none"]
