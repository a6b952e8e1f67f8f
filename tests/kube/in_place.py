"""Namespaces whose objects are admitted in place, and what tests ask of those objects."""

from contextlib import suppress

import httpx

from kube.cluster import open_site, pod_spec
from kube.control_plane import manifest
from service.rig import until
from vecsched.worker.admission_protocol import action_id

TEAMS = ("vision", "speech", "search")
# A namespace under the shipped policies. The others are not, so that tests can do what those forbid.
GUARDED = "guarded"
WORKER = {"kind": "ServiceAccount", "name": "vecsched-worker", "namespace": "vecsched"}
QUEUE, GATE = "vecsched/queue", {"name": "vecsched/admission"}


def prepare(plane, namespaces):
    """Do what the first lines of deploy/admission.yaml say."""
    for thing in manifest("admission.yaml"):
        plane.apply(thing)
    for name in namespaces:
        labels = {"vecsched/admission": "enforce"} if name == GUARDED else {}
        plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "vecsched-admission"}
        binding = {
            "metadata": {"name": role["name"], "namespace": name},
            "roleRef": role,
            "subjects": [WORKER],
        }
        plane.apply({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", **binding})
    for name in namespaces:
        until(lambda name=name: plane.get(f"/api/v1/namespaces/{name}/serviceaccounts/default"), "an account")


def sweep(plane, namespaces, collections=()):
    """Delete the work in some namespaces."""

    def is_empty():
        roots = (*collections, ("/apis/batch/v1", "jobs"), ("/api/v1", "pods"), ("/api/v1", "events"))
        paths = [f"{root}/namespaces/{name}/{plural}" for root, plural in roots for name in namespaces]
        with suppress(httpx.TransportError):
            return sum(map(plane._sweep, paths)) == 0

    until(is_empty, "empty namespaces")


def admitting(namespaces=TEAMS):
    return [word for name in namespaces for word in ("--admit-namespace", name)]


def open_queues(site, plane, *queues, options=(), namespaces=TEAMS[:1], clusters=(), **more):
    queues = [{"admit_from": list(TEAMS), **each} for each in queues or [{"name": "q"}]]
    fleet = {"queues": queues, "clusters": list(clusters)}
    return open_site(site, plane, *admitting(namespaces), *options, fleet=fleet, **more)


def jobs(namespace="vision"):
    return f"/apis/batch/v1/namespaces/{namespace}/jobs"


def pods(namespace="vision"):
    return f"/api/v1/namespaces/{namespace}/pods"


def job(name, queue="q", gpus=8, labels=(), **spec):
    template = {"spec": pod_spec(gpus, restartPolicy="Never")}
    metadata = {"name": name, "labels": {QUEUE: queue, **dict(labels)}}
    spec = {"suspend": True, "template": template, **spec}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def pod(name, queue="q", gpus=8, labels=(), **spec):
    metadata = {"name": name, "labels": {QUEUE: queue, **dict(labels)}}
    spec = pod_spec(gpus, **{"restartPolicy": "Never", "schedulingGates": [GATE], **spec})
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def action_of(obj, round=1):
    metadata = obj["metadata"]
    return action_id(metadata["namespace"], metadata["name"], metadata["uid"], round)


def status(client, obj, state=None, attempt=None, round=1):
    """Return the status of an object's action, once that exists and is as given."""
    id = action_of(obj, round)

    def found():
        for each in client.items("actions", prefix=id):
            if each["id"] == id and state in (None, each["state"]) and attempt in (None, each["attempt"]):
                return each

    return until(found, f"{id} to be {state}")


def running(plane, obj, count=1):
    """Return the running pods of an object, once it has that many."""
    selector = f"vecsched/admitted={obj['metadata']['uid']}"

    def found():
        listed = plane.items(pods(obj["metadata"]["namespace"]), labelSelector=selector)
        up = [
            p
            for p in listed
            if p["status"]["phase"] == "Running" and "deletionTimestamp" not in p["metadata"]
        ]
        return len(up) == count and (up or True)

    return until(found, f"{count} running pods of {obj['metadata']['name']}")


def events(plane, obj):
    path = f"/api/v1/namespaces/{obj['metadata']['namespace']}/events"
    return plane.items(path, fieldSelector=f"involvedObject.uid={obj['metadata']['uid']},source=vecsched")


def told(plane, obj, reason, words=""):
    """Return the message of an object's Event with this reason, once there is one."""

    def found():
        messages = (each["message"] for each in events(plane, obj) if each["reason"] == reason)
        return next((message for message in messages if words in message), None)

    return until(found, f"the Event {reason}: {words}")
