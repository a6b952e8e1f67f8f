"""Priorities, ranks and order plugins within one queue."""

import math
import random

import pytest

from engine.world import POLICIES, World, gpus, one_by_one, restarted
from vecsched import InvalidInput, Queue, Scheduler, VecschedError, Workload, register_order

DAY = 86_400


@pytest.fixture
def world():
    world = World()
    world.cluster(gpu=8)
    return world


@pytest.mark.parametrize("policy", POLICIES)
def test_higher_priority_goes_first_and_equals_go_by_submission(world, policy):
    world.queue(policy=policy)
    for id, priority in {"low": -1, "first": 0, "urgent": 5, "second": 0, "urgent-too": 5}.items():
        world.submit(id, gpu=8, priority=priority)
    expected = ["urgent", "urgent-too", "first", "second", "low"]
    assert one_by_one(restarted(world)) == one_by_one(world) == expected


def test_many_random_priorities_and_updates_come_out_sorted(world):
    rng = random.Random(0)
    priorities = {f"a{n}": rng.randrange(-20, 20) for n in range(2000)}
    world.running("blocker", gpu=8)
    world.scheduler.submit_many(list(priorities), gpus(8), priority=list(priorities.values()))
    world.tick()
    for id in rng.choices(list(priorities), k=1000):
        priorities[id] = rng.randrange(-20, 20)
        world.scheduler.update(id, priority=priorities[id])
    world.finish("blocker")
    world.cluster(gpu=8 * len(priorities))
    assert world.tick() == sorted(priorities, key=lambda id: -priorities[id])


def test_a_priority_gains_nothing_on_another_queue(world):
    world.queue("a")
    world.queue("b")
    world.running("blocker", gpu=8)
    world.submit("older", gpu=8, queue="a")
    world.submit("pushy", gpu=8, queue="b", priority=1000)
    world.finish("blocker")
    assert world.tick() == ["older"]


def test_a_new_action_does_not_ride_on_the_overdue_head_that_it_overtakes(world):
    world.queue("a", hold_after=10)
    world.queue("b", hold_after=None)
    world.running("blocker", gpu=8)
    world.submit("overdue", gpu=8, queue="a")
    world.submit("older", gpu=8, queue="b")
    world.tick()
    world.now = 100
    world.submit("pushy", gpu=8, queue="a", priority=1)
    world.finish("blocker")
    assert world.tick() == ["older"]


def test_an_infeasible_action_in_front_does_not_make_its_queue_look_younger(world):
    world.queue("a")
    world.queue("b")
    world.running("blocker", gpu=8)
    world.submit("oldest", gpu=8, queue="a")
    world.tick()
    world.submit("younger", gpu=8, queue="b")
    world.submit("huge", gpu=64, queue="a", priority=1)
    world.finish("blocker")
    assert world.tick() == ["oldest"]


def test_update_moves_an_action_and_says_whether_that_is_a_change(world):
    world.running("blocker", gpu=8)
    world.submit("a", "b", gpu=8)
    world.tick()
    assert [world.do("update", "b", priority=1) for _ in range(2)] == [True, False]
    assert world.do("status", "b").priority == 1
    assert world.do("submit", "b", gpus(8)) is False
    world.finish("blocker")
    assert one_by_one(world) == ["b", "a"]
    assert world.do("update", "b", priority=2) is False


def test_a_head_stays_overdue_when_its_priority_changes(world):
    world.queue(policy="greedy_capacity", hold_after=10)
    world.running("blocker", gpu=4)
    world.submit("gang", gpu=8)
    world.tick()
    world.now = 20
    world.do("update", "gang", priority=3)
    world.submit("small", gpu=1)
    assert world.tick() == []


@pytest.mark.parametrize("priority", ["urgent", 1.5, 2**31, None])
def test_a_priority_is_a_whole_number(world, priority):
    with world.refuses(InvalidInput, "priority"):
        world.submit("a", priority=priority)


def test_why_not_takes_the_priority_into_account(world):
    world.running("half", gpu=4)
    world.submit("gang", gpu=8)
    world.tick()
    assert world.do("why_not", gpus(1)).reason == "behind_head"
    assert world.do("why_not", gpus(1), priority=1) is None


def test_shortest_goes_by_history_then_by_the_limit(world):
    world.queue(order="shortest")
    for seconds in (10, 1000):
        world.do("record_runtime", "quick", seconds)
    world.submit("unknown", gpu=8)
    world.submit("limit-101", gpu=8, max_runtime=101)
    world.submit("typically-100", gpu=8, task="quick", max_runtime=5000)
    world.submit("expects-99", gpu=8, task="quick", expected_runtime=99)
    world.submit("capped-at-50", gpu=8, expected_runtime=5000, max_runtime=50)
    expected = ["capped-at-50", "expects-99", "typically-100", "limit-101", "unknown"]
    assert one_by_one(restarted(world)) == one_by_one(world) == expected


@pytest.mark.parametrize(("runtime", "overtaken_for"), [(100, 1000), (30 * DAY, 2 * DAY), (None, 2 * DAY)])
def test_under_shortest_an_action_is_overtaken_for_a_bounded_time(world, runtime, overtaken_for):
    world.queue(order="shortest")
    world.submit("long", gpu=8, max_runtime=runtime)
    for id, world.now in (("just-before", overtaken_for - 1), ("too-late", overtaken_for)):
        world.submit(id, gpu=8, expected_runtime=0)
    assert one_by_one(world) == ["just-before", "long", "too-late"]


@pytest.mark.parametrize("policy", ["easy_backfill", "predictive_backfill"])
def test_under_shortest_backfill_goes_by_typical_runtime(world, policy):
    world.queue(policy=policy, order="shortest")
    world.running("a", "b", gpu=4, max_runtime=10_000)
    world.submit("gang", gpu=8, max_runtime=1)
    world.submit("old", gpu=4, max_runtime=20)
    world.now = 500
    world.submit("short", gpu=4, max_runtime=10)
    world.finish("a")
    assert world.tick() == ["short"]


def test_deadline_goes_by_the_latest_start(world):
    world.queue(order="deadline")
    world.submit("none", gpu=8)
    world.submit("in-three-days", gpu=8, deadline=3 * DAY)
    world.submit("by-90", gpu=8, deadline=100, max_runtime=10)
    world.submit("by-50", gpu=8, deadline=1000, max_runtime=950)
    assert one_by_one(world) == ["by-50", "by-90", "none", "in-three-days"]


def test_a_changed_order_holds_for_later_submits(world):
    world.submit("long", gpu=8, max_runtime=1000)
    world.queue(order="shortest")
    world.submit("medium", gpu=8, max_runtime=100)
    world.submit("short", gpu=8, max_runtime=10)
    assert one_by_one(world) == ["long", "short", "medium"]


def test_an_action_that_moves_is_ranked_by_its_new_queue(world):
    world.queue("by-size", order="shortest")
    world.submit("long", gpu=8, max_runtime=1000)
    world.submit("short", gpu=8, max_runtime=10, queue="by-size")
    world.do("update", "long", queue="by-size")
    assert one_by_one(world) == ["short", "long"]


def test_a_plugin_sees_the_action_and_ranks_it_once(world):
    seen = []
    register_order("By-Data", lambda action: seen.append(action) or action.data)
    world.queue(order="by-data")
    world.now = 7
    world.submit("late", gpu=8, data=2)
    world.do("submit", "early", Workload(gpus(8), task="t", max_runtime=60), data=1, deadline=90, run="r")
    assert one_by_one(world) == ["early", "late"]
    _, early = seen
    assert (early.id, early.queue, early.demand, early.task, early.run) == (
        "early",
        "default",
        gpus(8),
        "t",
        "r",
    )
    assert (early.submitted_at, early.max_runtime, early.typical_runtime, early.deadline) == (7, 60, 60, 90)


def test_a_restart_needs_no_plugin(world, monkeypatch):
    register_order("gone", lambda action: action.data)
    world.queue(order="gone")
    world.submit("late", gpu=8, data=2)
    world.submit("early", gpu=8, data=1)
    monkeypatch.setattr("vecsched._orders._registered", {})
    world = restarted(world)
    world.queue(order="gone", weight=2)
    with world.refuses(InvalidInput, '"gone" is not one of'):
        world.submit("new")
    assert one_by_one(world) == ["early", "late"]


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e300, None, "1", True, ZeroDivisionError("no")])
def test_a_plugin_that_gives_no_rank_refuses_one_submit(world, bad):
    def rank(action):
        if isinstance(action.data, Exception):
            raise action.data
        return action.data

    register_order("picky", rank)
    world.tenant(submit_rate=3)
    world.queue(order="picky", tenant="team")
    world.submit("before", gpu=8, data=2)
    with world.refuses(InvalidInput, 'the order "picky" of queue "default"'):
        world.submit("bad", data=bad)
    with world.refuses(InvalidInput, "item 1 of the batch"):
        world.do("submit_many", ["fine", "bad"], data=[1, bad])
    world.submit("after", "last", gpu=8, data=1)
    assert one_by_one(world) == ["after", "last", "before"]


def test_a_plugin_may_not_call_the_scheduler(world):
    register_order("meddling", lambda action: world.scheduler.remove_queue("default"))
    world.queue(order="meddling")
    with world.refuses(VecschedError, "may not call the scheduler"):
        world.submit("a")


def test_an_unknown_order_is_refused_with_the_nearest():
    with pytest.raises(InvalidInput, match=r'queue "q".*"shortst" is not one of.*"shortest"'):
        Scheduler([], [Queue("q", order="shortst")])


@pytest.mark.parametrize(("name", "function", "cause"), [("oldest", len, "built in"), ("x", 3, "a function")])
def test_register_order_checks_its_arguments(name, function, cause):
    with pytest.raises(InvalidInput, match=cause):
        register_order(name, function)


@pytest.mark.parametrize("clusters", [2, 30])
def test_a_queue_prefers_clusters_and_an_action_overrides_that(clusters):
    world = World()
    for number in range(clusters):
        world.cluster(f"cloud-{number}", gpu=64)
    world.cluster("own", gpu=8)
    world.queue(prefer=["own"])
    world.submit("picky", gpu=8, prefer=["cloud-1"])
    world.submit("first", "overflow", gpu=8)
    assert world.place() == {"picky": "cloud-1", "first": "own", "overflow": "cloud-0"}
    with world.refuses(InvalidInput, '"nowhere", which does not exist'):
        world.queue(prefer=["nowhere"])


@pytest.mark.parametrize(("queue", "expected"), [("default", ["hopeful"]), ("other", [])])
def test_an_expected_runtime_passes_only_a_head_of_the_same_queue(world, queue, expected):
    world.queue(policy="predictive_backfill", priority="high")
    world.queue("other", policy="predictive_backfill")
    world.running("half", gpu=4, max_runtime=100)
    world.submit("gang", gpu=8)
    world.submit("hopeful", gpu=4, expected_runtime=10, max_runtime=1000, queue=queue)
    assert restarted(world).tick() == world.tick() == expected
