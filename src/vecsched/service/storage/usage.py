"""What was used and what it cost, by UTC hour, tenant, queue, owner and GPU model.

An attempt counts from its placement to its end, as its charge does. It is added to the table in the commit
that completes it, and until then it is read from its own row, so it is counted exactly once at any moment.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

import msgspec
import sqlalchemy as sa

from vecsched.service.storage.database import Database
from vecsched.service.storage.rows import Attempt, Rate
from vecsched.service.storage.schema import attempts, hourly_usage

HOUR: Final = 3600
_AMOUNTS: Final = ("gpu_hours", "cpu_hours", "memory_gib_hours", "cost")
_ADD: Final = sa.text(
    f"INSERT INTO hourly_usage VALUES ({', '.join(f':{name}' for name in hourly_usage.c.keys())}) "  # noqa: SIM118
    "ON CONFLICT (hour, tenant, queue, owner, model) DO UPDATE SET "
    + ", ".join(f"{name} = hourly_usage.{name} + excluded.{name}" for name in _AMOUNTS)
)


class Account(NamedTuple):
    """Whose use it is. A name that is missing, such as the model of a pod without GPUs, is empty."""

    tenant: str
    queue: str
    owner: str
    model: str


class Amounts(msgspec.Struct):
    gpu_hours: float = 0
    cpu_hours: float = 0
    memory_gib_hours: float = 0
    cost: float = 0

    def add(self, other: "Amounts") -> None:
        for name in _AMOUNTS:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def add_use(self, rate: Rate, seconds: float) -> None:
        hours = seconds / HOUR
        self.gpu_hours += rate.gpus * hours
        self.cpu_hours += rate.cpu_milli / 1000 * hours
        self.memory_gib_hours += rate.memory_bytes / 2**30 * hours
        self.cost += (rate.price or 0) * hours


def _spans(attempt: Attempt, now: float) -> Iterator[tuple[Rate, float, float]]:
    """Yield each of an attempt's rates, with the times from and until which it held."""
    end = attempt.ended_at or now
    for period in reversed(attempt.periods):
        if period.since < end:
            yield from ((rate, period.since, end) for rate in period.rates)
            end = period.since


def _account(attempt: Attempt, rate: Rate) -> Account:
    return Account(attempt.tenant, attempt.queue, attempt.owner, rate.model)


def cost_of(attempt: Attempt, now: float) -> float | None:
    """Return what an attempt has cost so far, or None if its cluster had no prices."""
    costs = [
        rate.price * (end - start) for rate, start, end in _spans(attempt, now) if rate.price is not None
    ]
    return sum(costs) / HOUR if costs else None


def add_ended(connection: sa.Connection, changed: Iterable[Attempt]) -> None:
    totals: defaultdict[tuple[int, Account], Amounts] = defaultdict(Amounts)
    for attempt in changed:
        for rate, start, end in _spans(attempt, 0) if attempt.is_complete else ():
            for hour in range(int(start // HOUR), int(-(-end // HOUR))):
                seconds = min(end, (hour + 1) * HOUR) - max(start, hour * HOUR)
                totals[hour, _account(attempt, rate)].add_use(rate, seconds)
    if totals:
        rows = [
            {"hour": hour, **account._asdict(), **msgspec.structs.asdict(amounts)}
            for (hour, account), amounts in totals.items()
        ]
        connection.execute(_ADD, rows)


def between(database: Database, first_hour: int, end_hour: int, now: float) -> dict[Account, Amounts]:
    """Return the use from the start of one hour to the start of another, work in flight included."""
    names, hour = [hourly_usage.c[name] for name in Account._fields], hourly_usage.c.hour
    ended = sa.select(*names, *(sa.func.sum(hourly_usage.c[name]) for name in _AMOUNTS))
    totals: defaultdict[Account, Amounts] = defaultdict(Amounts)
    with database.search() as connection:
        for row in connection.execute(ended.where(hour >= first_hour, hour < end_hour).group_by(*names)):
            totals[Account(*row[: len(names)])] = Amounts(*row[len(names) :])
        bodies = connection.scalars(sa.select(attempts.c.body).where(attempts.c.ended_at.is_(None))).all()
    for body in bodies:
        attempt = msgspec.json.decode(body, type=Attempt)
        for rate, start, end in _spans(attempt, now):
            if (seconds := min(end, end_hour * HOUR) - max(start, first_hour * HOUR)) > 0:
                totals[_account(attempt, rate)].add_use(rate, seconds)
    return dict(totals)
