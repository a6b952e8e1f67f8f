"""What may pass a blocked head: in its own queue, from other queues, and once it is overdue."""

import pytest

from engine.world import RESERVING


def block(world, **queue):
    """Leave 4 of 8 GPUs free, and a head that needs all 8."""
    world.cluster(cpu=16, gpu=8)
    world.queue(**queue)
    world.running("old", gpu=4)
    world.submit("head", cpu=4, gpu=8)


def test_strict_lets_nothing_pass_on_a_cluster_the_head_could_use(world):
    block(world)
    world.submit("small", gpu=1, max_runtime=1)
    world.submit("cpu", cpu=1)
    world.submit("nothing")
    assert world.tick() == []
    assert world.waits() == {
        "head": "cluster_capacity",
        **dict.fromkeys(["small", "cpu", "nothing"], "behind_head"),
    }


def test_strict_lets_work_pass_on_a_cluster_the_head_could_not_use(world):
    block(world)
    world.cluster("west", gpu=1)
    world.submit("a", "b", gpu=1)
    assert world.place() == {"a": "west"}
    assert world.waits() == {"head": "cluster_capacity", "b": "behind_head"}


def test_strict_keeps_the_heads_quota_even_on_other_clusters(world):
    block(world, max_resources={"gpu": 13})
    world.cluster("west", nodes=4, gpu=1)
    world.submit("a", "b", gpu=1)
    assert world.place() == {"a": "west"}
    assert world.waits() == {"head": "cluster_capacity", "b": "behind_head"}


def test_strict_lets_nothing_at_all_overtake_a_head_that_waits_for_quota(world):
    block(world, max_resources={"gpu": 8})
    world.cluster("west", cpu=4)
    world.submit("cpu", cpu=1)
    assert world.tick() == []
    assert world.waits() == {"head": "queue_resources", "cpu": "behind_head"}


def test_greedy_starts_anything_that_fits(world):
    block(world, policy="greedy_capacity")
    world.submit("a", "b", gpu=3)
    world.submit("c", gpu=1)
    assert world.tick() == ["a", "c"]
    assert world.waits() == {"head": "cluster_capacity", "b": "cluster_capacity"}


@pytest.mark.parametrize("policy", RESERVING)
def test_cancelling_the_head_lifts_its_reservation(world, policy):
    block(world, policy=policy)
    world.submit("small", gpu=1)
    assert world.tick() == []
    world.do("cancel", "head")
    assert world.tick() == ["small"]


def test_a_change_of_policy_applies_from_the_next_tick(world):
    block(world)
    world.submit("small", gpu=1)
    assert world.tick() == []
    world.queue(policy="greedy_capacity")
    assert world.tick() == ["small"]


@pytest.mark.parametrize("policy", RESERVING)
def test_other_queues_may_take_only_what_the_head_leaves_spare(world, policy):
    block(world, policy=policy)
    world.queue("low", priority="low", policy="greedy_capacity")
    world.submit("gpu", gpu=1, queue="low")
    world.submit("cpu-1", "cpu-2", "cpu-3", cpu=5, queue="low")
    assert world.tick() == ["cpu-1", "cpu-2"]
    assert world.waits() == {"head": "cluster_capacity", "gpu": "reserved", "cpu-3": "reserved"}


def test_a_greedy_head_reserves_nothing(world):
    block(world, policy="greedy_capacity")
    world.queue("low", priority="low")
    world.submit("a", gpu=1, queue="low")
    assert world.tick() == ["a"]


def test_higher_priority_may_take_reserved_capacity(world):
    block(world)
    assert world.tick() == []
    world.queue("high", priority="high")
    world.submit("a", gpu=4, queue="high")
    assert world.tick() == ["a"]


def test_an_equal_queue_served_after_the_head_is_bound(world):
    block(world)
    world.queue("peer")
    world.submit("a", "b", gpu=2, queue="peer")
    world.finish("old")
    world.do("set_external_usage", "east", {"gpu": 4})
    assert world.tick() == []
    assert world.waits() == {"head": "cluster_capacity", "a": "reserved", "b": "behind_head"}


def test_a_head_that_waits_for_quota_reserves_nothing(world):
    block(world, max_resources={"gpu": 8})
    world.queue("low", priority="low")
    world.submit("a", gpu=4, queue="low")
    assert world.tick() == ["a"]


@pytest.mark.parametrize(("policy", "placed"), [("easy_backfill", ["short"]), ("strict_fifo", [])])
def test_another_queues_short_action_overtakes_only_a_backfill_head(world, policy, placed):
    world.cluster(gpu=8)
    world.queue(policy=policy)
    world.queue("low", priority="low", policy="greedy_capacity")
    world.running("old", gpu=4, max_runtime=100)
    world.submit("head", gpu=8)
    world.submit("long", gpu=1, max_runtime=101, queue="low")
    world.submit("short", gpu=1, max_runtime=100, queue="low")
    assert world.tick() == placed


def two_busy_clusters(world, east, west, **queue):
    """Run one action on each of two 8-GPU clusters, then add a head that needs a whole one."""
    world.queue(**queue)
    world.queue("low", priority="low", policy="greedy_capacity")
    for name, arguments in (("east", east), ("west", west)):
        world.cluster(name, gpu=8, labels={"zone": name})
        world.running(f"on-{name}", selector={"zone": name}, queue="low", **arguments)
    world.submit("head", gpu=8)


def probe(world, at=None):
    """Return the clusters on which another queue can start one more GPU."""
    for name in ("east", "west"):
        world.submit(f"{name}-{at}", gpu=1, selector={"zone": name}, queue="low")
    open_to_others = list(world.place(at=at).values())
    for name in ("east", "west"):
        if not world.do("finish", f"{name}-{at}"):
            world.do("cancel", f"{name}-{at}")
    return open_to_others


@pytest.mark.parametrize("policy", RESERVING)
def test_a_head_reserves_the_cluster_with_the_earliest_shadow_time(world, policy):
    two_busy_clusters(world, {"gpu": 1, "max_runtime": 200}, {"gpu": 6, "max_runtime": 100}, policy=policy)
    assert probe(world) == ["east"]


@pytest.mark.parametrize("policy", RESERVING)
def test_with_no_shadow_time_a_head_reserves_the_cluster_it_is_closest_to_fitting(world, policy):
    two_busy_clusters(world, {"gpu": 6}, {"gpu": 2}, policy=policy)
    assert probe(world) == ["east"]


def test_a_head_keeps_its_cluster_while_that_stays_the_best(world):
    two_busy_clusters(world, {"gpu": 1}, {"gpu": 2})
    world.do("set_external_usage", "east", {"gpu": 2})
    assert probe(world, at=1) == ["east"]
    world.do("set_external_usage", "east", {"gpu": 1})
    assert probe(world, at=2) == ["east"]
    world.do("set_external_usage", "east", {})
    assert probe(world, at=3) == ["west"]


def test_a_head_starts_on_a_cluster_it_did_not_reserve_if_that_frees_first(world):
    two_busy_clusters(world, {"gpu": 6}, {"gpu": 2})
    assert world.tick() == []
    world.finish("on-east")
    assert world.place() == {"head": "east"}


@pytest.mark.parametrize(
    ("second", "placed"), [({"cpu": 8, "gpu": 8}, ["cpu"]), ({"cpu": 16}, [])], ids=["same", "other"]
)
def test_a_second_head_reserves_only_if_short_of_something_else(world, second, placed):
    world.cluster(cpu=16, gpu=8)
    world.queue("high", priority="high")
    world.queue("low", priority="low")
    world.running("old", cpu=4, gpu=4)
    world.submit("first", gpu=8, queue="high")
    world.submit("second", **second)
    world.submit("cpu", cpu=8, queue="low")
    assert world.tick() == placed


@pytest.mark.parametrize(("at", "placed"), [(109.999999, ["late"]), (110, [])])
def test_a_greedy_queue_reserves_like_a_strict_one_once_its_head_is_overdue(world, at, placed):
    block(world, policy="greedy_capacity", hold_after=100)
    assert world.tick(at=10) == []
    world.submit("late", gpu=1)
    assert world.tick(at=at) == placed


@pytest.mark.parametrize("hold_after", ["auto", None])
def test_by_default_a_greedy_head_is_never_overdue(world, hold_after):
    block(world, policy="greedy_capacity", hold_after=hold_after)
    assert world.tick() == []
    world.submit("late", gpu=1)
    assert world.tick(at=10**9) == ["late"]


def test_the_next_head_starts_its_own_wait(world):
    block(world, policy="greedy_capacity", hold_after=100)
    world.submit("next", gpu=8)
    assert world.tick() == []
    world.do("cancel", "head")
    world.submit("late", gpu=1)
    assert world.tick(at=150) == ["late"]


@pytest.mark.parametrize(
    ("hold_after", "at", "placed"), [("auto", 3599, ["peer"]), ("auto", 3600, []), (None, 10**9, ["peer"])]
)
def test_an_overdue_queue_is_served_before_an_equal_one_with_a_lower_share(world, hold_after, at, placed):
    block(world, hold_after=hold_after)
    assert world.tick() == []
    world.queue("peer")
    world.submit("peer", gpu=1, queue="peer")
    assert world.tick(at=at) == placed


def test_an_overdue_queue_still_yields_to_higher_priority(world):
    block(world)
    assert world.tick() == []
    world.queue("high", priority="high")
    world.submit("urgent", gpu=1, queue="high")
    assert world.tick(at=3600) == ["urgent"]


def test_of_two_overdue_heads_the_longest_standing_goes_first(world):
    world.cluster(gpu=8)
    world.queue("a", action_concurrency=0)
    world.queue("b")
    world.running("old", gpu=8)
    world.submit("older-action", gpu=8, queue="a")
    world.submit("older-head", gpu=8, queue="b")
    assert world.tick() == []
    world.queue("a")
    assert world.tick(at=10) == []
    world.finish("old")
    assert world.tick(at=4000) == ["older-head"]


def test_an_overdue_head_short_of_capacity_reserves_even_while_short_of_quota(world):
    block(world, max_resources={"gpu": 8})
    world.queue("low", priority="low")
    assert world.tick() == []
    world.submit("a", gpu=4, queue="low")
    assert world.tick(at=3600) == []
    assert world.waits() == {"head": "queue_resources", "a": "reserved"}


@pytest.mark.parametrize(("max_runtime", "still_open"), [(None, []), (10_000, ["east"])])
def test_an_overdue_head_reserves_every_cluster_only_if_it_has_no_shadow_time(world, max_runtime, still_open):
    two_busy_clusters(world, {"gpu": 6}, {"gpu": 2, "max_runtime": max_runtime})
    assert probe(world, at=0) == ["east"]
    assert probe(world, at=3600) == still_open
