"""The role and the policies of admission in place, as a real API server applies them."""

import httpx
import pytest

from kube import definitions, in_place
from kube.cluster import start_worker
from kube.control_plane import manifest
from kube.in_place import GUARDED, QUEUE, job, jobs, open_queues, pod, pods, running, status
from kube.samples import sample
from kube.test_deploy import WORKER, allowed
from service.rig import PATIENCE, until

JOBS, PODS = jobs(GUARDED), pods(GUARDED)


@pytest.fixture(scope="module")
def guarded(shared_plane):
    shared_plane.reset()
    in_place.prepare(shared_plane, [GUARDED])
    for thing in manifest("admission-policies.yaml"):
        plural = f"{thing['kind'].lower()}s".replace("policys", "policies")
        shared_plane.post(f"/apis/{thing['apiVersion']}/{plural}?fieldValidation=Strict", thing)

    def is_refused(path, thing):
        return shared_plane.http.post(path, params={"dryRun": "All"}, json=thing).status_code == 422

    until(
        lambda: is_refused(JOBS, job("a", suspend=False)) and is_refused(PODS, pod("a", schedulingGates=[]))
    )


@pytest.fixture(autouse=True)
def swept(guarded, plane):
    yield
    in_place.sweep(plane, [GUARDED])


def refused(words, call, *arguments):
    with pytest.raises(httpx.HTTPStatusError, match=f"denied request: .*{words}"):
        call(*arguments)


def test_what_would_skip_the_queue_is_refused(plane):
    refused("Set spec.suspend to true", plane.post, JOBS, job("a", suspend=False))
    refused("spec.schedulingGates", plane.post, PODS, pod("a", schedulingGates=[]))
    plane.post(JOBS, job("a")), plane.post(PODS, pod("a"))
    refused("Set spec.suspend to true", plane.patch, f"{JOBS}/a", {"spec": {"suspend": False}})
    refused("only vecsched removes", plane.patch, f"{PODS}/a", {"spec": {"schedulingGates": []}})
    forged = {"metadata": {"annotations": {"vecsched/released": "mine"}}}
    refused("vecsched/released", plane.patch, f"{JOBS}/a", forged)
    refused("in place", plane.patch, f"{PODS}/a", forged)
    owner = {"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "b", "uid": "b", "controller": True}
    refused("part of another", plane.patch, f"{JOBS}/a", {"metadata": {"ownerReferences": [owner]}})

    plane.post(JOBS, {**job("plain", suspend=False), "metadata": {"name": "plain"}})
    refused("Set spec.suspend to true", plane.patch, f"{JOBS}/plain", {"metadata": {"labels": {QUEUE: "q"}}})
    by_pod = {**job("by-pod", suspend=False), "metadata": {"name": "by-pod"}}
    by_pod["spec"]["template"] = {"metadata": {"labels": {QUEUE: "q"}}, "spec": pod("a")["spec"]}
    assert QUEUE in plane.post(JOBS, by_pod)["metadata"]["labels"]
    # Other namespaces are not affected.
    plane.post(jobs("default"), job("a", suspend=False))


def test_a_kind_with_its_field_elsewhere_is_refused_too(plane):
    with definitions.defined(plane, "kubeflow.org/v1", "PyTorchJob", GUARDED) as path:
        mine = sample("PyTorchJob") | {"metadata": {"name": "a", "labels": {QUEUE: "q"}}}
        plane.post(path, mine)
        change = {"spec": {"runPolicy": None}}
        refused("Set spec.runPolicy.suspend to true", plane.patch, f"{path}/a", change)


def test_admitted_work_runs_under_the_policies_and_cannot_shed_its_labels(site, plane):
    client = open_queues(site, plane, {"name": "q", "admit_from": [GUARDED]}, namespaces=[GUARDED])
    mine = job("a", gpus=4, labels={"team": "ours"})
    mine["spec"]["template"]["metadata"] = {"labels": {QUEUE: "q"}}
    mine, alone = plane.post(JOBS, mine), plane.post(PODS, pod("alone", gpus=4))
    (its_pod,) = running(plane, mine)
    status(client, alone, "running")
    unlabelled = {"metadata": {"labels": {QUEUE: None, "vecsched/admitted": None}}}
    refused("must stay", plane.patch, f"{JOBS}/a", unlabelled)
    refused("in place", plane.patch, f"{PODS}/alone", unlabelled)
    refused("in place", plane.patch, f"{PODS}/{its_pod['metadata']['name']}", unlabelled)
    plane.patch(f"{JOBS}/a", {"metadata": {"labels": {"vecsched/priority": "3"}}})
    until(lambda: status(client, mine)["priority"] == 3)
    plane.kubelet.finish(its_pod)
    status(client, mine, "succeeded", attempt=1)


def test_the_role_cannot_create_delete_or_read_more_than_it_needs(plane):
    denied = [
        (verb, what, GUARDED)
        for what in ("jobs.batch", "pods", "rayjobs.ray.io", "jobsets.jobset.x-k8s.io")
        for verb in ("create", "delete", "update")
    ]
    denied += [("get", what, GUARDED) for what in ("secrets", "configmaps", "pods/log", "pods/exec")]
    denied += [("patch", "jobs.batch", "default"), ("create", "pods/eviction", "default")]
    assert allowed(plane, WORKER, [*denied, ("patch", "jobs.batch", GUARDED)]) == [
        ("patch", "jobs.batch", GUARDED)
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--admit-namespace", "default"], "Bind the role in deploy/admission.yaml there"),
        (["--admit-namespace", "Team A"], "is not a name"),
        (["--admit-namespace", GUARDED, "--queue-label", "a=b"], "is not a label's key"),
        (["--queue-label", "queue"], "Add --admit-namespace"),
    ],
)
def test_a_worker_that_cannot_admit_says_why(site, plane, options, words):
    site.server()
    worker = start_worker(site, plane, *options, ready=False)
    site.workers.remove(worker)
    assert worker.process.wait(PATIENCE) != 0
    assert words in worker.log.read_text() and "Traceback" not in worker.log.read_text()


def controller(kind, labels=(), pod_labels=(), gates=(), job_labels=(), suspend=False):
    spec = {**pod("a")["spec"], "schedulingGates": list(gates)}
    spec["restartPolicy"] = "Never" if kind == "CronJob" else "Always"
    template = {"metadata": {"labels": {"app": "a", **dict(pod_labels)}}, "spec": spec}
    if kind == "CronJob":
        made = {"metadata": {"labels": dict(job_labels)}, "spec": {"suspend": suspend, "template": template}}
        spec = {"schedule": "0 0 1 1 *", "jobTemplate": made}
    else:
        spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    return {"metadata": {"name": "a", "labels": dict(labels)}, "spec": spec}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "CronJob"])
def test_a_controller_is_refused_unless_what_it_makes_is_queued(plane, kind):
    group, words = ("batch", "jobTemplate.spec.suspend") if kind == "CronJob" else ("apps", "schedulingGates")
    path, label = f"/apis/{group}/v1/namespaces/{GUARDED}/{kind.lower()}s", {QUEUE: "q"}
    trial = f"{path}?dryRun=All"
    until(lambda: plane.http.post(trial, json=controller(kind, label)).is_error, "the policy")
    refused(words, plane.post, trial, controller(kind, label))
    refused(words, plane.post, trial, controller(kind, pod_labels=label))
    plane.post(trial, controller(kind, label, label, [in_place.GATE]))
    if kind == "CronJob":
        refused(words, plane.post, trial, controller(kind, job_labels=label))
        plane.post(trial, controller(kind, job_labels=label, suspend=True))
    plane.post(path, controller(kind))
    try:
        refused(words, plane.patch, f"{path}/a", {"metadata": {"labels": label}})
    finally:
        plane.delete(f"{path}/a")
