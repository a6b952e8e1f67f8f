"""Write a database with the vecsched that is installed, and record how that release answers from it.

    PYTHONPATH=tests python tests/service/released/write.py NAME

This makes NAME.sql and NAME.json beside this file, for `test_upgrade.py`. Run it once for each release or
schema version, and never edit its output. The workers are plain HTTP calls, so that a test can resume
their sessions.
"""

import contextlib
import json
import sqlite3
import sys
import tempfile
from pathlib import Path

from service.rig import Site, until

FLEET = {
    "tenants": [{"name": "science", "max_actions": 20}],
    "clusters": [{"name": "east"}, {"name": "west", "labels": {"region": "eu"}}],
    "queues": [
        {"name": "research", "tenant": "science", "clusters": ["east"], "max_resources": {"gpu": 8}},
        {"name": "batch", "clusters": ["west"], "policy": "easy_backfill", "priority": 10},
    ],
}
CLUSTER_REPORT = {
    "groups": [
        {"names": ["n0", "n1"], "resources": {"cpu": 16, "gpu": "A100:4"}, "labels": {}, "fault": None},
        {"names": ["n2"], "resources": {"cpu": 16, "gpu": "A100:4"}, "labels": {}, "fault": "not ready"},
    ],
    "others": {"n0": {"gpu": 1}},
    "slots": 100,
    "place": "namespace jobs",
}
NODE = {"cluster": "east", "executor": "process", "resources": {"cpu": 8, "gpu": "H100:2"}}
CLUSTER = {"cluster": "west", "executor": "kubernetes", "resources": {}, "survey": CLUSTER_REPORT}
LISTS = (
    "fleet",
    "actions",
    "queues",
    "clusters",
    "tenants",
    "workers",
    "tokens",
    "runs",
    "environments",
    "audit",
)


class Worker:
    def __init__(self, http, name, fields):
        self._http, self._name, self._count = http, name, 0
        self._call("PUT", "", **fields, labels={"host": name}, slots=10, address="127.0.0.1")
        self.heartbeat()

    def _call(self, method, path, **body):
        body |= {"session": f"session-{self._name}", "epoch": 0}
        return (
            self._http.request(method, f"/v1/workers/{self._name}{path}", json=body).raise_for_status().json()
        )

    def heartbeat(self):
        return self._call("POST", "/heartbeat", cursor=None, wait=False)["orders"]

    def report(self, action, event, **fields):
        (key,) = until(lambda: [each["key"] for each in self.heartbeat() if each["action"] == action])
        self._count += 1
        self._call(
            "POST", "/reports", reports=[{"key": key, "number": self._count, "event": event, **fields}]
        )

    def shut_down(self):
        self._call("POST", "/reports", reports=[], state="gone")


def fill(site):
    """Leave work in every state, and return the tokens' secrets and the workers that are still there."""
    client = site.client()
    client.apply(FLEET)
    tokens = {
        "admin": site.token,
        "reader": client.create_token("reader", "read", tenant="science"),
        "east": client.create_token("east", "worker", cluster="east"),
    }
    http = site.http()
    Worker(http, "gone", NODE).shut_down()
    a, west = Worker(http, "a", NODE), Worker(http, "west", CLUSTER)
    research = {"queue": "research", "command": ["train"]}
    batch = {"queue": "batch", "command": ["render"], "image": "render:1"}

    client.submit("succeeded", {"gpu": 1}, **research, data={"mine": 1}, run="sweep", task="fit")
    a.report("succeeded", "started")
    a.report("succeeded", "output", text="héllo\n")
    a.report("succeeded", "succeeded", exit_code=0)
    client.submit("failed", {"cpu": 1}, **research, retry={"count": 1, "backoff": 0})
    for code in (3, 4):
        a.report("failed", "failed", exit_code=code, reason=f"exit code {code}")
    client.cancel(client.submit("cancelled", {"gpu": 99}, queue="batch", command=["never"]))

    b = Worker(http, "b", NODE)
    client.submit("gang", {"pods": 2, "gpu": 2}, **research, env={"SEED": "7"}, cwd="/data")
    a.report("gang", "started", port=20001)
    b.report("gang", "started")
    b.report("gang", "output", pod=1, text="step 1\n")
    client.submit("waiting", {"gpu": 2}, **research, preemptible=True)
    client.submit("waiting-behind", {"gpu": 2}, **research)

    client.submit("running", {"pods": 2, "gpu": 1}, **batch)
    west.report("running", "started")
    west.report("running", "output", pod=1, text="frame 1\n", mark="2026-01-01T00:00:00Z 1")
    client.submit("stopping", {"gpu": 1}, **batch)
    west.report("stopping", "started")
    client.cancel("stopping")
    client.submit("assigned", {"gpu": 1}, **batch)
    west.report("assigned", "note", reason="pulling its image")

    north = Worker(http, "north", {**NODE, "cluster": "north", "kinds": ["command", "environment"]})
    client.create_queue({"name": "serving", "clusters": ["north"]})
    tokens["narrow"] = client.create_token("narrow", "submit", queues="serving", own_only=True)
    narrow = site.client(tokens["narrow"])
    (
        narrow.create_run("open"),
        narrow.create_environment("model", {"gpu": 1}, command=["serve"], idle_ttl="1h"),
    )
    narrow.submit_array("1-3%1", "warm", environment="model", command=["ask"])
    north.report("model", "started")
    narrow.hold("warm-3")
    return tokens, {"a": a, "b": b, "west": west, "north": north}


def main(name):
    with tempfile.TemporaryDirectory() as folder, Site(folder, heartbeat=60) as site:
        server = site.server()
        tokens, workers = fill(site)
        server.stop()
        with contextlib.closing(sqlite3.connect(f"{folder}/state/vecsched.db")) as connection:
            dump = "\n".join(connection.iterdump())

        # Statistics begin again at a restart, so the answers are those of a server that has just opened it.
        server.start().logged("leading")
        http = site.http()
        paths = [*LISTS, *(f"actions/{id}/log" for id in ("succeeded", "gang", "running"))]
        recorded = {
            "tokens": tokens,
            "answers": {path: http.get(f"/v1/{path}").raise_for_status().json() for path in paths},
            "assignments": {name: worker.heartbeat() for name, worker in workers.items()},
        }
    header = f"-- Written by vecsched {name} with write.py. Every later release must open it: never edit it."
    Path(__file__).with_name(f"{name}.sql").write_text(f"{header}\n{dump}\n", encoding="utf-8")
    Path(__file__).with_name(f"{name}.json").write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
