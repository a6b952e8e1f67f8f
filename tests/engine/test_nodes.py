"""Placement on tracked nodes."""

import pytest

from engine.world import RESERVING, World, gpus, group, pod_set
from vecsched import Cluster, Conflict, Demand, Environment, InvalidInput, NodeGroup, Scheduler

RACKS = [group(rack, size, gpu=8, labels={"rack": rack}) for rack, size in (("a", 3), ("b", 2), ("c", 1))]


def fleet(*groups, **options):
    world = World(**options)
    world.cluster("east", *groups or [group("n", 4, gpu=8, cpu=64)], placement="nodes")
    return world


def scattered(policy="strict_fifo", **options):
    """Four nodes with 6 of 8 GPUs in use."""
    world = fleet()
    world.queue(policy=policy)
    world.queue("other")
    world.running("a", "b", "c", "d", gpu=6, queue="other", **options)
    return world


def test_scattered_gpus_do_not_fit_a_whole_node_pod():
    world = scattered()
    world.submit("big", gpu=8)
    assert (world.tick(), world.waits()) == ([], {"big": "fragmented"})
    assert "room for 0 of 1 pod" in world.explain("big").message
    stats = world.do("stats")
    assert (stats.fragmentation, stats.idle_nodes, stats.clusters["east"].fragmentation) == (8, 0, 8)
    world.finish("c")
    assert (world.do("stats").fragmentation, world.do("stats").idle_nodes) == (6, 1)
    assert world.place("nodes") == {"big": ("n-2",)}


def test_best_fit_is_the_least_gpu_left_then_the_least_cpu():
    world = fleet(group("big", gpu=8, cpu=8), group("roomy", gpu=4, cpu=64), group("tight", gpu=4, cpu=16))
    world.submit("a", pods=5, gpu=2, cpu=1)
    assert world.place("nodes") == {"a": ("tight-0",) * 2 + ("roomy-0",) * 2 + ("big-0",)}


def test_pods_without_gpus_keep_off_gpu_nodes_while_others_have_capacity():
    world = fleet(group("gpu", gpu=8, cpu=4), group("cpu", cpu=8))
    world.submit("a", pods=3, cpu=4)
    assert world.place("nodes") == {"a": ("cpu-0", "cpu-0", "gpu-0")}


def test_a_gang_is_placed_whole_with_nodes_in_the_order_of_its_pod_sets():
    world = fleet(group("gpu", 2, gpu=8, cpu=8), group("cpu", cpu=4))
    world.submit("ray", "second", demand=Demand(pod_set(cpu=4), pod_set(0, cpu=1), pod_set(2, gpu=5)))
    assert world.place("nodes") == {"ray": ("cpu-0", "gpu-0", "gpu-1")}
    assert world.gpus_used(cluster="east") == 10


def test_a_pod_set_with_little_choice_is_not_crowded_out_by_another():
    world = fleet(group("disk", cpu=4, labels={"disk": "ssd"}), group("plain", cpu=8))
    world.submit("a", demand=Demand(pod_set(cpu=4), pod_set(cpu=4, selector={"disk": "ssd"})))
    assert world.place("nodes") == {"a": ("plain-0", "disk-0")}


def test_pod_sets_that_fit_only_apart_are_infeasible():
    world = fleet(group("n", 2, cpu=10))
    world.submit("a", demand=Demand(pod_set(2, cpu=6), pod_set(cpu=5)))
    assert (world.tick(), world.waits()) == ([], {"a": "infeasible"})
    assert "together" in world.explain("a").message


def test_spread_by_is_as_even_as_capacity_allows():
    world = fleet(*RACKS)
    world.submit("a", pods=8, gpu=4, spread_by="rack")
    assert sorted(node[0] for node in world.place("nodes")["a"]) == list("aaabbbcc")


def test_within_takes_the_tightest_rack_that_fits_the_set():
    world = fleet(*RACKS)
    world.submit("two", "again", "third", pods=2, gpu=8, within="rack")
    world.submit("never", pods=4, gpu=8, within="rack")
    assert world.place("nodes") == {"two": ("b-0", "b-1"), "again": ("a-0", "a-1")}
    assert world.waits() == {"third": "fragmented", "never": "infeasible"}
    assert "no one rack" in world.explain("third").message


def test_an_unhealthy_node_gets_no_work_and_a_gang_that_needs_it_blocks_nobody():
    world = fleet()
    world.do("set_health", "east", False, node="n-0")
    world.submit("all", pods=4, gpu=8)
    world.submit("one", gpu=8)
    assert (world.place("nodes"), world.waits()) == ({"one": ("n-1",)}, {"all": "no_cluster"})
    assert "1 unhealthy node" in world.explain("all").message


def test_external_usage_of_a_node_counts_there_and_survives_setting_the_cluster_again():
    world = fleet(group("n", 2, gpu=8))
    world.do("set_external_usage", "east", {"gpu": 1}, node="n-0")
    world.cluster("east", group("n", 2, gpu=8, cpu=4), placement="nodes")
    world.submit("a", "b", gpu=8)
    assert (world.place("nodes"), world.waits()) == ({"a": ("n-1",)}, {"b": "cluster_capacity"})
    world.do("set_external_usage", "east", None, node="n-0")
    assert world.place("nodes") == {"b": ("n-0",)}


@pytest.mark.parametrize("policy", RESERVING)
def test_the_node_closest_to_free_drains_for_the_head_and_the_others_stay_open(policy):
    world = scattered(policy)
    world.running("pad", gpu=1, queue="other")
    world.submit("big", gpu=8)
    world.tick()
    world.submit("w", "x", "y", gpu=2, queue="other")
    assert world.place("nodes") == {"w": ("n-2",), "x": ("n-3",)}
    world.finish("b")
    assert world.place("nodes") == {"big": ("n-1",)}


def test_backfill_on_the_reserved_node_must_end_by_the_shadow_time():
    world = fleet(group("n", 2, gpu=8))
    world.queue(policy="easy_backfill")
    world.running("late", gpu=8, max_runtime=500)
    world.running("soon", gpu=6, max_runtime=100)
    world.submit("head", gpu=8)
    world.submit("long", gpu=1, max_runtime=101)
    world.submit("short", gpu=1, max_runtime=100)
    assert (world.tick(), world.waits()["long"]) == (["short"], "would_delay_head")
    assert world.explain("head").start_estimate == 100


def test_an_overdue_gang_gets_another_node_when_the_closest_never_empties():
    world = fleet(group("n", 2, gpu=8))
    world.queue(hold_after=100)
    world.queue("other")
    world.running("forever", gpu=1, queue="other")
    world.running("fill", gpu=7, queue="other")
    world.running("s0", "s1", gpu=4, queue="other")
    world.finish("fill")
    world.submit("big", gpu=8)
    world.tick()
    world.finish("s0")
    world.submit("s2", gpu=4, queue="other")
    assert world.tick(at=100) == []
    world.finish("s1")
    assert world.tick()[0] == "big"


def test_work_on_a_removed_node_stays_counted_and_is_found_there_again():
    world = fleet(group("n", 2, gpu=8))
    world.running("a", "b", gpu=8)
    placed = world.decisions.placed
    world.cluster("east", group("m", 2, gpu=8), placement="nodes")
    world.finish("a")
    world.cluster("east", group("n", 2, gpu=8), placement="nodes")
    world.submit("c", "d", gpu=8)
    assert world.place("nodes") == {"c": ("n-0",)}
    assert [placement.nodes for placement in placed] == [("n-0",), ("n-1",)]


def test_replicas_stay_on_their_nodes():
    world = fleet(group("n", 2, gpu=8))
    world.submit("a", "b", environment=Environment("e", gpus(5), concurrency=2))
    world.submit("c", gpu=4)
    assert world.place("nodes") == {"a": ("n-0",), "b": (), "c": ("n-1",)}


def test_a_nodes_own_worker_gets_its_work():
    world = fleet(use_workers=True)
    world.do("connect_worker", "w2", "east", 1, node="n-2")
    world.do("connect_worker", "w3", "east", 5, node="n-3")
    world.submit("a", "b", gpu=1)
    assert world.place("worker") == {"a": "w2", "b": "w3"}
    with world.refuses(Conflict, "all of them with node=, or none"):
        world.do("connect_worker", "loose", "east", 1)
    with world.refuses(Conflict, 'has worker "w2"'):
        world.do("connect_worker", "twin", "east", 1, node="n-2")


def test_nodes_are_named_only_where_they_are_tracked():
    world = fleet()
    world.cluster("west", gpu=64)
    world.submit("a", gpu=1)
    assert world.place("nodes") == {"a": ()}
    with world.refuses(InvalidInput, 'no node "n-4"'):
        world.do("set_health", "east", False, node="n-4")
    with world.refuses(InvalidInput, 'placement="nodes"'):
        world.do("set_external_usage", "west", {"gpu": 1}, node="node-0")


def test_the_limit_on_tracked_nodes_is_for_the_whole_fleet():
    def cluster(name, nodes):
        return Cluster(name, [NodeGroup("n", nodes, {"cpu": 1})], placement="nodes")

    scheduler = Scheduler([cluster("a", 99_999), cluster("b", 1)])
    with pytest.raises(InvalidInput, match="100,001 tracked nodes"):
        scheduler.set_cluster(cluster("b", 2))


def test_a_head_without_gpus_leaves_gpu_nodes_alone(world):
    world.cluster("east", group("gpu", cpu=8, gpu=8), group("cpu", 2, cpu=8), placement="nodes")
    world.queue(policy="easy_backfill")
    world.running("a", "b", cpu=8, max_runtime=100)
    world.submit("etl", pods=2, cpu=8)
    world.submit("train", cpu=8, gpu=8, max_runtime=1000)
    assert world.tick() == ["train"]

    world.finish("a", "b")
    assert world.place("nodes", at=100) == {"etl": ("cpu-0", "cpu-1")}


def test_a_head_without_gpus_reserves_gpu_nodes_if_it_needs_them(world):
    world.cluster("east", group("gpu", cpu=8, gpu=8), group("cpu", cpu=8), placement="nodes")
    world.queue(policy="easy_backfill")
    world.running("a", cpu=8, max_runtime=100)
    world.submit("etl", pods=2, cpu=8)
    world.submit("train", cpu=8, gpu=8, max_runtime=1000)
    assert world.tick() == []
    assert world.waits()["train"] == "would_delay_head"


def test_a_pod_avoids_the_only_node_that_can_hold_what_is_not_lent(world):
    world.cluster("east", group("gpu", 2, cpu=4, gpu=1), group("cpu", cpu=8), placement="nodes")
    world.queue("owner", guaranteed={"cpu": 8}, lend="none")
    world.submit("guest", cpu=1)
    assert world.place("nodes") == {"guest": ("gpu-0",)}

    world.submit("own", cpu=8, queue="owner")
    assert world.place("nodes") == {"own": ("cpu-0",)}


def test_an_overdue_head_without_a_shadow_time_reserves_more_nodes_as_it_waits(world):
    world.cluster(nodes=20, gpu=8, placement="nodes")
    world.queue("gangs", hold_after=60)
    world.running(*(f"endless-{n}" for n in range(20)), gpu=5)
    world.submit("head", gpu=8, queue="gangs")
    assert world.tick() == []

    world.submit("a", gpu=3)
    assert world.place("nodes", at=60) == {"a": ("node-16",)}
    world.submit("b", "c", gpu=3)
    assert world.place("nodes", at=3 * 900) == {"b": ("node-19",)}

    world.finish("endless-18")
    assert world.tick() == ["head", "c"]


def test_a_head_that_waits_for_quota_on_nodes_lets_pass_what_ends_by_then(world):
    world.cluster(nodes=4, gpu=8, placement="nodes")
    world.queue(policy="easy_backfill", max_resources={"gpu": 10})
    world.queue("other")
    world.running("theirs", gpu=8, max_runtime=50, queue="other")
    world.running("own", gpu=4, max_runtime=100)
    world.submit("head", gpu=8)
    world.submit("long", gpu=3, max_runtime=101)
    world.submit("short", gpu=3, max_runtime=100)
    assert world.tick() == ["short"]

    world.finish("own", "short")
    assert world.tick(at=100) == ["head"]
