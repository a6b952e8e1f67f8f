"""EASY backfill: what ends by the head's shadow time, or fits its spare, may pass it."""

from datetime import timedelta

import pytest

from engine.world import World


@pytest.fixture
def blocked(world):
    """Of 10 GPUs 4 are free. The head starts at 100 and then leaves 2 spare."""
    world.cluster(gpu=10)
    world.queue(policy="easy_backfill")
    world.running("old", gpu=6, max_runtime=100)
    world.submit("head", gpu=8, max_runtime=50)
    return world


@pytest.mark.parametrize(
    ("max_runtime", "starts"),
    [(0, True), (60, True), (timedelta(minutes=1), True), ("1m", True), (60.000001, False), (None, False)],
)
def test_a_candidate_starts_if_it_ends_by_the_shadow_time(blocked, max_runtime, starts):
    blocked.submit("a", gpu=4, max_runtime=max_runtime)
    assert blocked.tick(at=40) == (["a"] if starts else [])
    assert blocked.waits() == {"head": "cluster_capacity", **({} if starts else {"a": "would_delay_head"})}


def test_a_candidate_that_never_ends_takes_the_spare_which_then_shrinks(blocked):
    blocked.submit("a", "b", "c", gpu=1)
    assert blocked.tick() == ["a", "b"]
    assert blocked.tick(at=1) == []
    assert blocked.waits() == {"head": "cluster_capacity", "c": "would_delay_head"}

    blocked.finish("old")
    assert blocked.tick(at=100) == ["head"]


def test_a_candidate_that_ends_in_time_leaves_the_spare_whole(blocked):
    blocked.submit("short", gpu=2, max_runtime=100)
    blocked.submit("long", gpu=2)
    assert blocked.tick() == ["short", "long"]


def test_a_candidate_must_fit_now(blocked):
    blocked.submit("a", gpu=5, max_runtime=1)
    assert blocked.tick() == []
    assert blocked.waits() == {"head": "cluster_capacity", "a": "cluster_capacity"}


def test_candidates_go_in_queue_order_not_shortest_first(blocked):
    blocked.submit("too-long", gpu=3, max_runtime=500)
    blocked.submit("longer", gpu=3, max_runtime=90)
    blocked.submit("shorter", gpu=3, max_runtime=10)
    assert blocked.tick() == ["longer"]


def test_only_the_head_is_protected(blocked):
    blocked.submit("second", gpu=10)
    blocked.submit("a", gpu=2)
    assert blocked.tick() == ["a"]


def test_the_spare_counts_everything_that_ends_at_the_shadow_time(world):
    world.cluster(gpu=10)
    world.queue(policy="easy_backfill")
    world.running("a", "b", gpu=4, max_runtime=100)
    world.submit("head", gpu=6)
    world.submit("long", gpu=2)
    assert world.tick() == ["long"]


def test_an_end_is_expected_from_the_placement_not_from_the_submit_or_the_start(world):
    world.cluster(gpu=8)
    world.queue(policy="easy_backfill")
    world.submit("old", gpu=4, max_runtime=100)
    assert world.tick(at=50) == ["old"]
    world.now = 60
    world.do("started", "old")
    world.submit("head", gpu=8)
    world.submit("long", gpu=1, max_runtime=91)
    world.submit("short", gpu=1, max_runtime=90)
    assert world.tick() == ["short"]


def test_an_action_past_its_limit_is_expected_to_end_now(blocked):
    blocked.submit("short", gpu=3, max_runtime=1)
    blocked.submit("spare", gpu=2)
    assert blocked.tick(at=500) == ["spare"]
    assert blocked.explain("head").start_estimate == 500


def test_an_early_finish_brings_the_shadow_time_forward(world):
    world.cluster(gpu=10)
    world.queue(policy="easy_backfill")
    world.running("soon", gpu=3, max_runtime=50)
    world.running("late", gpu=3, max_runtime=100)
    world.submit("head", gpu=10)
    assert world.tick() == []
    world.finish("late")
    world.submit("a", gpu=1, max_runtime=80)
    assert world.tick() == []
    assert world.explain("head").start_estimate == 50


@pytest.mark.parametrize("external", [False, True], ids=["no limit", "external usage"])
def test_with_no_shadow_time_only_what_the_head_does_not_need_is_spare(world, external):
    world.cluster(cpu=10, gpu=8)
    world.queue(policy="easy_backfill")
    if external:
        world.do("set_external_usage", "east", {"gpu": 4})
    else:
        world.running("old", gpu=4)
    world.submit("head", cpu=4, gpu=8)
    world.submit("gpu", gpu=1, max_runtime=1)
    world.submit("cpu-1", "cpu-2", cpu=4, max_runtime=1)
    assert world.tick() == ["cpu-1"]
    assert world.waits() == {
        "head": "cluster_capacity",
        "gpu": "would_delay_head",
        "cpu-2": "would_delay_head",
    }


def test_a_cluster_the_head_did_not_reserve_is_open(blocked):
    blocked.cluster("west", gpu=3)
    blocked.submit("long", gpu=3)
    assert blocked.place() == {"long": "west"}


def test_the_shadow_time_includes_the_quota(world):
    world.cluster(gpu=100)
    world.queue(policy="easy_backfill", max_resources={"gpu": 10})
    world.running("old", gpu=6, max_runtime=100)
    world.submit("head", gpu=9)
    world.submit("long", gpu=2, max_runtime=101)
    world.submit("short", gpu=2, max_runtime=100)
    world.submit("spare", gpu=1)
    assert world.tick() == ["short", "spare"]
    assert world.waits() == {"head": "queue_resources", "long": "queue_resources"}
    assert world.explain("head").start_estimate == 100


def test_quota_is_part_of_the_spare_on_every_cluster(blocked):
    blocked.cluster("west", gpu=4)
    blocked.queue(policy="easy_backfill", max_resources={"gpu": 10})
    blocked.submit("long", gpu=3)
    assert blocked.tick() == []
    assert blocked.waits() == {"head": "queue_resources", "long": "would_delay_head"}


def test_a_worker_slot_is_part_of_the_spare():
    world = World(use_workers=True)
    world.cluster(cpu=8, gpu=8)
    world.queue(policy="easy_backfill")
    world.do("connect_worker", "w", "east", 3)
    world.running("old", gpu=4)
    world.submit("head", gpu=8)
    world.submit("a", "b", cpu=1)
    assert world.tick() == ["a"]
    assert world.waits() == {"head": "cluster_capacity", "b": "would_delay_head"}


@pytest.mark.parametrize(("depth", "placed"), [(0, []), (2, []), (3, ["short"]), (None, ["short"])])
def test_backfill_depth_counts_only_candidates_that_fit_now(blocked, depth, placed):
    blocked.queue(policy="easy_backfill", backfill_depth=depth)
    blocked.submit("wide-1", "wide-2", gpu=5, max_runtime=1)
    blocked.submit("long-1", "long-2", gpu=3)
    blocked.submit("short", gpu=3, max_runtime=1)
    assert blocked.tick() == placed


def test_candidates_past_backfill_depth_are_behind_the_head(blocked):
    blocked.queue(policy="easy_backfill", backfill_depth=1)
    blocked.submit("tried", "untried", gpu=3)
    assert blocked.tick() == []
    assert blocked.waits() == {
        "head": "cluster_capacity",
        "tried": "would_delay_head",
        "untried": "behind_head",
    }
