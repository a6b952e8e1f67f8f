"""Gangs whose pod sets must fit together, share a rack, or keep apart."""

import pytest

from engine.world import RESERVING, World, group
from vecsched import Demand, PodSet

SERVERS_AND_WORKERS = Demand(PodSet(2, {"cpu": 4}), PodSet(4, {"cpu": 3}))
IN_ONE_RACK = Demand(PodSet(1, {"cpu": 8}), PodSet(2, {"gpu": 8}), within="rack")


def fleet(*groups, placement="nodes"):
    world = World()
    world.cluster("east", *groups, placement=placement)
    return world


def racks(**sizes):
    return [group(rack, size, gpu=8, cpu=8, labels={"rack": rack}) for rack, size in sizes.items()]


def apart(count, limit=1, **options):
    return Demand(PodSet(count, {"gpu": 4}, spread_by="rack", spread_limit=limit, **options))


def test_pod_sets_share_nodes_when_no_order_of_them_fits():
    world = fleet(group("n", 2, cpu=10))
    world.submit("job", demand=SERVERS_AND_WORKERS)
    assert world.place("nodes") == {"job": ("n-0", "n-1", "n-0", "n-0", "n-1", "n-1")}


def test_the_search_also_places_a_gang_beside_running_work():
    world = fleet(group("n", 2, cpu=16))
    world.running("a", "b", cpu=11)
    world.submit("job", demand=Demand(PodSet(2, {"cpu": 2}), PodSet(4, {"cpu": "1500m"})))
    assert world.place("nodes") == {"job": ("n-0", "n-1", "n-0", "n-0", "n-1", "n-1")}


@pytest.mark.parametrize(("nodes", "servers"), [(200, 200), (210, 200), (2100, 2000)])
def test_a_large_gang_that_must_share_nodes_is_placed(nodes, servers):
    world = fleet(group("n", nodes, cpu=10))
    world.submit("job", demand=Demand(PodSet(servers, {"cpu": 4}), PodSet(2 * servers, {"cpu": 3})))
    assert world.tick() == ["job"]


def test_a_gang_that_needs_the_search_evicts_for_its_nodes():
    world = fleet(group("n", 3, cpu=10))
    world.queue("urgent", priority="high", preempt=True)
    world.running("fixed", cpu=10)
    world.running("a", "b", cpu=10, preemptible=True)
    world.submit("job", demand=SERVERS_AND_WORKERS, queue="urgent")
    assert (world.tick(), world.waits()) == ([], {"job": "preempting"})
    world.finish("a", "b", outcome="stopped")
    assert world.place("nodes") == {"job": ("n-1", "n-2", "n-1", "n-1", "n-2", "n-2")}


@pytest.mark.parametrize("placement", ["nodes", "cluster"])
def test_pod_sets_that_fit_only_one_at_a_time_are_infeasible(placement):
    world = fleet(group("n", 2, cpu=10), placement=placement)
    world.submit("never", demand=Demand(PodSet(2, {"cpu": 6}), PodSet(1, {"cpu": 5})))
    world.submit("job", demand=SERVERS_AND_WORKERS)
    assert (world.tick(), world.waits()) == (["job"], {"never": "infeasible"})
    assert (
        world.explain("never").message
        == "even when east is empty, the pod sets do not fit its nodes together"
    )


def test_a_cluster_that_picks_nodes_gets_models_with_which_the_pod_sets_fit_together():
    world = fleet(group("h", 3, gpu="H100:8"), group("a", 1, gpu="A100:5"), placement="cluster")
    world.submit("job", demand=Demand(PodSet(3, {"gpu": 5}), PodSet(1, {"gpu": 4})))
    assert world.place("gpu_models") == {"job": ("H100", "A100")}


def test_a_choice_of_models_is_refused_although_each_of_them_is_in_another_that_fits():
    world = fleet(group("h", 3, gpu="H100:9"), group("a", 2, gpu="A100:5"), placement="cluster")
    world.submit("job", demand=Demand(PodSet(2, {"gpu": 5}), PodSet(2, {"gpu": 5})))
    assert world.place("gpu_models") == {"job": ("H100", "A100")}


def too_hard():
    """No node can take three of these 25 pods, which the search finds out only by trying every pairing."""
    return Demand(*(PodSet(1, {"cpu": 340 + i}) for i in range(25)))


def test_the_explanation_says_that_the_search_gave_up():
    world = fleet(group("n", 12, cpu=1000))
    world.submit("job", demand=too_hard())
    assert (world.tick(), world.waits()) == ([], {"job": "infeasible"})
    assert world.explain("job").message.endswith("fit the pod sets together gave up after 20,000 steps")


def test_a_cluster_that_picks_nodes_may_try_a_gang_on_which_the_search_gave_up():
    world = fleet(group("n", 12, cpu=1000), placement="cluster")
    world.submit("job", demand=too_hard())
    assert world.tick() == ["job"]


def test_a_demand_takes_the_tightest_rack_that_fits_all_of_its_pod_sets():
    small = group("c", 2, gpu=8, cpu=4, labels={"rack": "c"})
    world = fleet(*racks(a=3, b=2), small, group("bare", 2, gpu=8, cpu=8))
    world.submit("first", "second", "third", demand=IN_ONE_RACK)
    assert world.place("nodes") == {"first": ("b-0", "b-0", "b-1"), "second": ("a-0", "a-0", "a-1")}
    assert world.waits() == {"third": "fragmented"}


def test_a_rack_may_have_several_node_groups():
    world = fleet(
        group("a", 2, gpu=8, cpu=4, labels={"rack": "a"}),
        group("b", cpu=8, labels={"rack": "b"}),
        group("a-cpu", cpu=8, labels={"rack": "a"}),
    )
    world.submit("job", demand=IN_ONE_RACK)
    assert world.place("nodes") == {"job": ("a-cpu-0", "a-0", "a-1")}


def test_a_demand_that_fits_no_rack_is_infeasible():
    world = fleet(*racks(a=1, b=1))
    world.submit("job", demand=IN_ONE_RACK)
    world.submit("typo", demand=Demand(PodSet(1, {"gpu": 1}), within="row"))
    assert (world.tick(), world.waits()) == ([], {"job": "infeasible", "typo": "infeasible"})
    assert world.explain("job").message == "even when east is empty, no one rack has room for all of its pods"
    assert world.explain("typo").message == "east has no node with the label row; its nodes have rack"


@pytest.mark.parametrize("policy", RESERVING)
@pytest.mark.parametrize("max_runtime", [None, 100])
def test_a_head_reserves_nodes_of_one_rack(policy, max_runtime):
    world = fleet(*racks(a=1, b=2))
    world.queue(policy=policy, priority="high", hold_after=0)
    world.queue("other")
    world.running(
        "busy", demand=Demand(PodSet(1, {"gpu": 8}, selector={"rack": "b"})), max_runtime=max_runtime
    )
    world.submit("job", demand=IN_ONE_RACK)
    world.submit("late", demand=Demand(PodSet(1, {"gpu": 8}, selector={"rack": "b"})), queue="other")
    assert (world.tick(), world.waits()) == ([], {"job": "fragmented", "late": "reserved"})
    assert world.explain("job").message.endswith("but no one rack has room for all of its pods")
    world.finish("busy")
    assert world.place("nodes") == {"job": ("b-0", "b-0", "b-1")}


def test_victims_are_taken_in_one_rack():
    world = fleet(*racks(a=2, b=2))
    world.queue("urgent", priority="high", preempt=True)
    world.running("a0", "a1", gpu=8, preemptible=True)
    world.running("b0", gpu=8)
    world.submit("job", demand=IN_ONE_RACK, queue="urgent")
    world.tick()
    assert world.states() == {"a0": "stopping", "a1": "stopping", "b0": "assigned", "job": "pending"}


def test_a_pod_set_waits_rather_than_pass_its_spread_limit():
    world = fleet(*racks(a=1, b=2))
    world.running("busy", gpu=8)
    world.submit("job", demand=apart(2))
    assert (world.tick(), world.waits()) == ([], {"job": "fragmented"})
    assert world.explain("job").message.endswith(
        "its nodes cannot take 2 pods with at most 1 pod on each rack"
    )
    world.finish("busy")
    assert world.place("nodes") == {"job": ("a-0", "b-0")}


def test_a_pod_set_with_too_few_values_for_its_spread_limit_is_infeasible():
    world = fleet(*racks(a=2, b=2))
    world.submit("never", demand=apart(5, limit=2))
    world.submit("job", demand=apart(4, limit=2))
    assert world.place("nodes") == {"job": ("a-0", "b-0", "a-0", "b-0")}
    assert world.waits() == {"never": "infeasible"}


def test_within_passes_over_a_value_that_is_too_narrow_for_the_spread_limit():
    zones = {"a": "x", "b": "y", "c": "y"}
    world = fleet(*(group(rack, gpu=8, labels={"rack": rack, "zone": zone}) for rack, zone in zones.items()))
    world.submit("job", demand=apart(2, within="zone"))
    assert world.place("nodes") == {"job": ("b-0", "c-0")}


def test_a_victim_is_taken_on_the_value_that_the_spread_limit_needs():
    world = fleet(*racks(a=1, b=2))
    world.queue("urgent", priority="high", preempt=True)
    world.running("a0", "b0", gpu=8, preemptible=True)
    world.submit("job", demand=apart(2), queue="urgent")
    world.tick()
    assert world.states() == {"a0": "stopping", "b0": "assigned", "job": "pending"}


def test_a_cluster_that_picks_nodes_ignores_within_and_spread_limit():
    world = fleet(*racks(a=1, b=1, c=1, d=1, e=1), placement="cluster")
    world.submit("together", demand=IN_ONE_RACK)
    world.submit("apart", demand=apart(6))
    assert world.tick() == ["together", "apart"]
