"""Executors from other packages."""

from service.rig import output, reaches
from test_docs import ROOT, blocks_of

FAULTY = """
class Faulty(Parrot):
    def start(self, order):
        order["env"]["NEEDED"]
        self.events.started(order["key"])

class Slotless(Parrot):
    def __init__(self, options, events):
        self.resources, self.slots = options.resources, options.slots
"""


def installed(folder):
    """Install the manual's executor and two bad ones, and return the environment that finds them."""
    (example,) = (block for block in blocks_of(ROOT / "docs/workers.md") if block.language == "python")
    (folder / "birds.py").write_text(example.text + FAULTY)
    (info := folder / "birds-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: birds\nVersion: 1\n")
    entries = (f"{name.lower()} = birds:{name}\n" for name in ("Parrot", "Faulty", "Slotless"))
    (info / "entry_points.txt").write_text(f"[vecsched.executors]\n{''.join(entries)}")
    return {"PYTHONPATH": str(folder)}


def test_the_manuals_executor_works(sqlite_site):
    site, env = sqlite_site, installed(sqlite_site.folder)
    site.server(), site.worker("a", "--executor", "parrot", env=env)
    client = site.client()
    assert client.wait(client.submit("job", command=["good", "day"]))["state"] == "succeeded"
    assert output(client, "job") == "good day"
    for name, complaint in (("slotless", '"slotless" has no `slots`'), ("parot", 'Did you mean "parrot"')):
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
