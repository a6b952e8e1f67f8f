"""Deadlines, limits on queued time and on runtime, and the stops they lead to."""

import pytest

from engine.world import World
from vecsched import Retry, Stop


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu=8)
    world.queue(hold_after=None, grace=7)


@pytest.mark.parametrize("limit", ["deadline", "max_queued_time"])
def test_a_pending_action_ends_at_its_limit_and_frees_those_behind(world, limit):
    world.running("big", gpu=6)
    world.now = 5
    world.submit("head", gpu=8, data="mine", **{limit: "10s"})
    world.submit("small", gpu=2)
    assert world.tick(at=14.999) == []
    assert (world.ended(), world.decisions.next_wakeup) == ([], 15)

    assert world.tick(at=15) == ["small"]
    assert world.ended() == [("head", "timed_out", limit)]
    assert (world.decisions.ended[0].data, world.decisions.next_wakeup) == ("mine", None)
    status = world.do("status", "head")
    assert (status.state, status.reason, status.ended_at) == ("timed_out", limit, 15)
    assert world.do("stats").counters["timed_out"] == 1


@pytest.mark.parametrize("limit", ["deadline", "max_queued_time"])
def test_a_limit_that_is_reached_wins_over_free_capacity(world, limit):
    world.submit("a", gpu=1, **{limit: 0})
    assert world.tick() == []
    assert world.ended() == [("a", "timed_out", limit)]


def test_an_infeasible_action_times_out_too(world):
    world.submit("a", gpu=16, deadline=10)
    world.tick()
    world.tick(at=10)
    assert world.ended() == [("a", "timed_out", "deadline")]


def test_ends_are_listed_oldest_first_whenever_they_fell_due(world):
    world.submit("a", gpu=16, deadline=30)
    world.submit("b", gpu=16, max_queued_time=10)
    world.submit("c", gpu=16, deadline=20, max_queued_time=5)
    world.tick(at=100)
    assert [(id, reason) for id, _, reason in world.ended()] == [
        ("a", "deadline"),
        ("b", "max_queued_time"),
        ("c", "deadline"),
    ]


def test_placement_ends_the_queued_time_and_starts_the_runtime(world):
    world.submit("a", gpu=8, max_queued_time=10, max_runtime=100)
    assert world.tick(at=9) == ["a"]
    assert world.decisions.next_wakeup == 109
    world.tick(at=108)
    assert (world.stops(), world.ended()) == ({}, [])


@pytest.mark.parametrize("limit", ["deadline", "max_runtime"])
def test_work_in_flight_gets_one_stop_and_stays_charged(world, limit):
    world.running("a", gpu=8, data="mine", **{limit: 10})
    world.submit("next", gpu=8)
    assert world.tick(at=10) == []
    assert list(world.decisions.stops) == [Stop("a", 1, "east", None, limit, 7)]
    assert (world.decisions.stops[0].data, world.ended()) == ("mine", [])

    assert world.tick(at=1000) == []
    assert (world.stops(), world.decisions.next_wakeup) == ({}, None)
    assert (world.status("a"), world.gpus_used(cluster="east")) == (("stopping", 1), 8)
    world.finish("a", outcome="stopped")
    assert (world.status("a"), world.do("status", "a").reason) == (("timed_out", 1), limit)
    assert world.tick() == ["next"]


def test_an_attempt_that_finishes_before_the_tick_gets_no_stop(world):
    world.running("a", gpu=8, max_runtime=10, deadline=20)
    world.now = 50
    world.finish("a")
    world.tick()
    assert (world.stops(), world.states(), world.decisions.next_wakeup) == ({}, {"a": "succeeded"}, None)


def test_stops_come_oldest_first_each_with_its_strongest_cause(world):
    world.running("a", gpu=1, max_runtime=30)
    world.running("b", gpu=1, max_runtime=10, deadline=20)
    world.running("c", gpu=1, deadline=5)
    world.do("cancel", "c")
    world.tick(at=30)
    assert list(world.stops().items()) == [("a", "max_runtime"), ("b", "deadline"), ("c", "cancel")]


def test_a_stronger_cause_replaces_a_weaker_without_a_second_stop(world):
    world.running("a", "b", gpu=1, max_runtime=10, deadline=20, retry=Retry(3))
    world.tick(at=10)
    assert world.do("cancel", "b") is True
    world.tick(at=20)
    assert world.stops() == {}
    world.finish("a", "b", outcome="stopped")
    assert world.states() == {"a": "timed_out", "b": "cancelled"}


ENDS = {  # without a retry, by outcome: with no stop, then after max_runtime, deadline and cancel
    "succeeded": ["succeeded", "succeeded", "succeeded", "cancelled"],
    "failed": ["failed", "timed_out", "timed_out", "cancelled"],
    "lost": ["pending", "timed_out", "timed_out", "cancelled"],
    "stopped": ["cancelled", "timed_out", "timed_out", "cancelled"],
}
RETRIED = {("failed", None), *((outcome, "max_runtime") for outcome in ("failed", "lost", "stopped"))}


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("outcome", ENDS)
@pytest.mark.parametrize(("column", "cause"), list(enumerate([None, "max_runtime", "deadline", "cancel"])))
def test_how_an_attempt_ends(world, column, cause, outcome, retries):
    limits = {cause: 10} if cause in ("max_runtime", "deadline") else {}
    world.running("a", gpu=8, retry=Retry(retries), **limits)
    if cause == "cancel":
        world.do("cancel", "a")
    world.tick(at=10)
    world.finish("a", outcome=outcome)
    state = "pending" if retries and (outcome, cause) in RETRIED else ENDS[outcome][column]
    assert world.states() == {"a": state}
    assert world.gpus_used(cluster="east") == 0


def test_the_next_wakeup_is_the_earliest_timer_that_still_matters(world):
    world.queue(hold_after=40)
    world.running("a", gpu=8, max_runtime=30)
    world.submit("head", gpu=8, deadline=50)
    world.submit("b", gpu=8, max_queued_time=20)
    seen = []
    for id in ("b", "a", "head"):
        world.tick()
        seen.append(world.decisions.next_wakeup)
        world.do("cancel", id)
    world.tick()
    assert [*seen, world.decisions.next_wakeup] == [20, 30, 40, None]


@pytest.mark.parametrize("start", [0, 0.1, 1_798_000_000.1234567])
def test_a_tick_at_the_next_wakeup_finds_the_timer_due(world, start):
    world.now = start
    world.running("a", gpu=8, max_runtime=0.2)
    world.tick(at=world.decisions.next_wakeup)
    assert world.stops() == {"a": "max_runtime"}


def test_a_forgotten_actions_timer_does_not_reach_its_namesake():
    world = World(remember=0)
    world.cluster(gpu=8)
    world.running("a", gpu=8, deadline=10)
    world.finish("a")
    world.running("a", gpu=8)
    world.tick(at=10)
    assert world.stops() == {}
