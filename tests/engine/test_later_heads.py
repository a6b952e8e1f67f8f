"""A queue has one head for each contested resource, so a wait for one does not starve work on another."""

import pytest

from engine.sharing_world import HOUR, every_kind, sharing_world  # noqa: F401
from engine.world import group

BACKFILL = ["easy_backfill", "predictive_backfill"]
HOLDING = [{"policy": policy} for policy in BACKFILL] + [{"policy": "greedy_capacity", "hold_after": 60}]
holding = pytest.mark.parametrize("fields", HOLDING, ids=lambda fields: fields["policy"])


def two_waits(world, first, second, **fields):
    """Leave `head` waiting a week for `first`, and `gang` two hours for `second`, half of which is free."""
    world.queue(**fields)
    world.running("week", **first(4), max_runtime=168 * HOUR)
    world.running("early", **second(2), max_runtime=HOUR)
    world.running("late", **second(2), max_runtime=2 * HOUR)
    world.submit("head", **first(4), max_runtime=HOUR)
    world.submit("gang", **second(4), max_runtime=HOUR)
    world.submit_all("small", 3, **second(2), max_runtime=3 * HOUR)
    assert world.tick() == world.tick(at=HOUR / 2) == []
    world.now = HOUR
    world.finish("early")


def assert_the_gang_gets_its_room(world):
    assert world.tick() == []
    world.now = 2 * HOUR
    world.finish("late")
    assert world.tick() == ["gang"]


def model(name):
    return lambda count: {"gpu": f"{name}:{count}"}


@every_kind(["gpu"])
@holding
def test_a_gang_holds_its_model_behind_a_head_that_waits_for_another(world, fields):
    world.machines(group("new", gpu="H100:4"), group("old", gpu="A100:4"))
    two_waits(world, model("H100"), model("A100"), **fields)
    assert_the_gang_gets_its_room(world)


@every_kind(["cpu", "memory", "custom"])
@holding
def test_a_gang_holds_another_resource_behind_a_head_that_waits_for_gpus(world, fields):
    world.machines(group("gpus", gpu="H100:4", cpu=0, memory=0), group("plain", **world.units(4)))
    two_waits(world, model("H100"), world.units, **fields)
    assert_the_gang_gets_its_room(world)


@every_kind(layouts=["clusters", "clusters_of_nodes"])
@holding
def test_a_gang_holds_its_cluster_behind_a_head_that_waits_for_another(world, fields):
    world.alike(2, size=4)

    def on(cluster):
        return lambda count: {"clusters": [cluster], **world.units(count)}

    two_waits(world, on("m0"), on("m1"), **fields)
    assert_the_gang_gets_its_room(world)


@every_kind(["gpu"])
@pytest.mark.parametrize("policy", BACKFILL)
def test_work_that_ends_in_time_backfills_before_a_later_head(world, policy):
    world.machines(group("new", gpu="H100:4"), group("old", gpu="A100:4"))
    two_waits(world, model("H100"), model("A100"), policy=policy)
    world.running("brief", gpu="A100:2", max_runtime=HOUR)


@every_kind(["gpu"])
def test_a_greedy_queue_that_is_never_overdue_holds_nothing(world):
    world.machines(group("new", gpu="H100:4"), group("old", gpu="A100:4"))
    two_waits(world, model("H100"), model("A100"), policy="greedy_capacity", hold_after=None)
    assert world.tick() == ["small0"]


@every_kind(layouts=["totals"])
@pytest.mark.parametrize("policy", BACKFILL)
def test_with_one_resource_only_the_first_blocked_action_holds(world, policy):
    world.machines(group("box", **world.units(8)))
    world.queue(policy=policy)
    world.running("busy", **world.units(5), max_runtime=HOUR)
    world.submit("head", **world.units(6), max_runtime=HOUR)
    world.submit("second", **world.units(8), max_runtime=HOUR)
    world.running("spare", **world.units(2), max_runtime=100 * HOUR)
