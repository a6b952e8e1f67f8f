"""Actions that are not yet eligible: `after`, `not_before` and holds."""

import math
from datetime import UTC, datetime

import pytest

from engine.world import World, gpus, one_by_one, restarted
from vecsched import InvalidInput, Retry, UnknownAction


@pytest.fixture
def world():
    world = World()
    world.cluster(gpu=8)
    return world


def test_a_deferred_action_is_pending_with_its_reason_and_blocks_nobody(world):
    world.running("first", gpu=1)
    world.submit("held", gpu=8, hold=True, not_before=50)
    world.submit("dependent", gpu=8, after="first", not_before=50)
    world.submit("later", gpu=8, not_before=50)
    world.submit("small", gpu=1)
    for each in restarted(world), world:
        assert each.tick() == ["small"]
        assert each.waits() == {"held": "held", "dependent": "dependency", "later": "not_before"}
        assert each.waits("message") == {
            "held": "it is held; release it to let it start",
            "dependent": "waits for first to succeed",
            "later": "may not start for another 50s",
        }
        assert each.waits("start_estimate") == {"held": None, "dependent": None, "later": 50}
        assert each.explain("dependent").blocked_by == "first"
        assert each.do("usage", queue="default").pending == each.do("usage", cluster="east").pending == 3
        assert each.decisions.next_wakeup == 50


def test_it_starts_when_all_its_prerequisites_have_succeeded(world):
    world.running("a", "b", retry=Retry(1))
    world.submit("both", after=["a", "b", "a"])
    world.finish("a")
    world.finish("b", outcome="failed")
    world = restarted(world)
    assert world.tick() == ["b"]
    world.finish("b")
    assert world.tick() == ["both"]
    world.running("already-met", after=["a"])


@pytest.mark.parametrize("how", ["failed", "stopped", "cancel", "deadline", "infeasible"])
def test_a_prerequisite_that_ends_otherwise_cancels_the_whole_chain_in_one_tick(world, how):
    world.queue(on_infeasible="fail")
    world.submit("a", gpu=64 if how == "infeasible" else 1, deadline=5, hold=how in ("cancel", "deadline"))
    world.submit("b", after=["a"], hold=True)
    world.submit("c", after=["b"])
    if how in ("failed", "stopped"):
        world.tick()
        world.finish("a", outcome=how)
    elif how == "cancel":
        world.do("cancel", "a")
    world = restarted(world)
    assert world.tick(at=5 if how == "deadline" else 0) == []
    assert world.ended()[-2:] == [(id, "cancelled", "dependency_failed") for id in "bc"]
    assert world.do("status", "c").reason == "dependency_failed"


def test_after_an_action_that_has_failed_already(world):
    world.running("a")
    world.finish("a", outcome="failed")
    world.submit("b", after=["a"])
    assert world.explain("b").message == "a did not succeed, so the next tick cancels it"
    assert (world.tick(), world.ended()) == ([], [("b", "cancelled", "dependency_failed")])


def test_a_dependency_outlasts_the_memory_of_its_prerequisite():
    world = World(remember=0)
    world.cluster(gpu=8)
    world.running("good", "bad", "slow")
    world.submit("cancelled", "starts", after=["good", "slow"])
    world.submit("fails", after=["bad"])
    world.do("cancel", "cancelled")
    world.finish("good")
    world.finish("bad", outcome="failed")
    world.submit("good", hold=True)
    for each in restarted(world), world:
        each.finish("slow")
        assert (each.tick(), each.ended()) == (["starts"], [("fails", "cancelled", "dependency_failed")])


@pytest.mark.parametrize("name", ["unknown", "itself"])
def test_after_names_known_actions(world, name):
    with world.refuses(InvalidInput, f'after names action "{name}"'):
        world.submit("itself", after=[name])


def test_a_batch_may_chain_its_actions_and_is_undone_whole(world):
    world.running("root")
    with world.refuses(InvalidInput, "item 2"):
        world.do("submit_many", ["a", "b", "c"], after=[["root"], ["a", "root"], ["missing"]])
    world.do("submit_many", ["a", "b", "c"], gpus(8), after=[["root"], ["a"], ["b"]], priority=[0, 1, 2])
    world.finish("root")
    assert one_by_one(world) == ["a", "b", "c"]


def test_a_long_chain_fails_without_recursion(world):
    ids = [f"a{n}" for n in range(100_000)]
    world.scheduler.submit_many(ids, after=[None, *([id] for id in ids[:-1])])
    world.scheduler.cancel(ids[0])
    assert len(world.scheduler.tick().ended) == len(ids) - 1


def test_the_message_names_a_few_of_many_prerequisites(world):
    world.running(*"abcde")
    world.submit("last", after=list("abcde"))
    world.finish("a")
    assert world.explain("last").message == "waits for b, c, d and 1 more to succeed"


@pytest.mark.parametrize("time", [100, datetime.fromtimestamp(100, UTC)])
def test_not_before_is_a_time_on_the_clock(world, time):
    world.submit("a", not_before=time)
    assert (world.tick(at=99.999), world.tick(at=100)) == ([], ["a"])
    world.running("past", not_before=time)


@pytest.mark.parametrize("time", ["soon", math.nan, True, 1e13])
def test_not_before_refuses_what_is_no_time(world, time):
    with world.refuses(InvalidInput, "not_before must be a datetime or a time"):
        world.submit("a", not_before=time)


@pytest.mark.parametrize("queue", ["default", "other"])
def test_time_spent_deferred_earns_no_place(world, queue):
    world.queue("other")
    world.submit("held", gpu=8, hold=True)
    world.submit("timed", gpu=8, not_before=5)
    world.now = 10
    world.submit("waiting", gpu=8, queue=queue)
    world.now = 20
    world.do("release", "held")
    order = one_by_one(restarted(world))
    assert order == one_by_one(world)
    assert order.index("waiting") < order.index("held")
    assert order.index("timed") < order.index("held")


def test_a_rank_that_is_a_deadline_does_not_move(world):
    world.queue(order="deadline")
    world.submit("due-first", gpu=8, deadline=100, not_before=50)
    world.submit("due-later", gpu=8, deadline=110)
    world.now = 50
    assert one_by_one(world) == ["due-first", "due-later"]


def test_a_later_hold_leaves_its_place_as_it_was(world):
    world.running("blocker", gpu=8)
    world.submit("first", gpu=8)
    world.submit("second", gpu=8)
    world.tick()
    assert [world.do("hold", "first") for _ in range(2)] == [True, False]
    assert world.do("status", "first").held
    world.now = 100
    assert [world.do("release", "first") for _ in range(2)] == [True, False]
    world.finish("blocker")
    assert one_by_one(world) == ["first", "second"]
    assert world.do("hold", "first") is False
    with world.refuses(UnknownAction):
        world.do("hold", "nobody")


@pytest.mark.parametrize("back", [("finish", "a", "lost"), ("rollback", "a")])
def test_a_hold_on_work_in_flight_applies_when_it_returns(world, back):
    world.running("a", gpu=8)
    world.do("hold", "a")
    assert (world.tick(), world.stops()) == ([], {})
    world.do(*back)
    assert (world.tick(), world.waits()) == ([], {"a": "held"})


@pytest.mark.parametrize("run", [None, "r"])
def test_a_deferred_action_keeps_no_run_in_flight(world, run):
    world.queue(run_concurrency=1)
    world.running("a", run=run, retry=Retry(1, backoff=10))
    world.submit("other")
    world.finish("a", outcome="failed")
    assert world.tick() == []
    world.do("hold", "a")
    assert restarted(world).tick() == world.tick() == ["other"]


def test_a_run_keeps_its_place_from_one_step_to_the_next(world):
    world.queue(run_concurrency=1)
    world.running("a", run="r")
    world.submit("other")
    world.submit("b", run="r", after=["a"])
    world.finish("a")
    assert world.tick() == ["b"]


def test_max_queued_time_counts_from_eligibility_and_a_deadline_from_submission(world):
    world.running("blocker", gpu=8)
    world.submit("patient", gpu=8, not_before=100, max_queued_time=10)
    world.submit("due", hold=True, deadline=50)
    assert (world.tick(at=109), world.ended()) == ([], [("due", "timed_out", "deadline")])
    assert (world.tick(at=110), world.ended()) == ([], [("patient", "timed_out", "max_queued_time")])
