"""The demand of a JobSet: each replicated job is `replicas` copies of an ordinary Job."""

from collections.abc import Mapping
from typing import Any

from vecsched import Demand, PodSet
from vecsched.demand import Context, Field, Workload

__all__ = ["jobset"]


def jobset(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return one pod set for each replicated job. All count at once, even those that wait for others."""
    jobs = Field(obj)["spec"]["replicatedJobs"]
    pod_sets: dict[str, PodSet] = {}
    for job in jobs:
        name = job["name"].text()
        if name in pod_sets:
            raise job["name"].error("another replicated job has this name. Rename one.")
        # vecsched knows the rules of a Job. Given as a Field, the spec keeps its line for errors.
        child = {"apiVersion": "batch/v1", "kind": "Job", "spec": job["template"]["spec"].required()}
        (pods,) = context.demand_of(child).pod_sets
        count = job["replicas"].count(1) * pods.count
        pod_sets[name] = PodSet(count, pods.resources, name=name, selector=pods.selector)
    if not pod_sets:
        raise jobs.error("a JobSet needs a replicated job. List one here, or check the indentation.")
    return Workload(Demand(*pod_sets.values()))
