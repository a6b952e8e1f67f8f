"""Searching and sorting the list of queues.

A sorted list gives each queue a `sort_key`: a text whose plain order is the order that was asked for. It
serves as the cursor, and a gateway merges its shards' pages by it without knowing what it is made of.
"""

from collections.abc import Callable
from typing import Final, Literal, TypeAlias

from vecsched._internal import head_of
from vecsched.model.results import Reason
from vecsched.scheduler import Scheduler
from vecsched.service.api import fleet_views
from vecsched.service.leader.pacing import Steps
from vecsched.service.leader.state import LeaderState

# A minus sign reverses the order.
Sort: TypeAlias = Literal[
    "name", "priority", "gpus", "in_flight", "pending", "head_since",
    "-name", "-priority", "-gpus", "-in_flight", "-pending", "-head_since",
]  # fmt: skip

# Actions that wait for these reasons are not yet asking for room.
_NOT_BLOCKED: Final = {Reason.NEW, Reason.BACKOFF, Reason.HELD, Reason.DEPENDENCY, Reason.NOT_BEFORE}
# This is added to a figure, so that it is positive and has a fixed number of digits.
_OFFSET: Final = 2 * 10**19


def _head_since_us(scheduler: Scheduler, name: str) -> int | None:
    head = head_of(scheduler, name)
    return None if head is None else round(head.since * 1e6)


_FIGURES: Final[dict[str, Callable[[Scheduler, str], int | None]]] = {
    "priority": lambda scheduler, name: scheduler.queues[name].priority,
    "gpus": lambda scheduler, name: scheduler.usage(queue=name).resources.gpus or 0,
    "in_flight": lambda scheduler, name: scheduler.usage(queue=name).in_flight,
    "pending": lambda scheduler, name: scheduler.usage(queue=name).pending,
    "head_since": _head_since_us,
}


def is_blocked(state: LeaderState, name: str) -> bool:
    """Tell whether a queue has an action that is eligible to start, and cannot."""
    return head_of(state.scheduler, name) is not None or bool(
        fleet_views.waiting_in(state, name).counts.keys() - _NOT_BLOCKED
    )


def matching(
    state: LeaderState, can_see: Callable[[str], bool], search: str, is_only_blocked: bool, sort: Sort | None
) -> Steps[dict[str, str]]:
    """Return the names of the queues that match, by their sort keys."""
    found, part = {}, search.casefold()
    for name in list(state.scheduler.queues):
        # A queue may have been deleted since the last step.
        is_match = name in state.scheduler.queues and part in name.casefold() and can_see(name)
        if is_match and (not is_only_blocked or is_blocked(state, name)):
            found[_sort_key(state.scheduler, name, sort or "name")] = name
        yield
    return found


def _sort_key(scheduler: Scheduler, name: str, sort: Sort) -> str:
    """Equal figures go by name. A queue that has no figure comes last in both directions."""
    if sort == "name":
        return name
    if sort == "-name":
        # Inverted bytes sort in reverse. The tilde is above every digit, so "ab" comes before "a".
        return bytes(255 - byte for byte in name.encode()).hex() + "~"
    figure = _FIGURES[sort.removeprefix("-")](scheduler, name)
    return f"~ {name}" if figure is None else f"{_OFFSET + (-figure if sort[0] == '-' else figure)} {name}"
