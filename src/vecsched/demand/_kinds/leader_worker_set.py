"""LeaderWorkerSet: `replicas` groups, each of one leader and `size` - 1 workers."""

from collections.abc import Mapping
from typing import Any

import attrs

from vecsched.demand._devices import label_name
from vecsched.demand._fields import Field
from vecsched.demand._kinds.replicas import numbered_copies, pod_in, replica_count, surge
from vecsched.demand._reading import Context
from vecsched.model import Demand, PodSet, Workload
from vecsched.model.limits import MAX_POD_SETS, MAX_PODS
from vecsched.model.quantities import counted

_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"
_SUBGROUP_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"


def leader_worker_set(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return the pods of every group, as they are between updates."""
    manifest = Field(obj)
    spec = manifest["spec"].required()
    spec.refuse_misplaced(("size", "leaderTemplate", "workerTemplate"), "leaderWorkerTemplate")
    groups = replica_count(spec, 1)
    group = _one_group(spec["leaderWorkerTemplate"].required(), context)
    max_surge = spec["rolloutStrategy"]["rollingUpdateConfiguration"]["maxSurge"]
    if extra := surge(max_surge, groups, default_percent=0):
        context.note(f"A rolling update may add {counted(extra, 'group')}, beyond those counted (maxSurge).")
    annotations = manifest["metadata"].get("annotations")
    if (subgroup := annotations.get(_SUBGROUP_EXCLUSIVE)).present:
        context.note(f"Each subgroup needs its own {label_name(subgroup)}, which is not checked.")
    exclusive = annotations.get(_EXCLUSIVE)
    return Workload(_all_groups(group, groups, label_name(exclusive) if exclusive.present else None, context))


def _one_group(templates: Field, context: Context) -> list[PodSet]:
    templates.refuse_misplaced(("replicas",), "the LeaderWorkerSet's own spec")
    size = templates["size"].count(1, least=1, most=MAX_PODS)
    worker = pod_in(templates["workerTemplate"])
    if not templates["leaderTemplate"].present:
        # The leader is then made from the workers' template.
        return [context.pod_set(worker, size, "group")]
    leader = pod_in(templates["leaderTemplate"])
    return [context.pod_set(leader, 1, "leader"), context.pod_set(worker, size - 1, "worker")]


def _all_groups(group: list[PodSet], groups: int, exclusive: str | None, context: Context) -> Demand:
    """A topology holds for each group by itself, whether the controller's or one that Kueue requires."""
    label = exclusive or next((pods.within for pods in group if pods.within), None)
    if label is None or not groups or groups * len(group) > MAX_POD_SETS:
        if label and groups:
            context.note(f"Each group needs to be within one {label}, which is not checked for so many.")
        return Demand(*(attrs.evolve(pods, count=groups * pods.count, within=None) for pods in group))
    if exclusive:
        context.note(f"Each group is kept within one {label}. That it has it to itself is not checked.")
        if groups == 1:
            return Demand(*group, within=exclusive)
        if len(group) == 2:
            leader, workers = group
            if attrs.evolve(leader, count=workers.count, name=workers.name) == workers:
                group = [attrs.evolve(workers, count=workers.count + 1, name="group")]
            else:
                context.note(f"That a leader shares the {label} of its workers is not checked.")
    return Demand(
        *(each for pods in group for each in numbered_copies(pods, groups, exclusive or pods.within))
    )
