"""What an object asks for: its queue, its demand, and the options in its labels and annotations."""

from collections.abc import Collection, Iterator
from typing import Final, NamedTuple

import attrs
import msgspec

from vecsched._yaml import Given
from vecsched.demand import demand_of
from vecsched.demand._files import workloads_among
from vecsched.model import Demand, InvalidInput
from vecsched.model.quantities import parse_count, parse_duration
from vecsched.model.queue_parsers import parse_switch
from vecsched.model.resources import amounts_of
from vecsched.worker.kubernetes.admission import names
from vecsched.worker.kubernetes.admission.kinds import POD, AdmittedKind, Marker, Reference
from vecsched.worker.kubernetes.api import Object

OPTIONS: Final = (names.PRIORITY, names.PREEMPTIBLE, names.MAX_RUNTIME)
_SIZED_BY: Final = ("containers", "initContainers", "overhead", "resources", "resourceClaims")
_CLAIMS: Final = {"resourceClaimTemplateName": "ResourceClaimTemplate", "resourceClaimName": "ResourceClaim"}


class Request(NamedTuple):
    """The times are seconds."""

    queue: str
    demand: Demand
    priority: int
    preemptible: bool
    max_runtime: float | None
    expected_runtime: float | None


def option(obj: Object, key: str) -> str | None:
    """A label's value cannot begin with a minus sign, so an option may be an annotation too."""
    return names.annotation(obj, key) or names.label(obj, key)


def read(
    kind: AdmittedKind, obj: Object, documents: list[Object], queue_label: str, tolerated: Collection[str]
) -> Request:
    """Return an object's request, or raise `InvalidInput`. `documents` are the objects that it refers to."""
    if not (queue := names.label(obj, queue_label)):
        raise InvalidInput(f"the label {queue_label} is empty. Write the name of a queue.")
    manifest = copy(obj)
    # A Pod is admitted by itself, even if Kueue's labels put it in a group.
    manifest["metadata"].pop("labels", None)
    if kind.key == POD and not names.is_gated(obj):
        # These now hold the choice of its node, which is no part of what it asks for.
        manifest["spec"] = {key: obj["spec"][key] for key in _SIZED_BY if key in obj["spec"]}
    (workload,) = workloads_among([Given(each, kind.name) for each in (manifest, *documents)], kind.name)
    demand = _without_tolerations(workload.demand, tolerated)
    if not demand.pod_count:
        raise InvalidInput(f"the {kind.name} has no pods. Ask for at least one.")
    # An adapter refuses here what its operator cannot suspend.
    pod_sets = tuple(each.name for each in demand.pod_sets)
    kind.mark_pods(manifest, Marker(lambda pod_set, template: None, pod_sets, documents))
    priority, preemptible, limit = (option(obj, key) for key in OPTIONS)
    return Request(
        queue,
        demand,
        0 if priority is None else parse_count(priority, names.PRIORITY, most=2**31 - 1, least=-(2**31)),
        preemptible is not None and parse_switch(preemptible, names.PREEMPTIBLE),
        None if limit is None else parse_duration(limit, names.MAX_RUNTIME),
        # The object's own deadline is for its controller to enforce.
        workload.max_runtime or None,
    )


def references(kind: AdmittedKind, obj: Object) -> list[Reference]:
    """Return the objects that must be read for this one's demand: its adapter's, then its pods' claims."""
    return list(dict.fromkeys([*kind.references(obj), *_claims_in(obj.get("spec"))]))


def _claims_in(data: object) -> Iterator[Reference]:
    if isinstance(data, dict):
        for key, kind in _CLAIMS.items():
            if isinstance(name := data.get(key), str) and name:
                yield Reference("resource.k8s.io/v1", kind, f"{kind.lower()}s", name, True)
    for each in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        if isinstance(each, dict | list):
            yield from _claims_in(each)


def copy(obj: Object) -> Object:
    """Return a deep copy of an object, without its status and the record of who wrote each field."""
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    copied: Object = msgspec.to_builtins({**obj, "metadata": metadata, "status": {}})
    return copied


def _without_tolerations(demand: Demand, tolerated: Collection[str]) -> Demand:
    """The worker adds these tolerations to every pod, and doing so must not look like an edit."""
    if not any(each.tolerates for each in demand.pod_sets):
        return demand
    pod_sets = (
        attrs.evolve(each, tolerates=[t for t in each.tolerates if t.partition("=")[0] not in tolerated])
        for each in demand.pod_sets
    )
    return Demand(*pod_sets, within=demand.within)


def has_larger_pods(demand: Demand, charged: Demand) -> bool:
    """Tell whether a demand has other pod sets than were charged, or a pod that needs more of anything."""
    if [each.name for each in demand.pod_sets] != [each.name for each in charged.pod_sets]:
        return True
    for now, before in zip(demand.pod_sets, charged.pod_sets, strict=True):
        had = amounts_of(before.resources)
        if any((amount or 0) > (had.get(name) or 0) for name, amount in amounts_of(now.resources).items()):
            return True
    return False


def gpus_of(pod: Object) -> int | None:
    """Return how many accelerators a pod asks for, or None if that cannot be read."""
    spec = {key: pod["spec"][key] for key in _SIZED_BY if key in pod["spec"]}
    try:
        return demand_of({"apiVersion": "v1", "kind": "Pod", "spec": spec}).total.gpus or 0
    except InvalidInput:
        return None
