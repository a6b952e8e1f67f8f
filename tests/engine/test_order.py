"""Which queue is served next, and which of its actions."""

import pytest

from engine.world import POLICIES, World


@pytest.mark.parametrize("policy", POLICIES)
def test_a_queue_goes_in_order_of_submission_whatever_the_demands(world, policy):
    world.cluster(cpu=100)
    world.queue(policy=policy)
    for id, cpu in zip("zaybxc", (3, 1, 3, 2, 1, 2), strict=True):
        world.submit(id, cpu=cpu)
    assert world.tick() == list("zaybxc")


def test_higher_priority_is_served_first_and_in_full(world):
    world.cluster(gpu=4)
    for name, priority in (("negative", -5), ("low", "low"), ("high", "high")):
        world.queue(name, priority=priority)
    for queue in ("negative", "low", "default", "high"):
        world.submit(f"{queue}-1", f"{queue}-2", gpu=1, queue=queue)

    assert world.tick() == ["high-1", "high-2", "default-1", "default-2"]
    world.finish("high-1", "high-2", "default-1")
    assert world.tick() == ["low-1", "low-2", "negative-1"]


def test_equal_queues_take_turns_beginning_with_the_oldest_action(world):
    world.cluster(gpu=4)
    world.queue("a")
    world.queue("b")
    world.submit("b1", "b2", "b3", gpu=1, queue="b")
    world.submit("a1", "a2", "a3", gpu=1, queue="a")
    assert world.tick() == ["b1", "a1", "b2", "a2"]


def test_work_already_in_flight_counts_toward_the_share(world):
    world.cluster(gpu=6)
    world.queue("a")
    world.queue("b")
    world.running("old", gpu=3, queue="a")
    world.submit("a1", gpu=1, queue="a")
    world.submit("b1", "b2", "b3", gpu=1, queue="b")
    assert world.tick() == ["b1", "b2", "b3"]


def test_weight_divides_the_share(world):
    world.cluster(gpu=8)
    world.queue("heavy", weight=3)
    world.queue("light")
    world.submit(*(f"h{n}" for n in range(8)), gpu=1, queue="heavy")
    world.submit(*(f"l{n}" for n in range(8)), gpu=1, queue="light")
    assert world.tick() == ["h0", "l0", "h1", "h2", "h3", "l1", "h4", "h5"]


@pytest.mark.parametrize("scarce", [{"gpu": 1}, {"memory": "1Gi"}, {"disk": "1Gi"}, {"custom": {"seat": 1}}])
def test_the_share_is_that_of_the_resource_a_queue_uses_most_of(world, scarce):
    world.cluster(cpu=100, gpu=4, memory="4Gi", disk="4Gi", custom={"seat": 4})
    world.queue("a")
    world.queue("b")
    world.submit("a1", "a2", cpu=1, queue="a", **scarce)
    world.submit("b1", "b2", "b3", "b4", cpu=10, queue="b")
    assert world.tick() == ["a1", "b1", "b2", "b3", "a2", "b4"]


def test_the_share_is_of_the_whole_fleet_healthy_or_not(world):
    world.cluster(cpu=100, gpu=4)
    world.cluster("down", cpu=0, gpu=96)
    world.do("set_health", "down", False)
    world.queue("a")
    world.queue("b")
    world.submit("a1", "a2", "a3", gpu=1, queue="a")
    world.submit("b1", "b2", cpu=10, queue="b")
    assert world.tick() == ["a1", "b1", "a2", "a3", "b2"]


def test_a_change_of_priority_applies_from_the_next_tick(world):
    world.cluster(gpu=1)
    world.queue("a")
    world.running("old", gpu=1)
    world.submit("first", gpu=1)
    world.submit("second", gpu=1, queue="a")
    assert world.tick() == []

    world.queue("a", priority=51)
    world.finish("old")
    assert world.tick() == ["second"]


def test_the_same_calls_give_the_same_decisions():
    def play():
        world = World()
        for name in ("east", "west"):
            world.cluster(name, nodes=2, cpu=16, gpu=4)
        for policy in POLICIES:
            world.queue(policy, policy=policy)
        for n in range(60):
            world.submit(f"job-{n}", cpu=1 + n % 7, gpu=n % 4, queue=POLICIES[n % 3], max_runtime=1 + n % 5)
        history = []
        while placed := world.place(at=len(history)):
            history.append(list(placed.items()))
            world.finish(*placed)
        return history

    first = play()
    assert sum(map(len, first)) == 60
    assert play() == first
