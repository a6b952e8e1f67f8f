"""The demand plugins for the two workloads that Kubernetes itself defines: Pod and Job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from vecsched.demand._fields import Field
from vecsched.demand._reading import Context
from vecsched.model import Demand, Workload
from vecsched.model.limits import MAX_PODS, MAX_SECONDS


def pod(obj: Mapping[str, Any], context: Context) -> Workload:
    spec = Field(obj)["spec"]
    return Workload(Demand(context.pod_set(spec, 1, name="main")), max_runtime=_active_deadline(spec))


def job(obj: Mapping[str, Any], context: Context) -> Workload:
    """`backoffLimit` is not a `Retry`: the Job's controller replaces failed pods within one attempt."""
    spec = Field(obj)["spec"].required()
    spec.refuse_misplaced(("resources", "nodeSelector", "affinity"), "template.spec")
    if spec.get("replicas").present:
        raise spec["replicas"].error("a Job has no replicas. Write parallelism.")
    template = spec["template"].required()
    for misplaced in (template, template["spec"]):
        misplaced.refuse_misplaced(("parallelism", "completions"), "the Job's own spec")
    count = spec["parallelism"].count(1, most=MAX_PODS)
    pods = context.pod_set(template["spec"], min(count, spec["completions"].count(count)), name="main")
    return Workload(Demand(pods), max_runtime=_active_deadline(spec))


def _active_deadline(spec: Field) -> int | None:
    seconds = spec["activeDeadlineSeconds"]
    return seconds.count(most=MAX_SECONDS) if seconds.present else None
