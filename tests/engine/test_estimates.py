"""Start estimates play the queue's policy forward."""

import heapq
import random

import pytest

from engine.world import POLICIES, World, gpus


@pytest.mark.parametrize("order", ["oldest", "shortest"])
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(8))
def test_they_are_exact_when_every_runtime_is_known_and_nothing_arrives(policy, order, seed):
    rng, world = random.Random(seed), World()
    world.cluster(gpu=16)
    world.queue(policy=policy, order=order)
    runtimes = {f"a{n}": rng.randrange(10, 500) for n in range(30)}
    for id, runtime in runtimes.items():
        world.submit(
            id, gpu=rng.choice([1, 2, 4, 7, 16]), max_runtime=runtime, priority=rng.choice([0, 0, 1])
        )
    ends = [(runtimes[id], id) for id in world.tick()]
    heapq.heapify(ends)
    estimates, starts = world.waits("start_estimate"), {}
    while ends:
        world.now = ends[0][0]
        while ends and ends[0][0] == world.now:
            world.finish(heapq.heappop(ends)[1])
        for id in world.tick():
            starts[id] = world.now
            heapq.heappush(ends, (world.now + runtimes[id], id))
    assert estimates == starts != {}


@pytest.fixture(params=["cluster", "nodes"])
def world(request):
    world = World()
    world.cluster(nodes=2, gpu=4, placement=request.param)
    world.queue(policy="easy_backfill")
    return world


def test_a_short_action_is_expected_to_be_backfilled(world):
    world.running("soon", gpu=4, max_runtime=10)
    world.running("late", gpu=4, max_runtime=100)
    world.submit("gang", pods=2, gpu=4, max_runtime=50)
    world.submit("long", gpu=4, max_runtime=500)
    world.submit("short", gpu=4, max_runtime=20)
    world.tick()
    assert world.waits("start_estimate") == {"gang": 100, "long": 150, "short": 10}
    assert world.do("why_not", gpus(4), max_runtime=30).start_estimate == 30
    assert world.do("why_not", gpus(4), max_runtime=30, priority=1).start_estimate == 10


@pytest.mark.parametrize(("now", "expected"), [(0, 100), (99, 100), (100, 3970), (3970, 5000)])
def test_work_takes_its_typical_runtime_then_its_prediction_and_then_its_limit(world, now, expected):
    for seconds in (10, 1000):
        world.do("record_runtime", "t", seconds)
    world.running("a", pods=2, gpu=4, task="t", max_runtime=5000)
    world.submit("b", gpu=4)
    world.tick()
    assert world.explain("b").start_estimate == 100
    world.now = now
    assert world.explain("b").start_estimate == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda world: world.do("cancel", "first"), 100),
        (lambda world: world.do("hold", "first"), 100),
        (lambda world: world.do("update", "second", priority=1), 100),
        (lambda world: world.finish("a"), 50),
        (lambda world: world.do("rollback", "a"), 150),
        (lambda world: world.submit("urgent", pods=2, gpu=4, max_runtime=7, priority=1), 157),
        (lambda world: world.cluster("west", nodes=2, gpu=4), 50),
        (lambda world: world.do("set_external_usage", "east", {"gpu": 1}), None),
    ],
)
def test_kept_estimates_follow_every_change_without_a_tick(world, change, expected):
    world.running("a", pods=2, gpu=4, max_runtime=100)
    world.submit("first", "second", pods=2, gpu=4, max_runtime=50)
    world.tick()
    assert world.explain("second").start_estimate == 150
    change(world)
    assert world.explain("second").start_estimate == expected
