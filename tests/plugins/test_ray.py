"""The pods of RayClusters, RayJobs, Flyte `ray` tasks and the `Ray` spec."""

import json
import re

import pytest

from vecsched import InvalidInput, PodSet, Resources
from vecsched.demand import demand_of, workload_of, workloads_in
from vecsched_ray import Ray

HEAD = ("head", 1, 1000, 1024)
SUBMITTER = ("submitter", 1, 500, 200)
SELECTOR = {"ray.io/cluster": "running"}


def pods(obj):
    """Each pod set's name, count, millicores and MiB."""
    return [
        (p.name, p.count, p.resources.cpu_milli or 0, (p.resources.memory_bytes or 0) / 2**20)
        for p in demand_of(obj).pod_sets
    ]


def container(name="c", **requests):
    return {"name": name, "resources": {"requests": requests}}


def template(**requests):
    return {"spec": {"containers": [container(**requests)]}}


def group(**fields):
    return {"groupName": "w", "template": template(cpu=2, memory="1Gi"), **fields}


def spec(*groups, **fields):
    head = {"template": template(cpu=1, memory="1Gi")}
    return {"headGroupSpec": head, "workerGroupSpecs": list(groups), **fields}


def cluster(*groups, **fields):
    return {"apiVersion": "ray.io/v1", "kind": "RayCluster", "spec": spec(*groups, **fields)}


def job(**fields):
    return {"apiVersion": "ray.io/v1", "kind": "RayJob", "spec": {"rayClusterSpec": spec(), **fields}}


def entries(**amounts):
    return [{"name": name, "value": value} for name, value in amounts.items()]


def task(*groups, **fields):
    return {
        "type": "ray",
        "container": {"resources": {"requests": entries(CPU="2", MEMORY="4Gi")}},
        "custom": {"rayCluster": {"workerGroupSpec": list(groups), **fields}},
    }


def overlay(*containers, **fields):
    return {
        "groupName": "w",
        "replicas": 1.0,
        "k8sPod": {"podSpec": {"containers": list(containers)}, **fields},
    }


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({}, 0),
        ({"replicas": 3}, 3),
        ({"minReplicas": 2}, 2),
        ({"replicas": 1, "minReplicas": 2, "maxReplicas": 5}, 2),
        ({"replicas": 9, "maxReplicas": 5}, 5),
        ({"replicas": 9, "maxReplicas": 0}, 0),
        ({"replicas": 9, "maxReplicas": 2, "numOfHosts": 4}, 8),
        ({"replicas": 3, "minReplicas": 3, "suspend": True}, 0),
    ],
)
def test_a_group_starts_with_its_clamped_replicas_times_its_hosts(fields, count):
    assert pods(cluster(group(**fields))) == [HEAD, ("w", count, 2000, 1024)]


def test_every_host_of_a_replica_has_its_own_gpu():
    workers = group(replicas=2, numOfHosts=4)
    workers["template"]["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": 1}
    demand = demand_of(cluster(workers))
    assert (demand.pod_count, demand.total) == (9, Resources(cpu=17, memory="9Gi", disk=0, gpu=8))


def test_a_suspended_cluster_asks_for_what_it_needs_once_resumed():
    assert pods(cluster(group(replicas=2), suspend=True)) == [HEAD, ("w", 2, 2000, 1024)]


def test_only_workers_have_a_floor():
    small = template(cpu="100m")
    manifest = cluster(group(replicas=1, template=small), headGroupSpec={"template": small})
    assert pods(manifest) == [("head", 1, 100, 0), ("w", 1, 200, 256)]


def test_the_floor_stands_on_top_of_sidecars():
    bare = template()
    bare["spec"]["initContainers"] = [{**container(cpu=1), "restartPolicy": "Always"}]
    assert pods(cluster(group(replicas=1, template=bare)))[1] == ("w", 1, 1200, 256)


def test_logical_resources_request_nothing():
    logical = group(replicas=1, rayStartParams={"num-gpus": "8"}, resources={"CPU": "64"})
    assert demand_of(cluster(logical)) == demand_of(cluster(group(replicas=1)))


@pytest.mark.parametrize(
    ("options", "cpu", "memory"),
    [
        (None, 1500, 1536),
        ({"idleTimeoutSeconds": 60}, 1500, 1536),
        ({"resources": {"limits": {"cpu": 2}}}, 3000, 1024),
        ({"resources": {}}, 1000, 1024),
    ],
)
def test_the_autoscaler_joins_the_head_and_its_resources_are_replaced_whole(options, cpu, memory):
    assert pods(cluster(enableInTreeAutoscaling=True, autoscalerOptions=options)) == [
        ("head", 1, cpu, memory)
    ]
    assert pods(cluster(autoscalerOptions=options)) == [HEAD]


@pytest.mark.parametrize(
    ("options", "cpu", "memory"),
    [({"image": "x"}, 50, 64), ({"resources": {"requests": {"cpu": 1}}}, 1000, 0)],
)
def test_the_history_collector_joins_every_pod(options, cpu, memory):
    manifest = cluster(group(replicas=2), historyServerOptions={"collectorOptions": options})
    assert pods(manifest) == [("head", 1, 1000 + cpu, 1024 + memory), ("w", 2, 2000 + cpu, 1024 + memory)]


@pytest.mark.parametrize(
    ("fields", "annotations", "floor"),
    [
        ({"tlsOptions": {"enabled": True}}, {}, (50, 64)),
        ({"tlsOptions": {}}, {}, (0, 0)),
        ({"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}, {}, (200, 256)),
        ({"gcsFaultToleranceOptions": {"backend": "rocksdb"}}, {}, (0, 0)),
        ({}, {"ray.io/ft-enabled": "True"}, (200, 256)),
        ({}, {"ray.io/ft-enabled": "false"}, (0, 0)),
    ],
)
def test_mtls_and_redis_clean_up_are_floors_on_the_head(fields, annotations, floor):
    metadata = {"metadata": {"annotations": annotations}}
    assert pods(cluster(headGroupSpec={"template": template()}, **fields) | metadata) == [("head", 1, *floor)]
    assert pods(cluster(**fields) | metadata) == [HEAD]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [HEAD, SUBMITTER]),
        ({"suspend": True, "shutdownAfterJobFinishes": True}, [HEAD, SUBMITTER]),
        ({"submitterPodTemplate": template(cpu=2)}, [HEAD, ("submitter", 1, 2000, 0)]),
        ({"submitterPodTemplate": template()}, [HEAD, ("submitter", 1, 0, 0)]),
        ({"submissionMode": "SidecarMode"}, [("head", 1, 1500, 1224)]),
        ({"submissionMode": "HTTPMode", "submitterPodTemplate": template(cpu=2)}, [HEAD]),
        ({"submissionMode": "InteractiveMode"}, [HEAD]),
        ({"clusterSelector": {}}, [HEAD, SUBMITTER]),
        ({"clusterSelector": SELECTOR}, [SUBMITTER]),
        ({"clusterSelector": SELECTOR, "submissionMode": "HTTPMode"}, []),
    ],
)
def test_a_job_has_the_submitter_of_its_mode(fields, expected):
    assert pods(job(**fields)) == expected


def test_a_job_keeps_its_time_limit_and_leaves_retries_to_the_operator():
    workload = workload_of(job(activeDeadlineSeconds=90, backoffLimit=2) | {"metadata": {"name": "train"}})
    assert (workload.kind, workload.name, workload.max_runtime, workload.retry) == (
        "RayJob",
        "train",
        90,
        None,
    )


GROUP = "spec.workerGroupSpecs[0]"
FLYTE = "custom.rayCluster"
BAD_AUTOSCALER = {"resources": {"requests": {"cpu": "lots"}}}


@pytest.mark.parametrize(
    ("obj", "field", "cause"),
    [
        (cluster(headGroupSpec=None), "spec.headGroupSpec", "missing"),
        (cluster(workerGroupSpecs=group()), "spec.workerGroupSpecs", "a list"),
        (cluster(enableInTreeAutoscaling="true"), "spec.enableInTreeAutoscaling", "true or false"),
        (cluster(group(replicas="2")), f"{GROUP}.replicas", "whole number"),
        (cluster(group(replicas=-1)), f"{GROUP}.replicas", "too low"),
        (cluster(group(replica=2)), f"{GROUP}.replica", "Did you mean"),
        (cluster(group(numOfHosts=0)), f"{GROUP}.numOfHosts", "too low"),
        (cluster(group(minReplicas=3, maxReplicas=2)), f"{GROUP}.minReplicas", "above maxReplicas"),
        (cluster(group(template=None)), f"{GROUP}.template", "missing"),
        (cluster(group(template=template() | {"replicas": 2})), f"{GROUP}.template.replicas", "Move it"),
        (cluster(group(suspend=True), enableInTreeAutoscaling=True), f"{GROUP}.suspend", "autoscaling"),
        (cluster(headGroupSpec={"workerGroupSpecs": []}), "spec.headGroupSpec.workerGroupSpecs", "Move it"),
        (
            cluster(enableInTreeAutoscaling=True, autoscalerOptions=BAD_AUTOSCALER),
            "spec.autoscalerOptions.resources.requests.cpu",
            "not a quantity",
        ),
        (job(rayClusterSpec=None), "spec.rayClusterSpec", "clusterSelector"),
        (job(workerGroupSpecs=[group()]), "spec.workerGroupSpecs", "under rayClusterSpec"),
        (
            job(rayClusterSpec=spec(submissionMode="HTTPMode")),
            "spec.rayClusterSpec.submissionMode",
            "Move it",
        ),
        (job(submissionMode="Sidecar"), "spec.submissionMode", "SidecarMode"),
        (job(clusterSelector="running"), "spec.clusterSelector", "a mapping"),
        (job(activeDeadlineSeconds=0), "spec.activeDeadlineSeconds", "too low"),
        (job(submissionMode="SidecarMode", clusterSelector=SELECTOR), "spec.clusterSelector", "SidecarMode"),
        (
            job(submissionMode="SidecarMode", submitterPodTemplate={}),
            "spec.submitterPodTemplate",
            "SidecarMode",
        ),
        (task() | {"custom": {}}, FLYTE, "missing"),
        (task({"replicas": 1.5}), f"{FLYTE}.workerGroupSpec[0].replicas", "whole number"),
        (
            task(overlay(container("ray-worker", cpu="lots"), container("dropped"))),
            f"{FLYTE}.workerGroupSpec[0].k8sPod.podSpec.containers[0].resources.requests.cpu",
            "not a quantity",
        ),
        (
            task(enableAutoscaling=True, autoscalerOptions={"resources": {"limits": entries(CPU="lots")}}),
            f"{FLYTE}.autoscalerOptions.resources.limits[0].value",
            "not a quantity",
        ),
    ],
)
def test_a_fault_is_refused_with_its_file_line_and_field(tmp_path, obj, field, cause):
    path = tmp_path / "ray.json"
    path.write_text(json.dumps(obj, indent=1))
    with pytest.raises(InvalidInput, match=rf"ray\.json:\d+.* {re.escape(field)}: .*{cause}"):
        workloads_in(path)


def test_an_error_points_at_the_line_of_the_field(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("apiVersion: ray.io/v1\nkind: RayJob\nspec:\n  entrypoint: x\n  submissionMode: Batch\n")
    with pytest.raises(InvalidInput, match=r"job\.yaml:5:"):
        workloads_in(path)


def test_flyte_groups_inherit_the_task_and_are_not_clamped():
    obj = task(
        {"groupName": "a", "replicas": 3.0, "maxReplicas": 1.0}, {"groupName": "b", "minReplicas": 2.0}
    )
    assert pods(obj) == [("head", 1, 2000, 4096), ("a", 3, 2000, 4096), ("b", 0, 2000, 4096), SUBMITTER]


@pytest.mark.parametrize(
    ("workers", "cpu", "memory"),
    [
        (overlay(container("ray-worker", cpu=8)), 8000, 4096),
        (overlay(container("ray-worker", cpu="10m", memory="10Mi")), 200, 256),
        (overlay(container("ray-worker", cpu=8), container("extra", cpu=1)), 8000, 4096),
        (overlay(container("primary", cpu=8), primaryContainerName="primary"), 2000, 4096),
    ],
)
def test_a_flyte_group_overrides_the_container_named_ray_worker_key_by_key(workers, cpu, memory):
    assert pods(task(workers))[1] == ("w", 1, cpu, memory)


def test_a_flyte_group_may_resize_a_sidecar_of_the_task():
    obj = task(overlay(container("logs", cpu=3), container("main", cpu=64)))
    own = {"containers": [container("logs", cpu=1), container("main", cpu=2, memory="1Gi")]}
    del obj["container"]
    obj["k8sPod"] = {"podSpec": own, "primaryContainerName": "main"}
    assert pods(obj)[:2] == [("head", 1, 3000, 1024), ("w", 1, 5000, 1024)]


def test_flyte_groups_may_name_their_own_gpu_models():
    def on(device):
        return {"extendedResources": {"gpuAccelerator": {"device": device}}}

    gpus = overlay(container("ray-worker", **{"nvidia.com/gpu": "2"}))
    demand = demand_of(task(gpus, gpus | on("nvidia-l4")) | on("nvidia-tesla-h100"))
    assert [p.resources.gpu_models for p in demand.pod_sets] == [(), ("H100",), ("L4",), ()]


@pytest.mark.parametrize(
    ("options", "cpu", "memory"),
    [
        (None, 2500, 4608),
        ({"resources": {"requests": entries(CPU="1"), "limits": [{"name": 3, "value": "1Gi"}]}}, 3000, 5120),
        ({"idleTimeoutSeconds": 60.0}, 2000, 4096),
    ],
)
def test_flyte_autoscaler_options_replace_the_default_resources(options, cpu, memory):
    assert pods(task(enableAutoscaling=True, autoscalerOptions=options))[0] == ("head", 1, cpu, memory)


@pytest.mark.parametrize(("policy", "clusters"), [({"maxReplicas": 1}, 1), ({"minReplicas": 2}, 2)])
def test_a_reusable_flyte_task_asks_for_its_pool_and_no_submitter(policy, clusters):
    obj = task({"groupName": "w", "replicas": 3.0}) | {"reusePolicy": policy}
    assert pods(obj) == [("head", clusters, 2000, 4096), ("w", 3 * clusters, 2000, 4096)]


def test_a_reusable_flyte_task_has_an_environment_of_whole_clusters():
    plain = task({"groupName": "w", "replicas": 3.0}) | {"id": {"name": "tune.search", "version": "v2"}}
    policy = {"minReplicas": 2, "maxReplicas": 4, "concurrency": 5, "idleTtl": "600s"}
    pool = workload_of(plain | {"reusePolicy": policy}).environment
    assert (pool.name, pool.version) == ("tune", "v2")
    assert (pool.replicas, pool.concurrency, pool.idle_ttl) == ((2, 4), 5, 600)
    assert [(each.name, each.count) for each in pool.demand.pod_sets] == [("head", 1), ("w", 3)]
    assert workload_of(plain).environment is None


def test_a_flyte_task_keeps_its_limits():
    workload = workload_of(task() | {"metadata": {"timeout": "60s", "retries": {"retries": 2}}})
    assert (workload.max_runtime, workload.retry.count) == (60, 2)


def test_the_python_spec_asks_for_what_the_manifest_does():
    ray = Ray({"cpu": 1, "memory": "1Gi"}, PodSet(3, {"cpu": 2}, name="w"), autoscaling=True, submitter=True)
    same = spec(group(replicas=3, template=template(cpu=2)), enableInTreeAutoscaling=True)
    assert pods(ray) == [("head", 1, 1500, 1536), ("w", 3, 2000, 256), SUBMITTER]
    assert demand_of(ray) == demand_of(job(rayClusterSpec=same))


def test_the_python_spec_keeps_models_custom_resources_and_selectors():
    each = Resources(cpu=8, memory="1Gi", gpu="H100|H200:8", custom={"licenses": 1})
    workers = PodSet(2, each, name="gpu", selector={"zone": "a"})
    assert demand_of(Ray(Resources(cpu=1), [workers])).pod_sets[1:] == (workers,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"head": 4}, "head"),
        ({"head": {"memory": "lots"}}, "head"),
        ({"workers": 4}, "workers must be a PodSet"),
        ({"workers": [Resources(cpu=1)]}, "workers must be a PodSet"),
        ({"autoscaling": "no"}, "autoscaling must be True or False"),
    ],
)
def test_the_python_spec_refuses_wrong_types(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        Ray(**{"head": {"cpu": 1}, **arguments})
