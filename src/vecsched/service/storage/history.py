"""Questions that the database answers, off the scheduling thread: actions, their attempts and their logs."""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import msgspec
import sqlalchemy as sa

from vecsched._internal import ActionRecord, read_action
from vecsched.service.storage.database import Database
from vecsched.service.storage.rows import Attempt, to_json
from vecsched.service.storage.schema import actions, attempts, logs

_CHUNKS_A_PAGE: Final = 32
_IDS_SEARCHED: Final = 5000
_IDS_A_QUERY: Final = 500
_REPLICAS_SEARCHED: Final = 100
_LAST_CHARACTER: Final = "\U0010ffff"


class StoredAction(NamedTuple):
    """The value of an action's record, and its attempts in order."""

    record: ActionRecord
    attempts: list[Attempt]


def action(database: Database, id: str) -> StoredAction | None:
    """Return the latest action of an id."""
    # Asked for in order, the planner may prefer a walk over every row to the index of ids.
    found = _read(database, sa.select(actions.c.seq, actions.c.record).where(actions.c.id == id))
    return max(found, key=lambda each: each.record.seq, default=None)


class Summary(NamedTuple):
    """The indexed columns of an action."""

    seq: int
    state: str
    queue: str
    ended_at: float | None
    owner: str | None


def summaries(database: Database, ids: Sequence[str]) -> dict[str, Summary | None]:
    """Return the latest action of each id, or None if there is none."""
    found: dict[str, Summary | None] = dict.fromkeys(ids)
    query = sa.select(actions.c.id, *(actions.c[name] for name in Summary._fields))
    with database.begin() as connection:
        for start in range(0, len(ids), _IDS_A_QUERY):
            rows = connection.execute(query.where(actions.c.id.in_(ids[start : start + _IDS_A_QUERY])))
            for id, *columns in sorted(rows, key=lambda row: row.seq):
                found[id] = Summary(*columns)
    return found


class Filters(NamedTuple):
    """`cluster` and `worker` match an action that has, or had, an attempt there."""

    queues: Sequence[str] | None = None
    state: str | None = None
    run: str | None = None
    cluster: str | None = None
    worker: str | None = None
    ended_since: float | None = None
    owner: str | None = None


def page(
    database: Database, filters: Filters, after: int | None, limit: int, *, oldest_first: bool
) -> tuple[list[StoredAction], int | None]:
    """Return some actions, and the `after` of the page that follows."""
    query = _matching(sa.select(actions.c.seq, actions.c.record), filters)
    if after is not None:
        query = query.where(actions.c.seq > after if oldest_first else actions.c.seq < after)
    found = _read(
        database, query.order_by(actions.c.seq if oldest_first else actions.c.seq.desc()).limit(limit + 1)
    )
    return found[:limit], found[limit - 1].record.seq if len(found) > limit else None


def search(
    database: Database, filters: Filters, after: int | None, limit: int, *, prefix: str
) -> tuple[list[StoredAction], int | None]:
    """Return a page of the actions whose ids begin so, in the order of their ids.

    Only so many ids are looked at, so with filters a page may be short, or empty, and not be the last.
    """
    key = actions.c.id, actions.c.seq
    query = sa.select(actions.c.seq, actions.c.queue, actions.c.state, actions.c.run).order_by(*key)
    most = limit + 1 if filters == Filters() else max(_IDS_SEARCHED, limit + 1)
    with database.begin() as connection:
        last = (
            None
            if after is None
            else connection.scalar(sa.select(actions.c.id).where(actions.c.seq == after))
        )
        query = query.where(
            actions.c.id >= max(prefix, last or ""), actions.c.id <= prefix + _LAST_CHARACTER * 2
        )
        if last is not None:
            query = query.where(sa.or_(actions.c.id != last, actions.c.seq > after))
        rows = connection.execute(query.limit(most)).all()
    queues, chosen = None if filters.queues is None else set(filters.queues), []
    for seq, queue, state, run in rows:
        if (
            (queues is None or queue in queues)
            and filters.state in (None, state)
            and filters.run in (None, run)
        ):
            chosen.append(seq)
    following = chosen[limit - 1] if len(chosen) > limit else rows[-1].seq if len(rows) == most else None
    # This applies the filters that the rows above have no column for.
    matching = _matching(sa.select(actions.c.seq, actions.c.record), filters)
    found = _read(database, matching.where(actions.c.seq.in_(chosen[:limit])))
    return sorted(found, key=lambda each: (each.record.id, each.record.seq)), following


def records(database: Database, seqs: Sequence[int]) -> list[ActionRecord]:
    """Return the records of some actions."""
    query = sa.select(actions.c.record).where(actions.c.seq.in_(seqs))
    with database.begin() as connection:
        return [read_action(msgspec.json.decode(text)) for text in connection.scalars(query)]


def last_seq(database: Database) -> int:
    with database.begin() as connection:
        return connection.scalar(sa.select(sa.func.max(actions.c.seq))) or 0


def ids_between(
    database: Database,
    filters: Filters,
    states: Sequence[str],
    first: int,
    last: int,
    limit: int,
    *,
    oldest_first: bool,
) -> list[tuple[int, str]]:
    """Return the `seq` and id of some matching actions. One whose id has been used again is left out."""
    later = actions.alias()
    query = _matching(sa.select(actions.c.seq, actions.c.id), filters).where(
        actions.c.state.in_(states),
        actions.c.seq.between(first, last),
        ~sa.exists().where(later.c.id == actions.c.id, later.c.seq > actions.c.seq),
    )
    query = query.order_by(actions.c.seq if oldest_first else actions.c.seq.desc()).limit(limit)
    with database.begin() as connection:
        return [(seq, id) for seq, id in connection.execute(query)]


def newest_records(database: Database, most: int) -> list[str]:
    with database.begin() as connection:
        return list(
            connection.scalars(sa.select(actions.c.record).order_by(actions.c.seq.desc()).limit(most))
        )


def _matching(query: sa.Select[Any, Any], filters: Filters) -> sa.Select[Any, Any]:
    if filters.queues is not None:
        query = query.where(actions.c.queue.in_(filters.queues))
    if filters.state is not None:
        query = query.where(actions.c.state == filters.state)
    if filters.run is not None:
        query = query.where(actions.c.run == filters.run)
    if filters.owner is not None:
        query = query.where(actions.c.owner == filters.owner)
    if filters.ended_since is not None:
        query = query.where(actions.c.ended_at >= filters.ended_since)
    places = {"cluster": filters.cluster, "worker": filters.worker}
    if tests := [_attempt_has(key, name) for key, name in places.items() if name is not None]:
        query = query.where(sa.exists().where(attempts.c.seq == actions.c.seq, *tests))
    return query


def _attempt_has(key: str, value: str) -> sa.ColumnElement[bool]:
    """Test for a key and its value at any depth of an attempt's JSON, in a way that both databases share.

    Quotes inside JSON strings are escaped, so no text can pass for the pair. SQLite's LIKE would ignore case.
    """
    return sa.func.replace(attempts.c.body, f'"{key}":{to_json(value)}', "") != attempts.c.body


def log(database: Database, attempt: Attempt, offset: int) -> list[tuple[int, int, bytes]]:
    """Return the start, pod and bytes of some chunks from `offset` on."""
    query = sa.select(logs.c.start, logs.c.pod, logs.c.data).where(
        logs.c.seq == attempt.seq, logs.c.number == attempt.number, logs.c.start >= offset
    )
    with database.begin() as connection:
        rows = connection.execute(query.order_by(logs.c.start).limit(_CHUNKS_A_PAGE))
        return [(start, pod, data) for start, pod, data in rows]


def last_failure(database: Database, seq: int) -> Attempt | None:
    """Return the latest of an environment's recent replicas that failed or was lost."""
    query = sa.select(attempts.c.body).where(attempts.c.seq == seq, attempts.c.ended_at.is_not(None))
    with database.begin() as connection:
        bodies = connection.scalars(query.order_by(attempts.c.number.desc()).limit(_REPLICAS_SEARCHED)).all()
    ended = (msgspec.json.decode(body, type=Attempt) for body in bodies)
    return next((each for each in ended if each.outcome in ("failed", "lost")), None)


def log_tail(database: Database, attempt: Attempt, size: int) -> str:
    """Return about the last `size` bytes of an attempt's output."""
    query = sa.select(logs.c.data).where(logs.c.seq == attempt.seq, logs.c.number == attempt.number)
    with database.begin() as connection:
        chunks = connection.scalars(query.order_by(logs.c.start.desc()).limit(_CHUNKS_A_PAGE)).all()
    return b"".join(reversed(chunks))[-size:].decode(errors="ignore")


def _read(database: Database, query: sa.Select[Any, Any]) -> list[StoredAction]:
    with database.begin("REPEATABLE READ") as connection:
        found = {
            seq: StoredAction(read_action(msgspec.json.decode(text)), [])
            for seq, text in connection.execute(query)
        }
        if found:
            tried = sa.select(attempts.c.body).where(attempts.c.seq.in_(found)).order_by(attempts.c.number)
            for body in connection.scalars(tried):
                attempt = msgspec.json.decode(body, type=Attempt)
                found[attempt.seq].attempts.append(attempt)
    return list(found.values())
