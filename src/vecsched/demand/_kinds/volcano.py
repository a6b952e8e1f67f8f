"""Volcano's Job, which is a list of tasks that each have replicas of one pod."""

from collections.abc import Mapping
from typing import Any

from vecsched.demand._fields import Field
from vecsched.demand._kinds.replicas import note_smaller_gang, replica_set
from vecsched.demand._reading import Context
from vecsched.model import Demand, PodSet, Workload


def volcano_job(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a pod set for each task. The controller creates every replica, whatever `minAvailable` is."""
    spec = Field(obj)["spec"].required()
    spec.refuse_misplaced(("replicas", "template"), "a task")
    pod_sets: dict[str, PodSet] = {}
    least = 0
    for number, task in enumerate(spec["tasks"]):
        name = task["name"].text("") or f"default{number}"
        if name in pod_sets:
            raise task["name"].error("another task has this name. Rename one.")
        pods = pod_sets[name] = replica_set(task, context, name, default=0)
        least += _min_available(task, pods.count)
        if not task["replicas"].present:
            context.note(f"The task {name} states no replicas, so Volcano starts none.")
        if task["dependsOn"]:
            context.note("All tasks are counted at once, although some wait for others (dependsOn).")
        _note_topology(task["partitionPolicy"], context)
    if not pod_sets:
        raise spec["tasks"].error("the job has no task. List one here, or check the indentation.")
    _note_topology(spec, context)
    demand = Demand(*pod_sets.values())
    # The job's own minimum, if it is absent or 0, is the sum of its tasks' minimums.
    stated = _min_available(spec, demand.pod_count)
    note_smaller_gang(stated if spec["minAvailable"] else least, demand.pod_count, context)
    return Workload(demand)


def _min_available(holder: Field, replicas: int) -> int:
    field = holder["minAvailable"]
    if (least := field.count(replicas)) > replicas:
        raise field.error(f"{least:,} is above the number of replicas, {replicas:,}. Lower it, or add some.")
    return least


def _note_topology(holder: Field, context: Context) -> None:
    if holder["networkTopology"].present:
        context.note("The networkTopology is not checked, since its tiers are not labels of nodes.")
