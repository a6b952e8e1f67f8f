"""The gate: quotas, capacity, node shapes, labels, and the choice of a cluster."""

import pytest

from engine.world import POLICIES, group, pod_set
from vecsched import Demand, Resources

AMOUNTS = {
    "cpu": lambda n: {"cpu": f"{n}m"},
    "memory": lambda n: {"memory": n},
    "disk": lambda n: {"disk": n},
    "gpu": lambda n: {"gpu": n},
    "custom": lambda n: {"custom": {"seat": n}},
}
each_resource = pytest.mark.parametrize("amount", AMOUNTS.values(), ids=AMOUNTS)


@each_resource
@pytest.mark.parametrize("size", [10, 2**53])
def test_a_cluster_fills_to_the_last_unit_and_no_further(world, amount, size):
    world.cluster(**amount(size))
    world.submit("most", **amount(size - 1))
    world.submit("last", "over", **amount(1))
    assert world.tick() == ["most", "last"]
    assert world.waits() == {"over": "cluster_capacity"}


@each_resource
def test_a_quota_fills_to_the_last_unit_and_no_further(world, amount):
    world.cluster(**amount(100))
    world.queue(max_resources=amount(10))
    world.submit("too-big", **amount(11))
    world.submit("most", pods=3, **amount(3))
    world.submit("last", "over", **amount(1))
    assert world.tick() == ["most", "last"]
    assert world.waits() == {"too-big": "infeasible", "over": "queue_resources"}


def test_an_unset_quota_is_unlimited_and_zero_allows_none(world):
    world.cluster(cpu=100, gpu=8)
    world.queue(max_resources={"gpu": 0})
    world.submit("gpu", gpu=1)
    world.submit("cpu", cpu=100)
    assert world.tick() == ["cpu"]
    assert world.waits() == {"gpu": "infeasible"}


def test_a_quota_spans_clusters(world):
    world.cluster("east", gpu=8)
    world.cluster("west", gpu=8)
    world.queue(max_resources={"gpu": 12})
    world.submit("a", "b", gpu=8)
    assert world.tick() == ["a"]
    assert world.waits() == {"b": "queue_resources"}


def test_a_gang_is_never_split_over_clusters(world):
    world.cluster("east", gpu=8)
    world.cluster("west", gpu=8)
    world.submit("gang", pods=2, gpu=8)
    assert world.tick() == []
    assert world.waits() == {"gang": "infeasible"}


def test_a_gang_takes_all_of_its_capacity_or_none(world):
    world.cluster(nodes=2, cpu=8, gpu=4)
    world.running("old", gpu=1)
    world.submit("gang", demand=Demand(pod_set(cpu=2), pod_set(2, gpu=4)))
    assert world.tick() == []
    used = world.do("usage", cluster="east").resources
    assert (used.cpu_milli, used.gpus) == (0, 1)


def test_unset_cpu_memory_and_disk_are_not_tracked_but_unset_gpu_and_custom_are_zero(world):
    world.cluster("nodes", group("bare"))
    world.cluster("room", capacity=Resources())
    world.submit("plain", cpu=10**6, memory="1Pi", disk="1Pi")
    world.submit("gpu", gpu=1)
    world.submit("seat", custom={"seat": 1})
    assert world.tick() == ["plain"]
    assert world.waits() == {"gpu": "infeasible", "seat": "infeasible"}


def test_capacity_lowers_the_sum_of_the_nodes_but_never_raises_it(world):
    world.cluster(nodes=2, cpu=8, gpu=8, capacity={"cpu": 100, "gpu": 10})
    world.queue(policy="greedy_capacity")
    world.submit("g1", "g2", gpu=6)
    world.submit("c1", "c2", "c3", cpu=8)
    assert world.tick() == ["g1", "c1", "c2"]
    assert world.waits() == {"g2": "cluster_capacity", "c3": "cluster_capacity"}


def test_capacity_alone_has_no_node_shapes(world):
    world.cluster(capacity={"cpu": 60})
    world.running("gang", pods=12, cpu=5)


def test_an_empty_demand_starts_on_a_full_cluster(world):
    world.cluster(gpu=1)
    world.running("full", gpu=1)
    world.do("submit", "no-demand")
    world.submit("no-pods", pods=0, gpu=100, selector={"zone": "nowhere"})
    assert world.tick() == ["no-demand", "no-pods"]


def test_a_pod_must_fit_one_node_in_every_resource(world):
    world.cluster("east", group("cpu", cpu=64, memory="8Gi"), group("memory", cpu=4, memory="512Gi"))
    world.submit("both", cpu=8, memory="16Gi")
    world.submit("spread", pods=3, cpu=2, memory="8Gi")
    assert world.tick() == ["spread"]
    assert world.waits() == {"both": "infeasible"}


def test_shapes_are_checked_on_the_empty_cluster_and_capacity_in_total(world):
    world.cluster(nodes=2, gpu=8)
    world.running("a", "b", gpu=5)
    world.running("c", gpu=6)


def test_a_selector_needs_its_labels_on_the_nodes_that_fit(world):
    fast, slow = group("fast", gpu=4, labels={"net": "ib"}), group("slow", gpu=8)
    world.cluster("east", fast, slow, labels={"zone": "e"})
    world.submit("inherited", gpu=4, selector={"net": "ib", "zone": "e"})
    world.submit("too-big-there", gpu=8, selector={"net": "ib"})
    world.submit("other-value", gpu=1, selector={"zone": "w"})
    world.submit("other-key", gpu=1, selector={"rack": "1"})
    assert world.tick() == ["inherited"]
    assert world.waits() == dict.fromkeys(["too-big-there", "other-value", "other-key"], "infeasible")


def test_a_label_of_a_node_group_overrides_the_clusters(world):
    world.cluster("east", group("spot", cpu=4, labels={"tier": "spot"}), labels={"tier": "fixed"})
    world.submit("fixed", selector={"tier": "fixed"})
    world.submit("spot", selector={"tier": "spot"})
    assert world.tick() == ["spot"]


def test_the_most_free_gpus_win_then_the_most_free_cpu_then_the_first_added(world):
    world.cluster("z", cpu=8, gpu=1)
    world.cluster("a", cpu=8, gpu=1)
    world.cluster("cpus", cpu=9, gpu=1)
    world.cluster("gpus", cpu=1, gpu=2)
    world.submit("1", "2", "3", "4", "5", cpu=1, gpu=1)
    assert world.place() == {"1": "gpus", "2": "cpus", "3": "z", "4": "a"}


def test_the_best_of_many_clusters_is_found(world):
    sizes = {f"c{n}": 1 + n * 37 % 101 for n in range(101)}
    for name, size in sizes.items():
        world.cluster(name, gpu=size)
    world.submit("1", "2", "3", gpu=90)
    assert [sizes[name] for name in world.place().values()] == [101, 100, 99]


def test_a_queue_uses_only_its_clusters(world):
    world.cluster("east", gpu=8)
    world.cluster("west", gpu=1)
    world.queue(clusters=["west"])
    world.submit("big", gpu=2)
    world.submit("a", "b", gpu=1)
    assert world.place() == {"a": "west"}
    assert world.waits() == {"big": "infeasible", "b": "cluster_capacity"}


def test_work_waits_for_the_first_cluster(world):
    world.queue(on_infeasible="fail")
    world.submit("a", gpu=1)
    assert world.tick() == []
    assert world.waits() == {"a": "no_cluster"}
    world.cluster(gpu=1)
    assert world.tick() == ["a"]


def test_an_empty_list_of_clusters_is_none_of_them(world):
    world.cluster(gpu=1)
    world.queue(clusters=[])
    world.submit("a")
    assert world.tick() == []
    assert world.waits() == {"a": "no_cluster"}


@pytest.mark.parametrize("policy", POLICIES)
def test_work_for_an_unhealthy_cluster_is_not_infeasible_and_blocks_nobody(world, policy):
    world.cluster("east", gpu=8)
    world.cluster("west", gpu=1)
    world.queue(policy=policy, on_infeasible="fail")
    world.do("set_health", "east", False)
    world.submit("big", gpu=8)
    world.submit("small", gpu=1)
    assert world.place() == {"small": "west"}
    assert world.waits() == {"big": "no_cluster"}

    world.do("set_health", "east", True)
    assert world.place() == {"big": "east"}


def test_external_usage_lowers_free_capacity_but_never_feasibility(world):
    world.cluster(gpu=8)
    world.queue(on_infeasible="fail")
    world.do("set_external_usage", "east", Resources(gpu=3))
    world.submit("a", gpu=6)
    assert world.tick() == []
    assert world.waits() == {"a": "cluster_capacity"}

    world.do("set_external_usage", "east", Resources(gpu=2))
    assert world.tick() == ["a"]


def test_external_usage_replaces_the_last_report_whole(world):
    world.cluster(cpu=8, gpu=8)
    world.do("set_external_usage", "east", Resources(gpu=8))
    world.do("set_external_usage", "east", {"cpu": 1})
    world.running("a", cpu=7, gpu=8)


def test_an_overdrawn_resource_does_not_stop_work_that_asks_for_none(world):
    world.cluster(cpu=8, gpu=8)
    world.do("set_external_usage", "east", Resources(gpu=20))
    world.running("a", cpu=8)


def test_on_infeasible_fail_ends_the_action_once_and_oldest_first(world):
    world.cluster(gpu=8)
    world.queue(on_infeasible="fail")
    world.queue("high", priority="high", on_infeasible="fail")
    world.submit("first", gpu=9, data="mine")
    world.submit("fine", gpu=8)
    world.submit("second", gpu=10, queue="high")
    world.submit("third", gpu=9)

    assert world.tick() == ["fine"]
    assert [(e.action, e.state, e.reason, e.data) for e in world.decisions.ended] == [
        ("first", "failed", "infeasible", "mine"),
        ("second", "failed", "infeasible", None),
        ("third", "failed", "infeasible", None),
    ]
    assert world.states() == {"first": "failed", "fine": "assigned", "second": "failed", "third": "failed"}
    world.tick()
    assert list(world.decisions.ended) == []


def test_a_waiting_action_fails_when_a_change_makes_it_infeasible(world):
    world.cluster(gpu=8)
    world.queue(on_infeasible="fail")
    world.running("old", gpu=8)
    world.submit("waiting", gpu=8)
    world.tick()
    world.cluster(gpu=4)
    world.tick()
    assert world.states() == {"old": "assigned", "waiting": "failed"}
