"""Admission faults that other schedulers have shipped, each with the right outcome."""

import pytest

from engine.world import POLICIES, RESERVING, group
from vecsched import InvalidInput, Queue, Resources


@pytest.mark.parametrize("policy", RESERVING)
@pytest.mark.parametrize("stream", ["default", "low"])
def test_a_gang_starts_when_the_third_old_action_ends_despite_a_stream(world, policy, stream):
    world.cluster(nodes=4, gpu=2)
    world.queue(policy=policy)
    world.queue("low", priority="low", policy="greedy_capacity")
    world.running("a", "b", "c", "d", gpu=2)
    world.submit("gang", pods=3, gpu=2)

    started = []
    for old in "abc":
        world.submit(f"after-{old}", gpu=2, queue=stream)
        world.finish(old)
        started.append(world.tick())
    assert started == [[], [], ["gang"]]

    world.finish("d")
    assert world.tick() == ["after-a"]


@pytest.mark.parametrize("policy", POLICIES)
def test_a_gang_whose_total_fits_but_whose_pods_do_not_is_infeasible(world, policy):
    world.cluster(nodes=10, cpu=6)
    world.queue(policy=policy)
    world.submit("gang", pods=12, cpu=4)
    world.submit("small", cpu=1)

    assert world.tick() == ["small"]
    assert world.waits() == {"gang": "infeasible"}
    assert "10 of 12 pods" in world.explain("gang").message


@pytest.mark.parametrize("policy", POLICIES)
def test_the_impossible_blocks_nobody_and_starts_once_it_is_possible(world, policy):
    world.cluster("east", group("small", 2, cpu=50))
    world.queue(policy=policy)
    world.submit("x", cpu=70)
    world.submit("y", cpu=40)
    assert world.tick() == ["y"]
    assert world.waits() == {"x": "infeasible"}

    world.cluster("east", group("small", 2, cpu=50), group("large", cpu=80))
    assert world.tick() == ["x"]


def test_a_reservation_on_one_model_leaves_the_others_alone(world):
    world.cluster("east", group("b300", 2, gpu="B300:8"), group("b200", 5, gpu="B200:8"))
    world.queue(policy="easy_backfill")
    world.running("old-0", "old-1", "old-2", "old-3", gpu="B300:4")
    world.submit("head", gpu="B300:8")
    world.submit("other", gpu="B200:8")
    world.submit("one", gpu="B300:1")
    assert world.tick() == ["other"]

    world.finish("old-0")
    assert world.tick() == []
    assert world.waits() == {"head": "cluster_capacity", "one": "would_delay_head"}

    world.finish("old-1")
    assert world.tick() == ["head"]
    world.finish("old-2")
    assert world.tick() == ["one"]


def test_an_action_reported_finished_three_times_is_released_once(world):
    world.cluster(nodes=8, gpu=8)
    world.queue(max_resources={"gpu": 8})
    world.running("a", "b", gpu=4)
    world.submit("c", "d", gpu=4)

    assert [world.do("finish", "a") for _ in range(3)] == [True, False, False]
    assert world.tick() == ["c"]
    assert world.do("finish", "a") is False
    assert world.tick() == []
    assert world.waits() == {"d": "queue_resources"}


def test_a_demand_or_a_quota_that_would_overflow_is_refused(world):
    with world.refuses(InvalidInput, r"gpu.*2\^53"):
        world.submit("huge", pods=2, gpu=2**63 - 1)
    with world.refuses(InvalidInput, r"cpu.*2\^53"):
        world.do("set_queue", Queue("default", max_resources=Resources(cpu=10**18)))
