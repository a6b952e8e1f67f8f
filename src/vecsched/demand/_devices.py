"""Which devices and nodes a pod may use, from its resource names, node selector and required affinity.

A label that names an accelerator becomes the pod's models and leaves its selector, since every cloud
spells it differently and a fleet names the model once. A selector holds one value a label, so any other
rule that it cannot state (several values, `NotIn`, `Exists`) is left to the cluster's own scheduler.
"""

from functools import lru_cache
from typing import NamedTuple, TypeAlias

from vecsched.demand._fields import Field
from vecsched.demand._variables import refuse_variable
from vecsched.model.accelerators import _FAMILY_BY_MODEL, DEFAULT_FAMILY, SHARED, allows, canonical, family_of
from vecsched.model.errors import InvalidInput
from vecsched.model.names import parse_labels, parse_name

DEVICE_RESOURCES = {
    "nvidia.com/gpu": DEFAULT_FAMILY,
    "amd.com/gpu": "AMD",
    "google.com/tpu": "TPU",
    "habana.ai/gaudi": "Gaudi",
    "aws.amazon.com/neuron": "Neuron",
    "aws.amazon.com/neurondevice": "Neuron",
}
MIG_PREFIX = "nvidia.com/mig-"
PRODUCT_LABEL = "nvidia.com/gpu.product"
# The vendors whose device plugins can be set to offer a GPU under its model's name, such as nvidia.com/a100.
_FAMILY_BY_DOMAIN = {"nvidia.com": DEFAULT_FAMILY, "amd.com": "AMD"}

_MODEL_LABELS = frozenset(
    {
        "amd.com/gpu.product-name",
        "cloud.google.com/gke-accelerator",
        "cloud.google.com/gke-tpu-accelerator",
        "eks.amazonaws.com/instance-accelerator-name",
        "eks.amazonaws.com/instance-gpu-name",
        "karpenter.azure.com/sku-gpu-name",
        "karpenter.k8s.aws/instance-accelerator-name",
        "karpenter.k8s.aws/instance-gpu-name",
        "kubernetes.azure.com/accelerator",
        PRODUCT_LABEL,
    }
)
# An administrator chooses these values, so they count as models only where they are known ones.
_FREE_MODEL_LABELS = frozenset({"k8s.amazonaws.com/accelerator", "accelerator"})
_PARTITION_LABELS = frozenset(
    {"cloud.google.com/gke-gpu-partition-size", "k8s.amazonaws.com/gpu-partition-size"}
)
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Rule(NamedTuple):
    """A node's `label` must be among `values`, or must not be."""

    label: str
    values: tuple[str, ...]
    among: bool = True


# A node must meet every rule of a term, and any one of the terms.
Term: TypeAlias = tuple[Rule, ...]


def is_device(resource: str) -> bool:
    """Tell whether a Kubernetes resource name stands for an accelerator."""
    return resource in DEVICE_RESOURCES or resource.startswith(MIG_PREFIX) or bool(renamed_model(resource))


@lru_cache(maxsize=1024)
def renamed_model(resource: str) -> str | None:
    """Return the known model after which a resource is named, such as A100 for `nvidia.com/a100`."""
    domain, _, name = resource.partition("/")
    if domain not in _FAMILY_BY_DOMAIN:
        return None
    try:
        model = canonical(name)
    except InvalidInput:
        return None
    return model if _FAMILY_BY_MODEL.get(model) == _FAMILY_BY_DOMAIN[domain] else None


def label_name(field: Field) -> str:
    """Return the name of a node label, such as the one that a topology annotation holds."""
    field.parse(refuse_variable)
    return field.parse(lambda value: parse_name(value, "a node label"))


def read_selector(spec: Field) -> dict[str, str]:
    selector = spec["nodeSelector"]
    return (
        {label: _label_value(value, label) for label, value in selector.items()} if selector.present else {}
    )


def read_affinity(spec: Field) -> tuple[Term, ...]:
    affinity = spec["affinity"]
    if not affinity.present or not (required := affinity["nodeAffinity"][_REQUIRED]):
        return ()
    terms = []
    for term in required["nodeSelectorTerms"].required():
        rules = []
        for expression in term["matchExpressions"]:
            label, operator = expression["key"].text(), expression["operator"].choice(_OPERATORS)
            if operator in ("In", "NotIn"):
                values = tuple(_label_value(value, label) for value in expression["values"].required())
                rules.append(Rule(label, values, operator == "In"))
        # An empty term matches no node.
        if term["matchExpressions"] or term["matchFields"]:
            terms.append(tuple(rules))
    return tuple(terms)


def resolve(
    selector: dict[str, str], terms: tuple[Term, ...], asked: tuple[str, ...], model_rules: Term = ()
) -> tuple[tuple[str, ...], dict[str, str]]:
    """Return the models and the labels of a pod that asks for a device of one of `asked`, or for none.

    `model_rules` narrow the models of a pod that asks for an NVIDIA device, and mean nothing to any other.
    """
    if not asked or family_of(asked[0]) != DEFAULT_FAMILY:
        model_rules = ()
    if not selector and not terms and not model_rules:
        return asked, selector
    always = tuple(Rule(label, (value,)) for label, value in selector.items()) + model_rules
    possible = [found for term in terms or ((),) if (found := _resolve_term(always + term, asked))]
    if not possible:
        raise InvalidInput(
            "no node can match this pod: its node selector, affinity and accelerator contradict one another. "
            "Remove the rule that is wrong."
        )
    models = tuple(dict.fromkeys(model for models, _ in possible for model in models))
    common = {
        label: value
        for label, value in possible[0][1].items()
        if all(labels.get(label) == value for _, labels in possible)
    }
    return models, common


def model_in(family: str, name: str) -> str:
    """Return the model that `name` stands for, on a device known to be of `family`."""
    refuse_variable(name)
    model = canonical(name)
    if family_of(model) == family or model.removesuffix(SHARED) in _FAMILY_BY_MODEL:
        return model
    return canonical(f"{family}-{name}")


def is_model_label(label: str, *values: str) -> bool:
    """Tell whether a rule on this label becomes part of a pod's models, and so leaves its selector."""
    return label in _PARTITION_LABELS or _names_models(label, values, DEFAULT_FAMILY)


def says_shared(label: str, value: str) -> bool:
    """Tell whether a label of NVIDIA's or of GKE's says that devices are shared, by time-slicing or MPS."""
    if label.startswith("nvidia.com/") and label.endswith(".product"):
        return value.endswith(SHARED)
    if label.startswith(("nvidia.com/", "cloud.google.com/gke-")):
        if label.endswith("sharing-strategy"):
            return value not in ("", "none")
        if label.endswith((".replicas", "-max-shared-clients-per-gpu")):
            return value.isdecimal() and int(value) > 1
    return False


def _label_value(field: Field, label: str) -> str:
    field.parse(lambda value: refuse_variable(f"{label} {value}"))
    return field.parse(lambda value: parse_labels({label: value}, "label")[label])


def _resolve_term(rules: Term, asked: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, str]] | None:
    family = family_of(asked[0]) if asked else ""
    parents = list(dict.fromkeys(_parent(model) or family for model in asked))
    profiles = list(dict.fromkeys(map(mig_profile, asked)))
    allowed: dict[str, list[str]] = {}
    for label, values, among in sorted(rules, key=lambda rule: not rule.among):
        if asked and _names_models(label, values, family):
            named = [model_in(family, value) for value in values]
            parents = (
                _narrowed(parents, [_parent(m) or family for m in named])
                if among
                else _without(parents, [model for model in named if not model.endswith(SHARED)])
            )
            if among and profiles == [""]:
                profiles = list(dict.fromkeys(map(mig_profile, named)))
        elif family == DEFAULT_FAMILY and among and label in _PARTITION_LABELS:
            profiles = [value for value in values if profiles == [""] or value in profiles]
        elif among or label in allowed:
            allowed[label] = [value for value in allowed.get(label, values) if (value in values) == among]
    models = tuple(
        (canonical(f"{parent}-MIG-{profile}") if profile else parent) + suffix
        for parent in parents
        for profile in profiles
        for suffix in _sharing(rules, asked, parent)
    )
    if (asked and not models) or not all(allowed.values()):
        return None
    return models, {label: values[0] for label, values in allowed.items() if len(values) == 1}


def _sharing(rules: Term, asked: tuple[str, ...], parent: str) -> list[str]:
    """Return the suffixes with which a pod may have a device: none for all of it, `SHARED` for a share."""
    named = asked
    if family_of(parent) == DEFAULT_FAMILY and not any(model.endswith(SHARED) for model in asked):
        for label, values, among in rules:
            # Where slices have a resource of their own, the product label is about the whole devices.
            if not among or (label == PRODUCT_LABEL and mig_profile(asked[0])):
                continue
            if all(says_shared(label, value) for value in values):
                return [SHARED]
            if label == PRODUCT_LABEL and all(values) and named is asked:
                named = tuple(map(canonical, values))
    agreeing = (model for model in named if _narrowed([parent], [_parent(model) or parent]))
    return list(dict.fromkeys(SHARED if model.endswith(SHARED) else "" for model in agreeing))


def mig_profile(model: str) -> str:
    """Return the profile of a MIG model, such as 1g.5gb. It is empty for any other."""
    return model.removesuffix(SHARED).partition("MIG-")[2]


def _parent(model: str) -> str:
    return model.removesuffix(SHARED).partition("MIG-")[0].rstrip("-")


def _names_models(label: str, values: tuple[str, ...], family: str) -> bool:
    if label in _FREE_MODEL_LABELS and all(values):
        return all(_parent(canonical(value)) in (family, *_FAMILY_BY_MODEL) for value in values)
    return label in _MODEL_LABELS and all(values)


def _narrowed(models: list[str], named: list[str]) -> list[str]:
    """Return the narrower of each pair that agrees: of NVIDIA and A100, A100."""
    kept = [b if allows((a,), b) else a for a in models for b in named if allows((a,), b) or allows((b,), a)]
    return list(dict.fromkeys(kept))


def _without(models: list[str], excluded: list[str]) -> list[str]:
    """A demand lists what it allows, so a family less some models is its other known ones."""
    if not excluded:
        return models
    spelt_out = [
        each for model in models for each in [m for m, f in _FAMILY_BY_MODEL.items() if f == model] or [model]
    ]
    return [model for model in spelt_out if model not in excluded and family_of(model) not in excluded]
