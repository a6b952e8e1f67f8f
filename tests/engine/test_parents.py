"""Parents that wait for their children, and the `deadlock` reason."""

import pytest

from engine.world import POLICIES, RESERVING, World
from vecsched import Demand, Environment


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu=8)


@pytest.mark.parametrize("policy", POLICIES)
def test_parents_that_take_their_childrens_capacity_are_told_the_limit(world, policy):
    world.queue(action_concurrency=2, policy=policy)
    world.running("p1", "p2")
    world.submit("c1", parent="p1")
    world.submit("c2", parent="p2")
    assert world.tick() == []
    assert world.waits() == {"c1": "deadlock", "c2": "deadlock"}
    assert all("action_concurrency" in message for message in world.waits("message").values())
    world.queue(action_concurrency=3, policy=policy)
    assert world.tick() == ["c1"]


@pytest.mark.parametrize(
    ("limits", "parent", "child", "reason"),
    [
        ({"action_concurrency": 1}, {}, {}, "action_concurrency"),
        ({"max_resources": {"gpu": 4}}, {"gpu": 2}, {"gpu": 4}, "queue_resources"),
        ({}, {"gpu": 2}, {"gpu": 8}, "cluster_capacity"),
        ({"run_concurrency": 1}, {"run": "r"}, {"run": "s"}, "run_concurrency"),
        ({"per_run_concurrency": 1}, {"run": "r"}, {"run": "r"}, "per_run_concurrency"),
    ],
)
@pytest.mark.parametrize("linked", [True, False])
def test_deadlock_replaces_the_reason_only_for_a_parent(world, limits, parent, child, reason, linked):
    world.queue(**limits)
    world.running("p", **parent)
    world.submit("c", parent="p" if linked else "somebody-else", **child)
    world.tick()
    assert world.waits() == {"c": "deadlock" if linked else reason}


def test_parents_can_take_the_last_worker_slot():
    world = World(use_workers=True)
    world.cluster(gpu=8)
    world.do("connect_worker", "w", "east", 1)
    world.running("p")
    world.submit("c", parent="p")
    world.tick()
    assert world.waits() == {"c": "deadlock"}


def test_parents_can_fill_a_pool(world):
    pool = Environment("pool", Demand.pods(1, gpu=1))
    world.running("p", environment=pool)
    world.submit("c", parent="p", environment=pool)
    world.tick()
    assert world.waits() == {"c": "deadlock"}


def test_it_is_no_deadlock_while_other_work_will_free_capacity(world):
    world.running("p", "other", gpu=4)
    world.submit("c", parent="p", gpu=4)
    world.tick()
    assert world.waits() == {"c": "cluster_capacity"}


def test_a_parent_whose_children_have_ended_is_a_parent_no_more(world):
    world.running("p", gpu=2)
    world.submit("wide", gpu=8)
    world.submit("c", parent="p", gpu=16)
    world.tick()
    assert world.explain("wide").reason == "deadlock"
    world.do("cancel", "c")
    world.tick()
    assert world.waits() == {"wide": "cluster_capacity"}


def test_a_parent_submitted_after_its_child_is_not_linked(world):
    world.submit("c", parent="p", gpu=8)
    world.queue("urgent", priority="high")
    world.running("p", gpu=2, queue="urgent")
    assert world.waits() == {"c": "cluster_capacity"}


@pytest.mark.parametrize("queue", ["default", "other"])
@pytest.mark.parametrize("policy", RESERVING)
def test_a_child_overtakes_a_head_that_is_stuck_on_its_parent(world, policy, queue):
    world.queue(policy=policy, priority="high", backfill_depth=0)
    world.queue("other", policy="greedy_capacity")
    world.running("p", gpu=2)
    world.submit("head", gpu=8)
    world.submit("stranger", gpu=2, queue=queue)
    world.submit("c", parent="p", gpu=2, queue=queue)
    assert world.tick() == ["c"]
    world.finish("c", "p")
    assert world.tick() == ["head"]


def test_a_child_does_not_pass_a_head_that_can_start_without_its_parent(world):
    world.running("p", gpu=2)
    world.running("other", gpu=4)
    world.submit("head", gpu=6)
    world.submit("c", parent="p", gpu=2)
    assert world.tick() == []
    assert world.waits() == {"head": "cluster_capacity", "c": "behind_head"}


def test_cancelling_a_parent_leaves_its_children_alone(world):
    world.running("p", gpu=2)
    world.submit("c", parent="p", gpu=8)
    world.do("cancel", "p")
    world.finish("p", outcome="stopped")
    assert world.tick() == ["c"]
