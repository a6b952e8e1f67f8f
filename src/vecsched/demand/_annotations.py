"""What a pod's annotations ask of the schedulers that read them: Kueue, KAI and HAMi."""

from typing import NamedTuple

from vecsched.demand._devices import PRODUCT_LABEL, Rule, Term, label_name, model_in
from vecsched.demand._fields import Field
from vecsched.demand._requests import GPU, read_amount
from vecsched.model import InvalidInput
from vecsched.model.accelerators import DEFAULT_FAMILY, known_model
from vecsched.model.errors import quote

_KUEUE = "kueue.x-k8s.io/podset-"
_HAMI_MODELS = {"nvidia.com/use-gputype": True, "nvidia.com/nouse-gputype": False}


class Annotations(NamedTuple):
    """The annotations of one pod that bear on its demand."""

    # The node label of which all the pods of the set must share one value.
    within: str | None = None
    # The GPUs of which KAI gives the pod a share, in thousandths as all amounts are.
    shared_gpus: int = 0
    # The NVIDIA models that HAMi may or may not give the pod.
    model_rules: Term = ()
    # What was seen and is not counted. Each is a sentence without its subject, which is the pod set.
    remarks: tuple[str, ...] = ()


def read_annotations(annotations: Field) -> Annotations:
    if not annotations.items():
        return Annotations()
    required = annotations.get(f"{_KUEUE}required-topology")
    within = label_name(required) if required.present else None
    shared_gpus = 0
    if annotations.get("gpu-fraction") or annotations.get("gpu-memory"):
        shared_gpus = read_amount(annotations.get("gpu-fraction-num-devices") or Field(1), GPU)
    rules = tuple(
        Rule(PRODUCT_LABEL, models, among)
        for key, among in _HAMI_MODELS.items()
        if annotations.get(key).text("") and (models := annotations.get(key).parse(_hami_models))
    )
    return Annotations(within, shared_gpus, rules, _topology_remarks(annotations, within))


def _topology_remarks(annotations: Field, within: str | None) -> tuple[str, ...]:
    remarks = []
    if (preferred := annotations.get(f"{_KUEUE}preferred-topology")).present:
        if within:
            raise preferred.error("a topology is either required or preferred. Keep one of the annotations.")
        remarks.append(f"prefers nodes of one {label_name(preferred)}, but may be placed on several.")
    if (sliced := annotations.get(f"{_KUEUE}slice-required-topology")).present:
        remarks.append(f"needs each of its slices within one {label_name(sliced)}, which is not checked.")
    if annotations.get(f"{_KUEUE}slice-required-topology-constraints").present:
        remarks.append("has topology constraints on its slices, which are not checked.")
    if within and (group := annotations.get(f"{_KUEUE}group-name").text("")):
        remarks.append(
            f"must share its {within} with the rest of group {quote(group)}, which is not checked."
        )
    return tuple(remarks)


def _hami_models(text: str) -> tuple[str, ...]:
    """HAMi looks for each name inside a card's product name, so people write 4090 for an RTX 4090."""
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise InvalidInput(f"{quote(text)} names no GPU model. Write a list such as A100,H100.")
    return tuple(known_model(f"RTX{name}") or model_in(DEFAULT_FAMILY, name) for name in names)
