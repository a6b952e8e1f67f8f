"""A RayJob or a RayCluster on Kubernetes: as one attempt, or admitted in place."""

import re
from collections.abc import Mapping
from typing import Any

from vecsched.demand import Field
from vecsched_ray import _injected
from vecsched_ray._environment import WarmRayCluster

_DROPPED = (
    "activeDeadlineSeconds",
    "deletionPolicy",
    "deletionStrategy",
    "managedBy",
    # An operator can be set to delete the RayJob itself on this, and not only its cluster.
    "shutdownAfterJobFinishes",
    "suspend",
    "ttlSecondsAfterFinished",
)
_STATES = {
    "Running": "running",
    # The cluster is up, and it is the user's turn to submit.
    "Waiting": "running",
    "Complete": "succeeded",
    "Failed": "failed",
    "ValidationFailed": "failed",
}


class _RayKind:
    suspend_path = ("spec", "suspend")

    def is_cleanup(self, pod: Mapping[str, Any]) -> bool:
        # It removes the cluster's data from Redis once the cluster is deleted, and is not tried again.
        return bool(pod["metadata"]["labels"].get("ray.io/node-type") == "redis-cleanup")


class RayJob(_RayKind):
    api_version = "ray.io/v1"
    plural = "rayjobs"

    def expendable(self, pod_set: str) -> bool:
        return pod_set != "head"

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        spec = manifest["spec"]
        for key in _DROPPED:
            spec.pop(key, None)
        spec["backoffLimit"] = 0
        mode = _mode(spec)
        if not spec.get("clusterSelector"):
            _prepare_cluster(manifest, spec["rayClusterSpec"], attempt)
        elif mode != "InteractiveMode":
            # The shared cluster remembers the id, and would answer with an earlier attempt's result.
            spec.pop("jobId", None)
        if mode == "K8sJobMode":
            template = _submitter(manifest)
            template["spec"]["restartPolicy"] = "Never"
            # KubeRay's own command only rejoins the job when it is run again. Another may submit it twice.
            if template["spec"]["containers"][0].get("command"):
                _mapping(spec, "submitterConfig")["backoffLimit"] = 0
            attempt.mark(len(attempt.pod_sets) - 1, template)

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        status = obj.get("status") or {}
        deployment = status.get("jobDeploymentStatus") or ""
        state, reason = _STATES.get(deployment, "pending"), status.get("message") or status.get("reason")
        if state == "succeeded" and status.get("jobStatus") == "STOPPED":
            return "failed", reason or "the Ray job was stopped"
        if state == "pending":
            reason = reason or _cluster_fault(status.get("rayClusterStatus") or {}) or deployment
        return state, reason or None

    def mark_pods(self, obj: dict[str, Any], attempt: Any) -> None:
        spec, field = obj["spec"], Field(obj)["spec"]
        if spec.get("clusterSelector"):
            raise field["clusterSelector"].error(
                "KubeRay cannot suspend a job on an existing cluster. Queue the RayCluster instead."
            )
        if not spec.get("shutdownAfterJobFinishes"):
            raise field["shutdownAfterJobFinishes"].error(
                "KubeRay suspends a job only with this. Write true."
            )
        if spec["rayClusterSpec"].get("suspend"):
            raise field["rayClusterSpec"]["suspend"].error(
                "KubeRay would keep the cluster suspended after the job is released. "
                "Remove this, and suspend the job only with spec.suspend."
            )
        _mark_groups(spec["rayClusterSpec"], attempt)
        if _mode(spec) == "K8sJobMode":
            attempt.mark(len(attempt.pod_sets) - 1, _submitter(obj))

    def outcome(self, obj: Mapping[str, Any]) -> tuple[str, str | None] | None:
        status = obj.get("status") or {}
        if _STATES.get(status.get("jobDeploymentStatus") or "") not in ("succeeded", "failed"):
            return None
        if status.get("jobStatus") == "SUCCEEDED":
            return "succeeded", None
        return "failed", status.get("message") or status.get("reason") or status.get("jobStatus")

    def is_active(self, obj: Mapping[str, Any]) -> bool:
        return (obj.get("status") or {}).get("jobDeploymentStatus") not in (None, "", "Suspended")


class RayCluster(_RayKind, WarmRayCluster):
    """It has no end of its own, so it runs until it is stopped or loses its head."""

    api_version = "ray.io/v1"
    plural = "rayclusters"

    def expendable(self, pod_set: str) -> bool:
        return pod_set != "head"

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        spec = manifest["spec"]
        service = (spec["headGroupSpec"].get("headService") or {}).get("metadata") or {}
        old = service.get("name") or (attempt.submitted_name and f"{attempt.submitted_name}-head-svc")
        _prepare_cluster(manifest, spec, attempt)
        if old:
            for group in (spec["headGroupSpec"], *(spec.get("workerGroupSpecs") or ())):
                _readdress(group, old, f"{manifest['metadata']['name']}-head-svc")

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        status = obj.get("status") or {}
        conditions = {each.get("type"): each for each in status.get("conditions") or ()}
        # Before KubeRay 1.3 there is only the state.
        was_ready = conditions.get("RayClusterProvisioned", {}).get("status") == "True"
        if not was_ready and status.get("state") != "ready":
            return "pending", _cluster_fault(status) or None
        # KubeRay removes a head that has exited with 0, which is no failure of the pod itself.
        if conditions.get("HeadPodReady", {}).get("reason") == "HeadPodNotFound":
            return "lost", "the head pod is gone"
        return "running", None

    def mark_pods(self, obj: dict[str, Any], attempt: Any) -> None:
        _mark_groups(obj["spec"], attempt)

    def outcome(self, obj: Mapping[str, Any]) -> None:
        """It runs until it is deleted."""


def _mode(spec: Mapping[str, Any]) -> str:
    return spec.get("submissionMode") or "K8sJobMode"


def _readdress(group: dict[str, Any], old: str, new: str) -> None:
    """Have each `HOST:PORT` of the head's Service follow its new name."""
    address = re.compile(rf"(?<![\w.-]){re.escape(old)}(?:\.[\w.$()-]+)?(?=:[\d$])")

    def changed(text: Any) -> Any:
        return address.sub(new, text) if isinstance(text, str) else text

    if "address" in (parameters := group.get("rayStartParams") or {}):
        parameters["address"] = changed(parameters["address"])
    pod = group["template"]["spec"]
    for container in (*pod["containers"], *(pod.get("initContainers") or ())):
        for words in filter(None, (container.get("command"), container.get("args"))):
            words[:] = map(changed, words)
        for variable in container.get("env") or ():
            if "value" in variable:
                variable["value"] = changed(variable["value"])


def _prepare_cluster(manifest: dict[str, Any], cluster: dict[str, Any], attempt: Any) -> None:
    head = cluster["headGroupSpec"]
    for key in ("managedBy", "suspend"):
        cluster.pop(key, None)
    annotations = _mapping(manifest["metadata"], "annotations")
    annotations["ray.io/disable-provisioned-head-restart"] = "true"
    head["template"]["spec"]["restartPolicy"] = "Never"
    # Attempts would share these names. Without them, KubeRay derives one for each cluster.
    annotations.pop("ray.io/external-storage-namespace", None)
    (cluster.get("gcsFaultToleranceOptions") or {}).pop("externalStorageNamespace", None)
    ((head.get("headService") or {}).get("metadata") or {}).pop("name", None)
    if manifest["spec"].get("submissionMode") == "SidecarMode":
        # The job's output is that of the container which KubeRay adds to the head.
        shown = _mapping(_mapping(head["template"], "metadata"), "annotations")
        shown.setdefault("kubectl.kubernetes.io/default-container", "ray-job-submitter")
    _mark_groups(cluster, attempt)


def _mark_groups(cluster: dict[str, Any], attempt: Any) -> None:
    # By position, since a group may be called "head" or "submitter".
    for index, group in enumerate([cluster["headGroupSpec"], *(cluster.get("workerGroupSpecs") or ())]):
        attempt.mark(index, group["template"])


def _submitter(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a RayJob's submitter template, after adding it if it is missing."""
    spec = manifest["spec"]
    template: dict[str, Any] = spec.get("submitterPodTemplate") or _default_submitter(manifest)
    spec["submitterPodTemplate"] = template
    return template


def _default_submitter(manifest: dict[str, Any]) -> dict[str, Any]:
    """Spell out KubeRay's default submitter, which otherwise has no template to carry labels."""
    spec = Field(manifest)["spec"]
    containers = spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    image = next((container["image"].text("") for container in containers), "")
    if not image:
        raise spec["submitterPodTemplate"].error(
            "vecsched must label the submitter pod, and this manifest has no head to take its image from. "
            "Add a template with one container of the cluster's Ray image."
        )
    template = _injected.submitter_template(image)
    template["spec"]["restartPolicy"] = "Never"
    return template


def _cluster_fault(status: Mapping[str, Any]) -> str | None:
    faults = (("ReplicaFailure", "True"), ("HeadPodReady", "False"))
    messages = {(c.get("type"), c.get("status")): c.get("message") for c in status.get("conditions") or ()}
    return next(filter(None, map(messages.get, faults)), status.get("reason"))


def _mapping(holder: dict[str, Any], key: str) -> dict[str, Any]:
    found: dict[str, Any] = holder.get(key) or {}
    holder[key] = found
    return found
