"""MIG slices, shares, clouds' labels and DRA, with Kubernetes' own scheduler choosing nodes and devices."""

import pytest

from kube.cluster import NAMESPACE, is_clean, open_site, pods_of, start_worker, submit, waits_as
from kube.test_reading import node
from service.node import assignment
from service.rig import until
from vecsched import Resources
from vecsched.worker.kubernetes.commands import job_for
from vecsched.worker.kubernetes.node_cache import NodeCache

DRA, DRIVER = "/apis/resource.k8s.io/v1", "gpu.nvidia.com"
PRODUCT, KARPENTER = "nvidia.com/gpu.product", "karpenter.k8s.aws/instance-gpu-name"
H100 = "NVIDIA H100 80GB HBM3"


def gke(pool, **more):
    labels = {"accelerator": "nvidia-tesla-a100", "nodepool": pool, **more}
    return {f"cloud.google.com/gke-{key.replace('_', '-')}": value for key, value in labels.items()}


def test_each_model_gets_its_own_nodes_by_the_name_that_they_offer(site, plane):
    nodes = {
        "A100": {"model": None, "labels": gke("a")},
        "A100-MIG-1g.5gb": {"model": None, "labels": gke("b", gpu_partition_size="1g.5gb")},
        "A100-SHARED": {"model": None, "labels": gke("c", gpu_sharing_strategy="time-sharing")},
        "H100-MIG-1g.10gb": {"model": "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb"},
        "H100-MIG-3g.40gb": {"device": "nvidia.com/mig-3g.40gb"},
        "T4": {"model": "Tesla-T4", "labels": {KARPENTER: "t4"}},
        "T4-SHARED": {"model": "Tesla-T4-SHARED", "labels": {KARPENTER: "t4"}},
        "RTX-PRO-6000": {"model": "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition"},
        "L4": {"model": "NVIDIA-L4", "labels": {KARPENTER: "l4"}},
    }
    for model, options in nodes.items():
        plane.add_node(model.lower(), gpus=1, **options)
    client = open_site(site, plane, nodes=0)
    for number, model in enumerate(nodes):
        submit(client, f"a{number}", gpu=f"{model}:1")
    specs = {model: pods_of(plane, f"a{number}")[0]["spec"] for number, model in enumerate(nodes)}
    assert [spec["nodeName"] for spec in specs.values()] == [model.lower() for model in nodes]
    assert specs["L4"]["nodeSelector"] == {KARPENTER: "l4"}
    # Four of the nodes have a whole GPU.
    submit(client, "whole", pods=5, gpu=1)
    waits_as(client, "whole", "infeasible")


@pytest.mark.parametrize(
    ("selector", "name"),
    [
        ({PRODUCT: "A100-SXM4-40GB-MIG-1g.5gb"}, "nvidia.com/gpu"),
        (gke("a", gpu_partition_size="1g.5gb"), "nvidia.com/gpu"),
        ({PRODUCT: "A100-SXM4-40GB"}, "nvidia.com/mig-1g.5gb"),
    ],
)
def test_slices_of_nodes_that_are_only_declared_are_asked_for_as_their_labels_suggest(selector, name):
    pods = {"name": None, "resources": {"gpu": "MIG-1g.5gb:1"}, "selector": {}, "model": "A100-MIG-1g.5gb"}
    given = assignment("a", ["train"], image="trainer", pod_sets=[{**pods, "model_selectors": [selector]}])
    assert job_for(given, "a")["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] == {
        name: "1"
    }


def test_shares_under_a_name_of_their_own_leave_the_whole_gpus_whole():
    cache, labels = NodeCache((), lambda: None), {PRODUCT: "Tesla-T4", "nvidia.com/gpu.replicas": "4"}
    cache.put_node(node("n", labels, {"nvidia.com/gpu": "1", "nvidia.com/gpu.shared": "4"}))
    assert cache.nodes["n"].resources == Resources("7910m", 0, None, "T4:1", {"nvidia.com/gpu.shared": 4})


def device(name, type="gpu", product=H100, profile=None, **more):
    attributes = {"type": type, "productName": product, "profile": profile}
    return {"name": name, "attributes": {k: {"string": v} for k, v in attributes.items() if v}, **more}


def slice_of(node_name, devices, name=None, generation=1, driver=DRIVER):
    pool = {"name": node_name, "generation": generation, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node_name, "pool": pool, "devices": devices}
    return {"metadata": {"name": name or node_name}, "spec": spec}


def put_slices(cache, *slices):
    for uid, each in enumerate(slices):
        cache.dra.put_slice({**each, "metadata": {"uid": str(uid)}})


def part_of(gpu):
    return {"consumesCounters": [{"counterSet": gpu}]}


@pytest.mark.parametrize(
    ("slices", "allocatable", "gpu"),
    [
        ([slice_of("n", [device("a")]), slice_of("n", [device("b"), device("v", "vfio")])], {}, "H100:2"),
        ([slice_of("n", [device("a")], generation=2), slice_of("n", [device("b")])], {}, "H100:1"),
        ([slice_of("n", [device("a"), device("b", taints=[{"effect": "NoSchedule"}])])], {}, "H100:1"),
        ([slice_of("n", [device("a")])], {"nvidia.com/gpu": "8"}, "NVIDIA:8"),
        ([slice_of("n", [device("a")], driver="dra.net"), slice_of("other", [device("a")])], {}, None),
        (
            [slice_of("n", [device("a", "amdgpu", "AMD_Instinct_MI300X")], driver="gpu.amd.com")],
            {},
            "MI300X:1",
        ),
        (
            [slice_of("n", [device(name, "mig", profile="1g.10gb", **part_of("g")) for name in "bc"])],
            {},
            None,
        ),
    ],
)
def test_the_devices_that_count(slices, allocatable, gpu):
    cache = NodeCache((), lambda: None)
    cache.put_node(node("n", {}, allocatable))
    put_slices(cache, *slices)
    assert cache.nodes["n"].resources == Resources("7910m", 0, gpu=gpu)
    for uid in range(len(slices)):
        cache.dra.drop_slice(str(uid))
    assert cache.nodes["n"].resources == Resources("7910m", 0, gpu=gpu if allocatable else None)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_a_claimed_device_is_used_once_and_only_by_others_pods(is_reversed):
    cache = NodeCache((), lambda: None)
    devices = [*map(device, "abc"), device("d", **part_of("d"))]
    devices += (device(name, "mig", profile="1g.10gb", **part_of("d")) for name in ("d1", "d2"))

    def claim(uid, pods, *names, **more):
        results = [{"driver": DRIVER, "pool": "n", "device": name, **more} for name in names]
        status = {
            "reservedFor": [{"uid": pod} for pod in pods],
            "allocation": {"devices": {"results": results}},
        }
        cache.dra.put_claim({"metadata": {"uid": uid}, "status": status})

    def pod(uid):
        spec = {"nodeName": "n", "containers": [{"name": "main"}]}
        cache.put_pod({"metadata": {"uid": uid}, "spec": spec}, is_charged=uid == "ours")

    steps = [
        lambda: cache.put_node(node("n", {}, {})),
        lambda: put_slices(cache, slice_of("n", devices)),
        lambda: claim("shared", "pq", "a"),
        lambda: claim("charged", ["ours"], "b"),
        lambda: claim("monitor", "p", "c", adminAccess=True),
        lambda: claim("slices", "q", "d1", "d2"),
        lambda: [pod(uid) for uid in ("p", "q", "ours")],
    ]
    for step in reversed(steps) if is_reversed else steps:
        step()

    def used():
        return Resources(**cache.cluster_report()["others"]["n"]).gpus or 0

    assert (cache.nodes["n"].resources.gpus, used()) == (4, 2)
    cache.drop_pod("q")
    assert used() == 1
    cache.dra.drop_claim("shared")
    assert used() == 0


def test_gpus_that_only_dra_offers_are_counted_and_claimed(site, plane):
    for name, type in ((DRIVER, "gpu"), ("mig.nvidia.com", "mig")):
        expression = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == '{type}'"
        spec = {"selectors": [{"cel": {"expression": expression}}]}
        plane.delete(f"{DRA}/deviceclasses/{name}")
        plane.post(f"{DRA}/deviceclasses", {"metadata": {"name": name}, "spec": spec})
    for name in ("h100", "l4", "mig"):
        plane.add_node(name, gpus=0)
    plane.post(f"{DRA}/resourceslices", slice_of("h100", [device(f"gpu-{n}") for n in range(5)]))
    plane.post(
        f"{DRA}/resourceslices", slice_of("l4", [device(f"gpu-{n}", product="NVIDIA L4") for n in range(8)])
    )
    client = open_site(site, plane, nodes=0)

    exactly = {"deviceClassName": DRIVER, "selectors": [{"cel": {"expression": "true"}}]}
    claim = {
        "metadata": {"name": "theirs"},
        "spec": {"devices": {"requests": [{"name": "a", "exactly": exactly}]}},
    }
    plane.post(f"{DRA}/namespaces/default/resourceclaims", claim)
    theirs = {
        "containers": [{"name": "main", "image": "theirs"}],
        "resourceClaims": [{"name": "a", "resourceClaimName": "theirs"}],
        "nodeSelector": {"kubernetes.io/hostname": "h100"},
    }
    plane.post("/api/v1/namespaces/default/pods", {"metadata": {"name": "theirs"}, "spec": theirs})
    until(lambda: client.get("clusters", "east")["external"]["gpus"] == 1)

    submit(client, "gang", pods=2, gpu="H100:2")
    assert [pod["spec"]["nodeName"] for pod in pods_of(plane, "gang", count=2)] == ["h100", "h100"]
    claims = plane.items(f"{DRA}/namespaces/{NAMESPACE}/resourceclaims")
    assert [len(each["status"]["allocation"]["devices"]["results"]) for each in claims] == [2, 2]
    submit(client, "more", gpu="H100:1")
    waits_as(client, "more", "cluster_capacity")
    client.cancel("more")

    plane.post(f"{DRA}/resourceslices", slice_of("mig", [device("a", "mig", profile="1g.10gb+me")]))
    submit(client, "slice", gpu="MIG-1g.10gb+me:1")
    assert pods_of(plane, "slice")[0]["spec"]["nodeName"] == "mig"
    assert client.get("clusters", "east")["external"]["gpus"] == 1
    for action in ("gang", "slice"):
        client.cancel(action)
    until(lambda: is_clean(client, plane))
    until(lambda: not plane.items(f"{DRA}/namespaces/{NAMESPACE}/resourceclaimtemplates"))


def test_a_worker_with_the_role_of_an_earlier_release_warns_and_goes_on(site, plane):
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/vecsched-worker"
    rules = plane.get(path)["rules"]
    client = open_site(site, plane, worker=False)
    plane.patch(path, {"rules": [rule for rule in rules if "resource.k8s.io" not in rule["apiGroups"]]})
    try:
        start_worker(site, plane).logged("dra_devices_unknown")
    finally:
        plane.patch(path, {"rules": rules})
    submit(client, "a")
    pods_of(plane, "a")
