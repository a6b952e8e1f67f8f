"""An image and a command as a Job, and the Service by which a gang's pods find the first."""

from typing import Any, Final

from vecsched.demand._devices import DEVICE_RESOURCES, MIG_PREFIX
from vecsched.model import InvalidInput, Resources
from vecsched.model.accelerators import DEFAULT_FAMILY, family_of
from vecsched.worker.kubernetes.api import Object
from vecsched.worker.protocol import ClusterAssignment

INDEX: Final = "batch.kubernetes.io/job-completion-index"
_PORT: Final = 29500


def is_gang(assignment: ClusterAssignment) -> bool:
    return assignment["workload"] is None and assignment["pod_count"] > 1


def job_for(assignment: ClusterAssignment, name: str, device: str | None = None) -> Object:
    """`device` is the resource name of the GPUs, where it is not the usual one for their family."""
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
        "resources": _resources(each, pods["model"], device),
    }
    if assignment["command"]:
        container["command"] = [_literal(word) for word in assignment["command"]]
    if assignment["cwd"]:
        container["workingDir"] = assignment["cwd"]
    pod = {"containers": [container], "nodeSelector": pods["selector"], "automountServiceAccountToken": False}
    if shm_bytes := assignment.get("shm_bytes"):
        container["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
        pod["volumes"] = [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": str(shm_bytes)}}]
    spec: Object = {"template": {"spec": pod}}
    if is_gang(assignment):
        pod["subdomain"] = name
        spec |= {"completionMode": "Indexed", "parallelism": count, "completions": count}
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}


def service_for(job: Object) -> Object:
    """The Job owns it, so Kubernetes deletes it with the Job."""
    metadata = job["metadata"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": metadata["name"], "uid": metadata["uid"]}
    selector = {"batch.kubernetes.io/job-name": metadata["name"]}
    return {
        "metadata": {"name": metadata["name"], "labels": metadata["labels"], "ownerReferences": [owner]},
        "spec": {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector},
    }


def _literal(text: str) -> str:
    """Kubernetes would expand $(NAME), and turn $$ into $."""
    return text.replace("$", "$$")


def _resources(each: Resources, model: str | None, device: str | None) -> Object:
    limits = {"memory": each.memory_bytes, "ephemeral-storage": each.disk_bytes, **each.custom}
    if each.gpus:
        model = model or DEFAULT_FAMILY
        usual = next(name for name, family in DEVICE_RESOURCES.items() if family == family_of(model))
        profile = model.partition("MIG-")[2]
        limits[MIG_PREFIX + profile if profile else device or usual] = each.gpus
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
