"""A pause of the server is not charged to its workers."""

import random
import time

import pytest

from service.rig import Site, held, is_alive, output, pid_of, reaches, until
from vecsched.service import timing
from vecsched.service.storage.rows import NodeWorker
from vecsched.service.workers import registry as registry_module
from vecsched.service.workers import session as session_module
from vecsched.service.workers.registry import WorkerRegistry

HEARTBEAT = 0.5


class Sweeps:
    """A registry with one worker, whose heartbeat is a second, on a fake clock."""

    def __init__(self, monkeypatch):
        self.now = 0
        for module in (registry_module, session_module):
            monkeypatch.setattr(module, "boottime", lambda: self.now)
        self.worker = NodeWorker("w", "s", "c", "e", {}, {}, 1, "h", 1)
        self.registry = WorkerRegistry({"w": self.worker})
        self.session = self.registry.sessions["w"]
        self.session.note_heartbeat()

    def after(self, *gaps):
        for gap in gaps:
            self.now += gap
            self.registry.count_silence()
        return self.registry.state_of(self.worker)


def test_silence_counts_only_while_the_server_runs(monkeypatch):
    sweeps = Sweeps(monkeypatch)
    assert sweeps.after(*[0.125] * 24) == "ready"
    # It is on the brink, and its heartbeat waits in the socket.
    assert sweeps.after(1000) == "ready"
    assert sweeps.after(0.125) == "suspect"
    sweeps.session.note_heartbeat()
    assert sweeps.after(0.125) == "ready"


def test_a_server_that_is_always_late_still_finds_a_dead_worker(monkeypatch):
    assert Sweeps(monkeypatch).after(*[2] * 12) == "suspect"


def test_silence_is_never_more_than_the_time_since_the_last_heartbeat(monkeypatch):
    sweeps, pick = Sweeps(monkeypatch), random.Random(0)
    for _ in range(1000):
        if pick.random() < 0.2:
            sweeps.now += pick.random() / 4
            sweeps.session.note_heartbeat()
        sweeps.after(pick.choice([0.01, 0.1, 0.29, 5]))
        assert sweeps.session.silent_seconds <= sweeps.now - sweeps.session.last_heartbeat + 1e-9


@pytest.mark.parametrize("pause", ["process", "database"])
def test_work_that_dies_in_a_long_pause_is_reported_by_its_worker_and_retried(pause, request, tmp_path):
    postgres = request.getfixturevalue("own_postgres") if pause == "database" else None
    with Site(tmp_path, postgres and postgres.new_database(), HEARTBEAT) as site:
        server, workers, client = (
            site.server(),
            [site.worker("a", "--gpu", 1), site.worker("b")],
            site.client(),
        )
        pid = pid_of(client, client.submit("job", {"gpu": 1}, command=held(tmp_path / "go")))
        postgres.crash() if postgres else server.pause()
        time.sleep((timing.LOST + 0.5) * HEARTBEAT)
        until(lambda: not is_alive(pid))
        postgres.start() if postgres else server.resume()

        reaches(client, "job", "running", attempt=2)
        (tmp_path / "go").touch()
        first, second = client.wait("job")["attempts"]
        assert (first["outcome"], first["reason"]) == ("lost", "the worker could not renew its lease")
        assert (second["outcome"], output(client, "job", attempt=1)) == ("succeeded", f"{pid}\n")
        assert server.events("worker_gone") == []
        assert [len(worker.events("joined")) for worker in workers] == [1, 1]
        assert site.faults() == []


def test_after_a_pause_a_worker_is_not_suspect_until_it_has_been_silent_anew(sqlite_site):
    site = sqlite_site
    site.heartbeat = 1
    server, worker, client = site.server(), site.worker("a"), site.client()
    client.wait(client.submit(command=["true"]))
    server.pause(), worker.kill()
    time.sleep(timing.SUSPECT + 0.5)
    server.resume()
    assert client.status(client.submit(command=["true"]))["state"] == "assigned"
    assert client.get("workers", "a")["state"] == "ready"
    until(lambda: client.get("workers", "a")["state"] == "suspect")
