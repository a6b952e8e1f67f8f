"""Unknown clusters, the gate's modes, and worker slots."""

import pytest

from engine.world import POLICIES, World
from vecsched import Conflict

lenient = pytest.mark.parametrize("gate", ["shadow", "off"])


def test_an_unknown_cluster_takes_anything_but_ranks_last(world):
    world.cluster("cloud")
    world.cluster("east", gpu=8)
    world.submit("a", "b", gpu=8)
    world.submit("huge", pods=1000, cpu=1000, gpu="V6E:8", custom={"seat": 5})
    assert world.place() == {"a": "east", "b": "cloud", "huge": "cloud"}
    assert [list(p.gpu_models) for p in world.decisions.placed] == [["NVIDIA"], ["NVIDIA"], ["V6E"]]


def test_an_unknown_cluster_refuses_only_a_selector_that_contradicts_its_labels(world):
    world.cluster("cloud", labels={"zone": "a"})
    world.submit("contradicts", selector={"zone": "b"})
    world.submit("agrees", selector={"zone": "a"})
    world.submit("unstated", selector={"rack": "7"})
    assert world.tick() == ["agrees", "unstated"]
    assert world.waits() == {"contradicts": "infeasible"}


def test_quotas_apply_on_an_unknown_cluster(world):
    world.cluster("cloud")
    world.queue(max_accelerators={"H100": 8})
    world.submit("a", "b", gpu="H100:8")
    assert world.tick() == ["a"]
    assert world.waits() == {"b": "queue_resources"}


def test_an_unknown_cluster_that_gets_nodes_counts_what_it_already_runs(world):
    world.cluster("cloud")
    world.running("a", gpu="H100:8")
    world.cluster("cloud", gpu="H100:8")
    world.submit("b", gpu=1)
    assert world.tick() == []
    world.finish("a")
    assert world.tick() == ["b"]


@lenient
def test_a_lenient_gate_places_what_resources_would_refuse_and_still_charges_it(gate):
    world = World(gate=gate)
    world.cluster(gpu=8)
    world.queue(max_resources={"gpu": 8}, on_infeasible="fail")
    world.submit("fits", "over", gpu=8)
    world.submit("impossible", gpu="H100:100")
    assert world.tick() == ["fits", "over", "impossible"]
    assert world.do("usage", cluster="east").resources.gpus == 116
    world.finish("fits", "over", "impossible")
    assert world.do("usage", cluster="east").resources.gpus == 0


@lenient
def test_a_lenient_gate_keeps_counts_health_and_routing(gate):
    world = World(gate=gate)
    for name, size in (("down", 100), ("other", 100), ("east", 1)):
        world.cluster(name, gpu=size)
    world.do("set_health", "down", False)
    world.queue(clusters=["down", "east"], action_concurrency=1)
    world.submit("a", "b", gpu=8)
    assert world.place() == {"a": "east"}
    assert world.waits() == {"b": "action_concurrency"}


@pytest.mark.parametrize(("gate", "placed"), [("shadow", []), ("off", ["a"])])
def test_labels_apply_under_shadow_but_not_under_off(gate, placed):
    world = World(gate=gate)
    world.cluster(gpu=8, labels={"zone": "a"})
    world.submit("a", selector={"zone": "b"})
    assert world.tick() == placed


def test_shadow_prefers_a_cluster_that_admits_then_one_whose_shape_fits():
    world = World(gate="SHADOW")
    world.cluster("small-nodes", nodes=100, gpu=1)
    world.cluster("east", gpu=8)
    world.submit("a", "b", gpu=8)
    world.submit("c", gpu=9)
    assert world.place() == {"a": "east", "b": "east", "c": "small-nodes"}


@pytest.fixture
def staffed():
    world = World(use_workers=True)
    world.cluster(gpu=8)
    return world


def test_each_placement_takes_a_slot_on_the_freest_worker_then_the_first_connected(staffed):
    staffed.do("connect_worker", "z", "east", 1)
    staffed.do("connect_worker", "a", "east", 2)
    staffed.submit("1", "2", "3", "4")
    assert staffed.place("worker") == {"1": "a", "2": "z", "3": "a"}
    assert staffed.waits() == {"4": "worker_slots"}

    staffed.finish("2")
    assert staffed.place("worker") == {"4": "z"}


def test_a_gang_takes_one_slot(staffed):
    staffed.do("connect_worker", "w", "east", 1)
    staffed.running("gang", pods=8, gpu=1)


@pytest.mark.parametrize("policy", POLICIES)
def test_work_for_a_cluster_with_no_worker_is_not_infeasible_and_blocks_nobody(staffed, policy):
    staffed.cluster("west", gpu=1)
    staffed.queue(policy=policy, on_infeasible="fail")
    staffed.do("connect_worker", "idle", "east", 0)
    staffed.do("connect_worker", "w", "west", 1)
    staffed.submit("big", gpu=8)
    staffed.submit("small", gpu=1)
    assert staffed.place() == {"small": "west"}
    assert staffed.waits() == {"big": "no_worker"}

    staffed.do("connect_worker", "e", "east", 1)
    assert staffed.place("worker") == {"big": "e"}


@pytest.mark.parametrize("gate", ["enforce", "shadow", "off"])
def test_slots_apply_on_an_unknown_cluster_and_under_every_gate(gate):
    world = World(use_workers=True, gate=gate)
    world.cluster("cloud")
    world.submit("a", "b")
    assert world.tick() == []
    assert world.waits() == {"a": "no_worker", "b": "no_worker"}
    world.do("connect_worker", "w", "cloud", 1)
    assert world.tick() == ["a"]
    assert world.waits() == {"b": "worker_slots"}


def test_disconnecting_releases_nothing(staffed):
    staffed.do("connect_worker", "gone", "east", 4)
    staffed.running("a", gpu=8)
    staffed.do("disconnect_worker", "gone")
    staffed.do("connect_worker", "new", "east", 1)
    staffed.submit("b", gpu=8)
    assert staffed.tick() == []
    assert staffed.waits() == {"b": "cluster_capacity"}

    staffed.finish("a")
    assert staffed.place("worker") == {"b": "new"}


def test_a_worker_that_returns_still_has_its_slots_taken(staffed):
    staffed.do("connect_worker", "w", "east", 2)
    staffed.running("a")
    staffed.do("disconnect_worker", "w")
    staffed.submit("b", "c")
    assert staffed.tick() == []

    staffed.do("connect_worker", "w", "east", 2)
    assert staffed.tick() == ["b"]


def test_connecting_again_changes_the_slots(staffed):
    staffed.do("connect_worker", "w", "east", 2)
    staffed.running("a", "b")
    staffed.do("connect_worker", "w", "east", 1)
    staffed.submit("c", "d")
    staffed.finish("a")
    assert staffed.tick() == []
    staffed.do("connect_worker", "w", "east", 2)
    assert staffed.tick() == ["c"]


def test_a_worker_with_work_cannot_move_to_another_cluster(staffed):
    staffed.cluster("west", gpu=8)
    staffed.do("connect_worker", "w", "east", 1)
    staffed.running("a")
    with staffed.refuses(Conflict, "east"):
        staffed.do("connect_worker", "w", "west", 1)


def test_a_stop_names_the_worker(staffed):
    staffed.do("connect_worker", "w", "east", 1)
    staffed.running("a")
    staffed.do("cancel", "a")
    staffed.tick()
    assert [(stop.action, stop.worker) for stop in staffed.decisions.stops] == [("a", "w")]
