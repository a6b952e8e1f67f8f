"""Lists of named things, a page at a time."""

import bisect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Final

from litestar.params import FromQuery, QueryParameter
from msgspec import Struct

After = FromQuery[str | None]
Limit = Annotated[int, QueryParameter(ge=1, le=1000)]
MaybeNumber = Annotated[int | None, QueryParameter(ge=0, le=2**62)]
Seconds = Annotated[
    float, QueryParameter(ge=0, le=60, description="How long the answer may be held, in seconds.")
]
PAGED: Final = ("after", "limit")


class Page(Struct):
    """Things in the order of their names. Give `next` as `after` for the page that follows."""

    items: list[Any]
    next: str | None


def page_of(names: Iterable[str], view: Callable[[str], object], after: str | None, limit: int) -> Page:
    ordered = sorted(names)
    start = 0 if after is None else bisect.bisect_right(ordered, after)
    chosen = ordered[start : start + limit]
    return Page([view(name) for name in chosen], chosen[-1] if start + limit < len(ordered) else None)
