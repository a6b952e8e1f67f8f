"""Version 2 of the database: owners, the audit log, runs, environments, hourly usage, and the journal."""

import json

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text, text

revision = "2"
down_revision = "1"

_NAME = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("actions", Column("owner", _NAME))
    for table in ("runs", "environments", "upgrades"):
        op.create_table(table, Column("name", _NAME, primary_key=True), Column("body", Text, nullable=False))
    op.create_table(
        "audit",
        Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
        Column("at", Double, nullable=False),
        *(Column(name, _NAME, nullable=False) for name in ("actor", "verb", "kind", "name")),
        Column("fields", Text, nullable=False),
    )
    op.create_table(
        "journal",
        Column(
            "revision", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False
        ),
        Column("base", Text, nullable=False),
        Column("changed", Text, nullable=False),
    )
    for index, columns, where in (
        ("actions_by_owner", ["owner", "seq"], text("owner IS NOT NULL")),
        ("actions_by_run_state", ["run", "queue", "state"], text("run IS NOT NULL")),
        ("audit_by_actor", ["actor", "seq"], None),
        ("audit_by_name", ["name", "seq"], None),
        ("audit_of_actions", ["at"], text("kind = 'action'")),
    ):
        op.create_index(index, index.partition("_")[0], columns, sqlite_where=where, postgresql_where=where)
    _move_gpu_time()
    _list_actions_without_kinds()


def _move_gpu_time() -> None:
    """Version 1 kept only GPU time, by the day. Each day's total goes into its first hour."""
    op.create_table(
        "hourly_usage",
        Column("hour", Integer, primary_key=True),
        *(Column(name, _NAME, primary_key=True) for name in ("tenant", "queue", "owner", "model")),
        *(
            Column(name, Double, nullable=False)
            for name in ("gpu_hours", "cpu_hours", "memory_gib_hours", "cost")
        ),
    )
    op.execute(
        "INSERT INTO hourly_usage "
        "SELECT day * 24, tenant, queue, '', '', seconds / 3600, 0, 0, 0 FROM gpu_time"
    )
    op.drop_table("gpu_time")


def _list_actions_without_kinds() -> None:
    """Leave the next leader the unfinished actions that may be more than a bare command.

    Only the engine can write an action's record, so the leader gives each of them its kind.
    """
    connection = op.get_bind()
    ids = connection.scalars(
        text(
            "SELECT id FROM actions WHERE ended_at IS NULL AND (record LIKE :image OR record LIKE :workload)"
        ),
        {"image": "%image%", "workload": "%workload%"},
    ).all()
    if ids:
        connection.execute(text("INSERT INTO upgrades VALUES ('kinds', :ids)"), {"ids": json.dumps(ids)})
