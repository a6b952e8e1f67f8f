"""Reading a table in the order of its key, within bounds on time and bytes.

A filter that no index serves may have to look at every row. So a scan asks about one range of keys at a time,
and gives up between ranges when its time is over. A page may then be short, or empty, and not be the last.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Final

import sqlalchemy as sa

from vecsched._boottime import boottime

PAGE_BYTES: Final = 8 * 2**20
KEYS_AT_ONCE: Final = 100_000
SCAN_SECONDS: Final = 0.25


def keys(
    connection: sa.Connection,
    query: sa.Select[Any],
    key: sa.Column[int],
    after: int | None,
    limit: int,
    *,
    ascending: bool,
) -> tuple[list[int], int | None]:
    """Return the keys that a query selects beyond `after`, and the `after` from which to go on, if any."""
    until = boottime() + SCAN_SECONDS
    ends = (sa.select(function(key)).scalar_subquery() for function in (sa.func.min, sa.func.max))
    low, high = connection.execute(sa.select(*ends)).one()
    if low is None:
        return [], None
    if after is not None:
        low, high = (max(low, after + 1), high) if ascending else (low, min(high, after - 1))
    found: list[int] = []
    while low <= high:
        first, last = (low, low + KEYS_AT_ONCE - 1) if ascending else (high - KEYS_AT_ONCE + 1, high)
        within = query.where(key.between(first, last)).order_by(key if ascending else key.desc())
        found += connection.scalars(within.limit(limit + 1 - len(found)))
        if len(found) > limit:
            return found[:limit], found[limit - 1]
        low, high = (last + 1, high) if ascending else (low, first - 1)
        if low <= high and (len(found) == limit or boottime() > until):
            return found, last if ascending else first
    return found, None


def growing_batches(items: Sequence[int], sizes: list[int]) -> Iterator[Sequence[int]]:
    """Yield items in batches until the `sizes`, to which the caller adds what it reads, fill a page.

    The first batches are small, so that a page of large items is not read much beyond its end.
    """
    start, count = 0, 4
    while start < len(items) and (total := sum(sizes)) < PAGE_BYTES:
        if start:
            count = min(2 * count, 64, (PAGE_BYTES - total) * start // max(total, 1) + 1)
        yield items[start : start + count]
        start += count
