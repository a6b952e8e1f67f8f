"""The tables. A change here needs a migration in `migrations/versions`."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text

metadata = MetaData()

# In SQLite only an INTEGER key is the row's own id. In PostgreSQL, comparing bytes keeps indexes quick.
SEQ = BigInteger().with_variant(Integer, "sqlite")
NAME = Text().with_variant(Text(collation="C"), "postgresql")

# One row: who leads. `beats` grows at each renewal, and `seconds` is how long one lasts.
lease = Table(
    "lease",
    metadata,
    Column("epoch", BigInteger, nullable=False),
    Column("holder", Text),
    Column("beats", BigInteger, nullable=False),
    Column("seconds", Double, nullable=False),
)

# One row, which every commit updates first: the fence. `meta` is the engine's record of that name.
# `id` is random, and tells this shard's Kubernetes objects from another's.
shard = Table(
    "shard",
    metadata,
    Column("epoch", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("meta", Text),
    Column("id", Text, nullable=False),
)

# What each recent commit changed, for standbys, and so on PostgreSQL only. `journal.py` explains it.
journal = Table(
    "journal",
    metadata,
    Column("revision", SEQ, primary_key=True, autoincrement=False),
    Column("base", Text, nullable=False),
    Column("changed", Text, nullable=False),
)

# The engine's other records, actions aside. A key may be too long to index, so its digest stands for it.
records = Table(
    "records",
    metadata,
    Column("digest", NAME, primary_key=True),
    Column("checksum", Text, nullable=False),
    Column("record", Text, nullable=False),
)

# The engine's record of each action, and what lists select by. `seq` is the order of submission.
# `checksum` is null once the engine has forgotten the action: the row is then history, and its id is free.
actions = Table(
    "actions",
    metadata,
    Column("seq", SEQ, primary_key=True, autoincrement=False),
    Column("id", NAME, nullable=False),
    Column("state", NAME, nullable=False),
    Column("queue", NAME, nullable=False),
    Column("run", NAME),
    Column("ended_at", Double),
    Column("checksum", Text),
    Column("record", Text, nullable=False),
    Column("owner", NAME),
)

# A negative `seq` is that of a warm environment, and its attempts are replicas.
# The column `ended_at` stays null until all of the output has come, so that a new leader loads the attempt.
attempts = Table(
    "attempts",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("ended_at", Double),
    Column("body", Text, nullable=False),
)

# An attempt's output. `start` counts bytes over all of its pods.
logs = Table(
    "logs",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("pod", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# What the attempts that have ended used, by hour since 1970. It is never pruned.
hourly_usage = Table(
    "hourly_usage",
    metadata,
    Column("hour", Integer, primary_key=True),
    *(Column(name, NAME, primary_key=True) for name in ("tenant", "queue", "owner", "model")),
    *(
        Column(name, Double, nullable=False)
        for name in ("gpu_hours", "cpu_hours", "memory_gib_hours", "cost")
    ),
)

# Entries about actions are pruned after the retention, and the others never.
audit = Table(
    "audit",
    metadata,
    Column("seq", SEQ, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    *(Column(name, NAME, nullable=False) for name in ("actor", "verb", "kind", "name")),
    Column("fields", Text, nullable=False),
)

# `clusters` are as an admin declared them; the engine's have their workers' nodes too.
# `upgrades` has the steps that a migration left for the next leader, since they need the engine.
clusters, environments, runs, tokens, upgrades, workers = (
    Table(name, metadata, Column("name", NAME, primary_key=True), Column("body", Text, nullable=False))
    for name in ("clusters", "environments", "runs", "tokens", "upgrades", "workers")
)


def _index(name: str, where: str, *columns: Column[object]) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


Index("actions_by_id", actions.c.id)
Index("actions_by_state", actions.c.state, actions.c.seq)
Index("actions_by_queue", actions.c.queue, actions.c.seq)
Index("actions_by_queue_state", actions.c.queue, actions.c.state, actions.c.seq)
_index("actions_by_run", "run IS NOT NULL", actions.c.run, actions.c.seq)
_index("actions_by_run_state", "run IS NOT NULL", actions.c.run, actions.c.queue, actions.c.state)
_index("actions_remembered", "checksum IS NOT NULL", actions.c.seq)
_index("actions_forgotten", "checksum IS NULL", actions.c.ended_at)
_index("actions_by_owner", "owner IS NOT NULL", actions.c.owner, actions.c.seq)
_index("attempts_in_flight", "ended_at IS NULL", attempts.c.seq)
Index("audit_by_actor", audit.c.actor, audit.c.seq)
Index("audit_by_name", audit.c.name, audit.c.seq)
_index("audit_of_actions", "kind = 'action'", audit.c.at)
