"""Flyte's `ray` task, as the RayJob that its backend builds."""

from collections.abc import Mapping
from typing import Any

from vecsched.demand import Context, Field, FlyteTask, PodSpec, Workload
from vecsched_ray import _injected

# In the order of their protobuf numbers. The backend drops those with no Kubernetes name.
_RESOURCES = {
    "UNKNOWN": "",
    "CPU": "cpu",
    "GPU": "nvidia.com/gpu",
    "MEMORY": "memory",
    "STORAGE": "",
    "EPHEMERAL_STORAGE": "ephemeral-storage",
}


def flyte_ray(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a Flyte `ray` task's cluster and submitter, or the clusters of its pool if it is reusable."""
    task = FlyteTask(obj)
    cluster = task.template["custom"]["rayCluster"].required()
    head = _pod_of(task, cluster["headGroupSpec"], "ray-head")
    if cluster["enableAutoscaling"].flag():
        head = head.with_container(_autoscaler(cluster["autoscalerOptions"]))
    pod_sets = [context.pod_set(head, 1, "head")]
    for group in cluster["workerGroupSpec"]:
        pod = _pod_of(task, group.required(), "ray-worker").with_init_container(_injected.WAIT_FOR_HEAD)
        # The backend widens the bounds to take `replicas` in, so nothing is clamped.
        count = group["replicas"].count(0)
        pod_sets.append(context.pod_set(pod, count, group["groupName"].text("") or "worker"))
    if task.template["reusePolicy"].present:
        return task.pool(*pod_sets)
    return task.workload(*pod_sets, _injected.SUBMITTER_POD)


def _pod_of(task: FlyteTask, group: Field, primary: str) -> PodSpec:
    overlay = _effective_overlay(task, group["k8sPod"], primary)
    return task.pod(k8s_pod=overlay, primary=primary, extended_resources=group["extendedResources"])


def _effective_overlay(task: FlyteTask, k8s_pod: Field, primary: str) -> Field:
    """The backend renames the task's container to `primary`, and drops a group's unmatched containers."""
    spec = k8s_pod["podSpec"]
    if not spec.present:
        return k8s_pod
    own = task.template["k8sPod"]
    containers = _names(own["podSpec"]["containers"])
    renamed = task.template["config"]["primary_container_name"] or own["primaryContainerName"]
    known = {
        "containers": {primary} | (containers - {renamed.text("")} if len(containers) > 1 else set()),
        "initContainers": _names(own["podSpec"]["initContainers"]),
    }
    if k8s_pod["primaryContainerName"].text("") in ("", primary) and all(
        _names(spec[key]) <= names for key, names in known.items()
    ):
        return k8s_pod
    kept = {key: [c for c in spec[key] if c["name"].text("") in names] for key, names in known.items()}
    return Field({"podSpec": {**dict(spec.items()), **kept}})


def _names(containers: Field) -> set[str]:
    return {container["name"].text("") for container in containers}


def _autoscaler(options: Field) -> dict[str, Any]:
    """Given any options, the backend always writes `resources`, so even none replace KubeRay's own."""
    if not options.present:
        return _injected.AUTOSCALER
    resources = options["resources"]
    return {"resources": {part: _amounts(resources[part]) for part in ("requests", "limits")}}


def _amounts(entries: Field) -> dict[str, Field]:
    names = list(_RESOURCES)
    amounts = {}
    for entry in entries:
        name = entry["name"]
        key = (
            names[name.count(most=len(names) - 1)] if type(name.value) in (int, float) else name.choice(names)
        )
        if _RESOURCES[key]:
            amounts[_RESOURCES[key]] = entry["value"]
    return amounts
