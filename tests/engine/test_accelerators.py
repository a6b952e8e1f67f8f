"""Which model a pod set gets, and which caps it is charged to."""

import pytest

from engine.world import group, pod_set
from vecsched import Demand, Resources


@pytest.fixture
def mixed(world):
    world.cluster("east", group("h100", gpu="H100:8"), group("a100", 2, gpu="A100:8"))
    world.queue(policy="greedy_capacity")
    return world


def models(world):
    return {id: list(chosen) for id, chosen in world.place("gpu_models").items()}


def test_every_spelling_of_a_model_is_that_model(world):
    world.cluster(gpu="NVIDIA-H100-80GB-HBM3:8")
    world.queue(max_accelerators={"h100": 2})
    world.submit("a", gpu="nvidia-tesla-h100:1")
    world.submit("b", "c", gpu="H100:1")
    assert models(world) == {"a": ["H100"], "b": ["H100"]}
    assert world.waits() == {"c": "queue_resources"}


def test_a_model_runs_out_while_the_total_has_capacity(mixed):
    mixed.submit("a", "b", gpu="H100:8")
    assert mixed.tick() == ["a"]
    assert mixed.waits() == {"b": "cluster_capacity"}


@pytest.mark.parametrize("asked", ["A100|H100:8", "NVIDIA:8", 8])
def test_a_choice_gets_the_model_with_the_most_free_then_the_first_node_group(mixed, asked):
    mixed.submit("a", "b", "c", gpu=asked)
    assert models(mixed) == {"a": ["A100"], "b": ["H100"], "c": ["A100"]}


def test_a_pod_set_is_never_split_over_models(mixed):
    mixed.submit("gang", pods=3, gpu=8)
    assert mixed.tick() == []
    assert mixed.waits() == {"gang": "infeasible"}


def test_the_model_with_the_most_free_is_skipped_if_its_nodes_are_too_small(world):
    world.cluster("east", group("t4", 16, gpu="T4:1"), group("h100", gpu="H100:8"))
    world.submit("a", gpu=2)
    assert models(world) == {"a": ["H100"]}


def test_each_pod_set_gets_its_own_model_and_the_choosy_one_is_not_robbed(mixed):
    mixed.submit("a", demand=Demand(pod_set(cpu=1), pod_set(gpu=8), pod_set(2, gpu="A100:8")))
    assert models(mixed) == {"a": [None, "H100", "A100"]}


@pytest.mark.parametrize("device", ["V6E", "MI300X", "A100-MIG-1g.5gb"])
def test_a_bare_count_gets_only_whole_nvidia_devices(world, device):
    world.cluster(gpu=f"{device}:4")
    world.submit("bare", gpu=1)
    world.submit("named", gpu=f"{device}:1")
    assert models(world) == {"named": [device]}
    assert world.waits() == {"bare": "infeasible"}


def test_a_family_stands_for_its_models(world):
    world.cluster("east", group("gpu", gpu="H100:8"), group("tpu", gpu="V6E:4"))
    world.submit("tpu", gpu="TPU:4")
    world.submit("amd", gpu="AMD:1")
    assert models(world) == {"tpu": ["V6E"]}
    assert world.waits() == {"amd": "infeasible"}


def test_an_unlisted_name_is_an_nvidia_model_of_its_own(world):
    world.cluster(gpu="Z9000:2")
    world.submit("bare", gpu=1)
    world.submit("named", gpu="z9000:1")
    world.submit("other", gpu="H100:1")
    assert models(world) == {"bare": ["Z9000"], "named": ["Z9000"]}
    assert world.waits() == {"other": "infeasible"}


def test_nodes_of_no_stated_model_do_not_serve_a_named_one(world):
    world.cluster(gpu=8)
    world.submit("bare", gpu=1)
    world.submit("named", gpu="H100:1")
    assert models(world) == {"bare": ["NVIDIA"]}


def test_a_choice_is_charged_to_the_model_it_got_and_moves_on_when_that_is_capped(mixed):
    mixed.queue(max_accelerators={"A100": 4, "H100": 4})
    mixed.submit("a", "b", "c", gpu=4)
    assert models(mixed) == {"a": ["A100"], "b": ["H100"]}
    assert mixed.waits() == {"c": "queue_resources"}

    mixed.finish("b")
    assert models(mixed) == {"c": ["H100"]}


@pytest.mark.parametrize("cap", [{"max_accelerators": {"NVIDIA": 8}}, {"max_resources": {"gpu": 8}}])
def test_a_cap_on_a_family_or_on_gpu_counts_every_model(mixed, cap):
    mixed.queue(**cap)
    mixed.submit("a", gpu="H100:4")
    mixed.submit("b", "c", gpu="A100:4")
    assert mixed.tick() == ["a", "b"]
    assert mixed.waits() == {"c": "queue_resources"}


def test_a_cap_on_a_model_counts_its_variants(world):
    world.cluster("east", group("small", gpu="A100:8"), group("large", gpu="A100-80GB:8"))
    world.queue(max_accelerators={"A100": 8})
    world.submit("a", gpu="A100-80GB:8")
    world.submit("b", gpu="A100:1")
    assert world.tick() == ["a"]
    assert world.waits() == {"b": "queue_resources"}


def test_a_cap_of_zero_forbids_a_model(mixed):
    mixed.queue(max_accelerators={"A100": 0})
    mixed.submit("named", gpu="A100:1")
    mixed.submit("bare", gpu=1)
    assert models(mixed) == {"bare": ["H100"]}
    assert mixed.waits() == {"named": "infeasible"}


def test_a_cap_set_later_counts_the_work_already_in_flight(mixed):
    mixed.running("a", gpu="A100:8")
    mixed.queue(max_accelerators={"NVIDIA": 8})
    mixed.submit("b", gpu="H100:1")
    assert mixed.tick() == []
    mixed.finish("a")
    assert mixed.tick() == ["b"]


def test_external_usage_of_a_model_lowers_that_model(mixed):
    mixed.do("set_external_usage", "east", Resources(gpu="H100:1"))
    mixed.submit("h100", gpu="H100:8")
    mixed.submit("a100", pods=2, gpu="A100:8")
    assert mixed.tick() == ["a100"]


def test_external_usage_of_a_bare_count_lowers_the_total_only(mixed):
    mixed.do("set_external_usage", "east", Resources(gpu=16))
    mixed.submit("h100", gpu="H100:8")
    mixed.submit("a100", gpu="A100:1")
    assert mixed.tick() == ["h100"]
