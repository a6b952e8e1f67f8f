"""The service's side of environments whose replicas are manifests. `tests/kube` has the worker's."""

import json

import pytest

from service.commands import refused
from service.rig import reaches, until
from service.test_routing import JOB, POD, RAY, ClusterWorker

pytestmark = pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)
RAY_JOB = {"apiVersion": "ray.io/v1", "kind": "RayJob", "spec": {"entrypoint": "python x.py"}}
KINDS = ["environment:ray.io/RayCluster", "environment:ray.io/RayCluster+ray.io/RayJob"]


def ray_job(**spec):
    return {**RAY_JOB, "spec": RAY_JOB["spec"] | spec}


def job(parallelism=1, **limits):
    pod = {"containers": [{"name": "c", "resources": {"limits": limits}}]}
    return {**JOB, "spec": {"parallelism": parallelism, "template": {"spec": pod}}}


def no_worker(client, id):
    wait = until(lambda: (found := client.status(id)["wait"]) and found["reason"] == "no_worker" and found)
    return wait["message"]


@pytest.mark.parametrize(
    ("environment", "workload", "cause"),
    [
        (
            "ray",
            ray_job(rayClusterSpec=RAY["spec"]),
            "rayClusterSpec: a RayJob in a warm environment runs on",
        ),
        ("ray", ray_job(submissionMode="SidecarMode"), "Use K8sJobMode or HTTPMode."),
        ("ray", job(2), "may have only one pod"),
        ("ray", job(cpu="1001m"), "may have only one pod"),
        ("ray", job(memory="3Gi"), "may have only one pod"),
        ("ray", job(**{"nvidia.com/gpu": 1}), "may have only one pod"),
        ("ray", job(**{"example.com/fpga": 1}), "may have only one pod"),
        ("plain", RAY_JOB, 'environment "plain" was not created from a manifest'),
    ],
)
def test_a_manifest_that_cannot_use_the_replica_is_refused(running, tmp_path, environment, workload, cause):
    client = running.client()
    if not list(client.items("environments")):
        client.create_environment("ray", workload=RAY), client.create_environment("plain")
    (path := tmp_path / "work.json").write_text(json.dumps(workload))
    code, message = refused(running, "submit", "--environment", environment, "-f", path)
    assert code == 1 and cause in message, message
    assert list(client.items("actions")) == []


@pytest.mark.parametrize("says", [{}, {"executor": "from-a-plugin"}, {"kinds": ["ray.io/RayCluster"]}])
def test_only_a_worker_that_names_the_kind_gets_a_replica(site, says):
    site.server()
    client, worker = site.client(), ClusterWorker(site, **says)
    client.create_environment("ray", workload=RAY)
    id = client.submit(environment="ray", command=["true"])
    assert 'a warm environment of the kind "ray.io/RayCluster"' in no_worker(client, id)
    assert worker.assignments() == []


def test_a_replica_that_is_ending_takes_no_more_actions(site):
    site.server()
    client, worker = site.client(), ClusterWorker(site, kinds=KINDS)
    client.create_environment("ray", workload=RAY, concurrency=3)
    other = client.submit(environment="ray", workload={**JOB, "spec": {"template": {"spec": POD}}})
    assert 'the kind "batch/Job" in a warm environment' in no_worker(client, other)
    # In this mode KubeRay itself submits the job, so the action has no pod.
    client.submit("a", environment="ray", workload=ray_job(submissionMode="HTTPMode"))
    reaches(client, "a", "assigned")
    replica, action = sorted(worker.assignments(), key=lambda each: "in_replica" in each)
    assert (replica["replica"], replica["workload"]) == ({"environment": "ray", "number": 0}, RAY)
    assert (action["in_replica"], action["pod_count"], action["nodes"]) == (replica["key"], 0, [])
    assert client.status(other)["attempts"] == []

    worker.report(replica, event="ending", outcome="failed", reason="the head died")
    worker.report(action, event="lost")
    reaches(client, "a", "assigned", 2)
    (again,) = (each for each in worker.assignments() if "in_replica" in each)
    assert again["in_replica"] != replica["key"]
    assert client.get("clusters", "west")["used"]["cpu_milli"] == 2000
