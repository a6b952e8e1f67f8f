"""Accelerators that nodes offer through Dynamic Resource Allocation, and not as extended resources.

A driver publishes a node's devices in ResourceSlices, grouped in pools. The scheduler writes into each
ResourceClaim which devices it was given, and for which pods.
"""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Final, NamedTuple, TypeAlias

from vecsched._log import log
from vecsched.demand._claims import _MIG_CLASS, _RESOURCE_BY_CLASS
from vecsched.demand._devices import DEVICE_RESOURCES, mig_profile, model_in
from vecsched.demand._node_labels import node_model
from vecsched.model import InvalidInput, VecschedError
from vecsched.model.accelerators import canonical, family_of
from vecsched.worker.kubernetes.api import EVERYWHERE, Api, KubeApiError, Object, Resource
from vecsched.worker.kubernetes.informer import Informer

_VERSION: Final = "resource.k8s.io/v1"
SLICES: Final = Resource(_VERSION, "ResourceSlice", "resourceslices", namespaced=False)
CLAIMS: Final = Resource(_VERSION, "ResourceClaim", "resourceclaims")
CLAIM_TEMPLATES: Final = Resource(_VERSION, "ResourceClaimTemplate", "resourceclaimtemplates")
# Each of the known drivers has the name of its class of whole devices.
DEVICE_CLASSES: Final = frozenset({*_RESOURCE_BY_CLASS, _MIG_CLASS})
_ATTRIBUTES: Final = ("type", "productName", "profile")
_WHOLE_TYPES: Final = ("gpu", "amdgpu", None)

_Pool: TypeAlias = tuple[str, str]  # the driver, and the pool's name


class _Kind(NamedTuple):
    driver: str
    attributes: tuple[tuple[str, str], ...]


class _Device(NamedTuple):
    # The devices that are ways of cutting up one GPU have the same `hardware`.
    hardware: str
    kind: _Kind | None  # None if it is not counted


class _Slice(NamedTuple):
    pool: _Pool
    generation: int
    devices: dict[str, _Device]


class Offer(NamedTuple):
    device_class: str
    model: str
    devices: int


class DraDevices:
    """`on_change` is called with the name of a node whose devices, or their claims, may have changed."""

    def __init__(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._slices: dict[str, dict[str, _Slice]] = {}  # by node, then by uid
        self._node_of_slice: dict[str, str] = {}
        self._node_of_pool: dict[_Pool, str] = {}
        # By pool, then by uid: the pods that a claim is for, and the names of its devices.
        self._claims: dict[_Pool, dict[str, tuple[list[str], list[str]]]] = {}
        self._pools_of_claim: dict[str, list[_Pool]] = {}
        self._kinds_of_model: dict[str, set[_Kind]] = {}

    async def read(self, api: Api) -> list[Informer]:
        """Read slices and claims. Return the informers that keep them current, if the cluster lets us."""
        claims = Informer(api, CLAIMS, self.put_claim, self.drop_claim, namespace=EVERYWHERE)
        informers = [claims, Informer(api, SLICES, self.put_slice, self.drop_slice)]
        try:
            # Claims come first: without them, devices that are in use would count as free.
            for informer in informers:
                await informer.read()
        except KubeApiError as error:
            if error.code == 403:
                hint = (
                    "GPUs that are offered only through DRA count as 0. Apply the role in deploy/worker.yaml."
                )
                log("dra_devices_unknown", logging.WARNING, error=str(error), hint=hint)
            elif error.code != 404:
                raise VecschedError(
                    f"{api.server}: the nodes' devices cannot be read ({error}). Try again."
                ) from None
            return []
        return informers

    def put_slice(self, obj: Object) -> None:
        spec, uid = obj["spec"], obj["metadata"]["uid"]
        if (driver := spec["driver"]) not in _RESOURCE_BY_CLASS or not (node := spec.get("nodeName")):
            return
        devices = {each["name"]: _device(driver, each) for each in spec.get("devices") or ()}
        pool = driver, spec["pool"]["name"]
        self._slices.setdefault(node, {})[uid] = _Slice(pool, spec["pool"]["generation"], devices)
        self._node_of_slice[uid] = self._node_of_pool[pool] = node
        self._on_change(node)

    def drop_slice(self, uid: str) -> None:
        if (node := self._node_of_slice.pop(uid, None)) is None:
            return
        pool = self._slices[node].pop(uid).pool
        if all(each.pool != pool for each in self._slices[node].values()):
            self._node_of_pool.pop(pool, None)
        if not self._slices[node]:
            del self._slices[node]
        self._on_change(node)

    def put_claim(self, obj: Object) -> None:
        uid, status = obj["metadata"]["uid"], obj.get("status") or {}
        self.drop_claim(uid)
        pods = [each["uid"] for each in status.get("reservedFor") or ()]
        names: dict[_Pool, list[str]] = {}
        for each in status.get("allocation", {}).get("devices", {}).get("results") or ():
            # Access for monitoring leaves a device free.
            if each["driver"] in _RESOURCE_BY_CLASS and not each.get("adminAccess"):
                names.setdefault((each["driver"], each["pool"]), []).append(each["device"])
        self._pools_of_claim[uid] = list(names)
        for pool, devices in names.items():
            self._claims.setdefault(pool, {})[uid] = pods, devices
            self._pool_changed(pool)

    def drop_claim(self, uid: str) -> None:
        for pool in self._pools_of_claim.pop(uid, ()):
            del self._claims[pool][uid]
            if not self._claims[pool]:
                del self._claims[pool]
            self._pool_changed(pool)

    def _pool_changed(self, pool: _Pool) -> None:
        if pool in self._node_of_pool:
            self._on_change(self._node_of_pool[pool])

    def _devices_of(self, node: str) -> dict[_Pool, dict[str, _Device]]:
        """While a driver replaces a pool, only the slices of its newest generation count."""
        newest: dict[_Pool, int] = {}
        found: dict[_Pool, dict[str, _Device]] = {}
        for each in sorted(self._slices.get(node, {}).values(), key=lambda each: -each.generation):
            if newest.setdefault(each.pool, each.generation) == each.generation:
                found.setdefault(each.pool, {}).update(each.devices)
        return found

    def _counted(self, node: str) -> tuple[_Kind | None, set[tuple[_Pool, str]]]:
        """Return the kind of device of which a node has the most, and the hardware of that kind."""
        pools = self._devices_of(node).items()
        every = {(each.kind, pool, each.hardware) for pool, devices in pools for each in devices.values()}
        counts = Counter(kind for kind, _, _ in every if kind is not None)
        most = min(counts, key=lambda kind: (-counts[kind], kind), default=None)
        return most, {(pool, hardware) for kind, pool, hardware in every if most and kind == most}

    def offer(self, node: str, labels: Mapping[str, str]) -> Offer | None:
        kind, hardware = self._counted(node)
        if kind is None:
            return None
        model = _model(kind, labels)
        self._kinds_of_model.setdefault(model, set()).add(kind)
        return Offer(_class_of(model), model, len(hardware))

    def holders(self, node: str) -> list[list[str]]:
        """Return, for each of the devices in a node's offer that is claimed, the uids of its pods."""
        _, counted = self._counted(node)
        held: dict[tuple[_Pool, str], list[str]] = {}
        for pool, devices in self._devices_of(node).items():
            for pods, names in self._claims.get(pool, {}).values():
                for name in devices.keys() & names:
                    if (key := (pool, devices[name].hardware)) in counted:
                        held.setdefault(key, []).extend(pods)
        return list(held.values())

    def request(self, model: str, count: int) -> Object:
        """Return the part of a claim that asks for devices of a model, by the attributes that they have."""
        exactly: Object = {"deviceClassName": _class_of(model), "count": count}
        choices = [" && ".join(_tests(kind)) for kind in sorted(self._kinds_of_model.get(model, ()))]
        if choices and all(choices):
            exactly["selectors"] = [{"cel": {"expression": " || ".join(choices)}}]
        return {"name": "gpus", "exactly": exactly}


def _device(driver: str, device: Object) -> _Device:
    given = {
        name.removeprefix(f"{driver}/"): value.get("string")
        for name, value in (device.get("attributes") or {}).items()
    }
    counters = device.get("consumesCounters") or ()
    # A slice that is made on demand is part of a GPU that is counted whole.
    is_slice = given.get("type") == "mig" and given.get("profile") and not counters
    is_usable = all(
        taint["effect"] not in ("NoSchedule", "NoExecute") for taint in device.get("taints") or ()
    )
    kind = _Kind(driver, tuple((name, given[name]) for name in _ATTRIBUTES if given.get(name)))
    is_counted = is_usable and (is_slice or given.get("type") in _WHOLE_TYPES)
    return _Device(counters[0]["counterSet"] if counters else device["name"], kind if is_counted else None)


def _model(kind: _Kind, labels: Mapping[str, str]) -> str:
    attributes, device = dict(kind.attributes), _RESOURCE_BY_CLASS[kind.driver]
    model = family = DEVICE_RESOURCES[device]
    with suppress(InvalidInput):
        name = attributes.get("productName")
        named = model_in(family, name) if name else node_model(device, labels)
        model = named if family_of(named) == family else family
        if attributes.get("type") == "mig":
            model = canonical(f"{model}-MIG-{attributes['profile']}")
    return model


def _class_of(model: str) -> str:
    by_family = {DEVICE_RESOURCES[device]: name for name, device in _RESOURCE_BY_CLASS.items()}
    return _MIG_CLASS if mig_profile(model) else by_family[family_of(model)]


def _tests(kind: _Kind) -> Iterator[str]:
    """Yield the CEL conditions that a kind meets. To read an attribute that a device lacks is an error."""
    attributes = f"device.attributes[{json.dumps(kind.driver)}]"
    for name, value in kind.attributes:
        yield f'"{name}" in {attributes} && {attributes}.{name} == {json.dumps(value, ensure_ascii=False)}'
