"""Reading a table in the order of its key, within bounds on time and bytes.

A filter that no index serves may have to look at every row. So a scan asks about one range of keys at a time,
and gives up between ranges when its time is over. A page may then be short, or empty, and not be the last.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final

import sqlalchemy as sa

from vecsched._boottime import boottime

PAGE_BYTES: Final = 8 * 2**20
KEYS_AT_ONCE: Final = 100_000
SCAN_SECONDS: Final = 0.25
# For a scan that reads each row whole, and may decode it.
ROWS_AT_ONCE: Final = 10_000
_ROWS_FETCHED: Final = 50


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
    until, found = boottime() + SCAN_SECONDS, list[int]()
    for within, edge in _ranges(connection, query, key, after, KEYS_AT_ONCE, ascending=ascending):
        found += connection.scalars(within.limit(limit + 1 - len(found)))
        if len(found) > limit:
            return found[:limit], found[limit - 1]
        if edge is not None and (len(found) == limit or boottime() > until):
            return found, edge
    return found, None


def tested_keys(
    connection: sa.Connection,
    query: sa.Select[Any],
    key: sa.Column[int],
    test: Callable[..., bool],
    after: int | None,
    limit: int,
    *,
    ascending: bool,
) -> tuple[list[int], int | None]:
    """Do as `keys` does, and keep only the rows whose columns after the key pass a test."""
    until, found = boottime() + SCAN_SECONDS, list[int]()
    for within, edge in _ranges(connection, query, key, after, ROWS_AT_ONCE, ascending=ascending):
        with connection.execute(within.execution_options(yield_per=_ROWS_FETCHED)) as rows:
            for row in rows:
                number: int = row[0]
                if test(*row[1:]):
                    if len(found) == limit:
                        return found, found[-1]
                    found.append(number)
                if boottime() > until:
                    return found, number
        if edge is not None and (len(found) == limit or boottime() > until):
            return found, edge
    return found, None


def _ranges(
    connection: sa.Connection,
    query: sa.Select[Any],
    key: sa.Column[int],
    after: int | None,
    size: int,
    *,
    ascending: bool,
) -> Iterator[tuple[sa.Select[Any], int | None]]:
    """Yield a query for each range of keys beyond `after`, and the range's far end unless it is the last."""
    ends = (sa.select(function(key)).scalar_subquery() for function in (sa.func.min, sa.func.max))
    low, high = connection.execute(sa.select(*ends)).one()
    if low is None:
        return
    if after is not None:
        low, high = (max(low, after + 1), high) if ascending else (low, min(high, after - 1))
    while low <= high:
        first, last = (low, low + size - 1) if ascending else (high - size + 1, high)
        low, high = (last + 1, high) if ascending else (low, first - 1)
        edge = None if low > high else last if ascending else first
        yield query.where(key.between(first, last)).order_by(key if ascending else key.desc()), edge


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
