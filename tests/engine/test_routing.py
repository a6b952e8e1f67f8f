"""An action's own `clusters` and `prefer`."""

import pytest

from engine.world import RESERVING, gpus
from vecsched import InvalidInput


@pytest.fixture(autouse=True)
def fleet(world):
    for name, count in [("east", 8), ("west", 4), ("north", 2)]:
        world.cluster(name, gpu=count)


def test_clusters_narrows_the_queues_and_never_widens_them(world):
    world.queue(clusters=["east", "north"])
    world.submit("outside", gpu=1, clusters=["west"])
    world.submit("both", gpu=1, clusters=["west", "north"])
    world.submit("hopeful", gpu=1, prefer=["west"])
    assert world.place() == {"both": "north", "hopeful": "east"}
    assert world.waits() == {"outside": "infeasible"}
    world.queue()
    assert world.place() == {"outside": "west"}


def test_a_preferred_cluster_is_taken_while_it_passes(world):
    world.submit("a", "b", gpu=2, prefer=["north"])
    assert world.place() == {"a": "north", "b": "east"}


def test_clusters_wins_over_prefer(world):
    world.submit("a", gpu=1, clusters=["west"], prefer=["north"])
    assert world.place() == {"a": "west"}


@pytest.mark.parametrize("policy", RESERVING)
def test_a_head_reserves_only_the_clusters_it_may_use(world, policy):
    world.queue(policy=policy)
    world.running("first", gpu=2, clusters=["west"])
    world.submit("head", gpu=4, clusters=["west"])
    world.submit("rival", gpu=2, clusters=["west"])
    world.submit("free", gpu=2, prefer=["west"])
    assert world.place() == {"free": "east"}
    message = world.explain("head").message
    assert "west" in message
    assert "east" not in message


def test_too_large_for_its_own_clusters_is_infeasible(world):
    world.submit("a", gpu=8, clusters=["north"])
    assert world.tick() == []
    assert world.waits() == {"a": "infeasible"}


def test_it_waits_for_its_cluster_to_be_healthy_or_to_come_back(world):
    world.submit("a", gpu=1, clusters=["north"])
    world.do("set_health", "north", False)
    world.tick()
    assert world.waits() == {"a": "no_cluster"}
    world.do("remove_cluster", "north")
    world.cluster("south", gpu=2)
    assert world.tick() == []
    world.cluster("north", gpu=2)
    assert world.place() == {"a": "north"}


@pytest.mark.parametrize("option", ["clusters", "prefer"])
def test_a_misspelt_cluster_gets_the_nearest_one(world, option):
    with world.refuses(InvalidInput, '"wset".*Did you mean "west"'):
        world.submit("a", **{option: ["wset"]})


@pytest.mark.parametrize("option", ["clusters", "prefer"])
def test_in_bulk_a_list_of_names_is_one_value_and_a_list_of_lists_is_one_each(world, option):
    world.do("submit_many", ["a", "b"], gpus(1), **{option: ["west", "north"]})
    world.do("submit_many", ["c", "d", "e"], gpus(1), **{option: [["north"], None, ["west"]]})
    assert world.place() == {"a": "west", "b": "west", "c": "north", "d": "east", "e": "west"}


def test_the_callers_list_is_not_kept(world):
    names = ["north"]
    world.submit("a", gpu=1, clusters=names)
    names[0] = "west"
    world.submit("b", gpu=1, clusters=names)
    assert world.place() == {"a": "north", "b": "west"}
