"""What a node's labels say of its accelerators, and the labels by which a pod finds the nodes of a model."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Final, TypeAlias

from vecsched.demand._devices import (
    _FREE_MODEL_LABELS,
    _MODEL_LABELS,
    _PARTITION_LABELS,
    DEVICE_RESOURCES,
    MIG_PREFIX,
    is_model_label,
    model_in,
    renamed_model,
    says_shared,
)
from vecsched.demand._requests import GPU
from vecsched.model.accelerators import DEFAULT_FAMILY, SHARED, allows, canonical, family_of
from vecsched.model.errors import InvalidInput

Labels: TypeAlias = Mapping[str, str]

# A cloud's label for the model says nothing of these, and its autoscaler knows them too.
_QUALIFIERS: Final = (
    "karpenter.k8s.aws/instance-gpu-memory",
    "eks.amazonaws.com/instance-gpu-memory",
    "cloud.google.com/gke-gpu-sharing-strategy",
    "cloud.google.com/gke-max-shared-clients-per-gpu",
    *sorted(_PARTITION_LABELS),
)
# These tell apart nodes that have one label for different models. Those that autoscalers know come first.
_TIE_BREAKERS: Final = (
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "node.kubernetes.io/instance-type",
    "nvidia.com/gpu.product",
    "nvidia.com/gpu.replicas",
    "nvidia.com/mig.config",
)
_SELECTABLE: Final = _MODEL_LABELS | _FREE_MODEL_LABELS | {*_QUALIFIERS, *_TIE_BREAKERS}


def node_model(device: str, labels: Labels, *, is_renamed_when_shared: bool = False) -> str:
    """Return the model of what a node offers as the resource `device`.

    NVIDIA's plugin can offer shares as `DEVICE.shared`. Then `device` itself is not shared, whatever the
    labels say.
    """
    renamed = renamed_model(device)
    model = renamed or DEVICE_RESOURCES.get(device, DEFAULT_FAMILY)
    family = family_of(model)
    for key in _model_keys(labels)[:1]:
        with suppress(InvalidInput):
            # Pods ask by the resource's name, so a label may only refine it, as A100-80GB does A100.
            named = model_in(family, labels[key]).removesuffix(SHARED)
            if family_of(named) == family and (renamed is None or allows((renamed,), named)):
                model = named
    if family != DEFAULT_FAMILY:
        return model
    is_mixed = device.startswith(MIG_PREFIX)
    profiles = (labels[key] for key in sorted(_PARTITION_LABELS) if labels.get(key))
    if profile := device.removeprefix(MIG_PREFIX) if is_mixed else next(profiles, ""):
        with suppress(InvalidInput):
            sliced = canonical(f"{model.partition('MIG-')[0]}-MIG-{profile}")
            # Only a profile that was recognised is in lower case.
            if is_mixed or not sliced.isupper():
                model = sliced
    about = (f"{device if is_mixed else GPU}.", "cloud.google.com/")
    is_shared = any(says_shared(key, value) for key, value in labels.items() if key.startswith(about))
    return model.removesuffix(SHARED) + SHARED if is_shared and not is_renamed_when_shared else model


def model_selectors(groups: Iterable[tuple[str, Labels, bool]]) -> dict[str, list[dict[str, str]]]:
    """Return, for each model, the node selectors that lead to its nodes, and to no others if that can be.

    Each of `groups` is a model, the labels of some nodes that have it, and whether they are only declared.
    """
    kinds: dict[object, tuple[str, dict[str, str]]] = {}
    for model, labels, is_declared in groups:
        # A declared group that has no label for its model is known by those it has.
        keeps_all = is_declared and not _model_keys(labels)
        kept = {key: value for key, value in labels.items() if keeps_all or key in _SELECTABLE}
        if keeps_all or _model_keys(kept):
            kinds[model, frozenset(kept.items())] = model, kept
    found: dict[str, list[dict[str, str]]] = {}
    for model, labels in kinds.values():
        selector = _selector(labels, [theirs for other, theirs in kinds.values() if other != model])
        if selector and selector not in found.setdefault(model, []):
            found[model].append(selector)
    return found


def _selector(labels: dict[str, str], others: list[dict[str, str]]) -> dict[str, str]:
    """Prefer a cloud's label. An autoscaler adds no node for one that appears only once a driver runs."""
    if not (keys := _model_keys(labels)):
        return labels
    clouds = (key for key in keys if key in _MODEL_LABELS and not _is_drivers(key))
    first = next((key for key in clouds if not _is_vendor(labels[key])), keys[0])
    selector = {key: labels[key] for key in (first, *_QUALIFIERS) if key in labels}
    others = [each for each in others if selector.items() <= each.items()]
    for key in filter(labels.__contains__, _TIE_BREAKERS):
        alike = [each for each in others if each.get(key) == labels[key]]
        if len(alike) < len(others):
            selector[key], others = labels[key], alike
    return selector


def _model_keys(labels: Labels) -> list[str]:
    """Return the labels that name a node's accelerator, the most exact first."""
    keys = [k for k in labels.keys() & (_MODEL_LABELS | _FREE_MODEL_LABELS) if is_model_label(k, labels[k])]
    return sorted(keys, key=lambda key: (not _is_drivers(key), _is_vendor(labels[key]), key))


def _is_drivers(label: str) -> bool:
    return ".product" in label


def _is_vendor(value: str) -> bool:
    """Azure's label holds only the vendor."""
    return value.upper() == DEFAULT_FAMILY
