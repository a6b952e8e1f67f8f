"""A standby keeps its engine loaded from PostgreSQL, and takes over with it."""

import contextlib
import logging
import time

import httpx
import psycopg
import pytest
import sqlalchemy as sa

from service.rig import held, is_alive, pid_of, until
from vecsched import Cluster, Demand, InvalidInput, Queue
from vecsched._internal import forget_ended, take_changes
from vecsched.service.errors import LeadershipLost, StoreDown
from vecsched.service.leader.lease import LeaderLease
from vecsched.service.leader.standby import FollowedEngine
from vecsched.service.leader.state import new_scheduler, restored_scheduler
from vecsched.service.options import ServerOptions
from vecsched.service.storage import journal, schema
from vecsched.service.storage.database import Database
from vecsched.service.storage.store import ChangeSet, Store

TRUE = {"command": ["true"]}
OPTIONS = ServerOptions(state=None, host="", port=0, fleet=None, heartbeat=5, retention=60)
FALLBACKS = ("standby_reloading", "standby_failed", "restoring_instead")


def state_of(scheduler):
    """Return every record but `meta`, which has the time."""
    scheduler.validate()
    return {record["key"]: record for record in scheduler.snapshot() if record["key"] != "meta"}


def finished(engine, database):
    """Return a followed engine's scheduler, which must equal one restored from the database."""
    store = Store(database, 0)
    scheduler = engine.finish(store)
    assert state_of(scheduler) == state_of(restored_scheduler(store, OPTIONS))
    return scheduler


def ids_in(scheduler):
    return [status.action for status in scheduler.actions()]


class Leader:
    """An engine and its store, without a server."""

    def __init__(self, database):
        self.database, lease = database, LeaderLease(database, 5)
        assert lease.acquire()
        self.store = Store(database, lease.epoch)
        self.scheduler = restored_scheduler(self.store, OPTIONS)
        lease.release()

    def commit(self):
        self.store.commit(ChangeSet(take_changes(self.scheduler)))

    def submit(self, *ids):
        for id in ids:
            self.scheduler.submit(id, Demand.pods(1, cpu=1))
            self.commit()

    def execute(self, statement):
        with self.database.begin() as connection:
            connection.execute(sa.text(statement))


@pytest.fixture
def leader(shared_postgres, tmp_path):
    with contextlib.closing(Database(shared_postgres.new_database(), tmp_path)) as database:
        database.migrate()
        yield Leader(database)


@pytest.fixture
def engine(leader):
    return FollowedEngine(leader.database, OPTIONS)


@pytest.fixture
def fallbacks(caplog):
    """A function that returns the warnings so far, each of which is a fall back to a whole load."""
    caplog.set_level(logging.WARNING, "vecsched")
    return lambda: [f"{record.getMessage()} {vars(record)}" for record in caplog.records]


def test_changes_removals_and_reused_ids_are_followed(leader, engine, fallbacks):
    s = leader.scheduler
    engine.catch_up()
    assert engine.read_at is None
    s.set_cluster(Cluster("east", capacity={"cpu": 1})), s.set_queue(Queue("old"))
    s.connect_worker("w", "east", 4)
    leader.submit("a", "b", "c")
    engine.catch_up()
    s.tick(), s.cancel("b"), s.remove_queue("old"), leader.commit()
    engine.catch_up()
    forget_ended(s, keep=0, before=0, limit=9), leader.commit()
    leader.submit("b")
    leader.store.commit(ChangeSet(is_probe=True))
    assert state_of(finished(engine, leader.database)) == state_of(s)
    assert fallbacks() == []


def test_an_empty_store_gives_a_new_scheduler(leader, engine):
    assert engine.finish(leader.store).queues == new_scheduler(OPTIONS).queues


def test_the_journal_is_pruned_and_a_standby_behind_it_reloads(leader, engine, fallbacks, monkeypatch):
    monkeypatch.setattr(journal, "REVISIONS_KEPT", 2)
    monkeypatch.setattr(journal, "PRUNED_EVERY", 5)
    leader.submit("a")
    engine.catch_up()
    leader.submit(*"bcde")
    with leader.database.begin() as connection:
        assert sorted(connection.scalars(sa.select(schema.journal.c.revision))) == [4, 5]
    assert ids_in(finished(engine, leader.database)) == list("abcde")
    (warning,) = fallbacks()
    assert "standby_reloading" in warning and "lacks some of revisions 2 to 5" in warning


@pytest.mark.parametrize(
    ("later", "why"), [("", "has gone back"), ("x", "has gone back"), ("xy", "has another revision 2")]
)
def test_a_database_restored_from_a_backup_is_loaded_again(leader, engine, fallbacks, later, why):
    tables = ("shard", "journal", "records", "actions")
    leader.submit("a")
    for table in tables:
        leader.execute(f"CREATE TABLE saved_{table} AS TABLE {table}")
    leader.submit("lost")
    engine.catch_up()
    for table in tables:
        leader.execute(f"DELETE FROM {table}; INSERT INTO {table} TABLE saved_{table}")
    Leader(leader.database).submit(*later)
    assert ids_in(finished(engine, leader.database)) == ["a", *later]
    (warning,) = fallbacks()
    assert why in warning


def test_a_journal_that_leaves_something_out_is_caught_by_the_checksums(leader, engine, fallbacks):
    leader.submit("a")
    engine.catch_up()
    leader.submit("b")
    leader.execute("UPDATE journal SET changed = '[[], [], []]'")
    assert ids_in(finished(engine, leader.database)) == ["a", "b"]
    (warning,) = fallbacks()
    assert "do not belong together" in warning


def test_a_damaged_row_is_reported_as_a_restore_reports_it(leader, engine, fallbacks):
    leader.submit("a")
    leader.execute("UPDATE actions SET record = replace(record, 'pending', 'running')")
    with pytest.raises(InvalidInput, match="is damaged"):
        engine.finish(Store(leader.database, 0))
    assert engine.read_at is None and "restoring_instead" in fallbacks()[0]


def test_a_server_whose_store_has_moved_on_does_not_lead_and_stays_loaded(leader, engine):
    leader.submit("a")
    stale = Store(leader.database, 0)
    leader.submit("b")
    with pytest.raises(LeadershipLost):
        engine.finish(stale)
    assert engine.read_at is not None


def test_a_fenced_commit_adds_nothing_to_the_journal(leader):
    leader.submit("a")
    Leader(leader.database)
    with pytest.raises(LeadershipLost):
        leader.submit("late")
    with leader.database.begin() as connection:
        assert connection.scalars(sa.select(schema.journal.c.revision)).all() == [1]


def test_an_outage_costs_no_reload(own_postgres, tmp_path, fallbacks):
    with contextlib.closing(Database(own_postgres.new_database(), tmp_path)) as database:
        database.migrate()
        leader, engine = Leader(database), FollowedEngine(database, OPTIONS)
        leader.submit("a")
        engine.catch_up()
        leader.submit("b")
        own_postgres.crash()
        with pytest.raises(StoreDown):
            engine.catch_up()
        own_postgres.start()
        assert (ids_in(finished(engine, database)), fallbacks()) == (["a", "b"], [])


def catches_up(server):
    """Wait until a standby holds all that has been committed so far."""
    began = time.monotonic()

    def is_current():
        waited = time.monotonic() - began
        lag = httpx.get(f"{server.url}/healthz", trust_env=False).json()["lag"]
        return lag is not None and lag < waited

    until(is_current)


def fallbacks_of(server):
    return [event["event"] for event in server.events() if event["event"] in FALLBACKS]


def test_a_takeover_keeps_environments_arrays_and_dependencies(postgres_site, tmp_path):
    site, go = postgres_site, tmp_path / "go"
    site.heartbeat = 1.5
    old, new = site.server(), site.server(ready="standby_ready")
    _, client = site.worker("a", "--gpu", 2), site.client()
    with contextlib.closing(Database(site.db, tmp_path)) as database:
        beside = FollowedEngine(database, OPTIONS)
        client.create_environment("model", {"gpu": 1}, idle_ttl=3600)
        pid = pid_of(client, client.submit("inside", environment="model", command=held(go)))
        beside.catch_up()
        client.submit_array("0-2%1", "array", command=held(go))
        client.submit("after", after=["inside"], **TRUE)
        client.submit("held", hold=True, **TRUE)
        beside.catch_up()
        client.wait(client.submit("done", **TRUE))
        until(lambda: len(list(client.items("actions", state="running"))) == 2)
        catches_up(new)
        new.pause(), old.kill()
        assert len(ids_in(finished(beside, database))) == 7
    new.resume()
    new.logged("leading")
    client.wait(client.submit(**TRUE))
    assert is_alive(pid) and len(list(client.items("actions", state="running"))) == 2
    assert [client.status(id)["wait"]["reason"] for id in ("after", "held")] == ["dependency", "held"]
    go.touch(), client.release("held")
    ends = [client.wait(each["id"]) for each in client.items("actions")]
    assert [(each["state"], len(each["attempts"])) for each in ends] == [("succeeded", 1)] * 8
    assert fallbacks_of(new) == []


@pytest.mark.parametrize("has_gap", [False, True])
def test_a_standby_that_was_paused_takes_over_with_all_that_it_missed(postgres_site, has_gap):
    site = postgres_site
    old, new = site.server(), site.server(ready="standby_ready")
    client = site.client()
    client.submit("first", **TRUE)
    catches_up(new)
    new.pause()
    client.create_queue({"name": "later"})
    client.cancel("first"), client.submit("second", queue="later", **TRUE)
    old.stop()
    if has_gap:
        with psycopg.connect(site.db) as connection:
            connection.execute("DELETE FROM journal")
    new.resume()
    new.logged("leading")
    assert [client.cancel(id) for id in ("first", "second")] == [False, True]
    assert fallbacks_of(new) == ["standby_reloading"] * has_gap


def test_a_deposed_leader_is_a_warm_standby_again(postgres_site):
    site = postgres_site
    site.heartbeat = 1
    old, new = site.server(), site.server(ready="standby_ready")
    old.pause()
    new.logged("leading")
    old.resume()
    old.logged("standby_ready")
    site.client(urls=[new.url]).submit("job", **TRUE)
    catches_up(old)
    new.stop()
    until(lambda: len(old.events("leading")) == 2)
    assert site.client(urls=[old.url]).cancel("job")
    assert fallbacks_of(old) == []
