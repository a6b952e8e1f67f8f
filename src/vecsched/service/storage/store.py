"""The leader's reads and writes: it reads everything when elected, then makes one transaction a pass."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Final, NamedTuple, TypeVar

import attrs
import msgspec
import sqlalchemy as sa

from vecsched._internal import EngineChanges, Record, action_data
from vecsched.model.errors import VecschedError
from vecsched.service.errors import LeadershipLost
from vecsched.service.storage import journal, schema, usage
from vecsched.service.storage.database import Database
from vecsched.service.storage.rows import (
    Attempt,
    AuditEntry,
    LogChunk,
    Worker,
    owner_in,
    to_json,
    worker_from,
)
from vecsched.service.storage.schema import actions, attempts, audit, logs, records, shard

T = TypeVar("T")

LOG_BYTES_KEPT: Final = 8 * 2**20
PRUNED_AT_ONCE: Final = 500
_PROBE_BYTES: Final = 4 * 2**20

_param = sa.bindparam
_FENCE = "UPDATE shard SET revision = :revision, meta = :meta WHERE epoch = :mine AND revision = :was"
_DROP_RECORD = records.delete().where(
    records.c.digest == _param("old_digest"), records.c.checksum == _param("old_checksum")
)
_CHANGED_BY_ANOTHER: Final = "a row is not as this leader left it"


class Expired(NamedTuple):
    """The keys of some rows that have outlived the retention."""

    actions: Sequence[int] = ()
    audit: Sequence[int] = ()
    replicas: Sequence[tuple[int, int]] = ()


@attrs.define
class ChangeSet:
    """All that one pass changed. `replaced` has the checksums that the store must still hold."""

    engine: EngineChanges = attrs.Factory(EngineChanges)
    attempts: Sequence[Attempt] = ()
    logs: Sequence[LogChunk] = ()
    named: Mapping[sa.Table, Mapping[str, object]] = attrs.Factory(dict)
    audit: Sequence[AuditEntry] = ()
    pruned: Expired = attrs.Factory(Expired)
    is_probe: bool = False

    def __bool__(self) -> bool:
        return any(
            (self.engine.meta, self.attempts, self.audit, self.is_probe, *self.pruned, *self.named.values())
        )


class Store:
    """The database as the leader of one epoch sees it. Every method blocks."""

    def __init__(self, database: Database, epoch: int) -> None:
        self._database, self.epoch = database, epoch
        with database.begin() as connection:
            row = connection.execute(sa.select(shard)).one()
        self.revision: int = row.revision
        self._meta: str | None = row.meta
        self.is_empty = row.meta is None
        self.shard: str = row.id

    def named(self, table: sa.Table, kind: type[T]) -> dict[str, T]:
        with self._database.begin() as connection:
            rows = connection.execute(sa.select(table).order_by(table.c.name))
            return {name: self._decoded(body, kind) for name, body in rows}

    def workers(self) -> dict[str, Worker]:
        rows = self.named(schema.workers, dict[str, Any])
        with self._decoding():
            return {name: worker_from(row) for name, row in rows.items()}

    def last_audit_seq(self) -> int:
        with self._database.begin() as connection:
            return connection.scalar(sa.select(sa.func.max(audit.c.seq))) or 0

    def attempts_in_flight(self) -> list[Attempt]:
        with self._database.begin() as connection:
            bodies = connection.scalars(sa.select(attempts.c.body).where(attempts.c.ended_at.is_(None)))
            return [self._decoded(body, Attempt) for body in bodies]

    def records(self) -> Iterator[Record]:
        """Yield what `Scheduler.restore` takes."""
        remembered = sa.select(actions.c.record).where(actions.c.checksum.is_not(None))
        with self._database.begin("REPEATABLE READ") as connection:
            if (row := connection.execute(sa.select(shard)).one()).revision != self.revision:
                raise LeadershipLost("another leader has written to the store")
            yield self._decoded(row.meta, dict)
            for query in (sa.select(records.c.record), remembered):
                for texts in connection.scalars(query.execution_options(yield_per=10_000)).partitions():
                    yield from self._decoded(f"[{','.join(texts)}]", list)

    def _decoded(self, text: str, kind: type[T]) -> T:
        with self._decoding():
            return msgspec.json.decode(text, type=kind)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except msgspec.DecodeError as error:
            raise VecschedError(
                f"{self._database.name}: a row is damaged ({error}). Restore the database from a backup."
            ) from None

    def expired(self, before: float) -> Expired:
        """Return some forgotten actions, their audit entries, and replicas that ended before a time."""
        forgotten = sa.select(actions.c.seq).where(actions.c.checksum.is_(None), actions.c.ended_at < before)
        uploading = sa.exists().where(attempts.c.seq == actions.c.seq, attempts.c.ended_at.is_(None))
        entries = sa.select(audit.c.seq).where(sa.text("kind = 'action'"), audit.c.at < before)
        replicas = sa.select(attempts.c.seq, attempts.c.number).where(
            attempts.c.seq < 0, attempts.c.ended_at < before
        )
        with self._database.begin() as connection:
            return Expired(
                connection.scalars(forgotten.where(~uploading).limit(PRUNED_AT_ONCE)).all(),
                connection.scalars(entries.limit(PRUNED_AT_ONCE)).all(),
                connection.execute(replicas.limit(PRUNED_AT_ONCE)).tuples().all(),
            )

    def commit(self, changes: ChangeSet, *, again: bool = False) -> None:
        """Write a batch whole, if no other leader has begun. After `StoreDown`, call it `again`."""
        if again:
            self._database.end_other_writers()
        meta = self._meta if changes.engine.meta is None else to_json(changes.engine.meta)
        fence = {"mine": self.epoch, "was": self.revision, "revision": self.revision + 1, "meta": meta}
        with self._database.begin() as connection:
            if self._pass_fence(connection, fence, changes.engine):
                self._write(connection, changes)
            else:
                found = connection.execute(sa.select(shard.c.epoch, shard.c.revision)).one()
                if not again or tuple(found) != (self.epoch, self.revision + 1):
                    raise LeadershipLost(f"the store is at epoch {found.epoch} and revision {found.revision}")
        self.revision, self._meta = self.revision + 1, meta
        for attempt in changes.attempts:
            attempt.revision += 1

    def _pass_fence(self, connection: sa.Connection, fence: dict[str, Any], changes: EngineChanges) -> bool:
        if self._database.is_postgres:
            return journal.fence_and_append(connection, fence, self._meta, changes)
        return connection.exec_driver_sql(_FENCE, fence).rowcount > 0

    def _write(self, connection: sa.Connection, changes: ChangeSet) -> None:
        self._write_actions(connection, changes.engine)
        self._write_other_records(connection, changes.engine)
        self._write_attempts(connection, changes)
        usage.add_ended(connection, changes.attempts)
        self._database.insert(connection, audit, changes.audit)
        for table, by_name in changes.named.items():
            if by_name:
                dropping = table.delete().where(table.c.name == _param("key"))
                connection.execute(dropping, [{"key": name} for name in by_name])
                rows = [(name, to_json(row)) for name, row in by_name.items() if row is not None]
                self._database.insert(connection, table, rows)
        _prune(connection, changes.pruned)
        if changes.is_probe:
            # Digests do not compress, so this needs real room.
            self._database.insert(connection, logs, [(-1, 0, 0, 0, hashlib.shake_128().digest(_PROBE_BYTES))])
            connection.execute(logs.delete().where(logs.c.seq == -1))

    def _write_actions(self, connection: sa.Connection, changes: EngineChanges) -> None:
        columns = ("state", "queue", "run", "ended_at", "checksum", "record", "old_seq", "old_checksum")
        new: list[tuple[Any, ...]] = []
        changed: list[dict[str, Any]] = []
        for each in changes.actions:
            row = (each.state, each.queue, each.run, each.ended_at, each.checksum, to_json(each.record))
            if each.old_checksum is None:
                new.append((each.seq, each.id, *row, owner_in(action_data(each.record) or "{}")))
            else:
                changed.append(dict(zip(columns, (*row, each.seq, each.old_checksum), strict=True)))
        forgotten = [
            {"checksum": None, "old_id": each.id, "old_checksum": each.old_checksum}
            for each in changes.forgotten
        ]
        self._database.insert(connection, actions, new)
        self._update(connection, actions, ("seq", "checksum"), changed)
        self._update(connection, actions, ("id", "checksum"), forgotten)

    def _write_other_records(self, connection: sa.Connection, changes: EngineChanges) -> None:
        new, changed, removed = [], [], []
        for each in changes.others:
            digest = journal.digest_of(each.key)
            where = {"old_digest": digest, "old_checksum": each.old_checksum}
            if each.record is None:
                removed.append(where)
            elif each.old_checksum is None:
                new.append((digest, each.checksum, to_json(each.record)))
            else:
                changed.append({**where, "checksum": each.checksum, "record": to_json(each.record)})
        self._database.insert(connection, records, new)
        self._update(connection, records, ("digest", "checksum"), changed)
        if removed and connection.execute(_DROP_RECORD, removed).rowcount != len(removed):
            raise LeadershipLost(_CHANGED_BY_ANOTHER)

    def _write_attempts(self, connection: sa.Connection, changes: ChangeSet) -> None:
        new, changed = [], []
        for each in changes.attempts:
            revision = each.revision + 1
            body = to_json(msgspec.structs.replace(each, revision=revision))
            ended_at = each.ended_at if each.is_complete else None
            if each.revision == 0:
                new.append((each.seq, each.number, revision, ended_at, body))
            else:
                same = {"old_seq": each.seq, "old_number": each.number, "old_revision": each.revision}
                changed.append({**same, "revision": revision, "ended_at": ended_at, "body": body})
        self._database.insert(connection, attempts, new)
        self._update(connection, attempts, ("seq", "number", "revision"), changed)
        self._database.insert(connection, logs, changes.logs)
        for each in changes.attempts:
            if each.log_bytes > LOG_BYTES_KEPT:
                own = logs.delete().where(logs.c.seq == each.seq, logs.c.number == each.number)
                connection.execute(own.where(logs.c.start < each.log_bytes - LOG_BYTES_KEPT))

    def _update(
        self, connection: sa.Connection, table: sa.Table, match: Sequence[str], rows: list[dict[str, Any]]
    ) -> None:
        if self._database.update(connection, table, match, rows) != len(rows):
            raise LeadershipLost(_CHANGED_BY_ANOTHER)


def _prune(connection: sa.Connection, expired: Expired) -> None:
    for table in (logs, attempts, actions) if expired.actions else ():
        connection.execute(table.delete().where(table.c.seq.in_(expired.actions)))
    if expired.audit:
        connection.execute(audit.delete().where(audit.c.seq.in_(expired.audit)))
    for table in (logs, attempts) if expired.replicas else ():
        one = table.delete().where(table.c.seq == _param("key"), table.c.number == _param("which"))
        connection.execute(one, [{"key": seq, "which": number} for seq, number in expired.replicas])
