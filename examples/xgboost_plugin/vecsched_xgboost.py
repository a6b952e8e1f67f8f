"""The demand of a Kubeflow XGBoostJob: one master, and any number of workers."""

from collections.abc import Mapping
from typing import Any

from vecsched import Demand, PodSet
from vecsched.demand import Context, Field, Workload

__all__ = ["xgboost_job"]


def xgboost_job(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return one pod set for each role."""
    spec = Field(obj)["spec"]
    roles = spec["xgbReplicaSpecs"]
    pod_sets: dict[str, PodSet] = {}
    for key, role in roles.items():
        # The operator takes the two names in any case.
        name, count = key.lower(), role["replicas"].count(1)
        if name not in ("master", "worker") or name in pod_sets:
            raise role.error("an XGBoostJob has one Master and one Worker entry. Rename or remove this.")
        if name == "master" and count != 1:
            raise role["replicas"].error("a job has one master. Write 1, and put the rest under Worker.")
        # vecsched knows the rules of a pod. Given as a Field, the spec keeps its line for errors.
        pod_sets[name] = context.pod_set(role["template"]["spec"], count, name=name)
    if "master" not in pod_sets:
        raise roles.error("an XGBoostJob needs a Master. Add one here, or check the indentation.")
    limit = spec["runPolicy"]["activeDeadlineSeconds"].count(0)
    return Workload(Demand(*pod_sets.values()), max_runtime=limit or None)
