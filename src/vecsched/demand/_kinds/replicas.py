"""What the kinds share that state a number of `replicas` beside a pod `template`."""

import re

import attrs

from vecsched.demand._fields import Field
from vecsched.demand._pods import PodSpec
from vecsched.demand._reading import Context
from vecsched.model import PodSet
from vecsched.model.limits import MAX_PODS

_PERCENT = re.compile(r"([0-9]{1,9})%")


def pod_in(template: Field) -> PodSpec:
    """Return the pod of a template, and refuse a count that bad indentation has put inside it."""
    for level in (template.required(), template["spec"]):
        level.refuse_misplaced(("replicas",), "the mapping that holds the template")
    return PodSpec(template["spec"])


def replica_count(holder: Field, default: int) -> int:
    """Return the `replicas` in `holder`, and refuse what is there by mistake."""
    holder.required().refuse_misplaced(("resources", "nodeSelector", "affinity"), "template.spec")
    if holder.get("parallelism").present:
        raise holder["parallelism"].error("this has no effect here. Write replicas.")
    return holder["replicas"].count(default, most=MAX_PODS)


def replica_set(holder: Field, context: Context, name: str, *, default: int) -> PodSet:
    """Return the pod set of a mapping that has `replicas` and `template`."""
    count = replica_count(holder, default)
    return context.pod_set(pod_in(holder["template"]), count, name)


def numbered_copies(pods: PodSet, copies: int, within: str | None) -> list[PodSet]:
    """Return a pod set for each copy, so that each may be within another value of the label."""
    if copies == 1:
        return [attrs.evolve(pods, within=within)]
    return [attrs.evolve(pods, name=f"{pods.name}-{number}", within=within) for number in range(copies)]


def surge(field: Field, replicas: int, *, default_percent: int) -> int:
    """Return the replicas that a rolling update may add. Kubernetes rounds a percentage up."""
    percent = default_percent
    if isinstance(field.value, str):
        if not (match := _PERCENT.fullmatch(field.value)):
            raise field.error("this is not a number or a percentage. Write one such as 2 or 25%.")
        percent = int(match[1])
    elif field.present:
        return min(field.count(), replicas)
    return min(-(-replicas * percent // 100), replicas)


def note_smaller_gang(least: int, pod_count: int, context: Context) -> None:
    """Point out that a gang scheduler would start the work with fewer pods than are counted."""
    if 0 < least < pod_count:
        context.note(f"All {pod_count:,} pods are counted, although minAvailable is {least:,}.")
