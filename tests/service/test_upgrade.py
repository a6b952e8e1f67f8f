"""A database that an earlier release wrote opens whole. `released/write.py` says what is in it."""

import contextlib
import json
import signal
import sqlite3
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from service.rig import reaches
from vecsched.service.storage import migrations
from vecsched.service.storage.database import Database
from vecsched.service.storage.rows import to_json, worker_from

RELEASED = Path(__file__).with_name("released")
# It dies late in the migration, when tables have been added and rows copied.
KILLED_MIGRATION = """
import os, pathlib, sys, sqlalchemy
from vecsched.service.storage.database import Database
database = Database(sys.argv[1] or None, pathlib.Path(sys.argv[2]))
kill = lambda connection, cursor, statement, *_: "DROP TABLE" in statement and os.kill(os.getpid(), 9)
sqlalchemy.event.listen(database.engine, "after_cursor_execute", kill)
database.migrate()
"""


@pytest.fixture(params=["d86ae89", "schema-2"])
def release(request):
    return request.param


@pytest.fixture
def recorded(release):
    """The tokens' secrets, and what the release answered when it opened the database."""
    return json.loads((RELEASED / f"{release}.json").read_text())


def load(release, path):
    connection = sqlite3.connect(path)
    connection.executescript((RELEASED / f"{release}.sql").read_text(encoding="utf-8"))
    return contextlib.closing(connection)


def copy_to_postgres(source, url):
    """Make the tables of the dump's version, and copy its rows into them."""
    (version,) = source.execute("SELECT version_num FROM alembic_version").fetchone()
    with contextlib.closing(Database(url, None)) as database, database.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", migrations.__path__[0].replace("%", "%%"))
        command.upgrade(config, version)
        (metadata := sa.MetaData()).reflect(connection)
        for table in metadata.sorted_tables:
            connection.execute(table.delete())
            database.insert(connection, table, source.execute(f"SELECT * FROM {table.name}").fetchall())
        # A server on PostgreSQL gives its lease up when it stops.
        connection.execute(metadata.tables["lease"].update().values(holder=None))


@pytest.fixture
def stored(release, recorded, site):
    """A site with the release's database, and no server."""
    (state := site.folder / "state").mkdir()
    with load(release, ":memory:" if site.db else state / "vecsched.db") as connection:
        (state / "admin.token").write_text(recorded["tokens"]["admin"])
        if site.db:
            copy_to_postgres(connection, site.db)
    return site


@pytest.fixture
def upgraded(stored):
    """A site whose server has opened the database."""
    stored.server("--retention", "36500d")
    return stored


def trimmed(answer, old):
    """Undo what a later release may do to an answer: add keys, and reword messages."""
    if isinstance(answer, dict) and isinstance(old, dict) and old:
        return {key: old[key] if key == "message" else trimmed(answer[key], old[key]) for key in old}
    if isinstance(answer, list) and isinstance(old, list) and len(answer) == len(old):
        return list(map(trimmed, answer, old))
    return answer


def as_worker(http, name, call, **body):
    body |= {"session": f"session-{name}", "epoch": 1}
    return http.post(f"/v1/workers/{name}/{call}", json=body).raise_for_status().json()


def test_the_fleet_the_work_and_the_logs_read_as_they_did(upgraded, recorded):
    http = upgraded.http()
    for path, old in recorded["answers"].items():
        assert trimmed(http.get(f"/v1/{path}").json(), old) == old, path


@pytest.mark.parametrize("release", ["d86ae89"])
def test_a_migration_that_is_killed_changes_nothing_and_is_made_again(stored, recorded):
    def contents():
        with contextlib.closing(Database(stored.db, state)) as database, database.begin() as connection:
            (metadata := sa.MetaData()).reflect(connection)
            return {name: set(connection.execute(table.select())) for name, table in metadata.tables.items()}

    state = stored.folder / "state"
    before = contents()
    killed = subprocess.run([sys.executable, "-c", KILLED_MIGRATION, stored.db or "", state])
    assert (killed.returncode, contents()) == (-signal.SIGKILL, before)

    stored.server("--retention", "36500d")
    test_the_fleet_the_work_and_the_logs_read_as_they_did(stored, recorded)
    # The GPU time that the release summed is kept, and the attempts in flight count from their placements.
    ((day, tenant, queue, seconds),) = before["gpu_time"]
    (item,) = (each for each in usage(stored, day, day + 1) if each["queue"] == queue)
    gang = stored.client().status("gang")["placed_at"]
    assert item["tenant"] == tenant
    assert item["gpu_hours"] * 3600 == pytest.approx(seconds + 4 * ((day + 1) * 86_400 - gang))


def usage(site, first_day, end_day):
    since, until = (str(date(1970, 1, 1) + timedelta(day)) for day in (first_day, end_day))
    return site.client().usage(["tenant", "queue"], since=since, until=until)["items"]


def test_stored_work_with_an_image_is_still_for_workers_that_run_images(upgraded):
    http = upgraded.http()
    order = next(
        each
        for each in as_worker(http, "west", "heartbeat", wait=False)["orders"]
        if each["action"] == "assigned"
    )
    as_worker(http, "west", "reports", reports=[{"key": order["key"], "number": 100, "event": "lost"}])
    # As a bare command it could not go to the Kubernetes worker again.
    assert reaches(upgraded.client(), "assigned", "assigned", 2)["cluster"] == "west"


def test_tokens_keep_their_roles_and_scopes(upgraded, recorded):
    reader, east = (upgraded.http(recorded["tokens"][name]) for name in ("reader", "east"))
    assert [queue["name"] for queue in reader.get("/v1/queues").json()["items"]] == ["research"]
    assert reader.post("/v1/actions/waiting/cancel").status_code == 403
    beat = {"session": "session-west", "epoch": 1, "wait": False}
    assert east.post("/v1/workers/west/heartbeat", json=beat).status_code == 403
    assert as_worker(east, "a", "heartbeat", wait=False)["whole"]


def test_workers_keep_their_sessions_and_get_the_same_assignments(upgraded, recorded):
    http = upgraded.http()
    for name, old in recorded["assignments"].items():
        assert trimmed(as_worker(http, name, "heartbeat", wait=False)["orders"], old) == old, name


def test_running_work_finishes_and_waiting_work_takes_its_place(upgraded, recorded):
    http, client = upgraded.http(), upgraded.client()
    for name in "ab":
        (assignment,) = as_worker(http, name, "heartbeat", wait=False)["orders"]
        assert client.status("waiting")["state"] == "pending"
        report = {"key": assignment["key"], "number": 100, "event": "succeeded", "exit_code": 0}
        as_worker(http, name, "reports", reports=[report])
    assert [each["outcome"] for each in client.wait("gang")["attempts"]] == ["succeeded"]
    placed = [
        reaches(client, id, "assigned")["attempts"][0]["workers"] for id in ("waiting", "waiting-behind")
    ]
    assert sorted(placed) == [["a"], ["b"]]


def test_both_kinds_of_worker_are_stored_as_they_were(release):
    with load(release, ":memory:") as connection:
        rows = [body for (body,) in connection.execute("SELECT body FROM workers ORDER BY name")]
    workers = [worker_from(json.loads(row)) for row in rows]
    assert {each.name for each in workers if type(each).__name__ == "ClusterWorker"} == {"west"}
    assert [to_json(each) for each in workers] == rows
