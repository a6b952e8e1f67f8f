"""Version 1 of the database."""

import secrets

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Text, text

revision = "1"
down_revision = None


def upgrade() -> None:
    name = Text().with_variant(Text(collation="C"), "postgresql")
    op.create_table(
        "lease",
        Column("epoch", BigInteger, nullable=False),
        Column("holder", Text),
        Column("beats", BigInteger, nullable=False),
        Column("seconds", Double, nullable=False),
    )
    op.create_table(
        "shard",
        Column("epoch", BigInteger, nullable=False),
        Column("revision", BigInteger, nullable=False),
        Column("meta", Text),
        Column("id", Text, nullable=False),
    )
    op.create_table(
        "records",
        Column("digest", name, primary_key=True),
        Column("checksum", Text, nullable=False),
        Column("record", Text, nullable=False),
    )
    op.create_table(
        "actions",
        Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
        Column("id", name, nullable=False),
        Column("state", name, nullable=False),
        Column("queue", name, nullable=False),
        Column("run", name),
        Column("ended_at", Double),
        Column("checksum", Text),
        Column("record", Text, nullable=False),
    )
    op.create_table(
        "attempts",
        Column("seq", BigInteger, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("revision", BigInteger, nullable=False),
        Column("ended_at", Double),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "logs",
        Column("seq", BigInteger, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("start", BigInteger, primary_key=True),
        Column("pod", Integer, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    for table in ("clusters", "tokens", "workers"):
        op.create_table(table, Column("name", name, primary_key=True), Column("body", Text, nullable=False))
    op.create_table(
        "gpu_time",
        Column("day", Integer, primary_key=True),
        Column("tenant", name, primary_key=True),
        Column("queue", name, primary_key=True),
        Column("seconds", Double, nullable=False),
    )
    for index, columns, where in (
        ("actions_by_id", ["id"], None),
        ("actions_by_state", ["state", "seq"], None),
        ("actions_by_queue", ["queue", "seq"], None),
        ("actions_by_queue_state", ["queue", "state", "seq"], None),
        ("actions_by_run", ["run", "seq"], text("run IS NOT NULL")),
        ("actions_remembered", ["seq"], text("checksum IS NOT NULL")),
        ("actions_forgotten", ["ended_at"], text("checksum IS NULL")),
        ("attempts_in_flight", ["seq"], text("ended_at IS NULL")),
    ):
        op.create_index(index, index.partition("_")[0], columns, sqlite_where=where, postgresql_where=where)
    op.execute("INSERT INTO lease VALUES (0, NULL, 0, 0)")
    op.execute(f"INSERT INTO shard VALUES (0, 0, NULL, '{secrets.token_hex(8)}')")
