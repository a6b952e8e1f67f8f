"""The tasks and environments of the Flyte 2 SDK, which is not imported.

Each is written out as the parts of a task template that bear on demand, and the plugin for the task's type
reads that. The SDK's own serializer is not used, since it needs built images and a code bundle.
"""

from __future__ import annotations

import copy
import hashlib
import json
import sys
from typing import Any

import attrs

from vecsched.demand._client_models import plain_data
from vecsched.demand._fields import Field
from vecsched.demand._reading import Context, read
from vecsched.model import InvalidInput, Workload
from vecsched.model.errors import quote

_DEVICE_CLASSES = {
    "GPU": "NVIDIA_GPU",
    "TPU": "GOOGLE_TPU",
    "NEURON": "AMAZON_NEURON",
    "AMD_GPU": "AMD_GPU",
    "HABANA_GAUDI": "HABANA_GAUDI",
}


def task(obj: Any, context: Context) -> Workload:
    return read(Field(_template(obj)), context)


def environment(obj: Any, context: Context) -> Workload:
    """Return the workload of one task that overrides nothing in its environment."""

    async def placeholder() -> None:
        pass

    # Making a task records it in the environment, so that is done to a copy with its own dictionaries.
    scratch = copy.copy(obj)
    vars(scratch).update({name: dict(value) for name, value in vars(obj).items() if type(value) is dict})
    return attrs.evolve(task(scratch.task(placeholder), context), name=obj.name, task=None)


def _template(task: Any) -> dict[str, Any]:
    # A task's class cannot have been loaded without this module.
    serialization = sys.modules["flyte.models"].SerializationContext(version="")
    template: dict[str, Any] = {
        "type": task.task_type,
        "id": {"name": task.name},
        "metadata": _metadata(task),
        "custom": task.custom_config(serialization) or None,
        "extendedResources": _accelerator(task.resources),
    }
    amounts = _amounts(task.resources)
    if task.pod_template and not isinstance(task.pod_template, str):
        template["k8sPod"] = _pod(task.pod_template, amounts)
    else:
        entries = {
            part: [{"name": name.upper().replace("-", "_"), "value": value} for name, value in values.items()]
            for part, values in amounts.items()
        }
        template["container"] = {"resources": entries}
        if (loading := task.data_loading_config(serialization)) is not None:
            template["container"]["dataConfig"] = {"enabled": loading.enabled}
            interface = task.native_interface
            template["interface"] = {
                "inputs": {"variables": list(interface.inputs)},
                "outputs": {"variables": list(interface.outputs)},
            }
    if task.reusable is not None:
        _make_reusable(template, task)
    return template


def _metadata(task: Any) -> dict[str, Any]:
    limits = task.timeout
    retries = {"retries": getattr(task.retries, "count", task.retries)}
    if (backoff := getattr(task.retries, "backoff", None)) is not None:
        retries["backoff"] = {"base": backoff.base, "factor": backoff.factor, "cap": backoff.cap}
    return {
        "timeout": getattr(limits, "max_runtime", limits),
        "timeouts": {
            "queuedTimeout": getattr(limits, "max_queued_time", None),
            "deadline": getattr(limits, "deadline", None),
        },
        "retries": retries,
        "interruptible": task.interruptible,
        "podTemplateName": task.pod_template if isinstance(task.pod_template, str) else None,
    }


def _amounts(resources: Any) -> dict[str, dict[str, str]]:
    """Return the requests and the limits. In the SDK, a pair is a request and a limit."""
    amounts: dict[str, dict[str, str]] = {"requests": {}, "limits": {}}
    if resources is None:
        return amounts
    device = resources.get_device()
    given = {
        "cpu": resources.cpu,
        "memory": resources.memory,
        "ephemeral-storage": resources.disk,
        "gpu": None if device is None else device.quantity,
    }
    for name, value in given.items():
        if isinstance(value, tuple):
            amounts["requests"][name], amounts["limits"][name] = map(str, value)
        elif value is not None:
            amounts["requests"][name] = str(value)
    return amounts


def _accelerator(resources: Any) -> dict[str, Any] | None:
    device = None if resources is None or isinstance(resources.gpu, int) else resources.get_device()
    if device is None:
        return None
    if device.device_class not in _DEVICE_CLASSES:
        raise InvalidInput(
            f"resources.gpu: devices of the class {quote(device.device_class)} cannot be counted. "
            "Give the demand directly."
        )
    return {
        "gpuAccelerator": {
            "deviceClass": _DEVICE_CLASSES[device.device_class],
            "device": device.device,
            "partitionSize": device.partition,
        }
    }


def _pod(pod_template: Any, amounts: dict[str, dict[str, str]]) -> dict[str, Any]:
    """The task's resources are laid over those of the primary container, key by key."""
    primary = pod_template.primary_container_name
    spec = plain_data(pod_template.pod_spec) or {}
    spec["containers"] = spec.get("containers") or [{"name": primary}]
    for container in spec["containers"]:
        if container.get("name") == primary:
            own = container.get("resources") or {}
            container["resources"] = own | {part: (own.get(part) or {}) | amounts[part] for part in amounts}
    metadata = {"labels": pod_template.labels, "annotations": pod_template.annotations}
    return {"podSpec": spec, "primaryContainerName": primary, "metadata": metadata}


def _make_reusable(template: dict[str, Any], task: Any) -> None:
    policy = task.reusable
    template["reusePolicy"] = {
        "minReplicas": policy.min_replicas,
        "maxReplicas": policy.max_replicas,
        "concurrency": policy.concurrency,
        "idleTtl": policy.idle_ttl or None,
    }
    # Tasks share a pool only if its pods are alike, so the version is a digest of what describes them.
    parts = [
        template.get(key) for key in ("container", "k8sPod", "extendedResources", "custom", "reusePolicy")
    ]
    described = json.dumps([*parts, task.env_vars], sort_keys=True, default=str)
    template["id"]["version"] = hashlib.sha256(described.encode()).hexdigest()[:15]
    if template["type"] == "python":
        template["type"], template["custom"] = "actor", {"name": task.parent_env_name}
