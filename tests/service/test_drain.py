"""Draining a worker, and resuming it."""

import json

import pytest

from service.rig import held, reaches, until
from vecsched.client import NotFound


def state_of(client, worker):
    return client.get("workers", worker)["state"]


def reason_of(client, id):
    status = client.status(id)
    return status["wait"]["reason"] if status["wait"] else status["state"]


def test_a_drained_worker_finishes_its_work_and_gets_no_more_until_it_is_resumed(site):
    server, worker, client = site.server(), site.worker("a"), site.client()
    client.submit("old", {"cpu": 1}, command=held(site.folder / "go"))
    reaches(client, "old", "running")
    done = site.run("update", "worker", "a", "--drain")
    assert done.stdout == "Updated worker a; it is draining, with 1 in flight.\n"
    client.submit("new", {"cpu": 1}, command=["true"])
    assert reason_of(client, "new") == "no_worker"

    server.kill()
    server.start().logged("leading")
    until(lambda: state_of(client, "a") == "draining")
    (site.folder / "go").touch()
    assert [each["outcome"] for each in client.wait("old")["attempts"]] == ["succeeded"]
    assert (state_of(client, "a"), reason_of(client, "new")) == ("drained", "no_worker")

    worker.stop()
    worker.start().logged("joined")
    assert (state_of(client, "a"), reason_of(client, "new")) == ("drained", "no_worker")
    assert client.get("clusters", "east")["idle_nodes"] == 0

    resumed = json.loads(site.run("update", "worker", "a", "--resume", "--json").stdout)
    assert (resumed["state"], resumed["draining"]) == ("ready", False)
    assert client.wait("new")["state"] == "succeeded"


def test_work_goes_round_a_drained_node_or_cluster(sqlite_site):
    """The workers are stand-ins that speak the protocol, so that what is placed stays placed."""
    site = sqlite_site
    site.heartbeat = 60
    site.server()
    client, http = site.client(), site.http()

    def join(name, cluster, session="first", **more):
        body = {"session": session, "epoch": 0, "cluster": cluster, "executor": "stand-in", "address": "host"}
        body |= {"resources": {"cpu": 4}, "labels": {}, "slots": 8, **more}
        http.put(f"/v1/workers/{name}", json=body).raise_for_status()

    def leave(name):
        body = {"session": "first", "epoch": 0, "reports": [], "state": "gone"}
        http.post(f"/v1/workers/{name}/reports", json=body).raise_for_status()

    def submit(id, cluster, pods=1):
        client.submit(id, {"pods": pods, "cpu": 3}, command=["true"], clusters=[cluster])
        return reason_of(client, id)

    join("a", "west"), join("b", "east"), join("whole", "north", survey={})
    for name in "a", "whole":
        assert client.update_worker(name, draining=True)["state"] == "drained"
    leave("a")
    rows = [" ".join(line.split()) for line in site.run("get", "workers").stdout.splitlines()[2:]]
    assert [row.partition(" 0 ")[0] for row in rows] == [
        "a gone, drained west",
        "b ready east",
        "whole drained north",
    ]

    join("a", "east", "second")
    assert client.get("clusters", "east")["idle_nodes"] == 1
    assert submit("gang", "east", pods=2) == "no_cluster"
    assert submit("small", "east") == "assigned"
    assert client.status("small")["attempts"][0]["workers"] == ["b"]
    assert submit("far", "north") == "no_worker"
    client.update_worker("whole", draining=False)
    assert reason_of(client, "far") == "assigned"

    with pytest.raises(NotFound, match='Did you mean "whole"'):
        client.update_worker("hole", draining=True)
    for body in {}, {"draining": "yes"}, {"draining": True, "slots": 1}:
        assert http.patch("/v1/workers/b", json=body).status_code == 400
    for flags in (), ("--drain", "--resume"):
        assert site.run("update", "worker", "b", *flags).returncode == 2
    assert state_of(client, "b") == "ready"


def test_the_retention_does_not_remove_a_drained_worker(sqlite_site):
    site = sqlite_site
    site.heartbeat = 1
    site.server("--retention", "1s")
    client, http = site.client(), site.http()
    session = {"session": "first", "epoch": 0}
    offer = {"cluster": "east", "executor": "stand-in", "address": "host", "resources": {}, "labels": {}}
    for name in "drained", "other":
        http.put(f"/v1/workers/{name}", json={**session, **offer, "slots": 1}).raise_for_status()
        client.update_worker(name, draining=name == "drained")
        http.post(f"/v1/workers/{name}/reports", json={**session, "reports": [], "state": "gone"})
    until(lambda: "other" not in [each["name"] for each in client.items("workers")])
    assert [(each["state"], each["draining"]) for each in client.items("workers")] == [("gone", True)]
