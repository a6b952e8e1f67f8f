"""Which actions a bulk change is for, and the slices in which it is made.

Each slice gets a pass of the leader's loop to itself, so other work is placed between slices. One request
with selectors takes one page of actions, so that it is answered well within a client's timeout.
"""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from vecsched.model import InvalidInput
from vecsched.model.errors import quote
from vecsched.model.names import parse_name
from vecsched.model.results import State
from vecsched.service.api import action_filters
from vecsched.service.api.access import HttpRequest, caller_of, from_database, search_database
from vecsched.service.api.bodies import Selection
from vecsched.service.errors import forbidden
from vecsched.service.storage import history

UNFINISHED: Final = (State.PENDING, State.ASSIGNED, State.RUNNING, State.STOPPING)
SLICE: Final = 200
PAGE: Final = 25 * SLICE


class Selected(NamedTuple):
    """Some ids, and the `after` of the request that goes on from them."""

    ids: list[str]
    next: str | None


def slices(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + SLICE] for start in range(0, len(ids), SLICE))


async def selected(
    request: HttpRequest, body: Selection, states: Sequence[State], *, oldest_first: bool
) -> Selected:
    """Return the ids that a body lists, or a page of those in `states` that its selectors match."""
    has_selectors = any(getattr(body, name) is not None for name in action_filters.NAMES)
    if has_selectors == (body.ids is not None):
        raise InvalidInput(f"give either ids, or one or more of {', '.join(action_filters.NAMES)}.")
    if body.among is not None and (body.ids is not None or body.after is not None):
        raise InvalidInput("among narrows selectors, and has no pages. Leave out ids and after.")
    if body.ids is not None:
        return Selected(list(dict.fromkeys(parse_name(id, "an id in ids") for id in body.ids)), None)
    names, token = [state.value for state in states], caller_of(request).token
    filters = await action_filters.filters_of(request, body)
    if filters.state not in (None, *names):
        raise InvalidInput(
            f"this change is not for {filters.state} actions. Give one of: {', '.join(names)}."
        )
    if token.own_only:
        if filters.owner not in (None, token.name):
            raise forbidden(
                f"token {quote(token.name)} may change only its own actions. Leave out the owner."
            )
        filters = filters._replace(owner=token.name)
    if body.among is not None:
        among = [parse_name(id, "an id in among") for id in body.among]
        ids = await search_database(request, history.ids_among, filters, names, among)
        return Selected(ids if oldest_first else ids[::-1], None)
    # The cursor is the range of `seq` that is left, so actions that are submitted meanwhile stay out of it.
    if body.after is None:
        first, last = 0, await from_database(request, history.last_seq)
    else:
        first, last = map(int, body.after.split("-"))
    ids, seq = await search_database(
        request, history.ids_between, filters, names, first, last, PAGE, oldest_first=oldest_first
    )
    following = None
    if seq is not None:
        first, last = (seq + 1, last) if oldest_first else (first, seq - 1)
        following = f"{first}-{last}" if first <= last else None
    return Selected(ids, following)
