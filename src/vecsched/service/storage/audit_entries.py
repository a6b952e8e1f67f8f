"""Reading the audit log."""

from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from vecsched.service.storage import scans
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
    query = sa.select(audit.c.seq)
    for name in ("actor", "kind", "name"):
        if (value := getattr(filters, name)) is not None:
            query = query.where(audit.c[name] == value)
    if filters.since is not None:
        query = query.where(audit.c.at >= filters.since)
    if filters.until is not None:
        query = query.where(audit.c.at < filters.until)
    entries, sizes = list[dict[str, Any]](), list[int]()
    with database.search() as connection:
        seqs, following = scans.keys(connection, query, audit.c.seq, after, limit, ascending=False)
        for some in scans.growing_batches(seqs, sizes):
            rows = connection.execute(
                sa.select(audit).where(audit.c.seq.in_(some)).order_by(audit.c.seq.desc())
            )
            for row in rows.mappings():
                entries.append({**row, "fields": msgspec.Raw(row["fields"])})
                sizes.append(len(row["fields"]))
    return entries, following if len(entries) == len(seqs) else entries[-1]["seq"]
