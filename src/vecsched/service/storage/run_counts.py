"""How many of each run's stored actions are in each state."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from vecsched._boottime import boottime
from vecsched.service.storage import scans
from vecsched.service.storage.database import Database
from vecsched.service.storage.schema import actions


class RunCounts(NamedTuple):
    queues: set[str]
    states: Counter[str]


def of_run(database: Database, queues: Sequence[str] | None, name: str) -> RunCounts:
    """Count a run's actions in some queues, or with None in all."""
    with database.search() as connection:
        return _count(connection, queues, name)


def page(
    database: Database, queues: Sequence[str] | None, after: str | None, limit: int
) -> tuple[dict[str, RunCounts], bool]:
    """Count the runs whose names come after one, in order. Also return whether more may follow."""
    following = sa.select(actions.c.run).where(actions.c.run > sa.bindparam("after")).order_by(actions.c.run)
    found: dict[str, RunCounts] = {}
    until, name = boottime() + scans.SCAN_SECONDS, after or ""
    with database.search() as connection:
        while name := connection.scalar(_within(following, queues).limit(1), {"after": name}):
            if len(found) == limit or (found and boottime() > until):
                return found, True
            found[name] = _count(connection, queues, name)
    return found, False


def _count(connection: sa.Connection, queues: Sequence[str] | None, name: str) -> RunCounts:
    groups, counts = (actions.c.queue, actions.c.state), RunCounts(set(), Counter())
    query = sa.select(*groups, sa.func.count()).where(actions.c.run == name).group_by(*groups)
    for queue, state, count in connection.execute(_within(query, queues)):
        counts.queues.add(queue)
        counts.states[state] += count
    return counts


def _within(query: sa.Select, queues: Sequence[str] | None) -> sa.Select:  # type: ignore[type-arg]
    # The concatenation keeps the planner on the index of runs, where an index of queues would walk them all.
    return query if queues is None else query.where(actions.c.queue.concat("").in_(queues))
