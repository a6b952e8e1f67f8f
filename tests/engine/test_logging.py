"""Configuration changes and refusals are logged; actions are not, and nothing is printed unasked."""

import logging
import subprocess
import sys

import pytest
import structlog

from engine.world import World
from vecsched import Conflict, Rejected

QUIET = """
from vecsched import Cluster, Queue, Rejected, Scheduler
s = Scheduler()
s.set_cluster(Cluster("east"))
s.set_health("east", False)
s.set_queue(Queue("full", depth=0))
try:
    s.submit("a", queue="full")
except Rejected:
    pass
"""


@pytest.fixture
def events(caplog):
    """The fields of each event, as a host that has set up structlog receives them."""
    seen = []

    def keep(logger, level, event):
        seen.append(dict(event))
        return event["event"]

    caplog.set_level(logging.INFO, "vecsched")
    structlog.configure(processors=[keep])
    yield seen
    structlog.reset_defaults()


@pytest.mark.parametrize("prelude", ["", "import structlog", "import logging; logging.basicConfig()"])
def test_nothing_is_printed_by_default(prelude):
    done = subprocess.run([sys.executable, "-c", prelude + QUIET], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_plain_logging_gets_one_line_of_fields(world, caplog):
    caplog.set_level(logging.INFO, "vecsched")
    world.queue("100% [bold]")
    assert caplog.record_tuples == [("vecsched", logging.INFO, "event='queue_set' queue='100% [bold]'")]


def test_each_change_is_one_event(events):
    world = World(use_workers=True)
    world.cluster(gpu=8)
    world.queue("q")
    world.do("drain", "q")
    world.do("resume", "q")
    world.do("set_health", "east", False)
    world.do("set_health", "east", False)
    world.do("set_external_usage", "east", {"gpu": 2})
    world.do("connect_worker", "w", "east", 4)
    world.do("disconnect_worker", "w")
    world.do("disconnect_worker", "w")
    world.do("remove_queue", "q")
    world.do("remove_cluster", "east")
    assert events == [
        {"event": "cluster_set", "cluster": "east"},
        {"event": "queue_set", "queue": "q"},
        {"event": "queue_draining", "queue": "q"},
        {"event": "queue_resumed", "queue": "q"},
        {"event": "health_set", "cluster": "east", "healthy": False},
        {"event": "external_usage_set", "cluster": "east", "resources": "2 GPU"},
        {"event": "worker_connected", "worker": "w", "cluster": "east", "slots": 4},
        {"event": "worker_disconnected", "worker": "w"},
        {"event": "queue_removed", "queue": "q"},
        {"event": "cluster_removed", "cluster": "east"},
    ]


def test_refusals_are_events_but_the_life_of_an_action_is_not(world, events):
    world.cluster(gpu=8)
    world.queue(depth=2)
    events.clear()
    world.running("a", gpu=8)
    world.submit("b", gpu=8)
    with pytest.raises(Rejected):
        world.submit("c")
    with pytest.raises(Rejected):
        world.do("why_not", None)
    with pytest.raises(Conflict):
        world.do("remove_queue", "default")
    world.do("cancel", "b")
    world.finish("a")
    world.tick()
    assert events == [
        {"event": "submit_rejected", "reason": "depth", "queue": "default", "action": "c"},
        {"event": "change_refused", "queue": "default", "unfinished": 2},
    ]


def test_the_hosts_logging_does_not_see_half_a_batch(world, events):
    def look(logger, level, event):
        events.append(world.states())
        return event["event"]

    world.cluster(gpu=8)
    world.queue(depth=2)
    events.clear()
    structlog.configure(processors=[look])
    with pytest.raises(Rejected):
        world.do("submit_many", ["a", "b", "c"])
    assert events == [{}]
