"""Every wait has a reason, a message with the numbers, and a start estimate where runtimes are known."""

import re

import pytest

from engine.world import POLICIES, World, gpus, group
from vecsched import Demand, Rejected


def assert_says(wait, reason, *words):
    """Check the reason, and that the message has each word or number whole."""
    assert wait.reason == reason
    missing = [w for w in words if not re.search(rf"(?<![\w.]){re.escape(str(w))}(?!\w|\.\d)", wait.message)]
    assert missing == [], wait.message


def test_only_a_pending_action_has_a_wait_and_it_is_new_until_a_tick(world):
    world.cluster(gpu=8)
    world.now = 5
    world.submit("a")
    wait = world.explain("a")
    assert (wait.reason, wait.blocked_by, wait.since) == ("new", None, 5)
    world.tick()
    assert world.explain("a") is None
    world.finish("a")
    assert world.explain("a") is None


def test_an_action_is_new_even_behind_a_like_one_that_has_a_reason(world):
    world.cluster(gpu=8)
    world.submit("a", "b", gpu=8)
    world.tick()
    world.submit("c", gpu=8)
    assert world.waits() == {"b": "cluster_capacity", "c": "new"}


@pytest.mark.parametrize(
    ("total", "used", "asked", "words"),
    [
        ({"gpu": 16}, {"gpu": 13}, {"gpu": 5}, ["5 GPUs", "3 of 16"]),
        ({"gpu": "H100:16"}, {"gpu": 13}, {"gpu": "H100:5"}, [5, "H100", "3 of 16"]),
        ({"cpu": 16}, {"cpu": 13.5}, {"cpu": 5}, [5, "2.5 of 16"]),
        ({"memory": "64Gi"}, {"memory": "60Gi"}, {"memory": "8Gi"}, ["8Gi", "memory", "4Gi of 64Gi"]),
        ({"disk": "64Gi"}, {"disk": "60Gi"}, {"disk": "8Gi"}, ["8Gi", "disk", "4Gi of 64Gi"]),
        ({"custom": {"seat": 9}}, {"custom": {"seat": 7}}, {"custom": {"seat": 3}}, [3, "seat", "2 of 9"]),
    ],
)
def test_a_lack_of_capacity_says_what_is_needed_what_is_free_and_where(world, total, used, asked, words):
    world.cluster(**total)
    world.running("old", **used)
    world.submit("a", **asked)
    world.tick()
    assert_says(world.explain("a"), "cluster_capacity", "east", *words)


def test_the_message_names_what_is_short_on_the_closest_cluster(world):
    world.cluster("east", cpu=64, gpu=16)
    world.cluster("west", cpu=32, gpu=8)
    world.do("set_external_usage", "east", {"gpu": 15})
    world.do("set_external_usage", "west", {"cpu": 30})
    world.submit("a", cpu=7, gpu=5)
    world.tick()
    assert_says(world.explain("a"), "cluster_capacity", "7 CPUs", "west", "2 of 32", "30 CPUs", "2 clusters")


def test_the_message_stays_short_on_a_large_fleet(world):
    for n in range(200):
        world.cluster(f"c{n}", gpu=8)
        world.do("set_external_usage", f"c{n}", {"gpu": 1 if n == 150 else 7})
    world.submit("a", gpu=8)
    world.tick()
    assert_says(world.explain("a"), "cluster_capacity", "c150", "7 of 8")
    assert len(world.explain("a").message) < 400


def test_an_overdrawn_cluster_has_none_free_rather_than_less(world):
    world.cluster(gpu=8)
    world.do("set_external_usage", "east", {"gpu": 20})
    world.submit("a", gpu=1)
    world.tick()
    assert_says(world.explain("a"), "cluster_capacity", "1 GPU", "0 of 8")


def test_the_numbers_are_those_of_the_moment_of_asking(world):
    world.cluster(gpu=9)
    world.running("x", "y", "z", gpu=3)
    world.submit("a", gpu=5)
    world.tick()
    world.finish("x")
    assert_says(world.explain("a"), "cluster_capacity", "3 of 9")
    world.finish("y")
    assert_says(world.explain("a"), "cluster_capacity", "waits for a tick")


@pytest.mark.parametrize(
    ("limit", "reason", "words"),
    [
        ({"max_resources": {"gpu": 11}}, "queue_resources", ["max_resources", 4, 3, 11]),
        ({"max_accelerators": {"H100": 11}}, "queue_resources", ["max_accelerators", "H100", 4, 3, 11]),
        ({"action_concurrency": 2}, "action_concurrency", ["action_concurrency", 2]),
        ({"run_concurrency": 2}, "run_concurrency", ["run_concurrency", 2]),
    ],
)
def test_a_limit_is_named_with_its_queue_and_its_numbers(world, limit, reason, words):
    world.cluster(gpu="H100:64")
    world.queue("batch", **limit)
    world.submit("x", "y", "a", gpu=4, queue="batch")
    world.tick()
    assert_says(world.explain("a"), reason, "batch", *words)


def test_a_full_run_is_named(world):
    world.cluster(gpu=8)
    world.queue(per_run_concurrency=3)
    world.submit("x", "y", "z", "a", run="nightly")
    world.tick()
    assert_says(world.explain("a"), "per_run_concurrency", "nightly", "per_run_concurrency", 3)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"pods": 20, "gpu": 1}, ["east", 20, 16]),
        ({"gpu": 9}, ["east", "no node of east"]),
        ({"gpu": "A100:1"}, ["east", "A100"]),
        ({"custom": {"seat": 1}}, ["east", "seat"]),
        ({"selector": {"zone": "north"}}, ["east", "zone", "north"]),
        ({"cpu": 13}, ["max_resources", 13, 12]),
    ],
)
def test_the_infeasible_is_told_what_can_never_fit(world, asked, words):
    world.cluster("east", group("h100", 2, cpu=64, gpu="H100:8"))
    world.queue(max_resources={"cpu": 12})
    world.submit("a", **asked)
    world.tick()
    assert_says(world.explain("a"), "infeasible", *words)
    assert world.explain("a").start_estimate is None


def test_health_and_workers_name_the_cluster():
    world = World(use_workers=True)
    world.cluster(gpu=8)
    world.do("set_health", "east", False)
    world.submit("x", "y", "z", "a")
    world.tick()
    assert_says(world.explain("a"), "no_cluster", "east", "unhealthy")
    world.do("set_health", "east", True)
    world.tick()
    assert_says(world.explain("a"), "no_worker", "east", "worker")
    world.do("connect_worker", "w", "east", 3)
    world.tick()
    assert_says(world.explain("a"), "worker_slots", "east", "0 of 3")


@pytest.mark.parametrize(
    ("policy", "queue", "reason"),
    [
        ("strict_fifo", "batch", "behind_head"),
        ("easy_backfill", "batch", "would_delay_head"),
        ("strict_fifo", "default", "reserved"),
    ],
)
def test_an_action_stopped_by_a_head_names_it(world, policy, queue, reason):
    world.cluster(gpu=8)
    world.queue("batch", policy=policy, priority="high")
    world.running("old", gpu=4)
    world.submit("train-7", gpu=8, queue="batch")
    world.submit("a", gpu=1, queue=queue)
    world.tick()
    assert_says(world.explain("a"), reason, "train-7")
    assert world.waits("blocked_by") == {"train-7": None, "a": "train-7"}

    world.do("cancel", "train-7")
    assert_says(world.explain("a"), reason, "waits for a tick")
    assert world.explain("a").blocked_by is None


def test_a_strict_head_covers_all_behind_it_but_a_reservation_only_what_would_start(world):
    world.cluster(gpu=8)
    world.queue("low", priority="low")
    world.running("old", gpu=4)
    world.submit("head", "behind", gpu=8)
    world.submit("impossible", gpu=9)
    world.submit("other", gpu=5, queue="low")
    world.tick()
    assert world.waits() == {
        "head": "cluster_capacity",
        "behind": "behind_head",
        "impossible": "infeasible",
        "other": "cluster_capacity",
    }


def test_quota_is_named_before_capacity(world):
    world.cluster(gpu=8)
    world.queue(max_resources={"gpu": 8})
    world.submit("old", "a", gpu=8)
    world.tick()
    assert world.waits() == {"a": "queue_resources"}


@pytest.mark.parametrize("policy", ["strict_fifo", "easy_backfill"])
def test_start_estimates_play_the_queue_forward_and_come_true(world, policy):
    world.cluster(gpu=8)
    world.queue(policy=policy)
    world.now = 1000
    world.running("old", gpu=8, max_runtime=100)
    world.submit("a", gpu=8, max_runtime=50)
    world.submit("b", "c", gpu=4, max_runtime=20)
    world.submit("d", gpu=8)
    world.submit("e", gpu=1)
    world.tick(at=1010)
    assert world.waits("start_estimate") == {"a": 1100, "b": 1150, "c": 1150, "d": 1170, "e": None}

    for at, ending, starting in ((1100, ["old"], ["a"]), (1150, ["a"], ["b", "c"]), (1170, "bc", ["d"])):
        world.finish(*ending)
        assert world.tick(at=at) == starting


@pytest.mark.parametrize(("asked", "estimate"), [(4, 100), (5, None)])
def test_an_estimate_needs_only_the_ends_it_depends_on(world, asked, estimate):
    world.cluster(gpu=8)
    world.running("endless", gpu=4)
    world.running("limited", gpu=4, max_runtime=100)
    world.submit("a", gpu=asked)
    world.tick()
    assert world.explain("a").start_estimate == estimate


def test_an_estimate_starts_the_head_that_reserved_the_capacity_first(world):
    world.cluster(gpu=8)
    world.queue("low", priority="low")
    world.running("old", gpu=4, max_runtime=100)
    world.submit("head", gpu=8, max_runtime=50)
    world.submit("a", gpu=1, queue="low")
    world.tick()
    assert world.waits("start_estimate") == {"head": 100, "a": 150}


def test_there_is_no_estimate_behind_more_than_a_thousand_actions(world):
    world.cluster(gpu=1)
    world.do("submit_many", [str(n) for n in range(1003)], gpus(1), max_runtime=1)
    assert world.tick() == ["0"]
    assert [world.explain(id).start_estimate for id in ("1001", "1002")] == [1001, None]


def test_why_not_is_none_for_what_would_start_and_stores_nothing(world):
    world.cluster(gpu=8)
    before = world.picture(), world.do("stats")
    assert world.do("why_not", gpus(8)) is None
    assert_says(world.do("why_not", gpus(9)), "infeasible", 9, 8)
    assert (world.picture(), world.do("stats")) == before
    assert world.tick() == []


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("queue", ["default", "low", "high"])
@pytest.mark.parametrize("demand", [gpus(1), gpus(5), gpus(9), Demand.pods(1, cpu=1)], ids=str)
def test_why_not_foretells_what_a_submit_would_be_told(world, policy, queue, demand):
    world.cluster(cpu=8, gpu=8)
    world.queue(policy=policy)
    world.queue("low", priority="low")
    world.queue("high", priority="high")
    world.running("old", gpu=4, max_runtime=100)
    world.submit("head", gpu=8, max_runtime=50)
    world.tick()

    foretold = world.do("why_not", demand, queue=queue)
    world.submit("a", demand=demand, queue=queue)
    world.tick()
    assert foretold == world.explain("a")


@pytest.mark.parametrize(
    ("queue", "reason"), [("nowhere", "unknown_queue"), ("full", "depth"), ("default", "not_active")]
)
def test_why_not_raises_what_submit_would(world, queue, reason):
    world.queue("full", depth=0)
    world.do("drain", "default")
    with world.refuses(Rejected, queue) as caught:
        world.do("why_not", gpus(1), queue=queue)
    assert caught.value.reason == reason
