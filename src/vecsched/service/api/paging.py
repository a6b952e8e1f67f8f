"""Pages. Each ends early, with a `next`, when it has reached its bytes or its time."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, Final

import msgspec
from litestar.params import FromQuery, QueryParameter
from msgspec import Struct

from vecsched._boottime import boottime
from vecsched.service.api.access import HttpRequest, caller_of, in_reader_thread
from vecsched.service.leader.pacing import Steps
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage.scans import PAGE_BYTES

After = FromQuery[str | None]
Limit = Annotated[int, QueryParameter(ge=1, le=1000)]
MaybeNumber = Annotated[int | None, QueryParameter(ge=0, le=2**62)]
Seconds = Annotated[
    float, QueryParameter(ge=0, le=60, description="How long the answer may be held, in seconds.")
]
PAGED: Final = ("after", "limit")
# For asking the engine about a page's items, the turns of other questions included.
PAGE_SECONDS: Final = 2
# For the rest of the answer, whose `next` may be a name.
_ENVELOPE_BYTES: Final = 2**13


class Page(Struct):
    """Things in the order of their names. Give `next` as `after` for the page that follows."""

    items: list[Any]
    next: str | None


async def encoded(request: HttpRequest, items: Iterable[object]) -> list[Any]:
    """Return the JSON of as many items as a page holds, and of one at least."""
    return await caller_of(request).leader.read(lambda _: _encode(items))


def _encode(items: Iterable[object]) -> Steps[list[msgspec.Raw]]:
    results, size = list[msgspec.Raw](), _ENVELOPE_BYTES
    for item in items:
        text = msgspec.json.encode(item)
        if (size := size + len(text) + 1) > PAGE_BYTES and results:
            break
        results.append(msgspec.Raw(text))
        yield
    return results


async def named_page(
    request: HttpRequest,
    names: Callable[[LeaderState], Iterable[str]],
    view: Callable[[LeaderState, str], object | None],
    after: str | None,
    limit: int,
    finish: Callable[[Any], object] | None = None,
) -> Page:
    """Return a page of things. `view` returns None for one that is hidden, or was deleted meanwhile.

    `finish` gets each view off the event loop, for work that needs no engine.
    """

    def steps(state: LeaderState) -> Steps[tuple[Sequence[tuple[str, object]], str | None]]:
        until, ordered, shown = boottime() + PAGE_SECONDS, sorted(names(state)), []
        start = 0 if after is None else bisect.bisect_right(ordered, after)
        for name in ordered[start:]:
            if (item := view(state, name)) is not None:
                shown.append((name, item))
                # `next` is the name of an item that was shown, since the caller may not see the others.
                if name != ordered[-1] and (len(shown) == limit or boottime() > until):
                    return shown, name
            yield
        return shown, None

    shown, following = await caller_of(request).leader.read(steps)
    views = [item for _, item in shown]
    if finish is not None:
        views = await in_reader_thread(request, lambda: list(map(finish, views)))
    items = await encoded(request, views)
    return Page(items, shown[len(items) - 1][0] if len(items) < len(shown) else following)
