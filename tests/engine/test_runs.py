"""Opening, closing and cancelling runs."""

import pytest

from vecsched import Conflict, Rejected


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu=8)
    world.queue(run_concurrency=1)


def test_an_open_run_keeps_its_place_between_its_actions(world):
    world.do("open_run", "r", queue="default")
    world.running("r1", run="r")
    world.submit("s1", run="s")
    world.finish("r1")
    assert world.tick() == []
    assert world.waits() == {"s1": "run_concurrency"}
    world.running("r2", run="r")
    world.finish("r2")
    assert [world.do("close_run", "r") for _ in range(2)] == [True, False]
    assert world.tick() == ["s1"]


def test_an_open_run_that_has_not_started_takes_no_place(world):
    world.do("open_run", "r", queue="default")
    world.running("s1", run="s")


def test_a_run_can_be_opened_late_and_twice_and_closed_early(world):
    world.running("r1", run="r")
    world.submit("s1", run="s")
    world.do("open_run", "r", queue="default")
    world.do("open_run", "r", queue="default")
    assert world.do("close_run", "r") is True
    assert world.tick() == []
    world.finish("r1")
    assert world.tick() == ["s1"]


def test_a_draining_queue_waits_for_an_open_run_and_opens_no_other(world):
    world.do("open_run", "r", queue="default")
    world.running("r1", run="r")
    world.finish("r1")
    world.do("drain", "default")
    assert world.do("usage", queue="default").state == "draining"
    with world.refuses(Rejected) as caught:
        world.do("open_run", "s", queue="default")
    assert caught.value.reason == "not_active"
    world.running("r2", run="r")
    world.finish("r2")
    world.do("close_run", "r")
    assert world.do("usage", queue="default").state == "drained"


def test_a_queue_with_an_open_run_cannot_be_removed(world):
    world.do("open_run", "r", queue="default")
    with world.refuses(Conflict, "(?i)default.*run"):
        world.do("remove_queue", "default")
    world.do("close_run", "r")
    world.do("remove_queue", "default")


def test_cancel_run_reaches_every_queue_and_closes_the_run(world):
    world.queue("other")
    world.do("open_run", "r", queue="default")
    world.running("done", "live", run="r", gpu=4)
    world.finish("done")
    world.submit("waiting", run="r", queue="other", gpu=8)
    world.submit("bystander", run="s")
    assert [world.do("cancel_run", run) for run in ("r", "r", "unheard-of")] == [2, 0, 0]
    assert list(world.states().values()) == ["succeeded", "stopping", "cancelled", "pending"]
    assert (world.tick(), world.stops()) == ([], {"live": "cancel"})
    world.finish("live", outcome="stopped")
    assert world.tick() == ["bystander"]
    assert world.do("close_run", "r") is False
