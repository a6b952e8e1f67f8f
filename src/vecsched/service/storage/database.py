"""Opening SQLite or PostgreSQL, migrating it, and all else in which the two differ."""

import fcntl
import logging
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from vecsched._boottime import boottime
from vecsched.model.errors import InvalidInput, VecschedError, quote
from vecsched.service.errors import StoreDown, StoreFull, TooSlow

# Less than a client waits for an answer.
SEARCH_SECONDS: Final = 8
_APPLICATION: Final = "vecsched"
_MIGRATION_LOCK: Final = 0x76656373
_MANY_ROWS: Final = 20
_URL_HINT: Final = "Write postgresql://user:password@host/name, or sqlite:///path."
_SQLITE_UNWRITABLE: Final = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
_POSTGRES_DISK_FULL: Final = "53100"
_POSTGRES_CANCELED: Final = "57014"
_STEPS_BETWEEN_CHECKS: Final = 1_000_000
_ONLY_BY_INDEX: Final = "SELECT " + ", ".join(
    f"set_config('enable_{method}', 'off', true)" for method in ("seqscan", "hashjoin", "mergejoin")
)
_POSTGRES_TYPES: Final = {int: "bigint", float: "float8", str: "text"}

# When a connection breaks under a streamed result, SQLAlchemy logs that with a traceback, and raises it too.
logging.getLogger("sqlalchemy.pool.impl.QueuePool").addFilter(lambda each: each.msg != "Error closing cursor")


class Database:
    """A pool of connections. On SQLite it also holds the lock that keeps a second server out."""

    def __init__(self, url: str | None, state: Path) -> None:
        parsed = sa.URL.create("sqlite", database=str(state / "vecsched.db")) if url is None else _parsed(url)
        self.is_postgres = parsed.get_backend_name() != "sqlite"
        self._lock: int | None = None
        if self.is_postgres:
            self.name = parsed.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
            self.engine = _postgres(parsed)
        else:
            path = Path(parsed.database or "").expanduser().resolve()
            self.name, self._lock = str(path), _lock(path)
            self.engine = _sqlite(path)

    def close(self) -> None:
        self.engine.dispose()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    @contextmanager
    def begin(self, isolation: str | None = None) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction. `isolation` is PostgreSQL's; SQLite's is always a snapshot."""
        try:
            with self.engine.connect() as connection:
                if isolation and self.is_postgres:
                    connection.execution_options(isolation_level=isolation)
                with connection.begin():
                    yield connection
        except (sa.exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            raise self._classify(getattr(error, "orig", error)) from None

    @contextmanager
    def search(self) -> Iterator[sa.Connection]:
        """Yield a connection that sees one snapshot, and refuse the request if its queries take too long."""
        with self.begin("REPEATABLE READ") as connection:
            driver: Any = connection.connection.driver_connection
            if self.is_postgres:
                connection.exec_driver_sql(f"SET LOCAL statement_timeout = {int(SEARCH_SECONDS * 1000)}")
                yield connection
                return
            until = boottime() + SEARCH_SECONDS
            driver.set_progress_handler(lambda: boottime() > until, _STEPS_BETWEEN_CHECKS)
            try:
                yield connection
            finally:
                driver.set_progress_handler(None, 0)

    def _classify(self, error: BaseException) -> VecschedError:
        dbapi = self.engine.dialect.loaded_dbapi
        message = f"{self.name}: {str(error).strip().partition(chr(10))[0].rstrip('.')}."
        code, state = getattr(error, "sqlite_errorcode", 0) & 0xFF, getattr(error, "sqlstate", None)
        if code == sqlite3.SQLITE_INTERRUPT or state == _POSTGRES_CANCELED:
            return TooSlow(message)
        if code in _SQLITE_UNWRITABLE or state == _POSTGRES_DISK_FULL:
            return StoreFull(f"{message} Free space on its disk.")
        # InternalError is how a PostgreSQL replica, which is read-only, refuses.
        if isinstance(error, (dbapi.OperationalError, dbapi.InterfaceError, dbapi.InternalError)):
            return StoreDown(f"{message} Check that the database is up, and --db.")
        return VecschedError(f"{message} Check --db or --state, or restore the database from a backup.")

    def migrate(self) -> None:
        """Bring the tables up to this release's version, wholly or not at all."""
        config = Config()
        config.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        with self.begin() as connection:
            if _version(connection) == known[0]:
                return
        with self.begin() as connection:
            if self.is_postgres:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            version = _version(connection)
            if version is None and set(sa.inspect(connection).get_table_names()):
                raise InvalidInput(f"{self.name}: this database holds others' tables. Give an empty one.")
            if version is not None and version not in known:
                raise InvalidInput(
                    f"{self.name}: the database has version {quote(version)}, and this vecsched reads up to "
                    f"{known[0]}. Upgrade vecsched."
                )
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def insert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
        """Insert rows that have every column, in order. The drivers' bulk paths are four times as quick."""
        if not rows:
            return
        if self.is_postgres and len(rows) >= _MANY_ROWS:
            cursor: Any = connection.connection.cursor()
            with cursor, cursor.copy(f"COPY {table.name} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            marks = ", ".join(["%s" if self.is_postgres else "?"] * len(table.columns))
            connection.exec_driver_sql(f"INSERT INTO {table.name} VALUES ({marks})", list(rows))

    def update(
        self, connection: sa.Connection, table: sa.Table, match: Sequence[str], rows: Sequence[dict[str, Any]]
    ) -> int:
        """Update the rows that equal each dict in the columns of `match`, and return how many there were.

        A dict has the value to match under `old_` and the column's name, and each new value under the name.
        """
        if not rows:
            return 0
        names = list(rows[0])
        changed = [name for name in names if not name.startswith("old_")]
        if self.is_postgres and len(rows) >= _MANY_ROWS:
            # One statement for them all, which joins the table to an array for each column. A table can grow
            # a thousandfold before its statistics say so, and the planner would then read it whole each time.
            connection.exec_driver_sql(_ONLY_BY_INDEX)
            types = (table.c[name.removeprefix("old_")].type.python_type for name in names)
            arrays = ", ".join(f"%b::{_POSTGRES_TYPES[each]}[]" for each in types)
            statement = (
                f"UPDATE {table.name} SET {', '.join(f'{name} = new.{name}' for name in changed)} "
                f"FROM unnest({arrays}) AS new({', '.join(names)}) "
                f"WHERE {' AND '.join(f'{table.name}.{name} = new.old_{name}' for name in match)}"
            )
            columns = tuple([row[name] for row in rows] for name in names)
            return connection.exec_driver_sql(statement, columns).rowcount
        mark = "%({})s" if self.is_postgres else ":{}"
        statement = (
            f"UPDATE {table.name} SET {', '.join(f'{name} = {mark.format(name)}' for name in changed)} "
            f"WHERE {' AND '.join(f'{name} = ' + mark.format(f'old_{name}') for name in match)}"
        )
        return connection.exec_driver_sql(statement, list(rows)).rowcount

    def end_other_writers(self) -> None:
        """Abort the open writes of any server, whose locks would otherwise last as long as it is stalled."""
        if not self.is_postgres:
            return
        with self.begin("AUTOCOMMIT") as connection:
            connection.execute(
                sa.text(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = :name "
                    "AND datname = current_database() AND backend_xid IS NOT NULL AND pid <> pg_backend_pid()"
                ),
                {"name": _APPLICATION},
            )


def _version(connection: sa.Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def _parsed(url: str) -> sa.URL:
    # The text may hold a password, so no message repeats it.
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInput(f"--db is not a database URL. {_URL_HINT}") from None
    kind = parsed.get_backend_name()
    if kind not in ("sqlite", "postgres", "postgresql"):
        raise InvalidInput(f"--db names {quote(kind)}, which vecsched cannot use. {_URL_HINT}")
    if kind == "sqlite" and parsed.database in (None, "", ":memory:"):
        raise InvalidInput(f"--db names no file, and the service must be durable. {_URL_HINT}")
    return parsed


def _postgres(url: sa.URL) -> sa.Engine:
    defaults = {
        "connect_timeout": 3,
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
    }
    arguments: dict[str, int | None] = {key: value for key, value in defaults.items() if key not in url.query}
    if "prepare_threshold" in url.query:
        arguments["prepare_threshold"] = _prepare_threshold(str(url.query["prepare_threshold"]))
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={**arguments, "application_name": _APPLICATION, "client_encoding": "utf8"},
            pool_size=8,
        )
    except ImportError:
        raise InvalidInput("PostgreSQL needs psycopg. Install vecsched with the extra [postgres].") from None


def _prepare_threshold(text: str) -> int | None:
    """Read how many times psycopg runs a statement before it prepares it. None means never."""
    if text.lower() == "none":
        return None
    if not (text.isdecimal() and len(text) < 10):
        raise InvalidInput(
            f"--db: prepare_threshold is {quote(text)}. "
            "Write a whole number, or none to turn prepared statements off."
        )
    return int(text)


def _sqlite(path: Path) -> sa.Engine:
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), pool_size=8)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # Left to itself the driver begins no transaction for a SELECT or a CREATE.
        connection.isolation_level = None
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "cache_size=-65536",
            "journal_size_limit=67108864",
        ):
            connection.execute(f"PRAGMA {pragma}")

    sa.event.listen(
        engine, "begin", lambda connection: connection.connection.driver_connection.execute("BEGIN")
    )
    return engine


def _lock(path: Path) -> int:
    # The lock has a file of its own: closing any descriptor of the database would drop SQLite's locks on it.
    descriptor = os.open(f"{path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InvalidInput(
            f"{path}: another vecsched server is using this database. Stop it, give another --state, "
            "or use PostgreSQL (--db) for a standby."
        ) from None
    if not path.exists():
        path.touch(mode=0o600)
    return descriptor
