"""Flyte task templates: the pod that the backend builds from one, and its limits and retries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from vecsched.demand._devices import model_in
from vecsched.demand._fields import Field
from vecsched.demand._pods import Container, PodSpec, copy_of, read_pod
from vecsched.demand._reading import Context
from vecsched.demand._requests import CPU, DISK, GPU, MEMORY, Amounts, read_amount
from vecsched.model import Demand, Environment, PodSet, Retry, Workload
from vecsched.model.accelerators import DEFAULT_FAMILY, canonical, family_of
from vecsched.model.errors import quote
from vecsched.model.limits import MAX_PODS
from vecsched.model.names import parse_name
from vecsched.model.quantities import parse_duration
from vecsched.model.retry import MAX_RETRIES

_DEFAULTS = {CPU: 1000, MEMORY: 2**30 * 1000}
_COPILOT = {CPU: 500, MEMORY: 128 * 2**20 * 1000}
_DEFAULT_IDLE_SECONDS = 30
# Both are in the order of their protobuf numbers. The backend drops STORAGE.
_RESOURCES = {
    "UNKNOWN": "",
    "CPU": CPU,
    "GPU": GPU,
    "MEMORY": MEMORY,
    "STORAGE": "",
    "EPHEMERAL_STORAGE": DISK,
}
_DEVICE_CLASSES = {
    "NVIDIA_GPU": DEFAULT_FAMILY,
    "GOOGLE_TPU": "TPU",
    "AMAZON_NEURON": "Neuron",
    "AMD_GPU": "AMD",
    "HABANA_GAUDI": "Gaudi",
}


class FlyteTask:
    """A Flyte task template, in protobuf's JSON form.

    `template` reads it, as in `task.template["custom"]["workers"]`, in either spelling of a key.
    """

    __slots__ = ("_own", "template")

    def __init__(self, template: Field | Mapping[str, Any]) -> None:
        self.template = Field(template)
        self.template._protobuf = True
        self._own: PodSpec | None = None

    def __repr__(self) -> str:
        return f"FlyteTask({self.template!r})"

    def pod(
        self,
        *,
        resources: Field | None = None,
        k8s_pod: Field | None = None,
        primary: str | None = None,
        extended_resources: Field | None = None,
    ) -> PodSpec:
        """Return the task's own pod, with its primary container first, or a role's variation of it.

        A missing request is the limit, or else 1 CPU and 1Gi. An argument that is absent changes nothing.
        `resources` (Flyte's lists of names and values) replaces all of the primary container's, and gaps
        take the defaults. `k8s_pod` is laid over the pod key by key; its primary container is the one it
        names, or else the one called `primary`, or else its first. `extended_resources` gives the model.
        """
        if self._own is None:
            self._own = _own_pod(self.template)
        pod = copy_of(self._own)
        if resources is not None and any(amounts := _read_entries(resources)):
            pod._containers = (_with_defaults(Container("", *amounts)), *pod._containers[1:])
        if k8s_pod is not None and k8s_pod["podSpec"].present:
            _lay_over(pod, k8s_pod, primary)
        if extended_resources is not None:
            pod._models = _read_models(extended_resources) or pod._models
        return pod

    def workload(self, *pod_sets: PodSet) -> Workload:
        """Return the workload of these pods, with the task's name, time limits and retries."""
        name = self.template["id"]["name"].text("") or None
        metadata = self.template["metadata"]
        # These two are both real, so each is checked for near misses only when the other is absent.
        timeout, timeouts = metadata.get("timeout"), metadata.get("timeouts")
        if not timeout.present and not timeouts.present:
            timeout = metadata["timeout"]
        interruptible, named = metadata["interruptible"], metadata["podTemplateName"].text("")
        return Workload(
            Demand(*pod_sets),
            kind=self.template["type"].text("") or None,
            name=name,
            task=name,
            max_runtime=_seconds(timeout) or None,
            max_queued_time=_seconds(timeouts["queuedTimeout"]) or None,
            deadline=_seconds(timeouts["deadline"]) or None,
            retry=_read_retry(metadata["retries"]),
            interruptible=interruptible.flag() if interruptible.present else None,
            notes=[f"The cluster's PodTemplate {quote(named)} is not counted."] if named else (),
        )

    def pool(self, *pod_sets: PodSet) -> Workload:
        """Return the workload of a reusable task, given the pods of one replica.

        Its `environment` follows the reuse policy, and its demand is the replicas that the pool starts with.
        """
        environment = _read_environment(self.template, Demand(*pod_sets))
        return attrs.evolve(self.workload(*environment._gang.pod_sets), environment=environment)


def plain_task(obj: Mapping[str, Any], context: Context) -> Workload:
    task = FlyteTask(obj)
    return task.workload(context.pod_set(task.pod(), 1, name="task"))


def actor(obj: Mapping[str, Any], context: Context) -> Workload:
    """A warm pool, at the size it starts with."""
    task = FlyteTask(obj)
    spec, policy = task.template["custom"]["spec"], task.template["reusePolicy"]
    if not any(size.present for size in _sizes(spec, policy)):
        raise spec["min_replica_count"].error("the pool has no size. Add it here, or under reusePolicy.")
    return task.pool(context.pod_set(task.pod(), 1, name="replica"))


def _read_environment(template: Field, replica: Demand) -> Environment:
    # Only an actor describes its pool under `custom`, and older actors do so only there.
    custom = template["custom"] if template["type"].value == "actor" else Field(None)
    spec, policy = custom["spec"], template["reusePolicy"]
    # Flyte names a task "environment.function".
    implied = template["id"]["name"].text("").partition(".")[0] or template["type"].text("") or "pool"
    version = custom["version"] or template["id"]["version"]
    idle_ttl = _seconds(_first(spec["ttl_seconds"], policy["idleTtl"]))
    return Environment(
        _name(custom["name"]) or implied,
        replica,
        replicas=_read_replicas(spec, policy),
        concurrency=_first(spec["parallelism"], policy["concurrency"]).count(0, most=2**31 - 1) or 1,
        idle_ttl=_DEFAULT_IDLE_SECONDS if idle_ttl is None else idle_ttl,
        version=_name(version),
    )


def _sizes(spec: Field, policy: Field) -> tuple[Field, Field]:
    least = _first(spec["min_replica_count"], policy["minReplicas"])
    return least, _first(spec["replica_count"], policy["maxReplicas"])


def _read_replicas(spec: Field, policy: Field) -> tuple[int, int]:
    low, high = _sizes(spec, policy)
    most = high.count(0, most=MAX_PODS)
    # A policy leaves a minimum of zero out. Without a policy, a pool with no minimum has a fixed size.
    least = low.count(0 if policy["maxReplicas"].present else most, most=MAX_PODS)
    if least > most > 0:
        raise low.error(f"the minimum of {least:,} replicas is above the maximum of {most:,}. Swap them.")
    return least, max(least, most, 1)


def _first(field: Field, otherwise: Field) -> Field:
    return field if field.present else otherwise


def _name(field: Field) -> str:
    return field.text("") and field.parse(lambda text: parse_name(text, "the text"))


def _own_pod(template: Field) -> PodSpec:
    pod = PodSpec()
    container, k8s_pod = template["container"], template["k8sPod"]
    template.refuse_misplaced(("resources",), "container")
    if k8s_pod.present:
        read_pod(pod, k8s_pod["podSpec"], flyte=True)
        named = template["config"]["primary_container_name"]
        named = named or k8s_pod["primaryContainerName"] or named
        names = [each.name for each in pod._containers]
        if not names:
            raise k8s_pod["podSpec"]["containers"].error("a pod needs a container. List one here.")
        index = names.index(named.choice(names)) if named or len(names) > 1 else 0
        others = [_as_helper(each) for at, each in enumerate(pod._containers) if at != index]
        pod._containers = (_with_defaults(pod._containers[index]), *others)
        pod._init = tuple(map(_as_helper, pod._init))
    else:
        container.required().refuse_misplaced(("requests", "limits"), "resources")
        pod._source = container
        pod._containers = (_with_defaults(Container("", *_read_entries(container["resources"]))),)
    pod._models = _read_models(template["extendedResources"])
    if (k8s_pod if k8s_pod.present else container)["dataConfig"]["enabled"].flag():
        _add_copilot(pod, template["interface"])
    return pod


def _add_copilot(pod: PodSpec, interface: Field) -> None:
    """Copilot uploads outputs from a sidecar that starts first, and downloads inputs in an init container."""
    if interface["outputs"]["variables"]:
        pod._init = (Container("flyte-copilot-uploader", _COPILOT, {}, restarts=True), *pod._init)
    if interface["inputs"]["variables"]:
        pod._init = (*pod._init, Container("flyte-copilot-downloader", _COPILOT, {}))


def _with_defaults(primary: Container) -> Container:
    """To Flyte a zero is a gap."""
    requests = dict(_DEFAULTS)
    for amounts in (primary.limits, primary.requests):
        requests.update((name, amount) for name, amount in amounts.items() if amount)
    return primary._replace(requests=requests)


def _as_helper(container: Container) -> Container:
    """Flyte writes a request of zero on other containers, so their limits do not become requests."""
    zeros = {name: 0 for name in (CPU, MEMORY, DISK) if name in container.limits}
    return container._replace(requests=zeros | container.requests)


def _lay_over(pod: PodSpec, k8s_pod: Field, primary: str | None) -> None:
    over = PodSpec()
    read_pod(over, k8s_pod["podSpec"], flyte=True)
    primary = k8s_pod["primaryContainerName"].text("") or primary
    if primary is None and over._containers:
        primary = over._containers[0].name
    named = pod._containers[0]._replace(name=primary or "")
    pod._containers = _merged((named, *pod._containers[1:]), over._containers)
    pod._init = _merged(pod._init, over._init)
    pod._own = (pod._own[0] | over._own[0], pod._own[1] | over._own[1])
    pod._overhead = pod._overhead | over._overhead
    pod._selector = pod._selector | over._selector
    pod._terms = pod._terms + over._terms
    pod._source = over._source


def _merged(base: tuple[Container, ...], overs: tuple[Container, ...]) -> tuple[Container, ...]:
    merged = list(base)
    for over in overs:
        index = next((i for i, each in enumerate(base) if each.name == over.name), None)
        if index is None:
            merged.append(over)
            continue
        old = merged[index]
        # A device's request must equal its limit, so a new limit alone decides it.
        devices = {name: amount for name, amount in over.limits.items() if "/" in name}
        requests = old.requests | devices | over.requests
        merged[index] = Container(old.name, requests, old.limits | over.limits, old.restarts or over.restarts)
    return tuple(merged)


def _read_entries(resources: Field) -> tuple[Amounts, Amounts]:
    resources.refuse_misplaced(("cpu", "memory", "gpu"), "requests, as a name and a value")
    requests: Amounts = {}
    limits: Amounts = {}
    for part, amounts in (("requests", requests), ("limits", limits)):
        for entry in resources[part]:
            if entry["name"].required().value in ("", "UNKNOWN", 0):
                raise entry["name"].error(
                    "this names no resource. Write CPU, MEMORY, GPU or EPHEMERAL_STORAGE."
                )
            if name := _enum(entry["name"], _RESOURCES):
                amounts[name] = read_amount(entry["value"], name)
    return requests, limits


def _enum(field: Field, members: dict[str, str]) -> str:
    names = list(members)
    if isinstance(field.value, (int, float)):
        return members[names[field.count(most=len(names) - 1)]]
    return members[field.choice(names, names[0])]


def _read_models(extended: Field) -> tuple[str, ...]:
    accelerator = extended["gpuAccelerator"]
    if not accelerator.present:
        return ()
    model = family = _enum(accelerator["deviceClass"], _DEVICE_CLASSES)
    if (device := accelerator["device"]).text(""):
        # NVIDIA is also what a template says by leaving the class out.
        model = device.parse(canonical if family == DEFAULT_FAMILY else lambda name: model_in(family, name))
    # On a TPU the partition is a topology, which leaves the device as it is.
    if (partition := accelerator["partitionSize"]).text("") and family_of(model) == DEFAULT_FAMILY:
        model = partition.parse(lambda profile: canonical(f"{model}-MIG-{profile}"))
    return (model,)


def _seconds(field: Field) -> float | None:
    return field.parse(lambda value: parse_duration(value, "the duration")) if field.present else None


def _read_retry(strategy: Field) -> Retry | None:
    count = strategy["retries"].count(0, most=MAX_RETRIES)
    backoff = strategy["backoff"]
    if not count or not backoff:
        return Retry(count) if count else None
    base = _seconds(backoff["base"]) or 0
    factor = backoff["factor"].parse(lambda value: Retry(factor=value).factor) if backoff["factor"] else 1
    cap = _seconds(backoff["cap"])
    return Retry(count, backoff=base, factor=factor, cap=max(base, Retry().cap) if cap is None else cap)
