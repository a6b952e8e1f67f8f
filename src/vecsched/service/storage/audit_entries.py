"""Reading the audit log."""

from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from vecsched.service.storage.database import Database
from vecsched.service.storage.schema import audit


class Filters(NamedTuple):
    actor: str | None = None
    kind: str | None = None
    name: str | None = None
    since: float | None = None
    until: float | None = None


def page(
    database: Database, filters: Filters, after: int | None, limit: int
) -> tuple[list[dict[str, Any]], int | None]:
    """Return some entries, the newest first, and the `after` of the page that follows."""
    query = sa.select(audit).order_by(audit.c.seq.desc()).limit(limit + 1)
    for name in ("actor", "kind", "name"):
        if (value := getattr(filters, name)) is not None:
            query = query.where(audit.c[name] == value)
    if filters.since is not None:
        query = query.where(audit.c.at >= filters.since)
    if filters.until is not None:
        query = query.where(audit.c.at < filters.until)
    if after is not None:
        query = query.where(audit.c.seq < after)
    with database.begin() as connection:
        rows = connection.execute(query).mappings().all()
    entries = [{**row, "fields": msgspec.json.decode(row["fields"])} for row in rows[:limit]]
    return entries, entries[-1]["seq"] if len(rows) > limit else None
