"""Leadership: a lease in the store, with an epoch that grows at every takeover.

No clocks are compared. The holder counts its lease from before it sent a renewal, and a standby counts
from after it saw that renewal, so the holder always gives up first. Until it does it may renew workers'
leases; a new leader therefore waits a whole worker's lease before it takes any work for lost.
"""

import math
import secrets
from contextlib import suppress

import sqlalchemy as sa

from vecsched._boottime import boottime
from vecsched.service import timing
from vecsched.service.errors import StoreFull
from vecsched.service.storage.database import Database
from vecsched.service.storage.schema import lease, shard


class LeaderLease:
    """One server's side of the lease. The methods that ask the database block."""

    def __init__(self, database: Database, heartbeat: float) -> None:
        self.epoch = 0
        self._database = database
        self._seconds = heartbeat * timing.LEADER_LEASE
        self._holder = secrets.token_hex(8)
        self._until = -math.inf
        self._seen: tuple[int, int] | None = None
        self._seen_at = 0.0

    def is_held(self) -> bool:
        return boottime() < self._until

    def acquire(self) -> bool:
        """Take the lease if it is free or has run out, and fence every earlier holder out of the store."""
        with self._database.begin("AUTOCOMMIT") as connection:
            row = connection.execute(sa.select(lease)).one()
        if self._database.is_postgres:
            return self._has_lapsed(row) and self._take(row)
        # The lock on the file is the lease. On a full disk the last epoch must do, so that reads are served.
        self.epoch = row.epoch
        with suppress(StoreFull):
            self._take(row)
        self._until = math.inf
        return True

    def _has_lapsed(self, row: sa.Row[tuple[int, str, int, float]]) -> bool:
        if self._seen != (row.epoch, row.beats):
            self._seen, self._seen_at = (row.epoch, row.beats), boottime()
        waited = boottime() - self._seen_at
        return row.holder in (None, self._holder) or waited > row.seconds * timing.TAKEOVER_MARGIN

    def _take(self, row: sa.Row[tuple[int, str, int, float]]) -> bool:
        epoch, sent = row.epoch + 1, boottime()
        fence = shard.update().where(shard.c.epoch < epoch).values(epoch=epoch)
        # Statement by statement, so that a server that stalls here holds no lock.
        with self._database.begin("AUTOCOMMIT") as connection:
            unchanged = lease.update().where(lease.c.epoch == row.epoch, lease.c.beats == row.beats)
            taken = unchanged.values(epoch=epoch, holder=self._holder, seconds=self._seconds)
            if not connection.execute(taken).rowcount:
                return False
            self._database.end_other_writers()
            if not connection.execute(fence).rowcount:
                return False
        self.epoch, self._until = epoch, sent + self._seconds
        return True

    def renew(self) -> bool:
        """Extend the lease, and return False if another server has taken it."""
        if not self._database.is_postgres:
            return True
        sent = boottime()
        with self._database.begin("AUTOCOMMIT") as connection:
            is_mine = connection.execute(self._mine().values(beats=lease.c.beats + 1)).rowcount == 1
        self._until = sent + self._seconds if is_mine else -math.inf
        return is_mine

    def release(self) -> None:
        """Let a standby take over at once."""
        self._until = -math.inf
        if self._database.is_postgres and self.epoch:
            with self._database.begin("AUTOCOMMIT") as connection:
                connection.execute(self._mine().values(holder=None, beats=lease.c.beats + 1))

    def _mine(self) -> sa.Update:
        return lease.update().where(lease.c.epoch == self.epoch, lease.c.holder == self._holder)
