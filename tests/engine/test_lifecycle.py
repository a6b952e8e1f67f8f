"""Submits, reports and cancels, and how long an ended action is remembered."""

import weakref
from datetime import timedelta

import pytest

from engine.world import World, gpus, pod_set
from vecsched import Conflict, Demand, InvalidInput, Rejected, UnknownAction


class Payload:
    def __eq__(self, other):
        raise AssertionError("data must never be compared")


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu=8)


def test_status_follows_an_action_through_its_life(world):
    def seen():
        status = world.do("status", "a")
        times = (status.submitted_at, status.placed_at, status.started_at, status.ended_at)
        return status.state, status.cluster, times

    world.now = 1.5
    world.submit("a", gpu=2, run="r", data="mine")
    assert seen() == ("pending", None, (1.5, None, None, None))
    world.tick(at=2)
    assert seen() == ("assigned", "east", (1.5, 2, None, None))
    world.now = 3
    assert world.do("started", "a") is True
    assert seen() == ("running", "east", (1.5, 2, 3, None))
    world.now = 4
    world.do("finish", "a", "FAILED", reason="out of memory")
    assert seen() == ("failed", "east", (1.5, 2, 3, 4))

    status = world.do("status", "a")
    assert (status.action, status.attempt, status.queue, status.run) == ("a", 1, "default", "r")
    assert (status.demand, status.reason, status.data) == (gpus(2), "out of memory", "mine")


def test_actions_lists_oldest_first_and_filters(world):
    def listed(**filters):
        return [status.action for status in world.do("actions", **filters)]

    world.queue("other")
    world.running("z", run="r", gpu=8)
    world.submit("y", run="r", gpu=8, queue="other")
    world.submit("x", gpu=8)
    assert listed() == ["z", "y", "x"]
    assert listed(queue="default") == ["z", "x"]
    assert listed(run="r") == ["z", "y"]
    assert listed(state="PENDING") == ["y", "x"]
    assert listed(queue="default", run="r", state="pending") == []
    assert listed(run="unheard-of") == []


@pytest.mark.parametrize("stage", ["pending", "assigned", "succeeded"])
def test_the_same_submit_again_changes_nothing(world, stage):
    first = Payload()
    world.do("submit", "a", gpus(2), run="r", max_runtime=60, data=first)
    if stage != "pending":
        world.tick()
    if stage == "succeeded":
        world.finish("a")

    equal = Demand(pod_set(gpu=2))
    assert world.do("submit", "a", equal, run="r", max_runtime=timedelta(minutes=1), data=Payload()) is False
    assert world.states() == {"a": stage}
    assert world.do("status", "a").data is first


@pytest.mark.parametrize("ended", [False, True])
@pytest.mark.parametrize(
    ("name", "value"),
    [("demand", gpus(3)), ("queue", "other"), ("run", None), ("max_runtime", 61), ("max_runtime", None)],
)
def test_a_known_id_with_other_arguments_is_a_conflict(world, ended, name, value):
    world.queue("other")
    arguments = {"demand": gpus(2), "run": "r", "max_runtime": 60}
    world.running("job-7", **arguments)
    if ended:
        world.finish("job-7")
    with world.refuses(Conflict, f"job-7.*{name}"):
        world.do("submit", "job-7", **arguments | {name: value})


def test_no_demand_is_the_empty_demand(world):
    world.do("submit", "a")
    assert world.do("submit", "a", Demand()) is False
    assert world.place("demand") == {"a": Demand()}


def test_a_submit_to_an_unknown_queue_is_rejected_and_stores_nothing(world):
    with world.refuses(Rejected, 'defualt.*Did you mean "default"') as caught:
        world.submit("a", queue="defualt")
    assert caught.value.reason == "unknown_queue"
    world.running("a")


@pytest.mark.parametrize("outcome", ["succeeded", "failed", "stopped"])
def test_every_outcome_gives_the_capacity_back(world, outcome):
    world.running("a", gpu=8)
    world.submit("b", gpu=8)
    world.finish("a", outcome=outcome)
    assert world.tick() == ["b"]
    assert world.states()["a"] == {"stopped": "cancelled"}.get(outcome, outcome)


@pytest.mark.parametrize("report", ["started", "finish"])
def test_a_repeated_stale_or_unknown_report_returns_false_and_changes_nothing(world, report):
    world.running("live", "ended", gpu=4)
    world.do("finish", "ended", "failed")
    world.submit("waiting", gpu=8)
    before = world.picture()

    assert [world.do(report, id) for id in ("ended", "waiting", "unheard-of")] == [False] * 3
    assert world.do(report, "live", attempt=2) is False
    assert world.picture() == before
    assert [world.do(report, "live", attempt=1) for _ in range(2)] == [True, False]


def test_cancelling_a_pending_action_ends_it_at_once(world):
    world.submit("a", "b", "c", gpu=1)
    assert [world.do("cancel", "b") for _ in range(2)] == [True, False]
    assert world.states()["b"] == "cancelled"
    assert world.tick() == ["a", "c"]
    assert list(world.decisions.stops) == []


def test_cancelled_work_gets_one_stop_and_stays_charged_until_it_finishes(world):
    world.queue(grace=7)
    world.running("a", gpu=8, data="mine")
    world.submit("b", gpu=8)
    assert [world.do("cancel", "a") for _ in range(2)] == [True, False]

    assert world.tick() == []
    (stop,) = world.decisions.stops
    assert (stop.action, stop.attempt, stop.cluster, stop.worker) == ("a", 1, "east", None)
    assert (stop.cause, stop.grace, stop.data) == ("cancel", 7, "mine")
    assert world.tick(at=1000) == []
    assert list(world.decisions.stops) == []
    world.do("started", "a")
    assert world.states() == {"a": "stopping", "b": "pending"}

    world.finish("a", outcome="stopped")
    assert world.tick() == ["b"]


@pytest.mark.parametrize("outcome", ["succeeded", "failed", "stopped"])
def test_a_cancel_beats_any_outcome_and_needs_no_stop_once_the_work_has_ended(world, outcome):
    world.running("a")
    world.do("cancel", "a")
    world.finish("a", outcome=outcome)
    world.tick()
    assert world.states() == {"a": "cancelled"}
    assert list(world.decisions.stops) == []


def test_cancelling_what_has_ended_changes_nothing(world):
    world.running("a")
    world.finish("a")
    assert world.do("cancel", "a") is False
    assert world.states() == {"a": "succeeded"}


def test_a_stop_is_not_sent_to_a_new_action_of_the_same_id():
    world = World(remember=0)
    world.cluster(gpu=8)
    world.running("a")
    world.do("cancel", "a")
    world.finish("a")
    world.running("a")
    assert list(world.decisions.stops) == []


@pytest.mark.parametrize("call", ["status", "explain", "cancel"])
def test_a_question_about_an_unknown_id_is_an_error(world, call):
    with world.refuses(UnknownAction, "job-7"):
        world.do(call, "job-7")


@pytest.mark.parametrize("remember", [0, 1, 2, None])
def test_the_newest_ended_actions_are_remembered(remember):
    world = World(remember=remember)
    world.cluster(gpu=8)
    world.running("a", "b", "c", "live")
    world.finish("c", "a", "b")

    kept = {0: "", 1: "b", 2: "ab", None: "abc"}[remember]
    assert list(world.states()) == [*kept, "live"]
    assert [id for id in "abc" if not world.do("submit", id, Demand.pods(1))] == list(kept)


def test_a_forgotten_id_is_unknown_and_may_be_used_for_other_work():
    world = World(remember=1)
    world.cluster(gpu=8)
    world.running("a", "b", gpu=1)
    world.finish("a", "b")
    with world.refuses(UnknownAction):
        world.do("status", "a")
    assert world.do("finish", "a") is False
    world.running("a", gpu=8)


def test_a_forgotten_action_lets_go_of_its_data():
    world = World(remember=0)
    world.cluster(gpu=8)
    payloads = [Payload(), Payload()]
    alive = [weakref.ref(payload) for payload in payloads]
    world.running("finished", data=payloads.pop())
    world.submit("cancelled", data=payloads.pop())
    world.finish("finished")
    world.do("cancel", "cancelled")
    world.tick()
    assert [ref() is None for ref in alive] == [True, True]


def test_ids_are_any_text_up_to_512_characters(world):
    ids = ["x" * 512, "é" * 512, "訓練/1 [bold]", "A", "a", "0"]
    world.running(*ids)
    with world.refuses(InvalidInput, "512"):
        world.submit("x" * 513)
