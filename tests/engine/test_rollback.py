"""Undoing a placement that was never dispatched."""

import pytest

from engine.world import World


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu=8)


def test_it_keeps_its_place_and_its_attempt(world):
    world.submit("a", "b", gpu=8, max_runtime=10)
    world.tick()
    assert world.do("rollback", "a", attempt=1) is True
    status = world.do("status", "a")
    assert (status.state, status.cluster, status.placed_at) == ("pending", None, None)
    assert world.gpus_used(cluster="east") == 0
    assert world.do("rollback", "a") is False
    assert world.place("attempt", at=50) == {"a": 1}
    assert (world.stops(), world.decisions.next_wakeup) == ({}, 60)


def test_only_an_assigned_action_is_rolled_back(world):
    world.running("running", "ended", "assigned", gpu=1)
    world.do("started", "running")
    world.finish("ended")
    world.submit("pending")
    before = world.picture()
    assert [world.do("rollback", id) for id in ("running", "ended", "pending", "unknown")] == [False] * 4
    assert world.do("rollback", "assigned", attempt=2) is False
    assert world.picture() == before


def test_it_keeps_the_time_it_has_waited(world):
    world.submit("a", gpu=8, max_queued_time=10)
    world.tick(at=9)
    world.do("rollback", "a")
    assert world.tick(at=10) == []
    assert world.ended() == [("a", "timed_out", "max_queued_time")]


def test_a_head_is_the_head_again_since_the_same_moment(world):
    world.queue(hold_after=100)
    world.running("first", gpu=8)
    world.submit("head", gpu=8)
    world.tick(at=10)
    world.finish("first")
    assert world.tick(at=50) == ["head"]
    world.do("rollback", "head")
    world.do("set_external_usage", "east", {"gpu": 1})
    world.tick(at=60)
    assert world.decisions.next_wakeup == 110


@pytest.mark.parametrize("ticked", [False, True])
def test_a_cancelled_placement_ends_without_a_finalizer(world, ticked):
    world.running("a", gpu=8, finalize=True)
    world.do("cancel", "a")
    if ticked:
        world.tick()
    assert world.do("rollback", "a") is True
    assert world.tick() == []
    assert (world.states(), world.stops(), list(world.decisions.finalizers)) == ({"a": "cancelled"}, {}, [])


def test_stopping_work_that_had_started_is_not_rolled_back(world):
    world.running("a", gpu=8)
    world.do("started", "a")
    world.do("cancel", "a")
    assert world.do("rollback", "a") is False


@pytest.mark.parametrize(("undone", "in_flight"), [(["a"], True), (["a", "b"], False)])
def test_a_run_is_in_flight_unless_every_placement_was_undone(world, undone, in_flight):
    world.queue(run_concurrency=1)
    world.running("a", "b", run="r", gpu=1)
    for id in undone:
        world.do("rollback", id)
    world.cluster(cpu=8)
    world.submit("other", run="s", cpu=1)
    assert world.tick() == ([] if in_flight else ["other"])


def test_the_worker_slot_comes_back():
    world = World(use_workers=True)
    world.cluster(gpu=8)
    world.do("connect_worker", "w", "east", 1)
    world.running("a")
    world.do("rollback", "a")
    assert world.place("worker") == {"a": "w"}
