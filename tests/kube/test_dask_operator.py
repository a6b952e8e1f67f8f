"""Dask's own operator, with the Deployments' real controllers. No container runs, so no scheduler does."""

import subprocess
from contextlib import contextmanager

import pytest

from kube import definitions
from kube.cluster import NAMESPACE, PODS, ended_attempt, is_clean, open_site, pods_of
from kube.control_plane import ControlPlane
from kube.kubelet import Kubelet
from kube.samples import sample
from service.rig import reaches, until

PYTHON = definitions.OPERATORS / "bin/python"
API_VERSION = "kubernetes.dask.org/v1"
KINDS = ("DaskJob", "DaskCluster", "DaskWorkerGroup", "DaskAutoscaler")
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments"
SERVICES = f"/api/v1/namespaces/{NAMESPACE}/services"


@contextmanager
def operator(plane):
    """With no liveness endpoint it listens nowhere, and it knows only this control plane."""
    command = [PYTHON, "-m", "kopf", "run", "--standalone", "--namespace", NAMESPACE]
    env = {"KUBECONFIG": str(plane.admin_kubeconfig), "HOME": str(plane.folder)}
    with open(plane.folder / "dask-operator.log", "wb") as log:
        arguments = [*command, "-m", "dask_kubernetes.operator.controller"]
        process = subprocess.Popen(arguments, env=env, cwd=plane.folder, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def plane(kubernetes_programs, tmp_path_factory):
    if not PYTHON.exists():
        pytest.skip("needs Dask's operator: run `make operators`")
    with ControlPlane(tmp_path_factory.mktemp("dask")) as plane, Kubelet(plane) as plane.kubelet:
        paths = [definitions.define(plane, API_VERSION, kind, NAMESPACE) for kind in KINDS]
        plane.made_by_operator = [*paths, DEPLOYMENTS, SERVICES]
        # The test starts a worker of its own.
        plane.delete("/apis/apps/v1/namespaces/vecsched/deployments/vecsched-worker")
        with operator(plane):
            plane.restart_controllers("deployment", "replicaset")
            yield plane


def by_component(pods):
    return {pod["metadata"]["labels"]["dask.org/component"]: pod for pod in pods}


def test_jobs_and_clusters_run_from_submit_to_clean_up(site, plane):
    client = open_site(site, plane)
    for id, kind in ("good", "DaskJob"), ("bad", "DaskJob"), ("cluster", "DaskCluster"):
        client.submit(id, workload=sample(kind))
    good, bad = (by_component(pods_of(plane, id, count=4)) for id in ("good", "bad"))
    cluster = by_component(pods_of(plane, "cluster", count=3))
    for id in ("good", "bad", "cluster"):
        reaches(client, id, "running", 1)
    found = client.get("clusters", "east")
    assert (found["used"]["gpus"], found["external"]["gpus"]) == (6, 0)

    # Three objects were submitted under one name, and each one's workers reach only its own scheduler.
    for pods in (good, bad, cluster):
        (address,) = pods["worker"]["spec"]["containers"][0]["args"]
        service = plane.get(f"{SERVICES}/{address.removeprefix('tcp://').removesuffix(':8786')}")
        selector = ",".join(f"{key}={value}" for key, value in service["spec"]["selector"].items())
        (selected,) = plane.items(PODS, labelSelector=selector)
        assert selected["metadata"]["uid"] == pods["scheduler"]["metadata"]["uid"]

    # Kubernetes replaces a worker, and the job goes on.
    plane.delete(f"{PODS}/{good['worker']['metadata']['name']}")
    until(lambda: plane.get(f"{PODS}/{good['worker']['metadata']['name']}") is None, "the worker to go")
    pods_of(plane, "good", count=4)

    name = cluster["scheduler"]["metadata"]["labels"]["dask.org/cluster-name"]
    client.submit("more", workload=sample("DaskWorkerGroup", cluster=name))
    reaches(client, "more", "running", 1)

    plane.kubelet.write(good["job-runner"], "the answer is 42")
    plane.kubelet.finish(good["job-runner"])
    plane.kubelet.finish(bad["job-runner"], 3)
    client.cancel("more")
    reaches(client, "good", "succeeded", 1)
    assert "the answer is 42" in site.run("logs", "good").stdout
    assert (ended_attempt(client, "bad")["outcome"], client.status("bad")["exit_code"]) == ("failed", 3)
    reaches(client, "more", "cancelled", 1)
    assert client.status("cluster")["state"] == "running"

    client.cancel("cluster")
    reaches(client, "cluster", "cancelled", 1)
    until(lambda: not any(map(plane.items, plane.made_by_operator)), "the operator's objects to go")
    until(lambda: is_clean(client, plane), "the room to be released")
