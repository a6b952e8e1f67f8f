"""The journal, by which a standby finds the engine's records that have changed since it last looked.

On PostgreSQL each commit adds one row, which names the records that it changed and holds none of them. A
reader takes the rows past its revision, and the present records of those names, from one snapshot. So however
often a record has changed, it is read once.

A database that was restored from a backup uses its revisions a second time. Each row therefore has a *base*,
the digest of the record `meta` that its commit began from, which must be the one that the reader holds.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, Final, NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from vecsched._internal import EngineChanges, Record
from vecsched.service.storage.database import Database
from vecsched.service.storage.rows import to_json
from vecsched.service.storage.schema import actions, journal, records, shard

T = TypeVar("T")

# Five minutes of a leader that commits as fast as it can, which is many times what a whole load takes.
REVISIONS_KEPT: Final = 100_000
PRUNED_EVERY: Final = 500
# Decoding holds the GIL, so this many records at a time keep the server's other threads waiting least.
_PAGE: Final = 2_000

# One statement, so that the journal costs a commit no round trip.
_FENCE_AND_APPEND: Final = (
    "WITH fenced AS (UPDATE shard SET revision = %(revision)s, meta = %(meta)s "
    "WHERE epoch = %(mine)s AND revision = %(was)s RETURNING revision) "
    "INSERT INTO journal SELECT revision, %(base)s, %(changed)s FROM fenced"
)
# The snapshot of a reader that has been paused would keep the database from vacuuming. And a plan that was
# cached while a table was small would scan all of it after a burst.
_SETTINGS: Final = (
    "SELECT set_config('idle_in_transaction_session_timeout', '60s', true), "
    "set_config('plan_cache_mode', 'force_custom_plan', true)"
)
_ACTIONS_BY_SEQ: Final = (
    "SELECT record FROM actions WHERE seq = ANY(%b::bigint[]) AND checksum IS NOT NULL ORDER BY seq"
)
_RECORDS_BY_DIGEST: Final = "SELECT record FROM records WHERE digest = ANY(%b::text[])"


class _Changed(msgspec.Struct, array_like=True):
    """Actions that were written, by `seq`; those that were forgotten, by id; and other records, by key."""

    actions: list[int]
    forgotten: list[str]
    others: list[str]


class Position(NamedTuple):
    """A moment in the life of a store. `meta` is the text of that record, or None if the store was empty."""

    revision: int
    meta: str | None


class Update(NamedTuple):
    """The arguments of `Follower.update` that bring a follower to a position."""

    position: Position
    others: Iterable[Record] = ()
    actions: Iterable[Record] = ()
    removed: Iterable[str] = ()
    forgotten: Iterable[str] = ()


class JournalGap(Exception):
    """The journal does not lead from a position to the present, so the reader must read everything."""


def digest_of(text: str) -> str:
    """Return what stands for a key in the table `records`, and for a `meta` in the journal."""
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def fence_and_append(
    connection: sa.Connection, fence: dict[str, Any], meta_before: str | None, changes: EngineChanges
) -> bool:
    """Move the shard on by one revision and add its row. Return False, with neither done, if it is fenced."""
    changed = _Changed(
        [each.seq for each in changes.actions],
        [each.id for each in changes.forgotten],
        [each.key for each in changes.others],
    )
    row = {"base": digest_of(meta_before or ""), "changed": to_json(changed)}
    if not connection.exec_driver_sql(_FENCE_AND_APPEND, fence | row).rowcount:
        return False
    if fence["revision"] % PRUNED_EVERY == 0:
        connection.execute(journal.delete().where(journal.c.revision <= fence["revision"] - REVISIONS_KEPT))
    return True


@contextmanager
def read_all(database: Database) -> Iterator[Update]:
    """Yield every record. The actions come from the database as they are used, so use them in the block."""
    remembered = sa.select(actions.c.record).where(actions.c.checksum.is_not(None)).order_by(actions.c.seq)
    with _snapshot(database) as (connection, position):
        if position.meta is None:
            yield Update(position)
            return
        others = list(_decoded([position.meta, *connection.scalars(sa.select(records.c.record))]))
        with connection.scalars(remembered.execution_options(yield_per=_PAGE)) as texts:
            yield Update(position, others, chain.from_iterable(map(_decoded, texts.partitions())))


def read_since(database: Database, known: Position) -> Update:
    """Return what has changed since a position. It is read at once, so an outage leaves nothing half done."""
    with _snapshot(database) as (connection, position):
        if position == known:
            return Update(position)
        changes = _changes_between(connection, known, position)
        seqs = sorted({seq for each in changes for seq in each.actions})
        keys = {key for each in changes for key in each.others}
        others = _texts(connection, _RECORDS_BY_DIGEST, [digest_of(key) for key in keys])
        changed_actions = _texts(connection, _ACTIONS_BY_SEQ, seqs)
    forgotten = {id for each in changes for id in each.forgotten}
    return Update(
        position, _decoded([position.meta or "", *others]), _decoded(changed_actions), keys, forgotten
    )


@contextmanager
def _snapshot(database: Database) -> Iterator[tuple[sa.Connection, Position]]:
    with database.begin("REPEATABLE READ") as connection:
        if database.is_postgres:
            connection.exec_driver_sql(_SETTINGS)
        yield connection, Position(*connection.execute(sa.select(shard.c.revision, shard.c.meta)).one())


def _changes_between(connection: sa.Connection, known: Position, present: Position) -> list[_Changed]:
    if present.revision <= known.revision or present.meta is None:
        raise JournalGap(f"the database has gone back, from revision {known.revision} to {present.revision}")
    later = sa.select(journal).where(journal.c.revision > known.revision).order_by(journal.c.revision)
    rows = connection.execute(later).all()
    if len(rows) != present.revision - known.revision:
        raise JournalGap(f"the journal lacks some of revisions {known.revision + 1} to {present.revision}")
    if rows[0].base != digest_of(known.meta or ""):
        raise JournalGap(f"the database has another revision {known.revision} than the one that was read")
    return [msgspec.json.decode(row.changed, type=_Changed) for row in rows]


def _texts(connection: sa.Connection, statement: str, keys: Sequence[object]) -> list[str]:
    return [
        text for page in _pages(keys) for text in connection.exec_driver_sql(statement, (page,)).scalars()
    ]


def _decoded(texts: Sequence[str]) -> Iterator[Record]:
    for page in _pages(texts):
        yield from msgspec.json.decode(f"[{','.join(page)}]")


def _pages(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[first : first + _PAGE] for first in range(0, len(items), _PAGE))
