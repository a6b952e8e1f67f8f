"""Runtime history, and backfill that goes by it."""

import pytest

from engine.world import World
from vecsched import Retry


@pytest.fixture
def world():
    world = World()
    world.cluster(gpu=8)
    world.queue(policy="predictive_backfill", hold_after=None)
    return world


def record(world, task, *runtimes):
    for seconds in runtimes:
        world.do("record_runtime", task, seconds)


def ran(world, id, seconds, outcome="succeeded", **options):
    world.running(id, **options)
    world.now += seconds
    world.finish(id, outcome=outcome)


def predicted(world, **options):
    """Return how long an action is expected to run, as its stored record has it."""
    world.running("probe", **{"gpu": 1} | options)
    (record,) = [each for each in world.scheduler.snapshot() if each["key"] == "action/probe"]
    return record["value"]["expected"] / 1e6 if "expected" in record["value"] else None


@pytest.mark.parametrize(
    ("history", "limit", "expected"),
    [
        ([], 500, 500),
        ([10], 500, 500),
        ([10], None, None),
        ([20, 20], None, 20),
        ([20, 10], None, 20 + 3 * 10),
        ([20, 10, 10, 10], None, 20 + 10),
        ([20, 10], 15, 15),
        (range(1, 11), None, 10 + 9),
        (range(1, 12), None, 10 + 10),
        ([900] * 9 + list(range(16, 0, -1)), None, 15 + 15),
    ],
)
def test_work_in_flight_is_given_the_90th_percentile_of_the_last_16_and_their_spread(
    world, history, limit, expected
):
    record(world, "t", *history)
    assert predicted(world, task="t", max_runtime=limit) == expected


@pytest.mark.parametrize(
    ("options", "expected"), [({"gpu": 1}, 10), ({"gpu": 2}, 99 + 3 * 89), ({"task": "u"}, None)]
)
def test_the_same_demand_counts_before_the_same_task(world, options, expected):
    ran(world, "a", 10, task="t", gpu=1)
    ran(world, "b", 10, task="t", gpu=1)
    ran(world, "c", 99, task="t", gpu=4)
    assert predicted(world, **{"task": "t"} | options) == expected


def test_an_action_without_a_task_adds_no_history(world):
    ran(world, "a", 10, gpu=1)
    ran(world, "b", 10, gpu=1)
    assert predicted(world) is None


@pytest.mark.parametrize(("seconds", "expected"), [(49, None), (50, 50), (70, 50)])
def test_a_failure_counts_only_at_its_limit(world, seconds, expected):
    for id in "ab":
        ran(world, id, seconds, "failed", task="t", gpu=1, max_runtime=50)
    assert predicted(world, task="t") == expected


def test_the_prediction_is_made_once_at_submit(world):
    record(world, "t", 10, 10)
    world.running("a", task="t", gpu=8, retry=Retry(1))
    record(world, "t", 99, 99)
    world.finish("a", outcome="failed")
    world.submit("waiter", gpu=8)
    world.tick()
    assert world.explain("waiter").start_estimate == 10


@pytest.mark.parametrize(("policy", "placed"), [("predictive_backfill", ["quick"]), ("easy_backfill", [])])
def test_a_generous_limit_does_not_keep_a_quick_task_waiting(world, policy, placed):
    world.queue(policy=policy)
    record(world, "t", 10, 10)
    world.running("first", gpu=6, max_runtime=100)
    world.submit("head", gpu=8)
    world.submit("quick", gpu=2, task="t", max_runtime=1000)
    assert world.tick() == placed


@pytest.mark.parametrize(
    ("history", "starts"),
    [([60, 40], True), ([61, 40], False), ([100, 1, 1, 1], True), ([101, 1, 1, 1], False)],
)
def test_a_candidate_with_little_history_is_given_a_margin(world, history, starts):
    record(world, "t", *history)
    world.running("first", gpu=6, max_runtime=100)
    world.submit("head", gpu=8)
    world.submit("quick", gpu=2, task="t", max_runtime=1000)
    assert world.tick() == ["quick"] * starts


def test_candidates_are_tried_shortest_first_then_oldest(world):
    world.running("first", gpu=5, max_runtime=100)
    world.submit("head", gpu=8)
    for id, limit in [("a", 90), ("b", 20), ("c", 50), ("d", 20), ("e", 101)]:
        world.submit(id, gpu=1, max_runtime=limit)
    assert world.tick() == ["b", "d", "c"]


def test_an_action_that_outlives_its_prediction_is_expected_at_its_limit(world):
    record(world, "t", 10, 10)
    assert predicted(world, task="t", max_runtime=500) == 10
    world.tick(at=10)
    world.submit("waiter", gpu=8)
    assert (world.explain("waiter").start_estimate, world.stops()) == (500, {})


def test_once_the_first_shadow_time_has_passed_only_declared_limits_count(world):
    record(world, "t", 10, 10)
    world.running("first", gpu=4, task="t", max_runtime=500)
    world.submit("head", gpu=8)
    world.tick()
    world.now = 11
    world.submit("hopeful", gpu=1, task="t", max_runtime=1000)
    world.submit("certain", gpu=1, max_runtime=400)
    assert world.tick() == ["certain"]
    assert world.waits() == {"head": "cluster_capacity", "hopeful": "would_delay_head"}


@pytest.mark.parametrize(("others", "expected"), [(65_535, 10), (65_536, None)])
def test_only_the_latest_histories_are_kept(world, others, expected):
    record(world, "t", 10, 10)
    for number in range(others):
        world.scheduler.record_runtime(f"other-{number}", 1)
    assert predicted(world, task="t") == expected
