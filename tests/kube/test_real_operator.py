"""Each kind under its real operator, which `make test-operator` names. No container runs."""

import json

import pytest

from kube import definitions, in_place, operators
from kube.cluster import NAMESPACE, ended_attempt, is_clean, open_site, pods_of
from kube.control_plane import ControlPlane
from kube.in_place import QUEUE, job, jobs, open_queues, running, status, told
from kube.kubelet import FINAL, Kubelet
from kube.samples import API_VERSIONS, SUCCEEDED, queued_ray_job, sample
from service.rig import reaches, until

# The pods and the GPUs of each kind's sample.
SIZES = {
    "JobSet": (5, 5),
    "RayJob": (4, 2),
    "RayCluster": (3, 2),
    "MPIJob": (3, 2),
    "TrainJob": (2, 2),
    "PyTorchJob": (3, 3),
    "TFJob": (3, 3),
}
KINDS = [kind for kind in SIZES if definitions.files_of(API_VERSIONS[kind], kind)]
TEAM = "vision"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize(
        "clusters", [[], [{"name": "east", "placement": "nodes"}]], ids=["free", "pinned"]
    ),
]


@pytest.fixture
def plane(kubernetes_programs, tmp_path_factory):
    if not operators.COMMAND:
        pytest.skip("needs an operator: run `make test-operator`")
    with (
        ControlPlane(tmp_path_factory.mktemp("operator")) as plane,
        Kubelet(plane) as plane.kubelet,
        operators.running(plane),
    ):
        yield plane


def path_of(kind, namespace=NAMESPACE):
    return f"/apis/{API_VERSIONS[kind]}/namespaces/{namespace}/{kind.lower()}s"


@pytest.mark.parametrize("kind", KINDS)
def test_a_success_a_failure_and_a_cancel_run_from_submit_to_clean_up(plane, site, kind, clusters):
    client = open_site(site, plane, nodes=2, fleet={"clusters": clusters})
    (site.folder / "job.yaml").write_text(json.dumps(sample(kind)))
    ids, (count, gpus) = ("good", "bad", "unwanted"), SIZES[kind]
    for id in ids:
        done = site.run("submit", "--id", id, "-f", "job.yaml")
        assert done.returncode == 0, done.stderr
    pods = {id: pods_of(plane, id, count=count) for id in ids}
    for id in ids:
        reaches(client, id, "running", 1)
    found = client.get("clusters", "east")
    assert (found["used"]["gpus"], found["external"]["gpus"]) == (3 * gpus, 0)

    operators.end(plane, kind, pods["bad"], 3)
    client.cancel("unwanted")
    assert ended_attempt(client, "bad")["outcome"] == "failed"
    reaches(client, "unwanted", "cancelled", 1)
    assert client.status("good")["state"] == "running"
    if kind in SUCCEEDED:
        operators.end(plane, kind, pods["good"])
        assert ended_attempt(client, "good")["outcome"] == "succeeded"
        assert "the answer is 42" in site.run("logs", "good").stdout
    else:
        client.cancel("good")
        reaches(client, "good", "cancelled", 1)

    made = [*map(path_of, KINDS), *(f"/api/v1/namespaces/{NAMESPACE}/{x}" for x in ("services", "secrets"))]
    until(lambda: not any(map(plane.items, made)), "the operator's objects to go")
    until(lambda: is_clean(client, plane), "the room to be released")
    assert plane.kubelet.unschedulable == {}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "TFJob"])
def test_an_object_is_released_evicted_released_again_and_finished(plane, site, kind, clusters):
    in_place.prepare(plane, [TEAM])
    owner = {"name": "owner", "guaranteed": {"gpu": 8}, "preempt": True}
    client = open_queues(site, plane, {"name": "q"}, owner, clusters=clusters)
    manifest = sample(kind, **(queued_ray_job() if kind == "RayJob" else {}))
    manifest["metadata"]["labels"] = {QUEUE: "q", "vecsched/preemptible": "true"}
    path, (count, gpus) = path_of(kind, TEAM), SIZES[kind]

    def live_pods():
        return [pod for pod in plane.items(in_place.pods(TEAM)) if pod["status"]["phase"] not in FINAL]

    def released(attempt):
        status(client, obj, "running", attempt)
        pods = running(plane, obj, count)
        found = client.get("clusters", "east")
        assert (len(live_pods()), found["used"]["gpus"], found["external"]["gpus"]) == (count, gpus, 0)
        return pods

    obj = plane.post(path, manifest)
    released(attempt=1)

    claimant = plane.post(jobs(TEAM), job("claimant", "owner"))
    told(plane, obj, "Stopped", "needed for other work")
    (its_pod,) = running(plane, claimant)
    assert [pod["metadata"]["uid"] for pod in live_pods()] == [its_pod["metadata"]["uid"]]
    plane.kubelet.finish(its_pod)
    pods = released(attempt=2)

    if kind in SUCCEEDED:
        operators.end(plane, kind, pods)
    else:
        plane.delete(f"{path}/{obj['metadata']['name']}")
    status(client, obj, "succeeded" if kind in SUCCEEDED else "cancelled", attempt=2)
    until(lambda: not live_pods(), "the pods to end")
    until(lambda: client.get("clusters", "east")["used"]["gpus"] == 0, "the room to be released")
    assert len(list(client.items("actions"))) == 2
    assert plane.kubelet.unschedulable == {}
