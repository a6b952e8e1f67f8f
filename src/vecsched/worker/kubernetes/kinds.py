"""Adapters: how each kind of object is run and read. They are entry points in `vecsched.kubernetes`."""

import logging
from collections.abc import Mapping
from typing import Any, Final, NamedTuple, Protocol

from vecsched._log import log
from vecsched._plugins import KUBERNETES, Plugins, summary
from vecsched.model import InvalidInput
from vecsched.worker.kubernetes.adapters import job_policies
from vecsched.worker.kubernetes.adapters.conditions import outcome_of
from vecsched.worker.kubernetes.api import Object, Resource

# What the Job's controller adds, and a manifest saved by `kubectl get` therefore has.
JOB_LABELS: Final = tuple(
    prefix + name for prefix in ("", "batch.kubernetes.io/") for name in ("controller-uid", "job-name")
)


class Adapter(Protocol):
    """docs/kubernetes.md describes it."""

    api_version: str
    plural: str

    def prepare(self, manifest: Object, attempt: Any) -> None: ...

    def read(self, obj: Object) -> tuple[str, str | None]: ...

    def expendable(self, pod_set: str) -> bool: ...


class Kind(NamedTuple):
    name: str
    adapter: Adapter
    resource: Resource

    def ask(self, method: str, *arguments: object) -> Any:
        """Call one of the adapter's optional methods. Return None if it is missing or fails."""
        if (function := getattr(self.adapter, method, None)) is None:
            return None
        try:
            return function(*arguments)
        except Exception as error:
            log("adapter_failed", logging.WARNING, kind=self.name, method=method, error=summary(error))
            return None


class Kinds:
    """The installed adapters. One that is broken affects only its own kind."""

    def __init__(self) -> None:
        self.usable: dict[str, Kind] = {}
        self._problems: dict[str, str] = {}
        installed = Plugins(KUBERNETES)
        for key in installed.names():
            try:
                adapter_class, name = installed.load(key).plugin, key.partition("/")[2]
            except InvalidInput as error:
                self._problems[key] = str(error)
                continue
            try:
                adapter = adapter_class()
                served = Resource(adapter.api_version, name, adapter.plural)
                self.usable[key] = Kind(_unique_name(key, installed.names()), adapter, served)
            except Exception as error:
                self._problems[key] = str(installed.broken(key, f"failed with {summary(error)}"))
        for problem in self._problems.values():
            log("adapter_unusable", logging.WARNING, error=problem)

    def named(self, name: str | None) -> Kind | None:
        return next((kind for kind in self.usable.values() if kind.name == name), None)

    def find(self, key: str) -> Kind:
        if key not in self.usable:
            known = ", ".join(sorted(kind.name for kind in self.usable.values()))
            raise InvalidInput(
                self._problems.get(key) or f"this worker has no adapter for {key}. Submit one of: {known}."
            )
        return self.usable[key]


def _unique_name(key: str, keys: list[str]) -> str:
    """Return a kind's name, with its group where another group has it too, as in Job.batch.volcano.sh."""
    group, _, name = key.partition("/")
    is_shared = sum(each.partition("/")[2] == name for each in keys) > 1
    # The name is a label's value.
    return f"{name}.{group}"[:63].rstrip(".-") if is_shared and group not in ("core", "batch") else name


class Pod:
    api_version, plural = "v1", "pods"
    # A Pod has a scheduling gate in place of a suspend field.
    suspend_path: tuple[str, ...] = ()

    def prepare(self, manifest: Object, attempt: Any) -> None:
        manifest["spec"].pop("activeDeadlineSeconds", None)
        _run_once(manifest, attempt)

    def read(self, obj: Object) -> tuple[str, str | None]:
        status = obj.get("status", {})
        state = {"Succeeded": "succeeded", "Failed": "failed"}.get(status.get("phase"), "pending")
        return state, status.get("message")

    def expendable(self, pod_set: str) -> bool:
        return False

    def mark_pods(self, obj: Object, attempt: Any) -> None:
        """It has no template."""

    def outcome(self, obj: Object) -> tuple[str, str | None] | None:
        state, reason = self.read(obj)
        return None if state == "pending" else (state, reason)


class Job(Pod):
    """It reads as pending until it ends, so its start is that of all of its pods."""

    api_version, plural = "batch/v1", "jobs"
    suspend_path = ("spec", "suspend")
    _DROPPED: Final = (
        *("activeDeadlineSeconds", "ttlSecondsAfterFinished", "suspend", "managedBy"),
        *("selector", "manualSelector"),
    )

    def prepare(self, manifest: Object, attempt: Any) -> None:
        spec = manifest["spec"]
        for key in self._DROPPED:
            spec.pop(key, None)
        job_policies.limit_retries(spec)
        _run_once(spec["template"], attempt)
        for label in JOB_LABELS:
            spec["template"]["metadata"]["labels"].pop(label, None)

    def read(self, obj: Object) -> tuple[str, str | None]:
        conditions = obj.get("status", {}).get("conditions") or ()
        true_conditions: Mapping[str, Object] = {
            each["type"]: each for each in conditions if each["status"] == "True"
        }
        if true_conditions.keys() & {"Complete", "SuccessCriteriaMet"}:
            return "succeeded", None
        if failure := true_conditions.get("Failed") or true_conditions.get("FailureTarget"):
            # A pod that failed says so itself, and outranks this.
            if failure.get("reason") == "BackoffLimitExceeded":
                return "lost", "a pod of the Job was removed before its end was seen"
            return "failed", failure.get("message")
        return "pending", None

    def has_failure_policy(self, obj: Object) -> bool:
        return job_policies.has_policy(obj["spec"])

    def pods_needed(self, obj: Object, pod_set: str | None) -> int:
        spec, status = obj["spec"], obj.get("status", {})
        parallelism: int = spec.get("parallelism", 1)
        if spec.get("completions") is None:
            # The pods share a work queue, and no other is started once one has succeeded.
            return 0 if status.get("succeeded") else parallelism
        left: int = spec["completions"] - status.get("succeeded", 0) - _count(status.get("failedIndexes"))
        return min(parallelism, left)

    def mark_pods(self, obj: Object, attempt: Any) -> None:
        attempt.mark(0, obj["spec"]["template"])

    def outcome(self, obj: Object) -> tuple[str, str | None] | None:
        # Unlike the conditions that `read` goes by, these come only once its pods have ended.
        return outcome_of(obj, "Complete")

    def is_active(self, obj: Object) -> bool:
        return bool(obj.get("status", {}).get("active"))


def _count(indexes: str | None) -> int:
    """Return the size of a list such as `1,3-5`."""
    spans = (each.split("-") for each in (indexes or "").split(",") if each)
    return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)


def _run_once(template: Object, attempt: Any) -> None:
    if template["spec"].get("nodeName"):
        raise InvalidInput("nodeName would bypass scheduling. Write a nodeSelector instead.")
    template["spec"]["restartPolicy"] = "Never"
    attempt.mark(0, template)
