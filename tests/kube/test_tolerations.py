"""Each pod's own tolerations decide where it may go."""

import pytest

from kube.cluster import manifest, open_site, pod_spec, pods_of, submit, waits_as
from vecsched import InvalidInput
from vecsched.demand import workload_of
from vecsched.demand._devices import DEVICE_RESOURCES
from vecsched.model.taints import ACCELERATOR_TAINTS


def test_only_pods_that_tolerate_a_taint_get_its_nodes(site, plane):
    plane.add_node("gpu", taints=[{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}])
    plane.add_node("spot", gpus=0, cpu=200, taints=[{"key": "pool", "value": "spot", "effect": "NoSchedule"}])
    fleet = {"clusters": [{"name": "east", "placement": "nodes"}]}
    client = open_site(site, plane, "--taint", "pool", nodes=0, fleet=fleet)
    client.submit("cpu", {"cpu": 1}, image="trainer")
    assert "does not tolerate the taints" in waits_as(client, "cpu", "infeasible")["message"]
    submit(client, "gpu")
    spot = [{"key": "pool", "value": "spot", "effect": "NoSchedule"}]
    client.submit("spot", workload=manifest("Job", {"template": {"spec": pod_spec(0, tolerations=spot)}}))
    plane.add_node("plain", gpus=0)
    pods = {id: pods_of(plane, id)[0]["spec"] for id in ("cpu", "gpu", "spot")}
    assert (pods["cpu"]["nodeName"], pods["gpu"]["nodeName"]) == ("plain", "gpu")
    own = [each for each in pods["spot"]["tolerations"] if not each["key"].startswith("node.kubernetes.io")]
    assert own == spot
    assert "nvidia.com/gpu" not in {each["key"] for each in pods["cpu"]["tolerations"]}

    big = pod_spec(0, tolerations=spot)
    big["containers"][0]["resources"] = {"requests": {"cpu": 150}}
    client.submit("big", workload=manifest("Pod", big))
    assert pods_of(plane, "big")[0]["spec"]["nodeName"] == "spot"
    assert plane.kubelet.unschedulable == {}


def test_a_manifests_tolerations_are_part_of_its_demand():
    tolerations = [
        {"key": "any", "operator": "Exists"},
        {"key": "team", "value": "vision", "effect": "NoExecute"},
        {"key": "empty", "operator": "Equal"},
        {"key": "brief", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300},
        {"key": "soft", "operator": "Exists", "effect": "PreferNoSchedule"},
        {"operator": "Exists"},
        {"key": "not a key", "operator": "Exists"},
    ]
    (pods,) = workload_of(manifest("Pod", pod_spec(tolerations=tolerations))).demand.pod_sets
    assert pods.tolerates == ("any", "empty=", "team=vision")


@pytest.mark.parametrize("toleration", [{"key": "flag", "value": True}, "text"])
def test_a_toleration_of_the_wrong_type_is_refused(toleration):
    with pytest.raises(InvalidInput, match=r"spec\.tolerations\[0\]"):
        workload_of(manifest("Pod", pod_spec(tolerations=[toleration])))


def test_every_accelerator_resource_has_its_taint():
    assert set(ACCELERATOR_TAINTS) == set(DEVICE_RESOURCES)
