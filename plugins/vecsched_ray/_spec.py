"""A Ray cluster described in Python."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from vecsched import Demand, InvalidInput, PodSet, Resources
from vecsched.demand import Context, PodSpec, Workload
from vecsched_ray import _injected


def _as_head(value: Resources | Mapping[str, Any]) -> Resources:
    return PodSet(1, value, name="head").resources


def _as_groups(value: PodSet | Iterable[PodSet]) -> tuple[PodSet, ...]:
    groups: tuple[Any, ...] = tuple(value) if isinstance(value, Iterable) else (value,)
    for group in groups:
        if not isinstance(group, PodSet):
            raise InvalidInput(
                "workers must be a PodSet, or a list of them. Write PodSet(4, Resources(cpu=8))."
            )
    return groups


def _check_flag(_: object, attribute: "attrs.Attribute[bool]", value: object) -> None:
    if not isinstance(value, bool):
        raise InvalidInput(f"{attribute.name} must be True or False, not {type(value).__name__}.")


@attrs.frozen
class Ray:
    """A KubeRay cluster: a head, and a `PodSet` for each worker group.

    `autoscaling` adds the autoscaler to the head. `submitter` adds the pod that submits a RayJob.
    """

    head: Resources = attrs.field(converter=_as_head)
    workers: tuple[PodSet, ...] = attrs.field(default=(), converter=_as_groups)
    autoscaling: bool = attrs.field(default=False, kw_only=True, validator=_check_flag)
    submitter: bool = attrs.field(default=False, kw_only=True, validator=_check_flag)


def python_spec(obj: Ray, context: Context) -> Workload:
    """Return the pods of a `Ray`, with what KubeRay adds to them."""
    head = PodSpec(obj.head)
    if obj.autoscaling:
        head = head.with_container(_injected.AUTOSCALER)
    pod_sets = [context.pod_set(head, 1, "head")]
    for group in obj.workers:
        pod = PodSpec(group.resources).with_init_container(_injected.WAIT_FOR_HEAD)
        resources = context.pod_set(pod, group.count).resources
        pod_sets.append(attrs.evolve(group, resources=resources, name=group.name or "worker"))
    if obj.submitter:
        pod_sets.append(_injected.SUBMITTER_POD)
    return Workload(Demand(*pod_sets))
