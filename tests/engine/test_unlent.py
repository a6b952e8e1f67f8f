"""Work that only a guarantee that is not lent keeps from starting."""

import pytest

from engine.world import group


def test_an_overdue_head_drains_other_nodes_if_it_needs_a_lenders_last_whole_one(world):
    world.cluster("east", gpu="H100:8", placement="nodes")
    world.cluster("west", nodes=3, gpu="A100:8", placement="nodes")
    world.running("a", "b", "c", gpu="A100:5")
    world.queue("lender", guaranteed={"gpu": 8}, lend="none")
    world.queue("gangs", hold_after=10)
    world.submit("head", gpu="H100:8", queue="gangs")
    assert world.tick() == []

    world.submit("small", gpu="A100:1")
    assert world.tick(at=10) == []
    assert world.waits() == {"head": "reserved", "small": "reserved"}

    world.finish("a")
    assert world.tick() == ["head", "small"]


@pytest.mark.parametrize("placement", ["cluster", "nodes"])
def test_a_head_that_needs_its_own_guarantee_keeps_its_queue_from_using_that_elsewhere(world, placement):
    world.cluster("east", gpu=8, placement=placement)
    world.cluster("west", nodes=2, gpu=2, placement=placement)
    world.queue("lender", guaranteed={"gpu": 4}, lend="none", clusters=["east"])
    world.queue(guaranteed={"gpu": 8}, hold_after=10)
    world.running("a", gpu=2, clusters=["west"])
    world.submit("head", gpu=8)
    assert world.tick() == []

    world.submit("small", gpu=2)
    assert world.tick(at=10) == []

    world.finish("a")
    assert world.tick() == ["head", "small"]


def test_unlent_cpus_keep_only_one_of_the_largest_nodes_whole(world):
    world.cluster("east", group("big", 3, cpu=16, gpu=8), group("usual", 8, cpu=8), placement="nodes")
    world.queue("lender", guaranteed={"cpu": 48}, lend="none")
    world.submit("a", "b", "c", cpu=12, gpu=8)
    assert world.tick() == ["a", "b"]
    assert world.waits() == {"c": "reserved"}

    world.running("own", cpu=16, queue="lender")
