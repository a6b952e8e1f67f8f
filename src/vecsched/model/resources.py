"""An amount of each resource: what a pod asks, a node has or a queue may use."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Never, SupportsFloat, TypeAlias

import attrs

from vecsched.model.accelerators import canonical, known_model
from vecsched.model.errors import InvalidInput, inside, invalid, quote, relocate, unknown_key
from vecsched.model.limits import MAX_CUSTOM, MAX_MODELS
from vecsched.model.names import EMPTY, FrozenMap, parse_mapping, parse_name
from vecsched.model.quantities import (
    exact_bytes,
    exact_cpu,
    format_bytes,
    format_cpu,
    parse_bytes,
    parse_count,
    parse_cpu,
)

Quantity: TypeAlias = SupportsFloat | str
RESOURCE_NAMES = ("cpu", "memory", "disk", "gpu", "custom")

_set = object.__setattr__


@attrs.frozen(init=False, repr=False)
class Resources:
    """Amounts of CPU, memory, disk, accelerators and custom resources. One left out is None.

    `gpu` is a count (`8`), a model and a count (`"H100:8"`) or a choice of models (`"H100|H200:8"`).
    """

    cpu_milli: int | None
    memory_bytes: int | None
    disk_bytes: int | None
    gpus: int | None
    gpu_models: tuple[str, ...]
    custom: Mapping[str, int]

    def __init__(
        self,
        cpu: Quantity | None = None,
        memory: Quantity | None = None,
        disk: Quantity | None = None,
        gpu: Quantity | None = None,
        custom: Mapping[str, Quantity] | None = None,
        **misspelt: Never,
    ) -> None:
        for key in misspelt:
            raise _unknown_resource(key)
        # One handler for all fields: entering a context for each would triple the cost.
        field = "cpu"
        try:
            _set(self, "cpu_milli", None if cpu is None else parse_cpu(cpu))
            field = "memory"
            _set(self, "memory_bytes", None if memory is None else parse_bytes(memory))
            field = "disk"
            _set(self, "disk_bytes", None if disk is None else parse_bytes(disk, "disk"))
            field = "gpu"
            if isinstance(gpu, str):
                gpus, models = _parse_gpu(gpu)
                _set(self, "gpus", gpus)
                _set(self, "gpu_models", models)
            elif gpu is not None and type(gpu) is not int and isinstance(gpu, Mapping):
                raise InvalidInput(f'gpu {quote(gpu)} is a mapping. Write a model and a count: "H100:8".')
            else:
                _set(self, "gpus", None if gpu is None else parse_count(gpu, "gpu"))
                _set(self, "gpu_models", ())
            field = "custom"
            _set(self, "custom", EMPTY if custom is None else _parse_custom(custom))
        except InvalidInput as error:
            relocate(error, field)
            raise

    def __repr__(self) -> str:
        return f"Resources({', '.join(f'{key}={value!r}' for key, value in arguments_of(self).items())})"

    def __str__(self) -> str:
        parts = []
        if self.cpu_milli is not None:
            parts.append(f"{format_cpu(self.cpu_milli)} CPU")
        if self.memory_bytes is not None:
            parts.append(f"{format_bytes(self.memory_bytes)} memory")
        if self.disk_bytes is not None:
            parts.append(f"{format_bytes(self.disk_bytes)} disk")
        if self.gpus is not None:
            parts.append(f"{self.gpus} {'|'.join(self.gpu_models) or 'GPU'}")
        parts += (f"{amount} {name}" for name, amount in self.custom.items())
        return ", ".join(parts) or "nothing"


ResourcesLike: TypeAlias = Resources | Mapping[str, Any]


def as_resources(value: object, what: str = "resources") -> Resources:
    """Return `value` if it is a `Resources`, or build one from a mapping of its arguments."""
    if isinstance(value, Resources):
        return value
    if not isinstance(value, Mapping):
        raise InvalidInput(f'{what} must be Resources or a mapping such as {{"cpu": 8}}, not {quote(value)}.')
    for key in value:
        if key not in RESOURCE_NAMES:
            raise _unknown_resource(key)
    return Resources(**value)


def arguments_of(resources: Resources) -> dict[str, Any]:
    """Return the plain arguments that build an equal `Resources`."""
    arguments: dict[str, Any] = {}
    if resources.cpu_milli is not None:
        arguments["cpu"] = exact_cpu(resources.cpu_milli)
    if resources.memory_bytes is not None:
        arguments["memory"] = exact_bytes(resources.memory_bytes)
    if resources.disk_bytes is not None:
        arguments["disk"] = exact_bytes(resources.disk_bytes)
    if resources.gpus is not None:
        models = "|".join(resources.gpu_models)
        arguments["gpu"] = f"{models}:{resources.gpus}" if models else resources.gpus
    if resources.custom:
        arguments["custom"] = dict(resources.custom)
    return arguments


def amounts_of(resources: Resources) -> dict[str, int]:
    """Return each amount in base units under its resource's name, with 0 for one that is unset."""
    return {
        "cpu": resources.cpu_milli or 0,
        "memory": resources.memory_bytes or 0,
        "disk": resources.disk_bytes or 0,
        "gpu": resources.gpus or 0,
        **resources.custom,
    }


def _unknown_resource(key: object) -> InvalidInput:
    if key in ("selector", "name", "within", "spread_by", "spread_limit", "tolerates"):
        return invalid(f"{quote(key)} is not a resource. Give it to a PodSet.", str(key), key=True)
    meant = {"ram": "memory", "cores": "cpu", "storage": "disk", "ephemeral-storage": "disk"}
    if isinstance(key, str) and key.lower() in meant:
        message = f'unknown resource {quote(key)}. Did you mean "{meant[key.lower()]}"?'
        return invalid(message, key, key=True)
    if isinstance(key, str) and (model := known_model(key)):
        message = f'{quote(key)} is a GPU model, not a resource. Give it in gpu, as in "{model}:8".'
        return invalid(message, key, key=True)
    return unknown_key(key, RESOURCE_NAMES, "resource")


@lru_cache(maxsize=4096)
def _parse_gpu(text: str) -> tuple[int, tuple[str, ...]]:
    names, colon, count = text.rpartition(":")
    if not colon:
        if text.strip().lstrip("+-").lower() not in ("nan", "inf") and any(c.isalpha() for c in text[:-1]):
            raise InvalidInput(
                f'gpu {quote(text)} is not a count. Write 8, or a model and a count: "H100:8".'
            )
        return parse_count(text, "gpu"), ()
    if names.strip().isdigit() and not count.strip().isdigit():
        raise InvalidInput(f'gpu {quote(text)} has the count first. Write the model first: "H100:8".')
    choices = names.split("|")
    if len(choices) > MAX_MODELS:
        raise InvalidInput(f"gpu names {len(choices):,} models, above the limit of {MAX_MODELS}. Name fewer.")
    with inside(owner=f"gpu {quote(text)}"):
        return parse_count(count, "the count"), tuple(dict.fromkeys(map(canonical, choices)))


def _parse_custom(value: object) -> FrozenMap[int]:
    given = parse_mapping(value, "custom", '{"licenses": 2}')
    if len(given) > MAX_CUSTOM:
        raise InvalidInput(
            f"{len(given):,} custom resources are above the limit of {MAX_CUSTOM}. Name fewer."
        )
    amounts = {}
    for key, amount in given.items():
        with inside(str(key)):
            name = parse_name(key, "the name of a custom resource")
            if name.lower() in RESOURCE_NAMES[:-1]:
                raise invalid(f"{quote(name)} is not a custom resource. Move it out of custom.", key=True)
            amounts[name] = parse_count(amount, f"custom resource {quote(name)}: the amount")
    return FrozenMap(amounts) if amounts else EMPTY
