"""The SQLite file behind `store=`: rows of text by key, each with a checksum.

The file has this format, whose version is SQLite's `user_version`:

    1   One table, `records(key, record, crc)`. `record` is a record of `changes` as JSON, and `crc` is the
        CRC-32 of that text. It covers an action's `data`, which the record's own checksum does not.

SQLite's exclusive lock is held from opening to closing. The system drops it when the process dies, and a
forked child does not inherit it.
"""

import os
import sqlite3
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Final

from vecsched.model import Conflict, InvalidInput, VecschedError
from vecsched.model.errors import printable, quote

_VERSION: Final = 1
_APPLICATION_ID: Final = int.from_bytes(b"vscR")
_SMALLEST_DATABASE_BYTES: Final = 512
_TABLE: Final = (
    "CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, record TEXT NOT NULL, crc INTEGER NOT NULL)"
)


class StoreFile:
    """An open store. Any thread may use it, one at a time."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        name = os.fspath(path) if isinstance(path, (str, os.PathLike)) else None
        if not isinstance(name, str) or not name or "\0" in name:
            raise InvalidInput(f"store must be the path of a file, not {quote(path)}.")
        self.name = f'store "{printable(name)}"'
        # SQLite would take a file of one byte for an empty database, and overwrite it.
        if os.path.isfile(name) and 0 < os.path.getsize(name) < _SMALLEST_DATABASE_BYTES:
            raise self._foreign()
        try:
            self._db = sqlite3.connect(
                os.path.abspath(name), timeout=0, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._unreadable(error) from None

    def read(self) -> list[str] | None:
        """Lock the file and return its rows, or None if it is new. A file that is refused is not changed."""
        db = self._db
        try:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            db.execute("BEGIN EXCLUSIVE")
            rows = self._checked_rows()
            db.execute("ROLLBACK")
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA fullfsync = ON")
        except sqlite3.Error as error:
            raise self._unreadable(error) from None
        except UnicodeDecodeError:
            raise self.damaged("its schema cannot be read") from None
        return rows

    def write(self, rows: Mapping[str, str | None], *, replace_all: bool = False) -> None:
        """Write rows, and delete those that are None, in one transaction that is on the disk on return."""
        db = self._db
        try:
            db.execute("BEGIN")
            if replace_all:
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {_VERSION}")
                db.execute(_TABLE)
                db.execute("DELETE FROM records")
            db.executemany("DELETE FROM records WHERE key = ?", ((key,) for key in rows if rows[key] is None))
            db.executemany(
                "REPLACE INTO records VALUES (?, ?, ?)",
                ((key, text, zlib.crc32(text.encode())) for key, text in rows.items() if text is not None),
            )
            db.execute("COMMIT")
        except BaseException as error:
            with suppress(sqlite3.Error):
                db.rollback()
            if not isinstance(error, sqlite3.Error):
                raise
            raise VecschedError(
                f"{self.name} cannot be written: {error}. What it held is safe. Later changes are only in "
                "memory, and nothing starts until they are stored. Free some space, or fix the disk."
            ) from error

    def close(self) -> None:
        self._db.close()

    def damaged(self, how: str) -> InvalidInput:
        return InvalidInput(
            f"{self.name} is damaged: {how}. Put a copy in its place, or move it away to start afresh."
        )

    def _checked_rows(self) -> list[str] | None:
        db = self._db
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if not (application or version or db.execute("SELECT 1 FROM sqlite_master").fetchall()):
            return None
        if application != _APPLICATION_ID:
            raise self._foreign()
        if version > _VERSION:
            raise InvalidInput(
                f"{self.name} has format version {version}, and this vecsched reads up to {_VERSION}. "
                "Upgrade it."
            )
        if db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise self.damaged("it fails SQLite's check")
        rows = db.execute("SELECT CAST(record AS BLOB), crc FROM records").fetchall()
        if any(text is None or zlib.crc32(text) != crc for text, crc in rows):
            raise self.damaged("a row does not match its checksum")
        return [text.decode() for text, _ in rows]

    def _foreign(self) -> InvalidInput:
        return InvalidInput(f"{self.name} is not a runner's store, and was left as it is. Give another path.")

    def _unreadable(self, error: sqlite3.Error) -> VecschedError:
        # The low byte is the primary result code.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return Conflict(f"{self.name} is in use by another runner or program. Close that first.")
        if code == sqlite3.SQLITE_NOTADB:
            return self._foreign()
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
            return self.damaged(str(error))
        return InvalidInput(
            f"{self.name} cannot be opened: {error}. It must be a file, in a folder that you can write to "
            "and that has room."
        )
