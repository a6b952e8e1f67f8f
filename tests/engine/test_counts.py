"""A queue's counts: depth, the three concurrency caps, and draining."""

import pytest

from engine.world import POLICIES, RESERVING
from vecsched import Rejected


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu=8)


def test_depth_counts_pending_and_in_flight(world):
    world.queue(depth=2)
    world.running("a", gpu=8)
    world.submit("b", gpu=8)
    with world.refuses(Rejected, "default.*2") as caught:
        world.submit("c")
    assert caught.value.reason == "depth"

    world.finish("a")
    world.submit("c")
    world.do("cancel", "b")
    world.submit("d")
    assert world.tick() == ["c", "d"]


def test_depth_zero_takes_nothing(world):
    world.queue(depth=0)
    with world.refuses(Rejected, "depth"):
        world.submit("a")


def test_a_repeated_submit_to_a_full_or_draining_queue_is_still_harmless(world):
    world.queue(depth=1)
    assert world.do("submit", "a") is True
    assert world.do("submit", "a") is False
    world.do("drain", "default")
    assert world.do("submit", "a") is False


@pytest.mark.parametrize("policy", POLICIES)
def test_action_concurrency_caps_the_actions_in_flight(world, policy):
    world.queue(policy=policy, action_concurrency=2)
    world.submit("a", "b", "c")
    assert world.tick() == ["a", "b"]
    assert world.waits() == {"c": "action_concurrency"}
    world.finish("b")
    assert world.tick() == ["c"]


@pytest.mark.parametrize("cap", ["action_concurrency", "run_concurrency", "per_run_concurrency"])
@pytest.mark.parametrize("run", [None, "r"])
def test_a_cap_of_zero_allows_none(world, cap, run):
    world.queue(**{cap: 0})
    world.submit("a", run=run)
    assert world.tick() == []
    assert world.waits() == {"a": "infeasible"}
    assert cap in world.explain("a").message

    world.queue(**{cap: None})
    assert world.tick() == ["a"]


def test_an_action_without_a_run_is_a_run_of_its_own(world):
    world.queue(run_concurrency=2, per_run_concurrency=1)
    world.submit("a", "b", "c")
    assert world.tick() == ["a", "b"]
    assert world.waits() == {"c": "run_concurrency"}


def test_a_run_named_like_an_action_is_another_run(world):
    world.queue(run_concurrency=1)
    world.running("a")
    world.submit("b", run="a")
    assert world.tick() == []
    assert world.waits() == {"b": "run_concurrency"}


@pytest.mark.parametrize("policy", POLICIES)
def test_an_action_stopped_by_run_concurrency_blocks_nobody(world, policy):
    world.queue(policy=policy, run_concurrency=1)
    world.submit("a1", run="a", gpu=1)
    world.submit("b1", run="b", gpu=8)
    world.submit("a2", run="a", gpu=1)
    assert world.tick() == ["a1", "a2"]
    assert world.waits() == {"b1": "run_concurrency"}


@pytest.mark.parametrize("policy", POLICIES)
def test_an_action_stopped_by_per_run_concurrency_blocks_nobody(world, policy):
    world.queue(policy=policy, per_run_concurrency=2)
    world.submit("a1", "a2", "a3", run="a", gpu=1)
    world.submit("b1", run="b", gpu=1)
    assert world.tick() == ["a1", "a2", "b1"]
    assert world.waits() == {"a3": "per_run_concurrency"}
    world.finish("a1")
    assert world.tick() == ["a3"]


def test_a_run_is_in_flight_until_it_has_no_unfinished_action(world):
    world.queue(run_concurrency=1)
    world.running("a1", run="a")
    world.submit("b1", run="b")
    world.submit("a2", run="a")
    world.finish("a1")
    assert world.tick() == ["a2"]

    world.finish("a2")
    world.submit("a3", run="a")
    assert world.tick() == ["b1"]
    assert world.waits() == {"a3": "run_concurrency"}


def test_cancelling_the_last_action_of_a_run_frees_its_place(world):
    world.queue(run_concurrency=1)
    world.running("a1", run="a")
    world.submit("a2", run="a", gpu=9)
    world.submit("b1", run="b")
    world.finish("a1")
    assert world.tick() == []
    world.do("cancel", "a2")
    assert world.tick() == ["b1"]


def test_a_run_is_counted_in_each_queue_by_itself(world):
    for name in ("one", "two"):
        world.queue(name, run_concurrency=1, per_run_concurrency=1)
    world.submit("a1", "a2", run="a", queue="one")
    world.submit("a3", run="a", queue="two")
    assert world.tick() == ["a1", "a3"]
    assert world.waits() == {"a2": "per_run_concurrency"}


def test_run_caps_set_later_count_the_work_already_in_flight(world):
    world.running("a1", run="a")
    world.submit("a2", run="a")
    world.submit("b1", run="b")
    world.queue(run_concurrency=1, per_run_concurrency=1)
    assert world.tick() == []
    assert world.waits() == {"a2": "per_run_concurrency", "b1": "run_concurrency"}

    world.queue()
    assert world.tick() == ["a2", "b1"]


@pytest.mark.parametrize("policy", RESERVING)
@pytest.mark.parametrize(("cap", "run"), [("run_concurrency", None), ("per_run_concurrency", "r")])
def test_a_candidate_may_not_take_the_last_place_the_head_needs_under_a_run_cap(world, policy, cap, run):
    world.cluster("west", cpu=4, labels={"zone": "w"})
    world.queue(policy=policy, **{cap: 2})
    world.running("old", gpu=4, run=run)
    world.submit("head", gpu=8, run=run)
    world.submit("elsewhere", cpu=1, selector={"zone": "w"}, run=run)
    assert world.tick() == []

    world.finish("old")
    assert world.tick() == ["head", "elsewhere"]


def test_a_draining_queue_takes_only_actions_of_runs_in_flight(world):
    world.running("a1", run="a", gpu=8)
    world.submit("b1", run="b", gpu=8)
    world.do("drain", "default")

    world.submit("a2", run="a")
    for run in (None, "b", "new"):
        with world.refuses(Rejected, "default.*draining") as caught:
            world.submit("late", run=run)
        assert caught.value.reason == "not_active"


def test_a_draining_queue_runs_what_it_has_and_is_then_drained(world):
    def state():
        return world.do("usage", queue="default").state

    world.running("a", run="r", gpu=8)
    world.submit("b", gpu=8)
    assert state() == "active"
    world.do("drain", "default")
    world.finish("a")
    assert state() == "draining"
    assert world.tick() == ["b"]
    world.finish("b")
    assert state() == "drained"
    with world.refuses(Rejected, "drained"):
        world.submit("c", run="r")

    world.do("resume", "default")
    assert state() == "active"
    world.running("c")


def test_draining_and_resuming_twice_is_as_once(world):
    for call, state in (("drain", "drained"), ("resume", "active")):
        world.do(call, "default")
        world.do(call, "default")
        assert world.do("usage", queue="default").state == state
