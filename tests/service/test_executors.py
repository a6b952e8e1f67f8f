"""Executors from other packages."""

import json
import os

from service.rig import output, reaches
from test_docs import ROOT, blocks_of

OTHERS = """
class Faulty(Parrot):
    def start(self, order):
        order["env"]["NEEDED"]
        self.events.started(order["key"])

class Slotless(Parrot):
    def __init__(self, options, events):
        self.resources, self.slots = options.resources, options.slots

class Wordy(Parrot):
    kinds = "command"

import json
from vecsched.worker.executor import Order

class Released(Parrot):
    kinds = None

    def start(self, order: Order):
        self.events.started(order.get("key"))
        self.events.output(order["key"], 0, json.dumps({**order}))
        self.events.ended(order["key"], "succeeded", 0)
"""


def installed(folder):
    """Install the manual's executor and four others, and return the environment that finds them."""
    (example,) = (block for block in blocks_of(ROOT / "docs/workers.md") if block.language == "python")
    (folder / "birds.py").write_text(example.text + OTHERS)
    (info := folder / "birds-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: birds\nVersion: 1\n")
    entries = (
        f"{name.lower()} = birds:{name}\n" for name in ("Parrot", "Faulty", "Slotless", "Wordy", "Released")
    )
    (info / "entry_points.txt").write_text(f"[vecsched.executors]\n{''.join(entries)}")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def test_the_manuals_executor_works(sqlite_site):
    site, env = sqlite_site, installed(sqlite_site.folder)
    site.server(), site.worker("a", "--executor", "parrot", env=env)
    client = site.client()
    assert client.wait(client.submit("job", command=["good", "day"]))["state"] == "succeeded"
    assert output(client, "job") == "good day"
    for name, complaint in (
        ("slotless", '"slotless" has no `slots`'),
        ("wordy", '"wordy" has "command" as its `kinds`'),
        ("parot", 'Did you mean "parrot"'),
    ):
        assert (
            complaint
            in site.run("worker", "--cluster", "c", "--executor", name, env=site.access() | env).stderr
        )


def test_an_executor_that_raises_fails_one_attempt_and_one_that_never_stops_is_closed(sqlite_site):
    site = sqlite_site
    site.heartbeat = 1
    site.server()
    worker, client = site.worker("a", "--executor", "faulty", env=installed(site.folder)), site.client()
    assert client.wait(client.submit(command=["x"]))["reason"] == "executor faulty raised KeyError('NEEDED')"
    reaches(client, client.submit("stuck", command=["x"], env={"NEEDED": ""}), "running")
    assert worker.stop() == 0
    assert client.status("stuck")["attempts"][0]["outcome"] == "lost"
    assert len(site.faults()) == 1
    site.workers.clear()


def test_an_executor_for_the_first_release_gets_a_dict_with_the_documented_keys(sqlite_site):
    site = sqlite_site
    site.server(), site.worker("a", "--executor", "released", env=installed(site.folder))
    client = site.client()
    assert client.wait(client.submit("job", command=["x"], env={"A": "b"}))["state"] == "succeeded"
    assert json.loads(output(client, "job")) == {
        "key": "0.1",
        "action": "job",
        "attempt": 1,
        "command": ["x"],
        "env": {"A": "b"},
        "cwd": None,
        "image": None,
        "workload": None,
        "grace": 30,
        "pod_count": 1,
        "pods": [{"rank": 0, "pod_set": None, "gpus": 0}],
        "address": "127.0.0.1",
        "port": None,
        "stop": None,
    }
