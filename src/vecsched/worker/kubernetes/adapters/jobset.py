"""A JobSet as one attempt, or admitted in place."""

from collections.abc import Mapping
from typing import Any, Final

from vecsched.demand._fields import Field
from vecsched.worker.kubernetes.adapters import job_policies
from vecsched.worker.kubernetes.adapters.conditions import outcome_of, true_conditions
from vecsched.worker.kubernetes.adapters.templates import HostNames, check_pod_name, run_once

# With no failure policy, the first Job that fails ends the JobSet.
_DROPPED: Final = ("failurePolicy", "managedBy", "suspend", "ttlSecondsAfterFinished")
_DROPPED_FROM_JOBS: Final = ("activeDeadlineSeconds", "ttlSecondsAfterFinished", "suspend", "managedBy")
_JOB_INDEX: Final = "jobset.sigs.k8s.io/job-index"


class JobSet:
    api_version, plural = "jobset.x-k8s.io/v1alpha2", "jobsets"
    suspend_path = ("spec", "suspend")

    def expendable(self, pod_set: str) -> bool:
        return False

    def pods_needed(self, obj: Mapping[str, Any], pod_set: str) -> int | None:
        succeeded = sum(job.get("succeeded", 0) for job in _statuses(obj) if job["name"] == pod_set)
        for entry in obj["spec"]["replicatedJobs"]:
            if entry["name"] == pod_set:
                job = entry["template"]["spec"]
                parallelism = job.get("parallelism", 1)
                each = min(parallelism, job.get("completions", parallelism))
                return int((entry.get("replicas", 1) - succeeded) * each)
        return None

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        name, spec = manifest["metadata"]["name"], manifest["spec"]
        entries = list(Field(manifest)["spec"]["replicatedJobs"])
        for key in _DROPPED:
            spec.pop(key, None)
        # Attempts would share a Service of this name, and it selects the pods of only the first.
        subdomain = (spec.get("network") or {}).pop("subdomain", None) or attempt.submitted_name
        roles = [entry["name"].text() for entry in entries]
        hosts = HostNames(attempt.submitted_name, name, roles, indexes=2, subdomain=subdomain)
        for role, entry in zip(roles, entries, strict=True):
            job = entry["template"]["spec"]
            last_job, last_pod = entry["replicas"].count(1) - 1, job["completions"].count(1) - 1
            check_pod_name(f"{name}-{role}-{last_job}-{last_pod}-xxxxx", entry["name"])
            for key in _DROPPED_FROM_JOBS:
                job.value.pop(key, None)
            job_policies.limit_retries(job.value)
            template = run_once(job["template"])
            hosts.rewrite(template)
            if role in attempt.pod_sets:
                attempt.mark(role, template)
            else:
                # Under an exclusive topology, each of its Jobs is a pod set.
                attempt.mark(f"{role}-0", template, offset_label=_JOB_INDEX)
        if self.has_failure_policy(manifest):
            spec["failurePolicy"] = _failure_policy()

    def has_failure_policy(self, obj: Mapping[str, Any]) -> bool:
        return any(
            job_policies.has_policy(each["template"]["spec"]) for each in obj["spec"]["replicatedJobs"]
        )

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        messages = true_conditions(obj)
        if "Failed" in messages and _is_out_of_retries(obj):
            # A pod that failed says so itself, and outranks this.
            return "lost", "a pod of the JobSet was removed before its end was seen"
        for condition, state in (("Failed", "failed"), ("Completed", "succeeded")):
            if condition in messages:
                return state, messages[condition]
        # Jobs that wait for others have no pods meanwhile. Without those, it starts when all its pods have.
        if _is_staged(obj) and any(job.get("ready") or job.get("succeeded") for job in _statuses(obj)):
            return "running", None
        return "pending", messages.get("Suspended")

    def mark_pods(self, obj: dict[str, Any], attempt: Any) -> None:
        for entry in obj["spec"]["replicatedJobs"]:
            attempt.mark(entry["name"], entry["template"]["spec"]["template"])

    def outcome(self, obj: Mapping[str, Any]) -> tuple[str, str | None] | None:
        return outcome_of(obj, "Completed")

    def is_active(self, obj: Mapping[str, Any]) -> bool:
        return any(job.get("active") for job in _statuses(obj))


def _failure_policy() -> dict[str, Any]:
    """Return a policy that never restarts the JobSet, and has it say why its Job failed.

    A Job that only ran out of retries may have lost a node, which is no fault of the work. A JobSet does not
    repeat its Job's reason, but a restart that `maxRestarts` forbids fails it as `ReachedMaxRestarts`.
    """
    retries = {
        "name": "outOfRetries",
        "action": "RestartJobSet",
        "onJobFailureReasons": ["BackoffLimitExceeded"],
    }
    return {"maxRestarts": 0, "rules": [retries, {"name": "failed", "action": "FailJobSet"}]}


def _is_out_of_retries(obj: Mapping[str, Any]) -> bool:
    return any(each.get("reason") == "ReachedMaxRestarts" for each in obj["status"]["conditions"])


def _statuses(obj: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return (obj.get("status") or {}).get("replicatedJobsStatus") or []


def _is_staged(obj: Mapping[str, Any]) -> bool:
    spec = obj.get("spec") or {}
    is_in_order = (spec.get("startupPolicy") or {}).get("startupPolicyOrder") == "InOrder"
    return is_in_order or any(entry.get("dependsOn") for entry in spec.get("replicatedJobs") or ())
