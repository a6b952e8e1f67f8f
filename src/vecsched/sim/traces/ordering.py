"""What a trace says about a job's place in its queue, and the checks on its dependencies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from vecsched.model.errors import InvalidInput, nearest, quote

_IDS_SHOWN: Final = 6
_IDS_SEARCHED: Final = 2000


class Ordering(NamedTuple):
    """Options of `Scheduler.submit`, under its names. Durations are in seconds."""

    priority: int = 0
    expected_runtime: float | None = None
    deadline: float | None = None
    after: tuple[str, ...] = ()


def without_unknown_jobs(
    orderings: Mapping[str, Ordering], line_of: Mapping[str, int]
) -> tuple[dict[str, Ordering], list[str]]:
    """Drop each dependency on a job that is not in the trace, and return a note if there are any.

    This is no error, since a log of one period names jobs of the period before.
    """
    kept, unknown = dict(orderings), list[tuple[str, str]]()
    for id, ordering in orderings.items():
        if missing := [(id, name) for name in ordering.after if name not in line_of]:
            unknown += missing
            kept[id] = ordering._replace(after=tuple(name for name in ordering.after if name in line_of))
    if not unknown:
        return kept, []
    id, name = unknown[0]
    others = [each for each, _ in zip(line_of, range(_IDS_SEARCHED), strict=False) if each != id]
    return kept, [
        f"Dependencies on jobs that are not in the trace, or whose rows were skipped, count as met: "
        f"{len(unknown):,}. The first is {quote(name)}, on line {line_of[id]}.{nearest(name, others)}"
    ]


def submission_order(
    name: str,
    ids: Sequence[str],
    submit_us: Sequence[int],
    orderings: Mapping[str, Ordering],
    line_of: Mapping[str, int],
) -> list[int]:
    """Return the rows in an order in which every job follows those that it waits for.

    The rows are already in order of submit time. One moves only to go before a dependent that was submitted
    at the same instant. The search is depth first, with its own stack, since a chain may be very long.
    """
    row_of = {id: row for row, id in enumerate(ids)}
    done: dict[int, None] = {}
    for first in range(len(ids)):
        if first in done:
            continue
        # Each job on the path waits for the next, and has an iterator over what else it waits for.
        path = {first: iter(orderings.get(ids[first], Ordering()).after)}
        stack = [first]
        while stack:
            row = stack[-1]
            other = next((row_of[id] for id in path[row] if row_of[id] not in done), None)
            if other is None:
                done[stack.pop()] = None
                del path[row]
            elif other in path:
                raise _cycle(f"{name}:{line_of[ids[row]]}", [ids[at] for at in stack[stack.index(other) :]])
            elif submit_us[other] > submit_us[row]:
                raise InvalidInput(
                    f"{name}:{line_of[ids[row]]}: job {quote(ids[row])} is after {quote(ids[other])} "
                    f"(line {line_of[ids[other]]}), which is submitted later.\n"
                    "A job can wait only for one that exists. Correct a submit time, or the after cell."
                )
            else:
                path[other] = iter(orderings.get(ids[other], Ordering()).after)
                stack.append(other)
    return list(done)


def _cycle(place: str, ids: list[str]) -> InvalidInput:
    shown = [*map(quote, ids[:_IDS_SHOWN]), *(["..."] if len(ids) > _IDS_SHOWN else []), quote(ids[0])]
    return InvalidInput(
        f"{place}: the dependencies form a cycle, so none of its jobs could start: {' after '.join(shown)}.\n"
        "Remove one of them."
    )
