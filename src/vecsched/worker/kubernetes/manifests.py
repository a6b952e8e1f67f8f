"""Builds the Kubernetes object that is created for an assignment."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple

from vecsched._plugins import summary
from vecsched.demand._bundles import Bundle
from vecsched.demand._devices import is_model_label
from vecsched.demand._tolerations import read_tolerations
from vecsched.model import InvalidInput, Resources
from vecsched.model.taints import with_implied
from vecsched.worker.kubernetes import renaming
from vecsched.worker.kubernetes.api import Object
from vecsched.worker.kubernetes.commands import job_for
from vecsched.worker.kubernetes.kinds import JOB_LABELS, Kind, Kinds
from vecsched.worker.protocol import ClusterAssignment

OWNER, OBJECT, KIND, POD_SET, RANK, GATE = (
    f"vecsched/{name}" for name in ("owner", "object", "kind", "pod-set", "pod", "placement")
)
# Only what is created outside the worker's namespace has this label. It tells an object from a copy of it.
NAMESPACE: Final = "vecsched/namespace"
POD_SET_OFFSET: Final = "vecsched/pod-set-offset-label"
NAME: Final = re.compile(r".*?-[0-9]+-e[0-9]+-[0-9a-f]{8}")
DNS_LABEL: Final = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
# A TrainJob's pods add 30 characters, and 63 is the most.
_LONGEST_NAME: Final = 33
_PREFERRED: Final = "preferredDuringSchedulingIgnoredDuringExecution"
_REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"
# With these an object asks to be admitted in place. Submitted work is admitted already, so it loses them.
# Otherwise Kueue, or this worker, would suspend it and queue it a second time.
QUEUE: Final = "vecsched/queue"
ADMISSION_GATE: Final = "vecsched/admission"
_QUEUE_LABELS: Final = (QUEUE, "kueue.x-k8s.io/queue-name")


def owner_of(shard: str, cluster: str) -> str:
    return f"{shard}-{hashlib.blake2b(cluster.encode(), digest_size=4).hexdigest()}"


def name_of(assignment: ClusterAssignment, owner: str) -> str:
    """Return a name that is the same whoever works it out, and that no other attempt has."""
    digest = hashlib.blake2b(f"{owner} {assignment['stamp']}".encode(), digest_size=4).hexdigest()
    end = f"-{assignment['attempt']}-e{assignment['epoch']}-{digest}"
    slug = _slug(assignment["action"])
    return (slug if slug[:1].isalpha() else f"a{slug}")[: max(_LONGEST_NAME - len(end), 1)].rstrip("-") + end


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:63].strip("-")


class Built(NamedTuple):
    """`companions` are the ConfigMaps and Services of the file, which are created first."""

    kind: Kind
    manifest: Object
    companions: list[Object]


class Attempt:
    """What an adapter is told, and the means to mark the pods of its kind."""

    def __init__(
        self,
        assignment: ClusterAssignment,
        labels: dict[str, str],
        tolerated: Sequence[str],
        may_grow: Callable[[str | None], bool] = lambda pod_set: False,
        queue_labels: Sequence[str] = _QUEUE_LABELS,
    ) -> None:
        self.pod_sets = tuple(each["name"] for each in assignment["pod_sets"])
        self.submitted_name: str | None = None
        self.documents: list[Object] = []
        self._assignment, self._labels, self._tolerated = assignment, labels, tolerated
        self._may_grow, self._queue_labels = may_grow, queue_labels

    def mark(self, pod_set: str | int, template: Object, *, offset_label: str | None = None) -> None:
        """If the template serves a row of like pod sets, each pod has its place in it in `offset_label`."""
        if offset_label is not None:
            _inner(template, "metadata", "annotations")[POD_SET_OFFSET] = offset_label
        if isinstance(pod_set, str):
            pod_set = self.pod_sets.index(pod_set) if pod_set in self.pod_sets else len(self.pod_sets)
        labels, spec = _inner(template, "metadata", "labels"), _inner(template, "spec")
        labels.update({**self._labels, POD_SET: str(pod_set)})
        for key in self._queue_labels:
            labels.pop(key, None)
        if gates := spec.get("schedulingGates"):
            spec["schedulingGates"] = [each for each in gates if each != {"name": ADMISSION_GATE}]
        if spec.get("terminationGracePeriodSeconds") is None:
            spec["terminationGracePeriodSeconds"] = max(math.ceil(self._assignment["grace"]), 1)
        _tolerate(spec, self._tolerated)
        if pod_set < len(self.pod_sets):
            pods = self._assignment["pod_sets"][pod_set]
            _tolerate(
                spec, with_implied(tuple(pods.get("tolerates", ())), Resources(**pods["resources"]).gpus)
            )
            # The fleet file gives a cluster's labels to its nodes, and Kubernetes knows nothing of that.
            for key, _ in (
                self._assignment["cluster_labels"].items() & (spec.get("nodeSelector") or {}).items()
            ):
                del spec["nodeSelector"][key]
            _select_model(spec, self._assignment["pod_sets"][pod_set]["model_selectors"])
            if self._assignment["nodes"] or self._may_grow(self.pod_sets[pod_set]):
                spec["schedulingGates"] = [*(spec.get("schedulingGates") or ()), {"name": GATE}]
            if "replica" in self._assignment:
                self._prefer_chosen_nodes(spec, pod_set)

    def _prefer_chosen_nodes(self, spec: Object, pod_set: int) -> None:
        """A replica's charge stays on the nodes chosen for it, so pods that take no gate should go there."""
        *before, own = (each["count"] for each in self._assignment["pod_sets"][: pod_set + 1])
        if chosen := dict.fromkeys(self._assignment["nodes"][sum(before) :][:own]):
            affinity = _inner(spec, "affinity", "nodeAffinity")
            terms = ({"weight": 100, "preference": _is_node(node)} for node in chosen)
            affinity[_PREFERRED] = [*(affinity.get(_PREFERRED) or ()), *terms]


def _is_node(name: str) -> Object:
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}


def _tolerate(spec: Object, tolerations: Sequence[str]) -> None:
    own = read_tolerations(spec)
    if added := [_toleration(each) for each in dict.fromkeys(tolerations) if each not in own]:
        spec["tolerations"] = [*(spec.get("tolerations") or ()), *added]


def _toleration(text: str) -> Object:
    key, equals, value = text.partition("=")
    return {"key": key, "operator": "Equal", "value": value} if equals else {"key": key, "operator": "Exists"}


def namespaces_of(assignment: ClusterAssignment, home: str) -> list[str]:
    """Return the namespace to create an attempt in, and then any other in which it may have been created.

    The queue's `namespaces` may have changed since an earlier session had the assignment.
    """
    workload = assignment["workload"]
    try:
        named = None if workload is None else Bundle.of(workload).namespace
    except InvalidInput:
        named = None
    if named in (None, home) or not re.fullmatch(DNS_LABEL, named):
        return [home]
    return [named, home] if named in assignment.get("namespaces", ()) else [home, named]


def build(
    assignment: ClusterAssignment,
    kinds: Kinds,
    owner: str,
    home: str,
    tolerated: Sequence[str],
    device: str | None = None,
    queue_label: str | None = None,
) -> Built:
    """`home` is the worker's namespace, and `queue_label` its `--queue-label`.

    `device` is the resource name for a command's GPUs. A manifest keeps the names that it has.
    """
    name = name_of(assignment, owner)
    if assignment["workload"] is None:
        bundle = Bundle.of([job_for(assignment, name, device)])
    else:
        bundle = Bundle.of(json.loads(json.dumps(assignment["workload"])))
    if len(bundle.workloads) != 1:
        raise InvalidInput("a group of Pods cannot be run as one object. Write an indexed Job.")
    key, manifest = bundle.workloads[0]
    kind, namespace = kinds.find(key), namespaces_of(assignment, home)[0]
    companions, given_namespace = bundle.companions(), bundle.namespace
    labels = {OWNER: owner, OBJECT: name, KIND: kind.name, "vecsched/action": _slug(assignment["action"])}
    labels |= {"vecsched/attempt": str(assignment["attempt"]), "vecsched/epoch": str(assignment["epoch"])}
    if namespace != home:
        labels[NAMESPACE] = namespace
    queue_labels = (*_QUEUE_LABELS, queue_label or QUEUE)
    # An operator that replaces a set's pods may also add some, and those must wait for room.
    attempt = Attempt(
        assignment, labels, tolerated, lambda pod_set: bool(kind.ask("expendable", pod_set)), queue_labels
    )
    given = manifest.get("metadata") or {}
    attempt.submitted_name, attempt.documents = given.get("name"), bundle.documents
    for key in ("labels", "annotations"):
        if not isinstance(given.get(key) or {}, dict):
            raise InvalidInput(
                f"metadata.{key} is not a mapping. Write each as `name: value`, with the space."
            )
    dropped = (*queue_labels, *JOB_LABELS)
    kept = {key: value for key, value in (given.get("labels") or {}).items() if key not in dropped}
    annotations = {**(given.get("annotations") or {}), "vecsched/action": assignment["action"]}
    manifest.pop("status", None)
    manifest["metadata"] = {
        "name": name,
        "namespace": namespace,
        "labels": kept | labels,
        "annotations": annotations,
    }
    try:
        kind.adapter.prepare(manifest, attempt)
        if isinstance(attempt.submitted_name, str):
            renaming.follow_name(manifest, companions, attempt.submitted_name, given_namespace)
    except InvalidInput:
        raise
    except Exception as error:
        raise InvalidInput(f"the adapter for {kind.name} cannot prepare this: {summary(error)}.") from error
    return Built(kind, manifest, companions)


def is_gated(pod: Object) -> bool:
    return {"name": GATE} in pod["spec"].get("schedulingGates", ())


def release(pod: Object, rank: int | None, node: str | None) -> Object:
    """Return the patch that lets a gated pod be scheduled: on `node`, if there is one."""
    metadata: Object = {"uid": pod["metadata"]["uid"]}
    spec: Object = {
        "schedulingGates": [each for each in pod["spec"]["schedulingGates"] if each["name"] != GATE]
    }
    if rank is not None:
        metadata["annotations"] = {RANK: str(rank)}
    if node is not None:
        spec["affinity"] = json.loads(json.dumps(pod["spec"].get("affinity")))
        _require(spec, [_is_node(node)])
    return {"metadata": metadata, "spec": spec}


def _select_model(spec: Object, selectors: list[dict[str, str]]) -> None:
    """Put this cluster's labels for the chosen model in place of the manifest's, which may be another's."""
    if not selectors:
        return
    given = spec.get("nodeSelector") or {}
    spec["nodeSelector"] = {key: value for key, value in given.items() if not is_model_label(key, str(value))}
    required = ((spec.get("affinity") or {}).get("nodeAffinity") or {}).get(_REQUIRED) or {}
    for term in required.get("nodeSelectorTerms") or ():
        rules = term.get("matchExpressions") or ()
        term["matchExpressions"] = [
            rule for rule in rules if not is_model_label(rule["key"], *map(str, rule.get("values") or ()))
        ]
        # An empty term would match no node.
        if rules and not term["matchExpressions"] and not term.get("matchFields"):
            del spec["affinity"]["nodeAffinity"][_REQUIRED]
            break
    if len(selectors) == 1:
        spec["nodeSelector"].update(selectors[0])
    else:
        choices = (
            [{"key": k, "operator": "In", "values": [v]} for k, v in each.items()] for each in selectors
        )
        _require(spec, [{"matchExpressions": rules} for rules in choices])


def _require(spec: Object, choices: list[Object]) -> None:
    """Have a pod's node meet one of `choices`, and what it had to meet before."""
    required = _inner(spec, "affinity", "nodeAffinity", _REQUIRED)
    required["nodeSelectorTerms"] = [
        {key: [*(term.get(key) or ()), *choice.get(key, ())] for key in {**term, **choice}}
        for term in required.get("nodeSelectorTerms") or [{}]
        for choice in choices
    ]


def _inner(outer: Any, *keys: str) -> Object:
    for key in keys:
        if outer.get(key) is None:
            outer[key] = {}
        outer = outer[key]
    inner: Object = outer
    return inner
