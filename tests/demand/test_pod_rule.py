"""What one pod requests, and which nodes it may use."""

import pytest

from vecsched import InvalidInput, Resources
from vecsched.demand import Context, Field, PodSpec, demand_of, workload_of

GKE, GFD = "cloud.google.com/gke-accelerator", "nvidia.com/gpu.product"
ONE_GPU = {"nvidia.com/gpu": 1}


def box(limits=None, **requests):
    return {"resources": {"requests": requests, "limits": limits}}


def sidecar(**requests):
    return {"restartPolicy": "Always", **box(**requests)}


def pods(*containers, **spec):
    manifest = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": list(containers), **spec}}
    return demand_of(manifest).pod_sets[0]


def affinity(*terms):
    listed = [
        {"matchExpressions": [{"key": key, "operator": op, "values": values} for key, op, values in term]}
        for term in terms
    ]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": listed}}}


def job(**spec):
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "spec": {"template": {"spec": {"containers": [{}]}}, **spec},
    }


def test_a_sidecar_runs_beside_later_init_containers_and_beside_the_main_one():
    init = [sidecar(cpu="500m", memory="1Gi"), box(cpu=1, memory="3Gi")]
    assert pods(box(cpu=2, memory="1Gi"), initContainers=init).resources == Resources(cpu=2.5, memory="4Gi")


def test_an_init_container_does_not_run_beside_a_later_sidecar():
    assert pods(box(cpu=2), initContainers=[sidecar(cpu=1), box(cpu=4)]).resources == Resources(cpu=5)
    assert pods(box(cpu=2), initContainers=[box(cpu=4), sidecar(cpu=1)]).resources == Resources(cpu=4)


def test_a_limit_is_the_request_unless_there_is_one_even_of_zero():
    limits = {"cpu": 4, "memory": "1Gi"}
    assert pods(box(limits, cpu=0)).resources == Resources(cpu=0, memory="1Gi")
    assert pods({}, initContainers=[box(limits)]).resources == Resources(cpu=4, memory="1Gi")


def test_pod_level_requests_replace_the_containers_and_overhead_is_added():
    found = pods(box(cpu=1, memory="1Gi"), resources={"requests": {"cpu": 8}}, overhead={"cpu": "250m"})
    assert found.resources == Resources(cpu=8.25, memory="1Gi")


def test_a_pod_level_limit_counts_only_where_no_container_asks():
    own = {"limits": {"cpu": 8, "memory": "4Gi", "hugepages-2Mi": "8Mi"}}
    found = pods(box({"hugepages-2Mi": "2Mi"}, cpu=1), resources=own)
    assert found.resources == Resources(cpu=1, memory="4Gi", custom={"hugepages-2Mi": "8Mi"})


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("cpu", 1.1, Resources(cpu="1100m")),
        ("cpu", "0.1m", Resources(cpu="1m")),
        ("cpu", " .5 ", Resources(cpu="500m")),
        ("cpu", "+5.", Resources(cpu=5)),
        ("memory", "40G", Resources(memory=40 * 10**9)),
        ("memory", "1E3", Resources(memory=1000)),
        ("memory", 1e9, Resources(memory=10**9)),
        ("memory", "1288490188800m", Resources(memory=1288490189)),
        ("ephemeral-storage", "1.5Gi", Resources(disk="1536Mi")),
        ("nvidia.com/gpu", "8", Resources(gpu=8)),
        ("nvidia.com/gpu", 0, Resources()),
        ("nvidia.com/mig-1g.5gb", 2, Resources(gpu="MIG-1g.5gb:2")),
        ("amd.com/gpu", 2, Resources(gpu="AMD:2")),
        ("google.com/tpu", 4, Resources(gpu="TPU:4")),
        ("habana.ai/gaudi", 8, Resources(gpu="Gaudi:8")),
        ("aws.amazon.com/neuron", 1, Resources(gpu="Neuron:1")),
        ("aws.amazon.com/neurondevice", 1, Resources(gpu="Neuron:1")),
        ("aws.amazon.com/neuroncore", 2, Resources(custom={"aws.amazon.com/neuroncore": 2})),
        ("rdma/hca", "1k", Resources(custom={"rdma/hca": 1000})),
    ],
)
def test_quantities_and_resource_names(name, written, expected):
    assert pods(box({name: written})).resources == expected


@pytest.mark.parametrize(
    "written",
    [
        "1K",
        "1g",
        "1mi",
        "1GB",
        "1 Gi",
        "1e3Mi",
        "",
        "-1",
        "512m",
        "1E",
        "1e999999999",
        None,
        True,
        [1],
        float("nan"),
        10**200,
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_quantity_is_refused_at_its_field(written):
    with pytest.raises(InvalidInput, match=r"^spec\.containers\[0\]\.resources\.requests\.memory: "):
        pods(box(memory=written))


@pytest.mark.parametrize(
    ("resource", "selector", "models"),
    [
        ("nvidia.com/gpu", {GKE: "nvidia-tesla-t4"}, ("T4",)),
        ("nvidia.com/gpu", {GFD: "NVIDIA-H100-80GB-HBM3"}, ("H100",)),
        ("nvidia.com/gpu", {GFD: "Tesla-T4-SHARED"}, ("T4-SHARED",)),
        ("nvidia.com/gpu", {GFD: "A100-SXM4-40GB-MIG-1g.5gb-SHARED"}, ("A100-MIG-1g.5gb-SHARED",)),
        ("nvidia.com/mig-1g.5gb", {GFD: "A100-SXM4-40GB-SHARED"}, ("A100-MIG-1g.5gb",)),
        ("nvidia.com/mig-1g.5gb.shared", {GFD: "A100-SXM4-40GB"}, ("A100-MIG-1g.5gb-SHARED",)),
        ("nvidia.com/gpu", {GFD: "A100-SXM4-40GB-MIG-1g.5gb"}, ("A100-MIG-1g.5gb",)),
        (
            "nvidia.com/gpu",
            {GKE: "nvidia-tesla-a100", "cloud.google.com/gke-gpu-partition-size": "1g.5gb"},
            ("A100-MIG-1g.5gb",),
        ),
        ("nvidia.com/mig-3g.20gb", {GFD: "A100-SXM4-40GB"}, ("A100-MIG-3g.20gb",)),
        ("nvidia.com/gpu", {"kubernetes.azure.com/accelerator": "nvidia"}, ()),
        (
            "nvidia.com/gpu",
            {"kubernetes.azure.com/accelerator": "nvidia", "karpenter.azure.com/sku-gpu-name": "A100"},
            ("A100",),
        ),
        ("nvidia.com/gpu", {"eks.amazonaws.com/instance-gpu-name": "h200"}, ("H200",)),
        ("nvidia.com/gpu", {"k8s.amazonaws.com/accelerator": "nvidia-a10g"}, ("A10G",)),
        ("google.com/tpu", {"cloud.google.com/gke-tpu-accelerator": "tpu-v5-lite-podslice"}, ("V5E",)),
        ("amd.com/gpu", {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"}, ("MI300X",)),
    ],
)
def test_a_model_label_becomes_the_model(resource, selector, models):
    found = pods(box({resource: 1}), nodeSelector={"zone": "a", **selector})
    assert (found.resources.gpu_models, found.selector) == (models, {"zone": "a"})


def test_a_label_stays_a_label_if_it_names_no_model_or_no_device_is_asked():
    pool = {"k8s.amazonaws.com/accelerator": "team-pool"}
    assert pods(box(ONE_GPU), nodeSelector=pool).selector == pool
    assert pods(box(cpu=1), nodeSelector={GKE: "nvidia-l4"}).selector == {GKE: "nvidia-l4"}


def test_affinity_allows_any_term_and_keeps_the_labels_that_all_share():
    either = affinity(
        [(GKE, "In", ["nvidia-l4", "nvidia-tesla-t4"]), ("zone", "In", ["a"]), ("disk", "In", ["ssd"])],
        [(GFD, "In", ["NVIDIA-A10G"]), ("zone", "In", ["a", "b"]), ("zone", "NotIn", ["b"])],
    )
    found = pods(box(ONE_GPU), affinity=either)
    assert (found.resources.gpu_models, found.selector) == (("L4", "T4", "A10G"), {"zone": "a"})


def test_an_excluded_model_is_not_allowed():
    models = pods(box(ONE_GPU), affinity=affinity([(GKE, "NotIn", ["nvidia-tesla-t4"])])).resources.gpu_models
    assert ("H100" in models, "T4" in models, "V6E" in models) == (True, False, False)


@pytest.mark.parametrize(
    ("container", "spec", "message"),
    [
        (box(ONE_GPU), {"nodeSelector": {GKE: "nvidia-l4", GFD: "Tesla-T4"}}, "contradict"),
        ({}, {"nodeSelector": {"zone": "a"}, "affinity": affinity([("zone", "In", ["b"])])}, "contradict"),
        ({}, {"affinity": affinity([("zone", "in", ["b"])])}, 'Did you mean "In"'),
        (box({**ONE_GPU, "google.com/tpu": 1}), {}, "one kind of accelerator"),
        (box({"nvidia.com/gpu": 0.5}), {}, "not a whole number"),
        (box({"nvidia.com/gpus": 1}), {}, 'Did you mean "nvidia.com/gpu"'),
        (box(gpu=1), {}, 'Did you mean "nvidia.com/gpu"'),
        (box(CPU=1), {}, 'Did you mean "cpu"'),
        ({"Resources": {}}, {}, 'Resources: unknown key. Did you mean "resources"'),
        ({"resoruces": {}}, {}, 'Did you mean "resources"'),
        ({"resources": {"request": {"cpu": 1}}}, {}, 'Did you mean "requests"'),
        ({"resources": {"cpu": 1}}, {}, "under requests or limits"),
        ({"resources": None, "limits": {"cpu": 1}}, {}, "Move it under resources"),
        ({"resources": [{"requests": {"cpu": 1}}]}, {}, "must be a mapping"),
        ({}, {"initcontainers": [box(cpu=1)]}, 'Did you mean "initContainers"'),
        ({}, {"initContainers": [{"restartPolicy": "always"}]}, 'Did you mean "Always"'),
        ({}, {"resources": {"limits": ONE_GPU}}, "only a container"),
        ({}, {"resourceClaims": [{"name": "gpu"}]}, "cannot be counted"),
        ({}, {"containers": []}, "needs a container"),
    ],
)
def test_what_would_be_miscounted_is_refused(container, spec, message):
    with pytest.raises(InvalidInput, match=message):
        pods(container, **spec)


def test_a_share_of_a_gpu_is_counted_as_a_whole_one():
    template = {"metadata": {"annotations": {"gpu-fraction": "0.5"}}, "spec": {"containers": [{}]}}
    assert demand_of(job(parallelism=3, template=template)).total.gpus == 3


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ({}, 1),
        ({"completions": 50}, 1),
        ({"parallelism": 5}, 5),
        ({"parallelism": 5, "completions": 2}, 2),
        ({"parallelism": 0}, 0),
        ({"parallelism": 4, "suspend": True}, 4),
    ],
)
def test_a_job_starts_the_lesser_of_parallelism_and_completions(spec, count):
    assert demand_of(job(**spec)).pod_count == count


@pytest.mark.parametrize(
    "spec",
    [{"parallelism": value} for value in ("3", 1.5, True, -1, 1_000_001)]
    + [{"paralellism": 3}, {"parallelsim": 3}, {"replicas": 3}],
    ids=str,
)
def test_a_bad_job_size_is_refused(spec):
    with pytest.raises(InvalidInput, match=rf"^spec\.{next(iter(spec))}: "):
        demand_of(job(**spec))


def test_a_job_keeps_its_kind_name_and_time_limit():
    workload = workload_of({**job(activeDeadlineSeconds=90), "metadata": {"name": "nightly"}})
    assert (workload.kind, workload.name, workload.max_runtime, workload.retry) == (
        "Job",
        "nightly",
        90,
        None,
    )


def test_an_operator_changes_a_pod_before_the_rule_applies():
    def resources(pod):
        return Context().pod_set(pod, 1).resources

    pod = PodSpec({"containers": [box(cpu=1), {"name": "node", **box(cpu=2, memory="1Gi")}]})
    more = {"requests": {"cpu": 4}}
    assert resources(pod.with_container(box(cpu=1))) == Resources(cpu=4, memory="1Gi")
    assert resources(pod.with_init_container(box(cpu=1, memory="2Gi"))) == Resources(cpu=3, memory="2Gi")
    assert resources(pod.with_resources(more, container="node")) == Resources(cpu=5, memory="1Gi")
    assert resources(pod.with_resources(more, container="node", replace=True)) == Resources(cpu=5)
    assert resources(pod.with_resources(Field({})["absent"], replace=True)) == Resources(cpu=3, memory="1Gi")
    on_l4 = PodSpec(Resources(gpu="L4|T4:2")).with_node_rules({"nodeSelector": {GKE: "nvidia-l4"}})
    assert resources(on_l4) == Resources(gpu="L4:2")
