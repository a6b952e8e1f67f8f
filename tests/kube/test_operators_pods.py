"""What operators do to a running attempt: replace, add and remove pods, warn, and clean up.

No operator runs here. The tests create the pods as KubeRay would, from the templates of the RayJob.
"""

import pytest

from kube.cluster import (
    NAMESPACE,
    PODS,
    ended_attempt,
    manifest,
    open_site,
    pod_spec,
    pods_of,
    says,
    submit,
)
from kube.control_plane import DEFINITIONS
from service.rig import output, reaches, until

RAY_JOBS = f"/apis/ray.io/v1/namespaces/{NAMESPACE}/rayjobs"
TRACKED = {"clusters": [{"name": "east", "placement": "nodes"}]}


@pytest.fixture
def ray(plane):
    if is_new := not plane.get(f"{DEFINITIONS}/rayjobs.ray.io"):
        plane.define("ray.io/v1", "RayJob", NAMESPACE)
    yield
    if is_new:
        plane.delete(f"{DEFINITIONS}/rayjobs.ray.io")
        until(lambda: not plane.get(f"{DEFINITIONS}/rayjobs.ray.io"))


class KubeRay:
    """Submits a RayJob, and makes its pods when told to."""

    def __init__(self, client, plane, workers=1, gpus=8, **more):
        group = {"groupName": "w", "replicas": workers, "template": {"spec": pod_spec(gpus)}}
        cluster = {"headGroupSpec": {"template": {"spec": pod_spec(0)}}, "workerGroupSpecs": [group]}
        client.submit(
            "ray", workload=manifest("RayJob", {"entrypoint": "x", "rayClusterSpec": cluster, **more})
        )
        (self.job,), self.plane = until(lambda: plane.items(RAY_JOBS)), plane
        self.name, spec = self.job["metadata"]["name"], self.job["spec"]
        self.templates = {
            "head": spec["rayClusterSpec"]["headGroupSpec"]["template"],
            "worker": spec["rayClusterSpec"]["workerGroupSpecs"][0]["template"],
            "submitter": spec.get("submitterPodTemplate"),
        }

    def add(self, role, number=0, labels=(), **spec):
        template = self.templates[role]
        metadata = {**template["metadata"], "name": f"{role}-{number}"}
        metadata["labels"] = metadata["labels"] | dict(labels)
        return self.plane.post(PODS, {"metadata": metadata, "spec": template["spec"] | spec})

    def start(self, client):
        for role in self.templates:
            self.add(role)
        reaches(client, "ray", "running")


def running(plane, name):
    return until(lambda: (pod := plane.get(f"{PODS}/{name}"))["status"]["phase"] == "Running" and pod, name)


def remove(plane, name):
    plane.delete(f"{PODS}/{name}")
    until(lambda: not plane.get(f"{PODS}/{name}"))


def warn(plane, subject, reason, message):
    where = {key: subject["metadata"][key] for key in ("name", "namespace", "uid")}
    event = {"metadata": {"generateName": "e"}, "type": "Warning", "reason": reason, "message": message}
    about = {"kind": subject.get("kind", "Pod"), **where}
    plane.post(f"/api/v1/namespaces/{NAMESPACE}/events", {**event, "involvedObject": about})


def charged_gpus(client):
    return client.get("clusters", "east")["used"]["gpus"]


def test_a_replacement_that_stays_pending_does_not_end_the_job(site, plane, ray):
    client = open_site(site, plane, "--start-timeout", "4s")
    operator = KubeRay(client, plane, gpus=4)
    operator.start(client)
    remove(plane, "worker-0")
    operator.add("worker", 1, nodeSelector={"no": "where"})
    says(client, "ray", "pod worker-1 is not scheduled")
    # This one began to wait later, so its end shows that the limit has passed for the replacement too.
    client.submit("clock", workload=manifest("Pod", pod_spec(0, schedulingGates=[{"name": "never"}])))
    assert ended_attempt(client, "clock")["outcome"] == "lost"
    assert (client.status("ray")["state"], client.status("ray")["attempt"]) == ("running", 1)
    assert "deletionTimestamp" not in plane.get(f"{RAY_JOBS}/{operator.name}")["metadata"]


def test_a_replacement_avoids_a_cordoned_node_and_the_cleanup_pod_finishes(site, plane, ray):
    client = open_site(site, plane, nodes=2, fleet=TRACKED)
    operator = KubeRay(client, plane)
    operator.start(client)
    first = running(plane, "worker-0")["spec"]["nodeName"]
    plane.patch(f"/api/v1/nodes/{first}", {"spec": {"unschedulable": True}})
    until(lambda: client.get("clusters", "east")["out_of_service"])
    remove(plane, "worker-0")
    operator.add("worker", 1)
    assert running(plane, "worker-1")["spec"]["nodeName"] != first

    plane.kubelet.holds_deletions = True
    client.cancel("ray")
    until(lambda: not plane.items(RAY_JOBS))
    assert operator.add("head", 1, labels={"ray.io/node-type": "redis-cleanup"})["spec"]["schedulingGates"]
    running(plane, "head-1")
    plane.kubelet.holds_deletions = False
    reaches(client, "ray", "cancelled")
    assert [
        (each["metadata"]["name"], each["metadata"].get("deletionTimestamp")) for each in plane.items(PODS)
    ] == [("head-1", None)]


def test_warnings_explain_a_start_that_does_not_come(site, plane, ray):
    client = open_site(site, plane, "--start-timeout", "6s")
    plane.kubelet.behave = lambda pod: "ignore"
    operator = KubeRay(client, plane, gpus=1)
    for reason in ("FailedCreatePod", "FailedToCreateHeadPod"):
        warn(plane, operator.job, reason, f"{reason} exceeded quota")
        says(client, "ray", f"{reason} exceeded quota")
    warn(plane, operator.job, "FailedToCreateWorkerPod", "it violates PodSecurity")
    for id, message in (("slow", "rpc error"), ("typo", 'configmap "conf" not found')):
        submit(client, id, gpu=1)
        warn(plane, pods_of(plane, id, phase=None)[0], "FailedMount", message)
        assert says(client, id, f"waits: FailedMount: {message}")["state"] == "assigned"
    assert [ended_attempt(client, id)["outcome"] for id in ("ray", "slow", "typo")] == [
        "failed",
        "lost",
        "failed",
    ]


def test_the_submitter_is_read_behind_many_workers(site, plane, ray):
    client = open_site(site, plane)
    operator = KubeRay(client, plane, workers=70, gpus=0)
    operator.add("submitter")
    plane.kubelet.write(running(plane, "submitter-0"), "the job's output\n")
    assert until(lambda: output(client, "ray")) == "the job's output\n"
