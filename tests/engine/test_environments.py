"""Warm pools: starting, growing and releasing them, and the warm lane."""

import pytest

from engine.world import POLICIES, World, gpus
from vecsched import Conflict, Demand, Environment, Released


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu=8)


def pool(gpu=2, **fields):
    return Environment("pool", gpus(gpu), **fields)


def charged(world):
    """Tick, and return the GPUs that each placement brought."""
    return {id: demand.total.gpus for id, demand in world.place("demand").items()}


@pytest.mark.parametrize("policy", POLICIES)
def test_the_footprint_is_charged_once_and_the_actions_own_demand_never(world, policy):
    world.queue(policy=policy)
    world.submit(*"abcde", gpu=100, environment=pool(replicas=2, concurrency=2))
    assert charged(world) == {"a": 4, "b": 0, "c": 0, "d": 0}
    assert (world.gpus_used(cluster="east"), world.gpus_used(queue="default")) == (4, 4)
    assert world.waits() == {"e": "environment_full"}
    assert "pool" in world.explain("e").message
    world.finish("a")
    assert charged(world) == {"e": 0}
    assert world.gpus_used(cluster="east") == 4


def test_the_minimum_starts_as_a_gang(world):
    world.running("other", gpu=4)
    world.submit("a", environment=pool(replicas=(3, 4)))
    assert world.tick() == []
    assert world.waits() == {"a": "cluster_capacity"}
    assert "6 GPUs" in world.explain("a").message
    world.finish("other")
    assert world.place("demand") == {"a": Demand.pods(3, gpu=2)}


def test_equal_fields_share_a_pool_and_another_version_does_not(world):
    for id, version in [("a", "1"), ("b", "1"), ("c", "2")]:
        world.submit(id, environment=pool(concurrency=9, version=version))
    assert charged(world) == {"a": 2, "b": 0, "c": 2}


def test_a_full_pool_grows_through_the_gate_to_its_maximum(world):
    world.running("other", gpu=4)
    world.submit(*"abcd", environment=pool(replicas=(0, 3)))
    assert charged(world) == {"a": 2, "b": 2}
    assert world.waits() == {"c": "environment_full", "d": "environment_full"}
    world.finish("other")
    assert charged(world) == {"c": 2}
    world.finish("a", "b")
    assert charged(world) == {"d": 0}
    assert world.gpus_used(cluster="east") == 6


def test_replicas_are_charged_to_the_queue_that_brought_them(world):
    world.queue("guest")
    world.queue("poor", max_resources={"gpu": 0})
    shared = pool(replicas=(1, 2), concurrency=2)
    world.running("a", environment=shared)
    world.running("b", environment=shared, queue="poor")
    world.submit("c", environment=shared, queue="poor")
    assert world.tick() == []
    world.submit("d", environment=shared, queue="guest")
    assert world.tick() == ["d", "c"]
    assert [world.gpus_used(queue=name) for name in ("default", "guest", "poor")] == [2, 2, 0]


def test_actions_stick_to_the_pool_unless_they_may_not_use_its_cluster(world):
    shared = pool(concurrency=9)
    world.running("a", environment=shared)
    world.cluster("west", gpu=16)
    world.submit("b", environment=shared)
    world.submit("c", environment=shared, clusters=["west"])
    assert world.place() == {"b": "east", "c": "west"}
    world.submit("d", environment=shared)
    assert world.place() == {"d": "east"}
    world.do("set_health", "east", False)
    world.submit("e", environment=shared)
    assert world.place() == {"e": "west"}
    assert world.gpus_used(queue="default") == 4


def test_a_waiting_warm_action_goes_cold_when_its_pool_is_out_of_reach(world):
    world.submit("a", "b", environment=pool())
    assert world.tick() == ["a"]
    world.cluster("west", gpu=8)
    assert world.tick() == []
    world.do("set_health", "east", False)
    assert world.place() == {"b": "west"}


def test_an_idle_pool_is_released_and_its_capacity_used_in_the_same_tick(world):
    idle = pool(idle_ttl=30)
    world.running("a", environment=idle)
    world.submit("wide", gpu=8)
    world.now = 100
    world.finish("a")
    assert world.tick(at=129) == []
    assert (list(world.decisions.released), world.decisions.next_wakeup) == ([], 130)
    assert world.tick(at=130) == ["wide"]
    assert list(world.decisions.released) == [Released(idle, "east")]


def test_work_restarts_the_idle_time_and_a_released_pool_starts_afresh(world):
    world.running("a", environment=pool())
    world.finish("a")
    world.now = 29
    world.running("b", environment=pool())
    world.tick(at=500)
    assert list(world.decisions.released) == []
    world.finish("b")
    world.now = 530
    world.submit("c", environment=pool())
    assert charged(world) == {"c": 2}
    assert (len(world.decisions.released), world.gpus_used(cluster="east")) == (1, 2)


@pytest.mark.parametrize(("call", "name"), [("remove_queue", "default"), ("remove_cluster", "east")])
def test_what_is_charged_for_a_pool_cannot_be_removed(world, call, name):
    world.running("a", environment=pool())
    world.finish("a")
    with world.refuses(Conflict, "environment|pool"):
        world.do(call, name)
    world.tick(at=30)
    world.do(call, name)


def test_a_rollback_takes_back_the_pool_that_nobody_was_told_to_start(world):
    world.running("a", environment=pool())
    world.do("rollback", "a")
    assert world.gpus_used(cluster="east") == 0
    assert charged(world) == {"a": 2}


def test_a_rollback_leaves_replicas_whose_seats_are_taken(world):
    world.running("a", "b", environment=pool(concurrency=2))
    world.do("rollback", "a")
    assert charged(world) == {"a": 0}


@pytest.mark.parametrize("policy", POLICIES)
def test_a_warm_action_overtakes_a_blocked_head_until_that_is_overdue(world, policy):
    world.queue(policy=policy, hold_after=100)
    busy = pool(concurrency=9)
    world.running("a", environment=busy)
    world.submit("head", gpu=8)
    world.running("b", environment=busy)
    world.submit("late", environment=busy)
    assert world.tick(at=100) == []
    assert world.waits() == {"head": "cluster_capacity", "late": "behind_head"}
    world.finish("a", "b")
    assert world.tick(at=130) == ["head"]


def test_another_queues_overdue_head_drains_the_pool_too(world):
    world.queue("prod", hold_after=100)
    world.running("a", environment=pool(concurrency=9))
    world.submit("head", gpu=8, queue="prod")
    world.tick()
    world.submit("late", environment=pool(concurrency=9))
    assert world.tick(at=100) == []
    assert (world.explain("late").reason, world.explain("late").blocked_by) == ("reserved", "head")


def test_an_older_action_does_not_enter_a_draining_pool_before_an_equal_of_higher_priority(world):
    world.queue("prod", hold_after=100)
    world.running("a", environment=pool())
    world.submit("older", environment=pool())
    world.submit("head", gpu=8, queue="prod")
    world.tick()
    world.submit("urgent", environment=pool(), priority=1)
    world.tick(at=100)
    world.finish("a")
    assert world.tick() == []
    assert world.waits() == {"older": "reserved", "head": "cluster_capacity", "urgent": "reserved"}
    world.do("cancel", "urgent")
    assert world.tick() == ["older"]


def test_growth_does_not_take_a_heads_capacity(world):
    world.running("a", environment=pool(replicas=(1, 4)))
    world.running("other", gpu=4)
    world.submit("head", gpu=6)
    world.submit("b", environment=pool(replicas=(1, 4)))
    assert world.tick() == []
    assert world.waits() == {"head": "cluster_capacity", "b": "environment_full"}


def test_a_full_pool_blocks_nobody(world):
    world.submit("a", "b", environment=pool())
    world.submit("plain", gpu=2)
    assert world.tick() == ["a", "plain"]


def test_the_lanes_alternate_across_ticks(world):
    world.queue(action_concurrency=1)
    world.submit("cold", "w1", "w2", "w3", environment=pool(concurrency=9))
    world.submit("o1", "o2")
    order = []
    while placed := world.tick():
        order += placed
        world.finish(*placed)
    assert order == ["cold", "w1", "o1", "w2", "o2", "w3"]


def test_a_warm_action_takes_a_worker_slot():
    world = World(use_workers=True)
    world.cluster(gpu=8)
    world.do("connect_worker", "w", "east", 2)
    world.submit("a", "b", "c", environment=pool(concurrency=9))
    assert world.place("worker") == {"a": "w", "b": "w"}
    assert world.waits() == {"c": "worker_slots"}


@pytest.mark.parametrize("cap", ["action_concurrency", "run_concurrency", "per_run_concurrency"])
def test_a_warm_action_is_bound_by_the_counts(world, cap):
    world.queue(**{cap: 1})
    world.submit("a", "b", environment=pool(concurrency=9), run="r" if cap.startswith("per") else None)
    assert world.tick() == ["a"]
    assert world.waits() == {"b": cap}
