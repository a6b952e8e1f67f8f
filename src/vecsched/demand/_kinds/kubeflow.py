"""Kubeflow's MPIJob and TFJob, which list a number of replicas and a pod template for each role."""

from collections.abc import Mapping
from typing import Any

from vecsched.demand._fields import Field, blame_key
from vecsched.demand._kinds.replicas import note_smaller_gang, pod_in, replica_count, replica_set
from vecsched.demand._kubernetes import active_deadline
from vecsched.demand._reading import Context
from vecsched.model import Demand, PodSet, Workload

# Before v2beta1, the operator gives the launcher an init container that copies kubectl into it.
_KUBECTL_DELIVERY = {
    "resources": {"requests": {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}}
}


def mpi_job(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return an MPIJob's launcher and workers. `slotsPerWorker` counts processes, and requests nothing."""
    manifest = Field(obj)
    spec = manifest["spec"].required()
    is_v1 = manifest["apiVersion"].text().partition("/")[2].startswith("v1")
    roles = spec["mpiReplicaSpecs"].required()
    launcher, worker = roles["Launcher"].required(), roles["Worker"]
    for name, role in roles.items():
        if name not in ("Launcher", "Worker"):
            raise blame_key(role, "an MPIJob has only a Launcher and a Worker. Rename or remove this.")
    if replica_count(launcher, 1) != 1:
        raise launcher["replicas"].error("a job has one launcher. Write 1, and put the rest under Worker.")
    pod = pod_in(launcher["template"])
    pod_sets = [context.pod_set(pod.with_init_container(_KUBECTL_DELIVERY) if is_v1 else pod, 1, "launcher")]
    if worker.present:
        pod_sets.append(replica_set(worker, context, "worker", default=0))
        if not is_v1 and not pod_sets[-1].count:
            raise worker["replicas"].error("the operator needs 1 or more here. Write that, or remove Worker.")
        if not worker["replicas"].present:
            context.note("Worker states no replicas, so the operator starts none.")
    return _workload(spec, pod_sets, context)


def tf_job(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a pod set for each role of a TFJob. The operator takes their names in any case."""
    spec = Field(obj)["spec"].required()
    roles = spec["tfReplicaSpecs"].required()
    pod_sets: dict[str, PodSet] = {}
    for key, role in roles.items():
        name = key.lower()
        if name in pod_sets:
            raise blame_key(role, "another role has this name. Merge the two.")
        if {"chief", "master"} <= {name, *pod_sets}:
            raise blame_key(role, "a TFJob has a Chief or a Master, not both. Remove one.")
        pod_sets[name] = replica_set(role, context, name, default=1)
    if not pod_sets:
        raise roles.error("the job has no pods. Add a Worker.")
    return _workload(spec, list(pod_sets.values()), context)


def _workload(spec: Field, pod_sets: list[PodSet], context: Context) -> Workload:
    demand, policy = Demand(*pod_sets), spec["runPolicy"]
    note_smaller_gang(policy["schedulingPolicy"]["minAvailable"].count(0), demand.pod_count, context)
    # Early versions of both kinds have the deadline directly under spec.
    return Workload(demand, max_runtime=active_deadline(policy) or active_deadline(spec) or None)
