"""A PyTorchJob or a TrainJob on Kubernetes: as one attempt, or admitted in place."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from vecsched.demand import Field
from vecsched_torchrun._trainer import _CLUSTER_RUNTIME, _STOCK_JOB, _STOCK_NAME

_DROPPED_POLICY = ("activeDeadlineSeconds", "backoffLimit", "managedBy", "suspend", "ttlSecondsAfterFinished")
_LONGEST_POD_NAME = 63
_MANAGER = "vecsched.io/executor"
_ADMISSION_MANAGER = "vecsched/admission"
_RULES = ("nodeSelector", "affinity", "tolerations", "schedulingGates")


class PyTorchJob:
    api_version = "kubeflow.org/v1"
    plural = "pytorchjobs"
    suspend_path = ("spec", "runPolicy", "suspend")

    def expendable(self, pod_set: str) -> bool:
        # With restarts off, the operator fails even an elastic job for one failed pod.
        return False

    def pods_needed(self, obj: Mapping[str, Any], pod_set: str) -> int | None:
        for key, role in obj["spec"]["pytorchReplicaSpecs"].items():
            if key.lower() == pod_set:
                return int(
                    role.get("replicas", 1) - (_at(obj, "status", "replicaStatuses", key, "succeeded") or 0)
                )
        return None

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        name, spec = manifest["metadata"]["name"], manifest["spec"]
        policy = {k: v for k, v in (spec.get("runPolicy") or {}).items() if k not in _DROPPED_POLICY}
        # The pods hold the logs and the cause of a failure.
        spec["runPolicy"] = {**policy, "cleanPodPolicy": "None"}
        if elastic := spec.get("elasticPolicy"):
            elastic.pop("maxRestarts", None)
            # Its autoscaler would add workers that nothing was reserved for.
            elastic.pop("metrics", None)
            if elastic.get("rdzvHost"):
                # Attempts that meet at one outside host must not join each other.
                elastic["rdzvId"] = name
                elastic["rdzvHost"] = _readdressed(elastic["rdzvHost"], attempt.submitted_name, name)
        for role in spec["pytorchReplicaSpecs"].values():
            role["restartPolicy"] = "Never"
            pod = role["template"]["spec"]
            pod.pop("restartPolicy", None)
            for container in (*pod["containers"], *(pod.get("initContainers") or ())):
                for words in filter(None, (container.get("command"), container.get("args"))):
                    words[:] = [_readdressed(word, attempt.submitted_name, name) for word in words]
                for variable in container.get("env") or ():
                    if "value" in variable:
                        variable["value"] = _readdressed(variable["value"], attempt.submitted_name, name)
        self.mark_pods(manifest, attempt)

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        messages = _true_conditions(obj)
        for condition in ("Failed", "Succeeded", "Running"):
            if condition in messages:
                return condition.lower(), messages[condition]
        return "pending", next(reversed(messages.values()), None)

    def mark_pods(self, obj: dict[str, Any], attempt: Any) -> None:
        for key, role in obj["spec"]["pytorchReplicaSpecs"].items():
            attempt.mark(key.lower(), role["template"])

    def outcome(self, obj: Mapping[str, Any]) -> tuple[str, str | None] | None:
        return _outcome(*self.read(obj))


class TrainJob:
    api_version = "trainer.kubeflow.org/v1alpha1"
    plural = "trainjobs"
    suspend_path = ("spec", "suspend")

    def expendable(self, pod_set: str) -> bool:
        return False

    def pods_needed(self, obj: Mapping[str, Any], pod_set: str) -> int | None:
        job = {each["name"]: each for each in _at(obj, "status", "jobsStatus") or ()}.get(pod_set, {})
        return 0 if job.get("succeeded") and not (job.get("active") or job.get("ready")) else None

    def prepare(self, manifest: dict[str, Any], attempt: Any) -> None:
        spec, field = manifest["spec"], Field(manifest)["spec"]
        for key in ("podSpecOverrides", "podTemplateOverrides"):
            if spec.get(key):
                raise field[key].error(
                    "vecsched reaches a TrainJob's pods through runtimePatches, which replaced this in "
                    "Trainer 2.2. Write it as runtimePatches."
                )
        for key in ("activeDeadlineSeconds", "managedBy", "suspend"):
            spec.pop(key, None)
        patches = spec.get("runtimePatches") or []
        marked = []
        for job in _runtime_jobs(field["runtimeRef"], attempt.documents):
            if len(f"{manifest['metadata']['name']}-{job['name']}-0-0-xxxxx") > _LONGEST_POD_NAME:
                # JobSet would refuse it, and the TrainJob would wait without saying why.
                raise field["runtimeRef"].error(
                    f"the job {job['name']!r:.80} would have pod names of over {_LONGEST_POD_NAME} "
                    "characters. Give it a shorter name in the runtime."
                )
            template = {"spec": _take_rules(job, patches)}
            attempt.mark(job["name"], template)
            # Trainer 2.2 would refuse this field. The queue's grace is still given when the pods are deleted.
            template["spec"].pop("terminationGracePeriodSeconds", None)
            marked.append({"name": job["name"], "template": {"spec": {"template": template}}})
        change = {"template": {"spec": {"replicatedJobs": marked}}}
        # A manifest read back from an earlier attempt has such a patch already.
        others = [patch for patch in patches if patch.get("manager") != _MANAGER]
        spec["runtimePatches"] = [*others, {"manager": _MANAGER, "trainingRuntimeSpec": change}]

    def read(self, obj: Mapping[str, Any]) -> tuple[str, str | None]:
        messages = _true_conditions(obj)
        for condition, state in (("Failed", "failed"), ("Complete", "succeeded")):
            if condition in messages:
                return state, messages[condition]
        jobs = _at(obj, "status", "jobsStatus") or ()
        # Between an initializer's end and the nodes' start, no job is active.
        started = any(job.get(key) for job in jobs for key in ("active", "ready", "succeeded"))
        if started and "Suspended" not in messages:
            return "running", None
        return "pending", next(reversed(messages.values()), None)

    def references(self, obj: Mapping[str, Any]) -> list[tuple[str, str, str, str, bool]]:
        named = obj["spec"]["runtimeRef"]
        kind = named.get("kind") or _CLUSTER_RUNTIME
        return [(self.api_version, kind, f"{kind.lower()}s", named["name"], kind == "TrainingRuntime")]

    def mark_pods(self, obj: dict[str, Any], attempt: Any) -> None:
        """Its templates are in its runtime, so the marks go into a patch of that."""
        spec = obj["spec"]
        own = _entry(spec, "runtimePatches", "manager", _ADMISSION_MANAGER)
        # Trainer's webhook would fill this in. When it changes anything it also rewrites a quantity such as
        # 8 to "8", and the API server then refuses the update, since spec.trainer is immutable.
        own.setdefault("time", obj["metadata"]["creationTimestamp"])
        changes = _inner(own, "trainingRuntimeSpec", "template", "spec")
        for job in _runtime_jobs(Field(obj)["spec"]["runtimeRef"], attempt.documents):
            change = _entry(changes, "replicatedJobs", "name", job["name"])
            attempt.mark(job["name"], _inner(change, "template", "spec", "template"))

    def outcome(self, obj: Mapping[str, Any]) -> tuple[str, str | None] | None:
        return _outcome(*self.read(obj))

    def is_active(self, obj: Mapping[str, Any]) -> bool:
        return any(job.get("active") for job in _at(obj, "status", "jobsStatus") or ())


def _outcome(state: str, reason: str | None) -> tuple[str, str | None] | None:
    return {"succeeded": (state, None), "failed": (state, reason)}.get(state)


def _true_conditions(obj: Mapping[str, Any]) -> dict[str, str | None]:
    """Return the message of each condition that is true."""
    conditions = _at(obj, "status", "conditions") or ()
    true = (each for each in conditions if each.get("status") == "True")
    return {each.get("type"): each.get("message") or each.get("reason") or None for each in true}


def _readdressed(text: Any, old: str | None, new: str) -> Any:
    """Each pod's Service is named after the job. A namespace after it is dropped: that may have changed."""
    if not old or not isinstance(text, str):
        return text
    # After one slash it is a file's name; after two, a URL's host.
    host = rf"(?<![\w.-])(?<![^/]/)(?<!^/){re.escape(old)}(-(?:master|worker)-\d+)"
    return re.sub(rf"{host}(?:\.[\w-]+\.svc[\w.]*|\.[\w-]+(?=:\d))?(?![\w.-])", rf"{new}\1", text)


def _runtime_jobs(reference: Field, documents: Iterable[Any]) -> list[Any]:
    wanted = (reference["kind"].text("") or _CLUSTER_RUNTIME, reference["name"].text())
    found = [
        _at(each, "spec", "template", "spec", "replicatedJobs")
        for each in _manifests(documents)
        if (each.get("kind"), _at(each, "metadata", "name")) == wanted
    ]
    if not found and wanted == (_CLUSTER_RUNTIME, _STOCK_NAME):
        return [_STOCK_JOB]
    if not found or any(jobs != found[0] for jobs in found):
        raise reference["name"].error(
            f"the file has {len(found)} manifests of this runtime, which describes the job's pods. Give one."
        )
    return list(found[0])


def _manifests(documents: Iterable[Any]) -> Iterator[Mapping[str, Any]]:
    for each in documents:
        if isinstance(each, list):
            yield from _manifests(each)
        elif isinstance(each, Mapping):
            yield each
            if str(each.get("kind")).endswith("List"):
                yield from _manifests(each.get("items") or ())


def _take_rules(job: Mapping[str, Any], patches: list[Any]) -> dict[str, Any]:
    """Return a job's rules once patched. A patch replaces whole lists, so ours must repeat what they hold."""
    path = ("template", "spec", "template", "spec")
    rules: dict[str, Any] = _merged({}, {key: _at(job, *path, key) for key in _RULES})
    for patch in patches:
        for each in _at(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs") or ():
            if each["name"] == job["name"] and (pod := _at(each, *path)):
                rules = _merged(rules, {key: pod.get(key) for key in _RULES})
                # A later patch cannot remove a label, so these move into ours.
                pod.pop("nodeSelector", None)
                pod.pop("affinity", None)
    return rules


def _merged(base: Any, patch: Any) -> Any:
    if not isinstance(patch, Mapping):
        return copy.deepcopy(patch)
    base = base or {}
    return base | {key: _merged(base.get(key), value) for key, value in patch.items() if value is not None}


def _inner(outer: dict[str, Any], *path: str) -> dict[str, Any]:
    """Return the mapping at a path, after adding it if it is missing."""
    for key in path:
        outer[key] = outer.get(key) or {}
        outer = outer[key]
    return outer


def _entry(holder: dict[str, Any], field: str, key: str, value: str) -> dict[str, Any]:
    """Return the entry of a list whose `key` is `value`, after adding it if it is missing."""
    entries: list[dict[str, Any]] = holder.get(field) or []
    holder[field] = entries
    if (found := next((each for each in entries if each.get(key) == value), None)) is None:
        entries.append(found := {key: value})
    return found


def _at(data: Any, *path: str) -> Any:
    for key in path:
        data = (data or {}).get(key)
    return data
