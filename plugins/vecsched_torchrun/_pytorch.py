"""The Training operator's PyTorchJob, the Flyte task that becomes one, and Flyte's clustered task."""

from collections.abc import Mapping
from typing import Any

import attrs

from vecsched import Demand
from vecsched.demand import Context, Field, FlyteTask, PodSpec, Workload

# The operator gives workers this init container when there is a master to wait for.
_WAIT_FOR_MASTER = {"resources": {"requests": {"cpu": "50m", "memory": "10Mi"}}}


def pytorch_job(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return the workload of a PyTorchJob."""
    spec = Field(obj)["spec"].required()
    roles = _roles(spec["pytorchReplicaSpecs"])
    _check_range(spec["elasticPolicy"])
    pod_sets = []
    for name, role in roles.items():
        template = role["template"].required()
        for level in (template, template["spec"]):
            if level.get("replicas").present:
                raise level["replicas"].error("this has no effect here. Move it beside template.")
        if role.get("resources").present:
            raise role["resources"].error("this has no effect here. Move it under a container.")
        pod, count = PodSpec(template["spec"]), role["replicas"].count(1)
        if name == "master" and count != 1:
            raise role["replicas"].error(
                "a job has one master or none. Write 1, and put the rest under Worker."
            )
        if name == "worker" and "master" in roles:
            pod = pod.with_init_container(_WAIT_FOR_MASTER)
        pod_sets.append(context.pod_set(pod, count, name=name))
    return Workload(Demand(*pod_sets), max_runtime=active_deadline(spec["runPolicy"]))


def flyte_pytorch(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return the workload of a Flyte `pytorch` task."""
    task = FlyteTask(obj)
    custom = task.template["custom"].required()
    elastic, workers = custom["elasticConfig"], _replica_spec(custom["workerReplicas"])
    _check_range(elastic)
    # Version 0 of the template has a bare `workers`.
    stated = (workers["replicas"], custom["workers"], elastic["maxReplicas"])
    count = next((each for each in stated if each.present), stated[0]).count(least=1)
    worker = task.pod(resources=workers["resources"])
    if elastic.present:
        pod_sets = [context.pod_set(worker, count, name="worker")]
    else:
        master = task.pod(resources=_replica_spec(custom["masterReplicas"])["resources"])
        pod_sets = [
            context.pod_set(master, 1, name="master"),
            context.pod_set(worker.with_init_container(_WAIT_FOR_MASTER), count, name="worker"),
        ]
    workload = task.workload(*pod_sets)
    limits = (workload.max_runtime, active_deadline(custom["runPolicy"]))
    return attrs.evolve(workload, max_runtime=min(filter(None, limits), default=None))


def flyte_clustered_task(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return the workload of a Flyte `clustered-task`."""
    task = FlyteTask(obj)
    count = task.template["custom"]["replicas"].count(least=1)
    return task.workload(context.pod_set(task.pod(), count, name="worker"))


def active_deadline(policy: Field) -> int | None:
    return policy["activeDeadlineSeconds"].count(0) or None


def _roles(specs: Field) -> dict[str, Field]:
    roles = {}
    for key, role in specs.required().items():
        # The operator takes the two names in any case.
        if key.lower() not in ("master", "worker") or key.lower() in roles:
            raise role.error(
                "a PyTorchJob has one Master and one Worker entry at most. Rename or remove this."
            )
        roles[key.lower()] = role
    if not roles:
        raise specs.error("the job has no pods. Add a Worker.")
    return dict(sorted(roles.items()))


def _check_range(policy: Field) -> None:
    least = policy["minReplicas"].count(1, least=1)
    if policy["maxReplicas"].count(least, least=1) < least:
        raise policy["maxReplicas"].error(f"this is below minReplicas. Write {least:,} or more.")


def _replica_spec(spec: Field) -> Field:
    """Newer templates keep a role's count and resources under `common`, which then wins."""
    return spec["common"] if spec["common"].present else spec
