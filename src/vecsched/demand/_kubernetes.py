"""The demand plugins for the workloads of Kubernetes itself that run to an end: Pod, Job and CronJob."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from vecsched.demand._fields import Field
from vecsched.demand._reading import Context
from vecsched.model import Demand, PodSet, Workload
from vecsched.model.limits import MAX_PODS, MAX_SECONDS


def pod(obj: Mapping[str, Any], context: Context) -> Workload:
    spec = Field(obj)["spec"]
    return Workload(Demand(context.pod_set(spec, 1, name="main")), max_runtime=active_deadline(spec))


def job(obj: Mapping[str, Any], context: Context) -> Workload:
    """`backoffLimit` is not a `Retry`: the Job's controller replaces failed pods within one attempt."""
    spec = Field(obj)["spec"]
    return Workload(Demand(job_pods(spec, context, "main")), max_runtime=active_deadline(spec))


def cron_job(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return one run. `startingDeadlineSeconds` limits when its Job is created, not how long that waits."""
    spec = Field(obj)["spec"].required()
    template = spec["jobTemplate"].required()
    for level in (spec, template):
        level.refuse_misplaced(("parallelism", "completions", "activeDeadlineSeconds"), "jobTemplate.spec")
    if spec["concurrencyPolicy"].choice(("Allow", "Forbid", "Replace"), "Allow") == "Allow":
        context.note("One run is counted, although runs may overlap (concurrencyPolicy).")
    return job({"spec": template["spec"]}, context)


def job_pods(spec: Field, context: Context, name: str) -> PodSet:
    """Return the pods that a Job with this spec runs at once."""
    spec.required().refuse_misplaced(("resources", "nodeSelector", "affinity"), "template.spec")
    if spec.get("replicas").present:
        raise spec["replicas"].error("a Job has no replicas. Write parallelism.")
    template = spec["template"].required()
    for misplaced in (template, template["spec"]):
        misplaced.refuse_misplaced(("parallelism", "completions"), "the Job's own spec")
    count = spec["parallelism"].count(1, most=MAX_PODS)
    return context.pod_set(template["spec"], min(count, spec["completions"].count(count)), name=name)


def active_deadline(spec: Field) -> int | None:
    seconds = spec["activeDeadlineSeconds"]
    return seconds.count(most=MAX_SECONDS) if seconds.present else None
