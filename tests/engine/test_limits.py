"""Each limit is inclusive, and what is past it is refused by name."""

import pytest

from engine.world import gpus, group, pod_set
from vecsched import Cluster, Demand, InvalidInput, Queue, Scheduler


def test_the_largest_demand_is_placed(world):
    world.cluster(nodes=10**6, cpu=1, gpu=1)
    world.running("a", demand=Demand(*[pod_set(10**6 // 64, cpu=1, gpu=1)] * 64))
    assert world.do("usage", cluster="east").resources.gpus == 10**6


def test_the_fleet_total_may_reach_2_to_the_62(world):
    world.cluster("east", nodes=511, memory=2**53)
    world.cluster("west", memory=2**53)
    with world.refuses(InvalidInput, r"memory.*2\^62"):
        world.cluster("north", memory=1)
    world.cluster("west", memory=2**53 - 1)
    world.cluster("north", capacity={"memory": 1})
    world.do("remove_cluster", "east")
    world.cluster("south", nodes=511, memory=2**53)


def test_sums_on_a_cluster_that_tracks_nothing_do_not_wrap(world):
    world.cluster("cloud")
    ids = [str(n) for n in range(1100)]
    world.do("submit_many", ids, Demand.pods(1, memory=2**53))
    assert world.tick() == ids[:512]
    assert world.do("usage", cluster="cloud").resources.memory_bytes == 2**62


@pytest.mark.parametrize("gate", ["enforce", "shadow", "off"])
def test_a_queues_sums_over_several_such_clusters_do_not_wrap(gate):
    scheduler = Scheduler([Cluster(name) for name in "abc"], gate=gate)
    scheduler.submit_many([str(n) for n in range(2100)], Demand.pods(1, memory=2**53))
    placed = len(scheduler.tick().placed)
    scheduler.validate()
    assert placed >= 512
    assert scheduler.usage(queue="default").resources.memory_bytes == placed * 2**53


def test_the_longest_runtime_at_the_latest_time_does_not_wrap(world):
    world.cluster(gpu=8)
    world.queue(policy="easy_backfill", hold_after=4e12)
    world.now = 4e12
    world.running("old", gpu=4, max_runtime=4e12)
    world.submit("a", "b", "c", gpu=8, max_runtime=4e12)
    world.submit("short", gpu=1, max_runtime=4e12)
    assert world.tick() == ["short"]
    estimates = world.waits("start_estimate")
    assert estimates.pop("a") == 8e12
    assert all(estimate is None or estimate > 8e12 for estimate in estimates.values())


def test_256_accelerator_models(world):
    world.cluster("east", *(group(f"g{n}", gpu=f"MODEL{n}:1") for n in range(256)))
    world.running("a", gpu="MODEL255:1")
    with world.refuses(InvalidInput, "accelerator models.*256|256 accelerator models"):
        world.cluster("west", gpu="ONEMORE:1")


def test_64_custom_resources(world):
    seats = {f"seat-{n}": 1 for n in range(64)}
    world.cluster(custom=seats)
    world.running("a", custom=seats)
    with world.refuses(InvalidInput, "custom resources.*64|64 custom resources"):
        world.cluster("west", custom={"one-more": 1})


def test_refused_and_dry_calls_use_up_no_names(world):
    world.cluster(gpu=8)
    world.queue("full", depth=0)
    for n in range(300):
        demand = Demand.pods(1, gpu=f"TYPO{n}:1", custom={f"typo-{n}": 1})
        assert world.do("why_not", demand).reason == "infeasible"
        with pytest.raises(Exception, match="depth"):
            world.do("submit", "a", demand, queue="full")
        with pytest.raises(InvalidInput, match="max_runtime"):
            world.do("submit_many", ["a", "b"], demand, max_runtime=[1, -1])
    world.cluster("west", gpu="H100:8", custom={"seat": 1})
    world.running("a", gpu="H100:1", custom={"seat": 1})


def test_10_000_clusters():
    clusters = [Cluster(f"c{n}", capacity={"gpu": 1 + (n == 9_999)}) for n in range(10_000)]
    scheduler = Scheduler(clusters)
    with pytest.raises(InvalidInput, match="clusters.*10,000|10,000 clusters"):
        scheduler.set_cluster(Cluster("one-more"))
    with pytest.raises(InvalidInput, match="clusters.*10,000|10,000 clusters"):
        Scheduler([*clusters, Cluster("one-more")])
    scheduler.set_cluster(clusters[0])
    scheduler.submit("a", gpus(2))
    assert scheduler.tick().placed[0].cluster == "c9999"


def test_100_000_queues():
    scheduler = Scheduler([Cluster("east")], [Queue(f"q{n}") for n in range(100_000)])
    with pytest.raises(InvalidInput, match="queues.*100,000|100,000 queues"):
        scheduler.set_queue(Queue("one-more"))
    scheduler.remove_queue("q0")
    scheduler.set_queue(Queue("one-more"))
    scheduler.submit("a", queue="one-more")
    assert scheduler.tick().placed[0].queue == "one-more"
