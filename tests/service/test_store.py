"""What survives a restart, a crash and a full disk."""

import contextlib
import resource
import sqlite3
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from service.rig import held, output, pid_of, reaches, sh, until
from vecsched import InvalidInput, Queue, Scheduler
from vecsched._internal import take_changes
from vecsched.client import NotFound, Unavailable
from vecsched.service.errors import LeadershipLost
from vecsched.service.leader.lease import LeaderLease
from vecsched.service.storage import schema
from vecsched.service.storage.database import Database
from vecsched.service.storage.store import ChangeSet, Store

TRUE = {"command": ["true"]}


@pytest.fixture
def database(new_database, tmp_path):
    with contextlib.closing(Database(new_database(), tmp_path)) as database:
        database.migrate()
        yield database


def restart(server):
    server.stop()
    server.start().logged("leading")


@pytest.mark.parametrize(
    ("query", "prepares"), [("", True), ("?prepare_threshold=0", True), ("?prepare_threshold=none", False)]
)
def test_prepared_statements_can_be_turned_off(shared_postgres, tmp_path, query, prepares):
    url = shared_postgres.new_database() + query
    with contextlib.closing(Database(url, tmp_path)) as database, database.begin() as connection:
        counts = [connection.scalar(sa.text("SELECT count(*) FROM pg_prepared_statements")) for _ in range(9)]
    assert (counts[-1] > 0) == prepares


def test_a_bad_prepare_threshold_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="--db: prepare_threshold is .off.. Write a whole number, or none"):
        Database(f"postgresql:///name?host={tmp_path}&prepare_threshold=off", tmp_path)


def changes(scheduler):
    return ChangeSet(take_changes(scheduler))


def test_the_migrations_build_the_schema(database):
    with database.begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_database_of_a_later_release_is_refused(database):
    with database.begin() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InvalidInput, match="Upgrade vecsched"):
        database.migrate()


def test_the_store_refuses_an_older_epoch(database):
    first, second, s = LeaderLease(database, 5), LeaderLease(database, 5), Scheduler()
    assert first.acquire()
    old = Store(database, first.epoch)
    old.commit(changes(s))
    first.release()
    assert second.acquire()
    s.submit("late")
    with pytest.raises(LeadershipLost):
        old.commit(changes(s))
    assert "action/late" not in [record["key"] for record in Store(database, second.epoch).records()]


def test_a_change_is_conditional_on_the_row_before_it_and_takes_its_batch_with_it(database):
    lease, s = LeaderLease(database, 5), Scheduler()
    lease.acquire()
    store = Store(database, lease.epoch)
    s.submit("first")
    store.commit(changes(s))
    with database.begin() as connection:
        connection.execute(schema.actions.update().values(checksum="another's"))
    s.cancel("first"), s.submit("second")
    with pytest.raises(LeadershipLost):
        store.commit(changes(s))
    with database.begin() as connection:
        assert connection.execute(sa.select(schema.actions.c["id", "state"])).all() == [("first", "pending")]


def test_a_restart_keeps_everything_and_disturbs_no_work(site, tmp_path):
    server, _, client = site.server(), site.worker("a", "--gpu", 1), site.client()
    client.apply({"tenants": [{"name": "t", "max_runs": 9}], "queues": [Queue("q", tenant="t", priority=7)]})
    reader = site.client(client.create_token("reader", "read"))
    client.wait(client.submit("done", command=["echo", "kept"]))
    pid = pid_of(client, client.submit("running", {"gpu": 1}, command=held(tmp_path / "go"), queue="q"))
    client.submit("waiting", {"gpu": 1}, queue="q", **TRUE)
    client.update_queue("q", draining=True)

    def everything():
        actions = [{**each, "wait": None} for each in reader.items("actions")]
        # Statistics begin again, and reasons differ until the worker has been heard.
        differing = dict.fromkeys(("waits", "waiting", "causes", "head"))
        queues = [each | differing for each in reader.items("queues")]
        return actions, reader.fleet(), queues

    before = everything()
    restart(server)
    assert everything() == before
    assert (output(reader, "done"), pid_of(reader, "running")) == ("kept\n", pid)
    (tmp_path / "go").touch()
    assert [len(reader.wait(id)["attempts"]) for id in ("running", "waiting")] == [1, 1]


def test_a_restart_does_not_charge_finished_work(site):
    server, _, client = site.server(), site.worker("a", "--gpu", 8), site.client()
    client.update_queue("default", max_resources={"gpu": 8})
    ids = [client.submit(demand={"gpu": 4}, command=[program]) for program in ("true", "false")]
    assert [client.wait(id)["state"] for id in ids] == ["succeeded", "failed"]
    restart(server)
    assert client.wait(client.submit(demand={"gpu": 8}, **TRUE))["state"] == "succeeded"


def test_work_that_ends_while_the_server_is_dead_is_not_run_again(sqlite_site, tmp_path):
    site = sqlite_site
    server, _, client = site.server(), site.worker("a"), site.client()
    script = "echo $$; until [ -e go ]; do sleep 0.02; done; echo ran >> runs; echo late; exit 4"
    pid_of(client, client.submit("job", command=sh(script), cwd=str(tmp_path)))
    server.kill()
    (tmp_path / "go").touch()
    until((tmp_path / "runs").exists)
    server.start()
    assert client.wait("job")["exit_code"] == 4
    assert ((tmp_path / "runs").read_text(), output(client, "job").split()[1]) == ("ran\n", "late")


def test_a_fleet_file_seeds_only_a_new_database(sqlite_site):
    site, path = sqlite_site, sqlite_site.folder / "fleet.yaml"
    path.write_text("queues: [{name: first}]")
    server = site.server("--fleet", path)
    path.write_text("queues: [{name: second}]")
    restart(server)
    assert [queue["name"] for queue in site.client().items("queues")] == ["first"]
    assert server.events("fleet_ignored")


def test_a_second_server_on_one_sqlite_file_is_refused(sqlite_site):
    site = sqlite_site
    site.server()
    (site.folder / "link").symlink_to("state/vecsched.db")
    for options in (["--state", "state"], ["--state", "other", "--db", "sqlite:///link"]):
        done = site.run("serve", "--port", 0, *options)
        assert done.returncode == 1
        assert "another vecsched server is using this database" in done.stderr


def test_a_file_that_is_not_ours_is_left_alone(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "vecsched.db")) as connection:
        connection.execute("CREATE TABLE recipes (name)")
    with (
        contextlib.closing(Database(None, tmp_path)) as database,
        pytest.raises(InvalidInput, match="others"),
    ):
        database.migrate()


def test_ended_actions_go_after_the_retention_and_others_stay(site):
    site.heartbeat = 1
    server, client = site.server("--retention", "1s", "--local-worker"), site.client()
    client.submit("waits", {"gpu": 99}, **TRUE)
    client.submit("ends", command=["echo", "first"])
    until(lambda: [each["id"] for each in client.items("actions")] == ["waits"])
    with pytest.raises(NotFound):
        client.status("ends")
    restart(server)
    assert client.submit("ends", {"gpu": 99}, command=["echo", "second"])
    assert (output(client, "ends"), client.status("waits")["state"]) == ("", "pending")


def test_a_full_disk_refuses_writes_and_loses_nothing(sqlite_site, tmp_path):
    site = sqlite_site
    server, _, client = site.server(), site.worker("a"), site.client()
    client.submit("running", command=held(tmp_path / "go"))
    reaches(client, "running", "running")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**21, resource.RLIM_INFINITY))
    acknowledged = ["running"]
    with pytest.raises(Unavailable, match="Free space"):
        for _ in range(1000):
            acknowledged.append(client.submit(demand={"gpu": 99}, data="x" * 50_000, **TRUE))

    def stored():
        return [each["id"] for each in client.items("actions", order="oldest")]

    (tmp_path / "go").touch()
    assert stored() == acknowledged
    assert site.http().post("/v1/actions", json=TRUE).status_code == 507
    assert site.http().get("/healthz").json()["writable"] is False

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert [each["outcome"] for each in client.wait("running")["attempts"]] == ["succeeded"]
    acknowledged.append(client.submit(**TRUE))
    server.kill()
    server.start()
    assert stored() == acknowledged


def test_a_crash_of_postgres_loses_nothing(own_postgres, sqlite_site, tmp_path):
    site = sqlite_site
    site.db = own_postgres.new_database()
    server, _, client = site.server(), site.worker("a"), site.client()
    pid_of(client, client.submit("job", command=held(tmp_path / "go")))
    own_postgres.crash()
    (tmp_path / "go").touch()
    server.logged("store_down")
    with pytest.raises(Unavailable):
        site.client(timeout=0).status("job")
    own_postgres.start()
    assert [each["outcome"] for each in client.wait("job")["attempts"]] == ["succeeded"]


def test_a_database_of_version_1_opens_whole(sqlite_site):
    (state := sqlite_site.folder / "state").mkdir()
    with contextlib.closing(sqlite3.connect(state / "vecsched.db")) as connection:
        connection.executescript(Path(__file__).with_name("database_v1.sql").read_text())
    sqlite_site.server("--reset-admin-token", "--retention", "36500d")
    client = sqlite_site.client()
    actions = {each["id"]: (each["state"], len(each["attempts"])) for each in client.items("actions")}
    assert actions == {
        "done": ("succeeded", 1),
        "failed": ("failed", 2),
        "placed": ("assigned", 1),
        "waiting": ("pending", 0),
    }
    assert (output(client, "done"), client.status("done")["data"]) == ("hello\n", {"mine": 1})
    west, queue = client.get("clusters", "west"), client.get("queues", "research")
    assert (west["labels"], west["used"]["gpus"], west["external"]["gpus"]) == ({"region": "eu"}, 4, 1)
    assert (queue["max_resources"], client.get("tenants", "science")["max_actions"]) == ({"gpu": 8}, 10)
    assert (client.get("tokens", "reader")["tenant"], client.get("workers", "west")["in_flight"]) == (
        "science",
        1,
    )
