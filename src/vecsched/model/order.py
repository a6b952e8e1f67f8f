"""The orders within a queue, and what an order plugin is given."""

from typing import Any, Final

import attrs

from vecsched.model.demand import Demand
from vecsched.model.names import parse_name

BUILT_IN_ORDERS: Final = ("oldest", "shortest", "deadline")


def parse_order(value: object, what: str) -> str:
    """Return an order's name. Whether a plugin provides it is checked when a scheduler gets the queue."""
    return parse_name(value, what).strip().lower()


@attrs.frozen(kw_only=True)
class SubmittedAction:
    """An action as an order plugin sees it.

    `submitted_at` and `not_before` are times on the scheduler's clock. The other times are durations in
    seconds, and `deadline` counts from `submitted_at`. What was not given, or is not known, is None.
    """

    id: str
    queue: str = "default"
    demand: Demand = attrs.Factory(Demand)
    run: str | None = None
    task: str | None = None
    priority: int = 0
    submitted_at: float = 0.0
    not_before: float | None = None
    deadline: float | None = None
    max_queued_time: float | None = None
    max_runtime: float | None = None
    typical_runtime: float | None = None
    data: Any = attrs.field(default=None, eq=False)
