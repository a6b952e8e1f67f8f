"""An image and a command as a Job, with the Service of a gang and the template of a claim for GPUs."""

from typing import Any, Final

from vecsched.demand._devices import DEVICE_RESOURCES, MIG_PREFIX, mig_profile
from vecsched.demand._node_labels import node_model
from vecsched.demand._requests import GPU
from vecsched.model import InvalidInput, Resources
from vecsched.model.accelerators import DEFAULT_FAMILY, family_of
from vecsched.worker.kubernetes.api import SERVICES, Object, Resource
from vecsched.worker.kubernetes.dra import CLAIM_TEMPLATES, DEVICE_CLASSES, DraDevices
from vecsched.worker.protocol import AssignedPodSet, ClusterAssignment

INDEX: Final = "batch.kubernetes.io/job-completion-index"
_PORT: Final = 29500


def is_gang(assignment: ClusterAssignment) -> bool:
    return assignment["workload"] is None and assignment["pod_count"] > 1


def job_for(assignment: ClusterAssignment, name: str, device: str | None = None) -> Object:
    """`device` is the resource name or device class of the GPUs on the nodes, if there are such nodes yet."""
    if assignment["image"] is None:
        raise InvalidInput(
            "Kubernetes runs containers, and this command has no image. "
            "Give --image, or use a cluster of process workers."
        )
    if len(assignment["pod_sets"]) > 1:
        raise InvalidInput("a Job's pods are all alike, and this has several pod sets. Submit a manifest.")
    pods, count = assignment["pod_sets"][0], assignment["pod_count"]
    each = Resources(**pods["resources"])
    container: Object = {
        "name": "main",
        "image": assignment["image"],
        "env": _environment(assignment, name, each.gpus or 0),
        "resources": _resources(each, device or _usual_device(pods)),
    }
    if assignment["command"]:
        container["command"] = [_literal(word) for word in assignment["command"]]
    if assignment["cwd"]:
        container["workingDir"] = assignment["cwd"]
    pod = {"containers": [container], "nodeSelector": pods["selector"], "automountServiceAccountToken": False}
    # The runtime's own 64 MiB are too few for NCCL and data loaders. Without a size, the kubelet takes the
    # pod's memory limit, or else the node's memory.
    size = {"sizeLimit": str(assignment["shm_bytes"])} if assignment.get("shm_bytes") else {}
    container["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
    pod["volumes"] = [{"name": "shm", "emptyDir": {"medium": "Memory", **size}}]
    if each.gpus and device in DEVICE_CLASSES:
        container["resources"]["claims"] = [{"name": "gpus"}]
        pod["resourceClaims"] = [{"name": "gpus", "resourceClaimTemplateName": name}]
    spec: Object = {"template": {"spec": pod}}
    if is_gang(assignment):
        pod["subdomain"] = name
        spec |= {"completionMode": "Indexed", "parallelism": count, "completions": count}
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}


def dependents_of(
    job: Object, assignment: ClusterAssignment, dra: DraDevices
) -> list[tuple[Resource, Object]]:
    """Return what a command's Job needs beside it. The Job owns these, so they are deleted with it."""
    if assignment["workload"] is not None:
        return []
    name, uid, labels = (job["metadata"][key] for key in ("name", "uid", "labels"))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}
    specs: list[tuple[Resource, Object]] = []
    if job["spec"]["template"]["spec"].get("resourceClaims"):
        pods = assignment["pod_sets"][0]
        request = dra.request(pods["model"] or DEFAULT_FAMILY, Resources(**pods["resources"]).gpus or 0)
        specs.append((CLAIM_TEMPLATES, {"spec": {"devices": {"requests": [request]}}}))
    if is_gang(assignment):
        selector = {"batch.kubernetes.io/job-name": name}
        specs.append(
            (SERVICES, {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector})
        )
    metadata = {"name": name, "labels": labels, "ownerReferences": [owner]}
    return [(kind, {"metadata": metadata, "spec": spec}) for kind, spec in specs]


def _literal(text: str) -> str:
    """Kubernetes would expand $(NAME), and turn $$ into $."""
    return text.replace("$", "$$")


def _usual_device(pods: AssignedPodSet) -> str:
    """Return the resource name that nodes which do not exist yet will have, to judge by their labels."""
    model = pods["model"] or DEFAULT_FAMILY
    # Where a label names the profile, as under the MIG strategy `single` and on GKE, slices are plain GPUs.
    if (profile := mig_profile(model)) and not any(
        mig_profile(node_model(GPU, labels)) for labels in pods["model_selectors"]
    ):
        return MIG_PREFIX + profile
    return next(name for name, family in DEVICE_RESOURCES.items() if family == family_of(model))


def _resources(each: Resources, device: str) -> Object:
    limits = {"memory": each.memory_bytes, "ephemeral-storage": each.disk_bytes, **each.custom}
    if each.gpus and device not in DEVICE_CLASSES:
        limits[device] = each.gpus
    amounts = {name: str(amount) for name, amount in limits.items() if amount}
    return {
        "limits": amounts,
        "requests": {"cpu": f"{each.cpu_milli}m", **amounts} if each.cpu_milli else amounts,
    }


def _environment(assignment: ClusterAssignment, name: str, gpus: int) -> list[Object]:
    """The variables of the process executor, but for CUDA_VISIBLE_DEVICES."""
    count = assignment["pod_count"]
    rank: Any = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX}']"}} if is_gang(assignment) else 0
    values = {
        "VECSCHED_POD": rank,
        "VECSCHED_PODS": count,
        "VECSCHED_POD_SET": assignment["pod_sets"][0]["name"] or "",
        "PET_NPROC_PER_NODE": gpus or 1,
    }
    values |= {"VECSCHED_ACTION": assignment["action"], "VECSCHED_ATTEMPT": assignment["attempt"]}
    if is_gang(assignment):
        gang = {"MASTER_ADDR": f"{name}-0.{name}", "MASTER_PORT": _PORT, "NNODES": count, "NODE_RANK": rank}
        values |= gang | {f"PET_{key}": value for key, value in gang.items()}
        values |= {"WORLD_SIZE": count, "RANK": rank, "LOCAL_RANK": 0}
    return [
        {"name": key, "valueFrom": value}
        if isinstance(value, dict)
        else {"name": key, "value": _literal(str(value))}
        for key, value in (values | assignment["env"]).items()
    ]
