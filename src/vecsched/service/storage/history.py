"""Questions that the database answers, off the scheduling thread: actions, their attempts and their logs."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Final, NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from vecsched._internal import ActionRecord, read_action
from vecsched.service.storage import scans, text_search
from vecsched.service.storage.database import Database
from vecsched.service.storage.rows import Attempt, to_json
from vecsched.service.storage.schema import actions, attempts, logs

_CHUNKS_A_PAGE: Final = 2000
_LOG_BYTES_A_PAGE: Final = 2**20
_CHUNKS_OF_A_TAIL: Final = 32
ATTEMPTS_SHOWN: Final = 1000
_REPLAYED_BYTES: Final = 64 * 2**20
_IDS_SEARCHED: Final = 5000
_IDS_A_QUERY: Final = 500
_REPLICAS_SEARCHED: Final = 100
_LAST_CHARACTER: Final = "\U0010ffff"

# Building a statement costs more than running it, and a status is asked for often.
_BY_ID: Final = sa.select(actions.c.seq, actions.c.record).where(actions.c.id == sa.bindparam("id"))
_BY_SEQS: Final = sa.select(actions.c.seq, actions.c.record).where(actions.c.seq.in_(sa.bindparam("seqs")))
_ATTEMPTS: Final = sa.select(attempts.c.body).order_by(attempts.c.number)
_ATTEMPTS_OF_MANY: Final = _ATTEMPTS.where(attempts.c.seq.in_(sa.bindparam("seqs")))
_LATER_ATTEMPTS: Final = _ATTEMPTS.where(
    attempts.c.seq == sa.bindparam("key"), attempts.c.number > sa.bindparam("after")
)

_Select = TypeVar("_Select", sa.Select[Any], sa.Select[Any, Any])


class StoredAction(NamedTuple):
    """The value of an action's record, and its latest attempts in order."""

    record: ActionRecord
    attempts: list[Attempt]


def action(database: Database, id: str) -> StoredAction | None:
    """Return the latest action of an id."""
    # Asked for in order, the planner may prefer a walk over every row to the index of ids.
    with database.begin("REPEATABLE READ") as connection:
        found = _read(connection, connection.execute(_BY_ID, {"id": id}), [])
    return found[max(found)] if found else None


class Summary(NamedTuple):
    """The indexed columns of an action."""

    seq: int
    state: str
    queue: str
    ended_at: float | None
    owner: str | None


def summaries(database: Database, ids: Sequence[str], before: int | None = None) -> dict[str, Summary | None]:
    """Return the latest action of each id, or None if there is none. Those from `before` on are left out."""
    found: dict[str, Summary | None] = dict.fromkeys(ids)
    query = sa.select(actions.c.id, *(actions.c[name] for name in Summary._fields))
    with database.begin() as connection:
        for start in range(0, len(ids), _IDS_A_QUERY):
            rows = connection.execute(query.where(actions.c.id.in_(ids[start : start + _IDS_A_QUERY])))
            for id, *columns in sorted(rows, key=lambda row: row.seq):
                if before is None or columns[0] < before:
                    found[id] = Summary(*columns)
    return found


def unfinished(database: Database, owner_prefix: str) -> list[str]:
    """Return the ids of the unfinished actions whose owners' names begin in one way."""
    query = sa.select(actions.c.id).where(
        actions.c.state.in_(("pending", "assigned", "running", "stopping")),
        actions.c.owner.startswith(owner_prefix, autoescape=True),
    )
    with database.begin() as connection:
        return list(connection.scalars(query))


class Filters(NamedTuple):
    """`cluster` and `worker` match an action that has, or had, an attempt there. `text` is searched for."""

    queues: Sequence[str] | None = None
    state: str | None = None
    run: str | None = None
    cluster: str | None = None
    worker: str | None = None
    ended_since: float | None = None
    owner: str | None = None
    text: str | None = None


def page(
    database: Database, filters: Filters, after: int | None, limit: int, *, oldest_first: bool
) -> tuple[list[StoredAction], int | None]:
    """Return some actions, and the `after` of the page that follows."""
    query = _matching(sa.select(actions.c.seq), filters)
    with database.search() as connection:
        seqs, following = _scan(connection, query, filters.text, after, limit, ascending=oldest_first)
        return _read_page(connection, seqs, following)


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
    with database.search() as connection:
        kept = _kept(connection, filters, chosen[:limit])
        return _read_page(connection, [seq for seq in chosen[:limit] if seq in kept], following)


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
) -> tuple[list[str], int | None]:
    """Return the ids of some matching actions, and the `seq` beyond which more may match, if any.

    An action whose id has been used again is left out.
    """
    query = _matching(sa.select(actions.c.seq), filters).where(
        actions.c.state.in_(states), actions.c.seq <= last if oldest_first else actions.c.seq >= first
    )
    after, rows = first - 1 if oldest_first else last + 1, list[Any]()
    with database.search() as connection:
        seqs, following = _scan(connection, query, filters.text, after, limit, ascending=oldest_first)
        for start in range(0, len(seqs), _IDS_A_QUERY):
            some = actions.c.seq.in_(seqs[start : start + _IDS_A_QUERY])
            rows += connection.execute(sa.select(actions.c.seq, actions.c.id, actions.c.checksum).where(some))
    # An id is free only once the engine has forgotten its action.
    latest = summaries(database, [id for _, id, checksum in rows if checksum is None])
    rows.sort(reverse=not oldest_first)
    return [id for seq, id, _ in rows if (other := latest.get(id)) is None or other.seq == seq], following


def ids_among(database: Database, filters: Filters, states: Sequence[str], ids: Sequence[str]) -> list[str]:
    """Return those of some ids whose latest actions match, oldest first."""
    by_seq = {each.seq: id for id, each in summaries(database, ids).items() if each and each.state in states}
    with database.search() as connection:
        return [by_seq[seq] for seq in sorted(_kept(connection, filters, list(by_seq)))]


def newest_records(database: Database, most: int) -> list[str]:
    """Return the records of the newest actions, or of fewer if they are very large."""
    query = sa.select(actions.c.record).order_by(actions.c.seq.desc()).limit(most)
    texts, size = list[str](), 0
    with database.search() as connection, connection.scalars(query.execution_options(yield_per=50)) as rows:
        for text in rows:
            if (size := size + len(text)) > _REPLAYED_BYTES:
                break
            texts.append(text)
    return texts


def _scan(
    connection: sa.Connection,
    query: sa.Select[Any],
    text: str | None,
    after: int | None,
    limit: int,
    *,
    ascending: bool,
) -> tuple[list[int], int | None]:
    """Return some `seq` that a query selects, of actions that have a text, and where to go on from."""
    if text is None:
        return scans.keys(connection, query, actions.c.seq, after, limit, ascending=ascending)
    query = query.add_columns(actions.c.id, actions.c.record).where(
        text_search.may_match(text, connection.dialect.name != "sqlite")
    )
    test = partial(text_search.matches, text)
    return scans.tested_keys(connection, query, actions.c.seq, test, after, limit, ascending=ascending)


def _kept(connection: sa.Connection, filters: Filters, seqs: Sequence[int]) -> set[int]:
    """Return those of a few actions that match."""
    query = _matching(sa.select(actions.c.seq), filters).where(actions.c.seq.in_(seqs))
    if filters.text is None:
        return set(connection.scalars(query))
    rows = connection.execute(query.add_columns(actions.c.id, actions.c.record))
    return {seq for seq, id, record in rows if text_search.matches(filters.text, id, record)}


def _matching(query: _Select, filters: Filters) -> _Select:
    """Apply every filter but the text."""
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
    """Return the start, pod and bytes of a page of the chunks that are kept from `offset` on."""
    rest = logs.c.seq == attempt.seq, logs.c.number == attempt.number, logs.c.start >= offset
    first = sa.select(sa.func.min(logs.c.start)).where(*rest).correlate(None).scalar_subquery()
    query = sa.select(logs.c.start, logs.c.pod, logs.c.data).where(
        *rest, logs.c.start < first + _LOG_BYTES_A_PAGE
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
        chunks = connection.scalars(query.order_by(logs.c.start.desc()).limit(_CHUNKS_OF_A_TAIL)).all()
    return b"".join(reversed(chunks))[-size:].decode(errors="ignore")


def _read_page(
    connection: sa.Connection, seqs: Sequence[int], following: int | None
) -> tuple[list[StoredAction], int | None]:
    """Read actions in the order given until they fill a page. Also return the `after` of the next page."""
    found, sizes = list[StoredAction](), list[int]()
    for some in scans.growing_batches(seqs, sizes):
        by_seq = _read(connection, connection.execute(_BY_SEQS, {"seqs": some}), sizes)
        found += (by_seq[seq] for seq in some)
    return found, following if len(found) == len(seqs) else found[-1].record.seq


def _read(
    connection: sa.Connection, rows: Iterable[sa.Row[Any, Any]], sizes: list[int]
) -> dict[int, StoredAction]:
    """Add their attempts to some actions' rows, and add the bytes that were read to `sizes`."""
    found, size = {}, 0
    for seq, text in rows:
        found[seq], size = StoredAction(read_action(msgspec.json.decode(text)), []), size + len(text)
    tried = [
        each.record for each in found.values() if each.record.attempt > 1 or each.record.state != "pending"
    ]
    few = [each.seq for each in tried if each.attempt <= ATTEMPTS_SHOWN] if len(tried) > 1 else []
    queries: list[tuple[sa.Select[Any], dict[str, Any]]] = [(_ATTEMPTS_OF_MANY, {"seqs": few})] if few else []
    queries += (
        (_LATER_ATTEMPTS, {"key": each.seq, "after": each.attempt - ATTEMPTS_SHOWN})
        for each in tried
        if each.attempt > ATTEMPTS_SHOWN or not few
    )
    for query, values in queries:
        for body in connection.scalars(query, values):
            attempt, size = msgspec.json.decode(body, type=Attempt), size + len(body)
            found[attempt.seq].attempts.append(attempt)
    sizes.append(size)
    return found
