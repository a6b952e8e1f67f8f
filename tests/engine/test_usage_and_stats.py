"""What is in use now (`usage`), and what has happened so far (`stats`)."""

import math

import pytest

from engine.world import World, gpus, group
from vecsched import Rejected, Resources


def in_use(world, **where):
    usage = world.do("usage", **where)
    return usage.pending, usage.in_flight, usage.resources, dict(usage.accelerators)


def test_usage_sums_what_is_in_flight_by_queue_and_by_cluster(world):
    world.cluster("east", group("h", gpu="H100:8", custom={"seat": 4}), group("a", gpu="A100:8"))
    world.cluster("west", gpu="T4:1")
    world.queue("other", clusters=["east"])
    world.running("a", pods=2, cpu=1.5, memory="1Gi", disk="2Gi", gpu="H100:2", custom={"seat": 1})
    world.running("b", gpu="T4:1")
    world.running("c", gpu="A100:8", queue="other")
    world.submit("d", gpu="A100:8", queue="other")
    world.do("set_external_usage", "east", Resources(gpu="H100:1"))

    def with_a(gpu):
        return Resources(cpu=3, memory="2Gi", disk="4Gi", gpu=gpu, custom={"seat": 2})

    assert in_use(world, queue="default") == (0, 2, with_a(5), {"H100": 4, "T4": 1})
    assert in_use(world, queue="other") == (1, 1, Resources(0, 0, 0, 8), {"A100": 8})
    assert in_use(world, cluster="east") == (1, 2, with_a(12), {"H100": 4, "A100": 8})
    assert in_use(world, cluster="west") == (0, 1, Resources(0, 0, 0, 1), {"T4": 1})

    world.finish("a", "b")
    assert in_use(world, queue="default") == (0, 0, Resources(0, 0, 0, 0), {})


def test_counters_follow_every_way_in_and_out(world):
    world.cluster(gpu=8)
    world.queue(on_infeasible="fail")
    world.queue("full", depth=0)
    world.running("good", "bad", "live", gpu=2)
    world.submit("cancelled", "waiting", gpu=8)
    world.submit("impossible", gpu=9)
    world.finish("good")
    world.finish("bad", outcome="failed")
    world.do("cancel", "cancelled")
    world.tick()
    for queue in ("full", "nowhere"):
        with pytest.raises(Rejected):
            world.submit("refused", queue=queue)
    assert world.do("submit", "live", gpus(2)) is world.do("finish", "good") is False

    stats = world.do("stats")
    of_queue = {"submitted": 6, "placed": 3, "released": 2, "succeeded": 1, "failed": 2, "cancelled": 1}
    of_queue["timed_out"] = of_queue["preempted"] = 0
    admissions = {"unknown_admissions": 0, "shadow_admissions": 0}
    assert stats.counters == {"ticks": 2, "rejected": 2, **of_queue, **admissions}
    assert (stats.pending, stats.in_flight) == (1, 1)
    assert stats.queues["default"].counters == {"rejected": 0, **of_queue}
    assert stats.queues["full"].counters["rejected"] == 1
    assert stats.clusters["east"].counters == {"placed": 3, "released": 2, **admissions}


def test_a_refused_batch_counts_as_one_rejection_and_no_submit(world):
    world.queue(depth=2)
    with pytest.raises(Rejected):
        world.do("submit_many", ["a", "b", "c", "d"])
    counters = world.do("stats").counters
    assert (counters["submitted"], counters["rejected"]) == (0, 1)


def test_waits_are_counted_by_reason_queue_and_cluster(world):
    world.cluster(gpu=8)
    world.submit("at-once", "head", "behind", gpu=8)
    world.tick()
    world.tick(at=1)
    waits = world.do("stats").waits
    assert {reason: (w.began, w.count) for reason, w in waits.items()} == {
        "new": (0, 1),
        "cluster_capacity": (1, 0),
        "behind_head": (1, 0),
    }

    world.finish("at-once")
    assert world.tick(at=60) == ["head"]
    world.finish("head")
    assert world.tick(at=61) == ["behind"]
    stats = world.do("stats")
    for tally in (stats, stats.queues["default"], stats.clusters["east"]):
        waits = tally.waits["cluster_capacity"]
        assert (waits.count, waits.total_seconds) == (2, 121)
        assert [waits.buckets[bound] for bound in (10, 60, 300, math.inf)] == [0, 1, 2, 2]


@pytest.mark.parametrize(("gate", "counted"), [("shadow", 2), ("off", 0)])
def test_shadow_counts_each_placement_that_the_full_gate_would_have_refused(gate, counted):
    world = World(gate=gate)
    world.cluster(cpu=8, gpu=8)
    world.queue(max_resources={"cpu": 1})
    world.running("fits", "over-capacity", gpu=8)
    world.running("over-quota", cpu=2)
    assert world.do("stats").counters["shadow_admissions"] == counted


def test_each_admission_to_an_unknown_cluster_is_counted(world):
    world.cluster("east", gpu=8)
    world.cluster("cloud")
    world.running("a", "b", "c", gpu=8)
    stats = world.do("stats")
    assert [t.counters["unknown_admissions"] for t in (stats, *stats.clusters.values())] == [2, 0, 2]


def test_totals_survive_the_removal_of_a_queue_and_a_cluster(world):
    world.cluster("cloud")
    world.running("a")
    world.finish("a")
    before = world.do("stats")
    world.do("remove_queue", "default")
    world.do("remove_cluster", "cloud")
    world.queue()
    after = world.do("stats")
    assert (after.counters, after.waits) == (before.counters, before.waits)
    assert (after.clusters, after.queues["default"].waits) == ({}, {})
