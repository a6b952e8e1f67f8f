"""A DaskJob, a DaskCluster or a DaskWorkerGroup as one attempt on Kubernetes."""

import re
from collections.abc import Mapping
from typing import Any

from vecsched.demand import Field
from vecsched_dask._environment import WarmDaskCluster

_STATES = {"Running": "running", "Successful": "succeeded", "Failed": "failed"}


class DaskJob:
    api_version = "kubernetes.dask.org/v1"
    plural = "daskjobs"

    def expendable(self, pod_set: str) -> bool:
        # The operator deletes the scheduler before it records the result, even of a job that went well.
        return pod_set != "runner"

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        runner = manifest["spec"]["job"]
        runner["spec"]["restartPolicy"] = "Never"
        _prepare_role(manifest, "runner", runner, attempt)
        _prepare_cluster(manifest, Field(manifest)["spec"]["cluster"]["spec"], attempt)

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        named = (obj.get("status") or {}).get("jobStatus") or ""
        state = _STATES.get(named, "pending")
        return state, {"pending": named or None, "failed": "the runner pod failed"}.get(state)


class DaskCluster(WarmDaskCluster):
    """It has no end of its own, so it runs until it is stopped or loses its scheduler."""

    api_version = "kubernetes.dask.org/v1"
    plural = "daskclusters"

    def expendable(self, pod_set: str) -> bool:
        return pod_set != "scheduler"

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        _prepare_cluster(manifest, Field(manifest)["spec"], attempt)

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        if (obj.get("status") or {}).get("phase") == "Error":
            return "failed", "the operator refused the cluster"
        # The phase is Running as soon as the Service exists, so only the pods tell when it has started.
        return "pending", None


class DaskWorkerGroup:
    """More workers for a cluster that exists. It has no status, and runs until it is stopped."""

    api_version = "kubernetes.dask.org/v1"
    plural = "daskworkergroups"

    def expendable(self, pod_set: str) -> bool:
        return True

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        _mark("worker", manifest["spec"]["worker"], attempt)

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        return "pending", None


def _prepare_cluster(manifest: dict[str, Any], spec: Field, attempt: Any) -> None:
    service, cluster = spec["scheduler"]["service"].required().value, spec.value
    own = {"dask.org/cluster-name": manifest["metadata"]["name"], "dask.org/component": "scheduler"}
    service["selector"] = (service.get("selector") or {}) | own
    for port in service.get("ports") or ():
        port.pop("nodePort", None)
    # The operator would delete an idle cluster, and that would count as a lost attempt and run again.
    cluster.pop("idleTimeout", None)
    for pod_set in ("scheduler", "worker"):
        _prepare_role(manifest, pod_set, cluster[pod_set], attempt)


def _prepare_role(manifest: dict[str, Any], pod_set: str, role: dict[str, Any], attempt: Any) -> None:
    _mark(pod_set, role, attempt)
    if attempt.submitted_name:
        _readdress(role["spec"], attempt.submitted_name, manifest["metadata"]["name"])


def _mark(pod_set: str, role: dict[str, Any], attempt: Any) -> None:
    attempt.mark(pod_set, role)
    # The CRD describes the pods of Kubernetes 1.21, which had no gates.
    role["spec"].pop("schedulingGates", None)
    # It also takes a quantity only as text, where a Pod takes a number too.
    for container in (*role["spec"]["containers"], *(role["spec"].get("initContainers") or ())):
        for amounts in filter(None, map((container.get("resources") or {}).get, ("requests", "limits"))):
            amounts.update({name: str(amount) for name, amount in amounts.items() if amount is not None})


def _readdress(pod: dict[str, Any], old: str, new: str) -> None:
    """The scheduler's Service is named after the job or the cluster."""
    address = re.compile(rf"(?<![\w.-]){re.escape(old)}-scheduler(?:\.[\w.$()-]+)?(?=:[\d$])")
    for container in (*pod["containers"], *(pod.get("initContainers") or ())):
        for words in filter(None, (container.get("command"), container.get("args"))):
            words[:] = [address.sub(f"{new}-scheduler", w) if isinstance(w, str) else w for w in words]
        for variable in container.get("env") or ():
            if isinstance(variable.get("value"), str):
                variable["value"] = address.sub(f"{new}-scheduler", variable["value"])
