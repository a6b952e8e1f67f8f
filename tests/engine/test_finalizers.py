"""Finalizers: the clean-up that follows an attempt."""

import pytest

from engine.world import World
from vecsched import Conflict, Finalizer, Retry


@pytest.fixture
def world():
    world = World(use_workers=True)
    world.cluster(gpu=8)
    world.do("connect_worker", "w", "east", 1)
    return world


def finalizers(world):
    return [
        (finalizer.action, finalizer.attempt, finalizer.worker) for finalizer in world.decisions.finalizers
    ]


@pytest.mark.parametrize("outcome", ["succeeded", "failed", "stopped"])
def test_a_finalizer_takes_the_slot_before_any_queue_is_served(world, outcome):
    world.running("a", gpu=8, finalize=True, data="mine")
    world.submit("next", gpu=8)
    world.finish("a", outcome=outcome)
    assert world.do("finalized", "a") is False

    assert world.tick() == []
    assert list(world.decisions.finalizers) == [Finalizer("a", 1, "east", "w")]
    assert world.decisions.finalizers[0].data == "mine"
    assert (world.waits(), world.gpus_used(cluster="east")) == ({"next": "worker_slots"}, 0)
    world.tick()
    assert finalizers(world) == []

    assert [world.do("finalized", "a", attempt=n) for n in (2, 1, 1)] == [False, True, False]
    assert world.tick() == ["next"]


def test_there_is_no_finalizer_unless_asked_for_or_for_what_never_ran(world):
    world.running("plain")
    world.submit("unplaced", finalize=True)
    world.finish("plain")
    world.do("cancel", "unplaced")
    world.tick()
    assert finalizers(world) == []
    assert [world.do("finalized", id) for id in ("plain", "unplaced", "unknown")] == [False] * 3


def test_a_finalizer_needs_no_health_quota_or_capacity(world):
    world.running("a", gpu=8, finalize=True)
    world.finish("a")
    world.do("set_health", "east", False)
    world.do("set_external_usage", "east", {"gpu": 8})
    world.queue(action_concurrency=0)
    world.tick()
    assert finalizers(world) == [("a", 1, "w")]


def test_a_finalizer_waits_for_its_own_worker_and_delays_no_later_one(world):
    world.running("a", finalize=True)
    world.do("connect_worker", "v", "east", 1)
    world.running("b", finalize=True)
    world.finish("a", "b")
    world.do("connect_worker", "w", "east", 0)
    world.tick()
    assert finalizers(world) == [("b", 1, "v")]
    world.do("connect_worker", "w", "east", 1)
    world.tick()
    assert finalizers(world) == [("a", 1, "w")]


def test_the_clusters_freest_worker_stands_in_for_one_that_is_gone(world):
    world.running("a", finalize=True)
    world.do("disconnect_worker", "w")
    world.finish("a")
    world.cluster("west", gpu=8)
    world.do("connect_worker", "far", "west", 9)
    world.tick()
    assert finalizers(world) == []
    world.do("connect_worker", "small", "east", 1)
    world.do("connect_worker", "large", "east", 2)
    world.tick()
    assert finalizers(world) == [("a", 1, "large")]


def test_each_attempt_has_a_finalizer_and_a_retry_does_not_wait_for_it(world):
    world.do("connect_worker", "w", "east", 2)
    world.running("a", gpu=8, finalize=True, retry=Retry(1))
    world.finish("a", outcome="failed")
    assert (world.tick(), finalizers(world)) == (["a"], [("a", 1, "w")])
    world.finish("a")
    world.tick()
    assert finalizers(world) == [("a", 2, "w")]
    assert world.do("finalized", "a") is True
    assert [world.do("finalized", "a", attempt=n) for n in (1, 2)] == [False, True]


def test_a_cluster_with_a_finalizer_cannot_be_removed(world):
    world.running("a", finalize=True)
    world.finish("a")
    for _ in ("waiting", "handed out"):
        with world.refuses(Conflict, "(?i)east.*(finaliz|lease)"):
            world.do("remove_cluster", "east")
        world.tick()
    world.do("finalized", "a")
    world.do("remove_cluster", "east")


def test_a_finalizer_needs_no_workers_and_outlives_a_forgotten_action():
    world = World(remember=0)
    world.cluster(gpu=8)
    world.running("a", finalize=True)
    world.finish("a")
    world.tick()
    assert finalizers(world) == [("a", 1, None)]
    assert world.do("finalized", "a", attempt=1) is True
