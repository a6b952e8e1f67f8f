"""Questions that the database answers, off the scheduling thread: actions, their attempts and their logs."""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import msgspec
import sqlalchemy as sa

from vecsched.service.database import Database
from vecsched.service.rows import Attempt
from vecsched.service.schema import actions, attempts, logs

_CHUNKS_A_PAGE: Final = 32


class Stored(NamedTuple):
    """The value of an action's record, and its attempts in order."""

    value: dict[str, Any]
    attempts: list[Attempt]


def action(database: Database, id: str) -> Stored | None:
    """Return the latest action of an id."""
    # Asked for in order, the planner may prefer a walk over every row to the index of ids.
    found = _read(database, sa.select(actions.c.seq, actions.c.record).where(actions.c.id == id))
    return max(found, key=lambda each: each.value["order"], default=None)


def page(
    database: Database,
    *,
    queues: Sequence[str] | None,
    state: str | None,
    run: str | None,
    after: int | None,
    oldest_first: bool,
    limit: int,
) -> list[Stored]:
    query = sa.select(actions.c.seq, actions.c.record)
    if queues is not None:
        query = query.where(actions.c.queue.in_(queues))
    if state is not None:
        query = query.where(actions.c.state == state)
    if run is not None:
        query = query.where(actions.c.run == run)
    if after is not None:
        query = query.where(actions.c.seq > after if oldest_first else actions.c.seq < after)
    return _read(
        database, query.order_by(actions.c.seq if oldest_first else actions.c.seq.desc()).limit(limit)
    )


def log(database: Database, attempt: Attempt, offset: int) -> list[tuple[int, int, bytes]]:
    """Return the start, pod and bytes of some chunks from `offset` on."""
    query = sa.select(logs.c.start, logs.c.pod, logs.c.data).where(
        logs.c.seq == attempt.seq, logs.c.number == attempt.number, logs.c.start >= offset
    )
    with database.begin() as connection:
        rows = connection.execute(query.order_by(logs.c.start).limit(_CHUNKS_A_PAGE))
        return [(start, pod, data) for start, pod, data in rows]


def _read(database: Database, query: sa.Select[Any, Any]) -> list[Stored]:
    with database.begin("REPEATABLE READ") as connection:
        found = {
            seq: Stored(msgspec.json.decode(text)["value"], []) for seq, text in connection.execute(query)
        }
        if found:
            tried = sa.select(attempts.c.body).where(attempts.c.seq.in_(found)).order_by(attempts.c.number)
            for body in connection.scalars(tried):
                attempt = msgspec.json.decode(body, type=Attempt)
                found[attempt.seq].attempts.append(attempt)
    return list(found.values())
