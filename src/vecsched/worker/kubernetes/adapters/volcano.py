"""Volcano's Job as one attempt."""

from collections.abc import Mapping
from typing import Any, Final

from vecsched.demand._fields import Field
from vecsched.worker.kubernetes.adapters.templates import HostNames, check_pod_name, run_once

# With restarts off, each passing phase has one way out.
_STATES: Final = {
    "Running": "running",
    **dict.fromkeys(("Completing", "Completed"), "succeeded"),
    **dict.fromkeys(("Aborting", "Aborted", "Terminating", "Terminated", "Failed"), "failed"),
}


class VolcanoJob:
    api_version, plural = "batch.volcano.sh/v1alpha1", "jobs"

    def expendable(self, pod_set: str) -> bool:
        return False

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        old, name, spec = attempt.submitted_name, manifest["metadata"]["name"], manifest["spec"]
        spec.pop("ttlSecondsAfterFinished", None)
        _drop_restarts(spec)
        tasks = list(Field(manifest)["spec"]["tasks"])
        roles = [task["name"].text("") or f"default{number}" for number, task in enumerate(tasks)]
        hosts = HostNames(old, name, roles, subdomain=old)
        for role, task in zip(roles, tasks, strict=True):
            check_pod_name(f"{name}-{role}-{max(task['replicas'].count(0) - 1, 0)}", task["name"])
            _drop_restarts(task.value)
            template = run_once(task["template"])
            hosts.rewrite(template)
            attempt.mark(role, template)

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        status = (obj.get("status") or {}).get("state") or {}
        phase = status.get("phase")
        state, reason = _STATES.get(phase or "", "pending"), status.get("message") or status.get("reason")
        if state == "failed":
            return state, reason or f"Volcano's phase is {phase}"
        if state == "pending" and phase:
            return state, reason or f"Volcano's phase is {phase}. Check that its queue is open and has room"
        return state, None


def _drop_restarts(holder: dict[str, Any]) -> None:
    """Keep the policies that end a job, such as CompleteJob when a task completes."""
    policies = holder.pop("policies", None) or ()
    if kept := [each for each in policies if not str(each.get("action")).startswith(("Restart", "Resume"))]:
        holder["policies"] = kept
