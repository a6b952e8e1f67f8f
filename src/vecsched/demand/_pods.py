"""The Kubernetes pod rule: what one pod requests, given its containers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from vecsched.demand._annotations import Annotations, read_annotations
from vecsched.demand._claims import Claims, Finder
from vecsched.demand._devices import DEVICE_RESOURCES, Term, is_device, read_affinity, read_selector, resolve
from vecsched.demand._fields import Field, blame_key
from vecsched.demand._requests import CPU, DISK, GPU, MEMORY, Amounts, read_amounts, read_resources
from vecsched.demand._tolerations import read_tolerations
from vecsched.model import InvalidInput, PodSet, Resources
from vecsched.model.accelerators import DEFAULT_FAMILY, canonical
from vecsched.model.errors import quote

_AMOUNT_KEYS = ("requests", "limits", "cpu", "memory", GPU)
# HAMi's names for a part of a GPU. Its scheduler counts them itself, so a fleet has no such resources.
_GPU_SHARES = frozenset({"nvidia.com/gpumem", "nvidia.com/gpumem-percentage", "nvidia.com/gpucores"})
_HAMI_PRIORITY = "nvidia.com/priority"
_NO_ANNOTATIONS = Annotations()


class Container(NamedTuple):
    name: str
    requests: Amounts
    limits: Amounts
    restarts: bool = False


class PodSpec:
    """A pod as an operator will create it, for `Context.pod_set`. Each method returns a changed copy.

    `spec` is a Kubernetes pod spec, or the `Resources` of a pod's only container. With none, the pod has one
    container that asks for nothing. Wherever plain data is taken, a `Field` may stand for it or for any part
    of it, and errors then point there.
    """

    __slots__ = (
        "_annotations",
        "_claims",
        "_containers",
        "_init",
        "_models",
        "_overhead",
        "_own",
        "_selector",
        "_source",
        "_terms",
        "_tolerates",
    )

    def __init__(self, spec: Field | Mapping[str, Any] | Resources | None = None) -> None:
        self._containers: tuple[Container, ...] = (Container("", {}, {}),)
        self._init: tuple[Container, ...] = ()
        self._own: tuple[Amounts, Amounts] = ({}, {})
        self._overhead: Amounts = {}
        self._selector: dict[str, str] = {}
        self._terms: tuple[Term, ...] = ()
        self._tolerates: tuple[str, ...] = ()
        # What `nvidia.com/gpu` stands for, where the source uses that one name for every accelerator.
        self._models: tuple[str, ...] = ()
        self._source: Field | None = None
        self._annotations = _NO_ANNOTATIONS
        self._claims: Field | None = None
        if isinstance(spec, Resources):
            self._containers = (Container("", _amounts_of(spec), {}),)
            self._models = spec.gpu_models
        elif spec is not None:
            read_pod(self, Field(spec))

    def __repr__(self) -> str:
        return f"PodSpec(containers={list(self._containers)!r}, init_containers={list(self._init)!r})"

    def with_container(self, container: Field | Mapping[str, Any]) -> PodSpec:
        """Add a container, such as `{"resources": {"requests": {"cpu": "500m"}}}`, to run beside the rest."""
        pod = copy_of(self)
        pod._containers += (_read_container(Field(container)),)
        return pod

    def with_init_container(self, container: Field | Mapping[str, Any]) -> PodSpec:
        """Add an init container after the others. Unless it is a sidecar, it is a floor, not an addition."""
        pod = copy_of(self)
        pod._init += (_read_container(Field(container), init=True),)
        return pod

    def with_resources(
        self, resources: Field | Mapping[str, Any], *, container: str | None = None, replace: bool = False
    ) -> PodSpec:
        """Lay `{"requests": ..., "limits": ...}` over a container's own, key by key, or `replace` them all.

        The container is the one of that name, or else the first. Absent `resources` change nothing.
        """
        field = Field(resources)
        if not field.present:
            return self
        requests, limits = read_resources(field)
        index = next((i for i, each in enumerate(self._containers) if each.name == container), 0)
        old = self._containers[index]
        if not replace:
            requests, limits = old.requests | requests, old.limits | limits
        pod = copy_of(self)
        new = Container(old.name, requests, limits)
        pod._containers = (*self._containers[:index], new, *self._containers[index + 1 :])
        return pod

    def with_node_rules(self, spec: Field | Mapping[str, Any]) -> PodSpec:
        """Add the `nodeSelector` and `tolerations` of `spec`, and take its `affinity` if it requires any."""
        field = Field(spec)
        pod = copy_of(self)
        pod._selector = self._selector | read_selector(field)
        pod._terms = read_affinity(field) or self._terms
        pod._tolerates += _tolerations_in(field)
        if self._source is None:
            pod._source = field
        return pod


def _tolerations_in(spec: Field) -> tuple[str, ...]:
    """Read a pod spec's tolerations, and refuse any that is of the wrong type."""
    for toleration in spec["tolerations"]:
        for name in ("key", "operator", "value", "effect"):
            toleration[name].text("")
    return read_tolerations(spec.value)


def copy_of(pod: PodSpec) -> PodSpec:
    new = object.__new__(PodSpec)
    new._containers, new._init, new._own, new._overhead = pod._containers, pod._init, pod._own, pod._overhead
    new._selector, new._terms, new._models, new._source = pod._selector, pod._terms, pod._models, pod._source
    new._annotations, new._claims, new._tolerates = pod._annotations, pod._claims, pod._tolerates
    return new


def read_pod(pod: PodSpec, spec: Field, *, flyte: bool = False) -> None:
    """Fill `pod` from a pod spec. Flyte's may leave out the containers, and may write a bare `gpu`."""
    containers = spec.required()["containers"]
    pod._source = spec
    pod._containers = tuple([_read_container(each, bare_gpu=flyte) for each in containers])
    if not pod._containers and not flyte:
        raise containers.error("a pod needs a container. List one here, or check the indentation.")
    pod._init = tuple([_read_container(each, init=True, bare_gpu=flyte) for each in spec["initContainers"]])
    spec.refuse_misplaced(_AMOUNT_KEYS, "a container's resources")
    if (own := spec["resources"]).present:
        pod._own = read_resources(own)
        for part in ("requests", "limits"):
            for name, member in own[part].items():
                if name not in (CPU, MEMORY) and not name.startswith("hugepages-"):
                    raise blame_key(member, "only a container can ask for this. Move it under one.")
    if (overhead := spec["overhead"]).present:
        pod._overhead = read_amounts(overhead)
    pod._selector, pod._terms = read_selector(spec), read_affinity(spec)
    pod._tolerates = _tolerations_in(spec)
    if spec._parent is not None and spec._key == "spec":
        _read_template(pod, spec._parent)
    if spec.value.get("resourceClaims"):
        pod._claims = spec["resourceClaims"]
        if flyte:
            # Flyte lays one pod spec over another, and no manifest comes with either. So check them now.
            _add_claims(pod._claims, _requested(pod), 1, lambda kind, name: None)


def pod_set_of(
    pod: PodSpec, count: int, name: str | None, find: Finder, note: Callable[[str], None]
) -> PodSet:
    """Apply the pod rule. `find` looks up the pod's claims, and `note` is told what is not counted."""
    amounts = _requested(pod)
    remarks = list(pod._annotations.remarks)
    if pod._annotations.shared_gpus or not _GPU_SHARES.isdisjoint(amounts):
        amounts = _with_whole_gpus(pod)
        remarks.append("asks for a share of a GPU, which counts as a whole device.")
    amounts.pop(_HAMI_PRIORITY, None)
    if pod._claims is not None:
        remarks += _add_claims(pod._claims, amounts, count, find)
    remarks += (
        f"asks for {key}, which counts as a custom resource and not as a GPU."
        for key, amount in amounts.items()
        if amount and ("gpu" in key or key.startswith("nvidia.com/")) and not is_device(key)
    )
    for remark in remarks:
        note(f"The pod set {name} {remark}" if name else f"A pod set {remark}")
    try:
        cpu, memory, disk = amounts.pop(CPU, None), amounts.pop(MEMORY, None), amounts.pop(DISK, None)
        devices = [key for key, amount in amounts.items() if amount and is_device(key)]
        if len(devices) > 1:
            raise InvalidInput(
                f"one pod asks for both {quote(devices[0])} and {quote(devices[1])}, "
                "but a pod set has one kind of accelerator. Keep one."
            )
        asked = _asked(pod, devices[0]) if devices else ()
        models, selector = resolve(pod._selector, pod._terms, asked, pod._annotations.model_rules)
        gpu: int | str | None = _whole(amounts[devices[0]]) if devices else None
        if models and models != (DEFAULT_FAMILY,):
            gpu = f"{'|'.join(models)}:{gpu}"
        custom = {key: _whole(amount) for key, amount in amounts.items() if amount and not is_device(key)}
        resources = Resources(
            None if cpu is None else f"{cpu}m", _whole(memory), _whole(disk), gpu, custom or None
        )
        return PodSet(
            count,
            resources,
            name=name,
            selector=selector or None,
            within=pod._annotations.within,
            tolerates=pod._tolerates or None,
        )
    except InvalidInput as error:
        if pod._source is None:
            raise
        raise pod._source.error(str(error)) from None


def _read_container(field: Field, *, init: bool = False, bare_gpu: bool = False) -> Container:
    field.required().refuse_misplaced(_AMOUNT_KEYS, "resources")
    field.refuse_misplaced(("nodeSelector", "affinity"), "the pod's spec")
    requests, limits = read_resources(field["resources"], bare_gpu=bare_gpu)
    restarts = init and field["restartPolicy"].choice(("Always", "OnFailure", "Never"), "Never") == "Always"
    return Container(str(field.value.get("name", "")), requests, limits, restarts)


def _read_template(pod: PodSpec, template: Field) -> None:
    template.refuse_misplaced(("resources", "nodeSelector", "affinity", "initContainers"), "spec")
    if template.value.get("metadata"):
        pod._annotations = read_annotations(template["metadata"].get("annotations"))


def _with_whole_gpus(pod: PodSpec) -> Amounts:
    """Return the requests of a pod that shares GPUs. Devices are counted whole, so a share is rounded up."""

    def rounded(container: Container) -> Container:
        amounts = container.limits | container.requests
        kept = {name: amount for name, amount in amounts.items() if name not in _GPU_SHARES}
        # HAMi gives one GPU to a container that states a share and no count.
        if len(kept) < len(amounts) and not any(map(is_device, kept)):
            kept[GPU] = 1000
        return container._replace(requests=kept, limits={})

    whole = copy_of(pod)
    whole._containers, whole._init = tuple(map(rounded, pod._containers)), tuple(map(rounded, pod._init))
    amounts = _requested(whole)
    if pod._annotations.shared_gpus and not any(map(is_device, amounts)):
        amounts[GPU] = pod._annotations.shared_gpus
    return amounts


def _add_claims(field: Field, amounts: Amounts, count: int, find: Finder) -> list[str]:
    """Add the claimed accelerators to `amounts`, and return the remarks about what was not counted."""
    claims = Claims(field, find, pod_count=count, has_accelerator=any(map(is_device, amounts)))
    for resource, amount in claims.amounts.items():
        amounts[resource] = amounts.get(resource, 0) + amount
    return claims.remarks


def _requested(pod: PodSpec) -> Amounts:
    running: Amounts = {}
    peak: Amounts = {}
    # Init containers run in order, each beside the sidecars started before it.
    for container in pod._init:
        for name, amount in (container.limits | container.requests).items():
            if container.restarts:
                running[name] = running.get(name, 0) + amount
            else:
                peak[name] = max(peak.get(name, 0), running.get(name, 0) + amount)
    for container in pod._containers:
        for name, amount in (container.limits | container.requests).items():
            running[name] = running.get(name, 0) + amount
    for name, amount in peak.items():
        running[name] = max(running.get(name, 0), amount)
    requests, limits = pod._own
    for name, amount in limits.items():
        # Huge pages cannot be overcommitted, so their limit is always the request.
        if name not in running or name not in (CPU, MEMORY):
            running[name] = amount
    running.update(requests)
    for name, amount in pod._overhead.items():
        running[name] = running.get(name, 0) + amount
    return running


def _asked(pod: PodSpec, resource: str) -> tuple[str, ...]:
    if resource == GPU and pod._models:
        return pod._models
    return (DEVICE_RESOURCES.get(resource) or canonical(resource.partition("/")[2]),)


def _whole(thousandths: int | None) -> Any:
    return None if thousandths is None else -(-thousandths // 1000)


def _amounts_of(resources: Resources) -> Amounts:
    whole = {
        MEMORY: resources.memory_bytes,
        DISK: resources.disk_bytes,
        GPU: resources.gpus,
        **resources.custom,
    }
    amounts = {name: amount * 1000 for name, amount in whole.items() if amount is not None}
    return amounts if resources.cpu_milli is None else {CPU: resources.cpu_milli, **amounts}
