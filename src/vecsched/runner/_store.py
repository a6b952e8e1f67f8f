"""Keeps a scheduler in a `StoreFile`: restores it at the start, and then writes its changes in batches.

A commit has three steps, so that an event loop can run the second on a thread: `collect`, `write` and
`confirm`. A row stays in every batch until it is confirmed, so a write that fails leaves no gap.
"""

import json
import logging
import os
from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np

from vecsched._internal import Record, action_data, with_action_data
from vecsched.model import Conflict, InvalidInput, Tenant, VecschedError
from vecsched.model.errors import quote
from vecsched.runner._failures import FailureLog
from vecsched.runner._store_file import StoreFile
from vecsched.scheduler import Scheduler

_encode: Final = json.JSONEncoder(separators=(",", ":")).encode


class Batch(NamedTuple):
    """The rows that bring the file up to a `revision` of the scheduler. None deletes a row."""

    revision: int
    rows: dict[str, str | None]


class Store:
    """A scheduler's file. Only the scheduler's owner uses it, except for `write`."""

    def __init__(self, scheduler: Scheduler, path: str | os.PathLike[str], failures: FailureLog) -> None:
        self._failures = failures
        self._scheduler = scheduler
        self._unconfirmed: dict[str, str | None] = {}
        # The JSON of each mutable `data` as it was last written, in case a handler spoils the object.
        self._data: dict[str, str] = {}
        self.revision = 0
        self.is_closed = False
        self._file = StoreFile(path)
        self.name = self._file.name
        try:
            self._open()
        except BaseException:
            self._file.close()
            raise

    def collect(self, revision: int) -> Batch:
        """Return all that the file lacks."""
        if self.is_closed:
            raise VecschedError(f"{self.name} was closed before this change could be written.")
        for record in self._scheduler.changes():
            self._unconfirmed[record["key"]] = self._row(record)
        return Batch(revision, self._unconfirmed.copy())

    def write(self, batch: Batch) -> None:
        if batch.rows:
            self._file.write(batch.rows)

    def confirm(self, batch: Batch) -> None:
        """Note that a batch has been written. No other may have been collected since."""
        self._unconfirmed.clear()
        self.revision = max(self.revision, batch.revision)

    def close(self) -> None:
        self.is_closed = True
        self._file.close()

    def _open(self) -> None:
        scheduler = self._scheduler
        if (rows := self._file.read()) is not None:
            self._restore(rows)
        else:
            for status in scheduler.actions():
                check_data(status.data)
            # The caller may have taken changes before, so only a snapshot is sure to be whole.
            scheduler.changes()
        records = scheduler.snapshot() if rows is None else scheduler.changes()
        self._file.write({record["key"]: self._row(record) for record in records}, replace_all=True)

    def _restore(self, rows: list[str]) -> None:
        scheduler, name = self._scheduler, self.name
        clusters, tenants, queues = dict(scheduler.clusters), dict(scheduler.tenants), dict(scheduler.queues)
        try:
            scheduler.restore(map(json.loads, rows))
        except Conflict:
            raise Conflict(
                f"{name} holds a scheduler, and this one already has actions. "
                "Give the runner a new scheduler, and submit through the runner."
            ) from None
        except InvalidInput as error:
            raise InvalidInput(f"{name}: {error}") from None
        for cluster in clusters.values():
            if scheduler.clusters.get(cluster.name) != cluster:
                scheduler.set_cluster(cluster)
        for tenant in sorted(tenants.values(), key=lambda tenant: _depth(tenant, tenants)):
            if scheduler.tenants.get(tenant.name) != tenant:
                scheduler.set_tenant(tenant)
        for queue in queues.values():
            if scheduler.queues.get(queue.name) != queue:
                scheduler.set_queue(queue)

    def _row(self, record: Record) -> str | None:
        key = record["key"]
        if record["value"] is None:
            self._data.pop(key, None)
            return None
        try:
            if isinstance(data := action_data(record), (list, dict)):
                self._data[key] = _encode(data)
            return _encode(record)
        except (TypeError, ValueError, RuntimeError) as error:
            # Letting this fail would stop every commit for the sake of one action.
            self._failures.notice("data_not_stored", logging.ERROR, record=key, why=str(error))
            return _encode(with_action_data(record, json.loads(self._data.get(key, "null"))))


def check_data(data: object, *, in_bulk: bool = False) -> None:
    """Refuse the `data` of a submit unless a restart would give back an equal value."""
    if in_bulk and isinstance(data, np.ndarray):
        data = data.tolist()
    if in_bulk and isinstance(data, (tuple, range)):
        data = list(data)
    try:
        if data is None or json.loads(_encode(data)) == data:
            return
        why = "JSON would give back another value"
    except (TypeError, ValueError, RecursionError) as error:
        why = str(error)
    raise InvalidInput(
        f"data {quote(data)} cannot be stored: {why}. "
        "Use text, numbers, booleans, None, lists, and dicts whose keys are text."
    )


def _depth(tenant: Tenant, tenants: Mapping[str, Tenant]) -> int:
    return 0 if tenant.parent is None else 1 + _depth(tenants[tenant.parent], tenants)
