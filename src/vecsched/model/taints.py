"""Taints, which keep pods off nodes, and the tolerations that let a pod past them.

The rule is that of Kubernetes for the effect NoSchedule. The toleration `key` is its operator Exists, and
`key=value` is its operator Equal. A taint without a value has the empty value.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Final

from vecsched.model.errors import invalid, quote
from vecsched.model.names import parse_names

# Clouds taint accelerator nodes with the name of their resource, to keep other work off them.
ACCELERATOR_TAINTS: Final = (
    *("nvidia.com/gpu", "amd.com/gpu", "google.com/tpu", "habana.ai/gaudi"),
    *("aws.amazon.com/neuron", "aws.amazon.com/neurondevice"),
)


def parse_taints(values: object, what: str = "taints") -> tuple[str, ...]:
    """Return taints in sorted order, each once. `key=` is the same taint as `key`."""
    return tuple(sorted({each.removesuffix("=") for each in _parse(values, what)}))


def parse_tolerations(values: object, what: str = "tolerates") -> tuple[str, ...]:
    """Return tolerations in sorted order, each once."""
    return tuple(sorted(set(_parse(values, what))))


def with_implied(tolerations: tuple[str, ...], gpus: int | None) -> tuple[str, ...]:
    """Add what a pod tolerates by asking for GPUs, as Kubernetes' ExtendedResourceToleration does."""
    return tolerations + ACCELERATOR_TAINTS if gpus else tolerations


def untolerated(taints: Iterable[str], tolerations: Collection[str]) -> list[str]:
    """Return the taints that keep a pod with these tolerations off a node."""
    found = []
    for taint in taints:
        key, _, value = taint.partition("=")
        if key not in tolerations and f"{key}={value}" not in tolerations:
            found.append(taint)
    return found


def _parse(values: object, what: str) -> tuple[str, ...]:
    # Labels are a mapping, and so is each taint of a Kubernetes manifest.
    for each in values if isinstance(values, list | tuple) else [values]:
        if isinstance(each, Mapping):
            raise invalid(f'{what} cannot hold a mapping. Write a list such as ["spot", "team=vision"].')
    texts = () if values is None else parse_names(values, what)
    for index, text in enumerate(texts):
        if fault := _fault(text):
            place = () if isinstance(values, str) else (index,)
            raise invalid(f"{quote(text)} in {what} {fault}", *place)
    return texts


def _fault(text: str) -> str | None:
    key, _, value = text.partition("=")
    if ":" in text:
        return "names an effect. Leave out the colon and what follows it: every taint acts as NoSchedule."
    if not key or "=" in value or any(each.isspace() or each in ",*" for each in text):
        return "is not a key or key=value. Write each one by itself, such as spot or team=vision."
    return None
