"""The manifest that a model of the Kubernetes client or of lightkube stands for. Neither is imported."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from vecsched.demand._fields import Field

# A model that was built by hand, or that came in a list, often has no apiVersion and no kind.
_API_VERSIONS = {
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
    **dict.fromkeys(("Deployment", "StatefulSet", "ReplicaSet", "DaemonSet"), "apps/v1"),
}
_VERSION_PREFIX = re.compile(r"^V\d+(?:(?:alpha|beta)\d+)?")


def is_model(obj: object) -> bool:
    return type(obj) is not dict and (_is_generated(obj) or _is_lightkube(obj))


def manifest_of(field: Field) -> dict[str, Any]:
    """Return the manifest of a field's value, for which `is_model` is true."""
    model = field.value
    name = type(model).__name__
    if isinstance(model, Mapping):
        # This is a generic resource of lightkube, of which only the class may know the kind.
        resource = getattr(getattr(type(model), "_api_info", None), "resource", None)
        known = {"apiVersion": resource.api_version, "kind": resource.kind} if resource else {}
        return known | {key: plain_data(value) for key, value in model.items() if value is not None}
    if not hasattr(model, "kind") or not hasattr(model, "metadata"):
        raise field.error(f"a {name} is only a part of a manifest. Give the whole object, such as a Job.")
    if hasattr(model, "items"):
        raise field.error(f"a {name} may hold several workloads. Give each of its items.")
    try:
        manifest: dict[str, Any] = plain_data(model)
    except (RecursionError, TypeError, ValueError) as error:
        raise field.error(
            f"the {name} cannot be turned into a manifest ({type(error).__name__}). Check its fields' types."
        ) from error
    kind = manifest.setdefault("kind", _VERSION_PREFIX.sub("", name))
    manifest.setdefault("apiVersion", _API_VERSIONS.get(str(kind), "v1"))
    return manifest


def _is_generated(obj: object) -> bool:
    """Tell whether this is a model from the OpenAPI generator, as those of `kubernetes_asyncio` also are."""
    return isinstance(getattr(type(obj), "attribute_map", None), dict) and hasattr(type(obj), "openapi_types")


def _is_lightkube(obj: object) -> bool:
    modules = ("lightkube.models.", "lightkube.generic_resource")
    return any(cls.__module__.startswith(modules) for cls in type(obj).__mro__)


def plain_data(value: Any) -> Any:
    """Return a copy of any part of a manifest, with plain data in place of its models."""
    if isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {key: plain_data(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain_data(item) for item in value]
    if _is_generated(value):
        members = ((key, getattr(value, name)) for name, key in value.attribute_map.items())
        return {key: plain_data(item) for key, item in members if item is not None}
    return value.to_dict() if _is_lightkube(value) else value
