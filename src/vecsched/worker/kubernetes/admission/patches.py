"""The merge patches that release and suspend an object, and that let its pods be scheduled.

Kubernetes fixes most of a pod template once its object has run. So a template gets only marks that are the
same for every attempt: two labels, and a scheduling gate. What an attempt has chosen, the GPU model or the
node, is written on each pod as its gate is removed.
"""

import json
import re
from collections.abc import Sequence
from typing import Final

from vecsched.worker.kubernetes.admission import names, reading
from vecsched.worker.kubernetes.admission.kinds import AdmittedKind, Marker, at, inner
from vecsched.worker.kubernetes.api import Object

_REQUIRED: Final = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")


def annotate(annotations: dict[str, str]) -> Object:
    return {"metadata": {"annotations": annotations}}


def suspend(kind: AdmittedKind, value: bool = True) -> Object:
    patch: Object = {}
    inner(patch, *kind.suspend_path[:-1])[kind.suspend_path[-1]] = value
    return patch


def marked_spec(
    kind: AdmittedKind,
    obj: Object,
    documents: list[Object],
    pod_sets: Sequence[str | None],
    tolerated: Sequence[str] | None,
) -> Object:
    """Return the fields of an object's spec that change when its pod templates are marked.

    With `tolerated`, the pods need no gate, and so their tolerations go into the template.
    """

    def mark(pod_set: str | int, template: Object) -> None:
        span, spec = _span(pod_set, pod_sets), inner(template, "spec")
        labels = {names.MEMBER_OF: obj["metadata"]["uid"], names.POD_SETS: span}
        inner(template, "metadata", "labels").update(labels)
        if tolerated is not None:
            spec.update(_tolerations(spec, tolerated))
        elif span and not names.is_gated(template, (names.PLACEMENT_GATE,)):
            spec["schedulingGates"] = [*(spec.get("schedulingGates") or ()), {"name": names.PLACEMENT_GATE}]

    marked = reading.copy(obj)
    kind.mark_pods(marked, Marker(mark, tuple(pod_sets), documents))
    return {key: value for key, value in marked["spec"].items() if obj["spec"].get(key) != value}


def is_marked(
    kind: AdmittedKind, obj: Object, documents: list[Object], pod_sets: Sequence[str | None]
) -> bool:
    """Tell whether every pod template still has the labels by which the object's pods are counted."""
    found = []

    def check(pod_set: str | int, template: Object) -> None:
        labels = at(template, "metadata", "labels") or {}
        wanted = obj["metadata"]["uid"], _span(pod_set, pod_sets)
        found.append((labels.get(names.MEMBER_OF), labels.get(names.POD_SETS)) == wanted)

    kind.mark_pods(reading.copy(obj), Marker(check, tuple(pod_sets), documents))
    return all(found)


def _span(pod_set: str | int, pod_sets: Sequence[str | None]) -> str:
    """Return the first and last pod set of a template, as in `2-5`, or "" if the demand does not count it.

    A template has several if the demand numbers its copies, as it does for a JobSet's exclusive topology.
    """
    if isinstance(pod_set, int):
        return f"{pod_set}-{pod_set}"
    found = [index for index, name in enumerate(pod_sets) if name == pod_set] or [
        index for index, name in enumerate(pod_sets) if re.fullmatch(rf"{re.escape(pod_set)}-\d+", name or "")
    ]
    return f"{found[0]}-{found[-1]}" if found else ""


def release(kind: AdmittedKind, spec: Object, attempt: str) -> Object:
    """`spec` is from `marked_spec`. One write both releases the object and records that it was released."""
    patch = {**annotate({names.RELEASED: attempt}), "spec": spec}
    inner(patch, *kind.suspend_path[:-1])[kind.suspend_path[-1]] = False
    return patch


def ungate(
    pod: Object,
    annotations: dict[str, str],
    node: str | None,
    selectors: list[dict[str, str]],
    tolerated: Sequence[str],
) -> Object:
    """Let a pod be scheduled: on `node` if there is one, or else on one that matches any of `selectors`."""
    gates = [each for each in pod["spec"]["schedulingGates"] if each["name"] not in names.GATES]
    spec = {"schedulingGates": gates, **_tolerations(pod["spec"], tolerated)}
    terms = json.loads(json.dumps(at(pod["spec"], *_REQUIRED, "nodeSelectorTerms") or []))
    if node is not None:
        choices = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    else:
        choices = _model_terms(selectors)
    if choices:
        # Kubernetes lets a gated pod's terms be narrowed, and refuses any more terms.
        for term in terms:
            for key, rules in choices[0].items():
                term[key] = [*(term.get(key) or ()), *rules]
        inner(spec, *_REQUIRED)["nodeSelectorTerms"] = terms or choices
    return {**annotate(annotations), "spec": spec}


def _model_terms(selectors: list[dict[str, str]]) -> list[Object]:
    """Return as few node selector terms as will do: one for all the selectors that have the same one key."""
    values: dict[str, list[str]] = {}
    for each in selectors:
        if len(each) == 1:
            ((key, value),) = each.items()
            values.setdefault(key, []).append(value)
    terms = [{key: listed} for key, listed in values.items()]
    terms += ({key: [value] for key, value in each.items()} for each in selectors if len(each) > 1)
    return [
        {
            "matchExpressions": [
                {"key": key, "operator": "In", "values": listed} for key, listed in term.items()
            ]
        }
        for term in terms
    ]


def _tolerations(spec: Object, keys: Sequence[str]) -> Object:
    given = spec.get("tolerations") or []
    missing = [each for key in keys if (each := {"key": key, "operator": "Exists"}) not in given]
    return {"tolerations": [*given, *missing]} if missing else {}
