"""How pods and jobs are pointed at the cluster of a warm environment."""

import pytest

from vecsched.worker.kubernetes.environments import environment_kinds
from vecsched.worker.kubernetes.kinds import Kinds
from vecsched_dask._adapter import DaskCluster
from vecsched_ray._adapter import RayCluster

INHERITED = {"imagePullSecrets": [{"name": "registry"}], "tolerations": [{"key": "ml", "operator": "Exists"}]}


def ray_cluster(ports=(), parameters=None, **spec):
    pod = {"containers": [{"image": "ray", "ports": list(ports)}], **INHERITED}
    head = {"template": {"spec": pod}, "rayStartParams": parameters}
    return {"metadata": {"name": "c"}, "spec": {"headGroupSpec": head, **spec}}


def connected(adapter, cluster, **container):
    pod = {"containers": [container]}
    adapter.connect(cluster, pod)
    assert pod.items() >= INHERITED.items()
    names = [each["name"] for each in container["env"]]
    assert len(names) == len(set(names))
    return container["image"], {
        each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]
    }


def test_the_adapters_decide_which_environments_a_worker_offers():
    assert set(environment_kinds(Kinds())) == {
        "environment:ray.io/RayCluster",
        "environment:ray.io/RayCluster+batch/Job",
        "environment:ray.io/RayCluster+ray.io/RayJob",
        "environment:kubernetes.dask.org/DaskCluster",
        "environment:kubernetes.dask.org/DaskCluster+batch/Job",
    }


@pytest.mark.parametrize(
    ("cluster", "client", "dashboard"),
    [
        (ray_cluster(), 10001, 8265),
        (ray_cluster([{"name": "client", "containerPort": 7}, {"containerPort": 8}]), 7, 8265),
        (ray_cluster(parameters={"dashboard-port": "9"}), 10001, 9),
    ],
)
def test_a_pod_gets_the_addresses_of_rays_head(cluster, client, dashboard):
    assert connected(RayCluster(), cluster, image="") == (
        "ray",
        {
            "RAY_ADDRESS": f"ray://c-head-svc:{client}",
            "RAY_API_SERVER_ADDRESS": f"http://c-head-svc:{dashboard}",
        },
    )


@pytest.mark.parametrize(("options", "secret"), [({}, "c"), ({"secretName": "own"}, "own")])
def test_a_pod_gets_rays_token_and_keeps_what_it_has(options, secret):
    cluster = ray_cluster(authOptions={"mode": "token", **options})
    image, variables = connected(
        RayCluster(), cluster, image="own", env=[{"name": "RAY_ADDRESS", "value": "x"}]
    )
    assert (image, variables["RAY_ADDRESS"], variables["RAY_AUTH_MODE"]) == ("own", "x", "token")
    assert variables["RAY_AUTH_TOKEN"] == {"secretKeyRef": {"name": secret, "key": "auth_token"}}


def test_a_ray_job_that_names_another_cluster_is_pointed_at_the_replica():
    job = {"spec": {"submissionMode": "HTTPMode", "clusterSelector": {"ray.io/cluster": "other"}}}
    RayCluster().attach(ray_cluster(), job)
    assert job["spec"] == {"submissionMode": "HTTPMode", "clusterSelector": {"ray.io/cluster": "c"}}


def test_a_pod_gets_the_address_of_dasks_scheduler_and_its_workers_image():
    service = {"ports": [{"name": "http-dashboard", "port": 8787}, {"name": "tcp-comm", "port": 9}]}
    worker = {"spec": {"containers": [{"image": "dask"}], **INHERITED}}
    cluster = {"metadata": {"name": "c"}, "spec": {"scheduler": {"service": service}, "worker": worker}}
    assert connected(DaskCluster(), cluster) == ("dask", {"DASK_SCHEDULER_ADDRESS": "tcp://c-scheduler:9"})
