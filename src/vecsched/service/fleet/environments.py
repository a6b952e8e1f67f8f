"""The warm environments that users have created, and the value by which the engine knows each."""

import time
from collections.abc import Iterator

from vecsched.config import from_plain
from vecsched.model import Conflict, Demand, Environment
from vecsched.model.errors import quote
from vecsched.service.storage.rows import EnvironmentRow, TrackedRows


def value_of(row: EnvironmentRow) -> Environment:
    # The serial number is the version, so an environment never gets the replicas of a deleted namesake.
    return Environment(
        row.name,
        from_plain(Demand, row.demand),
        replicas=row.replicas,
        concurrency=row.concurrency,
        idle_ttl=row.idle_ttl,
        shrink=row.shrink,
        version=str(row.serial),
    )


class Environments:
    """Rows are stored by serial number. That of a deleted environment stays until its replicas have ended."""

    def __init__(self, rows: dict[str, EnvironmentRow]) -> None:
        self.rows = TrackedRows(rows)
        self.by_name = {row.name: row for row in rows.values() if not row.is_deleted}
        self._values = {row.serial: value_of(row) for row in rows.values()}

    def __iter__(self) -> Iterator[EnvironmentRow]:
        return iter(self.by_name.values())

    def with_serial(self, serial: int) -> EnvironmentRow:
        row = self.rows.get(str(serial))
        assert row is not None, "a replica has outlived its environment's row"
        return row

    def value(self, row: EnvironmentRow) -> Environment:
        return self._values[row.serial]

    def add(self, row: EnvironmentRow) -> None:
        if row.name in self.by_name:
            raise Conflict(
                f"there is an environment {quote(row.name)} already. Delete it, or choose another name."
            )
        # Ended replicas are kept under the serial number, so it must not be that of a deleted row either.
        row.serial = max(time.time_ns() // 1000, max(self._values, default=0) + 1)
        self._values[row.serial] = value_of(row)
        self.by_name[row.name] = row
        self.save(row)

    def save(self, row: EnvironmentRow) -> None:
        self.rows.put(str(row.serial), row)

    def delete(self, row: EnvironmentRow) -> None:
        del self.by_name[row.name]
        row.is_deleted = True
        self.save(row)

    def forget(self, row: EnvironmentRow) -> None:
        """Remove the row of a deleted environment that has no replica left."""
        del self._values[row.serial]
        self.rows.put(str(row.serial), None)
