"""The model that a node's labels give, the selector that leads back to it, and pods that select shares."""

import pytest

from vecsched.demand._devices import Rule, resolve
from vecsched.demand._node_labels import model_selectors, node_model

GPU, PRODUCT, REPLICAS = "nvidia.com/gpu", "nvidia.com/gpu.product", "nvidia.com/gpu.replicas"
NAME, MEMORY = "karpenter.k8s.aws/instance-gpu-name", "karpenter.k8s.aws/instance-gpu-memory"
GKE, PARTITION, STRATEGY, POOL = (
    f"cloud.google.com/gke-{each}"
    for each in ("accelerator", "gpu-partition-size", "gpu-sharing-strategy", "nodepool")
)


@pytest.mark.parametrize(
    ("device", "labels", "model"),
    [
        (GPU, {PRODUCT: "NVIDIA-A100-SXM4-80GB", NAME: "a100"}, "A100-80GB"),
        (GPU, {PRODUCT: "A100-SXM4-40GB-MIG-1g.5gb"}, "A100-MIG-1g.5gb"),
        (GPU, {GKE: "nvidia-tesla-a100", PARTITION: "1g.5gb"}, "A100-MIG-1g.5gb"),
        (GPU, {GKE: "nvidia-tesla-a100", PARTITION: "none"}, "A100"),
        (GPU, {GKE: "nvidia-tesla-a100", PARTITION: "1g.5gb", STRATEGY: "mps"}, "A100-MIG-1g.5gb-SHARED"),
        (GPU, {PRODUCT: "Tesla-T4-SHARED", REPLICAS: "4"}, "T4-SHARED"),
        (GPU, {PRODUCT: "Tesla-T4", REPLICAS: "1", f"{GPU}.sharing-strategy": "none"}, "T4"),
        (GPU, {REPLICAS: "4"}, "NVIDIA-SHARED"),
        (GPU, {PRODUCT: "A100-SXM4-40GB", "nvidia.com/mig-1g.5gb.replicas": "4"}, "A100"),
        ("nvidia.com/mig-1g.5gb", {PRODUCT: "A100-SXM4-40GB-SHARED", REPLICAS: "4"}, "A100-MIG-1g.5gb"),
        ("nvidia.com/mig-1g.5gb", {"nvidia.com/mig-1g.5gb.replicas": "4"}, "MIG-1g.5gb-SHARED"),
        ("nvidia.com/mig-1g.5gb.shared", {PRODUCT: "A100-SXM4-40GB"}, "A100-MIG-1g.5gb-SHARED"),
        ("amd.com/gpu", {REPLICAS: "4", PARTITION: "1g.5gb"}, "AMD"),
    ],
)
def test_a_nodes_model(device, labels, model):
    assert node_model(device, labels) == model


@pytest.mark.parametrize(
    ("wanted", "ignored"),
    [
        ({NAME: "h100", MEMORY: "81920"}, {PRODUCT: "NVIDIA-H100-80GB-HBM3", "karpenter.sh/nodepool": "a"}),
        ({"eks.amazonaws.com/instance-gpu-name": "h100"}, {PRODUCT: "NVIDIA-H100-80GB-HBM3"}),
        ({"karpenter.azure.com/sku-gpu-name": "A100"}, {"kubernetes.azure.com/accelerator": "nvidia"}),
        ({GKE: "nvidia-tesla-a100", PARTITION: "1g.5gb"}, {PRODUCT: "A100-SXM4-40GB", POOL: "a"}),
        ({PRODUCT: "Tesla-T4"}, {"kubernetes.azure.com/accelerator": "nvidia", "accelerator": "t4"}),
    ],
)
def test_a_selector_has_the_labels_that_an_autoscaler_knows(wanted, ignored):
    assert model_selectors([("M", wanted | ignored | {"zone": "a"}, False)]) == {"M": [wanted]}


@pytest.mark.parametrize(
    "nodes",
    [
        [{NAME: "a100", PRODUCT: "A100-SXM4-40GB"}, {NAME: "a100", PRODUCT: "NVIDIA-A100-SXM4-80GB"}],
        [{NAME: "t4", PRODUCT: "Tesla-T4"}, {NAME: "t4", PRODUCT: "Tesla-T4-SHARED"}],
        [
            {GKE: "nvidia-tesla-a100", POOL: "a"},
            {GKE: "nvidia-tesla-a100", POOL: "b", PARTITION: "1g.5gb"},
            {GKE: "nvidia-tesla-a100", POOL: "c", STRATEGY: "time-sharing"},
            {GKE: "nvidia-tesla-a100", POOL: "d", PARTITION: "1g.5gb", STRATEGY: "time-sharing"},
        ],
    ],
)
def test_a_selector_leads_to_no_node_of_another_model(nodes):
    found = model_selectors((node_model(GPU, labels), labels, False) for labels in nodes)
    for labels in nodes:
        (selector,) = found[node_model(GPU, labels)]
        assert [each for each in nodes if selector.items() <= each.items()] == [labels]


def test_only_a_declared_group_is_known_by_labels_that_name_no_model():
    groups = [("T4", {"pool": "a"}, True), ("L4", {"pool": "b"}, False), ("H100", {}, True)]
    assert model_selectors(groups) == {"T4": [{"pool": "a"}]}


@pytest.mark.parametrize(
    ("rules", "models", "selector"),
    [
        ([Rule(STRATEGY, ("mps",))], ("NVIDIA-SHARED",), {STRATEGY: "mps"}),
        ([Rule(PRODUCT, ("Tesla-T4",)), Rule(STRATEGY, ("mps", "time-sharing"))], ("T4-SHARED",), {}),
        ([Rule(REPLICAS, ("1",))], ("NVIDIA",), {REPLICAS: "1"}),
        ([Rule(PRODUCT, ("Tesla-T4", "Tesla-T4-SHARED", "NVIDIA-L4"))], ("T4", "T4-SHARED", "L4"), {}),
        ([Rule(PRODUCT, ("Tesla-T4-SHARED",), among=False)], ("NVIDIA",), {}),
    ],
)
def test_a_pod_gets_a_share_only_if_it_selects_one(rules, models, selector):
    assert resolve({}, (tuple(rules),), ("NVIDIA",)) == (models, selector)
