"""A database that an earlier release wrote opens whole. `released/write.py` says what is in it."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from service.rig import reaches
from vecsched.service.storage.rows import to_json, worker_from

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(params=["d86ae89"])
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


@pytest.fixture
def upgraded(release, recorded, sqlite_site):
    """A site whose server has opened the database."""
    (state := sqlite_site.folder / "state").mkdir()
    with load(release, state / "vecsched.db"):
        (state / "admin.token").write_text(recorded["tokens"]["admin"])
    sqlite_site.server("--retention", "36500d")
    return sqlite_site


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
    assert [type(each).__name__ for each in workers] == [*["NodeWorker"] * 3, "ClusterWorker"]
    assert [to_json(each) for each in workers] == rows
