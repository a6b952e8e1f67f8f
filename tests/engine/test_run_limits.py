"""A run's own limit on actions in flight, the check of room for many actions, and trying another demand."""

import pytest

from engine.world import POLICIES, gpus, restarted
from vecsched import Demand, Environment, InvalidInput, Rejected, Retry, UnknownAction
from vecsched._internal import check_room, is_feasible, known_actions, limit_run


def limit(world, run, concurrency, queue="default"):
    limit_run(world.scheduler, run, queue, concurrency)
    world.scheduler.validate()


@pytest.mark.parametrize("policy", POLICIES)
def test_actions_past_a_runs_limit_wait_and_block_nobody(world, policy):
    world.cluster(gpu=8)
    world.queue(policy=policy)
    limit(world, "array", 2)
    world.submit("a", "b", "c", "d", run="array", gpu=1)
    world.submit("other", run="another", gpu=1)
    assert world.tick() == ["a", "b", "other"]
    assert world.waits() == {"c": "per_run_concurrency", "d": "per_run_concurrency"}
    assert world.explain("c").message == "run array has 2 actions in flight, and its limit is 2"
    world.finish("a")
    assert world.tick() == ["c"]


def test_a_limit_applies_to_actions_that_already_wait_and_can_be_raised_and_lifted(world):
    world.cluster(gpu=8)
    world.running("all", gpu=8)
    world.submit("a", "b", run="array", gpu=1)
    world.submit("other", gpu=1)
    world.tick()
    world.submit("c", "d", run="array", gpu=1)
    limit(world, "array", 1)
    world.finish("all")
    assert world.tick() == ["a", "other"]
    limit(world, "array", 2)
    assert world.tick() == ["b"]
    limit(world, "array", None)
    assert world.tick() == ["c", "d"]


def test_a_limit_outlasts_closing_and_a_restart_but_not_the_runs_last_action(world):
    world.cluster(gpu=8)
    limit(world, "array", 1)
    world.submit("a", "b", run="array", gpu=1)
    world.do("close_run", "array")
    world = restarted(world)
    for id in "ab":
        assert world.tick() == [id]
        world.finish(id)
    world.running("c", "d", run="array", gpu=1)


def test_the_lower_of_the_two_limits_holds(world):
    world.cluster(gpu=8)
    world.queue(per_run_concurrency=1)
    limit(world, "array", 2)
    world.submit("a", "b", run="array", gpu=1)
    assert world.tick() == ["a"]
    assert world.explain("b").message.endswith("the per_run_concurrency of queue default is 1")


def test_a_candidate_leaves_the_last_place_in_its_run_to_the_head(world):
    world.cluster(gpu=8)
    world.queue(policy="easy_backfill")
    world.running("old", gpu=4, max_runtime=100)
    limit(world, "array", 1)
    world.submit("head", run="array", gpu=8)
    world.submit("small", run="array", gpu=1, max_runtime=10)
    assert world.tick() == []
    assert world.waits()["small"] == "would_delay_head"


@pytest.mark.parametrize("concurrency", [0, -1, 1.5])
def test_a_bad_limit_opens_no_run(world, concurrency):
    with world.refuses(InvalidInput, "concurrency"):
        limit(world, "array", concurrency)
    assert world.do("close_run", "array") is False


def reason_of(call, *args, **options):
    try:
        call(*args, **options)
    except Rejected as error:
        return error.reason
    return None


@pytest.mark.parametrize("run", [None, "old", "new"])
@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"max_actions": 4},
        {"max_runs": 1},
        {"max_runs": 3},
        {"max_actions_per_run": 3},
        {"submit_rate": 4},
        {"submit_rate": 3, "max_actions": 3},
    ],
    ids=str,
)
def test_the_check_of_room_agrees_with_a_bulk_submit(world, limits, run):
    world.tenant("top", **limits)
    world.tenant("team", parent="top")
    world.queue(tenant="team", depth=6)
    world.submit("first", run="old")
    for count in range(1, 7):
        expected = reason_of(restarted(world).do, "submit_many", list("abcdef"[:count]), run=run)
        assert reason_of(check_room, world.scheduler, "default", run, count) == expected
    assert expected is not None
    assert world.scheduler.stats().counters["rejected"] == 0


def test_the_check_of_room_says_how_much_there_is(world):
    world.queue(depth=1000)
    with world.refuses(Rejected, "room for 1,000 of these 100,000 actions under its depth of 1,000"):
        check_room(world.scheduler, "default", "array", 100_000)
    with world.refuses(Rejected, "there is no queue"):
        check_room(world.scheduler, "missing", None, 1)


def test_another_demand_is_feasible_if_an_allowed_node_and_the_quota_hold_it(world):
    world.cluster(nodes=4, memory=16)
    world.cluster("large", memory=64)
    world.queue("small", max_resources={"memory": 40})
    world.running("east-only", memory=8, clusters=["east"])
    world.running("anywhere", memory=8)

    def largest(id):
        sizes = (16, 32, 64, 128)
        return max(n for n in sizes if is_feasible(world.scheduler, id, Demand.pods(1, memory=n)))

    assert (largest("east-only"), largest("anywhere")) == (16, 64)
    world.do("update", "anywhere", queue="small")
    assert largest("anywhere") == 32


def test_no_demand_is_feasible_for_an_action_that_cannot_be_given_one(world):
    world.cluster(gpu=8)
    world.running("ended", gpu=1)
    world.finish("ended")
    world.submit("warm", environment=Environment("e", gpus(1)))
    assert [is_feasible(world.scheduler, id, gpus(1)) for id in ("ended", "warm")] == [False, False]
    with world.refuses(UnknownAction):
        is_feasible(world.scheduler, "unknown", gpus(1))


@pytest.mark.parametrize("backoff", [0, 10])
def test_an_action_that_waits_for_its_retry_takes_another_demand(world, backoff):
    world.cluster(gpu=8)
    world.running("a", gpu=1, retry=Retry(1, backoff=backoff))
    world.finish("a", outcome="failed")
    assert world.do("update", "a", demand=gpus(2)) is True
    assert not backoff or world.tick(at=backoff - 1) == []
    assert world.place("demand", at=backoff) == {"a": gpus(2)}


def test_known_actions_say_their_state_and_whether_they_are_held(world):
    world.cluster(gpu=8)
    world.running("flying", gpu=1)
    world.submit("held", "gone", hold=True)
    world.do("cancel", "gone")
    known = known_actions(world.scheduler, ["flying", "held", "gone", "unknown"])
    assert {id: (each.state, each.held) for id, each in known.items()} == {
        "flying": ("assigned", False),
        "held": ("pending", True),
        "gone": ("cancelled", False),
    }
