"""Tracked clusters whose nodes come later, and clusters that change to tracked nodes while they have work."""

import pytest

from engine.world import World, gpus, group
from vecsched import Environment, InvalidInput, Scheduler


def restored(world):
    records, world.scheduler = world.do("snapshot"), Scheduler(clock=lambda: world.now)
    world.do("restore", records)


def test_work_waits_for_the_nodes_of_a_cluster_that_has_none():
    world = World()
    world.cluster("east", placement="nodes", capacity={"gpu": 8})
    world.queue(on_infeasible="fail")
    world.submit("a", "b", gpu=8)
    restored(world)
    assert (world.tick(), world.waits()) == ([], {"a": "no_cluster", "b": "no_cluster"})
    assert world.explain("a").message == "east has no nodes yet"
    with world.refuses(InvalidInput, 'no node "n-0". Add it with set_cluster'):
        world.do("set_health", "east", False, node="n-0")
    world.cluster("east", group("n", 2, gpu=8), placement="nodes", capacity={"gpu": 8})
    assert world.place("nodes") == {"a": ("n-0",)}


@pytest.mark.parametrize("restarts", [False, True])
def test_work_in_flight_is_charged_to_nodes_largest_pods_first(restarts):
    world = World()
    world.cluster("east", group("n", 3, gpu=8))
    world.running("small", pods=2, gpu=2, preemptible=True)
    world.running("large", pods=2, gpu=6)
    world.do("changes")
    world.cluster("east", group("n", 3, gpu=8), placement="nodes")
    assert {"small", "large"} <= {each["key"].partition("/")[2] for each in world.do("changes")}
    if restarts:
        restored(world)
    world.submit("a", "b", gpu=6)
    assert world.place("nodes") == {"a": ("n-2",)}
    world.finish("large")
    assert world.place("nodes") == {"b": ("n-0",)}


def test_a_pod_that_finds_no_room_overdraws_a_node():
    world = World()
    world.cluster("east", group("n", 2, gpu=8))
    for id in "abc":
        world.running(id, gpu=5)
    world.cluster("east", group("n", 2, gpu=8), placement="nodes")
    world.finish("a")
    world.submit("next", gpu=4)
    assert (world.tick(), world.waits()) == ([], {"next": "fragmented"})
    world.finish("c")
    assert world.place("nodes") == {"next": ("n-0",)}


def test_a_warm_pool_is_charged_to_nodes_too():
    world = World()
    world.cluster("east", group("n", 2, gpu=8))
    world.do("submit", "warm", environment=Environment("e", gpus(6)))
    assert world.tick() == ["warm"]
    world.cluster("east", group("n", 2, gpu=8), placement="nodes")
    restored(world)
    world.submit("a", gpu=4)
    assert world.place("nodes") == {"a": ("n-1",)}


def test_work_on_an_unknown_cluster_is_charged_once_its_nodes_come():
    world = World()
    world.cluster("east")
    world.running("old", gpu=8)
    world.cluster("east", placement="nodes")
    restored(world)
    world.cluster("east", group("cpu", cpu=8), placement="nodes")
    world.cluster("east", group("cpu", cpu=8), group("n", 2, gpu="H100:8"), placement="nodes")
    world.submit("a", gpu=8)
    assert world.place("nodes") == {"a": ("n-1",)}
