"""How each kind of object is suspended and read, when it is admitted in place.

An installed adapter that has `suspend_path` brings its kind, and replaces the class for that kind here.
docs/admission.md describes the members.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Final, NamedTuple, TypeAlias

from vecsched._plugins import summary
from vecsched.demand import Field
from vecsched.model import InvalidInput
from vecsched.worker.kubernetes.api import Object, Resource, resource
from vecsched.worker.kubernetes.kinds import Job, Kinds

# `succeeded` or `failed`, and a reason.
Outcome: TypeAlias = tuple[str, str | None]

POD: Final = "core/Pod"
JOB: Final = "batch/Job"


class Marker(NamedTuple):
    """What an adapter's `mark_pods` is given."""

    mark: Callable[[str | int, Object], None]
    pod_sets: tuple[str | None, ...]
    documents: list[Object]


class Reference(NamedTuple):
    """Another object without which the pods of one cannot be counted."""

    api_version: str
    kind: str
    plural: str
    name: str
    is_namespaced: bool


class AdmittedKind:
    """An adapter, with defaults for its optional members. Whatever one raises becomes an `InvalidInput`."""

    def __init__(self, key: str, adapter: Any) -> None:
        self.key, self.name, self._adapter = key, key.partition("/")[2], adapter
        self.api_version: str = adapter.api_version
        self.resource: Resource = resource(adapter.api_version, self.name, adapter.plural)
        self.suspend_path = tuple(adapter.suspend_path)

    def is_suspended(self, obj: Object) -> bool:
        return at(obj, *self.suspend_path) is True

    def mark_pods(self, obj: Object, marker: Marker) -> None:
        with self._reading():
            self._adapter.mark_pods(obj, marker)

    def outcome(self, obj: Object) -> Outcome | None:
        with self._reading():
            found = self._adapter.outcome(obj)
            if found is not None and found[0] not in ("succeeded", "failed"):
                raise ValueError(f"{found[0]!r} is not an outcome")
            return found and (found[0], found[1] and str(found[1]))

    def is_active(self, obj: Object) -> bool:
        with self._reading():
            return hasattr(self._adapter, "is_active") and bool(self._adapter.is_active(obj))

    def pods_needed(self, obj: Object, pod_set: str | None, count: int) -> int:
        """Return how many of the `count` pods of a set the object may still run at once."""
        with self._reading():
            needed = (
                self._adapter.pods_needed(obj, pod_set) if hasattr(self._adapter, "pods_needed") else None
            )
            return count if needed is None else min(count, int(needed))

    def references(self, obj: Object) -> list[Reference]:
        with self._reading():
            found = self._adapter.references(obj) if hasattr(self._adapter, "references") else ()
            return [Reference(*each) for each in found]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InvalidInput:
            raise
        except Exception as error:
            raise InvalidInput(f"the adapter for {self.name} cannot read this: {summary(error)}.") from error


def admitted_kinds(installed: Kinds) -> dict[str, AdmittedKind]:
    adapters: dict[str, Any] = {key: adapter() for key, adapter in _BUILT_IN.items()}
    for key, kind in installed.usable.items():
        if key != POD and hasattr(kind.adapter, "suspend_path"):
            adapters[key] = kind.adapter
    return {key: AdmittedKind(key, adapter) for key, adapter in adapters.items()}


def at(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def inner(outer: Object, *path: str) -> Object:
    """Return the mapping at a path, after adding it if it is missing."""
    for key in path:
        if outer.get(key) is None:
            outer[key] = {}
        outer = outer[key]
    return outer


def _conditions(obj: Object) -> dict[str, str | None]:
    """Return the message of each condition that is true."""
    true = (each for each in at(obj, "status", "conditions") or () if each.get("status") == "True")
    return {each["type"]: each.get("message") or each.get("reason") for each in true}


class _ByConditions:
    suspend_path: tuple[str, ...] = ("spec", "suspend")
    success = "Complete"

    def outcome(self, obj: Object) -> Outcome | None:
        conditions = _conditions(obj)
        if "Failed" in conditions:
            return "failed", conditions["Failed"]
        return ("succeeded", None) if self.success in conditions else None


class _Pod:
    """A Pod has a scheduling gate in place of a suspend field, and is its own only pod."""

    api_version, plural, suspend_path = "v1", "pods", ()

    def mark_pods(self, obj: Object, attempt: Marker) -> None:
        """It has no template."""

    def outcome(self, obj: Object) -> Outcome | None:
        phase = at(obj, "status", "phase")
        return (phase.lower(), at(obj, "status", "message")) if phase in ("Succeeded", "Failed") else None


class _Job(_ByConditions, Job):
    def mark_pods(self, obj: Object, attempt: Marker) -> None:
        attempt.mark(0, obj["spec"]["template"])

    def is_active(self, obj: Object) -> bool:
        return bool(at(obj, "status", "active"))


class _JobSet(_ByConditions):
    api_version, plural, success = "jobset.x-k8s.io/v1alpha2", "jobsets", "Completed"

    def mark_pods(self, obj: Object, attempt: Marker) -> None:
        for job in obj["spec"]["replicatedJobs"]:
            attempt.mark(job["name"], job["template"]["spec"]["template"])

    def is_active(self, obj: Object) -> bool:
        return any(job.get("active") for job in at(obj, "status", "replicatedJobsStatus") or ())


class _PyTorchJob(_ByConditions):
    api_version, plural, success = "kubeflow.org/v1", "pytorchjobs", "Succeeded"
    suspend_path, roles = ("spec", "runPolicy", "suspend"), "pytorchReplicaSpecs"

    def mark_pods(self, obj: Object, attempt: Marker) -> None:
        for name, role in obj["spec"][self.roles].items():
            attempt.mark(name.lower(), role["template"])


class _MPIJob(_PyTorchJob):
    api_version, plural, roles = "kubeflow.org/v2beta1", "mpijobs", "mpiReplicaSpecs"


class _TrainJob(_ByConditions):
    api_version, plural = "trainer.kubeflow.org/v1alpha1", "trainjobs"
    _MANAGER: Final = "vecsched/admission"

    def references(self, obj: Object) -> list[Reference]:
        named = obj["spec"]["runtimeRef"]
        kind = named.get("kind") or "ClusterTrainingRuntime"
        return [
            Reference(self.api_version, kind, f"{kind.lower()}s", named["name"], kind == "TrainingRuntime")
        ]

    def mark_pods(self, obj: Object, attempt: Marker) -> None:
        """Its templates are in its runtime, so the marks go into a patch of that."""
        patches = obj["spec"]["runtimePatches"] = obj["spec"].get("runtimePatches") or []
        if (own := next((each for each in patches if each.get("manager") == self._MANAGER), None)) is None:
            patches.append(own := {"manager": self._MANAGER})
        jobs = inner(own, "trainingRuntimeSpec", "template", "spec").setdefault("replicatedJobs", [])
        for job in attempt.documents[0]["spec"]["template"]["spec"]["replicatedJobs"]:
            if (change := next((each for each in jobs if each["name"] == job["name"]), None)) is None:
                jobs.append(change := {"name": job["name"]})
            attempt.mark(job["name"], inner(change, "template", "spec", "template"))

    def is_active(self, obj: Object) -> bool:
        return any(job.get("active") for job in at(obj, "status", "jobsStatus") or ())


class _RayCluster:
    api_version, plural, suspend_path = "ray.io/v1", "rayclusters", ("spec", "suspend")

    def mark_pods(self, obj: Object, attempt: Marker) -> None:
        _mark_ray_groups(obj["spec"], attempt)

    def outcome(self, obj: Object) -> Outcome | None:
        """It runs until it is deleted."""
        return None


class _RayJob:
    api_version, plural, suspend_path = "ray.io/v1", "rayjobs", ("spec", "suspend")

    def mark_pods(self, obj: Object, attempt: Marker) -> None:
        spec, field = obj["spec"], Field(obj)["spec"]
        if spec.get("clusterSelector"):
            raise field["clusterSelector"].error(
                "KubeRay cannot suspend a job on an existing cluster. Queue the RayCluster instead."
            )
        if not spec.get("shutdownAfterJobFinishes"):
            raise field["shutdownAfterJobFinishes"].error(
                "KubeRay suspends a job only with this. Write true."
            )
        _mark_ray_groups(spec["rayClusterSpec"], attempt)
        if (spec.get("submissionMode") or "K8sJobMode") == "K8sJobMode":
            if not spec.get("submitterPodTemplate"):
                # This spells out KubeRay's default, which otherwise has no template to carry labels.
                head = spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
                requests, limits = {"cpu": "500m", "memory": "200Mi"}, {"cpu": "1", "memory": "1Gi"}
                container = {"name": "ray-job-submitter", "image": head["image"]}
                container["resources"] = {"requests": requests, "limits": limits}
                spec["submitterPodTemplate"] = {"spec": {"containers": [container], "restartPolicy": "Never"}}
            attempt.mark(len(attempt.pod_sets) - 1, spec["submitterPodTemplate"])

    def outcome(self, obj: Object) -> Outcome | None:
        status = obj.get("status") or {}
        if status.get("jobDeploymentStatus") not in ("Complete", "Failed", "ValidationFailed"):
            return None
        if status.get("jobStatus") == "SUCCEEDED":
            return "succeeded", None
        return "failed", status.get("message") or status.get("reason") or status.get("jobStatus")

    def is_active(self, obj: Object) -> bool:
        return at(obj, "status", "jobDeploymentStatus") not in (None, "", "Suspended")


def _mark_ray_groups(cluster: Object, attempt: Marker) -> None:
    # By position, since a group may be called "head" or "submitter".
    for index, group in enumerate([cluster["headGroupSpec"], *(cluster.get("workerGroupSpecs") or ())]):
        attempt.mark(index, group["template"])


class _SparkApplication:
    api_version, plural = "sparkoperator.k8s.io/v1beta2", "sparkapplications"
    suspend_path = ("spec", "suspend")

    def mark_pods(self, obj: Object, attempt: Marker) -> None:
        spec = obj["spec"]
        for name in ("driver", "executor"):
            role = inner(spec, name)
            pod: Object = {"metadata": {"labels": inner(role, "labels")}}
            pod["spec"] = dict(at(role, "template", "spec") or {})
            attempt.mark(name, pod)
            # Only a template can hold a gate. Spark 2 has none, and one made here would displace a file.
            is_too_old = str(spec.get("sparkVersion")).removeprefix("v").startswith("2.")
            has_file = at(spec, "sparkConf", f"spark.kubernetes.{name}.podTemplateFile")
            if pod["spec"] and not is_too_old and (role.get("template") or not has_file):
                containers = pod["spec"].get("containers") or [{"name": f"spark-kubernetes-{name}"}]
                inner(role, "template")["spec"] = {**pod["spec"], "containers": containers}

    def outcome(self, obj: Object) -> Outcome | None:
        # FAILING and SUBMISSION_FAILED may still lead to a retry, by the application's own policy.
        state = at(obj, "status", "applicationState") or {}
        ended = {"COMPLETED": "succeeded", "FAILED": "failed"}.get(state.get("state", ""))
        return (ended, state.get("errorMessage")) if ended else None

    def is_active(self, obj: Object) -> bool:
        return at(obj, "status", "applicationState", "state") not in (None, "", "SUSPENDED")


_BUILT_IN: Final = {
    POD: _Pod,
    JOB: _Job,
    "jobset.x-k8s.io/JobSet": _JobSet,
    "kubeflow.org/MPIJob": _MPIJob,
    "kubeflow.org/PyTorchJob": _PyTorchJob,
    "ray.io/RayCluster": _RayCluster,
    "ray.io/RayJob": _RayJob,
    "sparkoperator.k8s.io/SparkApplication": _SparkApplication,
    "trainer.kubeflow.org/TrainJob": _TrainJob,
}
