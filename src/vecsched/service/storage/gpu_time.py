"""GPU time by day, tenant and queue. An attempt counts from its placement to its end, as its charge does."""

from collections import Counter
from collections.abc import Iterable
from typing import Final, TypeAlias

import msgspec
import sqlalchemy as sa

from vecsched.service.storage.database import Database
from vecsched.service.storage.rows import Attempt
from vecsched.service.storage.schema import attempts, gpu_time

DAY: Final = 86_400
Seconds: TypeAlias = dict[tuple[int, str, str], float]

_ADD: Final = sa.text(
    "INSERT INTO gpu_time VALUES (:day, :tenant, :queue, :seconds) "
    "ON CONFLICT (day, tenant, queue) DO UPDATE SET seconds = gpu_time.seconds + excluded.seconds"
)


def by_day(given: Iterable[Attempt], now: float = 0) -> Seconds:
    """Attempts in flight count up to `now`."""
    seconds: Seconds = {}
    for each in given:
        start, end = each.placed_at, each.ended_at or now
        for day in range(int(start // DAY), int(end // DAY) + 1) if each.gpus and end > start else ():
            key, held = (day, each.tenant, each.queue), min(end, (day + 1) * DAY) - max(start, day * DAY)
            seconds[key] = seconds.get(key, 0) + each.gpus * held
    return seconds


def add_ended(connection: sa.Connection, changed: Iterable[Attempt]) -> None:
    if seconds := by_day(each for each in changed if each.ended_at is not None):
        keys = gpu_time.c.keys()
        connection.execute(
            _ADD, [dict(zip(keys, (*key, held), strict=True)) for key, held in seconds.items()]
        )


def since(database: Database, first_day: int, now: float) -> dict[tuple[str, str], float]:
    """Return GPU-seconds by tenant and queue, work in flight included."""
    names = gpu_time.c.tenant, gpu_time.c.queue
    ended = sa.select(*names, sa.func.sum(gpu_time.c.seconds)).where(gpu_time.c.day >= first_day)
    totals: Counter[tuple[str, str]] = Counter()
    with database.begin("REPEATABLE READ") as connection:
        totals.update(
            {(tenant, queue): held for tenant, queue, held in connection.execute(ended.group_by(*names))}
        )
        bodies = connection.scalars(sa.select(attempts.c.body).where(attempts.c.ended_at.is_(None)))
        in_flight = by_day((msgspec.json.decode(body, type=Attempt) for body in bodies), now)
    for (day, tenant, queue), held in in_flight.items():
        totals.update({(tenant, queue): held} if day >= first_day else {})
    return dict(totals)
