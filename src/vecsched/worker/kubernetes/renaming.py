"""An object is created under another name than its manifest's, and the references to it must follow."""

import re
from collections.abc import Iterator
from typing import Any, Final

from vecsched.worker.kubernetes.api import Object

# The labels in which controllers give their pods the name of the object that was created.
_NAME_LABELS: Final = (
    "job-name",
    "batch.kubernetes.io/job-name",
    "training.kubeflow.org/job-name",
    "jobset.sigs.k8s.io/jobset-name",
    "ray.io/originated-from-cr-name",
    "sparkoperator.k8s.io/app-name",
    "dask.org/cluster-name",
    "ray.io/cluster",
    "volcano.sh/job-name",
)
_CONFIG_MAP_REFERENCES: Final = ("configMap", "configMapRef", "configMapKeyRef")
# A number, or what a shell, Kubernetes or a format string turns into one.
_INDEX: Final = r"""(?:\d+|["']?\$\w+["']?|["']?\$[({][^\n]{1,60}?[)}]["']?|%[ds]|\{[\w.]*\})"""


def follow_name(manifest: Object, companions: list[Object], old: str, old_namespace: str | None) -> None:
    """Change the selectors and host names in a manifest and its companions that have its old name."""
    new = manifest["metadata"]["name"]
    services = (each.get("spec") or {} for each in companions if each["kind"] == "Service")
    for labels in filter(None, (each.get("selector") for each in services)):
        _relabel(labels, old, new)
    for holder in _mappings(manifest.get("spec")):
        if isinstance(selector := holder.get("labelSelector"), dict):
            _relabel(selector.get("matchLabels") or {}, old, new)
            for rule in selector.get("matchExpressions") or ():
                if rule.get("key") in _NAME_LABELS and rule.get("values"):
                    rule["values"] = [new if value == old else value for value in rule["values"]]
    if manifest.get("kind") == "Job" and manifest["spec"].get("completionMode") == "Indexed":
        _readdress(manifest, companions, old, old_namespace)


def _relabel(labels: Object, old: str, new: str) -> None:
    labels.update({key: new for key in _NAME_LABELS if labels.get(key) == old})


def _readdress(job: Object, companions: list[Object], old: str, old_namespace: str | None) -> None:
    """An Indexed Job's pods have the host names JOB-INDEX.SUBDOMAIN, and perhaps .NAMESPACE after that."""
    pod, metadata = job["spec"]["template"]["spec"], job["metadata"]
    if not (subdomain := pod.get("subdomain")):
        return
    namespace = re.escape(old_namespace or "default")
    host = re.compile(
        rf"(?<![\w.-]){re.escape(old)}(-{_INDEX}\.{re.escape(subdomain)})(\.{namespace})?(?![\w-])"
    )

    def changed(text: Any) -> Any:
        def replacement(found: re.Match[str]) -> str:
            return f"{metadata['name']}{found[1]}" + (f".{metadata['namespace']}" if found[2] else "")

        return host.sub(replacement, text) if isinstance(text, str) else text

    for holder in _mappings(pod):
        for key in ("command", "args"):
            if isinstance(holder.get(key), list):
                holder[key] = list(map(changed, holder[key]))
        for variable in holder.get("env") or ():
            if "value" in variable:
                variable["value"] = changed(variable["value"])
    for each in companions:
        if each["kind"] == "ConfigMap" and isinstance(each.get("data"), dict):
            each["data"] = {key: changed(text) for key, text in each["data"].items()}


def config_map_references(manifest: Object, name: str) -> list[Object]:
    """Return the mappings in a manifest whose `name` is that of a ConfigMap to mount or read."""
    found = (holder.get(key) for holder in _mappings(manifest.get("spec")) for key in _CONFIG_MAP_REFERENCES)
    return [each for each in found if isinstance(each, dict) and each.get("name") == name]


def _mappings(value: Any) -> Iterator[Object]:
    if isinstance(value, dict):
        yield value
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _mappings(member)
