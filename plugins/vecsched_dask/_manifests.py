"""The kinds of the dask-kubernetes operator, which adds no containers and no default requests."""

from collections.abc import Mapping
from typing import Any

from vecsched import Demand, PodSet
from vecsched.demand import Context, Field, Workload


def dask_cluster(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a DaskCluster's scheduler and workers, at the size they start with."""
    return Workload(Demand(*_cluster(Field(obj)["spec"], context)))


def dask_job(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a DaskJob's runner, scheduler and workers."""
    spec = Field(obj)["spec"].required()
    runner = context.pod_set(_pod_spec(spec["job"]), 1, "runner")
    return Workload(Demand(runner, *_cluster(spec["cluster"].required()["spec"], context)))


def dask_worker_group(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a DaskWorkerGroup's workers. The scheduler belongs to the cluster that they join."""
    return Workload(Demand(_workers(Field(obj)["spec"].required(), context)))


def _cluster(spec: Field, context: Context) -> tuple[PodSet, PodSet]:
    scheduler = context.pod_set(_pod_spec(spec.required()["scheduler"]), 1, "scheduler")
    return scheduler, _workers(spec, context)


def _workers(spec: Field, context: Context) -> PodSet:
    worker = spec["worker"]
    pod_spec = _pod_spec(worker)
    # Kubernetes would drop these, and start one worker.
    for misplaced in (spec.get("replicas"), pod_spec.get("replicas")):
        if misplaced.present:
            raise misplaced.error("this has no effect here. Move it directly under worker.")
    return context.pod_set(pod_spec, worker["replicas"].count(1), "worker")


def _pod_spec(role: Field) -> Field:
    for holder in (role.required(), role["spec"]):
        if holder.get("template").present:
            raise holder["template"].error("Dask has no template level. Put containers directly under spec.")
    return role["spec"].required()
