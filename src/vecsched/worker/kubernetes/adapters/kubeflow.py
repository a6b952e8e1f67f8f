"""An MPIJob or a TFJob as one attempt, and an MPIJob admitted in place."""

from collections.abc import Mapping
from typing import Any, Final

from vecsched.demand._fields import Field
from vecsched.worker.kubernetes.adapters.conditions import outcome_of, true_conditions
from vecsched.worker.kubernetes.adapters.templates import HostNames, run_once

_DROPPED: Final = ("activeDeadlineSeconds", "backoffLimit", "managedBy", "suspend", "ttlSecondsAfterFinished")


class _KubeflowJob:
    def expendable(self, pod_set: str) -> bool:
        return False

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        messages = true_conditions(obj)
        for condition in ("Failed", "Succeeded"):
            if condition in messages:
                return condition.lower(), messages[condition]
        # A TFJob is Running as soon as one pod is, so only the pods tell when all of it has started.
        return "pending", messages.get("Suspended")


class TFJob(_KubeflowJob):
    api_version, plural = "kubeflow.org/v1", "tfjobs"

    def pods_needed(self, obj: Mapping[str, Any], pod_set: str) -> int | None:
        statuses = (obj.get("status") or {}).get("replicaStatuses") or {}
        for key, role in obj["spec"]["tfReplicaSpecs"].items():
            if key.lower() == pod_set:
                return int(role.get("replicas", 1) - statuses.get(key, {}).get("succeeded", 0))
        return None

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        roles = Field(manifest)["spec"]["tfReplicaSpecs"]
        names = [key.lower() for key in roles.value]
        hosts = HostNames(attempt.submitted_name, manifest["metadata"]["name"], names)
        _prepare(manifest["spec"], roles, [hosts], attempt)


class MPIJob(_KubeflowJob):
    api_version, plural = "kubeflow.org/v2beta1", "mpijobs"
    suspend_path = ("spec", "runPolicy", "suspend")

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        old, name, spec = attempt.submitted_name, manifest["metadata"]["name"], manifest["spec"]
        if manifest["apiVersion"] != self.api_version:
            raise Field(manifest)["apiVersion"].error(
                f"only the MPI Operator's jobs are run. Write {self.api_version}."
            )
        roles = Field(manifest)["spec"]["mpiReplicaSpecs"]
        all_hosts = [
            HostNames(old, name, ["worker"], subdomain=old),
            HostNames(old, name, ["launcher"], indexes=0, subdomain=old),
        ]
        _prepare(spec, roles, all_hosts, attempt)
        policy = spec["runPolicy"]
        # This is the limit of the launcher's Job, which would otherwise be 6.
        policy["backoffLimit"] = 0
        # By default the launcher starts at once, and fails and restarts until it reaches the workers.
        spec["launcherCreationPolicy"] = "WaitForWorkersReady"
        if workers := roles["Worker"]["replicas"].count(0):
            # A gang scheduler must then not hold the workers until the launcher exists.
            gang = policy["schedulingPolicy"] = policy.get("schedulingPolicy") or {}
            gang["minAvailable"] = min(gang.get("minAvailable") or workers, workers)

    def mark_pods(self, obj: dict[str, Any], attempt: Any) -> None:
        for key, role in obj["spec"]["mpiReplicaSpecs"].items():
            attempt.mark(key.lower(), role["template"])

    def outcome(self, obj: Mapping[str, Any]) -> tuple[str, str | None] | None:
        return outcome_of(obj, "Succeeded")


def _prepare(spec: dict[str, Any], roles: Field, all_hosts: list[HostNames], attempt: Any) -> None:
    policy = {key: value for key, value in (spec.get("runPolicy") or {}).items() if key not in _DROPPED}
    # The pods hold the logs and the cause of a failure.
    spec["runPolicy"] = {**policy, "cleanPodPolicy": "None"}
    # Early versions of both kinds have these directly under spec.
    for key in (*_DROPPED, "cleanPodPolicy"):
        spec.pop(key, None)
    for key, role in roles.items():
        template = run_once(role["template"])
        # The operator takes it from the role, and warns of one in the template.
        role.value["restartPolicy"] = template["spec"].pop("restartPolicy")
        for hosts in all_hosts:
            hosts.rewrite(template)
        attempt.mark(key.lower(), template)
